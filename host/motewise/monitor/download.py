"""Moves the head's journal into a log, exactly once.

Records keep their place in the journal as their identity, and a segment is deleted only after all of it is
in the log. So either side may die at any moment: the rest is read again, and what the log has is skipped.
"""

import math
import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from motewise.errors import MotewiseError
from motewise.link import Link
from motewise.log import Coverage, Entry, Layout, Log, Record, SiteInfo
from motewise.monitor.corrections import misplaced, rescaled
from motewise.monitor.dating import Dated, Window, date_runs
from motewise.monitor.entries import JournalEntry, SegmentReader
from motewise.monitor.runs import OPEN_PASS_MS, Run, layout_record, run_id
from motewise.monitor.witnesses import Dispute, find_dispute, follow_latest
from motewise_core.store import journal, telemetry

_SET_TIME_S = 600
_SILENCE_ERROR_MS = 2000  # uptime and silence are each in whole seconds
_RESUME_WAIT_S = 25  # of uptime
_RESUME_POLL_S = 0.25
_MIN_LOSS_MS = 900_000  # a monitor sets the time more often than this, so a shorter lack may be in another log


def _ahead(ahead_ms: float) -> str:
    side = "ahead of" if ahead_ms > 0 else "behind"
    for unit, unit_ms in ("days", 86_400_000), ("hours", 3_600_000):
        if abs(ahead_ms) >= 2 * unit_ms:
            return f"{abs(ahead_ms) / unit_ms:.1f} {unit} {side}"
    return f"{abs(ahead_ms) / 60_000:.0f} min {side}"


