"""Lines up labels that are late, early or drifting with the passes that the starter model hears.

The labels' offset is the hidden state of an HMM that takes a step at each label, and Viterbi finds its path.
"""

from dataclasses import replace

import numpy as np

from motewise.recording import Label
from motewise.recording.examples import Example
from motewise.road.tracker_training import find_passes
from motewise_core.model import Model

MAX_OFFSET_S = 60
_OFFSETS_S = np.arange(-4 * MAX_OFFSET_S, 4 * MAX_OFFSET_S + 1) / 4
_PRESS_SIGMA_S = 0.8
_UNHEARD = 0.2  # the fraction of labels that have no pass
_STEP_NATS_PER_S = 12.0  # the cost of a change of offset, divided by the root of the seconds between labels
_START_NATS_PER_S = 0.1
_MIN_GAIN_NATS = 8.0  # over leaving the labels alone, and over chance
_SLOW_M_S = 10


def line_up(example: Example, starter: Model) -> tuple[Example, np.ndarray]:
    """The example with its labels moved, and how late each was in order of time: all 0, unless that fits far worse."""
    labels = sorted(example.labels, key=lambda label: label.middle_s)
    passes = find_passes(starter, example)
    # A lone node gives the time at its own place, which is before the middle of the zone or after it.
    places_m = [example.site.node(node_id).x_m for node_id in example.levels]
    off_m = abs(places_m[0] - np.mean(example.site.zone_m)) if len(places_m) == 1 else 0
    late_s = find_offsets(
        np.array([label.middle_s for label in labels]),
        np.array([each.time_ms / 1000 for each in passes]),
        float(np.hypot(_PRESS_SIGMA_S, off_m / _SLOW_M_S)),
    )
    moved = [Label(v.start_s - by_s, v.end_s - by_s, v.name) for v, by_s in zip(labels, late_s.tolist(), strict=True)]
    return (replace(example, labels=moved) if late_s.any() else example), late_s


def find_offsets(labels_s: np.ndarray, passes_s: np.ndarray, sigma_s: float = _PRESS_SIGMA_S) -> np.ndarray:
    """How late each label is. Both arrays are sorted."""
    if len(passes_s) < 2 or not len(labels_s):
        return np.zeros(len(labels_s))
    step_costs = _STEP_NATS_PER_S / np.sqrt(np.diff(labels_s, prepend=labels_s[0]) + 1)
    scores = np.empty((len(labels_s), len(_OFFSETS_S)), np.float32)
    score, unmoved = -_START_NATS_PER_S * np.abs(_OFFSETS_S), 0.0
    for row, label_s in enumerate(labels_s):
        fit = _log_likelihood_ratios(label_s, passes_s, sigma_s)
        unmoved += fit[len(fit) // 2]
        ramp = step_costs[row] * _OFFSETS_S
        from_below = np.maximum.accumulate(score + ramp) - ramp
        from_above = np.maximum.accumulate((score - ramp)[::-1])[::-1] + ramp
        scores[row] = score = np.maximum(from_below, from_above) + fit
    if score.max() < max(unmoved, 0) + _MIN_GAIN_NATS:
        return np.zeros(len(labels_s))
    path = [int(score.argmax())]
    for earlier, step_cost in zip(scores[-2::-1], step_costs[:0:-1], strict=True):
        path.append(int(np.argmax(earlier - step_cost * np.abs(_OFFSETS_S - _OFFSETS_S[path[-1]]))))
    return _OFFSETS_S[path[::-1]]


def _log_likelihood_ratios(label_s: float, passes_s: np.ndarray, sigma_s: float) -> np.ndarray:
    """For each offset: that the label belongs to a pass, against that it fell at random among those around it."""
    reach_s = 2 * MAX_OFFSET_S
    near_s = passes_s[slice(*np.searchsorted(passes_s, [label_s - reach_s, label_s + reach_s]))]
    span_s = max(min(label_s + reach_s, passes_s[-1]) - max(label_s - reach_s, passes_s[0]), MAX_OFFSET_S)
    errors = (label_s - _OFFSETS_S[:, None] - near_s) / sigma_s
    density = np.exp(-0.5 * errors**2).sum(axis=1) / (sigma_s * np.sqrt(2 * np.pi))
    return np.log(_UNHEARD + (1 - _UNHEARD) * density * span_s / max(len(near_s), 1))
