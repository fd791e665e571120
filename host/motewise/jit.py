"""numba for host loops that call the core's kernels."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from motewise_core._numba import cached_njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`cached_njit`, but compiled again when a kernel in another file changes.

    numba checks only the function's own file, so after an edit or an upgrade it would keep running old kernels.
    """
    files: set[str] = set()
    _collect_sources(function.__globals__, files)
    checksum = zlib.crc32(b"".join(Path(name).read_bytes() for name in sorted(files)))
    function.__qualname__ += f"_{checksum:08x}"  # names the cache's files
    return cached_njit(function, **options)


def vectorised(function: Callable[..., Any]) -> Any:
    """`compiled`, for floating point that may be reordered and never meets NaN or infinity."""
    return compiled(function, fastmath=True, error_model="numpy")


def rebound(kernel: Any, **names: Any) -> Any:
    """A kernel's own source, for compiled callers, with another meaning for these of viper's names."""
    source = kernel.py_func
    return numba.njit(FunctionType(source.__code__, source.__globals__ | names))


@cached_njit
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source` for rows of one length. numba takes seconds to compile that statement's error message."""
    for at in range(len(target)):
        target[at] = source[at]


def _collect_sources(names: dict[str, Any], files: set[str]) -> None:
    """Add the files of the core and of compiled functions that `names` lead to."""
    for value in list(names.values()):
        module_name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
        if module_name.startswith("motewise_core.") or is_jitted(value):
            module = sys.modules[module_name]
            if module.__file__ and module.__file__ not in files:
                files.add(module.__file__)
                _collect_sources(vars(module), files)
