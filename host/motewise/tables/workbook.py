"""A workbook's sheet as comma-separated text, with a line for each row."""

import csv
import io
from datetime import date, datetime, time, timedelta
from pathlib import Path

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_WORKBOOK_MB = 50
_FIRST_YEAR = 1905  # a time of day is stored as a date at the start of the calendar


def read_sheet(path: Path, sheet: str | None) -> str:
    """The sheet named, or else the only visible one that holds a table."""
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    if not path.is_file():
        raise MotewiseError(f"{path}: no such file; check the name")
    if path.stat().st_size > MAX_WORKBOOK_MB * 1_000_000:
        raise MotewiseError(f"{path} is larger than the limit of {MAX_WORKBOOK_MB} MB; save it as 'CSV UTF-8'")
    try:
        with load_workbook(path) as book:
            if sheet is None:
                names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            elif not (names := [name for name in book.sheet_names if fold(name) == fold(sheet)][:1]):
                raise MotewiseError(f"{path} has no sheet {quoted(sheet)}; {suggestion(sheet, book.sheet_names)}")
            found = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            sheets = {each.name: each.to_python(False, preserve_errors=True) for each in found}
    except CalamineError as error:
        raise MotewiseError(f"{path} cannot be read as a workbook ({error}); save it again, or as CSV") from None
    filled = [name for name in names if sheets[name]]
    tables = [name for name in filled if any(_count_values(row) > 1 for row in sheets[name])] or filled
    if len(tables) > 1:
        choices = ", ".join(map(quoted, tables[:20]))
        raise MotewiseError(f"{path} has the sheets {choices}; choose with --sheet, or save one alone")
    text = io.StringIO()
    rows = sheets[tables[0]] if tables else []
    timed = {at for row in rows for at, cell in enumerate(row) if isinstance(cell, datetime)}
    margin = next((at for at, cells in enumerate(zip(*rows, strict=True)) if any(cell != "" for cell in cells)), 0)
    csv.writer(text, lineterminator="\n").writerows(
        [_text(row[at], at in timed) for at in range(margin, len(row))] for row in rows
    )
    return text.getvalue()


def _count_values(row: list) -> int:
    return sum(not isinstance(cell, str) or cell[:1].isdigit() for cell in row)


def _text(cell: object, timed: bool) -> str:
    if isinstance(cell, float):
        text = f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"
        return text + "0" * (text[-4:-3] == ".")  # 1.2340 cannot be taken for 1234
    if isinstance(cell, datetime):
        return str(cell.time() if cell.year < _FIRST_YEAR else cell)
    if isinstance(cell, date):  # in a column of moments, midnight comes as a date
        return "24:00:00" if cell.year < _FIRST_YEAR else f"{datetime.combine(cell, time()) if timed else cell}"
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return " ".join(str(getattr(cell, "value", cell)).split())  # an error such as #N/A has its text in `value`
