"""Labelled logs as sessions and episodes, and augmented copies of them for training the networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from motewise.activity.features import PAUSE_S, Vocabulary, indices_in, intervals
from motewise.activity.logs import UNLABELLED, Log, Names
from motewise.jit import compiled

_SESSION_EVENTS = 1000
_TASKS_APART_S = 600.0
_REORDER_PROBABILITY = 0.7
_STREAM_MAX_LOSS, _EPISODE_MAX_LOSS = 0.3, 0.4  # each copy loses a fraction of its events, drawn up to this
_STREAM_PACE_SIGMA, _EPISODE_PACE_SIGMA = 0.3, 0.4  # of the logarithm of the time scale
_STRAY_SENSORS = 0.8  # the mean number that an episode gains from other episodes
_Item = TypeVar("_Item")


@dataclass
class Segment:
    """Labelled events, in the model's numbering."""

    symbols: np.ndarray
    intervals_s: np.ndarray
    labels: np.ndarray  # [event, 2]

    def __len__(self) -> int:
        return len(self.symbols)

    def take(self, events: np.ndarray | slice) -> "Segment":
        return Segment(self.symbols[events], self.intervals_s[events], self.labels[events])

    def thinned(self, kept: np.ndarray) -> "Segment":
        """Without some events, and with the rest at their old times."""
        segment = self.take(kept)
        segment.intervals_s = np.diff(np.cumsum(self.intervals_s)[kept], prepend=0)
        return segment

    def episodes(self) -> list["Segment"]:
        """The runs of one activity."""
        edges = [0, *np.flatnonzero(np.diff(self.labels[:, 0])) + 1, len(self)]
        return [self.take(slice(*pair)) for pair in zip(edges, edges[1:], strict=False)]

    @property
    def activity(self) -> int:
        return int(self.labels[0, 0])

    @property
    def duration_s(self) -> float:
        return float(self.intervals_s[1:].sum())


def concatenate(parts: Sequence[Segment]) -> Segment:
    columns = zip(*((part.symbols, part.intervals_s, part.labels) for part in parts), strict=True)
    return Segment(*map(np.concatenate, columns))


def _overlapped(one: Segment, other: Segment) -> Segment:
    """Two episodes interleaved as if by two people, stretched to start and end together."""
    both = concatenate([one, other])
    both.labels = np.tile(
        np.array([one.activity, other.activity if other.activity != one.activity else UNLABELLED]), (len(both), 1)
    )
    progress = np.concatenate([np.linspace(0, 1, len(part)) for part in (one, other)])
    both = both.take(np.argsort(progress, kind="stable"))
    both.intervals_s = both.intervals_s / 2
    return both


@compiled
def _inserted(symbols: np.ndarray, places: np.ndarray, strays: np.ndarray) -> np.ndarray:
    """`np.insert` at the sorted places, which takes longer than all the rest of making an episode."""
    waiting = np.zeros(len(symbols) + 1, np.int32)
    for place in places:
        waiting[place] += 1
    joined, taken = np.empty(len(symbols) + len(strays), symbols.dtype), 0
    for at in range(len(waiting)):
        for _ in range(waiting[at]):
            joined[at + taken] = strays[taken]
            taken += 1
        if at < len(symbols):
            joined[at + taken] = symbols[at]
    return joined


def split_sessions(logs: Sequence[Log]) -> list[list[Log]]:
    """Independent sessions: task files that follow each other closely, or a part of a longer log."""
    groups: list[list[Log]] = []
    for log in sorted((log for log in logs if log.is_task and len(log)), key=lambda log: log.times_s[0]):
        last = groups[-1][-1] if groups else None
        follows = last and abs(log.times_s[0] - last.times_s[-1]) < _TASKS_APART_S and log.activities != last.activities
        groups += [[*groups.pop(), log]] if follows else [[log]]
    for log in logs:
        if log.is_task or not len(log):
            continue
        paused = intervals(log.times_s) > PAUSE_S
        start = 0
        for edge in [*np.flatnonzero(np.diff(log.labels[:, 0])) + 1, len(log)]:
            if edge == len(log) or paused[edge] or edge - start >= _SESSION_EVENTS:
                groups.append([log.take(slice(start, edge))])
                start = edge
    return [group for group in groups if any((log.labels[:, 0] != UNLABELLED).any() for log in group)]


