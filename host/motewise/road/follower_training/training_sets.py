"""Inputs and targets for the follower's networks, from traces whose passes are known."""

from dataclasses import dataclass

import numba
import numpy as np

from motewise.road.follower_training.playback import activity_inputs, find_peaks
from motewise.road.follower_training.traces import Trace
from motewise_core.features.bands import MAX_LEVEL_Q4
from motewise_core.follower import MAX_USUAL
from motewise_core.follower.peaks import CLEAR, LEAVING, NEARING
from motewise_core.model import Model

_MAX_NAP = 14


@dataclass
class PeakSet:
    """A row for each peak found. The last three mean something only where `is_vehicle` is set."""

    features: np.ndarray
    spectra: np.ndarray
    is_vehicle: np.ndarray
    classes: np.ndarray
    corrections: np.ndarray  # how much older the pass is than the peak, and its width, both in the peak's widths


def activity_set(traces: list[Trace], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The activity network's inputs, and the activity HMM's true states."""
    inputs, targets = [], []
    for trace in traces:
        states = _states(trace)
        heard = _schedule(states != CLEAR, _random_nap(trace, rng), rng.random(len(states)))
        slices = np.flatnonzero(heard & (trace.levels_q4[:, 0] >= 0))
        # Adjacent slices are correlated, so subsample them, but keep each one that follows a nap.
        kept = (np.diff(slices, prepend=0) > 1) | (rng.random(len(slices)) < 0.4)
        inputs.append(activity_inputs(trace.levels_q4, _random_usual(trace, rng), slices)[kept])
        targets.append(states[slices[kept]].astype(np.int8))
    return np.concatenate(inputs), np.concatenate(targets)


def peak_set(model: Model, traces: list[Trace], rng: np.random.Generator) -> PeakSet:
    """Runs the core's peak finder, so `model` must have its activity network."""
    parts = []
    for trace in traces:
        peaks = find_peaks(model, trace.levels_q4, _random_usual(trace, rng), _random_nap(trace, rng))
        times, widths = np.append(trace.times, 1e9), np.append(trace.widths, 1)
        apart = np.abs(peaks.times[:, None] - times) / (2 + 0.6 * widths)
        nearest = apart.argmin(axis=1)
        corrections = np.column_stack([peaks.times - times[nearest], widths[nearest]]) / peaks.widths[:, None]
        classes = np.append(trace.classes, -1)[nearest]
        parts.append((peaks.features, peaks.spectra, apart.min(axis=1) < 1, classes, corrections))
    return PeakSet(*map(np.concatenate, zip(*parts, strict=True)))


def _random_usual(trace: Trace, rng: np.random.Generator) -> np.ndarray:
    """A node's estimate of the usual level and width, and its count of vehicles. 6% are as poor as a first guess."""
    count = rng.choice([0, int(rng.integers(1, MAX_USUAL)), MAX_USUAL], p=(0.2, 0.2, 0.6))
    uncertainty = 1 if rng.random() < 0.06 else 1 / (1 + count)
    level_q4 = trace.usual_q4 + 16 * rng.normal(0, np.hypot(14 * uncertainty, 2))
    width = trace.usual_width ** (1 - uncertainty) * 4**uncertainty * np.exp(rng.normal(0, 0.15))
    return np.rint([np.clip(level_q4, 0, MAX_LEVEL_Q4), 16 * np.clip(width, 0.75, 30), count]).astype(np.int32)


def _random_nap(trace: Trace, rng: np.random.Generator) -> int:
    """A nap length such as a node might choose on this street, or none."""
    longest = min(round(3.5 * trace.usual_width), _MAX_NAP)
    return int(rng.integers(longest // 2, longest + 1)) if longest >= 4 and rng.random() < 0.7 else 0


def _states(trace: Trace) -> np.ndarray:
    """The activity HMM's true state at each slice."""
    since, last_width, until, next_width = trace.neighbours(np.arange(len(trace.levels_q4)))
    nearing = until < 10 + 1.5 * next_width
    leaving = (since < 3 + last_width) & (since < until)
    return np.where(leaving, LEAVING, np.where(nearing, NEARING, CLEAR))


@numba.njit(cache=True, nogil=True)
def _schedule(busy: np.ndarray, nap: int, draws: np.ndarray) -> np.ndarray:
    """Which slices a node hears that mostly naps when the road is clear and mostly listens when it is not."""
    heard = np.zeros(len(busy), np.bool_)
    index = 0
    napping = False
    while index < len(busy):
        heard[index] = True
        napping = draws[index] < ((0.25 if napping else 0.01) if busy[index] else (0.85 if napping else 0.3))
        index += 1 + nap * napping
    return heard
