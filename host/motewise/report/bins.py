"""Passes and coverage, counted into periods."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewise.log import PassColumns, SiteInfo
from motewise.log.timeline import Stretch

UNKNOWN = "unknown"
TOLERANCE_MS = 2000  # a complete bin may lack this much: a recording's last slice, or a node's first packet
SPEED_STEPS = 4096  # of 0.1 km/h; step 0 is no speed
_USABLE_PERCENT = 90
_FEW_PASSES = 5  # fewer than this with no direction may be chance

# Causes of unreliable time that the report finds itself. The head names the others.
TOO_FEW_NODES = "too few nodes"
TWO_COUNTERS = "two counters"
NO_CAUSE = "sustained sound"  # all that an old log can say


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

    def contain(self, times_ms: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds_ms.ravel(), times_ms, "right") % 2 == 1

    def gaps(self, start_ms: int, end_ms: int) -> list[tuple[int, int]]:
        bounds_ms = [start_ms, *self.bounds_ms.ravel().tolist(), end_ms]
        return [(a, b) for a, b in zip(bounds_ms[::2], bounds_ms[1::2], strict=True) if b - a > TOLERANCE_MS]


@dataclass
class Bins:
    """Periods end to end. A zero in `counts` means nothing where `direction_status` is "missing".

    The arrays of speeds are [bin, direction], with a last column for all directions together.
    """

    edges_ms: np.ndarray
    directions: tuple[str, ...]
    counts: np.ndarray  # [bin, direction, class]
    observed_ms: np.ndarray
    unreliable_ms: np.ndarray
    cause_ms: dict[str, np.ndarray]  # `unreliable_ms` by cause
    degraded_ms: np.ndarray  # observed with a node missing
    one_node_ms: np.ndarray  # observed by one node of several, which measures no direction or speed
    node_ms: np.ndarray  # the time up, summed over nodes
    measured: np.ndarray  # passes with a speed
    over_limit: np.ndarray
    mean_kmh: np.ndarray  # NaN if no speed was measured
    v85_kmh: np.ndarray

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
    def unbroken(self) -> np.ndarray:
        """Observed throughout, by however few nodes."""
        return self.observed_ms >= self.length_ms - TOLERANCE_MS

    @cached_property
    def complete(self) -> np.ndarray:
        return self.unbroken & (self.one_node_ms <= TOLERANCE_MS)

    @cached_property
    def seen(self) -> np.ndarray:
        return (self.observed_ms > 0) | (self.totals > 0)

    @cached_property
    def status(self) -> np.ndarray:
        return np.where(self.complete, "complete", np.where(self.seen, "partial", "missing"))

    @cached_property
    def nodes_up(self) -> np.ndarray:
        """The mean over the observed time; NaN if there is none."""
        return self.node_ms / np.where(self.observed_ms, self.observed_ms, np.nan)

    @cached_property
    def _named(self) -> np.ndarray:
        return np.array(self.directions) != UNKNOWN

    @cached_property
    def _directed(self) -> np.ndarray:
        return self.counts[:, self._named].sum(axis=(1, 2))

    @cached_property
    def _mostly_undirected(self) -> np.ndarray:
        return (self.totals - self._directed >= _FEW_PASSES) & (2 * self._directed < self.totals)

    @cached_property
    def usable(self) -> np.ndarray:
        """[bin, direction], with a last column for all: whether nearly all of it was measured, as a mean needs."""
        observed = self.observed_ms * 100 >= _USABLE_PERCENT * self.length_ms
        directed = (self.observed_ms - self.one_node_ms) * 100 >= _USABLE_PERCENT * self.length_ms
        return np.where([*self._named, False], (directed & ~self._mostly_undirected)[:, None], observed[:, None])

    @cached_property
    def direction_status(self) -> np.ndarray:
        """[bin, direction]. A named direction is missing where none was measured, and partial where few were."""
        one_node = (self.one_node_ms > 0) & (self.one_node_ms >= self.observed_ms - TOLERANCE_MS)
        status = np.where(self._mostly_undirected, "partial", self.status)
        status = np.where((self._mostly_undirected | one_node) & (self._directed == 0), "missing", status)
        return np.where(self._named, status[:, None], self.status[:, None])

    @cached_property
    def by_direction(self) -> np.ndarray:
        """Passes by [bin, direction]; NaN where that was not measured."""
        return np.where(self.direction_status == "missing", np.nan, self.counts.sum(axis=2))

    @cached_property
    def causes(self) -> np.ndarray:
        """For each bin, why it is unreliable, such as "queue; wind or rain". Empty if it is not."""
        return _joined({cause: lengths_ms > 0 for cause, lengths_ms in self.cause_ms.items()}, len(self))


class Traffic:
    """One site's passes in order of time, and when it was observed.

    `classes` and `directions` end in "unknown" if any pass or period needs it, and are only that if nothing is ever
    known. `overlaps_ms` is the time that two counters both cover.
    """

    def __init__(
        self,
        site: SiteInfo,
        passes: PassColumns,
        stretches: Sequence[Stretch],
        overlaps_ms: Iterable[Sequence[int]] = (),
        limit_kmh: float | None = None,
    ) -> None:
        self.stretches = stretches
        observed = [stretch for stretch in stretches if stretch[2]]
        self.nodes = max([sum(node.id > 0 for node in site.nodes), *(len(stretch[2]) for stretch in observed)])
        # Element n is the time with more than n nodes up.
        self._up = [Spans(each[:2] for each in observed if len(each[2]) > n) for n in range(max(1, self.nodes))]
        self.observed = self._up[0]
        self.degraded = Spans(each[:2] for each in observed if len(each[2]) < self.nodes)
        is_road = site.sensor_description.name == "microphone"
        self.one_node = Spans(each[:2] for each in observed if is_road and len(each[2]) == 1 < self.nodes)
        by_cause: dict[str, list[Sequence[int]]] = defaultdict(list)
        for each in observed:
            if each[3]:
                by_cause[each[3] if isinstance(each[3], str) else NO_CAUSE].append(each[:2])
        by_cause[TOO_FEW_NODES] += [span for span in self.one_node.bounds_ms.tolist() if np.ptp(span) > TOLERANCE_MS]
        by_cause[TWO_COUNTERS] += overlaps_ms
        self.causes = {cause: Spans(spans) for cause, spans in sorted(by_cause.items()) if spans}
        self.unreliable = Spans(span for spans in by_cause.values() for span in spans)

        self.time_ms = passes.time_ms
        self.classes, self.class_index = _with_unknown(passes.classes, passes.class_index)
        self.directions, self.direction_index = _with_unknown(
            site.directions, np.array([1, -1, 0], np.int8)[passes.direction + 1]
        )
        if TOO_FEW_NODES in self.causes and UNKNOWN not in self.directions:
            self.directions += (UNKNOWN,)
        self.speed_dkmh = np.rint(np.nan_to_num(passes.speed_kmh) * 10).astype(np.int16)
        self.limit_dkmh = SPEED_STEPS if limit_kmh is None else int(10 * limit_kmh + 1e-6)

    def grouped(self, edges_ms: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        """The passes in the bins; the bin of each; and its index into a flat [bin, direction]."""
        bounds = np.searchsorted(self.time_ms, edges_ms)
        inside = slice(bounds[0], bounds[-1])
        bin_index = np.repeat(np.arange(len(edges_ms) - 1, dtype=np.int32), np.diff(bounds))
        return inside, bin_index, bin_index * len(self.directions) + self.direction_index[inside]

    def bins(self, edges_ms: np.ndarray) -> Bins:
        inside, bin_index, group = self.grouped(edges_ms)
        shape = len(edges_ms) - 1, len(self.directions), len(self.classes)
        groups = shape[0] * shape[1]
        counts = np.bincount(group * shape[2] + self.class_index[inside], minlength=groups * shape[2])
        speeds = self.speed_dkmh[inside]

        def summed(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(group, values, groups).astype(np.int64).reshape(shape[:2])
            return np.column_stack([sums, sums.sum(axis=1)])

        def within_ms(spans: Spans) -> np.ndarray:
            return np.diff(spans.before_ms(edges_ms))

        measured = summed(speeds > 0)
        return Bins(
            edges_ms,
            self.directions,
            counts.reshape(shape),
            observed_ms=within_ms(self.observed),
            unreliable_ms=within_ms(self.unreliable),
            cause_ms={cause: within_ms(spans) for cause, spans in self.causes.items()},
            degraded_ms=within_ms(self.degraded),
            one_node_ms=within_ms(self.one_node),
            node_ms=np.sum([within_ms(spans) for spans in self._up], axis=0),
            measured=measured,
            over_limit=summed(speeds > self.limit_dkmh),
            mean_kmh=summed(speeds) / np.where(measured, 10 * measured, np.nan),
            v85_kmh=np.column_stack(
                [_v85_kmh(group, speeds, groups).reshape(shape[:2]), _v85_kmh(bin_index, speeds, shape[0])]
            ),
        )

    def speed_counts(self, group: np.ndarray, groups: int, kept: np.ndarray) -> np.ndarray:
        """The kept passes by [direction, group, speed in 0.1 km/h]. `group` and `kept` have a value for each pass."""
        shape = len(self.directions), groups, int(self.speed_dkmh.max(initial=1)) + 1
        keys = (self.direction_index.astype(np.int32) * groups + group) * shape[2] + self.speed_dkmh
        return np.bincount(keys[kept], minlength=int(np.prod(shape))).reshape(shape)

    def nodes_up_at(self, times_ms: np.ndarray) -> np.ndarray:
        return np.sum([spans.contain(times_ms) for spans in self._up], axis=0)

    def causes_at(self, times_ms: np.ndarray) -> np.ndarray:
        return _joined({cause: spans.contain(times_ms) for cause, spans in self.causes.items()}, len(times_ms))


def _joined(flags: dict[str, np.ndarray], length: int) -> np.ndarray:
    """For each element, the names whose flag is set."""
    texts = np.full(length, "", object)
    for name, flag in flags.items():
        texts[flag & (texts != "")] += "; "
        texts[flag] += name
    return texts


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
