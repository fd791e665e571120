"""The programs of a beacon, and of a node that measures its signal."""

from motewise_core.sampling.node import Beacon, Receiver
from motewise_device.programs.sensor_loop import run_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.boot import Board


def run(board: "Board") -> None:
    node = Receiver(board.config, board.entropy, board.read_model().identity(), board.clock.now_ms())
    board.radio.overhear = node.overhear
    run_node(board, node, board.radio.listen)


def run_beacon(board: "Board") -> None:
    identity = board.read_model().identity()
    run_node(board, Beacon(board.config, board.entropy, identity, board.clock.now_ms(), board.radio.broadcast))
