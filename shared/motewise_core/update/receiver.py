"""Takes requests from a host over a radio that loses frames, and carries out each once, whole and in order.

    frame: HEADER | data | tag

Request 0 opens the visit: its data is a challenge, which the tag of the answer covers, and that answer holds this
visit's nonce. Every other tag covers the nonce, so no frame is good for another visit.
"""

import struct

from motewise_core.radio import wire
from motewise_core.radio.session import Signer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HEADER = "<BBHBB"  # kind, node id, request; then a fragment's index and their number, or a POLL or state and a round
HEADER_BYTES = 6
NONCE_BYTES = 8
POLL = 255  # asks for the state of a request

# The state in an answer, and its data.
INCOMPLETE = 0  # the indices of the fragments that have come
DONE = 1  # the output, or the rest of it
MORE = 2  # a page of the output; an empty request gets the next
FAILED = 3  # the error

_PAGE_BYTES = wire.MAX_PACKET_BYTES - HEADER_BYTES - wire.TAG_BYTES


class Receiver:
    """`key` is this node's own update key. `nonce` must be new at every visit."""

    def __init__(self, node_id: int, key: bytes, nonce: bytes, execute: "Callable[[bytes], bytes]") -> None:
        self.done = 0  # requests
        self._node_id = node_id
        self._signer = Signer(key, b"")
        self._nonce = nonce
        self._execute = execute
        self._fragments: dict[int, bytes] = {}
        self._output = b""
        self._state = DONE

    def receive(self, frame: bytes) -> bytes:
        """The frame to answer with, or nothing."""
        if len(frame) < HEADER_BYTES + wire.TAG_BYTES:
            return b""
        kind, node_id, request, index, count = struct.unpack_from(HEADER, frame)
        if kind != wire.KIND_TO_RECEIVER or node_id != self._node_id or not 0 <= request - self.done <= 1:
            return b""
        if not self._signer.authentic(frame, self._nonce if request else b""):
            return b""
        data = frame[HEADER_BYTES : -wire.TAG_BYTES]
        if not request:
            return self._answer(0, DONE, 0, self._nonce, data)
        if index != POLL:
            if request == self.done:
                return b""
            self._fragments[index] = data
            if len(self._fragments) < count:
                return b""
            self._carry_out(count)
        if request == self.done:
            return self._answer(request, self._state, count, self._output[:_PAGE_BYTES], self._nonce)
        return self._answer(request, INCOMPLETE, count, bytes(sorted(self._fragments)), self._nonce)

    def _carry_out(self, count: int) -> None:
        message = b"".join([self._fragments.pop(index) for index in range(count)])
        self.done += 1
        try:
            self._output = self._execute(message) if message else self._output[_PAGE_BYTES:]
            self._state = MORE if len(self._output) > _PAGE_BYTES else DONE
        except Exception as error:
            self._output, self._state = repr(error).encode(), FAILED

    def _answer(self, request: int, state: int, round_: int, data: bytes, context: bytes) -> bytes:
        header = struct.pack(HEADER, wire.KIND_FROM_RECEIVER, self._node_id, request, state, round_)
        return self._signer.seal(header + data, context)
