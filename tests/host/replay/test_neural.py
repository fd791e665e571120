import numpy as np
import pytest

from motewise.cluster import choose_methods
from motewise.recording import open_recording
from motewise.replay import replay, replay_levels
from motewise.replay.scores import score
from motewise.synth import Road, street, synthesise
from motewise.zone.neural_training import node_reports
from motewise_core.zone.policies import Always


def accuracy(model, folder, fusion, **options):
    recording = open_recording(folder)
    return score(replay(model, recording, fusion=fusion, **options), recording.labels)["state_accuracy"]


def test_beats_the_vote_and_survives_idle_and_lost_nodes(model, scene):
    whole = accuracy(model, scene, "neural")
    assert whole > accuracy(model, scene, "vote")
    for options in ({"policy": "paper"}, {"loss": 0.3}, {"fail_s": {2: 0}}):
        assert accuracy(model, scene, "neural", **options) > whole - 0.1


@pytest.mark.parametrize(("nodes", "spacing_m"), [(2, 50), (7, 10)])
def test_keeps_up_with_the_vote_on_other_node_counts(model, tmp_path, nodes, spacing_m):
    synthesise(
        tmp_path / "other",
        street(nodes=nodes, spacing_m=spacing_m),
        Road(minutes=3, per_hour=400, most_at_once=2, seed=5),
    )
    assert accuracy(model, tmp_path / "other", "neural") > accuracy(model, tmp_path / "other", "vote") - 0.03


def test_training_sees_the_reports_that_nodes_send(model, scene, monkeypatch):
    recording = open_recording(scene)
    levels = recording.all_levels(model.meta["signal"])
    sent = []
    monkeypatch.setattr(
        Always, "take", lambda self, peer, kind, age_ms, payload: peer.index or sent.append(tuple(payload[1:]))
    )
    replay_levels(model, recording.site, levels, choose_methods(model, recording.site, "always", "neural"))
    rebuilt = node_reports(model, 1, levels[1])[:, 1:]
    assert len(sent) > 300
    np.testing.assert_array_equal(sent[-300:-1], rebuilt[len(rebuilt) - 300 : -1])
