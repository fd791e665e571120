"""The files that one board needs: its program, compiled for it, its share of the model, and its settings."""

import hashlib
import io
import json
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

from motewise.boards import CHIPS, Board, check_microphone, load_board
from motewise.errors import MotewiseError
from motewise.flash.budget import CHIP_MEMORY, KB, Budget, Demand, demand_of
from motewise.flash.heap_sizes import reachable
from motewise.flash.program import Program, compile_program
from motewise.modelfile import load_model
from motewise.road.cluster import choose_methods, head_config, load_road_model, node_config
from motewise.site import Node, Site
from motewise_core.features.timing import slice_samples
from motewise_core.model import Model, read_model
from motewise_core.zone.fusion import FUSERS

HEAD: Literal["head"] = "head"
Role = Literal["head"] | int  # or a node's id
_SELDOM_RUN = ("node.follower.judge.layers", "node.follower.timer.layers")  # once for each peak of sound
_FRAME_BYTES = 1470  # the radio's buffer for one frame; 250 before MicroPython 1.29
_HEAD_WORKING_BYTES = 1 * KB  # its queues, and journal entries that wait for flash


def _microphone_settings(site: Site, node: Node, board: Board, model: Model) -> dict[str, Any]:
    rate_hz = model.meta["signal"]["rate_hz"]
    pins = board.pins_for("microphone")
    check_microphone(node.microphone or board.microphone, rate_hz)
    return {"pins": pins, "rate_hz": rate_hz, "slice_samples": slice_samples(model.meta["signal"])} | node_config(
        node.id, site.key_bytes(), choose_methods(model, site), board.settle_ms
    )


def _flow_settings(site: Site, node: Node, board: Board, model: Model) -> dict[str, Any]:
    from motewise.events.node import flow_config

    return {"pins": board.pins_for("pulse")} | flow_config(node.id, site.key_bytes(), node.pulses_per_litre, model)


def _microphone_objects(share: bytes, settings: dict[str, Any]) -> list[object]:
    from motewise_core.features import front_end
    from motewise_core.road.node import Node as MicrophoneNode

    words = array("i", range(settings["slice_samples"]))
    model = read_model(io.BytesIO(share), len(share), words)
    return [words, front_end(model.meta["signal"], False, words), MicrophoneNode(model, settings, bytes(16))]


def _flow_objects(share: bytes, settings: dict[str, Any]) -> list[object]:
    from motewise_core.flow.node import FlowNode

    return [FlowNode(read_model(io.BytesIO(share), len(share)), settings, bytes(16), 0)]


def _head_objects(share: bytes, settings: dict[str, Any]) -> list[object]:
    from motewise_core.store.gateway import Gateway

    store: Any = SimpleNamespace(span=lambda: (0, 0), size=lambda segment: 0)
    gateway = Gateway(read_model(io.BytesIO(share), len(share)), settings, store, None, bytes(24), 0, False, 0)
    return [gateway, bytes(_HEAD_WORKING_BYTES)]


@dataclass(frozen=True)
class Sensor:
    program: str  # the firmware module with `run(board)`
    model_kind: str
    settings: Callable[[Site, Node, Board, Model], dict[str, Any]]
    objects: Callable[[bytes, dict[str, Any]], list[object]]  # what the program builds, for the memory budget


SENSORS = {
    "microphone": Sensor("motewise_device.programs.road_node", "road", _microphone_settings, _microphone_objects),
    "flow": Sensor("motewise_device.programs.flow_node", "events", _flow_settings, _flow_objects),
}


def load_site_model(site: Site, name: str | Path) -> Model:
    """The model for a site's kind of sensor, from a path or the word `starter`."""
    return load_road_model(name) if site.is_road else load_model(name, "events")


def role_name(role: Role) -> str:
    return HEAD if role == HEAD else f"node {role}"


def board_for(site: Site, role: Role, folder: str | Path = ".") -> Board:
    """`folder` is the site file's, where a profile of the user's own is looked for."""
    return load_board((site.head if role == HEAD else site.node(role)).board, folder)


