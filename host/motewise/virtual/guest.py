"""Runs on the unix port: mounts the flash folder, hands hardware calls to the host, then boots as an ESP32 does.

The hardware's state lives in the host, as a chip's lives in C, so it takes little of the Python heap.
Reading the microphone, reading the clock and feeding the watchdog allocate nothing. See bridge.py.

Computing is measured in jumps of the bytecode, at each of which the interpreter runs one scheduled callback. Unlike
a CPU clock, that count is the same on every host and under any load. See costs.py.
"""

import builtins
import io
import json
import os
import sys
from array import array

import micropython
import vfs
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.viper import ptr32

_CALL, _READ, _SYNC = 0, 1, 2
_MIN_JUMPS = const(150)  # about 1 ms; fewer wait for a later call, which saves the host a wake-up
_MAX_JUMPS = const(3_000_000)  # then counting stops, because a callback would swallow the host's SIGINT

_link = open(int(os.getenv("MOTEWISE_LINK") or 0), "r+b")  # noqa: SIM115
_request = array("i", (0, 0, 0, 0, 0))  # kind, I2S handle, bytes, watchdog fed, jumps
_reply = array("i", (0, 0, 0, 0))  # raised, bytes, ticks_ms, ticks_us
_jumps = array("i", (0,))  # not yet charged
_schedule = micropython.schedule
_open = open
_at_repl = False


@micropython.viper
def _count_jump(counter: object) -> int:
    jumps = ptr32(counter)
    jumps[0] += 1
    if jumps[0] < _MAX_JUMPS:
        _schedule(_count_jump, counter)
    return 0


def _exchange(kind: int, text: "Any", into: "Any" = None) -> "Any":
    jumps, _jumps[0] = _jumps[0], 0
    if jumps >= _MAX_JUMPS:
        _count_jump(_jumps)
    _request[0] = kind
    _request[4] = jumps if jumps >= _MIN_JUMPS else 0
    try:
        _link.write(_request)
        if text:
            _link.write(text)
        _request[3] = 0
        if not _link.readinto(_reply):
            sys.exit()
        if into and not _reply[0]:
            return _link.readinto(into)
        answer = _decoded(json.loads(_link.read(_reply[1]))) if _reply[1] else None
        if answer and _reply[0]:
            raise getattr(builtins, answer[0])(*answer[1])
        return answer
    finally:
        _jumps[0] = jumps - _request[4]  # the bridge's own jumps are free


def _sync() -> None:
    """Bring the time up to date. At the REPL it runs on by itself."""
    if _at_repl or _jumps[0] >= _MIN_JUMPS:
        _exchange(_SYNC, None)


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
        _sync()  # the watchdog may already have expired
        _request[3] = 1  # sent with the next call
        if _at_repl:
            _sync()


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


class Socket(io.IOBase):
    """A stream, so that MicroPython's own `tls` can wrap it."""

    def __init__(self, path: str) -> None:
        self._remote = Remote(path)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._remote, name)

    def readinto(self, buffer: "Any") -> "int | None":
        data = self._remote.read(len(buffer))
        if data:
            buffer[: len(data)] = data
        return None if data is None else len(data)

    def write(self, data: "Any") -> "int | None":
        return self._remote.write(data)

    def ioctl(self, request: int, argument: int) -> int:
        if request == 4:  # MP_STREAM_CLOSE
            self._remote.close()
        return 0


class _Time(Remote):
    def ticks_ms(self) -> int:
        _sync()
        return _reply[2]

    def ticks_us(self) -> int:
        _sync()
        return _reply[3]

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


class _WrittenFile(io.IOBase):
    """Charges for what was written when it is flushed or closed, which is when littlefs commits."""

    def __init__(self, file: "Any") -> None:
        self._file = file
        self._written_bytes = 0

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._file, name)

    def __enter__(self) -> "Any":
        return self

    def __exit__(self, *_: "Any") -> None:
        self.close()

    def write(self, data: "Any") -> int:
        size_bytes = self._file.write(data)
        self._written_bytes += size_bytes
        return size_bytes

    def flush(self) -> None:
        written_bytes, self._written_bytes = self._written_bytes, 0
        if written_bytes:
            _call("board.commit", (self._file.tell(), written_bytes))

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._file.close()


def _open_on_flash(file: "Any", mode: str = "r", *arguments: "Any", **keywords: "Any") -> "Any":
    opened = _open(file, mode, *arguments, **keywords)
    return opened if mode[0] == "r" and "+" not in mode else _WrittenFile(opened)


def start() -> None:
    global _at_repl
    flash = vfs.VfsPosix(os.getenv("MOTEWISE_FLASH"))
    vfs.umount("/")
    vfs.mount(flash, "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    doubles: Any = sys.modules
    for name in ("machine", "network", "espnow", "socket"):
        doubles[name] = Remote(name)
    doubles["time"], doubles["os"] = _Time("time"), _Os("os")
    builtins.open = _open_on_flash
    _count_jump(_jumps)
    for script in _call("board.scripts", ()):
        try:
            if script in os.listdir():
                execfile(script, __import__("__main__").__dict__)  # type: ignore[name-defined]  # noqa: F821
        except (Exception, KeyboardInterrupt) as error:
            sys.print_exception(error)  # type: ignore[attr-defined]
    _at_repl = True
    while True:
        try:
            return _call("board.reach_repl", ())
        except KeyboardInterrupt:  # raised while the script's last computing time was charged
            pass
