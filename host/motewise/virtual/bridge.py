"""Serves the hardware calls that guest.py makes from the unix port."""

import ast
import functools
import socket
import struct
from collections.abc import Callable
from typing import Any

from motewise.virtual.hardware import Hardware

_HEADER = struct.Struct("4i")
_READ = 1
_PLAIN = (int, float, str, bytes, tuple, list, dict)
_SPECIAL_IN_GUEST = ("I2S", "WDT", "ESPNow", "SoftI2C", "I2C")
_RAISED = (OSError, ValueError, TypeError, AttributeError, RuntimeError, KeyboardInterrupt)


@functools.lru_cache(maxsize=256)
def _parse(text: bytes) -> tuple[bytes, Any, Any]:
    return ast.literal_eval(text.decode())


class Bridge:
    """Lasts as long as one run of the interpreter. `extras` are further modules, by name."""

    def __init__(self, link: socket.socket, hardware: Hardware, extras: dict[str, Any]) -> None:
        self._link = link
        self._requests = link.makefile("rb")
        self._hardware = hardware
        self._objects = hardware.modules() | extras
        self._handles: dict[int, str] = {}

    def serve(self, on_call: Callable[[], None]) -> None:
        """Return when the interpreter ends. A reset is raised. `on_call` is told as each call starts and ends."""
        time = self._objects["time"]
        with self._requests:
            while len(header := self._requests.read(_HEADER.size)) == _HEADER.size:
                kind, handle, size_bytes, fed = _HEADER.unpack(header)
                on_call()
                if fed:
                    self._hardware.feed_watchdog()
                raised = False
                try:
                    answer = self._read(handle, size_bytes) if kind == _READ else self._call(size_bytes)
                except _RAISED as error:
                    name = next(known.__name__ for known in _RAISED if isinstance(error, known))
                    raised, answer = True, f"{name}(*{error.args!r})".encode()
                on_call()
                self._link.sendall(_HEADER.pack(raised, len(answer), time.ticks_ms(), time.ticks_us()) + answer)

    def _read(self, handle: int, size_bytes: int) -> bytes:
        buffer = bytearray(size_bytes)
        self._objects[str(handle)].readinto(buffer)
        return bytes(buffer)

    def _call(self, size_bytes: int) -> bytes:
        """Call what the path names, or fetch it if there are no arguments."""
        path, arguments, keywords = _parse(self._requests.read(size_bytes))
        found = self._find(path)
        if arguments is None and callable(found):
            return f"Remote({path!r})".encode()
        if arguments is not None:
            found = found(*map(self._local, arguments), **{k: self._local(v) for k, v in (keywords or {}).items()})
        if found is None or isinstance(found, _PLAIN):
            return b"" if found is None else repr(found).encode()
        handle = self._handles.setdefault(id(found), str(len(self._handles)))
        self._objects[handle] = found
        kind = type(found).__name__
        return f"{kind if kind in _SPECIAL_IN_GUEST else 'Remote'}({handle.encode()!r})".encode()

    def _find(self, path: bytes) -> Any:
        root, *names = path.decode().split(".")
        if any(name.startswith("_") for name in names):
            raise AttributeError(names[-1])
        return functools.reduce(getattr, names, self._objects[root])

    def _local(self, value: Any) -> Any:
        return self._find(value["remote"]) if isinstance(value, dict) and "remote" in value else value
