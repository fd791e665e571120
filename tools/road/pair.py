"""The figures of one box with two microphones: `python -m tools.road.pair ../shared`.

It renders the benchmark's streets with one pair, once. It exits 1 if a must is missed, and names it on stderr.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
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
from motewise_core.pair.spectra import PAIR_COLUMNS
from tools.markdown import print_header, print_row
from tools.road.bench import TEST_STREETS, Bench
from tools.road.streets import MARKED, is_wrong

_PAIR_M = 0.3
_STREETS = TEST_STREETS | {"quiet": "--minutes 30 --per-hour 40 --seed 28"}
_ASKEW = {"askew-long": (15, 1.1), "askew-short": (-15, 0.9)}  # the bar's skew, and its length over the site's
_MIN_F1 = {"open": 0.95, "terrace": 0.94, "arterial": 0.85, "gale": 0.85} | dict.fromkeys(_ASKEW, 0.94)
_MAX_FALSE = {"night": 3}
_TIMED = ("open", "terrace", *_ASKEW)
_MIN_DIRECTION, _MAX_SPEED_ERROR, _MAX_V85_ERROR = 0.99, 0.07, 0.06
_MIN_REAL_F1 = {"roads": 0.90, "city": 0.70, "dense": 0.50}
_MAX_MA = {"open": 32, "quiet": 22}


def box(board: str = "esp32s3") -> Site:
    node = {"id": 1, "x_m": 0, "y_m": 6, "pair_m": _PAIR_M, "board": board}
    head = {"node": 1, "power": "battery"}
    return make_site({"classes": ["light", "heavy"], "zone_m": [-10, 10], "head": head, "node": [node]})


class PairBench(Bench):
    """With a `fold`, the streets are made from the training clips, and with other seeds."""

    def scene(self, name: str) -> Path:
        path, draw = self._folder / name, 0 if self._fold is None else 1 + self._fold
        if name in _ASKEW and not path.exists():
            skew_deg, scale = _ASKEW[name]
            road = Road(minutes=20, per_hour=300, skew_deg=skew_deg, seed=29 + draw)
            synthesise(path, street(1, pair_m=_PAIR_M * scale), road, flac=True)
        elif not path.exists():
            *options, seed = _STREETS[name].split()
            options += [str(int(seed) + 100 * draw), "--nodes", "1", "--pair-m", str(_PAIR_M)]
            script, draft = self.shared / "tools/make_street.py", path.with_name("." + name)
            clips = self.shared / "data/road" / ("train" if draw else "test")
            subprocess.run([sys.executable, script, clips, draft, *options], check=True, stdout=sys.stderr)
            draft.rename(path)
        return path

    def levels(self, name: str) -> dict[int, np.ndarray]:
        def rows() -> dict[int, np.ndarray]:
            return {1: np.concatenate(list(open_recording(self.scene(name)).rows(1, default_signal())))}

        return {1: self.cached(name, rows)["1"]}

    def site(self, name: str, node_ids: Any = ()) -> Site:
        return box()


class LevelsOnly(PairBench):
    """The same box and sound without the delays, as with one microphone."""

    def levels(self, name: str) -> dict[int, np.ndarray]:
        return {1: super().levels(name)[1][:, :-PAIR_COLUMNS]}


def _street_misses(name: str, run: dict[str, Any]) -> Iterator[str]:
    if run["pass_f1"] < _MIN_F1.get(name, 0):
        yield f"F1 on {name}"
    if run["false_passes"] > _MAX_FALSE.get(name, np.inf):
        yield f"false passes on {name}"
    if name in _TIMED and run["direction_accuracy"] < _MIN_DIRECTION:
        yield f"direction on {name}"
    if name in _TIMED and (run["speed_median_error"] > _MAX_SPEED_ERROR or abs(run["v85_error"]) > _MAX_V85_ERROR):
        yield f"speed on {name}"
    if is_wrong(run) and run["marked"] < MARKED:
        yield f"a wrong count on {name} is not marked"


def print_streets(bench: PairBench, baseline: LevelsOnly, model: Model) -> Iterator[str]:
    """Each of the three prints a table, and yields the musts that it misses."""
    counts = "Vehicles", "Counted", "False", "F1", "F1, one microphone"
    print_header("Street", *counts, "Direction right", "Median speed error", "V85 error", "Time marked")
    for name in [*TEST_STREETS, *_ASKEW]:
        run = bench.run(model, name)
        print_row(
            name,
            *(run[key] for key in ("vehicles", "passes", "false_passes")),
            *(f"{each['pass_f1']:.3f}" for each in (run, baseline.run(model, name))),
            *(f"{run.get(key, np.nan):.1%}" for key in ("direction_accuracy", "speed_median_error", "v85_error")),
            f"{run['marked']:.0%}",
        )
        yield from _street_misses(name, run)


def print_current(bench: PairBench, model: Model) -> Iterator[str]:
    print_header("Modelled mA of the whole counter", "300 vehicles an hour", "40 an hour")
    for board in ("esp32s3", "esp32"):
        means_ma = {
            name: replay_levels(model, box(board), bench.levels(name)).summary()["cluster_ma"] for name in _MAX_MA
        }
        print_row(f"`{board}`", *(f"{mean_ma:.1f}" for mean_ma in means_ma.values()))
        yield from (f"current of an {board} on {name}" for name in _MAX_MA if means_ma[name] > _MAX_MA[name])


def print_real(shared: Path, model_name: str, command: str) -> Iterator[str]:
    scorer: list[Any] = [shared / "tools/score_real.py", shared / "data/roadside", "--pair", "--model", model_name]
    groups = json.loads(subprocess.check_output([sys.executable, *scorer, "--motewise", command]))
    print_header("Real stereo clips", "Vehicles", "Found, with the right direction", "False", "F1")
    for name, min_f1 in _MIN_REAL_F1.items():
        group = groups[name]
        print_row(name, group["vehicles"], group["found"], group["false"], f"{group['f1']:.3f}")
        if group["f1"] < min_f1:
            yield f"F1 on the real clips of {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_street.py")
    parser.add_argument("--validation", action="store_true", help="use the training clips, and no real ones")
    parser.add_argument("--scenes", type=Path, help="where this set of scenes is kept")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--motewise", default="motewise", help="the command that the real clips are replayed by")
    args = parser.parse_args()
    kept = cache_folder() / "scenes" / ("pair-validation" if args.validation else "pair")
    scenes = args.shared, args.scenes or kept, 0 if args.validation else None
    bench, model = PairBench(*scenes), load_road_model(args.model)
    missed = [*print_streets(bench, LevelsOnly(*scenes), model), *print_current(bench, model)]
    if not args.validation:
        missed += print_real(args.shared, args.model, args.motewise)
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
