"""The tracker's settings in a road model: initial values, which the head adapts to the traffic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from motewise.recording.examples import Example
from motewise.road.follower_training import listen
from motewise.road.tracking import track
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from motewise_core.tracker import Pass
from motewise_core.tracker.classifier import exposure_q4

if TYPE_CHECKING:
    from motewise_core.tracker.classifier import TrackerSettings

_MATCH_S = 1.5
_ISOLATED_S = 3.0  # a label this far from the next is surely the pass that it matches
_SHRINKAGE = 3  # a class's offsets are averaged with this many zeros
_MIN_FRACTION = 0.05  # so that a class that was rare in training can still be named


def train_tracker(model: Model, examples: Sequence[Example]) -> None:
    """Set `meta["tracker"]`: how common, how loud and how wide each class is. Needs the model's follower."""
    classes = model.meta["classes"]
    settings: TrackerSettings = model.meta.setdefault("tracker", {})
    louder_q4: list[list[float]] = [[] for _ in classes]
    wider_q6: list[list[float]] = [[] for _ in classes]
    for example in examples:
        named = _labelled_passes(find_passes(model, example), example)
        levels_q4 = [exposure_q4(each.level_q4, each.wider_q6) for _, each in named]
        mean_q4 = np.mean(levels_q4 or [0])  # each recording has a gain of its own
        mean_q6 = np.mean([each.wider_q6 for _, each in named] or [0])
        for (name, each), level_q4 in zip(named, levels_q4, strict=True):
            louder_q4[classes.index(name)].append(level_q4 - mean_q4)
            wider_q6[classes.index(name)].append(each.wider_q6 - mean_q6)

    counts = np.array([sum(label.name == name for each in examples for label in each.labels) for name in classes])
    fractions = np.maximum(counts / max(counts.max(), 1), _MIN_FRACTION)
    settings["rarity_q4"] = [round(-16 * np.log(fraction)) for fraction in fractions]
    settings["louder_q4"] = [round(sum(some) / (len(some) + _SHRINKAGE)) for some in louder_q4]
    settings["wider_q6"] = [round(sum(some) / (len(some) + _SHRINKAGE)) for some in wider_q6]


def sightings(model: Model, example: Example) -> list[list[int]]:
    """The rows that `track` takes."""
    rows = []
    for node_id, levels_q4 in example.levels.items():
        heard = listen(model, levels_q4, naps=True)
        flags = heard.flags[heard.sightings[:, 0] // slice_ms(model.meta["signal"]) - 1]
        rows += np.column_stack(
            [np.full(len(flags), example.site.node_ids.index(node_id)), flags, heard.sightings]
        ).tolist()
    return sorted(rows, key=lambda row: row[2])


def find_passes(model: Model, example: Example) -> list[Pass]:
    deaf = [index for index, node_id in enumerate(example.site.node_ids) if node_id not in example.levels]
    return track(model, example.site.layout(), sightings(model, example), deaf)


def _labelled_passes(passes: list[Pass], example: Example) -> list[tuple[str, Pass]]:
    """Each pass that can only be one of the labels, with that label's class."""
    labels = sorted((label for label in example.labels if label.name in example.site.classes), key=lambda x: x.middle_s)
    middles_s = np.array([label.middle_s for label in labels])
    named = []
    for each in passes:
        first, last = np.searchsorted(middles_s, [each.time_ms / 1000 - _ISOLATED_S, each.time_ms / 1000 + _ISOLATED_S])
        if last - first == 1 and abs(middles_s[first] - each.time_ms / 1000) < _MATCH_S:
            named.append((labels[first].name, each))
    return named
