"""Puts the head's runs, which know only their own uptime, on UTC.

A run is dated by the times that a host or the DS3231 gave it, in a straight line between them, which takes out
the crystal's drift. Where the nodes' clocks bridged a reboot, each run also has the other's. A run with none
must lie between its neighbours; if that leaves little room it is dated by them, and if not it is left undated.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from motewise_core.store.journal import SYNC_MS

MAX_ERROR_MS = 15 * 60_000  # one bin of a report
_MAX_PLAUSIBLE_DRIFT = 1e-3  # times that need more than this contradict each other
_HOST_ERROR_MS = 200
_CHIP_ERROR_MS = 2000
_BOOT_MS = 30_000  # the watchdog's timeout, and booting
_PORT_BOOT_MS = 9000  # the same when a host saw the opening of the port do it
_REBOOT_MS = SYNC_MS + _BOOT_MS  # with the most that RAM can have held
_BRIDGE_ERROR_MS = 1000
_SLEEP_DRIFT = 0.02  # of a sleeping board's clock
_NEAR_MS = 600_000
_NEVER_MS = 1 << 62


class Drift(NamedTuple):
    """The most by which a head's clock goes wrong. Assumed."""

    rate: float = 50e-6  # a crystal's
    wander_ms: float = 0  # more, at up to _SLEEP_DRIFT, as its sleep timer changes between calibrations

    def over(self, span_ms: float) -> float:
        return self.rate * abs(span_ms) + min(_SLEEP_DRIFT * abs(span_ms), self.wander_ms)

    def plausible_ms(self, span_ms: float) -> float:
        return max(_MAX_PLAUSIBLE_DRIFT * abs(span_ms), self.over(span_ms))


# By the `sleep_clock` that a head with windows names in its journal.
SLEEP_DRIFTS = {"calibrated": Drift(200e-6, 30_000), "free": Drift(_SLEEP_DRIFT)}


class Fix(NamedTuple):
    uptime_ms: int
    utc_ms: float
    error_ms: float


@dataclass
class RunTimes:
    """What the journal says about the time of one boot."""

    boots: int
    follows: bool  # it began as the boot before it ended
    stopped: bool = False  # by Ctrl-C
    by_port: bool = False  # the opening of the port began it
    drift: Drift = Drift()
    length_ms: int = 0
    unsaved_ms: int = SYNC_MS  # it may have run for this much longer
    host: dict[int, int] = field(default_factory=dict)  # UTC by uptime
    chip: dict[int, int] = field(default_factory=dict)
    witnesses: dict[int, int] = field(default_factory=dict)  # journal.WITNESS, by the uptimes in `host`
    ntp_errors_ms: dict[int, int] = field(default_factory=dict)  # by those of them that came from NTP
    bridge: "tuple[RunTimes, int, int] | None" = None  # an earlier run, its uptime at some moment, and this one's


class Dated:
    """A run's clock. `fixes` are in order."""

    def __init__(self, fixes: list[Fix], drift: Drift) -> None:
        self.fixes = fixes
        self.drift = drift
        self._uptimes_ms = [fix.uptime_ms for fix in fixes]

    def _around(self, uptime_ms: int) -> list[Fix]:
        at = bisect.bisect(self._uptimes_ms, uptime_ms)
        return self.fixes[max(0, at - 1) : at + 1]

    def utc_ms(self, uptime_ms: int) -> int:
        first, *later = self._around(uptime_ms)
        rate = (later[0].utc_ms - first.utc_ms) / (later[0].uptime_ms - first.uptime_ms) if later else 1
        return round(first.utc_ms + rate * (uptime_ms - first.uptime_ms))

    def error_ms(self, uptime_ms: int) -> int:
        around = self._around(uptime_ms)
        drift_ms = self.drift.over(min(abs(uptime_ms - fix.uptime_ms) for fix in around))
        span_ms = around[-1].uptime_ms - around[0].uptime_ms
        surplus_ms = abs(around[-1].utc_ms - around[0].utc_ms - span_ms)
        unexplained_ms = surplus_ms - self.drift.over(span_ms)  # one may be wrong
        return math.ceil(max(unexplained_ms, *(fix.error_ms for fix in around)) + drift_ms)


