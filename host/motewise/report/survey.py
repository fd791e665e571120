"""One count at one site, with every figure that the page and the tables show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.log import Health, Log, Pass, PassColumns, SiteInfo, Undated
from motewise.log.reader import END_OF_TIME_MS
from motewise.log.timeline import Stretch
from motewise.report.bins import UNKNOWN, Bins, Traffic
from motewise.report.boards import BoardHealth, board_health
from motewise.report.clock import DAY_MS, HOUR_MS, MINUTE_MS, Clock, duration
from motewise.report.comparison import Comparison
from motewise.report.figures import Peak, Speeds, average_day, daily_peaks, speeds

MAX_DAYS = 3660
_HEAVY_WORDS = ("heavy", "bus", "truck", "lorry", "lorries", "hgv", "ogv", "coach", "artic")
_NOTABLE_CLOCK_ERROR_MS = 5000
_SITE = "site = (SELECT id FROM site_names WHERE name = :site)"
_DATED = f"{_SITE} AND source NOT IN (SELECT source FROM undated)"


@dataclass(frozen=True)
class Options:
    """What to report. A date as `end` includes that day; times with no offset are on each site's own clock."""

    start: date | datetime | None = None
    end: date | datetime | None = None
    heavy: Sequence[str] | None = None  # by default, the classes with names such as heavy, bus or truck
    speed_limit: float | None = None  # in the unit shown
    mph: bool = False

    @property
    def speed_unit(self) -> str:
        return "mph" if self.mph else "km/h"

    @property
    def per_kmh(self) -> float:
        return 1 / 1.609344 if self.mph else 1.0

    def period_ms(self, clock: Clock) -> tuple[int, int]:
        end = self.end if self.end is None or isinstance(self.end, datetime) else self.end + timedelta(days=1)
        start_ms = clock.time_ms(self.start) if self.start else 0
        end_ms = clock.time_ms(end) if end else END_OF_TIME_MS
        if self.start and end and end_ms <= start_ms:
            raise MotewiseError(f"--to {self.end} is not after --from {self.start}; swap them")
        return start_ms, end_ms


class WaterUse(NamedTuple):
    class_name: str
    events: int
    volume_l: float
    leaks: int


@dataclass
class Survey:
    """All of a site's dated time, or one of its undated runs, whose times then count from its start."""

    site: SiteInfo
    clock: Clock
    start_ms: int
    end_ms: int
    classes: tuple[str, ...]
    directions: tuple[str, ...]
    heavy: list[int]  # indices into `classes`
    quarters: Bins
    hours: Bins
    days: Bins
    months: Bins
    minutes: Bins | None  # one or five at a time, for a count of a few hours
    speed_counts: np.ndarray  # [direction, class, speed in 0.1 km/h]; speed 0 is not measured
    peaks: list[tuple[Peak | None, Peak | None]]  # before and after noon, for each of `days`
    outages: list[tuple[int, int]]
    unreliable: list[tuple[int, int]]
    boards: list[BoardHealth]
    run: Undated | None = None
    run_number: int = 0
    water: list[WaterUse] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def title(self) -> str:
        return self.site.name + (f", undated run {self.run_number}" if self.run else "")

    @property
    def total(self) -> int:
        return int(self.quarters.totals.sum())

    @property
    def observed_ms(self) -> int:
        return int(self.quarters.observed_ms.sum())

    @property
    def is_road(self) -> bool:
        """False for a site of flow meters, whose coverage says nothing about traffic."""
        return bool(self.total) or not (self.water or self.site.zone_m == (0, 0))

    @property
    def speeds(self) -> Speeds | None:
        return speeds(self.speed_counts.sum(axis=(0, 1)))

    @property
    def heavy_share(self) -> float | None:
        return self.heavy_share_of(self.quarters.counts.sum(axis=(0, 1)))

    def heavy_share_of(self, by_class: np.ndarray) -> float | None:
        """Among the passes that have a class."""
        classed = by_class.sum() - (by_class[self.classes.index(UNKNOWN)] if UNKNOWN in self.classes else 0)
        return float(by_class[self.heavy].sum() / classed) if self.heavy and classed else None

    def peak(self, halves: Sequence[int] = (0, 1)) -> Peak | None:
        """The busiest hour of all days that starts before noon (0), after it (1) or either."""
        found = [peak for day in self.peaks for half in halves if (peak := day[half])]
        return max(found, key=lambda peak: peak.vehicles, default=None)

    def average_daily(self, weekdays: range = range(7)) -> float | None:
        """Needs each quarter of the day to have been complete at least once. Not adjusted for season: not AADT."""
        total = float(average_day(self.quarters, self.clock, weekdays).sum())
        return None if np.isnan(total) else total


