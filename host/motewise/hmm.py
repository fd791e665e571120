"""Turns an HMM's probabilities into the core decoder's tables, and decodes whole sequences with its kernel."""

import numpy as np

from motewise.jit import compiled
from motewise_core.decoder import COST_CAP_Q8, viterbi_step

Q8 = 256


def quantise_arcs(transitions: np.ndarray) -> np.ndarray:
    """The decoder's arc list for `transitions[source, target]`. A zero probability has no arc."""
    arcs: list[int] = []
    for column in transitions.T:
        sources = np.flatnonzero(column > 0)
        costs_q8 = np.minimum(np.rint(-np.log(column[sources]) * Q8), 32767)
        arcs += [len(sources), *np.column_stack([sources, costs_q8]).ravel()]
    return np.array(arcs, np.int16)


def quantise_costs(log_likelihoods: np.ndarray) -> np.ndarray:
    """Emission costs for (steps, states) log-likelihoods, relative to each step's best state."""
    nats = log_likelihoods.max(axis=-1, keepdims=True) - log_likelihoods
    return np.minimum(np.rint(nats * Q8), COST_CAP_Q8).astype(np.int32)


@compiled
def decode(costs_q8: np.ndarray, arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path in hindsight, and the state that a node would have reported at each step."""
    steps, states = costs_q8.shape
    scores_q8 = np.zeros(2 * states + 1, np.int32)
    back = np.zeros((steps, states), np.int16)
    live = np.empty(steps, np.int16)
    for step in range(steps):
        live[step] = viterbi_step(scores_q8, arcs, costs_q8[step], back[step], states)
    path = live.copy()
    for step in range(steps - 1, 0, -1):
        path[step - 1] = back[step, path[step]]
    return path, live
