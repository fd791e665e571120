"""Fits the follower's networks: activity network, peak classifier, time regressor and class discriminant."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from motewise.errors import MotewiseError
from motewise.hmm import quantise_arcs
from motewise.modelfile import get_table, load_model, put_table
from motewise.network import FloatNetwork, quantise, train_network
from motewise.recording.examples import Example
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.noise import NoiseGenerator
from motewise.road.follower_training.simulation import STREET_SLICES, StreetSimulator
from motewise.road.follower_training.templates import extract_templates
from motewise.road.follower_training.traces import TRAFFIC, Trace
from motewise.road.follower_training.training_sets import PeakSet, activity_set, peak_set
from motewise.road.starter import STARTER_FILE
from motewise_core.features.timing import slice_ms
from motewise_core.follower import MAX_SCALE_Q8, MAX_SHIFT_Q8, MIN_SCALE_Q8, stored
from motewise_core.follower.kernels import LOG_ADD_STEPS, ROUGHNESS_STEPS, TAP_BIAS
from motewise_core.follower.peaks import STATES
from motewise_core.follower.stored import ACTIVITY_NETWORK, CLASS_NETWORK, PEAK_CLASSIFIER, PREFIX, TIME_REGRESSOR
from motewise_core.model import Model

_TAPS = (0, -30, -24, -19, -14, -10, -5, 5, 10, 14, 19, 24, 30, 38, 48, 64)  # ages, in sixteenths of a width
_TRANSITIONS = ((0.8, 0.15, 0.05), (0.1, 0.7, 0.2), (0.2, 0.15, 0.65))  # clear, nearing, leaving
_ACTIVITY_BIAS = (
    0,
    1.3,
    2,
)  # nats by state: a needless search for a peak costs little, and a missed one loses a vehicle
_HALF_WEIGHT_ROUGHNESS_DB = 2.5
_CORRECTION_LIMITS = np.array([[-MAX_SHIFT_Q8, MIN_SCALE_Q8], [MAX_SHIFT_Q8, MAX_SCALE_Q8]]) / 256
_CORRECTION_SIGMAS = (0.1, 0.25)  # of time and width, in widths
_MIN_STREETS, _MAX_STREETS = 40, 400
_MAX_SEGMENTS = 120
_MIN_PASSES = 2


def train_follower(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    It fine-tunes the starter model's networks, so a few minutes of recording are enough.
    """
    starter = load_model(STARTER_FILE, "road")
    if model.meta["signal"] != starter.meta["signal"]:
        raise MotewiseError("counting passes needs the default signal settings; train the model with those")
    starts = {name: _get_floats(starter, name) for name in (ACTIVITY_NETWORK, PEAK_CLASSIFIER, TIME_REGRESSOR)}
    _fit(model, examples, seed, None, starts)


def pretrain_follower(model: Model, examples: Sequence[Example], streets: int, seed: int = 0) -> None:
    """The same from random weights, on `streets` simulated stretches of two minutes. This makes the starter."""
    for name, network in _fit(model, examples, seed, streets, {}).items():
        put_table(model, _float_table(name, "sizes"), np.array(network.sizes, np.int16))
        for part in ("parameters", "mean", "gain"):
            put_table(model, _float_table(name, part), getattr(network, part).astype(np.float32))


def _float_table(network: str, part: str) -> str:
    """The starter file also keeps its networks in floating point, for fine-tuning. Only the host needs those."""
    return "host." + PREFIX.removeprefix("node.") + network + part


def _get_floats(model: Model, name: str) -> FloatNetwork:
    sizes, *parts = (get_table(model, _float_table(name, part)) for part in ("sizes", "parameters", "mean", "gain"))
    return FloatNetwork(tuple(sizes.tolist()), "relu", *parts)


