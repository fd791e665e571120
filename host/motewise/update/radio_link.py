"""Runs code on a node's receiver, through the head. motewise_core/update/receiver.py has the frames."""

import secrets
import struct
import zlib

from motewise import link
from motewise.errors import MotewiseError
from motewise.flash import Link
from motewise_core.radio import wire
from motewise_core.radio.session import Signer
from motewise_core.update import receiver

_FRAGMENT_BYTES = 160  # its serial line then fits the head's 260-byte input buffer
_ANSWER_S = 30  # a node's longest job is to copy all its files
_PAUSE_S = 0.01
_LOOKS_PER_POLL = 2
_POLLS_PER_CLOCK_READING = 8
_FAREWELLS = 8


class NodeLost(MotewiseError):
    """The receiver does not answer. It goes back to counting by itself."""


class RadioLink(Link):
    """One visit to a node, which stops counting for it. Times are the head's, so a slow host gives up no sooner."""

    def __init__(self, head: link.Link, node_id: int, key: bytes) -> None:
        self.port = f"node {node_id}"
        self._head = head
        self._node_id = node_id
        self._signer = Signer(key, b"")
        self._nonce = b""
        self._request = self._round = 0

    def open(self, wait_s: float) -> None:
        """Call the node, and wait for its receiver."""
        challenge = secrets.token_bytes(receiver.NONCE_BYTES)
        self._nonce = self._await(self._frame(0, 0, challenge), challenge, wait_s)[1]

    def run(self, code: str) -> bytes:
        state, output = self._carry_out(_deflated(code))
        while state == receiver.MORE:
            state, page = self._carry_out(b"")
            output += page
        if state == receiver.FAILED:
            raise MotewiseError(f"{self.port} reported {output.decode(errors='replace')}; try again, or flash it")
        return output

    def close(self) -> None:
        """Restart the node. No answer can come, and one that misses this restarts in half a minute."""
        self._request += 1
        frame = self._frame(0, 1, _deflated("__import__('machine').reset()"))
        for _ in range(_FAREWELLS):
            self._head.relay(wire.MODE_UPDATE, 0, frame)

    def _carry_out(self, message: bytes) -> tuple[int, bytes]:
        self._request += 1
        fragments = [message[at : at + _FRAGMENT_BYTES] for at in range(0, len(message) or 1, _FRAGMENT_BYTES)]
        held = b""
        give_up_s = None
        while True:
            for index, fragment in enumerate(fragments):
                if index not in held:
                    self._relay(self._frame(index, len(fragments), fragment))
            self._round = self._round % 255 + 1
            state, data = self._await(self._frame(receiver.POLL, self._round), self._nonce, _ANSWER_S)
            if state != receiver.INCOMPLETE:
                return state, data
            if data != held:
                held, give_up_s = data, None
            elif give_up_s is None:
                give_up_s = self._head.status().uptime_s + _ANSWER_S
            elif self._head.status().uptime_s > give_up_s:  # short frames get through, and long ones do not
                raise NodeLost(f"{self.port} hears too little of the head")

    def _await(self, poll: bytes, context: bytes, wait_s: float) -> tuple[int, bytes]:
        give_up_s = None
        while True:
            for _ in range(_POLLS_PER_CLOCK_READING):
                for frame in [*[b""] * _LOOKS_PER_POLL, poll]:
                    if answer := self._opened(self._relay(frame), context):
                        return answer
                self._head.clock.sleep(_PAUSE_S)
            now_s = self._head.status().uptime_s
            give_up_s = give_up_s or now_s + wait_s
            if now_s > give_up_s:
                raise NodeLost(f"{self.port} does not answer")

    def _opened(self, frame: bytes, context: bytes) -> tuple[int, bytes] | None:
        if len(frame) < receiver.HEADER_BYTES + wire.TAG_BYTES or not self._signer.authentic(frame, context):
            return None
        kind, _, request, state, round_ = struct.unpack_from(receiver.HEADER, frame)
        is_stale = request != self._request or state == receiver.INCOMPLETE and round_ != self._round
        if kind != wire.KIND_FROM_RECEIVER or is_stale:
            return None
        return state, frame[receiver.HEADER_BYTES : -wire.TAG_BYTES]

    def _frame(self, index: int, count: int, data: bytes = b"") -> bytes:
        header = struct.pack(receiver.HEADER, wire.KIND_TO_RECEIVER, self._node_id, self._request, index, count)
        return self._signer.seal(header + data, self._nonce)

    def _relay(self, frame: bytes) -> bytes:
        return self._head.relay(wire.MODE_UPDATE, self._node_id, frame)


def _deflated(code: str) -> bytes:
    return zlib.compress(code.encode(), 9, wbits=-12)
