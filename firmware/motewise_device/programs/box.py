"""The program of a board that is both a microphone node and the head.

The node's loop leads, and the head works in the time that the node would spend waiting for audio, or asleep.
"""

from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const
from motewise_device.programs import road_node
from motewise_device.programs.head import Console, HeadLoop, open_gateway

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model
    from motewise_device.boot import Board
    from motewise_device.drivers.microphone import Microphone

_MAX_BACKLOG_MS = const(28)  # with any more audio waiting, the node catches up first
_MAX_SKIPS = const(16)  # a node that never catches up must still be reported
_AMPLE_BLOCKS = const(18)  # of DMA: these hold a slice, and 128 ms more for a part that starts at the last moment
_BLOCK_MS = const(16)


class Loopback:
    """The radio of the head's own node. Its packets never leave the board."""

    errors = 0
    loop: "SharedLoop"

    def start(self, now_ms: int) -> int:
        return now_ms

    def send(self, packet: bytes) -> bool:
        self.loop.take(packet)
        return True

    def receive(self, wait_ms: int) -> "bytes | None":
        reply, self.loop.reply = self.loop.reply, None
        return reply

    def off(self) -> None:
        pass

    pin = unpin = off


class SharedLoop(HeadLoop):
    """Does one part of a step at a time, since a whole step can outlast the microphone's buffer."""

    node_id = 0  # of the board's own node
    reply: "bytes | None" = None  # for that node
    early_ms = 0  # with fewer blocks, work stops this much sooner, and the read keeps them empty
    _part = _skips = 0

    def take(self, packet: bytes) -> None:
        head = self.gateway.head
        self.gateway.rssi_dbm = 0
        head.receive(packet, self._clock.now_ms())
        while head.replies:
            self.send(head.replies.pop(0))

    def send(self, packet: bytes) -> None:
        if packet[1] == self.node_id:
            self.reply = packet
        else:
            super().send(packet)

    def work(self, for_ms: int) -> None:
        """Be the head for that long. It is negative if audio is waiting."""
        if for_ms < -_MAX_BACKLOG_MS and self._skips < _MAX_SKIPS:
            self._skips += 1
            return
        self._skips = 0
        for_ms -= self.early_ms
        until_ms = ticks_add(self._clock.now_ms(), for_ms)
        while True:
            self._part = (self._part + 1) % 3
            if self._part == 0:
                self.serve_nodes(max(0, for_ms))
            elif self._part == 1:
                self.keep_journal()
            else:
                self.serve_host()
            for_ms = ticks_diff(until_ms, self._clock.now_ms())
            if for_ms <= 0:
                return

    def rest(self, duration_ms: int) -> None:
        """The node's sleep. The board sleeps too, unless the radio or a host needs it."""
        until_ms = ticks_add(self._clock.now_ms(), duration_ms)
        while duration_ms > 0:
            self.step(0 if self.doze(duration_ms) else duration_ms)
            duration_ms = ticks_diff(until_ms, self._clock.now_ms())


class NodeSide:
    """The board as its node sees it, and the node's clock."""

    loop: "SharedLoop | None" = None

    def __init__(self, board: "Board") -> None:
        self._board = board
        self.config = dict(board.config, id=board.config["head_node"])
        self.radio = Loopback()
        self.clock = self
        self.now_ms, self.feed = board.clock.now_ms, board.clock.feed

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._board, name)

    def set_slow(self, is_slow: bool) -> None:
        """The head chooses the speed."""

    def read_model(self, scratch: "array") -> "Model":
        self._model = self._board.read_model(scratch)
        return self._model

    def add_head(self, microphone: "Microphone") -> None:
        """After the node, which needs the large blocks. It keeps its settings, and the node's are cleared."""
        board, config = self._board, self._board.config
        gateway = open_gateway(board, self._model)
        loop = SharedLoop(gateway, board.radio, board.clock, Console(), board.battery)
        loop.node_id = config["head_node"]
        loop.early_ms = max(0, _AMPLE_BLOCKS - config["dma_blocks"]) * _BLOCK_MS
        loop.add_publisher(board)
        board.config = self.config
        self.loop = self.radio.loop = loop
        self.sleep, microphone.meanwhile = loop.rest, loop.work


def run(board: "Board") -> None:
    side: Any = NodeSide(board)
    try:
        road_node.run(side, side.add_head)
    except BaseException as error:
        if side.loop:
            side.loop.stop(error)
        raise
