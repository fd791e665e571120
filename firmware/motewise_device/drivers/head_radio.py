"""The head's radio."""

import time

from micropython import const

from motewise_device.drivers.radio import FAULTS, MAX_PACKET_BYTES, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.drivers.power import Clock

_RING_BYTES = const(4400)  # a full packet from each of 16 nodes, while flash is being erased
_MAX_UNREAD = const(32)
_MAX_WAIT_MS = const(5000)
_DEAF_AFTER_MS = const(180_000)  # three heartbeats
_MAX_FAULTS = const(4)
_MIN_UPTIME_MS = const(180_000)  # before giving up: each boot takes journal space and blurs the dating


class HeadRadio(Radio):
    """Reception can die with no error, so long silence sets `deaf` and restarts Wi-Fi.

    Silence alone never ends in a reset, since the nodes may just be away.
    """

    expects_frames = True  # a head on Wi-Fi may have no node but its own

    def __init__(self, channel: int, clock: "Clock") -> None:
        self._unread: list[tuple[bytes, int, int]] = []  # packet, RSSI and arrival ticks
        super().__init__(channel, _RING_BYTES, 0)
        self.listens = True  # a head on a battery clears this between its windows
        self.start_ms = 0  # how long the last start took
        self.deaf = False
        self.rssi_dbm = 0  # of the last packet, as is `arrived_ms`
        self.arrived_ms = self._trusted_ms = self._booted_ms = time.ticks_ms()
        self._clock = clock

    def _start(self) -> None:
        began_ms = time.ticks_ms()
        super()._start()
        self.start_ms = time.ticks_diff(time.ticks_ms(), began_ms)

    def _stop(self, forget: bool) -> None:
        """Nodes count what is in the ring as delivered, so it is read first."""
        try:
            while len(self._unread) < _MAX_UNREAD and 0 < self._espnow.recvinto(self._frame, 0) <= MAX_PACKET_BYTES:
                self._unread.append((bytes(self._frame[1]), self._frame[2], self._frame[3]))
        except FAULTS:  # the head finds the loss by the records' serials
            pass
        super()._stop(forget)

    def send(self, packet: bytes) -> bool:
        self._clock.feed()  # each of a queue of replies may block for 2 s
        return super().send(packet)

    def receive(self, wait_ms: int) -> "bytes | None":
        """Also feeds the watchdog."""
        self._clock.feed()
        began_ms, wait_ms = time.ticks_ms(), max(0, min(wait_ms, _MAX_WAIT_MS))
        if time.ticks_diff(time.ticks_ms(), self._booted_ms) > _MIN_UPTIME_MS:
            self._max_faults = _MAX_FAULTS
        if self.expects_frames and time.ticks_diff(time.ticks_ms(), self._trusted_ms) > _DEAF_AFTER_MS:
            self.deaf = True
            self._trusted_ms = time.ticks_ms()
            self._stop(True)
            for _ in range(_MAX_FAULTS):  # only a send shows whether the driver still works
                if self.send(b"\0"):
                    break
        packet: bytes | None = None
        if not self.listens:
            self.off()
        if self._unread:
            packet, self._frame[2], self._frame[3] = self._unread.pop(0)
        elif self.listens and self._ready():
            packet = self._take(max(0, wait_ms - time.ticks_diff(time.ticks_ms(), began_ms)))
        else:
            time.sleep_ms(wait_ms)
        if packet:
            self.deaf = False
            self.rssi_dbm = self._frame[2]
            self._trusted_ms = self._frame[3] & 0x3FFFFFFF
            self.arrived_ms = self._clock.at(self._trusted_ms)
        return packet
