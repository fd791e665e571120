"""The site file: what a cluster counts, where its nodes stand, and how its boards are set up."""

import functools
import re
import tomllib
import zoneinfo
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    SerializeAsAny,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from motewise._common import kinds
from motewise._common.names import fold, quoted, suggestion
from motewise._common.output import whole_file
from motewise._common.textfile import read_text, toml_value
from motewise.cluster.extensions import is_reference
from motewise.errors import MotewiseError
from motewise.sensors import DEFAULT_SENSOR, SENSORS, Sensor
from motewise.site.wifi import Wifi
from motewise_core.policies import POLICIES

if TYPE_CHECKING:
    from motewise_core.layout import Layout

SITE_FILE = "site.toml"
MAX_NODES = 16
MAX_CLASSES = 8
MAX_M = 5000
MIN_PAIR_M, MAX_PAIR_M = 0.1, 0.6
MAX_CHANNEL = 11  # MicroPython leaves the radio in ESP-IDF's worldwide mode, and cannot set a country
_BOARD_SETTINGS = {"board", "microphone", "battery_mah"}


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    if not 0 < len(text) <= 200 or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("must be one line of 1 to 200 characters")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _paragraphs(text: str) -> str:
    text = "\n".join(" ".join(line.split()) for line in text.strip().splitlines())
    if len(text) > 2000 or re.search(r"[\x00-\x09\x0b-\x1f\x7f]", text):
        raise ValueError("must be plain text of at most 2000 characters")
    return text


Name = Annotated[str, AfterValidator(_one_line)]
_Number = BeforeValidator(_not_boolean)
_Keyword = BeforeValidator(lambda value: fold(value) if isinstance(value, str) else value)
_Method = BeforeValidator(lambda value: fold(value) if isinstance(value, str) and not is_reference(value) else value)
Microphone = Annotated[Literal["inmp441", "ics43434", "sph0645"], _Keyword]  # None: the board profile's
Metres = Annotated[float, Field(ge=-MAX_M, le=MAX_M), _Number]
Positive = Annotated[float, Field(gt=0), _Number]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, populate_by_name=True, defer_build=True
    )


class Node(_Section):
    """One sensing board. Board, microphone and battery are the site's unless the node names its own.

    A site's nodes are of subclasses that add their sensors' `node_settings`.
    """

    id: Annotated[int, Field(ge=1, le=255), _Number]
    x_m: Metres = 0.0
    y_m: Metres = 6.0
    sensor: Annotated[str, _Keyword] = DEFAULT_SENSOR
    board: Name = "esp32"
    microphone: Microphone | None = None
    battery_mah: Positive = 6000.0
    # Two microphones this far apart along the road. The first channel is the one at the smaller x.
    pair_m: Annotated[float, Field(ge=MIN_PAIR_M, le=MAX_PAIR_M), _Number] | None = None

    @property
    def pair_mm(self) -> int:
        """0 for a single microphone."""
        return round(1000 * (self.pair_m or 0))

    @field_validator("sensor")
    @classmethod
    def _known_sensor(cls, name: str) -> str:
        if name not in SENSORS:
            raise ValueError(f"should be {' or '.join(map(repr, SENSORS))}")
        return name

    def setting(self, name: str) -> Any:
        """One of its sensor's own settings."""
        return getattr(self, name)


@functools.cache
def _node_type(sensor: Sensor) -> type[Node]:
    fields: dict[str, Any] = {}
    for name, (default, _, limits) in sensor.node_settings.items():
        checks = [Field(**limits), *([_Number] if type(default) in (int, float) else [])]
        fields[name] = Annotated[(type(default), *checks)], default
    return create_model("Node", __base__=Node, __module__=__name__, **fields) if fields else Node


