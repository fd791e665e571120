import pytest

from motewise.activity import log_files, make_log, read_log, read_logs
from motewise.errors import MotewiseError
from tests.host.activity.homes import csv_text, rows_of

MARKED = """\
2008-02-27\t12:00:00.5\tM01\tON
2008-02-27\t12:00:01\tM02\tON\tCook begin
2008-02-27\t12:00:02\tAD1-A\t0.25
2008-02-27\t12:00:03\tphone\tSTART\tPhone call begin
2008-02-27\t12:00:04\tphone\tEND\tPhone call end
2008-02-27\t12:00:05\tM02\tOFF\tCook end
2008-02-27\t12:00:06\tM01\tOFF
2008-02-27\t12:00:07\tM03\tON\tEat begin
2008-02-27\t12:00:08\tM03\tOFF\tEat end
2008-02-27\t12:00:09\tM01\tON\tSleep begin
"""


def read(tmp_path, text, name="log.csv", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_log(tmp_path / name, **options)


def events(log):
    values = [log.state_names[state] or reading for state, reading in zip(log.states, log.readings, strict=True)]
    return list(zip(log.times_s, [log.sensor_names[at] for at in log.sensors], values, log.truth(), strict=True))


@pytest.mark.parametrize(
    "text",
    [MARKED, MARKED.replace("\t", " "), MARKED.replace("ON\t", "ON "), MARKED.replace(" begin", '="begin"')],
    ids=["tabs", "spaces", "mixed", "quoted"],
)
def test_marks_give_nested_activities_and_gaps(tmp_path, text):
    log = read(tmp_path, text, "data")
    assert log.truth() == ["", "Cook", "Cook", "Phone call", "Phone call", "Cook", "unknown", "Eat", "Eat", ""]
    assert [log.activities[at] for at in log.labels[:, 1] if at >= 0] == ["Cook", "Cook"]
    assert log.stamp(0) == "2008-02-27 12:00:00.5" and log.readings[2] == 0.25
    assert "line 10" in log.notes[0] and "Sleep" in log.notes[0]


def test_a_task_file_is_named_by_its_suffix_unless_labels_are_not_wanted(tmp_path):
    assert set(read(tmp_path, MARKED, "p01.t3").truth()) == {"t3"}
    assert set(read(tmp_path, MARKED, "p01.t3", labelled=False).truth()) == {""}


def upside_down(text):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(reversed(lines))


@pytest.mark.parametrize(
    "change",
    [
        str,
        upside_down,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeffMy flat\n\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace("time,sensor,value,activity", "Timestamp,Sensor ID,State,Label"),
        lambda text: text.replace(",ON,", ", on ,", 5),
        lambda text: text.replace(",kettle,", ",kettle.,", 1),
        lambda text: text.split("\n", 1)[1],
    ],
)
def test_csv_as_people_save_it(tmp_path, change):
    rows = rows_of(["tea", "wash up"])
    assert events(read(tmp_path, change(csv_text(rows)))) == rows


def test_faults_name_the_place(tmp_path, monkeypatch):
    text = csv_text(rows_of(["tea"]))
    with pytest.raises(MotewiseError, match="log.csv has no column 'sensor'"):
        read(tmp_path, text.replace("sensor", "thing"))
    with pytest.raises(MotewiseError, match="line 3: sensor has no value"):
        read(tmp_path, text.replace("kettle", "", 1))
    with pytest.raises(MotewiseError, match="differ in length"):
        make_log([1, 2], ["a"], ["ON"])
    monkeypatch.setattr(log_files, "MAX_EVENTS", 10)
    with pytest.raises(MotewiseError, match="limit of 10 events"):
        read(tmp_path, text)


def test_a_folder_gives_its_logs_once(tmp_path):
    for name in ("README", "plan.png", ".DS_Store", "home.ttl", "p01.t1", "data"):
        (tmp_path / name).write_text(MARKED)
    found = read_logs([tmp_path, tmp_path / "data", tmp_path / "README"])
    assert [log.name for log in found] == [str(tmp_path / "data"), str(tmp_path / "p01.t1")]
