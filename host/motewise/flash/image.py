"""Installs a MicroPython image with esptool."""

import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from serial.tools import list_ports

from motewise.boards import Chip
from motewise.errors import MotewiseError

_IMAGE_MAGIC = 0xE9
_CHIP_IDS = {0: "esp32", 2: "esp32s2", 5: "esp32c3", 9: "esp32s3", 13: "esp32c6"}
_PARTITION_TABLE_AT, _PARTITION_MAGIC = 0x8000, b"\xaa\x50"
_APPLICATION_AT = 0x10000
_MAX_BYTES = 16 << 20
_RETURN_S = 10


def check_image(image: Path, chip: Chip) -> None:
    """Refuse, before anything is erased, a file that would not boot."""
    if not image.is_file():
        raise MotewiseError(f"{image}: no such image; download the .bin for {chip.name} from micropython.org/download")
    content = image.read_bytes() if image.stat().st_size <= _MAX_BYTES else b""
    cure = f"download the plain .bin for {chip.name}, not the .app-bin, .uf2 or .elf"
    if len(content) < 24 or content[0] != _IMAGE_MAGIC:
        raise MotewiseError(f"{image} is not an ESP32 image; {cure}")
    built_for = _CHIP_IDS.get(struct.unpack_from("<H", content, 12)[0], "another chip")
    if built_for != chip.name:
        raise MotewiseError(f"{image} is for {built_for}, but the site file's board is {chip.name}; change one of them")
    if not content.startswith(_PARTITION_MAGIC, _PARTITION_TABLE_AT - chip.image_offset):
        raise MotewiseError(f"{image} has no bootloader and partition table; {cure}")
    if not _is_whole(content, _APPLICATION_AT - chip.image_offset):
        raise MotewiseError(f"{image} is cut short; download it again")


def _is_whole(content: bytes, at: int) -> bool:
    """Walk the application's segments: a 24-byte header, then an address, a length and data for each."""
    if len(content) < at + 24:
        return False
    segments = content[at + 1] if content[at] == _IMAGE_MAGIC else 0  # a custom table may put it elsewhere
    at += 24
    for _ in range(segments):
        at += 8 + int.from_bytes(content[at + 4 : at + 8], "little")
    return at < len(content)


def install_micropython(image: str | Path, chip: Chip, port: str, confirm: Callable[[str], bool]) -> str:
    """Erase the board if `confirm(question)` agrees, and write the image. Returns the port that it comes back on."""
    image = Path(image)
    check_image(image, chip)
    if not confirm(f"Erase EVERYTHING on {port}, with your files and any passes it holds, and install {image.name}?"):
        raise MotewiseError("nothing was erased; to install the image, answer y or add --yes")
    before = _usb_ports()
    write = ["write-flash", "--erase-all", hex(chip.image_offset), str(image.resolve())]
    command = [sys.executable, "-m", "esptool", "--chip", chip.name, f"--port={port}", "--baud", "460800", *write]
    if subprocess.run(command, stdout=2).returncode:  # its progress is not a result
        raise MotewiseError(f"{port}: esptool failed, as it says above; hold BOOT, tap reset, and try again")
    return _port_after_reset(port, before) if port in before else port


def _usb_ports() -> set[str]:
    return {found.device for found in list_ports.comports() if found.vid is not None}


def _port_after_reset(port: str, before: set[str]) -> str:
    """A chip with its own USB leaves the bus, and MicroPython may come back under another name."""
    time.sleep(2)  # the first boot formats the file system
    deadline = time.monotonic() + _RETURN_S
    while not (found := _usb_ports() - (before - {port})):
        if time.monotonic() > deadline:
            raise MotewiseError(
                "MicroPython is installed; press the board's reset button, and flash without --firmware"
            )
        time.sleep(0.2)
    return port if port in found else min(found)
