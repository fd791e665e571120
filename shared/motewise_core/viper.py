"""Lets one kernel source compile with viper on a board and with numba on the host.

MicroPython recognises `@micropython.viper`, `const` and the pointer names by their spelling, so it
needs only something to import. Kernels keep to these rules, which make every target agree:

- Arrays are 'h' or 'i' (int16, int32). A `ptr16` load is unsigned on a board and signed under numba,
  and a `ptr32` load is unsigned on the 64-bit unix port, so store values that are not negative, or
  mask and extend the sign.
- No intermediate leaves 32 bits, unless only its low bits are kept, and no result leaves ±2^30.
- A constant index must be under 256, unless the pointer is one of the first two arguments. Otherwise
  MicroPython 1.29 emits Xtensa code that loads from a wild address.
- A kernel touches only its arguments and `const` values, and calls nothing.

Viper keeps the first two arguments in registers, and a constant index costs a fifth of a computed one. So a
hot loop may walk a pointer forwards: `p = ptr32(p)` once, then `p = ptr32(uint(p) + step_bytes)`.
`uint(word) >> n` reads a signed word as 32 unsigned bits on every target.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    ptr8: TypeAlias = Any
    ptr16: TypeAlias = Any
    ptr32: TypeAlias = Any
    uint: Any
    micropython: Any

    def const(value: int) -> int: ...

elif sys.implementation.name == "micropython":
    import micropython

    const = micropython.const
    ptr8 = ptr16 = ptr32 = uint = None
else:
    from motewise_core._numba import const, micropython, ptr8, ptr16, ptr32, uint

__all__ = ("const", "micropython", "ptr8", "ptr16", "ptr32", "uint")
