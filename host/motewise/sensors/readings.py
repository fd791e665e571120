"""Analogue pins, or a user's own functions, sampled in rounds. The head logs the fused value, or else each reading."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise._common.names import fold, quoted
from motewise.cluster.extensions import BoardFunction, is_reference
from motewise.errors import MotewiseError
from motewise.sensors._base import Entity, Pin, RadioLoad, Section, Stamp
from motewise.sensors._inputs import ROW_GATEWAY, InputsSensor, every_ms, round_load, round_settings
from motewise_core.model import Model
from motewise_core.sampling import record

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.cluster import Methods
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site

DEFAULT_EVERY_S = 30
_SITE_TEMPLATE = """
# Each input is an analogue pin, read as volts * scale + offset, or {{ function = "my_file.py:my_function" }}.
every_s = {every_s}  # between samples; with a model, the interval of the table that it was trained on
"""


class Reading(NamedTuple):
    """One round's fused value, or with no model one input's reading. With neither value nor class, it is missing."""

    serial: int
    time_ms: int | None
    name: str  # the model's target, or the input
    value: float | None = None
    class_name: str | None = None
    fused_from: int | None = None  # how many readings were usable; None for an input's own reading
    elapsed_ms: int | None = None


def _number(value: float) -> float | None:
    """With the digits that a float32 has."""
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _model_inputs(model: Model) -> list[str]:
    """The names of the channels, in order."""
    if "fuse" not in model.meta:
        return model.meta["inputs"]
    if "host" not in model.meta:
        raise MotewiseError("this model was trained on arrays and knows no column names; train it on a table")
    for source in model.meta["host"]["sources"]:
        if source["as"] != "number":
            raise MotewiseError(
                f"the model's input {quoted(source['name'])} is text or a time, and nodes send only numbers; "
                "write it as a number in the table, or train with --ignore"
            )
    return [source["name"] for source in model.meta["host"]["sources"]]


class Readings(InputsSensor[Reading]):
    name = "readings"
    title = "Sensor cluster"
    model_kind = "fuse"

    program = "motewise_device.programs.readings_node:run"
    gateway = "motewise_core.sampling.head:FusingGateway"
    user_modules = ("dht", "ds18x20", "esp32", "machine", "onewire", "time")
    tally = "motewise_core.sampling.tally:ReadingsTally"
    simulator = "motewise.virtual.wires:play_readings"

    input_keys = {"pin": int, "scale": float, "offset": float, "function": str}
    example_input = {"pin": 34, "scale": 1.0, "offset": 0.0}
    example_pin = Pin("an input", is_analogue=True)
    default_node_count = 4
    site_template = _SITE_TEMPLATE
    to_enter = "every_s and each input's pin, scale and offset"

    journal_tags = (record.READINGS_TAG, record.FUSED_CLASS_TAG, record.FUSED_NUMBER_TAG)
    event_type = Reading
    table = "readings"
    topic = "reading"
    columns = ("name", "value", "fused_from")

    def check_input(self, settings: dict[str, Any]) -> None:
        if "function" not in settings:
            if "pin" not in settings or settings.get("scale") == 0:
                raise ValueError("give it a pin, with a scale that is not 0, or else a function")
        elif len(settings) > 1 or not is_reference(settings["function"]):
            raise ValueError('write a function as { function = "FILE.py:NAME" }, with no other setting')

    def initial_settings(self, street: "Site", board: "Board", model: Model | None) -> dict[str, Any]:
        names = _model_inputs(model) if model else [f"input{node_id}" for node_id in street.node_ids]
        nodes = self.initial_nodes(dict.fromkeys(names, self.example_input), len(street.nodes), board)
        return {"every_s": DEFAULT_EVERY_S, "nodes": nodes}

    def board_model(self, site: "Site", model: Model | None) -> Model:
        """With no model, the names stand in for one, so that boards which number the channels differently notice."""
        return model or Model(self.model_kind, {"inputs": self.input_names(site)})

    def trim(self, part: Model, methods: "Methods", is_head: bool, is_node: bool) -> None:
        if not is_head:
            part.meta = {"identity": part.identity()}

    def head_settings(self, site: "Site", model: Model) -> dict[str, Any]:
        self._channels(site, model)
        own = {"every_ms": every_ms(site, DEFAULT_EVERY_S), "row_tag": record.READINGS_TAG}
        if "fuse" not in model.meta:
            return own | {"gateway": ROW_GATEWAY, "names": _model_inputs(model)}
        return own | {"names": [model.meta["host"]["target"], *model.meta["fuse"]["classes"]]}

    def _channels(self, site: "Site", model: Model) -> dict[str, int]:
        wanted, named = _model_inputs(model), self.input_names(site)
        for names, others, problem in (
            (named, wanted, "the model has no input {}; name each as its column was, out of {}"),
            (wanted, named, "no node has the model's input {}; add it to the site file, which has {}"),
        ):
            for name in names:
                if fold(name) not in map(fold, others):
                    raise MotewiseError(problem.format(quoted(name), ", ".join(others)))
        return {name: list(map(fold, wanted)).index(fold(name)) for name in named}

    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: "Methods") -> dict[str, Any]:
        inputs, channels = node.setting("inputs"), self._channels(site, model)
        own = round_settings(site, node, every_ms(site, DEFAULT_EVERY_S), [channels[name] for name in inputs])
        sources: list[object] = []
        pins = {}
        for name, each in inputs.items():
            if "function" not in each:
                pins[self.example_pin._replace(name=quoted(name))] = each["pin"]
                range_uv = [1000 * end_mv for end_mv in board.chip.adc_range_mv]
                sources.append([each["pin"], each.get("scale", 1), each.get("offset", 0), *range_uv])
            elif methods.site_folder is None:
                raise MotewiseError(f"input {quoted(name)} names a file; give the site file's folder too")
            else:
                sources.append(key := f"input{len(sources)}_spec")
                own[key] = BoardFunction(each["function"], methods.site_folder)
        return own | {"sources": sources, "pins": board.pins_for(self.name, pins)}

    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        from motewise_core.sampling.node import ReadingsNode

        return [ReadingsNode(settings, bytes(16), 0, 0, settings["sources"])]

    def radio_load(self, site: "Site", node: "Node", vehicles_per_day: int) -> RadioLoad:
        """The journal's share is for a head with no model, which needs more."""
        return round_load(every_ms(site, DEFAULT_EVERY_S), len(self.input_names(site)))

    def read_entry(self, stamp: Stamp, tag: int, body: bytes) -> Iterable[Reading]:
        place, time_ms, elapsed_ms, names = stamp
        if tag == record.READINGS_TAG:
            values = dict(struct.iter_unpack(record.VALUE, body))
            for channel, name in enumerate(names):
                value = _number(values.get(channel, math.nan))
                yield Reading(place << 8 | channel, time_ms, name, value, elapsed_ms=elapsed_ms)
            return
        is_class = tag == record.FUSED_CLASS_TAG
        usable, result = struct.unpack(record.FUSED_CLASS if is_class else record.FUSED_NUMBER, body)
        value = _number(result) if usable and not is_class else None
        class_name = stamp.class_name(1 + result) if usable and is_class else None
        yield Reading(place << 8, time_ms, names[0], value, class_name, usable, elapsed_ms)

    def row(self, event: Reading, site: "Site") -> list[str]:
        cells = event.name, event.class_name or event.value, event.fused_from
        return ["" if cell is None else str(cell) for cell in cells]

    def export(self, events: Sequence[Reading]) -> Iterator[Sequence[Any]]:
        """A row for each round, and a column for each name."""
        names = list(dict.fromkeys(event.name for event in events))
        yield ["time_ms", *names]
        for time_ms, own in groupby(events, lambda event: event.time_ms):
            values = {event.name: event.class_name or event.value for event in own}
            yield [time_ms, *map(values.get, names)]

    def state(self, today: "Today") -> dict[str, Any]:
        time_ms, value, fused_from = today.latest("time_ms", "coalesce(class_name, value)", "fused_from") or [None] * 3
        latest = {"time": today.iso(time_ms), "value": value if fused_from else None, "fused_from": fused_from}
        return {"today": today.period(), "latest": latest}

    def section(self, records: "Records") -> Section | None:
        """A row for each name, or for each of its classes."""
        columns = "name, class_name, count(*), count(coalesce(class_name, value)), min(value), avg(value), max(value)"
        groups = records.select(
            f"{columns}, avg(fused_from)", self.table, self.time_field, "GROUP BY 1, 2 ORDER BY min(seq)"
        )
        if not groups:
            return None
        rows: list[tuple[Any, ...]] = [
            (f"{name}: {class_name}" if class_name else name, known, rounds - known, *figures)
            for name, class_name, rounds, known, *figures in groups
        ]
        spans = [row[5] - row[3] for row in rows if row[3] is not None and row[5] > row[3]]
        places = min(max(2 - math.floor(math.log10(min(spans, default=1))), 0), 6)  # three digits of the least range
        titles = {"Reading": 0, "Values": 0, "Missing": 0} | dict.fromkeys(["Lowest", "Mean", "Highest"], places)
        summary = f"{sum(row[1] for row in rows):,} readings"
        return Section("Readings", titles | {"Inputs fused": 1}, rows, summary, "Missing values are in no figure.")

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        yield Entity("sensor", "fused", "Fused value", "value_json.latest.value", {})
        yield Entity("sensor", "fused_from", "Readings in use", "value_json.latest.fused_from", {})


SENSOR = Readings()
