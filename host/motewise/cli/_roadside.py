"""What the commands that talk to a head have in common."""

import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SiteFile = Annotated[Path, Argument(metavar="[SITE]", help="The site file, or its folder.")]
PortName = Annotated[str | None, Option("--port", "-p", help="The serial port.  [default: the one ESP32 plugged in]")]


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
