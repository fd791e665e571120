"""What the methods and MQTT make of these sensors' logs."""

import csv
import html
import io
import json
import re
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import jinja2
import numpy as np
import pytest

from motewise import activity, locate
from motewise.activity import live
from motewise.locate.beacon import beacon_levels, with_places
from motewise.log import Coverage, Health, Level, NodeInfo, SiteInfo, Source, open_log
from motewise.log.events import read_events
from motewise.modelfile import save_model
from motewise.mqtt.messages import count_state, record_message
from motewise.sensors.readings import Reading
from motewise.sensors.signal import SignalRow
from motewise.sensors.switch import SwitchEvent
from tests.host.activity import homes
from tools.papers.on_nodes import write_table

T0_MS = 1_800_000_000_000
PLACES_M = np.array([[0.0, 0], [20, 0], [0, 15], [20, 15]])
NODES = tuple(NodeInfo(at + 1, *place) for at, place in enumerate(PLACES_M.tolist()))


def fill(path, sensor, records, inputs=None):
    site = SiteInfo("Home", "Europe/Helsinki", nodes=NODES, sensor=sensor, inputs=inputs)
    with open_log(path, write=True) as log:
        log.describe(site)
        log.add(Source("head", "Home"), records)
    return site


@pytest.fixture(scope="module")
def home():
    """A model, a day's rows, and the leading activity wherever it changes."""
    model = activity.train_activities([homes.log_of(plan, seed) for seed, plan in enumerate(homes.days(4))])
    rows = homes.rows_of(["tea", "read", "snack"], seed=9)
    leaders = activity.Recogniser(model).live(homes.log_of(["tea", "read", "snack"], seed=9))
    changes = [(at, name) for at, name in enumerate(leaders) if not at or name != leaders[at - 1]]
    assert {"tea", "read"} <= set(leaders)
    return model, rows, changes


def test_a_log_is_followed_while_it_grows(home, tmp_path):
    model, rows, changes = home
    events = [SwitchEvent(at, round(1000 * row[0]), 1, *row[1:3]) for at, row in enumerate(rows)]
    batches = [events[at : at + 7] for at in range(0, len(events), 7)]
    fill(path := tmp_path / "count.db", "switch", [])

    def add_or_stop():
        return not (batches and fill(path, "switch", batches.pop(0)))

    found = list(live.changes(activity.Recogniser(model), live.follow_log(path, None, add_or_stop), pytest.fail))
    expected = [(rows[at][0], name) for at, name in changes]
    assert [(datetime.fromisoformat(change.time).timestamp(), change.activity) for change in found] == expected


