"""The kinds of node. Each public module here describes one, as its `SENSOR`; `register_sensor` adds others."""

import importlib
import pkgutil

from motewise.errors import MotewiseError
from motewise.sensors._base import Entity, Pin, RadioLoad, Record, RecordFormat, Section, Sensor, Setting, Stamp

DEFAULT_SENSOR = "microphone"
SENSORS: dict[str, Sensor] = {}


def register_sensor(sensor: Sensor) -> None:
    """Call it before a site file or a log is opened."""
    for other in SENSORS.values():
        if shared := sensor.identifiers() & other.identifiers():
            raise MotewiseError(f"sensors {sensor.name} and {other.name} both use {min(shared)}; change one of them")
    SENSORS[sensor.name] = sensor


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        register_sensor(importlib.import_module(f"{__name__}.{_module.name}").SENSOR)

__all__ = [
    "DEFAULT_SENSOR",
    "SENSORS",
    "Entity",
    "Pin",
    "RadioLoad",
    "Record",
    "RecordFormat",
    "Section",
    "Sensor",
    "Setting",
    "Stamp",
    "register_sensor",
]
