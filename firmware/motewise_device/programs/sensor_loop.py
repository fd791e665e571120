"""The main loop of a node that has little to do, and rests in between."""

import time

from micropython import const

from motewise_core.radio.service import service_radio
from motewise_core.ticks import ticks_diff
from motewise_device.programs.health import Health

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from motewise_core.sampling.node import Sampler
    from motewise_core.switches import SwitchNode
    from motewise_device.boot import Board
    from motewise_device.programs.backlog_file import BacklogFile

_BUSY_MS = const(25)
_MAX_REST_MS = const(4000)
_CONSOLE_MS = const(10)  # awake after that much sleep, because a sleeping board misses Ctrl-C


def run_node(
    board: "Board",
    node: "Sampler | SwitchNode",
    listen: "Callable[[int], object] | None" = None,
    backlog: "BacklogFile | None" = None,
) -> None:
    """Never returns. It light-sleeps, unless `listen` is given to pass the time."""
    clock, uplink = board.clock, node.uplink
    health = Health(node, board, 0)
    board.finish_start_up()
    asleep_ms = 0
    while True:
        clock.feed()
        stepped_ms = clock.now_ms()
        health.update(0, 0, 0, stepped_ms)
        wait_ms = min(node.step(stepped_ms), _MAX_REST_MS)
        may_send = node.may_send(stepped_ms)
        if backlog and may_send:
            backlog.update(stepped_ms)
        if may_send and service_radio(uplink, board.radio, clock.now_ms()):
            node.replied(clock.now_ms())
            continue
        is_busy = may_send and uplink.busy()
        wait_ms = max(0, min(wait_ms - ticks_diff(clock.now_ms(), stepped_ms), _BUSY_MS if is_busy else wait_ms))
        if listen:
            listen(wait_ms)
        elif is_busy or asleep_ms >= _MAX_REST_MS:
            time.sleep_ms(min(wait_ms, _BUSY_MS if is_busy else _CONSOLE_MS))
            asleep_ms = 0
        else:
            clock.sleep(wait_ms)
            uplink.slept(wait_ms)
            asleep_ms += wait_ms
