"""One program for MicroPython, linked and compiled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from motewise.errors import MotewiseError
from motewise.runtimes.compiler import cross_compile, device_sources
from motewise.runtimes.linker import LinkedModule, link
from motewise.runtimes.mpy import Compiled, read_mpy

# Of stock MicroPython's modules, those that a user's code can count on in a replay and on a board alike.
_BUILT_IN = (
    "array binascii builtins cmath collections errno gc hashlib heapq io json math micropython random re struct sys"
)


@dataclass(frozen=True)
class Program:
    modules: dict[str, LinkedModule]  # by name
    folder: Path  # in the cache; fit for MICROPYPATH

    @cached_property
    def files(self) -> dict[str, bytes]:
        """By path on the board."""
        return {path: (self.folder / path).read_bytes() for path in map(_compiled_path, self.modules.values())}

    def constant(self, module: str, name: str) -> int:
        """0 if the program does without that module."""
        return int(self.modules[module].constants[name]) if module in self.modules else 0

    def loaded_by(self, names: Iterable[str]) -> dict[str, Compiled]:
        """These modules, and all that importing them loads."""
        waiting, loaded = list(names), {}
        while waiting:
            if (name := waiting.pop()) in self.modules and name not in loaded:
                loaded[name] = read_mpy(self.files[_compiled_path(self.modules[name])])
                waiting += self.modules[name].imports
        return loaded


def compile_program(
    arch: str | None,
    entry_points: Iterable[str],
    user_sources: Mapping[str, Path] = {},
    user_modules: Sequence[str] = (),
) -> Program:
    """An entry point is "module:name". `user_sources` are further files, by path on the board.

    They may import `user_modules`, beside those that every port has.
    """
    if user_sources:
        modules = link(device_sources() | dict(user_sources), tuple(entry_points))
        _check_imports(modules, user_sources, [*_BUILT_IN.split(), *user_modules])
    else:
        modules = _link_firmware(tuple(entry_points))
    return Program(modules, cross_compile(arch, {module.path: module.text.encode() for module in modules.values()}))


@cache
def _link_firmware(entry_points: tuple[str, ...]) -> dict[str, LinkedModule]:
    return link(device_sources(), entry_points)


def _check_imports(modules: dict[str, LinkedModule], user_sources: Mapping[str, Path], allowed: list[str]) -> None:
    for module in modules.values():
        missing = sorted(module.outside_imports - set(allowed))
        if missing and module.path.startswith("extensions/"):
            raise MotewiseError(
                f"{user_sources[module.path]} needs {missing[0]}, which a board does not have; use only motewise_core "
                f'and {", ".join(allowed)}, and put the rest under `if __name__ == "__main__":`'
            )


def _compiled_path(module: LinkedModule) -> str:
    return str(PurePosixPath(module.path).with_suffix(".mpy"))
