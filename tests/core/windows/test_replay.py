"""A head on a battery against a live one, in the simulator."""

import numpy as np
import pytest

from motewise.check import WARN, battery_findings
from motewise.recording import open_recording
from motewise.replay import replay, replay_levels, run
from motewise.replay.to_log import write_log
from motewise.report import build_report
from motewise.road.models import load_road_model
from motewise.site import make_site
from motewise.spectrum import default_signal
from motewise.synth import Road, street, synthesise
from motewise_core.radio.sleep_clock import SleepClock

MINUTES, PER_HOUR = 6, 240
ON_A_NODE = {"power": "battery", "node": 2}


def site_with(head, nodes=4, **settings):
    return make_site(street(nodes).model_dump(exclude_unset=True) | {"head": head} | settings)


@pytest.fixture(scope="module")
def model():
    return load_road_model("starter")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "road"
    road = Road(MINUTES, per_hour=PER_HOUR, platoon=0, most_at_once=1, distractors_per_hour=0, snr_db=25, seed=3)
    vehicles = synthesise(folder, street(4), road).vehicles
    return open_recording(folder).all_levels(default_signal()), vehicles


def speed_errors(result, vehicles):
    """Of the vehicles that were counted, each of which must be counted once and at its time."""
    true_s = np.array([(vehicle.enter_s + vehicle.leave_s) / 2 for vehicle in vehicles])
    apart_s = abs(np.array([[each.time_s] for each in result.passes]) - true_s)
    assert apart_s.min(axis=1).max() < 0.5 and len(set(apart_s.argmin(axis=1))) == len(result.passes)
    assert len(result.passes) >= len(vehicles) - 1
    pairs = zip(result.passes, apart_s.argmin(axis=1), strict=True)
    return [abs(each.speed_kmh / vehicles[at].speed_kmh - 1) for each, at in pairs]


@pytest.mark.parametrize("head, loss", [(ON_A_NODE, 0), ({"power": "battery"}, 0), (ON_A_NODE, 0.2)])
def test_it_counts_as_a_live_head_does_on_a_fraction_of_the_current(model, scene, head, loss):
    result = replay_levels(model, site_with(head), scene[0], loss=loss)
    summary = result.summary()
    assert np.median(speed_errors(result, scene[1])) < 0.015 and summary["unobserved_s"] < 2
    assert len(result.coverage()) < 6, "once joined, no node is ever counted as down"
    assert summary["head_mean_ma"] < (30 if "node" in head else 12) and summary["cluster_ma"] < 85
    assert result.head_usage.sends >= MINUTES * 60 // 5.12 - 1
    assert result.head_usage.listening_ms > 140 * result.head_usage.sends


def test_speed_rests_on_taking_the_sleep_timers_error_out(model, scene, monkeypatch):
    monkeypatch.setattr(run, "SLEEP_CLOCK_ERROR", 0.02)
    corrected = replay_levels(model, site_with(ON_A_NODE), scene[0], seed=1)
    assert np.median(speed_errors(corrected, scene[1])) < 0.015
    head_ms, true_ms = corrected.head_time
    assert abs(head_ms - true_ms) < 250 < 0.02 * corrected.head_usage.asleep_ms

    monkeypatch.setattr(SleepClock, "slept", lambda self, ticks_ms: None)
    monkeypatch.setattr(SleepClock, "ticks_for", lambda self, duration_ms: duration_ms)
    raw = replay_levels(model, site_with(ON_A_NODE), scene[0], seed=1)
    assert sum(node.usage.unanswered for node in raw.nodes) > 10 + sum(n.usage.unanswered for n in corrected.nodes)


def test_a_node_that_dies_is_marked_down_and_the_windows_stay_short(model, scene):
    result = replay_levels(model, site_with({"power": "battery"}), scene[0], fail_s={1: 10, 3: 10})
    assert result.coverage()[-1][2] == (2, 4) and result.head_mean_ma < 12


def test_the_firmware_decides_as_the_host_does(model, tmp_path):
    synthesise(tmp_path, site_with(ON_A_NODE, 3), Road(1, per_hour=400, snr_db=25, seed=2))
    recording = open_recording(tmp_path)
    recording.site.head.__dict__.update(vars(site_with(ON_A_NODE, 3).head))
    host, firmware = (replay(model, recording, runtime=name, loss=0.1) for name in ("host", "micropython"))
    assert host.methods.windows and host.passes and host.head_usage.asleep_ms
    assert firmware.passes == host.passes and firmware.summary() == host.summary()


@pytest.mark.parametrize("head", [{}, {"power": "battery"}, ON_A_NODE])
def test_check_replay_and_the_report_give_one_forecast(model, scene, head, tmp_path):
    site = site_with(head)
    result = replay_levels(model, site, scene[0])
    write_log(tmp_path / "count.db", result, "replay:1", 1_800_000_000)
    reported = {board.node: board.battery_days for board in build_report([tmp_path / "count.db"]).surveys[0].boards}
    summary = result.summary()
    replayed = [summary["head"]["battery_days"], summary["nodes"][0]["battery_days"]]
    assert [reported[0], reported[1]] == pytest.approx(replayed, abs=0.1)
    findings = battery_findings(site, 7, len(scene[1]) * 1440 // MINUTES)
    assert len(findings) == 5 - ("node" in head)
    checked = [float(finding.text.split(" give ")[1].split()[0]) for finding in findings[:2]]
    assert checked[1] == pytest.approx(replayed[1], rel=0.15)
    # A head with nothing else to do spends much of six minutes' charge while its nodes join.
    assert checked[0] == pytest.approx(replayed[0], rel=0.25 if head == {"power": "battery"} else 0.15)


def test_a_zone_policy_keeps_the_head_live_and_check_says_so():
    head, *_, power = battery_findings(site_with({"power": "battery"}, policy="paper"), 1)
    assert "at 100 mA" in head.text and (power.topic, power.verdict) == ("power", WARN)
