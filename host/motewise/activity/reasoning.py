"""The ER-OT flow: the knowledge base if it matches, and otherwise evidence and ontology under the improved rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motewise._common.names import quoted, suggestion
from motewise.activity import masses as ds
from motewise.activity.cues import (
    HANDLED,
    PAUSE_S,
    RECENT,
    SUMMARIES,
    Memory,
    Vocabulary,
    places_in,
    summarise,
    waits,
)
from motewise.activity.knowledge import episode_pattern, match, stream_patterns
from motewise.activity.logs import Log, Names
from motewise.activity.ontology import Ontology
from motewise.activity.streams import StreamEvidence
from motewise.activity.weighing import Learnt, Stated
from motewise.errors import MotewiseError
from motewise.modelfile import get_table
from motewise.network.floating import sigmoid
from motewise_core.model import Model

METHODS = ("both", "evidence", "ontology")
_WEIGHTS = (0.7, 0.3)  # of evidence and ontology, as in the paper
_STALE_S = 60.0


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
            name = offline[int(self.offline.argmin())]
            raise MotewiseError(f"the model has no sensor {quoted(name)}; {suggestion(name, self.sensors.names)}")
        self._method = method
        self._done_nats = meta["done_nats"]
        sensor_of = self.vocabulary.sensor_of
        self._stream = StreamEvidence(model, self.vocabulary, self.offline)
        self._whole = Learnt(model, "whole", np.append(np.tile(sensor_of, SUMMARIES), [-1, -1]), self.offline)
        self._stated = Stated(self.ontology, self.sensors, self.activities, self.offline)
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
        patterns = np.zeros(len(log), np.int64)
        known = cues >= 0
        patterns[known] = stream_patterns(cues[known], waits(log.times_s[known]) > PAUSE_S, len(self.vocabulary))
        # Events that say nothing keep the last answer, but not for long.
        cued, sensed = (
            log.times_s - np.maximum.accumulate(np.where(said >= 0, log.times_s, -np.inf)) <= _STALE_S
            for said in (cues, sensors)
        )
        sensor_memory = Memory(np.arange(len(self.sensors.names), dtype=np.int32), self._stated.on_object)
        for part, inputs, weights, done in self._stream.follow(cues, waits_s):
            learnt = weights - self._done_nats * done
            traces = sensor_memory.follow(sensors[part], waits_s[part])
            heard = np.where(self._stated.on_object, traces[:, HANDLED], traces[:, RECENT]) * sensed[part, None]
            stated = self._stated.weights(heard, finished=False)
            yield Weighed(*self._join(learnt, cued[part], stated, "stream", patterns[part]), inputs, heard)

    def whole(self, log: Log) -> Weighed:
        cues, sensors = self.understood(log)
        times_s = log.times_s[cues >= 0]
        inputs = summarise(cues, np.ptp(times_s) if len(times_s) else 0, len(self.vocabulary))[None]
        heard = np.isin(np.arange(len(self.sensors.names)), sensors)[None].astype(np.float32)
        stated = self._stated.weights(heard, finished=bool(heard.any()))
        pattern = episode_pattern(cues, len(self.vocabulary))
        masses, matched = self._join(
            self._whole.weights(inputs), np.array([len(times_s) > 0]), stated, "whole", pattern
        )
        trust = 1.0 if matched[0] else 1 - 0.5 ** (sensors >= 0).sum()  # one event makes no activity
        return Weighed(ds.discount(masses, trust), matched, inputs, heard)

    def _join(
        self, learnt: np.ndarray, cued: np.ndarray, stated: np.ndarray, kind: str, patterns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.activities.names)
        ontology = ds.from_weights(stated)
        evidence = np.insert(ds.from_weights(learnt), [self.trained] * (count - self.trained), 0, axis=1)
        evidence = ds.discount(evidence, cued.astype(np.float64))
        if self._method != "both":
            return evidence if self._method == "evidence" else ontology, np.zeros(len(learnt), bool)
        # Labels say nothing of an activity that only the ontology has, so they must not outvote it.
        untaught = ontology[:, self.trained : -1].sum(axis=1)
        masses = ds.combine(ds.discount(evidence, 1 - untaught), ontology, _WEIGHTS)
        patterns = np.where(untaught < 0.5, patterns, 0)
        matched, activities, beliefs = match(self._patterns[kind], patterns)
        masses[matched] = ds.certain(activities, beliefs, count)
        return masses, matched

    def together(self, weighed: Weighed) -> np.ndarray:
        """[event, activity]: the support for its being one of two that are under way. These need not add up to one."""
        support = np.zeros((len(weighed.masses), len(self.activities.names)), np.float32)
        if self._method != "ontology":
            support[:, : self.trained] = sigmoid(self._stream.together.weights(weighed.learnt_inputs))
        return support

    def credit(self, weighed: Weighed, activities: np.ndarray, whole: bool) -> np.ndarray:
        """[row, sensor]: how much each sensor, by speaking or by silence, adds to the row's activity."""
        credit = _WEIGHTS[1] * self._stated.credit(weighed.heard, activities) * (self._method != "evidence")
        if self._method != "ontology":
            taught = activities < self.trained
            learnt = (self._whole if whole else self._stream.network).credit(weighed.learnt_inputs, activities * taught)
            credit[:, : learnt.shape[1]] += _WEIGHTS[0] * learnt * taught[:, None]
        return credit
