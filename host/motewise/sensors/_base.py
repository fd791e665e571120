"""What the host must know of a kind of node. The packages that use a description import it, never the reverse."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar, get_type_hints

from motewise._common.textfile import toml_value
from motewise.errors import MotewiseError
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise.boards import Board
    from motewise.cluster import Methods
    from motewise.log import SiteInfo
    from motewise.mqtt.today import Today
    from motewise.report.records import Records
    from motewise.site import Node, Site


class Record(Protocol):
    """A row of the log: a NamedTuple whose fields are its columns. A field added later must allow None."""

    @property
    def serial(self) -> int: ...

    def _asdict(self) -> dict[str, Any]: ...


class RecordFormat(NamedTuple):
    """A record on the radio, as the core declares it."""

    kind: int  # 1 to 127
    fields: str  # names, with spaces between them
    layout: str  # for `struct`


class Stamp(NamedTuple):
    """What the journal says of an entry, beside its body."""

    serial: int
    time_ms: int | None  # UTC; None in an undated run
    elapsed_ms: int | None  # in an undated run, since its start
    classes: Sequence[str]  # of the head's model

    def class_name(self, index: int) -> str | None:
        return self.classes[index] if 0 <= index < len(self.classes) else None


class Pin(NamedTuple):
    """A key under a board profile's [pins]. A level that its wire may have during a reset rules out a strapping pin."""

    name: str
    may_idle_low: bool = True
    may_idle_high: bool = True
    is_input: bool = False  # so an input-only GPIO will do
    is_analogue: bool = False


class Setting(NamedTuple):
    """A key under [[node]] in a site file. It has the type of its default."""

    default: bool | int | float | str | dict[str, Any]
    comment: str  # in the file that `init` writes
    limits: Mapping[str, Any] = {}  # for pydantic's Field, such as {"gt": 0}


class Entity(NamedTuple):
    """A Home Assistant entity."""

    component: str  # sensor or binary_sensor
    id: str
    name: str
    expression: str  # a template expression over the state message; never put a user's text in it
    options: Mapping[str, str | int]
    subject: str | None = None  # a name that the user chose; its slug is added to the id


class Section(NamedTuple):
    """A sensor's table in the report and its workbook."""

    title: str
    columns: Mapping[str, int]  # each title, with the decimal places of its numbers
    rows: Sequence[Sequence[str | float | datetime | None]]  # the first cell names the row; None is not known
    summary: str  # a few words for the terminal
    note: str = ""  # under the table


class RadioLoad(NamedTuple):
    """A node's use of its radio in a day, beside heartbeats."""

    event_sends: int = 0
    period_ms: int = 0  # if set, it sends this often instead
    always_listens: bool = False
    awake_share: float = 1.0  # of the time; it light-sleeps for the rest
    journal_bytes: int = 0  # that the whole site adds to the head's journal, if that is not by the vehicle


E = TypeVar("E", bound=Record)


