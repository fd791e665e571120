"""Inputs and targets for the follower's networks, from traces whose passes are known."""

from dataclasses import dataclass

import numba
import numpy as np

from motewise.road.follower_training.playback import Peaks, activity_inputs, find_peaks
from motewise.road.follower_training.traces import Trace
from motewise_core.features.bands import MAX_LEVEL_Q4
from motewise_core.follower import MAX_USUAL
from motewise_core.follower.peaks import CLEAR, LEAVING, NEARING
from motewise_core.model import Model

_MAX_NAP = 14


@dataclass
class PeakSet:
    """A row for each peak found."""

    features: np.ndarray
    spectra: np.ndarray
    targets: np.ndarray  # the peak classifier's: a vehicle, a loud gust, another road's vehicle
    classes: np.ndarray  # -1 if unknown, or not a vehicle
    is_timed: np.ndarray  # it has corrections
    corrections: np.ndarray  # how much older the pass is than the peak, and its width, both in the peak's widths

    def __add__(self, other: "PeakSet") -> "PeakSet":
        return PeakSet(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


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
        nearest, is_near, corrections = _match(peaks, trace.times, trace.widths, trace.half_lengths)
        is_vehicle = _is_first(nearest, is_near)
        # A node sends no second sighting within a width of the first, so the odds of such a peak do not matter.
        is_repeat = is_near & ~is_vehicle & (np.abs(corrections[:, 0]) < 0.6 * corrections[:, 1])
        targets = np.column_stack([is_vehicle | is_repeat, np.zeros((len(nearest), 2), bool)])
        is_timed = is_near.copy()
        if causes := trace.causes:
            tops = np.clip(np.rint(peaks.times).astype(int), 0, len(trace.levels_q4) - 1)
            targets[:, 1:] = np.column_stack([causes.is_gust[tops], causes.is_distant[tops]]) & ~is_near[:, None]
            _, is_distant, distant_corrections = _match(peaks, causes.distant_times, causes.distant_widths, 0.0)
            is_distant &= targets[:, 2]  # the head needs their true widths, to tell that they are far off
            corrections[is_distant] = distant_corrections[is_distant]
            is_timed |= is_distant
        classes = np.where(is_vehicle, np.append(trace.classes, -1)[nearest], -1)
        parts.append((peaks.features, peaks.spectra, targets, classes, is_timed, corrections))
    return PeakSet(*map(np.concatenate, zip(*parts, strict=True)))


def _match(
    peaks: Peaks, times: np.ndarray, widths: np.ndarray, half_lengths: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each peak: the nearest pass, whether that is near enough to have made it, and the corrections."""
    reach = np.append(2 + np.maximum(0.6 * np.minimum(widths, 20), 0.2 * widths + half_lengths), 1)
    times, widths = np.append(times, 1e9), np.append(widths, 1)
    apart = np.abs(peaks.times[:, None] - times) / reach
    nearest = apart.argmin(axis=1)
    corrections = np.column_stack([peaks.times - times[nearest], widths[nearest]]) / peaks.widths[:, None]
    return nearest, apart.min(axis=1) < 1, corrections


def _is_first(nearest: np.ndarray, is_near: np.ndarray) -> np.ndarray:
    """One peak for each pass. A long vehicle has a peak for each end, and a node should send only the first."""
    is_first = np.zeros(len(nearest), bool)
    near = np.flatnonzero(is_near)
    is_first[near[np.unique(nearest[near], return_index=True)[1]]] = True
    return is_first


def _random_usual(trace: Trace, rng: np.random.Generator) -> np.ndarray:
    """A node's estimate of the usual level and width, and its count of vehicles. 6% are as poor as a first guess."""
    chances = (0.25, 0.25, 0.5) if len(trace.times) else (0.4, 0.3, 0.3)
    count = 0 if trace.is_start else rng.choice([0, int(rng.integers(1, MAX_USUAL)), MAX_USUAL], p=chances)
    uncertainty = 1 if rng.random() < 0.06 else 1 / (1 + count)
    level_q4 = trace.usual_q4 + 16 * rng.normal(0, np.hypot(18 if uncertainty == 1 else 7 * uncertainty, 2))
    width = trace.usual_width ** (1 - uncertainty) * 4**uncertainty * np.exp(rng.normal(0, 0.15))
    return np.rint([np.clip(level_q4, 0, MAX_LEVEL_Q4), 16 * np.clip(width, 0.75, 30), count]).astype(np.int32)


def _random_nap(trace: Trace, rng: np.random.Generator) -> int:
    """A nap length such as a node might choose on this street, or none."""
    longest = min(round(3.5 * trace.usual_width), _MAX_NAP)
    return int(rng.integers(longest // 2, longest + 1)) if longest >= 4 and rng.random() < 0.7 else 0


def _states(trace: Trace) -> np.ndarray:
    """The activity HMM's true state at each slice."""
    since, last_width, until, next_width = trace.neighbours(np.arange(len(trace.levels_q4)))
    nearing = until < 10 + 1.5 * np.minimum(next_width, 20)
    leaving = (since < 3 + last_width) & (since < until)
    return np.where(leaving, LEAVING, np.where(nearing, NEARING, CLEAR))


@numba.njit(cache=True, nogil=True)
def _schedule(busy: np.ndarray, nap: int, draws: np.ndarray) -> np.ndarray:
    """Which slices a node hears that naps more when the road is clear than when it is not.

    If the schedule gave the state away, the network would learn to stay asleep.
    """
    heard = np.zeros(len(busy), np.bool_)
    index = 0
    napping = False
    while index < len(busy):
        heard[index] = True
        napping = draws[index] < ((0.6 if napping else 0.03) if busy[index] else (0.85 if napping else 0.25))
        index += 1 + nap * napping
    return heard
