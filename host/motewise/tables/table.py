"""A table whose columns are read on request as numbers, times or text."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise._common.textfile import read_text
from motewise.errors import MotewiseError
from motewise.tables.blocks import Block, read_blocks, split_block
from motewise.tables.layout import Layout, find_layout, quote_stamps, without_footer
from motewise.tables.numbers import NO_NUMBER, CellError, decimal_mark, is_number, parse_number, shows_three_decimals
from motewise.tables.times import (
    CLOCK_NAME,
    DATE_ORDERS,
    TIME_UNIT,
    parse_duration,
    parse_stamps,
    time_parts,
    unit_seconds,
    with_colons,
)
from motewise.tables.workbook import SUFFIXES, read_sheet

MAX_MB = 256
MAX_LINES = 20_000_000
Column = int | str  # a place counted from 0, or a name
Kind = Literal["number", "time", "text", "empty"]

_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")
_TIME_NAMES = ("datetime", "timestamp", "time", "date", "epoch", "unix time", "time_s", "t_s", "t", "ts")
_MIDNIGHT = re.compile(r"[ T](00?:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_UNKNOWN_UNIT = re.compile(r"[(\[](?!utc|local|epoch|unix|rel)[a-z.]+[)\]]$|(?<![a-z])(frames?|samples?|ticks?)$", re.I)
_NAMED_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z]) ?(?:([+-])(\d\d?):?(\d\d)?)?", re.I)


def read_table(
    path: str | Path,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    missing: Sequence[str] = (),
    allow_empty: bool = False,
) -> "Table":
    """Read a table. Whatever is left as None is found from the file, or refused if it is ambiguous.

    `separator` " " means runs of spaces and tabs. `decimal` is "." or ",". `date_order` is dmy, mdy or ymd.
    `sheet` chooses among a workbook's sheets. `missing` has codes, such as "-200", that stand for no number.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise MotewiseError("--decimal takes a point or a comma")
    if date_order not in (None, *DATE_ORDERS):
        raise MotewiseError(f"--date-order takes one of {', '.join(DATE_ORDERS)}")
    try:
        if path.suffix.lower() in SUFFIXES:
            text, separator = read_sheet(path, sheet), ","
        else:
            text = read_text(path, MAX_MB).rstrip("\x1a")
        if len(text) > MAX_LINES and text.count("\n") > MAX_LINES:
            raise MotewiseError(f"{path} has more than the limit of {MAX_LINES:,} lines; split it")
        layout = find_layout(_start(text), separator, header)
        if layout.splits_stamps:
            text = quote_stamps(text)
            layout = find_layout(_start(text), layout.separator, header)
        table = Table(path, without_footer(text, layout), layout, decimal, date_order, missing)
    except CellError as error:
        raise MotewiseError(f"{path}, line {error.row}: {error}") from None
    except MemoryError:
        raise MotewiseError(f"{path} does not fit in memory; split it") from None
    if not len(table) and not allow_empty:
        raise MotewiseError(f"{path} has no rows of data; check that it is the right file")
    return table


def _start(text: str) -> str:
    return text[: text.find("\n", 500_000) + 1 or 4_000_000][:4_000_000]


