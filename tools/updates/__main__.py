"""Updates four virtual nodes in traffic, by model, channel and code in turn, and scores the log of that time.

The head is on a battery, on the board of node 2.
"""

import argparse
import json
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from motewise.flash import HEAD, Role
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.road import load_road_model
from motewise.site import Site, make_site
from motewise.synth import Road, street, synthesise
from motewise.update import Updated, update_cluster
from motewise.virtual import VirtualCluster
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.updates.boards import START_S, BoardClock
from tools.updates.changes import next_release, retrained
from tools.updates.power_cuts import sweep, version_of

_SCENE_S = 240
_SETTLING_S = 90  # so that nodes are asleep when an update starts
_CHANGES = ("model", "channel", "code")
_CUT: dict[str, list[Role]] = {"all": [HEAD, 1], "head": [HEAD], "node": [1]}
_SAME_VEHICLE_S = 1.5
_EDGE_S = 5  # a vehicle this close to a gap was only partly heard
_Update = tuple[float, float, Updated]  # its start and end, and its result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", type=float, default=0.2)
    parser.add_argument("--speed", type=float, default=1, help="any faster, and the host's delays count for more")
    parser.add_argument("--site", type=json.loads, default={}, help="settings that replace the site's, as JSON")
    parser.add_argument("--only", choices=_CHANGES, action="append")
    parser.add_argument("--power-cuts", choices=_CUT, help="instead, cut these boards' power after each step in turn")
    options = parser.parse_args()
    settings = street(nodes=2 if options.power_cuts else 4).model_dump(exclude_unset=True)
    settings |= {"key": "5e" * 16, "head": {"power": "battery", "node": 2}}
    settings["nodes"][1]["board"] = "esp32s3-psram"
    sites = [make_site(settings | options.site | {"channel": channel}) for channel in (1, 6)]
    with tempfile.TemporaryDirectory() as scratch:
        (_cut_power if options.power_cuts else _update_in_traffic)(Path(scratch), sites, options)


def _cut_power(folder: Path, sites: list[Site], options: argparse.Namespace) -> None:
    with VirtualCluster(sites[0], folder, speed=options.speed, loss=options.loss) as boards:
        outcomes = []
        for step, is_new, waited_s in sweep(boards, sites, load_road_model("starter"), _CUT[options.power_cuts]):
            print(f"{step[:50]:50} all {'new' if is_new else 'old'} after {waited_s:.0f} s", file=sys.stderr)
            outcomes.append((is_new, waited_s))
    new, waits_s = zip(*outcomes, strict=True)
    print_header("Power cut of", "Steps", "All whole on the old version", "On the new", "All in touch within")
    print_row(options.power_cuts, len(new), len(new) - sum(new), sum(new), f"{max(waits_s):.0f} s")


def _update_in_traffic(folder: Path, sites: list[Site], options: argparse.Namespace) -> None:
    site, model = sites[0], load_road_model("starter")
    road = Road(minutes=_SCENE_S / 60, per_hour=400, platoon=0, distractors_per_hour=0, seed=4)
    vehicles_s = [label.middle_s for label in synthesise(folder / "road", site, road).labels]
    updates = {}
    with VirtualCluster(site, folder / "boards", folder / "road", speed=options.speed, loss=options.loss) as boards:
        if point := boards.head.hardware.station.access_point:
            point.start_utc_s = START_S  # NTP agrees with the host
        boards.install(model)
        began_s = boards.rewind()
        boards.run_for(_SETTLING_S)
        for change in options.only or _CHANGES:
            model = retrained(model) if change == "model" else model
            site = sites[1] if change == "channel" else site
            with next_release() if change == "code" else nullcontext():
                updates[change] = _update(boards, site, model)
                version_of(boards, [site], model)
            boards.run_for(_SETTLING_S)
        monitor(site, folder / "log.db", boards.head.port, seconds=0, clock=BoardClock(boards))
    laps = range(int(boards.now_s // _SCENE_S) + 1)
    _score(folder / "log.db", site, updates, [began_s + lap * _SCENE_S + at for lap in laps for at in vehicles_s])


def _update(boards: VirtualCluster, site: Site, model: Model) -> _Update:
    start_s = boards.now_s
    last: dict[object, str] = {}

    def report(role: object, state: str, share: float) -> None:
        if last.get(role) != state:
            print(f"  {boards.now_s - start_s:6.1f} s  {role}: {state}", file=sys.stderr)
        last[role] = state

    updated = update_cluster(site, model, boards.head.port, report=report, clock=BoardClock(boards))
    print(updated, file=sys.stderr)
    return start_s, boards.now_s, updated


def _score(path: Path, site: Site, updates: dict[str, _Update], vehicles_s: list[float]) -> None:
    with open_log(path) as log:
        passes_s = [each.time_ms / 1000 - START_S for each in log.records(Pass, site.name) if each.time_ms]
        stretches = [each for each in log.coverage(site.name) if each.nodes_up and not each.unreliable]
    covered = [(each.start_ms / 1000 - START_S, each.end_ms / 1000 - START_S) for each in stretches]

    def covered_s(start_s: float, end_s: float) -> float:
        return sum(max(0, min(end_s, until_s) - max(start_s, since_s)) for since_s, until_s in covered)

    def has_near(times_s: list[float], at_s: float) -> bool:
        return any(abs(each - at_s) < _SAME_VEHICLE_S for each in times_s)

    print_header("Update of", "Sent to a node", "Took", "Gap in the log", "Vehicles in covered time", "Missed", "False")
    for change, (start_s, end_s, updated) in updates.items():
        due = [
            at for at in vehicles_s if start_s < at < end_s and covered_s(at - _EDGE_S, at + _EDGE_S) > 1.99 * _EDGE_S
        ]
        missed = sum(not has_near(passes_s, at) for at in due)
        false = sum(not has_near(vehicles_s, at) for at in passes_s if start_s < at < end_s)
        gap_s = end_s - start_s - covered_s(start_s, end_s)
        sent_kb = max(done.sent_bytes for role, done in updated.transfers.items() if done and role != HEAD) / 1024
        print_row(change, f"{sent_kb:.1f} kB", f"{end_s - start_s:.0f} s", f"{gap_s:.0f} s", len(due), missed, false)


if __name__ == "__main__":
    main()
