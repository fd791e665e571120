"""A node's side of the radio protocol: when to send, when to listen, and when to retry.

    phase            event                                        next phase
    READY, RETRYING  `packet` that asks for no reply              AWAITING_ACK
    or BACKING_OFF   `packet` that asks for a reply               AWAITING_REPLY
                     `packet` with retained records               AWAITING_REPLY, briefly, for an offer
    AWAITING_ACK     `sent`, acknowledged                         READY; the records are delivered
                     `sent`, not acknowledged                     failure
    AWAITING_REPLY   `sent`, not acknowledged                     failure
                     `receive` a reply                            READY; the records are delivered
                     `receive` a session offer                    READY; these and all retained records are sent again
                     `timed_out`, and the acknowledgement will do READY; the records are delivered
                     `timed_out` otherwise                        failure

A failure leads to RETRYING, or after _PROMPT_RETRIES in a row to BACKING_OFF. Apart from its phase, the uplink is
`linked` from any answer of the head until _LOST_AFTER_FAILURES failures in a row.
"""

import struct
from array import array
from binascii import unhexlify

from motewise_core.components import build
from motewise_core.radio import status, wire
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.session import NodeSession, Signer
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from motewise_core.radio.service import NodeRadio
    from motewise_core.radio.sleep_clock import SleepClock

READY = 0
AWAITING_ACK = 1
AWAITING_REPLY = 2  # the radio stays on
RETRYING = 3  # soon enough that the node stays awake
BACKING_OFF = 4  # the wait doubles with each failure, and the node may sleep

_RECORD_MODE_HEARTBEAT_MS = 2000
_FIRST_RETRY_MS = 100
_PROMPT_RETRIES = 4
_MAX_RETRY_MS = 15_000
_LOST_AFTER_FAILURES = 8
_MAX_FAILURES = 20  # the count stops here, so that the doubled wait stays a small integer
_MAX_BODY_BYTES = wire.MAX_PACKET_BYTES - wire.UP_HEADER_BYTES - wire.TAG_BYTES
_ASLEEP_WRAP_MS = 1000 << 16  # status.ASLEEP_S wraps at 16 bits


