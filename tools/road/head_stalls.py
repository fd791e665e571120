"""Speed errors while the head stalls at random, through the firmware's loops and drivers on the hardware doubles.

python -m tools.road.head_stalls MODEL SCENE [--stall-ms 150] [--gap-ms 50] [--passes FILE]

SCENE is a recording with the true speeds in its vehicles.csv.
"""

import argparse
import csv
import json
import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from motewise.boards import load_board
from motewise.cluster import choose_methods, head_config, node_config
from motewise.recording import Recording, open_recording
from motewise.replay.scores import match_times
from motewise.road.models import load_road_model
from motewise.virtual import Air, Hardware
from motewise.virtual.sound import Player
from motewise_core.model import Model
from motewise_core.road.gateway import RoadGateway
from motewise_core.road.node import Node
from motewise_device.drivers.segments import Segments
from tools.targets.firmware import Firmware

_KEY = bytes(16)
_CHANNEL = 1


class _StallingConsole:
    """Stalls the head between turns of its loop, with exponential gaps."""

    def __init__(self, hardware: Hardware, stall_ms: int, gap_ms: int) -> None:
        self._hardware, self._stall_ms, self._gap_ms = hardware, stall_ms, gap_ms
        self._random = random.Random(1)
        self._next_s = 0.0
        self.stalled_ms = 0

    def read(self) -> bytes:
        if self._hardware.now_s >= self._next_s:
            self._hardware.spend(1000 * self._stall_ms)
            self.stalled_ms += self._stall_ms
            self._next_s = self._hardware.now_s + self._random.expovariate(1000 / self._gap_ms)
        return b""

    def set_ctrl_c(self, interrupts: bool) -> None:
        """No host is attached."""


def _run_node(firmware: Firmware, part: Model, config: dict[str, Any]) -> None:
    pins, rate_hz = firmware.hardware.board.pins, part.meta["signal"]["rate_hz"]
    clock, radio = firmware.power.Clock(True), firmware.node_radio.NodeRadio(_CHANNEL)
    microphone = firmware.microphone.Microphone(pins, rate_hz, config["settle_ms"])
    loop = firmware.audio_loop.NodeLoop(part, Node(part, config, bytes([config["id"]])), microphone, radio, clock)
    microphone.start()
    while True:
        clock.feed()
        loop.step()


def _live(hardware: Hardware, program: Callable[[], None]) -> None:
    try:
        program()
    except KeyboardInterrupt:
        return
    finally:
        hardware.actor.hold(False)


def count(model: Model, recording: Recording, stall_ms: int, gap_ms: int) -> tuple[list[Any], float]:
    """The head's passes in order, timed from the recording's start, and the fraction of the time that it stalled."""
    site, air = recording.site, Air()
    passes: list[Any] = []
    methods = choose_methods(model, site)
    head = Firmware(Hardware(air=air))
    console = _StallingConsole(head.hardware, stall_ms, gap_ms)

    def run_head() -> None:
        clock, config = head.power.Clock(False), head_config(site, _KEY, methods) | {"site": site.name}
        radio = head.head_radio.HeadRadio(_CHANNEL, clock)
        with tempfile.TemporaryDirectory() as folder:
            gateway = RoadGateway(model.for_head(), config, Segments(folder), None, bytes(24), 1, False, clock.now_ms())
            vars(gateway)["passed"] = passes.append
            try:
                head.head.HeadLoop(gateway, radio, clock, console, head.power.Battery(None, 0)).run()
            finally:
                gateway.head.flush(clock.now_ms())

    programs: dict[Hardware, Callable[[], None]] = {head.hardware: run_head}
    for node in site.nodes:
        hardware = Hardware(load_board(node.board), air)
        hardware.microphone.sound = Player(recording, node.id)
        config = node_config(node.id, _KEY, methods, hardware.board.settle_ms)
        programs[hardware] = partial(_run_node, Firmware(hardware), model.for_node(node.id), config)
    for hardware in programs:
        hardware.actor.hold()
        hardware.interrupt(recording.duration_s)
    with ThreadPoolExecutor(len(programs)) as pool:
        list(pool.map(_live, programs, programs.values()))
    return sorted(passes, key=lambda vehicle: vehicle.time_ms), console.stalled_ms / 1000 / recording.duration_s


def speed_errors(passes: list[Any], vehicles: list[tuple[float, int, float]]) -> list[float]:
    """For each vehicle (time_s, direction, speed_kmh) that has a pass going its way, or of unknown direction."""
    errors = []
    for direction in 1, -1:
        true = sorted(vehicle for vehicle in vehicles if vehicle[1] == direction)
        said = [vehicle for vehicle in passes if vehicle.direction != -direction]
        pairs = match_times([row[0] for row in true], [vehicle.time_ms / 1000 for vehicle in said])
        errors += [abs(said[j].speed_dkmh / 10 / true[i][2] - 1) for i, j in pairs]
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("scene", type=Path)
    parser.add_argument("--stall-ms", type=int, default=150)
    parser.add_argument("--gap-ms", type=int, default=50, help="the mean time between stalls")
    parser.add_argument("--passes", type=Path, help="also write the passes as CSV")
    args = parser.parse_args()
    model = load_road_model(args.model)
    passes, stalled = count(model, open_recording(args.scene), args.stall_ms, args.gap_ms)
    with (args.scene / "vehicles.csv").open(newline="") as file:
        vehicles = [
            ((float(row["enter_s"]) + float(row["leave_s"])) / 2, int(row["direction"]), float(row["speed_kmh"]))
            for row in csv.DictReader(file)
        ]
    if args.passes:
        names = [*model.meta["classes"], "unknown"]
        rows = [f"{p.time_ms / 1000},{names[p.class_index]},{p.direction},{p.speed_dkmh / 10}\n" for p in passes]
        args.passes.write_text("time_s,class,direction,speed_kmh\n" + "".join(rows))
    median, p90 = np.percentile(speed_errors(passes, vehicles), [50, 90])
    figures = {"stalled_share": stalled, "speed_median_error": median, "speed_p90_error": p90}
    print(json.dumps({"vehicles": len(vehicles), "passes": len(passes)} | {k: round(v, 4) for k, v in figures.items()}))


if __name__ == "__main__":
    main()
