"""Corrects a log from the user's own knowledge: when a run of the head began, and where the nodes really stood."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from motewise.errors import MotewiseError
from motewise.log import Coverage, Health, Layout, Log, Measured, Pass, Record, SiteInfo, Undated
from motewise.log.records import Places, tables
from motewise.sensors import SENSORS

_NOTE_ERROR_MS = 300_000  # a note in minutes, and a week's drift
_MAX_MISFIT = 0.1  # of the row's length: beyond it, a pass's true speed depends on which nodes heard it
_MAX_SPEED_KMH = 400


class LoggedRun(NamedTuple):
    """One source of a site's records: a run of the head between reboots, or a replayed recording."""

    source: str
    start_ms: int | None  # None if it is undated
    duration_ms: int
    events: int

    @property
    def id(self) -> str:
        return _short_id(self.source)


def _short_id(source: str) -> str:
    return source.partition(":")[2][:8] or source


def logged_runs(log: Log, site: str) -> list[LoggedRun]:
    """In order of time, with the undated ones last."""
    runs = []
    with log.transaction():
        for source in dict.fromkeys([*log.sources(site, Coverage), *log.sources(site, Undated)]):
            only = "WHERE source = (SELECT id FROM sources WHERE name = ?)"
            counts = [f"(SELECT count(*) FROM {table} {only})" for table in {s.table for s in SENSORS.values()}]
            (events,) = log.db.execute(f"SELECT {' + '.join(counts)}", [source] * len(counts)).fetchone()
            start_ms, end_ms = log.db.execute(
                f"SELECT min(start_ms), max(end_ms) FROM coverage {only}", (source,)
            ).fetchone()
            undated = next(log.records(Undated, site, source), None)
            runs.append(LoggedRun(source, start_ms, undated.duration_ms if undated else end_ms - start_ms, events))
    return sorted(runs, key=lambda run: (run.start_ms is None, run.start_ms or 0))


def choose_runs(log: Log, site: str, ids: Sequence[str]) -> list[LoggedRun]:
    runs = logged_runs(log, site)
    for wanted in ids:
        if sum(run.id == wanted for run in runs) != 1:
            raise MotewiseError(f"{log.path} has no run {wanted!r} at {site!r}; `motewise monitor --runs` lists them")
    return [run for run in runs if run.id in ids]


def date_run(log: Log, site: str, switched_on_ms: int, run_id: str | None = None) -> LoggedRun:
    """Make a run begin then. By default it is the longest undated one that can have, or else the last so dated."""
    with log.transaction("IMMEDIATE"):
        run = choose_runs(log, site, [run_id])[0] if run_id else _default_run(log, site, switched_on_ms)
        _move(log, site, run, switched_on_ms - (run.start_ms or 0), _NOTE_ERROR_MS)
        _refuse_overlap(log, site, [run])
        log.remember(f"dated {site}", run.id)
    return run


def shift_runs(log: Log, site: str, run_ids: Sequence[str], shift_ms: int) -> list[LoggedRun]:
    """Make these runs, or with none all that are dated, later by `shift_ms`."""
    with log.transaction("IMMEDIATE"):
        runs = choose_runs(log, site, run_ids) if run_ids else logged_runs(log, site)
        runs = [run for run in runs if run.start_ms is not None]
        if not runs:
            raise MotewiseError(f"{log.path} has no such dated run at {site!r}; --switched-on dates an undated one")
        for run in runs:
            _move(log, site, run, shift_ms, 0)
        _refuse_overlap(log, site, runs)
    return runs


def _default_run(log: Log, site: str, start_ms: int) -> LoggedRun:
    runs = logged_runs(log, site)
    undated = [run for run in runs if run.start_ms is None]
    fitting = [run for run in undated if _fits(next(log.records(Undated, site, run.source)), start_ms)]
    if fitting:
        return max(fitting, key=lambda run: run.duration_ms)
    if undated:
        raise MotewiseError(
            f"{log.path}: no undated run can have begun then, as it would overlap dated ones; check the date, and give"
            " it in the site's time zone. To correct a dated run, name it with --run"
        )
    for run in runs:
        if run.id == log.setting(f"dated {site}"):
            return run
    raise MotewiseError(
        f"{log.path} has no undated passes for {site!r}; to correct a dated run, name it with --run (--runs lists them)"
    )


def _fits(run: Undated, start_ms: int) -> bool:
    too_early = run.earliest_ms is not None and start_ms < run.earliest_ms - _NOTE_ERROR_MS
    end_ms = start_ms + run.duration_ms
    return not (too_early or run.latest_ms is not None and end_ms > run.latest_ms + _NOTE_ERROR_MS)


