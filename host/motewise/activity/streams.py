"""The learnt evidence at each event of a stream: from the sensors' traces, their order, and what is done already."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise.activity.cues import PAUSE_S, TRACES, Memory, Vocabulary
from motewise.activity.order import Filter, Order
from motewise.activity.weighing import Learnt
from motewise.jit import compiled
from motewise.modelfile import get_table
from motewise.network.floating import softmax
from motewise_core.model import Model

# Both hear the same events, so at full weight their beliefs would be right less often than they say.
_NETWORK_SHARE, _ORDER_SHARE = 0.7, 0.35
_ORDER_FLOOR = 0.02
_BLOCK_CELLS = 500_000
_UNDER_WAY_EVENTS = 30.0
_FORGET_S = 3600.0
_MAX_DONE = 1.5


class Block(NamedTuple):
    events: slice
    inputs: np.ndarray  # the network's
    weights: np.ndarray  # [event, activity], in nats
    done: np.ndarray  # the share of each activity's usual events that lie well behind


class StreamEvidence:
    def __init__(self, model: Model, vocabulary: Vocabulary, offline: np.ndarray) -> None:
        self._sensor_of, self._on_object = vocabulary.sensor_of, np.array(vocabulary.meta["on_object"], bool)
        self.network = Learnt(model, "stream", np.tile(self._sensor_of, TRACES), offline)
        self.together = Learnt(model, "together", np.tile(self._sensor_of, TRACES), offline)
        self._order = Order(*(get_table(model, f"host.order.{name}") for name in Order._fields))
        self._usual_events = get_table(model, "host.usual_events")

    def follow(self, cues: np.ndarray, waits_s: np.ndarray) -> Iterator[Block]:
        memory, order = Memory(self._sensor_of, self._on_object), Filter(self._order, len(self._usual_events))
        tallies = np.zeros((2, len(self._usual_events)))
        step = _BLOCK_CELLS // max(TRACES * len(self._sensor_of), 100)
        for start in range(0, len(cues), step):
            part = slice(start, start + step)
            inputs = memory.follow(cues[part], waits_s[part]).reshape(len(cues[part]), -1)
            chances = order.follow(cues[part], waits_s[part] > PAUSE_S)
            weights = _NETWORK_SHARE * self.network.weights(inputs) + _ORDER_SHARE * np.log(chances + _ORDER_FLOOR)
            behind = _tally(np.ascontiguousarray(softmax(weights)), cues[part] >= 0, waits_s[part], tallies)
            yield Block(part, inputs, weights, np.minimum(behind / self._usual_events, _MAX_DONE))


@compiled
def _tally(chances: np.ndarray, counted: np.ndarray, waits_s: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    """Events of each activity in about the last hour, less the latest ones. `tallies` carries both between calls."""
    behind = np.empty(chances.shape)
    for event in range(len(chances)):
        kept = np.exp(-waits_s[event] / _FORGET_S) * (waits_s[event] <= PAUSE_S)
        recent = kept * np.exp(-1 / _UNDER_WAY_EVENTS) if counted[event] else kept
        for activity in range(chances.shape[1]):
            chance = chances[event, activity] if counted[event] else 0.0
            tallies[0, activity] = tallies[0, activity] * kept + chance
            tallies[1, activity] = tallies[1, activity] * recent + chance
            behind[event, activity] = tallies[0, activity] - tallies[1, activity]
    return behind