def _with_sensor_settings(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    sensor = SENSORS.get(fold(str(settings.get("sensor", DEFAULT_SENSOR))))
    if sensor is None:  # refuse the sensor's name, rather than its settings
        return Node.model_validate({name: settings[name] for name in Node.model_fields if name in settings})
    return _node_type(sensor).model_validate(settings)


class Head(_Section):
    """The board that fuses the nodes' reports."""

    board: Name = "esp32"
    microphone: Microphone | None = None
    battery_mah: Positive = 6000.0
    ds3231: bool = False
    node: Annotated[int, Field(ge=1, le=255), _Number] | None = None  # the id of the node whose board it shares
    power: Annotated[Literal["mains", "battery"], _Keyword] = "mains"  # on a battery, it may stop listening


class Site(_Section):
    """A checked site file. Make one with `load_site` or `make_site`."""

    name: Name = "site"
    timezone: str = "UTC"
    classes: list[Name] = Field(default=[], max_length=MAX_CLASSES)
    zone_m: tuple[Metres, Metres] = (0.0, 0.0)
    directions: tuple[Name, Name] = ("forward", "backward")  # towards +x, towards -x
    most_at_once: Annotated[int, Field(ge=1, le=8), _Number] = 2
    key: SecretStr | None = Field(default=None, repr=False, exclude=True)
    channel: Annotated[int, Field(ge=1, le=13), _Number] = 1  # a recording may have 12 or 13; see `radio_channel`
    policy: Annotated[Name, _Method] = "thrifty"
    fusion: Annotated[Name, _Method] | None = None  # None: the product's default
    idle_nodes: Annotated[int, Field(ge=0, le=MAX_NODES), _Number] | None = None  # the paper's y
    idle_epochs: tuple[int, int] | None = None  # the range of its t_idle
    board: Name = "esp32"
    microphone: Microphone | None = None
    battery_mah: Positive = 6000.0
    every_s: Annotated[float, Field(ge=2, le=86_400), _Number] | None = None  # between rounds of sampling nodes
    recorded_at: datetime | None = None  # when a recording's files begin
    speed_limit_kmh: Annotated[float, Field(gt=0, le=400), _Number] | None = None
    speed_limit_mph: Annotated[float, Field(gt=0, le=250), _Number] | None = None
    latitude: Annotated[float, Field(ge=-90, le=90), _Number] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180), _Number] | None = None
    client: Name | None = None
    job: Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)] | None = None
    notes: Annotated[str, AfterValidator(_paragraphs)] | None = None
    wifi: Wifi | None = Field(default=None, repr=False, exclude=True)
    head: Head = Field(default_factory=Head)
    nodes: list[Annotated[SerializeAsAny[Node], BeforeValidator(_with_sensor_settings)]] = Field(
        alias="node", min_length=1, max_length=MAX_NODES
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return zoneinfo.ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            zones = sorted(zoneinfo.available_timezones())
        for zone in zones:
            if fold(name) in (fold(zone), fold(zone.rpartition("/")[2])) and zone.count("/") < 2:
                return zone
        hint = suggestion(name, zones)
        raise ValueError(f"is not a known time zone; {hint if hint.endswith('?') else 'write it like Europe/Helsinki'}")

    @field_validator("policy")
    @classmethod
    def _known_policy(cls, name: str) -> str:
        if name not in POLICIES and not is_reference(name):
            raise ValueError(f"should be {', '.join(map(repr, POLICIES))} or your own, as 'FILE.py:CLASS'")
        return name

    @field_validator("key")
    @classmethod
    def _hex_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"\s*([0-9a-fA-F]{2}){16,32}\s*", key.get_secret_value()):
            raise ValueError("must be 32 to 64 hexadecimal digits; `motewise init` writes a fresh one")
        return key

    @field_validator("classes", "directions")
    @classmethod
    def _distinct(cls, names: Any) -> Any:
        if len(set(map(fold, names))) < len(names):
            raise ValueError("has the same name twice; case and spacing do not tell names apart")
        if "unknown" in map(fold, names):
            raise ValueError("cannot hold 'unknown', which results use for no answer; choose another name")
        return names

    @model_validator(mode="after")
    def _survey_details(self) -> Self:
        if self.speed_limit_kmh and self.speed_limit_mph:
            raise ValueError("speed_limit_kmh and speed_limit_mph are both given; keep the one on the road's signs")
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together; give both, in decimal degrees")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        ids = self.node_ids
        for node in self.nodes:
            if ids.count(node.id) > 1:
                raise ValueError(f"two nodes have the id {node.id}; give each its own")
            if node.pair_m and node.sensor != DEFAULT_SENSOR:
                raise ValueError(f"node {node.id} is a {node.sensor} node, and pair_m is for microphones; remove it")
        for sensor in self.sensors:
            sensor.check_site(self)
        for part in [self.head, *self.nodes]:
            for setting in _BOARD_SETTINGS - part.model_fields_set:
                part.__dict__[setting] = getattr(self, setting)  # inherited, so still not "set"
        if self.head.node is not None:
            self._share_board(self.head.node)
        if self.wifi and self.head.power != "mains":
            raise ValueError('a head on Wi-Fi never sleeps; put power = "mains" under [head], or remove [wifi]')
        return self

    def _share_board(self, node_id: int) -> None:
        if node_id not in self.node_ids:
            raise ValueError(f"[head] has node = {node_id}, and no [[node]] has that id; give one of {self.node_ids}")
        node = self.node(node_id)
        if node.sensor != DEFAULT_SENSOR:
            raise ValueError(f"node {node_id} is a {node.sensor} node; the head shares only a microphone node's board")
        for setting in _BOARD_SETTINGS:
            if setting in self.head.model_fields_set and getattr(self.head, setting) != getattr(node, setting):
                raise ValueError(f"the head is on node {node_id}'s board; move {setting} from [head] to that [[node]]")
            self.head.__dict__[setting] = getattr(node, setting)

    @property
    def is_one_box(self) -> bool:
        """Whether one board is the whole counter, so that it needs no radio."""
        return self.node_ids == [self.head.node]

    @property
    def is_lone_pair(self) -> bool:
        return len(self.nodes) == 1 and bool(self.nodes[0].pair_m)

    @property
    def node_ids(self) -> list[int]:
        return [node.id for node in self.nodes]

    @property
    def sensors(self) -> list[Sensor]:
        return [SENSORS[name] for name in dict.fromkeys(node.sensor for node in self.nodes)]

    @property
    def sensor(self) -> Sensor:
        """The one whose events are shown and counted: the first that has its own gateway, or else the first."""
        return min(self.sensors, key=lambda sensor: sensor.gateway == Sensor.gateway)

    @property
    def is_road(self) -> bool:
        """Whether any node has a microphone."""
        return any(sensor.model_kind == "road" for sensor in self.sensors)

    @property
    def start_utc_s(self) -> float | None:
        """`recorded_at` in epoch seconds. With no offset it is in the site's time zone."""
        if self.recorded_at is None:
            return None
        zone = self.recorded_at.tzinfo or zoneinfo.ZoneInfo(self.timezone)
        return self.recorded_at.replace(tzinfo=zone).timestamp()

    def node(self, node_id: int) -> Node:
        if node_id not in self.node_ids:
            raise MotewiseError(f"the site has no node {node_id}; its nodes are {', '.join(map(str, self.node_ids))}")
        return self.nodes[self.node_ids.index(node_id)]

    def class_difference(self, model_classes: Sequence[str] | None) -> str:
        """For a message; empty if a model's classes are the site's, in any order and spelling, or either has none."""
        if not self.classes or not model_classes or set(map(fold, model_classes)) == set(map(fold, self.classes)):
            return ""
        return f"the model's classes are {', '.join(model_classes)}, and the site's are {', '.join(self.classes)}"

    def key_bytes(self) -> bytes:
        """The cluster key, for boards only."""
        if self.key is None:
            raise MotewiseError("the site file has no key; copy the key line from a file that `motewise init` writes")
        return bytes.fromhex(self.key.get_secret_value())

    def radio_channel(self) -> int:
        """The channel, if boards may use it."""
        if self.channel > MAX_CHANNEL:
            raise MotewiseError(
                f"channel = {self.channel} is outside the radio's country setting, and is not legal everywhere; "
                f"put 1 to {MAX_CHANNEL} in the site file, and flash every board"
            )
        return self.channel

    def layout(self) -> "Layout":
        """The geometry as the tracker takes it, with nodes in the file's order."""
        layout, pairs_mm = self.places(), [node.pair_mm for node in self.nodes]
        if any(pairs_mm):
            layout["pairs_mm"] = pairs_mm
        return layout

    def places(self) -> "Layout":
        """The part of the layout that a head's journal records."""
        return {
            "zone_cm": [round(100 * end_m) for end_m in self.zone_m],
            "nodes": [[node.id, round(100 * node.x_m), round(100 * node.y_m)] for node in self.nodes],
        }


