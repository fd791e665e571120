"""A user's own policy, fuser or function, and how it gets onto MicroPython."""

import ast
import copy
import importlib.util
import inspect
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from motewise.errors import MotewiseError

PACKAGE = "extensions"  # holds users' files on a board
_REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class Extension:
    """A class, or an object to be copied. Calling it gives a new object, as `motewise_core.components` expects."""

    value: Any

    def __call__(self, *arguments: Any) -> Any:
        return self.value(*arguments) if inspect.isclass(self.value) else copy.deepcopy(self.value)

    @property
    def type(self) -> Any:
        return self.value if inspect.isclass(self.value) else type(self.value)

    @property
    def file(self) -> Path:
        file = getattr(sys.modules.get(self.type.__module__), "__file__", None)
        if not file or self.type.__qualname__ != self.type.__name__:
            raise MotewiseError(
                f"{self.type.__name__} cannot run on MicroPython from here; define it at the top level of a .py file"
            )
        return Path(file)

    @property
    def module(self) -> str:
        """Its name on a board."""
        return str(self.type.__module__) if self.type.__module__.startswith("motewise_core.") else _module_of(self.file)

    def spec(self) -> tuple[str, dict[str, Any] | None]:
        attributes = None if inspect.isclass(self.value) else vars(self.value)
        for name, value in (attributes or {}).items():
            try:
                json.dumps(value)
            except (TypeError, ValueError):
                raise MotewiseError(
                    f"{self.type.__name__}.{name} is a {type(value).__name__}, which cannot be sent to a board; "
                    "give it only numbers, text, lists and dicts, and build the rest where it starts"
                ) from None
        return f"{self.module}:{self.type.__name__}", attributes


class BoardFunction(Extension):
    """A function that may use a board's hardware, so that the host reads its file and never runs it."""

    def __init__(self, reference: str, folder: Path) -> None:
        file, _, name = reference.rpartition(":")
        super().__init__((folder / file, name))
        if not self.file.is_file():
            raise MotewiseError(f"{self.file}: no such file")
        try:
            statements = ast.parse(self.file.read_bytes()).body
        except (SyntaxError, ValueError) as error:
            raise MotewiseError(f"{self.file}: {error}") from None
        if not any(isinstance(each, ast.FunctionDef) and each.name == name for each in statements):
            raise MotewiseError(f"{self.file} has no `def {name}():` at its top level; name one after the colon")

    @property
    def file(self) -> Path:
        return Path(self.value[0])

    @property
    def module(self) -> str:
        return _module_of(self.file)

    def spec(self) -> tuple[str, None]:
        return f"{self.module}:{self.value[1]}", None


def _module_of(file: Path) -> str:
    return f"{PACKAGE}.{re.sub('[^0-9A-Za-z]', '_', file.stem)}"


def is_reference(text: str) -> bool:
    """Whether it has the form FILE.py:NAME."""
    return bool(_REFERENCE.fullmatch(text))


def load_reference(text: str, folder: Path) -> Any:
    """Run the file, and return the class or object that it names."""
    file, _, name = text.rpartition(":")
    path = (folder / file).resolve()
    spec = importlib.util.spec_from_file_location(f"{PACKAGE}:{path}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise MotewiseError(f"{folder / file}: no such file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in inspect.trace() if frame.filename == str(path)]
        place = f", line {lines[-1]}" if lines else ""
        raise MotewiseError(f"{folder / file}{place}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise MotewiseError(f"{folder / file} defines no {name}; name one of its classes after the colon")
    return getattr(module, name)
