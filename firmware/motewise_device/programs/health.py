"""Updates a node's health flags after each slice. Any change costs a packet, so each flag is held for a while."""

import machine
from micropython import const

from motewise_core.radio import status, wire
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from motewise_core.radio.uplink import Uplink
    from motewise_device.boot import Board

    class Node(Protocol):
        uplink: Uplink
        faults: int  # wire.FLAG_ bits
        slice_ms: int


_HOLD_MS = const(60_000)
_CLIPPED_PEAK = const(32_000)
_CLIPPED_SLICES = const(3)  # more often than not: one click is no fault
_MAX_LOAD_Q4 = const(14)  # sixteenths of the time; the radio needs the rest
_MAX_SLOW_LOAD_Q4 = const(8)  # at 80 MHz; beyond it, the board speeds up until its next boot
_BATTERY_EVERY_MS = const(30_000)

_FLAGS = (wire.FLAG_CLIPPING, wire.FLAG_OVERRUN, wire.FLAG_TOO_SLOW, wire.FLAG_RADIO_ERRORS, wire.FLAG_WATCHDOG_RESET)


class Health:
    """Keeps `node.faults` and the battery reading up to date. `boot_flags` stay set until the next boot."""

    def __init__(self, node: "Node", board: "Board", boot_flags: int) -> None:
        now_ms = board.clock.now_ms()
        self._node = node
        self._clock = board.clock
        self._battery = board.battery
        self._radio = board.radio
        self._heed_updates = board.heed_updates
        self._boot_flags = boot_flags
        self._held = 0
        self._until_ms = [0] * len(_FLAGS)
        self._radio_errors = 0
        self._clipped = 0
        self._work_ms_q4 = 0  # the running mean of 16 slices
        self._battery_ms = now_ms
        node.uplink.status[status.BATTERY_MV] = self._battery.millivolts()
        self._hold(wire.FLAG_WATCHDOG_RESET if board.reset_cause == machine.WDT_RESET else 0, now_ms)

    def update(self, peak: int, lost_ms: int, work_ms: int, now_ms: int) -> None:
        """Allocates nothing."""
        node = self._node
        self._heed_updates(node.uplink, now_ms)
        seen = wire.FLAG_OVERRUN if lost_ms > 0 else 0
        if peak >= _CLIPPED_PEAK:
            self._clipped = min(self._clipped + 1, _CLIPPED_SLICES)
            if self._clipped == _CLIPPED_SLICES:
                seen |= wire.FLAG_CLIPPING
        elif self._clipped:
            self._clipped -= 1
        self._work_ms_q4 += min(work_ms, 2 * node.slice_ms) - (self._work_ms_q4 >> 4)
        if self._work_ms_q4 > _MAX_SLOW_LOAD_Q4 * node.slice_ms:
            self._clock.set_slow(False)
            if self._work_ms_q4 > _MAX_LOAD_Q4 * node.slice_ms:
                seen |= wire.FLAG_TOO_SLOW
        if self._radio.errors != self._radio_errors:
            self._radio_errors = self._radio.errors
            seen |= wire.FLAG_RADIO_ERRORS
        if seen or self._held:
            self._hold(seen, now_ms)
        if ticks_diff(now_ms, self._battery_ms) >= _BATTERY_EVERY_MS:
            self._battery_ms = now_ms
            node.uplink.status[status.BATTERY_MV] = self._battery.millivolts()

    def _hold(self, seen: int, now_ms: int) -> None:
        for index in range(len(_FLAGS)):
            flag = _FLAGS[index]
            if seen & flag:
                self._until_ms[index] = ticks_add(now_ms, _HOLD_MS)
                self._held |= flag
            elif ticks_diff(now_ms, self._until_ms[index]) >= 0:
                self._held &= ~flag
        self._node.faults = self._boot_flags | self._held
