"""Traffic statistics: peak hours, the average day and speeds."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from motewise.report.bins import Bins, rank
from motewise.report.clock import DAY_MS, HOUR_MS, QUARTER_MS, QUARTERS_PER_DAY, Clock


class Peak(NamedTuple):
    """The busiest four quarters in a row that were all completely observed."""

    start_ms: int
    vehicles: int
    factor: float  # the hour over four times its busiest quarter
    by_direction: tuple[int, ...]
    unreliable: bool
    certain: bool  # every other candidate hour was complete, too


class Speeds(NamedTuple):
    measured: int
    mean_kmh: float
    v15_kmh: float
    v50_kmh: float
    v85_kmh: float
    v95_kmh: float


def daily_peaks(quarters: Bins, days: Bins, clock: Clock) -> list[tuple[Peak | None, Peak | None]]:
    """For each day, the peak hour that starts before noon and the one that starts later."""
    if len(quarters) < 4:
        return [(None, None)] * len(days)
    windows = sliding_window_view(quarters.totals, 4)
    volumes = np.where(sliding_window_view(quarters.complete, 4).all(axis=1), windows.sum(axis=1), -1)
    starts_ms = quarters.edges_ms[: len(volumes)]

    def peak(from_ms: int, to_ms: int) -> Peak | None:
        first, last = np.searchsorted(starts_ms, [from_ms, to_ms])
        if first == last or volumes[first:last].max() <= 0:
            return None
        at = first + int(volumes[first:last].argmax())
        hour = slice(at, at + 4)
        # The count's last three quarters start no whole hour.
        certain = volumes[first:last].min() >= 0 and starts_ms[0] <= from_ms and quarters.edges_ms[-1] >= to_ms
        return Peak(
            int(starts_ms[at]),
            int(volumes[at]),
            float(volumes[at] / (4 * windows[at].max())),
            tuple(quarters.counts[hour].sum(axis=(0, 2)).tolist()),
            bool(quarters.unreliable_ms[hour].any()),
            bool(certain),
        )

    peaks = []
    for start_ms, end_ms in zip(days.edges_ms, days.edges_ms[1:], strict=False):
        noon_ms = clock.time_ms(clock.at(start_ms).replace(hour=12, minute=0))
        peaks.append((peak(start_ms, noon_ms), peak(noon_ms, end_ms)))
    return peaks


def average_day(quarters: Bins, clock: Clock, weekdays: range = range(7)) -> np.ndarray:
    """Mean passes by [quarter of the day, direction] over complete quarters; NaN where there is none. Monday is 0."""
    local_ms = clock.local_ms(quarters.edges_ms[:-1])
    used = quarters.unbroken & np.isin((local_ms // DAY_MS + 3) % 7, weekdays)
    slots = local_ms[used] % DAY_MS // QUARTER_MS
    sums = [np.bincount(slots, column, QUARTERS_PER_DAY) for column in quarters.counts[used].sum(axis=2).T]
    samples = np.bincount(slots, minlength=QUARTERS_PER_DAY)
    return np.column_stack(sums) / np.where(samples, samples, np.nan)[:, None]


def speeds(counts: np.ndarray) -> Speeds | None:
    """From passes by speed in 0.1 km/h, with those that have none first."""
    measured = np.cumsum(counts[1:])
    if not measured[-1]:
        return None
    mean_kmh = float(counts @ np.arange(len(counts)) / measured[-1] / 10)
    places = np.searchsorted(measured, rank(measured[-1], np.array([15, 50, 85, 95])))
    return Speeds(int(measured[-1]), mean_kmh, *((places + 1) / 10).tolist())


def geh(counted: float, by_hand: float, length_ms: float) -> float:
    """The GEH statistic, which is defined on hourly flows. Under 5 is the usual mark of agreement."""
    if not counted + by_hand:
        return 0.0
    return float(np.sqrt(2 * (counted - by_hand) ** 2 / (counted + by_hand) * HOUR_MS / length_ms))
