"""The program of a node with switches. It polls them between light sleeps, since a pin wakes a chip at one level."""

import machine

from motewise_core.switches import SwitchNode
from motewise_device.programs.backlog_file import BacklogFile
from motewise_device.programs.sensor_loop import run_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_device.boot import Board


def run(board: "Board") -> None:
    pulls: dict[str, Any] = {"up": machine.Pin.PULL_UP, "down": machine.Pin.PULL_DOWN, "none": None}
    levels = [machine.Pin(pin, machine.Pin.IN, pulls[pull]).value for pin, pull in board.config["switches"]]
    identity = board.read_model().identity()  # first, which gives the pulls time to charge the wires
    node = SwitchNode(board.config, board.entropy, identity, levels)
    run_node(board, node, backlog=BacklogFile(board, node.uplink))
