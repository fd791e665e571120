"""The head's answers as Python values. Each reader raises ValueError or struct.error on a wrong shape."""

import json
import struct
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise_core.radio import peer, wire
from motewise_core.road import records
from motewise_core.store import telemetry

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal
    from motewise_core.layout import Layout

_CONDITIONS = {peer.DOWN: "silent", peer.LISTENING: "listening", peer.IDLE: "idle", peer.DEAF: "faulty"}


def _flag_names(module: Any) -> dict[int, str]:
    return {bit: name.removeprefix("FLAG_").lower() for name, bit in vars(module).items() if name.startswith("FLAG_")}


def node_faults(flags: int) -> tuple[str, ...]:
    names = _flag_names(wire) | {telemetry.FLAG_OTHER_MODEL: "other_model"}
    return tuple(name for bit, name in names.items() if flags & bit & ~(wire.FLAG_ULAB | wire.FLAG_SUSTAINED))


def head_faults(flags: int) -> tuple[str, ...]:
    return tuple(name for bit, name in _flag_names(telemetry).items() if flags & bit & ~telemetry.FLAG_DS3231)


def dbfs(level_q4: float) -> float:
    return round(level_q4 / 16 - 140, 2)


class NodeStatus(NamedTuple):
    """A node's last word on itself. `frames`, `unanswered` and `asleep_s` run from its boot, and wrap at 2^16."""

    id: int
    condition: str  # silent, listening, idle or faulty
    rssi_dbm: int
    silent_s: int | None  # None: not heard since the head booted, so the rest means nothing
    flags: int
    battery_mv: int  # 0 unknown
    identity: int
    floor_q4: int
    level_q4: int
    frames: int
    unanswered: int
    asleep_s: int

    @property
    def up(self) -> bool:
        return self.condition in ("listening", "idle")


class HeadStatus(NamedTuple):
    ticks_ms: int
    uptime_s: int
    first_segment: int
    last_segment: int
    last_command: int
    last_news: int
    refused: int  # radio frames that were foreign, damaged or replayed
    battery_mv: int
    flags: int
    nodes: tuple[NodeStatus, ...]


class Description(NamedTuple):
    """What the head was flashed with."""

    site: str
    layout: "Layout"
    policy: str
    classes: list[str] | None
    signal: "Signal | None"
    identity: int


class Levels(NamedTuple):
    node: int
    ticks_ms: int  # at the end of the slice
    levels_q4: list[int]


class Sighted(NamedTuple):
    node: int
    ticks_ms: int
    odds_q4: int
    width_ms: int
    level_q4: int


def read_status(payload: bytes) -> HeadStatus:
    nodes = []
    for node, condition, rssi_dbm, silent_s, *rest in struct.iter_unpack(
        telemetry.PEER, payload[struct.calcsize(telemetry.STATUS) :]
    ):
        silent_s = silent_s if silent_s >= 0 else None
        nodes.append(NodeStatus(node, _CONDITIONS.get(condition, "faulty"), rssi_dbm, silent_s, *rest))
    return HeadStatus._make((*struct.unpack_from(telemetry.STATUS, payload), tuple(nodes)))


def read_description(payload: bytes) -> Description:
    site, policy, classes, signal, identity, zone_cm, *nodes = map(json.loads, payload.splitlines())
    return Description(site, {"zone_cm": zone_cm, "nodes": nodes}, policy, classes, signal, identity)


def read_news(payload: bytes) -> list[Levels | Sighted]:
    items: list[Levels | Sighted] = []
    at = 0
    while at < len(payload):
        kind, node, ticks_ms, size = struct.unpack_from(telemetry.ITEM, payload, at)
        at += struct.calcsize(telemetry.ITEM) + size
        if kind == records.LEVELS_KIND:
            items.append(Levels(node, ticks_ms, records.unpack_levels(payload[at - size : at])))
        elif kind == records.SIGHTING_KIND:
            items.append(Sighted(node, ticks_ms, *struct.unpack(records.SIGHTING, payload[at - size : at])))
    return items


def chip_registers(utc_s: int) -> bytes:
    """A DS3231's time registers: binary-coded decimal, 24 hours."""
    when = datetime.fromtimestamp(utc_s, UTC)
    return bytes.fromhex(when.strftime(f"%S%M%H0{when.isoweekday()}%d%m%y"))


def chip_utc_ms(registers: bytes) -> int | None:
    """The middle of the second that the registers show, or None if they show no time that Motewise set."""
    try:
        second, minute, hour, _, day, month, year = (int(f"{register:x}") for register in registers)
        return int(datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC).timestamp()) * 1000 + 500
    except ValueError:
        return None
