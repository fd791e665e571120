"""Carries bytes between a virtual board's port and its interpreter, as a real console does."""

import contextlib
import re
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from motewise.virtual.hardware import Hardware
from motewise.virtual.port import Port

_CTRL_A, _CTRL_C = b"\x01", b"\x03"
_INPUT_BUFFER_BYTES = 260
_RAW_BANNER, _PROMPT = b"raw REPL; CTRL-B to exit\r\n>", b">>> "
_BARE_LINE_FEED = re.compile(rb"(?<!\r)\n")
_POLL_S = 0.02
_STUCK_S = 2.0


class Console:
    def __init__(self, path: Path, hardware: Hardware, on_open: Callable[[], None]) -> None:
        self.at_repl = False
        self.raw = False  # the REPL's mode, which a soft reset keeps
        self.line_bytes = 0  # both ways
        self._path = path
        self._hardware = hardware
        self._on_open = on_open
        self._lock = threading.RLock()
        self._port: Port | None = Port(path)
        self._process: subprocess.Popen[bytes] | None = None
        self._host_socket, self.guest_socket = socket.socketpair()  # the interpreter's stdin and stdout
        self._host_socket.setblocking(False)
        self._tail = b""
        self._muted = False
        self._ctrl_c_at: float | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self.plug(False)
        self._host_socket.close()
        self.guest_socket.close()

    def plug(self, plugged: bool) -> None:
        with self._lock:
            if self._port and not plugged:
                self._port.close()
                self._port = None
            elif plugged and not self._port:
                self._port = Port(self._path)

    def attach(self, process: "subprocess.Popen[bytes] | None") -> None:
        """Give the console to a new interpreter, or to none."""
        with self._lock:
            self._relay_output()
            self._drop_input()
            self._process, self.at_repl, self._muted, self._ctrl_c_at = process, False, False, None

    def reach_repl(self) -> None:
        with self._lock:
            self._relay_output()
            self.at_repl = True
            if self.raw:  # the unix port always starts with the friendly prompt
                self._muted, self._tail = True, b""
                self._host_socket.send(_CTRL_A)

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._port:
                self.line_bytes += len(data)
                self._port.write(data)

    def _relay(self) -> None:
        while not self._closed:
            port = self._port
            watched = [self._host_socket.fileno(), *([port.fd] if port and port.is_open else [])]
            with contextlib.suppress(OSError):  # unplugged meanwhile
                select.select(watched, [], [], _POLL_S)
            with self._lock:
                self._relay_input()
                self._relay_output()
                self._interrupt_if_stuck()

    def _relay_input(self) -> None:
        if not self._port:
            return
        was_open = self._port.is_open
        typed = self._port.read()
        self.line_bytes += len(typed)
        if self._port.is_open and not was_open:
            self._on_open()
        if not typed or not self._process or self._hardware.asleep:
            return
        if _CTRL_C in typed:
            self._ctrl_c_at = self._ctrl_c_at or time.monotonic()
            if self._hardware.waiting or not self.at_repl:
                self._drop_input()
                self._hardware.interrupt()
                typed = typed.rpartition(_CTRL_C)[2]
        if not self.at_repl:
            typed = typed[: max(0, _INPUT_BUFFER_BYTES - len(self._peek_input()))]
        with contextlib.suppress(BlockingIOError):
            self._host_socket.send(typed)

    def _relay_output(self) -> None:
        output = b""
        with contextlib.suppress(BlockingIOError):
            output = self._host_socket.recv(1 << 20)
        seen, self._tail = self._tail + output, (self._tail + output)[-len(_RAW_BANNER) :]
        if not self.at_repl:
            self._hardware.charge_output(len(output))
        elif self._muted:
            self._muted = _RAW_BANNER not in seen
            output = b"" if self._muted else _RAW_BANNER
        elif _RAW_BANNER in seen or _PROMPT in seen:
            self.raw = seen.rfind(_RAW_BANNER) > seen.rfind(_PROMPT)
        self.write(_BARE_LINE_FEED.sub(b"\r\n", output))

    def _interrupt_if_stuck(self) -> None:
        """Code that neither calls the hardware nor reads its input needs a signal."""
        if self._ctrl_c_at and self._process and time.monotonic() > self._ctrl_c_at + _STUCK_S:
            self._ctrl_c_at = None
            unhandled = _CTRL_C in self._peek_input() if self.at_repl else self._hardware.interrupt_pending
            if unhandled and self._hardware.waiting:
                self._hardware.interrupt()
            elif unhandled:
                self._hardware.cancel_interrupt()
                self._process.send_signal(signal.SIGINT)

    def _peek_input(self) -> bytes:
        try:
            return self.guest_socket.recv(1 << 16, socket.MSG_DONTWAIT | socket.MSG_PEEK)
        except BlockingIOError:
            return b""

    def _drop_input(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self.guest_socket.recv(1 << 20, socket.MSG_DONTWAIT)
