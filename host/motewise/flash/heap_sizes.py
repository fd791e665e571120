"""What code and objects take of MicroPython's heap on a 32-bit chip, calculated on the host."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType

from motewise.runtimes.mpy import Code, Compiled

_BLOCK_BYTES = 16
_WORD_BYTES = 4
_SMALL_INT_BITS = 30
_MAP_SLOTS = (0, 2, 4, 6, 8, 10, 12, 17, 23, 29, 37, 47, 59, 73, 97, 127, 167, 223, 293, 389, 521, 691, 919, 1223)

# Beside bytecode and names. Fitted to the emulated ESP32.
_FUNCTION_BYTES = 44  # its object and its entry in a dict
_CLASS_BYTES = 128
_BUILT_IN_NAMES = 100  # of a program's names, about this many are in the firmware already
_BUILT_IN_NAME_BYTES = 7
_OTHER_NAMES = 10  # of main.py and boot.py; one name too many takes a whole further pool
_SLOT_PATH_BYTES = 17  # each module's path in its slot is a name too, this much longer than the module's
_NAME_SLOT_BYTES = 7  # a pointer, a hash and a length
_FIRST_NAME_POOL = 20  # each further pool of names is twice the last


def _blocks(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def names_bytes(modules: Iterable[Compiled]) -> int:
    """Interned names, which stay even when their module is unloaded."""
    modules = list(modules)
    names = {name for module in modules for name in module.names if name}
    text_bytes = sum(len(name) + 1 for name in names) - _BUILT_IN_NAMES * _BUILT_IN_NAME_BYTES
    text_bytes += sum(len(module.names[0] or b"") + _SLOT_PATH_BYTES for module in modules)
    slots = 0
    while slots < len(names) - _BUILT_IN_NAMES + _OTHER_NAMES + len(modules):
        slots = 2 * slots + _FIRST_NAME_POOL
    return text_bytes + slots * _NAME_SLOT_BYTES


def module_bytes(module: Compiled) -> int:
    """A loaded module. The code of its top level and of its class bodies is garbage once it has run."""
    total = _blocks(2 * len(module.names) + _WORD_BYTES * len(module.constants))
    total += sum(map(_constant_bytes, module.constants))
    for code in module.code.children:
        total += _CLASS_BYTES + sum(map(_function_bytes, code.children)) if _is_class(code) else _function_bytes(code)
    return total


def machine_code_bytes(module: Compiled) -> list[int]:
    """Each kernel's allocation, which is outside the Python heap."""
    return [_blocks(len(code.body) + 2 * _WORD_BYTES) for code in module.code.descendants() if code.is_machine_code]


def _is_class(code: Code) -> bool:
    """A class body has children, and no arguments by the first byte. The odd function taken for one costs little."""
    return bool(code.children) and not code.is_machine_code and code.body[0] & 0x03 == 0


def _function_bytes(code: Code) -> int:
    own = 0 if code.is_machine_code else _blocks(len(code.body))
    return _FUNCTION_BYTES + own + sum(map(_function_bytes, code.children))


def _constant_bytes(constant: object) -> int:
    if isinstance(constant, tuple):
        return _blocks(_WORD_BYTES * (2 + len(constant))) + sum(map(_constant_bytes, constant))
    return _BLOCK_BYTES + _blocks(len(constant) + 1) if isinstance(constant, bytes) else 0


def reachable(roots: Iterable[object]) -> Iterator[object]:
    """Every object that the roots hold, once each."""
    seen: set[int] = set()
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType | MethodType):
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, Mapping):
            waiting += [*item.keys(), *item.values()]
        elif isinstance(item, list | tuple | set):
            waiting += item
        else:
            waiting += getattr(item, "__dict__", {}).values()


def object_bytes(item: object) -> int:
    """Without the objects that it holds."""
    match item:
        case None | bool():
            return 0
        case int():
            return 0 if item.bit_length() <= _SMALL_INT_BITS else 2 * _BLOCK_BYTES
        case str() | bytes() | bytearray():
            return _BLOCK_BYTES + _blocks(len(item) + 1)
        case array():
            return _BLOCK_BYTES + _blocks(len(item) * item.itemsize)
        case tuple():
            return _blocks(_WORD_BYTES * (2 + len(item)))
        case list() | set():
            return _BLOCK_BYTES + _blocks(_WORD_BYTES * max(4, 1 << (len(item) - 1).bit_length()))
    entries = len(item if isinstance(item, Mapping) else getattr(item, "__dict__", ()))
    return _BLOCK_BYTES + _blocks(2 * _WORD_BYTES * next((size for size in _MAP_SLOTS if size >= entries), entries))
