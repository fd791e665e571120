"""Finds a board among the computer's serial ports, by its USB maker, or among running virtual boards."""

from pathlib import Path

from serial.tools import list_ports

from motewise.errors import MotewiseError

# Espressif's own USB; the Silicon Labs, WCH and FTDI bridges; MicroPython, Adafruit, Arduino and Seeed.
_MAKERS = {0x303A, 0x10C4, 0x1A86, 0x0403, 0xF055, 0x239A, 0x2341, 0x2886}
VIRTUAL_LOCK = ".lock"  # held in the folder of virtual boards while they run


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


def find_virtual_port(folder: Path, *boards: str) -> str | None:
    """The port of the first virtual board in `folder` whose name fits one of these patterns, if it is running."""
    ports = [port for board in boards for port in sorted(folder.glob(f"{board}.port"))]
    # Boards that were killed leave their links behind, and those may now lead to somebody's terminal.
    if not ports or not _is_locked(folder / VIRTUAL_LOCK):
        return None
    for found in list_ports.comports():
        if found.vid in _MAKERS:
            raise MotewiseError(f"{found.device} is plugged in and {ports[0]} is running; choose one with --port")
    return str(ports[0])


def _is_locked(path: Path) -> bool:
    import fcntl  # Windows has neither it nor virtual boards

    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
