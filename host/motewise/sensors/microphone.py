"""A microphone beside a road."""

import struct
from array import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise._common.decibels import dbfs
from motewise.cluster import TRACKS, Methods, node_config
from motewise.errors import MotewiseError
from motewise.sensors._base import Entity, Pin, RadioLoad, Record, Sensor, Stamp
from motewise_core.components import build, find
from motewise_core.features.timing import slice_samples
from motewise_core.model import Model
from motewise_core.road import records
from motewise_core.road.tally import pass_message
from motewise_core.store import journal
from motewise_core.zone.fusion import FUSERS

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site

_EPOCH_MS = 512  # of the default signal settings
_TRAFFIC_STATE = "motewise.road.mqtt_state:traffic_state"  # by name, since it builds on the log and the report
# These run once for each vehicle or each epoch, so a node can read them from flash each time.
_SELDOM_RUN = ("node.follower.class.layers", "node.zone.layers")
_DETECTORS = "node.follower.detector"  # a node holds one at a time


_SITE_TEMPLATE = """
# What to tell apart: up to 8 names, as they appear in labels and reports.
classes = {classes}

# x runs along the road and y across it, from the centre line, in metres.
# The stretch that the cluster covers reaches about 10 m past the outer nodes.
zone_m = {zone_m}
directions = {directions}  # what to call travel towards larger x, and towards smaller x
# most_at_once = 2  # vehicles in the zone, for the policies always and paper
# policy = "thrifty"  # or always, or paper
# microphone = "inmp441"  # or ics43434, or sph0645

# For the report.
# speed_limit_kmh = 50  # or speed_limit_mph = 30, which also gives speeds in miles per hour
# latitude = 60.16952  # in decimal degrees
# longitude = 24.93545
# client = "Town council"
# job = "2027-014"
# notes = "On lamp posts 12 to 15, outside the school."
"""


class Pass(NamedTuple):
    """One vehicle, as it passed the middle of the zone."""

    serial: int
    time_ms: int | None
    class_name: str | None = None
    direction: int | None = None  # 1 or -1
    speed_kmh: float | None = None
    confidence: int | None = None  # 0..100
    heard_by: int | None = None  # how many nodes
    levels_dbfs: tuple[tuple[int, float], ...] | None = None  # (node, level at closest approach)
    elapsed_ms: int | None = None  # since the start of the source's Undated stretch, where time_ms is None


class Level(NamedTuple):
    """The sound level at one node over one period."""

    serial: int
    start_ms: int
    end_ms: int
    node: int
    level_dbfs: float


class Levels(NamedTuple):
    """A slice's band levels, streamed with the time of its end."""

    node: int
    levels_q4: list[int]


class Sighted(NamedTuple):
    """A streamed sighting."""

    node: int
    odds_q4: int
    width_ms: int
    level_q4: int


