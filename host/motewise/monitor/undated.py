"""Dates a run that the journal could not, from the user's own note of when the head was switched on."""

from collections.abc import Iterator
from typing import Any

from motewise.errors import MotewiseError
from motewise.log import Coverage, Health, Layout, Log, Record, Undated
from motewise.sensors import SENSORS

_ERROR_MS = 300_000  # a note in minutes, and a week's drift


def date_run(log: Log, site: str, switched_on_ms: int) -> Undated:
    """Date the longest undated run of the site that can have begun then, and return what it was."""
    with log.transaction("IMMEDIATE"):
        runs = [(source, run) for source in log.sources(site, Undated) for run in log.records(Undated, site, source)]
        if not runs:
            raise MotewiseError(f"{log.path} has no undated passes for {site!r}; leave out --switched-on")
        fitting = [(source, run) for source, run in runs if _fits(run, switched_on_ms)]
        if not fitting:
            raise MotewiseError(
                f"{log.path}: no undated run can have begun then, as it would overlap dated ones; check the date,"
                " and give it in the site's time zone"
            )
        source, run = max(fitting, key=lambda pair: pair[1].duration_ms)
        log.replace(source, site, list(_dated(log, site, source, run, switched_on_ms)))
    return run


def _fits(run: Undated, start_ms: int) -> bool:
    too_early = run.earliest_ms is not None and start_ms < run.earliest_ms - _ERROR_MS
    return not (too_early or run.latest_ms is not None and start_ms + run.duration_ms > run.latest_ms + _ERROR_MS)


def _dated(log: Log, site: str, source: str, run: Undated, start_ms: int) -> Iterator[Record]:
    yield from log.records(Layout, site, source)
    period_types: list[Any] = [Health]
    for sensor in SENSORS.values():
        period_types += sensor.period_tables.values()
        for event in log.records(sensor.event_type, site, source):
            yield event._replace(**{sensor.time_field: start_ms + (event.elapsed_ms or 0)}, elapsed_ms=None)
    for period in (period for kind in period_types for period in log.records(kind, site, source)):
        yield period._replace(start_ms=start_ms + period.start_ms, end_ms=start_ms + period.end_ms)
    for since_ms, until_ms, nodes_up, unreliable in run.stretches:
        yield Coverage.of(since_ms, (start_ms + since_ms, start_ms + until_ms, nodes_up, unreliable), _ERROR_MS)