def test_standard_input_is_answered_before_it_ends(home, tmp_path):
    model, rows, changes = home
    save_model(model, tmp_path / "home.model")
    lines = homes.csv_text(rows).splitlines(keepends=True)
    command = [sys.executable, "-m", "motewise", "activity", "recognise", tmp_path / "home.model", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        assert process.stdout.readline() == "time,activity,belief\n"
        sent = 0
        for at, name in changes:
            process.stdin.write("".join(lines[sent : (sent := at + 2)]))
            assert process.stdout.readline().split(",")[:2] == [lines[at + 1].split(",")[0], name]
        assert process.communicate("".join(lines[sent:]))[0] == ""
    assert process.returncode == 0


def test_a_beacon_is_calibrated_by_marks_in_local_time_and_then_found(tmp_path, cli):
    stops_m = np.array([[x, y] for x in (2.0, 10, 18) for y in (2.0, 7, 13)] + [[6, 10]])
    rows, marks = [], [["time", "x", "y"]]
    for stop, place_m in enumerate(stops_m):
        levels_dbm = -40 - 20 * np.log10(np.linalg.norm(PLACES_M - place_m, axis=1))
        for at_s in range(200 * stop, 200 * stop + 100, 10):
            noisy = levels_dbm + np.random.default_rng(at_s).normal(0, 0.3, 4)
            rows.append(SignalRow(at_s, T0_MS + 1000 * at_s, tuple(enumerate(noisy.tolist(), 1))))
        for at_s in (200 * stop - 1, 200 * stop + 75) if stop < 9 else ():
            local = datetime.fromtimestamp(T0_MS / 1000 + at_s, ZoneInfo("Europe/Helsinki"))
            marks.append([local.replace(tzinfo=None), *place_m])
    fill(path := tmp_path / "count.db", "signal", rows, ("node1", "node2", "node3", "node4"))
    events = read_events(path)
    known = with_places(beacon_levels(events, path).readings, write_table(tmp_path / "marks.csv", marks), events)
    np.testing.assert_array_equal(known.places_m, np.repeat(stops_m[:9], 8, axis=0))

    write_table(tmp_path / "sensors.csv", [["sensor", "x", "y"], *([f"node{n.id}", n.x_m, n.y_m] for n in NODES)])
    cli("locate", "calibrate", "sensors.csv", path, "--places", "marks.csv", "-o", "m", "--grid", 32, cwd=tmp_path)
    *_, last = csv.DictReader(io.StringIO(cli("locate", "find", tmp_path / "m", path).stdout))
    assert [float(last["x"]), float(last["y"])] == pytest.approx(stops_m[-1], abs=1)


def test_a_minute_of_levels_does_not_hide_the_hours_that_once_fetched(tmp_path):
    hour_ms, records = 3_600_000, []
    for node in range(1, 5):
        for hour in range(3):
            start_ms = T0_MS + hour * hour_ms
            records.append(Health(len(records), start_ms, start_ms + hour_ms, node, floor_dbfs=-60.0 - node))
        for minute in [59, *range(120, 180)]:
            records.append(Level(len(records), T0_MS + 60_000 * minute, T0_MS + 60_000 * (minute + 1), node, -40.0))
    fill(tmp_path / "count.db", "microphone", records)
    sound = locate.read_sound(tmp_path / "count.db", period_s=3600)
    np.testing.assert_allclose(sound.readings.levels_db, [[-61, -62, -63, -64]] * 2 + [[-40] * 4])
    assert "background levels for 2.0 hours" in sound.notes[0]


@pytest.mark.parametrize(
    "sensor, inputs, records, entities, message",
    [
        ("readings", ("a",), [Reading(0, T0_MS, "mean", 0.0, None, 7)], ["0.0", "7"], {"name": "mean", "value": 0}),
        ("readings", ("a",), [Reading(0, T0_MS, "mean", None, None, 0)], ["None", "0"], {"value": None}),
        (
            "switch",
            ("{{hall}}", "door"),
            [SwitchEvent(at, T0_MS + at, 1, "{{hall}}", state) for at, state in enumerate(["ON", "OFF"])],
            ["2", "OFF", "None"],
            {"sensor": "{{hall}}", "state": "OFF"},
        ),
        (
            "signal",
            ("node1", "node2", "node3"),
            [SignalRow(0, T0_MS, ((2, -61.5), (3, None)))],
            ["node2", "None", "-61.5", "None"],
            {"levels_dbm": {"node2": -61.5, "node3": None}},
        ),
    ],
)
def test_mqtt_messages_and_entities(tmp_path, sensor, inputs, records, entities, message):
    site = fill(tmp_path / "count.db", sensor, records, inputs)
    with open_log(tmp_path / "count.db") as log:
        state = json.loads(json.dumps(count_state(log, site, T0_MS + 1000), allow_nan=False))
        _, published = record_message(log.since(0)[-1][1], site)
    expressions = [entity.expression for entity in site.sensor_description.entities(site)]
    assert [jinja2.Template(f"{{{{ {each} }}}}").render(value_json=state) for each in expressions] == entities
    assert message.items() <= published.items()


@pytest.mark.parametrize(
    "sensor, records, summary, rows",
    [
        (
            "readings",
            [Reading(at, T0_MS + at, "<b>", value, None, 2) for at, value in enumerate([10.0, None, 14.0])],
            "2 readings",
            ["<b> 2 1 10.00 12.00 14.00 2.0"],
        ),
        (
            "switch",
            [SwitchEvent(at, T0_MS + 9000 - at, 1, "hall", state) for at, state in enumerate(["ON", "OFF"])],
            "2 switch events",
            ["hall 2 Fri 15 Jan, 10:00 ON", "door – – –"],
        ),
        (
            "signal",
            [SignalRow(0, T0_MS, ((1, -60.0), (2, None))), SignalRow(1, T0_MS + 2000, ((1, -70.0),))],
            "2 rounds",
            ["Node 1 2 2 -70.0 -65.0 -60.0", "Node 2 1 0 – – –"],
        ),
    ],
)
def test_the_report_has_a_section_that_leaves_out_what_is_missing(tmp_path, cli, sensor, records, summary, rows):
    fill(tmp_path / "count.db", sensor, [*records, Coverage(0, T0_MS, T0_MS + 60_000, (1, 2))], ("hall", "door"))
    assert summary in cli("report", tmp_path / "count.db", "-o", tmp_path / "page.html").stdout
    text = " ".join(html.unescape(re.sub("<[^>]+>", " ", (tmp_path / "page.html").read_text())).split())
    assert [row for row in rows if row not in text] == [], text[-1500:]
