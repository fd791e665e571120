"""What ten commands in a row cost, when each reboots the head: virtual boards, synthetic sound, 600 vehicles an hour.

python -m tools.road.reboots [--seeds 5 6 7] [--no-naps]

With --no-naps the nodes hear the same slices in every run. Otherwise a reboot shifts their naps, which tips
doubtful passes. Exits with 1 if more than one pass is lost.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from motewise.check import check
from motewise.log import open_log
from motewise.monitor import monitor
from motewise.road.models import load_road_model
from motewise.site import Site, make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tools.markdown import print_header, print_row

_SETTINGS = street(nodes=4).model_dump(exclude_unset=True) | {"key": "5e" * 16, "name": "Mill Lane"}
_AWAKE = """
from motewise_core.road.thrifty import Thrifty

class Awake(Thrifty):
    def nap_ms(self):
        return 0
"""
_EPOCH_S = 1_800_000_000
_SCENE_S = 300
_SPEED = 10
_SAME_S = 1.0


class _BoardClock:
    def __init__(self, cluster: VirtualCluster) -> None:
        self._cluster = cluster

    def time(self) -> float:
        return _EPOCH_S + self._cluster.now_s

    monotonic = time

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds / _SPEED)


def unmatched(first_s: np.ndarray, second_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times in each that have no partner in the other."""
    is_same = np.abs(first_s[:, None] - second_s) < _SAME_S
    rows, columns = linear_sum_assignment(is_same, maximize=True)
    paired = is_same[rows, columns]
    return np.delete(first_s, rows[paired]), np.delete(second_s, columns[paired])


def _count(site: Site, scene: Path, folder: Path, commands: int) -> tuple[np.ndarray, float]:
    """The passes' times in the scene, and how much of it the log leaves uncovered."""
    log_path = folder / "count.db"
    with VirtualCluster(site, folder / "boards", scene, speed=0, site_folder=scene.parent) as cluster:
        clock = _BoardClock(cluster)
        cluster.install(load_road_model("starter"))
        start_s = cluster.rewind()
        cluster.run_for(60)
        cluster.speed = _SPEED
        for number in range(commands):
            if number % 2:
                monitor(site, log_path, cluster.head.port, seconds=0, clock=clock)
            else:
                check(site, cluster.head.port, wait_s=0, clock=clock)
            cluster.run_for(1)
        end_s = max(_SCENE_S, cluster.now_s - start_s)  # the scene plays in a loop
        cluster.run_for(start_s + end_s + 30 - cluster.now_s)
        monitor(site, log_path, cluster.head.port, seconds=0, clock=clock)
    with open_log(log_path) as log:
        times_s = log.passes(site.name).time_ms / 1000 - _EPOCH_S - start_s
        spans_s = np.array([(each.start_ms, each.end_ms) for each in log.coverage(site.name)]) / 1000
    covered_s = np.diff(np.clip(spans_s - _EPOCH_S - start_s, 10, _SCENE_S)).sum()
    return times_s[times_s < _SCENE_S], _SCENE_S - 10 - covered_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 6, 7])
    parser.add_argument("--no-naps", action="store_true")
    options = parser.parse_args()
    site, most_lost = make_site(_SETTINGS | ({"policy": "awake.py:Awake"} if options.no_naps else {})), 0
    print_header("Seed", "Passes, undisturbed", "Lost", "Gained", "Gaps, s")
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            scene = Path(scratch, "scene")
            Path(scratch, "awake.py").write_text(_AWAKE)
            road = Road(minutes=_SCENE_S / 60, per_hour=600, distractors_per_hour=0, seed=seed)
            synthesise(scene, street(nodes=4), road)
            calm_s, _ = _count(site, scene, Path(scratch, "calm"), 0)
            rebooted_s, gap_s = _count(site, scene, Path(scratch, "rebooted"), 10)
        lost_s, gained_s = unmatched(calm_s, rebooted_s)
        print_row(seed, len(calm_s), len(lost_s), len(gained_s), f"{gap_s:.1f}")
        most_lost = max(most_lost, len(lost_s))
    return int(most_lost > 1)


if __name__ == "__main__":
    sys.exit(main())
