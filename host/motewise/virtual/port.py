"""The host's end of a virtual board's USB cable: a pseudo-terminal behind a symlink with a fixed name."""

import contextlib
import os
import select
import tty
from pathlib import Path

_MAX_UNREAD_BYTES = 1 << 18


class Port:
    """Not thread-safe. What the board prints while nobody has the port open is lost, as on a UART."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_open = False
        self._unread = b""
        self.fd, terminal = os.openpty()
        tty.setraw(terminal)
        os.set_blocking(self.fd, False)
        path.unlink(missing_ok=True)
        path.symlink_to(os.ttyname(terminal))
        os.close(terminal)

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self.fd)

    def read(self) -> bytes:
        """What the host has typed. Also updates `is_open`, since only a port that nobody holds fails to read."""
        try:
            typed = os.read(self.fd, 4096) if select.select([self.fd], [], [], 0)[0] else None
        except BlockingIOError:
            typed = None
        except OSError:
            typed = b""
        self.is_open = typed != b""
        return typed or b""

    def write(self, data: bytes = b"") -> None:
        self._unread = (self._unread + data)[:_MAX_UNREAD_BYTES] if self.is_open else b""
        if self._unread:
            with contextlib.suppress(OSError):
                self._unread = self._unread[os.write(self.fd, self._unread) :]
