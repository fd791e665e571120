"""Labelled logs as sessions and episodes, and the varied copies of them that the networks learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from motewise.activity.cues import PAUSE_S, Vocabulary, places_in, waits
from motewise.activity.logs import UNLABELLED, Log, Names

_SESSION_EVENTS = 1000
_TASKS_APART_S = 600.0
_Item = TypeVar("_Item")


@dataclass
class Stretch:
    """Labelled events, in the model's numbering."""

    cues: np.ndarray
    waits_s: np.ndarray
    labels: np.ndarray  # [event, 2]

    def __len__(self) -> int:
        return len(self.cues)

    def take(self, events: np.ndarray | slice) -> "Stretch":
        return Stretch(self.cues[events], self.waits_s[events], self.labels[events])

    def thinned(self, kept: np.ndarray) -> "Stretch":
        """Without some events, and with the rest at their old times."""
        stretch = self.take(kept)
        stretch.waits_s = np.diff(np.cumsum(self.waits_s)[kept], prepend=0)
        return stretch

    def episodes(self) -> list["Stretch"]:
        """The runs of one activity."""
        edges = [0, *np.flatnonzero(np.diff(self.labels[:, 0])) + 1, len(self)]
        return [self.take(slice(*pair)) for pair in zip(edges, edges[1:], strict=False)]

    @property
    def activity(self) -> int:
        return int(self.labels[0, 0])

    @property
    def lasted_s(self) -> float:
        return float(self.waits_s[1:].sum())


def joined(parts: Sequence[Stretch]) -> Stretch:
    return Stretch(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("cues", "waits_s", "labels")))


def _side_by_side(one: Stretch, other: Stretch) -> Stretch:
    """Two episodes side by side, as two people would make them, from the start of both to the end of both."""
    both = joined([one, other])
    both.labels = np.tile(
        np.array([one.activity, other.activity if other.activity != one.activity else UNLABELLED]), (len(both), 1)
    )
    shares = np.concatenate([np.linspace(0, 1, len(part)) for part in (one, other)])
    both = both.take(np.argsort(shares, kind="stable"))
    both.waits_s = both.waits_s / 2
    return both


def visits(logs: Sequence[Log]) -> list[list[Log]]:
    """Groups that stand alone: task files that follow each other closely, or a part of a longer log."""
    groups: list[list[Log]] = []
    for log in sorted((log for log in logs if log.is_task and len(log)), key=lambda log: log.times_s[0]):
        last = groups[-1][-1] if groups else None
        follows = last and abs(log.times_s[0] - last.times_s[-1]) < _TASKS_APART_S and log.activities != last.activities
        groups += [[*groups.pop(), log]] if follows else [[log]]
    for log in logs:
        if log.is_task or not len(log):
            continue
        paused = waits(log.times_s) > PAUSE_S
        start = 0
        for edge in [*np.flatnonzero(np.diff(log.labels[:, 0])) + 1, len(log)]:
            if edge == len(log) or paused[edge] or edge - start >= _SESSION_EVENTS:
                groups.append([log.take(slice(start, edge))])
                start = edge
    return [group for group in groups if any((log.labels[:, 0] != UNLABELLED).any() for log in group)]


def session(visit: Sequence[Log], vocabulary: Vocabulary, activities: Names) -> Stretch:
    times_s = np.concatenate([log.times_s for log in visit])
    labels = np.vstack([np.append(places_in(activities, log.activities), UNLABELLED)[log.labels] for log in visit])
    cues = np.concatenate([vocabulary.cues(log) for log in visit])
    stretch = Stretch(cues, np.abs(np.diff(times_s, prepend=times_s[0])), labels)
    return stretch.thinned((cues >= 0) & (labels[:, 0] != UNLABELLED))


class Variations:
    """Copies of the sessions as other people, on other days, might have made them."""

    def __init__(self, sessions: Sequence[Stretch], sensor_of: np.ndarray, rng: np.random.Generator) -> None:
        self._sessions, self._sensor_of, self._rng = sessions, sensor_of, rng
        self._performances: dict[int, list[list[Stretch]]] = {}  # an activity's episodes, a list for each session
        for stretch in sessions:
            episodes = stretch.episodes()
            for activity in sorted({episode.activity for episode in episodes}):
                own = [episode for episode in episodes if episode.activity == activity]
                self._performances.setdefault(activity, []).append(own)

    def _any(self, options: Sequence[_Item]) -> _Item:
        return options[int(self._rng.integers(len(options)))]

    def stream(self, at_once: float = 0) -> Stretch:
        """A session, or activities of different sessions interleaved anew; with events lost, and at another pace.

        `at_once` is the chance that two episodes run side by side.
        """
        rng = self._rng
        stretch = self._any(self._sessions)
        if rng.random() < 0.7:
            # Each activity of this session keeps its share of the stream, and its episodes keep their order.
            present = np.unique(stretch.labels[:, 0]).tolist()
            queues = {activity: list(self._any(self._performances[activity])) for activity in present}
            turns = rng.permutation([activity for activity, queue in queues.items() for _ in queue])
            episodes = [queues[activity].pop(0) for activity in turns]
            for at in reversed(range(0, len(episodes) - 1, 2)):
                if at_once and rng.random() < at_once:
                    episodes[at : at + 2] = [_side_by_side(*episodes[at : at + 2])]
            stretch = joined(episodes)
        stretch = stretch.thinned(rng.random(len(stretch)) >= rng.uniform(0, 0.3))
        stretch.waits_s = stretch.waits_s * rng.lognormal(0, 0.3)
        return stretch

    def episode(self, activity: int) -> tuple[np.ndarray, float]:
        """Cues and length of an episode with mistakes: steps left out, events lost, and things used out of turn."""
        rng = self._rng
        episode = self._one(activity)
        skipped = rng.random(self._sensor_of.max() + 1) < rng.uniform(0, 0.4)
        kept = ~skipped[self._sensor_of[episode.cues]] & (rng.random(len(episode)) >= rng.uniform(0, 0.4))
        cues = episode.cues[kept] if kept.any() else episode.cues
        for _ in range(rng.poisson(0.8)):
            other = self._one(self._any(list(self._performances))).cues
            sensors = self._sensor_of[other]
            stray = other[sensors == rng.choice(np.unique(sensors))][: len(episode)]
            cues = np.insert(cues, np.sort(rng.integers(len(cues) + 1, size=len(stray))), stray)
        return cues, episode.lasted_s * rng.lognormal(0, 0.4)

    def _one(self, activity: int) -> Stretch:
        """In hindsight an interrupted activity may be given whole, or in its parts."""
        episodes = self._any(self._performances[activity])
        first, count = self._rng.integers(len(episodes)), self._rng.integers(1, 4)
        return joined(episodes[first : first + count])
