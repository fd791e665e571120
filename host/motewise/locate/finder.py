"""Finds the sources in each row of readings."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from motewise._common.parallel import one_blas_thread
from motewise.errors import MotewiseError
from motewise.locate.field import Field, mirror_ambiguity
from motewise.locate.readings import MIN_SENSORS, Readings
from motewise.locate.search import Batch, Search

Method = Literal["db", "exact", "block", "plain"]
MAX_SOURCES = 8
BATCH_ROWS = 1024
TOO_FEW = "too few sensors heard anything, so no position is given"
QUIET = "no sensor is above its noise floor, so no position is given"
MIRROR = "the sensors that heard are in a line, so the mirror image of the position fits as well"

_UNKNOWN_POWER_DB = 12.0
_MIN_POWER_DB = 2.0
_PILOT_ROWS = 24


class Source(NamedTuple):
    row: int
    x: float
    y: float
    sd_x: float  # standard deviations in metres
    sd_y: float
    correlation: float
    power_db: float  # above the calibration's source; with a physical model of unknown strength, the level at 1 m
    count_belief: float  # the probability that the row has this many sources; NaN if that was not estimated


@dataclass
class Located:
    sources: list[Source]  # by row, the strongest first
    remarks: dict[str, list[int]]  # the rows that TOO_FEW, QUIET or MIRROR apply to; the first two have no source


@one_blas_thread
def find(
    field: Field,
    readings: Readings,
    *,
    sources: int | None = None,
    method: Method = "db",
    track: bool = True,
    any_power: bool = False,
    advance: Callable[[float], None] | None = None,
) -> Located:
    """Locate every row's sources. Their number is found unless `sources` fixes it.

    With `track`, rows close in time help each other, if the calibration had times too. `any_power` drops the
    assumption that sources are about as strong as the one used to calibrate.
    """
    if readings.levels_db.ndim != 2 or readings.levels_db.shape[1] != len(field.sensors.names):
        raise MotewiseError(f"{readings.source} needs a column for each of the {len(field.sensors.names)} sensors")
    if method not in get_args(Method):
        raise MotewiseError(f"--method takes one of {', '.join(get_args(Method))}")
    if sources is not None and not 1 <= sources <= MAX_SOURCES:
        raise MotewiseError(f"--sources takes 1 to {MAX_SOURCES}; leave it out to have the number found")
    any_power = any_power or field.power_db is None
    power_sigma_db = _UNKNOWN_POWER_DB if any_power else max(field.power_db or 0, _MIN_POWER_DB)
    min_sensors = max(MIN_SENSORS, 2 * (sources or 1) + 1)
    signal_db, censored = field.signals(readings)
    remarks = _remarks(field, readings, signal_db, censored, min_sensors)
    if len(remarks) and (remarks == TOO_FEW).all():
        raise MotewiseError(
            f"{readings.source}: too few sensors: no row has levels from {min_sensors} calibrated sensors,"
            f" which {sources or 1} source(s) need; add sensors or check the columns"
        )
    found = Located([], {why: np.flatnonzero(remarks == why).tolist() for why in sorted(set(remarks) - {""})})
    usable = np.flatnonzero((remarks == "") | (remarks == MIRROR))
    if not len(usable):
        return found
    # With unknown strength, centre its prior on the one that fits a source at a typical distance.
    prior_power_db = np.zeros(len(remarks))
    if any_power:
        prior_power_db[usable] = np.nanmedian(signal_db[usable] - np.median(field.map_db, axis=1), axis=1)
    # A source has three unknowns: x, y and strength.
    max_sources = np.clip((np.isfinite(signal_db).sum(axis=1) - any_power) // 3, 1, MAX_SOURCES)

    def batch_of(rows: np.ndarray) -> Batch:
        times_s = readings.times_s[rows] if track and readings.times_s is not None else None
        return Batch(signal_db[rows] - prior_power_db[rows, None], censored[rows], max_sources[rows], times_s)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        search = _search(field, power_sigma_db, pool, batch_of(usable[:: len(usable) // _PILOT_ROWS + 1]))
        for rows in np.array_split(usable, -(-len(usable) // BATCH_ROWS)):
            if method == "db":
                fits, beliefs = search.locate(batch_of(rows), sources)
            else:
                from motewise.locate.linear import locate_in_power

                fits = locate_in_power(search.field, batch_of(rows), method, sources, power_sigma_db)
                beliefs = np.full(len(rows), np.nan)
            for row, fit, belief in zip(rows.tolist(), fits, beliefs.tolist(), strict=True):
                for x, y, power_db, xx, xy, yy in sorted(fit.tolist(), key=lambda line: -line[2]):
                    power_db += float(prior_power_db[row])
                    found.sources.append(Source(row, x, y, xx**0.5, yy**0.5, xy / (xx * yy) ** 0.5, power_db, belief))
            if advance:
                advance(len(rows))
    return found


def _search(field: Field, power_sigma_db: float, pool: Executor, pilot: Batch) -> Search:
    """Too small a scatter invents sources and too large a one hides them, so an assumed one is fitted first."""
    search = Search(field, power_sigma_db, pool)
    if not field.scatter_assumed:
        return search
    return Search(replace(field, scatter_db=field.scatter_db * search.scatter_scale(pilot)), power_sigma_db, pool)


def _remarks(
    field: Field, readings: Readings, signal_db: np.ndarray, censored: np.ndarray, min_sensors: int
) -> np.ndarray:
    """A remark or "" for each row. The silence of a sensor with a threshold counts as a reading."""
    known = np.isfinite(signal_db)
    patterns, pattern = np.unique(known, axis=0, return_inverse=True)
    pattern_remarks = []
    for each in patterns:
        places_m = field.sensors.places_m[each]
        if len(places_m) < min_sensors or len(set(map(tuple, places_m.tolist()))) < MIN_SENSORS:
            pattern_remarks.append(TOO_FEW)
        else:
            pattern_remarks.append(MIRROR if mirror_ambiguity(places_m, field.grid.area) else "")
    remarks = np.array(pattern_remarks, object)[pattern]
    remarks[(remarks != TOO_FEW) & ~(known & ~censored).any(axis=1)] = QUIET
    remarks[np.isnan(readings.levels_db).all(axis=1)] = TOO_FEW
    return remarks
