"""What a pair's rows say about its wiring and mounting."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from motewise_core.features.timing import slice_ms
from motewise_core.pair.lanes import MIDDLE, range_cm
from motewise_core.pair.spectra import FIRST_BIN, GROUP_BINS, GROUPS, MAX_IMBALANCE, PAIR_COLUMNS, UNIT
from motewise_core.pair.sweeps import DRAIN_SLICES, NOMINAL_Q8, SweepFinder

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

_SCALES = (1, 0.5, 0.63, 0.79, 1.26, 1.59, 2)  # of pair_m. A search measures a spacing within about 20% of its own.
_CLEAR_SCORE = 250
_MIN_SWEEPS = 3
_MIN_CORRELATION = 0.15
_SOUND_M_S = 343


class PairFindings(NamedTuple):
    dead_channel: int | None  # counted from 0
    spacing_m: float | None  # as measured, from three or more passes
    skew_deg: float | None  # positive if the second microphone is the nearer to the road
    sweeps: list[tuple[float, int]]  # each clear pass: seconds from the first row's start, and direction
    side: int  # of the loudest sound: -1 for the first channel's, 1 for the second's, or 0 if unclear


class _Search(NamedTuple):
    score: int  # of the sweeps' ends, which only the right spacing explains
    measured: int
    spacing_m: float
    skew_deg: float
    sweeps: list[tuple[float, int]]


def examine(rows: np.ndarray, signal: "Signal", pair_m: float, y_m: float) -> PairFindings:
    """From int16[slices, columns], in which a slice that was not heard is all -1."""
    heard = rows[rows.max(axis=1) > 0]
    if not len(heard):
        return PairFindings(None, None, None, [], 0)
    balance = np.median(heard[:, -1]) - UNIT
    if abs(balance) > MAX_IMBALANCE:
        return PairFindings(int(balance < 0), None, None, [], 0)
    best = max((_search(rows, signal, pair_m * scale, y_m) for scale in _SCALES), key=lambda search: search.score)
    if best.measured < _MIN_SWEEPS:
        return PairFindings(None, None, None, best.sweeps, _side(heard, signal, pair_m))
    best = _search(rows, signal, best.spacing_m, y_m)  # a running mean is held back by where it started
    return PairFindings(None, best.spacing_m, best.skew_deg, best.sweeps, _side(heard, signal, pair_m))


def _search(rows: np.ndarray, signal: "Signal", pair_m: float, y_m: float) -> _Search:
    finder, bands = SweepFinder(round(1000 * pair_m), signal["rate_hz"]), rows.shape[1] - PAIR_COLUMNS
    sweeps = []
    rows = np.ascontiguousarray(rows)
    for index, is_heard in enumerate([*(rows.max(axis=1) > 0).tolist(), *[False] * DRAIN_SLICES]):
        if finder.step(rows[index] if is_heard else None, bands) and finder.fit_point() >= _CLEAR_SCORE:
            finder.fit_axles(range_cm(round(100 * y_m), MIDDLE))
            finder.measure_bar()
            finder.erase()
            sweeps.append(((index + 0.5 - finder.sweep[0] / 256) * slice_ms(signal) / 1000, finder.direction))
    spacing_m = pair_m * math.hypot(finder.along_q8, finder.across_q8) / NOMINAL_Q8
    skew_deg = math.degrees(math.atan2(finder.across_q8, finder.along_q8))
    return _Search(finder.ends * finder.measured + len(sweeps), finder.measured, spacing_m, skew_deg, sweeps)


def _side(heard: np.ndarray, signal: "Signal", pair_m: float) -> int:
    """By the delay that best explains the loudest quarter of the slices."""
    bands = heard.shape[1] - PAIR_COLUMNS
    loudest = heard[np.argsort(-heard[:, bands // 2 : bands].sum(axis=1))[: len(heard) // 4 + 1]]
    coherence = (loudest[:, bands:-1].mean(axis=0) / UNIT - 1).view(complex)
    hz = (FIRST_BIN + GROUP_BINS * np.arange(GROUPS) + GROUP_BINS // 2) * signal["rate_hz"] / signal["frame"]
    bearings = np.linspace(-2, 2, 201)  # sines, with room for a wrong pair_m
    correlation = (np.exp(2j * np.pi * np.outer(bearings * pair_m / _SOUND_M_S, hz)) @ coherence).real / GROUPS
    best = bearings[correlation.argmax()]
    return int(np.sign(best)) if correlation.max() > _MIN_CORRELATION and abs(best) > 0.3 else 0
