"""The built-in model, which counts with no training. `python -m tools.road.build_starter` makes its file."""

from motewise.detector import STARTER_FILE
from motewise.modelfile import copy_model, load_model
from motewise_core.model import Model


def starter_model() -> Model:
    """A road model for the `thrifty` policy, with the classes light and heavy."""
    model = load_model(STARTER_FILE, "road")
    return copy_model(model, {"host": {"starter": True}}, "host.")  # only training needs the host's tables
