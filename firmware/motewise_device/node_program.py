"""The program of a microphone node."""

import gc
import sys

from motewise_core import wire
from motewise_device.boot import Board, read_config
from motewise_device.microphone import Microphone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def open_microphone(folder: str) -> Microphone:
    """The settled microphone of the node installed in `folder`, for use at the REPL."""
    microphone = _microphone(read_config(folder))
    microphone.start()
    return microphone


def _microphone(config: "dict[str, Any]") -> Microphone:
    return Microphone(config["pins"], config["rate_hz"], config["settle_ms"])


def run(board: Board) -> None:
    microphone = _microphone(board.config)  # before the large imports: the Python heap grows into the same memory

    from motewise_core.node import Node
    from motewise_device.health import Health
    from motewise_device.node_loop import NodeLoop

    clock = board.clock
    node = Node(board.model, board.config, board.entropy)
    loop = NodeLoop(board.model, node, microphone, board.radio, clock)
    health = Health(node, board, _lasting_flags(loop))
    gc.collect()
    microphone.start()
    while True:
        clock.feed()
        loop.step()
        health.update(loop.front_end.peak, loop.lost_ms, loop.work_ms, clock.now_ms())


def _lasting_flags(loop: "Any") -> int:
    try:
        from motewise_core.selftest import self_test
    except ImportError:
        return 0

    sound = self_test(loop.front_end, loop.words, loop.levels_q4)
    del sys.modules["motewise_core.selftest"]
    delattr(sys.modules["motewise_core"], "selftest")
    return (0 if sound else wire.FLAG_SELFTEST_FAILED) | (wire.FLAG_ULAB if loop.front_end.engine == "ulab" else 0)
