"""Runs the examples of docs/extending.md."""

import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from motewise.errors import MotewiseError
from motewise.flash import HEAD, flash_board
from motewise.recording import open_recording
from motewise.replay import replay
from motewise.road import load_road_model
from motewise.virtual import VirtualCluster
from motewise_core.road.policy import Policy
from motewise_core.zone.policies import Paper
from tests.device.bench import road_site
from tests.device.probes import crash_of

PAGE = (Path(__file__).parents[3] / "docs/extending.md").read_text()
POLICY, SWEEP, FUSER = re.findall(r"```python\n(.*?)```", PAGE, re.S)
POLICY_COMMAND, FUSER_COMMAND = (shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*?)```", PAGE, re.S))


@pytest.fixture
def folder(tmp_path, scene, model_file, monkeypatch):
    (tmp_path / "turns.py").write_text(POLICY)
    (tmp_path / "loudest.py").write_text(FUSER)
    (tmp_path / "street").symlink_to(scene)
    (tmp_path / "road.model").symlink_to(model_file)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_worked_policy_saves_charge_and_is_the_same_on_both_runtimes(folder, cli):
    on_micropython = json.loads(cli(*POLICY_COMMAND, "--json").stdout)
    result = replay(load_road_model("starter"), open_recording("street"), policy="turns.py:TakeTurns")
    assert result.summary() == on_micropython and on_micropython["policy"] == "TakeTurns"
    assert result.scores["pass_f1"] > 0.8 and result.scores.items() <= on_micropython.items()

    printed = subprocess.run([sys.executable, "-c", SWEEP], capture_output=True, text=True, check=True).stdout
    currents_ma = [float(line.split()[2]) for line in printed.splitlines()]
    assert currents_ma[0] < currents_ma[1] < currents_ma[2]


def test_the_worked_fuser_and_the_papers_options(folder, cli, model):
    on_micropython = json.loads(cli(*FUSER_COMMAND, "--json", "--runtime", "micropython").stdout)
    street = open_recording("street")
    as_object = replay(model, street, policy=Paper(idle_nodes=2, idle_epochs=(1, 4)), fusion="loudest.py:Loudest")
    assert as_object.summary() == on_micropython and on_micropython["fusion"] == "Loudest"
    assert on_micropython["frames_up"] < 0.7 * replay(model, street, policy="paper").frames_up
    assert on_micropython["state_accuracy"] > 0.3


def test_an_objects_options_reach_flashed_boards_and_a_crash_names_the_users_own_line(folder):
    (folder / "turns.py").write_text(
        POLICY + "\n    def obey(self, idle_ms, state):\n        raise KeyError(self.listeners)\n"
    )
    spec = importlib.util.spec_from_file_location("turns", folder / "turns.py")
    sys.modules["turns"] = turns = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(turns)
    site, starter = road_site(policy="turns.py:TakeTurns"), load_road_model("starter")
    with VirtualCluster(site, folder / "boards", speed=10) as cluster:
        flash_board(site, starter, HEAD, cluster.head.port)
        flash_board(site, starter, 1, cluster.nodes[1].port, policy=turns.TakeTurns(listeners=7))
        cluster.run_for(15)
        assert not crash_of(cluster.head)
        crash = crash_of(cluster.nodes[1])
    assert f'turns.py", line {len(POLICY.splitlines()) + 3}, in obey' in crash and "KeyError: 7" in crash
    assert re.search(r'motewise_core.road.node", line \d+, in talk', crash)


def test_a_recordings_site_file_runs_no_code(folder, scene):
    shutil.copytree(scene, folder / "found")
    (folder / "found/turns.py").write_text("open('ran', 'w')")
    site_file = folder / "found/site.toml"
    site_file.write_text('policy = "turns.py:TakeTurns"\n' + site_file.read_text())
    with pytest.raises(MotewiseError, match="names code as its policy.*--policy"):
        replay(load_road_model("starter"), open_recording("found"))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    "text, options, message",
    [
        (POLICY, {"policy": "absent.py:X"}, "absent.py: no such file"),
        (POLICY, {"policy": "mine.py:Other"}, "defines no Other"),
        ("\n1 / 0", {"policy": "mine.py:X"}, "mine.py, line 2: ZeroDivisionError"),
        (FUSER, {"policy": "mine.py:Loudest"}, "Loudest is no policy"),
        (POLICY, {"fusion": "mine.py:TakeTurns"}, "TakeTurns is no fuser"),
        (FUSER, {"policy": "thrifty", "fusion": "mine.py:Loudest"}, "thrifty does not work with fusion Loudest"),
        ("import numpy\n" + POLICY + "    x = numpy.pi\n", {"policy": "mine.py:TakeTurns"}, "mine.py needs numpy"),
        (POLICY + "odd = TakeTurns(listeners={1})\n", {"policy": "mine.py:odd"}, "listeners is a set"),
        ("", {"idle_nodes": 2}, "thrifty has no idle_nodes; add --policy paper"),
        ("", {"policy": "paper", "idle_epochs": (3, 2)}, "idle_epochs is 3 to 2"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_mistakes_are_named(folder, model, text, options, message):
    (folder / "mine.py").write_text(text)
    with pytest.raises(MotewiseError, match=message):
        replay(model, open_recording("street"), runtime="micropython", **options)


def test_a_class_that_is_in_no_file_runs_on_the_host_alone(scene):
    class Awake(Policy):
        pass

    starter, street = load_road_model("starter"), open_recording(scene)
    assert {node["asleep_share"] for node in replay(starter, street, policy=Awake).summary()["nodes"]} == {0}
    with pytest.raises(MotewiseError, match="top level of a .py file"):
        replay(starter, street, policy=Awake, runtime="micropython")
