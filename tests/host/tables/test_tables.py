import math
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.tables import MAX_MB, blocks, read_table


@pytest.fixture
def table(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.fixture(params=["split", "bulk"])
def either_path(request, monkeypatch):
    """Large files go through pandas, and must give the same."""
    if request.param == "bulk":
        monkeypatch.setattr(blocks, "BULK_CHARS", 0)
        monkeypatch.setattr(blocks, "BLOCK_CHARS", 12)


FLOW = {
    "plain": "time,flow\n100,1.5\n101,20\n102,-3\n",
    "windows": "\ufefftime,flow\r\n100,1.5\r\n101,20\r\n102,-3",
    "old mac": "time,flow\r100,1.5\r101,20\r102,-3\r",
    "no header": "100,1.5\n101,20\n102,-3\n",
    "spaces": "100 1.5\n 101    20 \n102\t-3\n",
    "spaces, header with unit": "time flow (mL/s)\n100 1.5\n101 20\n102 -3\n",
    "spaces, title": "Meter export of May\ntime flow\n100 1.5\n101 20\n102 -3\n",
    "spaces, metadata": "Source: meter\n100 1.5\n101 20\n102 -3\n",
    "spaces, decimal comma": "100 1,5\n101 20,0\n102 -3,0\n",
    "semicolons": "time;flow\n100;1,5\n101;20\n102;-3\n",
    "tabs": "time\tflow\n100\t1,5\n101\t20\n102\t-3\n",
    "quoted decimal comma": 'time,flow\n100,"1,5"\n101,20\n102,-3\n',
    "all quoted": '"time","flow"\n"100","1.5"\n"101","20"\n"102","-3"\n',
    "excel hint": "sep=;\ntime;flow\n100;1,5\n101;20\n102;-3\n",
    "titles": "Kitchen tap,\nExported,2024-05-01\nSite,Main street\n,\ntime,flow\n100,1.5\n101,20\n102,-3\n",
    "title, no header": "Kitchen tap\n\n100,1.5\n101,20\n102,-3\n",
    "empty rows": "\ntime,flow\n\n100,1.5\n,\n101,20\n  \n102,-3\n,\n\n",
    "comments": "# by hand\ntime,flow\n100,1.5\n# paused, then on\n101,20\n102,-3\n",
    "numpy header": "# flow time\n1.5 100\n20 101\n-3 102\n",
    "names": " TIME , Flow [mL/s] \n100, 1.5\n101, 20\n102, -3\n",
    "units row": "time,flow\ns,mL/s\n100,1.5\n101,20\n102,-3\n",
    "partial units row": "time,flow\n,litres\n100,1.5\n101,20\n102,-3\n",
    "reordered, extra": "note,flow,time\nok,1.5,100\n,20,101\nsee 3,-3,102\n",
    "pandas index": ",time,flow\n0,100,1.5\n1,101,20\n2,102,-3\n",
    "trailing separators": "time,flow,\n100,1.5,\n101,20,\n102,-3,\n",
    "joined files": "time,flow\n100,1.5\ntime,flow\n101,20\n102,-3\n",
    "total": "time,flow\n100,1.5\n101,20\n102,-3\nTotal,18.5\n",
    "rules": "Tap\n=====\ntime,flow\n----,----\n100,1.5\n101,20\n----,----\n102,-3\nLength: 3",
    "subtotals": "time,flow\n100,1.5\n101,20\nSubtotal,21.5\n102,-3\nTotal,18.5\nMean,6.2\n",
    "tabs that line up": "time   \tflow\tnote\n-----\t----\t----\n100\t\t1.5\ta\n101\t20\t\tb\n102 \t\t\t-3\tc\t\n",
    "long preamble": "".join(f"Setting {n}:\t{n}, 2, 3\n" for n in range(70)) + "time;flow\n100;1.5\n101;20\n102;-3\n",
    "typography": "time,flow\n100,+1.5\n101,2E1\n102,\u22123\u00a0\n",
}


@pytest.mark.parametrize("spelling", FLOW)
def test_a_table_reads_the_same_however_it_was_saved(table, either_path, spelling):
    read = table(FLOW[spelling])
    assert read.times().tolist() == [100, 101, 102]
    assert read.numbers(read.column("flow", position=1)).tolist() == [1.5, 20, -3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,flow\n100,about 9\n101,2\n102,3\n", "line 2: 'about 9' in flow is not a number"),
        ("time,flow\n1550334979,inf\n1550334980,2\n", "line 2: 'inf' in flow is not a number"),
        ("100,1O\n101,2\n102,3\n", "line 1: '1O' in column 2 is not a number"),
        ("time,flow\n100,1\n\n101,1e999\n", "line 4: '1e999' in flow is too large"),
        ("time,flow\n100,1\n101,2\n102,2,5\n", "line 4: 3 cells, where there can be 2"),
        ('time,flow\n100,1\n101,"2\n102,3\n', "line 3: a quotation mark is never closed"),
        ("time,flow\n100,1\n101,\n102,4\n", "line 3: flow has no value"),
        ("time;flow\n100;1,520\n101;7\n", "'1,520' in flow could be 1520 or 1.520"),
        ("time;flow\n100;1.520\n101;7\n", "could be 1520 or 1.520"),
        ("time,flwo\n100,1\n", "no column 'flow'; did you mean 'flwo'"),
        ("time,Flow,FLOW\n100,1,2\n", "two columns named 'flow'"),
        ("time,flow\n", "no rows of data"),
        ("", "no rows of data"),
        ("time,flow\n1,2\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_names_file_line_and_value(table, either_path, text, message):
    with pytest.raises(MotewiseError, match=f"t.csv.*{message}"):
        read = table(text)
        read.numbers(read.column("flow", position=1), required=True)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("1,520;7", {"decimal": ","}, [1.52, 7]),
        ("1,520;7", {"decimal": "."}, [1520, 7]),
        ("1.520;7,25", {}, [1520, 7.25]),
        ("1,520;0,125", {}, [1.52, 0.125]),
        ("1,520;2,3\n1,52;2,4", {}, [1.52, 2.3]),
        ("1,520;7.25", {}, [1520, 7.25]),
        ("1.234,5;1.000.000", {}, [1234.5, 1e6]),
        ("1\u00a0234;12'000.5", {}, [1234, 12000.5]),
        ("0,125;n/a", {}, [0.125, math.nan]),
    ],
)
def test_decimal_and_thousands_marks(table, either_path, cells, options, expected):
    read = table(f"a;b\n{cells}\n", **options)
    np.testing.assert_array_equal([read.numbers("a")[0], read.numbers("b")[0]], expected)


@pytest.mark.parametrize("cells", ["704;2,3\n1,260;2,1", "704;2.3\n1.260;2.1"])
def test_another_columns_decimals_do_not_settle_what_may_be_thousands(table, either_path, cells):
    with pytest.raises(MotewiseError, match="line 3: '1.260' in a could be 1260 or 1.260; .*--decimal"):
        table(f"a;b\n{cells}\n").numbers("a")
    assert table(f"a;b\n{cells}\n", decimal=cells[5]).numbers("a").tolist() == [704, 1.26]


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-03-14 15:05:00", "2024-03-14T15:05Z", "2024-03-14T17:05:00+02:00", "2024-03-14 10:05:00 -0500"),
        *("2024/03/14 15:05", "14/03/2024 15:05", "3/14/24 3:05 PM", "14.03.2024 15:05:00,0", "14.3.2024 15.05"),
        *("14-Mar-24 15:05", "Thu, 14 March 2024 15:05:00 GMT", "Mar 14, 2024 3:05 p.m.", "20240314T150500"),
        *("20240314150500", "1710428700", "1710428700000", "1710428700000000"),
    ],
)
def test_spellings_of_a_moment(table, stamp):
    assert table(f"time;n\n{stamp};1\n").times().tolist() == [datetime(2024, 3, 14, 15, 5, tzinfo=UTC).timestamp()]


