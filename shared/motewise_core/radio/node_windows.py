"""A node's side of the windows: when a head on a battery can be reached."""

import struct

from motewise_core.radio import wire
from motewise_core.radio.sleep_clock import SleepClock
from motewise_core.ticks import ticks_add, ticks_diff

_EARLY_MS = 2 * wire.SLICE_MS  # after a miss, the tries start this much before the window


class NodeWindows:
    """Times are those of `clock`."""

    def __init__(self) -> None:
        self.clock = SleepClock()
        self.start_ms = 0  # how long the radio takes to start
        self.wait_ms = 0  # until the next chance to send, as of the last `is_open`
        self.stays_awake = False  # so that the head can time its own sleep by this board's crystal
        self._window_ms = -1  # a frame packed then arrives as a window starts; -1 if the head always listens
        self._open_until_ms = self._packed_ms = self._sync_at_ms = 0

    def is_open(self, now_ms: int, has_missed: bool) -> bool:
        self.wait_ms = 0
        if self._window_ms >= 0 and ticks_diff(self._open_until_ms, now_ms) <= 0:
            early_ms, late_ms = (_EARLY_MS, wire.RETRIES_MS) if has_missed else (0, 0)
            into_ms = (ticks_diff(now_ms, self._window_ms) + self.start_ms + early_ms) % wire.WINDOW_PERIOD_MS
            if into_ms >= early_ms + wire.WINDOW_MS + late_ms:
                self.wait_ms = wire.WINDOW_PERIOD_MS - into_ms
        return not self.wait_ms

    def needs_sync(self, now_ms: int) -> bool:
        """Whether to ask for a reply in the next window."""
        is_stale = ticks_diff(now_ms, self._packed_ms) > wire.WINDOW_PERIOD_MS >> 1
        return is_stale and self._window_ms >= 0 and ticks_diff(self.clock.asleep_ms, self._sync_at_ms) >= 0

    def pack(self, now_ms: int) -> bytes:
        self._packed_ms = now_ms
        clock = self.clock
        return struct.pack(wire.SLEEP, ticks_add(now_ms, -clock.lag_ms), clock.asleep_ms, clock.error_q20)

    def carry_on(self, now_ms: int) -> None:
        """The head lingers after an offer or a full packet."""
        until_ms = ticks_add(now_ms, wire.LINGER_MS - wire.SLICE_MS)
        if ticks_diff(until_ms, self._open_until_ms) > 0:
            self._open_until_ms = until_ms

    def take(self, packet: bytes, at: int) -> None:
        """A reply to the last `pack`. It has a WINDOWS at `at` unless the head always listens."""
        self._window_ms, self.stays_awake, self._open_until_ms = -1, False, self._packed_ms
        if len(packet) > at + wire.TAG_BYTES:
            until_ms, live_s, self.clock.error_q20, sync_after_s = struct.unpack_from(wire.WINDOWS, packet, at)
            self._window_ms = ticks_add(self._packed_ms, until_ms)
            self._open_until_ms = ticks_add(self._packed_ms, 1000 * live_s)
            self._sync_at_ms = ticks_add(self.clock.asleep_ms, 1000 * sync_after_s)
            self.stays_awake = not sync_after_s
