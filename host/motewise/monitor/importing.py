"""Turns a journal's bytes into a log's records, however they came.

Records keep their place in the journal as their identity. So any part may be read again: what the log has is skipped.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

from motewise.log import Entry, Layout, Log, Record, SiteInfo
from motewise.log.timeline import journaled_cause
from motewise.monitor.corrections import rescaled
from motewise.monitor.dating import Dated, Window, date_runs
from motewise.monitor.runs import Run
from motewise.monitor.witnesses import follow_latest
from motewise_core.store import journal
from motewise_core.store.reading import SegmentReader, read_run_id


def ahead_text(ahead_ms: float) -> str:
    side = "ahead of" if ahead_ms > 0 else "behind"
    for unit, unit_ms in ("days", 86_400_000), ("hours", 3_600_000):
        if abs(ahead_ms) >= 2 * unit_ms:
            return f"{abs(ahead_ms) / unit_ms:.1f} {unit} {side}"
    return f"{abs(ahead_ms) / 60_000:.0f} min {side}"


class JournalImport:
    """Give it the segments in order, and commit once the last run has been given a time.

    What the user should know is added to `notes`.
    """

    _TIME_GIVER = "this computer's"

    def __init__(self, log: Log, site: SiteInfo, segment: int) -> None:
        self.notes: list[str] = []
        self._skipped = False  # a segment was missing, and the next has not begun
        self._holes: list[tuple[Run, int, Run, int]] = []  # from an uptime of one run to one of another
        self._log = log
        self._site = site
        self._runs: list[Run] = []
        self._described: set[str] = set()
        self._reader = SegmentReader(segment)

    def _take(self, data: bytes) -> None:
        """Raises ValueError or struct.error for a journal that it cannot read."""
        for entry in self._reader.feed(data):
            if entry[1] == journal.BEGIN:
                self._begin(*entry[2:])
            self._runs[-1].take(entry)

    def _go_to(self, segment: int) -> None:
        self._skipped |= not self._reader.offset or segment > self._reader.segment + 1
        self._reader = SegmentReader(segment)

    @property
    def _needed_segment(self) -> int:
        """All that is in those before it is in the log, after a commit."""
        return int(min([self._reader.segment, *(run.needed_segment for run in self._runs)]))

    def _begin(self, uptime_ms: int, begin: bytes) -> None:
        before = self._runs[-1] if self._runs else None
        if not before or before.id != read_run_id(begin):
            self._runs.append(Run(uptime_ms, begin))
        if self._skipped and before:
            self._holes.append((before, before.coverage.marked_ms, self._runs[-1], uptime_ms))
        self._skipped = False

    def _bridge(self) -> None:
        by_id = {run.id: run.times for run in self._runs}
        for run in self._runs:
            run.times.bridge = (
                (by_id[run.bridge[0]], *run.bridge[1:]) if run.bridge and run.bridge[0] in by_id else None
            )

    def _date(self) -> list[Dated | Window]:
        times = [run.times for run in self._runs]
        if ahead_ms := follow_latest(times):
            self.notes.append(
                f"the head was once given a time {ahead_text(ahead_ms)} {self._TIME_GIVER}, which was not used;"
                " `motewise monitor --runs` lists the log's dates"
            )
        return date_runs(times)

    def _local(self, time_ms: float) -> str:
        zone = self._site.timezone if self._site.name else self._runs[-1].about.get("timezone", "UTC")
        return f"{datetime.fromtimestamp(time_ms / 1000, ZoneInfo(zone)):%Y-%m-%d %H:%M}"

    def _note_losses(self, clocks: dict[Run, Dated | Window]) -> None:
        def when(run: Run, uptime_ms: int) -> str:
            clock = clocks[run]
            return self._local(clock.utc_ms(uptime_ms)) if isinstance(clock, Dated) else "an unknown time"

        for before, since_ms, after, until_ms in self._holes:
            self.notes.append(
                f"the head's journal was full, or could not be written: all from {when(before, since_ms)} to"
                f" {when(after, until_ms)} is lost, and is a gap in the log"
            )
        self._holes.clear()

    def _records(self, run: Run, clock: Dated | Window, settled_ms: float | None) -> list[Record]:
        return run.records(clock, settled_ms)

    def _commit(self, settled_ms: float) -> list[Entry]:
        """Log all that has been taken, with the last run's coverage up to that uptime, and return what was new."""
        log, runs, entries = self._log, self._runs, []
        self._bridge()
        clocks = self._date()
        for run, clock in zip(runs, clocks, strict=True):
            ended = run is not runs[-1]
            # Read again, a run may have lost the neighbours that dated it. The first reading stands.
            if ended and log.setting(f"ended {run.source.name}"):
                continue
            records = self._records(run, clock, None if ended else settled_ms)
            source = run.source
            while run.coverage.late_marks:
                since_ms, until_ms, value = run.coverage.late_marks.pop(0)
                if isinstance(cause := journaled_cause(value), str):
                    log.mark_unreliable(source.name, since_ms, until_ms, cause)
            if records or ended:
                with log.transaction("IMMEDIATE"):
                    self._describe(run)
                    source = log.source(source.name, source.site)  # the user may have corrected it
                    for layout in log.records(Layout, source.site, source.name):
                        records = list(rescaled(records, layout.speed_factor))
                    cursor = log.cursor
                    added = log.add(source, records)
                    if added < len(records):
                        records = [entry.record for _, entry in log.since(cursor, added)]  # type: ignore[misc]
                    if ended:
                        log.remember(f"ended {run.source.name}", 1)
                entries += [Entry(source, record) for record in records]
        self._note_losses(dict(zip(runs, clocks, strict=True)))
        del runs[:-1]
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
