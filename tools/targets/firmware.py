"""Runs the firmware's own source under CPython, on one board's hardware doubles."""

import builtins
from types import ModuleType, SimpleNamespace
from typing import Any

from motewise.runtimes import device_sources
from motewise.virtual import Hardware


class Firmware:
    """`firmware.radio` is a private copy of the firmware's `radio.py`, which imports this board's doubles."""

    def __init__(self, hardware: Hardware | None = None) -> None:
        self.hardware = hardware or Hardware()
        self.doubles = self.hardware.modules() | {
            "micropython": SimpleNamespace(const=int, kbd_intr=lambda byte: None),
            "gc": SimpleNamespace(collect=int, threshold=int),
        }

    def __getattr__(self, name: str) -> Any:
        paths = {path.stem: path for key, path in device_sources().items() if key.startswith("motewise_device/")}
        module = ModuleType(name)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(paths[name].read_text(), paths[name], "exec"), vars(module))
        if name == "boot":  # nothing is unloaded, since the core's modules belong to this whole process
            vars(module).update(find=self._find, unload=lambda name: None)
        setattr(self, name, module)
        return module

    def _find(self, reference: str) -> Any:
        module, _, name = reference.partition(":")
        return getattr(self._import(module), name)

    def _import(self, name: str, *rest: Any) -> Any:
        if name.startswith("motewise_device."):
            return getattr(self, name.rpartition(".")[2])
        return self.doubles[name] if name in self.doubles else __import__(name, *rest)
