"""A head on Wi-Fi and its nodes, as virtual boards, through an outage of the broker and one of the network.

    python -m tools.road.wifi_outages [--nodes 4] [--outage-minutes 60] [--own-board]

The broker is a real Mosquitto on loopback. The access point, DNS and NTP are doubles. It exits 1 if the collected log
differs from the journal as `monitor` fetches it.
"""

import argparse
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from motewise.log import Coverage, Health, Pass, open_log
from motewise.monitor import monitor
from motewise.mqtt import collect
from motewise.mqtt.session import Session
from motewise.road import load_road_model
from motewise.site import make_site
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from motewise.virtual.mcu import WDT_RESET, Mcu
from tools.markdown import print_header, print_row
from tools.mosquitto import Mosquitto

_LOOP_MINUTES = 5
_MAX_APART_MS = 1000
_UNSETTLED_MS = 180_000  # the collector may lack this much of the end
_TIMES = ("time_ms", "start_ms", "end_ms", "clock_error_ms")


def records(path: Path) -> dict[tuple[str, type, int], Any]:
    """A log's passes, health and coverage, by identity."""
    with open_log(path, write=True) as log:
        return {
            (source.name, type(record), record.serial): record
            for _, (source, record) in log.since(0, 10**6)
            if isinstance(record, Pass | Coverage | Health)
        }


def apart_ms(one: Any, other: Any) -> float:
    """How far two readings of a record differ in time. Infinite if they differ in anything else."""
    times = {name: 0 for name in _TIMES if name in one._fields}
    if other is None or one._replace(**times) != other._replace(**times):
        return float("inf")
    return max(abs(getattr(one, name) - getattr(other, name)) for name in times)


def _time_turns(head: Mcu) -> list[int]:
    """The list's one item becomes the longest time between two feeds of the watchdog, in microseconds."""
    longest_us, feed = [0], head.feed_watchdog

    def timed() -> None:
        fed_us = head.watchdog_due_us - head.watchdog_timeout_us
        longest_us[0] = max(longest_us[0], head.timeline.now_us - fed_us)
        feed()

    head.feed_watchdog = timed  # type: ignore[method-assign]
    return longest_us


def _seconds_until(cluster: VirtualCluster, server: Mosquitto, shows: Callable[[bytes], bool]) -> float:
    began_s = cluster.now_s
    with Session(server.broker, "") as session:
        session.subscribe("motewise/street/state")
        while cluster.now_s < began_s + 600:
            cluster.run_for(1)
            session.acknowledge(messages := session.receive(0.01))
            if messages and shows(bytes(messages[-1].payload)):
                break
    return cluster.now_s - began_s


