"""Locates sources from signal levels. See docs/locate.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from motewise.locate.field import Field, load_field, physical_field
from motewise.locate.readings import Readings, Sensors, read_readings, read_sensors

if TYPE_CHECKING:
    from motewise.locate.calibration import calibrate
    from motewise.locate.drawing import draw_map
    from motewise.locate.finder import Located, Source, find
    from motewise.locate.sound import read_sound
    from motewise.locate.sparse import Prior, Solution, solve_sparse

# These need numba, scipy or matplotlib, each of which doubles the time that a command takes to start.
_ON_DEMAND = {
    "calibrate": "calibration",
    "draw_map": "drawing",
    "read_sound": "sound",
    **dict.fromkeys(["Located", "Source", "find"], "finder"),
    **dict.fromkeys(["Prior", "Solution", "solve_sparse"], "sparse"),
}

__all__ = [
    "Field",
    "Located",
    "Prior",
    "Readings",
    "Sensors",
    "Solution",
    "Source",
    "calibrate",
    "draw_map",
    "find",
    "load_field",
    "physical_field",
    "read_readings",
    "read_sensors",
    "read_sound",
    "solve_sparse",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
