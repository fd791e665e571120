"""Authentication and replay refusal, with no clock and no counter in flash.

Every packet ends in a truncated HMAC-SHA256 under the cluster key. An uplink counts only if it names
the session that the head gave that node, with a higher sequence number than the last. Any other
authentic uplink gets only the offer of a new random session, so a reboot of either end voids all old
packets. A downlink's tag also covers the tag of the uplink that it answers, so it is good once.
"""

import struct
from hashlib import sha256

from motewise_core.radio import wire

_BLOCK_BYTES = 64  # of SHA-256
_RENEW_AT = 0xF000
_LAST_SEQUENCE = 0xFFFF


class Signer:
    """HMAC-SHA256, which MicroPython lacks. `entropy` must be new at every boot."""

    def __init__(self, key: bytes, entropy: bytes) -> None:
        if len(key) > _BLOCK_BYTES:
            key = sha256(key).digest()
        key += bytes(_BLOCK_BYTES - len(key))
        self._inner = bytes(byte ^ 0x36 for byte in key)  # ipad and opad of RFC 2104
        self._outer = bytes(byte ^ 0x5C for byte in key)
        self._pool = entropy

    def tag(self, message: bytes, context: bytes = b"") -> bytes:
        inner = sha256(self._inner)
        inner.update(message)
        inner.update(context)
        outer = sha256(self._outer)
        outer.update(inner.digest())
        return outer.digest()[: wire.TAG_BYTES]

    def seal(self, message: bytes, context: bytes = b"") -> bytes:
        return message + self.tag(message, context)

    def authentic(self, packet: bytes, context: bytes = b"") -> bool:
        end = len(packet) - wire.TAG_BYTES
        tag = self.tag(packet[:end], context)
        difference = 0
        for at in range(wire.TAG_BYTES):  # takes the same time wherever they differ
            difference |= tag[at] ^ packet[end + at]
        return difference == 0

    def new_session(self) -> bytes:
        self._pool = sha256(self._pool).digest()
        return self.tag(b"\0", self._pool)[: wire.SESSION_BYTES]


class NodeSession:
    """A node's end: seals uplinks, and opens the one downlink that may answer the last of them."""

    def __init__(self, signer: Signer, node_id: int) -> None:
        self._signer = signer
        self._node_id = node_id
        self._request_tag = b""
        self._begin(signer.new_session(), False)

    def _begin(self, session: bytes, granted: bool) -> None:
        self._session = session
        self._sequence = 0
        self.granted = granted

    def seal(self, kind: int, body: bytes) -> bytes:
        self._sequence += 1
        packet = self._signer.seal(
            struct.pack(wire.UP_HEADER, kind, self._node_id, self._session, self._sequence) + body
        )
        self._request_tag = packet[-wire.TAG_BYTES :]
        return packet

    def renew_if_spent(self, idle: bool) -> None:
        """Start afresh before the sequence wraps; early if `idle`, when no record can be sent twice."""
        if self._sequence >= (_RENEW_AT if idle else _LAST_SEQUENCE):
            self._begin(self._signer.new_session(), False)

    def open(self, packet: bytes) -> int:
        """Return the kind of an authentic answer, or 0. An offer is taken up at once."""
        size = len(packet) - wire.DOWN_HEADER_BYTES - wire.TAG_BYTES
        if size < wire.SESSION_BYTES or not self._request_tag or packet[1] != self._node_id:
            return 0
        kind = packet[0]
        if not (
            kind == wire.KIND_REPLY
            and size >= wire.REPLY_BYTES
            or kind == wire.KIND_OFFER
            and size == wire.SESSION_BYTES
        ):
            return 0
        if not self._signer.authentic(packet, self._request_tag):
            return 0
        self._request_tag = b""
        if kind == wire.KIND_OFFER:
            self._begin(packet[wire.DOWN_HEADER_BYTES : -wire.TAG_BYTES], True)
        return kind


STALE = 0
REPEATED = 1
FRESH = 2
FIRST = 3


class HeadSession:
    """The head's end of one node's session."""

    def __init__(self) -> None:
        self._session = b""
        self._sequence = 0
        self._claimed = b""
        self._offered = b""
        self.skipped = 0  # frames that never came, just before the last one admitted

    def admit(self, session: bytes, sequence: int) -> int:
        """Classify an authentic uplink: STALE, REPEATED, FRESH, or the FIRST of a new session."""
        if session == self._offered:
            self._session, self._sequence, self.skipped = session, sequence, 0
            self._offered = self._claimed = b""
            return FIRST
        if session != self._session:
            return STALE
        if sequence <= self._sequence:
            return REPEATED
        self.skipped, self._sequence = sequence - self._sequence - 1, sequence
        return FRESH

    def offer(self, signer: Signer, claimed: bytes) -> bytes:
        """The working session stays until the offer is taken up, so replayed packets cannot end it."""
        if claimed != self._claimed:
            self._claimed, self._offered = claimed, signer.new_session()
        return self._offered