class Table:
    """Rows are counted from 0, without titles, comments and empty rows.

    `names` holds the header's cells, or "column 1" and so on if `has_header` is False. `lines` holds each
    row's line in the file, and `titles` the lines above the header.
    Every fault is a MotewiseError that names file, line, value and remedy.
    """

    def __init__(
        self, path: Path, text: str, layout: Layout, decimal: str | None, date_order: str | None, missing: Sequence[str]
    ) -> None:
        self.path = path
        self.separator = layout.separator
        self._layout = layout
        self.titles = layout.titles
        self._date_order = date_order
        self._missing_words = {code.strip().lower() for code in missing}
        self.missing_numbers = [parse_number(code, ".", ".") for code in missing if is_number(code)]
        self._decimal = decimal or decimal_mark(cell for row in layout.sample for cell in row)
        self._default_decimal = None if layout.separator == ";" else "."
        self._is_mark_sure = bool(decimal) or self._decimal in (None, self._default_decimal)
        self._blocks = read_blocks(text, layout, self._decimal or self._default_decimal)
        self._starts = np.cumsum([0] + [len(block.lines) for block in self._blocks])
        self._kinds: dict[int, Kind] = {}
        self._as_text: tuple[Block, Block] | None = None
        self.lines = np.concatenate([np.empty(0, np.int32)] + [block.lines for block in self._blocks])
        self.has_header = layout.header is not None
        names = layout.names or [""] * max((len(block.columns) for block in self._blocks), default=0)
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

    def find_time(self, *names: str) -> int | None:
        """As `find`, but the name may also end in a unit of time, as `start_min` does."""
        found = self.find(*names)
        stems = [fold(TIME_UNIT.sub("", normalize("NFKC", name[-100:]))) for name in self.names]
        stems = ["" if fold(name) == "tmin" else stem for name, stem in zip(self.names, stems, strict=True)]
        return (
            next((stems.index(fold(name)) for name in names if fold(name) in stems), None) if found is None else found
        )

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

    def kind(self, column: Column) -> Kind:
        """What most of the column's cells are, so that one faulty cell does not turn numbers into text."""
        index = self._index(column)
        if index not in self._kinds:
            self._kinds[index] = self._find_kind(index)
        return self._kinds[index]

    def _find_kind(self, index: int) -> Kind:
        cells = self._sample_cells(index)
        if not cells:
            return "empty"
        if 2 * sum(map(is_number, cells)) >= len(cells):
            return "number"
        return "time" if 2 * sum(any(time_parts(cell)) for cell in cells) > len(cells) else "text"

    def time_columns(self) -> list[int]:
        """The column that tells the time, or a date column and a time-of-day column. Empty if there is none."""
        parts = {at: self.time_parts(at) for at in range(len(self.names)) if self.kind(at) == "time"}
        dates = [at for at, (dated, _) in parts.items() if dated]
        clocks = [at for at, (dated, _) in parts.items() if not dated]
        if dates and not parts[dates[0]][1]:
            clocks = clocks or [at for at in range(len(self.names)) if self.is_bare_clock(at)]
            return dates[:1] + clocks[:1]
        named = None if dates else self.find_time(*_TIME_NAMES, "elapsed", "elapsed time")
        day = self.find("date") if clocks and not dates else None
        if day is None and clocks and clocks[0] and not dates and self._holds_day_numbers(clocks[0] - 1):
            day = clocks[0] - 1
        if day is not None and day != clocks[0]:  # written as a number, which must not go unnoticed
            return [day, clocks[0]]
        return dates[:1] or ([named] if named is not None else clocks[:1])

    def time_parts(self, column: Column) -> tuple[bool, bool]:
        """Whether a column holds dates, and whether it holds times of day. Dates that are all at midnight have none."""
        index = self._index(column)
        cells = self._sample_cells(index)
        if self.is_bare_clock(index):
            return False, True
        parts = [time_parts(cell) for cell in cells]
        dated = any(has_date for has_date, _ in parts)
        timed = [cell for cell, (_, has_clock) in zip(cells, parts, strict=True) if has_clock]
        return dated, bool(timed) and not (dated and all(map(_MIDNIGHT.search, timed)))

    def is_bare_clock(self, column: Column) -> bool:
        """Whether a column has times of day with no colons: 18.00.00, or under a name such as `hour`, 1800 or 18."""
        index = self._index(column)
        named = bool(CLOCK_NAME.search(self._name(index)))
        if not len(self) or not (named or self.kind(index) == "time"):
            return False
        cells = [cell for cell in self._text_cells(self._blocks[0], index)[:200].tolist() if cell]

        def all_like(pattern: str) -> bool:
            return bool(cells) and all(re.fullmatch(pattern, cell, re.I) for cell in cells)

        hour = r"([01]?\d|2[0-4])"
        if all_like(rf"{hour}\.[0-5]\d\.[0-5]\d"):  # 13.03.21 is a date too
            no_date = not all_like(r"(?!0+\.)\d+\.(0[1-9]|1[0-2])\.\d+")
            return no_date or (named and "date" not in self._name(index).lower())
        if not named or unit_seconds(self.unit(index)) not in (None, 3600):
            return False
        hours = re.search("hour|hr|stunde|heure|ora|uur", self._name(index), re.I) and all_like(hour)
        return bool(hours) or any(map(all_like, (rf"{hour}[.h][0-5]\d", rf"(?=\d{{4}}){hour}[0-5]\d", r"\d\d? ?[ap]m")))

    def stamps(self, column: Column, *, required: bool = False) -> np.ndarray:
        """As `texts`, in the form that `parse_stamps` takes, so that a date and a time of day can be joined."""
        index = self._index(column)
        cells = self.texts(index, required=required)
        if self.is_bare_clock(index):
            return np.array([with_colons(cell) for cell in cells.tolist()], object)
        if self.time_parts(index) == (True, False):
            return np.array([_MIDNIGHT.sub("", cell) for cell in cells.tolist()], object)
        return cells

    def parse_stamps(self, cells: np.ndarray, column: Column, timezone: str) -> np.ndarray:
        """Epoch seconds for a text in each row. A name such as `Time (UTC)` overrides `timezone`."""
        if zone := _NAMED_ZONE.search(self.unit(column)):
            timezone = f"UTC{zone[1]}{zone[2]:0>2}:{zone[3] or '00'}" if zone[1] else "UTC"
        try:
            return parse_stamps(cells, self._date_order, timezone)
        except CellError as error:
            raise self.error(error.row, f"{quoted(cells[error.row])} {error}") from None

    def texts(self, column: Column, *, required: bool = False) -> np.ndarray:
        """The cells as str objects, stripped. An empty cell is "", or an error if `required`."""
        index = self._index(column)
        cells = np.concatenate([np.empty(0, object)] + [self._text_cells(block, index) for block in self._blocks])
        if required:
            self._require(cells == "", index)
        return cells

    def numbers(self, column: Column, *, required: bool = False, rows: np.ndarray | None = None) -> np.ndarray:
        """The cells as float64, or those in `rows`. A missing one is NaN, or an error if `required`."""
        index = self._index(column)
        absent = self._missing_words
        if rows is not None and len(rows) < len(self):
            cells = self.texts(index)
            absent = absent | {cell.lower() for cell in set(cells.tolist()) - set(cells[rows].tolist())}
        values = self._convert(index, False, lambda cell: np.nan if cell.lower() in absent else None)
        if self.missing_numbers:
            values[np.isin(values, self.missing_numbers)] = np.nan
        if required:
            self._require(np.isnan(values), index)
        return values if rows is None else values[rows]

    def durations(self, column: Column, *, required: bool = False) -> np.ndarray:
        """Seconds, written as m:ss, h:mm:ss, or a number in the unit that the column's name gives."""
        index = self._index(column)
        name = normalize("NFKC", self.unit(index))
        unit_s = unit_seconds(name) or 1.0
        in_hours = unit_s == 3600 or re.search(r"h:mm?(?![m:])", name, re.I)

        def with_colon(cell: str) -> float | None:
            seconds = parse_duration(cell + ":00" if in_hours and cell.count(":") == 1 else cell)
            return None if seconds is None else seconds / unit_s

        values = self._convert(index, required, with_colon)
        if (
            not unit_seconds(name)
            and _UNKNOWN_UNIT.search(name)
            and self.kind(index) == "number"
            and (values < 1e8).any()
        ):
            raise MotewiseError(f"{self.path}: the unit of {quoted(name)} is not known; write s, ms, min, h or m:ss")
        return values / round(1 / unit_s) if unit_s < 1 else values * unit_s

    def times(self, *columns: Column, timezone: str = "UTC", required: bool = True) -> np.ndarray:
        """Epoch seconds from one column, or from a date column and a time column; by default `time_columns()`.

        Dates with no offset are in `timezone`. Plain numbers stay as they are, apart from epoch milliseconds
        and finer. Times of day with no date give seconds since midnight.
        """
        indices = [self._index(column) for column in columns] or self.time_columns()
        if not indices:
            indices = [self.column("time", position=0)]
        if len(indices) == 1 and self.kind(indices[0]) == "number" and indices != self.time_columns()[1:]:
            seconds = self._plain_times(indices[0], required)
            if seconds is not None:
                return seconds
        cells = self.stamps(indices[0])
        for index in indices[1:]:
            cells = cells + " " + self.stamps(index, required=required)
            cells[cells == " "] = ""
        seconds = self.parse_stamps(cells, indices[-1], timezone)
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
        absent = NO_NUMBER | self._missing_words
        for block in self._blocks:
            cells = block.column(index)
            present = cells[cells != ""] if cells.dtype == object else cells[~np.isnan(cells)]
            found += [str(cell) for cell in present[:200] if str(cell).lower() not in absent]
            if len(found) >= 50:
                break
        return found

    def _convert(self, index: int, required: bool, special: Callable[[str], float | None]) -> np.ndarray:
        self._check_mark(index)
        values = np.empty(len(self))
        for start, block in zip(self._starts, self._blocks, strict=False):
            cells = block.column(index)
            if cells.dtype == object:
                cells = self._parse_cells(cells, start, index, special)
            values[start : start + len(cells)] = cells
        if required:
            self._require(np.isnan(values), index)
        return values

    def _check_mark(self, index: int) -> None:
        """One column's 2,3 does not settle another's 1,260: a sheet's columns are formatted one by one."""
        mark, sample = self._decimal or "", self._layout.sample
        if self._is_mark_sure or decimal_mark(row[index] for row in sample if index < len(row)):
            return
        if shows_three_decimals((cell for row in sample for cell in row), mark):
            return
        for start, block in zip(self._starts, self._blocks, strict=False):
            cells = block.column(index)
            if cells.dtype == object or (cells % 1 > 0).any():
                marked = [(row, cell) for row, cell in enumerate(self._text_cells(block, index)) if mark in cell]
                marked = [(row, cell) for row, cell in marked if is_number(cell)]
                if marked and not decimal_mark(cell for _, cell in marked):
                    try:
                        parse_number(marked[0][1], None, None)
                    except CellError as error:
                        raise self.error(start + marked[0][0], str(error), index) from None
                if marked:
                    return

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
        if present.min() > 32874 and present.max() < 55153 and not unit_seconds(self.unit(index)):
            steps = np.diff(np.unique(present))  # as days, the range is the years 1990 to 2050
            if "date" in name or (len(steps) and np.median(steps) < 0.05):
                hint = "format the column as dates and save again, or name it time_s if it holds seconds"
                raise self.error(first, f"looks like a spreadsheet's day number; {hint}", index)
        first_cells = (self._layout.sample or [[]])[0][index : index + 1]
        if median > 1e9 and any(re.search(r"\.\d{1,5}E\+", cell) for cell in first_cells):
            raise self.error(0, "was rounded by a spreadsheet; export it again with every digit", index)
        return values / (1e9 if median > 1e17 else 1e6 if median > 1e14 else 1e3 if median > 1e11 else 1)
