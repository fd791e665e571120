"""Left-to-right HMMs over discrete symbols, re-estimated by Baum-Welch.

Sequences are stored end to end in `symbols`; sequence i is `symbols[bounds[i] : bounds[i + 1]]`.
"""

from typing import NamedTuple

import numpy as np

from motewise.jit import compiled


class Hmm(NamedTuple):
    """Every path starts in state 0 and never goes back."""

    transitions: np.ndarray  # [source, target], upper triangular
    emissions: np.ndarray  # [state, symbol]


def flat_start(symbols: np.ndarray, bounds: np.ndarray, states: int, alphabet: int) -> Hmm:
    """A first guess, from cutting each sequence into equal parts. A state may stay, or move on by one or two."""
    lengths = np.diff(bounds)
    positions = np.arange(len(symbols)) - np.repeat(bounds[:-1], lengths)
    parts = positions * states // np.repeat(lengths, lengths)
    counts = 1.0 + np.bincount(parts * alphabet + symbols, minlength=states * alphabet).reshape(states, alphabet)
    stay = max(1.0, lengths.mean() / states)
    return Hmm(
        _normalised(stay * np.eye(states) + np.eye(states, k=1) + 0.5 * np.eye(states, k=2)), _normalised(counts)
    )


def baum_welch(
    start: Hmm, symbols: np.ndarray, bounds: np.ndarray, *, rounds: int = 20, tolerance: float = 0, prior: float = 0
) -> tuple[Hmm, list[float]]:
    """The re-estimated HMM, and the log-likelihood before each round.

    It stops early once a round gains less than `tolerance` nats a symbol. `prior` is added to the count of each
    emission, and of each transition that `start` allows.
    """
    hmm = start
    history: list[float] = []
    for _ in range(rounds):
        likelihood, transition_counts, emitted = _expect(
            hmm.transitions, np.ascontiguousarray(hmm.emissions.T), symbols, bounds
        )
        transition_counts += prior * (start.transitions > 0)
        hmm = Hmm(_normalised(transition_counts, hmm.transitions), _normalised(emitted.T + prior, hmm.emissions))
        history.append(likelihood)
        if tolerance and len(history) > 1 and likelihood - history[-2] < tolerance * len(symbols):
            break
    return hmm, history


def _normalised(counts: np.ndarray, unvisited: np.ndarray | None = None) -> np.ndarray:
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(
        counts, totals, out=np.zeros(counts.shape) if unvisited is None else unvisited.copy(), where=totals > 0
    )


@compiled
def _expect(
    transitions: np.ndarray, by_symbol: np.ndarray, symbols: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Scaled forward-backward: the log-likelihood, and the expected counts of transitions and of [symbol, state]."""
    states = len(transitions)
    longest = 0
    for sequence in range(len(bounds) - 1):
        longest = max(longest, bounds[sequence + 1] - bounds[sequence])
    forward, scales = np.empty((longest, states)), np.empty(longest)
    backward, ahead = np.empty(states), np.empty(states)
    transition_counts, emitted = np.zeros((states, states)), np.zeros(by_symbol.shape)
    likelihood = 0.0
    for sequence in range(len(bounds) - 1):
        first, steps = bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        for step in range(steps):
            total = 1e-300
            for target in range(states):
                predicted = 1.0 if step + target == 0 else 0.0
                for source in range(target + 1 if step else 0):
                    predicted += forward[step - 1, source] * transitions[source, target]
                forward[step, target] = predicted * by_symbol[symbols[first + step], target]
                total += forward[step, target]
            scales[step] = 1 / total
            likelihood += np.log(total)
            for state in range(states):
                scaled = forward[step, state] * scales[step]
                forward[step, state] = scaled if scaled > 1e-280 else 0.0  # subnormal numbers are very slow
        for state in range(states):
            backward[state] = 1.0
        for step in range(steps - 1, -1, -1):
            symbol = symbols[first + step]
            for state in range(states):
                emitted[symbol, state] += forward[step, state] * backward[state]
                ahead[state] = by_symbol[symbol, state] * backward[state] * scales[step] if forward[step, state] else 0
            for source in range(states if step else 0):
                backward[source] = 0.0
                for target in range(source, states):
                    through = transitions[source, target] * ahead[target]
                    backward[source] += through
                    transition_counts[source, target] += forward[step - 1, source] * through
    return likelihood, transition_counts, emitted
