"""A replay against the labels of its recording."""

import math
from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING, Any

import numpy as np

from motewise._common.names import fold
from motewise.recording import Label
from motewise.recording.examples import zone_counts

if TYPE_CHECKING:
    from motewise.replay.results import Replay

MATCH_S = 2.0
_GRID_S = 0.25
SLOW_M_S = 8
_HOUR_S = 3600


def match_times(true_s: list[float], said_s: list[float], within_s: float = MATCH_S) -> list[tuple[int, int]]:
    """Pair two sorted lists within `within_s`: as many pairs as can be, and of those the nearest. Returns indices."""
    # Some best pairing keeps both lists in order. best[n] is the best so far that uses only the first n of `said_s`:
    # its number of pairs, their summed distance negated, and the pairs as a linked list.
    best: list[tuple[int, float, Any]] = [(0, 0.0, None)]
    for true, time_s in enumerate(true_s):
        first, last = bisect_left(said_s, time_s - within_s), bisect_right(said_s, time_s + within_s)
        best += best[-1:] * (last + 1 - len(best))
        for said, (count, nearness_s, chain) in enumerate(best[first:last], first):
            paired = count + 1, nearness_s - abs(said_s[said] - time_s), (true, said, chain)
            best[said + 1] = max(best[said], best[said + 1], paired, key=lambda option: option[:2])
    pairs, chain = [], best[-1][2]
    while chain:
        pairs.append(chain[:2])
        chain = chain[2]
    return pairs[::-1]


def match_window_s(result: "Replay") -> float:
    """A lone node knows neither direction nor speed, so its times are out by its distance from the middle."""
    heard = [node.id for node in result.nodes if node.usage.total_ms]
    off_m = abs(result.site.node(heard[0]).x_m - sum(result.site.zone_m) / 2) if len(heard) == 1 else 0
    return MATCH_S + off_m / SLOW_M_S


def matched_passes(result: "Replay", labels: list[Label]) -> tuple[list[Label], list[tuple[int, int]]]:
    """The labels whose middle was replayed, in order of time, and which of `result.passes` each one matches."""
    vehicles = sorted((v for v in labels if 0 <= v.middle_s <= result.now_ms / 1000), key=lambda v: v.middle_s)
    said_s = [vehicle.time_s for vehicle in result.passes]
    return vehicles, match_times([v.middle_s for v in vehicles], said_s, match_window_s(result))


def score(result: "Replay", labels: list[Label]) -> dict[str, float]:
    """Only figures that the labels can support: none on states from point labels, none on classes it lacks."""
    by_fold = {fold(name): name for name in result.classes}
    labels = [Label(label.start_s, label.end_s, by_fold.get(fold(label.name), label.name)) for label in labels]
    same_classes = all(label.name in result.classes for label in labels)
    vehicles, pairs = matched_passes(result, labels)
    figures: dict[str, float] = {
        "labelled_passes": len(vehicles),
        "missed_passes": len(vehicles) - len(pairs),
        "false_passes": len(result.passes) - len(pairs),
    }
    if vehicles:
        figures["pass_f1"] = 2 * len(pairs) / (len(vehicles) + len(result.passes))
        figures["count_error"] = abs(len(result.passes) / len(vehicles) - 1)
    if pairs and same_classes:
        figures["class_accuracy"] = sum(vehicles[i].name == result.passes[j].class_name for i, j in pairs) / len(pairs)
    if (same_classes or len(result.classes) == 1) and not any(label.is_point for label in labels):
        figures |= _score_states(result, labels)
    return {name: round(value, 4) for name, value in figures.items()}


def _score_states(result: "Replay", labels: list[Label]) -> dict[str, float]:
    """Time with no decision counts as wrong. Taken an hour at a time, so that memory stays flat."""
    rows, length_s = result.states, result.now_ms / 1000
    if not len(rows):
        return {}
    tally = np.zeros((2, 2), int)  # [occupied, right]
    for start_s in range(0, math.ceil(length_s), _HOUR_S):
        times_s = np.arange(start_s + _GRID_S / 2, min(start_s + _HOUR_S, length_s), _GRID_S)
        near = [v for v in labels if v.end_s >= start_s and v.start_s <= start_s + _HOUR_S]
        truth = zone_counts(result.site, near, result.classes, times_s)
        times_ms = (times_s * 1000).astype(rows.dtype)
        row = rows[np.minimum(np.searchsorted(rows[:, 1], times_ms, side="right"), len(rows) - 1)]
        right = (row[:, 0] <= times_ms) & (times_ms < row[:, 1]) & (row[:, 2:] == truth).all(axis=1)
        np.add.at(tally, (truth.any(axis=1).astype(int), right.astype(int)), 1)
    figures = {"state_accuracy": float(tally[:, 1].sum() / tally.sum())}
    return figures | ({"occupied_accuracy": float(tally[1, 1] / tally[1].sum())} if tally[1].any() else {})