def test_day_and_month_are_never_guessed(table):
    text = "date,time,n\n01/02/2024,08:00,1\n"
    with pytest.raises(MotewiseError, match="line 2: '01/02/2024 08:00' could have the day or the month first"):
        table(text).times()
    february, january = (datetime(2024, *day, 8, tzinfo=UTC).timestamp() for day in [(2, 1), (1, 2)])
    assert table(text, date_order="dmy").times()[0] == february
    assert table(text, date_order="mdy").times()[0] == january
    assert table(text + "13/02/2024,08:00,1\n").times()[0] == february
    with pytest.raises(MotewiseError, match="another order"):
        table(text + "13/02/2024,08:00,1\n02/13/2024,08:00,1\n").times()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["45355.3333", "45355.34375"], "spreadsheet's day number"),
        (["1.55033E+09", "1.55033E+09"], "rounded by a spreadsheet"),
        (["2024-02-30 10:00"], "is not a date"),
        (["2024-03-01 25:00"], "is not a time of day"),
        (["2024-03-01 10:00", "10:15"], "line 3: '10:15' has no date"),
        (["2024-03-31 03:30"], "skipped or repeated by a clock change"),
    ],
)
def test_times_that_cannot_be_trusted(table, cells, message):
    with pytest.raises(MotewiseError, match=message):
        table("time,n\n" + "".join(f"{cell},1\n" for cell in cells)).times(timezone="Europe/Helsinki")


