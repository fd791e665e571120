"""A log of sensor events, and its labels: a name at each event, begin and end marks, or spans of time."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.tables.numbers import MISSING, is_number

UNKNOWN = "unknown"
UNLABELLED = -1

MARK = re.compile(r'(.*[^\s=])[\s=]+"?(begin|end)"?', re.I)
_LONG_SILENCE_S = 1800.0
_NO_STATE = (set(MISSING) | {"", "unavailable", UNKNOWN}) - {"none"}


@dataclass
class Log:
    """Events in order of time. Sensors, states and labels are indices into the lists of their names."""

    name: str
    times_s: np.ndarray
    sensors: np.ndarray
    sensor_names: list[str]
    states: np.ndarray  # 0, named "", for a number; -1 for no value
    state_names: list[str]
    readings: np.ndarray  # NaN unless the state is 0
    labels: np.ndarray  # [event, 2]: the activity begun last, and another still under way; UNLABELLED for none
    activities: list[str]
    rows: np.ndarray  # each event's row in the file
    silences_s: np.ndarray  # from each event to the file's next
    labelled_s: np.ndarray  # how much of that time the event's label goes on for
    stamps: list[np.ndarray] = field(default_factory=list)  # the file's time columns, by row
    is_task: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.times_s)

    def take(self, events: np.ndarray | slice) -> "Log":
        columns = ("times_s", "sensors", "states", "readings", "labels", "rows", "silences_s", "labelled_s")
        return replace(self, **{name: getattr(self, name)[events] for name in columns})

    def stamp(self, event: int) -> str:
        """The event's time as the file writes it."""
        row = self.rows.item(event)
        return " ".join([column[row] for column in self.stamps]) or repr(self.times_s.item(event))

    def truth(self) -> list[str]:
        """Each event's activity, or "" where it has no label."""
        return np.array([*self.activities, ""], object)[self.labels[:, 0]].tolist()


def make_log(
    times_s: Sequence[float] | np.ndarray,
    sensors: Sequence[str],
    values: Sequence[object],
    activities: Sequence[str] | None = None,
    name: str = "log",
) -> Log:
    """A log from columns in memory. `activities` holds a name, a mark such as "Cook begin", or "" for each event."""
    times = np.asarray(times_s, np.float64)
    if {len(sensors), len(values), len(times if activities is None else activities)} != {len(times)}:
        raise MotewiseError(f"{name}: the columns differ in length; give one item for each event in each")
    if not np.isfinite(times).all():
        raise MotewiseError(f"{name}: event {np.isfinite(times).argmin()} has no time; give one, or remove the event")
    cells = [str(value).strip() for value in values]
    return assemble(name, times, list(sensors), cells, activities, lambda row: f"{name}, event {row}")


