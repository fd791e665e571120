"""A meter's export as clean, ordered readings of flow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.events.units import CHOICES, Unit, find_unit
from motewise.tables import Table, read_table
from motewise.tables.numbers import CellError
from motewise.tables.times import parse_stamps

MAX_ML_S = 5000.0  # 300 L/min, several times what a house's pipe carries
_DATED_S = (6e8, 4.2e9)  # 1989 to 2103
_MAX_SPAN_S = 4e9
_DAY_S = 86_400
_HOLD_STEPS = 2.5  # one or two missed readings do not mean that the flow stopped
_FLOW_WORDS = re.compile(r"flow|rate|discharge|durchfluss|d[eé]bit|caudal|portata", re.I)
_VOLUME_WORDS = re.compile(r"volum|total|cumul|consum|usage|index|register|pulses", re.I)


@dataclass(frozen=True)
class Trace:
    """Readings in order of time, each possible. Make one with `read_trace`, or from arrays with `make_trace`."""

    name: str
    times_s: np.ndarray
    flows_ml_s: np.ndarray
    rejected: dict[str, int]  # how many readings were left out, by reason
    rows: np.ndarray  # where each reading was in the input
    repeated: int  # how many had the time of another, and were averaged with it
    table: Table | None = field(default=None, repr=False)

    @cached_property
    def step_s(self) -> float:
        """The time between readings while water flows. Many loggers write far less often when it does not."""
        apart_s = np.diff(self.times_s)
        flowing_s = apart_s[(self.flows_ml_s[1:] > 0) & (self.flows_ml_s[:-1] > 0)]
        apart_s = flowing_s if len(flowing_s) >= 10 or not len(apart_s) else apart_s
        if not len(apart_s):
            return 1.0
        return max(round(float(np.median(apart_s[apart_s <= 1.5 * np.percentile(apart_s, 10)])), 3), 0.001)

    @cached_property
    def spans_s(self) -> np.ndarray:
        """How long each reading lasts: until the next, or for one step if the next is over _HOLD_STEPS away."""
        apart_s = np.diff(self.times_s, append=np.inf)
        return np.where(apart_s <= _HOLD_STEPS * self.step_s, apart_s, self.step_s)

    @property
    def is_dated(self) -> bool:
        """False if times count from some start of the logger's own."""
        return bool(_DATED_S[0] < self.times_s[0] < _DATED_S[1])

    @property
    def notes(self) -> list[str]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.rejected.items())
        notes = [f"{self.name}: rejected {sum(self.rejected.values())} readings: {reasons}"] if reasons else []
        if self.repeated:
            notes.append(f"{self.name}: {self.repeated} readings repeat a time, and were averaged with the first")
        return notes

    def written(self, readings: Sequence[int]) -> list[str]:
        """The times of these readings, as the input writes them."""
        if self.table is None:
            return [f"{time_s:.15g}" for time_s in self.times_s[list(readings)]]
        columns = self.table.time_columns() or [0]
        cells = [self.table.cells(self.rows[list(readings)], column) for column in columns]
        return list(map(" ".join, zip(*cells, strict=True)))


def make_trace(
    times_s: np.ndarray, flows_ml_s: np.ndarray, name: str = "the trace", max_ml_s: float = MAX_ML_S
) -> Trace:
    """Sort the readings, reject the impossible ones, and average those that share a time."""
    times_s, flows_ml_s = np.asarray(times_s, float), np.asarray(flows_ml_s, float)
    if times_s.ndim != 1 or times_s.shape != flows_ml_s.shape:
        raise MotewiseError(f"{name}: give one flow for each time")
    return _clean(name, times_s, flows_ml_s, max_ml_s, None)


def read_trace(
    path: str | Path,
    *,
    column: str | None = None,
    unit: str | None = None,
    max_ml_s: float = MAX_ML_S,
    timezone: str = "UTC",
    decimal: str | None = None,
    date_order: str | None = None,
) -> Trace:
    """Read times and flows, or times and volumes: a meter's running total, or what passed since the row before.

    The unit is `unit`, or else the one in the header, or else mL/s.
    """
    _check_zone(timezone)
    table = read_table(path, decimal=decimal, date_order=date_order)
    times_s = table.times(timezone=timezone, required=False)
    wraps = np.flatnonzero(np.diff(times_s) < -_DAY_S / 2)
    if len(wraps) and np.nanmax(times_s) <= _DAY_S and table.kind((table.time_columns() or [0])[0]) == "time":
        raise table.error(wraps[0] + 1, "the time of day goes past midnight; add a column of dates")
    index = table.column(column) if column else _value_column(table)
    values = table.numbers(index)
    ml, per_s = _unit(table, index, unit)
    flows_ml_s = values * (ml / per_s) if per_s else _flows_from_volumes(times_s, values * ml)
    return _clean(str(path), times_s, flows_ml_s, max_ml_s, table)


