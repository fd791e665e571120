"""Reads sensor logs: CASAS files, tables of events, and tables of intervals with their activities in another file."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from motewise._common.names import quoted, words
from motewise.activity.logs import MARK, Log, Spans, assemble, with_spans
from motewise.errors import MotewiseError
from motewise.tables import Table, read_table

MAX_EVENTS = 5_000_000  # in one file

_TASK = re.compile(r"\.(t\d+)(?:\.(?:txt|csv|tsv))?$", re.I)
_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".log", ".dat")
_SENSOR_COLUMNS = ("sensor", "sensor id", "sensor name", "entity id", "device")
_VALUE_COLUMNS = ("value", "state", "status", "message", "reading", "sensor value", "val")
_LABEL_COLUMNS = ("activity", "label", "task", "annotation", "activity name", "activity id", "adl")
_STARTS = ("start", "start time", "begin", "begin time", "from", "start date time")
_ENDS = ("end", "end time", "stop", "stop time", "to", "until", "end date time")
_LEGEND = re.compile(r"\s*\[? *(\d+) *[\]:=][\s:]*['\"]?([^\W\d].*?)['\"]?")  # such as `[ 8] 'Fridge'`


def read_log(
    path: str | Path, *, labelled: bool = True, date_order: str | None = None, sheet: str | None = None
) -> Log:
    """Read one file. Unless `labelled`, its labels are not even looked at."""
    found = _read(Path(path), labelled, date_order, sheet)
    if isinstance(found, Spans):
        raise MotewiseError(f"{path} has activities and no sensors; give the sensors' log, or name a column sensor")
    return found


def read_logs(
    paths: Iterable[str | Path], *, labelled: bool = True, date_order: str | None = None, sheet: str | None = None
) -> list[Log]:
    """A file of activities with start and end times labels the logs that have no labels of their own."""
    found = [_read(path, labelled, date_order, sheet) for path in find_logs(paths)]
    logs, files = [each for each in found if isinstance(each, Log)], [each for each in found if isinstance(each, Spans)]
    if not files or not labelled:
        return logs
    bare = [at for at, log in enumerate(logs) if not log.activities]
    for spans in files:
        if not any(_overlaps(spans, logs[at]) for at in bare):
            hint = "give the sensors' log too, with times written the same way"
            raise MotewiseError(f"{spans.name}: no sensor log without labels covers these activities; {hint}")
    for at in bare:
        if own := [spans for spans in files if _overlaps(spans, logs[at])]:
            starts_s, ends_s = np.hstack([[spans.starts_s, spans.ends_s] for spans in own])
            names = [name for spans in own for name in spans.activities]
            notes = [note for spans in own for note in spans.notes]
            logs[at] = with_spans(logs[at], Spans(own[0].name, starts_s, ends_s, names, notes))
    return logs


def _overlaps(spans: Spans, log: Log) -> bool:
    return bool(((spans.starts_s <= log.times_s[-1]) & (spans.ends_s >= log.times_s[0])).any())


def _read(path: Path, labelled: bool, date_order: str | None, sheet: str | None) -> Log | Spans:
    table = read_table(path, date_order=date_order, sheet=sheet)
    try:
        return _from_table(table, str(path), labelled)
    except MotewiseError:
        if table.has_header or table.separator != "\t":
            raise
    # Some published logs mix tabs and spaces within a line.
    return _from_table(read_table(path, separator=" ", date_order=date_order), str(path), labelled)


def find_logs(paths: Iterable[str | Path]) -> list[Path]:
    """The files named and the logs in the folders named, once each. A README is never a log."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = sorted(filter(_looks_like_log, path.iterdir())) if path.is_dir() else [path]
        if not files:
            raise MotewiseError(f"{path} holds no logs; name the files, or a folder of .csv, .txt or .t1 files")
        for file in files:
            if file.stem.lower() != "readme" and not (path.is_dir() and file.stem.lower().endswith("description")):
                found.setdefault(file.resolve(), file)
    if not found:
        raise MotewiseError("there is no log to read; name a file or a folder of them")
    return list(found.values())


def _looks_like_log(path: Path) -> bool:
    named = path.suffix.lower() in _SUFFIXES or bool(_TASK.search(path.name))
    return named and path.is_file() and not path.name.startswith((".", "~", "LICEN"))


def _from_table(table: Table, name: str, labelled: bool) -> Log | Spans:
    if len(table) > MAX_EVENTS:
        raise MotewiseError(f"{name} has more than the limit of {MAX_EVENTS:,} events; split it")
    if interval := _interval_times(table):
        return _from_intervals(table, name, labelled, *interval)
    clock = table.time_columns() or [table.column("time", position=0)]
    sensor = table.column(*_SENSOR_COLUMNS, position=max(clock) + 1)
    value = table.column(*_VALUE_COLUMNS, position=sensor + 1)
    times_s, sensors = table.times(*clock), table.texts(sensor, required=True).tolist()
    values = table.texts(value, required=not table.has_header).tolist()
    if not table.has_header and (marked := next(filter(MARK.fullmatch, dict.fromkeys(values)), None)):
        raise table.error(values.index(marked), "has no value before its mark; add one", value)
    task = _TASK.search(table.path.name)
    labels = None
    if labelled:
        labels = [task[1].lower()] * len(table) if task else _label_cells(table, value)
    log = assemble(name, times_s, sensors, values, labels, lambda row: f"{name}, line {table.lines[row]}")
    log.stamps, log.is_task = [table.texts(column) for column in clock], bool(task)
    return log


