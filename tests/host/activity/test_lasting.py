"""Homes whose sensors stay on or silent for hours, logged as intervals."""

from datetime import datetime, timedelta

import pytest

from motewise.activity import Recogniser, held_out_scores, make_log, read_log, read_logs, train_activities
from motewise.errors import MotewiseError

# Minutes after midnight. Nothing is on while the person is out.
SENSORS = [(0, 420, "Mattress", "Bedroom"), (480, 490, "Door", "Kitchen"), (540, 541, "Door", "Hall")]
ACTIVITIES = [(0, 420, "Sleep"), (480, 490, "Breakfast"), (540, 1380, "Out")]


def intervals(rows, separator="\t\t", form="%Y-%m-%d %H:%M:%S"):
    return "".join(
        separator.join([*(f"{datetime(2021, 3, day) + timedelta(minutes=at):{form}}" for at in row[:2]), *row[2:]])
        + "\n"
        for day in range(13, 22)
        for row in rows
    )


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "a.txt").write_text("Start time\tEnd time\tLocation\tPlace\n---\t---\t---\t---\n" + intervals(SENSORS))
    (folder / "b.txt").write_text("Start time\tEnd time\tActivity\n" + intervals(ACTIVITIES))
    return read_logs([folder])


@pytest.fixture(scope="module")
def model(logs):
    return train_activities(logs)


def test_a_state_that_lasts_has_its_length(logs, model):
    found = [(each.start[8:16], each.end[8:16], each.activity) for each in Recogniser(model).segments(logs[0])]
    assert found[:3] == [
        ("13 00:00", "13 07:00", "Sleep"),
        ("13 08:00", "13 08:10", "Breakfast"),
        ("13 09:00", "14 00:00", "Out"),
    ]


def test_a_gap_in_the_log_is_no_activity(model):
    log = make_log([0, 60, 30 * 86400], ["Door (Hall)", "Door (Hall)", "Mattress"], ["ON", "OFF", "ON"])
    found = [(each.start, each.end, each.activity) for each in Recogniser(model).segments(log)]
    assert found == [("0.0", "60.0", "Out"), ("2592000.0", "2592000.0", "Sleep")]


def test_training_is_judged_by_minutes_too(logs):
    minutes = held_out_scores(logs)["minute"]
    assert minutes.accuracy == 1 and minutes.cases == 2 * (420 + 10 + 840)


def test_numbers_take_their_names_from_the_list_above(tmp_path):
    sensors = intervals([(0, 420, "7", "1"), (480, 490, "12", "1")], "\t", "%d-%b-%Y %H:%M:%S")
    activities = intervals([(0, 420, "4"), (480, 490, "10")], "\t", "%d-%b-%Y %H:%M:%S")
    legend = "Sensor IDs are:\n    [ 7]    'Bed'  \n    [12]    'Cups cupboard'\n\n"
    (tmp_path / "a.txt").write_text(f"{legend}Start time\tEnd time\tID\tVal\n{sensors}Length: 18")
    (tmp_path / "b.txt").write_text(
        f"activity list:\n4: 'sleep'\n10:'get drink'\nStart time\tEnd time\tID\n{activities}"
    )
    (log,) = read_logs([tmp_path])
    assert log.sensor_names == ["Bed", "Cups cupboard"] and log.stamp(1) == "13-Mar-2021 07:00:00"
    assert log.truth()[:4] == ["sleep", "sleep", "get drink", "get drink"]
    with pytest.raises(MotewiseError, match="no sensor log without labels covers"):
        read_logs([tmp_path / "b.txt"])
    (tmp_path / "c.txt").write_text(f"Start time\tEnd time\tID\n{activities}")
    with pytest.raises(MotewiseError, match="could be sensors or activities"):
        read_log(tmp_path / "c.txt")
