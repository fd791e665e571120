"""A table whose columns are read on request as numbers, times or text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise._common.textfile import read_text
from motewise.errors import MotewiseError
from motewise.tables.blocks import Block, read_blocks, split_block
from motewise.tables.layout import Layout, find_layout
from motewise.tables.numbers import MISSING, CellError, decimal_mark, is_number, parse_number
from motewise.tables.times import DATE_ORDERS, parse_duration, parse_stamps, time_parts

MAX_MB = 256
MAX_LINES = 20_000_000
Column = int | str  # a place counted from 0, or a name

_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")
_TIME_NAMES = ("datetime", "timestamp", "time", "date", "epoch", "unix time", "time_s", "t_s", "t", "ts")


def read_table(
    path: str | Path,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    allow_empty: bool = False,
) -> "Table":
    """Read a table. Whatever is left as None is found from the file, or refused if it is ambiguous.

    `separator` " " means runs of spaces and tabs. `decimal` is "." or ",". `date_order` is dmy, mdy or ymd.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise MotewiseError("--decimal takes a point or a comma")
    if date_order not in (None, *DATE_ORDERS):
        raise MotewiseError(f"--date-order takes one of {', '.join(DATE_ORDERS)}")
    try:
        text = read_text(path, MAX_MB).rstrip("\x1a")
        if len(text) > MAX_LINES and text.count("\n") > MAX_LINES:
            raise MotewiseError(f"{path} has more than the limit of {MAX_LINES:,} lines; split it")
        layout = find_layout(text[: text.find("\n", 500_000) + 1 or 4_000_000][:4_000_000], separator, header)
        table = Table(path, _without_total(text, layout), layout, decimal, date_order)
    except CellError as error:
        raise MotewiseError(f"{path}, line {error.row}: {error}") from None
    except MemoryError:
        raise MotewiseError(f"{path} does not fit in memory; split it") from None
    if not len(table) and not allow_empty:
        raise MotewiseError(f"{path} has no rows of data; check that it is the right file")
    return table


def _without_total(text: str, layout: Layout) -> str:
    """A spreadsheet's last row often adds up the others."""
    total = re.search(r'\n[,;\t ]*"?(grand )?(totals?|sum):?"?[,;\t ][^\n]*[\s,;]*\Z', text[-20_000:], re.I)
    return text[: -len(total[0])] if total and layout.header else text


