"""A head on a battery against a live one: modelled current, and what it costs in accuracy.

    python -m tools.road.battery ../shared [--validation FOLD] [--scenes FOLDER] [--model MODEL]

The scenes are the semi-synthetic `busy` and `quiet`, with four nodes. Every sleep timer is 1% out, and each figure is
the mean over seeds that choose the signs. Exits 1 if a must is missed.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from motewise.check.batteries import expected_ma
from motewise.road.models import load_road_model
from motewise.runtimes import cache_folder
from motewise.site import Site, make_site
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.road.accuracy import print_table
from tools.road.bench import Bench, Row
from tools.road.validation_scenes import FOLDS

SEEDS = (0, 1, 2)
FIGURES = ("pass_f1", "speed_median_error", "head_mean_ma", "cluster_ma")
ON_A_NODE = {"power": "battery", "node": 2}
CLUSTERS: dict[str, tuple[dict[str, Any], float]] = {  # the site's settings, and the radio's loss
    "Mains, own board": ({}, 0),
    "Battery, on a node": ({"head": ON_A_NODE}, 0),
    "Battery, on a node, 20% loss": ({"head": ON_A_NODE}, 0.2),
    "Battery, on a node that is an S3": ({"head": ON_A_NODE | {"board": "esp32s3-psram"}}, 0),
    "Battery, own board": ({"head": {"power": "battery"}}, 0),
}


class Powered(Bench):
    """Its sites have these `settings`. A board for the head is that of the node which it shares."""

    settings: dict[str, Any] = {}

    def site(self, name: str, node_ids: Any = ()) -> Site:
        written = super().site(name).model_dump(exclude_unset=True, by_alias=True)
        head = self.settings.get("head", {})
        if "board" in head:
            written["node"][head["node"] - 1]["board"] = head["board"]
        return make_site(written | self.settings)


def measure(bench: Powered, model: Model, scene: str, cluster: str) -> dict[str, float]:
    bench.settings, loss = CLUSTERS[cluster]
    runs = [bench.run(model, scene, loss=loss, seed=seed) for seed in SEEDS]
    per_day = round(runs[0]["vehicles"] * 86_400 / runs[0]["duration_s"])
    check_ma = sum(mean_ma for mean_ma, _ in expected_ma(bench.site(scene), per_day).values())
    return {name: float(np.mean([run[name] for run in runs])) for name in FIGURES} | {"check_ma": check_ma}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder with data/road and tools/make_scene.py")
    parser.add_argument("--validation", type=int, choices=range(FOLDS), help="use this fold's twins of the scenes")
    parser.add_argument("--scenes", type=Path, help="where this set of scenes is kept")
    parser.add_argument("--model", default="starter")
    args = parser.parse_args()
    kept = cache_folder() / "scenes" / ("test" if args.validation is None else f"fold{args.validation}")
    bench, model = Powered(args.shared, args.scenes or kept, args.validation), load_road_model(args.model)

    print_header("Head", "Scene", "Pass F1", "Median speed error", "Head's board, mA", "All boards, mA", "By `check`")
    found = {}
    for cluster in CLUSTERS:
        for scene in "busy", "quiet":
            found[cluster, scene] = each = measure(bench, model, scene, cluster)
            print_row(cluster, scene, *map(format, each.values(), (".3f", ".1%", ".1f", ".1f", ".1f")))
    live, busy, quiet = (
        found["Mains, own board", "busy"],
        found["Battery, on a node", "busy"],
        found["Battery, on a node", "quiet"],
    )
    rows = [
        Row("All boards, busy", busy["cluster_ma"], 85, 55, ".1f"),
        Row("All boards, quiet", quiet["cluster_ma"], 60, 35, ".1f"),
        Row("The head's board, busy", busy["head_mean_ma"], 35, 20, ".1f"),
        Row("Pass F1 lost against a live head, busy", live["pass_f1"] - busy["pass_f1"], 0.015, 0.005),
        Row("Median speed error, busy", busy["speed_median_error"], 0.03, 0.015, ".1%"),
    ]
    print_table("A head on a battery, on a node", rows)
    sys.exit(not all(row.meets(row.must) for row in rows))


if __name__ == "__main__":
    main()