def surveys(log: Log, site: SiteInfo, options: Options) -> Iterator[tuple[Survey, Traffic]]:
    """The site's dated count, if it has one, and then each undated run that may lie in the period."""
    start_ms, end_ms = options.period_ms(Clock(site.timezone))
    if dated := _dated(log, site, options, start_ms, end_ms):
        yield dated
    runs = [(name, run) for name in log.sources(site.name, Undated) for run in log.records(Undated, site.name, name)]
    for number, (source, run) in enumerate(runs, 1):
        observed_stretches = run.passes or any(stretch[2] for stretch in run.stretches)
        if observed_stretches and (run.earliest_ms or 0) < end_ms and (run.latest_ms or END_OF_TIME_MS) > start_ms:
            survey, traffic = _undated(log, site, options, source, run)
            survey.run, survey.run_number = run, number
            yield survey, traffic


def _dated(log: Log, site: SiteInfo, options: Options, from_ms: int, to_ms: int) -> tuple[Survey, Traffic] | None:
    clock = Clock(site.timezone)
    coverage = [each for each in log.coverage(site.name) if each.end_ms > from_ms and each.start_ms < to_ms]
    stretches = [(max(from_ms, c.start_ms), min(to_ms, c.end_ms), c.nodes_up, c.unreliable) for c in coverage]
    passes = log.passes(site.name, from_ms, to_ms)
    if not stretches and not len(passes.time_ms):
        return None
    overlaps_ms = [(max(a, from_ms), min(b, to_ms)) for a, b in _overlaps(log, site.name) if a < to_ms and b > from_ms]
    traffic = Traffic(site, passes, stretches, overlaps_ms)
    del passes
    where = f"{_DATED} AND start_ms < :to AND start_ms + {{length}} >= :from"
    survey = _survey(log, site, clock, traffic, options, where, {"from": from_ms, "to": to_ms})
    for start_ms, end_ms in overlaps_ms[:5]:
        survey.notes.append(
            f"Two counters or recordings with this site's name both cover {clock.period(start_ms, end_ms)}, so "
            "vehicles may be counted twice then. Give each site its own name, or report them separately."
        )
    error_ms = max((each.clock_error_ms for each in coverage), default=0)
    if error_ms > _NOTABLE_CLOCK_ERROR_MS:
        survey.notes.append(f"Some times may be up to {duration(error_ms)} out, which moves vehicles between bins.")
    return survey, traffic


def _overlaps(log: Log, site: str) -> Iterator[tuple[int, int]]:
    """Periods that two sources both cover, by more than their clock errors."""
    query = f"""SELECT min(start_ms), max(end_ms), max(clock_error_ms) FROM coverage
        WHERE source = :source AND {_SITE.replace("site =", "+site =", 1)}"""
    sources = log.db.execute(f"SELECT id FROM sources WHERE {_SITE}", {"site": site}).fetchall()
    spans = [log.db.execute(query, {"site": site, "source": source}).fetchone() for (source,) in sources]
    until_ms = last_error_ms = 0
    for start_ms, end_ms, error_ms in sorted(span for span in spans if span[0] is not None):
        if min(end_ms, until_ms) - start_ms > 10_000 + error_ms + last_error_ms:
            yield start_ms, min(end_ms, until_ms)
        if end_ms > until_ms:
            until_ms, last_error_ms = end_ms, error_ms


