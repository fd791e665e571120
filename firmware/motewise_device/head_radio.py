"""The head's radio, which always listens."""

import time

from micropython import const

from motewise_device.radio import FAULTS, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RING_BYTES = const(4400)  # a full packet from each of 16 nodes, while flash is being erased
_LONGEST_WAIT_MS = const(5000)
_DEAF_AFTER_MS = const(180_000)  # three heartbeats


class HeadRadio(Radio):
    """Reception can die with no error, so long silence sets `deaf` and restarts Wi-Fi."""

    def __init__(self, channel: int, clock: "Any") -> None:
        super().__init__(channel, _RING_BYTES)
        self.deaf = False
        self.rssi_dbm = 0  # of the last packet
        self._trusted_ms = time.ticks_ms()
        self._clock = clock

    def receive(self, wait_ms: int) -> "bytes | None":
        """Also feeds the watchdog."""
        self._clock.feed()
        wait_ms = max(0, min(wait_ms, _LONGEST_WAIT_MS))
        if time.ticks_diff(time.ticks_ms(), self._trusted_ms) > _DEAF_AFTER_MS:
            self.deaf = True
            self._trusted_ms = time.ticks_ms()
            self._stop(True)
        if not self._on:
            try:
                self._start()
            except FAULTS:
                self._fail()
                time.sleep_ms(wait_ms)
                return None
        packet = self._take(wait_ms)
        if packet:
            self.deaf = False
            self.rssi_dbm = self._frame[2]
            self._trusted_ms = self._frame[3] & 0x3FFFFFFF
        return packet