def _fit(
    model: Model, examples: Sequence[Example], seed: int, streets: int | None, starts: dict[str, FloatNetwork]
) -> dict[str, FloatNetwork]:
    signal, classes = model.meta["signal"], model.meta["classes"]
    rng = np.random.default_rng(seed)
    slice_s = slice_ms(signal) / 1000
    traces = [trace for example in examples for trace in align(example, classes, slice_s)]
    templates = extract_templates(traces)
    if len(templates.widths) < _MIN_PASSES:
        raise MotewiseError(
            "hardly any labelled vehicle can be heard passing on its own; check that the labels belong to this "
            "recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    settings: stored.FollowerSettings = {
        "least_odds_q4": -2 << 4,
        "calm_q8": 128,
        "longest_nap": 12,
        "usual_q4": round(16 * float(np.median(templates.spectra_db[:, TRAFFIC].mean(axis=1)))),
        "usual_width_q4": round(16 * float(np.median(templates.widths))),
    }
    model.meta["follower"] = settings
    _put_fixed_tables(model)

    noise = NoiseGenerator(signal["band_edges"], signal["slice_frames"], templates.background_q4, rng)
    simulator = StreetSimulator(templates, noise, slice_s, rng)
    recorded = _segments(traces, rng)
    streets = streets or int(np.clip(4 * len(recorded), _MIN_STREETS, _MAX_STREETS))
    simulated = [simulator.street() for _ in range(streets)]
    recorded += [simulator.augment(trace) for trace in recorded[::2]]

    learn = partial(train_network, seed=seed, rate=0.002 if starts else 0.01)
    epoch_factor = 1 if starts else 4
    rows, states = activity_set(simulated + recorded, rng)
    activity = learn(
        rows,
        states,
        hidden=(24, 12),
        classes=STATES,
        epochs=3 * epoch_factor,
        batch=512,
        decay=1e-5,
        start=starts.get(ACTIVITY_NETWORK),
    )
    biased = replace(activity, parameters=activity.parameters.copy())
    biased.scale_outputs(1, np.array(_ACTIVITY_BIAS))
    quantise(biased, model, PREFIX + ACTIVITY_NETWORK, rows)

    from_simulated, from_recorded = peak_set(model, simulated, rng), peak_set(model, recorded, rng)
    rows = np.concatenate([from_simulated.features, from_recorded.features])
    is_vehicle = np.concatenate([from_simulated.is_vehicle, from_recorded.is_vehicle])
    classifier = learn(
        rows,
        is_vehicle,
        hidden=(32, 16),
        loss="logistic",
        epochs=10 * epoch_factor,
        decay=2e-4,
        start=starts.get(PEAK_CLASSIFIER),
    )
    quantise(classifier, model, PREFIX + PEAK_CLASSIFIER, rows)

    # Only simulated passes have exact times. Iterative reweighting makes the fit robust to outliers.
    inputs = from_simulated.features[from_simulated.is_vehicle]
    wanted = np.clip(from_simulated.corrections[from_simulated.is_vehicle], *_CORRECTION_LIMITS)
    regressor = starts.get(TIME_REGRESSOR) or learn(inputs, wanted, hidden=(20, 12), loss="squared")
    for _ in range(epoch_factor):
        weights = 1 / (1 + np.hypot(*((regressor.outputs(inputs) - wanted) / _CORRECTION_SIGMAS).T))
        regressor = learn(
            inputs, wanted, loss="squared", weights=weights, epochs=5 * epoch_factor, decay=1e-4, start=regressor
        )
    quantise(regressor, model, PREFIX + TIME_REGRESSOR, rows)

    if len(classes) > 1:
        _fit_classes(model, from_recorded, from_simulated)
    return {ACTIVITY_NETWORK: activity, PEAK_CLASSIFIER: classifier, TIME_REGRESSOR: regressor}


def _fit_classes(model: Model, from_recorded: PeakSet, from_simulated: PeakSet) -> None:
    """From recorded passes; simulated ones stand in only for a class that the sampled segments lack."""
    known = from_recorded.is_vehicle & (from_recorded.classes >= 0)
    lacking = (
        from_simulated.is_vehicle
        & (from_simulated.classes >= 0)
        & ~np.isin(from_simulated.classes, from_recorded.classes[known])
    )
    spectra = np.concatenate([from_recorded.spectra[known], from_simulated.spectra[lacking]])
    numbers = np.concatenate([from_recorded.classes[known], from_simulated.classes[lacking]])
    network = fit_discriminant(spectra, numbers, len(model.meta["classes"]))
    quantise(network, model, PREFIX + CLASS_NETWORK, from_simulated.spectra)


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
