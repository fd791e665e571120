"""Decides which of a table's columns are inputs, and trains and applies a fusion model on tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from motewise._common.names import fold, quoted, words
from motewise.errors import MotewiseError
from motewise.fuse.fusing import MAX_SENSORS, Fused, Trained, apply_readings, settings_of, train_readings
from motewise.fuse.missing_codes import blanked, find_codes, suspect
from motewise.tables import Table
from motewise.tables.numbers import MISSING
from motewise_core.model import Model

# How a column is read. A clock has `period_s`, and a choice has `levels`.
Source = TypedDict(
    "Source",
    {
        "name": str,
        "as": Literal["number", "clock", "choice"],
        "period_s": NotRequired[int],
        "levels": NotRequired[list[str]],
    },
)


class ColumnSettings(TypedDict):
    """The `meta["host"]` of a model that was trained on a table."""

    target: str
    sources: list[Source]
    missing: NotRequired[list[float]]  # the codes that the user gave
    found_missing: NotRequired[list[float] | None]  # and those found in training; None if none are to be looked for


_MAX_LEVELS = 12  # of a text input; whole numbers with no more values than this are classes
_TIME_WORDS = {"date", "time", "datetime", "timestamp", "epoch", "ts", "t", "utc", "unix", "elapsed", "uptime"}
_TIME_UNITS = {"year", "month", "week", "weekday", "day", "doy", "hour", "minute", "second", "millis", "ms"}
_COUNTERS = {"id", "index", "row", "no", "sample", "unnamed", "column", "record", "number", "nr", "n", "seq", "instant"}
_DAY_S = 86400


def train_table(
    table: Table,
    target: str,
    *,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    kind: str = "auto",
    find_missing: bool = True,
    **settings: Any,
) -> Trained:
    """Learn the column `target` from `inputs`: by default every other column but dates, times and `ignore`.

    `kind` is "number", "class" or "auto". With `find_missing`, codes such as -200 are taken as no reading.
    `settings` are those of `train_readings`.
    """
    target_column = table.column(target)
    asked = [table.column(name) for name in inputs]
    if target_column in asked:
        raise MotewiseError(f"{table.path}: {quoted(target)} is the target, so it cannot be an input too")
    skipped = {target_column, *(table.column(name) for name in ignore)}
    sources, columns, unused = [], [], []
    for index in dict.fromkeys(asked or range(len(table.names))):
        if index in skipped:
            continue
        source = _source(table, index, bool(asked))
        if isinstance(source, str):
            if asked:
                raise MotewiseError(f"{table.path}: {quoted(table.names[index])} is {source}; leave it out")
            unused.append(f"{quoted(table.names[index])} ({source})")
        else:
            sources.append(source)
            columns += _read(table, source)
        if len(columns) > MAX_SENSORS:
            raise MotewiseError(f"{table.path} has over {MAX_SENSORS} inputs; choose some with --input or --ignore")
    if not sources:
        raise MotewiseError(f"{table.path} has no column of readings beside the target; name some with --input")
    numbers = [table.numbers(target_column)] if kind == "number" or table.kind(target_column) == "number" else []
    codes = find_codes(numbers + columns) if find_missing else []
    notes = [f"not inputs: {', '.join(unused)}"] * bool(unused) + _code_notes(codes, numbers + columns)
    targets = _targets(table, target_column, kind, codes)
    if find_missing and targets.dtype != object and (odd := suspect(targets)) is not None:
        hint = f"give --missing={odd:.10g} if it stands for no reading, or --missing none if it is real"
        raise table.error(int((targets == odd).argmax()), f"is far from every other value; {hint}", target_column)
    columns = [blanked(column, codes) for column in columns]
    order = _time_order(table)
    try:
        trained = train_readings(np.column_stack(columns)[order], targets[order], **settings)
    except MotewiseError as error:
        raise MotewiseError(f"{table.path}: {error}") from None
    trained.model.meta["host"] = ColumnSettings(
        target=table.names[target_column],
        sources=sources,
        missing=table.missing_numbers,
        found_missing=codes if find_missing else None,
    )
    return replace(trained, notes=notes + trained.notes)


def apply_table(model: Model, table: Table) -> Fused:
    """A result for each row, in the table's order. Columns are found by name, and the rest are ignored."""
    if "host" not in model.meta:
        raise MotewiseError("this model was trained on arrays and knows no column names; use apply_readings")
    columns = [column for source in columns_of(model)["sources"] for column in _read(table, source)]
    columns = [np.where(np.isin(each, columns_of(model).get("missing", [])), np.nan, each) for each in columns]
    known = columns_of(model).get("found_missing", [])
    codes = [] if known is None else sorted({*known, *find_codes(columns)})
    readings = np.column_stack([blanked(column, codes) for column in columns])
    order = _time_order(table) if settings_of(model)["memory"] or np.isnan(readings).any() else np.arange(len(table))
    fused = apply_readings(model, readings[order])
    back = np.argsort(order)
    return Fused(fused.values[back], fused.known[back], _code_notes(codes, columns) + fused.notes)


