"""The head's membership of a Wi-Fi network. ESP-NOW shares the one radio, so it is on the access point's channel."""

import network
from micropython import const

from motewise_core.store import telemetry
from motewise_core.ticks import ticks_diff
from motewise_device.drivers.radio import FAULTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_device.drivers.head_radio import HeadRadio

_MAX_CHANNEL = const(11)  # nodes may use no other
_SCAN_MS = const(4500)  # for every channel, and to associate
_JOIN_MS = const(30_000)  # with an address
_FIRST_RETRY_MS = const(5000)
_MAX_RETRY_MS = const(160_000)


class Station:
    """No node is heard during a scan. So the driver's own endless retries are off, and these are seldom.

    `channel` is where the nodes are: that of the last join, or else the one given.
    """

    def __init__(self, radio: "HeadRadio", name: str, password: str, channel: int, now_ms: int) -> None:
        self.channel = channel
        self._radio = radio
        self._credentials = name, password
        self._wlan = network.WLAN(network.STA_IF)
        self._wlan.config(reconnects=0)
        self._flags = telemetry.FLAG_NO_NETWORK
        self._is_trying = False
        self._since_ms = now_ms
        self._retry_ms = 0
        radio.move_to(channel)

    def name_server(self) -> str:
        return self._wlan.ifconfig()[3]

    def step(self, now_ms: int) -> int:
        """0 while it has joined, and otherwise the telemetry.FLAG_ that says why not."""
        try:
            self._step(now_ms)
        except FAULTS:  # the radio's driver restarts Wi-Fi
            self._flags = self._flags or telemetry.FLAG_NO_NETWORK
        return self._flags

    def _step(self, now_ms: int) -> None:
        wlan, waited_ms = self._wlan, ticks_diff(now_ms, self._since_ms)
        if wlan.isconnected():
            channel = wlan.config("channel")  # an access point may move, and take its stations along
            if channel > _MAX_CHANNEL:
                self._leave(now_ms, telemetry.FLAG_NETWORK_CHANNEL)
            elif self._flags or channel != self.channel:
                wlan.config(pm=wlan.PM_NONE)  # joining turns power saving on, which loses ESP-NOW's frames
                self._radio.move_to(channel)
                self.channel, self._flags, self._is_trying, self._since_ms = channel, 0, False, now_ms
            elif waited_ms > _MAX_RETRY_MS:  # it has held, so a loss will be no reason to wait long
                self._since_ms, self._retry_ms = now_ms, 0
        elif not self._flags or self._is_trying and waited_ms > (_JOIN_MS if self._is_associated() else _SCAN_MS):
            self._leave(now_ms, telemetry.FLAG_NO_NETWORK)
        elif not self._is_trying:
            self._radio.move_to(self.channel)  # in case a scan was still ending
            if waited_ms >= self._retry_ms:
                self._is_trying, self._since_ms = True, now_ms
                wlan.connect(*self._credentials)

    def _is_associated(self) -> bool:
        """`status()` cannot tell: it goes on giving the reason for which the attempt before failed."""
        try:
            self._wlan.status("rssi")
        except FAULTS:
            return False
        return True

    def _leave(self, now_ms: int, flags: int) -> None:
        self._flags, self._is_trying, self._since_ms = flags, False, now_ms
        self._retry_ms = min(2 * self._retry_ms or _FIRST_RETRY_MS, _MAX_RETRY_MS)
        self._wlan.disconnect()
        self._radio.move_to(self.channel)
