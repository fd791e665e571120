"""Reads a compiled module: the .mpy file, format 6."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

_NATIVE, _VIPER = 1, 2
_STRING, _BYTES, _TUPLE = 5, 6, 10
_HAS_ARCH_FLAGS = 0x40


@dataclass(frozen=True)
class Code:
    """A module's, a class's or a function's own code, and that of the definitions within it."""

    body: bytes
    is_machine_code: bool
    children: list["Code"]

    def descendants(self) -> Iterator["Code"]:
        for child in self.children:
            yield child
            yield from child.descendants()


@dataclass(frozen=True)
class Compiled:
    names: list[bytes | None]  # the interned strings; None for one that every MicroPython has
    constants: list[object]  # bytes for a string or a number, a tuple of these, or None
    code: Code


def read_mpy(content: bytes) -> Compiled:
    stream = io.BytesIO(content)
    header = stream.read(4)
    assert header[:2] == b"M\x06", header
    if header[2] & _HAS_ARCH_FLAGS:
        _number(stream)
    names, constants = _number(stream), _number(stream)
    return Compiled([_name(stream) for _ in range(names)], [_constant(stream) for _ in range(constants)], _code(stream))


def _number(stream: io.BytesIO) -> int:
    value, byte = 0, 0x80
    while byte & 0x80:
        (byte,) = stream.read(1)
        value = value << 7 | byte & 0x7F
    return value


def _name(stream: io.BytesIO) -> bytes | None:
    word = _number(stream)
    return None if word & 1 else stream.read((word >> 1) + 1)[:-1]


def _constant(stream: io.BytesIO) -> object:
    (kind,) = stream.read(1)
    if kind == _TUPLE:
        return tuple(_constant(stream) for _ in range(_number(stream)))
    if kind < _STRING:
        return None
    content = stream.read(_number(stream))
    stream.read(kind in (_STRING, _BYTES))
    return content


def _code(stream: io.BytesIO) -> Code:
    word = _number(stream)
    body = stream.read(word >> 3)
    is_machine_code = word & 3 in (_NATIVE, _VIPER)
    if is_machine_code:
        _number(stream)  # the prelude's offset, or flags
    return Code(body, is_machine_code, [_code(stream) for _ in range(_number(stream) if word & 4 else 0)])
