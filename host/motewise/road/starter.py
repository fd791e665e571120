"""The built-in model, which counts with no training. `python -m tools.road.build_starter` makes its file."""

from pathlib import Path

from motewise.modelfile import copy_model, get_table, load_model, put_table
from motewise_core.model import Model

STARTER_FILE = Path(__file__).with_name("starter.mote")


def starter_model() -> Model:
    """A road model for the `thrifty` policy, with the classes light and heavy."""
    return copy_model(load_model(STARTER_FILE, "road"), {"host": {"starter": True}})


def adopt_detector(model: Model) -> None:
    """Give `model` all of the starter's follower but its class network."""
    starter = starter_model()
    model.meta["follower"] = starter.meta["follower"]
    for name in starter.tables:
        if not name.startswith("node.follower.class."):
            put_table(model, name, get_table(starter, name))
