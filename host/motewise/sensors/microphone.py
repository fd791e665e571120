"""A microphone beside a road."""

from array import array
from typing import TYPE_CHECKING, Any

from motewise.boards import Board, check_microphone
from motewise.cluster import TRACKS, Methods, node_config
from motewise.sensors._base import Sensor
from motewise_core.features.timing import slice_samples
from motewise_core.model import Model
from motewise_core.zone.fusion import FUSERS

if TYPE_CHECKING:
    from collections.abc import Callable

    from motewise.site import Node, Site

# These run once for each peak of sound or each epoch, so a node can read them from flash each time.
_SELDOM_RUN = ("node.follower.judge.layers", "node.follower.timer.layers", "node.zone.layers")


class Microphone(Sensor):
    model_kind = "road"
    program = "motewise_device.programs.road_node:run"
    repl_functions = ("motewise_device.programs.road_node:open_microphone",)
    gateway = "motewise_core.road.gateway:RoadGateway"

    def settings(self, site: "Site", node: "Node", board: Board, model: Model, methods: Methods) -> dict[str, Any]:
        signal = model.meta["signal"]
        own = {
            "pins": board.pins_for("microphone"),
            "rate_hz": signal["rate_hz"],
            "slice_samples": slice_samples(signal),
        }
        check_microphone(node.microphone or board.microphone, signal["rate_hz"])
        return own | node_config(node.id, site.key_bytes(), methods, board.settle_ms)

    def objects(self, read_model: "Callable[..., Model]", settings: dict[str, Any]) -> list[object]:
        from motewise_core.features import front_end
        from motewise_core.road.node import Node as RoadNode

        words = array("i", range(settings["slice_samples"]))
        model = read_model(words)
        return [words, front_end(model.meta["signal"], False, words), RoadNode(model, settings, bytes(16))]

    def trim(self, part: Model, methods: Methods, is_head: bool) -> None:
        is_built_in = methods.fusion in (TRACKS, *FUSERS)  # a user's fuser may build on any of them
        unused = set(FUSERS) - {methods.fusion} if is_built_in else set()
        if methods.fuser_spec is None:
            unused.add("zone")
            part.meta.pop("zone", None)
        part.tables = {name: table for name, table in part.tables.items() if name.split(".")[1] not in unused}
        part.meta.pop("follower" if is_head else "tracker", None)
        if not is_head:
            room_bytes = 4 * slice_samples(part.meta["signal"])
            part.meta["paged"] = [
                name for name in _SELDOM_RUN if 0 < len(bytes(part.tables.get(name, b""))) <= room_bytes
            ]


SENSOR = Microphone()
