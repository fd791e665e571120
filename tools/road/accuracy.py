"""The road benchmark: the starter and trained models against every target.

    python -m tools.road.accuracy ../shared [--validation SET] [--only PART ...] [--plot PNG]

The parts are `streets` (untidy, with four nodes), `marking` (the same with one and two), `real` (roadside clips),
`tidy`, and `layouts` (only when asked for). All but `real` are semi-synthetic: real clips, placed on a simulated road
by the generators in SHARED/tools. Scenes and their band levels are kept in the user's cache folder.
Exits 1 if a must is missed.
"""

import argparse
import copy
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from motewise.recording import open_recording
from motewise.road.models import load_road_model
from motewise.road.training import train
from motewise.runtimes import cache_folder
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from tools.markdown import print_header
from tools.road.bench import LAYOUTS, TEST_SEEDS, Bench, Row
from tools.road.real_clips import measure_real
from tools.road.streets import measure_marking, measure_streets
from tools.road.validation_scenes import SETS

PARTS = ("streets", "marking", "real", "tidy")
LOSS = 0.2
LOSS_SEEDS = (0, 1, 2)


def measure_tidy(bench: Bench, model: Model, starter_model: Model) -> list[Row]:
    """Loss is the mean over three seeds, and death the mean over the four nodes."""
    busy, quiet, noisy, rush, other, level, empty = (bench.run(model, name) for name in list(TEST_SEEDS)[1:])
    starter = bench.run(starter_model, "busy")
    released = bench.run(load_road_model(bench.shared / "released/bd53a99/road.model"), "busy")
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
        Row("Pass F1 of the first release's model, busy", released["pass_f1"], 0.97, 0.98),
        Row("False passes in the hour of empty", empty["false_passes"], 4, 0, ".0f"),
        Row("Count error, busy: all", busy["count_error"], 0.05, 0.02, ".1%"),
        Row("Count error, busy: heavy", busy["heavy_count_error"], 0.25, 0.10, ".1%"),
        Row("Direction right, busy", busy["direction_accuracy"], 0.97, 0.995, ".1%"),
        Row("Speed error, busy: median", busy["speed_median_error"], 0.05, 0.02, ".1%"),
        Row("Speed error, busy: 90th percentile", busy["speed_p90_error"], 0.20, 0.06, ".1%"),
        Row("Heavy F1, busy", busy["heavy_f1"], 0.72, 0.85),
        Row("Live state accuracy, busy", busy["state_accuracy"], 0.76, 0.85),
        Row("Live state accuracy, busy, while occupied", busy["occupied_accuracy"], 0.57, 0.75),
        Row("Live state accuracy, noisy", noisy["state_accuracy"], 0.68, 0.80),
        Row("Radio frames against `always`'s uplink, busy", frames, 0.10, 0.05, ".1%"),
        Row("Modelled node mA, busy", busy["node_mean_ma"], 35, 24, ".1f"),
        Row("Modelled node mA, quiet", quiet["node_mean_ma"], 25, 12, ".1f"),
        Row("Pass F1 lost to 20% packet loss, busy", busy["pass_f1"] - float(np.mean(lossy)), 0.03, 0.01),
        Row("Pass F1 lost to a dead node, busy: mean", busy["pass_f1"] - float(np.mean(bereft)), 0.05, 0.02),
        Row("Pass F1 lost to a dead node, busy: worst", busy["pass_f1"] - min(bereft), 0.05, 0.02),
    ]


def print_table(title: str, rows: list[Row]) -> None:
    print_header(title, "Result", "Must", "Goal", "Meets")
    for row in rows:
        verdict = "goal" if row.meets(row.goal) else "must" if row.meets(row.must) else "NEITHER"
        must = f"{row.must:{row.form}}" if np.isfinite(row.must) else "none"
        print(f"| {row.name} | {row.value:{row.form}} | {must} | {row.goal:{row.form}} | {verdict} |", flush=True)


def print_layouts(bench: Bench, model: Model) -> None:
    """The same model on other layouts and speeds."""
    print_header("Street", "Vehicles", "Pass F1", "Direction right", "Median speed error", "Modelled node mA")
    for name in LAYOUTS:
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
    parser.add_argument("--validation", type=int, choices=range(SETS), help="use this set's twins of the scenes")
    parser.add_argument("--scenes", type=Path, help="where this set of scenes is kept")
    parser.add_argument("--only", nargs="+", choices=(*PARTS, "layouts"), default=PARTS, metavar="PART")
    parser.add_argument("--models", nargs="+", choices=("starter", "trained"), default=("starter", "trained"))
    parser.add_argument("--starter", default="starter", help="a model to try in the starter's place")
    parser.add_argument("--model", type=Path, help="a model already trained on this set's `train`")
    parser.add_argument("--street-model", type=Path, help="and one trained on its `street-train`")
    parser.add_argument("--plot", type=Path, help="also draw accuracy against charge")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not (args.shared / "tools/score.py").is_file():
        parser.error(f"{args.shared} has no tools/score.py")
    if "layouts" in args.only and args.validation is not None:
        parser.error("the layouts have no validation twins")

    kept = cache_folder() / "scenes" / ("test" if args.validation is None else f"fold{args.validation}")
    bench, starter = Bench(args.shared, args.scenes or kept, args.validation), load_road_model(args.starter)

    @cache
    def trained(name: str) -> Model:
        path = args.model if name == "train" else args.street_model
        return load_road_model(path) if path else train([open_recording(bench.scene(name))]).model

    tables: dict[str, list[Row]] = {}

    def report(title: str, rows: list[Row]) -> None:
        tables[title] = rows
        if not args.json:
            print_table(title, rows)

    on_streets = [
        each for part, each in (("streets", measure_streets), ("marking", measure_marking)) if part in args.only
    ]
    for name in args.models if on_streets else ():
        model = starter if name == "starter" else trained("street-train")
        report(f"Streets, {name}", [row for measure in on_streets for row in measure(bench, model)])
    if "real" in args.only:
        report("Real clips, starter", measure_real(bench, starter))
    if "tidy" in args.only:
        report("Tidy scenes, trained", measure_tidy(bench, trained("train"), starter))
    if "layouts" in args.only:
        print_layouts(bench, trained("train"))
    if args.json:
        print(json.dumps({title: {row.name: float(row.value) for row in rows} for title, rows in tables.items()}))
    if args.plot:
        plot(bench, trained("train"), args.plot)
    sys.exit(not all(row.meets(row.must) for rows in tables.values() for row in rows))


if __name__ == "__main__":
    main()
