"""Turns an HMM's probabilities into the core decoder's tables, and decodes whole sequences with its kernel."""

import numpy as np

from motewise.hmm_lanes import LANES, step_in_lanes
from motewise.jit import compiled
from motewise_core.decoder import COST_CAP_Q8, viterbi_step
from motewise_core.viper import ptr16, ptr32, uint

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
    rows = np.ascontiguousarray(log_likelihoods, np.float64).reshape(-1, log_likelihoods.shape[-1])
    return _quantise_rows(rows).reshape(log_likelihoods.shape)


@compiled
def _quantise_rows(rows: np.ndarray) -> np.ndarray:
    costs_q8 = np.empty(rows.shape, np.int32)
    for step in range(len(rows)):
        best = -np.inf
        for state in range(rows.shape[1]):
            best = rows[step, state] if rows[step, state] > best else best
        for state in range(rows.shape[1]):
            cost_q8 = np.rint((best - rows[step, state]) * Q8)
            costs_q8[step, state] = cost_q8 if cost_q8 < COST_CAP_Q8 else COST_CAP_Q8  # NaN too
    return costs_q8


@compiled
def decode(costs_q8: np.ndarray, arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path in hindsight, and the state that a node would have reported at each step."""
    steps, states = costs_q8.shape
    costs_q8, arcs = np.asarray(np.ascontiguousarray(costs_q8), np.int32), np.ascontiguousarray(arcs)
    scores_q8 = np.zeros(2 * states + 1, np.int32)
    back = np.empty((steps, max(states, LANES)), np.int16)
    live = np.empty(steps, np.int16)
    if states <= LANES:
        step_in_lanes(costs_q8, arcs, back, live)
    for step in range(steps if states > LANES else 0):
        # Pointers, because a row's view costs a sixth of the step.
        row_q8, back_row = ptr32(uint(costs_q8) + 4 * states * step), ptr16(uint(back) + 2 * states * step)
        live[step] = viterbi_step(ptr32(scores_q8), ptr16(arcs), row_q8, back_row, states)
    path = live.copy()
    for step in range(steps - 1, 0, -1):
        path[step - 1] = back[step, path[step]]
    return path, live