class Table:
    """Rows are counted from 0, without titles, comments and empty rows.

    `names` holds the header's cells, or "column 1" and so on if `has_header` is False. `lines` holds each
    row's line in the file. Every fault is a MotewiseError that names file, line, value and remedy.
    """

    def __init__(self, path: Path, text: str, layout: Layout, decimal: str | None, date_order: str | None) -> None:
        self.path = path
        self.separator = layout.separator
        self._layout = layout
        self._date_order = date_order
        self._decimal = decimal or decimal_mark(cell for row in layout.sample for cell in row)
        self._default_decimal = None if layout.separator == ";" else "."
        self._blocks = read_blocks(text, layout, self._decimal or self._default_decimal)
        self._starts = np.cumsum([0] + [len(block.lines) for block in self._blocks])
        self._as_text: tuple[Block, Block] | None = None
        self.lines = np.concatenate([np.empty(0, np.int32)] + [block.lines for block in self._blocks])
        self.has_header = layout.header is not None
        names = layout.header or [""] * max((len(block.columns) for block in self._blocks), default=0)
        self.names = [" ".join(name.split()) or f"column {at + 1}" for at, name in enumerate(names)]

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """The column with the first of these names, whatever its case, spacing or bracketed unit."""
        for transform in (str, fold, lambda name: fold(_BRACKETS.sub("", name))):
            transformed = [transform(name) for name in self.names]
            for name in names:
                if transformed.count(transform(name)) > 1:
                    raise MotewiseError(f"{self.path} has two columns named {quoted(name)}; rename or remove one")
                if transform(name) in transformed:
                    return transformed.index(transform(name))
        return None

    def column(self, *names: str, position: int | None = None) -> int:
        """As `find`, but the column must be there. In a table with no header it is the one at `position`."""
        found = self.find(*names)
        if found is not None:
            return found
        if self.has_header:
            raise MotewiseError(f"{self.path} has no column {quoted(names[0])}; {suggestion(names[0], self.names)}")
        if position is None:
            raise MotewiseError(f"{self.path} has no header; add a first row that names the column {quoted(names[0])}")
        if position >= len(self.names) and len(self):
            raise self.error(0, f"there is no {names[0]}; put it in column {position + 1}")
        return position

    def unit(self, column: Column) -> str:
        """The text that may give a column's unit: its name, then its cell in any row of units under the header."""
        index = self._index(column)
        return " ".join([*self.names[index : index + 1], *self._layout.units[index : index + 1]]).strip()

    def kind(self, column: Column) -> Literal["number", "time", "text", "empty"]:
        """What most of the column's cells are, so that one faulty cell does not turn numbers into text."""
        cells = self._sample_cells(self._index(column))
        if not cells:
            return "empty"
        if 2 * sum(map(is_number, cells)) >= len(cells):
            return "number"
        return "time" if 2 * sum(any(time_parts(cell)) for cell in cells) > len(cells) else "text"

    def time_columns(self) -> list[int]:
        """The column that tells the time, or a date column and a time-of-day column. Empty if there is none."""
        parts = {at: time_parts(self._sample_cells(at)[0]) for at in range(len(self.names)) if self.kind(at) == "time"}
        dates = [at for at, (dated, _) in parts.items() if dated]
        clocks = [at for at, (dated, _) in parts.items() if not dated]
        if dates and not parts[dates[0]][1]:
            return dates[:1] + clocks[:1]
        named = None if dates else self.find(*_TIME_NAMES)
        day = self.find("date") if clocks and not dates else None
        if day is None and clocks and clocks[0] and not dates and self._holds_day_numbers(clocks[0] - 1):
            day = clocks[0] - 1
        if day is not None and day != clocks[0]:  # written as a number, which must not go unnoticed
            return [day, clocks[0]]
        return dates[:1] or ([named] if named is not None else clocks[:1])

    def texts(self, column: Column, *, required: bool = False) -> np.ndarray:
        """The cells as str objects, stripped. An empty cell is "", or an error if `required`."""
        index = self._index(column)
        cells = np.concatenate([np.empty(0, object)] + [self._text_cells(block, index) for block in self._blocks])
        if required:
            self._require(cells == "", index)
        return cells

    def numbers(self, column: Column, *, required: bool = False) -> np.ndarray:
        """The cells as float64. A missing one is NaN, or an error if `required`."""
        return self._convert(self._index(column), required, lambda cell: None)

    def durations(self, column: Column, *, required: bool = False) -> np.ndarray:
        """Seconds, written as a number, m:ss or h:mm:ss."""
        index = self._index(column)
        in_ms = re.search(r"[\s_(\[]ms[)\]]?$", self._name(index), re.I)
        values = self._convert(index, required, parse_duration)
        return values / 1000 if in_ms else values

    def times(self, *columns: Column, timezone: str = "UTC", required: bool = True) -> np.ndarray:
        """Epoch seconds from one column, or from a date column and a time column; by default `time_columns()`.

        Dates with no offset are in `timezone`. Plain numbers stay as they are, apart from epoch milliseconds
        and finer. Times of day with no date give seconds since midnight.
        """
        indices = [self._index(column) for column in columns] or self.time_columns()
        if not indices:
            indices = [self.column("time", position=0)]
        if len(indices) == 1 and self.kind(indices[0]) == "number":
            seconds = self._plain_times(indices[0], required)
            if seconds is not None:
                return seconds
        cells = self.texts(indices[0])
        for index in indices[1:]:
            cells = cells + " " + self.texts(index, required=required)
            cells[cells == " "] = ""
        try:
            seconds = parse_stamps(cells, self._date_order, timezone)
        except CellError as error:
            raise self.error(error.row, f"{quoted(cells[error.row])} {error}") from None
        if required:
            self._require(np.isnan(seconds), indices[0])
        return seconds

    def cell(self, row: int, column: Column) -> str:
        """One cell as the file writes it. Quick for rows taken in order."""
        at = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self._text_cells(self._blocks[at], self._index(column))[row - self._starts[at]]

    def cells(self, rows: np.ndarray, column: Column) -> np.ndarray:
        """As `cell` for some rows in any order, splitting only their own lines of a large file."""
        index = self._index(column)
        wanted, places = np.unique(rows, return_inverse=True)
        found = [np.empty(0, object)]
        parts = np.split(wanted, np.searchsorted(wanted, self._starts[1:-1]))
        for start, block, own in zip(self._starts, self._blocks, parts, strict=False):
            if block.column(index).dtype == object:
                found.append(block.column(index)[own - start])
            elif len(own):  # pandas read this block, so each row is one line
                lines = block.text.split("\n")
                text = "\n".join(lines[at] for at in (block.lines[own - start] - block.first_line).tolist())
                found.append(split_block(text, block.first_line, self._layout).column(index))
        return np.concatenate(found)[places]

    def error(self, row: int, problem: str, column: Column | None = None) -> MotewiseError:
        """An error to raise about a row. With a column, `problem` continues a sentence that starts with the cell."""
        if column is None:
            return MotewiseError(f"{self.path}, line {self.lines[row]}: {problem}")
        return self.error(row, f"{quoted(self.cell(row, column))} in {self._name(self._index(column))} {problem}")

    def _holds_day_numbers(self, index: int) -> bool:
        cells = self._sample_cells(index)
        return bool(cells) and all(re.fullmatch(r"([34]\d{4}|20\d{6})(\.0)?", cell) for cell in cells)

    def _index(self, column: Column) -> int:
        return self.column(column) if isinstance(column, str) else column

    def _name(self, index: int) -> str:
        return self.names[index][:60] if index < len(self.names) else f"column {index + 1}"

    def _require(self, missing: np.ndarray, index: int) -> None:
        if missing.any():
            raise self.error(int(missing.argmax()), f"{self._name(index)} has no value; fill it in or remove the row")

    def _text_cells(self, block: Block, index: int) -> np.ndarray:
        if block.column(index).dtype == object:
            return block.column(index)
        if self._as_text is None or self._as_text[0] is not block:
            self._as_text = block, split_block(block.text, block.first_line, self._layout)
        return self._as_text[1].column(index)

    def _sample_cells(self, index: int) -> list[str]:
        found: list[str] = []
        for block in self._blocks:
            cells = block.column(index)
            present = cells[cells != ""] if cells.dtype == object else cells[~np.isnan(cells)]
            found += [str(cell) for cell in present[:200] if str(cell).lower() not in MISSING]
            if len(found) >= 50:
                break
        return found

    def _convert(self, index: int, required: bool, special: Callable[[str], float | None]) -> np.ndarray:
        values = np.empty(len(self))
        for start, block in zip(self._starts, self._blocks, strict=False):
            cells = block.column(index)
            if cells.dtype == object:
                cells = self._parse_cells(cells, start, index, special)
            values[start : start + len(cells)] = cells
        if required:
            self._require(np.isnan(values), index)
        return values

    def _parse_cells(
        self, cells: np.ndarray, start: int, index: int, special: Callable[[str], float | None]
    ) -> np.ndarray:
        listed = cells.tolist()
        if (self._decimal or self._default_decimal) == "." and not re.search(r"[^\d.eE+-]", "".join(listed)):
            try:
                values = np.array([cell or "nan" for cell in listed], np.float64)
                if not np.isinf(values).any():
                    return values
            except ValueError:
                pass
        known = dict.fromkeys(listed, 0.0)
        mark = self._decimal or decimal_mark(known)
        for cell in known:
            try:
                value = special(cell)
                known[cell] = parse_number(cell, mark, self._default_decimal) if value is None else value
            except CellError as error:
                raise self.error(start + listed.index(cell), str(error), index) from None
        return np.array([known[cell] for cell in listed])

    def _plain_times(self, index: int, required: bool) -> np.ndarray | None:
        """Numbers as seconds, or None if they spell dates, as 20240331140500 does."""
        values = self.durations(index, required=required)
        present = values if required else values[~np.isnan(values)]
        median = float(np.median(present[:: len(present) // 1000 + 1]))
        name = fold(self._name(index))
        if 1.9e13 < median < 2.1e13 or ("date" in name and 1.9e7 < median < 2.1e7):
            return None
        first = int(np.isnan(values).argmin())
        if present.min() > 32874 and present.max() < 55153 and not re.search(r"[\s_(\[]s\W?$", self._name(index)):
            steps = np.diff(np.unique(present))  # as days, the range is the years 1990 to 2050
            if "date" in name or (len(steps) and np.median(steps) < 0.05):
                hint = "format the column as dates and save again, or name it time_s if it holds seconds"
                raise self.error(first, f"looks like a spreadsheet's day number; {hint}", index)
        first_cells = (self._layout.sample or [[]])[0][index : index + 1]
        if median > 1e9 and any(re.search(r"\.\d{1,5}E\+", cell) for cell in first_cells):
            raise self.error(0, "was rounded by a spreadsheet; export it again with every digit", index)
        return values / (1e9 if median > 1e17 else 1e6 if median > 1e14 else 1e3 if median > 1e11 else 1)
