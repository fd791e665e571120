"""Refit the tracker's constants on the validation streets, and rewrite motewise_core/tracker/constants.py.

    python -m tools.road.refit ../shared [--rounds 40]

Run it after any change to the starter model or the follower. It hears no test clip.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from motewise.recording import open_recording
from motewise.recording.examples import Example
from motewise.road.models import load_road_model
from motewise.road.tracker_training import sightings
from motewise.road.training import fit
from motewise.runtimes import cache_folder
from motewise.site import make_site
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from tools.road.bench import Bench
from tools.road.constant_search import Case, descend, describe, save, search
from tools.road.pretraining.clips import load_templates
from tools.road.pretraining.simulation import StreetSimulator
from tools.road.validation_scenes import FOLDS, SETS, STREETS

_UNTIDY = [name for name in STREETS if not name.endswith("train")]
_TIDY = ("busy", "quiet", "noisy", "rush", "other", "empty", "slow", "fast")
# For each fold, the smaller sites that also hear its streets.
_FEWER_NODES = (((2,), (1, 2)), ((3,), (1, 2, 4)), ((2, 3),))
_FEWER_WEIGHT = 0.25
_CLIPS, _CLIP_SEED = 2000, 2  # the starter learnt from another seed
# The second is for clips with no traffic. It holds their false passes under the target of 15 an hour.
_CLIP_WEIGHTS = 0.016, 0.12


def _case(bench: Bench, title: str, model: Model, name: str, node_ids: tuple[int, ...] = ()) -> Case:
    site, levels = bench.site(name, node_ids), bench.levels(name)
    rows = sightings(model, Example(site, [], {node_id: levels[node_id] for node_id in site.node_ids}))
    vehicles = []
    for row in bench.vehicles(name):
        direction, speed_kmh = int(row["direction"]), float(row["speed_kmh"])
        time_s = float(row.get("time_s") or (float(row["enter_s"]) + float(row["leave_s"])) / 2)
        if len(node_ids) == 1:  # a lone node gives the time at its own place
            time_s += direction * (site.nodes[0].x_m - sum(site.zone_m) / 2) * 3.6 / speed_kmh
        vehicles.append((time_s, direction, speed_kmh, row["class"]))
    meta = {key: model.meta[key] for key in ("classes", "tracker")}
    weight = _FEWER_WEIGHT if node_ids else 1
    return Case(f"{name}, {title}, {len(site.nodes)} nodes", weight, meta, site.layout(), rows, sorted(vehicles))


def clip_cases(road: Path, model: Model) -> Iterator[Case]:
    """One microphone's first minute, from the starter's simulator: the streets have few sounds but vehicles."""
    signal, meta = model.meta["signal"], {key: model.meta[key] for key in ("classes", "tracker")}
    simulator = StreetSimulator(load_templates(road, None), signal, np.random.default_rng(_CLIP_SEED))
    site = make_site({"classes": meta["classes"], "zone_m": [-10, 10], "node": [{"id": 1, "x_m": 0, "y_m": 6}]})
    for _ in range(_CLIPS):
        street = simulator.street()
        rows = sightings(model, Example(site, [], {1: street.levels_q4}))
        vehicles = sorted(
            ((time + 0.5) * slice_ms(signal) / 1000, 1, 1.0, meta["classes"][number])  # one node gives no velocity
            for time, number in zip(street.near.times.tolist(), street.near.classes, strict=True)
            if 0 <= time < len(street.levels_q4)
        )
        name = f"clips, {'with' if vehicles else 'no'} traffic, 1 nodes"
        yield Case(name, _CLIP_WEIGHTS[not vehicles], meta, site.layout(), rows, vehicles, is_clip=True)


def trained_on(bench: Bench, name: str) -> Model:
    return fit([Example(bench.site(name), open_recording(bench.scene(name)).require_labels(), bench.levels(name))])[0]


def cases(benches: list[Bench], starter: Model, on_street: Model, on_tidy: Model) -> Iterator[Case]:
    """The trained models are the first bench's."""
    for number, bench in enumerate(benches):
        for node_ids in ((), *_FEWER_NODES[number % FOLDS]) if number < 2 * FOLDS else ((),):
            yield from (_case(bench, "starter", starter, name, node_ids) for name in _UNTIDY)
    yield from (_case(benches[0], "trained", on_street, name) for name in _UNTIDY)
    yield from (_case(benches[0], "trained", on_tidy, name) for name in _TIDY)
    released = load_road_model(benches[0].shared / "released/bd53a99/road.model")
    yield from (_case(benches[0], "released", released, name) for name in ("busy", "rush", "slow"))
    for name, node_id in product(("empty", "quiet"), (1, 2, 3, 4)):
        yield _case(benches[0], "starter", starter, name, (node_id,))
    yield from clip_cases(benches[0].shared / "data/road", starter)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_street.py")
    parser.add_argument("--scenes", type=Path, default=cache_folder() / "scenes", help="where fold0, ... are kept")
    parser.add_argument("--rounds", type=int, default=40)
    args = parser.parse_args()
    benches = [Bench(args.shared, args.scenes / f"fold{fold}", fold) for fold in range(SETS)]
    models = (trained_on(benches[0], name) for name in ("street-train", "train"))
    chosen = list(cases(benches, load_road_model("starter"), *models))
    for done in search(chosen, args.rounds):
        print(f"round {done} of {args.rounds}", file=sys.stderr)
    for name in descend(chosen):
        print(f"{name} is done", file=sys.stderr)
    save()
    print(describe(chosen))


if __name__ == "__main__":
    main()
