"""The report's figures against SQL, numpy and sums done by hand."""

import re
import shutil
import sqlite3
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.log import Coverage, FlowEvent, Pass, open_log
from motewise.report import Options, build_report
from motewise.report.bins import Spans
from motewise.report.clock import Clock
from tests.host.report.logs import DAY, HOUR, MINUTE, ODD, SITE, autumn, ms, read_csv, traffic, write

START = ms("2027-03-02T07:00Z")


@pytest.fixture(scope="module")
def folder(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("autumn")
    said = cli("report", autumn(folder / "count.db"), cwd=folder).stdout
    assert "report.html" in said and "undated run 1: 7 vehicles" in said
    return folder


@pytest.mark.parametrize("period", ["15min", "hourly", "daily"])
def test_every_cell_equals_a_count_in_sql(folder, period):
    db = sqlite3.connect(folder / "count.db")
    rows = read_csv(folder / f"report-{period}.csv")
    assert sum(int(row["total"] or 0) for row in rows) == db.execute("SELECT count(*) FROM passes").fetchone()[0]
    for row in (row for row in rows if not row["undated_run"]):
        bounds = {"a": ms(row["start"]), "b": ms(row["end"]), "way": {"north": 1, "south": -1}.get(row["direction"])}
        passes = "FROM passes WHERE time_ms >= :a AND time_ms < :b AND direction IS :way"
        counts = dict(db.execute(f"SELECT ifnull(class_name, 'unknown'), count(*) {passes} GROUP BY 1", bounds))
        observed, unreliable, alone, together = db.execute(
            """SELECT total(min(end_ms, :b) - max(start_ms, :a)) / (:b - :a), total(unreliable),
            total(nodes_up = '[1]'), total(nodes_up = '[1,2]') FROM coverage
            WHERE nodes_up != '[]' AND start_ms < :b AND end_ms > :a""",
            bounds,
        ).fetchone()
        assert float(row["coverage"]) == pytest.approx(observed, abs=1e-4)
        known = observed if bounds["way"] is None else together
        assert row["status"] == ("missing" if not known else "complete" if observed == 1 and not alone else "partial")
        assert bool(float(row["unreliable"])) == bool(unreliable or alone)
        for name in "light", "heavy", "unknown":
            assert row[name] == (str(counts.get(name, 0)) if known else "")
        speeds = [speed for (speed,) in db.execute(f"SELECT speed_kmh {passes} AND speed_kmh NOT NULL", bounds)]
        assert row["v85_kmh"] == (f"{np.percentile(speeds, 85, method='inverted_cdf'):.1f}" if speeds else "")


def test_the_day_that_the_clock_goes_back_has_25_hours(folder):
    hours = [row["start"] for row in read_csv(folder / "report-hourly.csv") if row["direction"] == "north"]
    assert sum(start.startswith("2027-10-31") for start in hours) == 25
    assert {"2027-10-31T01:00:00+01:00", "2027-10-31T01:00:00+00:00"} <= set(hours)
    page = (folder / "report.html").read_text("utf-8")
    assert "01:00 BST" in page and "01:00 GMT" in page and "7 more vehicles" in page


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago", "America/Havana"]
)
def test_a_year_of_days_and_hours_follow_the_wall_clock(zone):
    edges = Clock(zone).edges(ms("2027-01-01T12:00Z"), ms("2028-01-01T12:00Z"))

    def wall(time):
        return datetime.fromtimestamp(time / 1000, ZoneInfo(zone))

    days = edges["day"].tolist()
    assert [wall(time).date() for time in days] == [wall(days[0]).date() + timedelta(n) for n in range(len(days))]
    assert all(wall(time - 1).date() < wall(time).date() for time in days)
    assert set(days[1:-1]) <= set(edges["hour"].tolist()) and np.diff(edges["hour"]).max() == HOUR
    assert Clock(zone).iso(edges["hour"][::7]) == [wall(time).isoformat() for time in edges["hour"][::7].tolist()]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9)), max_size=8))
def test_spans_measure_their_union(pieces):
    covered = {at for start, length in pieces for at in range(start, start + length)}
    before = Spans((start, start + length) for start, length in pieces).before_ms(np.arange(-1, 75))
    assert before.tolist() == [sum(at < time for at in covered) for time in range(-1, 75)]


