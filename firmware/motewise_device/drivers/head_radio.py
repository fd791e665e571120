"""The head's radio, which always listens."""

import time

from micropython import const

from motewise_device.drivers.radio import Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.drivers.power import Clock

_RING_BYTES = const(4400)  # a full packet from each of 16 nodes, while flash is being erased
_MAX_WAIT_MS = const(5000)
_DEAF_AFTER_MS = const(180_000)  # three heartbeats
_MAX_FAULTS = const(4)
_MIN_UPTIME_MS = const(180_000)  # before giving up: each boot takes journal space and blurs the dating


class HeadRadio(Radio):
    """Reception can die with no error, so long silence sets `deaf` and restarts Wi-Fi.

    Silence alone never ends in a reset, since the nodes may just be away.
    """

    def __init__(self, channel: int, clock: "Clock") -> None:
        super().__init__(channel, _RING_BYTES, 0)
        self.deaf = False
        self.rssi_dbm = 0  # of the last packet, as is `arrived_ms`
        self.arrived_ms = self._trusted_ms = self._booted_ms = time.ticks_ms()
        self._clock = clock

    def send(self, packet: bytes) -> bool:
        self._clock.feed()  # each of a queue of replies may block for 2 s
        return super().send(packet)

    def receive(self, wait_ms: int) -> "bytes | None":
        """Also feeds the watchdog."""
        self._clock.feed()
        wait_ms = max(0, min(wait_ms, _MAX_WAIT_MS))
        if time.ticks_diff(time.ticks_ms(), self._booted_ms) > _MIN_UPTIME_MS:
            self._max_faults = _MAX_FAULTS
        if time.ticks_diff(time.ticks_ms(), self._trusted_ms) > _DEAF_AFTER_MS:
            self.deaf = True
            self._trusted_ms = time.ticks_ms()
            self._stop(True)
            for _ in range(_MAX_FAULTS):  # only a send shows whether the driver still works
                if self.send(b"\0"):
                    break
        if not self._ready():
            time.sleep_ms(wait_ms)
            return None
        packet = self._take(wait_ms)
        if packet:
            self.deaf = False
            self.rssi_dbm = self._frame[2]
            self.arrived_ms = self._trusted_ms = self._frame[3] & 0x3FFFFFFF
        return packet
