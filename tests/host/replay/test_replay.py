import copy
import json
import shutil

import numpy as np
import pytest
import soundfile

from motewise.boards import load_board
from motewise.boards.energy import Usage
from motewise.cluster import choose_methods
from motewise.recording import open_recording
from motewise.replay import replay, replay_levels
from motewise.replay.scores import score
from motewise.synth import Road, street, synthesise
from motewise_core.radio import wire
from motewise_core.zone.fusion import FUSERS

METHODS = [("thrifty", None), ("paper", "vote"), *(("always", fusion) for fusion in FUSERS)]


@pytest.fixture(scope="module")
def heard(model, scene):
    recording = open_recording(scene)
    return recording, recording.all_levels(model.meta["signal"])


def outcome(result):
    return result.states.tolist(), result.passes, result.summary(), result.coverage()


@pytest.mark.parametrize(("policy", "fusion"), METHODS)
def test_the_firmware_decides_as_the_host_does(model, scene, policy, fusion):
    options = {"policy": policy, "fusion": fusion, "loss": 0.1, "seed": 3, "fail_s": {2: 70}}
    host, firmware = (replay(model, open_recording(scene), runtime=on, **options) for on in ("host", "micropython"))
    assert outcome(firmware) == outcome(host)
    assert len(host.passes) > 10 and host.states[:, 2:].any()


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "fusion"), METHODS)
def test_a_16_node_head_runs_in_the_small_heap(model, tmp_path, policy, fusion):
    site = street(nodes=16, spacing_m=10)
    synthesise(tmp_path / "long", site, Road(minutes=0.8, per_hour=1200, seed=4))
    result = replay(model, open_recording(tmp_path / "long"), policy=policy, fusion=fusion, runtime="micropython")
    assert len(result.passes) >= 3 and max(len(up) for _, _, up in result.coverage()) == 16


@pytest.mark.parametrize(("policy", "fusion"), METHODS)
def test_cutting_the_audio_leaves_earlier_states_unchanged(model, heard, policy, fusion):
    recording, levels = heard
    methods = choose_methods(model, recording.site, policy, fusion)
    whole = replay_levels(model, recording.site, levels, methods, loss=0.1).states
    for slices in np.random.default_rng(0).integers(100, 1400, 8):
        cut = replay_levels(model, recording.site, {n: rows[:slices] for n, rows in levels.items()}, methods, loss=0.1)
        final_ms = (slices + 1) * 128 - 2000  # the cut may lie anywhere in the next slice
        assert cut.states[cut.states[:, 1] <= final_ms].tolist() == whole[whole[:, 1] <= final_ms].tolist()


def test_labels_do_not_reach_the_cluster(cli, model_file, scene, tmp_path):
    shutil.copytree(scene, tmp_path / "bare", ignore=shutil.ignore_patterns("labels.txt", "vehicles.csv"))
    said = {}
    for name, folder in (("labelled", scene), ("bare", tmp_path / "bare")):
        files = ("--states", tmp_path / f"{name}-s.csv", "--passes", tmp_path / f"{name}-p.csv")
        said[name] = json.loads(cli("replay", model_file, folder, "--json", *files).stdout)
    for kind, header in (("s", "start_s,end_s,light,heavy"), ("p", "time_s,class,direction,speed_kmh")):
        assert (tmp_path / f"bare-{kind}.csv").read_text() == (tmp_path / f"labelled-{kind}.csv").read_text()
        assert (tmp_path / f"bare-{kind}.csv").read_text().splitlines()[0] == header
    assert said["labelled"]["pass_f1"] > 0.8 and "pass_f1" not in said["bare"]
    assert {"frames_up", "frames_down", "bytes_up", "bytes_down", "node_mean_ma"} <= set(said["bare"])


