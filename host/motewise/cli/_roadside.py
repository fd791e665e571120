"""What the commands that talk to a head have in common."""

import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from motewise.cli._notes import print_notes

VIRTUAL_FOLDER = Path("virtual")
SiteFile = Annotated[Path, Argument(metavar="[SITE]", help="The site file, or its folder.")]
PortName = Annotated[
    str | None,
    Option("--port", "-p", help="The serial port.  [default: the one ESP32 plugged in, or a virtual board here]"),
]


def virtual_port(*boards: str) -> str | None:
    """For a command with no --port: such a board's, if `motewise virtual` is running in this folder."""
    from motewise.link.ports import find_virtual_port

    port = find_virtual_port(VIRTUAL_FOLDER, *boards)
    if port:
        print_notes(f"using the virtual board at {port}")
    return port


def stop_on_signals() -> threading.Event:
    """The first Ctrl-C or SIGTERM sets the event, so that work ends tidily; the second interrupts it."""
    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.default_int_handler)
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, on_signal)
    return stop


def site_folder(site_file: Path) -> Path:
    """Where the site's own board profiles are."""
    return site_file if site_file.is_dir() else site_file.parent
