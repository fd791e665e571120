"""Follows a head's own journal, and puts its entries on UTC by the NTP times among them."""

import json
import struct

from motewise_core.store import journal, telemetry
from motewise_core.store.reading import RUN_AT, SegmentReader, read_run_id, read_time, whole_blocks
from motewise_core.store.timeline import RunCoverage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from motewise_core.publishing.tally import Tally
    from motewise_core.store.reading import Entry

_BACKLOG_LAG_MS = 600_000  # in old entries, a node's death is known by this much later


def _entries(source: journal.Journal, segment: int) -> "Iterator[Entry | None]":
    """From the start of that segment, for ever. None whenever there is no more yet."""
    while True:
        reader = SegmentReader(max(segment, source.first))
        while (data := whole_blocks(source, reader.segment, reader.offset)) or reader.segment >= source.last:
            yield from reader.feed(data) if data else (None,)
        segment = source.after(reader.segment)


def _ntp_offset_ms(entry: "Entry") -> "int | None":
    """UTC less uptime."""
    if entry[1] != journal.HOST_TIME:
        return None
    uptime_ms, utc_ms, _, _, ntp_error_ms = read_time(entry[3])
    return None if ntp_error_ms is None else utc_ms - uptime_ms


class DatedReader:
    """Gives a tally each entry and stretch of coverage. A run of another site, or one with no NTP time, is a gap.

    Set `settled_ms` to the uptime before which no node can still turn out to have been down.
    """

    def __init__(self, source: journal.Journal, segment: int, site: str, tally: "Tally") -> None:
        self.segment = segment
        self.caught_up = False  # it has reached the end since this was last cleared
        self.settled_ms = 0
        self._source = source
        self._site = site
        self._tally = tally
        self._run = b""
        self._offset_ms: int | None = None
        self._coverage = RunCoverage(0)

    def events(self) -> "Iterator[tuple[int, int, dict[str, Any]] | bool]":
        """For each entry its place, time and message if it is an event, and else True. False when there is no more."""
        for entry in _entries(self._source, self.segment):
            if entry is None:
                self.caught_up = True
                self._cover(self.settled_ms)
                yield False
                continue
            place, tag, uptime_ms, body = entry
            self.segment = place >> telemetry.OFFSET_BITS
            if tag == journal.BEGIN and read_run_id(body) != self._run:
                yield from self._begin(entry)
            message = None
            if self._offset_ms is not None:
                self._offset_ms = _ntp_offset_ms(entry) or self._offset_ms
                self._coverage.take(entry)
                self._cover(self._coverage.marked_ms - _BACKLOG_LAG_MS)
                time_ms = uptime_ms + self._offset_ms
                message = self._tally.take(tag, time_ms, body)
                if message:
                    message["id"] = "head:%s/%d" % (self._run.hex(), place)
            yield (place, time_ms, message) if message else True

    def _begin(self, begin: "Entry") -> "Iterator[bool]":
        """Looks ahead for the run's first NTP time, and waits for it if this is the present run."""
        self._cover(None)
        place, _, uptime_ms, body = begin
        self._run, self._coverage, self._offset_ms = read_run_id(body), RunCoverage(uptime_ms), None
        site, self._tally.names = json.loads(body[RUN_AT + struct.calcsize(journal.RUN) :])[:2]
        for later in _entries(self._source, self.segment) if site == self._site else ():
            if later and later[0] > place:
                self._offset_ms = _ntp_offset_ms(later)
                if self._offset_ms or later[1] == journal.BEGIN and read_run_id(later[3]) != self._run:
                    return
            yield later is not None

    def _cover(self, settled_ms: "int | None") -> None:
        coverage, offset_ms = self._coverage, self._offset_ms
        if offset_ms is None or not coverage.periods and not coverage.late_marks:
            return
        for start_ms, end_ms, nodes_up, cause in coverage.stretches(settled_ms, coverage.marked_ms):
            self._tally.cover(start_ms + offset_ms, end_ms + offset_ms, len(nodes_up), cause)
        while coverage.late_marks:
            start_ms, end_ms, cause = coverage.late_marks.pop()
            self._tally.mark(start_ms + offset_ms, end_ms + offset_ms, cause)