def quarters(path, counts, gap=None):
    records = [
        Coverage(n, START + n * 15 * MINUTE, START + (n + 1) * 15 * MINUTE - MINUTE * (n == gap), (1, 2))
        for n in range(len(counts))
    ]
    times = [START + n * 15 * MINUTE + at * 1000 for n, count in enumerate(counts) for at in range(count)]
    records += [Pass(n, time, "heavy" if n % 4 == 0 else "light", 1, 30.0 + n % 20) for n, time in enumerate(times)]
    return write(path, SITE, records)


def test_peak_hour_heavy_share_and_speeds(tmp_path):
    log = quarters(tmp_path / "a.db", [5, 10, 20, 40, 30, 5, 5, 5])
    (survey,) = build_report(log).surveys
    assert survey.peak()[:4] == (START + 15 * MINUTE, 100, 100 / 160, (100, 0))
    assert survey.peak([1]) is None and survey.average_daily() is None
    assert survey.heavy_share == 0.25
    assert (survey.speeds.measured, survey.speeds.mean_kmh, survey.speeds.v85_kmh) == (120, 39.5, 46)
    assert build_report(log, Options(heavy=["Light"])).surveys[0].heavy_share == 0.75
    page = build_report(log, Options(mph=True, speed_limit=28)).html()
    assert "28.6" in page and "Over 28" in page and "20.0%" in page  # 46 to 49 km/h


def test_an_hour_with_a_gap_is_the_peak_if_most_were_counted_in_it(tmp_path):
    (survey,) = build_report(quarters(tmp_path / "a.db", [5, 10, 20, 40, 30, 5, 5, 6], gap=3)).surveys
    assert survey.peak()[:2] == (START + 15 * MINUTE, 100) and not survey.peak().complete
    assert survey.total == 121


def test_outages_do_not_lower_the_average_day(tmp_path):
    spans = (0, 30), (40, 72)
    records = [Coverage(a, START + a * HOUR, START + b * HOUR, (1,)) for a, b in spans]
    records += [Pass(n, START + n * 5 * MINUTE) for a, b in spans for n in range(12 * a, 12 * b)]
    (survey,) = build_report(write(tmp_path / "a.db", SITE, records)).surveys
    assert survey.average_daily() == 288 and survey.outages == [(START + 30 * HOUR, START + 40 * HOUR)]
    assert survey.classes == survey.directions == ("unknown",) and survey.heavy_share is None


def test_boards(folder):
    head, node, silent = build_report(folder / "count.db").surveys[0].boards
    assert (node.frames_up_per_hour, node.unanswered_share, node.asleep_share) == (100, 0.05, 0.25)
    assert node.faults == {"clipping": 1} and node.battery_mv == 3500
    assert node.days_left == pytest.approx(300 / 240)
    assert 0 < node.mean_ma < head.mean_ma and node.battery_days == pytest.approx(0.8 * 3000 / node.mean_ma / 24)
    assert silent.mean_ma is None and silent.up_share < node.up_share < head.up_share < 1


def test_logs_combine_and_a_record_counts_once(folder, tmp_path):
    copy = shutil.copy(folder / "count.db", tmp_path / "copy.db")
    later = ms("2027-11-02T00:00Z")
    write(copy, SITE, traffic(SITE, [(later, later + HOUR, (1, 2), False)]), "head:later")
    other = write(
        tmp_path / "other.db", SITE._replace(name="Abbey Road"), traffic(SITE, [(later, later + HOUR, (1,), False)])
    )
    alone = build_report(folder / "count.db").surveys[0].total
    report = build_report([folder / "count.db", copy, other, other])
    assert [survey.total for survey in report.surveys] == [60, alone + 60, 7]
    assert not report.surveys[1].notes and "All sites" in report.html()
    assert [survey.title for survey in build_report([copy, other], sites=["abbey road"]).surveys] == ["Abbey Road"]


def test_two_counters_under_one_name_are_pointed_out(tmp_path):
    logs = [write(tmp_path / name, SITE, traffic(SITE, [(START, START + HOUR, (1, 2), False)]), name) for name in "ab"]
    (survey,) = build_report(logs).surveys
    assert "counted twice" in survey.notes[0] and survey.quarters.unreliable_ms.sum() == HOUR


