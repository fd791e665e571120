"""Reads a site's surveys from a log."""

from collections.abc import Iterable, Iterator

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.log import Health, Layout, Log, Pass, PassColumns, SiteInfo, Undated
from motewise.log.reader import END_OF_TIME_MS
from motewise.log.records import Places, Stretch
from motewise.log.schema import column_list
from motewise.report.bins import Traffic
from motewise.report.boards import board_health
from motewise.report.clock import DAY_MS, Clock, duration
from motewise.report.options import Options
from motewise.report.records import Records
from motewise.report.survey import Survey
from motewise.sensors import SENSORS

MAX_DAYS = 3660
_NOTABLE_CLOCK_ERROR_MS = 5000
_SITE = "site = (SELECT id FROM site_names WHERE name = :site)"
_DATED = f"{_SITE} AND source NOT IN (SELECT source FROM undated) AND {{first}} < :to AND {{last}} >= :from"


def surveys(log: Log, site: SiteInfo, options: Options) -> Iterator[Survey]:
    """The site's dated count, if the period has any of it, and then each undated run that may lie in the period."""
    start_ms, end_ms = options.period_ms(Clock(site.timezone))
    if dated := _dated(log, site, options, start_ms, end_ms):
        yield dated
    runs = [(name, run) for name in log.sources(site.name, Undated) for run in log.records(Undated, site.name, name)]
    for number, (source, run) in enumerate(runs, 1):
        observed = run.passes or any(stretch[2] for stretch in run.stretches)
        if observed and (run.earliest_ms or 0) < end_ms and (run.latest_ms or END_OF_TIME_MS) > start_ms:
            survey = _undated(log, site, options, source, run)
            survey.run, survey.run_number = run, number
            yield survey


def unobserved(site: SiteInfo, options: Options, others_ms: list[int]) -> Survey:
    """A site with nothing in the period. A bound that was not asked for comes from `others_ms`, or makes it a day."""
    clock = Clock(site.timezone)
    start_ms, end_ms = options.period_ms(clock)
    if not options.start:
        start_ms = min(others_ms, default=end_ms - DAY_MS)
    if not options.end:
        end_ms = max(others_ms, default=start_ms + DAY_MS)
    if end_ms <= start_ms:  # the others are in another time zone
        start_ms, end_ms = (start_ms, start_ms + DAY_MS) if options.start else (end_ms - DAY_MS, end_ms)
    _check_length(site, clock, start_ms, end_ms)
    none = np.empty(0, np.int8)
    traffic = Traffic(site, PassColumns(site.classes, none.astype(np.int64), none, none, none.astype(float)), [])
    return Survey(site, options, clock, traffic, start_ms, end_ms, start_ms, [], [])


def _dated(log: Log, site: SiteInfo, options: Options, from_ms: int, to_ms: int) -> Survey | None:
    clock = Clock(site.timezone)
    coverage = [each for each in log.coverage(site.name) if each.end_ms > from_ms and each.start_ms < to_ms]
    stretches = [(max(from_ms, c.start_ms), min(to_ms, c.end_ms), *c.stretch[2:]) for c in coverage]
    passes = log.passes(site.name, from_ms, to_ms)
    if not stretches and not len(passes.time_ms):
        return None
    overlaps_ms = [(max(a, from_ms), min(b, to_ms)) for a, b in _overlaps(log, site.name) if a < to_ms and b > from_ms]
    traffic = Traffic(site, passes, stretches, overlaps_ms, options.limit_kmh(site))
    del passes
    records = Records(log, site, clock, _DATED, {"site": site.name, "from": from_ms, "to": to_ms})
    survey = _survey(records, traffic, options, from_ms if options.start else None, to_ms if options.end else None)
    for start_ms, end_ms in overlaps_ms[:5]:
        survey.notes.append(
            f"Two counters or recordings with this site's name both cover {clock.period(start_ms, end_ms)}, so "
            "vehicles may be counted twice then. Give each site its own name, or report them separately."
        )
    error_ms = max((each.clock_error_ms for each in coverage), default=0)
    if error_ms > _NOTABLE_CLOCK_ERROR_MS:
        effect = ", which moves vehicles between bins" * survey.is_road
        survey.notes.append(f"Some times may be up to {duration(error_ms)} out{effect}.")
    survey.notes += _other_layouts(log, survey)
    return survey


def _other_layouts(log: Log, survey: Survey) -> list[str]:
    """A note for each layout that measured passes in the period, and that is not the site's latest."""
    site, latest = survey.site, set(Layout.of(survey.site).places)
    if not latest or all(set(layout.places) == latest for layout in log.records(Layout, site.name)):
        return []
    times_ms: dict[Places, list[int]] = {}
    for _, layout, _, first_ms, last_ms in log.layouts(site.name):
        if first_ms and last_ms and first_ms < survey.end_ms and last_ms >= survey.start_ms:
            times_ms.setdefault(tuple(sorted(layout.places)), []).extend((first_ms, last_ms))

    def text(places: Iterable[tuple[int, float, float]]) -> str:
        return ", ".join(f"{x_m:g}" for _, x_m, _ in sorted(places)) + " m"

    return [
        f"Another layout measured {survey.clock.period(min(times), max(times))}: nodes at {text(places)}, where the "
        f"site now has {text(latest)}. Those speeds follow that layout, and directions have their latest names."
        for places, times in times_ms.items()
        if set(places) != latest
    ]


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


def _undated(log: Log, site: SiteInfo, options: Options, source: str, run: Undated) -> Survey:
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
    traffic = Traffic(site, passes, stretches, limit_kmh=options.limit_kmh(site))
    where = "source = (SELECT id FROM sources WHERE name = :source)"
    return _survey(Records(log, site, Clock(None), where, {"source": source}), traffic, options)


def _survey(
    records: Records, traffic: Traffic, options: Options, from_ms: int | None = None, to_ms: int | None = None
) -> Survey:
    """A bound that is not given is that of the data."""
    site, stretches, times_ms = records.site, traffic.stretches, traffic.time_ms
    first_ms = min([stretch[0] for stretch in stretches[:1]] + times_ms[:1].tolist())
    last_ms = max([first_ms + 1] + [stretch[1] for stretch in stretches[-1:]] + (times_ms[-1:] + 1).tolist())
    start_ms, end_ms = first_ms if from_ms is None else from_ms, last_ms if to_ms is None else to_ms
    _check_length(site, records.clock, start_ms, end_ms)
    health = records.select(column_list(Health), "health", "start_ms", "ORDER BY end_ms", last="end_ms - 1")
    boards = board_health(site.nodes, health, stretches, end_ms - start_ms)
    sections = [section for sensor in SENSORS.values() if (section := sensor.section(records))]
    return Survey(site, options, records.clock, traffic, start_ms, end_ms, first_ms, boards, sections)


def _check_length(site: SiteInfo, clock: Clock, start_ms: int, end_ms: int) -> None:
    if end_ms - start_ms > MAX_DAYS * DAY_MS:
        raise MotewiseError(
            f"site {quoted(site.name)} runs from {clock.day(start_ms)} to {clock.day(end_ms)}, over the limit of "
            f"{MAX_DAYS} days; choose a period with --from and --to"
        )
