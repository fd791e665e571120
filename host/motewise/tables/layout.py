"""Splits text into rows, and finds a table's separator, header and first row of data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from motewise.tables.numbers import MISSING, CellError, is_number
from motewise.tables.times import time_parts

SPACES = " "  # as a separator: any run of spaces and tabs
MAX_COLUMNS = 2000
_SAMPLE_ROWS = 60
_UNIT = re.compile(
    r"[\[(].*[\])]|\w+/\w+|[lg]p[smh]|m[3³]|gal|m?s|sec(ond)?s?|min|[ck]?m|m?l|k?g"
    r"|dbm?|°?[cf]|%|lux|ppm|m?v|utc|-|",
    re.I,
)

Row = list[str]


@dataclass
class Layout:
    separator: str
    header: Row | None
    first_line: int  # of the data, counted from 1
    sample: list[Row]  # the first rows of data
    units: Row = field(default_factory=list)  # a row of units under the header, or empty


def split_rows(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, Row]]:
    """Each row that is not empty, with its line number. Cells are stripped, and empty ones at the end dropped."""
    if separator == SPACES:
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            while row and not row[-1]:
                row.pop()
            if cells and cells[-1].endswith("\n") and text.count('"') % 2:
                raise csv.Error
            if len(row) > MAX_COLUMNS:
                raise CellError(f"more than {MAX_COLUMNS} columns; remove some, or check the line breaks", line)
            if row:
                yield line, row
            line = first_line + reader.line_num
    except csv.Error:
        raise CellError("a quotation mark is never closed, or a cell is far too long; correct it", line) from None


def is_comment(row: Row) -> bool:
    """A comment, or the frequency range that Audacity writes under a label."""
    first = row[0]
    return first == "\\" or (first[:1] == "#" and (len(row) == 1 or first[1:2] in ("", " ")))


def is_value(cell: str) -> bool:
    return is_number(cell) or any(time_parts(cell))


def find_layout(text: str, separator: str | None, header: bool | None) -> Layout:
    """`text` is the start of the file."""
    hint = re.match(r'"?sep=(.)"?\n', text)  # Excel's own
    if hint:
        text, separator = text[hint.end() - 1 :], hint[1]
    separator = separator or _find_separator(text)
    rows = list(islice(split_rows(text, separator), _SAMPLE_ROWS))
    content = [(line, row) for line, row in rows if not is_comment(row)]
    if not content:
        return Layout(separator, None, text.count("\n") + 1, [])
    width, value_columns = _shape([row for _, row in content])

    def values_in(row: Row) -> list[bool]:
        return [is_value(row[at]) for at in value_columns if at < len(row) and row[at].lower() not in MISSING]

    def is_data(row: Row) -> bool:
        return len(row) >= width and bool(values_in(row)) and all(values_in(row))

    def is_header(row: Row) -> bool:
        words = sum(bool(cell) and not is_value(cell) and not cell[0].isdigit() for cell in row)
        # Sensors may have whole numbers for names.
        named = all((cell.isdecimal() and len(cell) < 5 and width > 2) or not is_value(cell) for cell in row)
        named = named and not row[0].endswith(":")  # such as `Source: meter`
        return (
            len(row) >= width
            and named
            and words >= min(2, width - 1 or 1)
            and not (value_columns and all(values_in(row)))
        )

    top = next((at for at, (_, row) in enumerate(content) if is_data(row)), len(content))
    above = [(line, _join_units(row, separator)) for line, row in content[:top]]
    candidates = [(line, row) for line, row in above if is_header(row) and any(row[1:] or row)]
    if not value_columns:
        candidates = candidates[:1]
    if header and not candidates:
        candidates = content[top : top + 1]
    units: Row = []
    if header is False or not candidates:
        # A title has no values, or a single cell. Anything else is data, even if it is faulty.
        first = next((line for line, row in content if any(values_in(row)) and len(row) >= min(2, width)), 1)
        names = None if header is False else _comment_header(rows, first, width)
    else:
        # A title fits the data's width less well than the header does, or stands above it.
        first, names = min(reversed(candidates), key=lambda item: _header_rank(item[1], width, separator))
        first += 1 + sum(cell.count("\n") for cell in names)
        under = next((row for line, row in content if line == first), [])
        if under and _is_units(under) and any(under[at] for at in value_columns if at < len(under)):
            first, units = first + 1, under
    return Layout(separator, names, first, [row for line, row in content if line >= first], units)


def _shape(rows: list[Row]) -> tuple[int, list[int]]:
    """The usual width of a row of data, and the columns that hold numbers or times."""
    data = [row for row in rows if any(map(is_value, row))] or rows
    data = [row for row in data if len(row) > 1] or data
    widths = Counter(map(len, data))
    width = max(widths, key=lambda each: (widths[each], each))
    columns = [[row[at] for row in data if at < len(row) and row[at].lower() not in MISSING] for at in range(width)]
    return width, [at for at, cells in enumerate(columns) if cells and 2 * sum(map(is_value, cells)) >= len(cells)]


def _is_units(row: Row) -> bool:
    """Whether a row could give the units of the header above it."""
    return all(_UNIT.fullmatch(cell) for cell in row) or (not row[0] and not any(map(is_value, row)))


def _header_rank(row: Row, width: int, separator: str) -> tuple[bool, bool, int]:
    excess = len(row) - width if separator == SPACES else -sum(map(bool, row))
    return all(map(_UNIT.fullmatch, row)), any(map(is_value, row)), excess


def _join_units(row: Row, separator: str) -> Row:
    """Between spaces, `flow (mL/s)` is still one name."""
    joined: Row = []
    for cell in row:
        if separator == SPACES and joined and cell.startswith(("(", "[")):
            joined[-1] += " " + cell
        else:
            joined.append(cell)
    return joined


def _comment_header(rows: list[tuple[int, Row]], first_line: int, width: int) -> Row | None:
    """numpy and gnuplot write the header as a comment just above the data."""
    for line, row in rows:
        if line == first_line - 1 and row[0].startswith("#"):
            names = [name for name in [row[0].lstrip("# "), *row[1:]] if name]
            if len(names) == width > 1 and not any(map(is_value, names)) and not names[0].endswith(":"):
                return names
    return None


def _find_separator(text: str) -> str:
    lines = [line for line in text.split("\n", 300)[:300] if line.strip(" \t,;") and not line.startswith("# ")]
    lines = ([line for line in lines if re.search(r"\d", line)] or lines)[:_SAMPLE_ROWS]
    bare = [re.sub(r'"[^"]*"', "q", line[:2000]).strip(" ") for line in lines]

    def split_count(mark: str) -> int:
        return sum(mark in line for line in bare)

    def value_share(pattern: str) -> float:
        cells = [cell.strip() for line in bare for cell in re.split(pattern, line)]
        return sum(map(is_value, cells)) / max(1, sum(map(bool, cells)))

    mark = max("\t;|", key=split_count)
    if 2 * split_count(mark) >= max(1, len(bare), split_count(",") + 1):
        # Logs that were edited by hand mix tabs and spaces between the same columns.
        spaced = [line for line in bare if "\t" not in line and len(line.split()) > 1 and is_value(line.split()[0])]
        return SPACES if mark == "\t" and spaced else mark
    # Between spaces, a comma can only be part of a number.
    with_commas = [line for line in bare if not all(is_value(word) for word in line.split() if "," in word)]
    if 2 * len(with_commas) >= len(bare):
        return ","
    if all(is_value(line) for line in bare[1:]) and any(":" in line for line in bare):
        return ","  # one column of dates with times
    return SPACES if value_share(r"\s+") > value_share(",") else ","
