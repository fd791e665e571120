"""Compiles a core kernel so that LLVM can vectorise its loops.

A kernel walks a pointer by way of an integer, which hides from LLVM what it points into. Here `uint(pointer)` stays
a pointer, to bytes. A kernel that does more with one than add to it and test it with `!=` does not compile.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from motewise.jit import rebound
from motewise_core._numba import as_unsigned


class _Address(types.Type):
    """What `uint` makes of a pointer or an array."""


_ADDRESS = _Address("address_of_bytes")
register_model(_Address)(lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.voidptr_t))


def with_vector_loops(kernel: Any) -> Any:
    """For compiled callers."""
    return rebound(kernel, ptr16=_cast(types.int16), ptr32=_cast(types.int32), uint=_uint)


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, value = signature.args[0], arguments[0]
    if isinstance(kind, types.Buffer):
        value = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(value, context.get_value_type(signature.return_type))


def _cast(item: Any) -> Any:
    @intrinsic
    def cast(typing: Any, source: Any) -> Any:
        return (types.CPointer(item)(source), _reinterpret) if source == _ADDRESS or source.dtype == item else None

    return cast


@intrinsic
def _uint(typing: Any, source: Any) -> Any:
    if isinstance(source, types.Integer):
        return types.intp(source), as_unsigned
    return _ADDRESS(source), _reinterpret


@type_callable(operator.add)
def _type_sum(typing: Any) -> Any:
    return lambda left, right: _ADDRESS if left == _ADDRESS and isinstance(right, types.Integer) else None


@lower_builtin(operator.add, _Address, types.Integer)
def _add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [context.cast(builder, arguments[1], signature.args[1], types.intp)], True)


@type_callable(operator.ne)
def _type_difference(typing: Any) -> Any:
    return lambda left, right: types.boolean if left == right == _ADDRESS else None


@lower_builtin(operator.ne, _Address, _Address)
def _differ(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.icmp_unsigned("!=", *arguments)
