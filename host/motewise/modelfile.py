"""The core's model container as files and numpy arrays."""

from array import array
from pathlib import Path

import numpy as np

from motewise._common import kinds
from motewise._common.output import whole_file
from motewise.detector import adopt_detector, lacks_detector
from motewise.errors import MotewiseError
from motewise_core.model import Model, ModelError, read_model

_TYPECODES = {"int8": "b", "uint8": "B", "int16": "h", "int32": "i", "float32": "f", "float64": "d"}


def put_table(model: Model, name: str, values: np.ndarray) -> None:
    """Store an array of int8, uint8, int16, int32, float32 or float64."""
    typecode = _TYPECODES[values.dtype.name]
    model.add(name, typecode, list(values.shape), array(typecode, values.tobytes()))


def get_table(model: Model, name: str) -> np.ndarray:
    return np.asarray(model.tables[name]).reshape(model.shapes[name])


def save_model(model: Model, path: str | Path) -> None:
    with whole_file(path, kinds.model_kind(model.kind)) as temporary:
        temporary.write_bytes(model.to_bytes())


def load_model(path: str | Path, *kinds: str) -> Model:
    """Read a model file, which must be of one of `kinds` if any are given."""
    path = Path(path)
    if not path.is_file():
        raise MotewiseError(f"{path}: no such model file; train one first")
    try:
        with path.open("rb") as stream:
            model = read_model(stream, path.stat().st_size)
    except ModelError as error:
        raise MotewiseError(f"{path}: {error}; copy the model again or retrain it") from error
    if kinds and model.kind not in kinds:
        raise MotewiseError(f"{path} is a model for '{model.kind}', and this command needs '{' or '.join(kinds)}'")
    if lacks_detector(model):
        adopt_detector(model)
    return model


def copy_model(model: Model, meta: dict[str, object], *dropped: str) -> Model:
    """With these settings changed, and without the tables whose names start with one of `dropped`."""
    copy = Model(model.kind, model.meta | meta)
    for name in model.tables:
        if not name.startswith(dropped):
            put_table(copy, name, get_table(model, name))
    return copy
