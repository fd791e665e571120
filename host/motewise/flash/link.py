"""Runs code on a board through mpremote's raw REPL, whatever the board was doing."""

import ast
import contextlib
import io
import struct
import time
from collections.abc import Iterator
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport
from serial import Serial

from motewise.errors import MotewiseError
from motewise.flash.slots import slot_of
from motewise.link.serial_port import open_transport

BOOT_WAIT_S = 10
_ATTEMPTS = 3
_PROMPT_WAIT_S = 7.0  # longer than a board's longest sleep, with the pause below
_SAVING_S = 1.0  # a second Ctrl-C would cut short a head that is saving its passes
_SILENCE_S = 10.0
_QUIET_S = 0.1
_RAW_PROMPT = b"raw REPL; CTRL-B to exit\r\n"
_BROKEN = (TransportError, OSError, struct.error)
# A watchdog cannot be stopped, only lengthened. It also brings a forgotten board back to work.
_LENGTHEN_WATCHDOG = "import os\nif os.uname()[0]=='esp32':__import__('machine').WDT(timeout=600000)"


class Link:
    """A freshly reset interpreter, with `main.py` not running."""

    def __init__(self, port: str, transport: SerialTransport, boot_hangs: bool = False) -> None:
        self.port = port
        self.boot_hangs = boot_hangs  # `boot.py` had to be interrupted
        self.lost = False
        self._transport = transport

    def run(self, code: str) -> bytes:
        """What the code prints. It may be silent for up to ten seconds."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # mpremote prints what it did not expect
                return self._transport.exec(code)
        except TransportExecError as error:
            reason = error.error_output.strip().splitlines()[-1]
            raise MotewiseError(f"{self.port}: the board reported {reason!r}; reset it and try again") from error
        except _BROKEN as error:
            self.lost = True
            raise MotewiseError(f"{self.port}: the board stopped answering; check the cable and try again") from error

    def value(self, expression: str, first: str = "") -> Any:
        """`first` is code to run before."""
        printed = self.run(f"{first}\nprint(repr({expression}))")
        try:
            return ast.literal_eval(printed.decode().splitlines()[-1])
        except (ValueError, SyntaxError, IndexError) as error:
            raise MotewiseError(
                f"{self.port}: the board's answer was garbled; check the cable and try again"
            ) from error

    def main_script(self) -> bytes | None:
        """The start of `main.py`, if there is one."""
        # Closed at once: MicroPython can crash when it collects a littlefs file that was left open.
        return self.value("s", "try:\n with open('/main.py','rb') as f:s=f.read(1024)\nexcept OSError:s=None")

    def installed_folder(self) -> str | None:
        """Where the board's Motewise is, if `main.py` starts one."""
        return slot_of(self.main_script())


@contextlib.contextmanager
def connect(port: str) -> Iterator[Link]:
    """Stop the board's program, and restart the board afterwards."""
    transport = open_transport(port, _SILENCE_S, _SILENCE_S)
    try:
        link = _enter(transport, port)
        try:
            yield link
        finally:
            if not link.lost:
                with contextlib.suppress(*_BROKEN):
                    transport.serial.write(b"\x03\x02\r\x01")
                    transport.serial.write(b"import machine\nmachine.reset()\x04")
                    transport.read_until(1, b">OK", timeout_overall=2)
    finally:
        with contextlib.suppress(OSError):
            transport.close()
        transport.serial.close()


def _enter(transport: SerialTransport, port: str) -> Link:
    for attempt in range(_ATTEMPTS):
        with contextlib.suppress(*_BROKEN), contextlib.redirect_stdout(io.StringIO()):
            if attempt:
                _press_reset(transport.serial)
            if _reach_prompt(transport.serial):
                transport.enter_raw_repl(soft_reset=False)
                transport.exec_raw(_LENGTHEN_WATCHDOG)
                return Link(port, transport, _soft_reset(transport))
    raise MotewiseError(
        f"{port}: no MicroPython prompt. Press the board's reset button and try again within a minute; "
        "on a new board, install MicroPython with --firmware IMAGE.bin"
    )


def _soft_reset(transport: SerialTransport) -> bool:
    """True if `boot.py`, which runs even in the raw REPL, had to be interrupted."""
    try:
        transport.enter_raw_repl(timeout_overall=BOOT_WAIT_S)
    except TransportError:
        transport.serial.write(b"\x03")
        if not transport.read_until(1, _RAW_PROMPT, timeout_overall=_PROMPT_WAIT_S).endswith(_RAW_PROMPT):
            raise
        return True
    return False


def _reach_prompt(serial: Serial) -> bool:
    """mpremote's one Ctrl-C is lost on a board that is booting or asleep, so keep sending it."""
    heard = b""
    send_at = time.monotonic()
    deadline = send_at + _PROMPT_WAIT_S
    pause_s = _SAVING_S
    while b">>> " not in heard:
        if time.monotonic() > deadline:
            return False
        if time.monotonic() >= send_at or b"rst:" in heard:
            serial.write(b"\x03\x02")  # Ctrl-B leaves the raw REPL, where Ctrl-C shows nothing
            send_at, pause_s = time.monotonic() + pause_s, 0
        time.sleep(0.005)
        heard = heard[-3:] + serial.read(serial.in_waiting)
    while heard and time.monotonic() < deadline + _SILENCE_S:
        time.sleep(_QUIET_S)
        heard = serial.read(serial.in_waiting)
    return True


def _press_reset(serial: Serial) -> None:
    """RTS without DTR holds the usual development board in reset."""
    with contextlib.suppress(OSError):  # a pseudo-terminal has neither
        for held in (True, False):
            serial.rts = held
            serial.dtr = False  # after RTS, which some Windows drivers send only along with DTR
            time.sleep(0.1)