def load_site(path: str | Path) -> Site:
    """Read a site file, or the one in a folder."""
    path = Path(path)
    if path.is_dir():
        path /= SITE_FILE
    if not path.exists():
        raise MotewiseError(f"{path}: no such site file; `motewise init` writes one")
    try:
        settings = tomllib.loads(read_text(path, max_mb=1))
    except (ValueError, RecursionError) as error:
        raise MotewiseError(
            f'{path} is not valid TOML: {error}; write each line like name = "text" or x_m = 1.5, with straight quotes'
        ) from None
    return make_site({"name": default_name(path)} | settings, str(path))


def default_name(path: Path) -> str:
    """Logs and brokers tell sites apart by name, so a site with none takes that of its file or folder."""
    return (path.resolve().parent.name if path.name == SITE_FILE else path.stem).strip()[:200] or "site"


def make_site(settings: dict[str, Any], source: str = "site") -> Site:
    """Check settings that have the keys of a site file. `source` starts any message."""
    try:
        return Site.model_validate(settings)
    except ValidationError as error:
        faults = error.errors(include_input=False)
    # A misspelt key also leaves the right one missing, so it goes first. No value is shown: it could be the key.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    raise MotewiseError(f"{source}: {_explain(fault['type'], fault['loc'], fault['msg'])}")


