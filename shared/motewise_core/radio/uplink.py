"""A node's side of the radio conversation: when to speak, when to listen, when to try again."""

import struct
from binascii import unhexlify

from motewise_core.radio import wire
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.session import NodeSession, Signer
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ATTENTIVE_HEARTBEAT_MS = 2000
_FIRST_RETRY_MS = 100
_PROMPT_RETRIES = 4
_MAX_RETRY_MS = 15_000
_LOST_AFTER_FAILURES = 8
_ROOM_BYTES = wire.MAX_PACKET_BYTES - wire.UP_HEADER_BYTES - wire.TAG_BYTES


class Uplink:
    """Carries an outbox and the node's health to the head, and brings back (rsv, st) and the mode.

    The radio's own acknowledgement is enough for records, which halves the frames; a reply is asked
    for only now and then. A sensor whose every record matters sets `confirm`.
    """

    def __init__(self, config: "dict[str, Any]", entropy: bytes, outbox: Outbox, identity: int) -> None:
        """`config` has the node's `id` and the `key` (hex). `entropy` must be new at every boot."""
        self.flags = 0
        self.battery_mv = 0
        self.floor_q4 = 0
        self.level_q4 = 0
        self.confirm = False
        self.every_reply_ms = 0  # if set, each packet asks for a reply, which may take this long

        self.mode = wire.MODE_COUNT
        self.idle_ms = 0  # rsv and st of the last reply
        self.state = 0
        self.linked = False  # the head's address is known, so acknowledgements mean something
        self.awaiting = False

        self._session = NodeSession(Signer(unhexlify(config["key"]), entropy), config["id"])
        self._outbox = outbox
        self._identity = identity
        self._frames = self._unanswered = self._asleep_ms = 0
        self._told_flags = self._sent_flags = -1
        self._must_send = True
        self._failures = 0
        self._replied_ms = self._retry_ms = self._deadline_ms = 0

    def force_send(self) -> None:
        """Send at the next chance, with or without records."""
        self._must_send = True

    def slept(self, asleep_ms: int) -> None:
        self._asleep_ms = (self._asleep_ms + asleep_ms) % 65_536_000

    def busy(self) -> bool:
        """Whether sleeping now would hold up a packet."""
        return self.awaiting or 0 < self._failures <= _PROMPT_RETRIES or not self._failures and self._has_output()

    def _has_output(self) -> bool:
        return self._must_send or self.flags != self._told_flags or self._outbox.due()

    def due(self, now_ms: int) -> bool:
        """Whether to send a `packet` now."""
        if self.awaiting or self._failures and ticks_diff(self._retry_ms, now_ms) > 0:
            return False
        if ticks_diff(now_ms, self._replied_ms) >= (_ATTENTIVE_HEARTBEAT_MS if self.mode else wire.HEARTBEAT_MS):
            self._must_send = True
        return self._has_output()

    def packet(self, now_ms: int) -> bytes:
        """Its records' ages count up to `now_ms`, so send it at once. Report the outcome to `sent`."""
        unheard_ms = ticks_diff(now_ms, self._replied_ms)
        self._session.renew_if_spent(False)
        ask = self._must_send or unheard_ms >= wire.REPLY_AFTER_MS or not (self.linked and self._session.granted)
        kind = wire.KIND_UP
        body = b""
        if ask or self.flags != self._told_flags or self._outbox.dropped:
            kind |= wire.HAS_STATUS
            body = self._status()
        self.awaiting = ask or self.confirm or self.every_reply_ms > 0
        if self.awaiting:
            kind |= wire.WANTS_REPLY
        return self._session.seal(kind, body + self._outbox.pack(_ROOM_BYTES - len(body), now_ms))

    def _status(self) -> bytes:
        self._sent_flags = self.flags | (wire.FLAG_DROPPED if self._outbox.dropped else 0)
        levels_q4 = (self.floor_q4, self.level_q4)
        use = (self._frames, self._unanswered, self._asleep_ms // 1000)
        return struct.pack(wire.STATUS, self._sent_flags, self.battery_mv, self._identity, *(levels_q4 + use))

    def sent(self, acknowledged: bool, now_ms: int) -> None:
        self._frames = (self._frames + 1) & 0xFFFF
        if not acknowledged:
            self._unanswered = (self._unanswered + 1) & 0xFFFF
            self._failed(now_ms)
        elif self.awaiting:
            self._deadline_ms = ticks_add(now_ms, self.every_reply_ms)
        else:
            self._delivered()

    def receive(self, packet: bytes, now_ms: int) -> int:
        """Take a frame heard while awaiting; return its kind if it is the head's answer, or else 0."""
        kind = self._session.open(packet) if self.awaiting else 0
        if kind:
            self.awaiting = False
            self.linked = True
        if kind == wire.KIND_OFFER:
            self._must_send = True
            self._failures = 0
        elif kind:
            self.idle_ms, self.state, self.mode = struct.unpack_from(wire.REPLY, packet, 2)
            self._replied_ms = now_ms
            self._must_send = False
            self._delivered()
        return kind

    def heard_nothing(self, now_ms: int) -> None:
        """The radio has no answer yet; give up if it is overdue."""
        if ticks_diff(self._deadline_ms, now_ms) > 0:
            return
        if self.linked and self._session.granted and not (self.confirm or self._must_send):
            self.awaiting = False
            self._delivered()
        else:
            self._failed(now_ms)

    def _delivered(self) -> None:
        self._outbox.delivered()
        self._failures = 0
        if self._sent_flags & wire.FLAG_DROPPED:
            self._outbox.dropped = False
        self._told_flags = self._sent_flags  # FLAG_DROPPED then differs from `flags`, which sends the all-clear
        self._session.renew_if_spent(not self._outbox.count)

    def _failed(self, now_ms: int) -> None:
        self.awaiting = False
        self._failures = min(self._failures + 1, 20)
        wait_ms = _FIRST_RETRY_MS << max(0, self._failures - _PROMPT_RETRIES)
        self._retry_ms = ticks_add(now_ms, min(wait_ms, _MAX_RETRY_MS))
        if self._failures >= _LOST_AFTER_FAILURES:
            self.linked = False
            self.mode = wire.MODE_COUNT
