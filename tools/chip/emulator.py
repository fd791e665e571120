"""Emulated ESP32 boards: a QEMU process each, with a serial port, and a radio that is a UDP socket on loopback."""

import os
import re
import socket
import struct
import subprocess
import time
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from motewise.boards import CHIPS
from motewise.flash.slots import DATA_FOLDER, SLOTS, main_script
from tools.targets.ports import run_unix

INSTRUCTIONS_PER_US = 250  # the emulated clock counts instructions, and idle time
_FILE_SYSTEM_AT = 2 << 20
# Quicker than a serial port: the unix port has the same littlefs.
_MAKE_FILE_SYSTEM = """
import vfs
flash = memoryview(bytearray(b"\\xff" * (2 << 20)))
class Device:
    def readblocks(self, block, into, offset=0):
        into[:] = flash[4096 * block + offset :][: len(into)]
    def writeblocks(self, block, data, offset=0):
        flash[4096 * block + offset :][: len(data)] = data
    def ioctl(self, operation, block):
        if operation == 6:
            self.writeblocks(block, b"\\xff" * 4096)
        return {4: 512, 5: 4096}.get(operation, 0)
vfs.VfsLfs2.mkfs(Device())
files = vfs.VfsLfs2(Device())
for number, path in enumerate(%r):
    for end in range(1, len(path)):
        try:
            path[end] == "/" and files.mkdir(path[:end])
        except OSError:
            pass
    with files.open(path, "wb") as stream:
        stream.write(open(str(number), "rb").read())
with open("output", "wb") as stream:
    stream.write(flash)
"""
_PATIENCE_S = 1800


@dataclass(frozen=True)
class Emulator:
    """docs/memory.md says what the emulator must offer."""

    qemu: Path
    roms: Path
    image: Path  # stock MicroPython

    def new_board(self, folder: Path, number: int, files: Mapping[str, bytes] = {}) -> "Board":
        """A board with MicroPython and these files, by path. `number` sets its MAC address."""
        folder.mkdir(parents=True, exist_ok=True)
        content = b"\xff" * CHIPS["esp32"].image_offset + self.image.read_bytes()
        file_system = run_unix(_MAKE_FILE_SYSTEM % list(files), {str(at): it for at, it in enumerate(files.values())})
        (folder / "flash").write_bytes(content.ljust(_FILE_SYSTEM_AT, b"\xff") + file_system)
        (folder / "efuse").write_bytes(_efuse(number))
        return Board(self, folder)

    def flashed_board(self, folder: Path, number: int, program: Mapping[str, bytes], boot_py: bytes = b"") -> "Board":
        """A board as `flash` would leave it, given the files of a bundle."""
        files = {f"{SLOTS[0]}/{path}": content for path, content in program.items()}
        files |= {"/main.py": main_script(SLOTS[0]), f"{DATA_FOLDER}/boots": b"0", "/boot.py": boot_py}
        return self.new_board(folder, number, files)


def _efuse(number: int) -> bytes:
    """Block 0 of a revision 3 chip whose ADC is calibrated."""
    mac = bytes.fromhex("240ac40002") + bytes([4 * number])
    crc = 0
    for bit in range(8 * len(mac)):  # CRC-8/MAXIM
        crc = crc >> 1 ^ 0x8C * ((crc ^ mac[bit >> 3] >> (bit & 7)) & 1)
    words = [0, int.from_bytes(mac[2:]), crc << 16 | int.from_bytes(mac[:2]), 1 << 15, 1 << 8, 1 << 20]
    return b"".join(word.to_bytes(4, "little") for word in words).ljust(124, b"\0")


@dataclass
class Board:
    """Its flash outlasts each run."""

    emulator: Emulator
    folder: Path
    port: str = ""
    nic: str = ""  # QEMU's network, in place of the other board's radio
    _clocks: Path = Path()
    _index: int = 0

    @property
    def console(self) -> str:
        """All that it has printed since it was switched on."""
        return (self.folder / "console").read_bytes().decode(errors="replace").replace("\r", "")

    def wait_for(self, pattern: str, times: int = 1) -> None:
        """Nothing else may be reading the port."""
        self._wait(lambda: len(re.findall(pattern, self.console)) >= times)

    def wait_until(self, board_s: float) -> None:
        """Counted from power-on."""
        self._wait(lambda: struct.unpack_from("q", self._clocks.read_bytes(), 64 * self._index)[0] >= board_s * 1e9)

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not done():
            if crash := re.search(r"Traceback.*\n(.*\n)*?\w*Error.*|Guru Meditation.*|abort\(\).*", self.console):
                raise RuntimeError(f"{self.folder.name} crashed:\n{crash[0]}")
            if time.monotonic() > deadline or self._process.poll() is not None:
                raise RuntimeError(f"{self.folder.name} is stuck:\n{self.console[-2000:]}")
            with suppress(BlockingIOError):
                os.read(self._terminal, 1 << 16)
            time.sleep(0.05)

    def _start(self, stack: ExitStack, radio: tuple[int, int], fast: bool, environment: dict[str, str]) -> None:
        options = {
            "-machine": "esp32",
            "-L": self.emulator.roms,
            "-display": "none",
            "-monitor": "stdio",
            "-icount": "shift=2,sleep=off" if fast else "shift=2",  # 4 ns an instruction
            "-chardev": "pty,id=console,logfile=console",
            "-serial": "chardev:console",
            "-global": "driver=nvram.esp32.efuse,property=drive,value=efuse",
            "-nic": self.nic or "socket,model=esp32_wifi,localaddr=127.0.0.1:{},udp=127.0.0.1:{}".format(*radio),
        }
        drives = ["-drive", "file=flash,if=mtd,format=raw", "-drive", "file=efuse,id=efuse,if=none,format=raw"]
        command = [
            str(self.emulator.qemu),
            "-S",
            *drives,
            *(str(word) for option in options.items() for word in option),
        ]
        messages = self.folder / "messages"
        self._process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=stack.enter_context(messages.open("w")),
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        stack.enter_context(self._process)
        stack.callback(self._process.terminate)
        while not (named := re.search(r"/dev/pts/\d+", messages.read_text())):
            if self._process.poll() is not None:
                raise RuntimeError(f"the emulator did not start: {messages.read_text()}")
            time.sleep(0.05)
        self.port = named[0]
        self._terminal = os.open(self.port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        stack.callback(os.close, self._terminal)
        tty.setraw(self._terminal)

    def _resume(self) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"cont\n")


@contextmanager
def powered(boards: Sequence[Board], *, fast: bool = False, sound: Path | None = None) -> Iterator[None]:
    """Switch on one board, or two that hear each other. `fast` skips idle time, which a host cannot keep up with."""
    ports = _free_udp_ports()
    clocks = boards[0].folder / "clocks"  # keeps the boards in step
    clocks.write_bytes(bytes(4096))
    with ExitStack() as stack:
        for index, board in enumerate(boards):
            board._clocks, board._index = clocks, index
            environment = {
                "ESP32_SYNC_FILE": str(clocks),
                "ESP32_SYNC_COUNT": str(len(boards)),
                "ESP32_SYNC_INDEX": str(index),
            } | ({"ESP32_I2S_FILE": str(sound)} if sound else {})
            board._start(stack, (ports[index], ports[1 - index]), fast, environment)
        time.sleep(1.1)  # QEMU polls once a second for a reader of the port, and drops what is printed before
        for board in boards:
            board._resume()
        yield


def _free_udp_ports() -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]
