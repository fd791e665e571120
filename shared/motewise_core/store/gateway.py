"""The head with its journal and its side of the serial protocol: ticks and lines go in; lines come out."""

import json
import struct
from array import array

from motewise_core.model import Model
from motewise_core.radio import status, wire
from motewise_core.radio.application import Application
from motewise_core.radio.head import Head
from motewise_core.radio.peer import DEAF, DOWN, Peer
from motewise_core.store import journal, telemetry
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, MutableSequence
    from typing import Any, Protocol

    from motewise_core.store.journal import Store

    class ClockChip(Protocol):
        def read(self) -> bytes:
            """The seven time registers, or nothing if it is missing or has stopped since it was set."""

        def write(self, registers: bytes) -> bool: ...


_HEALTH_S = const(3600)
_FIRST_HEALTH_S = const(300)
_SAVE_MS = const(6000)  # each save may erase a block, so this sets the wear as well as the loss
_MONITORED_S = const(60)  # a host counts as present this long after it last read the journal
_MAX_DELAY_MS = const(600_000)
_PART_BYTES = const(180)
_READ_PARTS = const(4)  # 85 ms of a UART, during which no node is answered
_MAX_LIVE = const(16)

# Each node's words in `_links`.
_REPLIES = const(0)  # sent in this period
_HAS_PREVIOUS = const(1)  # its status in `_previous` is from this session
_HEARD_S = const(2)  # uptime at its last status, plus one
_RSSI = const(3)
_LINK_WORDS = const(4)


def _board_health(node_id: int, summary: "MutableSequence[int]", at: int, replies: int) -> bytes:
    """One board's part of a HEALTH entry. Its summary, which starts at `at`, is reset for the next period."""
    body = bytes((node_id,))
    for field in range(status.COUNT):
        if status.JOURNALED >> field & 1:
            body += struct.pack("<H", summary[at + field])
        if not status.LAST >> field & 1:
            summary[at + field] = 0
    return body + struct.pack("<H", min(replies, 0xFFFF))