def board_settings(site: Site, model: Model, role: Role, board: Board) -> dict[str, Any]:
    """What the board will read from `config.json`. Raises for anything that cannot work."""
    settings = {"site": site.name, "board": board.name, "channel": site.radio_channel()}
    common = settings | {"battery_divider_q8": round(256 * board.battery_divider)}
    if role == HEAD:
        pins = board.pins_for("head")
        if site.head.ds3231 and not {"sda", "scl"} <= pins.keys():
            raise MotewiseError(f"board {board.name}: add sda and scl under [pins] for the DS3231")
        own = {"program": "motewise_device.programs.head", "pins": pins, "ds3231": site.head.ds3231}
        return common | own | head_config(site, site.key_bytes(), choose_methods(model, site))
    node = site.node(role)
    sensor = SENSORS.get(node.sensor)
    if sensor is None or sensor.model_kind != model.kind:
        raise MotewiseError(f"node {role} is a {node.sensor} node, which cannot run a '{model.kind}' model")
    return common | {"program": sensor.program} | sensor.settings(site, node, board, model)


def build_bundle(site: Site, model: Model, role: Role, board: Board, arch: str | None = None) -> dict[str, bytes]:
    """Contents by path, unless they would not fit. `arch` is for mpy-cross, and by default the board's."""
    budget = memory_budget(site, model, role, board)
    if budget.short_bytes:
        raise MotewiseError(_refusal(site, model, role, board, budget))
    settings = board_settings(site, model, role, board)
    files = _program(settings, arch or board.arch).files
    settings["version"] = hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
    is_chip = arch in (None, board.arch)  # the heap of a virtual board does not grow
    if is_chip and budget.second_area_bytes < budget.chip.first_area_bytes:
        settings["second_area_bytes"] = budget.second_area_bytes
    share = _share(model, role, settings).to_bytes()
    return files | {"model.bin": share, "config.json": json.dumps(settings, ensure_ascii=False).encode()}


def memory_budget(site: Site, model: Model, role: Role, board: Board, chip: str | None = None) -> Budget:
    """For the board's own chip, or for another in its place."""
    chip = chip or board.chip.name
    settings = board_settings(site, model, role, board)
    build = _head_objects if role == HEAD else SENSORS[site.node(role).sensor].objects
    objects = [settings, *build(_share(model, role, settings).to_bytes(), settings)]
    return Budget(_demand(_program(settings, CHIPS[chip].arch), objects, role), CHIP_MEMORY[chip])


def _program(settings: dict[str, Any], arch: str) -> Program:
    program = settings["program"]
    return compile_program(arch, "motewise_device.boot:start", f"{program}:run", f"{program}:open_microphone")


def _demand(program: Program, objects: list[object], role: Role) -> Demand:
    radios = ["motewise_device.drivers.node_radio", "motewise_device.drivers.head_radio"]
    ring_bytes = program.constant(radios.pop(role == HEAD), "_RING_BYTES")
    dma_blocks = program.constant("motewise_device.drivers.microphone", "BLOCKS")
    return demand_of(*program.in_memory(reachable(objects), *radios), objects, ring_bytes + _FRAME_BYTES, dma_blocks)


def _refusal(site: Site, model: Model, role: Role, board: Board, budget: Budget) -> str:
    roomier = [chip for chip in CHIPS if not memory_budget(site, model, role, board, chip).short_bytes]
    smaller = "train with fewer classes or a lower most_at_once, or use policy thrifty"
    cure = f'use an {roomier[-1]} board (board = "{roomier[-1]}" in the site file), or ' if roomier else ""
    return (
        f"{role_name(role)} needs {-(-budget.short_bytes // KB)} kB more memory than an {board.chip.name} has"
        f"{'' if roomier else ', and no other chip has enough'}; {cure}{smaller}"
    )


def _share(model: Model, role: Role, settings: dict[str, Any]) -> Model:
    """A board loads every table that it is given, so leave out what it will not run."""
    share = model.for_head() if role == HEAD else model.for_node(role)
    unused = set(FUSERS) - {settings.get("fusion")}
    if settings.get("policy") == "thrifty":
        unused.add("zone")
        share.meta.pop("zone", None)
    share.tables = {name: table for name, table in share.tables.items() if name.split(".")[1] not in unused}
    share.meta.pop("follower" if role == HEAD else "tracker", None)
    if "slice_samples" in settings:
        room_bytes = 4 * settings["slice_samples"]
        share.meta["paged"] = [name for name in _SELDOM_RUN if len(bytes(share.tables.get(name, b""))) <= room_bytes]
    return share
