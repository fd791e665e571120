"""Motion sensors, door contacts and other switches."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.sensors._base import Entity, Pin, RadioLoad, RecordFormat, Section, Stamp
from motewise.sensors._inputs import InputsSensor, check_name
from motewise_core import switches
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.cluster import Methods
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site

# The states are those of CASAS logs. A contact closes to ground; a motion sensor drives its wire high.
KINDS = {
    "motion": {"low": "OFF", "high": "ON", "pull": "down"},
    "door": {"low": "CLOSE", "high": "OPEN", "pull": "up"},
    "item": {"low": "PRESENT", "high": "ABSENT", "pull": "up"},
    "contact": {"low": "ON", "high": "OFF", "pull": "up"},
}
_PULLS = ("up", "down", "none")
_EVENTS_PER_DAY = 2000  # of a node; assumed
_AWAKE_SHARE = 0.1  # above what a virtual board takes
_EVENT_BYTES = 25  # in the journal, with short names
_SITE_TEMPLATE = """
# An input's kind is motion, door, item or contact. Add low = "..." and high = "..." to name its states yourself.
"""


class SwitchEvent(NamedTuple):
    """A switch has changed its state."""

    serial: int
    time_ms: int | None
    node: int
    sensor: str
    state: str
    elapsed_ms: int | None = None


def wiring(settings: dict[str, Any]) -> dict[str, Any]:
    """An input's `pin`, `pull`, `low` and `high`."""
    return KINDS[settings.get("kind", "contact")] | settings


def _model_inputs(model: Model) -> dict[str, dict[str, Any]]:
    """An activity model's sensors that have one or two states. Those with numbers have the states `low` and `high`."""
    host, inputs = model.meta["host"], {}
    for index, name in enumerate(host["sensors"]):
        states = [state for sensor, state in host["cues"] if sensor == index and state.isupper()]
        kinds = [kind for kind, each in KINDS.items() if states and set(states) <= {each["low"], each["high"]}]
        if kinds:
            inputs[name] = {"pin": 0, "kind": kinds[0]}
        elif len(states) == 2:
            inputs[name] = {"pin": 0, "kind": "contact", "low": states[0], "high": states[1]}
    if not inputs:
        raise MotewiseError("none of the model's sensors has two states, as a switch does; leave out --model")
    return inputs


class Switches(InputsSensor[SwitchEvent]):
    name = "switch"
    title = "Switches"
    model_kind = "activity"

    program = "motewise_device.programs.switch_node:run"
    tally = "motewise_core.publishing.switches:SwitchTally"
    simulator = "motewise.virtual.wires:play_events"

    input_keys = {"pin": int, "kind": str, "low": str, "high": str, "pull": str}
    example_input = {"pin": 27, "kind": "motion"}
    example_pin = Pin("an input")
    site_template = _SITE_TEMPLATE
    to_enter = "each switch's name, pin and kind"

    record = RecordFormat(switches.KIND, "", "")  # text, which `read_record` decodes
    event_type = SwitchEvent
    table = "switch_events"
    topic = "switch"
    columns = ("sensor", "state", "node")

    def check_input(self, settings: dict[str, Any]) -> None:
        if "pin" not in settings:
            raise ValueError("give it a pin")
        for key, known in ("kind", list(KINDS)), ("pull", _PULLS):
            if key in settings and settings[key] not in known:
                raise ValueError(f"unknown {key} {quoted(settings[key])}; {suggestion(settings[key], known)}")
        states = [wiring(settings)[level] for level in ("low", "high")]
        for state in states:
            check_name("the state", state)
        if fold(states[0]) == fold(states[1]):
            raise ValueError(f"low and high are both {quoted(states[0])}; give both")

    def initial_settings(self, street: "Site", board: "Board", model: Model | None) -> dict[str, Any]:
        examples = {f"{kind}{at}": {"pin": 0, "kind": kind} for kind in ("motion", "door") for at in street.node_ids}
        return {"nodes": self.initial_nodes(_model_inputs(model) if model else examples, len(street.nodes), board)}

    def board_model(self, site: "Site", model: Model | None) -> Model:
        """An activity model runs on the host, so a new one needs no flashing."""
        return Model(self.model_kind, {})

    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: "Methods") -> dict[str, Any]:
        inputs = {name: wiring(each) for name, each in node.setting("inputs").items()}
        pins = {Pin(quoted(name), is_input=each["pull"] == "none"): each["pin"] for name, each in inputs.items()}
        return {
            "id": node.id,
            "key": site.key_bytes().hex(),
            "pins": board.pins_for(self.name, pins),
            "switches": [[each["pin"], each["pull"]] for each in inputs.values()],
            "payloads": [[f"{name}\t{each['low']}", f"{name}\t{each['high']}"] for name, each in inputs.items()],
        }

    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        return [switches.SwitchNode(settings, bytes(16), 0, [int] * len(settings["switches"]))]

    def radio_load(self, site: "Site", node: "Node", vehicles_per_day: int) -> RadioLoad:
        journal_bytes = _EVENTS_PER_DAY * _EVENT_BYTES * len(site.nodes)
        return RadioLoad(_EVENTS_PER_DAY, awake_share=_AWAKE_SHARE, journal_bytes=journal_bytes)

    def read_record(self, stamp: Stamp, node: int, payload: bytes, trusted: bool) -> list[SwitchEvent]:
        sensor, _, state = payload.decode(errors="replace").partition("\t")
        return [SwitchEvent(stamp.serial, stamp.time_ms, node, sensor, state, stamp.elapsed_ms)]

    def state(self, today: "Today") -> dict[str, Any]:
        """`switches` follows the site file's order, and has each one's last change."""
        changes = []
        for name in today.site.inputs or ():
            time_ms, state = today.latest("time_ms", "state", sensor=name) or (None, None)
            changes.append({"name": name, "state": state, "since": today.iso(time_ms)})
        return super().state(today) | {"switches": changes}

    def section(self, records: "Records") -> Section | None:
        columns = "sensor, count(*), max(time_ms), state"  # SQLite takes `state` from the row of the maximum
        changed = {name: rest for name, *rest in records.select(columns, self.table, self.time_field, "GROUP BY 1")}
        if not changed:
            return None
        rows: list[tuple[Any, ...]] = []
        for name in dict.fromkeys([*(records.site.inputs or ()), *changed]):
            count, last_ms, state = changed.get(name, (None, None, None))
            rows.append((name, count, last_ms and records.clock.at(last_ms), state))
        titles = dict.fromkeys(["Switch", "Changes", "Last change", "To"], 0)
        note = "A switch with no changes was idle, unwired, or on a node that was down."
        summary = f"{sum(each[0] for each in changed.values()):,} switch events"
        return Section("Switches", titles, rows, summary, note if len(changed) < len(rows) else "")

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        yield from super().entities(site)
        for at, name in enumerate(site.inputs or ()):
            yield Entity("sensor", "switch", name, f"value_json.switches[{at}].state", {}, subject=name)


SENSOR = Switches()
