"""A real Mosquitto on a free loopback port, which keeps nothing when it is killed."""

import getpass
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from motewise.mqtt import Broker

_START_S = 90


class Mosquitto:
    def __init__(self, program: str, folder: Path) -> None:
        self._program, self._folder = program, folder
        self._process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.broker = Broker.from_url(self.url, {})

    @classmethod
    @contextmanager
    def installed(cls, folder: Path) -> Iterator[Self]:
        """The system's, not yet started. It is killed afterwards."""
        program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        server = cls(program or sys.exit("this needs mosquitto; install it"), folder)
        try:
            yield server
        finally:
            server.kill()

    def start(self, *settings: str) -> Self:
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        config = self._folder / "mosquitto.conf"
        config.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([self._program, "-c", config], stderr=subprocess.DEVNULL)
        deadline_s = time.monotonic() + _START_S
        while self._process.poll() is None and time.monotonic() < deadline_s:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.05)
        raise RuntimeError("mosquitto did not start")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