class Uplink:
    """Carries an outbox and the node's `status` to the head, and brings back (rsv, st) and the mode.

    The radio's own acknowledgement is enough for records, which halves the frames; a reply is asked
    for only now and then. A sensor whose every record matters sets `confirm`. One whose records the head holds
    in RAM for a while posts them to `retained`, with wire.RETAINED in their kind.
    """

    clock: "SleepClock | None" = None  # if it has one, the board's time must follow it
    search_tries = 0  # left in a search, for which the radio stays on

    def __init__(
        self,
        config: "Mapping[str, Any]",
        entropy: bytes,
        outbox: Outbox,
        identity: int,
        retained: "Outbox | None" = None,
    ) -> None:
        """`config` is a board's settings, with `id` and `key` (hex). `entropy` must be new at every boot."""
        self.status = array("H", bytes(status.BYTES))
        self.status[status.IDENTITY] = identity
        self.status[status.VERSION] = config.get("cluster_version", 0)
        self.status[status.BUILD] = config.get("build", 0)
        self.kind = wire.KIND_UP
        self.confirm = False
        self.every_reply_ms = 0  # if set, each packet asks for a reply, which may take this long

        self.mode = wire.MODE_COUNT
        self.orders = 0  # the last reply's whole mode byte
        self.idle_ms = 0  # rsv and st of the last reply
        self.state = 0
        self.phase = READY
        self.listen_ms = 0  # how long to wait for an answer, straight after the last packet
        self.linked = False  # the head's address is known, so acknowledgements mean something

        signer = Signer(unhexlify(config["key"]), entropy)
        self._session = NodeSession(signer, config["id"])
        self._boot_id = struct.unpack_from("<H", signer.new_session())[0]
        self.outbox = outbox
        self._retained = retained
        self._was_deaf = True
        self._asleep_ms = 0
        self._delivered_flags = self._sent_flags = -1
        self._needs_reply = True
        self._failures = 0
        self._replied_ms = 0
        self._deadline_ms = 0  # for the reply, or of the wait before a retry

    def force_send(self) -> None:
        """After a sleep that the head ordered: send at the next chance, with or without records."""
        self._needs_reply = self._was_deaf = True

    def slept(self, asleep_ms: int) -> None:
        self._asleep_ms = (self._asleep_ms + asleep_ms) % _ASLEEP_WRAP_MS
        self.status[status.ASLEEP_S] = self._asleep_ms // 1000

    def busy(self) -> bool:
        """Whether sleeping now would hold up a packet."""
        return self._has_output() if self.phase == READY else self.phase != BACKING_OFF

    def rest_ms(self, deaf_ms: int) -> int:
        """How much of this the node may spend deaf and silent, just after `due`."""
        return 0 if self.busy() else deaf_ms

    def _has_output(self) -> bool:
        if self._retained and self._retained.due():
            return True
        return self._needs_reply or self.status[status.FLAGS] != self._delivered_flags or self.outbox.due()

    def due(self, now_ms: int) -> bool:
        """Whether to send a `packet` now."""
        phase = self.phase
        if phase == AWAITING_REPLY or phase in (RETRYING, BACKING_OFF) and ticks_diff(self._deadline_ms, now_ms) > 0:
            return False
        if ticks_diff(now_ms, self._replied_ms) >= (_RECORD_MODE_HEARTBEAT_MS if self.mode else wire.HEARTBEAT_MS):
            self._needs_reply = True
        return self._has_output()

    def transmit(self, radio: "NodeRadio", now_ms: int) -> bool:
        """Send a `packet`. Report the outcome to `sent`."""
        if not self.linked:
            radio.unpin()
        acknowledged = radio.send(self.packet(radio.start(now_ms)))
        fields = self.status
        fields[status.FRAMES] = (fields[status.FRAMES] + 1) & 0xFFFF
        fields[status.UNANSWERED] = (fields[status.UNANSWERED] + (not acknowledged)) & 0xFFFF
        return acknowledged

    def packet(self, now_ms: int) -> bytes:
        """Its records' ages count up to `now_ms`, so send it at once."""
        self._session.renew_if_spent(False)
        is_heartbeat = (
            self._needs_reply
            or self.mode & 1  # an update is on, and its host needs the status
            or ticks_diff(now_ms, self._replied_ms) >= wire.REPLY_AFTER_MS
            or not (self.linked and self._session.granted)
        )
        kind, body, flags = self.kind, b"", self.status[status.FLAGS]
        retained = self._retained
        if self.mode and retained:  # raw readings overflow the outbox, and the count loses nothing by that
            self.outbox.dropped = False
        dropped = self.outbox.dropped or retained and retained.dropped
        if is_heartbeat or flags != self._delivered_flags or dropped:
            kind |= wire.HAS_STATUS
            self._sent_flags = flags | (wire.FLAG_DROPPED if dropped else 0)
            body = struct.pack(status.LAYOUT, self._sent_flags, *self.status[status.FLAGS + 1 :])
            if retained:
                kind |= wire.HAS_CLOCK
                body += self._clock(retained, now_ms)
        self.phase = AWAITING_ACK
        if retained and retained.count:
            self.phase, self.listen_ms = AWAITING_REPLY, wire.OFFER_WAIT_MS
        if is_heartbeat or self.confirm or self.every_reply_ms > 0:
            kind |= wire.WANTS_REPLY
            self.phase, self.listen_ms = AWAITING_REPLY, 0 if self.every_reply_ms else wire.QUICK_REPLY_MS
        return self._seal(kind, body, now_ms)

    def _seal(self, kind: int, body: bytes, now_ms: int) -> bytes:
        if self._retained:
            body += self._retained.pack(_MAX_BODY_BYTES - len(body), now_ms)
        return self._session.seal(kind, body + self.outbox.pack(_MAX_BODY_BYTES - len(body), now_ms))

    def _clock(self, retained: Outbox, now_ms: int) -> bytes:
        if self._was_deaf:
            retained.whole_since_ms = now_ms
        self._was_deaf = self._sent_flags & wire.FLAGS_DEAF > 0
        retained.expire(now_ms)
        whole_ms = max(0, ticks_diff(now_ms, retained.whole_since_ms))
        return struct.pack(wire.CLOCK, self._boot_id, now_ms, whole_ms, retained.serial, retained.count)

    def sent(self, acknowledged: bool, now_ms: int) -> None:
        if not acknowledged:
            self._failed(now_ms)
        elif self.phase == AWAITING_REPLY:
            self._deadline_ms = ticks_add(now_ms, self.every_reply_ms)
        else:
            self._delivered(now_ms)

    def receive(self, packet: bytes, now_ms: int) -> int:
        """Return the frame's kind if it is the answer that is awaited, or else 0."""
        kind = self._session.open(packet) if self.phase == AWAITING_REPLY else 0
        if kind:
            self.linked = True
            self._needs_reply = kind == wire.KIND_OFFER
        if kind == wire.KIND_OFFER:
            self.phase = READY
            self._failures = 0
            if self._retained:
                self._retained.rewind()
        elif kind:
            self.idle_ms, self.state, self.orders = struct.unpack_from(wire.REPLY, packet, wire.DOWN_HEADER_BYTES)
            self.mode = self.orders & wire.MODE_MASK
            self._replied_ms = now_ms
            self._delivered(now_ms)
        return kind

    def timed_out(self, now_ms: int) -> None:
        """The radio has no answer. Nothing changes until the reply's deadline."""
        if ticks_diff(self._deadline_ms, now_ms) > 0:
            return
        if self.linked and self._session.granted and not (self.confirm or self._needs_reply):
            self._delivered(now_ms)
        else:
            self._failed(now_ms)

    def _delivered(self, now_ms: int) -> None:
        self.phase = READY
        self._failures = 0
        for outbox in self.outbox, self._retained:
            if outbox:
                outbox.delivered()
                if self._sent_flags & wire.FLAG_DROPPED:
                    outbox.dropped = False
        self._delivered_flags = self._sent_flags  # with FLAG_DROPPED they differ, so one more status clears it
        self._session.renew_if_spent(not self.outbox.count)

    def _failed(self, now_ms: int) -> None:
        self._failures = min(self._failures + 1, _MAX_FAILURES)
        self.phase = RETRYING if self._failures <= _PROMPT_RETRIES else BACKING_OFF
        wait_ms = _FIRST_RETRY_MS << max(0, self._failures - _PROMPT_RETRIES)
        self._deadline_ms = ticks_add(now_ms, min(wait_ms, _MAX_RETRY_MS))
        if self._failures >= _LOST_AFTER_FAILURES:
            self.linked = False
            self.mode = wire.MODE_COUNT


def open_uplink(config: "Mapping[str, Any]", *arguments: "Any") -> Uplink:
    """Of the class that `uplink_spec` names, if the settings have one."""
    return build(config.get("uplink_spec", Uplink), config, *arguments)