@pytest.mark.parametrize("rows", [40, 6000])
def test_local_times_run_on_through_a_clock_change(table, rows):
    utc_s = datetime(2024, 10, 26, 22, tzinfo=UTC).timestamp() + 900 * np.arange(rows)
    local = [datetime.fromtimestamp(each, ZoneInfo("Europe/Helsinki")) for each in utc_s]
    read = table("time,n\n" + "".join(f"{each:%Y-%m-%d %H:%M:%S},1\n" for each in local))
    np.testing.assert_array_equal(read.times(timezone="Europe/Helsinki"), utc_s)


@pytest.mark.parametrize(
    "text",
    [
        "Date;Time;n\n14/03/2024;18.00.00;1\n",
        "Date,Time,n\n2024-03-14 00:00:00,18:00,1\n",
        "date,hour,n\n2024-03-14,18,1\n",
        "Datum;Uhrzeit;n\n14.03.2024;18.00;1\n",
        "Date,Time,n\n2024-03-14,1800,1\n",
        '"Date Time, GMT+02:00",n\n2024-03-14 20:00,1\n',
        "Date-Time n\n2024-03-14 18:00:00 1\n",
    ],
)
def test_a_time_of_day_is_never_dropped_or_shifted(table, text):
    read = table(text)
    assert read.times().tolist() == [datetime(2024, 3, 14, 18, tzinfo=UTC).timestamp()]
    assert read.numbers("n").tolist() == [1]


def test_a_year_of_two_digits_may_come_first(table):
    assert table("time,n\n21-3-4 00:00,1\n").times()[0] == datetime(2021, 3, 4, tzinfo=UTC).timestamp()
    for text in "time,n\n21-3-14 00:00,1\n", "time,n\n21/03/14 23:00,1\n21/03/15 01:00,1\n":
        with pytest.raises(MotewiseError, match="year first; give --date-order"):
            table(text).times()


@pytest.mark.parametrize(
    ("name", "cell", "seconds"),
    [
        *[("time (min)", "2.25", 135), ("time_min", "2.25", 135), ("time (min)", "2:15", 135), ("TimeMs", "250", 0.25)],
        *[("time (ms)", "0:02", 2), ("time (h:mm)", "1:30", 5400), ("time (hours since start)", "0.5", 1800)],
    ],
)
def test_a_duration_has_the_unit_of_its_name(table, name, cell, seconds):
    read = table(f"{name},n\n{cell},1\n")
    assert read.durations(read.find_time("time")).tolist() == [seconds]


def test_a_duration_in_an_unknown_unit_is_refused(table):
    with pytest.raises(MotewiseError, match="unit of 'time .frames.' is not known"):
        table("time (frames),n\n250,1\n").times()


def test_the_users_codes_for_missing(table, either_path):
    read = table("a;b\n-200,0;1,5\n2;ERR\n3;4\n", missing=["-200", "err"])
    np.testing.assert_array_equal([read.numbers("a"), read.numbers("b")], [[np.nan, 2, 3], [1.5, np.nan, 4]])


def test_a_workbook_keeps_its_values_and_row_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["time", "flow\n(L/min)", "note"])
        sheet.write_row("B4", [datetime(2024, 2, 1), 1.234, 'a, "b"'])
        sheet.write_row("B5", [datetime(2024, 2, 1, 0, 0, 1), 1234])
    read = read_table(tmp_path / "t.xlsx", decimal=",")
    assert (read.times() - datetime(2024, 2, 1, tzinfo=UTC).timestamp()).tolist() == [0, 1]
    assert read.numbers("flow").tolist() == [1.234, 1234] and read.lines.tolist() == [4, 5]
    assert read.texts("note").tolist() == ['a, "b"', ""]
    (tmp_path / "t.xlsx").write_text("time,flow\n1,2\n")
    with pytest.raises(MotewiseError, match="cannot be read as a workbook"):
        read_table(tmp_path / "t.xlsx")


def test_ragged_log_with_date_and_time_columns(table, either_path):
    read = table("2008-02-27\t12:43:27.5\tM08\tON\tPhone call begin\n2008-02-27\t12:43:28\tM07\t0.25\n")
    assert not read.has_header and read.time_columns() == [0, 1]
    assert read.times()[0] == datetime(2008, 2, 27, 12, 43, 27, 500000, UTC).timestamp()
    assert read.texts(3).tolist() == ["ON", "0.25"]
    assert read.texts(4).tolist() == ["Phone call begin", ""]


