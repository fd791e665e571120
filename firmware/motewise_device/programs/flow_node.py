"""The program of a flow-meter node. It never light-sleeps, because the pulse counter would stop."""

import time

import machine
from micropython import const

from motewise_core.flow.node import FlowNode
from motewise_core.radio.service import service_radio
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_device.boot import Board
from motewise_device.programs.backlog_file import BacklogFile
from motewise_device.programs.health import Health

_FILTER_NS = const(10_000)  # nearly the longest glitch that the hardware can ignore
_RADIO_MS = const(250)  # no radio this close to a reading, which it could delay
_BUSY_MS = const(50)
_IDLE_MS = const(1000)
_FULL_SCALE = const(32_768)


def run(board: Board) -> None:
    clock = board.clock
    pin = machine.Pin(board.config["pins"]["pulse"], machine.Pin.IN, machine.Pin.PULL_UP)
    counter = machine.Counter(0, pin, filter_ns=_FILTER_NS)
    due_ms = clock.now_ms()
    node = FlowNode(board.read_model(), board.config, board.entropy, due_ms)
    step_ms = node.slice_ms
    backlog = BacklogFile(board, node.uplink)
    health = Health(node, board, 0)
    board.finish_start_up()
    due_ms = ticks_add(due_ms, step_ms)
    while True:
        clock.feed()
        now_ms = clock.now_ms()
        late_ms = ticks_diff(now_ms, due_ms)
        if late_ms >= 0:
            possible = node.count(counter.value(0), now_ms)
            health.update(0 if possible else _FULL_SCALE, 0, 0, now_ms)  # noise on the wire shows as clipping
            due_ms = ticks_add(now_ms if 2 * late_ms > step_ms else due_ms, step_ms)
        if ticks_diff(due_ms, now_ms) >= min(_RADIO_MS, step_ms >> 1):
            service_radio(node.uplink, board.radio, now_ms)
            backlog.update(now_ms)
        wait_ms = _BUSY_MS if node.uplink.busy() else _IDLE_MS
        time.sleep_ms(max(0, min(wait_ms, ticks_diff(due_ms, clock.now_ms()))))
