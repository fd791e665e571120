"""Hand counts as people write them."""

from datetime import datetime

import pytest

from motewise.errors import MotewiseError
from motewise.log import Coverage, Pass
from motewise.record.levels import Recorded, write_hand_count
from motewise.recording import Label
from motewise.report import build_report
from motewise.site import make_site
from tests.host.report.logs import HOUR, MINUTE, SITE, ms, read_csv, write

START = ms("2027-06-14T08:00+01:00")


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Each quarter has 15 light northbound and 5 heavy southbound. The third lacks a minute."""
    records = [Coverage(0, START, START + 35 * MINUTE, (1, 2)), Coverage(1, START + 36 * MINUTE, START + HOUR, (1, 2))]
    records += [Pass(n, START + n * MINUTE + 30_000, "light", 1) for n in range(60)]
    records += [Pass(99 + n, START + n * 3 * MINUTE + 40_000, "heavy", -1) for n in range(20)]
    return write(tmp_path_factory.mktemp("log") / "count.db", SITE, records)


def compare(log, tmp_path, text):
    (tmp_path / "hand.csv").write_text(text, "utf-8")
    return build_report(log, against=tmp_path / "hand.csv").surveys[0].comparison


@pytest.mark.parametrize(
    "text",
    [
        "start,end,light,heavy\n2027-06-14 08:00,2027-06-14 08:15,16,5\n2027-06-14 08:15,2027-06-14 08:30,17,4",
        "start,light,heavy\n2027-06-14T03:00:00-04:00,16,5\n2027-06-14T03:15:00-04:00,17,4",
        "Count at Mill Lane\n\nDate;From;To;Light;Heavy;Total\n"
        "14.06.2027;8:00;8:15;16;5;21\n;8:15;8:30;17;4;21\nTotal;;;33;9;42",
        "Time,Light,Heavy,Bicycles,Weather\n08:00-08:15,16,5,3,dry\n08:15-08:30,17,4,1,wet",
        "time\tlight\theavy\n8:00 AM\t16\t5\n8:15 AM\t17\t4",
        "start,end,north light,north heavy,south light,south heavy\n2027-06-14 08:00,08:30,30,,3,9",
        "site,start,end,class,count\nMill Lane,08:00,08:30,light,33\nMill Lane,08:00,08:30,heavy,9",
        "start_s,end_s,light,heavy\n0,900,16,5\n900,1800,17,4",
    ],
)
def test_every_layout_gives_the_same_sums(log, tmp_path, text):
    found = compare(log, tmp_path, text)
    assert found.total == (42, 40, 30 * MINUTE)
    assert [(name, *pair[:2]) for name, pair in found.parts[:2]] == [("light", 33, 30), ("heavy", 9, 10)]
    assert found.total.geh == pytest.approx((2 * (80 - 84) ** 2 / (80 + 84)) ** 0.5)


@pytest.mark.parametrize(
    ("text", "sums"),
    [
        ("start,end,direction,total\n08:00,08:15,North,14", (14, 15)),
        ("start,end,light,heavy\n08:00,08:15,14,", (14, 15)),
        ("start,end,light,heavy\n08:00,08:15,14,\n08:15,08:30,15,5", (34, 40)),
        ("start,end,heavy\n08:00,08:15,6", (6, 5)),
        ("start,end,car,van,bus\n08:00,08:15,12,4,5", (21, 20)),
        ("time,class\n08:00:30,light\n08:01:31,light\n08:02:29,light", (3, 4)),
        ("30.2\t30.2\tlight\n40.1\t40.1\theavy\n", (2, 2)),
    ],
)
def test_like_is_compared_with_like(log, tmp_path, text, sums):
    assert compare(log, tmp_path, text).total[:2] == sums


def test_the_tally_that_record_writes(cli, log, tmp_path):
    site = make_site({"classes": SITE.classes, "timezone": SITE.timezone, "zone_m": [0, 9], "node": [{"id": 1}]})
    recorded = Recorded(tmp_path, datetime.fromisoformat("2027-06-14T08:10+01:00").timestamp())
    recorded.duration_s, recorded.labels = 75 * 60, [Label(60.0 * n, 60.0 * n, "light") for n in range(75)]
    write_hand_count(site, recorded, tmp_path / "hand.csv")
    done = cli("report", log, "--against", "hand.csv", cwd=tmp_path)
    assert "46 against 35 by hand" in done.stdout and "not completely observed" in done.stderr
    rows = read_csv(tmp_path / "report-against.csv")
    assert [row["status"] for row in rows] == ["complete", "complete", "partial", "complete", "missing", "missing"]
    assert (rows[4]["by_hand"], rows[4]["counted"]) == ("15", "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("start,end,light\n2026-06-14 08:00,2026-06-14 08:15,3", "nothing was observed"),
        ("start,end,light\n08:00,08:15,-3", "line 2: '-3' in light is not a count"),
        ("start,end,light\n08:00,08:15,3\n08:15,08:30,4\n08:30,08:45,lots", "line 4"),
        ("start,end,light\n08:15,08:00,3", "does not end after"),
        ("start,end,light\n08:00,08:15,3\n08:00,08:15,3", "twice"),
        ("start,end,light\n08:00,08:15,3\n08:00,09:00,9", "twice|overlap"),
        ("start,end,direction,total\n08:00,08:15,nort,3", "did you mean 'north'"),
        ("start,end,light\n06/07/2027 08:00,06/07/2027 08:15,3", "--date-order"),
        ("08:00,08:15,3,4\n08:15,08:30,3,4", "no header"),
        ("start,end,light\n0800,0815,3", "'0800' in start is a bare number"),
        ("start,end,light,heavy\n08:00,08:15,n/a,3\n08:15,08:30,4,3", "'n/a' in light is not a count"),
        ("start,end\n08:00,08:15", "no column of counts"),
        ("site,start,light\nElm Road,08:00,3", "no site 'Elm Road'"),
    ],
)
def test_a_fault_is_named(log, tmp_path, text, words):
    with pytest.raises(MotewiseError, match=words):
        compare(log, tmp_path, text)
