"""What a log holds, beside the sensors' own records.

Field names are also the column names and the JSON keys; None means not known.
"""

import functools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from motewise.cluster.methods import only_sights
from motewise.errors import MotewiseError
from motewise.sensors import SENSORS, Record, Sensor

if TYPE_CHECKING:
    from motewise.site import Site

# Start, end, nodes up, and False, or the cause that makes it unreliable, or True if that is not known.
Stretch = tuple[int, int, tuple[int, ...], bool | str]
Places = tuple[tuple[int, float, float], ...]  # each node's id, x_m and y_m

_MAX_JSON_BYTES = 1 << 22
_SURVEY_DETAILS = ("speed_limit_kmh", "speed_limit_mph", "latitude", "longitude", "client", "job", "notes")


class Source(NamedTuple):
    """Where records came from: one run of a head between reboots, one recording, or a site file.

    `name` is unique in the world. A higher `revision` replaces all of a source's records, and a lower one is ignored.
    """

    name: str
    site: str
    revision: int = 0


class NodeInfo(NamedTuple):
    id: int  # 0 is the head
    x_m: float | None = None
    y_m: float | None = None
    battery_mah: float | None = None
    board: str | None = None
    is_slow: bool = False  # it runs at 80 MHz
    is_pair: bool = False
    has_head: bool = False  # a node on the head's board


class SiteInfo(NamedTuple):
    """The public part of a site file. The name is the site's identity."""

    name: str
    timezone: str = "UTC"
    classes: tuple[str, ...] = ()
    directions: tuple[str, str] = ("+x", "-x")  # the names of direction 1 and direction -1
    nodes: tuple[NodeInfo, ...] = ()
    zone_m: tuple[float, float] | None = None
    sensor: str | None = None  # the name of `Site.sensor`
    inputs: tuple[str, ...] | None = None  # the names of what its nodes measure
    speed_limit_kmh: float | None = None
    speed_limit_mph: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    client: str | None = None
    job: str | None = None
    notes: str | None = None

    @classmethod
    def of(cls, site: "Site", model_classes: Sequence[str] | None = None) -> "SiteInfo":
        """The classes are those of the model that counts, if it has any: another would read as zero traffic."""
        is_slow, shared = only_sights(site), site.head.node
        is_pair = bool(shared and site.node(shared).pair_m)
        head = NodeInfo(0, None, None, site.head.battery_mah, site.head.board, is_pair=is_pair)
        nodes = [
            NodeInfo(at.id, at.x_m, at.y_m, at.battery_mah, at.board, is_slow, bool(at.pair_m), at.id == shared)
            for at in site.nodes
        ]
        classes = tuple(site.classes and (model_classes or site.classes))
        info = cls(site.name, site.timezone, classes, site.directions, (head, *nodes), site.zone_m, site.sensor.name)
        info = info._replace(inputs=tuple(site.sensor.input_names(site)) or None)
        return info._replace(**{name: getattr(site, name) for name in _SURVEY_DETAILS})

    @property
    def sensor_description(self) -> Sensor:
        """The first release stored no sensor, and gave a site of flow meters an empty zone."""
        return SENSORS.get(self.sensor or "") or SENSORS["flow" if self.zone_m == (0, 0) else "microphone"]


class Coverage(NamedTuple):
    """A stretch in which the head ran. Time with no such record, or with no node up, was not observed."""

    serial: int
    start_ms: int
    end_ms: int
    nodes_up: tuple[int, ...]
    unreliable: bool = False  # passes could not be counted well
    clock_error_ms: int = 0  # the most by which times in this stretch may be out
    cause: str | None = None  # of being unreliable: one of motewise_core.road.records.CAUSES

    @classmethod
    def of(cls, serial: int, stretch: Stretch, clock_error_ms: int = 0) -> "Coverage":
        start_ms, end_ms, nodes_up, why = stretch
        return cls(serial, start_ms, end_ms, nodes_up, bool(why), clock_error_ms, why if isinstance(why, str) else None)

    @property
    def stretch(self) -> Stretch:
        return self.start_ms, self.end_ms, self.nodes_up, self.cause or self.unreliable


class Layout(NamedTuple):
    """Where the head took the nodes to be when it measured a source's passes."""

    serial: int
    measured_with: Places
    zone_m: tuple[float, float] | None = None
    rescaled_to: Places | None = None  # corrected places, which the speeds now follow
    speed_factor: float = 1.0  # by which the measured speeds were then multiplied; below 0, directions were swapped

    @classmethod
    def of(cls, site: SiteInfo) -> "Layout":
        places = tuple((node.id, round(node.x_m or 0, 2), round(node.y_m or 0, 2)) for node in site.nodes if node.id)
        return cls(0, places, site.zone_m)

    @property
    def places(self) -> Places:
        """Those that the logged speeds follow."""
        return self.rescaled_to or self.measured_with


class Undated(NamedTuple):
    """A run of the head that power cuts left without a date. It lay somewhere between the two bounds.

    So is a replayed recording with no start time. Its source's periods, such as Health, then count from its start.
    """

    serial: int
    earliest_ms: int | None
    latest_ms: int | None
    duration_ms: int
    passes: int
    stretches: tuple[Stretch, ...] = ()  # its Coverage, in ms since its start


class Health(NamedTuple):
    """One board over one period. Counts and times are of that period alone; readings are the last in it.

    A node's status field (motewise_core/radio/status.py) is stored if a field here has its name.
    """

    serial: int
    start_ms: int
    end_ms: int
    node: int  # 0 is the head
    battery_mv: int | None = None
    frames_up: int | None = None
    frames_down: int | None = None
    frames_unanswered: int | None = None
    asleep_ms: int | None = None
    floor_dbfs: float | None = None
    flags: tuple[str, ...] = ()  # faults, by name
    mean_ma: float | None = None  # modelled
    listening_ms: int | None = None  # of a head with windows, whose `frames_up` are its radio's starts


def tables() -> dict[Any, str]:
    """Each record type's table: the platform's own, and those of the sensors."""
    found: dict[Any, str] = {SiteInfo: "sites", Coverage: "coverage", Undated: "undated", Health: "health"}
    found[Layout] = "layouts"
    for sensor in SENSORS.values():
        found[sensor.event_type] = sensor.table
        found |= {kind: table for table, kind in sensor.period_tables.items()}
    return found


class Entry(NamedTuple):
    """A record with all that another log needs to take it in."""

    source: Source
    record: Record | SiteInfo


def entry_to_json(entry: Entry) -> str:
    source, record = entry
    return json.dumps({"kind": tables()[type(record)], "source": source._asdict(), "record": record._asdict()})


def entry_from_json(text: str | bytes) -> Entry:
    """Check and read what `entry_to_json` wrote. Keys that a later release added are ignored."""
    try:
        if len(text) > _MAX_JSON_BYTES:
            raise ValueError(f"it is longer than {_MAX_JSON_BYTES} bytes")
        message = json.loads(text)
        kind = {table: kind for kind, table in tables().items()}[message["kind"]]
        return Entry(_checked(Source, message["source"]), _checked(kind, message["record"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise MotewiseError(f"not a log record: {' '.join(str(error).split())[:200]}") from error


def _checked(kind: Any, fields: dict[str, Any]) -> Any:
    return _adapter(kind).validate_python({name: fields[name] for name in kind._fields if name in fields})


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))