class Microphone(Sensor[Pass]):
    """Its events are not a node's records: the head fuses sightings into passes, and journals those."""

    name = "microphone"
    title = "Traffic counter"
    model_kind = "road"

    program = "motewise_device.programs.road_node:run"
    repl_functions = ("motewise_device.programs.road_node:open_microphone",)
    gateway = "motewise_core.road.gateway:RoadGateway"
    pins = tuple(Pin(name, may_idle_high=False, is_input=name == "sd") for name in ("sck", "ws", "sd"))
    streams_levels = True
    tally = "motewise_core.road.tally:RoadTally"
    simulator = "motewise.virtual.inputs:play_recording"

    default_node_count = 4
    site_template = _SITE_TEMPLATE
    to_enter = "each node's measured x_m and y_m"

    journal_tags = (*range(journal.BEGIN), records.MINUTE_LEVELS_TAG)
    event_type = Pass
    table = "passes"
    period_tables = {"levels": Level}
    topic = "pass"
    columns = ("class", "direction", "speed_kmh")

    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: Methods) -> dict[str, Any]:
        signal = model.meta["signal"]
        own = {
            "pins": board.pins_for(self.name),
            "rate_hz": signal["rate_hz"],
            "slice_samples": slice_samples(signal),
        }
        board.check_microphone(signal["rate_hz"], node.microphone)
        return own | node_config(node.id, site.key_bytes(), methods, board.settle_ms, node)

    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        from motewise_core.features import front_end
        from motewise_core.road.node import make_node

        words = array("i", range(settings["slice_samples"] * settings.get("channels", 1)))
        model = read_model(words)
        engine = build(settings.get("front_end_spec", front_end), model.meta["signal"], False, words)
        return [words, engine, make_node(model, settings, bytes(16))]

    def trim(self, part: Model, methods: Methods, is_head: bool, is_node: bool) -> None:
        is_built_in = methods.fusion in (TRACKS, *FUSERS)  # a user's fuser may build on any of them
        unused = set(FUSERS) - {methods.fusion} if is_built_in else set()
        if methods.fuser_spec is None:
            unused.add("zone")
            part.meta.pop("zone", None)
        part.tables = {name: table for name, table in part.tables.items() if name.split(".")[1] not in unused}
        if not is_head:
            part.meta.pop("tracker", None)
        if not is_node:
            part.meta.pop("follower", None)
        else:
            room_bytes = 4 * slice_samples(part.meta["signal"])
            seldom = [name for name in _SELDOM_RUN if 0 < len(bytes(part.tables.get(name, b""))) <= room_bytes]
            part.meta["paged"] = [*seldom, _DETECTORS]

    def check_board(self, board: "Board") -> None:
        if board.microphone == "pdm" or "ws" not in board.pins:
            cause = (
                "its built-in microphone is PDM" if board.microphone == "pdm" else "no ws pin, as on a PDM microphone"
            )
            raise MotewiseError(
                f"board {board.name}: {cause}, and MicroPython reads only I2S. Wire an INMP441, ICS-43434 or SPH0645,"
                " and write a profile that names it and its sck, ws and sd pins"
            )

    def radio_load(self, site: "Site", node: "Node", vehicles_per_day: int) -> RadioLoad:
        if site.policy == "paper":  # it waits for a reply every epoch
            return RadioLoad(always_listens=True)
        return RadioLoad(period_ms=_EPOCH_MS) if site.policy == "always" else RadioLoad(vehicles_per_day)

    def check_site(self, site: "Site") -> None:
        for node in site.nodes:
            if node.sensor == self.name and len(site.nodes) > 1 and "x_m" not in node.model_fields_set:
                raise ValueError(f"node {node.id} has no x_m; give its place along the road in metres")
        if not site.classes:
            raise ValueError('classes is missing; add a line such as classes = ["light", "heavy"] at the top')
        if site.zone_m[1] - site.zone_m[0] < 1:
            raise ValueError("zone_m must give the covered stretch from low x to high x, such as [-10.0, 70.0]")

    def initial_settings(self, street: "Site", board: "Board", model: Model | None) -> dict[str, Any]:
        return street.model_dump(exclude_unset=True)

    def node_lines(self, node: "Node") -> list[str]:
        pair = f"pair_m = {node.pair_m}  # between the two sound holes; the one with L/R on GND is at the smaller x"
        return [f"x_m = {node.x_m}", f"y_m = {node.y_m}", *([pair] if node.pair_m else [])]

    def read_entry(self, stamp: Stamp, tag: int, body: bytes) -> Iterable[Record]:
        serial, time_ms, elapsed_ms, _ = stamp
        if tag != records.MINUTE_LEVELS_TAG:
            index, direction, speed_dkmh, heard_by = records.unpack_pass(body)
            name, speed_kmh = stamp.class_name(index), speed_dkmh / 10
            yield Pass(serial, time_ms, name, direction or None, speed_kmh or None, tag, heard_by, None, elapsed_ms)
        elif time_ms:
            for node, level_q4 in struct.iter_unpack(records.MINUTE_LEVEL, body):
                if level_q4:
                    yield Level(serial << 8 | node, time_ms - journal.SYNC_MS, time_ms, node, dbfs(level_q4))

    def read_live(self, kind: int, node: int, payload: bytes) -> Levels | Sighted | None:
        if kind == records.LEVELS_KIND:
            return Levels(node, records.unpack_levels(payload))
        return Sighted(node, *struct.unpack(records.SIGHTING, payload)) if kind == records.SIGHTING_KIND else None

    def row(self, event: Pass, site: "Site") -> list[str]:
        direction = site.directions[event.direction < 0] if event.direction else ""
        return [event.class_name or "unknown", direction, str(event.speed_kmh or "")]

    def message(self, event: Pass, site: "SiteInfo") -> dict[str, object]:
        return pass_message(event.class_name, event.direction or 0, event.speed_kmh, event.confidence, site.directions)

    def state(self, today: "Today") -> dict[str, Any]:
        return find(_TRAFFIC_STATE)(today)

    def section(self, records: "Records") -> None:
        """The traffic survey is the rest of the report."""

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        today, measurement = "value_json.today", {"state_class": "measurement"}
        total = {"state_class": "total_increasing", "unit_of_measurement": "vehicles", "icon": "mdi:car"}
        yield Entity("sensor", "today", "Vehicles today", f"{today}.count", total)
        for group, names in ("classes", site.classes), ("directions", site.directions):
            for at, name in enumerate(names):
                yield Entity("sensor", group, f"{name} today", f"{today}.{group}[{at}].count", total, subject=name)
        for period, title in ("last_15_min", "last 15 minutes"), ("last_hour", "last hour"):
            whole = f"value_json.{period}.count if value_json.{period}.complete else none"
            yield Entity("sensor", period, f"Vehicles, {title}", whole, total | measurement)
        speed = measurement | {"device_class": "speed", "unit_of_measurement": "km/h"}
        yield Entity("sensor", "v85", "85th percentile speed today", f"{today}.v85_kmh", speed)
        unreliable = "value_json.last_15_min.unreliable"
        yield Entity("binary_sensor", "unreliable", "Count unreliable", unreliable, {"device_class": "problem"})


SENSOR = Microphone()
