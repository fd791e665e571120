"""The report as a workbook: a sheet of tables for each site, and then the data of the CSV files."""

import itertools
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter

from motewise._common.kinds import WORKBOOK_COMMENT
from motewise.report.clock import DAY_MS, HOUR_MS
from motewise.report.contents import Contents, overview_table
from motewise.report.sheets import EXACT_TIME, TEXT, TIME, Sheet
from motewise.report.summary import period_text
from motewise.report.survey import Survey
from motewise.report.tables import Cell, Table

MAX_SHEET_ROWS = 1 << 20
_SERIAL_OF_1970 = 25569  # a spreadsheet's dates are days since 30 December 1899
_TIME_FORMATS = {TIME: "yyyy-mm-dd hh:mm", EXACT_TIME: "yyyy-mm-dd hh:mm:ss.0"}
_HEADER = {"bold": True, "bottom": 1}
_STYLES: dict[str, dict[str, Any]] = {
    "total": {"bold": True},
    "partial": {"bg_color": "#fdf7e6"},
    "missing": {"bg_color": "#f1f3f5"},
    "unreliable": {"bg_color": "#fbe3e9"},
    "excluded": {"font_strikeout": True},
    "bad": {"font_color": "#b02a4c"},
}


def write_workbook(path: Path, contents: Sequence[Contents], sheets: Sequence[Sheet], remark: str) -> None:
    with tempfile.TemporaryDirectory(prefix="motewise-") as folder, path.open("wb") as file:
        book = _Book(xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}))
        if len(contents) > 1:
            book.add_tables("All sites", ["All sites", remark], [overview_table([each.survey for each in contents])])
        for number, each in enumerate(contents, 1):
            survey = each.survey
            name = re.sub(r"[^\w ,.-]", "_", f"{number} {survey.title}")  # the number keeps names apart
            book.add_tables(name[:31], [survey.title, period_text(survey), remark, *each.warnings], each.all_tables())
        for sheet in sheets:
            book.add_data(sheet)
        book.workbook.close()
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = WORKBOOK_COMMENT


class _Book:
    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self._formats: dict[str, Any] = {}

    def _format(self, **properties: Any) -> Any:
        if (key := repr(properties)) not in self._formats:
            self._formats[key] = self.workbook.add_format(properties)
        return self._formats[key]

    def add_tables(self, name: str, heading: Sequence[str], tables: Sequence[Table]) -> None:
        sheet = self.workbook.add_worksheet(name)
        sheet.set_column(0, 0, 36)
        sheet.set_column(1, 24, 21)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        rows = itertools.count()
        for text in filter(None, heading):
            row = next(rows)
            _write_text(sheet, row, 0, text, None if row else self._format(bold=True, font_size=16))
        for table in tables:
            next(rows)
            title = f"{table.title} ({table.remark})" if table.remark else table.title
            _write_text(sheet, next(rows), 0, title, self._format(bold=True, font_size=12, font_color="#22577a"))
            self._write_cells(sheet, next(rows), table.header, _HEADER)
            for each in table.rows:
                self._write_cells(sheet, next(rows), each.cells, _STYLES.get(each.state, {}))
            if table.note:
                _write_text(sheet, next(rows), 0, table.note, self._format(italic=True))

    def _write_cells(self, sheet: Any, row: int, cells: Sequence[Cell], style: dict[str, Any]) -> None:
        for column, cell in enumerate(cells):
            states = cell.state.split()
            own = {name: value for state in states for name, value in _STYLES.get(state, {}).items()}
            align = "left" if not column or "text" in states else "right"
            indent = int("text" in states)
            form = self._format(**style | own, align=align, indent=indent, num_format=cell.number_format)
            if cell.value is None:
                _write_text(sheet, row, column, cell.text, form)
            elif isinstance(cell.value, date | time):
                sheet.write_datetime(row, column, cell.value, form)
            else:
                sheet.write_number(row, column, cell.value, form)

    def add_data(self, data: Sheet) -> None:
        """Times are on the site's clock, so a further column tells a repeated hour apart."""
        titles = [*data.forms, "utc_offset_h"]
        formats = [self._format(num_format=_TIME_FORMATS.get(form, "General")) for form in (*data.forms.values(), "")]
        rows = (row for survey, columns in data.chunks for row in _rows(survey, columns, data.forms))
        for number in itertools.count(1):
            sheet = self.workbook.add_worksheet(data.title + f" {number}" * (number > 1))
            sheet.freeze_panes(1, 0)
            for column, title in enumerate(titles):
                wide = data.forms.get(title) in (TIME, EXACT_TIME) or title in ("site", "cause")
                sheet.set_column(column, column, 21 if wide else max(13, min(len(title) + 4, 30)))
                _write_text(sheet, 0, column, title, self._format(**_HEADER))
            row = 0
            for row, values in enumerate(itertools.islice(rows, MAX_SHEET_ROWS - 1), 1):
                for column, value in enumerate(values):
                    if isinstance(value, str):
                        _write_text(sheet, row, column, value, None)
                    elif value == value:
                        sheet.write_number(row, column, value, formats[column])
            sheet.autofilter(0, 0, row, len(titles) - 1)
            if row < MAX_SHEET_ROWS - 1:
                return


def _rows(survey: Survey, columns: dict[str, np.ndarray], forms: dict[str, str]) -> Iterator[tuple[Any, ...]]:
    empty = np.full(len(columns["site"]), np.nan)
    cells, offsets_h = [], []
    for name, form in forms.items():
        values = columns.get(name, empty)
        if name in columns and form in _TIME_FORMATS:
            local_ms = survey.clock.local_ms(values)
            offsets_h.append((local_ms - values) / HOUR_MS)
            values = local_ms / DAY_MS + _SERIAL_OF_1970
        elif name in columns and form != TEXT and form.endswith("f"):
            values = np.array([float(format(value, form)) for value in values.tolist()])  # as the CSV rounds it
        cells.append(values.tolist())
    return zip(*cells, [*offsets_h, empty][0].tolist(), strict=True)


def _write_text(sheet: Any, row: int, column: int, text: str, form: Any) -> None:
    """Never a formula, a link or a number."""
    if text.startswith("<r>"):  # XlsxWriter would take it for the XML of formatted text
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *[form] * bool(form))
    elif text:
        sheet.write_string(row, column, text, form)
    elif form:
        sheet.write_blank(row, column, None, form)
