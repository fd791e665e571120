"""Clean, ordered readings of flow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.tables import Table
from motewise.tables.numbers import CellError
from motewise.tables.times import parse_stamps

MAX_ML_S = 5000.0  # 300 L/min, several times what a house's pipe carries
_DATED_S = (6e8, 4.2e9)  # 1989 to 2103
_MAX_SPAN_S = 4e9
HOLD_STEPS = 2.5  # one or two missed readings do not mean that the flow stopped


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
    remarks: list[str] = field(default_factory=list)  # on how the file was understood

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
        """How long each reading lasts: until the next, or for one step if the next is over HOLD_STEPS away."""
        apart_s = np.diff(self.times_s, append=np.inf)
        return np.where(apart_s <= HOLD_STEPS * self.step_s, apart_s, self.step_s)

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
        return notes + [f"{self.name}: {remark}" for remark in self.remarks]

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
    return clean_trace(name, times_s, flows_ml_s, max_ml_s, None)


def parse_time(text: str, timezone: str = "UTC", date_order: str | None = None) -> float:
    """Seconds, from a date with or without a time of day, or from a plain number of them."""
    check_zone(timezone)
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    try:
        return float(parse_stamps(np.array([text.strip()], object), date_order, timezone)[0])
    except CellError as error:
        raise MotewiseError(f"{quoted(text)} {error}") from None


def check_zone(timezone: str) -> None:
    try:
        ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise MotewiseError(f"there is no time zone {quoted(timezone)}; give one such as Europe/Rome") from None


def possible_times(times_s: np.ndarray) -> np.ndarray:
    """Among dated readings, one from 1970 is a clock that was not set."""
    known = np.isfinite(times_s)
    dated = (times_s > _DATED_S[0]) & (times_s < _DATED_S[1])
    return dated if 2 * dated.sum() > known.sum() else known


def clean_trace(name: str, times_s: np.ndarray, flows_ml_s: np.ndarray, max_ml_s: float, table: Table | None) -> Trace:
    if not max_ml_s > 0:
        raise MotewiseError(f"--most-flow is {max_ml_s:g}; give more than 0")
    faults = {
        "with no possible time": ~possible_times(times_s),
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
