"""Counts the instructions in a head's ticks, on an emulated chip whose clock counts instructions."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from motewise.cluster import choose_methods
from motewise.flash import connect
from motewise.recording import open_recording
from motewise.replay.in_process import HostHead, HostRuntime
from motewise.replay.results import Replay
from motewise.replay.run import replay_levels
from motewise.runtimes import cross_compile
from motewise.synth import Road, street, synthesise
from motewise_core.model import Model
from motewise_core.radio.head import Head
from motewise_core.road.counter import Counter
from tools.chip.emulator import INSTRUCTIONS_PER_US, Emulator, powered

# The journal goes nowhere, since waiting for flash takes time and not instructions.
_PROGRAM = """
import gc, json, os, time
gc.threshold(4096)
from motewise_core.road.gateway import RoadGateway
from motewise_core.model import read_model

class Store:
    span = lambda self, *_: (0, 0)
    size = append = remove = write_tail = lambda self, *_: 0
    read_tail = lambda self: b""
    free_kb = lambda self: 1024

class Counting(RoadGateway):
    passes = 0
    def passed(self, vehicle):
        self.passes += 1
        super().passed(vehicle)

def run():
    with open("model", "rb") as part, open("config") as text:
        model, config = read_model(part, os.stat("model")[6]), json.load(text)
    gateway = Counting(model, config, Store(), None, bytes.fromhex(config["entropy"]), 1, False, 0)
    head = gateway.head
    gc.threshold(-1)
    ticks = total_us = worst_us = 0
    with open("steps", "rb") as steps:
        while header := steps.read(5):
            now_ms, packet = int.from_bytes(header[:4], "little"), steps.read(header[4])
            while True:
                began_us = time.ticks_us()
                if packet:
                    head.receive(packet, now_ms)
                head.tick(now_ms)
                gateway.tick(now_ms)
                took_us = time.ticks_diff(time.ticks_us(), began_us)
                ticks, total_us, worst_us, packet = ticks + 1, total_us + took_us, max(worst_us, took_us), None
                head.replies.clear()
                if not ticks % 16:
                    print(".")
                if head.wait_ms(now_ms):
                    break
    return ticks, total_us, worst_us, gateway.passes
"""


@dataclass
class Traffic:
    """All that a head was given during a replay."""

    part: Model
    config: dict[str, Any]
    entropy: bytes
    steps: list[tuple[int, bytes]] = field(default_factory=list)  # the time, and a frame or none
    passes: int = 0  # that it had made final by the last step


@dataclass(frozen=True)
class TickCost:
    """In instructions, with garbage collection and the frame that came before the tick."""

    mean: int
    worst: int
    per_128_ms: int  # however many ticks that took


class _RecordingHead(HostHead):
    def __init__(self, traffic: Traffic, result: Replay) -> None:
        super().__init__(Head(traffic.part, traffic.config, traffic.entropy, result, 0, Counter))
        self._traffic, self._result = traffic, result

    def step(self, packet: bytes, now_ms: int) -> list[bytes]:
        replies = super().step(packet, now_ms)
        self._traffic.steps.append((now_ms, bytes(packet)))
        self._traffic.passes = len(self._result.passes)
        return replies


class _RecordingRuntime(HostRuntime):
    def head(self, part: Model, config: dict[str, Any], entropy: bytes, result: Replay) -> HostHead:
        self.traffic = Traffic(part, config, entropy)
        return _RecordingHead(self.traffic, result)


def record_traffic(
    model: Model, policy: str = "thrifty", nodes: int = 4, per_hour: int = 930, minutes: float = 4
) -> Traffic:
    """Replay a synthetic street."""
    site, runtime = street(nodes=nodes), _RecordingRuntime()
    with tempfile.TemporaryDirectory() as scratch:
        synthesise(Path(scratch) / "road", site, Road(minutes=minutes, per_hour=per_hour))
        levels = open_recording(Path(scratch) / "road").all_levels(model.meta["signal"])
    replay_levels(model, site, levels, choose_methods(model, site, policy), runtime=runtime)
    return runtime.traffic


def measure_ticks(emulator: Emulator, folder: Path, traffic: Traffic) -> TickCost:
    """Play `traffic` to a head on a new board in `folder`."""
    compiled = cross_compile("xtensawin")
    files = {
        path.relative_to(compiled).as_posix(): path.read_bytes() for path in compiled.glob("motewise_core/**/*.mpy")
    }
    config = traffic.config | {"site": "street", "entropy": (bytes(8) + traffic.entropy).hex()}
    files["config"] = json.dumps(config).encode()
    files["model"] = traffic.part.to_bytes()
    files["steps"] = b"".join(ms.to_bytes(4, "little") + bytes([len(frame)]) + frame for ms, frame in traffic.steps)
    board = emulator.new_board(folder / "head", 0, files)
    with powered([board]):
        board.wait_for(">>> ")
        with connect(board.port) as link:
            link.run(_PROGRAM)
            ticks, total_us, worst_us, passes = link.value("run()")
    if abs(passes - traffic.passes) > 1:  # a board's head first waits for resent sightings, which can move one
        raise RuntimeError(f"the chip's head found {passes} passes, and the replay's {traffic.passes}")
    total = total_us * INSTRUCTIONS_PER_US
    return TickCost(total // ticks, worst_us * INSTRUCTIONS_PER_US, total * 128 // traffic.steps[-1][0])
