"""The tracker's settings in a road model: initial values, which the head adapts to the traffic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from motewise.recording.examples import Example
from motewise.road.follower_training import listen
from motewise_core.model import Model
from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK, ticks_diff
from motewise_core.tracker import Pass, Tracker
from motewise_core.tracker.sightings import SURE_Q4

if TYPE_CHECKING:
    from motewise_core.tracker.classifier import TrackerSettings

_MATCH_S = 1.5
_ISOLATED_S = 3.0  # a label this far from the next is surely the pass that it matches
_SHRINKAGE = 3  # a class's level offset is averaged with this many zeros
_MIN_FRACTION = 0.05  # so that a class that was rare in training can still be named


def train_tracker(model: Model, examples: Sequence[Example]) -> None:
    """Set `meta["tracker"]`: how common and how loud each class is. Needs the model's follower."""
    classes = model.meta["classes"]
    settings: TrackerSettings = {}
    model.meta["tracker"] = settings
    sure_q4: list[int] = []
    louder_q4: list[list[float]] = [[] for _ in classes]
    for example in examples:
        rows = _sightings(model, example)
        sure_q4 += [level_q4 for _, (_, _, odds_q4, _, level_q4, *_) in rows if odds_q4 >= SURE_Q4]
        named = _labelled_passes(_track(model, example, rows), example)
        mean_q4 = np.mean([level_q4 for _, level_q4 in named] or [0])  # each recording has a gain of its own
        for name, level_q4 in named:
            louder_q4[classes.index(name)].append(level_q4 - mean_q4)

    counts = np.array([sum(label.name == name for each in examples for label in each.labels) for name in classes])
    fractions = np.maximum(counts / max(counts.max(), 1), _MIN_FRACTION)
    settings["rarity_q4"] = [round(-16 * np.log(fraction)) for fraction in fractions]
    settings["louder_q4"] = [round(sum(some) / (len(some) + _SHRINKAGE)) for some in louder_q4]
    settings["level_q4"] = int(np.median(sure_q4 or [0]))


def _sightings(model: Model, example: Example) -> list[tuple[int, list[int]]]:
    """(node index, a row of `FollowerOutput.sightings`), in the order sent."""
    rows = [
        (example.site.node_ids.index(node_id), row)
        for node_id, levels_q4 in example.levels.items()
        for row in listen(model, levels_q4, naps=True).sightings.tolist()
    ]
    return sorted(rows, key=lambda each: each[1][0])


def _track(model: Model, example: Example, rows: list[tuple[int, list[int]]]) -> list[Pass]:
    tracker = Tracker(model, example.site.layout())
    for index, node_id in enumerate(example.site.node_ids):
        tracker.set_listening(index, node_id in example.levels, 0)
    sighting = Sighting(len(model.meta["classes"]))
    passes: list[Pass] = []
    now_ms = 0
    for index, (sent_ms, time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4, *costs_q4) in rows:
        now_ms, sighting.time_ms = sent_ms & TICKS_MASK, time_ms & TICKS_MASK
        sighting.class_costs_q4[:] = costs_q4
        tracker.sight(index, sighting, now_ms)
        for each in tracker.advance(now_ms):
            each.time_ms = sent_ms + ticks_diff(each.time_ms, now_ms)
            passes.append(each)
    return passes


def _labelled_passes(passes: list[Pass], example: Example) -> list[tuple[str, int]]:
    """The class and level of each pass that can only be one of the labels."""
    labels = sorted((label for label in example.labels if label.name in example.site.classes), key=lambda x: x.middle_s)
    middles_s = np.array([label.middle_s for label in labels])
    named = []
    for each in passes:
        first, last = np.searchsorted(middles_s, [each.time_ms / 1000 - _ISOLATED_S, each.time_ms / 1000 + _ISOLATED_S])
        if last - first == 1 and abs(middles_s[first] - each.time_ms / 1000) < _MATCH_S:
            named.append((labels[first].name, each.level_q4))
    return named
