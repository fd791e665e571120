"""Moves the head's journal into a log, exactly once.

Records keep their place in the journal as their identity, and a segment is deleted only after all of it is
in the log. So either side may die at any moment: the rest is read again, and what the log has is skipped.
"""

import math
import struct
from collections.abc import Callable

from motewise.errors import MotewiseError
from motewise.link import Link
from motewise.log import Entry, Log, SiteInfo
from motewise.monitor.dating import date_runs
from motewise.monitor.entries import SegmentReader
from motewise.monitor.runs import OPEN_PASS_MS, Run, run_id
from motewise_core.store import journal, telemetry

_SET_TIME_S = 600
_SILENCE_ERROR_MS = 2000  # uptime and silence are each in whole seconds


class JournalDownload:
    """Call `poll` as often as you like, and `finish` before leaving. It lasts as long as its link."""

    def __init__(self, link: Link, log: Log, site: SiteInfo) -> None:
        self.link = link
        self._log = log
        self._site = site
        self._runs: list[Run] = []
        self._described: set[str] = set()
        self._reader = SegmentReader(link.latest.first_segment)
        self._time_set_s = link.latest.uptime_s

    def poll(self, on_segment: Callable[[int, int], None] | None = None) -> list[Entry]:
        """Log what has happened, and return what was new. `on_segment(done, total)` follows a long backlog."""
        status = self.link.status()
        if status.uptime_s - self._time_set_s >= _SET_TIME_S:
            self._time_set_s = status.uptime_s
            self.link.set_time()
        # A node that turns out to have died counts as down since its last packet, so coverage waits for that.
        silences_s = [node.silent_s or 0 for node in status.nodes if node.up]
        self._fetch(on_segment)
        return self._commit(
            1000 * status.uptime_s - max(OPEN_PASS_MS, 1000 * max(silences_s, default=0) + _SILENCE_ERROR_MS)
        )

    def finish(self) -> list[Entry]:
        """Bring the log up to this moment, and leave nothing on the head for another log to get."""
        self.link.set_time()
        self.link.seal()
        self._fetch(None)
        return self._commit(math.inf)

    def _fetch(self, on_segment: Callable[[int, int], None] | None) -> None:
        """Read to the end: a run may need the very last entry for its date."""
        first = self._reader.segment
        while True:
            reader, data, outcome = self._reader, b"", telemetry.MORE
            while outcome == telemetry.MORE:
                outcome, piece = self.link.read(reader.segment, reader.offset + len(data))
                data += piece
            self._take(data)
            if outcome == telemetry.FINISHED:
                self._reader = SegmentReader(reader.segment + 1)
                if on_segment:
                    on_segment(reader.segment + 1 - first, self.link.latest.last_segment + 1 - first)
            elif reader.damaged:
                self.link.seal()  # what follows damage has no time base until a segment starts
            else:
                return

    def _take(self, data: bytes) -> None:
        try:
            for entry in self._reader.feed(data):
                if entry.tag == journal.BEGIN and not (self._runs and self._runs[-1].id == run_id(entry)):
                    self._runs.append(Run(entry))
                self._runs[-1].take(entry)
        except (ValueError, struct.error) as error:
            name = self.link.port.name
            raise MotewiseError(f"{name}: the head's journal is from a later release; upgrade Motewise") from error

    def _commit(self, settled_ms: float) -> list[Entry]:
        log, runs, entries = self._log, self._runs, []
        clocks = date_runs([run.times for run in runs])
        for run, clock in zip(runs, clocks, strict=True):
            ended = run is not runs[-1]
            # Read again, a run may have lost the neighbours that dated it. The first reading stands.
            if ended and log.setting(f"ended {run.source.name}"):
                continue
            records = run.records(clock, None if ended else settled_ms)
            if records or ended:
                with log.transaction("IMMEDIATE"):
                    self._describe(run)
                    cursor = log.cursor
                    added = log.add(run.source, records)
                    if added < len(records):
                        records = [entry.record for _, entry in log.since(cursor, added)]  # type: ignore[misc]
                    if ended:
                        log.remember(f"ended {run.source.name}", 1)
                entries += [Entry(run.source, record) for record in records]
        del runs[:-1]
        needed = int(min([self._reader.segment, *(run.needed_segment for run in runs)]))
        oldest = self.link.latest.first_segment
        while oldest < needed:
            oldest = self.link.drop(needed)
        return entries

    def _describe(self, run: Run) -> None:
        """A head that has moved may still hold passes from another street, which keep that street's name."""
        name = run.source.site
        if name in self._described:
            return
        if name == self._site.name:
            self._log.describe(self._site)
        elif all(site.name != name for site in self._log.sites()):
            info = SiteInfo(name, run.about.get("timezone", self._site.timezone), tuple(run.classes))
            self._log.describe(info._replace(directions=tuple(run.about.get("directions", info.directions))))
        self._described.add(name)
