"""The files that one board needs: its program, compiled for it, its share of the model, and its settings."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from motewise.boards import Board, check_microphone, load_board
from motewise.errors import MotewiseError
from motewise.flash.modules import compile_program
from motewise.modelfile import load_model
from motewise.road.cluster import choose_methods, head_config, load_road_model, node_config
from motewise.site import Node, Site
from motewise_core.fusion import FUSERS
from motewise_core.model import Model

HEAD: Literal["head"] = "head"
Role = Literal["head"] | int  # or a node's id
MOST_SHARE_BYTES = 48 * 1024  # all of it lives on a heap of about 165 kB
_ZONE_PARTS = ("zone", *FUSERS)


def _microphone_settings(site: Site, node: Node, board: Board, model: Model) -> dict[str, Any]:
    rate_hz = model.meta["signal"]["rate_hz"]
    pins = board.pins_for("microphone")
    check_microphone(node.microphone or board.microphone, rate_hz)
    return {"pins": pins, "rate_hz": rate_hz} | node_config(
        node.id, site.key_bytes(), choose_methods(model, site), board.settle_ms
    )


def _flow_settings(site: Site, node: Node, board: Board, model: Model) -> dict[str, Any]:
    from motewise.events.node import flow_config

    return {"pins": board.pins_for("pulse")} | flow_config(node.id, site.key_bytes(), node.pulses_per_litre, model)


@dataclass(frozen=True)
class Sensor:
    program: str  # the firmware module with `run(board)`
    model_kind: str
    settings: Callable[[Site, Node, Board, Model], dict[str, Any]]


SENSORS = {
    "microphone": Sensor("motewise_device.node_program", "road", _microphone_settings),
    "flow": Sensor("motewise_device.flow_program", "events", _flow_settings),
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
        own = {"program": "motewise_device.head_program", "pins": pins, "ds3231": site.head.ds3231}
        return common | own | head_config(site, site.key_bytes(), choose_methods(model, site))
    node = site.node(role)
    sensor = SENSORS.get(node.sensor)
    if sensor is None or sensor.model_kind != model.kind:
        raise MotewiseError(f"node {role} is a {node.sensor} node, which cannot run a '{model.kind}' model")
    return common | {"program": sensor.program} | sensor.settings(site, node, board, model)


def build_bundle(site: Site, model: Model, role: Role, board: Board, arch: str | None = None) -> dict[str, bytes]:
    """Contents by path. `arch` is for mpy-cross, and by default the board's."""
    settings = board_settings(site, model, role, board)
    share = _share(model, role, settings).to_bytes()
    if len(share) > MOST_SHARE_BYTES:
        raise MotewiseError(
            f"the model's share for {role_name(role)} is {len(share) // 1024} kB, and a board holds "
            f"{MOST_SHARE_BYTES // 1024}; train with fewer classes or a lower most_at_once"
        )
    files = compile_program(arch or board.arch, "motewise_device.boot", settings["program"])
    settings["version"] = hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
    return files | {"model.bin": share, "config.json": json.dumps(settings, ensure_ascii=False).encode()}


def _share(model: Model, role: Role, settings: dict[str, Any]) -> Model:
    """A board loads every table that it is given, so leave out what it will not run."""
    share = model.for_head() if role == HEAD else model.for_node(role)
    if settings.get("policy") == "thrifty":
        share.tables = {name: table for name, table in share.tables.items() if name.split(".")[1] not in _ZONE_PARTS}
        share.meta.pop("zone", None)
    share.meta.pop("follower" if role == HEAD else "tracker", None)
    return share