def test_always_costs_what_arithmetic_says(model, heard):
    recording, levels = heard
    summary = replay_levels(model, recording.site, levels, choose_methods(model, recording.site, "always")).summary()
    assert summary["frames_up"] == 4 * (len(levels[1]) // 4 + 2)  # two more to open the session
    listening = summary["passes"] * wire.OFFER_WAIT_MS / 1000 / summary["duration_s"]  # briefly, after each sighting
    assert summary["node_mean_ma"] == pytest.approx(31.2 + 4.4 / 0.512 + (100 - 31.2) * listening, abs=0.15)


def test_charge_adds_up_over_the_states():
    usage = Usage(total_ms=100_000, asleep_ms=60_000, listening_ms=1000, sends=10, unanswered=2)
    assert usage.mean_ma(load_board("esp32").currents) == pytest.approx((39 * 31.2 + 120 + 100 + 44 + 15.4) / 100)


def test_a_sleeping_node_is_deaf_until_it_has_settled(model, heard):
    recording, levels = heard
    first = replay_levels(model, recording.site, levels)
    noisy = {node: rows.copy() for node, rows in levels.items()}
    for node in first.nodes:
        for start_ms, end_ms in np.array(node.asleep_spans_ms).reshape(-1, 2):
            noisy[node.id][start_ms // 128 : (end_ms + 256) // 128] = 2400
    assert sum(node.usage.asleep_ms for node in first.nodes) > 30_000
    assert outcome(replay_levels(model, recording.site, noisy)) == outcome(first)


def test_a_dead_radio_is_a_gap_and_not_an_empty_road(cli, model_file, scene, tmp_path):
    said = cli("replay", model_file, scene, "--loss", 1, "--states", tmp_path / "s.csv").stdout
    assert "Passes: unknown" in said and "Not observed: 180 s" in said
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1


def test_a_short_file_is_a_gap_at_that_node(model, scene, tmp_path):
    shutil.copytree(scene, tmp_path / "uneven")
    sound, rate = soundfile.read(scene / "node3.wav", dtype="int16")
    soundfile.write(tmp_path / "uneven" / "node3.wav", sound[: 60 * rate], rate)
    recording = open_recording(tmp_path / "uneven")
    host, firmware = (replay(model, recording, runtime=on) for on in ("host", "micropython"))
    assert outcome(firmware) == outcome(host)
    assert host.coverage()[-1][2] == (1, 2, 4) and score(host, recording.labels)["pass_f1"] > 0.8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--policy", "thirfty"], "thrifty"),
        (["--policy", "thrifty", "--fusion", "vote"], "does not work with"),
        (["--fusion", "voting"], "vote"),
        (["--loss", "20"], "0.2 for 20%"),
        (["--fail", "9"], "no node 9"),
        (["--runtime", "board"], "micropython"),
    ],
)
def test_bad_options_are_named(cli, model_file, scene, options, words):
    assert words in cli("replay", model_file, scene, *options, status=2).stderr


def test_a_truncated_model_is_refused_and_nothing_is_written(cli, model_file, scene, tmp_path):
    (tmp_path / "cut.model").write_bytes(model_file.read_bytes()[:-100])
    said = cli("replay", tmp_path / "cut.model", scene, "--states", tmp_path / "s.csv", status=2).stderr
    assert "cut.model" in said and "cut short" in said and len(said.splitlines()) == 1
    assert not (tmp_path / "s.csv").exists()


def test_a_lone_node_at_the_end_of_the_zone_is_scored_fairly(model, scene):
    recording = open_recording(scene / "node1.wav")
    result = replay(model, recording)
    assert score(result, recording.labels)["pass_f1"] > 0.75 and {p.direction for p in result.passes} == {None}


def test_zone_tables_from_another_zone_give_way_to_the_tracker(model, heard):
    recording, levels = heard
    elsewhere = copy.deepcopy(model)
    elsewhere.meta["zone"]["length_m"] = 20
    assert choose_methods(model, recording.site, "paper").fusion == "neural"
    result = replay_levels(elsewhere, recording.site, levels, choose_methods(elsewhere, recording.site, "paper"))
    thrifty = replay_levels(model, recording.site, levels)
    ours, theirs = (score(each, recording.labels)["occupied_accuracy"] for each in (result, thrifty))
    assert result.methods.fusion == "tracks" and ours > max(0.3, theirs - 0.1)


def test_an_output_with_nowhere_to_go_is_refused_first(cli, model_file, scene):
    assert (
        "not a writable folder" in cli("replay", model_file, scene, "--passes", model_file / "p.csv", status=2).stderr
    )


def test_results_never_replace_the_labels(cli, model_file, scene):
    assert "also an input" in cli("replay", model_file, scene, "--passes", scene / "labels.txt", status=2).stderr