def _undated(log: Log, site: SiteInfo, options: Options, source: str, run: Undated) -> tuple[Survey, Traffic]:
    records = sorted(log.records(Pass, site.name, source), key=lambda each: each.elapsed_ms or 0)
    classes = tuple(dict.fromkeys([*site.classes, *sorted({each.class_name for each in records if each.class_name})]))
    passes = PassColumns(
        classes,
        np.array([max(0, each.elapsed_ms or 0) for each in records], np.int64),
        np.array([classes.index(each.class_name) if each.class_name else -1 for each in records], np.int8),
        np.array([each.direction or 0 for each in records], np.int8),
        np.array([each.speed_kmh or np.nan for each in records]),
    )
    stretches: list[Stretch] = [(0, 0, (), False), *run.stretches]  # a run starts at 0, observed or not
    traffic = Traffic(site, passes, stretches)
    where = "source = (SELECT id FROM sources WHERE name = :source)"
    return _survey(log, site, Clock(None), traffic, options, where, {"source": source}), traffic


def _survey(
    log: Log, site: SiteInfo, clock: Clock, traffic: Traffic, options: Options, where: str, values: dict[str, int | str]
) -> Survey:
    """`where` selects the count's health and flow records; `{length}` in it stands for a record's length."""
    stretches, times_ms = traffic.stretches, traffic.time_ms
    start_ms = min([stretch[0] for stretch in stretches[:1]] + times_ms[:1].tolist())
    end_ms = max([start_ms + 1] + [stretch[1] for stretch in stretches[-1:]] + (times_ms[-1:] + 1).tolist())
    if end_ms - start_ms > MAX_DAYS * DAY_MS:
        raise MotewiseError(
            f"site {quoted(site.name)} runs from {clock.day(start_ms)} to {clock.day(end_ms)}, over the limit of "
            f"{MAX_DAYS} days; choose a period with --from and --to"
        )
    quarters, hours, days, months = map(traffic.bins, clock.edges(start_ms, end_ms).values())
    minutes = None
    if end_ms - start_ms <= 4 * HOUR_MS:
        step_ms = MINUTE_MS if end_ms - start_ms <= 45 * MINUTE_MS else 5 * MINUTE_MS
        minutes = traffic.bins(np.arange(start_ms // step_ms * step_ms, end_ms + step_ms, step_ms))
    values = values | {"site": site.name}
    health = log.db.execute(
        f"""SELECT {", ".join(Health._fields)} FROM health
        WHERE {where.format(length="end_ms - start_ms - 1")} ORDER BY end_ms""",
        values,
    ).fetchall()
    water = log.db.execute(
        f"""SELECT ifnull(class_name, '{UNKNOWN}'), count(*), sum(volume_l), sum(leak) FROM flow_events
        WHERE {where.format(length=0)} GROUP BY 1 ORDER BY 3 DESC""",
        values,
    ).fetchall()
    return Survey(
        site,
        clock,
        start_ms,
        end_ms,
        traffic.classes,
        traffic.directions,
        [at for at, name in enumerate(traffic.classes) if _is_heavy(name, options.heavy)],
        quarters,
        hours,
        days,
        months,
        minutes,
        traffic.speed_counts(),
        daily_peaks(quarters, days, clock),
        traffic.observed.gaps(start_ms, end_ms),
        [(start, end) for start, end in traffic.unreliable.bounds_ms.tolist()],
        board_health(site.nodes, health, stretches, end_ms - start_ms),
        water=list(map(WaterUse._make, water)),
    )


def _is_heavy(name: str, named: Sequence[str] | None) -> bool:
    if named is not None:
        return fold(name) in map(fold, named)
    return any(word.startswith(_HEAVY_WORDS) for word in name.casefold().replace("_", " ").replace("/", " ").split())
