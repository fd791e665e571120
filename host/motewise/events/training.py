"""Fits the bank and the network, and compares them on uses that they have not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from motewise._common.metrics import Confusion
from motewise._common.names import fold, quoted, suggestion
from motewise._common.output import Advance
from motewise._common.parallel import one_blas_thread
from motewise.errors import MotewiseError
from motewise.events.bank import select_sequences, store_bank, train_bank
from motewise.events.baum_welch import Hmm
from motewise.events.classifying import LEAK
from motewise.events.examples import Examples
from motewise.events.features import Features, extract_features, network_inputs, recognise, scale_flows
from motewise.events.splitting import MAX_LEAK_S, checked_leak_s
from motewise.events.trace import MAX_ML_S
from motewise.network import quantise, train_network
from motewise_core.flow.recogniser import BANK, END, FEATURES, LEVELS, MAX_STEPS, NETWORK
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise_core.flow.recogniser import FlowSettings

HMM_ALONE = "hmm"
# Which inputs the network gets, and whether its hidden units are the paper's sigmoids.
_DESIGNS = {"network": (slice(FEATURES), True), "pair": (slice(FEATURES, None), True), "full": (slice(None), False)}
METHODS = tuple(_DESIGNS)
MAX_CLASSES = 16
MAX_STATES = 8
_MAX_NAME = 40
_MIN_USES = 3
_HELD_SHARE = 0.2  # as in the paper
_DEFAULT_LEAK_S = 3600.0
_MIN_STEP_S = 0.1
_SMOOTHING_LEVELS = 0.7
_COPIES = 7
_MAX_COPIED_STEPS = 4_000_000
_BATCH = 256
_UPDATES = 1500
_RARITY_EXPONENT = -0.2  # a use's weight is its class's count to this power
_RECENCY_NATS = 1.5  # the latest use of a class weighs e to this power times the earliest
_LENGTH_SIGMA, _GAIN_SIGMA = 0.25, 0.05  # of the logarithms of an augmented copy's length and flow
_DELAYED_SHARE = 0.25


@dataclass(frozen=True)
class Trained:
    model: Model
    counts: dict[str, int]  # of the uses that the model learnt from
    tested: dict[str, Confusion]  # on held-out uses: "hmm", then each of METHODS. Empty if there were too few
    notes: list[str]


class _TrainingSet(NamedTuple):
    flows_ml_s: np.ndarray  # each step of each use, end to end
    bounds: np.ndarray
    labels: np.ndarray
    starts_s: np.ndarray

    def only(self, which: np.ndarray) -> "_TrainingSet":
        return _TrainingSet(
            *select_sequences(self.flows_ml_s, self.bounds, which), self.labels[which], self.starts_s[which]
        )

    def time_ranks(self) -> np.ndarray:
        """Each use's rank in time among those of its class, from 0 to under 1."""
        positions = np.zeros(len(self.labels))
        for label in np.unique(self.labels):
            own = np.flatnonzero(self.labels == label)
            positions[own[np.argsort(self.starts_s[own], kind="stable")]] = np.arange(len(own)) / len(own)
        return positions