def _label_cells(table: Table, value: int) -> list[str] | None:
    if table.has_header:
        column = table.find(*_LABEL_COLUMNS)
        return None if column is None else table.texts(column).tolist()
    words = [table.texts(column) for column in range(value + 1, len(table.names))]
    return [" ".join(cells).strip() for cells in zip(*words, strict=True)] or None


def _interval_times(table: Table) -> tuple[list[int], list[int]] | None:
    """The columns that give each row's start, and those that give its end, if it has both."""
    if not table.has_header:
        return ([0], [1]) if all(table.kind(at) == "time" and all(table.time_parts(at)) for at in (0, 1)) else None
    start, end = table.find_time(*_STARTS), table.find_time(*_ENDS)
    if start is None or end is None or table.kind(end) == "text":
        return None
    days = [table.find(f"{side} date", "date", "day") for side in ("start", "end")]
    first, last = (
        [at] if day is None or table.kind(day) == "text" or table.time_parts(at)[0] else [day, at]
        for day, at in zip(days, (start, end), strict=True)
    )
    return first, last


def _from_intervals(table: Table, name: str, labelled: bool, start: list[int], end: list[int]) -> Log | Spans:
    """A sensor's interval is two events: its value, or ON, and then OFF."""
    starts_s, ends_s = table.times(*start), table.times(*end)
    if len(end) > 1 and end[0] == start[0]:  # one date for both, and the interval may pass midnight
        ends_s += 86_400 * (ends_s < starts_s)
    rows = np.flatnonzero(ends_s >= starts_s)
    notes = []
    if left_out := len(table) - len(rows):
        first = int((ends_s < starts_s).argmax())
        if left_out > 0.1 * len(table):
            raise table.error(first, "is before the start; correct it", end[-1])
        notes = [f"{name}, line {table.lines[first]}: left out {left_out} rows that end before they start"]
    rows = rows[np.argsort(starts_s[rows], kind="stable")]
    sensor, label = _interval_subjects(table)
    if sensor is None:
        return Spans(name, starts_s[rows], ends_s[rows], _named(table, label or 0)[rows].tolist(), notes)
    sensors = _named(table, sensor)
    place = table.find("place", "room")
    if place is not None and table.find(*_SENSOR_COLUMNS) is None:  # each room may have a `Door`
        sensors = sensors + " (" + table.texts(place, required=True) + ")"
    value = table.find(*_VALUE_COLUMNS)
    values = np.full(len(table), "ON", object) if value is None else table.texts(value)
    states = np.column_stack([np.where(np.isin(values, ["1", ""]), "ON", values), np.full(len(table), "OFF")])
    # Where the rows give every state, such as `off` too, the next row already ends each.
    width = 1 if np.isin(np.char.lower(values.astype(str)), ["off", "closed", "0"]).any() else 2
    log = assemble(
        name,
        np.column_stack([starts_s, ends_s])[rows, :width].ravel(),
        np.repeat(sensors[rows], width).tolist(),
        (states if width == 2 else values[:, None])[rows].ravel().tolist(),
        np.repeat(table.texts(label)[rows], width).tolist() if label is not None and labelled else None,
        lambda event: f"{name}, line {table.lines[rows[event // width]]}",
    )
    stamps = [[" ".join(cells) for cells in zip(*map(table.texts, side), strict=True)] for side in (start, end)]
    log.stamps, log.notes = [np.array(stamps, object).T[rows, :width].ravel()], log.notes + notes
    return log


def _interval_subjects(table: Table) -> tuple[int | None, int | None]:
    """The columns of sensors and of activities. A bare `ID` or `name` is told by what the file says of itself."""
    sensor, label = table.find(*_SENSOR_COLUMNS), table.find(*_LABEL_COLUMNS)
    if sensor is None and label is None:
        sensor = table.find("location", "object", "item")
    if sensor is not None or label is not None:
        return sensor, label
    column = table.column("sensor", "id", "name", position=2)
    said = " ".join(words(" ".join([table.path.stem, *table.titles])))
    of_activities, of_sensors = (re.search(each, said) for each in (r"\b(act|adl|label|annot)", r"\b(sens|device)"))
    if bool(of_activities) == bool(of_sensors):
        hint = "name the column sensor or activity"
        raise MotewiseError(f"{table.path}: {quoted(table.names[column])} could be sensors or activities; {hint}")
    return (None, column) if of_activities else (column, None)


def _named(table: Table, column: int) -> np.ndarray:
    """The column's cells, with numbers replaced by the names in a list above the table."""
    legend = {entry[1]: entry[2].strip() for line in table.titles if (entry := _LEGEND.fullmatch(line[:200]))}
    return np.array([legend.get(cell, cell) for cell in table.texts(column, required=True)], object)
