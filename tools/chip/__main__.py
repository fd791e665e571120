"""Checks the firmware on an emulated ESP32: python -m tools.chip QEMU IMAGE. Exits with 1 if a check fails."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from motewise.boards import load_board
from motewise.flash import HEAD
from motewise.fuse import train_table
from motewise.recording import open_recording
from motewise.road import load_road_model
from motewise.sensors import SENSORS
from motewise.site import make_site
from motewise.synth import Road, street, synthesise
from motewise.tables import read_table
from tools.chip import counting, head_ticks, memory, node_steps, one_box, wifi
from tools.chip.budgets import keyed, trained_model
from tools.chip.emulator import Emulator
from tools.markdown import print_header, print_row
from tools.mosquitto import Mosquitto
from tools.updates.on_chip import check_update

Outcome = tuple[object, ...]  # whether it passed, and a table's cells
Check = Callable[[Emulator, Path, argparse.Namespace], Iterator[Outcome]]
_MAX_STEP_INSTRUCTIONS = 780_000  # the median
_MAX_TICK_INSTRUCTIONS = 4_000_000


def _street_sound(folder: Path, minutes: int = 1) -> Path:
    synthesise(folder / "street", street(), Road(minutes=minutes, per_hour=900))
    return folder / "street"


def _kind(measured: memory.Measured) -> str:
    return "Head" if measured.role == HEAD else "Node"


def _millions(*instructions: int) -> list[str]:
    return [f"{count / 1e6:.2f}" for count in instructions]


def check_memory(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    starter = load_road_model("starter")
    counting.write_sound(folder / "sound", open_recording(_street_sound(folder)), starter, lead_s=0)
    trained = trained_model(options.model)
    cases = [
        (f"starter, head on {power}", keyed(street(), head={"power": power}), starter) for power in ("battery", "mains")
    ]
    for policy in ("thrifty", "always", "paper"):
        site = keyed(street(), policy=policy)
        cases.append((f"largest model, `{policy}`", site, memory.largest_model(site, trained)))
    for title, site, model in cases:
        for measured in memory.measure(emulator, folder, site, model, folder / "sound"):
            yield measured.passed, f"{_kind(measured)}, {title}", *measured.cells


def check_sensors(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    """The readings node has three pins and a function, and its head runs a network."""
    readings = np.random.default_rng(0).normal(2, 0.3, (200, 4))
    rows = np.column_stack([readings, np.abs(readings - 2).sum(axis=1)])
    np.savetxt(folder / "table.csv", rows, delimiter=",", header="a,b,c,d,target", comments="")
    fuse = train_table(read_table(folder / "table.csv"), "target", method="bp").model
    (folder / "mine.py").write_text("import machine\n\n\ndef read():\n    return machine.freq() / 80e6\n")
    for name, model, node in ("readings", fuse, 1), ("switch", None, 1), ("signal", None, 1), ("signal", None, 4):
        sensor = SENSORS[name]
        settings = sensor.initial_settings(street(3 if name == "signal" else 1), load_board(), model)
        if model:
            settings["nodes"][0]["inputs"]["d"] = {"function": "mine.py:read"}
        site = make_site(settings | {"key": "5a" * 16, "every_s": 40})
        for measured in memory.measure(emulator, folder, site, sensor.board_model(site, model), node=node):
            yield measured.passed, f"{_kind(measured)}, {'beacon' if node > 1 else name}", *measured.cells


def check_steps(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    site, model = keyed(street(1)), load_road_model(options.model or "starter")
    synthesise(folder / "street", site, Road(minutes=2, per_hour=900))
    cost = node_steps.measure_steps(emulator, folder, site, model, open_recording(folder / "street"))
    yield cost.median <= _MAX_STEP_INSTRUCTIONS, "One microphone, 900 vehicles an hour", *_millions(*cost)


def check_ticks(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    traffic = head_ticks.record_traffic(load_road_model(options.model or "starter"))
    cost = head_ticks.measure_ticks(emulator, folder, traffic)
    cells = _millions(cost.mean, cost.worst, cost.per_128_ms)
    yield cost.worst <= _MAX_TICK_INSTRUCTIONS, "Four nodes, 930 vehicles an hour", *cells


def check_count(
    emulator: Emulator, folder: Path, options: argparse.Namespace, power: str = "mains"
) -> Iterator[Outcome]:
    recording = open_recording(options.recording or _street_sound(folder, 3) / "node1.wav")
    site = keyed(recording.site, head={"power": power})
    passes = counting.count(emulator, folder, site, load_road_model("starter"), recording)
    yield passes.passed, f"A node, and a head on {power}", *passes


def check_box(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    for title, pair_m in ("One microphone", None), ("A pair", 0.3):
        site, own = keyed(street(1, pair_m=pair_m), head={"node": 1}), folder / f"{pair_m}"  # each has its own log
        synthesise(own / "street", site, Road(minutes=3, per_hour=600))
        used, passes = one_box.run(emulator, own, site, load_road_model("starter"), open_recording(own / "street"))
        is_as_budgeted = abs(used.python_used - used.budget.demand.python) <= memory.MAX_ERROR_BYTES
        yield is_as_budgeted and passes.passed, title, *used.cells[:2], *passes


def check_wifi(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    for title, has_tls in ("Plain", False), ("TLS", True):
        (folder / title).mkdir()
        with Mosquitto.installed(folder / title) as server:
            passed, cells = wifi.measure(emulator, folder / title, server, options.network, has_tls)
        yield passed, title, *cells


# Each with the titles of its table.
CHECKS: dict[str, tuple[Check, tuple[str, ...]]] = {
    "memory": (check_memory, ("Board", *memory.TITLES)),
    "sensors": (check_sensors, ("Board", *memory.TITLES)),
    "steps": (check_steps, ("A node's step, million instructions", "Median", "Worst", "Reading the slice")),
    "ticks": (check_ticks, ("A head's tick, million instructions", "Mean", "Worst", "All ticks in 128 ms")),
    "count": (check_count, ("Boards", *counting.TITLES)),
    "battery": (partial(check_count, power="battery"), ("Boards", *counting.TITLES)),
    "box": (check_box, ("One box", *memory.TITLES[:2], *counting.TITLES)),
    "wifi": (check_wifi, ("Connection to a broker", *wifi.TITLES)),
    "update": (check_update, ("Outcome",)),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qemu", type=Path, help="a qemu-system-xtensa with an esp32 machine; see docs/memory.md")
    parser.add_argument("image", type=Path, help="a stock MicroPython image, ESP32_GENERIC")
    parser.add_argument("--roms", type=Path, help="the chip's ROM files; by default in roms/ beside the emulator")
    parser.add_argument("--model", help="a trained model; by default one is trained on a synthetic street")
    parser.add_argument("--recording", type=Path, help="an audio file to count; by default a synthetic one")
    parser.add_argument("--network", default="Espressif", help="the name of the emulator's access point")
    parser.add_argument("--only", choices=CHECKS, action="append")
    options = parser.parse_args()
    roms = options.roms or options.qemu.parent / "roms"
    for path in options.qemu, options.image, roms:
        if not path.exists():
            parser.error(f"{path} does not exist")
    emulator = Emulator(options.qemu.absolute(), roms.absolute(), options.image)
    failures, last_titles = 0, None
    for name in options.only or CHECKS:
        check, titles = CHECKS[name]
        if titles != last_titles:
            print_header(*titles, "Check")
        last_titles = titles
        with tempfile.TemporaryDirectory() as scratch:
            for passed, *cells in check(emulator, Path(scratch), options):
                print_row(*cells, "passed" if passed else "FAILED")
                failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
