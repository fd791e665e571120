"""Runs on the unix port: mounts the flash folder, hands hardware calls to the host, then boots as an ESP32 does.

The hardware's state lives in the host, as a chip's lives in C, so it weighs little on the Python heap.
Reading the microphone, reading the clock and feeding the watchdog allocate nothing. See bridge.py.
"""

import builtins
import json
import os
import sys
from array import array

import vfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CALL, _READ = 0, 1
_MOST_CACHED_TICKS = 50

_link = open(int(os.getenv("MOTEWISE_LINK") or 0), "r+b")  # noqa: SIM115
_request = array("i", (0, 0, 0, 0))  # kind, I2S handle, bytes, watchdog fed
_reply = array("i", (0, 0, 0, 0))  # raised, bytes, ticks_ms, ticks_us
_cached_ticks = 0
_at_repl = False


def _exchange(kind: int, text: "Any", into: "Any" = None) -> "Any":
    global _cached_ticks
    _request[0] = kind
    _link.write(_request)
    if text:
        _link.write(text)
    _request[3] = _cached_ticks = 0
    if not _link.readinto(_reply):
        sys.exit()
    if into and not _reply[0]:
        return _link.readinto(into)
    answer = _decoded(json.loads(_link.read(_reply[1]))) if _reply[1] else None
    if answer and _reply[0]:
        raise getattr(builtins, answer[0])(*answer[1])
    return answer


def _decoded(value: "Any") -> "Any":
    if isinstance(value, dict):
        return bytes.fromhex(value["bytes"]) if "bytes" in value else globals()[value["kind"]](value["path"])
    return tuple(map(_decoded, value)) if isinstance(value, list) else value


def _encoded(value: "Any") -> "Any":
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"bytes": bytes(value).hex()}
    return {"path": value._path} if isinstance(value, Remote) else value


def _call(path: str, arguments: "Any" = None, keywords: "Any" = None) -> "Any":
    text = json.dumps((path, arguments, keywords))
    _request[2] = len(text)
    return _exchange(_CALL, text)


class Remote:
    """A module, class, function or object in the host."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "Any":
        return _call(self._path + "." + name)

    def __call__(self, *arguments: "Any", **keywords: "Any") -> "Any":
        return _call(self._path, list(map(_encoded, arguments)), {k: _encoded(v) for k, v in keywords.items()})


class I2S(Remote):
    def __init__(self, path: str) -> None:
        self._path = path
        self._handle = int(path)
        self._buffer = None

    def readinto(self, buffer: "Any") -> int:
        if buffer is not self._buffer:
            self._buffer, self._bytes = buffer, len(buffer) * memoryview(buffer).itemsize
        _request[1], _request[2] = self._handle, self._bytes
        return _exchange(_READ, None, buffer)


class WDT(Remote):
    def feed(self) -> None:
        _request[3] = 1  # rides on the next call, before which no time passes
        if _at_repl:
            _call("time.sleep_us", (0,))


class SoftI2C(Remote):
    def readfrom_mem_into(self, address: int, register: int, buffer: "Any") -> None:
        buffer[:] = self.readfrom_mem(address, register, len(buffer))


I2C = SoftI2C


class ESPNow(Remote):
    peers_table: "dict[bytes, Any]" = {}

    def recvinto(self, into: "Any", timeout_ms: "Any" = None) -> int:
        frame = _call(self._path + ".next_frame", (timeout_ms,))
        if not frame:
            return 0
        into[0], into[1][:] = frame[:2]
        self.peers_table[frame[0]] = list(frame[2:])
        if len(into) >= 4:
            into[2], into[3] = frame[2:]
        return len(frame[1])

    def irecv(self, timeout_ms: "Any" = None) -> "Any":
        return self.recv(timeout_ms)


class _Time(Remote):
    def _ticks(self, field: int) -> int:
        global _cached_ticks
        _cached_ticks += 1
        if _at_repl or _cached_ticks > _MOST_CACHED_TICKS:  # a loop that watches the clock must see it move
            _call("time.sleep_us", (1000,))
        return _reply[field]

    def ticks_ms(self) -> int:
        return self._ticks(2)

    def ticks_us(self) -> int:
        return self._ticks(3)

    def ticks_add(self, ticks: int, delta: int) -> int:
        return ticks + delta & 0x3FFFFFFF

    def ticks_diff(self, later: int, earlier: int) -> int:
        return (later - earlier + 0x20000000 & 0x3FFFFFFF) - 0x20000000


class _Os(Remote):
    def __getattr__(self, name: str) -> "Any":
        if name in ("statvfs", "sync", "uname"):
            return super().__getattr__(name)
        if name == "system":
            raise AttributeError(name)
        return getattr(os, name)


def start() -> None:
    global _at_repl
    flash = vfs.VfsPosix(os.getenv("MOTEWISE_FLASH"))
    vfs.umount("/")
    vfs.mount(flash, "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    doubles: Any = sys.modules
    for name in ("machine", "network", "espnow"):
        doubles[name] = Remote(name)
    doubles["time"], doubles["os"] = _Time("time"), _Os("os")
    for script in _call("board.scripts", ()):
        try:
            if script in os.listdir():
                execfile(script, __import__("__main__").__dict__)  # type: ignore[name-defined]  # noqa: F821
        except (Exception, KeyboardInterrupt) as error:
            sys.print_exception(error)  # type: ignore[attr-defined]
    _at_repl = True
    _call("board.reach_repl", ())
