"""Real roadside clips, each as a site with one node. Gives the figures of the benchmark's score_real.py, sooner."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from motewise.replay import replay_levels
from motewise.replay.results import Pass
from motewise.replay.scores import MATCH_S
from motewise.site import make_site
from motewise.spectrum import band_levels, default_signal
from motewise_core.features.timing import slice_samples
from motewise_core.model import Model
from tools.road.bench import Bench, Row

_F1_TARGETS = {"lone": (0.94, 1.0), "roads": (0.85, 0.95), "city": (0.60, 0.80), "dense": (0.40, 0.60)}
_EDGE_S = 1.0  # a label this close to an end of its clip need not be found


def _levels(path: Path) -> np.ndarray:
    """Of the first channel."""
    words = soundfile.read(path, dtype="int32", always_2d=True)[0][:, 0]
    return band_levels(words[: len(words) - len(words) % slice_samples(default_signal())].copy(), default_signal())


def _tally(labels: list[dict[str, str]], passes: list[Pass], length_s: float) -> Counter[str]:
    times_s = np.array([float(label["time_s"]) for label in labels])
    needed = (times_s >= _EDGE_S) & (times_s <= length_s - _EDGE_S)
    apart_s = np.abs(np.subtract.outer(times_s, [each.time_s for each in passes]))
    close = apart_s <= MATCH_S
    rows, columns = linear_sum_assignment(np.where(close, apart_s + 5 * ~needed[:, None], 1e6))
    pairs = [(row, column) for row, column in zip(rows, columns, strict=True) if close[row, column]]
    cars = [passes[column].class_name for row, column in pairs if labels[row]["kind"] == "car"]
    found = sum(int(needed[row]) for row, _ in pairs)
    false = len(passes) - len(pairs)
    return Counter(vehicles=int(needed.sum()), found=found, false=false, cars=len(cars), light=cars.count("light"))


def measure_real(bench: Bench, model: Model) -> list[Row]:
    folder, read = bench.shared / "data/roadside", bench.scorer["read"]
    files = [clip["file"] for clip in read(folder / "clips.csv")]
    levels = bench.cached("real-clips", lambda: {index: _levels(folder / file) for index, file in enumerate(files)})
    site = make_site({"classes": ["light", "heavy"], "zone_m": [-10, 10], "node": [{"id": 1, "x_m": 0, "y_m": 6}]})
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for index, file in enumerate(files):
        labels = (folder / file).with_suffix(".csv")
        passes = replay_levels(model, site, {1: levels[str(index)]}).passes
        tally = _tally(read(labels) if labels.exists() else [], passes, soundfile.info(folder / file).duration)
        groups[file.partition("/")[0]].update(tally)
    rows = []
    for name, targets in _F1_TARGETS.items():
        vehicles, found, false = (groups[name][key] for key in ("vehicles", "found", "false"))
        title = f"Real clips, F1, {name} ({found} of {vehicles} found, {false} false)"
        rows.append(Row(title, round(2 * found / (vehicles + found + false), 3), *targets))
    cars, light = (sum(group[key] for group in groups.values()) for key in ("cars", "light"))
    return [
        *rows,
        Row("Real clips, false passes in none", groups["none"]["false"], 5, 0, ".0f"),
        Row("Real clips, false passes in surf", groups["surf"]["false"], np.inf, 0, ".0f"),
        Row("Real clips, cars called light", light / max(cars, 1), 0.85, 0.97, ".0%"),
    ]
