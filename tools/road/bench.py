"""The benchmark's scenes: rendered once, turned into band levels once, and scored by the benchmark's own scorer."""

import runpy
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from motewise._common.output import whole_file
from motewise.cluster import choose_methods
from motewise.recording import open_recording
from motewise.replay import replay_levels
from motewise.site import Site, make_site
from motewise.spectrum import default_signal
from motewise_core.model import Model
from tools.road.validation_scenes import SCENES, generate, render

TEST_SEEDS = {"train": 1, "busy": 2, "quiet": 3, "noisy": 4, "rush": 5, "other": 6, "level": 7, "empty": 8}
LAYOUTS = {
    "1-node": "--minutes 20 --nodes 1 --seed 11",
    "2-nodes": "--minutes 20 --nodes 2 --spacing-m 30 --seed 12",
    "8-nodes": "--minutes 10 --nodes 8 --most 8 --seed 13",
    "16-nodes": "--minutes 8 --nodes 16 --spacing-m 15 --most 8 --seed 14",
    "10-20-kmh": "--minutes 20 --per-hour 120 --speed-kmh 10 20 --seed 15",
    "90-130-kmh": "--minutes 12 --speed-kmh 90 130 --seed 16",
}
TEST_STREETS = {
    "open": "--minutes 30 --seed 21",
    "terrace": "--minutes 30 --fronts-m 18 --seed 22",
    "arterial": "--minutes 12 --per-hour 1400 --fronts-m 24 --seed 23",
    "backstreet": "--minutes 30 --per-hour 20 --kmh 30 --other-road 30 400 --snr-db 25 --seed 24",
    "shops": "--minutes 20 --per-hour 400 --kmh 30 --stopping 0.12 --fronts-m 18 --seed 25",
    "gale": "--minutes 30 --per-hour 60 --gusts-db -5 --seed 26",
    "night": "--minutes 60 --per-hour 5 --aircraft 10 --snr-db 28 --seed 27",
}
_TEST_OPTIONS = (
    {name: f"{SCENES[name]} --seed {seed}" for name, seed in TEST_SEEDS.items()}
    | LAYOUTS
    | TEST_STREETS
    | {"street-train": "--minutes 60 --fronts-m 22 --heavy-share 0.12 --seed 20"}
)


class Row(NamedTuple):
    """A figure and its targets. Lower is better, unless the goal is over the must."""

    name: str
    value: float
    must: float
    goal: float
    form: str = ".3f"

    def meets(self, target: float) -> bool:
        return self.value >= target if self.goal > self.must else self.value <= target


class Bench:
    """The scenes in `folder`: the test set if `fold` is None, and otherwise that fold's validation set."""

    def __init__(self, shared: Path, folder: Path, fold: int | None) -> None:
        self.shared, self._folder, self._fold = shared, folder, fold
        self.scorer = runpy.run_path(str(shared / "tools/score.py"))

    def scene(self, name: str) -> Path:
        path = self._folder / name
        if self._fold is not None:
            render(self.shared, self._folder, name, self._fold)
        elif not path.exists():
            clips = self.shared / "data/road" / ("train" if name.endswith("train") else "test")
            generate(self.shared, clips, path, _TEST_OPTIONS[name])
        return path

    def cached(self, name: str, compute: Callable[[], dict[Any, np.ndarray]]) -> dict[str, np.ndarray]:
        """Band levels, kept in the folder `levels`. Delete that after a change to the spectrum."""
        path = self._folder / "levels" / f"{name}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            arrays: dict[str, Any] = {str(key): rows for key, rows in compute().items()}
            with whole_file(path) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)
        with np.load(path) as stored:
            return dict(stored)

    def levels(self, name: str) -> dict[int, np.ndarray]:
        stored = self.cached(name, lambda: open_recording(self.scene(name)).all_levels(default_signal()))
        return {int(node_id): rows for node_id, rows in stored.items()}

    def site(self, name: str, node_ids: Sequence[int] = ()) -> Site:
        """With all its nodes, or only with these."""
        site = open_recording(self.scene(name)).site
        nodes = [{"id": node.id, "x_m": node.x_m, "y_m": node.y_m} for node in map(site.node, node_ids)]
        return make_site({"classes": site.classes, "zone_m": site.zone_m, "node": nodes}) if nodes else site

    def vehicles(self, name: str) -> list[dict[str, str]]:
        return self.scorer["read"](self.scene(name) / "vehicles.csv")

    def run(
        self, model: Model, name: str, policy: str = "thrifty", node_ids: Sequence[int] = (), **faults: Any
    ) -> dict[str, Any]:
        """The scorer's figures and the replay's own. `faults` are `replay_levels`' options."""
        print(f"{name}: {policy} {node_ids or ''} {faults or ''}", file=sys.stderr)
        site, vehicles, read = self.site(name, node_ids), self.vehicles(name), self.scorer["read"]
        result = replay_levels(model, site, self.levels(name), choose_methods(model, site, policy), **faults)
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch, "passes.csv")
            result.write_passes(table)
            figures = result.summary() | self.scorer["score_passes"](vehicles, read(table))
            if model.meta["classes"]:
                table = Path(scratch, "states.csv")
                result.write_states(table)
                figures |= self.scorer["score_states"](vehicles, read(table), figures["duration_s"])
        return figures | {
            "vehicles": len(vehicles),
            "heavy_vehicles": sum(vehicle["class"] == "heavy" for vehicle in vehicles),
            "marked": figures["unreliable_s"] / figures["duration_s"],
        }
