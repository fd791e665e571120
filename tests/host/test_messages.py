"""What a technician reads in the terminal."""

from types import SimpleNamespace

import pytest

from motewise.boards.faults import reasons
from motewise.check import FAIL, OK, UNKNOWN, WARN, Finding
from motewise.check.describe import describe_findings
from motewise.link import HeadStatus, NodeStatus
from motewise.link.messages import node_faults
from motewise.monitor.view import CsvView
from motewise.road.describe import describe_training
from motewise.synth import Road, street, synthesise
from motewise_core.radio import wire

PASSING = [
    Finding("head", "model", OK, "1a2b"),
    Finding("head", "clock", OK, "set"),
    *(Finding(f"node {node}", topic, OK, "fine") for node in (1, 2, 3) for topic in ("link", "clock", "microphone")),
    *(Finding(f"node {node}", "voltage", UNKNOWN, "no divider") for node in (1, 2, 3)),
    Finding("site", "order", OK, "see that north meets node 1 first"),
]


def test_a_passing_check_is_a_few_lines():
    assert describe_findings(PASSING).splitlines() == [
        "head     clock       ok       set",
        "nodes    voltage     unknown  no divider",
        "site     order       ok       see that north meets node 1 first",
        "0 failed, 0 warnings, 12 passed, 3 not tested. --all lists them.",
    ]
    assert len(describe_findings(PASSING, show_all=True).splitlines()) == len(PASSING) + 1


def test_a_fault_of_some_nodes_names_each():
    faults = [Finding(f"node {node}", "clipping", FAIL, "move it") for node in (1, 3)]
    said = describe_findings([*PASSING, *faults, Finding("head", "journal", WARN, "fetch it")])
    assert "node 1   clipping    FAIL" in said and "node 3   clipping    FAIL" in said and "fetch it" in said
    assert "2 failed, 1 warning," in said


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(0, "another model or version"), (wire.FLAG_DEAD_INPUT, "dead input"), (wire.FLAG_TOO_SLOW, "cannot keep up")],
)
def test_monitor_says_why_a_node_is_faulty(flags, reason, capsys):
    status = HeadStatus(*[0] * 9, (NodeStatus(1, "faulty", -60, 0, {"flags": flags}),))
    CsvView(street(nodes=1))(SimpleNamespace(note="", status=status, entries=[]))
    line = capsys.readouterr().err.splitlines()[0]
    assert line.startswith(f"node 1: faulty, {reason}") and line.count(",") == 1


def test_monitor_says_when_nodes_are_silent_because_the_head_has_just_restarted(capsys):
    view = CsvView(street(nodes=1))
    for uptime_s, is_awaited in (5, True), (90, False):
        status = HeadStatus(0, uptime_s, *[0] * 7, (NodeStatus(1, "silent", 0, None, {"flags": 0}),))
        view(SimpleNamespace(note="", status=status, entries=[]))
        text = capsys.readouterr().err
        assert ("just restarted" in text, "node 1: silent" in text) == (is_awaited, not is_awaited)


def test_every_fault_has_its_words():
    for bit in range(16):
        assert len(reasons(1 << bit)) == len(node_faults(1 << bit))


def test_train_keeps_the_zone_s_scores_for_details():
    held_out = {"seconds": 90, "vehicles": 9, "pass_f1": 0.9, "state_accuracy": 0.8}
    held_out |= {"node_accuracy_float": 0.71, "node_accuracy_fixed": 0.7}
    assert describe_training({"light": 40}, held_out).endswith("(90 s, 9 vehicles): pass F1 0.900.")
    assert "Loss from fixed point: +1.00 points" in describe_training({"light": 40}, held_out, details=True)


def test_replay_names_its_methods_only_when_asked(cli, tmp_path):
    synthesise(tmp_path / "street", street(nodes=2), Road(minutes=0.5, per_hour=600))
    plain, detailed = (cli("replay", "starter", tmp_path / "street", *more).stdout for more in ([], ["--details"]))
    assert "pass F1" in plain
    for words in ("fusion tracks", "state accuracy", "frames up"):
        assert words in detailed and words not in plain
