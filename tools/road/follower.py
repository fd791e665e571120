"""How well one node alone follows passes, on scenes from make_scene.py or `motewise synth`. Semi-synthetic.

    python -m tools.road.follower MODEL SCENE... [--awake]

Each node runs with no head. A sighting matches a vehicle if it is within the pass's width, or 0.5 s, of the
moment when the sound of the closest approach arrived. Prints Markdown tables.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from motewise.recording import open_recording
from motewise.road.follower_training import listen
from motewise.road.models import load_road_model
from motewise.site import Node
from motewise_core.model import Model
from tools.markdown import print_header, print_row

LANE_M = 1.75
SOUND_M_S = 343.0
SETTLE_MS, AWAKE_MA, ASLEEP_MA = 256, 31.2, 2.0
ODDS_EDGES = (-2, -1, 0, 1, 2, 4, 8)


def closest_approaches(scene: Path, zone_m: tuple[float, float], node: Node) -> tuple[np.ndarray, np.ndarray]:
    """Each vehicle's time and width at `node`, in seconds."""
    with (scene / "vehicles.csv").open(newline="") as file:
        rows = [[row[name] for name in ("enter_s", "direction", "speed_kmh")] for row in csv.DictReader(file)]
    enter_s, direction, speed_kmh = np.array(rows, float).reshape(-1, 3).T
    along_m = np.where(direction > 0, node.x_m - zone_m[0], zone_m[1] - node.x_m)
    away_m = np.abs(node.y_m + direction * LANE_M)
    return enter_s + 3.6 * along_m / speed_kmh + away_m / SOUND_M_S, 3.6 * away_m / speed_kmh


def measure(model: Model, scene: Path, naps: bool) -> tuple[dict[str, str], np.ndarray, np.ndarray]:
    """The scene's figures, and each sighting's odds in nats and whether it was a vehicle."""
    recording = open_recording(scene)
    found, passes, asleep_ms = [], 0, 0
    for node_id, levels_q4 in recording.all_levels(model.meta["signal"]).items():
        heard = listen(model, levels_q4, naps)
        asleep_ms += (heard.naps[:, 1] - SETTLE_MS).sum()
        sent_s, times_s, odds, widths_s = (heard.sightings[:, :4] / [1000, 1000, 16, 1000]).T
        true_s, true_widths_s = closest_approaches(scene, recording.site.zone_m, recording.site.node(node_id))
        apart_s = np.abs(times_s[:, None] - true_s)
        near = apart_s < np.maximum(true_widths_s, 0.5)
        truth = np.full((2, len(odds)), np.nan)
        for row, column in zip(*linear_sum_assignment(np.where(near, apart_s, 1e6)), strict=True):
            if near[row, column]:
                truth[:, row] = true_s[column], true_widths_s[column]
        found.append([odds, np.abs(times_s - truth[0]), np.abs(widths_s / truth[1] - 1), sent_s - truth[0]])
        passes += len(true_s)
    odds, errors_s, width_errors, delays_s = np.concatenate(found, axis=1)
    real, likely = ~np.isnan(errors_s), odds > 0
    node_s = recording.duration_s * len(found)
    figures = {"Scene": scene.name}
    of_passes = {
        "Passes sighted": lambda: f"{real.sum() / passes:.1%}",
        "F1 at even odds": lambda: f"{2 * (real & likely).sum() / (passes + likely.sum()):.3f}",
        "Time error, ms": lambda: "{:.0f} / {:.0f}".format(*1000 * np.percentile(errors_s[real], [50, 90])),
        "Width error": lambda: f"{np.median(width_errors[real]):.0%}",
        "Sent after, s": lambda: "{:.2f} / {:.2f}".format(*np.percentile(delays_s[real], [50, 90])),
    }
    figures |= {name: figure() if real.any() else "" for name, figure in of_passes.items()}
    figures["False sightings an hour"] = f"{3600 * (~real).sum() / node_s:.0f}"
    figures["mA without radio"] = f"{AWAKE_MA - (AWAKE_MA - ASLEEP_MA) * asleep_ms / 1000 / node_s:.1f}"
    return figures, odds, real


def print_table(rows: list[dict[str, str]]) -> None:
    print_header(*rows[0])
    for row in rows:
        print_row(*row.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a model file, or starter")
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--awake", action="store_true", help="never nap")
    args = parser.parse_args()
    model = load_road_model(args.model)
    figures, some_odds, some_real = zip(*(measure(model, scene, not args.awake) for scene in args.scenes), strict=True)
    print_table(list(figures))
    odds, real = np.concatenate(some_odds), np.concatenate(some_real)
    rows = []
    for low, high in zip(ODDS_EDGES, ODDS_EDGES[1:], strict=False):
        if (band := (odds >= low) & (odds < high)).any():
            claimed = np.mean(1 / (1 + np.exp(-odds[band])))
            cells = (f"{low} to {high}", str(band.sum()), f"{claimed:.1%}", f"{real[band].mean():.1%}")
            rows.append(dict(zip(("Odds, nats", "Sightings", "Claimed", "Were vehicles"), cells, strict=True)))
    if rows:
        print_table(rows)


if __name__ == "__main__":
    main()
