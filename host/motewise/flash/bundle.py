"""The files that one board needs: its program, compiled for it, its part of the model, and its settings."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, TypeVar

from motewise.boards import Board, load_board
from motewise.cluster import Methods, choose_methods, head_config, settings_json
from motewise.cluster.classes import for_classes, is_starter
from motewise.cluster.settings import board_key, references, sleep_clock, user_sources
from motewise.errors import MotewiseError
from motewise.flash.budget import CHIP_MEMORY, KB, Budget, demand_of
from motewise.flash.heap_sizes import reachable
from motewise.flash.versions import RECEIVER_MODULE, TRIAL_MODULES, cluster_version, with_updates
from motewise.flash.wifi import WifiPart, wifi_node_settings, wifi_part
from motewise.modelfile import load_model
from motewise.road.models import load_road_model
from motewise.runtimes.program import Program, compile_program
from motewise.sensors import SENSORS, Sensor
from motewise.site import Site
from motewise_core.components import find
from motewise_core.model import Model, read_model

HEAD: Literal["head"] = "head"
Role = Literal["head"] | int  # or a node's id
_Asked = TypeVar("_Asked", bound=Role | None)
_NO_RADIO = "motewise_device.drivers.no_radio:NoRadio"
# The firmware unloads these.
_START_UP_ONLY = ("motewise_core.selftest", "motewise_device.drivers.heap", *TRIAL_MODULES)
_ROOMY_BOARDS = ("esp32", "esp32s3", "esp32s3-psram")  # from the least memory to the most
_FRAME_BYTES = 1470  # the radio's buffer for one frame; 250 before MicroPython 1.29
# The file system's caches, the drivers' objects and a head's queues. Fitted to the emulated ESP32.
_OTHER_NODE_BYTES, _OTHER_HEAD_BYTES = 5000, 2500


def load_site_model(site: Site, name: str | Path) -> Model:
    """The model for a site's kind of sensor, from a path, or the word `starter` or `none`."""
    sensor = site.sensor
    if name == "none":
        return sensor.board_model(site, None)
    return sensor.board_model(site, load_road_model(name) if site.is_road else load_model(name, sensor.model_kind))


def class_warning(site: Site, model: Model) -> str:
    """Empty if a model has the site's classes. The starter may count with none, and any other is refused."""
    difference = site.class_difference(model.meta["classes"]) if model.kind == "road" else ""
    if difference and not is_starter(model):
        raise MotewiseError(f"{difference}; flash a model trained for this site, or change classes in the site file")
    return difference and f"{difference}; passes will have no class until you flash a model trained for this site"


def role_name(role: Role) -> str:
    return HEAD if role == HEAD else f"node {role}"


def roles(site: Site) -> list[Role]:
    """One for each of the site's boards."""
    return [HEAD, *(node_id for node_id in site.node_ids if node_id != site.head.node)]


def board_role(site: Site, role: _Asked) -> _Asked | Literal["head"]:
    """The node that shares the head's board is flashed as the head, and a site of one board has no other part."""
    return HEAD if (role is None and site.is_one_box) or (role is not None and role == site.head.node) else role


def board_for(site: Site, role: Role, folder: str | Path = ".") -> Board:
    """`folder` is the site file's, where a profile of the user's own is looked for."""
    return load_board((site.head if role == HEAD else site.node(role)).board, folder)


def build_bundle(
    site: Site, model: Model, role: Role, board: Board, arch: str | None = None, methods: Methods | None = None
) -> dict[str, bytes]:
    """Contents by path, unless they would not fit. `arch` is for mpy-cross, and by default the board's."""
    return Bundle(site, model, role, board, methods).files(arch or board.arch)