def _numbered(cells: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each cell's index in the list of spellings. A stray full stop does not make a second name."""
    indices = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    spellings = [cell[:-1] if cell[1:].endswith(".") and cell[:-1] in indices else cell for cell in indices]
    return np.fromiter(map(indices.__getitem__, cells), np.int32, len(cells)), spellings


class Names:
    """Numbers names in order of arrival. Those that differ only in case or spacing are one, spelt as it first came."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self._indices: dict[str, int] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> int:
        index = self._indices.setdefault(fold(name), len(self.names))
        if index == len(self.names):
            self.names.append(name)
        return index

    def find(self, name: str) -> int:
        """The name's index, or -1."""
        return self._indices.get(fold(name), -1)


def assemble(
    name: str,
    times_s: np.ndarray,
    sensors: Sequence[str],
    values: Sequence[str],
    labels: Sequence[str] | None,
    where: Callable[[int], str],
) -> Log:
    rows = np.arange(len(times_s))
    steps = np.diff(times_s)
    if (steps < 0).sum() > (steps > 0).sum():  # newest first: events of the same second are reversed too
        rows = rows[::-1]
    sensor_names, state_names, activities = Names(), Names([""]), Names()
    codes, spellings = _numbered(sensors)
    sensor_codes = np.array([sensor_names.add(spelling) for spelling in spellings], np.int32)[codes]
    codes, spellings = _numbered(values)
    numbers = np.array([_reading(cell) for cell in spellings])
    states = [
        -1 if cell.lower() in _NO_STATE else state_names.add(cell.upper()) if np.isnan(number) else 0
        for cell, number in zip(spellings, numbers, strict=True)
    ]
    notes: list[str] = []
    label_codes = np.full((len(rows), 2), UNLABELLED, np.int32)
    if labels is not None:
        label_codes[rows] = _labels(
            [labels[row] for row in rows.tolist()], activities, lambda at: where(rows[at]), notes
        )
    log = Log(
        name,
        times_s,
        sensor_codes,
        sensor_names.names,
        np.array(states, np.int32)[codes],
        state_names.names,
        numbers[codes],
        label_codes,
        activities.names,
        np.arange(len(rows)),
        np.zeros(len(rows)),
        np.zeros(len(rows)),
        notes=notes,
    )
    log = log.take(rows[np.argsort(times_s[rows], kind="stable")])
    log.silences_s[:-1] = np.diff(log.times_s)
    log.labelled_s[:-1] = log.silences_s[:-1] * (log.labels[:-1, :1] == log.labels[1:]).any(axis=1)
    return log


class Spans(NamedTuple):
    """Activities with their start and end times, from a file of their own."""

    name: str
    starts_s: np.ndarray
    ends_s: np.ndarray
    activities: list[str]
    notes: list[str]


def with_spans(log: Log, spans: Spans) -> Log:
    """Each event takes the activity that it lies in, unless another fills most of a long silence after it."""
    activities, times_s = Names(), log.times_s
    labels, labelled_s = np.full((len(log), 2), UNLABELLED, np.int32), np.zeros(len(log))
    order = np.argsort(spans.starts_s, kind="stable")
    firsts, stops = np.searchsorted(times_s, spans.starts_s), np.searchsorted(times_s, spans.ends_s, side="right")
    for at in order[(stops > firsts)[order]].tolist():
        own, activity = slice(firsts[at], stops[at]), activities.add(spans.activities[at])
        labels[own, 1] = np.where(labels[own, 0] == activity, UNLABELLED, labels[own, 0])
        labels[own, 0] = activity
        labelled_s[own] = np.minimum(log.silences_s[own], spans.ends_s[at] - times_s[own])
    for at in order[firsts[order] > 0].tolist():
        before = firsts[at] - 1
        filled_s = min(spans.ends_s[at], times_s[before] + log.silences_s[before]) - spans.starts_s[at]
        if 2 * filled_s > log.silences_s[before] and (labels[before, 0] == UNLABELLED or filled_s > _LONG_SILENCE_S):
            labels[before], labelled_s[before] = (activities.add(spans.activities[at]), UNLABELLED), filled_s
    _label_gaps(labels, activities)
    return replace(
        log, labels=labels, activities=activities.names, labelled_s=labelled_s, notes=log.notes + spans.notes
    )


def _reading(cell: str) -> float:
    """A number that a logger or a spreadsheet wrote, with either decimal mark; NaN for a word."""
    try:
        return float(cell.replace(",", ".")) if is_number(cell) else np.nan
    except ValueError:
        return np.nan


def _labels(cells: list[str], activities: Names, where: Callable[[int], str], notes: list[str]) -> np.ndarray:
    """A gap between labels is UNKNOWN. Events before the first label and after the last are UNLABELLED."""
    labels = np.full((len(cells), 2), UNLABELLED, np.int32)
    codes, spellings = _numbered(cells)
    marks = [MARK.fullmatch(cell) for cell in spellings]
    plain = [
        UNLABELLED if mark or cell.lower() in MISSING or not cell else activities.add(cell)
        for cell, mark in zip(spellings, marks, strict=True)
    ]
    labels[:, 0] = np.array(plain, np.int32)[codes]
    begun: dict[str, int] = {}
    spans, unpaired = [], []
    for at in np.flatnonzero(np.array([bool(mark) for mark in marks], bool)[codes]).tolist():
        mark = marks[codes[at]]
        assert mark
        start = begun.pop(fold(mark[1]), None)
        if mark[2].lower() == "begin":
            begun[fold(mark[1])] = at
            unpaired += [] if start is None else [start]
        elif start is None:
            unpaired.append(at)
        else:
            spans.append((start, at + 1, activities.add(mark[1])))
    for start, stop, activity in sorted(spans):
        labels[start:stop, 1] = np.where(labels[start:stop, 0] == activity, UNLABELLED, labels[start:stop, 0])
        labels[start:stop, 0] = activity
    if unpaired := sorted([*unpaired, *begun.values()]):
        others = f", nor have {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
        notes.append(
            f"{where(unpaired[0])}: the mark {quoted(cells[unpaired[0]])} has no partner{others}; it is not used"
        )
    _label_gaps(labels, activities)
    return labels


def _label_gaps(labels: np.ndarray, activities: Names) -> None:
    labelled_at = np.flatnonzero(labels[:, 0] != UNLABELLED)
    if len(labelled_at) and len(labelled_at) <= labelled_at[-1] - labelled_at[0]:
        between = labels[labelled_at[0] : labelled_at[-1], 0]
        between[between == UNLABELLED] = activities.add(UNKNOWN)
