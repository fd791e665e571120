"""Fits the follower's networks: activity network, peak classifier, time regressor and class discriminant."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from motewise.errors import MotewiseError
from motewise.hmm import quantise_arcs
from motewise.modelfile import get_table, load_model, put_table
from motewise.network import FloatNetwork, quantise, train_network
from motewise.network.floating import sigmoid
from motewise.recording.examples import Example
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.noise import NoiseGenerator
from motewise.road.follower_training.simulation import STREET_SLICES, StreetSimulator
from motewise.road.follower_training.templates import Templates, extract_templates
from motewise.road.follower_training.traces import TRAFFIC, Trace
from motewise.road.follower_training.training_sets import PeakSet, activity_set, peak_set
from motewise.road.starter import STARTER_FILE
from motewise_core.features.timing import slice_ms
from motewise_core.follower import MAX_SCALE_Q8, MAX_SHIFT_Q8, MIN_SCALE_Q8, stored
from motewise_core.follower.kernels import LOG_ADD_STEPS, PK_USUAL_COUNT, ROUGHNESS_STEPS, TAP_BIAS
from motewise_core.follower.peaks import STATES
from motewise_core.follower.stored import ACTIVITY_NETWORK, CLASS_NETWORK, PEAK_CLASSIFIER, PREFIX, TIME_REGRESSOR
from motewise_core.model import Model

_TAPS = (0, -30, -24, -19, -14, -10, -5, 5, 10, 14, 19, 24, 30, 38, 48, 64)  # ages, in sixteenths of a width
_TRANSITIONS = ((0.8, 0.15, 0.05), (0.1, 0.7, 0.2), (0.2, 0.15, 0.65))  # clear, nearing, leaving
# Nats by state: a needless search for a peak costs little, and a missed one loses a vehicle.
_ACTIVITY_BIAS = (0, 0.8, 1.6)
_HALF_WEIGHT_ROUGHNESS_DB = 2.5
_CORRECTION_LIMITS = np.array([[-MAX_SHIFT_Q8, MIN_SCALE_Q8], [MAX_SHIFT_Q8, MAX_SCALE_Q8]]) / 256
_CORRECTION_SIGMAS = (0.1, 0.25)  # of time and width, in widths
_MIN_STREETS, _MAX_STREETS = 40, 300
_MAX_ACTIVITY_STREETS = 6000
_LABEL_WEIGHTS = (0.3, 2.0)  # in simulated and in recorded streets
_STARTER_WEIGHT = 1.0  # of the starter's outputs, against the labels
# The starter's file also keeps its peak classifier in floating point, for fine-tuning.
_FLOAT_PREFIX = "host.follower." + PEAK_CLASSIFIER
_FLOAT_PARTS = ("parameters", "mean", "gain")
_BUSY_WEIGHT = 1.5
_MAX_SEGMENTS = 120
_MIN_PASSES = 2


def train_follower(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    The detector is the starter model's, with the peak classifier fine-tuned. So a few minutes of recording are enough.
    """
    starter = load_model(STARTER_FILE, "road")
    signal, classes = model.meta["signal"], model.meta["classes"]
    if signal != starter.meta["signal"]:
        raise MotewiseError("counting passes needs the default signal settings; train the model with those")
    rng = np.random.default_rng(seed)
    traces = [trace for example in examples for trace in align(example, classes, slice_ms(signal) / 1000)]
    templates = extract_templates(traces)
    if len(templates.widths) < _MIN_PASSES:
        raise MotewiseError(
            "hardly any labelled vehicle can be heard passing on its own; check that the labels belong to this "
            "recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    simulator = _prepare(model, templates, rng)
    for name in starter.tables:
        if name.startswith((PREFIX + ACTIVITY_NETWORK, PREFIX + TIME_REGRESSOR)):
            put_table(model, name, get_table(starter, name))
    recorded = _segments(traces, rng)
    streets = int(np.clip(3 * len(recorded), _MIN_STREETS, _MAX_STREETS))
    from_simulated = peak_set(model, [simulator.street() for _ in range(streets)], rng)
    from_recorded = peak_set(model, recorded + [simulator.augment(trace) for trace in recorded[::2]], rng)

    # The starter has heard far more kinds of street than one recording has. So the targets are partly its own
    # outputs, and wholly so where a recording cannot give them.
    both = from_simulated + from_recorded
    start = _stored_classifier(starter)
    targets = sigmoid(start.outputs(both.features))
    label_weights = np.repeat(_LABEL_WEIGHTS, [len(from_simulated.targets), len(from_recorded.targets)])
    label_weights = label_weights * _prior_weights(both)
    weights = label_weights + _STARTER_WEIGHT
    targets[:, 0] += label_weights / weights * (both.targets[:, 0] - targets[:, 0])
    classifier = train_network(
        both.features, targets, loss="logistic", weights=weights, epochs=8, rate=6e-4, decay=0, seed=seed, start=start
    )
    quantise(classifier, model, PREFIX + PEAK_CLASSIFIER, both.features)
    if len(classes) > 1:
        # Simulated passes stand in only for a class that the sampled segments lack.
        from_simulated.classes[np.isin(from_simulated.classes, from_recorded.classes)] = -1
        _fit_classes(model, from_simulated + from_recorded)


def pretrain_follower(model: Model, templates: Templates, streets: int, seed: int = 0) -> None:
    """Fit every network from random weights, on so many simulated `streets`. This makes the starter."""
    rng = np.random.default_rng(seed)
    simulator = _prepare(model, templates, rng)
    simulated = [simulator.street() for _ in range(streets)]
    _fit_activity(model, simulated[:_MAX_ACTIVITY_STREETS], rng, seed)
    _fit_peak_networks(model, peak_set(model, simulated, rng), seed)


def _prepare(model: Model, templates: Templates, rng: np.random.Generator) -> StreetSimulator:
    """Give the model its settings and fixed tables, and return a simulator of streets like the templates."""
    settings: stored.FollowerSettings = {
        "least_odds_q4": -1 << 4,
        "calm_q8": 128,
        "longest_nap": 12,
        "usual_q4": round(16 * float(np.median(templates.spectra_db[:, TRAFFIC].mean(axis=1)))),
        "usual_width_q4": round(16 * float(np.median(templates.widths))),
    }
    model.meta["follower"] = settings
    _put_fixed_tables(model)
    signal = model.meta["signal"]
    return StreetSimulator(templates, NoiseGenerator(signal, templates, rng), slice_ms(signal) / 1000, rng)


def _fit_activity(model: Model, traces: list[Trace], rng: np.random.Generator, seed: int) -> None:
    rows, states = activity_set(traces, rng)
    activity = train_network(rows, states, hidden=(24, 12), classes=STATES, epochs=10, batch=512, decay=1e-5, seed=seed)
    activity.scale_outputs(1, np.array(_ACTIVITY_BIAS))
    quantise(activity, model, PREFIX + ACTIVITY_NETWORK, rows)


def _fit_peak_networks(model: Model, peaks: PeakSet, seed: int) -> None:
    learn = partial(train_network, hidden=(32, 12), batch=512, rate=0.006, decay=1e-4, seed=seed)
    classifier = learn(peaks.features, peaks.targets, loss="logistic", weights=_prior_weights(peaks), epochs=30)
    quantise(classifier, model, PREFIX + PEAK_CLASSIFIER, peaks.features)
    put_table(model, _FLOAT_PREFIX + "sizes", np.array(classifier.sizes, np.int16))
    for part in _FLOAT_PARTS:
        put_table(model, _FLOAT_PREFIX + part, getattr(classifier, part).astype(np.float32))

    # Iterative reweighting makes the fit robust to outliers.
    inputs, wanted = peaks.features[peaks.is_timed], np.clip(peaks.corrections[peaks.is_timed], *_CORRECTION_LIMITS)
    regressor = learn(inputs, wanted, loss="squared", epochs=10)
    for _ in range(3):
        weights = 1 / (1 + np.hypot(*((regressor.outputs(inputs) - wanted) / _CORRECTION_SIGMAS).T))
        regressor = learn(inputs, wanted, loss="squared", weights=weights, epochs=12, rate=0.003, start=regressor)
    quantise(regressor, model, PREFIX + TIME_REGRESSOR, peaks.features)
    _fit_classes(model, peaks)


def _prior_weights(peaks: PeakSet) -> np.ndarray:
    """The simulation has far more noise than a street has whose node has lately been sure of several vehicles."""
    confidence = np.minimum(peaks.features[:, PK_USUAL_COUNT] / 4, 1)
    return np.where(peaks.targets[:, 0], 1 + _BUSY_WEIGHT * confidence, 1)


def _stored_classifier(starter: Model) -> FloatNetwork:
    sizes = tuple(get_table(starter, _FLOAT_PREFIX + "sizes").tolist())
    return FloatNetwork(sizes, "relu", *(get_table(starter, _FLOAT_PREFIX + part) for part in _FLOAT_PARTS))


def _fit_classes(model: Model, peaks: PeakSet) -> None:
    known = peaks.classes >= 0
    network = fit_discriminant(peaks.spectra[known], peaks.classes[known], len(model.meta["classes"]))
    quantise(network, model, PREFIX + CLASS_NETWORK, peaks.spectra)


def _segments(traces: list[Trace], rng: np.random.Generator) -> list[Trace]:
    """The recorded traces in segments of a simulated street's length, and only a sample of a very long recording."""
    places = [(trace, at) for trace in traces for at in range(0, len(trace.levels_q4), STREET_SLICES)]
    places = [(trace, at) for trace, at in places if trace.levels_q4[at : at + STREET_SLICES, 0].max() >= 0]
    segments = []
    for index in rng.permutation(len(places))[:_MAX_SEGMENTS]:
        trace, at = places[index]
        segments.append(replace(trace, levels_q4=trace.levels_q4[at : at + STREET_SLICES], times=trace.times - at))
    return segments


def _put_fixed_tables(model: Model) -> None:
    steps_db = np.arange(LOG_ADD_STEPS + 1) / 2
    weights = 255 / (1 + (steps_db[:ROUGHNESS_STEPS] / _HALF_WEIGHT_ROUGHNESS_DB) ** 2)
    put_table(model, PREFIX + stored.TAPS_TABLE, np.array(_TAPS, np.int16) + TAP_BIAS)
    put_table(model, PREFIX + stored.WEIGHTS_TABLE, np.rint(weights).astype(np.int16))
    put_table(
        model, PREFIX + stored.LOG_ADD_TABLE, np.rint(160 * np.log10(1 + 10 ** (-steps_db / 10))).astype(np.int16)
    )
    put_table(model, PREFIX + stored.ARCS_TABLE, quantise_arcs(np.array(_TRANSITIONS)))
