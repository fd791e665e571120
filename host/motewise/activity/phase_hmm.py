"""Evidence from the order of events: an HMM with several phases for each activity, filtered forwards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise.jit import compiled, vectorised

_STATES = 96
_MAX_PHASES = 12
_EM_ITERATIONS = 6
_EMISSION_EXPONENT = 0.8  # tempers the likelihood, since successive events are correlated


class PhaseHmm(NamedTuple):
    """An activity's phases are consecutive states."""

    transitions: np.ndarray  # [source, target]
    emissions: np.ndarray  # [symbol, state]


def fit_phase_hmm(streams: Sequence[tuple[np.ndarray, np.ndarray]], symbol_count: int, activity_count: int) -> PhaseHmm:
    """From (symbols, activities) of labelled streams. Phases start equal, and EM moves them within the labels."""
    phases = min(_MAX_PHASES, max(2, _STATES // activity_count))
    owner = np.arange(activity_count * phases) // phases
    transitions, emitted = np.zeros((len(owner), len(owner))), np.zeros((symbol_count, len(owner)))
    for symbols, labels in streams:
        states = labels * phases
        for activity in np.unique(labels):
            own = np.flatnonzero(labels == activity)
            states[own] += np.arange(len(own)) * phases // len(own)
        np.add.at(emitted, (symbols, states), 1)
        np.add.at(transitions, (states[:-1], states[1:]), 1)
    for _ in range(_EM_ITERATIONS):
        hmm = _smoothed(transitions, emitted, owner)
        transitions[:], emitted[:] = 0, 0
        for symbols, labels in streams:
            _add_expected(hmm.transitions, hmm.emissions, symbols, labels * phases, phases, transitions, emitted)
    hmm = _smoothed(transitions, emitted, owner)
    return PhaseHmm(hmm.transitions, hmm.emissions**_EMISSION_EXPONENT)


@vectorised
def _add_expected(
    transitions: np.ndarray,
    emissions: np.ndarray,
    symbols: np.ndarray,
    firsts: np.ndarray,
    phases: int,
    moved: np.ndarray,
    emitted: np.ndarray,
) -> None:
    """Forward-backward counts of one stream. An event can only be in the `phases` states from its `firsts` on."""
    alpha = np.zeros((len(symbols), phases))
    for event in range(len(symbols)):
        total = 0.0
        for phase in range(phases):
            state, reached = firsts[event] + phase, 0.0 if event else 1.0
            for earlier in range(phases if event else 0):
                reached += alpha[event - 1, earlier] * transitions[firsts[event - 1] + earlier, state]
            alpha[event, phase] = reached * emissions[symbols[event], state]
            total += alpha[event, phase]
        for phase in range(phases):
            alpha[event, phase] /= total
    # Backwards, each row becomes the posterior: the next one's, shared among the phases that it may have come from.
    posterior = np.empty(phases)
    for event in range(len(symbols) - 2, -1, -1):
        posterior[:] = 0
        for later in range(phases):
            state, reached = firsts[event + 1] + later, 0.0
            for phase in range(phases):
                reached += alpha[event, phase] * transitions[firsts[event] + phase, state]
            for phase in range(phases):
                joint = alpha[event, phase] * transitions[firsts[event] + phase, state]
                joint *= alpha[event + 1, later] / reached
                moved[firsts[event] + phase, state] += joint
                posterior[phase] += joint
        for phase in range(phases):
            alpha[event, phase] = posterior[phase]
    for event in range(len(symbols)):
        for phase in range(phases):
            emitted[symbols[event], firsts[event] + phase] += alpha[event, phase]


def _smoothed(transitions: np.ndarray, emitted: np.ndarray, owner: np.ndarray) -> PhaseHmm:
    """Normalise the counts, with pseudo-counts (the constants here) so that no probability is zero.

    A phase's emissions back off to its activity's, and those to all activities'. Half of the switches out of a phase
    are spread over the phases at which activities are entered.
    """
    same = owner[:, None] == owner
    overall = emitted.sum(axis=1, keepdims=True)
    of_activity = emitted @ same + 20 * overall / overall.sum() + 0.1
    emissions = emitted + 10 * of_activity / of_activity.sum(axis=0)
    switches = transitions * ~same
    entries = switches.sum(axis=0) + 0.2
    leaving = switches.sum(axis=1, keepdims=True) / 2 + 0.3
    transitions = np.where(same, transitions + 0.3 / same.sum(axis=1), switches / 2 + leaving * entries / entries.sum())
    return PhaseHmm(transitions / transitions.sum(axis=1, keepdims=True), emissions / emissions.sum(axis=0))


class ForwardFilter:
    """Each activity's chance at each event of a stream that is given a block at a time."""

    def __init__(self, hmm: PhaseHmm, activity_count: int) -> None:
        self._transitions, self._count = hmm.transitions, activity_count
        self._emissions = np.vstack([hmm.emissions, np.ones_like(hmm.transitions[0])])  # the row for symbol -1
        self._probabilities = np.full_like(hmm.transitions[0], 1 / len(hmm.transitions))

    def run(self, symbols: np.ndarray, restart: np.ndarray) -> np.ndarray:
        probabilities = _forward(self._transitions, self._emissions[symbols], restart, self._probabilities)
        return probabilities.reshape(len(symbols), self._count, -1) @ np.ones(
            len(self._transitions) // self._count, np.float32
        )


@compiled
def _forward(
    transitions: np.ndarray, likelihoods: np.ndarray, restart: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """`probabilities` carries the state from call to call. Where `restart`, every state is as likely as any."""
    found = np.zeros_like(likelihoods)
    states = len(probabilities)
    for event in range(len(likelihoods)):
        row = found[event]
        for source in range(0 if restart[event] else states):
            probability = probabilities[source]
            if probability > 1e-6:
                for target in range(states):
                    row[target] += probability * transitions[source, target]
        total = 0.0
        for state in range(states):
            row[state] = (row[state] + restart[event]) * likelihoods[event, state]
            total += row[state]
        for state in range(states):
            row[state] /= total
            probabilities[state] = row[state]
    return found
