"""The ER-OT flow: the knowledge base if it matches, and otherwise evidence and ontology under the improved rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import motewise.activity.masses as ds
from motewise._common.names import quoted, suggestion
from motewise.activity.features import (
    MEDIUM_TRACE,
    OBJECT_TRACE,
    PAUSE_S,
    SUMMARIES,
    Traces,
    Vocabulary,
    indices_in,
    intervals,
    summarise,
)
from motewise.activity.logs import Log, Names
from motewise.activity.ontology import Ontology
from motewise.activity.patterns import episode_pattern, match, stream_patterns
from motewise.activity.settings import settings_of
from motewise.activity.streams import StreamEvidence
from motewise.activity.weights import NetworkWeights, OntologyWeights
from motewise.errors import MotewiseError
from motewise.modelfile import get_table
from motewise.network.floating import sigmoid
from motewise_core.model import Model

METHODS = ("both", "evidence", "ontology")
_WEIGHTS = (0.7, 0.3)  # of evidence and ontology, as in the paper
_STALE_S = 60.0
_DECIDED_BELIEF = 0.5


class Inference(NamedTuple):
    """Consecutive events of a stream, or a whole episode as one row."""

    masses: np.ndarray
    matched: np.ndarray  # by the knowledge base
    network_inputs: np.ndarray
    active: np.ndarray  # [row, sensor]


class Reasoner:
    def __init__(self, model: Model, ontology: Ontology | None, method: str, offline: Sequence[str]) -> None:
        if model.kind != "activity":
            raise MotewiseError(f"this is a model for '{model.kind}'; train one with `motewise activity train`")
        if method not in METHODS:
            raise MotewiseError(f"there is no method {quoted(method)}; {suggestion(method, METHODS)}")
        settings = settings_of(model)
        self.ontology = ontology or Ontology.stored(model)
        self.vocabulary = Vocabulary(settings)
        self.sensors = Names([*settings["sensors"], *self.ontology.sensors])
        self.activities = Names([*settings["activities"], *self.ontology.activities])
        self.trained = len(settings["activities"])
        self.offline = indices_in(self.sensors, offline)
        if (self.offline < 0).any():
            name = offline[int(self.offline.argmin())]
            raise MotewiseError(f"the model has no sensor {quoted(name)}; {suggestion(name, self.sensors.names)}")
        self._method = method
        self._drafted = ontology is None and settings.get("drafted", False)
        self._done_nats = settings["done_nats"]
        sensor_of = self.vocabulary.sensor_of
        self._stream = StreamEvidence(model, self.vocabulary, self.offline)
        self._whole = NetworkWeights(model, "whole", np.append(np.tile(sensor_of, SUMMARIES), [-1, -1]), self.offline)
        self._ontology_weights = OntologyWeights(self.ontology, self.sensors, self.activities, self.offline)
        self._patterns = {name: get_table(model, f"host.{name}.patterns") for name in ("stream", "whole")}

    def encode(self, log: Log) -> tuple[np.ndarray, np.ndarray]:
        """Each event's symbol and sensor, or -1. A sensor that only the ontology knows has no symbols."""
        symbols, sensors = self.vocabulary.symbols(log), indices_in(self.sensors, log.sensor_names)[log.sensors]
        ignored = np.isin(sensors, self.offline) | (log.states < 0)
        symbols[ignored], sensors[ignored] = -1, -1
        return symbols, sensors

    def stream(self, log: Log) -> Iterator[Inference]:
        """A row for each event, in blocks. No row depends on a later event."""
        symbols, sensors = self.encode(log)
        intervals_s = intervals(log.times_s)
        patterns = np.zeros(len(log), np.int64)
        known = symbols >= 0
        patterns[known] = stream_patterns(symbols[known], intervals(log.times_s[known]) > PAUSE_S, len(self.vocabulary))
        # An event with no known symbol or sensor keeps the last answer for up to _STALE_S.
        has_symbol, has_sensor = (
            log.times_s - np.maximum.accumulate(np.where(codes >= 0, log.times_s, -np.inf)) <= _STALE_S
            for codes in (symbols, sensors)
        )
        sensor_traces = Traces(np.arange(len(self.sensors.names), dtype=np.int32), self._ontology_weights.on_object)
        for part, inputs, weights, done in self._stream.run(symbols, intervals_s):
            network_nats = weights - self._done_nats * done
            traces = sensor_traces.run(sensors[part], intervals_s[part])
            active = (
                np.where(self._ontology_weights.on_object, traces[:, OBJECT_TRACE], traces[:, MEDIUM_TRACE])
                * has_sensor[part, None]
            )
            ontology_nats = self._ontology_weights.weights(active, finished=False)
            yield Inference(
                *self._combine(network_nats, has_symbol[part], ontology_nats, "stream", patterns[part]), inputs, active
            )

    def whole(self, log: Log) -> Inference:
        symbols, sensors = self.encode(log)
        times_s = log.times_s[symbols >= 0]
        inputs = summarise(symbols, float(np.ptp(times_s)) if len(times_s) else 0.0, len(self.vocabulary))[None]
        active = np.isin(np.arange(len(self.sensors.names)), sensors)[None].astype(np.float32)
        ontology_nats = self._ontology_weights.weights(active, finished=bool(active.any()))
        pattern = episode_pattern(symbols, len(self.vocabulary))
        masses, matched = self._combine(
            self._whole.weights(inputs), np.array([len(times_s) > 0]), ontology_nats, "whole", pattern
        )
        reliability = 1.0 if matched[0] else 1 - 0.5 ** (sensors >= 0).sum()  # each event halves the discount
        return Inference(ds.discount(masses, reliability), matched, inputs, active)

    def _combine(
        self,
        network_nats: np.ndarray,
        has_symbol: np.ndarray,
        ontology_nats: np.ndarray,
        kind: str,
        patterns: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.activities.names)
        ontology = ds.from_weights(ontology_nats)
        evidence = np.insert(ds.from_weights(network_nats), [self.trained] * (count - self.trained), 0, axis=1)
        evidence = ds.discount(evidence, has_symbol.astype(np.float64))
        if self._method != "both":
            return evidence if self._method == "evidence" else ontology, np.zeros(len(network_nats), bool)
        # Labels say nothing of an activity that only the ontology has, so its mass discounts their evidence.
        untrained = ontology[:, self.trained : -1].sum(axis=1)
        if self._drafted and kind == "whole":
            # A draft only repeats the evidence's labels, and misleads if steps are missed. It settles close cases.
            ontology = ds.discount(ontology, 1.0 * (evidence[:, :-1].max(axis=1) < _DECIDED_BELIEF))
        masses = ds.combine(ds.discount(evidence, 1 - untrained), ontology, _WEIGHTS)
        patterns = np.where(untrained < 0.5, patterns, 0)
        matched, activities, beliefs = match(self._patterns[kind], patterns)
        masses[matched] = ds.simple_support(activities, beliefs, count)
        return masses, matched

    def together(self, inference: Inference) -> np.ndarray:
        """[event, activity]: the support for its being one of two that are under way. These need not add up to one."""
        support = np.zeros((len(inference.masses), len(self.activities.names)), np.float32)
        if self._method != "ontology":
            support[:, : self.trained] = sigmoid(self._stream.together.weights(inference.network_inputs))
        return support

    def attribution(self, inference: Inference, activities: np.ndarray, whole: bool) -> np.ndarray:
        """[row, sensor]: how much each sensor, by its events or by their absence, adds to the row's activity."""
        attribution = (
            _WEIGHTS[1]
            * self._ontology_weights.attribution(inference.active, activities)
            * (self._method != "evidence")
        )
        if self._method != "ontology":
            trained = activities < self.trained
            network_nats = (self._whole if whole else self._stream.network).attribution(
                inference.network_inputs, activities * trained
            )
            attribution[:, : network_nats.shape[1]] += _WEIGHTS[0] * network_nats * trained[:, None]
        return attribution