class Gateway:
    """Owns the `Head`, and is its sink. Call `tick` before each turn of the head, and `answer` with each line.

    `config` is the head's, plus `site` and `about`. `entropy` is 24 fresh bytes. `boots` counts every boot, and
    `power_kept` says that this one followed a crash or a watchdog. It writes only to a host that has asked.
    """

    application: "Callable[..., Application]" = Application
    keeps_journal = False  # a head that publishes decides by itself what to drop

    def __init__(
        self,
        model: Model,
        config: "dict[str, Any]",
        store: "Store",
        chip: "ClockChip | None",
        entropy: bytes,
        boots: int,
        power_kept: bool,
        now_ms: int,
    ) -> None:
        self.battery_mv = self.rssi_dbm = self.flags = 0  # from the drivers
        self.streaming = False
        self._boot = entropy[:4]
        self._chip = chip
        self._model = model
        self._config = config
        self._now_ms = now_ms
        self._live: list[bytes] = []
        self._command = self._live_counter = self._health_s = 0
        self._health_due_s = _FIRST_HEALTH_S
        self._read_s = self._chip_s = -_HEALTH_S
        indexed = config.get("names") or model.meta.get("classes", [])  # what the indices in entries stand for
        names = json.dumps([config["site"], indexed, config.get("about", {})]).encode()
        run = struct.pack(journal.RUN, entropy[:8], boots, power_kept) + names
        layout = struct.pack(journal.ZONE, *config["layout"]["zone_cm"])
        for place in config["layout"]["nodes"]:
            layout += struct.pack(journal.PLACE, *place)
        self.journal = journal.Journal(store, run, layout, now_ms)
        self._ids = [node[0] for node in config["layout"]["nodes"]]
        self._links = array("i", bytes(4 * _LINK_WORDS * len(self._ids)))
        self._summary = array("H", bytes(status.BYTES * len(self._ids)))  # of each node's status, over this period
        self._previous = self._summary[:]
        self.head = Head(model, config, entropy[8:], self, now_ms, self.application)

    def condition(self, node_id: int, since_ms: int, condition: int) -> None:
        self.journal.switch(node_id, since_ms, condition not in (DOWN, DEAF))
        if condition == DOWN:  # it may have rebooted, which restarts its totals
            self._links[_LINK_WORDS * self._ids.index(node_id) + _HAS_PREVIOUS] = 0

    def status(self, peer: Peer, now_ms: int) -> None:
        links, link, summary = self._links, _LINK_WORDS * peer.index, self._summary
        for field, value in enumerate(peer.status):
            at = status.COUNT * peer.index + field
            if status.ORED >> field & 1:
                summary[at] |= value
            elif status.LAST >> field & 1:
                summary[at] = value
            elif status.DIFFERENCED >> field & links[link + _HAS_PREVIOUS]:
                summary[at] = min(summary[at] + ((value - self._previous[at]) & 0xFFFF), 0xFFFF)
            self._previous[at] = value
        links[link + _HAS_PREVIOUS] = 1
        links[link + _HEARD_S] = self.journal.uptime_s + 1
        links[link + _RSSI] = self.rssi_dbm

    def replied(self, node_id: int) -> None:
        """Count a frame that the head sent."""
        self._links[_LINK_WORDS * self._ids.index(node_id) + _REPLIES] += 1

    def record(self, node_id: int, kind: int, time_ms: int, payload: bytes, trusted: bool) -> None:
        self.journal.add(
            journal.RECORD, time_ms, bytes((node_id, kind if trusted else kind | journal.UNTRUSTED)) + payload
        )
        self.journal.save()  # the node drops its copy once it has the reply

    def stream(self, kind: int, node_id: int, time_ms: int, payload: bytes) -> None:
        """Queue a record for a host that is `streaming`. It is not kept."""
        if len(self._live) < _MAX_LIVE:
            self._live.append(struct.pack(telemetry.ITEM, kind, node_id, time_ms, len(payload)) + payload)

    def monitored_minute(self, now_ms: int) -> None:
        """Called each minute while a host empties the journal, for entries too large to keep for two weeks."""

    def live_line(self) -> "Iterable[bytes]":
        """The pieces of a line for the host that set the mode, or none."""
        if not self._live:
            return ()
        items, self._live = self._live, []
        self._live_counter += 1
        return telemetry.pieces(telemetry.LIVE, self._boot, self._live_counter, items)

    def tick(self, now_ms: int) -> bool:
        """True once a minute, after the journal has gone to flash."""
        self._now_ms = now_ms
        if not self.head.mode:
            self.streaming = False
        if not self.journal.advance(now_ms):
            if self.journal.horizon_ms < 0 and ticks_diff(now_ms, self.journal.saved_ms) >= _SAVE_MS:
                self._save()
            return False
        uptime_s = self.journal.uptime_s
        if uptime_s - self._chip_s >= _HEALTH_S:
            self._read_chip()
        if uptime_s >= self._health_due_s:
            self._add_health()
        if uptime_s - self._read_s < _MONITORED_S:
            self.monitored_minute(now_ms)
        self.journal.sync()
        return True

    def _save(self) -> None:
        """Until a node has been heard there is nothing to lose. An application with a horizon says when to save."""
        if any(self._links):
            self.journal.save()

    def stop(self, for_good: bool) -> None:
        """Save what is in RAM, before a crash or (`for_good`) the REPL."""
        if for_good:
            self.journal.add(journal.STOP, self._now_ms)
        self.journal.sync()

    def _read_chip(self) -> bytes:
        self._chip_s = self.journal.uptime_s
        registers = self._chip.read() if self._chip else b""
        if registers:
            self.journal.add_time(journal.CHIP_TIME, self._now_ms, registers)
        return registers

    def _add_health(self) -> None:
        links, summary, uptime_s = self._links, self._summary, self.journal.uptime_s
        body = struct.pack(journal.HEALTH_HEADER, min(uptime_s - self._health_s, 0xFFFF), status.JOURNALED)
        own = [0] * status.COUNT
        own[status.FLAGS], own[status.BATTERY_MV] = self.all_flags(), self.battery_mv
        if self.head.windows:
            self.head.windows.report_use(own)
        body += _board_health(0, own, 0, 0)
        for peer in self.head.peers:
            link, at = _LINK_WORDS * peer.index, status.COUNT * peer.index
            if links[link + _HEARD_S] > self._health_s:
                if not self.head.matches(peer):
                    summary[at + status.FLAGS] |= telemetry.FLAG_OTHER_MODEL
                body += _board_health(peer.node_id, summary, at, links[link + _REPLIES])
                links[link + _REPLIES] = 0
        self.journal.add(journal.HEALTH, self._now_ms, body)
        self._health_s = uptime_s
        self._health_due_s = uptime_s + _HEALTH_S

    def all_flags(self) -> int:
        failed = telemetry.FLAG_FLASH_FAILED if self.journal.failed else 0
        return self.flags | failed | (telemetry.FLAG_JOURNAL_FULL if self.journal.overflowed else 0)

    def answer(self, line: bytes) -> "Iterable[bytes]":
        """The pieces of the line to send back. A damaged, foreign or replayed one gets none and changes nothing."""
        kind, boot, counter, payload = telemetry.decode(line) or (0, b"", 0, b"")
        parts: Iterable[bytes] | None = None
        if kind == telemetry.GET_STATUS:
            parts = self._status()
        elif boot == self._boot and counter > self._command:
            parts = self._execute(kind, payload)
            if parts is not None:
                self._command = counter
        return () if parts is None else telemetry.pieces(kind + telemetry.ANSWER, self._boot, counter, parts)

    def _status(self) -> "Iterator[bytes]":
        uptime_s, links = self.journal.uptime_s, self._links
        counters = (self.journal.first, self.journal.last, self._command, self._live_counter, self.head.refused)
        yield struct.pack(telemetry.STATUS, self._now_ms, uptime_s, *(counters + (self.battery_mv, self.all_flags())))
        yield struct.pack(telemetry.FIELD_COUNT, 0, status.COUNT)
        for peer in self.head.peers:
            link = _LINK_WORDS * peer.index
            silent_s = uptime_s + 1 - links[link + _HEARD_S] if links[link + _HEARD_S] else -1
            yield struct.pack(telemetry.PEER, peer.node_id, peer.condition, links[link + _RSSI], silent_s)
            yield struct.pack(status.LAYOUT, *peer.status)

    def _read(self, segment: int, offset: int) -> "Iterator[bytes]":
        outcome = telemetry.MORE
        for part in range(_READ_PARTS):
            data = self.journal.read(segment, (offset & telemetry.MAX_OFFSET) + part * _PART_BYTES, _PART_BYTES)
            yield data
            if len(data) < _PART_BYTES:
                outcome = telemetry.FINISHED if segment < self.journal.last else telemetry.CAUGHT_UP
                break
        yield bytes((outcome,))

    def _description(self) -> "Iterator[bytes]":
        config, meta = self._config, self._model.meta
        rows = (config["site"], config["policy"], meta.get("classes"), meta.get("signal"), self.head.identity)
        for row in rows + (config["layout"]["zone_cm"],) + tuple(config["layout"]["nodes"]):
            yield json.dumps(row).encode() + b"\n"

    def _execute(self, kind: int, payload: bytes) -> "Iterable[bytes] | None":
        size = len(payload)
        if kind == telemetry.READ and size == telemetry.PLACE_BYTES:
            self._read_s = self.journal.uptime_s
            return self._read(*struct.unpack(telemetry.PLACE, payload))
        if kind == telemetry.DROP and size == telemetry.PLACE_BYTES:
            if not self.keeps_journal:
                self.journal.drop(struct.unpack(telemetry.PLACE, payload)[0])
                self.journal.overflowed = False
            return (struct.pack(telemetry.PLACE, self.journal.first, 0),)
        if kind == telemetry.SEAL:
            if self.journal.uptime_s > self._health_s:
                self._add_health()
            self.journal.rotate()
            self.journal.sync()
            return ()
        if kind == telemetry.SET_TIME and size >= telemetry.TIME_BYTES:
            time_ms, anchor, registers = struct.unpack_from(telemetry.TIME, payload)
            return self.set_time(time_ms, anchor + payload[telemetry.TIME_BYTES :], registers)
        if kind == telemetry.SET_MODE and size == 1 and payload[0] in (wire.MODE_COUNT, wire.MODE_RECORD):
            self.head.set_mode(payload[0], telemetry.LEASE_MS, self._now_ms)
            self.streaming = payload[0] != wire.MODE_COUNT
            return ()
        if kind == telemetry.RELAY and size >= 2:
            self.head.set_mode(payload[0] & wire.MODE_MASK, telemetry.LEASE_MS, self._now_ms)
            return (self.head.relay(payload[1], payload[2:]),)
        return self._description() if kind == telemetry.DESCRIBE else None

    def set_time(self, time_ms: int, anchor: bytes, registers: bytes) -> "Iterable[bytes] | None":
        if not 0 <= ticks_diff(self._now_ms, time_ms) <= _MAX_DELAY_MS:
            return None
        before = self._read_chip()  # tells the host how far the chip had drifted
        self.journal.add_time(journal.HOST_TIME, time_ms, anchor)
        self.flags &= ~telemetry.FLAG_DS3231
        if self._chip and self._chip.write(registers):
            self.flags |= telemetry.FLAG_DS3231
        self.journal.sync()
        return (before,)
