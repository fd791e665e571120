"""Checks the firmware on an emulated ESP32: python -m tools.chip QEMU IMAGE. Exits with 1 if a check fails."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from motewise.boards import load_board
from motewise.fuse import train_table
from motewise.recording import open_recording
from motewise.road import load_road_model
from motewise.road.training import train
from motewise.sensors import SENSORS
from motewise.site import Site, make_site
from motewise.synth import Road, street, synthesise
from motewise.tables import read_table
from tools.chip import counting, head_ticks, memory, one_box
from tools.chip.emulator import Emulator
from tools.updates.on_chip import check_update

Outcome = tuple[bool, str]
_MAX_TICK_INSTRUCTIONS = 4_000_000


def _keyed(site: Site, **settings: object) -> Site:
    return make_site(site.model_dump(exclude_unset=True, by_alias=True) | {"key": "5a" * 16} | settings)


def _street_sound(folder: Path) -> Path:
    synthesise(folder / "street", street(), Road(minutes=1, per_hour=900))
    return folder / "street"


def check_memory(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    starter = load_road_model("starter")
    counting.write_sound(folder / "sound", open_recording(_street_sound(folder)), starter, lead_s=0)
    if options.model:
        trained = load_road_model(options.model)
    else:
        synthesise(folder / "training", street(), Road(minutes=10))
        trained = train([open_recording(folder / "training")]).model
    cases = [(f"starter, {power}", _keyed(street(), head={"power": power}), starter) for power in ("battery", "mains")]
    for policy in ("thrifty", "always", "paper"):
        site = _keyed(street(), policy=policy)
        cases.append((f"{policy}, largest model", site, memory.largest_model(site, trained)))
    for title, site, model in cases:
        for measured in memory.measure(emulator, folder, site, model, folder / "sound"):
            yield measured.passed, f"{title}, {measured}"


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
            yield measured.passed, f"{'beacon' if node > 1 else name}, {measured}"


def check_ticks(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    cost = head_ticks.measure_ticks(
        emulator, folder, head_ticks.record_traffic(load_road_model(options.model or "starter"))
    )
    yield cost.worst <= _MAX_TICK_INSTRUCTIONS, f"instructions in a head's tick: {cost}"


def check_count(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    recording = open_recording(options.recording or _street_sound(folder) / "node1.wav")
    site = _keyed(recording.site)
    yield _agreement(*counting.count(emulator, folder, site, load_road_model("starter"), recording))


def check_battery(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    recording = open_recording(options.recording or _street_sound(folder) / "node1.wav")
    site, starter = _keyed(recording.site, head={"power": "battery"}), load_road_model("starter")
    yield _agreement(*counting.count(emulator, folder, site, starter, recording))
    for measured in memory.measure(emulator, folder, _keyed(street(), head=site.head), starter, folder / "sound"):
        yield measured.passed, f"on a battery, {measured}"


def _agreement(logged: int, replayed: int, same: int) -> Outcome:
    passed = replayed > 0 and max(logged, replayed) - same <= counting.MAX_DIFFERENT
    return passed, f"{logged} passes logged, {replayed} replayed, {same} of them at the same time"


def check_box(emulator: Emulator, folder: Path, options: argparse.Namespace) -> Iterator[Outcome]:
    for title, pair_m in ("one microphone", None), ("a pair", 0.3):
        site, sound = _keyed(street(1, pair_m=pair_m), head={"node": 1}), folder / f"{pair_m}"
        synthesise(sound, site, Road(minutes=1, per_hour=600))
        used, passes = one_box.run(emulator, folder, site, load_road_model("starter"), open_recording(sound))
        found, due = used.python_used, used.budget.demand.python
        text = f"one box with {title}: Python used {found / 1024:.1f} kB (budget {due / 1024:.1f})"
        yield abs(found - due) <= memory.MAX_ERROR_BYTES, text
        yield _agreement(*passes)


CHECKS = {
    "memory": check_memory,
    "sensors": check_sensors,
    "ticks": check_ticks,
    "count": check_count,
    "battery": check_battery,
    "box": check_box,
    "update": check_update,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qemu", type=Path, help="a qemu-system-xtensa with an esp32 machine; see docs/memory.md")
    parser.add_argument("image", type=Path, help="a stock MicroPython image, ESP32_GENERIC")
    parser.add_argument("--roms", type=Path, help="the chip's ROM files; by default in roms/ beside the emulator")
    parser.add_argument("--model", help="a trained model; by default one is trained on a synthetic street")
    parser.add_argument("--recording", type=Path, help="an audio file to count; by default a synthetic one")
    parser.add_argument("--only", choices=CHECKS, action="append")
    options = parser.parse_args()
    roms = options.roms or options.qemu.parent / "roms"
    for path in options.qemu, options.image, roms:
        if not path.exists():
            parser.error(f"{path} does not exist")
    emulator = Emulator(options.qemu.absolute(), roms.absolute(), options.image)
    failures = 0
    for name in options.only or CHECKS:
        with tempfile.TemporaryDirectory() as scratch:
            for passed, text in CHECKS[name](emulator, Path(scratch), options):
                print("ok  " if passed else "FAIL", text, flush=True)
                failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
