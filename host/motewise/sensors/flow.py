"""A water meter that gives pulses."""

import math
from typing import TYPE_CHECKING, Any

from motewise.boards import Board
from motewise.cluster import Methods
from motewise.errors import MotewiseError
from motewise.sensors._base import Sensor
from motewise_core.model import Model

if TYPE_CHECKING:
    from collections.abc import Callable

    from motewise.site import Node, Site

_MIN_PULSES = 8  # in a step, at the strongest class's flow
_MAX_PULSES_PER_LITRE = 20_000  # a pulse is kept in whole microlitres, so this is within 1%
_MAX_STEP_ML = 500_000  # keeps a step's microlitres within 2^30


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
        "most_pulses": math.ceil(min(rules["most_ml_s"] * step_s, _MAX_STEP_ML) / pulse_ml),
    }


class FlowMeter(Sensor):
    model_kind = "events"
    program = "motewise_device.programs.flow_node:run"

    def settings(self, site: "Site", node: "Node", board: Board, model: Model, methods: Methods) -> dict[str, Any]:
        return {"pins": board.pins_for("pulse")} | flow_config(node.id, site.key_bytes(), node.pulses_per_litre, model)

    def objects(self, read_model: "Callable[..., Model]", settings: dict[str, Any]) -> list[object]:
        from motewise_core.flow.node import FlowNode

        return [FlowNode(read_model(), settings, bytes(16), 0)]


SENSOR = FlowMeter()
