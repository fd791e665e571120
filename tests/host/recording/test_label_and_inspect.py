import json

import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.modelfile import put_table, save_model
from motewise.recording import open_recording, read_labels
from motewise.replay.results import Pass
from motewise.road.drafting import labels_from_passes
from motewise.synth import Road, street, synthesise
from motewise_core.model import Model


def test_a_draft_finds_the_vehicles_and_overwrites_nothing(cli, tmp_path):
    truth = synthesise(tmp_path, street(), Road(minutes=4, most_at_once=2, snr_db=25)).labels
    before = (tmp_path / "labels.txt").read_bytes()
    cli("label", tmp_path)
    draft = read_labels(tmp_path / "labels.draft.txt")
    found = [any(abs(each.middle_s - label.middle_s) < 1 for each in draft) for label in truth]
    assert np.mean(found) >= 0.75 and len(draft) <= len(truth) + 2
    with pytest.raises(MotewiseError, match="still needs its class"):
        read_labels(tmp_path / "labels.draft.txt", ["light", "heavy"])
    for options in ([], ["-o", tmp_path / "labels.txt"]):
        assert "may hold your corrections" in cli("label", tmp_path, *options, status=2).stderr
    assert (tmp_path / "labels.txt").read_bytes() == before
    assert len(open_recording(tmp_path).labels) == len(truth)


def test_a_pass_becomes_its_time_in_the_zone():
    passes = [
        Pass(30, "HEAVY", 1, 36, 90, (1, 2)),
        Pass(50, "tram", None, None, 50, (1,)),
        Pass(1, "light", 1, 36, 90, ()),
    ]
    assert labels_from_passes(passes, street(), "light") == [(1, 1, "light"), (26, 34, "heavy"), (50, 50, "light")]


def test_inspect_describes_any_kind_of_model(cli, tmp_path):
    model = Model("anything", {"classes": ["\x1b[2Jtap"], "host": {"accuracy": 0.5}})
    put_table(model, "node.weights", np.zeros((3, 5), np.int16))
    save_model(model, tmp_path / "a.model")
    facts = json.loads(cli("inspect", tmp_path / "a.model", "--json").stdout)
    assert facts["kind"] == "anything" and facts["settings"] == model.meta
    assert facts["bytes"] == (tmp_path / "a.model").stat().st_size
    assert facts["tables"] == [{"name": "node.weights", "type": "int16", "shape": [3, 5], "bytes": 30}]
    text = cli("inspect", tmp_path / "a.model").stdout
    assert "accuracy: 0.5" in text and "\x1b" not in text
    (tmp_path / "a.model").write_bytes(model.to_bytes()[:-9])
    assert "cut short" in cli("inspect", tmp_path / "a.model", status=2).stderr
