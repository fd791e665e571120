"""Each missed, false and wrongly classed vehicle of a replay, with what the nodes were doing then."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise.recording import Label
from motewise.replay.results import NodeResult, Pass, Replay
from motewise.replay.scores import SLOW_M_S, match_times, match_window_s, matched_passes
from motewise.report.bins import UNKNOWN, Spans

MISSED, FALSE, WRONG_CLASS = "missed", "false", "wrong class"
_NEAR_S = 10


class Mistake(NamedTuple):
    time_s: float
    kind: str
    label: Label | None
    said: Pass | None


def is_wrong_class(result: Replay, label_name: str, said_name: str) -> bool:
    """A model is not wrong if it gives no class, or does not have the label's."""
    return label_name in result.classes and said_name not in (label_name, UNKNOWN)


def mistakes(result: Replay, labels: list[Label]) -> list[Mistake]:
    """In order of time."""
    vehicles, pairs = matched_passes(result, labels)
    partners = dict(pairs)
    found = [Mistake(v.middle_s, MISSED, v, None) for at, v in enumerate(vehicles) if at not in partners]
    unmatched = set(range(len(result.passes))) - set(partners.values())
    found += [Mistake(result.passes[at].time_s, FALSE, None, result.passes[at]) for at in unmatched]
    found += [
        Mistake(vehicles[true].middle_s, WRONG_CLASS, vehicles[true], result.passes[said])
        for true, said in pairs
        if is_wrong_class(result, vehicles[true].name, result.passes[said].class_name)
    ]
    return sorted(found, key=lambda mistake: mistake.time_s)


def pass_text(result: Replay, said: Pass) -> str:
    way = [result.site.directions[said.direction < 0]] if said.direction else []
    speed = [f"{said.speed_kmh} km/h"] if said.speed_kmh else []
    return ", ".join([said.class_name, *way, *speed, f"{said.confidence}% sure"])


class Evidence:
    """Says what surrounded a mistake."""

    def __init__(self, result: Replay, labels: Sequence[Label]) -> None:
        self._result = result
        self._labels_s = np.array([label.middle_s for label in labels])
        self._passes_s = np.array([said.time_s for said in result.passes])
        self._unreliable = _spans(result.unreliable_spans_ms)
        self._spare_s = {node.id: _spare_sightings_s(result, node) for node in result.nodes}
        coverage = result.coverage()
        self._absences = {
            node.id: {
                "down": Spans(span[:2] for span in coverage if node.id not in span[2]),
                "asleep": _spans(node.asleep_spans_ms),
                "told to idle": _spans(node.idle_spans_ms),
            }
            for node in result.nodes
        }

    def of(self, mistake: Mistake) -> list[str]:
        time_s = mistake.time_s
        at_ms = np.array([1000 * time_s])
        found = [f"heard by {_nodes(mistake.said.node_ids)}"] if mistake.said and mistake.said.node_ids else []
        if not mistake.said:
            sighting = self._sighting_nodes(time_s)
            found.append(f"an unused sighting from {_nodes(sighting)}" if sighting else "no sighting of its own")
        for state in "down", "asleep", "told to idle":
            if absent := [node for node, spans in self._absences.items() if spans[state].contain(at_ms)[0]]:
                found.append(f"{_nodes(absent)} {state}")
        if self._unreliable.contain(at_ms)[0]:
            found.append("in unreliable time")
        # Its own label and pass are no neighbours.
        for name, times_s, own_s in (
            ("labelled vehicle", self._labels_s, mistake.label and mistake.label.middle_s),
            ("pass", self._passes_s, mistake.said and mistake.said.time_s),
        ):
            offsets_s = np.delete(times_s, np.flatnonzero(times_s == own_s)[:1]) - time_s
            if len(offsets_s) and abs(nearest_s := offsets_s[abs(offsets_s).argmin()]) <= _NEAR_S:
                article = "a" if own_s is None else "another"
                found.append(f"{article} {name} {abs(nearest_s):.1f} s {'later' if nearest_s > 0 else 'earlier'}")
        return found

    def _sighting_nodes(self, time_s: float) -> list[int]:
        """Those with a spare sighting at a time when a vehicle in the middle of the zone could have passed them."""
        window_s = match_window_s(self._result)
        return [
            node
            for node, times_s in self._spare_s.items()
            if (abs(times_s - time_s) <= window_s + abs(_from_middle_m(self._result, node)) / SLOW_M_S).any()
        ]


def _from_middle_m(result: Replay, node_id: int) -> float:
    return result.site.node(node_id).x_m - sum(result.site.zone_m) / 2


def _spare_sightings_s(result: Replay, node: NodeResult) -> np.ndarray:
    """A node's sightings, without those that fit the passes that it heard."""
    times_s, off_m = np.sort(node.sightings_ms) / 1000, _from_middle_m(result, node.id)
    passing_s = sorted(
        said.time_s + (3.6 * off_m * said.direction / said.speed_kmh if said.direction and said.speed_kmh else 0)
        for said in result.passes
        if node.id in said.node_ids
    )
    return np.delete(times_s, [at for _, at in match_times(passing_s, times_s.tolist(), match_window_s(result))])


def _spans(bounds_ms: Sequence) -> Spans:
    return Spans(np.reshape(bounds_ms, (-1, 2)).tolist())


def _nodes(ids: Sequence[int]) -> str:
    return f"node{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"
