"""Nodes that measure the strength of a beacon's radio signal, and that beacon."""

import json
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise.cluster.settings import board_key
from motewise.sensors._base import Entity, RadioLoad, Section, Sensor, Setting, Stamp
from motewise.sensors._inputs import ROW_GATEWAY, check_alone, every_ms, round_load, round_settings
from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.sampling import record

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.cluster import Methods
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site

DEFAULT_EVERY_S = 2
_MIN_RECEIVERS = 3
_RADIOS = "motewise_device.drivers.node_radio"
_SITE_TEMPLATE = """
# x_m and y_m are each node's place in metres. The beacon is the board that moves.
every_s = {every_s}  # each row of the log is the mean over this long
"""


class SignalRow(NamedTuple):
    """The beacon's mean strength over one round, dated at its middle."""

    serial: int
    time_ms: int | None
    levels_dbm: tuple[tuple[int, float | None], ...]  # of each node that reported; None if it heard no frame
    elapsed_ms: int | None = None


def receivers(site: "Site") -> list["Node"]:
    """The nodes, but for a beacon."""
    return [node for node in site.nodes if not getattr(node, "beacon", False)]


class SignalStrength(Sensor[SignalRow]):
    name = "signal"
    title = "Beacon receivers"
    model_kind = "locate"

    program = "motewise_device.programs.signal_node:run"
    gateway = ROW_GATEWAY
    tally = "motewise_core.sampling.tally:SignalTally"
    simulator = "motewise.virtual.wires:play_levels"

    node_settings = {"beacon": Setting(False, "it sends, and the others measure")}
    default_node_count = 4
    site_template = _SITE_TEMPLATE
    to_enter = "each node's measured x_m and y_m"

    journal_tags = (record.SIGNAL_TAG,)
    event_type = SignalRow
    table = "signal_rows"
    topic = "signal"
    columns = ("nearest", "heard_by", "levels_dbm")

    def check_site(self, site: "Site") -> None:
        check_alone(site, self.name)
        fixed = receivers(site)
        if len(site.nodes) != len(fixed) + 1 or len(fixed) < _MIN_RECEIVERS:
            raise ValueError(f"a signal site needs one node with beacon = true, and {_MIN_RECEIVERS} or more without")
        for node in fixed:
            if not {"x_m", "y_m"} <= node.model_fields_set:
                raise ValueError(f"node {node.id} needs x_m and y_m; give its place in metres")

    def initial_settings(self, street: "Site", board: "Board", model: Model | None) -> dict[str, Any]:
        nodes: list[dict[str, Any]] = [{"id": node.id, "x_m": node.x_m, "y_m": node.y_m} for node in street.nodes]
        nodes.append({"id": len(nodes) + 1, "beacon": True})
        return {"every_s": DEFAULT_EVERY_S, "nodes": [node | {"sensor": self.name} for node in nodes]}

    def node_lines(self, node: "Node") -> list[str]:
        if node.setting("beacon"):
            return super().node_lines(node)
        return [f'sensor = "{self.name}"', f"x_m = {node.x_m}", f"y_m = {node.y_m}"]

    def input_names(self, site: "Site") -> list[str]:
        return [f"node{node.id}" for node in receivers(site)]

    def board_model(self, site: "Site", model: Model | None) -> Model:
        """A locate model runs on the host, so a new one needs no flashing."""
        return Model(self.model_kind, {})

    def head_settings(self, site: "Site", model: Model) -> dict[str, Any]:
        return {"every_ms": every_ms(site, DEFAULT_EVERY_S), "row_tag": record.SIGNAL_TAG}

    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: "Methods") -> dict[str, Any]:
        from motewise_core.radio.session import Signer

        is_beacon = node.setting("beacon")
        own = round_settings(site, node, every_ms(site, DEFAULT_EVERY_S), [] if is_beacon else [node.id])
        own["beacon"] = Signer(board_key(site), b"").seal(bytes([wire.KIND_BEACON])).hex()
        own["pins"] = board.pins_for(self.name)
        if is_beacon:
            return own | {"program": f"{self.program}_beacon", "radio": f"{_RADIOS}:BeaconRadio", "slot_ms": 0}
        return own | {"radio": f"{_RADIOS}:ListeningRadio"}

    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        from motewise_core.sampling.node import Receiver

        return [Receiver(settings, bytes(16), 0, 0)]  # a beacon holds as much

    def radio_load(self, site: "Site", node: "Node", vehicles_per_day: int) -> RadioLoad:
        from motewise_core.sampling.node import BEACON_FRAMES

        load = round_load(every_ms(site, DEFAULT_EVERY_S), len(receivers(site)), 1 + BEACON_FRAMES)
        return load._replace(always_listens=not node.setting("beacon"))

    def read_entry(self, stamp: Stamp, tag: int, body: bytes) -> list[SignalRow]:
        levels = struct.iter_unpack(record.VALUE, body)
        levels_dbm = tuple((node, None if math.isnan(level) else round(level, 2)) for node, level in levels)
        return [SignalRow(stamp.serial, stamp.time_ms, levels_dbm, stamp.elapsed_ms)]

    def row(self, event: SignalRow, site: "Site") -> list[str]:
        heard = {f"node{node}": level for node, level in event.levels_dbm if level is not None}
        levels = " ".join(f"{name}={level:g}" for name, level in heard.items())
        return [max(heard, key=heard.__getitem__, default="not heard"), str(len(heard)), levels]

    def export(self, events: Sequence[SignalRow]) -> Iterator[Sequence[Any]]:
        nodes = sorted({node for event in events for node, _ in event.levels_dbm})
        yield ["time_ms", *(f"node{node}" for node in nodes)]
        yield from ([event.time_ms, *map(dict(event.levels_dbm).get, nodes)] for event in events)

    def message(self, event: SignalRow, site: "SiteInfo") -> dict[str, object]:
        return {"levels_dbm": {f"node{node}": level for node, level in event.levels_dbm}}

    def state(self, today: "Today") -> dict[str, Any]:
        """`levels_dbm` follows the site file's order."""
        time_ms, stored = today.latest("time_ms", "levels_dbm") or (None, "[]")
        heard = {f"node{node}": level for node, level in json.loads(stored) if level is not None}
        latest = {
            "time": today.iso(time_ms),
            "nearest": max(heard, key=heard.__getitem__, default=None),
            "levels_dbm": [heard.get(name) for name in today.site.inputs or ()],
        }
        return {"today": today.period(), "latest": latest}

    def section(self, records: "Records") -> Section | None:
        node, level = (f"json_extract(value, '$[{at}]')" for at in (0, 1))
        columns = f"'Node ' || {node}, count(*), count({level}), min({level}), avg({level}), max({level})"
        cells = f"{self.table}, json_each(levels_dbm)"
        rows = records.select(columns, cells, self.time_field, f"GROUP BY {node} ORDER BY {node}")
        if not rows:
            return None
        ((rounds,),) = records.select("count(*)", self.table, self.time_field)
        titles = {"Node": 0, "Rounds": 0, "Heard in": 0, "Weakest, dBm": 1, "Mean, dBm": 1, "Strongest, dBm": 1}
        return Section("Beacon", titles, rows, f"{rounds:,} rounds of signal strength")

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        yield Entity("sensor", "nearest", "Nearest node", "value_json.latest.nearest", {})
        options = {"device_class": "signal_strength", "state_class": "measurement", "unit_of_measurement": "dBm"}
        for at, name in enumerate(site.inputs or ()):
            level = f"value_json.latest.levels_dbm[{at}]"
            yield Entity("sensor", "beacon", f"Beacon at {name}", level, options, subject=name)


SENSOR = SignalStrength()
