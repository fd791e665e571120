"""Keeps a node's undelivered records in flash while the head is out of reach."""

from motewise_core.radio.backlog import Backlog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.uplink import Uplink
    from motewise_device.boot import Board


class BacklogFile:
    def __init__(self, board: "Board", uplink: "Uplink") -> None:
        self._backlog = Backlog(uplink)
        self._path = board.data_folder + "/backlog"
        try:
            with open(self._path, "rb") as stream:
                saved = stream.read()
        except OSError:
            return
        if board.power_kept:
            self._backlog.restore(saved, board.clock.now_ms())
        elif saved:
            self._write(b"")

    def update(self, now_ms: int) -> None:
        """Call it between exchanges with the head."""
        data = self._backlog.to_save(now_ms)
        if data:
            self._write(data)

    def _write(self, data: bytes) -> None:
        try:
            with open(self._path, "wb") as stream:
                stream.write(data)
        except OSError:  # measuring comes first
            pass
