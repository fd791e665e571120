"""The main job on the semi-synthetic benchmark, through the commands, judged by the reference scorer."""

import json
import subprocess
import sys

import pytest

from motewise.cluster import choose_methods
from motewise.modelfile import load_model
from motewise.replay import replay_levels
from motewise.replay.scores import score
from motewise.runtimes import cache_folder
from tools.papers.zone_fusers import FAULTS, load_scene, with_fault
from tools.road.bench import Bench

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scenes(shared):
    return Bench(shared, cache_folder() / "scenes" / "test", None)


@pytest.fixture(scope="module")
def folder(cli, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    cli("train", scenes.scene("train"), "-o", folder / "model")
    return folder


@pytest.fixture(scope="module")
def run(cli, shared, scenes, folder):
    busy, files = scenes.scene("busy"), ["--states", folder / "states.csv", "--passes", folder / "passes.csv"]

    def replay(*options):
        said = json.loads(cli("replay", folder / "model", busy, "--json", *files, *options).stdout)
        scored = json.loads(subprocess.check_output([sys.executable, shared / "tools/score.py", busy, *files]))
        for name in ("state_accuracy", "occupied_accuracy", "pass_f1", "count_error"):
            assert said[name] == pytest.approx(scored[name], abs=0.007)
        return said | scored | {"files": [files[1].read_text(), files[3].read_text()]}

    return replay


@pytest.mark.parametrize("fusion", [[], ["--fusion", "vote"]], ids=["default", "vote"])
def test_paper_saves_reports_at_little_cost(run, fusion):
    always, paper = run("--policy", "always", *fusion), run("--policy", "paper", *fusion)
    assert always["state_accuracy"] >= 0.62 and always["occupied_accuracy"] >= 0.45
    assert paper["frames_up"] <= 0.9 * always["frames_up"]
    assert paper["state_accuracy"] >= always["state_accuracy"] - 0.013


def test_the_default_counts_and_the_firmware_agrees(run):
    host = run()
    assert host["pass_f1"] >= 0.94 and host["direction_accuracy"] >= 0.97 and host["speed_median_error"] <= 0.05
    assert host["state_accuracy"] >= 0.76 and host["occupied_accuracy"] >= 0.57
    assert host["frames_up"] + host["frames_down"] <= 0.15 * 4 * 2400 / 0.512 and host["node_mean_ma"] <= 35
    assert run("--runtime", "micropython") == host


@pytest.mark.parametrize("fault", FAULTS)
def test_evidence_beats_the_vote_and_names_a_faulty_node(scenes, folder, fault):
    model, busy = load_model(folder / "model"), with_fault(load_scene(scenes.scene("busy")), 2, fault)
    vote, evidence, idling = (
        replay_levels(model, busy.site, busy.levels, choose_methods(model, busy.site, *methods))
        for methods in (("always", "vote"), ("always", "evidence"), ("paper", "evidence"))
    )
    assert score(evidence, busy.labels)["state_accuracy"] > score(vote, busy.labels)["state_accuracy"]
    idled = [len(node.idle_spans_ms) for node in idling.nodes]
    assert idled.pop(1) > 1.5 * max(idled)
