"""One count at one site, with the figures that the page and the tables show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from motewise.log import SiteInfo, Undated
from motewise.report.bins import UNKNOWN, Bins, Traffic
from motewise.report.boards import BoardHealth
from motewise.report.clock import HOUR_MS, MINUTE_MS, Clock
from motewise.report.comparison import Comparison
from motewise.report.figures import (
    WEEK,
    WEEKDAYS,
    WEEKEND,
    Calendar,
    HourGrid,
    Peak,
    Speeds,
    average_day,
    daily_peaks,
    speeds,
)
from motewise.report.options import Options
from motewise.sensors import Section


@dataclass(eq=False)
class Survey:
    """A period at a site, or one of its undated runs, whose times then count from its start.

    The bins and `peaks` have every day. Totals, averages, `peak` and speeds leave out the excluded days.
    """

    site: SiteInfo
    options: Options
    clock: Clock
    traffic: Traffic
    start_ms: int
    end_ms: int
    first_ms: int  # the first record in the period
    boards: list[BoardHealth]
    sensor_sections: list[Section]
    run: Undated | None = None
    run_number: int = 0
    layout_number: int = 0  # from 1, where a site's name has had several layouts
    notes: list[str] = field(default_factory=list)
    comparison: Comparison | None = None
    before: "Survey | None" = None

    def __post_init__(self) -> None:
        self.classes, self.directions = self.traffic.classes, self.traffic.directions
        self.heavy = [at for at, name in enumerate(self.classes) if self.options.is_heavy(name)]
        self.limit_kmh = self.options.limit_kmh(self.site)
        self._edges_ms = self.clock.edges(self.start_ms, self.end_ms)
        self.quarters, self.days = (self.traffic.bins(self._edges_ms[unit]) for unit in ("quarter", "day"))
        self.calendar = self.calendar_of(self.quarters)
        self.outages = self.traffic.observed.gaps(self.start_ms, self.end_ms)

    @cached_property
    def hours(self) -> Bins:
        return self.traffic.bins(self._edges_ms["hour"])

    @cached_property
    def months(self) -> Bins:
        return self.traffic.bins(self._edges_ms["month"])

    @cached_property
    def minutes(self) -> Bins | None:
        """One or five at a time, for a count of a few hours."""
        if self.end_ms - self.start_ms > 4 * HOUR_MS:
            return None
        step_ms = MINUTE_MS if self.end_ms - self.start_ms <= 45 * MINUTE_MS else 5 * MINUTE_MS
        return self.traffic.bins(np.arange(self.start_ms // step_ms * step_ms, self.end_ms + step_ms, step_ms))

    def calendar_of(self, bins: Bins) -> Calendar:
        return Calendar.of(bins, self.days, self.clock, self.options.exclude)

    @cached_property
    def dates(self) -> list[date]:
        return [self.clock.at(start_ms).date() for start_ms in self.days.edges_ms[:-1].tolist()]

    @cached_property
    def day_calendar(self) -> Calendar:
        return self.calendar_of(self.days)

    @cached_property
    def hour_grid(self) -> HourGrid:
        edges_ms = self.clock.edges(*self.days.edges_ms[[0, -1]].tolist())["hour"]
        hours = self.hours if len(edges_ms) == len(self.hours.edges_ms) else self.traffic.bins(edges_ms)
        return HourGrid.of(hours, self.calendar_of(hours))

    @property
    def title(self) -> str:
        layout = f", layout {self.layout_number}" if self.layout_number else ""
        return self.site.name + layout + (f", undated run {self.run_number}" if self.run else "")

    @cached_property
    def counts(self) -> np.ndarray:
        """Passes by [direction, class]."""
        return self.quarters.counts[self.calendar.kept].sum(axis=0)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def observed_ms(self) -> int:
        """With the excluded days."""
        return int(self.quarters.observed_ms.sum())

    @property
    def is_road(self) -> bool:
        """False for a site of other sensors, whose coverage says nothing about traffic."""
        return bool(len(self.traffic.time_ms)) or self.site.sensor_description.name == "microphone"

    @property
    def counted(self) -> bool:
        """Whether there are traffic figures at all. If not, `total` is 0 and means nothing."""
        return self.is_road and bool(self.quarters.seen[self.calendar.kept].any())

    @cached_property
    def named_directions(self) -> list[int]:
        """The indices of those that were measured at some time."""
        measured = (self.quarters.direction_status[self.calendar.kept] != "missing").any(axis=0)
        return [at for at, name in enumerate(self.directions) if name != UNKNOWN and measured[at]]

    @cached_property
    def speed_counts(self) -> np.ndarray:
        """Passes by [direction, class, speed in 0.1 km/h]. Speed 0 is not measured."""
        traffic = self.traffic
        kept = np.repeat(self.calendar.kept, self.quarters.totals)
        return traffic.speed_counts(traffic.class_index, len(self.classes), kept)

    @cached_property
    def hourly_speed_counts(self) -> np.ndarray:
        """The same by [direction, hour of the day, speed]."""
        hour = np.repeat((self.calendar.quarter // 4).astype(np.int8), self.quarters.totals)
        return self.traffic.speed_counts(hour, 24, np.repeat(self.calendar.kept, self.quarters.totals))

    @property
    def speeds(self) -> Speeds | None:
        return speeds(self.speed_counts.sum(axis=(0, 1)))

    def over_limit_share(self, by_speed: np.ndarray) -> float | None:
        """Among the passes that have a speed."""
        measured = by_speed[1:].sum()
        return float(by_speed[self.traffic.limit_dkmh + 1 :].sum() / measured) if self.limit_kmh and measured else None

    @property
    def heavy_share(self) -> float | None:
        return self.heavy_share_of(self.counts.sum(axis=0))

    def heavy_share_of(self, by_class: np.ndarray) -> float | None:
        """Among the passes that have a class."""
        classed = by_class.sum() - (by_class[self.classes.index(UNKNOWN)] if UNKNOWN in self.classes else 0)
        return float(by_class[self.heavy].sum() / classed) if self.heavy and classed else None

    @cached_property
    def peaks(self) -> list[tuple[Peak | None, Peak | None]]:
        """Before and after noon, for each of `days`."""
        return daily_peaks(self.quarters, self.calendar, len(self.days))

    def peak(self, halves: Sequence[int] = (0, 1), weekdays: Sequence[int] = WEEK) -> Peak | None:
        """The busiest hour on those days that starts before noon (0), after it (1) or either."""
        days = np.flatnonzero(self.day_calendar.on(weekdays))
        found = [peak for day in days for half in halves if (peak := self.peaks[day][half])]
        return max(found, key=lambda peak: peak.vehicles, default=None)

    def profile(self, weekdays: Sequence[int]) -> np.ndarray:
        """The mean of those days, by [quarter of the day, direction], with a last direction for all."""
        return average_day(self.quarters, self.calendar, weekdays)

    @cached_property
    def seven_day_profile(self) -> np.ndarray:
        """Five weekdays and two of the weekend, however many of each were counted."""
        return (5 * self.profile(WEEKDAYS) + 2 * self.profile(WEEKEND)) / 7

    def average_daily(self, weekdays: Sequence[int] = WEEK) -> float | None:
        """Needs each quarter of the day to have been observed at least once. Not adjusted for season: not AADT."""
        total = float(self.profile(weekdays)[:, -1].sum())
        return None if np.isnan(total) else total
