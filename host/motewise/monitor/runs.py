"""One boot of the head, from journal entries to log records."""

import json
import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from motewise.link.messages import chip_utc_ms
from motewise.log import Coverage, Layout, Pass, Record, Source, Undated
from motewise.log.records import Stretch
from motewise.log.timeline import UNRELIABLE, Timeline, cause_of
from motewise.monitor.dating import Dated, RunTimes, Window
from motewise.monitor.entries import UPTIME_BYTES, JournalEntry, read_uptime_ms
from motewise.monitor.health import read_health
from motewise.sensors import SENSORS, Stamp
from motewise_core.radio import wire
from motewise_core.store import journal, telemetry

OPEN_PASS_MS = 20_000  # at a MARK of the first release, a vehicle this recent may still be undecided
_RUN_AT = len(journal.MAGIC) + UPTIME_BYTES
_WITNESS_AT = UPTIME_BYTES + struct.calcsize(journal.ANCHOR)
_ID_BYTES = journal.MOMENT_BYTES - UPTIME_BYTES
_UNSAVED_MS = 10_000  # at most, once the head has nodes and counts
_KEPT_TIMES = 4


def run_id(begin: JournalEntry) -> bytes:
    return struct.unpack_from(journal.RUN, begin.body, _RUN_AT)[0]


def layout_record(zone_cm: Sequence[int], places_cm: Iterable[Sequence[int]]) -> Layout:
    places = tuple((node, x_cm / 100, y_cm / 100) for node, x_cm, y_cm in places_cm)
    return Layout(0, places, (zone_cm[0] / 100, zone_cm[1] / 100))