@dataclass
class Bundle:
    """`methods` are by default the site's. Its members raise for anything that cannot work."""

    site: Site
    model: Model
    role: Role
    board: Board
    methods: Methods | None = None

    def __post_init__(self) -> None:
        self.model = for_classes(self.model, self.site.classes)
        self.role = board_role(self.site, self.role)

    @property
    def node_id(self) -> int | None:
        """Of the node that the board runs, which a head's may too."""
        return self.site.head.node if self.role == HEAD else self.role

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What the board will read from `config.json`."""
        site, board = self.site, self.board
        class_warning(site, self.model)
        common = {
            "site": site.name,
            "board": board.name,
            "channel": site.radio_channel(),
            "cluster_version": cluster_version(site, self._methods),
            "battery_divider_q8": round(256 * board.battery_divider),
        }
        if self.role != HEAD:
            return with_updates(site, common | self._node_settings, self._model_bytes)
        if self.node_id is None:
            return common | self._head_settings()
        pins = self._node_settings["pins"] | board.pins_for("head")
        if site.head.ds3231 and len(set(pins.values())) < len(pins):
            raise MotewiseError(f"board {board.name}: the microphone and the DS3231 share a pin; move sda or scl")
        shared = {"program": "motewise_device.programs.box:run", "pins": pins}
        if site.is_one_box and not site.wifi:
            shared["radio"] = _NO_RADIO
        # An id marks a node. This one's head hears it at any time.
        node = {name: value for name, value in self._node_settings.items() if name not in ("id", "uplink_spec")}
        return common | node | self._head_settings() | shared

    @cached_property
    def _node_settings(self) -> dict[str, Any]:
        site = self.site
        assert self.node_id is not None
        own = {"program": self._sensor.program, "radio": "motewise_device.drivers.node_radio:NodeRadio"}
        own |= self._sensor.settings(site, site.node(self.node_id), self.board, self.model, self._methods)
        return own | wifi_node_settings(site) | {"key": board_key(site).hex()}

    def _head_settings(self) -> dict[str, Any]:
        site, board = self.site, self.board
        pins = board.pins_for("head")
        own: dict[str, Any]
        if site.head.ds3231 and not {"sda", "scl"} <= pins.keys():
            raise MotewiseError(f"board {board.name}: add sda and scl under [pins] for the DS3231")
        own = {"program": "motewise_device.programs.head:run", "radio": "motewise_device.drivers.head_radio:HeadRadio"}
        wiring = {"gateway": self._sensor.gateway, "pins": pins, "ds3231": site.head.ds3231}
        # For the journal, which may be fetched with another street's site file.
        own["about"] = {"timezone": site.timezone, "directions": site.directions}
        if self._methods.windows:
            own["about"]["sleep_clock"] = sleep_clock(site)
        wiring |= self._sensor.head_settings(site, self.model)
        return own | wiring | head_config(site, board_key(site), self._methods) | self._wifi.settings

    def files(self, arch: str) -> dict[str, bytes]:
        budget = self.budget()
        if budget.short_bytes:
            raise MotewiseError(self._refusal(budget))
        files = self._program(arch).files
        settings = self.settings | {"version": hashlib.sha256(b"".join(files.values())).hexdigest()[:8]}
        if self.role == HEAD and self.node_id is not None:  # the head's work holds up its listening
            budget = budget.with_more_audio()
            settings["dma_blocks"] = budget.dma_blocks
        is_chip = arch == self.board.arch  # the heap of a virtual board does not grow
        if is_chip and budget.areas_bytes not in ([], [budget.chip.first_area_bytes]):
            settings["areas_bytes"] = budget.areas_bytes
        files = files | self._wifi.files
        return files | {"model.bin": self._model_bytes, "config.json": settings_json(settings).encode()}

    def budget(self, board: Board | None = None) -> Budget:
        """For the board itself, or for another's memory in its place."""
        board = board or self.board
        program, objects = self._program(board.arch), self._objects()
        # A core module that is imported only when needed counts if some object is of one of its classes.
        roots = [name for name in program.modules if not name.startswith(("motewise_core.", RECEIVER_MODULE))]
        loaded = program.loaded_by(
            [*roots, *_START_UP_ONLY, "motewise_core.model", *(type(item).__module__ for item in reachable(objects))]
        )
        start_up_only = _START_UP_ONLY if self.role == HEAD else (*_START_UP_ONLY, "motewise_core.model")
        unloaded = [loaded.pop(name) for name in start_up_only if name in loaded]
        buffer_bytes = _OTHER_HEAD_BYTES if self.role == HEAD else _OTHER_NODE_BYTES
        memory = CHIP_MEMORY[board.chip.name]
        if board.psram:
            memory = memory.with_psram()
        if self.settings["radio"] == _NO_RADIO:
            memory = memory.without_radio()
        else:
            buffer_bytes += program.constant(self.settings["radio"].partition(":")[0], "_RING_BYTES") + _FRAME_BYTES
        dma_blocks = program.constant("motewise_device.drivers.microphone", "BLOCKS")
        demand = demand_of(list(loaded.values()), unloaded, objects, buffer_bytes, dma_blocks, self._wifi.system_bytes)
        return Budget(demand, memory)

    @cached_property
    def _wifi(self) -> WifiPart:
        folder = self._methods.site_folder or Path()
        return wifi_part(self.site, self.model, folder) if self.role == HEAD else WifiPart()

    @cached_property
    def _methods(self) -> Methods:
        return self.methods or choose_methods(self.model, self.site)

    @cached_property
    def _sensor(self) -> Sensor:
        """The head's is that of the first node that can run the model."""
        nodes = self.site.nodes if self.node_id is None else [self.site.node(self.node_id)]
        for node in nodes:
            if SENSORS[node.sensor].model_kind == self.model.kind:
                return SENSORS[node.sensor]
        raise MotewiseError(
            f"node {nodes[0].id} is a {nodes[0].sensor} node, which cannot run a '{self.model.kind}' model"
        )

    @cached_property
    def _model_bytes(self) -> bytes:
        is_head, node_id = self.role == HEAD, self.node_id
        part = self.model.for_head() if node_id is None else self.model.for_node(node_id, is_head)
        self._sensor.trim(part, self._methods, is_head, node_id is not None)
        return part.to_bytes()

    def _program(self, arch: str) -> Program:
        settings = self.settings
        own = [settings["gateway"]] if self.role == HEAD else []
        own += self._sensor.repl_functions if self.node_id is not None else ()
        own += ["-motewise_core.tracker:Tracker"] if "tracker_spec" in settings else ()
        entry_points = ["motewise_device.boot:start", settings["program"], settings["radio"], *own]
        return compile_program(
            arch, [*entry_points, *references(settings)], user_sources(settings), self._sensor.user_modules
        )

    def _objects(self) -> list[object]:
        models: list[Model] = []  # a head shares its node's

        def read(scratch: Any = None) -> Model:
            models.append(read_model(io.BytesIO(self._model_bytes), len(self._model_bytes), scratch))
            return models[-1]

        objects = [] if self.node_id is None else self._sensor.objects(read, self._node_settings)
        if self.role != HEAD:
            return objects
        model = models[0] if models else read()
        store = SimpleNamespace(span=lambda above=-1: (0, 0), size=lambda segment: 0, read_tail=bytes)
        gateway = find(self.settings["gateway"])(model, self.settings, store, None, bytes(24), 0, False, 0)
        return [*objects, gateway, *self._wifi.objects]

    def _refusal(self, budget: Budget) -> str:
        roomier = [name for name in _ROOMY_BOARDS if not self.budget(load_board(name)).short_bytes]
        cures = [f'use an {name} board (board = "{name}" in the site file)' for name in roomier[:1]]
        return (
            f"{role_name(self.role)} needs {-(-budget.short_bytes // KB)} kB more memory than an "
            f"{self.board.chip.name} has{'' if roomier else ', and no other chip has enough'}; "
            f"{', or '.join([*cures, *self._savings()])}"
        )

    def _savings(self) -> list[str]:
        """What the user could do without. A smaller model saves too little to stand in for any of the first three."""
        site, savings = self.site, []
        if self._wifi.system_bytes:
            savings.append("leave out [wifi] or its TLS")
        if self.role == HEAD and self.node_id is not None:
            savings.append("give the head a board of its own (no node under [head])")
        elif self.node_id is not None and site.node(self.node_id).pair_m:
            savings.append("use one microphone (no pair_m)")
        if not site.is_road:
            return [*savings, "use a smaller model or fewer inputs"]
        if not savings:
            savings.append("train with fewer classes or a lower most_at_once")
        return savings if self._methods.policy == "thrifty" else [*savings, "use policy thrifty"]
