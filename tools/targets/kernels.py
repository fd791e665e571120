"""Finds every viper kernel, and records the calls that ordinary code makes to them on the host."""

import ast
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numba

from motewise.runtimes import device_sources
from tools.targets.bytecode import is_kernel


@dataclass(frozen=True)
class Kernel:
    module: str
    name: str
    path: Path
    position: int  # among its module's kernels

    def __str__(self) -> str:
        return f"{self.module.partition('.')[2]}.{self.name}"


@dataclass(frozen=True)
class Buffer:
    """Stands for one of a call's buffers among its arguments. Two arguments may name the same one."""

    index: int


@dataclass(frozen=True)
class Outcome:
    result: int | None
    buffers: tuple[bytes, ...]


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    arguments: tuple[int | Buffer, ...]
    buffers: tuple[bytes, ...]
    typecodes: tuple[str, ...]
    on_host: Outcome


@cache
def all_kernels() -> tuple[Kernel, ...]:
    kernels = []
    for name, path in device_sources().items():
        functions = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.FunctionDef)]
        for position, node in enumerate(sorted(filter(is_kernel, functions), key=lambda node: node.lineno)):
            kernels.append(
                Kernel(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), node.name, path, position)
            )
    return tuple(kernels)


class _Recorder:
    def __init__(self, kernel: Kernel, compiled: Any, calls: list[Call]) -> None:
        self.kernel, self.compiled, self.calls = kernel, compiled, calls
        self._numba_type_ = numba.typeof(compiled)  # host loops that numba compiles meanwhile call it directly

    def __call__(self, *values: Any) -> Any:
        arrays = {id(value): memoryview(value) for value in values if hasattr(value, "__len__")}
        arguments = tuple(Buffer(list(arrays).index(id(v))) if id(v) in arrays else int(v) for v in values)
        before = tuple(map(bytes, arrays.values()))
        result = self.compiled(*values)
        outcome = Outcome(result, tuple(map(bytes, arrays.values())))
        self.calls.append(Call(self.kernel, arguments, before, tuple(view.format for view in arrays.values()), outcome))
        return result


@contextmanager
def recorded_calls() -> Iterator[list[Call]]:
    """Collect each call made by the core or firmware, or by others through a kernel's module (`fft.add_power`)."""
    calls: list[Call] = []
    compiled = [getattr(importlib.import_module(kernel.module), kernel.name) for kernel in all_kernels()]
    recorders = [_Recorder(kernel, function, calls) for kernel, function in zip(all_kernels(), compiled, strict=True)]
    _rebind(compiled, recorders)
    try:
        yield calls
    finally:
        _rebind(recorders, compiled)


def _rebind(old: Sequence[Any], new: Sequence[Any]) -> None:
    swaps = dict(zip(map(id, old), new, strict=True))
    for name, module in list(sys.modules.items()):
        if name.startswith(("motewise_core.", "motewise_device.")):
            vars(module).update({key: swaps[id(value)] for key, value in vars(module).items() if id(value) in swaps})
