"""Plays band levels to the core's own objects, with the gaps of a node that naps."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from motewise.errors import MotewiseError
from motewise.jit import compiled, copy_into
from motewise_core.features.timing import slice_ms
from motewise_core.follower import WARM_UP_SLICES, Follower
from motewise_core.follower.kernels import (
    ACTIVITY_INPUTS,
    BANDS,
    COLUMNS,
    PEAK_INPUTS,
    SLOTS,
    TREND_WORDS,
    USUAL_Q4,
    push_levels,
    reset_history,
)
from motewise_core.follower.peaks import MAX_BRIDGE, PeakFinder
from motewise_core.model import Model

_NAP_ODDS_Q8 = 256  # log-odds of a clear road from which a simulated node naps


class _Player:
    """Yields the number of each slice heard from `wake` on, with its levels in `row`, the type that a node passes."""

    def __init__(self, levels_q4: np.ndarray) -> None:
        self._levels_q4 = np.ascontiguousarray(levels_q4, np.int16)
        self.row = array("h", bytes(2 * BANDS))
        self.wake = 0

    def __iter__(self) -> Iterator[int]:
        source, target = self._levels_q4.reshape(-1).data, memoryview(self.row)
        for index in np.flatnonzero(self._levels_q4[:, 0] >= 0).tolist():
            if index >= self.wake:
                target[:] = source[index * BANDS : (index + 1) * BANDS]
                yield index


@dataclass
class FollowerOutput:
    """One follower's output over a recording."""

    sightings: np.ndarray  # int32 rows: sent_ms, time_ms, odds_q4, width_ms, level_q4, then a cost_q4 per class
    naps: np.ndarray  # int32 rows: start_ms, deaf_ms
    flags: np.ndarray  # wire.FLAGS_SOUND, for each slice; one that is not heard has those of the last


def listen(model: Model, levels_q4: np.ndarray, naps: bool = False) -> FollowerOutput:
    """Run one follower, with no radio and no head, over int16[slices, bands]. Rows of -1 are gaps."""
    if levels_q4.shape[1:] != (BANDS,):
        raise MotewiseError(f"listen needs levels of shape (slices, {BANDS}), not {levels_q4.shape}")
    follower = Follower(model.for_node(0))
    step_ms = slice_ms(model.meta["signal"])
    sighting = follower.sighting
    rows, napped = [], []
    flags = np.zeros(len(levels_q4), np.uint16)
    player = _Player(levels_q4)
    heard = 0
    for index in player:
        if index > heard:
            follower.gap((index - heard) * step_ms)
            flags[heard:index] = follower.flags
        heard = index + 1
        now_ms = heard * step_ms
        if follower.hear(player.row, now_ms):
            fields = (sighting.time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4)
            rows.append((now_ms, *fields, *sighting.class_costs_q4))
        flags[index] = follower.flags
        if naps and (deaf_ms := follower.nap_ms()):
            napped.append((now_ms, deaf_ms))
            player.wake = heard + deaf_ms // step_ms
    columns = 5 + len(sighting.class_costs_q4)
    return FollowerOutput(
        np.array(rows, np.int32).reshape(-1, columns), np.array(napped, np.int32).reshape(-1, 2), flags
    )


@dataclass
class Peaks:
    """The peaks that a `PeakFinder` found, with each one's inputs to the networks."""

    times: np.ndarray
    widths: np.ndarray
    features: np.ndarray
    spectra: np.ndarray


def find_peaks(model: Model, levels_q4: np.ndarray, usual: np.ndarray, nap: int) -> Peaks:
    """Needs only the model's activity network. The node is deaf for `nap` slices whenever the road seems clear."""
    finder = PeakFinder(model)
    np.asarray(finder.trends)[USUAL_Q4:] = usual
    spectrum = array("h", bytes(2 * BANDS))
    places, features, spectra = [], array("h"), array("h")
    player = _Player(levels_q4)
    last = -SLOTS
    for index in player:
        if finder.hear(player.row, index - last):
            finder.class_inputs(spectrum)
            places.append((index - finder.age_q4 / 16, finder.width_q4 / 16))
            features += finder.features
            spectra += spectrum
        last = index
        if nap and finder.awake >= WARM_UP_SLICES and finder.clear_odds_q8() >= _NAP_ODDS_Q8:
            player.wake = index + 1 + nap
    times, widths = np.array(places).reshape(-1, 2).T
    return Peaks(times, widths, np.array(features).reshape(-1, PEAK_INPUTS), np.array(spectra).reshape(-1, BANDS))


@compiled
def activity_inputs(levels_q4: np.ndarray, usual: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """The activity network's inputs at each of the slices numbered in `heard`, if the others go unheard."""
    history, trends = np.zeros(SLOTS * COLUMNS, np.int16), np.zeros(TREND_WORDS, np.int32)
    copy_into(trends[USUAL_Q4:], usual)
    inputs = np.empty((len(heard), ACTIVITY_INPUTS), np.int16)
    slot = 0
    for row, index in enumerate(heard):
        steps = index - heard[row - 1] if row else SLOTS
        if steps > MAX_BRIDGE:
            reset_history(history, trends, levels_q4[index])
            steps = 1
        push_levels(history, trends, levels_q4[index], inputs[row], slot, steps)
        slot = (slot + steps) % SLOTS
    return inputs