def _joined(stretches: Iterator[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for start_ms, end_ms, nodes_up, unreliable in stretches:
        if joined and joined[-1][1:] == (start_ms, nodes_up, unreliable):
            start_ms = joined.pop()[0]
        joined.append((start_ms, end_ms, nodes_up, unreliable))
    return joined


class Run:
    """Holds entries until they can be dated."""

    def __init__(self, begin: JournalEntry) -> None:
        self.id, boots, power_kept = struct.unpack_from(journal.RUN, begin.body, _RUN_AT)
        site, self.classes, *rest = json.loads(begin.body[_RUN_AT + struct.calcsize(journal.RUN) :])
        self.about: dict[str, Any] = rest[0] if rest else {}  # the site's time zone and directions
        self.source = Source(f"head:{self.id.hex()}", site)
        self.times = RunTimes(boots, bool(power_kept))
        self.layout: Layout | None = None  # until it has been given out
        self.is_first_release = True
        self.marked_ms = begin.uptime_ms  # coverage has been read this far
        self.first_ms = begin.uptime_ms  # and from here
        self.bridge: tuple[bytes, int, int] | None = None  # as in `RunTimes`, with the earlier run's id
        self.late_marks: list[tuple[int, int, str]] = []  # causes for uptimes whose coverage has been given out
        self._waiting: list[JournalEntry] = []
        self._timeline = Timeline()
        self._has_nodes = False
        self._periods: deque[tuple[int, int, int]] = deque()  # between marks: start, end, segment
        self._by_kind = {sensor.record.kind: sensor for sensor in SENSORS.values() if sensor.record}
        self._by_tag = {tag: sensor for sensor in SENSORS.values() for tag in sensor.journal_tags}

    @property
    def needed_segment(self) -> float:
        """The oldest segment with coverage that has not been given out."""
        return self._periods[0][2] if self._periods else math.inf

    def take(self, entry: JournalEntry) -> None:
        _, tag, uptime_ms, body = entry
        if tag == journal.BEGIN:
            self.marked_ms = uptime_ms
            self._timeline.clear(uptime_ms)
        elif tag == journal.SINCE:
            self.marked_ms = uptime_ms
            # Rounding may put it just before the last MARK. Only this segment's coverage may have a serial from here.
            self._periods = deque((start_ms, min(end_ms, uptime_ms), at) for start_ms, end_ms, at in self._periods)
            if body:
                self.bridge = body[:_ID_BYTES], read_uptime_ms(body, _ID_BYTES), uptime_ms
        elif tag == journal.LAYOUT:
            if self.is_first_release:
                places = struct.iter_unpack(journal.PLACE, body[struct.calcsize(journal.ZONE) :])
                self.layout = layout_record(struct.unpack_from(journal.ZONE, body), places)
            self.is_first_release = False
        elif tag == journal.MARK:
            if uptime_ms > self.marked_ms:
                self._periods.append((self.marked_ms, uptime_ms, entry.place >> telemetry.OFFSET_BITS))
                self.marked_ms = uptime_ms
                if self._has_nodes and not self.is_first_release:
                    self.times.unsaved_ms = _UNSAVED_MS
            self.times.length_ms = max(self.times.length_ms, uptime_ms)
        elif tag == journal.SWITCH:
            key, value = body
            self._has_nodes |= key != UNRELIABLE
            on = cause_of(value - 1) if key == UNRELIABLE and value > 1 else value > 0
            self._timeline.switch(key, uptime_ms, on)
            pending_ms = self._periods[0][0] if self._periods else self.marked_ms
            if isinstance(on, str) and uptime_ms < pending_ms:
                self.late_marks.append((uptime_ms, pending_ms, on))
        elif tag == journal.HOST_TIME:
            seconds, rest_ms, rebooted_on_open = struct.unpack_from(journal.ANCHOR, body, UPTIME_BYTES)
            self.times.host[read_uptime_ms(body)] = 1000 * seconds + rest_ms
            if body[_WITNESS_AT:]:
                (self.times.witnesses[read_uptime_ms(body)],) = struct.unpack_from(journal.WITNESS, body, _WITNESS_AT)
            self.times.by_port |= bool(rebooted_on_open)
            self.times.follows |= self.times.by_port
        elif tag == journal.CHIP_TIME:
            if utc_ms := chip_utc_ms(body[UPTIME_BYTES:]):
                self.times.chip[read_uptime_ms(body)] = utc_ms
        elif tag == journal.STOP:
            self.times.stopped = True
        else:
            self._waiting.append(entry)

    def records(self, clock: Dated | Window, settled_ms: float | None) -> list[Record]:
        """All that has come since the last call, with coverage up to the uptime `settled_ms`; None if it has ended."""
        dated = clock if isinstance(clock, Dated) else None
        # An undated run counts from 0, even if it made up for time before its boot.
        origin_ms = 0 if dated or not self.bridge else max(self.bridge[2], -wire.RETAIN_MS)
        entries = (entry._replace(uptime_ms=entry.uptime_ms - origin_ms) for entry in self._waiting)
        records = [record for entry in entries for record in self._read(entry, dated)]
        self._waiting.clear()
        if self.layout and any(isinstance(record, Pass) for record in records):
            records.insert(0, self.layout)
            self.layout = None
        if isinstance(clock, Window):
            bounds = (round(bound) if math.isfinite(bound) else None for bound in clock[:2])
            passes = sum(isinstance(record, Pass) for record in records)
            stretches = tuple(
                (max(0, start_ms - origin_ms), end_ms - origin_ms, nodes_up, why)
                for start_ms, end_ms, nodes_up, why in _joined(self._stretches(None))
                if end_ms > origin_ms
            )
            if not (records or any(stretch[2] for stretch in stretches)):
                return []
            return [*records, Undated._make((0, *bounds, self.times.length_ms - origin_ms, passes, stretches))]
        for since_ms, until_ms, nodes_up, unreliable in self._stretches(settled_ms):
            period = clock.utc_ms(since_ms), max(clock.utc_ms(since_ms), clock.utc_ms(until_ms))
            records.append(Coverage.of(since_ms, (*period, nodes_up, unreliable), clock.error_ms(until_ms)))
        for times in self.times.host, self.times.chip, self.times.witnesses:  # a monitor may run for years
            for uptime_ms in sorted(times)[:-_KEPT_TIMES]:
                del times[uptime_ms]
        return records

    def _stretches(self, settled_ms: float | None) -> Iterator[Stretch]:
        last_ms = self.times.length_ms - (OPEN_PASS_MS if settled_ms is None and self.is_first_release else 0)
        while self._periods and (settled_ms is None or self._periods[0][1] <= settled_ms):
            start_ms, end_ms, _ = self._periods.popleft()
            yield from self._timeline.stretches(start_ms, min(end_ms, last_ms))

    def _read(self, entry: JournalEntry, clock: Dated | None) -> Iterable[Record]:
        """An entry that no sensor knows gives nothing."""
        place, tag, uptime_ms, body = entry
        stamp = Stamp(place, clock.utc_ms(uptime_ms) if clock else None, None if clock else uptime_ms, self.classes)
        if tag == journal.HEALTH:
            return read_health(place, stamp.time_ms, body) if stamp.time_ms else ()
        if tag == journal.RECORD:
            node, kind = struct.unpack_from("BB", body)
            sensor = self._by_kind.get(kind & ~journal.UNTRUSTED)
            return sensor.read_record(stamp, node, body[2:], not kind & journal.UNTRUSTED) if sensor else ()
        return self._by_tag[tag].read_entry(stamp, tag, body) if tag in self._by_tag else ()
