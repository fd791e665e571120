"""The kinds of node. Each public module here describes one, as its `SENSOR`."""

import importlib
import pkgutil

from motewise.sensors._base import Sensor

_MODULES = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
SENSORS: dict[str, Sensor] = {name: importlib.import_module(f"{__name__}.{name}").SENSOR for name in _MODULES}

__all__ = ["SENSORS", "Sensor"]