def parse_time(text: str, timezone: str = "UTC", date_order: str | None = None) -> float:
    """Seconds, from a date with or without a time of day, or from a plain number of them."""
    _check_zone(timezone)
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    try:
        return float(parse_stamps(np.array([text.strip()], object), date_order, timezone)[0])
    except CellError as error:
        raise MotewiseError(f"{quoted(text)} {error}") from None


def _check_zone(timezone: str) -> None:
    try:
        ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise MotewiseError(f"there is no time zone {quoted(timezone)}; give one such as Europe/Rome") from None


def _value_column(table: Table) -> int:
    timing = table.time_columns() or [0]
    others = [at for at in range(len(table.names)) if at not in timing]
    numeric = [at for at in others if table.kind(at) == "number"]
    if not table.has_header:
        if len(numeric) > 1:
            raise MotewiseError(f"{table.path} has several columns of numbers; add a header that names time and flow")
        return numeric[0] if numeric else table.column("flow", position=timing[-1] + 1)
    if (exact := table.find("flow", "flow rate")) is not None:
        return exact
    units = {at: find_unit(table.unit(at)) for at in numeric}
    flows = [at for at, unit in units.items() if (unit.per_s if unit else _FLOW_WORDS.search(table.names[at]))]
    named = [at for at in numeric if table.names[at] != f"column {at + 1}"]
    found = flows or [at for at in numeric if units[at]] or named
    if len(found) > 1:
        choices = ", ".join(quoted(table.names[at]) for at in found[:10])
        raise MotewiseError(f"{table.path}: the flow could be any of {choices}; choose with --column")
    return found[0] if found else table.column("flow")


def _unit(table: Table, index: int, given: str | None) -> Unit:
    written = table.unit(index)
    if given is not None:
        if unit := find_unit(given):
            return unit
        raise MotewiseError(f"--unit {quoted(given)} is not known; use {CHOICES}")
    unit = find_unit(written)
    unclear = "/" in written or (_VOLUME_WORDS.search(written) and not _FLOW_WORDS.search(written))
    if unit is None and unclear:
        raise MotewiseError(f"{table.path}: the unit of {quoted(written)} is not clear; give --unit: {CHOICES}")
    return unit or Unit(1, 1)


def _flows_from_volumes(times_s: np.ndarray, volumes_ml: np.ndarray) -> np.ndarray:
    """Each row's water came since the row before, whose flow it becomes. A total that is reset comes out negative."""
    known = np.flatnonzero(_possible_times(times_s) & ~np.isnan(volumes_ml))
    stamps_s, first, which = np.unique(times_s[known], return_index=True, return_inverse=True)
    flows_ml_s = np.full(len(times_s), np.nan)
    if len(stamps_s) < 2:
        return flows_ml_s
    passed_ml = np.diff(volumes_ml[known[first]])
    is_total = (passed_ml < 0).sum() <= 0.05 * (passed_ml > 0).sum()
    if not is_total:
        passed_ml = np.bincount(which, volumes_ml[known])[1:]
    apart_s = np.diff(stamps_s)
    flows_ml_s[known] = np.append(np.round(passed_ml, 4) / apart_s, 0)[which]
    return flows_ml_s


def _possible_times(times_s: np.ndarray) -> np.ndarray:
    """Among dated readings, one from 1970 is a clock that was not set."""
    known = np.isfinite(times_s)
    dated = (times_s > _DATED_S[0]) & (times_s < _DATED_S[1])
    return dated if 2 * dated.sum() > known.sum() else known


def _clean(name: str, times_s: np.ndarray, flows_ml_s: np.ndarray, max_ml_s: float, table: Table | None) -> Trace:
    if not max_ml_s > 0:
        raise MotewiseError(f"--most-flow is {max_ml_s:g}; give more than 0")
    faults = {
        "with no possible time": ~_possible_times(times_s),
        "with no value": ~np.isfinite(flows_ml_s),
        "negative": flows_ml_s < 0,
        f"over {max_ml_s:g} mL/s": flows_ml_s > max_ml_s,
    }
    good = np.ones(len(times_s), bool)
    rejected = {}
    for reason, faulty in faults.items():
        if count := int((faulty & good).sum()):
            rejected[reason] = count
            good &= ~faulty
    rows = np.flatnonzero(good)
    if not len(rows):
        reasons = "".join(f", {count} {reason}" for reason, count in rejected.items())
        raise MotewiseError(f"{name} has no possible reading{reasons}; check --column, --unit and --most-flow")
    times_s, flows_ml_s = times_s[rows], flows_ml_s[rows]
    if (np.diff(times_s) <= 0).any():
        times_s, first, which = np.unique(times_s, return_index=True, return_inverse=True)
        rows, flows_ml_s = rows[first], np.bincount(which, flows_ml_s) / np.bincount(which)
    if times_s[-1] - times_s[0] > _MAX_SPAN_S:
        raise MotewiseError(f"{name} spans more than a century; write its times in seconds or as dates")
    return Trace(name, times_s, flows_ml_s, rejected, rows, int(good.sum()) - len(rows), table)
