"""The tracker's settings in a road model: initial values, which the head adapts to the traffic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from motewise.recording.examples import Example
from motewise.road.follower_training import listen
from motewise.road.follower_training.fitting import starter_classes
from motewise.road.starter import starter_model
from motewise.road.tracking import track
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from motewise_core.tracker import Pass
from motewise_core.tracker.classifier import exposure_q4

if TYPE_CHECKING:
    from motewise_core.tracker.classifier import TrackerSettings

_MATCH_S = 1.5
_ISOLATED_S = 3.0  # a label this far from the next is surely the pass that it matches
_SHRINKAGE = 1  # a class's offsets are averaged with this many zeros
_STARTER_VEHICLES = 10  # or with so many of the starter's, if the classes are its own
_MIN_FRACTION = 0.05  # so that a class that was rare in training can still be named


def train_tracker(model: Model, examples: Sequence[Example]) -> None:
    """Set `meta["tracker"]`: how common, how loud and how wide each class is. Needs the model's follower."""
    classes = model.meta["classes"]
    settings: TrackerSettings = model.meta.setdefault("tracker", {})
    louder_q4: list[list[float]] = [[] for _ in classes]
    wider_q6: list[list[float]] = [[] for _ in classes]
    for example in examples:
        named = _labelled_passes(find_passes(model, example), example)
        levels_q4 = _levels_q4(named, classes)
        mean_q6 = np.mean([each.wider_q6 for _, each in named] or [0])
        for (name, each), level_q4 in zip(named, levels_q4, strict=True):
            louder_q4[classes.index(name)].append(level_q4)
            wider_q6[classes.index(name)].append(each.wider_q6 - mean_q6)

    counts = np.array([sum(label.name == name for each in examples for label in each.labels) for name in classes])
    fractions = np.maximum(counts / max(counts.max(), 1), _MIN_FRACTION)
    settings["rarity_q4"] = [round(-16 * np.log(fraction)) for fraction in fractions]
    starter = starter_model()
    places, known = starter_classes(starter, classes), starter.meta["tracker"]
    settings["louder_q4"] = _offsets(louder_q4, [known["louder_q4"][place] for place in places])
    settings["wider_q6"] = _offsets(wider_q6, [known["wider_q6"][place] for place in places])


def _levels_q4(named: list[tuple[str, Pass]], classes: list[str]) -> np.ndarray:
    """Each pass's exposure at the usual speed, over the recording's mean, as each has a gain of its own."""
    if not named:
        return np.zeros(0)
    levels_q4 = np.array([exposure_q4(each.level_q4, each.wider_q6) for _, each in named], float)
    speeds_dkmh = np.array([each.speed_dkmh for _, each in named])
    if speeds_dkmh.all():
        faster = np.log(speeds_dkmh / np.median(speeds_dkmh))
        is_class = [[name == each for each in classes] for name, _ in named]
        levels_q4 -= faster * np.linalg.lstsq(np.column_stack([faster, is_class]), levels_q4, rcond=None)[0][0]
    return levels_q4 - levels_q4.mean()


def _offsets(samples: list[list[float]], known: list[int]) -> list[int]:
    """Each class's mean, drawn towards the starter's if that is `known`, and else towards that of all."""
    counts, sums = np.array([(len(some), sum(some)) for some in samples]).T
    weight = _STARTER_VEHICLES if known else _SHRINKAGE
    prior = np.subtract(known, np.average(known, weights=counts + 1)) if known else 0
    return [round(each) for each in (sums + weight * prior) / (counts + weight)]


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
