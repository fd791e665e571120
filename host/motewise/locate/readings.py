"""Sensors' places and their readings, and the tables that hold them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.tables import Table, read_table

MIN_SENSORS = 3
MAX_SENSORS = 256
MAX_DB = 300
_MAX_M = 1e8
# What a table of readings may hold besides levels: the truth, and what names a row.
_NOT_A_SENSOR = re.compile(
    r"([xyz]\d*m?|true[xyz]|[xyz]true|row|index|id|no|#|track|run|sources?|count|power(dbm?)?|lat(itude)?"
    r"|lo?ng?(itude)?|column\d+|unnamed:\d+|notes?|comments?|labels?)(\(.*\)|\[.*\])?"
)


@dataclass(frozen=True)
class Sensors:
    names: tuple[str, ...]
    places_m: np.ndarray  # (sensors, 2)
    source: str = "sensors"  # starts any message

    def __post_init__(self) -> None:
        if self.places_m.shape != (len(self.names), 2) or not (np.abs(self.places_m) < _MAX_M).all():
            raise MotewiseError(f"{self.source}: give each sensor an x and a y in metres")
        distinct = len(np.unique(self.places_m, axis=0))
        if distinct < MIN_SENSORS:
            problem = f"too few sensors: {distinct} in different places"
            raise MotewiseError(f"{self.source}: {problem}; a position needs at least {MIN_SENSORS}, so add some")
        if len(self.names) > MAX_SENSORS:
            raise MotewiseError(f"{self.source} has more than {MAX_SENSORS} sensors; split the area")


@dataclass(frozen=True)
class Readings:
    """A row per moment and a column per sensor, in the order of `Sensors.names`."""

    levels_db: np.ndarray  # NaN: not heard
    places_m: np.ndarray | None = None  # (rows, 2) of the one source, where that is known
    times_s: np.ndarray | None = None
    listening: np.ndarray | None = None  # per sensor or per cell; the silence of one that was not says nothing
    source: str = "readings"

    def take(self, rows: np.ndarray | slice) -> "Readings":
        return replace(
            self,
            levels_db=self.levels_db[rows],
            places_m=None if self.places_m is None else self.places_m[rows],
            times_s=None if self.times_s is None else self.times_s[rows],
            listening=self.listening[rows]
            if self.listening is not None and self.listening.ndim == 2
            else self.listening,
        )


def read_sensors(path: str | Path, *, decimal: str | None = None) -> Sensors:
    """Read a table with the columns sensor, x and y, or a site file, whose sensors are node1, node2 and so on."""
    if Path(path).suffix.lower() == ".toml" or Path(path).is_dir():
        from motewise.sensors.signal import receivers
        from motewise.site import load_site

        return node_sensors([(node.id, node.x_m, node.y_m) for node in receivers(load_site(path))], path)
    table = read_table(path, decimal=decimal)
    names = table.texts(table.column("sensor", "name", "id", "node", "receiver", position=0), required=True)
    seen: set[str] = set()
    for row, name in enumerate(names):
        if fold(name) in seen:
            raise table.error(row, f"the sensor {quoted(name)} is listed twice; rename or remove one")
        if fold(name) in ("x", "y"):
            raise table.error(row, f"{quoted(name)} names a source's place in readings; rename the sensor")
        seen.add(fold(name))
    columns = table.column("x", "x_m", position=1), table.column("y", "y_m", position=2)
    return Sensors(tuple(names), np.column_stack([table.numbers(at, required=True) for at in columns]), str(path))


def node_sensors(nodes: list[tuple[int, float, float]], source: str | Path) -> Sensors:
    places_m = np.array([node[1:] for node in nodes], float).reshape(-1, 2)
    return Sensors(tuple(f"node{node[0]}" for node in nodes), places_m, str(source))


def read_readings(
    path: str | Path,
    sensors: Sensors,
    *,
    places: bool = False,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Readings:
    """Read a table with a column of dB per sensor. Its x and y are read only if `places` is set."""
    table = read_table(path, header=True, decimal=decimal, date_order=date_order)
    columns = [table.find(name) for name in sensors.names]
    clock = [at for at in table.time_columns() if at not in columns]
    _refuse_unknown_sensors(table, sensors, {*columns, *clock})
    listening = np.array([at is not None for at in columns])
    if listening.sum() < MIN_SENSORS:
        raise MotewiseError(
            f"{path}: too few sensors: {listening.sum()} of those in {sensors.source} have a column; a position needs"
            f" at least {MIN_SENSORS}, named in the first row like {quoted(sensors.names[0])}"
        )
    levels_db = np.full((len(table), len(columns)), np.nan)
    for sensor, at in enumerate(columns):
        if at is not None:
            levels_db[:, sensor] = table.numbers(at)
            if (out_of_range := np.abs(levels_db[:, sensor]) > MAX_DB).any():
                raise table.error(
                    int(out_of_range.argmax()), "is no level in dB; leave the cell empty for 'not heard'", at
                )
    places_m = None
    if places and (table.find("x", "x_m") is not None or table.find("y", "y_m") is not None):
        truth = table.column("x", "x_m"), table.column("y", "y_m")
        places_m = np.column_stack([table.numbers(at, required=True) for at in truth])
    times_s = table.times(*clock, required=False) if clock and table.kind(clock[0]) != "empty" else None
    return Readings(levels_db, places_m, times_s, listening, str(path))


def _refuse_unknown_sensors(table: Table, sensors: Sensors, used: set[int | None]) -> None:
    for at, name in enumerate(table.names):
        if at not in used and not _NOT_A_SENSOR.fullmatch(fold(name)) and table.kind(at) == "number":
            hint = suggestion(name, sensors.names).rstrip("?")
            raise MotewiseError(
                f"{table.path}, column {at + 1}: unknown sensor {quoted(name)}, not in {sensors.source} ({hint});"
                " rename or remove the column, or add the sensor and calibrate again"
            )
