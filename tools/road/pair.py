"""The targets of one node with two microphones: `python -m tools.road.pair ../shared`.

It renders the benchmark's streets with one pair, once, and exits 1 if a must is missed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from motewise.recording import open_recording
from motewise.replay import replay_levels
from motewise.road.models import load_road_model
from motewise.runtimes import cache_folder
from motewise.site import Site, make_site
from motewise.spectrum import default_signal
from motewise.synth import Road, street, synthesise
from motewise_core.model import Model
from tools.road.accuracy import print_table
from tools.road.bench import TEST_STREETS, Bench, Row

_PAIR_M = 0.3
_STREETS = TEST_STREETS | {"quiet": "--minutes 30 --per-hour 40 --seed 28"}
_ASKEW = {"askew-long": (15, 1.1), "askew-short": (-15, 0.9)}  # the bar's skew, and its length over the site's
_F1_TARGETS = {"open": (0.95, 0.99), "terrace": (0.94, 0.98), "arterial": (0.85, 0.95), "gale": (0.85, 0.97)}
_REAL_TARGETS = {"roads": (0.90, 1.0), "city": (0.70, 0.85), "dense": (0.50, 0.70)}
_MA_TARGETS = {"open": ("300", 32, 20), "quiet": ("40", 22, 10)}


class PairBench(Bench):
    """With a `fold`, the streets are made from the training clips, and with other seeds."""

    board = "esp32"

    def scene(self, name: str) -> Path:
        path = self._folder / name
        if name in _ASKEW and not path.exists():
            skew_deg, scale = _ASKEW[name]
            road = Road(minutes=20, per_hour=300, skew_deg=skew_deg, seed=29 + (self._fold is not None))
            synthesise(path, street(1, pair_m=_PAIR_M * scale), road, flac=True)
        elif not path.exists():
            *options, seed = _STREETS[name].split()
            options += [str(int(seed) + 100 * (self._fold is not None)), "--nodes", "1", "--pair-m", str(_PAIR_M)]
            clips, draft = "test" if self._fold is None else "train", path.with_name("." + name)
            script, source = self.shared / "tools/make_street.py", self.shared / "data/road" / clips
            subprocess.run([sys.executable, script, source, draft, *options], check=True, stdout=sys.stderr)
            draft.rename(path)
        return path

    def levels(self, name: str) -> dict[int, np.ndarray]:
        def rows() -> dict[int, np.ndarray]:
            return {1: np.concatenate(list(open_recording(self.scene(name)).rows(1, default_signal())))}

        return {1: self.cached(name, rows)["1"]}

    def site(self, name: str, node_ids: Any = ()) -> Site:
        """A one-box on a battery."""
        node = {"id": 1, "x_m": 0, "y_m": 6, "pair_m": _PAIR_M, "board": self.board}
        head = {"node": 1, "power": "battery"}
        return make_site({"classes": ["light", "heavy"], "zone_m": [-10, 10], "head": head, "node": [node]})


def measure_streets(bench: PairBench, model: Model) -> list[Row]:
    runs = {name: bench.run(model, name) for name in [*_STREETS, *_ASKEW]}
    rows = [
        Row(f"F1, {name} ({runs[name]['passes']} for {runs[name]['vehicles']})", runs[name]["pass_f1"], *targets)
        for name, targets in (_F1_TARGETS | dict.fromkeys(_ASKEW, _F1_TARGETS["terrace"])).items()
    ]
    rows.append(Row("False passes, night", runs["night"]["false_passes"], 3, 0, ".0f"))
    for name in ("open", "terrace", *_ASKEW):
        rows.append(Row(f"Direction right, {name}", runs[name]["direction_accuracy"], 0.99, 0.999, ".1%"))
        rows.append(Row(f"Median speed error, {name}", runs[name]["speed_median_error"], 0.07, 0.03, ".1%"))
        rows.append(Row(f"V85 error, {name}", abs(runs[name]["v85_error"]), 0.06, 0.02, ".1%"))
    for name in TEST_STREETS:
        run = runs[name]
        is_wrong = abs(run["passes"] - run["vehicles"]) > max(run["vehicles"] / 10, 4)
        title = f"Time marked, {name} ({run['passes']} for {run['vehicles']})"
        rows.append(Row(title, run["marked"], 0.5 if is_wrong else np.inf, 1 if is_wrong else 0.02, ".0%"))
    return rows


def measure_current(bench: PairBench, model: Model) -> list[Row]:
    rows = []
    for bench.board in ("esp32s3", "esp32"):
        for name, (per_hour, must, goal) in _MA_TARGETS.items():
            mean_ma = replay_levels(model, bench.site(name), bench.levels(name)).summary()["cluster_ma"]
            rows.append(Row(f"Modelled mA, {bench.board}, {per_hour} an hour", mean_ma, must, goal, ".1f"))
    return rows


def measure_real(shared: Path, model_name: str, command: str) -> list[Row]:
    scorer: list[Any] = [shared / "tools/score_real.py", shared / "data/roadside", "--pair", "--model", model_name]
    groups = json.loads(subprocess.check_output([sys.executable, *scorer, "--motewise", command]))
    title = "Real clips, F1, {name} ({found} of {vehicles} found, {false} false)"
    return [Row(title.format(name=name, **groups[name]), groups[name]["f1"], *t) for name, t in _REAL_TARGETS.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_street.py")
    parser.add_argument("--validation", action="store_true", help="use the training clips, and no real ones")
    parser.add_argument("--scenes", type=Path, help="where this set of scenes is kept")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--motewise", default="motewise", help="the command that the real clips are replayed by")
    args = parser.parse_args()
    kept = cache_folder() / "scenes" / ("pair-validation" if args.validation else "pair")
    bench = PairBench(args.shared, args.scenes or kept, 0 if args.validation else None)
    model = load_road_model(args.model)
    rows = measure_streets(bench, model) + measure_current(bench, model)
    if not args.validation:
        rows += measure_real(args.shared, args.model, args.motewise)
    print_table("One pair", rows)
    sys.exit(not all(row.meets(row.must) for row in rows))


if __name__ == "__main__":
    main()
