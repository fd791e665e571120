"""What sensors with named inputs, and sensors that sample in rounds, have in common."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from motewise._common.names import fold, quoted, suggestion
from motewise._common.textfile import toml_value
from motewise.errors import MotewiseError
from motewise.sensors._base import E, Pin, RadioLoad, Sensor, Setting
from motewise_core.radio import wire
from motewise_core.sampling import record

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.site import Node, Site

MAX_INPUTS = 8  # on a node
MAX_NAME_BYTES = 32
ROW_GATEWAY = "motewise_core.sampling.head:RowGateway"
_SLOT_MS = 40  # sixteen nodes report within the shortest round's tolerance
_ENTRY_BYTES = 5  # a journal entry's tag, time and size
_AWAKE_PER_SEND_MS = 150  # this and the next are above what virtual boards take
_IDLE_AWAKE_SHARE = 0.01
_DAY_MS = 86_400_000
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text in quotes"}


def check_alone(site: "Site", name: str) -> None:
    for node in site.nodes:
        if node.sensor != name:
            raise ValueError(f"a head serves {name} nodes alone, and node {node.id} is not one; give it its own site")


def check_name(what: str, name: str) -> None:
    if not (name.isprintable() and name == name.strip() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise ValueError(f"{what} {quoted(name)} must be 1 to {MAX_NAME_BYTES} bytes on one line; shorten it")


def every_ms(site: "Site", default_s: float) -> int:
    return round(1000 * (site.every_s or default_s))


def round_settings(site: "Site", node: "Node", period_ms: int, channels: Sequence[int]) -> dict[str, Any]:
    """The `config` of a `motewise_core.sampling.node.Sampler`."""
    own = {"every_ms": period_ms, "channels": list(channels), "slot_ms": _SLOT_MS * site.node_ids.index(node.id)}
    return {"id": node.id, "key": site.key_bytes().hex()} | own


def round_load(period_ms: int, values: int, sends: int = 1) -> RadioLoad:
    """Of a node that sleeps between its `sends` in each round. The site journals `values` in each."""
    journal_bytes = _DAY_MS * (_ENTRY_BYTES + record.VALUE_BYTES * values) // period_ms
    send_ms = min(period_ms // sends, wire.HEARTBEAT_MS)
    awake_share = _IDLE_AWAKE_SHARE + _AWAKE_PER_SEND_MS / send_ms
    return RadioLoad(period_ms=send_ms, awake_share=awake_share, journal_bytes=journal_bytes)


class InputsSensor(Sensor[E]):
    """Each node has a table `inputs`, from a name to that input's own settings."""

    node_settings = {"inputs": Setting({}, "")}
    input_keys: Mapping[str, type]
    example_input: dict[str, Any]  # for messages, and for `init`, which picks the pin
    example_pin: Pin

    def check_input(self, settings: dict[str, Any]) -> None:
        """Raise ValueError unless it is complete. Its keys and their types are right."""

    def inputs(self, site: "Site") -> Iterator[tuple["Node", str, dict[str, Any]]]:
        return ((node, name, settings) for node in site.nodes for name, settings in node.setting("inputs").items())

    def input_names(self, site: "Site") -> list[str]:
        return [name for _, name, _ in self.inputs(site)]

    def check_site(self, site: "Site") -> None:
        check_alone(site, self.name)
        for node in site.nodes:
            if not 1 <= len(node.setting("inputs")) <= MAX_INPUTS:
                example = f"inputs.name = {toml_value(self.example_input)}"
                raise ValueError(f"node {node.id} needs 1 to {MAX_INPUTS} inputs, each a line such as {example}")
        seen = set()
        for node, name, settings in self.inputs(site):
            check_name(f"node {node.id}: the name", name)
            if fold(name) in seen:
                raise ValueError(f"two inputs are named {quoted(name)}; case and spacing do not tell names apart")
            seen.add(fold(name))
            try:
                self._check_keys(settings)
                self.check_input(settings)
            except ValueError as error:
                raise ValueError(f"node {node.id}, input {quoted(name)}: {error}") from None

    def _check_keys(self, settings: object) -> None:
        if not isinstance(settings, dict):
            raise ValueError(f"write its settings in braces, such as {toml_value(self.example_input)}")
        for key, value in settings.items():
            if key not in self.input_keys:
                raise ValueError(f"unknown setting {quoted(key)}; {suggestion(key, list(self.input_keys))}")
            wanted = self.input_keys[key]
            is_number = type(value) in (int, float) and math.isfinite(value)
            if not (is_number if wanted is float else type(value) is wanted):
                raise ValueError(f"{key} must be {_TYPE_NAMES[wanted]}")

    def initial_nodes(self, inputs: Mapping[str, dict[str, Any]], count: int, board: "Board") -> list[dict[str, Any]]:
        """Deals the inputs out to `count` nodes, or to as many as they need, and gives each a pin."""
        pins = board.free_pins(self.example_pin)
        # Those that usual boards bring out, and that have no second job.
        pins = pins[:4] if self.example_pin.is_analogue else [pin for pin in pins if pin >= 4][:6]
        count = min(max(count, -(-len(inputs) // len(pins))), len(inputs))
        if count > 16:
            raise MotewiseError(f"the model has {len(inputs)} inputs, too many to lay out; leave out --model")
        names = list(inputs)
        tables = (zip(names[first::count], pins, strict=False) for first in range(count))
        return [
            {"id": at + 1, "sensor": self.name, "inputs": {name: inputs[name] | {"pin": pin} for name, pin in table}}
            for at, table in enumerate(tables)
        ]

    def node_lines(self, node: "Node") -> list[str]:
        lines = (toml_value({name: settings})[2:-2] for name, settings in node.setting("inputs").items())
        return [f'sensor = "{self.name}"', *(f"inputs.{line}" for line in lines)]
