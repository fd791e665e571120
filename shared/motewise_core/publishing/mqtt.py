"""As much of an MQTT 5 client as a head needs: one message in flight, and one subscription.

MQTT 3.1.1 would not do. Its acknowledgement is the same for a message that the broker's access control discards.
"""

import struct

from motewise_core.publishing.waiting import wait
from motewise_core.store.journal import varint
from motewise_core.store.reading import read_varint
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from motewise_core.publishing.waiting import Stream, Waiting
    from motewise_core.radio.service import Clock

_CONNECT = const(0x10)
_CONNACK = const(0x20)
_PUBLISH = const(0x30)
_PUBACK = const(0x40)
_SUBSCRIBE = const(0x82)
_SUBACK = const(0x90)
_PINGREQ = const(0xC0)
_PINGRESP = const(0xD0)
_DISCONNECT = const(0xE0)
_FAILED = const(0x80)  # and every higher reason code
_MAX_PACKET_SIZE = const(0x27)
# CONNACK's properties, by the size of their values. The others have a length first.
_ONE_BYTE, _TWO_BYTES, _FOUR_BYTES = b"\x24\x25\x28\x29\x2a", b"\x13\x21\x22", b"\x11\x27"
_LASTING_REASONS = b"\x01\x84\x85\x86\x87\x8a\x8c\x90\x95\x9a\x9b"  # waiting will not cure these; 1 is an old broker's

_KEEPALIVE_S = const(30)
_PING_MS = const(15_000)
_ANSWER_MS = const(30_000)
_MAX_INCOMING_BYTES = const(400)  # the broker discards longer messages
_MAX_MESSAGES = const(4)


class Refused(Exception):
    """The broker is there, but the settings are wrong."""


def _text(text: str) -> bytes:
    data = text.encode()
    return struct.pack(">H", len(data)) + data


def _failure(reason: int) -> Exception:
    return Refused(reason) if bytes((reason,)) in _LASTING_REASONS else OSError(reason)


class Client:
    """Any error ends it. What arrives on the subscription is added to `messages`, up to a few."""

    def __init__(self, stream: "Stream", clock: "Clock") -> None:
        self.messages: list[bytes] = []
        self._stream = stream
        self._clock = clock
        self._incoming = b""
        self._max_packet_bytes = 1 << 28
        self._sent_ms = self._packet_id = 0

    def connect(self, client_id: str, will_topic: str, will: str, username: str, password: str) -> "Waiting[None]":
        flags = 0x2E | bool(username) << 7 | bool(password) << 6  # a clean start, and a retained will with QoS 1
        header = _text("MQTT") + struct.pack(
            ">BBHBBI", 5, flags, _KEEPALIVE_S, 5, _MAX_PACKET_SIZE, _MAX_INCOMING_BYTES
        )
        header += (
            _text(client_id) + b"\0" + b"".join(_text(each) for each in (will_topic, will, username, password) if each)
        )
        body = yield from self._exchange(_CONNECT, header, (), _CONNACK)
        if body[1]:
            raise _failure(body[1])
        at = read_varint(body, 2)[1]
        while at < len(body):
            name, at = body[at : at + 1], at + 1
            if name[0] == _MAX_PACKET_SIZE:
                (self._max_packet_bytes,) = struct.unpack_from(">I", body, at)
            size = 1 if name in _ONE_BYTE else 2 if name in _TWO_BYTES else 4 if name in _FOUR_BYTES else 0
            at += size
            for _ in range(0 if size else 2 if name == b"\x26" else 1):  # a user's property is a pair
                at += 2 + (body[at] << 8 | body[at + 1])

    def subscribe(self, topic: str) -> "Waiting[bool]":
        """With QoS 0, and without retained messages. False if the broker does not allow it."""
        body = yield from self._exchange(_SUBSCRIBE, self._next_id() + _text(topic) + b"\x20", (), _SUBACK)
        return body[-1] < _FAILED

    def publish(self, topic: str, parts: "Sequence[bytes]", retain: bool) -> "Waiting[bool]":
        """With QoS 1. False if the broker does not allow it, or takes no packet that long."""
        header = _text(topic) + self._next_id()
        if 4 + len(header) + sum(map(len, parts)) > self._max_packet_bytes:
            return False
        body = yield from self._exchange(_PUBLISH | 2 | retain, header, parts, _PUBACK)
        return len(body) < 3 or body[2] < _FAILED

    def keep_alive(self) -> "Waiting[None]":
        """Take what has come, and find out in time if the broker has gone."""
        self._receive(0)
        if ticks_diff(self._clock.now_ms(), self._sent_ms) >= _PING_MS:
            yield from self._exchange(_PINGREQ, b"", (), _PINGRESP)

    def _next_id(self) -> bytes:
        """With the empty properties that follow it."""
        self._packet_id = self._packet_id % 0xFFFF + 1
        return struct.pack(">HB", self._packet_id, 0)

    def _exchange(self, kind: int, header: bytes, parts: "Sequence[bytes]", answer: int) -> "Waiting[bytes]":
        yield from self._write(bytes((kind,)) + varint(len(header) + sum(map(len, parts))) + header)
        for part in parts:
            yield from self._write(part)
        self._sent_ms = self._clock.now_ms()
        return (yield from wait(self._clock, lambda: self._receive(answer), _ANSWER_MS))

    def _write(self, data: bytes) -> "Waiting[None]":
        """TLS must be offered the same bytes again until it takes them."""
        while data:
            size = self._stream.write(data)
            if not size:
                size = yield from wait(self._clock, lambda: self._stream.write(data) or None, _ANSWER_MS)  # noqa: B023
            data = data[size:]

    def _receive(self, wanted: int) -> "bytes | None":
        """The body of a packet of that kind, if one has come."""
        data = self._stream.read(_MAX_INCOMING_BYTES >> 2)
        self._incoming += data or b""
        while len(self._incoming) > 1:
            packet = self._incoming
            size, at = read_varint(packet, 1)
            if size > _MAX_INCOMING_BYTES or len(packet) > 2 * _MAX_INCOMING_BYTES:
                raise ValueError("not MQTT")
            if packet[at - 1] > 127 or len(packet) < at + size:
                break
            kind, body, self._incoming = packet[0], packet[at : at + size], packet[at + size :]
            if kind == wanted:
                return body
            if kind == _DISCONNECT:
                raise _failure(body[0] if body else 0)
            if kind & 0xF0 == _PUBLISH and len(self.messages) < _MAX_MESSAGES:
                size, at = read_varint(body, 2 + (body[0] << 8 | body[1]))
                self.messages.append(body[at + size :])
        if data == b"":
            raise OSError("closed")
        return None
