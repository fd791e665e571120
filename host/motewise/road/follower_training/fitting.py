"""Gives a model its follower: the starter's detector, and a class discriminant fitted to the recordings."""

from collections.abc import Sequence

import numpy as np

from motewise._common.names import fold
from motewise.detector import STARTER_FILE, adopt_detector
from motewise.errors import MotewiseError
from motewise.modelfile import copy_model, get_table, load_model
from motewise.network import FloatNetwork, quantise
from motewise.recording.examples import Example
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.playback import listen
from motewise.road.follower_training.traces import TRAFFIC, Trace
from motewise_core.features.timing import slice_ms
from motewise_core.follower.stored import CLASS_NETWORK, PREFIX
from motewise_core.model import Model

STARTER_WEIGHTS = "host.follower.weights"  # of its discriminant, in floating point
_MIN_PASSES = 2
_STARTER_VEHICLES = 60  # of the rarer class: its weights count as so many of a recording's
_OVERFIT_NATS = 0.75  # by which classes seem further apart than they are
_MIN_APART_NATS, _MAX_APART_NATS = 1.125, 30  # a cost is at most 16 nat


def train_follower(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    The detector is the starter model's, so a few minutes of recording are enough. Any `seed` gives the same result.
    """
    signal, classes, starter = model.meta["signal"], model.meta["classes"], load_model(STARTER_FILE)
    if signal != starter.meta["signal"]:
        raise MotewiseError("counting passes needs the default signal settings; train the model with those")
    adopt_detector(model)
    classless, step_ms = copy_model(model, {"classes": []}), slice_ms(signal)
    traces = (trace for example in examples for trace in align(example, classes, step_ms / 1000))
    parts = [_sighted(classless, trace, step_ms) for trace in traces]
    if sum(len(part[0]) for part in parts) < _MIN_PASSES:
        raise MotewiseError(
            "hardly any labelled vehicle can be heard passing on its own; check that the labels belong to this "
            "recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    spectra, numbers, tops_q4, widths = map(np.concatenate, zip(*parts, strict=True))
    model.meta["follower"] |= {"usual_q4": round(np.median(tops_q4)), "usual_width_q4": round(16 * np.median(widths))}
    if len(classes) < 2:
        return
    spectra, numbers = spectra[numbers >= 0], numbers[numbers >= 0]
    prior, share = None, 0.0
    places = starter_classes(starter, classes)
    if places and len(set(numbers)) == len(places):
        prior = get_table(starter, STARTER_WEIGHTS)[:, places]
        rarest = min(sum(label.name == name for each in examples for label in each.labels) for name in classes)
        share = _STARTER_VEHICLES / (_STARTER_VEHICLES + rarest)
    put_classes(model, fit_discriminant(spectra, numbers, len(classes), prior, share), spectra, numbers)


def starter_classes(starter: Model, classes: list[str]) -> list[int]:
    """Where the starter has each of these classes, if they are its own; else empty."""
    names, known = list(map(fold, classes)), starter.meta["classes"]
    return list(map(known.index, names)) if sorted(names) == sorted(known) else []


def put_classes(model: Model, network: FloatNetwork, spectra: np.ndarray, numbers: np.ndarray) -> None:
    """Store a class network, and tell the tracker how far apart it puts the classes of these spectra."""
    quantise(network, model, PREFIX + CLASS_NETWORK, spectra)
    outputs, seen = network.outputs(spectra), np.unique(numbers)
    means = np.array([outputs[numbers == number].mean(axis=0) for number in seen])
    if len(seen) == len(model.meta["classes"]):  # else the head must not learn away an unheard class's cost
        own = means.diagonal()[:, None] - means
        apart = np.clip((own + own.T).sum(axis=0) / (len(seen) - 1) - _OVERFIT_NATS, _MIN_APART_NATS, _MAX_APART_NATS)
        model.meta.setdefault("tracker", {})["apart_q4"] = [round(16 * each) for each in apart]


def _sighted(model: Model, trace: Trace, step_ms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The spectrum, class, traffic level and width of each likely sighting that can be only one labelled pass."""
    heard = listen(model, trace.levels_q4)
    times, widths = heard.sightings[:, 1] / step_ms - 0.5, heard.sightings[:, 3] / step_ms
    first, last = (np.searchsorted(trace.times, times + sign * (widths + 2)) for sign in (-1, 1))
    tops_q4 = trace.levels_q4[np.clip(np.rint(times).astype(int), 0, len(trace.levels_q4) - 1), TRAFFIC].mean(axis=1)
    alone = (last - first == 1) & (tops_q4 >= 0) & (heard.sightings[:, 2] > 0)
    return heard.spectra[alone], trace.classes[first[alone]], tops_q4[alone], widths[alone]
