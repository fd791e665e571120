"""Notices nodes that stand in each other's places.

A vehicle passes the nodes at times that lie on a straight line against their x. So each way of assigning
nodes to places is scored by how many such lines the sightings make, at its weakest run of four places.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

MIN_PASSES = 3
_WINDOW = 4
_ALL_ORDERS_UP_TO = 5
_MIN_SPEED_M_S, _MAX_SPEED_M_S = 2.5, 45.0
_MIN_SPAN_M = 8.0
_TOLERANCE_S = 0.15
_TOLERANCE_FRACTION = 0.03  # of the time across the window: few drivers hold their speed exactly


class OrderEvidence(NamedTuple):
    """`order` lists node ids by rising x, and is None while too few vehicles fit any order clearly."""

    order: tuple[int, ...] | None
    passes: int  # that fit it
    as_written: bool


def can_judge(x_m: Mapping[int, float]) -> bool:
    """Two places fit a line whichever way round they are."""
    return len({round(x / (_MIN_SPAN_M / 2)) for x in x_m.values()}) >= 3


def judge_order(x_m: Mapping[int, float], times_s: Mapping[int, Sequence[float]]) -> OrderEvidence:
    """`x_m` is the site file's; `times_s` are each node's sightings. A mirrored row cannot be told from a right one."""
    written = tuple(sorted(x_m, key=lambda node: x_m[node]))
    places_m = [x_m[node] for node in written]
    times = {node: np.sort(np.asarray(times_s.get(node, ()), float)) for node in written}
    width = min(_WINDOW, len(written))
    starts = [at for at in range(len(written) - width + 1) if places_m[at + width - 1] - places_m[at] >= _MIN_SPAN_M]
    if not starts or not can_judge(x_m):
        return OrderEvidence(None, 0, False)

    @functools.cache
    def lines(start: int, nodes: tuple[int, ...]) -> int:
        return _count_lines(places_m[start : start + width], [times[node] for node in nodes])

    def score(order: tuple[int, ...]) -> int:
        return min(lines(start, order[start : start + width]) for start in starts)

    # The first of equals is the nearest to what is written. In dense traffic any order fits some lines by chance.
    best = max(_alternatives(written, tuple(places_m)), key=score, default=None)
    own, best_score = score(written), score(best) if best else 0
    if own >= MIN_PASSES + best_score:
        return OrderEvidence(written, own, True)
    if best_score >= MIN_PASSES + 2 * own:
        return OrderEvidence(best, best_score, False)
    return OrderEvidence(None, own, False)


@functools.lru_cache(maxsize=4)
def _alternatives(written: tuple[int, ...], places_m: tuple[float, ...]) -> list[tuple[int, ...]]:
    """The orders that timing can tell from the written one: not its mirror image, nor a swap across the road."""
    alternatives = []
    for order in _orders(written):
        claimed_m = np.array([places_m[written.index(node)] for node in order])
        if min(np.ptp(claimed_m - places_m), np.ptp(claimed_m + places_m)) > _MIN_SPAN_M:
            alternatives.append(order)
    return alternatives


def _orders(written: tuple[int, ...]) -> list[tuple[int, ...]]:
    if len(written) <= _ALL_ORDERS_UP_TO:
        return sorted(itertools.permutations(written), key=lambda order: sum(map(int.__ne__, order, written)))
    swaps = ({a: b, b: a} for a, b in itertools.combinations(written, 2))
    return [written, *(tuple(swap.get(node, node) for node in written) for swap in swaps)]


def _count_lines(places_m: Sequence[float], times_s: Sequence[np.ndarray]) -> int:
    if not all(map(len, times_s)):
        return 0
    span_m = places_m[-1] - places_m[0]
    across_s = times_s[-1][None, :] - times_s[0][:, None]
    firsts, lasts = np.nonzero((span_m / _MAX_SPEED_M_S <= abs(across_s)) & (abs(across_s) <= span_m / _MIN_SPEED_M_S))
    across_s = across_s[firsts, lasts]
    fits = np.ones(len(firsts), bool)
    for place_m, heard_s in zip(places_m[1:-1], times_s[1:-1], strict=True):
        due_s = times_s[0][firsts] + across_s * (place_m - places_m[0]) / span_m
        fits &= abs(due_s[:, None] - heard_s).min(axis=1) <= _TOLERANCE_S + _TOLERANCE_FRACTION * abs(across_s)
    return min(len(set(firsts[fits])), len(set(lasts[fits])))
