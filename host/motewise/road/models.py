"""Finds a road model by its path or name, and opens a recording for it."""

from pathlib import Path
from typing import TYPE_CHECKING

from motewise.cluster.classes import is_starter
from motewise.modelfile import load_model
from motewise.road.starter import starter_model
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise.recording import Recording

STARTER = "starter"


def load_road_model(name: str | Path) -> Model:
    """A road model from its file, or the built-in one for the word `starter`."""
    return starter_model() if str(name) == STARTER else load_model(name, "road")


def open_for_model(path: str | Path, model: Model) -> "Recording":
    """A lone file takes the model's classes. The starter serves any classes, so it leaves those to a file's labels."""
    from motewise.recording import open_recording

    if is_starter(model) and (recording := open_recording(path)).labels_path:
        return recording
    return open_recording(path, model.meta["classes"])