@one_blas_thread
def train_events(
    examples: Sequence[Examples],
    *,
    method: str = "full",
    states: int = 5,
    test_from_s: float | None = None,
    compare: bool = True,
    leak_s: float | None = None,
    max_ml_s: float = MAX_ML_S,
    seed: int = 0,
    advance: Advance = lambda share: None,
) -> Trained:
    """Learn the classes. The methods are compared on the last fifth of each, and the model then learns from all.

    With `test_from_s`, they are compared on the uses from then on, and the model never sees those.
    `leak_s` is how long flow must go on to be a leak: by default an hour, or more if a class runs that long.
    """
    if method not in METHODS:
        raise MotewiseError(f"unknown method {quoted(method)}; {suggestion(method, METHODS)}")
    if not 1 <= states <= MAX_STATES:
        raise MotewiseError(f"--states is {states}; give 1 to {MAX_STATES}")
    if seed < 0:
        raise MotewiseError(f"--seed is {seed}; give 0 or more")
    classes, labels = _number_classes([name for each in examples for name in each.names])
    own_steps_s = [each.uses.trace.step_s for each in examples]
    step_s = max(float(f"{max(own_steps_s):.2g}"), _MIN_STEP_S)
    pieces = [piece for each in examples for piece in each.uses.step_blocks(step_s, MAX_STEPS)]
    bounds = np.append(0, np.cumsum(np.concatenate([np.diff(piece[1]) for piece in pieces])))
    starts_s = np.concatenate([each.uses.start_s for each in examples])
    uses = _TrainingSet(np.concatenate([piece[0] for piece in pieces]), bounds, labels, starts_s)

    learnt = np.ones(len(labels), bool) if test_from_s is None else starts_s < test_from_s
    counts = dict(zip(classes, np.bincount(labels[learnt], minlength=len(classes)).tolist(), strict=True))
    for name, count in counts.items():
        if count < _MIN_USES:
            when = "" if test_from_s is None else " before --test-from"
            raise MotewiseError(f"class {quoted(name)} has {count} uses{when}; give at least {_MIN_USES}")
    if test_from_s is not None and learnt.all():
        raise MotewiseError("no use starts after --test-from; give an earlier time")
    held = uses.time_ranks() >= 1 - _HELD_SHARE if test_from_s is None else ~learnt

    lasted_s = np.concatenate([each.uses.end_s - each.uses.start_s for each in examples])
    leak_s = _leak_s(classes, labels[learnt], lasted_s[learnt]) if leak_s is None else leak_s
    rule = examples[0].rule
    settings: FlowSettings = {
        "step_ms": round(1000 * step_s),
        "gap_ms": round(1000 * max(rule.gap_s, step_s)),
        "fewest": rule.min_readings,
        "leak_ms": round(1000 * checked_leak_s(leak_s)),
        "most_ml_s": max_ml_s,
        "method": method,
        "top_ml_s": 0.0,  # fitted with the model
    }
    notes = [note for each in examples for note in each.notes]
    if max(own_steps_s) > 1.5 * min(own_steps_s):
        notes.append(f"the files have different times between readings; the model uses the longest, {step_s:g} s")
    models: dict[str, Model] = {}
    tested = {}
    if compare and held.any():
        models = _fit(uses.only(~held), classes, settings, METHODS, states, seed)
        tested = _compare(models, uses.only(held))
    advance(0.7)
    if not models or test_from_s is None:
        models = _fit(uses.only(learnt), classes, settings, [method], states, seed)
    advance(0.3)
    return Trained(models[method], counts, tested, notes)


def _number_classes(names: list[str]) -> tuple[list[str], np.ndarray]:
    spelt: dict[str, str] = {}
    spellings = {name: spelt.setdefault(fold(name), name) for name in dict.fromkeys(names)}
    classes = list(spelt.values())
    if len(classes) < 2:
        raise MotewiseError("there is only one class; give a file for each of two or more, or a trace with --labels")
    if len(classes) > MAX_CLASSES:
        raise MotewiseError(f"there are {len(classes)} classes, and the limit is {MAX_CLASSES}; merge some")
    for name in classes:
        if not (0 < len(name) <= _MAX_NAME and name.isprintable()):
            raise MotewiseError(f"class {quoted(name)}: give it a name of 1 to {_MAX_NAME} printable characters")
    numbers = {name: classes.index(spelling) for name, spelling in spellings.items()}
    return classes, np.array([numbers[name] for name in names])


def _leak_s(classes: list[str], labels: np.ndarray, lasted_s: np.ndarray) -> float:
    """The leak time must exceed the usual length of every class, such as irrigation."""
    long_s = [np.percentile(lasted_s[labels == at], 98) for at, name in enumerate(classes) if fold(name) != LEAK]
    return min(max(_DEFAULT_LEAK_S, 1.5 * float(max(long_s))), MAX_LEAK_S)


