"""The road benchmark: one model, trained on `train` alone, against every target. Semi-synthetic.

    python -m tools.road.accuracy ../shared [--validation FOLD] [--plot docs/img/accuracy-charge.png] [--streets]

Real clips are placed on a simulated road by make_scene.py and the results scored by score.py, both from
SHARED/tools. Scenes are rendered once, into the user's cache folder. Exits 1 if a must is missed.
"""

import argparse
import copy
import json
import runpy
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from motewise.cluster import choose_methods
from motewise.modelfile import load_model
from motewise.recording import open_recording
from motewise.replay import replay_levels
from motewise.road.models import load_road_model
from motewise.road.training import train
from motewise.runtimes import cache_folder
from motewise.spectrum import default_signal
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from tools.road.validation_scenes import FOLDS, SCENES

TEST_SEEDS = {"train": 1, "busy": 2, "quiet": 3, "noisy": 4, "rush": 5, "other": 6, "level": 7, "empty": 8}
STREETS = {
    "1-node": "--minutes 20 --nodes 1 --seed 11",
    "2-nodes": "--minutes 20 --nodes 2 --spacing-m 30 --seed 12",
    "8-nodes": "--minutes 10 --nodes 8 --most 8 --seed 13",
    "16-nodes": "--minutes 8 --nodes 16 --spacing-m 15 --most 8 --seed 14",
    "10-20-kmh": "--minutes 20 --per-hour 120 --speed-kmh 10 20 --seed 15",
    "90-130-kmh": "--minutes 12 --speed-kmh 90 130 --seed 16",
}
LOSS = 0.2
LOSS_SEEDS = (0, 1, 2)


class Row(NamedTuple):
    name: str
    value: float
    must: float
    goal: float
    form: str = ".3f"

    def meets(self, target: float) -> bool:
        return self.value >= target if self.goal > self.must else self.value <= target


class Bench:
    """Renders, replays and scores scenes, each at most once."""

    def __init__(self, shared: Path, folder: Path, fold: int | None) -> None:
        self._shared, self._folder, self._fold = shared, folder, fold
        self._scorer = runpy.run_path(str(shared / "tools/score.py"))
        self._levels = cache(lambda name: open_recording(self.scene(name)).all_levels(default_signal()))

    def scene(self, name: str) -> Path:
        path = self._folder / name
        if not path.exists():
            if self._fold is None:
                draft = path.with_name("." + name)
                clips = self._shared / "data/road" / ("train" if name == "train" else "test")
                options = (STREETS.get(name) or f"{SCENES[name]} --seed {TEST_SEEDS[name]}").split()
                _python(self._shared / "tools/make_scene.py", clips, draft, *options)
                draft.rename(path)
            else:
                _python("-m", "tools.road.validation_scenes", self._shared, self._folder, name, f"--fold={self._fold}")
        return path

    def run(self, model: Model, name: str, policy: str = "thrifty", **faults: Any) -> dict[str, Any]:
        """The scorer's figures and the replay's own. `faults` are `replay_levels`' options."""
        print(f"{name}: {policy} {faults or ''}", file=sys.stderr)
        scene = self.scene(name)
        site = open_recording(scene).site
        methods = choose_methods(model, site, policy)
        result = replay_levels(model, site, self._levels(name), methods, **faults)
        read = self._scorer["read"]
        vehicles = read(scene / "vehicles.csv")
        with tempfile.TemporaryDirectory() as scratch:
            table = Path(scratch, "table.csv")
            result.write_passes(table)
            figures = result.summary() | self._scorer["score_passes"](vehicles, read(table))
            if model.meta["classes"]:
                result.write_states(table)
                figures |= self._scorer["score_states"](vehicles, read(table), figures["duration_s"])
        return figures | {"vehicles": len(vehicles)}


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=sys.stderr)


def measure(bench: Bench, model: Model) -> list[Row]:
    """The targets' table. Loss is the mean over three seeds, and death the mean over the four nodes."""
    busy, quiet, noisy, rush, other, level, empty = (bench.run(model, name) for name in list(TEST_SEEDS)[1:])
    starter = bench.run(load_road_model("starter"), "busy")
    always = bench.run(model, "busy", "always")
    lossy = [bench.run(model, "busy", loss=LOSS, seed=seed)["pass_f1"] for seed in LOSS_SEEDS]
    # Dying after a minute, a node has joined the cluster, and is missing for nearly the whole scene.
    bereft = [bench.run(model, "busy", fail_s={node["id"]: 60})["pass_f1"] for node in busy["nodes"]]
    frames = (busy["frames_up"] + busy["frames_down"]) / always["frames_up"]
    return [
        Row("Pass F1, busy", busy["pass_f1"], 0.94, 0.98),
        Row("Pass F1, quiet", quiet["pass_f1"], 0.90, 0.98),
        Row("Pass F1, noisy", noisy["pass_f1"], 0.85, 0.95),
        Row("Pass F1, rush", rush["pass_f1"], 0.78, 0.92),
        Row("Pass F1, other", other["pass_f1"], 0.88, 0.97),
        Row("Pass F1 of the starter model, busy", starter["pass_f1"], 0.85, 0.95),
        Row("False passes in the hour of empty", empty["false_passes"], 4, 0, ".0f"),
        Row("Count error, busy: all", busy["count_error"], 0.05, 0.02, ".1%"),
        Row("Count error, busy: heavy", busy["heavy_count_error"], 0.25, 0.10, ".1%"),
        Row("Direction right, busy", busy["direction_accuracy"], 0.97, 0.995, ".1%"),
        Row("Speed error, busy: median", busy["speed_median_error"], 0.05, 0.02, ".1%"),
        Row("Speed error, busy: 90th percentile", busy["speed_p90_error"], 0.20, 0.06, ".1%"),
        Row("Class, balanced accuracy, busy", busy["class_balanced_accuracy"], 0.85, 0.94),
        Row("Class, balanced accuracy, other", other["class_balanced_accuracy"], 0.78, 0.90),
        Row("Class, balanced accuracy, level", level["class_balanced_accuracy"], 0.72, 0.88),
        Row("Live state accuracy, busy", busy["state_accuracy"], 0.76, 0.85),
        Row("Live state accuracy, busy, while occupied", busy["occupied_accuracy"], 0.57, 0.75),
        Row("Live state accuracy, noisy", noisy["state_accuracy"], 0.68, 0.80),
        Row("Radio frames against `always`'s uplink, busy", frames, 0.15, 0.05, ".1%"),
        Row("Modelled node mA, busy", busy["node_mean_ma"], 35, 24, ".1f"),
        Row("Modelled node mA, quiet", quiet["node_mean_ma"], 25, 12, ".1f"),
        Row("Pass F1 lost to 20% packet loss, busy", busy["pass_f1"] - float(np.mean(lossy)), 0.03, 0.01),
        Row("Pass F1 lost to a dead node, busy: mean", busy["pass_f1"] - float(np.mean(bereft)), 0.05, 0.02),
        Row("Pass F1 lost to a dead node, busy: worst", busy["pass_f1"] - min(bereft), 0.05, 0.02),
    ]


