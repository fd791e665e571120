"""Looks at a virtual cluster from outside."""

import time

from motewise.flash import HEAD
from motewise.flash.slots import is_on_trial, slot_of
from motewise.link import connect
from motewise.virtual import VirtualCluster
from motewise.virtual.board import VirtualBoard

START_S = 1_800_000_000


class BoardClock:
    """Lets the host tell the time as the virtual boards do."""

    monotonic, sleep = staticmethod(time.monotonic), staticmethod(time.sleep)

    def __init__(self, cluster: VirtualCluster) -> None:
        self._cluster = cluster

    def time(self) -> float:
        return START_S + self._cluster.now_s


def booted_files(board: VirtualBoard) -> dict[str, bytes] | None:
    """The version that a board starts, or None while it is on trial."""
    script = (board.folder / "main.py").read_bytes()
    if is_on_trial(script):
        return None
    slot = board.folder / str(slot_of(script))[1:]
    return {path.relative_to(slot).as_posix(): path.read_bytes() for path in slot.rglob("*") if path.is_file()}


def await_rest(cluster: VirtualCluster, limit_s: int = 300) -> float:
    """Run with no host until no node is on trial and the head accepts them all. Returns the seconds that took."""
    start_s = cluster.now_s
    while not all(map(booted_files, cluster.boards.values())) or _nodes_down(cluster):
        assert cluster.now_s < start_s + limit_s, "a node is on trial or out of reach"
        cluster.run_for(20)
    return cluster.now_s - start_s


def _nodes_down(cluster: VirtualCluster) -> list[int]:
    head = cluster.boards[HEAD]
    reboots, head.reboot_on_open = head.reboot_on_open, False
    with connect(head.port, BoardClock(cluster)) as link:
        head.reboot_on_open = reboots
        return [node.id for node in link.latest.nodes if not node.up]
