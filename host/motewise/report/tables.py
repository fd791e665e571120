"""Tables for people to read. The page shows a cell's text, and the workbook its value."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import NamedTuple

from motewise.report.clock import Clock
from motewise.sensors import Section

NOTHING = "–"
AT_LEAST = "≥\u202f"
FEW = "*"
_MOMENT_FORMAT = "ddd d mmm yyyy hh:mm"


class Cell(NamedTuple):
    text: str
    value: float | date | datetime | time | None = None  # None: the text is all there is
    number_format: str = "General"  # a spreadsheet's
    state: str = ""  # partial, missing, unreliable, excluded or bad; "text" is prose, which may wrap


class Row(NamedTuple):
    cells: Sequence[Cell]  # the first is the row's label
    state: str = ""  # as a cell's, or "total"


@dataclass
class Table:
    title: str
    header: Sequence[Cell]
    rows: Sequence[Row]
    remark: str = ""  # beside the title
    note: str = ""  # under the table


def names(*texts: str) -> list[Cell]:
    return list(map(Cell, texts))


def prose(text: str, bad: bool = False) -> Cell:
    return Cell(text, state="text bad" if bad else "text")


def number(value: float | None, places: int = 0, state: str = "", sign: str = "") -> Cell:
    """None and NaN are not known. `sign` is "+" for a difference."""
    if value is None or value != value:
        return Cell(NOTHING, state=state)
    digits = "#,##0" + "." * bool(places) + "0" * places
    return Cell(f"{value:{sign},.{places}f}", float(value), f"+{digits};-{digits};0" if sign else digits, state)


def count(value: float, at_least: bool = False, unreliable: bool = False) -> Cell:
    cell = number(value, state="unreliable" if unreliable else "partial" if at_least else "")
    if at_least and cell.value is not None:
        return cell._replace(text=AT_LEAST + cell.text, number_format='"≥ "#,##0')
    return cell


def share(value: float | None, places: int = 1, sign: str = "") -> Cell:
    if value is None or value != value:
        return Cell(NOTHING)
    digits = "0" + "." * bool(places) + "0" * places + "%"
    return Cell(f"{value:{sign}.{places}%}", float(value), f"+{digits};-{digits};0%" if sign else digits)


def starred(cell: Cell, few: bool) -> Cell:
    """Marks a figure that rests on few vehicles."""
    if not few or cell.value is None:
        return cell
    return cell._replace(text=cell.text + FEW, number_format=f'{cell.number_format}"{FEW}"')


def coverage(observed_share: float, unbroken: bool) -> Cell:
    """Never rounded up to all, nor down to none."""
    tenths = 1000 if unbroken else min(999, int(1000 * observed_share + 1e-9))
    text = f"{tenths / 10:.1f}%" if 990 <= tenths < 1000 else f"{tenths // 10}%"
    return Cell("<1%" if tenths < 10 and observed_share > 0 else text, tenths / 1000, "0.0%")


def day(clock: Clock, time_ms: int, year: bool = False) -> Cell:
    return Cell(clock.day(time_ms, year), clock.at(time_ms).date() if clock.dated else None, "ddd d mmm yyyy")


def time_of_day(clock: Clock, time_ms: int) -> Cell:
    return Cell(clock.time(time_ms), clock.at(time_ms).time() if clock.dated else None, "hh:mm")


def moment(clock: Clock, time_ms: int, seconds: bool = False) -> Cell:
    if not clock.dated:
        return Cell(clock.time(time_ms, seconds))
    text = f"{clock.day(time_ms, year=False)}, {clock.time(time_ms, seconds)}"
    return Cell(text, clock.at(time_ms).replace(tzinfo=None), _MOMENT_FORMAT + ":ss" * seconds)


def sensor_table(section: Section) -> Table:
    def cell(value: str | float | datetime | None, places: int) -> Cell:
        if isinstance(value, datetime):
            return Cell(f"{value:%a} {value.day} {value:%b, %H:%M}", value.replace(tzinfo=None), _MOMENT_FORMAT)
        return Cell(value) if isinstance(value, str) else number(value, places)

    rows = [Row(list(map(cell, row, section.columns.values()))) for row in section.rows]
    return Table(section.title, names(*section.columns), rows, note=section.note)


def hour(of_day: int, minute: int = 0) -> Cell:
    return Cell(f"{of_day:02}:{minute:02}", time(of_day, minute), "hh:mm")
