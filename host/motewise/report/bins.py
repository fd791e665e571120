"""Passes and coverage, counted into periods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewise.log import PassColumns, SiteInfo
from motewise.log.timeline import Stretch

UNKNOWN = "unknown"
TOLERANCE_MS = 2000  # a complete bin may lack this much: a recording's last slice, or a node's first packet
SPEED_STEPS = 4096  # of 0.1 km/h; step 0 is no speed


class Spans:
    """Stretches of time. Those that touch or overlap are joined."""

    def __init__(self, spans_ms: Iterable[Sequence[int]]) -> None:
        joined: list[list[int]] = []
        for start_ms, end_ms in sorted(map(tuple, spans_ms)):
            if joined and start_ms <= joined[-1][1]:
                joined[-1][1] = max(end_ms, joined[-1][1])
            elif end_ms > start_ms:
                joined.append([start_ms, end_ms])
        self.bounds_ms = np.array(joined, np.int64).reshape(-1, 2)
        self._sums_ms = np.cumsum([0, *(end_ms - start_ms for start_ms, end_ms in joined)])
        self.total_ms = int(self._sums_ms[-1])

    def before_ms(self, times_ms: np.ndarray) -> np.ndarray:
        """How much of them lies before each time."""
        begun = np.searchsorted(self.bounds_ms[:, 0], times_ms)
        ends_ms = np.concatenate([[-(1 << 60)], self.bounds_ms[:, 1]])
        return self._sums_ms[begun] - np.maximum(ends_ms[begun] - times_ms, 0)

    def gaps(self, start_ms: int, end_ms: int) -> list[tuple[int, int]]:
        bounds_ms = [start_ms, *self.bounds_ms.ravel().tolist(), end_ms]
        return [(a, b) for a, b in zip(bounds_ms[::2], bounds_ms[1::2], strict=True) if b - a > TOLERANCE_MS]


@dataclass
class Bins:
    """Periods end to end. Where `seen` is False nothing is known, and the zeros in `counts` mean nothing."""

    edges_ms: np.ndarray
    counts: np.ndarray  # [bin, direction, class]
    observed_ms: np.ndarray
    unreliable_ms: np.ndarray
    degraded_ms: np.ndarray  # observed with a node missing
    v85_kmh: np.ndarray  # [bin, direction], and last both together; NaN if no speed was measured

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def totals(self) -> np.ndarray:
        return self.counts.sum(axis=(1, 2))

    @cached_property
    def length_ms(self) -> np.ndarray:
        return np.diff(self.edges_ms)

    @cached_property
    def coverage(self) -> np.ndarray:
        return self.observed_ms / self.length_ms

    @cached_property
    def complete(self) -> np.ndarray:
        return self.observed_ms >= self.length_ms - TOLERANCE_MS

    @cached_property
    def seen(self) -> np.ndarray:
        return (self.observed_ms > 0) | (self.totals > 0)

    @cached_property
    def status(self) -> np.ndarray:
        return np.where(self.complete, "complete", np.where(self.seen, "partial", "missing"))


class Traffic:
    """One site's passes in order of time, and when it was observed.

    `classes` and `directions` end in "unknown" if any pass needs it, and are only that if nothing is ever known.
    """

    def __init__(
        self,
        site: SiteInfo,
        passes: PassColumns,
        stretches: Sequence[Stretch],
        overlaps_ms: Iterable[Sequence[int]] = (),
    ) -> None:
        self.time_ms = passes.time_ms
        self.classes, self.class_index = _with_unknown(passes.classes, passes.class_index)
        self.directions, self.direction_index = _with_unknown(
            site.directions, np.array([1, -1, 0], np.int8)[passes.direction + 1]
        )
        self.speed_dkmh = np.rint(np.nan_to_num(passes.speed_kmh) * 10).astype(np.int16)
        self.stretches = stretches
        observed_stretches = [stretch for stretch in stretches if stretch[2]]
        nodes = max([sum(node.id > 0 for node in site.nodes), *(len(stretch[2]) for stretch in observed_stretches)])
        self.observed = Spans(stretch[:2] for stretch in observed_stretches)
        self.unreliable = Spans([*(stretch[:2] for stretch in observed_stretches if stretch[3]), *overlaps_ms])
        self.degraded = Spans(stretch[:2] for stretch in observed_stretches if len(stretch[2]) < nodes)

    def bins(self, edges_ms: np.ndarray) -> Bins:
        bounds = np.searchsorted(self.time_ms, edges_ms)
        inside = slice(bounds[0], bounds[-1])
        shape = len(edges_ms) - 1, len(self.directions), len(self.classes)
        bin_index = np.repeat(np.arange(shape[0], dtype=np.int32), np.diff(bounds))
        group = bin_index * shape[1] + self.direction_index[inside]
        counts = np.bincount(group * shape[2] + self.class_index[inside], minlength=int(np.prod(shape)))
        speeds = self.speed_dkmh[inside]
        v85_kmh = np.column_stack(
            [_v85_kmh(group, speeds, shape[0] * shape[1]).reshape(shape[:2]), _v85_kmh(bin_index, speeds, shape[0])]
        )
        observed, unreliable, degraded = (
            np.diff(spans.before_ms(edges_ms)) for spans in (self.observed, self.unreliable, self.degraded)
        )
        return Bins(edges_ms, counts.reshape(shape), observed, unreliable, degraded, v85_kmh)

    def speed_counts(self) -> np.ndarray:
        """Passes by [direction, class, speed in 0.1 km/h]."""
        shape = len(self.directions), len(self.classes), int(self.speed_dkmh.max(initial=1)) + 1
        group = self.direction_index.astype(np.int32) * shape[1] + self.class_index
        return np.bincount(group * shape[2] + self.speed_dkmh, minlength=int(np.prod(shape))).reshape(shape)


def _with_unknown(names: Sequence[str], indices: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    unknown = indices < 0
    if not names or (len(indices) and unknown.all()):
        return (UNKNOWN,), np.zeros(len(indices), np.int8)
    if not unknown.any():
        return tuple(names), indices
    every = tuple(names) if UNKNOWN in names else (*names, UNKNOWN)
    return every, np.where(unknown, np.int8(every.index(UNKNOWN)), indices)


def rank(count: np.ndarray, percent: np.ndarray | int) -> np.ndarray:
    """The nearest rank, from 1, of the slowest speed that `percent` of `count` vehicles do not exceed."""
    return (count * percent + 99) // 100


def _v85_kmh(group: np.ndarray, speed_dkmh: np.ndarray, groups: int) -> np.ndarray:
    known = speed_dkmh > 0
    group = group[known]
    keys = group.astype(np.int32 if groups * SPEED_STEPS < 1 << 31 else np.int64) * SPEED_STEPS + speed_dkmh[known]
    keys.sort()
    sizes = np.bincount(group, minlength=groups)
    places = (np.cumsum(sizes) - sizes + rank(sizes, 85) - 1)[sizes > 0]
    speeds_kmh = np.full(groups, np.nan)
    speeds_kmh[sizes > 0] = keys[places] % SPEED_STEPS / 10
    return speeds_kmh
