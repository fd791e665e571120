import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from motewise.cluster import choose_methods
from motewise.hmm import decode
from motewise.modelfile import get_table
from motewise.recording import open_recording
from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.scores import MATCH_S, match_times
from motewise.road.starter import STARTER_FILE
from motewise.site import make_site
from motewise.spectrum import default_signal
from motewise.zone.training import (
    EMISSIONS,
    count_transitions,
    emission_costs,
    epoch_features,
    fixed_point_loss,
    train_zone,
    zone_states,
)
from motewise_core.model import Model


def test_two_classes_and_two_vehicles_give_the_papers_six_states():
    assert zone_states(2, 2) == [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]


def test_transitions_are_counted_and_one_vehicle_moves_at_a_time():
    transitions = count_transitions(zone_states(2, 2), [np.array(([0] * 9 + [1]) * 1000), np.array([1, 2] * 50)])
    assert transitions[0, 1] == pytest.approx(1 / 9, abs=0.001)
    assert np.flatnonzero(transitions[1]).tolist() == [0, 1, 3, 4]
    assert np.flatnonzero(transitions[5]).tolist() == [2, 5]  # never seen, and still has a way out
    assert np.allclose(transitions.sum(axis=1), 1)


@given(*[st.lists(st.floats(0, 40), max_size=12).map(sorted)] * 2)
def test_matching_finds_as_many_and_as_near_pairs_as_the_hungarian_method(true_s, said_s):
    true, said = np.array(true_s)[:, None], np.array(said_s)
    near = (said >= true - MATCH_S) & (said <= true + MATCH_S)
    worth = near * (1000 - abs(said - true))
    pairs = match_times(true_s, said_s)
    assert len({i for i, _ in pairs}) == len({j for _, j in pairs}) == len(pairs)
    assert sum(worth[pair] for pair in pairs) == pytest.approx(
        worth[linear_sum_assignment(worth, maximize=True)].sum(), abs=1e-6
    )


@pytest.mark.parametrize("emission", EMISSIONS)
def test_a_node_reports_what_training_computed_even_with_unseen_states(scene, emission):
    recording = open_recording(scene)
    levels = recording.all_levels(default_signal())
    model = Model("road", {"signal": default_signal(), "classes": ["light", "heavy", "tram"]})
    example = Example(recording.site, recording.labels, {node: levels[node] for node in (1, 2)})
    floats = train_zone(model, [example], emission)
    accuracy = fixed_point_loss(model, floats, [example])
    assert accuracy["fixed"] > 0.6 and abs(accuracy["fixed"] - accuracy["float"]) < 0.01
    assert model.for_node(3).tables == model.for_node(4).tables != model.for_node(2).tables  # pooled, and its own
    for node in (2, 3):
        site = make_site({"classes": ["light"], "zone_m": [0, 9], "node": [{"id": node}]})
        said = (
            replay_levels(model, site, {node: levels[node]}, choose_methods(model, site, "always", "vote"))
            .states[:, 2:]
            .tolist()
        )
        costs_q8 = emission_costs(model, node, epoch_features(levels[node], 4)[0])
        live = decode(costs_q8, get_table(model, "all.zone.arcs"))[1][model.meta["zone"]["lag_epochs"] :]
        assert said[: len(live)] == [model.meta["zone"]["states"][state] for state in live]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "labels.txt").unlink(), "labels.txt is missing"),
        (lambda folder: (folder / "labels.txt").write_text("1\t5\tlight\n8\t12\thaevy\n"), "haevy"),
        (lambda folder: (folder / "labels.txt").write_text("1\t5\tlight\n"), "only 1 vehicles"),
        (lambda folder: (folder / "node2.wav").write_text("not sound"), "node2.wav"),
    ],
)
def test_a_bad_recording_gets_one_message_and_keeps_the_old_model(cli, scene, tmp_path, spoil, words):
    spoil(shutil.copytree(scene, tmp_path / "bad"))
    shutil.copy(STARTER_FILE, tmp_path / "m")
    said = cli("train", tmp_path / "bad", "-o", tmp_path / "m", status=2).stderr
    assert words in said and len(said.splitlines()) == 1
    assert (tmp_path / "m").read_bytes() == STARTER_FILE.read_bytes()
