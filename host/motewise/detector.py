"""The starter's pass detector, which every road model shares."""

from pathlib import Path

from motewise_core.model import Model, read_model

STARTER_FILE = Path(__file__).with_name("road") / "starter.mote"
_FOLLOWER = "node.follower."  # `follower.stored` has these too, but its package imports numba, which is slow
_CLASS_NETWORK = _FOLLOWER + "class."


def lacks_detector(model: Model) -> bool:
    """Models from release 0.1.0 have networks for a peak finder instead."""
    return _FOLLOWER + "judge.layers" in model.tables


def adopt_detector(model: Model) -> None:
    """Give `model` the starter's follower, but for any settings and class network of its own."""
    with STARTER_FILE.open("rb") as stream:
        starter = read_model(stream, STARTER_FILE.stat().st_size)
    model.meta["follower"] = starter.meta["follower"] | model.meta.get("follower", {})
    for name in _detector_tables(model):
        del model.tables[name], model.shapes[name]
    for name in _detector_tables(starter):
        model.add(name, memoryview(starter.tables[name]).format, starter.shapes[name], starter.tables[name])


def _detector_tables(model: Model) -> list[str]:
    return [name for name in model.tables if name.startswith(_FOLLOWER) and not name.startswith(_CLASS_NETWORK)]
