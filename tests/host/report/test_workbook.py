"""The workbook, as another library reads it."""

from datetime import datetime, time, timedelta

import openpyxl
import pytest

from motewise.errors import MotewiseError
from motewise.report import Options, build_report, workbook
from tests.host.report.logs import ODD, autumn, read_csv

SITE = ODD._replace(client="=HYPERLINK(1)", job="0014", notes="<r><t>https://example.org</t></r>")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return build_report(autumn(tmp_path_factory.mktemp("log") / "count.db", SITE), Options(speed_limit=50))


def test_it_has_the_csv_data_as_dates_and_numbers_and_names_stay_text(report, tmp_path):
    book = openpyxl.load_workbook(report.write(tmp_path / "r.xlsx")[0])
    assert not [cell for sheet in book for row in sheet for cell in row if cell.data_type == "f" or cell.hyperlink]
    for sheet, path in zip(book.worksheets[1:], report.write(tmp_path)[1:], strict=True):
        for cells, row in zip(list(sheet.values)[1:], read_csv(path), strict=True):
            for value, (name, text) in zip(cells, row.items(), strict=False):
                if not text:
                    assert value is None
                elif name in ("start", "end", "time"):
                    when = datetime.fromisoformat(text)
                    assert abs(value - when.replace(tzinfo=None)) <= timedelta(milliseconds=1)
                    assert name == "end" or cells[-1] == when.utcoffset() / timedelta(hours=1)
                elif name in ("site", "direction", "status", "class", "cause"):
                    assert value == text.removeprefix("'")
                else:
                    assert value == float(text)
    rows = {row[0]: row[1:] for row in reversed(list(book.worksheets[0].values))}  # the first of each label
    assert [rows[title][0] for title in ("Client", "Job", "Notes")] == [SITE.client, SITE.job, SITE.notes]
    survey = report.surveys[0]
    assert rows["Vehicles"][0] == survey.total and rows[datetime(2027, 10, 31)][3] == survey.days.totals[1]
    twice = [row for row in read_csv(tmp_path / "report-hourly.csv") if row["start"].startswith("2027-10-31T01")]
    assert rows[time(1)][1] == sum(int(row["total"]) for row in twice) and "Unreliable: too few nodes" in rows


def test_a_full_sheet_goes_on_in_another(report, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 2000)
    book = openpyxl.load_workbook(report.write(tmp_path / "r.xlsx")[0], read_only=True)
    assert book["Vehicles"].max_row + book["Vehicles 2"].max_row - 2 == sum(each.total for each in report.surveys)


def test_it_replaces_only_a_report_that_nobody_has_edited(report, tmp_path):
    for _ in range(2):
        (path,) = report.write(tmp_path / "r.xlsx", passes=False)
    openpyxl.Workbook().save(path)
    with pytest.raises(MotewiseError, match="would be lost"):
        report.write(path)
