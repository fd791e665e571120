"""Finds the uses and the leaks in a trace, and puts each use on an even grid of steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motewise.errors import MotewiseError
from motewise.events.trace import Trace
from motewise_core.flow.recogniser import REST_MS

MAX_STEP_S = 30.0  # readings further apart show leaks, but not uses
MAX_LEAK_S = 86_400.0
_MIN_LEAK_S = 300.0
_MAX_GAP_S = 120
_MAX_IDLE_INTERVAL_S = 900.0  # a logger writes at least this often between uses
_LEAK_READINGS = 96  # so that a busy hour on a slow meter is no leak


@dataclass(frozen=True)
class Uses:
    """Use i runs from the trace's reading `first[i]` to `last[i]`. `flows_ml_s` is the trace's, less any leak."""

    trace: Trace
    flows_ml_s: np.ndarray
    first: np.ndarray
    last: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def only(self, which: np.ndarray) -> "Uses":
        return Uses(self.trace, self.flows_ml_s, self.first[which], self.last[which])

    @property
    def start_s(self) -> np.ndarray:
        return self.trace.times_s[self.first]

    @property
    def end_s(self) -> np.ndarray:
        """When the last reading's step is over."""
        return self.trace.times_s[self.last] + np.minimum(self.trace.spans_s[self.last], self.trace.step_s)

    @property
    def volumes_ml(self) -> np.ndarray:
        return self.passed_ml(self.end_s) - self.passed_ml(self.start_s)

    def step_blocks(
        self, step_s: float, max_steps: int, block_steps: int = 1 << 16
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For some uses at a time: the mean flow in each of their steps, end to end, and where each use starts."""
        starts_s, ends_s = self.start_s, self.end_s
        lengths = np.clip(np.rint((ends_s - starts_s) / step_s), 1, max_steps).astype(np.int64)
        for first, last in zip(*_runs(np.diff(np.cumsum(lengths) // block_steps) == 0, len(self)), strict=True):
            part = slice(first, last + 1)
            counts = lengths[part]
            bounds = np.append(0, np.cumsum(counts))
            from_s = np.repeat(starts_s[part], counts) + step_s * (
                np.arange(bounds[-1]) - np.repeat(bounds[:-1], counts)
            )
            until_s = np.minimum(from_s + step_s, np.repeat(ends_s[part], counts))
            yield (self.passed_ml(until_s) - self.passed_ml(from_s)) / step_s, bounds

    @cached_property
    def _before_ml(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.flows_ml_s * self.trace.spans_s))

    def passed_ml(self, times_s: np.ndarray) -> np.ndarray:
        """The water from the first reading until each of these times."""
        trace = self.trace
        at = np.searchsorted(trace.times_s, times_s, side="right") - 1
        return self._before_ml[at] + self.flows_ml_s[at] * np.minimum(times_s - trace.times_s[at], trace.spans_s[at])


@dataclass(frozen=True)
class Splitting:
    """A use is `min_readings` or more readings with flow, none more than `gap_s` from the next."""

    gap_s: float = 10.0
    min_readings: int = 3

    def __post_init__(self) -> None:
        if not 0 < self.gap_s <= _MAX_GAP_S:
            raise MotewiseError(f"--gap is {self.gap_s:g}; give more than 0 and at most {_MAX_GAP_S} seconds")
        if not 1 <= self.min_readings <= 1000:
            raise MotewiseError(f"--fewest is {self.min_readings}; give 1 to 1000 readings")


class Leak(NamedTuple):
    first: int
    last: int
    volume_ml: float  # without the uses on top of it


def find_uses(trace: Trace, rule: Splitting, flows_ml_s: np.ndarray | None = None) -> Uses:
    """On a slow meter the gap is at least a step and a half, or its jitter would cut uses up."""
    flows_ml_s = trace.flows_ml_s if flows_ml_s is None else flows_ml_s
    flowing = np.flatnonzero((flows_ml_s > 0) & (trace.step_s <= MAX_STEP_S))
    first, last = _runs(np.diff(trace.times_s[flowing]) <= max(rule.gap_s, 1.5 * trace.step_s) + 1e-4, len(flowing))
    enough = last - first + 1 >= rule.min_readings
    return Uses(trace, flows_ml_s, flowing[first[enough]], flowing[last[enough]])


def find_uses_and_leaks(trace: Trace, rule: Splitting, leak_s: float, margin_ml_s: float) -> tuple[Uses, list[Leak]]:
    """During a leak, a use is what exceeds the leak by a quarter and by `margin_ml_s`."""
    times_s = trace.times_s
    flows_ml_s = trace.flows_ml_s.copy()
    stretches = []
    for first, last in _continuous_flow(trace, rule.gap_s, leak_s):
        # Nothing said that the water stopped, so here each reading lasts until the next.
        spans_s = np.append(np.diff(times_s[first : last + 1]), trace.step_s)
        flows = flows_ml_s[first : last + 1]
        baselines = _baselines(times_s[first : last + 1], flows, spans_s, leak_s)
        above = flows > 1.25 * baselines + margin_ml_s
        stretches.append((first, last, float(np.where(above, baselines, flows) @ spans_s)))
        flows[:] = np.where(above, flows - baselines, 0)
    return find_uses(trace, rule, flows_ml_s), [Leak(*stretch) for stretch in stretches]


def _runs(joined: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and last of each run of `count` items, where `joined[i]` ties item i to the next."""
    breaks = np.flatnonzero(~joined)
    return np.append(0, breaks + 1)[:count], np.append(breaks, count - 1)[:count]


def _continuous_flow(trace: Trace, gap_s: float, leak_s: float) -> list[tuple[int, int]]:
    """The first and last reading of each stretch in which the flow goes on for `leak_s`."""
    flowing = np.flatnonzero(trace.flows_ml_s > 0)
    apart_s = np.diff(trace.times_s[flowing])
    rest_s = max(REST_MS / 1000, gap_s, 1.5 * trace.step_s)
    leak_s = max(leak_s, min(_LEAK_READINGS * trace.step_s, MAX_LEAK_S))
    close = apart_s <= rest_s
    # Between uses, many loggers write only now and then. If those lone readings are not zero, water is flowing.
    unbroken = (np.diff(flowing) == 1) & (apart_s <= _MAX_IDLE_INTERVAL_S)
    lone = np.append(True, ~close) & np.append(~close, True)
    idle = unbroken & lone[1:] & lone[:-1]
    leaking = np.zeros(len(apart_s), bool)
    for joined, shown in (close, close), (close | unbroken, idle):
        shown_s = np.append(0, np.cumsum(apart_s * shown))
        first, last = _runs(joined, len(flowing))
        needed_s = np.maximum(leak_s, (trace.times_s[flowing[last]] - trace.times_s[flowing[first]]) / 4)
        for run in np.flatnonzero(shown_s[last] - shown_s[first] + trace.step_s >= needed_s):
            leaking[first[run] : last[run]] = True
    first, last = _runs(leaking, len(flowing))
    return list(zip(flowing[first[last > first]].tolist(), flowing[last[last > first]].tolist(), strict=True))


def _baselines(times_s: np.ndarray, flows_ml_s: np.ndarray, spans_s: np.ndarray, window_s: float) -> np.ndarray:
    """The leak's own flow at each reading: in each window, the flow's time-weighted lower quartile."""
    windows = max(1, int((times_s[-1] - times_s[0]) / window_s))
    edges = [*np.searchsorted(times_s, np.linspace(times_s[0], times_s[-1], windows + 1)[:-1]), len(times_s)]
    baselines = np.zeros(len(times_s))
    for first, end in pairwise(edges):
        if end > first:
            part = slice(first, end)
            baselines[part] = np.quantile(flows_ml_s[part], 0.25, weights=spans_s[part], method="inverted_cdf")
    return baselines


def checked_leak_s(leak_s: float) -> float:
    if not _MIN_LEAK_S <= leak_s <= MAX_LEAK_S:
        raise MotewiseError(f"--leak-minutes is {leak_s / 60:g}; give {_MIN_LEAK_S / 60:g} to {MAX_LEAK_S / 60:g}")
    return leak_s
