"""One boot of the head, from journal entries to log records."""

import json
import math
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from motewise.link.messages import chip_utc_ms
from motewise.log import Coverage, Pass, Record, Source, Undated
from motewise.log.records import Stretch
from motewise.log.timeline import UNRELIABLE, Timeline, cause_of
from motewise.monitor.dating import Dated, RunTimes, Window
from motewise.monitor.entries import UPTIME_BYTES, JournalEntry, read_uptime_ms
from motewise.monitor.health import read_health
from motewise.sensors import SENSORS, Stamp
from motewise_core.store import journal, telemetry

OPEN_PASS_MS = 20_000  # a vehicle this recent may still be undecided, and so lost with the power
_RUN_AT = len(journal.MAGIC) + UPTIME_BYTES
_KEPT_TIMES = 4


def run_id(begin: JournalEntry) -> bytes:
    return struct.unpack_from(journal.RUN, begin.body, _RUN_AT)[0]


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
        self._waiting: list[JournalEntry] = []
        self._timeline = Timeline()
        self._periods: deque[tuple[int, int, int]] = deque()  # between marks: start, end, segment
        self._marked_ms = 0
        self._by_kind = {sensor.record.kind: sensor for sensor in SENSORS.values() if sensor.record}
        self._by_tag = {tag: sensor for sensor in SENSORS.values() for tag in sensor.journal_tags}

    @property
    def needed_segment(self) -> float:
        """The oldest segment with coverage that has not been given out."""
        return self._periods[0][2] if self._periods else math.inf

    def take(self, entry: JournalEntry) -> None:
        _, tag, uptime_ms, body = entry
        if tag == journal.BEGIN:
            self._marked_ms = uptime_ms
            self._timeline.clear(uptime_ms)
        elif tag == journal.MARK:
            self._periods.append((self._marked_ms, uptime_ms, entry.place >> telemetry.OFFSET_BITS))
            self._marked_ms = self.times.length_ms = uptime_ms
        elif tag == journal.SWITCH:
            key, value = body
            self._timeline.switch(key, uptime_ms, cause_of(value - 1) if key == UNRELIABLE and value > 1 else value > 0)
        elif tag == journal.HOST_TIME:
            seconds, rest_ms, rebooted_on_open = struct.unpack_from(journal.ANCHOR, body, UPTIME_BYTES)
            self.times.host[read_uptime_ms(body)] = 1000 * seconds + rest_ms
            self.times.follows |= bool(rebooted_on_open)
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
        records = [record for entry in self._waiting for record in self._read(entry, dated)]
        self._waiting.clear()
        if isinstance(clock, Window):
            bounds = (round(bound) if math.isfinite(bound) else None for bound in clock[:2])
            passes = sum(isinstance(record, Pass) for record in records)
            stretches = tuple(_joined(self._stretches(None)))
            return [*records, Undated._make((0, *bounds, self.times.length_ms, passes, stretches))]
        for since_ms, until_ms, nodes_up, unreliable in self._stretches(settled_ms):
            period = clock.utc_ms(since_ms), max(clock.utc_ms(since_ms), clock.utc_ms(until_ms))
            records.append(Coverage.of(since_ms, (*period, nodes_up, unreliable), clock.error_ms(until_ms)))
        for times in self.times.host, self.times.chip:  # a monitor may run for years
            for uptime_ms in sorted(times)[:-_KEPT_TIMES]:
                del times[uptime_ms]
        return records

    def _stretches(self, settled_ms: float | None) -> Iterator[Stretch]:
        last_ms = self.times.length_ms - (OPEN_PASS_MS if settled_ms is None else 0)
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
