"""A water meter that gives pulses."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise.errors import MotewiseError
from motewise.sensors._base import Entity, Pin, RecordFormat, Section, Sensor, Setting, Stamp
from motewise_core.flow import record
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.cluster import Methods
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site

_MIN_PULSES = 8  # in a step, at the strongest class's flow
_MAX_PULSES_PER_LITRE = 20_000  # a pulse is kept in whole microlitres, so this is within 1%
_MAX_STEP_ML = 500_000  # keeps a step's microlitres within 2^30
_FIRST_RELEASE_TAG = 135  # its heads stored a node's id and record under this journal tag


class FlowEvent(NamedTuple):
    """One use of water at a flow meter."""

    serial: int
    start_ms: int | None
    duration_ms: int
    node: int
    class_name: str | None
    volume_l: float
    confidence: int | None = None  # 0..100
    leak: bool = False
    elapsed_ms: int | None = None  # since the start of the source's Undated stretch, where start_ms is None


def flow_config(node_id: int, key: bytes, pulses_per_litre: float, model: Model) -> dict[str, Any]:
    """The `config` of `motewise_core.flow.node.FlowNode`."""
    from motewise_core.flow.recogniser import TOP_FLOW

    rules = model.meta["events"]
    step_s, pulse_ml = rules["step_ms"] / 1000, 1000 / pulses_per_litre
    top_pulses = rules["top_ml_s"] * step_s / pulse_ml
    if top_pulses < _MIN_PULSES:
        raise MotewiseError(
            f"node {node_id}: {pulses_per_litre:g} pulses_per_litre is too coarse for the model's {step_s:g} s steps; "
            f"use a meter with {math.ceil(pulses_per_litre * _MIN_PULSES / top_pulses)} or more, "
            "or train on readings that are further apart"
        )
    if pulses_per_litre > _MAX_PULSES_PER_LITRE:
        raise MotewiseError(f"node {node_id}: pulses_per_litre is over the limit of {_MAX_PULSES_PER_LITRE}; check it")
    return {
        "id": node_id,
        "key": key.hex(),
        "pulse_ul": round(1000 * pulse_ml),
        "pulse_flow_q8": round(256 * TOP_FLOW / top_pulses),
        "max_pulses": math.ceil(min(rules["most_ml_s"] * step_s, _MAX_STEP_ML) / pulse_ml),
    }


class FlowMeter(Sensor[FlowEvent]):
    name = "flow"
    title = "Flow meter"
    model_kind = "events"

    program = "motewise_device.programs.flow_node:run"
    pins = (Pin("pulse"),)  # a meter stops at either level
    tally = "motewise_core.flow.tally:FlowTally"
    simulator = "motewise.virtual.inputs:play_trace"

    node_settings = {"pulses_per_litre": Setting(450.0, "from the data sheet", {"gt": 0})}
    to_enter = "each meter's pulses_per_litre"

    record = RecordFormat(record.KIND, record.FIELDS, record.LAYOUT)
    journal_tags = (_FIRST_RELEASE_TAG,)
    event_type = FlowEvent
    time_field = "start_ms"
    table = "flow_events"
    topic = "flow"
    columns = ("class", "volume_l", "leak")

    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: "Methods") -> dict[str, Any]:
        pins = {"pins": board.pins_for(self.name)}
        return pins | flow_config(node.id, site.key_bytes(), node.setting("pulses_per_litre"), model)

    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        from motewise_core.flow.node import FlowNode

        return [FlowNode(read_model(), settings, bytes(16), 0)]

    def check_board(self, board: "Board") -> None:
        if not board.chip.counts_pulses:
            raise MotewiseError(
                f"board {board.name}: its chip has no pulse counter; use an ESP32, ESP32-S3 or ESP32-C6"
            )

    def convert(self, fields: dict[str, int], stamp: Stamp, trusted: bool) -> dict[str, object]:
        """The class index of a node with another model may mean another class."""
        return {
            "duration_ms": fields["duration_ms"],
            "class_name": stamp.class_name(fields["class_index"]) if trusted else None,
            "volume_l": fields["volume_ml"] / 1000,
            "confidence": fields["confidence"] if trusted else 0,
            "leak": bool(fields["leak"]),
        }

    def read_entry(self, stamp: Stamp, tag: int, body: bytes) -> list[FlowEvent]:
        return self.read_record(stamp, body[0], body[1:], trusted=True)

    def row(self, event: FlowEvent, site: "Site") -> list[str]:
        name = event.class_name or ("leak" if event.leak else "unknown")
        return [name, f"{event.volume_l:.2f}", "yes" if event.leak else "no"]

    def message(self, event: FlowEvent, site: "SiteInfo") -> dict[str, object]:
        values = {name: getattr(event, name) for name in ("node", "duration_ms", "volume_l", "leak")}
        return {"class": event.class_name} | values

    def state(self, today: "Today") -> dict[str, Any]:
        volume_l = today.total("volume_l")
        water = {"volume_l": round(volume_l, 2), "leak": bool(today.total("leak"))}
        return {"today": today.period() | (water if today.coverage or volume_l else dict.fromkeys(water))}

    def section(self, records: "Records") -> Section | None:
        columns = "ifnull(class_name, 'unknown'), count(*), sum(volume_l), sum(leak)"
        uses = records.select(columns, self.table, self.time_field, "GROUP BY 1 ORDER BY 3 DESC")
        summary = f"{sum(use[2] for use in uses):,.1f} litres"
        return Section("Water use", {"Class": 0, "Events": 0, "Litres": 1, "Leaks": 0}, uses, summary) if uses else None

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        water = {"device_class": "water", "state_class": "total_increasing", "unit_of_measurement": "L"}
        yield Entity("sensor", "water", "Water today", "value_json.today.volume_l", water)
        yield Entity("binary_sensor", "leak", "Leak today", "value_json.today.leak", {"device_class": "moisture"})


SENSOR = FlowMeter()