def _refuse_overlap(log: Log, site: str, moved: Sequence[LoggedRun]) -> None:
    sources = {run.source for run in moved}
    spans = [(run, run.start_ms) for run in logged_runs(log, site) if run.start_ms is not None]
    for run, start_ms in (span for span in spans if span[0].source in sources):
        for other, other_ms in (span for span in spans if span[0].source not in sources):
            overlap_ms = min(start_ms + run.duration_ms, other_ms + other.duration_ms) - max(start_ms, other_ms)
            if overlap_ms > _NOTE_ERROR_MS:
                raise MotewiseError(
                    f"{log.path}: run {run.id} would overlap run {other.id} by {overlap_ms / 60_000:.0f} minutes, so"
                    " nothing was changed; check the time, or move both with --shift-hours"
                )


def _all_records(log: Log, site: str, source: str) -> Iterator[Any]:
    return (record for kind in tables() if kind is not SiteInfo for record in log.records(kind, site, source))


def _move(log: Log, site: str, run: LoggedRun, shift_ms: int, error_ms: int) -> None:
    """An undated run counts from 0."""
    time_fields = {sensor.event_type: sensor.time_field for sensor in SENSORS.values()}
    periods = {Coverage, Health, *(kind for sensor in SENSORS.values() for kind in sensor.period_tables.values())}
    moved: list[Record] = []
    for record in _all_records(log, site, run.source):
        if isinstance(record, Undated):
            for since_ms, until_ms, nodes_up, why in record.stretches:
                moved.append(Coverage.of(since_ms, (shift_ms + since_ms, shift_ms + until_ms, nodes_up, why), error_ms))
            continue
        if field := time_fields.get(type(record)):
            time_ms = getattr(record, field) or record.elapsed_ms or 0
            record = record._replace(**{field: time_ms + shift_ms}, elapsed_ms=None)
        elif type(record) in periods:
            record = record._replace(start_ms=record.start_ms + shift_ms, end_ms=record.end_ms + shift_ms)
        if isinstance(record, Coverage):
            record = record._replace(clock_error_ms=max(record.clock_error_ms, error_ms))
        moved.append(record)
    log.replace(run.source, site, moved)


def misplaced(log: Log, site: SiteInfo) -> list[Measured]:
    """The sources whose speeds follow other places along the road than the site's."""
    along = _along(Layout.of(site).places)
    return [each for each in log.layouts(site.name) if len(along) > 1 and _along(each.layout.places) != along]


def _along(places: Places) -> dict[int, float]:
    """Only distances matter, so from the node with the lowest id."""
    return {node: round(x_m - min(places)[1], 2) for node, x_m, _ in places}


def speed_factor(measured_with: Places, true: Places) -> float | None:
    """What turns a speed measured with the wrong places into the true one; None if no one factor does.

    A speed is the inverse of the slope of time on place, so the factor is the slope of true place on assumed place.
    """
    assumed_m, true_m = _along(measured_with), _along(true)
    if assumed_m.keys() != true_m.keys() or len(set(assumed_m.values())) < 2:
        return None
    slope, start_m = statistics.linear_regression(list(assumed_m.values()), [true_m[node] for node in assumed_m])
    misfit_m = max(abs(start_m + slope * assumed_m[node] - true_m[node]) for node in true_m)
    return slope if misfit_m < _MAX_MISFIT * (max(true_m.values()) - min(true_m.values())) else None


def rescale(log: Log, site: SiteInfo, run_ids: Sequence[str] = ()) -> list[Measured]:
    """Make the speeds of these runs, or of all, follow the site's places. Returns those changed, as they are now."""
    places, changed = Layout.of(site).places, []
    with log.transaction("IMMEDIATE"):
        log.describe(site)
        sources = [run.source for run in choose_runs(log, site.name, run_ids)]
        for each in misplaced(log, site):
            if run_ids and each.source not in sources:
                continue
            factor = speed_factor(each.layout.measured_with, places)
            if factor is None:
                raise MotewiseError(
                    f"{log.path}: run {_short_id(each.source)} was measured with other nodes, or with places"
                    " that no stretch of the row turns into the site file's, so nothing was rescaled; name the other"
                    " runs with --run"
                )
            layout = each.layout._replace(rescaled_to=places, speed_factor=factor)
            records = [record for record in _all_records(log, site.name, each.source) if type(record) is not Layout]
            log.replace(each.source, site.name, [layout, *rescaled(records, factor / each.layout.speed_factor)])
            changed.append(each._replace(layout=layout))
    return changed


def rescaled(records: Iterable[Record], factor: float) -> Iterator[Record]:
    for record in records:
        if isinstance(record, Pass) and record.speed_kmh and factor != 1:
            speed_kmh = round(record.speed_kmh * abs(factor), 1)
            direction = record.direction and (record.direction if factor > 0 else -record.direction)
            record = record._replace(
                speed_kmh=speed_kmh if 0 < speed_kmh <= _MAX_SPEED_KMH else None, direction=direction
            )
        yield record
