"""Finds when each labelled vehicle passed each node.

A label says when a vehicle was in the zone, or at its middle, and not which way it went. So each label tries both
directions, a range of speeds and small errors in time, and keeps whatever puts a peak of sound at every node.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import gaussian_filter1d

from motewise.road.follower_training.traces import TRAFFIC, Trace

if TYPE_CHECKING:
    from motewise.recording import Label
    from motewise.recording.examples import Example

_WIDTHS = 2 ** np.arange(0, 5.1, 0.5)  # slices
_SPEEDS_M_S = np.geomspace(8, 150, 90) / 3.6
_LABEL_ERRORS_S = np.linspace(-1.5, 1.5, 25)
_MAX_UNLABELLED_S = 180  # with no label, unless the traffic is so thin that longer ones are usual
_LABEL_MARGIN_S = 8
_MAX_SUPPORT_DB = 3.0  # no one peak counts for more, so a loud neighbour cannot attract a label


def align(example: "Example", classes: list[str], slice_s: float) -> list[Trace]:
    """A trace for each node that heard anything."""
    labelled = {node_id: _labelled_part(levels, example.labels, slice_s) for node_id, levels in example.levels.items()}
    heard = {node_id: levels for node_id, levels in labelled.items() if (levels[:, 0] >= 0).any()}
    if not heard:
        return []
    site = example.site
    nodes = [site.node(node_id) for node_id in heard]
    along_m = np.array([node.x_m for node in nodes]) - np.mean(site.zone_m)
    away_m = np.clip(np.abs([node.y_m for node in nodes]), 3, 30)
    peaks = [_prominence(levels) for levels in heard.values()]
    labels = example.labels
    times, widths = np.zeros((2, len(nodes), len(labels)))
    for column, label in enumerate(labels):
        slowness, errors_s, penalty_db = _candidates(label, site.zone_m[1] - site.zone_m[0])
        expected = (label.middle_s + errors_s + along_m[:, None] * slowness) / slice_s - 0.5
        spans = away_m[:, None] * np.abs(slowness) / slice_s
        support = sum(_support(*row) for row in zip(peaks, expected, spans, strict=True))
        best = np.argmax(support - penalty_db)
        for row, node_peaks in enumerate(peaks):
            times[row, column], widths[row, column] = _snap(node_peaks, expected[row, best], spans[row, best])
    numbers = np.array([classes.index(label.name) if label.name in classes else -1 for label in labels], int)
    return [_trace(*row, numbers) for row in zip(heard.values(), times, widths, strict=True)]


def _labelled_part(levels_q4: np.ndarray, labels: "list[Label]", slice_s: float) -> np.ndarray:
    """People often label only part of a recording. The vehicles in the rest must not be learned as noise."""
    if len(labels) < 2:
        return levels_q4
    middles_s = np.sort([label.middle_s for label in labels])
    longest_s = max(_MAX_UNLABELLED_S, 15 * np.median(np.diff(middles_s)))
    edges_s = np.concatenate([[-_LABEL_MARGIN_S], middles_s, [len(levels_q4) * slice_s + _LABEL_MARGIN_S]])
    gaps = np.flatnonzero(np.diff(edges_s) > longest_s)
    part = levels_q4.copy() if len(gaps) else levels_q4
    for at in gaps:
        part[
            round((edges_s[at] + _LABEL_MARGIN_S) / slice_s) : round((edges_s[at + 1] - _LABEL_MARGIN_S) / slice_s)
        ] = -1
    return part


def _trace(levels_q4: np.ndarray, times: np.ndarray, widths: np.ndarray, classes: np.ndarray) -> Trace:
    order = np.argsort(times, kind="stable")
    return Trace(levels_q4, times[order], widths[order], classes[order])


def _prominence(levels_q4: np.ndarray) -> np.ndarray:
    """float16[widths, slices]: the smoothed level over the higher of its two flanks, in decibels."""
    known = np.flatnonzero(levels_q4[:, 0] >= 0)
    slices = np.arange(len(levels_q4))
    envelope = np.interp(slices, known, levels_q4[known, TRAFFIC].mean(axis=1) / 16)
    peaks = np.empty((len(_WIDTHS), len(envelope)), np.float16)
    for row, width in enumerate(_WIDTHS):
        smooth = gaussian_filter1d(envelope, 0.4 * width, mode="nearest")
        radius = round(1.5 * width)
        padded = np.pad(smooth, radius, mode="edge")
        peaks[row] = smooth - np.maximum(padded[: -2 * radius], padded[2 * radius :])
    return peaks


def _candidates(label: "Label", zone_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Signed slowness in s/m, errors in the label's time, and each pair's penalty in decibels of prominence."""
    if label.is_point:
        speeds_m_s = _SPEEDS_M_S
        penalty_db = 0.5 * np.log(speeds_m_s / 12) ** 2
    else:
        ratios = np.geomspace(1 / 1.6, 1.6, 25)
        speeds_m_s = zone_m / max(label.end_s - label.start_s, 0.1) * ratios
        penalty_db = 6 * np.abs(np.log(ratios))
    slowness = np.concatenate([1 / speeds_m_s, -1 / speeds_m_s])
    penalty_db = np.tile(penalty_db, 2)[:, None] + 1.2 * np.abs(_LABEL_ERRORS_S)
    return np.repeat(slowness, len(_LABEL_ERRORS_S)), np.tile(_LABEL_ERRORS_S, len(slowness)), penalty_db.ravel()


def _scale(widths: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(2 * np.log2(widths)), 0, len(_WIDTHS) - 1).astype(int)


def _support(peaks: np.ndarray, times: np.ndarray, widths: np.ndarray) -> np.ndarray:
    slices = np.rint(times).astype(int)
    inside = (slices >= 0) & (slices < peaks.shape[1])
    heights = peaks[_scale(widths), np.where(inside, slices, 0)].astype(np.float32)
    return inside * _MAX_SUPPORT_DB * np.tanh(np.maximum(heights, -1) / _MAX_SUPPORT_DB)


def _snap(peaks: np.ndarray, time: float, width: float) -> tuple[float, float]:
    """Move to the top of a peak close by, if there is one; real vehicles do not hold their speed."""
    width = float(np.clip(width, _WIDTHS[0], _WIDTHS[-1]))
    radius = 2 + round(width / 2)
    first = max(round(time) - radius, 0)
    near = peaks[_scale(np.array(width)), first : max(round(time) + radius + 1, 0)]
    return (first + int(near.argmax()) if len(near) and near.max() > 1 else time), width
