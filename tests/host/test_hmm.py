"""The fixed-point Viterbi against hmmlearn and brute force."""

from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st

from motewise.hmm import decode, quantise_arcs, quantise_costs
from motewise_core.decoder import COST_CAP_Q8, viterbi_step


def random_transitions(rng, states, density):
    weights = rng.random((states, states)) * (rng.random((states, states)) < density) + 4 * np.eye(states)
    return weights / weights.sum(axis=1, keepdims=True)


def agreements(rng, states, density, spread):
    """The share of steps on which the path, and the live state, are hmmlearn's, for one random model."""
    peer = GaussianHMM(states)
    peer.startprob_ = np.full(states, 1 / states)
    peer.transmat_ = random_transitions(rng, states, density)
    peer.means_, peer.covars_, peer.n_features = spread * rng.normal(size=(states, 3)), np.ones((states, 3)), 3
    frames = peer.means_[np.repeat(rng.integers(states, size=1250), 8)] + rng.normal(size=(10_000, 3))
    log_likelihoods = -0.5 * np.square(frames[:, None] - peer.means_).sum(axis=2)
    path, live = decode(quantise_costs(log_likelihoods), quantise_arcs(peer.transmat_))
    # What a node says at each step is the end of the best path so far.
    ends = [live[end - 1] == peer.predict(frames[:end])[-1] for end in range(20, 70)]
    return np.mean(path == peer.predict(frames)), np.mean(ends)


@pytest.mark.parametrize(("states", "density", "spread"), [(2, 1, 1), (6, 0.5, 0.5), (6, 1, 3), (35, 0.2, 1)])
def test_the_path_agrees_with_hmmlearn(states, density, spread):
    """Where states are hard to tell apart, one near tie moves a long stretch, so pool twelve models."""
    rng = np.random.default_rng(states)
    paths, lives = np.transpose([agreements(rng, states, density, spread) for _ in range(12)])
    print(f"agreement {paths.mean():.5f}, worst model {paths.min():.5f}")
    assert paths.mean() >= 0.995 and lives.mean() >= 0.99


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 1 << 30))
def test_no_path_is_cheaper_by_brute_force(states, steps, seed):
    rng = np.random.default_rng(seed)
    transitions = random_transitions(rng, states, 0.6)
    costs_q8 = rng.integers(0, 1500, (steps, states)).astype(np.int32)
    with np.errstate(divide="ignore"):
        arcs_q8 = np.rint(-256 * np.log(transitions))

    def cost(path):
        return arcs_q8[:, path[0]].min() + arcs_q8[path[:-1], path[1:]].sum() + costs_q8[range(steps), path].sum()

    best = min(cost(np.array(path)) for path in product(range(states), repeat=steps))
    assert cost(decode(costs_q8, quantise_arcs(transitions))[0]) == best


@given(st.integers(1, 9), st.integers(1, 40), st.sampled_from([3, 2000, COST_CAP_Q8]), st.integers(0, 1 << 30))
def test_few_states_in_one_vector_decode_as_a_node_does(states, steps, most_q8, seed):
    """With ties, capped scores, and a state that nothing enters."""
    rng = np.random.default_rng(seed)
    arcs = quantise_arcs(rng.choice([0, 0.5, 1e-60], (states, states)))
    costs_q8 = rng.integers(0, most_q8 + 1, (steps, states)).astype(np.int32)
    scores_q8, back = np.zeros(2 * states + 1, np.int32), np.zeros((steps, states), np.int16)
    live = [viterbi_step(scores_q8, arcs, costs_q8[step], back[step], states) for step in range(steps)]
    path = [live[-1]]
    for row in back[:0:-1]:
        path.insert(0, row[path[0]])
    assert [each.tolist() for each in decode(costs_q8, arcs)] == [path, live]


def test_scores_stay_bounded_under_the_worst_costs():
    rng = np.random.default_rng(0)
    transitions = np.array([[1, 1e-300, 0], [0, 1e-300, 0], [0, 1e-300, 0]])  # nothing enters the last state
    arcs, scores_q8, back = quantise_arcs(transitions), np.zeros(7, np.int32), np.zeros(3, np.int16)
    for costs_q8 in rng.choice([0, COST_CAP_Q8], (20_000, 3), p=[0.1, 0.9]).astype(np.int32):
        best = viterbi_step(scores_q8, arcs, costs_q8, back, 3)
        assert scores_q8[best] == 0 == min(scores_q8)
        assert max(scores_q8[:3]) <= COST_CAP_Q8 and max(scores_q8) < 1 << 22


def test_impossible_and_missing_likelihoods_cost_the_cap():
    costs_q8 = quantise_costs(np.array([[-1, -np.inf, -2], [np.nan, -5, -1e30]]))
    assert costs_q8.tolist() == [[0, COST_CAP_Q8, 256], [COST_CAP_Q8, 0, COST_CAP_Q8]]


def test_no_steps_give_no_path():
    assert len(decode(np.zeros((0, 2), np.int32), quantise_arcs(np.eye(2)))[0]) == 0