class Window(NamedTuple):
    """Where a moment lies if no crystal drifted, and how much more drift could add."""

    earliest_ms: float = -math.inf
    latest_ms: float = math.inf
    error_ms: float = 0

    def moved(self, min_ms: float, max_ms: float, drift_ms: float = 0) -> "Window":
        return Window(self.earliest_ms + min_ms, self.latest_ms + max_ms, self.error_ms + drift_ms)

    def nearest(self, utc_ms: float) -> float:
        return min(max(utc_ms, self.earliest_ms), self.latest_ms)


def date_runs(runs: Sequence[RunTimes]) -> list[Dated | Window]:
    """For each of consecutive runs its clock, or else the window from its earliest start to its latest end."""
    clocks = [
        Dated(own, run.drift) if own else None for run, own in zip(runs, _bridged(runs, _fixes(runs)), strict=True)
    ]
    gaps_ms = [reboot_gap_ms(run, later) for run, later in zip(runs, runs[1:], strict=False)]
    starts, ends = [Window()], [Window()]  # as the runs before, and the runs after, have them
    for run, clock, gap_ms in zip(runs, clocks, gaps_ms, strict=False):
        end = _at(clock, run.length_ms) if clock else _across(starts[-1], run.length_ms, run.drift)
        starts.append(end.moved(0, gap_ms))
    for run, clock, gap_ms in zip(runs[::-1], clocks[::-1], gaps_ms[::-1], strict=False):
        start = _at(clock, 0) if clock else _across(ends[-1], -run.length_ms, run.drift)
        ends.append(start.moved(-gap_ms, 0))
    return [
        _tighten(clock, run.length_ms, start, end) if clock else _place(run, start, end)
        for run, clock, start, end in zip(runs, clocks, starts, ends[::-1], strict=False)
    ]


def reboot_gap_ms(run: RunTimes, later: RunTimes) -> float:
    """The longest time from the last entry of a run to the boot of the next."""
    if later.bridge and later.bridge[0] is run:
        return max(0, run.length_ms - later.bridge[1] - later.bridge[2] * (1 + _SLEEP_DRIFT)) + _BOOT_MS
    is_next = later.follows and later.boots == run.boots + 1 and not run.stopped
    return run.unsaved_ms + (_PORT_BOOT_MS if later.by_port else _BOOT_MS) if is_next else math.inf


def _bridged(runs: Sequence[RunTimes], fixes: list[list[Fix]]) -> list[list[Fix]]:
    """Pass times over the bridges, backwards and then forwards, to runs that have none as good."""
    indices = {id(run): index for index, run in enumerate(runs)}
    bridges = [
        ((indices[id(run.bridge[0])], run.bridge[1]), (index, run.bridge[2]))
        for index, run in enumerate(runs)
        if run.bridge and id(run.bridge[0]) in indices
    ]
    for (giver, given_ms), (taker, taken_ms) in [bridge[::-1] for bridge in bridges[::-1]] + bridges:
        if not fixes[giver]:
            continue
        clock, outage_ms = Dated(fixes[giver], runs[giver].drift), abs(min(given_ms, taken_ms, 0))
        error_ms = clock.error_ms(given_ms) + _BRIDGE_ERROR_MS + _SLEEP_DRIFT * outage_ms
        fix = Fix(taken_ms, clock.utc_ms(given_ms), error_ms)
        if fixes[taker]:
            own = Dated(fixes[taker], runs[taker].drift)
            span_ms = min(abs(taken_ms - other.uptime_ms) for other in own.fixes)
            surplus_ms = own.utc_ms(taken_ms) - fix.utc_ms
            if own.error_ms(taken_ms) <= error_ms or not _plausible(surplus_ms, span_ms, own.drift):
                continue
        fixes[taker] = sorted([fix, *(other for other in fixes[taker] if other.uptime_ms != taken_ms)])
    return fixes


def _at(clock: Dated, uptime_ms: int) -> Window:
    return Window(clock.utc_ms(uptime_ms), clock.utc_ms(uptime_ms), clock.error_ms(uptime_ms))


def _across(window: Window, length_ms: int, drift: Drift) -> Window:
    return window.moved(length_ms, length_ms, drift.over(length_ms))


def _plausible(surplus_ms: float, over_ms: float, drift: Drift) -> bool:
    return abs(surplus_ms) <= 2 * _CHIP_ERROR_MS + drift.plausible_ms(over_ms)