def columns_of(model: Model) -> ColumnSettings:
    return model.meta["host"]


def _code_notes(codes: list[float], columns: list[np.ndarray]) -> list[str]:
    counts = {
        code: sum(int((np.isnan(blanked(each, codes)) & (each == code)).sum()) for each in columns) for code in codes
    }
    hint = "train with --missing none if it is real"
    return [
        f"{code:.10g} is taken to mean missing, in {count} cells; {hint}" for code, count in counts.items() if count
    ]


def _targets(table: Table, column: int, kind: str, missing: list[float]) -> np.ndarray:
    if kind not in ("auto", "number", "class"):
        raise MotewiseError("--kind takes auto, number or class")
    if kind != "number" and table.kind(column) != "number":
        return _choices(table, column)
    numbers = blanked(table.numbers(column), missing)
    values, codes = np.unique(numbers, return_inverse=True)
    seen = values[~np.isnan(values)]
    if kind == "class" or (kind == "auto" and len(seen) <= _MAX_LEVELS and (seen % 1 == 0).all()):
        return np.array(["" if np.isnan(value) else f"{value + 0:.15g}" for value in values], object)[codes]
    return numbers


def _choices(table: Table, column: int) -> np.ndarray:
    """Text cells, with "" for a missing one, and one spelling for those that differ only in case or spacing."""
    cells = table.texts(column).tolist()
    spellings: dict[str, str] = {}
    usual = {cell: spellings.setdefault(fold(cell), cell) for cell in dict.fromkeys(cells)}
    usual |= {cell: "" for cell in usual if cell.lower() in MISSING and cell.lower() != "none"}
    return np.array([usual[cell] for cell in cells], object)


def _source(table: Table, index: int, asked: bool) -> Source | str:
    """How to read a column, or why it is not an input."""
    name, kind = table.names[index], table.kind(index)
    kind = "time" if index in table.time_columns()[1:] else kind  # such as 1800 beside a date
    if kind == "empty":
        return "empty"
    if not asked and (kind == "time" or _names_time(name)):
        return "date or time"
    if kind == "text":
        levels = sorted({fold(cell) for cell in _choices(table, index)} - {""})
        if len(levels) > _MAX_LEVELS:
            return "free text"
        return {"name": name, "as": "choice", "levels": levels} if len(levels) > 1 else "constant"
    source: Source = {"name": name, "as": "number"}
    if kind == "time":
        dates_only = not np.nanmax(table.times(index, required=False) % _DAY_S)
        source |= {"as": "clock", "period_s": 7 * _DAY_S if dates_only else _DAY_S}
    values = _read(table, source)[0]
    if not np.nanmin(values) < np.nanmax(values):
        return "constant"
    if not asked and _words(name) & _COUNTERS and (values % 1 == 0).all() and (np.diff(values) > 0).all():
        return "row number"
    if not asked and words(name)[-1:] == ["id"] and not (values % 1 > 0).any():
        return "identifier"
    return source


def _words(name: str) -> set[str]:
    return set(words(re.sub(r"[(\[].*", "", name)))


def _names_time(name: str) -> bool:
    """True for `day`, `Time (s)` and `unix_time_ms`; False for `T1`, `T`, `rise_time` and `litres_per_day`."""
    own = {word.removesuffix("s") if word[:-1] in _TIME_UNITS else word for word in _words(name)}
    time_words = own & (_TIME_WORDS | _TIME_UNITS)
    plain = own <= time_words | {"s", "sec", "of", "local", "stamp", "number", "index"}
    return (bool(time_words) and plain and not re.match(r"T\b", name)) or bool(own & {"date", "timestamp", "datetime"})


def _read(table: Table, source: Source) -> list[np.ndarray]:
    index = table.column(source["name"])
    if source["as"] == "number":
        return [table.numbers(index)]
    if source["as"] == "clock":
        angle = table.times(index, required=False) % source["period_s"] * (2 * np.pi / source["period_s"])
        return [np.sin(angle), np.cos(angle)]
    cells = table.texts(index).tolist()
    indices = {level: float(at) for at, level in enumerate(source["levels"])}
    codes = {cell: indices.get(fold(cell), np.nan) for cell in set(cells)}
    code = np.array([codes[cell] for cell in cells])
    return [np.where(np.isnan(code), np.nan, code == at) for at in range(1, len(indices))]


def _time_order(table: Table) -> np.ndarray:
    """Rows as they stand, unless a time column shows them newest first or shuffled.

    A few steps back are midnight, the end of summer time or joined files, which sorting would interleave.
    """
    try:
        columns = table.time_columns()
        if columns and table.names[columns[0]] != "T":
            times = table.times(*columns)
            steps = np.diff(times)
            if np.sum(steps < 0) > 0.25 * np.count_nonzero(steps):
                return np.argsort(times, kind="stable")
    except MotewiseError:  # times are not needed, so unreadable ones are no reason to refuse the table
        pass
    return np.arange(len(table))
