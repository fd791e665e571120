"""A station's `socket` module, as far as it never blocks. DNS and NTP are doubles, and TCP reaches only loopback."""

import contextlib
import errno
import ipaddress
import select
import socket
import struct
from types import SimpleNamespace

from motewise.virtual.station import NAME_SERVER, AccessPoint, Station

_MDNS = ("224.0.0.251", 5353)
_NTP_1970_S = 2_208_988_800
_ANSWER_S = 1.0  # of real time, for which board time stands still so that a real broker can answer


def _name_answer(question: bytes, point: AccessPoint, is_multicast: bool) -> bytes | None:
    """With an alias before the address, as a pool's or a cloud's names have."""
    labels, at = [], 12
    while question[at]:
        labels.append(question[at + 1 : at + 1 + question[at]].decode())
        at += 1 + question[at]
    name = ".".join(labels)
    if name not in point.hosts or is_multicast != (labels[-1] == "local"):
        return None if is_multicast else question[:2] + b"\x81\x83" + question[4:]
    alias = b"\xc0\x0c" + struct.pack(">HHIH", 5, 1, 60, 4) + b"\1a\xc0\x0c"
    address = b"\1a\xc0\x0c" + struct.pack(">HHIH", 1, 1, 60, 4) + socket.inet_aton(point.hosts[name])
    return question[:2] + struct.pack(">5H", 0x8180, 1, 2, 0, 0) + question[12:] + alias + address


def _time_answer(question: bytes, point: AccessPoint, now_s: float) -> bytes:
    stamp = round((point.start_utc_s + now_s + point.round_trip_ms / 2000 + _NTP_1970_S) * 2**32) % 2**64
    first, stratum = (0x24, 2) if point.has_time else (0xE4, 0)
    return struct.pack(">BB22x8sQQ", first, stratum, question[40:48], stamp, stamp)


class Socket:
    """A datagram socket until it is connected."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._timeline = station.radio.mcu.timeline
        self._real: socket.socket | None = None
        self._datagram: bytes | None = None
        self._error = 0
        self._answered_us = self._window_us = self._window_bytes = 0
        self._awaits_answer = False

    def setblocking(self, blocks: bool) -> None:
        if blocks:
            raise ValueError("a virtual socket cannot block")

    def _route(self) -> AccessPoint | None:
        if self._error or not self._station.has_address:
            raise OSError(self._error or errno.EHOSTUNREACH)
        return self._station.route

    def sendto(self, data: bytes, target: tuple[str, int]) -> int:
        if point := self._route():
            self._answered_us = self._timeline.now_us + 1000 * point.round_trip_ms
            if target[1] == 123:
                self._datagram = _time_answer(data, point, self._timeline.now_us / 1e6)
            elif tuple(target) in ((NAME_SERVER, 53), _MDNS):
                self._datagram = _name_answer(data, point, tuple(target) == _MDNS)
        return len(data)

    def recv(self, size: int) -> bytes:
        if self._datagram is None or self._timeline.now_us < self._answered_us:
            raise OSError(errno.EAGAIN)
        data, self._datagram = self._datagram, None
        return data[:size]

    def connect(self, target: tuple[str, int]) -> None:
        if self._route() and ipaddress.ip_address(target[0]).is_loopback:
            try:
                self._real = socket.create_connection((target[0], target[1]), _ANSWER_S)
                self._real.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._station.sockets.append(self._real)
            except OSError:
                self._error = errno.ECONNRESET
        raise OSError(errno.EINPROGRESS)

    def write(self, data: bytes) -> int | None:
        point, now_us = self._route(), self._timeline.now_us
        if not (point and self._real):
            return None
        if now_us >= self._window_us:
            self._window_us, self._window_bytes = now_us + 1000 * point.round_trip_ms, point.window_bytes
        if not (data := data[: self._window_bytes]):
            return None
        self._real.sendall(data)
        self._window_bytes -= len(data)
        self._answered_us, self._awaits_answer = now_us + 1000 * point.round_trip_ms, True
        return len(data)

    def read(self, size: int) -> bytes | None:
        if not (self._route() and self._real) or self._timeline.now_us < self._answered_us:
            return None
        wait_s, self._awaits_answer = _ANSWER_S * self._awaits_answer, False
        return self._real.recv(size) if select.select([self._real], [], [], wait_s)[0] else None

    def close(self) -> None:
        if self._real:
            with contextlib.suppress(ValueError):
                self._station.sockets.remove(self._real)
            self._real.close()
        self._error = errno.EBADF


def socket_module(station: Station) -> SimpleNamespace:
    return SimpleNamespace(socket=lambda family, kind: Socket(station), AF_INET=2, SOCK_STREAM=1, SOCK_DGRAM=2)
