"""A virtual board: the MicroPython unix port, a flash folder, simulated hardware and a serial port."""

import contextlib
import socket
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from motewise.runtimes import MICROPYTHON_VERSION, cross_compile, micropython_path
from motewise.virtual.bridge import Bridge
from motewise.virtual.console import Console
from motewise.virtual.costs import BLOCK_BYTES, commit_us
from motewise.virtual.hardware import Hardware
from motewise.virtual.mcu import HARD_RESET, PWRON_RESET, SOFT_RESET, WDT_RESET, Reset

_FLASH_BLOCKS = 512  # the 2 MB file system of a 4 MB module
_BOOT_STEP_US = 300_000
_HANG_TIMEOUT_S = 10.0
_ROM_LINES = (
    b"ets Jul 29 2019 12:21:46\r\n\r\n",
    b"rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\nconfigsip: 0, SPIWP:0xee\r\n",
    b"mode:DIO, clock div:2\r\nload:0x3fff0030,len:4892\r\n",
    b"entry 0x400805b0\r\n",
)


class VirtualBoard:
    """`port` is a serial device; `folder` is what the board sees as `/`, and outlasts it."""

    def __init__(self, name: str, folder: Path, hardware: Hardware, heap_kb: int, reboot_on_open: bool) -> None:
        self.name = name
        self.folder = folder / name
        self.port = str(folder / f"{name}.port")
        self.hardware = hardware
        self.heap_kb = heap_kb
        self.failure: Exception | None = None
        self.reboot_on_open = reboot_on_open
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)  # its config.json has the cluster key
        for config in self.folder.glob("motewise/*/config.json"):
            config.chmod(0o600)
        self._program = micropython_path()
        self._guest = cross_compile(sources={"_board.py": Path(__file__).with_name("guest.py")})
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._powered = False
        self._cause = 0  # of a reset from outside
        self._called_at = time.monotonic()
        self._console = Console(Path(self.port), hardware, self._opened)

    @property
    def at_repl(self) -> bool:
        """Whether `main.py` has ended, or there is none."""
        return self._console.at_repl

    @property
    def line_bytes(self) -> int:
        """How many bytes have crossed the serial line, either way."""
        return self._console.line_bytes

    def power_on(self) -> None:
        if not self._powered:
            self._powered, self._cause = True, 0
            self.hardware.actor.hold()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def power_off(self) -> None:
        self._powered = False
        self.reset()
        if self._thread:
            self._thread.join()

    def reset(self, cause: int = PWRON_RESET) -> None:
        """The reset button, which an ESP32 cannot tell from a power cut."""
        self._cause = cause
        self.hardware.request_reset(cause)
        if process := self._process:
            process.kill()

    def unplug(self) -> None:
        """Disconnect the cable. The board runs on, as if from its battery."""
        self._console.plug(False)

    def plug(self) -> None:
        self._console.plug(True)

    def close(self) -> None:
        self.power_off()
        self._console.close()

    def supervise(self) -> None:
        """Call often: a program that has stopped calling the hardware must not stop time, nor escape its watchdog."""
        hardware = self.hardware
        if self._process and not hardware.waiting:
            if hardware.timeline.now_us >= hardware.watchdog_due_us:
                self.reset(WDT_RESET)
            elif hardware.actor.holds and time.monotonic() > self._called_at + _HANG_TIMEOUT_S:
                hardware.actor.hold(False)

    def _opened(self) -> None:
        if self.reboot_on_open and self._powered:
            self.reset()

    def _run(self) -> None:
        cause = PWRON_RESET
        while True:
            self.hardware.actor.hold()
            self.hardware.reset(cause)
            if not self._powered:
                break
            try:
                self._print_boot_messages(cause)
                cause = self._interpret()
            except Reset as reset:
                cause = reset.cause
            except Exception as error:  # of the host, such as a recording that cannot be read on
                self.failure, self._powered = error, False
            cause, self._cause = self._cause or cause, 0
        self.hardware.actor.hold(False)

    def _print_boot_messages(self, cause: int) -> None:
        if cause == SOFT_RESET:
            self._console.write(b"MPY: soft reboot\r\n")
            return
        self._console.raw = False
        for line in _ROM_LINES:
            self.hardware.spend(_BOOT_STEP_US)
            self._console.write(self.hardware.random.randbytes(12) + line)

    def _interpret(self) -> int:
        """Run the interpreter until it ends, and return the cause of the reset that follows."""
        host_socket, guest_socket = socket.socketpair()
        with host_socket:
            with guest_socket:
                process = self._spawn(guest_socket.fileno())
            try:
                with contextlib.suppress(ConnectionError):
                    Bridge(host_socket, self.hardware, self._modules()).serve(self._called)
                return SOFT_RESET if process.wait() >= 0 else HARD_RESET
            finally:
                process.kill()
                process.wait()
                self._process = None
                self._console.attach(None)

    def _spawn(self, link_fd: int) -> "subprocess.Popen[bytes]":
        self._called_at = time.monotonic()
        self._process = process = subprocess.Popen(
            [self._program, "-X", f"heapsize={self.heap_kb}k", "-i", "-c", "__import__('_board').start()"],
            stdin=self._console.guest_socket.fileno(),
            stdout=self._console.guest_socket.fileno(),
            stderr=subprocess.STDOUT,
            env={"MICROPYPATH": str(self._guest), "MOTEWISE_LINK": str(link_fd), "MOTEWISE_FLASH": str(self.folder)},
            cwd=self.folder,
            pass_fds=[link_fd],
            umask=0o077,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self._console.attach(process)
        if self._cause:
            process.kill()
        return process

    def _called(self) -> None:
        self._called_at = time.monotonic()
        if not (self.hardware.actor.holds or self.at_repl):
            self.hardware.actor.hold()

    def _modules(self) -> dict[str, SimpleNamespace]:
        def reach_repl() -> None:
            self.hardware.cancel_interrupt()
            self._console.reach_repl()
            self.hardware.actor.hold(False)

        def commit(size_bytes: int, written_bytes: int) -> None:
            self.hardware.microphone.hold_interrupt(commit_us(size_bytes, written_bytes))
            self.hardware.spend(commit_us(size_bytes, written_bytes))

        def statvfs(path: str) -> tuple[int, ...]:
            used = sum(-(-entry.stat().st_size // BLOCK_BYTES) for entry in self.folder.rglob("*"))
            free = max(0, _FLASH_BLOCKS - 2 - used)
            return BLOCK_BYTES, BLOCK_BYTES, _FLASH_BLOCKS, free, free, 0, 0, 0, 0, 255

        machine = f"Virtual board with {self.hardware.board.chip.name.upper()}"
        uname = ("esp32", "esp32", MICROPYTHON_VERSION, f"v{MICROPYTHON_VERSION}", machine)
        scripts = ["boot.py"] if self._console.raw else ["boot.py", "main.py"]
        return {
            "board": SimpleNamespace(scripts=lambda: scripts, reach_repl=reach_repl, commit=commit),
            "os": SimpleNamespace(statvfs=statvfs, sync=lambda: None, uname=lambda: uname),
        }
