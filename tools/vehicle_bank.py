"""Tries the water classifier's HMM bank on vehicles, beside the class network that the nodes use.

    python -m tools.vehicle_bank FOLDER [FOLDER ...]

Each folder is from `tools.validation_scenes`. Both classifiers learn from its `train` scene, and name the same
sightings in the others. The bank's symbols are each slice's nearest of some typical spectral shapes.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import balanced_accuracy_score

from motewise.events.bank import bank_costs, store_bank, train_bank
from motewise.network import train_network
from motewise.recording import open_recording
from motewise.road.examples import Example
from motewise.road.follower_training import listen, train_follower
from motewise.road.follower_training.alignment import align
from motewise.spectrum import default_signal
from motewise_core.model import Model
from motewise_core.timing import slice_ms

SCENES = ("busy", "quiet", "noisy", "other", "level")
_DESIGNS = ((8, 3), (16, 3), (16, 5), (48, 3))  # shapes, states


class Passes(NamedTuple):
    shapes: np.ndarray  # each slice of each pass, end to end: band levels less their mean
    bounds: np.ndarray
    classes: np.ndarray
    costs_q4: np.ndarray  # the node's own


def _example(folder: Path) -> Example:
    """Band levels are kept beside the scene, since they take longer than all the rest."""
    recording, cache = open_recording(folder), folder.with_suffix(".npy")
    if not cache.exists():
        np.save(cache, np.stack(list(recording.all_levels(default_signal()).values())))
    levels = dict(zip(recording.node_ids, np.load(cache), strict=True))
    return Example(recording.site, recording.require_labels(), levels)


def _passes(model: Model, example: Example) -> Passes:
    """The sightings that match a labelled vehicle, each from one and a half widths before its peak to as far after."""
    step_ms = slice_ms(model.meta["signal"])
    pieces, classes, costs_q4 = [], [], []
    for track in align(example, model.meta["classes"], step_ms / 1000):
        for _, time_ms, _, width_ms, _, *costs in listen(model, track.levels_q4).sightings.tolist():
            peak, reach = time_ms / step_ms - 0.5, max(2, 1.5 * width_ms / step_ms)
            nearest = np.abs(track.times - peak).argmin()
            if abs(track.times[nearest] - peak) < 2 + 0.6 * track.widths[nearest]:
                pieces.append(track.levels_q4[max(0, round(peak - reach)) : round(peak + reach) + 1] / 16)
                classes.append(track.classes[nearest])
                costs_q4.append(costs)
    levels = np.concatenate(pieces)
    bounds = np.cumsum([0, *map(len, pieces)])
    return Passes(levels - levels.mean(axis=1, keepdims=True), bounds, np.array(classes), np.array(costs_q4))


def _bank_answers(train: Passes, tests: list[Passes], shapes: int, states: int) -> dict[str, list[np.ndarray]]:
    book = KMeans(shapes, n_init=1, random_state=0).fit(train.shapes[::2])
    model = Model("bank", {})
    store_bank(train_bank(book.predict(train.shapes), train.bounds, train.classes, states, shapes), model, "")
    learnt, *costs = (
        bank_costs(model, "", book.predict(passes.shapes), passes.bounds) / np.diff(passes.bounds)[:, None]
        for passes in (train, *tests)
    )
    weights = 1 / np.bincount(train.classes)[train.classes]
    network = train_network(learnt, train.classes, hidden=(8,), activation="sigmoid", weights=weights, epochs=100)
    return {
        "bank": [each.argmin(axis=1) for each in costs],
        "bank into network": [network.outputs(each).argmax(axis=1) for each in costs],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    scores = defaultdict(list)
    for folder in parser.parse_args().folders:
        example = _example(folder / "train")
        model = Model("road", {"signal": default_signal(), "classes": list(example.site.classes)})
        train_follower(model, [example])
        train, tests = _passes(model, example), [_passes(model, _example(folder / name)) for name in SCENES]
        answers = {"the nodes' network": [passes.costs_q4.argmin(axis=1) for passes in tests]}
        for shapes, states in _DESIGNS:
            for name, named in _bank_answers(train, tests, shapes, states).items():
                answers[f"{name}, {shapes} shapes, {states} states"] = named
        for name, named in answers.items():
            scores[name].append([balanced_accuracy_score(p.classes, n) for p, n in zip(tests, named, strict=True)])
    print(f"{'Mean recall of the classes':42}", *(f"{name:>6}" for name in (*SCENES, "mean")))
    for name, rows in scores.items():
        print(f"{name:42}", *(f"{score:6.3f}" for score in (*np.mean(rows, axis=0), np.mean(rows))))


if __name__ == "__main__":
    main()
