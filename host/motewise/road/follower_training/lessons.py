"""Inputs and right answers for the follower's networks, from tracks whose passes are known."""

from dataclasses import dataclass

import numba
import numpy as np

from motewise.road.follower_training.listening import find_peaks, watch_inputs
from motewise.road.follower_training.tracks import MAX_LEVEL_Q4, Track
from motewise_core.follower import MAX_USUAL
from motewise_core.follower.peaks import CLEAR, LEAVING, NEARING
from motewise_core.model import Model

_MAX_NAP = 14


@dataclass
class PeakLessons:
    """A row for each peak found. The last three mean something only where `real` is set."""

    shapes: np.ndarray
    spectra: np.ndarray
    real: np.ndarray  # a vehicle made it
    classes: np.ndarray
    corrections: np.ndarray  # how much older the pass is than the peak, and its width, both in the peak's widths


def watch_lessons(tracks: list[Track], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The watch network's inputs, and the pass HMM's true states."""
    inputs, targets = [], []
    for track in tracks:
        states = _states(track)
        heard = _schedule(states != CLEAR, _random_nap(track, rng), rng.random(len(states)))
        slices = np.flatnonzero(heard & (track.levels_q4[:, 0] >= 0))
        # Neighbouring slices say much the same, but each one after a nap is new.
        kept = (np.diff(slices, prepend=0) > 1) | (rng.random(len(slices)) < 0.4)
        inputs.append(watch_inputs(track.levels_q4, _belief(track, rng), slices)[kept])
        targets.append(states[slices[kept]].astype(np.int8))
    return np.concatenate(inputs), np.concatenate(targets)


def peak_lessons(model: Model, tracks: list[Track], rng: np.random.Generator) -> PeakLessons:
    """Runs the core's peak finder, so `model` must have its watch network."""
    parts = []
    for track in tracks:
        peaks = find_peaks(model, track.levels_q4, _belief(track, rng), _random_nap(track, rng))
        times, widths = np.append(track.times, 1e9), np.append(track.widths, 1)
        apart = np.abs(peaks.times[:, None] - times) / (2 + 0.6 * widths)
        nearest = apart.argmin(axis=1)
        corrections = np.column_stack([peaks.times - times[nearest], widths[nearest]]) / peaks.widths[:, None]
        classes = np.append(track.classes, -1)[nearest]
        parts.append((peaks.shapes, peaks.spectra, apart.min(axis=1) < 1, classes, corrections))
    return PeakLessons(*map(np.concatenate, zip(*parts, strict=True)))


def _belief(track: Track, rng: np.random.Generator) -> np.ndarray:
    """What a node might take the usual level and width to be, and from how many vehicles. Now and then it is wrong."""
    count = rng.choice([0, int(rng.integers(1, MAX_USUAL)), MAX_USUAL], p=(0.2, 0.2, 0.6))
    doubt = 1 if rng.random() < 0.06 else 1 / (1 + count)
    level_q4 = track.usual_q4 + 16 * rng.normal(0, np.hypot(14 * doubt, 2))
    width = track.usual_width ** (1 - doubt) * 4**doubt * np.exp(rng.normal(0, 0.15))
    return np.rint([np.clip(level_q4, 0, MAX_LEVEL_Q4), 16 * np.clip(width, 0.75, 30), count]).astype(np.int32)


def _random_nap(track: Track, rng: np.random.Generator) -> int:
    """A nap length such as a node might choose on this street, or none."""
    longest = min(round(3.5 * track.usual_width), _MAX_NAP)
    return int(rng.integers(longest // 2, longest + 1)) if longest >= 4 and rng.random() < 0.7 else 0


def _states(track: Track) -> np.ndarray:
    """The pass HMM's true state at each slice."""
    since, last_width, until, next_width = track.neighbours(np.arange(len(track.levels_q4)))
    nearing = until < 10 + 1.5 * next_width
    leaving = (since < 3 + last_width) & (since < until)
    return np.where(leaving, LEAVING, np.where(nearing, NEARING, CLEAR))


@numba.njit(cache=True, nogil=True)
def _schedule(busy: np.ndarray, nap: int, dice: np.ndarray) -> np.ndarray:
    """Which slices a node hears that mostly naps when the road is clear and mostly listens when it is not."""
    heard = np.zeros(len(busy), np.bool_)
    index = 0
    napping = False
    while index < len(busy):
        heard[index] = True
        napping = dice[index] < ((0.25 if napping else 0.01) if busy[index] else (0.85 if napping else 0.3))
        index += 1 + nap * napping
    return heard
