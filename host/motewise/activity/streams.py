"""The learnt evidence at each event of a stream: from the sensors' traces, their order, and what is done already."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motewise.activity.features import PAUSE_S, TRACES, Traces, Vocabulary
from motewise.activity.phase_hmm import ForwardFilter, PhaseHmm
from motewise.activity.settings import settings_of
from motewise.activity.weights import NetworkWeights
from motewise.jit import compiled
from motewise.modelfile import get_table
from motewise.network.floating import softmax
from motewise_core.model import Model

# Both see the same events, so at full weight their sum would be overconfident.
_NETWORK_WEIGHT, _HMM_WEIGHT = 0.7, 0.35
_HMM_FLOOR = 0.02  # added to a probability, so that the HMM alone cannot rule an activity out
_BLOCK_CELLS = 500_000  # network inputs held at once
_UNDER_WAY_EVENTS = 30.0  # events this recent do not count as completed
_FORGET_S = 3600.0
_MAX_DONE = 1.5


class Block(NamedTuple):
    events: slice
    inputs: np.ndarray  # the network's
    weights: np.ndarray  # [event, activity], in nats
    done: np.ndarray  # completed events of each activity, as a fraction of its usual number


class StreamEvidence:
    def __init__(self, model: Model, vocabulary: Vocabulary, offline: np.ndarray) -> None:
        self._sensor_of, self._on_object = vocabulary.sensor_of, np.array(settings_of(model)["on_object"], bool)
        self.network = NetworkWeights(model, "stream", np.tile(self._sensor_of, TRACES), offline)
        self._model, self._offline = model, offline
        self._hmm = PhaseHmm(get_table(model, "host.order.moves"), get_table(model, "host.order.emissions"))
        self._usual_events = get_table(model, "host.usual_events")

    @cached_property
    def together(self) -> NetworkWeights:
        return NetworkWeights(self._model, "together", np.tile(self._sensor_of, TRACES), self._offline)

    def run(self, symbols: np.ndarray, intervals_s: np.ndarray) -> Iterator[Block]:
        traces, hmm = Traces(self._sensor_of, self._on_object), ForwardFilter(self._hmm, len(self._usual_events))
        counts = np.zeros((2, len(self._usual_events)))
        step = _BLOCK_CELLS // max(TRACES * len(self._sensor_of), 100)
        for start in range(0, len(symbols), step):
            part = slice(start, start + step)
            inputs = traces.run(symbols[part], intervals_s[part]).reshape(len(symbols[part]), -1)
            probabilities = hmm.run(symbols[part], intervals_s[part] > PAUSE_S)
            weights = _NETWORK_WEIGHT * self.network.weights(inputs) + _HMM_WEIGHT * np.log(probabilities + _HMM_FLOOR)
            completed = _count_completed(
                np.ascontiguousarray(softmax(weights)), symbols[part] >= 0, intervals_s[part], counts
            )
            yield Block(part, inputs, weights, np.minimum(completed / self._usual_events, _MAX_DONE))


@compiled
def _count_completed(
    probabilities: np.ndarray, counted: np.ndarray, intervals_s: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Events of each activity in about the last hour, less the latest ones. `counts` carries both between calls."""
    completed = np.empty(probabilities.shape)
    for event in range(len(probabilities)):
        kept = np.exp(-intervals_s[event] / _FORGET_S) * (intervals_s[event] <= PAUSE_S)
        recent = kept * np.exp(-1 / _UNDER_WAY_EVENTS) if counted[event] else kept
        for activity in range(probabilities.shape[1]):
            probability = probabilities[event, activity] if counted[event] else 0.0
            counts[0, activity] = counts[0, activity] * kept + probability
            counts[1, activity] = counts[1, activity] * recent + probability
            completed[event, activity] = counts[0, activity] - counts[1, activity]
    return completed
