"""Carries out what a node on trial decides."""

import os

import machine

from motewise_core.radio import status
from motewise_core.update import paths
from motewise_core.update.trial import KEEP, Trial
from motewise_device.boot import unload

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.uplink import Uplink
    from motewise_device.boot import Board


class OnTrial(Trial):
    def __init__(self, board: "Board", is_new: bool) -> None:
        super().__init__(is_new, board.clock.now_ms())
        self._board = board
        board.config["build"] |= 1

    def heed(self, uplink: "Uplink", now_ms: int) -> None:
        verdict = self.step(uplink, now_ms)
        if verdict == KEEP:
            os.rename(paths.MAIN_DRAFT + self._board.folder[-1], "/main.py")
            uplink.status[status.BUILD] &= ~1
            self._board.trial = None
            unload("motewise_core.update.trial")
            unload("motewise_device.programs.on_trial")
        elif verdict:
            if not self._is_new:
                open(paths.TRY_NEW, "w").close()
            machine.reset()
