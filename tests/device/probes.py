"""Looks at a virtual board from outside."""

import json
import time

from motewise.flash.slots import slot_of


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def crash_of(board):
    path = board.folder / "motewise/data/crash.txt"
    return path.read_text() if path.exists() else ""


def channel_of(board):
    """The channel in the version that the board boots."""
    slot = slot_of((board.folder / "main.py").read_bytes())
    return json.loads((board.folder / slot[1:] / "config.json").read_text())["channel"]


def is_counting(cluster, node):
    """Whether a node, switched off and on, boots as far as calling its head."""
    node.power_off()
    node.power_on()
    cluster.run_for(3)
    assert not crash_of(node)
    return not node.at_repl and node.hardware.radio.espnow.stats()[0] > 0
