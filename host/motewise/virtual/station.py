"""An access point, and `network.WLAN` as a station of it. It follows ports/esp32/network_wlan.c, with its traps."""

import socket
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from motewise.virtual.radio import WLAN, Radio

if TYPE_CHECKING:
    from motewise.site import Site
    from motewise.virtual.timeline import Timeline

NAME_SERVER, TIME_SERVER = "192.0.2.53", "192.0.2.123"  # doubles, at addresses that no network routes
_SCANNING = 0  # in place of a channel
_LAST_SCANNED = 13
# Assumed, from ESP-IDF's scan times of 120 ms for each active channel and 360 ms for each passive one.
_SCAN_US, _DHCP_US, _BEACON_TIMEOUT_US = 2_400_000, 1_500_000, 6_000_000
_NOT_CONNECTED = "Wifi Unknown Error 0x300f"


@dataclass
class AccessPoint:
    """With the network behind it. Set the attributes to inject faults."""

    name: str
    password: str
    hosts: dict[str, str]  # addresses, by name
    start_utc_s: float  # NTP's time at the timeline's start
    channel: int = 6
    is_on: bool = True
    forwards: bool = True  # if not, stations join and their packets vanish
    has_time: bool = True  # if not, NTP's answers say so
    round_trip_ms: int = 20
    window_bytes: int = 5760  # that TCP takes in each round trip

    @classmethod
    def for_site(cls, site: "Site", timeline: "Timeline") -> "AccessPoint":
        """The site's own network. Its broker can be reached only if it is on this computer."""
        assert site.wifi
        hosts = {site.wifi.ntp: TIME_SERVER}
        if urlsplit(site.wifi.broker_url).hostname == "localhost":
            hosts["localhost"] = "127.0.0.1"
        password = site.wifi.password.get_secret_value()
        return cls(site.wifi.network, password, hosts, time.time() - timeline.now_us / 1e6)


class Station:
    """One radio's membership. While it scans, and after a scan that fails, ESP-NOW is on another channel."""

    def __init__(self, radio: Radio) -> None:
        self.access_point: AccessPoint | None = None
        self.radio = radio
        self.saves_power = False
        self.reconnects = True
        self.sockets: list[socket.socket] = []  # the real ones
        self.leave()
        radio.mcu.on_reset.append(self._reset)

    def _reset(self, cause: int) -> None:
        self.leave()
        self.reconnects = True
        while self.sockets:
            self.sockets.pop().close()

    def leave(self) -> None:
        self._wanted: tuple[str, str] | None = None
        self._scanned_us = self._heard_us = self._addressed_us = 0
        self._is_associated = False

    def join(self, name: str, password: str) -> None:
        self.leave()
        self._wanted = name, password
        self._scanned_us = self.radio.mcu.timeline.now_us + _SCAN_US
        self.radio.channel = _SCANNING

    def _update(self) -> None:
        point, now_us = self.access_point, self.radio.mcu.timeline.now_us
        if not self._wanted or now_us < self._scanned_us:
            return
        if point and point.is_on and self._wanted == (point.name, point.password):
            if not self._is_associated:
                self._is_associated, self.saves_power, self._addressed_us = True, True, now_us + _DHCP_US
            self.radio.channel, self._heard_us = point.channel, now_us
        elif not self._is_associated or now_us > self._heard_us + _BEACON_TIMEOUT_US:
            if self.reconnects:
                return self.join(*self._wanted)
            self.radio.channel = self.radio.channel or _LAST_SCANNED
            self.leave()

    @property
    def is_busy(self) -> bool:
        """Scanning or associated, so that its channel cannot be set."""
        self._update()
        return self._wanted is not None

    @property
    def is_associated(self) -> bool:
        self._update()
        return self._is_associated

    @property
    def has_address(self) -> bool:
        return self.is_associated and self.radio.mcu.timeline.now_us >= self._addressed_us

    @property
    def route(self) -> AccessPoint | None:
        """The network, if packets get through."""
        point = self.access_point
        return point if self.has_address and point and point.is_on and point.forwards else None


class StationWLAN(WLAN):
    station: Station

    def active(self, wanted: bool | None = None) -> bool:
        if wanted is False and self._interface == self.IF_STA:
            self.station.leave()
        return super().active(wanted)

    def config(self, name: str | None = None, **settings: Any) -> Any:
        if self.station.is_busy and "channel" in settings:
            raise RuntimeError("Wifi Unknown Error 0xffffffff")
        if "pm" in settings:
            self.station.saves_power = settings["pm"] != self.PM_NONE
        if "reconnects" in settings:
            self.station.reconnects = settings["reconnects"] != 0
        return super().config(name, **settings)

    def connect(self, name: str, password: str) -> None:
        self._require_started()
        self.station.join(name, password)

    def disconnect(self) -> None:
        super().disconnect()
        self.station.leave()

    def isconnected(self) -> bool:
        return self.station.has_address

    def status(self, name: str) -> int:
        if name != "rssi":
            raise ValueError("unknown status param")
        if not self.station.is_associated:
            raise RuntimeError(_NOT_CONNECTED)
        return -60

    def ifconfig(self) -> tuple[str, str, str, str]:
        return ("192.0.2.2", "255.255.255.0", "192.0.2.1", NAME_SERVER) if self.isconnected() else ("0.0.0.0",) * 4
