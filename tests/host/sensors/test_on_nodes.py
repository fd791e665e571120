"""Readings, switch and signal nodes as flashed firmware on virtual boards."""

import csv
import io

import numpy as np
import pytest

from motewise import activity
from motewise.check import FAIL, check
from motewise.fuse import apply_table, train_table
from motewise.log.events import read_events
from motewise.tables import read_table
from tools.papers import on_nodes
from tools.papers.on_nodes import running, site_of, write_table


def test_fuse_gives_the_same_from_the_log_as_from_the_file(shared, tmp_path):
    passed, text = on_nodes.compare_fuse(shared / "data", tmp_path, 12, node_count=2, method="linear")
    assert passed, text


def test_activity_gives_the_same_from_the_log_as_from_the_file(shared, tmp_path):
    model = activity.train_activities(activity.read_logs([shared / "data/home/interleaved/p13.csv"]))
    passed, text = on_nodes.compare_activity(shared / "data", tmp_path, 16, model)
    assert passed, text


def test_locate_gives_the_same_from_the_log_as_from_the_file(shared, tmp_path):
    passed, text = on_nodes.compare_locate(shared / "data", tmp_path, 20, node_count=5)
    assert passed, text


def test_what_cannot_be_read_is_missing_and_check_says_so(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "import machine\ndef zero():\n    return 0\n"
        "def unplugged():\n    return machine.SoftI2C(scl=22, sda=21).readfrom_mem(35, 0, 2)[0]\n"
    )
    functions = {name: {"function": f"mine.py:{name}"} for name in ("zero", "unplugged")}
    site = site_of([{"inputs": {"a": {"pin": 32}} | functions}, {"inputs": {"b": {"pin": 32}}}], "readings")
    table = write_table(tmp_path / "volts.csv", [["a", "b"], [1.5, 0.5], ["", 0.01], [2.9, 2.4]])
    with running(site, None, table, tmp_path) as bench:
        bench.play_rows(3)
        findings = check(site, bench.cluster.head.port, clock=bench)
    assert ("node 1", "inputs", FAIL) in [finding[:3] for finding in findings]
    header, *rows = csv.reader(io.StringIO(cli("export", bench.log).stdout))
    assert header == ["time", "a", "zero", "unplugged", "b"]
    first = [row[1] for row in rows].index("1.5")
    expected = [["1.5", "0.0", "", "0.5"], ["", "0.0", "", ""], ["", "0.0", "", "2.4"]]
    assert [row[1:] for row in rows[first : first + 3]] == expected


def test_sleeping_nodes_keep_step_and_a_dead_one_is_left_out_of_a_class(tmp_path):
    """Their clocks are 2% out in opposite directions, which is half a round in 50 s."""
    values = np.random.default_rng(0).choice([0.5, 2.0], 60)
    rows = [
        [value, round(value + 0.001 * (at % 7), 3), "wet" if value > 1 else "dry"] for at, value in enumerate(values)
    ]
    table = write_table(tmp_path / "soil.csv", [["a", "b", "soil"], *rows])
    model = train_table(read_table(table), "soil", method="linear", memory=False).model
    site = site_of([{"inputs": {name: {"pin": 32}}} for name in "ba"], "readings")
    with running(site, model, table, tmp_path) as bench:
        nodes = bench.cluster.nodes
        nodes[1].hardware.sleep_error, nodes[2].hardware.sleep_error = 0.02, -0.02
        logged = bench.play_rows(60)
        assert nodes[1].hardware.slept_us > 40e6  # of the minute after the one that it stays awake for
        nodes[2].power_off()
        alone = bench.play_rows(3)
    assert [event.class_name for event in logged] == list(apply_table(model, read_table(table)).values)
    assert {event[2:4] + event[5:6] for event in logged} == {("soil", None, 2)}
    assert [event[4:6] for event in alone] == [(row[2], 1) for row in rows[:3]]


def test_daily_rounds_start_soon_after_the_head_reboots(tmp_path):
    site = site_of([{"inputs": {"a": {"pin": 32}}}], "readings").model_copy(update={"every_s": 86_400})
    with running(site, None, write_table(tmp_path / "volts.csv", [["a"], [1.5]]), tmp_path) as bench:
        bench.cluster.rewind()
        bench.cluster.head.reset()
        bench.cluster.run_for(125)
        assert [event.value for event in bench.fetch()] == [1.5]


def test_reboots_of_the_head_lose_no_row_and_keep_the_rounds(tmp_path):
    site = site_of([{"inputs": {name: {"pin": 32}}} for name in "ab"], "readings").model_copy(update={"every_s": 70})
    with running(site, None, write_table(tmp_path / "volts.csv", [["a", "b"], [1.5, 0.5]]), tmp_path) as bench:
        first_s = bench.cluster.now_s
        bench.cluster.rewind()
        bench.cluster.run_for(40)
        round_s = bench.fetch()[-1].time_ms / 1000 - bench.time() + bench.cluster.now_s
        for after_s in 72, 139.9, 170, 240:  # just after a row, during a round's sampling, and between rounds
            bench.cluster.run_for(round_s + after_s - bench.cluster.now_s)
            bench.cluster.head.reset()
            bench.cluster.run_for(2)
            bench.fetch()
        bench.cluster.run_for(first_s + 360 - bench.cluster.now_s)
        logged = bench.fetch()
    assert [event.value for event in logged] == [1.5, 0.5] * 5
    assert np.diff([event.time_ms / 1000 for event in logged[::2]]) == pytest.approx(70, abs=5)


def test_a_sleeping_switch_node_loses_no_event_to_bounce_or_to_a_poor_link(tmp_path):
    events = [[1.3 * at, "Küche", ("OPEN", "CLOSE")[at % 2]] for at in range(12)]
    table = write_table(tmp_path / "door.csv", [["time", "sensor", "value"], *events])
    site = site_of([{"inputs": {"Küche": {"pin": 4, "kind": "door"}}}], "switch")
    with running(site, None, table, tmp_path, loss=0.2) as bench:
        bench.cluster.run_for(60)
        slept_us = bench.cluster.nodes[1].hardware.slept_us
        bench.cluster.rewind()
        bench.cluster.run_for(30)
        assert bench.cluster.nodes[1].hardware.slept_us - slept_us > 20e6
        bench.cluster.air.loss = 0
        bench.cluster.run_for(20)
        logged = bench.fetch()
    assert [[event.sensor, event.state] for event in logged] == [event[1:] for event in events]
    assert np.diff([event.time_ms for event in logged]) == pytest.approx(1300, abs=250)


def test_a_node_that_hears_no_beacon_differs_from_one_that_is_off(tmp_path):
    site = site_of([*({"x_m": at, "y_m": at * at} for at in range(3)), {"beacon": True}], "signal")
    table = write_table(tmp_path / "levels.csv", [["node1", "node2", "node3"], [-70.25, "", -50]])
    with running(site, None, table, tmp_path) as bench:
        bench.cluster.nodes[3].power_off()
        assert [event.levels_dbm for event in bench.play_rows(2)] == [((1, -70.25), (2, None))] * 2
    assert read_events(bench.log).site.inputs == ("node1", "node2", "node3")