class JournalDownload:
    """Call `poll` as often as you like, and `finish` before leaving. It lasts as long as its link.

    If this computer's clock contradicts the head's time, both raise before anything is logged or dropped, unless
    `trust_clock`. What the user should know is added to `notes`.
    """

    def __init__(self, link: Link, log: Log, site: SiteInfo, trust_clock: bool = False) -> None:
        self.link = link
        self.notes: list[str] = []
        self._trust_clock = trust_clock
        self._is_fresh = True  # nothing has been committed
        self._noted_layout = False
        self._skipped = False  # a segment was missing, and the next has not begun
        self._holes: list[tuple[Run, int, Run, int]] = []  # from an uptime of one run to one of another
        self._log = log
        self._site = site
        self._runs: list[Run] = []
        self._described: set[str] = set()
        self._reader = SegmentReader(link.latest.first_segment)
        self._time_set_s = link.latest.uptime_s

    def poll(self, on_segment: Callable[[int, int], None] | None = None) -> list[Entry]:
        """Log what has happened, and return what was new. `on_segment(done, total)` follows a long backlog."""
        if self._is_fresh:
            self._fetch(on_segment)
            self._await_resumption()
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

    def _await_resumption(self) -> None:
        """Opening the port may have rebooted the head. Its nodes then supply the missed time, and its length."""
        while self.link.status().flags & telemetry.FLAG_RESUMING:
            if self.link.latest.uptime_s >= _RESUME_WAIT_S:
                return
            self.link.clock.sleep(_RESUME_POLL_S)
        if self.link.latest.uptime_s < _RESUME_WAIT_S:
            self.link.set_time()  # which makes all that is in RAM readable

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
                self._skipped |= not reader.offset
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
                if entry.tag == journal.BEGIN:
                    self._begin(entry)
                self._runs[-1].take(entry)
        except (ValueError, struct.error) as error:
            name = self.link.port.name
            raise MotewiseError(f"{name}: the head's journal is from a later release; upgrade Motewise") from error

    def _begin(self, begin: JournalEntry) -> None:
        before = self._runs[-1] if self._runs else None
        if not before or before.id != run_id(begin):
            self._runs.append(Run(begin))
        if self._skipped and before:
            self._holes.append((before, before.marked_ms, self._runs[-1], begin.uptime_ms))
        self._skipped = False

    def _date(self) -> list[Dated | Window]:
        by_id = {run.id: run.times for run in self._runs}
        for run in self._runs:
            run.times.bridge = (
                (by_id[run.bridge[0]], *run.bridge[1:]) if run.bridge and run.bridge[0] in by_id else None
            )
        times = [run.times for run in self._runs]
        if not (self._trust_clock and self._is_fresh) and (dispute := find_dispute(times)):
            raise MotewiseError(self._question(dispute))
        if ahead_ms := follow_latest(times):
            self.notes.append(
                f"the head was once given a time {_ahead(ahead_ms)} this computer's, which was not used;"
                " `motewise monitor --runs` lists the log's dates"
            )
        return date_runs(times)

    def _question(self, dispute: Dispute) -> str:
        return (
            f"this computer's clock is {_ahead(dispute.ahead_ms)} the time that the"
            f" {'head and its DS3231 have' if dispute.by_chip else 'head has'} kept since"
            f" {self._local(dispute.since_ms)}, so nothing more was logged, and the head keeps its journal. Correct the"
            " clock and run this again; or, if the clock is right, add --trust-clock"
        )

    def _local(self, time_ms: float) -> str:
        return f"{datetime.fromtimestamp(time_ms / 1000, ZoneInfo(self._site.timezone)):%Y-%m-%d %H:%M}"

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

    def _note_layout(self) -> None:
        if not self._noted_layout and (passes := sum(each.passes for each in misplaced(self._log, self._site))):
            self._noted_layout = True
            self.notes.append(
                f"{passes} passes were measured with other x_m than the site file has. If the file is a correction,"
                " `motewise monitor --rescale` corrects their speeds; flash the head so that it uses the new places"
            )

    def _lost_start(self, run: Run, clock: Dated | Window) -> list[Record]:
        """When its journal was full, the first release dropped the oldest segments, and left no trace of them."""
        since_ms = max((uptime_ms for uptime_ms in run.times.host if uptime_ms <= run.first_ms), default=0)
        if not (run.is_first_release and isinstance(clock, Dated) and run.first_ms - since_ms > _MIN_LOSS_MS):
            return []
        start_ms, end_ms = clock.utc_ms(since_ms), clock.utc_ms(run.first_ms)
        for stretch in self._log.coverage(run.source.site):
            start_ms = max(start_ms, stretch.end_ms) if stretch.start_ms < end_ms else start_ms
        if end_ms - start_ms < _MIN_LOSS_MS:
            return []
        self._holes.append((run, run.first_ms - (end_ms - start_ms), run, run.first_ms))
        return [Coverage(run.first_ms - 1, start_ms, end_ms, (), False, clock.error_ms(since_ms))]

    def _assume_layouts(self, runs: Sequence[Run]) -> None:
        """The first release journaled no layout, but a head that still runs it says which it has."""
        flashed = self.link.description
        for run in runs:
            if runs[-1].is_first_release and run.source.site == flashed.site:
                run.layout = layout_record(flashed.layout["zone_cm"], flashed.layout["nodes"])

    def _commit(self, settled_ms: float) -> list[Entry]:
        log, runs, entries = self._log, self._runs, []
        clocks = self._date()
        if self._is_fresh:
            self._assume_layouts(runs)
        for run, clock in zip(runs, clocks, strict=True):
            ended = run is not runs[-1]
            # Read again, a run may have lost the neighbours that dated it. The first reading stands.
            if ended and log.setting(f"ended {run.source.name}"):
                continue
            records = run.records(clock, None if ended else settled_ms)
            if self._is_fresh and run is runs[0]:
                records += self._lost_start(run, clock)
            source = run.source
            while run.late_marks:
                log.mark_unreliable(source.name, *run.late_marks.pop(0))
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
        if self._is_fresh or settled_ms == math.inf:
            self._note_layout()
        self._is_fresh = False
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