@pytest.mark.parametrize("stamp", ["29/07/2008 13:05:10", "29 Jul 2008 13:05:10", "7/29/2008 1:05:10\u202fPM"])
def test_spaces_in_a_date_do_not_separate_columns(table, stamp):
    read = table(f"time,sensor,value\n{stamp},M07,ON\n")
    assert read.times()[0] == datetime(2008, 7, 29, 13, 5, 10, tzinfo=UTC).timestamp()
    assert read.texts("sensor").tolist() == ["M07"]


def test_a_date_saved_as_a_number_is_not_ignored(table):
    assert table("20080227\t12:00:00\tM08\n").times()[0] == datetime(2008, 2, 27, 12, tzinfo=UTC).timestamp()
    with pytest.raises(MotewiseError, match="'39505 12:00:00' is not a date"):
        table("39505\t12:00:00\tM08\n").times()


def test_numbered_sensors_and_sparse_readings(table, either_path):
    read = table("x,y,1,2,007\n0.5,1.5,,-70,\n2.5,3.5,-60,,\n4.5,5.50,,,-80\n")
    assert read.names == ["x", "y", "1", "2", "007"]
    np.testing.assert_array_equal(read.numbers("007"), [np.nan, np.nan, -80])
    assert read.cell(2, "y") == "5.50"


@given(
    st.sampled_from(",;\t "),
    st.lists(
        st.tuples(
            st.integers(0, 10**10).map(str),
            st.sampled_from(["1.5", "-2", "NaN", "n/a", "3e2", '"4.25"']),
            st.sampled_from(["car", '"a, b; c"', '"two\nlines"', "007", "NA", '"say ""hi"""', "é"]),
            st.sampled_from(["", "", "", "\n", "\n# remark"]),
        ),
        min_size=1,
        max_size=30,
    ),
)
def test_pandas_and_the_plain_splitter_agree(tmp_path_factory, separator, rows):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    lines = [separator.join(row[:3]) + row[3] for row in [("t", "v", "name", ""), ("1", "2.5", "bus", ""), *rows]]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    plain = read_table(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BULK_CHARS", 0)
        patch.setattr(blocks, "BLOCK_CHARS", 50)
        bulk = read_table(path)
    assert plain.numbers("t").tolist() == [1] + [int(row[0]) for row in rows]
    np.testing.assert_array_equal(bulk.lines, plain.lines)
    for name in "tv":
        np.testing.assert_array_equal(bulk.numbers(name), plain.numbers(name))
    for name in plain.names:
        assert bulk.texts(name).tolist() == plain.texts(name).tolist()


@given(st.text(alphabet='01.,;:\t \n"#-/aT\\', max_size=60))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(text)
    try:
        read = read_table(path)
        assert len(read.texts(0)) == len(read) > 0
        read.times()
        read.numbers(len(read.names) - 1)
    except MotewiseError as error:
        assert str(path) in str(error)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(MAX_MB * 10**6 + 1)
    with pytest.raises(MotewiseError, match=f"limit of {MAX_MB} MB"):
        read_table(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("unit", "count", "message"),
    [
        ("1,", 3000, "more than 2000 columns"),
        ("1,", 3_000_000, "line 3: more than"),
        ("\n", 20_000_000, "lines; split"),
    ],
)
def test_absurd_shapes_are_refused(table, unit, count, message):
    with pytest.raises(MotewiseError, match=message):
        table("a,b\n1,2\n" + unit * count)


def test_labels_do_not_import_pandas(tmp_path):
    (tmp_path / "labels.txt").write_text("1.5\t2.5\tcar\n")
    code = "import sys; from motewise.recording import read_labels\n"
    code += "print(len(read_labels('labels.txt')), 'pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == ["1", "False"]


@pytest.mark.parametrize(
    "name", ["water/feed_Shower.MYD.csv", "fusion/room_occupancy.csv", "locate/powder/two_sources.csv"]
)
def test_published_files_read_as_pandas_reads_them(shared, name):
    import pandas as pd

    options = {"sep": " ", "header": None} if "water" in name else {}
    expected, read = pd.read_csv(shared / "data" / name, **options), read_table(shared / "data" / name)
    for at, column in enumerate(expected):
        assert (read.kind(at) in ("number", "empty")) == pd.api.types.is_numeric_dtype(expected[column])
        if read.kind(at) == "number":
            np.testing.assert_allclose(read.numbers(at), expected[column], rtol=1e-12)