def print_table(rows: list[Row]) -> None:
    print("| Figure | Result | Must | Goal | Meets |\n|---|---|---|---|---|")
    for row in rows:
        verdict = "goal" if row.meets(row.goal) else "must" if row.meets(row.must) else "NEITHER"
        print(f"| {row.name} | {row.value:{row.form}} | {row.must:{row.form}} | {row.goal:{row.form}} | {verdict} |")


def print_streets(bench: Bench, model: Model) -> None:
    """The same model on other layouts and speeds."""
    print(
        "| Street | Vehicles | Pass F1 | Direction right | Median speed error | Modelled node mA |\n" + "|---" * 6 + "|"
    )
    for name in STREETS:
        figures = bench.run(model, name)
        timing = f"{figures['direction_accuracy']:.1%} | {figures['speed_median_error']:.1%}"
        timing = timing if len(figures["nodes"]) > 1 else "not given | not given"
        print(
            f"| {name} | {figures['vehicles']} | {figures['pass_f1']:.3f} | {timing} | {figures['node_mean_ma']:.1f} |"
        )


def plot(bench: Bench, model: Model, path: Path) -> None:
    """Accuracy against charge, for each policy and for `thrifty` with shorter naps."""
    from matplotlib.figure import Figure

    choices = [("always", model, "always", "s"), ("paper", model, "paper", "D")]
    for slices, marker in ((0, "o"), (4, "^"), (6, "v")):
        wakeful = copy.deepcopy(model)
        wakeful.meta["follower"]["longest_nap"] = slices
        naps = f"naps up to {slices * slice_ms(model.meta['signal'])} ms" if slices else "no naps"
        choices.append((f"thrifty, {naps}", wakeful, "thrifty", marker))
    choices.append(("thrifty (default)", model, "thrifty", "*"))
    measures = {"pass_f1": "Pass F1", "occupied_accuracy": "Live state accuracy while occupied"}
    figure = Figure(figsize=(8, 6), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    for column, name in zip(grid.T, ("busy", "quiet"), strict=True):
        column[0].set_title(name)
        column[1].set_xlabel("Modelled mean node current (mA)")
        for label, variant, policy, marker in choices:
            figures = bench.run(variant, name, policy)
            for axes, key in zip(column, measures, strict=True):
                size = 200 if marker == "*" else 40
                axes.scatter(figures["node_mean_ma"], figures[key], size, marker=marker, label=label)
    for row, title in zip(grid, measures.values(), strict=True):
        row[0].set(ylabel=title, xlim=(0, None))
        for axes in row:
            axes.grid(alpha=0.3)
    figure.suptitle("Accuracy against charge (semi-synthetic scenes)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_scene.py")
    parser.add_argument("--validation", type=int, choices=range(FOLDS), help="use this fold's twins of the scenes")
    parser.add_argument("--scenes", type=Path, help="where this set of scenes is kept")
    parser.add_argument("--model", type=Path, help="a model already trained on this set's `train`")
    parser.add_argument("--plot", type=Path, help="also draw accuracy against charge")
    parser.add_argument("--streets", action="store_true", help="instead try 1 to 16 nodes and 10 to 130 km/h")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not (args.shared / "tools/score.py").is_file():
        parser.error(f"{args.shared} has no tools/score.py")
    if args.streets and args.validation is not None:
        parser.error("--streets has no validation twins")

    kept = cache_folder() / "scenes" / ("test" if args.validation is None else f"fold{args.validation}")
    bench = Bench(args.shared, args.scenes or kept, args.validation)
    model = load_model(args.model, "road") if args.model else train([open_recording(bench.scene("train"))]).model
    if args.streets:
        print_streets(bench, model)
        return
    rows = measure(bench, model)
    if args.json:
        print(json.dumps({row.name: round(float(row.value), 4) for row in rows}))
    else:
        print_table(rows)
    if args.plot:
        plot(bench, model, args.plot)
    sys.exit(not all(row.meets(row.must) for row in rows))


if __name__ == "__main__":
    main()
