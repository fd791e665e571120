"""Compare every registered zone fuser on the road scenes. Semi-synthetic.

    python -m tools.papers.zone_fusers SCENES [--model MODEL] [SCENE ...]

SCENES holds a folder per scene from `make_scene.py`; `train` trains the model unless one is given. A scene's
band levels are kept beside it as NAME.npy. Cells are live state accuracy (and while the zone is occupied).
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from motewise.cluster import choose_methods
from motewise.recording import open_recording
from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.scores import score
from motewise.road.models import load_road_model
from motewise.road.training import fit
from motewise.spectrum import default_signal
from motewise_core.model import Model
from motewise_core.zone.fusion import FUSERS
from tools.markdown import print_header, print_row

SCENES = ("busy", "quiet", "noisy", "other", "level")
FAULTS = ("stuck", "hearing only noise")


def load_scene(folder: Path) -> Example:
    recording = open_recording(folder)
    cache = folder.with_suffix(".npy")
    if not cache.exists():
        np.save(cache, np.stack(list(recording.all_levels(default_signal()).values())))
    return Example(
        recording.site, recording.require_labels(), dict(zip(recording.node_ids, np.load(cache), strict=True))
    )


def with_fault(scene: Example, node_id: int, fault: str) -> Example:
    """One node "hearing only noise": its own quietest moments. Or "stuck": its loudest four seconds, over and over."""
    rows = scene.levels[node_id]
    loudness = rows.sum(axis=1)
    if fault == "stuck":
        loudest = max(16, int(loudness.argmax()))
        kept = rows[loudest - 16 : loudest + 16]
    else:
        kept = rows[loudness <= np.quantile(loudness, 0.2)]
    return replace(scene, levels=scene.levels | {node_id: np.resize(kept, rows.shape)})


def cell(model: Model, scene: Example, policy: str, fusion: str, **faults: Any) -> str:
    methods = choose_methods(model, scene.site, policy, fusion)
    figures = score(replay_levels(model, scene.site, scene.levels, methods, **faults), scene.labels)
    return f"{figures['state_accuracy']:.3f} ({figures.get('occupied_accuracy', float('nan')):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenes", nargs="*", default=SCENES)
    parser.add_argument("--model")
    args = parser.parse_intermixed_args()
    model = load_road_model(args.model) if args.model else fit([load_scene(args.folder / "train")])[0]
    scenes = {name: load_scene(args.folder / name) for name in args.scenes}
    name, scene = next(iter(scenes.items()))
    second = list(scene.levels)[:2][-1]
    cases: list[tuple[str, Example, str, dict[str, Any]]] = [
        *((title, example, "always", {}) for title, example in scenes.items()),
        (f"{name}, policy `paper`", scene, "paper", {}),
        (f"{name}, 20% packet loss", scene, "always", {"loss": 0.2}),
        (f"{name}, node {second} dead", scene, "always", {"fail_s": {second: 0.0}}),
        *((f"{name}, node {second} {fault}", with_fault(scene, second, fault), "always", {}) for fault in FAULTS),
    ]
    print_header("Scene", *(f"`{fusion}`" for fusion in FUSERS))
    for title, example, policy, faults in cases:
        print_row(title, *(cell(model, example, policy, fusion, **faults) for fusion in FUSERS))


if __name__ == "__main__":
    main()
