"""Sensor logs: CASAS task files, CASAS logs with begin and end marks, and CSV."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.tables import Table, read_table
from motewise.tables.numbers import MISSING, is_number

UNKNOWN = "unknown"
MAX_EVENTS = 5_000_000  # in one file
UNLABELLED = -1

_TASK = re.compile(r"\.(t\d+)(?:\.(?:txt|csv|tsv))?$", re.I)
_MARK = re.compile(r'(.*[^\s=])[\s=]+"?(begin|end)"?', re.I)
_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".log", ".dat")
_NO_STATE = (set(MISSING) | {"", "unavailable", UNKNOWN}) - {"none"}
_SENSOR_COLUMNS = ("sensor", "sensor id", "sensor name", "entity id", "device")
_VALUE_COLUMNS = ("value", "state", "status", "message", "reading", "sensor value")
_LABEL_COLUMNS = ("activity", "label", "task", "annotation")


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
    stamps: list[np.ndarray] = field(default_factory=list)  # the file's time columns, by row
    is_task: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.times_s)

    def take(self, events: np.ndarray | slice) -> "Log":
        columns = ("times_s", "sensors", "states", "readings", "labels", "rows")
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
    return _assemble(name, times, list(sensors), cells, activities, lambda row: f"{name}, event {row}")


def read_log(path: str | Path, *, labelled: bool = True, date_order: str | None = None) -> Log:
    """Read one file. Unless `labelled`, its labels are not even looked at."""
    table = read_table(path, date_order=date_order)
    try:
        return _from_table(table, str(path), labelled)
    except MotewiseError:
        if table.has_header or table.separator != "\t":
            raise
    # Some published logs mix tabs and spaces within a line.
    return _from_table(read_table(path, separator=" ", date_order=date_order), str(path), labelled)


def read_logs(paths: Iterable[str | Path], *, labelled: bool = True, date_order: str | None = None) -> list[Log]:
    return [read_log(path, labelled=labelled, date_order=date_order) for path in find_logs(paths)]


def find_logs(paths: Iterable[str | Path]) -> list[Path]:
    """The files named and the logs in the folders named, once each. A README is never a log."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = sorted(filter(_looks_like_log, path.iterdir())) if path.is_dir() else [path]
        if not files:
            raise MotewiseError(f"{path} holds no logs; name the files, or a folder of .csv, .txt or .t1 files")
        for file in files:
            if file.stem.lower() != "readme":
                found.setdefault(file.resolve(), file)
    if not found:
        raise MotewiseError("there is no log to read; name a file or a folder of them")
    return list(found.values())


def _looks_like_log(path: Path) -> bool:
    named = path.suffix.lower() in _SUFFIXES or bool(_TASK.search(path.name))
    return named and path.is_file() and not path.name.startswith((".", "~", "LICEN"))


def _from_table(table: Table, name: str, labelled: bool) -> Log:
    if len(table) > MAX_EVENTS:
        raise MotewiseError(f"{name} has more than the limit of {MAX_EVENTS:,} events; split it")
    clock = table.time_columns() or [table.column("time", position=0)]
    sensor = table.column(*_SENSOR_COLUMNS, position=max(clock) + 1)
    value = table.column(*_VALUE_COLUMNS, position=sensor + 1)
    times_s, sensors = table.times(*clock), table.texts(sensor, required=True).tolist()
    values = table.texts(value, required=not table.has_header).tolist()
    if not table.has_header and (marked := next(filter(_MARK.fullmatch, dict.fromkeys(values)), None)):
        raise table.error(values.index(marked), "has no value before its mark; add one", value)
    task = _TASK.search(table.path.name)
    labels = None
    if labelled:
        labels = [task[1].lower()] * len(table) if task else _label_cells(table, value)
    log = _assemble(name, times_s, sensors, values, labels, lambda row: f"{name}, line {table.lines[row]}")
    log.stamps, log.is_task = [table.texts(column) for column in clock], bool(task)
    return log


def _label_cells(table: Table, value: int) -> list[str] | None:
    if table.has_header:
        column = table.find(*_LABEL_COLUMNS)
        return None if column is None else table.texts(column).tolist()
    words = [table.texts(column) for column in range(value + 1, len(table.names))]
    return [" ".join(cells).strip() for cells in zip(*words, strict=True)] or None


def _numbered(cells: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    indices = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(indices.__getitem__, cells), np.int32, len(cells)), list(indices)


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


def _assemble(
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
        notes=notes,
    )
    return log.take(rows[np.argsort(times_s[rows], kind="stable")])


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
    marks = [_MARK.fullmatch(cell) for cell in spellings]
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
    labelled_at = np.flatnonzero(labels[:, 0] != UNLABELLED)
    if len(labelled_at) and len(labelled_at) <= labelled_at[-1] - labelled_at[0]:
        between = labels[labelled_at[0] : labelled_at[-1], 0]
        between[between == UNLABELLED] = activities.add(UNKNOWN)
    return labels
