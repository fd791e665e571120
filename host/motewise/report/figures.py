"""Traffic statistics: peak hours, average days, totals by wall-clock hour, and speeds."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from motewise.report.bins import Bins, rank
from motewise.report.clock import DAY_MS, HOUR_MS, QUARTER_MS, QUARTERS_PER_DAY, Clock

WEEK, WEEKDAYS, WEEKEND = range(7), range(5), range(5, 7)  # Monday is 0
PERIODS = {12: (7, 19), 16: (6, 22), 18: (6, 24), 24: (0, 24)}  # the usual totals, with their hours of the day
FEW_SPEEDS = 50  # a V85 from fewer is marked


class Calendar(NamedTuple):
    """Where each bin starts on the wall clock."""

    day: np.ndarray  # into the survey's days
    weekday: np.ndarray
    quarter: np.ndarray  # of the day
    kept: np.ndarray  # False on an excluded day

    @classmethod
    def of(cls, bins: Bins, days: Bins, clock: Clock, excluded: Collection[date]) -> "Calendar":
        dates = [clock.at(start_ms).date() for start_ms in days.edges_ms[:-1].tolist()]
        day = (np.searchsorted(days.edges_ms, bins.edges_ms[:-1], "right") - 1).clip(0)  # a month may start earlier
        return cls(
            day,
            np.array([each.weekday() for each in dates])[day],
            clock.local_ms(bins.edges_ms[:-1]) % DAY_MS // QUARTER_MS,
            np.array([not clock.dated or each not in excluded for each in dates])[day],
        )

    def on(self, weekdays: Sequence[int]) -> np.ndarray:
        return self.kept & np.isin(self.weekday, weekdays)


class Peak(NamedTuple):
    """The four quarters in a row in which most vehicles were counted."""

    start_ms: int
    vehicles: int
    factor: float  # the hour over four times its busiest quarter; NaN if a quarter lacks much
    by_direction: tuple[float, ...]  # NaN where not measured
    unreliable: bool
    certain: bool  # every other candidate hour was complete and reliable
    complete: bool


class Speeds(NamedTuple):
    measured: int
    mean_kmh: float
    v15_kmh: float
    v50_kmh: float
    v85_kmh: float
    v95_kmh: float


class HourGrid(NamedTuple):
    """Counts by [day, hour on the wall clock, direction], with a last direction for all. A repeated hour has both."""

    counts: np.ndarray
    seen: np.ndarray
    partial: np.ndarray
    unreliable: np.ndarray

    @classmethod
    def of(cls, hours: Bins, calendar: Calendar) -> "HourGrid":
        """`hours` covers whole days."""
        status = np.column_stack([hours.direction_status, hours.status])
        counts = np.column_stack([hours.counts.sum(axis=2), hours.totals])
        grids = np.zeros((4, calendar.day[-1] + 1, 24, status.shape[1]), np.int64)
        layers = counts, status != "missing", status != "complete", hours.unreliable_ms[:, None] > 0
        for grid, values in zip(grids, layers, strict=True):
            np.add.at(grid, (calendar.day, calendar.quarter // 4), values)
        return cls(grids[0], *(grids[1:] > 0))

    def between(self, from_hour: int, to_hour: int) -> "HourGrid":
        """The sums of those hours, by [day, direction]."""
        counts, *flags = (grid[:, from_hour:to_hour].sum(axis=1) for grid in self)
        return HourGrid(counts, *(flag > 0 for flag in flags))


def daily_peaks(quarters: Bins, calendar: Calendar, days: int) -> list[tuple[Peak | None, Peak | None]]:
    """For each day, the peak hour that starts before noon and the one that starts later.

    A gap only lowers an hour's count, so an hour with one still competes, if at least half of it was observed.
    """
    if len(quarters) < 4:
        return [(None, None)] * days

    def hours(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(values, 4)

    windows = hours(quarters.totals)
    eligible = 2 * hours(quarters.observed_ms).sum(axis=1) >= HOUR_MS
    eligible &= ~calendar.kept[:-3] | calendar.kept[3:]  # a kept day's hour takes nothing from an excluded one
    volumes = np.where(eligible, windows.sum(axis=1), 0)
    doubtful = hours(~quarters.complete | (quarters.unreliable_ms > 0))
    halves = np.maximum.accumulate(2 * calendar.day + (calendar.quarter >= QUARTERS_PER_DAY // 2))[:-3]
    bounds = np.searchsorted(halves, np.arange(2 * days + 1)).tolist()

    def peak(first: int, last: int) -> Peak | None:
        if first == last or not volumes[first:last].any():
            return None
        at = first + int(volumes[first:last].argmax())
        hour = slice(at, at + 4)
        by_direction = quarters.by_direction[hour]
        return Peak(
            int(quarters.edges_ms[at]),
            int(volumes[at]),
            float(volumes[at] / (4 * windows[at].max())) if quarters.usable[hour, -1].all() else np.nan,
            tuple(by_direction.sum(axis=0).tolist()),
            bool(quarters.unreliable_ms[hour].any()),
            bool(not doubtful[first:last].any() and last - first >= QUARTERS_PER_DAY // 2 - 4),
            bool(quarters.complete[hour].all()),
        )

    peaks = list(map(peak, bounds, bounds[1:]))
    return list(zip(peaks[::2], peaks[1::2], strict=True))


def average_day(quarters: Bins, calendar: Calendar, weekdays: Sequence[int]) -> np.ndarray:
    """Mean passes by [quarter of the day, direction], with a last direction for all; NaN where no quarter is usable.

    A mean is passes over observed time, so a short gap does not lower it.
    """
    used = quarters.usable & calendar.on(weekdays)[:, None]
    counts = np.column_stack([quarters.counts.sum(axis=2), quarters.totals])
    sums = np.zeros((2, QUARTERS_PER_DAY, used.shape[1]))
    np.add.at(sums[0], calendar.quarter, used * counts)
    np.add.at(sums[1], calendar.quarter, used * np.where(quarters.unbroken, 1, quarters.coverage)[:, None])
    return sums[0] / np.where(sums[1], sums[1], np.nan)


def speeds(counts: np.ndarray) -> Speeds | None:
    """From passes by speed in 0.1 km/h, with those that have none first."""
    measured = np.cumsum(counts[1:])
    if not measured[-1]:
        return None
    mean_kmh = float(counts @ np.arange(len(counts)) / measured[-1] / 10)
    places = np.searchsorted(measured, rank(measured[-1], np.array([15, 50, 85, 95])))
    return Speeds(int(measured[-1]), mean_kmh, *((places + 1) / 10).tolist())


def speed_bin(speed_dkmh: np.ndarray, per_kmh: float, step: int) -> np.ndarray:
    """Bin n holds speeds from n steps up to, but not including, n + 1, in the unit shown."""
    return (speed_dkmh / 10 * per_kmh // step).astype(np.int32)


def geh(counted: float, by_hand: float, length_ms: float) -> float:
    """The GEH statistic, which is defined on hourly flows. Under 5 is the usual mark of agreement."""
    if not counted + by_hand:
        return 0.0
    return float(np.sqrt(2 * (counted - by_hand) ** 2 / (counted + by_hand) * HOUR_MS / length_ms))
