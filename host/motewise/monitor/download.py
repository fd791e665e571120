"""Moves the head's journal into a log over the serial link, exactly once.

A segment is deleted only after all of it is in the log. So either side may die at any moment: the rest is read again.
"""

import math
import struct
from collections.abc import Callable, Sequence

from motewise.errors import MotewiseError
from motewise.link import Link
from motewise.log import Coverage, Entry, Log, Record, SiteInfo
from motewise.monitor.corrections import misplaced
from motewise.monitor.dating import Dated, Window
from motewise.monitor.importing import JournalImport, ahead_text
from motewise.monitor.runs import OPEN_PASS_MS, Run, layout_record
from motewise.monitor.witnesses import Dispute, find_dispute
from motewise_core.store import telemetry

_SET_TIME_S = 600
_SILENCE_ERROR_MS = 2000  # uptime and silence are each in whole seconds
_RESUME_WAIT_S = 25  # of uptime
_RESUME_POLL_S = 0.25
_MIN_LOSS_MS = 900_000  # a monitor sets the time more often than this, so a shorter lack may be in another log


class JournalDownload(JournalImport):
    """Call `poll` as often as you like, and `finish` before leaving. It lasts as long as its link.

    If this computer's clock contradicts the head's time, both raise before anything is logged or dropped, unless
    `trust_clock`.
    """

    def __init__(self, link: Link, log: Log, site: SiteInfo, trust_clock: bool = False) -> None:
        super().__init__(log, site, link.latest.first_segment)
        self.link = link
        self._trust_clock = trust_clock
        self._is_fresh = True  # nothing has been committed
        self._noted_layout = False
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
                self._go_to(reader.segment + 1)
                if on_segment:
                    on_segment(reader.segment + 1 - first, self.link.latest.last_segment + 1 - first)
            elif reader.damaged:
                self.link.seal()  # what follows damage has no time base until a segment starts
            else:
                return

    def _take(self, data: bytes) -> None:
        try:
            super()._take(data)
        except (ValueError, struct.error) as error:
            name = self.link.port.name
            raise MotewiseError(f"{name}: the head's journal is from a later release; upgrade Motewise") from error

    def _date(self) -> list[Dated | Window]:
        if not (self._trust_clock and self._is_fresh) and (dispute := find_dispute([run.times for run in self._runs])):
            raise MotewiseError(self._question(dispute))
        return super()._date()

    def _question(self, dispute: Dispute) -> str:
        return (
            f"this computer's clock is {ahead_text(dispute.ahead_ms)} the time that the"
            f" {'head and its DS3231 have' if dispute.by_chip else 'head has'} kept since"
            f" {self._local(dispute.since_ms)}, so nothing more was logged, and the head keeps its journal. Correct the"
            " clock and run this again; or, if the clock is right, add --trust-clock"
        )

    def _note_layout(self) -> None:
        if not self._noted_layout and (passes := sum(each.passes for each in misplaced(self._log, self._site))):
            self._noted_layout = True
            self.notes.append(
                f"{passes} passes were measured with other x_m than the site file has. If the file is a correction,"
                " `motewise monitor --rescale` corrects their speeds; `motewise update` gives the head the new places"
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

    def _records(self, run: Run, clock: Dated | Window, settled_ms: float | None) -> list[Record]:
        records = super()._records(run, clock, settled_ms)
        return records + self._lost_start(run, clock) if self._is_fresh and run is self._runs[0] else records

    def _commit(self, settled_ms: float) -> list[Entry]:
        if self._is_fresh:
            self._assume_layouts(self._runs)
        entries = super()._commit(settled_ms)
        if self._is_fresh or settled_ms == math.inf:
            self._note_layout()
        self._is_fresh = False
        before, oldest = -1, self.link.latest.first_segment
        while before < oldest < self._needed_segment:  # a head on Wi-Fi keeps its journal for the broker
            before, oldest = oldest, self.link.drop(self._needed_segment)
        return entries
