"""Splits text into rows, finds their separator, and tells data from the remarks around it."""

import csv
import io
import re
from collections.abc import Iterator

from motewise.tables.numbers import CellError, is_number
from motewise.tables.times import STAMP, time_parts

SPACES = " "  # as a separator: any run of spaces and tabs
MAX_COLUMNS = 2000
SAMPLE_ROWS = 150
_RULE = re.compile(r"[-=_*+:|─═` ]*([-=_*─═`])\1\1[-=_*+:|─═` ]*")
_SETTING = re.compile(r'\s*"?[^\W\d][^,;\t:"]{0,40}:(["\s,;]|$)')  # such as `Site: Mill Lane`
SUMMARY = re.compile(
    r"([\w/-]+ ){0,3}(sub-? ?)?(totals?|sum|summe|gesamt|totaal|totale|average|mean|peak( hour)?)( .*|:)?", re.I
)

Row = list[str]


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
    """A comment, a rule of dashes, or the frequency range that Audacity writes under a label."""
    first = row[0]
    if first[:1] in "-=_*+:|─═`" and len(line := " ".join(row)) < 5000 and not line.strip("-=_*+:|─═` "):
        return bool(_RULE.match(line))
    return first == "\\" or (first[:1] == "#" and (len(row) == 1 or first[1:2] in ("", " ")))


def is_value(cell: str) -> bool:
    return is_number(cell) or any(time_parts(cell))


def is_setting(line: str) -> bool:
    return bool(_SETTING.match(line))


def likely_data(lines: list[str]) -> list[int]:
    """Which lines to judge a table's shape by. A report's preamble can be longer than its table."""
    numbered = [at for at, line in enumerate(lines) if re.search(r"\d", line)]
    numbered = [at for at in numbered if not is_setting(lines[at])] or numbered
    stamped = [at for at in numbered if STAMP.search(lines[at][:2000])]
    last = numbered[-5:]
    return stamped if len(stamped) > 1 and 3 * len(set(last) & set(stamped)) > 2 * len(last) else numbered


def find_separator(text: str) -> str:
    lines = [line for line in text.split("\n", 300)[:300] if line.strip(" \t,;") and not line.startswith("# ")]
    lines = ([lines[at] for at in likely_data(lines)] or lines)[:SAMPLE_ROWS]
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
    if all(is_value(line) for line in bare[1:] or bare) and any(":" in line for line in bare):
        return ","  # one column of dates with times
    return SPACES if value_share(r"\s+") > value_share(",") else ","