def run(folder: Path, server: Mosquitto, nodes: int, outage_minutes: int, own_board: bool) -> bool:
    wifi = {"network": "test", "broker": f"mqtt://localhost:{server.port}", "ntp": "time.test"}
    settings = street(nodes=nodes).model_dump(exclude_unset=True)
    settings |= {"name": "street", "key": "5e" * 16, "wifi": wifi}
    settings["head"] = {"board": "esp32s3"} if own_board else {"node": 2}
    if not own_board:
        settings["nodes"][1]["board"] = "esp32s3-psram"
    site, model = make_site(settings), load_road_model("starter")
    vehicles = len(synthesise(folder / "road", site, Road(minutes=_LOOP_MINUTES, per_hour=400, seed=4)).vehicles)
    stop, phases = threading.Event(), []
    with (
        ThreadPoolExecutor(1) as pool,
        VirtualCluster(site, folder / "boards", folder / "road", speed=0, reboot_on_open=False) as cluster,
    ):
        point = cluster.head.hardware.station.access_point
        assert point

        def phase(name: str, minutes: int) -> None:
            start_ms = 1000 * (point.start_utc_s + cluster.now_s)
            cluster.run_for(60 * minutes)
            phases.append((name, start_ms, minutes))

        server.start()
        collecting = pool.submit(collect, server.broker, folder / "all.db", stop=stop)
        try:
            cluster.install(model)
            cluster.run_for(180)
            longest_us = _time_turns(cluster.head.hardware)
            phase("All up", 2 * _LOOP_MINUTES)
            server.kill()
            phase("Broker away", outage_minutes)
            server.start()
            phase("Broker back", _LOOP_MINUTES)
            point.is_on = False
            phase("Network away", outage_minutes)
            point.is_on, point.channel = True, 11
            phase("Network back, on another channel", _LOOP_MINUTES)
            cluster.nodes[1].power_off()
            dead_s = _seconds_until(cluster, server, lambda state: b"nodes up, so" in state or b"no node up" in state)
            for _ in range(40):  # the collector's retries take real time
                cluster.run_for(6)
                time.sleep(0.5)
        finally:
            stop.set()
        behind, end_ms = collecting.result().behind, 1000 * (point.start_utc_s + cluster.now_s)
        cluster.speed = 1
        clock: Any = SimpleNamespace(monotonic=time.monotonic, sleep=time.sleep)
        clock.time = lambda: point.start_utc_s + cluster.now_s
        monitor(site, folder / "cable.db", cluster.head.port, seconds=0, clock=clock)
        resets = cluster.head.hardware.resets.count(WDT_RESET)

    collected, fetched = records(folder / "all.db"), records(folder / "cable.db")
    passes = [record for record in collected.values() if isinstance(record, Pass)]
    with open_log(folder / "all.db") as log:
        coverage = log.coverage(site.name)
    print_header("Phase", "Minutes", "Vehicles", "Passes collected", "Nodes up")
    for name, start_ms, minutes in phases:
        stop_ms = start_ms + 60_000 * minutes
        counted = sum(start_ms <= (each.time_ms or 0) < stop_ms for each in passes)
        up_ms = sum(
            len(each.nodes_up) * max(0, min(each.end_ms, stop_ms) - max(each.start_ms, start_ms)) for each in coverage
        )
        print_row(name, minutes, vehicles * minutes // _LOOP_MINUTES, counted, f"{up_ms / 60_000 / minutes:.2f}")
    due = {
        key: each
        for key, each in fetched.items()
        if (each.time_ms or 0 if isinstance(each, Pass) else each.end_ms) < end_ms - _UNSETTLED_MS
    }
    worst_ms = max(apart_ms(each, collected.get(key)) for key, each in due.items())
    extra = len(collected.keys() - fetched.keys())
    for key, each in due.items():
        if apart_ms(each, collected.get(key)) > _MAX_APART_MS:
            print(f"{each} was collected as {collected.get(key)}", file=sys.stderr)
    faults = {flag for each in fetched.values() if isinstance(each, Health) and each.node for flag in each.flags}
    print_header("Over the whole run", "Result")
    print_row("Records in the journal", len(due))
    print_row("Missing from the collected log; extra", f"{len(due.keys() - collected.keys())}; {extra}")
    print_row("Largest difference in a time", f"{worst_ms:.0f} ms")
    print_row("Longest turn of the head; watchdog resets", f"{longest_us[0] / 1000:.0f} ms; {resets}")
    print_row("Faults that nodes reported", ", ".join(sorted(faults)) or "none")
    print_row("A dead node shows after", f"{dead_s:.0f} s")
    return worst_ms <= _MAX_APART_MS and not (extra or resets or behind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--outage-minutes", type=int, default=60, help=f"a multiple of {_LOOP_MINUTES}")
    parser.add_argument("--own-board", action="store_true", help="for the head, which is otherwise on node 2")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Mosquitto.installed(Path(scratch)) as server:
        sys.exit(not run(Path(scratch), server, arguments.nodes, arguments.outage_minutes, arguments.own_board))


if __name__ == "__main__":
    main()
