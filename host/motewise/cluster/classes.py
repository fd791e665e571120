"""Which classes a model names at a site. Only the starter model runs at sites whose classes are not its own."""

from collections.abc import Sequence

from motewise._common.names import fold
from motewise.modelfile import copy_model
from motewise_core.model import Model


def is_starter(model: Model) -> bool:
    return "starter" in model.meta.get("host", {})


def for_classes(model: Model, classes: Sequence[str]) -> Model:
    """The model as it runs at a site with these classes. The starter names none, unless they are its own."""
    if not is_starter(model):
        return model
    spelling = {fold(name): name for name in classes}
    own = [fold(name) for name in model.meta["classes"]]
    if spelling.keys() == set(own):
        return copy_model(model, {"classes": [spelling[name] for name in own]})
    from motewise_core.follower.stored import CLASS_NETWORK, PREFIX  # its package imports numba, which is slow

    return copy_model(model, {"classes": [], "tracker": {}}, PREFIX + CLASS_NETWORK)
