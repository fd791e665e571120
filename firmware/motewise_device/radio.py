"""ESP-NOW for a node, whose radio is mostly off, and for the head, which always listens. No error gets out."""

import time

import espnow
import network
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BROADCAST = b"\xff\xff\xff\xff\xff\xff"
_MOST_PACKET_BYTES = const(250)
_NODE_RING_BYTES = const(1024)
_HEAD_RING_BYTES = const(4400)  # a full packet from each of 16 nodes, while flash is being erased
_MOST_LISTEN_MS = const(120)  # after a send, however many stray frames come: the microphone is waiting
_LONGEST_WAIT_MS = const(5000)
_DEAF_AFTER_MS = const(180_000)  # three heartbeats
_FAULTS = (OSError, ValueError, RuntimeError)  # from the driver, a damaged ring, and Wi-Fi's unnamed errors


class _Radio:
    def __init__(self, channel: int, ring_bytes: int) -> None:
        self.errors = 0
        self._channel = channel
        self._peer = _BROADCAST
        self._on = False
        self._frame: Any = [None, bytearray(espnow.MAX_DATA_LEN), 0, 0]  # sender, payload, RSSI, arrival ticks
        self._wlan = network.WLAN(network.STA_IF)
        self._espnow = espnow.ESPNow()
        self._espnow.config(rxbuf=ring_bytes)
        # Wi-Fi survives a soft reset, and boot.py may have joined a network, on another channel.
        network.WLAN(network.AP_IF).active(False)
        self._wlan.active(True)
        self._wlan.disconnect()
        self._espnow.active(False)
        self._start()

    def _start(self) -> None:
        self._wlan.active(True)
        self._on = True
        self._wlan.config(channel=self._channel)  # forgotten at every stop
        self._wlan.config(pm=self._wlan.PM_NONE)
        if not self._espnow.active():
            self._espnow.active(True)
            self._espnow.add_peer(_BROADCAST)
            if self._peer != _BROADCAST:
                self._espnow.add_peer(self._peer)

    def _stop(self, forget: bool) -> None:
        """With `forget`, the next start also rebuilds ESP-NOW, its peers and its ring."""
        self._on = False
        try:
            if forget:
                self._espnow.active(False)
            self._wlan.active(False)
        except _FAULTS:
            self.errors += 1

    def _fail(self) -> None:
        self.errors += 1
        self._stop(True)

    def send(self, packet: bytes) -> bool:
        """True if the peer's radio acknowledged, and for any broadcast that went out."""
        try:
            if not self._on:
                self._start()
            return bool(self._espnow.send(self._peer, packet, True))
        except _FAULTS:
            self._fail()
            return False

    def _take(self, wait_ms: int) -> "bytes | None":
        try:
            size = self._espnow.recvinto(self._frame, wait_ms)
        except _FAULTS:
            self._fail()
            return None
        return bytes(self._frame[1]) if 0 < size <= _MOST_PACKET_BYTES else None


class NodeRadio(_Radio):
    """Made at boot, so that Wi-Fi gets its memory before the Python heap grows into it."""

    def __init__(self, channel: int) -> None:
        super().__init__(channel, _NODE_RING_BYTES)
        self._sent_ms = 0
        self.off()

    def send(self, packet: bytes) -> bool:
        while self._on and self._take(0):  # replies to other nodes would crowd ours out of the ring
            pass
        acknowledged = super().send(packet)
        self._sent_ms = time.ticks_ms()
        return acknowledged

    def receive(self, wait_ms: int) -> "bytes | None":
        if not self._on:
            return None
        left_ms = _MOST_LISTEN_MS - time.ticks_diff(time.ticks_ms(), self._sent_ms)
        return self._take(max(0, min(wait_ms, left_ms)))

    def off(self) -> None:
        if self._on:
            self._stop(False)

    def pin(self) -> None:
        """The last frame came from the real head: send to that address from now on."""
        self._aim(self._frame[0])

    def unpin(self) -> None:
        self._aim(_BROADCAST)

    def _aim(self, peer: bytes) -> None:
        old, self._peer = self._peer, peer
        try:
            if peer != old and self._espnow.active():
                if old != _BROADCAST:
                    self._espnow.del_peer(old)
                if peer != _BROADCAST:
                    self._espnow.add_peer(peer)
        except _FAULTS:
            self._fail()


class HeadRadio(_Radio):
    """Reception can die with no error, so long silence sets `deaf` and restarts Wi-Fi."""

    def __init__(self, channel: int, clock: "Any") -> None:
        super().__init__(channel, _HEAD_RING_BYTES)
        self.deaf = False
        self.rssi_dbm = 0  # of the last packet
        self.arrived_ms = self._trusted_ms = time.ticks_ms()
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
            except _FAULTS:
                self._fail()
                time.sleep_ms(wait_ms)
                return None
        packet = self._take(wait_ms)
        if packet:
            self.deaf = False
            self.rssi_dbm = self._frame[2]
            self.arrived_ms = self._trusted_ms = self._frame[3] & 0x3FFFFFFF
        return packet
