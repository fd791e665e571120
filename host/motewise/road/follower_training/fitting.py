"""Gives a model its follower: the starter's detector, and a class discriminant fitted to the recordings."""

from collections.abc import Sequence

import numpy as np

from motewise.detector import adopt_detector
from motewise.errors import MotewiseError
from motewise.modelfile import copy_model
from motewise.network import quantise
from motewise.recording.examples import Example
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.playback import listen
from motewise.road.follower_training.traces import TRAFFIC, Trace
from motewise.road.starter import starter_model
from motewise_core.features.timing import slice_ms
from motewise_core.follower.stored import CLASS_NETWORK, PREFIX
from motewise_core.model import Model

_MIN_PASSES = 2


def train_follower(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    The detector is the starter model's, so a few minutes of recording are enough.
    """
    signal, classes = model.meta["signal"], model.meta["classes"]
    if signal != starter_model().meta["signal"]:
        raise MotewiseError("counting passes needs the default signal settings; train the model with those")
    adopt_detector(model)
    traces = [trace for example in examples for trace in align(example, classes, slice_ms(signal) / 1000)]
    tops_q4, widths = fit_classes(model, traces)
    model.meta["follower"] |= {"usual_q4": round(np.median(tops_q4)), "usual_width_q4": round(16 * np.median(widths))}


def fit_classes(model: Model, traces: Sequence[Trace]) -> tuple[np.ndarray, np.ndarray]:
    """Give a model with a detector its class network. Returns the traffic level and width of each pass used."""
    classes, step_ms = model.meta["classes"], slice_ms(model.meta["signal"])
    classless = copy_model(model, {"classes": []})
    parts = [_sighted(classless, trace, step_ms) for trace in traces]
    if sum(len(part[0]) for part in parts) < _MIN_PASSES:
        raise MotewiseError(
            "hardly any labelled vehicle can be heard passing on its own; check that the labels belong to this "
            "recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    spectra, numbers, tops_q4, widths = map(np.concatenate, zip(*parts, strict=True))
    known = numbers >= 0
    if len(classes) > 1:
        quantise(fit_discriminant(spectra[known], numbers[known], len(classes)), model, PREFIX + CLASS_NETWORK, spectra)
    return tops_q4, widths


def _sighted(model: Model, trace: Trace, step_ms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The spectrum, class, traffic level and width of each sighting that can be only one labelled pass."""
    heard = listen(model, trace.levels_q4)
    times, widths = heard.sightings[:, 1] / step_ms - 0.5, heard.sightings[:, 3] / step_ms
    first, last = (np.searchsorted(trace.times, times + sign * (widths + 2)) for sign in (-1, 1))
    tops_q4 = trace.levels_q4[np.clip(np.rint(times).astype(int), 0, len(trace.levels_q4) - 1), TRAFFIC].mean(axis=1)
    alone = (last - first == 1) & (tops_q4 >= 0)
    return heard.spectra[alone], trace.classes[first[alone]], tops_q4[alone], widths[alone]
