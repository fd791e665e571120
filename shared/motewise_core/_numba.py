"""Viper's names on CPython, built from numba. Boards never get this file."""

from types import SimpleNamespace
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic


class _QuickCache(FunctionCache):
    """numba's own imports all of its compiler, and scipy, before it loads a function. Machine code needs neither."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cached_njit(function: Any, **options: Any) -> Any:
    """`numba.njit(cache=True, nogil=True)`, with a quicker start."""
    dispatcher: Any = numba.njit(nogil=True, **options)(function)
    dispatcher._cache = _QuickCache(function)
    return dispatcher


def _viper(function: Any) -> Any:
    """Left alone, numba would compile a kernel anew for each constant that a compiled caller passes to it."""
    kernel = cached_njit(function)
    template = kernel.get_call_template
    kernel.get_call_template = lambda kinds, keywords: template(tuple(map(types.unliteral, kinds)), keywords)
    return kernel


micropython = SimpleNamespace(viper=_viper)
const = int


def as_integer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A buffer's or pointer's address, or an integer's own value."""
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.intp)
    if isinstance(kind, types.Buffer):
        value = context.make_array(kind)(context, builder, value).data
    return builder.ptrtoint(value, cgutils.intp_t)


def _is_flat(kind: Any) -> bool:
    return isinstance(kind, types.CPointer) or (isinstance(kind, types.Buffer) and kind.layout == "C")


def _pointer_cast(item: Any) -> Any:
    pointer = types.CPointer(item)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = as_integer(context, builder, signature.args[0], arguments[0])
        return builder.inttoptr(address, context.get_value_type(pointer))

    @intrinsic
    def cast(typing: Any, source: Any) -> Any:
        if isinstance(source, types.Integer) or (_is_flat(source) and source.dtype == item):
            return pointer(source), generate
        return None

    return cast


ptr8 = _pointer_cast(types.uint8)
ptr16 = _pointer_cast(types.int16)
ptr32 = _pointer_cast(types.int32)


def as_unsigned(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The code of `uint`."""
    source = signature.args[0]
    value = as_integer(context, builder, source, arguments[0])
    return builder.and_(value, cgutils.intp_t(0xFFFFFFFF)) if isinstance(source, types.Integer) else value


@intrinsic
def uint(typing: Any, source: Any) -> Any:
    return (types.intp(source), as_unsigned) if isinstance(source, types.Integer) or _is_flat(source) else None
