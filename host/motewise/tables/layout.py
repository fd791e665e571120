"""Finds a table's header and its rows of data, among titles, units and totals."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from motewise.tables.numbers import NO_NUMBER
from motewise.tables.rows import (
    SAMPLE_ROWS,
    SPACES,
    SUMMARY,
    Row,
    find_separator,
    is_comment,
    is_setting,
    is_value,
    likely_data,
    split_rows,
)
from motewise.tables.times import CLOCK_NAME, CLOCK_RANGE, time_parts

_UNIT = re.compile(
    r"[\[(].*[\])]|\w+/\w+|[lg]p[smh]|m[3³]|gal|m?s|sec(ond)?s?|min(utes)?|h|[ck]?m|m?l|k?g"
    r"|dbm?|°?[cf]|%|lux|ppm|m?v|utc|hz|cfs|pulses|lit(re|er)s|gallons|hh:mm(:ss)?|-|",
    re.I,
)
_SPACED_NAME = re.compile(r"(?<![^\s])((?:start|end|begin|stop) (?:time|date))(?![^\s])", re.I)
_SPACED_STAMP = re.compile(r"(?<![^\s])((?:\d+[-/.]\w+[-/.]\d+ +)?\d\d?:[\d:.]+(?: [AP]M)?)(?![^\s])")


@dataclass
class Layout:
    separator: str
    header: Row | None
    first_line: int  # of the data, counted from 1
    sample: list[Row]  # the first rows of data
    units: Row = field(default_factory=list)  # a row of units under the header, or empty
    names: Row = field(default_factory=list)  # the header, joined with any rows that group or continue it
    titles: list[str] = field(default_factory=list)  # the lines above the header
    value_columns: list[int] = field(default_factory=list)
    padded: bool = False  # columns are lined up with runs of tabs
    splits_stamps: bool = False  # spaces part dates from their times, and the header has one name for both

    def is_summary(self, row: Row) -> bool:
        """A row that adds up others, and says so where a time or a number belongs."""
        for at in self.value_columns[:2] if self.header else ():
            if at < len(row) and not row[at][-1:].isdigit() and SUMMARY.fullmatch(row[at][:200]):
                return True
        return False


def find_layout(text: str, separator: str | None, header: bool | None) -> Layout:
    """`text` is the start of the file."""
    hint = re.match(r'"?sep=(.)"?\n', text)  # Excel's own
    if hint:
        text, separator = text[hint.end() - 1 :], hint[1]
    separator = separator or find_separator(text)
    rows = list(islice(split_rows(text, separator), SAMPLE_ROWS))
    layout = _layout_of(rows, separator, header)
    if separator == "\t" and len({tuple(map(bool, row)) for row in [layout.header or [], *layout.sample]}) > 1:
        packed = _layout_of([(line, list(filter(None, row))) for line, row in rows], separator, header)
        widths = {len(row) for row in packed.sample if any(map(is_value, row))}
        if packed.header and widths == {len(packed.header)} and any("" in row for row in layout.sample):
            layout, layout.padded = packed, True
    if not layout.first_line:
        layout.first_line = text.count("\n") + 1
    above = text.split("\n", layout.first_line - 1)[: layout.first_line - 1]
    last_title = next((line for line, row in rows if layout.header and row[:1] == layout.header[:1]), layout.first_line)
    layout.titles = [line.strip(" \t,;") for line in above[: last_title - 1] if line.strip(" \t,;")]
    return layout


def _splits_stamps(names: Row, row: Row) -> bool:
    for at, cell in enumerate(row[1:], 1):
        if time_parts(cell) == (False, True) and time_parts(row[at - 1]) == (True, False):
            pair = " ".join(names[at - 1 : at + 1])
            own_name = CLOCK_NAME.search("".join(names[at : at + 1])) and not _SPACED_NAME.fullmatch(pair)
            return not own_name and bool(re.search("time|date", pair, re.I)) and not any(map(is_value, names))
    return False


def quote_stamps(text: str) -> str:
    return _SPACED_STAMP.sub(r'"\1"', _SPACED_NAME.sub(r'"\1"', text))


def without_footer(text: str, layout: Layout) -> str:
    """Reports end with totals, and with remarks such as `Length: 245`."""
    lines = text[-20_000:].split("\n")
    end = len(text)
    for line in reversed(lines[1:] if layout.header else []):
        cells = [cell.strip(' "') for cell in line.split(layout.separator) if cell.strip(' \t"')]
        remark = 0 in layout.value_columns and is_setting(line)
        total = cells and re.fullmatch(r"(grand )?(totals?|sum):?", cells[0], re.I)
        if cells and not remark and not total:
            break
        end -= len(line) + 1
    return text[: end + 1]


def _layout_of(rows: list[tuple[int, Row]], separator: str, header: bool | None) -> Layout:
    content = [(line, row) for line, row in rows if not is_comment(row)]
    if not content:
        return Layout(separator, None, 0, [])
    likely = likely_data([separator.join(row) for _, row in content])
    width, value_columns = _shape([content[at][1] for at in likely] or [row for _, row in content])

    def values_in(row: Row) -> list[bool]:
        return [_is_datum(row[at]) for at in value_columns if at < len(row) and row[at].lower() not in NO_NUMBER]

    def is_data(row: Row) -> bool:
        setting = row[0].endswith(":") and 0 not in value_columns
        return len(row) >= width and bool(values_in(row)) and all(values_in(row)) and not setting

    def is_header(row: Row) -> bool:
        words = sum(bool(cell) and not is_value(cell) and not cell[0].isdigit() for cell in row)
        words += any(map(CLOCK_NAME.fullmatch, row))  # a counter's channels may be named like 77-1000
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
    full_names: Row = []
    if header is False or not candidates:
        # A title has no values, or a single cell. Anything else is data, even if it is faulty.
        first = next((line for line, row in content if any(values_in(row)) and len(row) >= min(2, width)), 1)
        names = None if header is False else _comment_header(rows, first, width)
    else:
        # A title fits the data's width less well than the header does, or stands above it.
        first, names = min(reversed(candidates), key=lambda item: _header_rank(item[1], width, separator))
        groups = [row for line, row in content if first - 3 <= line < first and separator != SPACES]
        first += 1 + sum(cell.count("\n") for cell in names)
        under = next((row for line, row in content if line == first), [])
        if under and _is_units(under) and any(under[at] for at in value_columns if at < len(under)):
            first, units = first + 1, under
        elif under and _repeats(names) and (len(under) < width if separator == SPACES else not under[0]):
            first += 1  # the header goes on, as `Cls` over `1`
            if separator != SPACES:
                full_names = [" ".join(pair).strip() for pair in zip_longest(names, under, fillvalue="")]
        full_names = full_names or _grouped(names, groups)
    layout = Layout(separator, names, first, [], units, full_names or names or [], value_columns=value_columns)
    layout.sample = [row for line, row in content if line >= first and not layout.is_summary(row)]
    if separator == SPACES and 0 < top < len(content):
        layout.splits_stamps = _splits_stamps(content[top - 1][1], content[top][1])
    return layout


def _repeats(names: Row) -> bool:
    return len(set(filter(None, names))) < sum(map(bool, names))


def _grouped(names: Row, above: list[Row]) -> Row:
    """Where names repeat, each takes the heading that spans it, as `Car` under `Northbound`."""
    for headings in reversed(above):
        if not _repeats(names):
            break
        spanning, joined = "", []
        for at, (heading, name) in enumerate(zip_longest(headings, names, fillvalue="")):
            spanning = heading or spanning
            if name and names.count(name) > 1:
                joined.append(f"{spanning} {name}".strip())
            else:
                joined.append(name or heading)
                spanning = spanning if at else ""
        names = joined
    return names


def _shape(rows: list[Row]) -> tuple[int, list[int]]:
    """The usual width of a row of data, and the columns that hold numbers or times."""
    rows = [row for row in rows if not SUMMARY.fullmatch(next(filter(None, row))[:200])] or rows
    data = [row for row in rows if any(map(is_value, row))] or rows
    data = [row for row in data if len(row) > 1] or data
    widths = Counter(map(len, data))
    width = max(widths, key=lambda each: (widths[each], each))
    columns = [[row[at] for row in data if at < len(row) and row[at].lower() not in NO_NUMBER] for at in range(width)]
    return width, [at for at, cells in enumerate(columns) if cells and 2 * sum(map(_is_datum, cells)) >= len(cells)]


def _is_datum(cell: str) -> bool:
    return is_value(cell) or bool(CLOCK_RANGE.fullmatch(cell[:100]))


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
