"""Starts the head on a board."""

import gc
import os
import select
import sys

from motewise_core.store.gateway import Gateway
from motewise_device.drivers.segments import Segments
from motewise_device.programs.head_loop import HeadLoop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.boot import Board

_POWER_KEPT = (2, 3)  # reset causes: a crash or machine.reset(), and the watchdog


class Console:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._poll.register(sys.stdin, select.POLLIN)

    def read(self) -> bytes:
        return sys.stdin.buffer.read(1) if self._poll.poll(0) else b""

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)


def run(board: "Board") -> None:
    chip = None
    bus = board.i2c() if board.config.get("ds3231") else None
    if bus:
        from motewise_device.drivers.ds3231 import Ds3231

        chip = Ds3231(bus)
    store = Segments(board.data_folder + "/journal")
    power_kept = board.reset_cause in _POWER_KEPT
    now_ms = board.clock.now_ms()
    gateway = Gateway(board.read_model(), board.config, store, chip, os.urandom(24), board.boots, power_kept, now_ms)
    loop = HeadLoop(gateway, board.radio, board.clock, Console(), board.battery)
    gc.threshold(-1)  # all that lasts is built
    loop.run()
