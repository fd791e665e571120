"""The built-in model, which counts with no training. `python -m tools.road.build_starter` makes its file."""

from pathlib import Path

from motewise.modelfile import load_model
from motewise_core.model import Model

STARTER_FILE = Path(__file__).with_name("starter.mote")


def starter_model() -> Model:
    """A road model for the `thrifty` policy. It is trained on generated sound alone, so it names no classes."""
    model = load_model(STARTER_FILE, "road")
    for name in [name for name in model.tables if name.startswith("host.")]:  # only training needs these
        del model.tables[name], model.shapes[name]
    return model
