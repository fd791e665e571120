"""A head's serial port."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import serial

from motewise.link.conversation import Clock, Link, LinkLost

_BAUD = 115_200
_BOOT_S = 3  # by then a board that the cable has just powered has counted its boot


class SerialPort:
    """Held by one program at a time. DTR and RTS move in the order that does not reset most boards."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._serial = serial.Serial(name, _BAUD, timeout=0.05, write_timeout=2, exclusive=True)
        except (OSError, ValueError) as error:
            cures = {
                errno.ENOENT: "no such port; check the cable, or leave out --port",
                errno.EACCES: "permission denied; close other programs that use it, or on Linux join the group dialout",
                errno.EAGAIN: "another program is using it; stop that one first",
            }
            cure = cures.get(getattr(error, "errno", 0), f"cannot be opened as a serial port ({error})")
            raise LinkLost(f"{name}: {cure}") from error

    def read(self) -> bytes:
        return self._serial.read(max(1, self._serial.in_waiting))

    def write(self, data: bytes) -> None:
        self._serial.write(data)

    def release(self) -> None:
        """RTS alone resets a board with the usual two transistors, so it goes first."""
        with suppress(OSError):  # a pseudo-terminal has neither line
            self._serial.rts = False
            self._serial.dtr = False

    def close(self) -> None:
        self.release()
        self._serial.close()


@contextmanager
def connect(port: str | None = None, clock: Clock = time, wait_s: float = 20) -> Iterator[Link]:
    """Open a link to the head at `port`, or at the only ESP32 that is plugged in."""
    if port is None:
        from motewise.flash import find_port

        port = find_port()
    was_there = _was_there(str(port))
    with closing(SerialPort(str(port))) as opened:
        # A chip's own USB needs DTR to send, and a board wired without transistors is held in reset by RTS.
        yield Link(opened, clock, wait_s, was_there, opened.release)


def _was_there(port: str) -> bool:
    if sys.platform == "win32":  # it does not say when a port appeared, so watch it for a while
        from serial.tools.list_ports import comports

        listed = any(found.device.upper() == port.upper() for found in comports())
        time.sleep(_BOOT_S if listed else 0)
        return listed
    return os.path.exists(port) and time.time() - os.lstat(port).st_ctime > _BOOT_S
