"""Evidence from the order of events: an HMM with several phases for each activity, filtered forwards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise.jit import compiled

_STATES = 96
_MAX_PHASES = 12
_ROUNDS = 6
_TEMPER = 0.8  # events are far from independent


class Order(NamedTuple):
    """An activity's phases are consecutive states."""

    moves: np.ndarray  # [source, target]
    emissions: np.ndarray  # [cue, state]


def learn_order(streams: Sequence[tuple[np.ndarray, np.ndarray]], cue_count: int, activity_count: int) -> Order:
    """From (cues, activities) of labelled streams. Phases start as equal parts, and EM moves them within the labels."""
    phases = min(_MAX_PHASES, max(2, _STATES // activity_count))
    owner = np.arange(activity_count * phases) // phases
    moves, emitted = np.zeros((len(owner), len(owner))), np.zeros((cue_count, len(owner)))
    for cues, labels in streams:
        states = labels * phases
        for activity in np.unique(labels):
            own = np.flatnonzero(labels == activity)
            states[own] += np.arange(len(own)) * phases // len(own)
        np.add.at(emitted, (cues, states), 1)
        np.add.at(moves, (states[:-1], states[1:]), 1)
    for _ in range(_ROUNDS):
        order = _smoothed(moves, emitted, owner)
        moves[:], emitted[:] = 0, 0
        backwards = np.ascontiguousarray(order.moves.T)
        for cues, labels in streams:
            fits = order.emissions[cues] * (owner == labels[:, None])
            fresh = np.arange(len(cues)) == 0
            before = _forward(order.moves, fits, fresh, np.zeros(len(owner)))
            after = _forward(backwards, fits[::-1].copy(), fresh, np.zeros(len(owner)))[::-1]
            onwards = after[1:] @ backwards
            totals = (before[:-1] * onwards).sum(axis=1, keepdims=True)
            moves += order.moves * (before[:-1].T @ (after[1:] / totals))
            np.add.at(emitted, cues, np.vstack([before[:-1] * onwards / totals, before[-1:]]))
    order = _smoothed(moves, emitted, owner)
    return Order(order.moves, order.emissions**_TEMPER)


def _smoothed(moves: np.ndarray, emitted: np.ndarray, owner: np.ndarray) -> Order:
    """A phase leans on its activity's cues, and may be left for wherever activities are taken up."""
    same = owner[:, None] == owner
    overall = emitted.sum(axis=1, keepdims=True)
    of_activity = emitted @ same + 20 * overall / overall.sum() + 0.1
    emissions = emitted + 10 * of_activity / of_activity.sum(axis=0)
    switches = moves * ~same
    entries = switches.sum(axis=0) + 0.2
    leaving = switches.sum(axis=1, keepdims=True) / 2 + 0.3
    moves = np.where(same, moves + 0.3 / same.sum(axis=1), switches / 2 + leaving * entries / entries.sum())
    return Order(moves / moves.sum(axis=1, keepdims=True), emissions / emissions.sum(axis=0))


class Filter:
    """Each activity's chance at each event of a stream that is given a block at a time."""

    def __init__(self, order: Order, activity_count: int) -> None:
        self._moves, self._count = order.moves, activity_count
        self._emissions = np.vstack([order.emissions, np.ones_like(order.moves[0])])  # cue -1 says nothing
        self._chances = np.full_like(order.moves[0], 1 / len(order.moves))

    def follow(self, cues: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        chances = _forward(self._moves, self._emissions[cues], fresh, self._chances)
        return chances.reshape(len(cues), self._count, -1) @ np.ones(len(self._moves) // self._count, np.float32)


@compiled
def _forward(moves: np.ndarray, fits: np.ndarray, fresh: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """`chances` carries the state from call to call. Where `fresh`, every state is as likely as any."""
    found = np.zeros_like(fits)
    states = len(chances)
    for event in range(len(fits)):
        row = found[event]
        for source in range(0 if fresh[event] else states):
            chance = chances[source]
            if chance > 1e-6:
                for target in range(states):
                    row[target] += chance * moves[source, target]
        total = 0.0
        for state in range(states):
            row[state] = (row[state] + fresh[event]) * fits[event, state]
            total += row[state]
        for state in range(states):
            row[state] /= total
            chances[state] = row[state]
    return found
