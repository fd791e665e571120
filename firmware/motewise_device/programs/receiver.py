"""What a node runs in place of its program while a host updates it. It runs the host's code, as a REPL would."""

import io
import os
import time
from binascii import unhexlify

import deflate
import machine
from micropython import const

from motewise_core.update import paths
from motewise_core.update.receiver import NONCE_BYTES, Receiver
from motewise_device.drivers.radio import Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_device.drivers.power import Clock

_IDLE_MS = const(30_000)  # with no new request, the node goes back to counting
_WAIT_MS = const(1000)
_RING_BYTES = const(2048)
_MAX_FAULTS = const(4)
_WINDOW_BITS = const(12)


class _Radio(Radio):
    def receive(self, wait_ms: int) -> "bytes | None":
        return self._take(wait_ms) if self._ready() else None


def run(config: "dict[str, Any]", clock: "Clock") -> None:
    """Ends in a reset."""
    with open(paths.CALLED) as stream:
        channel = stream.read()
    os.remove(paths.CALLED)
    radio = _Radio(int(channel), _RING_BYTES, _MAX_FAULTS)
    lines: list[str] = []

    def collect(line: str) -> None:
        clock.feed()  # long jobs print as they go
        lines.append(line)

    names = {"print": collect}

    def execute(message: bytes) -> bytes:
        lines.clear()
        exec(deflate.DeflateIO(io.BytesIO(message), deflate.RAW, _WINDOW_BITS).read(), names)
        for _ in range(_RING_BYTES >> 4):  # polls have piled up, and answering each would flood the head
            if not radio.receive(0):
                break
        return "\n".join(lines).encode()

    receiver = Receiver(config["id"], unhexlify(config["update_key"]), os.urandom(NONCE_BYTES), execute)
    done, done_ms = 0, time.ticks_ms()
    while time.ticks_diff(time.ticks_ms(), done_ms) < _IDLE_MS:
        clock.feed()
        if answer := receiver.receive(radio.receive(_WAIT_MS) or b""):
            radio.send(answer)
        if receiver.done != done:
            done, done_ms = receiver.done, time.ticks_ms()
    machine.reset()
