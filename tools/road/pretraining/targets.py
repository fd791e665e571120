"""The detector's inputs and targets for simulated streets, as heard by a node that may nap."""

from typing import NamedTuple

import numpy as np

from motewise.jit import compiled
from motewise.road.follower_training.traces import TRAFFIC
from motewise_core.follower import WARM_UP_SLICES
from motewise_core.follower.detector import (
    CLEAR,
    DRAIN_STEPS,
    EARLY_LAG,
    FADE_Q4,
    FADE_SLICES,
    LATE_LAG,
    LEAVING,
    NEARING,
)
from motewise_core.follower.kernels import (
    BANDS,
    INPUT_ZERO,
    INPUTS,
    SLOTS,
    TRAFFIC_BANDS,
    TREND_WORDS,
    pair_features,
    push_slice,
    reset_history,
)
from tools.road.pretraining.simulation import Passes, Street

_MAX_NAP = 17  # slices
_TYRES = np.arange(8, 17)  # bands
_DRAINED = -1  # the state, once the sound has ended


class Example(NamedTuple):
    """The first three have a row for each step. The last four are [anchors, steps], about the nearest pass."""

    inputs: np.ndarray
    states: np.ndarray
    causes: np.ndarray
    is_near: np.ndarray  # that pass is on this road
    offsets: np.ndarray
    widths: np.ndarray
    shares_db: np.ndarray

    def since(self, step: int) -> "Example":
        """Of a batch, whose fields each have a first axis for the street."""
        return Example(*(each[:, step:] for each in self[:3]), *(each[:, :, step:] for each in self[3:]))


def example(street: Street, first: int, slices: int, rng: np.random.Generator) -> Example:
    """From a node that wakes at the slice `first`, and whose sound ends after so many `slices`."""
    end = first + slices
    first += faded_in(street.levels_q4[first:end])
    newest = first + 1 + 2 * np.arange(slices // 2 + DRAIN_STEPS)
    states = _states(street.near, newest)
    usual_width = np.median(street.near.widths) if len(street.near.times) else 4
    longest = min(round(3.5 * usual_width), _MAX_NAP) // 2
    nap = 2 * int(rng.integers(longest // 2, longest + 1)) + 1 if longest >= 2 and rng.random() < 0.6 else 0
    inputs = np.full((len(newest), INPUTS), INPUT_ZERO, np.int16)
    _fill_inputs(street.levels_q4[first:end], nap, 16 * rng.uniform(2, 6), rng.random(slices), inputs)
    states[(end - first) // 2 :] = _DRAINED

    anchors = newest - np.array([[EARLY_LAG], [LATE_LAG]])
    near, far = (_nearest(passes, anchors, first, end) for passes in (street.near, street.far))
    # The head needs another road's times and widths too, to tell that it is far off.
    is_near = np.abs(near[0]) < np.maximum(2 * near[1], 8)
    causes = street.causes[np.minimum(newest, end - 1)]
    return Example(inputs, states, causes, is_near, *np.where(is_near, near, far).astype(np.float16))


def faded_in(levels_q4: np.ndarray) -> int:
    """The slice at which a node starts its history for the last time."""
    traffic_q4 = levels_q4[:, TRAFFIC].sum(axis=1) // TRAFFIC_BANDS
    first = 0
    while (is_louder := traffic_q4[first + 1 : first + 1 + FADE_SLICES] > traffic_q4[first] + FADE_Q4).any():
        first += 1 + int(is_louder.argmax())
    return first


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


@compiled
def _fill_inputs(levels_q4: np.ndarray, nap: int, loud_q4: float, draws: np.ndarray, inputs: np.ndarray) -> None:
    """The node naps while the tyre bands' excess is under `loud_q4`, and now and then loses a slice.

    Its naps depend on the sound alone. If they followed the labels, the network would read the labels from them.
    """
    history, trends = np.zeros(SLOTS * BANDS, np.int16), np.zeros(TREND_WORDS, np.int32)
    reset_history(history, trends, levels_q4[0])
    last = len(levels_q4) - 1
    source, quiet = 0, 0
    for index in range(last + 1):
        push_slice(history, trends, levels_q4[source], index % SLOTS, source - index)
        if index & 1:
            pair_features(history, trends, inputs[index >> 1], index % SLOTS)
        if index < source:
            continue
        excess_q4 = (levels_q4[index, _TYRES] - trends[_TYRES] / 16).mean()
        quiet = quiet + 1 if excess_q4 < loud_q4 else 0
        naps = index & 1 and index >= WARM_UP_SLICES and draws[index] < (0.85 if quiet > 1 else 0.01)
        source = min(index + 1 + (nap if naps else draws[index] > 0.998), last)
