"""A board's serial port."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from motewise.link.ports import find_port
from motewise.link.protocol import Clock, Link, LinkLost

_BOOT_S = 3  # by then a board that the cable has just powered has counted its boot


def open_transport(port: str, read_timeout_s: float, write_timeout_s: float) -> Any:
    """Through mpremote, which avoids the reset that a CP210x on Windows causes when it is opened plainly."""
    from mpremote.transport import TransportError
    from mpremote.transport_serial import SerialTransport

    try:
        transport = SerialTransport(port, timeout=read_timeout_s)
    except (TransportError, ValueError) as error:
        cure = "close any other program that has it open, such as `motewise monitor` or Thonny"
        if os.name == "nt":
            cure += ", or check the cable and the port's name"
        elif not os.path.exists(port):
            cure = "there is no such port; plug the board in, or leave --port out"
        elif not os.access(port, os.R_OK | os.W_OK):
            cure = "permission denied; on Linux, join the group dialout and log in again"
        elif os.path.isfile(port) or os.path.isdir(port):
            cure = "it is not a serial port"
        raise LinkLost(f"cannot open {port}: {cure}") from error
    transport.serial.write_timeout = write_timeout_s
    return transport


class SerialPort:
    """Held by one program at a time. DTR and RTS move in the order that does not reset most boards."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._serial = open_transport(name, 0.05, 2).serial
        self._is_unanswered = False

    def read(self) -> bytes:
        data = self._serial.read(max(1, self._serial.in_waiting))
        if data:
            self._is_unanswered = False
        elif self._is_unanswered:  # a sleeping head reads its port for a moment now and then, and any byte wakes it
            self._serial.write(b"\n")
        return data

    def write(self, data: bytes) -> None:
        self._is_unanswered = True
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
        port = find_port()
    port_existed = _port_existed(str(port))
    with closing(SerialPort(str(port))) as opened:
        # A chip's own USB needs DTR to send, and a board wired without transistors is held in reset by RTS.
        yield Link(opened, clock, wait_s, port_existed, opened.release)


def _port_existed(port: str) -> bool:
    if sys.platform == "win32":  # it does not say when a port appeared, so observe it for a while
        from serial.tools.list_ports import comports

        listed = any(found.device.upper() == port.upper() for found in comports())
        time.sleep(_BOOT_S if listed else 0)
        return listed
    return os.path.exists(port) and time.time() - os.lstat(port).st_ctime > _BOOT_S
