"""Serves the hardware calls that guest.py makes from the unix port."""

import functools
import json
import socket
import struct
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from motewise.virtual.costs import computing_us
from motewise.virtual.hardware import Hardware

_REQUEST, _REPLY = struct.Struct("5i"), struct.Struct("4i")
_CALL, _READ, _SYNC = 0, 1, 2
_SPECIAL_IN_GUEST = ("I2S", "WDT", "ESPNow", "SoftI2C", "I2C", "Socket")
_FORWARDED_ERRORS = (OSError, ValueError, TypeError, AttributeError, LookupError, RuntimeError, KeyboardInterrupt)


class Bridge:
    """Lasts as long as one run of the interpreter. `extras` are further modules, by name."""

    def __init__(self, link: socket.socket, hardware: Hardware, extras: dict[str, SimpleNamespace]) -> None:
        self._link = link
        self._requests = link.makefile("rb")
        self._hardware = hardware
        self._objects: dict[str, Any] = hardware.modules() | extras
        self._handles: dict[int, str] = {}

    def serve(self, on_call: Callable[[], None]) -> None:
        """Return when the interpreter ends. A reset is raised. `on_call` is called as each call starts and ends."""
        time = self._objects["time"]
        with self._requests:
            while len(header := self._requests.read(_REQUEST.size)) == _REQUEST.size:
                kind, handle, size_bytes, fed, jumps = _REQUEST.unpack(header)
                text = self._requests.read(size_bytes) if kind == _CALL else b""
                on_call()
                if fed:
                    self._hardware.feed_watchdog()
                raised, answer = False, b""
                try:
                    if jumps or kind == _SYNC:
                        self._hardware.wait(computing_us(jumps, self._hardware.clock_mhz))
                    if kind != _SYNC:
                        answer = self._read(handle, size_bytes) if kind == _READ else self._call(text)
                except _FORWARDED_ERRORS as error:
                    name = next(known.__name__ for known in _FORWARDED_ERRORS if isinstance(error, known))
                    raised, answer = True, json.dumps([name, error.args], default=str).encode()
                on_call()
                self._link.sendall(_REPLY.pack(raised, len(answer), time.ticks_ms(), time.ticks_us()) + answer)

    def _read(self, handle: int, size_bytes: int) -> bytes:
        buffer = bytearray(size_bytes)
        self._objects[str(handle)].readinto(buffer)
        return bytes(buffer)

    def _call(self, text: bytes) -> bytes:
        """Call what the path names, or fetch it if there are no arguments."""
        path, arguments, keywords = json.loads(text, object_hook=self._decoded)
        found = self._find(path)
        if arguments is not None:
            found = found(*arguments, **keywords or {})
        elif callable(found):
            found = {"kind": "Remote", "path": path}
        return b"" if found is None else json.dumps(found, default=self._encoded).encode()

    def _find(self, path: str) -> Any:
        root, *names = path.split(".")
        if any(name.startswith("_") for name in names):
            raise AttributeError(names[-1])
        return functools.reduce(getattr, names, self._objects[root])

    def _decoded(self, value: dict[str, Any]) -> Any:
        if value.keys() == {"bytes"}:
            return bytes.fromhex(value["bytes"])
        return self._find(value["path"]) if value.keys() == {"path"} else value

    def _encoded(self, value: Any) -> dict[str, str]:
        """What JSON cannot hold: bytes, and objects, which stay here under a handle."""
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        handle = self._handles.setdefault(id(value), str(len(self._handles)))
        self._objects[handle] = value
        kind = type(value).__name__
        return {"kind": kind if kind in _SPECIAL_IN_GUEST else "Remote", "path": handle}