def test_a_period_is_in_the_sites_time(folder):
    day = date(2027, 10, 31)
    (survey,) = build_report(folder / "count.db", Options(day, day)).surveys
    assert (survey.start_ms, len(survey.quarters)) == (ms("2027-10-30T23:00Z"), 100)
    assert survey.total == build_report(folder / "count.db").surveys[0].days.totals[1]


def test_names_stay_text_in_the_csv(tmp_path):
    log = autumn(tmp_path / "count.db", ODD)
    rows = read_csv(build_report(log, sites=[ODD.name]).write(tmp_path)[3])
    assert list(rows[0])[8:13] == ["'=1+1", "大型车", '<img src="x">', "{{ 7*7 }}", "total (class)"]
    assert {row["site"] for row in rows} == {ODD.name}
    assert {row["direction"] for row in rows} == {ODD.directions[0], "'" + ODD.directions[1], "unknown"}
    with open_log(log) as opened:
        assert sum(int(row["total"]) for row in rows) == len(list(opened.records(Pass, ODD.name)))


def test_silence_and_flow_meters_are_not_zero_traffic(tmp_path):
    log = write(tmp_path / "a.db", SITE, [Coverage(0, START, START + HOUR, ())])
    kitchen = SITE._replace(name="Kitchen", classes=(), zone_m=(0, 0))
    write(log, kitchen, [Coverage(0, START, START + HOUR, (1,)), FlowEvent(0, START, 9000, 1, "tap", 2.5)], "flow")
    page, sheet, *_ = build_report(log).write(tmp_path / "out" / "r.html")
    assert {(row["site"], row["status"], row["total"]) for row in read_csv(sheet)} == {(SITE.name, "missing", "")}
    assert "no node was listening" in page.read_text("utf-8") and ">2.5<" in page.read_text("utf-8")


@settings(max_examples=30)
@given(
    scale=st.sampled_from([1, 1000, MINUTE, HOUR, DAY, 30 * DAY]),
    spans=st.lists(
        st.tuples(st.integers(0, 40), st.integers(0, 20), st.sampled_from([(), (1,), (1, 2, 9)])), max_size=4
    ),
    passes=st.lists(
        st.tuples(
            st.integers(0, 60),
            st.sampled_from([None, "heavy", "unknown", "tram"]),
            st.sampled_from([None, 1, -1]),
            st.sampled_from([None, 0.01, 0.1, 50.0, 400.0]),
        ),
        min_size=1,
        max_size=6,
    ),
)
@pytest.mark.slow
def test_any_log_gives_a_page_with_all_of_its_passes(tmp_path_factory, scale, spans, passes):
    records = [
        Coverage(n, START + a * scale, START + (a + b) * scale, up, n == 1) for n, (a, b, up) in enumerate(spans)
    ]
    records += [Pass(n, START + at * scale, *rest) for n, (at, *rest) in enumerate(passes)]
    report = build_report(write(tmp_path_factory.mktemp("any") / "a.db", SITE, records), Options(speed_limit=50))
    (survey,) = report.surveys
    assert {bins.totals.sum() for bins in (survey.quarters, survey.hours, survey.days, survey.months)} == {len(passes)}
    assert not re.search(r"[>\"( ]-?(nan|inf)\b", report.html())


def test_bad_requests_are_refused_and_write_nothing(cli, folder, tmp_path):
    log = folder / "count.db"
    (tmp_path / "text.db").write_text("not a log")
    ancient = write(tmp_path / "old.db", SITE, [Pass(0, DAY), Pass(1, START)])
    for words, job in {
        "no such log": lambda: build_report(tmp_path / "none.db"),
        "text.db": lambda: build_report(tmp_path / "text.db"),
        "nothing was observed": lambda: build_report(write(tmp_path / "empty.db", SITE, [])),
        "did you mean 'Mill Lane'": lambda: build_report(log, sites=["Mil Lane"]),
        "did you mean 'heavy'": lambda: build_report(log, Options(heavy=["heavvy"])),
        "swap": lambda: build_report(log, Options(date(2027, 2, 2), date(2027, 1, 1))),
        "limit of 3660 days": lambda: build_report(ancient),
        "does not end in .html": lambda: build_report(log).write(log),
    }.items():
        with pytest.raises(MotewiseError, match=words):
            job()
    assert "2027-03-01" in cli("report", log, "--from", "1/2/27", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.glob("*report*"))
