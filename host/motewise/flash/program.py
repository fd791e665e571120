"""One firmware program, linked and compiled for a chip."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from motewise.flash.linker import LinkedModule, link
from motewise.flash.mpy import Compiled, read_mpy
from motewise.runtimes import cross_compile, device_sources

_START_UP_ONLY = {"motewise_core.selftest", "motewise_device.drivers.heap"}  # the firmware unloads these


@dataclass(frozen=True)
class Program:
    modules: dict[str, LinkedModule]  # by name
    files: dict[str, bytes]  # by path on the board

    def constant(self, module: str, name: str) -> int:
        """0 if the program does without that module."""
        return int(self.modules[module].constants[name]) if module in self.modules else 0

    def in_memory(self, objects: Iterable[object], idle: str) -> tuple[list[Compiled], list[Compiled]]:
        """The modules that stay loaded, and those unloaded after start-up. The firmware never imports `idle`.

        A core module that is imported only when needed counts if one of `objects` is of its classes.
        """
        waiting = [name for name in self.modules if name.startswith("motewise_device.") or name in _START_UP_ONLY]
        waiting.remove(idle)
        waiting += {type(item).__module__ for item in objects}
        loaded: set[str] = set()
        while waiting:
            if (name := waiting.pop()) in self.modules and name not in loaded:
                loaded.add(name)
                waiting += self.modules[name].imports
        return self._read(loaded - _START_UP_ONLY), self._read(loaded & _START_UP_ONLY)

    def _read(self, names: set[str]) -> list[Compiled]:
        return [read_mpy(self.files[_compiled_path(self.modules[name])]) for name in sorted(names)]


def compile_program(arch: str, *entry_points: str) -> Program:
    """An entry point is `module:function`."""
    modules = _link(entry_points)
    folder = cross_compile(arch, {module.path: module.text.encode() for module in modules.values()})
    return Program(modules, {path: (folder / path).read_bytes() for path in map(_compiled_path, modules.values())})


@cache
def _link(entry_points: tuple[str, ...]) -> dict[str, LinkedModule]:
    return link(device_sources(), entry_points)


def _compiled_path(module: LinkedModule) -> str:
    return str(PurePosixPath(module.path).with_suffix(".mpy"))
