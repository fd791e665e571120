"""Finds a road model by its path or name."""

from pathlib import Path

from motewise.modelfile import load_model
from motewise_core.model import Model

STARTER = "starter"


def load_road_model(name: str | Path) -> Model:
    """A road model from its file, or the built-in one for the word `starter`."""
    if str(name) == STARTER:
        from motewise.road.starter import starter_model

        return starter_model()
    return load_model(name, "road")
