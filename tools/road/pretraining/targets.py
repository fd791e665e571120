"""The detector's inputs and targets for simulated streets, as heard by a node that may nap."""

from typing import NamedTuple

import numba
import numpy as np

from motewise.jit import compiled
from motewise_core.follower.detector import CLEAR, DRAIN_STEPS, EARLY_LAG, LATE_LAG, LEAVING, NEARING
from motewise_core.follower.kernels import (
    BANDS,
    INPUT_ZERO,
    INPUTS,
    SLOTS,
    TREND_WORDS,
    pair_features,
    push_slice,
    reset_history,
)
from tools.road.pretraining.simulation import Passes, Street

_MAX_NAP = 19  # slices
_FIRST_NAP = 64
_DRAINED = -1  # the state, once the sound has ended


class Example(NamedTuple):
    """`inputs` and `states` have a row for each step. The last four are [anchors, steps], about the nearest pass."""

    inputs: np.ndarray
    states: np.ndarray
    causes: np.ndarray
    is_near: np.ndarray  # that pass is on this road
    offsets: np.ndarray
    widths: np.ndarray
    shares_db: np.ndarray


def example(street: Street, first: int, slices: int, rng: np.random.Generator) -> Example:
    """From a node that wakes at the slice `first`, and whose sound ends after so many `slices`."""
    newest = first + 1 + 2 * np.arange(slices // 2 + DRAIN_STEPS)
    states = _states(street.near, newest)
    usual_width = np.median(street.near.widths) if len(street.near.times) else 4
    longest = min(round(3.5 * usual_width), _MAX_NAP) // 2
    nap_steps = int(rng.integers(longest // 2, longest + 1)) if longest >= 2 and rng.random() < 0.6 else 0
    heard = _schedule(states[: slices // 2] != CLEAR, nap_steps, rng.random(slices))
    inputs = np.full((len(newest), INPUTS), INPUT_ZERO, np.int16)
    _fill_inputs(street.levels_q4[first : first + slices], heard, inputs)
    states[slices // 2 :] = _DRAINED

    anchors = newest - np.array([[EARLY_LAG], [LATE_LAG]])
    near, far = (_nearest(passes, anchors, first, first + slices) for passes in (street.near, street.far))
    # The head needs another road's times and widths too, to tell that it is far off.
    is_near = np.abs(near[0]) < np.maximum(2 * near[1], 8)
    return Example(inputs, states, np.array(street.causes), is_near, *np.where(is_near, near, far).astype(np.float16))


def _nearest(passes: Passes, anchors: np.ndarray, first: int, last: int) -> np.ndarray:
    """The offset, width and share of the pass that is nearest to each anchor, of those between two slices."""
    inside = (passes.times > first - 1) & (passes.times < last)
    times, widths, shares_db = (
        np.append(each[inside], spare) for each, spare in zip(passes, (9999, 1, 0), strict=False)
    )
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, anchors)
    return np.array([times[nearest] - anchors, widths[nearest], shares_db[nearest]])


def _states(passes: Passes, newest: np.ndarray) -> np.ndarray:
    """A vehicle is leaving until the anchor that reports it has gone by."""
    times, widths = np.concatenate([[-1e9], passes.times, [1e9]]), np.concatenate([[1], passes.widths, [1]])
    coming = np.searchsorted(times, newest)
    since, until = newest - times[coming - 1], times[coming] - newest
    leaving = (since < np.clip(3 * widths[coming - 1], EARLY_LAG, LATE_LAG) + 2) & (since < until)
    nearing = until < 10 + 1.5 * np.minimum(widths[coming], 20)
    return np.where(leaving, LEAVING, np.where(nearing, NEARING, CLEAR)).astype(np.int8)


@numba.njit(cache=True)
def _schedule(busy: np.ndarray, nap_steps: int, draws: np.ndarray) -> np.ndarray:
    """Which slices a node hears that naps more when the road is clear than when it is not, and loses a few.

    If the schedule gave the state away, the network would learn to stay asleep.
    """
    heard = draws > 0.002
    heard[0] = heard[-1] = True
    step, napping = _FIRST_NAP // 2, False
    while nap_steps and step + nap_steps + 1 < len(busy):
        napping = draws[2 * step] < ((0.5 if napping else 0.02) if busy[step] else (0.85 if napping else 0.3))
        if napping:
            heard[2 * step + 2 : 2 * (step + nap_steps) + 3] = False
        step += 1 + nap_steps * napping
    return heard


@compiled
def _fill_inputs(levels_q4: np.ndarray, heard: np.ndarray, inputs: np.ndarray) -> None:
    history, trends = np.zeros(SLOTS * BANDS, np.int16), np.zeros(TREND_WORDS, np.int32)
    reset_history(history, trends, levels_q4[0])
    source = 0
    for index in range(len(heard)):
        while source < index or not heard[source]:
            source += 1
        push_slice(history, trends, levels_q4[source], index % SLOTS, source - index)
        if index & 1:
            pair_features(history, trends, inputs[index >> 1], index % SLOTS)
