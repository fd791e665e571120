"""The main job on the semi-synthetic benchmark, through the commands, judged by the reference scorer."""

import json
import subprocess
import sys

import pytest

from motewise.runtimes import cache_folder
from tools.bench_road import Bench


@pytest.fixture(scope="module")
def run(cli, shared, tmp_path_factory):
    scenes, folder = Bench(shared, cache_folder() / "scenes" / "test", None), tmp_path_factory.mktemp("real")
    cli("train", scenes.scene("train"), "-o", folder / "model")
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
