"""The ER-OT flow: the knowledge base if it matches, and otherwise evidence and ontology under the improved rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motewise.activity import masses as ds
from motewise.activity.cues import (
    HANDLED,
    PAUSE_S,
    RECENT,
    SUMMARIES,
    TRACES,
    Memory,
    Vocabulary,
    places_in,
    summarise,
    waits,
)
from motewise.activity.knowledge import episode_pattern, match, stream_patterns
from motewise.activity.logs import Log, Names
from motewise.activity.ontology import Ontology
from motewise.activity.order import Filter, Order
from motewise.activity.weighing import Learnt, Stated
from motewise.errors import MotewiseError
from motewise.modelfile import get_table
from motewise.names import quoted, suggestion
from motewise_core.model import Model

METHODS = ("both", "evidence", "ontology")
_WEIGHTS = (0.7, 0.3)  # of evidence and ontology, as in the paper
_ONTOLOGY_TRUST = 0.4  # it hears the same sensors as the evidence does, so it is no independent witness
_NETWORK_SHARE, _ORDER_SHARE = 0.8, 0.4  # likewise, so that beliefs are about as often right as they say
_ORDER_FLOOR = 0.02
_STALE_S = 60.0
_BLOCK_CELLS = 500_000


class Weighed(NamedTuple):
    """Consecutive events of a stream, or a whole episode as one row."""

    masses: np.ndarray
    matched: np.ndarray  # by the knowledge base
    learnt_inputs: np.ndarray
    heard: np.ndarray  # [row, sensor]


class Reasoner:
    def __init__(self, model: Model, ontology: Ontology | None, method: str, offline: Sequence[str]) -> None:
        if model.kind != "activity":
            raise MotewiseError(f"this is a model for '{model.kind}'; train one with `motewise activity train`")
        if method not in METHODS:
            raise MotewiseError(f"there is no method {quoted(method)}; {suggestion(method, METHODS)}")
        meta = model.meta["host"]
        self.ontology = ontology or Ontology.stored(model)
        self.vocabulary = Vocabulary(meta)
        self.sensors = Names([*meta["sensors"], *self.ontology.sensors])
        self.activities = Names([*meta["activities"], *self.ontology.activities])
        self.trained = len(meta["activities"])
        self.offline = places_in(self.sensors, offline)
        if (self.offline < 0).any():
            name = offline[self.offline.argmin()]
            raise MotewiseError(f"the model has no sensor {quoted(name)}; {suggestion(name, self.sensors.names)}")
        self._method = method
        self._on_object = np.array(meta["on_object"], bool)
        sensor_of = self.vocabulary.sensor_of
        self._stream = Learnt(model, "stream", np.tile(sensor_of, TRACES), self.offline)
        self._whole = Learnt(model, "whole", np.append(np.tile(sensor_of, SUMMARIES), [-1, -1]), self.offline)
        self._stated = Stated(self.ontology, self.sensors, self.activities, self.offline)
        self._order = Order(*(get_table(model, f"host.order.{name}").astype(np.float64) for name in Order._fields))
        self._patterns = {name: get_table(model, f"host.{name}.patterns") for name in ("stream", "whole")}

    def understood(self, log: Log) -> tuple[np.ndarray, np.ndarray]:
        """Each event's cue and sensor, or -1. A sensor that only the ontology knows has no cues."""
        cues, sensors = self.vocabulary.cues(log), places_in(self.sensors, log.sensor_names)[log.sensors]
        ignored = np.isin(sensors, self.offline) | (log.states < 0)
        cues[ignored], sensors[ignored] = -1, -1
        return cues, sensors

    def stream(self, log: Log) -> Iterator[Weighed]:
        """A row for each event, in blocks. No row depends on a later event."""
        cues, sensors = self.understood(log)
        waits_s = waits(log.times_s)
        fresh = waits_s > PAUSE_S
        patterns = np.zeros(len(log), np.int64)
        known = cues >= 0
        patterns[known] = stream_patterns(cues[known], waits(log.times_s[known]) > PAUSE_S, len(self.vocabulary))
        # Events that say nothing keep the last answer, but not for long.
        cued, sensed = (
            log.times_s - np.maximum.accumulate(np.where(said >= 0, log.times_s, -np.inf)) <= _STALE_S
            for said in (cues, sensors)
        )
        cue_memory = Memory(self.vocabulary.sensor_of, self._on_object)
        sensor_memory = Memory(np.arange(len(self.sensors.names), dtype=np.int32), self._stated.on_object)
        order = Filter(self._order, self.trained)
        step = max(1, _BLOCK_CELLS // (TRACES * max(len(self.vocabulary), len(self.sensors.names))))
        for start in range(0, len(log), step):
            part = slice(start, start + step)
            inputs = cue_memory.follow(cues[part], waits_s[part]).reshape(len(cues[part]), -1)
            chances = order.follow(cues[part], fresh[part])
            learnt = _NETWORK_SHARE * self._stream.weights(inputs) + _ORDER_SHARE * np.log(chances + _ORDER_FLOOR)
            traces = sensor_memory.follow(sensors[part], waits_s[part])
            heard = np.where(self._stated.on_object, traces[:, HANDLED], traces[:, RECENT]) * sensed[part, None]
            stated = self._stated.weights(heard, finished=False)
            yield Weighed(*self._join(learnt, cued[part], stated, "stream", patterns[part]), inputs, heard)

    def whole(self, log: Log) -> Weighed:
        cues, sensors = self.understood(log)
        times_s = log.times_s[cues >= 0]
        inputs = summarise(cues, np.ptp(times_s) if len(times_s) else 0, len(self.vocabulary))[None]
        heard = np.float32(np.isin(np.arange(len(self.sensors.names)), sensors))[None]
        stated = self._stated.weights(heard, finished=bool(heard.any()))
        trust = np.array([len(times_s) / (len(times_s) + 1.5)])  # an event or two make no activity
        pattern = episode_pattern(cues, len(self.vocabulary))
        return Weighed(*self._join(self._whole.weights(inputs), trust, stated, "whole", pattern), inputs, heard)

    def _join(
        self, learnt: np.ndarray, trust: np.ndarray, stated: np.ndarray, kind: str, patterns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.activities.names)
        ontology = ds.from_weights(stated)
        evidence = np.insert(ds.from_weights(learnt), [self.trained] * (count - self.trained), 0, axis=1)
        evidence = ds.discount(evidence, trust.astype(np.float64))
        if self._method != "both":
            return evidence if self._method == "evidence" else ontology, np.zeros(len(learnt), bool)
        # Labels say nothing of an activity that only the ontology has, so they must not outvote it.
        untaught = ontology[:, self.trained : -1].sum(axis=1)
        ontology_trust = 1 - (1 - _ONTOLOGY_TRUST) * (1 - untaught) * trust
        masses = ds.combine(ds.discount(evidence, 1 - untaught), ds.discount(ontology, ontology_trust), _WEIGHTS)
        patterns = np.where(untaught < 0.5, patterns, 0)
        matched, activities, beliefs = match(self._patterns[kind], patterns)
        masses[matched] = ds.certain(activities, beliefs, count)
        return masses, matched

    def credit(self, weighed: Weighed, activities: np.ndarray, whole: bool) -> np.ndarray:
        """[row, sensor]: how much each sensor, by speaking or by silence, adds to the row's activity."""
        credit = _WEIGHTS[1] * self._stated.credit(weighed.heard, activities) * (self._method != "evidence")
        if self._method != "ontology":
            taught = activities < self.trained
            learnt = (self._whole if whole else self._stream).credit(weighed.learnt_inputs, activities * taught)
            credit[:, : learnt.shape[1]] += _WEIGHTS[0] * learnt * taught[:, None]
        return credit
