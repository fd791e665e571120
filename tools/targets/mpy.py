"""Takes a kernel's machine code out of the .mpy file (format 6) that a board would be sent."""

import io
from collections.abc import Iterator
from functools import cache

from motewise.runtimes import cross_compile
from tools.targets.kernels import Kernel

_NATIVE, _VIPER = 1, 2
_STRING, _BYTES, _TUPLE = 5, 6, 10
_HAS_ARCH_FLAGS = 0x40


@cache
def machine_code(kernel: Kernel, arch: str) -> bytes:
    name = kernel.module.replace(".", "/")
    stream = io.BytesIO((cross_compile(arch, {f"{name}.py": kernel.path}) / f"{name}.mpy").read_bytes())
    header = stream.read(4)
    assert header[:2] == b"M\x06", header
    if header[2] & _HAS_ARCH_FLAGS:
        _number(stream)
    names, constants = _number(stream), _number(stream)
    for _ in range(names):
        length = _number(stream)
        if not length & 1:  # else it is a built-in name's number
            stream.read((length >> 1) + 1)
    for _ in range(constants):
        _skip_constant(stream)
    return list(_viper_functions(stream))[kernel.position]


def _number(stream: io.BytesIO) -> int:
    value, byte = 0, 0x80
    while byte & 0x80:
        (byte,) = stream.read(1)
        value = value << 7 | byte & 0x7F
    return value


def _skip_constant(stream: io.BytesIO) -> None:
    (kind,) = stream.read(1)
    if kind == _TUPLE:
        for _ in range(_number(stream)):
            _skip_constant(stream)
    elif kind >= _STRING:
        stream.read(_number(stream) + (kind in (_STRING, _BYTES)))


def _viper_functions(stream: io.BytesIO) -> Iterator[bytes]:
    word = _number(stream)
    code = stream.read(word >> 3)
    if word & 3 in (_NATIVE, _VIPER):
        _number(stream)  # the prelude's offset, or flags
    if word & 3 == _VIPER:
        yield code
    for _ in range(_number(stream) if word & 4 else 0):
        yield from _viper_functions(stream)