def _fit(
    uses: _TrainingSet, classes: list[str], settings: "FlowSettings", methods: Sequence[str], states: int, seed: int
) -> dict[str, Model]:
    labels = uses.labels
    step_labels = np.repeat(labels, np.diff(uses.bounds))
    top_ml_s = max(float(np.percentile(uses.flows_ml_s[step_labels == at], 99)) for at in range(len(classes)))
    top_ml_s = float(f"{top_ml_s or uses.flows_ml_s.max():.4g}")
    features = extract_features(scale_flows(uses.flows_ml_s, top_ml_s), uses.bounds)
    bank = [_smoothed(hmm) for hmm in train_bank(features.symbols, features.bounds, labels, states, END + 1)]
    models = {}
    for method in methods:
        meta = {"classes": classes, "events": settings | {"top_ml_s": top_ml_s, "method": method}}
        models[method] = Model("events", meta)
        store_bank(bank, models[method], BANK)

    rng = np.random.default_rng(seed)
    copies = min(_COPIES, _MAX_COPIED_STEPS // len(step_labels))
    versions = [features, *(_augmented(uses, top_ml_s, rng) for _ in range(copies))]
    inputs = np.concatenate([network_inputs(models[methods[0]], version)[0] for version in versions])
    # Rare classes count for somewhat more, and so do late uses: fixtures and habits drift.
    weights = np.bincount(labels)[labels] ** _RARITY_EXPONENT * np.exp(_RECENCY_NATS * uses.time_ranks())
    for method, model in models.items():
        columns, as_paper = _DESIGNS[method]
        masked = np.zeros_like(inputs)  # a constant input is ignored
        masked[:, columns] = inputs[:, columns]
        network = train_network(
            masked,
            np.tile(labels, len(versions)),
            hidden=(48,),
            activation="sigmoid" if as_paper else "relu",
            rate=0.03 if as_paper else 0.01,
            decay=3e-4 if as_paper else 7e-3,
            weights=np.tile(weights, len(versions)),
            batch=_BATCH,
            epochs=min(200, max(3, math.ceil(_UPDATES * _BATCH / len(masked)))),
            seed=seed,
        )
        quantise(network, model, NETWORK, masked)
    return models


def _smoothed(hmm: Hmm) -> Hmm:
    """Smooth the emissions across flow levels with a Gaussian kernel, since the water pressure varies."""
    kernel = np.exp(-0.5 * ((np.arange(LEVELS)[:, None] - np.arange(LEVELS)) / _SMOOTHING_LEVELS) ** 2)
    kernel[0, 1:] = kernel[1:, 0] = 0  # level 0, no flow, is not mixed with the others
    emissions = hmm.emissions.copy()
    emissions[:, :END] = emissions[:, :END] @ np.kron(kernel / kernel.sum(axis=1, keepdims=True), np.eye(END // LEVELS))
    return Hmm(hmm.transitions, emissions)


def _augmented(uses: _TrainingSet, top_ml_s: float, rng: np.random.Generator) -> Features:
    """Each use a little stronger or weaker, and longer or shorter between its first and last three steps."""
    lengths = np.diff(uses.bounds)
    middles = lengths - 6
    stretched = np.clip(middles * np.exp(_LENGTH_SIGMA * rng.standard_normal(len(lengths))), 1, MAX_STEPS - 6).astype(
        np.int64
    )
    extra = np.where(middles > 2, stretched - middles, 0)
    bounds = np.append(0, np.cumsum(lengths + extra))
    use = np.repeat(np.arange(len(lengths)), lengths + extra)
    positions = np.arange(bounds[-1]) - bounds[use]
    within = np.clip(positions - 3, 0, stretched[use])
    positions -= np.where(extra[use] != 0, within - within * middles[use] // stretched[use], 0)
    gains = np.exp(_GAIN_SIGMA * rng.standard_normal(len(lengths)))
    flows_ml_s = uses.flows_ml_s[uses.bounds[use] + positions] * gains[use]
    # Some also start a part of a step later, which spills each step's water into the next.
    moved = rng.random(len(lengths)) < _DELAYED_SHARE
    spilt_ml_s = flows_ml_s * (moved * rng.random(len(lengths)))[use]
    flows_ml_s = np.insert(flows_ml_s - spilt_ml_s, bounds[1:][moved], 0)
    flows_ml_s[1:] += np.insert(spilt_ml_s, bounds[1:][moved], 0)[:-1]
    return extract_features(scale_flows(flows_ml_s, top_ml_s), bounds + np.append(0, np.cumsum(moved)))


def _compare(models: dict[str, Model], held: _TrainingSet) -> dict[str, Confusion]:
    first = next(iter(models.values()))
    features = extract_features(scale_flows(held.flows_ml_s, first.meta["events"]["top_ml_s"]), held.bounds)
    answers = {HMM_ALONE: network_inputs(first, features)[1].argmin(axis=1)}
    answers |= {method: recognise(model, features)[0] for method, model in models.items()}
    return {method: Confusion.of(first.meta["classes"], held.labels, named) for method, named in answers.items()}
