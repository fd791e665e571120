"""Compiles a core kernel so that one call does the work of LANES calls, each in a lane of the CPU's vectors.

The source stays the kernel's own: only `ptr32` and `uint` get another meaning, so that each word is a vector.
Its results are the same, since a kernel needs only 32 bits. One that branches on a word does not compile.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from motewise.jit import rebound
from motewise_core._numba import as_integer, cached_njit

LANES = 8
_VECTOR = ir.VectorType(ir.IntType(32), LANES)
_VECTOR_BYTES = 4 * LANES


class _Words(types.Type):
    """A word of each lane."""


_WORDS = _Words("words_in_lanes")
_POINTER = types.CPointer(_WORDS)
register_model(_Words)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def in_lanes(kernel: Any) -> Any:
    """For compiled callers, who pass an array from `lane_array` for each `ptr32` argument."""
    return rebound(kernel, ptr32=_ptr32, uint=_uint)


def lane_array(words: int) -> np.ndarray:
    """Zeros as int32[words, LANES], aligned as vectors must be."""
    spare = np.zeros((words + 1) * LANES, np.int32)
    return spare[-spare.ctypes.data % _VECTOR_BYTES // 4 :][: words * LANES].reshape(words, LANES)


@cached_njit
def transpose_into(target: np.ndarray, source: np.ndarray) -> None:
    """Turn int32[LANES, words] into a lane array."""
    for at in range(len(target)):
        for lane in range(LANES):
            target[at, lane] = source[lane, at]


# A kernel steps 4 bytes to the next word, so the addresses that it sees are the true ones over LANES.
@intrinsic
def _ptr32(typing: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scale = cgutils.intp_t(LANES if isinstance(source, types.Integer) else 1)
        address = builder.mul(as_integer(context, builder, source, arguments[0]), scale)
        return builder.inttoptr(address, context.get_value_type(_POINTER))

    return _POINTER(source), generate


@intrinsic
def _uint(typing: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scale = cgutils.intp_t(LANES if source == _POINTER else 1)
        return builder.udiv(as_integer(context, builder, source, arguments[0]), scale)

    return types.intp(source), generate


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _WORDS:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.int32), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _define(instruction: str, *operators: Any) -> None:
    """Let the operators take words and integers in any mix."""

    def result(left: Any, right: Any) -> Any:
        return _WORDS if _WORDS in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (_as_vector(context, builder, *each) for each in zip(signature.args, arguments, strict=True))
        return getattr(builder, instruction)(*operands)

    for each in operators:
        type_callable(each)(lambda typing: result)
        for kinds in (_Words, _Words), (_Words, types.Integer), (types.Integer, _Words):
            lower_builtin(each, *kinds)(generate)


_define("add", operator.add, operator.iadd)
_define("sub", operator.sub, operator.isub)
_define("mul", operator.mul)
_define("ashr", operator.rshift, operator.irshift)
_define("and_", operator.and_)