def _explain(kind: str, place: tuple[int | str, ...], message: str) -> str:
    section: type[BaseModel] = Site
    within = ""
    if len(place) > 1 and place[0] in ("node", "nodes"):
        section, within, place = Node, f"[[node]] number {int(place[1]) + 1}: ", place[2:]
    elif len(place) > 1 and place[0] == "head":
        section, within, place = Head, "[head]: ", place[1:]
    elif place[:1] == ("wifi",):
        section, within, place = Wifi, "[wifi]: ", place[1:]
    key = str(place[0]) if place else ""
    if kind == "extra_forbidden":
        if key in Site.model_fields:
            return f"{within}{key} is a setting of the whole site; move it above the first [[node]] or [head]"
        if key in Node.model_fields or key in Head.model_fields:
            return f"{within}{key} belongs under {'[[node]]' if key in Node.model_fields else '[head]'}; move it there"
        owners = {name: sensor.name for sensor in SENSORS.values() for name in sensor.node_settings}
        if key in owners and section is Node:
            return f'{within}{key} belongs to another sensor; add sensor = "{owners[key]}" or remove it'
        if key in owners:
            return f"{within}{key} belongs under [[node]]; move it there"
        keys = [field.alias or name for name, field in section.model_fields.items()]
        keys += owners if section is Node else []
        return f"{within}unknown setting {quoted(key)}; {suggestion(key, keys)}"
    if key in ("node", "nodes") and section is Site:
        return f"a site needs 1 to {MAX_NODES} nodes, each under its own [[node]] line with id, x_m and y_m"
    if key in ("zone_m", "directions", "idle_epochs") and kind in ("missing", "too_long", "tuple_type"):
        return f"{key} takes two values in square brackets, with a comma between them"
    if kind == "missing":
        return f"{within}{key} is missing; add it"
    message = re.sub(r"^(Value error, |Input |List )| after validation|, unable to parse.*", "", message)
    return f"{within}{key} {message}".strip()


def site_text(site: Site) -> str:
    """The site as TOML, without its key and without settings left at their defaults."""
    settings = site.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    sections = [("[head]", settings.pop("head", {}))] + [("[[node]]", node) for node in settings.pop("nodes")]
    blocks = []
    for title, values in [("", settings), *sections]:
        lines = [f"{name} = {toml_value(value)}\n" for name, value in values.items()]
        if lines:
            blocks.append((title and title + "\n") + "".join(lines))
    return "\n".join(blocks)


def save_site(site: Site, path: str | Path, *, recorded_at: datetime | None = None) -> None:
    """Write the site without its key, as a recording keeps it."""
    if recorded_at is not None:
        site = site.model_copy(update={"recorded_at": recorded_at})
    with whole_file(path, kinds.SITE) as draft:
        draft.write_text(site_text(site), encoding="utf-8")