def encode_session(logs: Sequence[Log], vocabulary: Vocabulary, activities: Names) -> Segment:
    times_s = np.concatenate([log.times_s for log in logs])
    labels = np.vstack([np.append(indices_in(activities, log.activities), UNLABELLED)[log.labels] for log in logs])
    symbols = np.concatenate([vocabulary.symbols(log) for log in logs])
    segment = Segment(symbols, np.abs(np.diff(times_s, prepend=times_s[0])), labels)
    return segment.thinned((symbols >= 0) & (labels[:, 0] != UNLABELLED))


class _Episode(NamedTuple):
    symbols: np.ndarray
    sensors: np.ndarray
    distinct_sensors: list[int]
    duration_s: float


class Augmenter:
    """Random variations of the sessions, to imitate other people on other days."""

    def __init__(self, sessions: Sequence[Segment], sensor_of: np.ndarray, rng: np.random.Generator) -> None:
        self._sessions, self._sensor_of, self._rng = sessions, sensor_of, rng
        self._sensor_count = sensor_of.max() + 1
        self._joined: dict[tuple[int, int], _Episode] = {}
        self._episodes_of: dict[int, list[list[Segment]]] = {}  # an activity's episodes, a list for each session
        for segment in sessions:
            episodes = segment.episodes()
            for activity in sorted({episode.activity for episode in episodes}):
                own = [episode for episode in episodes if episode.activity == activity]
                self._episodes_of.setdefault(activity, []).append(own)

    def _choose(self, options: Sequence[_Item]) -> _Item:
        return options[int(self._rng.integers(len(options)))]

    def stream(self, concurrent: float = 0) -> Segment:
        """A session, or activities of different sessions interleaved anew; with events lost, and at another pace.

        `concurrent` is the probability that two episodes overlap.
        """
        rng = self._rng
        segment = self._choose(self._sessions)
        if rng.random() < _REORDER_PROBABILITY:
            # Each activity of this session keeps its share of the stream, and its episodes keep their order.
            present = np.unique(segment.labels[:, 0]).tolist()
            queues = {activity: list(self._choose(self._episodes_of[activity])) for activity in present}
            turns = rng.permutation([activity for activity, queue in queues.items() for _ in queue])
            episodes = [queues[activity].pop(0) for activity in turns]
            for at in reversed(range(0, len(episodes) - 1, 2)):
                if concurrent and rng.random() < concurrent:
                    episodes[at : at + 2] = [_overlapped(*episodes[at : at + 2])]
            segment = concatenate(episodes)
        segment = segment.thinned(rng.random(len(segment)) >= rng.uniform(0, _STREAM_MAX_LOSS))
        segment.intervals_s = segment.intervals_s * rng.lognormal(0, _STREAM_PACE_SIGMA)
        return segment

    def episode(self, activity: int) -> tuple[np.ndarray, float]:
        """Symbols and length of an episode with mistakes: steps left out, events lost, and things used out of turn."""
        rng = self._rng
        symbols, sensors, _, duration_s = self._whole_or_part(activity)
        length = len(symbols)
        skipped = rng.random(self._sensor_count) < _EPISODE_MAX_LOSS * rng.random()
        kept = symbols[~skipped[sensors] & (rng.random(length) >= _EPISODE_MAX_LOSS * rng.random())]
        symbols = kept if len(kept) else symbols
        for _ in range(rng.poisson(_STRAY_SENSORS)):
            other = self._whole_or_part(self._choose(list(self._episodes_of)))
            stray = other.symbols[other.sensors == self._choose(other.distinct_sensors)][:length]
            symbols = _inserted(symbols, rng.integers(len(symbols) + 1, size=len(stray)), stray)
        return symbols, duration_s * rng.lognormal(0, _EPISODE_PACE_SIGMA)

    def _whole_or_part(self, activity: int) -> _Episode:
        """One to three consecutive episodes: an interrupted activity may be given whole or in parts."""
        episodes = self._choose(self._episodes_of[activity])
        first, count = self._rng.integers(len(episodes)), self._rng.integers(1, 4)
        parts = episodes[first : first + count]
        key = id(parts[0]), len(parts)
        if key not in self._joined:
            whole = concatenate(parts)
            sensors = self._sensor_of[whole.symbols]
            self._joined[key] = _Episode(whole.symbols, sensors, sorted(set(sensors.tolist())), whole.duration_s)
        return self._joined[key]