class Sensor(ABC, Generic[E]):
    """A description. The defaults suit a sensor whose node sends one record for each event."""

    name: str  # `sensor = "..."` in a site file
    title: str  # the device's model in Home Assistant
    model_kind: str

    # The boards.
    program: str  # "module:function" in the firmware
    repl_functions: tuple[str, ...] = ()  # that the host calls at a node's REPL, so that they must be flashed too
    gateway = "motewise_core.store.gateway:Gateway"  # the head's class
    tally = "motewise_core.publishing.tally:Tally"  # keeps what `state` gives, on a head that publishes by itself
    pins: tuple[Pin, ...] = ()
    user_modules: tuple[str, ...] = ()  # of the hardware's, those that a user's own file on its nodes may import
    streams_levels = False  # in record mode, so that `check` and `record` can use its sound
    simulator: str | None = None  # "module:function" that plays a file to virtual boards

    # The site file.
    node_settings: Mapping[str, Setting] = {}
    default_node_count = 1
    site_template = ""  # further lines at the top; {name} is that setting's value
    to_enter = "each node's settings"  # what `init` asks the user to fill in

    # The records.
    record: RecordFormat | None = None
    journal_tags: Collection[int] = ()  # of entries that `read_entry` decodes
    event_type: type[E]  # has `serial`, `elapsed_ms` and the time field; and `node`, if it comes from `record`
    time_field = "time_ms"
    table: str
    period_tables: Mapping[str, type] = {}  # further record types, each with `start_ms` and `end_ms`
    topic: str  # the last level of the events' MQTT topic
    columns: tuple[str, ...]  # that `monitor` shows after the time; its totals are by the first

    def identifiers(self) -> set[str]:
        """What no two sensors may have in common."""
        return {
            f"the name {self.name}",
            f"the topic {self.topic}",
            *(f"the table {table}" for table in (self.table, *self.period_tables)),
            *(f"journal tag {tag}" for tag in self.journal_tags),
            *([f"record kind {self.record.kind}"] if self.record else []),
        }

    @abstractmethod
    def settings(self, site: "Site", node: "Node", board: "Board", model: Model, methods: "Methods") -> dict[str, Any]:
        """What the program finds in `board.config`. Raises for anything that cannot work."""

    @abstractmethod
    def objects(self, read_model: Callable[..., Model], settings: dict[str, Any]) -> list[object]:
        """Build what the program builds, for the memory budget."""

    def board_model(self, site: "Site", model: Model | None) -> Model:
        """What the boards are given, for the model that the user named, if any."""
        if model is None:
            raise MotewiseError(f"{self.name} nodes need a model; name its file{', or starter' * site.is_road}")
        return model

    def head_settings(self, site: "Site", model: Model) -> dict[str, Any]:
        """Further settings for the head. A `gateway` among them is in place of the usual one."""
        return {}

    def input_names(self, site: "Site") -> list[str]:
        """What the site's nodes measure, for `SiteInfo.inputs`."""
        return []

    def trim(self, part: Model, methods: "Methods", is_head: bool, is_node: bool) -> None:
        """Take out of a board's part of the model what it will not run, since it loads all that it is given."""

    def check_board(self, board: "Board") -> None:
        """Raise MotewiseError if it lacks something other than a pin."""

    def radio_load(self, site: "Site", node: "Node", vehicles_per_day: int) -> RadioLoad:
        """For `check`'s battery plan."""
        return RadioLoad()

    def check_site(self, site: "Site") -> None:
        """Raise ValueError if a site with such a node lacks a setting."""

    def initial_settings(self, street: "Site", board: "Board", model: Model | None) -> dict[str, Any]:
        """A new site's settings, given what `init`'s options describe."""
        return {"nodes": [{"id": node_id, "sensor": self.name} for node_id in street.node_ids]}

    def node_lines(self, node: "Node") -> list[str]:
        """A node's lines in a new site file, after its id."""
        return [f'sensor = "{self.name}"'] + [
            f"{name} = {toml_value(getattr(node, name))}  # {setting.comment}"
            for name, setting in self.node_settings.items()
        ]

    def read_record(self, stamp: Stamp, node: int, payload: bytes, trusted: bool) -> list[E]:
        """The event in a node's `record`, or none if the payload is too short. `trusted` is as in `Peer`."""
        if self.record is None or len(payload) < struct.calcsize(self.record.layout):
            return []
        fields = dict(zip(self.record.fields.split(), struct.unpack_from(self.record.layout, payload), strict=True))
        common = {"serial": stamp.serial, self.time_field: stamp.time_ms, "elapsed_ms": stamp.elapsed_ms, "node": node}
        return [self.event_type(**common, **self.convert(fields, stamp, trusted))]

    def convert(self, fields: dict[str, int], stamp: Stamp, trusted: bool) -> Mapping[str, object]:
        """The event's own columns, from the record's fields."""
        return fields

    def read_entry(self, stamp: Stamp, tag: int, body: bytes) -> Iterable[Record]:
        """The records in a journal entry with one of `journal_tags`."""
        return ()

    def read_live(self, kind: int, node: int, payload: bytes) -> object | None:
        """A record that the head streams in record mode, or None if it is another sensor's."""
        return None

    def row(self, event: E, site: "Site") -> list[str]:
        """Text for each of `columns`."""
        return [str(getattr(event, column)) for column in self.columns]

    def export(self, events: Sequence[E]) -> Iterator[Sequence[Any]]:
        """A header and rows for `export`, from dated events in order. Each starts with the time."""
        common = ("serial", self.time_field, "elapsed_ms")
        names = [self.time_field, *(name for name in get_type_hints(self.event_type) if name not in common)]
        yield names
        yield from ([getattr(event, name) for name in names] for event in events)

    def message(self, event: E, site: "SiteInfo") -> dict[str, object]:
        """The event's MQTT message, after its `id`, `site` and `time`."""
        common = ("serial", self.time_field, "elapsed_ms")
        return {name: value for name, value in event._asdict().items() if name not in common}

    def state(self, today: "Today") -> dict[str, Any]:
        """The counts in the site's MQTT state. It must have `today`, with `coverage`."""
        count = today.count()
        return {"today": today.period() | {"count": count if today.coverage or count else None}}

    def section(self, records: "Records") -> Section | None:
        """The sensor's part of a report, or None if the period has none of its events."""
        ((count,),) = records.select("count(*)", self.table, self.time_field)
        return Section(self.title, {"": 0, "Events": 0}, [("All", count)], f"{count:,} events") if count else None

    def entities(self, site: "SiteInfo") -> Iterable[Entity]:
        """Home Assistant's view of `state`."""
        name = f"{self.table.replace('_', ' ').capitalize()} today"
        return [Entity("sensor", "today", name, "value_json.today.count", {"state_class": "total_increasing"})]
