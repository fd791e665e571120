"""A node's side of the windows in which a head on a battery listens."""

import struct

from motewise_core.radio import wire
from motewise_core.radio.searching import SearchingUplink
from motewise_core.radio.sleep_clock import SleepClock
from motewise_core.radio.uplink import AWAITING_REPLY, RETRYING
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.radio.service import NodeRadio

_EARLY_MS = 2 * wire.SLICE_MS  # after a miss, the tries start this much before the window
_WINDOWS_AT = wire.DOWN_HEADER_BYTES + wire.REPLY_BYTES


class WindowedUplink(SearchingUplink):
    """Times are those of `clock`. While it is not linked, or its head names no windows, it sends at any time."""

    tries_per_search = wire.WINDOW_PERIOD_MS // wire.SLICE_MS + 2
    max_search_wait_ms = 160_000  # a head that has just booted listens, so an ordinary retry finds that
    clock: SleepClock

    def __init__(self, *arguments: "Any") -> None:
        super().__init__(*arguments)
        self.clock = SleepClock()
        self._start_ms = 0  # how long the radio takes to start
        self._wait_ms = 0  # until the next chance to send, as of the last `due`
        self._is_in_window = False
        self._stays_awake = False  # so that the head can time its own sleep by this board's crystal
        self._window_ms = -1  # a frame packed then arrives as a window starts
        self._open_until_ms = self._packed_ms = self._sync_at_ms = 0

    def due(self, now_ms: int) -> bool:
        self._wait_ms, self._is_in_window = 0, False
        if self.linked and self._window_ms >= 0:
            has_slept = ticks_diff(self.clock.asleep_ms, self._sync_at_ms) >= 0
            if has_slept and ticks_diff(now_ms, self._replied_ms) > wire.WINDOW_PERIOD_MS >> 1:
                self._needs_reply = True
            early_ms, late_ms = (_EARLY_MS, wire.RETRIES_MS) if self._failures else (0, 0)
            into_ms = (ticks_diff(now_ms, self._window_ms) + self._start_ms + early_ms) % wire.WINDOW_PERIOD_MS
            self._is_in_window = 0 <= into_ms - early_ms < wire.WINDOW_MS
            if into_ms >= early_ms + wire.WINDOW_MS + late_ms and ticks_diff(self._open_until_ms, now_ms) <= 0:
                self._wait_ms = wire.WINDOW_PERIOD_MS - into_ms
        return super().due(now_ms) and not self._wait_ms

    def rest_ms(self, deaf_ms: int) -> int:
        if self.linked and self._stays_awake:
            return 0
        if self._wait_ms and self.phase != AWAITING_REPLY and self.busy():
            return min(deaf_ms, self._wait_ms - wire.SLICE_MS)
        return super().rest_ms(deaf_ms)

    def transmit(self, radio: "NodeRadio", now_ms: int) -> bool:
        """A window may be over by the next slice, so a frame that is lost in one is sent again at once."""
        acknowledged = super().transmit(radio, now_ms)
        if not self.search_tries:
            self._start_ms = ticks_diff(self._packed_ms, now_ms)
        return acknowledged or self._is_in_window and super().transmit(radio, now_ms)

    def _seal(self, kind: int, body: bytes, now_ms: int) -> bytes:
        clock, self._packed_ms = self.clock, now_ms
        if kind & wire.WANTS_REPLY:
            kind |= wire.HAS_SLEEP
            body += struct.pack(wire.SLEEP, ticks_add(now_ms, -clock.lag_ms), clock.asleep_ms, clock.error_q20)
        return super()._seal(kind, body, now_ms)

    def receive(self, packet: bytes, now_ms: int) -> int:
        kind = super().receive(packet, now_ms)
        if kind == wire.KIND_REPLY:
            self._window_ms, self._stays_awake = -1, False
            if len(packet) > _WINDOWS_AT + wire.TAG_BYTES:
                until_ms, live_s, self.clock.error_q20, sleep_s = struct.unpack_from(wire.WINDOWS, packet, _WINDOWS_AT)
                self._window_ms = ticks_add(self._packed_ms, until_ms)
                self._open_until_ms = ticks_add(self._packed_ms, 1000 * live_s)
                self._sync_at_ms = ticks_add(self.clock.asleep_ms, 1000 * sleep_s)
                self._stays_awake = not sleep_s
        if kind:
            self._carry_on(now_ms)
        return kind

    def _delivered(self, now_ms: int) -> None:
        super()._delivered(now_ms)
        self._carry_on(now_ms)

    def _carry_on(self, now_ms: int) -> None:
        """The head lingers after an offer or a full packet."""
        until_ms = ticks_add(now_ms, wire.LINGER_MS - wire.SLICE_MS // 2)
        has_more = self._needs_reply or self._retained and self._retained.count
        if has_more and not 0 < ticks_diff(self._open_until_ms, until_ms) < wire.RETAIN_MS:
            self._open_until_ms = until_ms

    def _failed(self, now_ms: int) -> None:
        super()._failed(now_ms)
        self._needs_reply = True  # the window may have moved
        if self.linked and self._window_ms >= 0:
            self.phase, self._deadline_ms = RETRYING, now_ms
