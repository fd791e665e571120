"""One boot of the head, from journal entries to log records."""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from motewise.link.messages import chip_utc_ms
from motewise.log import Coverage, Layout, Pass, Record, Source, Undated
from motewise.log.records import Stretch
from motewise.log.timeline import UNRELIABLE, journaled_cause
from motewise.monitor.dating import SLEEP_DRIFTS, Dated, Drift, RunTimes, Window
from motewise.monitor.health import read_health, with_mask
from motewise.sensors import SENSORS, Stamp
from motewise_core.radio import wire
from motewise_core.store import journal
from motewise_core.store.reading import RUN_AT, RUN_ID_BYTES, UPTIME_BYTES, read_time, read_uptime_ms
from motewise_core.store.timeline import RunCoverage

if TYPE_CHECKING:
    from motewise_core.store.reading import Entry

OPEN_PASS_MS = 20_000  # at a MARK of the first release, a vehicle this recent may still be undecided
_UNSAVED_MS = 10_000  # at most, once the head has nodes and counts
_KEPT_TIMES = 4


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

    def __init__(self, begin_ms: int, begin: bytes) -> None:
        self.id, boots, power_kept = struct.unpack_from(journal.RUN, begin, RUN_AT)
        site, self.classes, *rest = json.loads(begin[RUN_AT + struct.calcsize(journal.RUN) :])
        self.about: dict[str, Any] = rest[0] if rest else {}  # the site's time zone and directions
        self.source = Source(f"head:{self.id.hex()}", site)
        self.times = RunTimes(
            boots, bool(power_kept), drift=SLEEP_DRIFTS.get(self.about.get("sleep_clock", ""), Drift())
        )
        self.layout: Layout | None = None  # until it has been given out
        self.is_first_release = True
        self.coverage = RunCoverage(begin_ms)
        self.first_ms = begin_ms  # it has been read from here
        self.bridge: tuple[bytes, int, int] | None = None  # as in `RunTimes`, with the earlier run's id
        self._waiting: list[Entry] = []
        self._has_nodes = False
        self._by_kind = {sensor.record.kind: sensor for sensor in SENSORS.values() if sensor.record}
        self._by_tag = {tag: sensor for sensor in SENSORS.values() for tag in sensor.journal_tags}

    @property
    def needed_segment(self) -> float:
        """The oldest segment with coverage that has not been given out."""
        return self.coverage.periods[0][2] if self.coverage.periods else math.inf

    def take(self, entry: "Entry") -> None:
        _, tag, uptime_ms, body = entry
        if tag == journal.MARK:
            if uptime_ms > self.coverage.marked_ms and self._has_nodes and not self.is_first_release:
                self.times.unsaved_ms = _UNSAVED_MS
            self.times.length_ms = max(self.times.length_ms, uptime_ms)
        elif tag == journal.SINCE:
            if body:
                self.bridge = body[:RUN_ID_BYTES], read_uptime_ms(body, RUN_ID_BYTES), uptime_ms
        elif tag == journal.LAYOUT:
            if self.is_first_release:
                places = struct.iter_unpack(journal.PLACE, body[struct.calcsize(journal.ZONE) :])
                self.layout = layout_record(struct.unpack_from(journal.ZONE, body), places)
            self.is_first_release = False
        elif tag == journal.SWITCH:
            self._has_nodes |= body[0] != UNRELIABLE
        elif tag == journal.HOST_TIME:
            at_ms, self.times.host[at_ms], rebooted_on_open, witness, ntp_error_ms = read_time(body)
            if witness is not None:
                self.times.witnesses[at_ms] = witness
            if ntp_error_ms is not None:
                self.times.ntp_errors_ms[at_ms] = ntp_error_ms
            self.times.by_port |= rebooted_on_open
            self.times.follows |= self.times.by_port
        elif tag == journal.CHIP_TIME:
            if utc_ms := chip_utc_ms(body[UPTIME_BYTES:]):
                self.times.chip[read_uptime_ms(body)] = utc_ms
        elif tag == journal.STOP:
            self.times.stopped = True
        elif tag != journal.BEGIN:
            self._waiting.append(entry)
        self.coverage.take(entry)

    def records(self, clock: Dated | Window, settled_ms: float | None) -> list[Record]:
        """All that has come since the last call, with coverage up to the uptime `settled_ms`; None if it has ended."""
        dated = clock if isinstance(clock, Dated) else None
        # An undated run counts from 0, even if it made up for time before its boot.
        origin_ms = 0 if dated or not self.bridge else max(self.bridge[2], -wire.RETAIN_MS)
        records = [record for entry in self._waiting for record in self._read(entry, origin_ms, dated)]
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
        # A monitor may run for years.
        for times in self.times.host, self.times.chip, self.times.witnesses, self.times.ntp_errors_ms:
            for uptime_ms in sorted(times)[:-_KEPT_TIMES]:
                del times[uptime_ms]
        return records

    def _stretches(self, settled_ms: float | None) -> Iterator[Stretch]:
        last_ms = self.times.length_ms - (OPEN_PASS_MS if settled_ms is None and self.is_first_release else 0)
        for start_ms, end_ms, nodes_up, value in self.coverage.stretches(settled_ms, last_ms):
            yield start_ms, end_ms, nodes_up, journaled_cause(value)

    def _read(self, entry: "Entry", origin_ms: int, clock: Dated | None) -> Iterable[Record]:
        """An entry that no sensor knows gives nothing."""
        place, tag, uptime_ms, body = entry
        uptime_ms -= origin_ms
        stamp = Stamp(place, clock.utc_ms(uptime_ms) if clock else None, None if clock else uptime_ms, self.classes)
        if tag in (journal.HEALTH, journal.FIXED_HEALTH):
            body = body if tag == journal.HEALTH else with_mask(body)
            return read_health(place, stamp.time_ms, body, "sleep_clock" in self.about) if stamp.time_ms else ()
        if tag == journal.RECORD:
            node, kind = struct.unpack_from("BB", body)
            sensor = self._by_kind.get(kind & ~journal.UNTRUSTED)
            return sensor.read_record(stamp, node, body[2:], not kind & journal.UNTRUSTED) if sensor else ()
        return self._by_tag[tag].read_entry(stamp, tag, body) if tag in self._by_tag else ()
