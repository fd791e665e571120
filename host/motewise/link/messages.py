"""The head's answers as Python values. Each reader raises ValueError or struct.error on a wrong shape."""

import json
import struct
from datetime import UTC, datetime
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from motewise.sensors import SENSORS
from motewise_core.publishing import dates
from motewise_core.radio import peer, status, wire
from motewise_core.store import telemetry

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal
    from motewise_core.layout import Layout

STATUS_FIELDS: dict[int, str] = {getattr(status, name): name.lower() for name in status.__annotations__}  # by index
_FIRST_RELEASE_FIELDS = 8  # its heads do not say how many they send
_CONDITIONS = {peer.DOWN: "silent", peer.LISTENING: "listening", peer.IDLE: "idle", peer.DEAF: "faulty"}


def _flag_names(module: ModuleType) -> dict[int, str]:
    return {bit: name.removeprefix("FLAG_").lower() for name, bit in vars(module).items() if name.startswith("FLAG_")}


def node_faults(flags: int) -> tuple[str, ...]:
    names = _flag_names(wire) | {telemetry.FLAG_OTHER_MODEL: "other_model"}
    return tuple(name for bit, name in names.items() if flags & bit & ~(wire.FLAG_ULAB | wire.FLAGS_SOUND))


def head_faults(flags: int) -> tuple[str, ...]:
    faults = flags & ~(telemetry.FLAG_DS3231 | telemetry.FLAG_RESUMING)
    return tuple(name for bit, name in _flag_names(telemetry).items() if faults & bit)


class NodeStatus(NamedTuple):
    """The head's view of a node. Each of `fields` is also an attribute, such as `battery_mv`."""

    id: int
    condition: str  # silent, listening, idle or faulty
    rssi_dbm: int
    silent_s: int | None  # None: not heard since the head booted, so the rest means nothing
    fields: dict[str, int]  # its last status, as far as both head and host know the fields

    def __getattr__(self, name: str) -> int:
        if name not in self.fields:
            raise AttributeError(name)
        return self.fields[name]

    @property
    def up(self) -> bool:
        return self.condition in ("listening", "idle")

    @property
    def fault_flags(self) -> int:
        """Its own flags, and the head's reason for not using a node that finds no fault in itself."""
        is_other = self.condition == "faulty" and not self.flags & wire.FLAGS_DEAF
        return self.flags | telemetry.FLAG_OTHER_MODEL * is_other


class HeadStatus(NamedTuple):
    ticks_ms: int
    uptime_s: int
    first_segment: int
    last_segment: int
    last_command: int
    last_live: int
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


class LiveRecord(NamedTuple):
    """A record that the head streams in record mode."""

    ticks_ms: int
    value: object  # as its sensor decodes it


def is_first_release(status_payload: bytes) -> bool:
    return not status_payload.startswith(b"\0", struct.calcsize(telemetry.STATUS))


def read_status(payload: bytes) -> HeadStatus:
    rest, count = payload[struct.calcsize(telemetry.STATUS) :], _FIRST_RELEASE_FIELDS
    if not is_first_release(payload):
        count, rest = struct.unpack_from(telemetry.FIELD_COUNT, rest)[1], rest[struct.calcsize(telemetry.FIELD_COUNT) :]
    nodes = []
    for node, condition, rssi_dbm, silent_s, *values in struct.iter_unpack(f"{telemetry.PEER}{count}H", rest):
        fields = {name: values[index] for index, name in STATUS_FIELDS.items() if index < count}
        silent_s = silent_s if silent_s >= 0 else None
        nodes.append(NodeStatus(node, _CONDITIONS.get(condition, "faulty"), rssi_dbm, silent_s, fields))
    return HeadStatus._make((*struct.unpack_from(telemetry.STATUS, payload), tuple(nodes)))


def read_description(payload: bytes) -> Description:
    site, policy, classes, signal, identity, zone_cm, *nodes = map(json.loads, payload.splitlines())
    return Description(site, {"zone_cm": zone_cm, "nodes": nodes}, policy, classes, signal, identity)


def read_live(payload: bytes) -> list[LiveRecord]:
    """Without those of a kind that no sensor knows."""
    records = []
    at = 0
    while at < len(payload):
        kind, node, ticks_ms, size = struct.unpack_from(telemetry.ITEM, payload, at)
        at += struct.calcsize(telemetry.ITEM) + size
        values = (sensor.read_live(kind, node, payload[at - size : at]) for sensor in SENSORS.values())
        records += [LiveRecord(ticks_ms, value) for value in values if value is not None]
    return records


def chip_registers(utc_s: int) -> bytes:
    return dates.chip_registers(1000 * utc_s)


def chip_utc_ms(registers: bytes) -> int | None:
    """The middle of the second that the registers show, or None if they show no time that Motewise set."""
    try:
        second, minute, hour, _, day, month, year = (int(f"{register:x}") for register in registers)
        return int(datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC).timestamp()) * 1000 + 500
    except ValueError:
        return None
