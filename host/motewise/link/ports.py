"""Finds a board among the computer's serial ports, by its USB maker."""

from serial.tools import list_ports

from motewise.errors import MotewiseError

# Espressif's own USB; the Silicon Labs, WCH and FTDI bridges; MicroPython, Adafruit, Arduino and Seeed.
_MAKERS = {0x303A, 0x10C4, 0x1A86, 0x0403, 0xF055, 0x239A, 0x2341, 0x2886}


def find_port(port: str | None = None) -> str:
    """`port` if given, or else the only board plugged in. No port is opened, since that may reboot a board."""
    if port:
        return port
    usb = sorted(found for found in list_ports.comports() if found.vid is not None)
    boards = [found for found in usb if found.vid in _MAKERS]
    if len(boards) == 1:
        return boards[0].device
    listed = ", ".join(f"{found.device} ({found.description})" for found in boards or usb)
    if boards:
        raise MotewiseError(f"{len(boards)} boards are plugged in: {listed}; choose one with --port")
    raise MotewiseError(
        "no board found; plug one in with a USB cable that carries data, or name its --port"
        + (f". Other USB ports: {listed}" if usb else " (`motewise virtual` makes boards to try)")
    )
