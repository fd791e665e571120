"""ESP-NOW, as far as node and head use it alike. Errors are counted, and most are cured by restarting Wi-Fi."""

import espnow
import network
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BROADCAST = b"\xff\xff\xff\xff\xff\xff"
MAX_PACKET_BYTES = const(250)
FAULTS = (OSError, ValueError, RuntimeError)  # from the driver, a damaged ring, and Wi-Fi's unnamed errors


class Radio:
    """Raises OSError at `max_faults` errors with no send between: only a reset frees leaked transmit buffers."""

    def __init__(self, channel: int, ring_bytes: int, max_faults: int) -> None:
        self.errors = 0
        self._faults = 0
        self._max_faults = max_faults
        self._channel = channel
        self._peer = BROADCAST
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
        for _ in range(3):  # forgotten at every stop, and a C6 does not always take it
            self._wlan.config(channel=self._channel)
            if self._wlan.config("channel") == self._channel:
                break
        else:
            raise OSError("channel not set")
        self._wlan.config(pm=self._wlan.PM_NONE)
        if not self._espnow.active():
            self._espnow.active(True)
            self._espnow.add_peer(BROADCAST)
            if self._peer != BROADCAST:
                self._espnow.add_peer(self._peer)

    def move_to(self, channel: int) -> None:
        self._channel = channel
        try:
            if self._on and self._wlan.config("channel") != channel:
                self._wlan.config(channel=channel)
        except FAULTS:
            self._fail()

    def off(self) -> None:
        if self._on:
            self._stop(False)

    def _stop(self, forget: bool) -> None:
        """With `forget`, the next start also rebuilds ESP-NOW, its peers and its ring."""
        self._on = False
        try:
            if forget:
                self._espnow.active(False)
            self._wlan.active(False)
        except FAULTS:
            self.errors += 1

    def _fail(self) -> None:
        self.errors += 1
        self._faults += 1
        self._stop(True)
        if 0 < self._max_faults <= self._faults:
            raise OSError("the radio keeps failing")

    def _ready(self) -> bool:
        try:
            if not self._on:
                self._start()
        except FAULTS:
            self._fail()
        return self._on

    def send(self, packet: bytes) -> bool:
        """True if the peer's radio acknowledged, and for any broadcast that went out."""
        if not self._ready():
            return False
        try:
            acknowledged = self._espnow.send(self._peer, packet, True)
        except FAULTS:
            self._fail()
            return False
        self._faults = 0
        return bool(acknowledged)

    def _take(self, wait_ms: int) -> "bytes | None":
        try:
            size = self._espnow.recvinto(self._frame, wait_ms)
        except FAULTS:
            self._fail()
            return None
        return bytes(self._frame[1]) if 0 < size <= MAX_PACKET_BYTES else None
