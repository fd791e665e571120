"""The period that is reported, and what the headline figures say of themselves."""

import shutil
from datetime import date, datetime

import pytest

from motewise.errors import MotewiseError
from motewise.log import Coverage, NodeInfo, Pass, open_log
from motewise.report import Before, Options, build_report
from motewise.report.contents import contents
from tests.host.report.logs import DAY, HOUR, MINUTE, SITE, ms, read_csv, traffic, write

MONDAY = ms("2027-03-01T00:00Z")
UP = (1, 2)


def tables(log, **options):
    return contents(build_report(log, Options(**options)).surveys)[0]


def days(path, count, faults=(), site=SITE, first=0, step=10 * MINUTE):
    """A vehicle every `step`, and one a minute more from 08:00 to 09:00 on weekdays. A fault hides those in it."""
    start, end = MONDAY + first * DAY, MONDAY + (first + count) * DAY
    edges = [start, *(edge for fault in faults for edge in fault[:2]), end]
    records = [Coverage(a, a, b, UP) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    records += [Coverage.of(a, (a, b, UP, cause)) for a, b, cause in faults if cause]
    rush = [t for t in range(start + 30_000, end, MINUTE) if t % DAY // HOUR == 8 and (t - MONDAY) // DAY % 7 < 5]
    times = [t for t in (*range(start, end, step), *rush) if not any(a <= t < b for a, b, _ in faults)]
    return write(path, site, records + [Pass(t, t, "light", 1, 40.0) for t in times], path.name)


def test_the_period_asked_for_is_the_period_reported(cli, tmp_path):
    log = days(tmp_path / "a.db", 2, [(MONDAY + 6 * HOUR, MONDAY + 12 * HOUR, None)])
    other = days(tmp_path / "b.db", 1, site=SITE._replace(name="Abbey Road"), first=20)
    said = cli("report", log, other, "--from", "2027-03-01 09:00", "--to", "2027-03-03", cwd=tmp_path).stdout
    assert "36 h observed (57%)" in said and "Abbey Road: not observed." in said
    rows = read_csv(tmp_path / "report-hourly.csv")
    assert len(rows) == 2 * 2 * 63 and {row["total"] for row in rows if row["site"] == "Abbey Road"} == {""}
    absent, survey = build_report([log, other], Options(datetime(2027, 3, 1, 9), date(2027, 3, 3))).surveys
    assert survey.outages == [(MONDAY + 9 * HOUR, MONDAY + 12 * HOUR), (MONDAY + 2 * DAY, MONDAY + 3 * DAY)]
    assert absent.outages == [(MONDAY + 9 * HOUR, MONDAY + 3 * DAY)]
    assert "Nothing was observed" in build_report(log, Options(start=date(2027, 6, 1))).html()


def test_a_gap_of_seconds_moves_no_peak_and_removes_no_average(tmp_path):
    gap = MONDAY + 8 * HOUR + 20 * MINUTE + 5000
    found = tables(days(tmp_path / "a.db", 1, [(gap, gap + 5000, None)]))
    morning = [cell.text for cell in found.peaks.rows[0].cells]
    assert morning[:3] == ["Weekday morning", "Mon 1 Mar, 08:00", "≥\u202f66"] and morning[-1] == "5 s not observed"
    five, seven = found.key_figures[1:3]
    assert (five.cell.text, five.caveats) == ("204", ["without Tue, Wed, Thu, Fri"])
    assert (seven.cell.value, seven.caveats) == (None, ["no weekend day was counted"])


def test_a_missing_average_has_its_reason(tmp_path):
    five = tables(days(tmp_path / "a.db", 1, [(MONDAY + 3 * HOUR, MONDAY + 200 * MINUTE, None)])).key_figures[1]
    assert (five.cell.value, five.caveats) == (None, ["no weekday has 03:00–03:30 fully observed"])


def test_queues_are_said_beside_the_weekday_figures_and_not_the_weekends(tmp_path):
    queues = [(MONDAY + day * DAY + 8 * HOUR, MONDAY + day * DAY + 9 * HOUR, "queue") for day in range(5)]
    found = tables(days(tmp_path / "a.db", 7, queues))
    assert {row.cells[0].text: row.cells[-1].text for row in found.peaks.rows} == {
        "Weekday morning": "a busier hour may lie in 5 h unreliable (queue)",
        "Weekday afternoon": "",
        "Weekend": "",
    }
    assert found.key_figures[1].caveats == ["5 h unreliable (queue)"]
    assert found.warnings == ["Counts are unreliable for 5 h: queue."]


def test_few_speeds_are_said_beside_v85(tmp_path):
    records = [
        Coverage(0, MONDAY, MONDAY + HOUR, UP),
        *(Pass(n, MONDAY + n, "light", 1, n < 3 and 50 or None) for n in range(90)),
    ]
    figures = {figure.title: figure for figure in tables(write(tmp_path / "a.db", SITE, records)).key_figures}
    assert figures["V85"].caveats == ["only 3 of 90 vehicles were measured"]


def test_a_light_truck_is_not_heavy_and_the_page_says_what_is(tmp_path):
    site = SITE._replace(classes=("car", "Light truck", "pick-up truck", "heavy_truck", "Bus/coach"))
    found = tables(write(tmp_path / "a.db", site, traffic(site, [(MONDAY, MONDAY + HOUR, UP, False)])))
    assert "the classes “heavy_truck”, “Bus/coach”" in [figure.remark for figure in found.key_figures]


def test_each_site_has_its_own_limit_and_details(tmp_path):
    a = days(tmp_path / "a.db", 1, site=SITE._replace(speed_limit_mph=20, client="Town", latitude=51.5, longitude=0))
    b = days(tmp_path / "b.db", 1, site=SITE._replace(name="Z", speed_limit_mph=30))
    first, second = contents(build_report([a, b]).surveys)
    assert first.details == {"Client": "Town", "Coordinates": "51.50000, 0.00000", "Speed limit": "20 mph"}
    assert [each.speeds.rows[0].cells[-1].value for each in (first, second)] == [1, 0]
    assert tables(a, speed_limit=50).details["Speed limit"] == "50 km/h"


TURNED = SITE._replace(directions=("east", "west"))
MOVED = SITE._replace(nodes=(*SITE.nodes[:2], NodeInfo(2, 25, 6)))


@pytest.mark.parametrize("later", [TURNED, MOVED])
def test_one_name_with_two_layouts_is_reported_apart(tmp_path, later):
    logs = days(tmp_path / "a.db", 1), days(tmp_path / "b.db", 1, site=later, first=7)
    found = build_report(logs[::-1]).surveys
    assert [(each.title, each.directions, each.total) for each in found] == [
        ("Mill Lane, layout 1", SITE.directions, 204),
        ("Mill Lane, layout 2", later.directions, 204),
    ]
    assert all("different layouts" in each.notes[0] for each in found)


def test_a_corrected_copy_of_a_log_counts_once_and_says_so(tmp_path):
    copy = shutil.copy(days(tmp_path / "a.db", 1), tmp_path / "b.db")
    with open_log(copy, write=True) as log:
        log.describe(MOVED)
    (survey,) = build_report([copy, tmp_path / "a.db"]).surveys
    assert survey.total == 204 and "nodes at 0, 20 m, where the site now has 0, 25 m" in survey.notes[0]
    assert "later description is used, from b.db" in survey.notes[1]


def test_before_and_after_from_two_surveys_or_two_periods(cli, tmp_path):
    old, new = days(tmp_path / "a.db", 3), days(tmp_path / "b.db", 3, first=7, step=5 * MINUTE)
    for words in [new, "--before", old], [old, new, "--before-to", "2027-03-05", "--exclude", "2027-03-09"]:
        said = cli("report", *words, cwd=tmp_path).stdout
        assert "from 204 to 348 (+144): beyond day-to-day" in said and "(+0.0): within day-to-day" in said
        assert "Before and after" in (tmp_path / "report.html").read_text("utf-8")
    for words, options, before in [
        ("overlap", Options(), Before(old)),
        ("where before ends", Options(), Before(start=date(2027, 3, 1))),
        ("no site of the report", Options(start=date(2027, 2, 1)), Before()),
        ("not a day of the report", Options(exclude=[date(2026, 3, 2)]), None),
    ]:
        with pytest.raises(MotewiseError, match=words):
            build_report(old, options, before=before)


def test_the_heavy_share_says_that_it_is_rough(tmp_path):
    records = [
        Coverage(0, MONDAY, MONDAY + HOUR, UP),
        *(Pass(n, MONDAY + n, "light" if n % 10 else "heavy", 1, 50) for n in range(90)),
    ]
    figures = {figure.title: figure for figure in tables(write(tmp_path / "a.db", SITE, records)).key_figures}
    assert figures["Heavy share"].caveats == ["told by sound, so it may be several points out"]