def _tighten(clock: Dated, length_ms: int, start: Window, end: Window) -> Dated:
    """Where a run's own clock would put an end of it beyond what its neighbours allow, that was drift."""
    fixes = list(clock.fixes)
    for uptime_ms, window, nearest in (0, start, clock.fixes[0]), (length_ms, end, clock.fixes[-1]):
        own_ms, span_ms = clock.utc_ms(uptime_ms), uptime_ms - nearest.uptime_ms
        surplus_ms = window.nearest(own_ms) - own_ms
        if (
            abs(surplus_ms) > window.error_ms
            and abs(span_ms) > _NEAR_MS
            and _plausible(surplus_ms, span_ms, clock.drift)
        ):
            fixes.append(Fix(uptime_ms, own_ms + surplus_ms, _REBOOT_MS + window.error_ms))
    return Dated(sorted(fixes), clock.drift)


def _place(run: RunTimes, start: Window, end: Window) -> Dated | Window:
    length_ms = run.length_ms
    earliest_ms = max(start.earliest_ms, end.earliest_ms - length_ms)
    latest_ms = min(start.latest_ms, end.latest_ms - length_ms)
    if earliest_ms > latest_ms and not _plausible(earliest_ms - latest_ms, length_ms, run.drift):
        return _place(run, Window(), end)  # the earlier time was wrong
    error_ms = abs(latest_ms - earliest_ms) / 2 + max(start.error_ms, end.error_ms)
    if not error_ms <= MAX_ERROR_MS:
        return Window(start.earliest_ms - start.error_ms, end.latest_ms + end.error_ms)
    if earliest_ms > latest_ms:  # both ends are known, and the difference is drift
        error_ms += _REBOOT_MS
    middle_ms = (earliest_ms + latest_ms) / 2
    first = Fix(0, start.nearest(middle_ms), error_ms)
    last = Fix(length_ms, end.nearest(middle_ms + length_ms), error_ms)
    return Dated([first, last] if length_ms > _NEAR_MS else [first], run.drift)


def _fixes(runs: Sequence[RunTimes]) -> list[list[Fix]]:
    fixes = [
        [Fix(at_ms, utc_ms, max(_HOST_ERROR_MS, run.ntp_errors_ms.get(at_ms, 0))) for at_ms, utc_ms in run.host.items()]
        for run in runs
    ]
    readings: list[tuple[int, int, int]] = []  # of the chip, since it was last set
    set_ms = None

    def use_readings(behind_ms: float, read_ms: float) -> None:
        for index, uptime_ms, chip_ms in readings:
            fraction = (chip_ms - set_ms) / (read_ms - set_ms) if set_ms and set_ms < chip_ms <= read_ms else 1
            if all(abs(uptime_ms - other_ms) > _NEAR_MS for other_ms in runs[index].host):
                fixes[index].append(Fix(uptime_ms, chip_ms + fraction * behind_ms, _CHIP_ERROR_MS))
        readings.clear()

    for index, run in enumerate(runs):
        # The head reads its chip just after the moment that a host names, and only then sets it.
        settings = sorted(run.host)
        for uptime_ms in [*sorted(run.chip), _NEVER_MS]:
            while settings and settings[0] <= uptime_ms:
                host_set_ms = settings.pop(0)
                if uptime_ms - host_set_ms < SYNC_MS:
                    chip_ms = run.chip[uptime_ms]
                    use_readings(run.host[host_set_ms] + uptime_ms - host_set_ms - chip_ms, chip_ms)
                use_readings(0, 0)
                set_ms = run.host[host_set_ms]
            if uptime_ms in run.chip:
                readings.append((index, uptime_ms, run.chip[uptime_ms]))
    use_readings(0, 0)
    return [_consistent(own, run.drift) for own, run in zip(fixes, runs, strict=True)]


def _consistent(fixes: list[Fix], drift: Drift) -> list[Fix]:
    """Without those that a later one contradicts, whose error then covers the difference."""
    kept: list[Fix] = []
    for fix in sorted(fixes, reverse=True):
        span_ms = kept[-1].uptime_ms - fix.uptime_ms if kept else 0
        surplus_ms = kept[-1].utc_ms - fix.utc_ms - span_ms if kept else 0
        if _plausible(surplus_ms, span_ms, drift):
            kept.append(fix)
        else:
            kept[-1] = kept[-1]._replace(error_ms=max(kept[-1].error_ms, abs(surplus_ms)))
    return kept[::-1]
