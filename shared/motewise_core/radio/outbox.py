"""A node's records, kept until the head has them."""

import struct
from array import array

from motewise_core.radio import wire
from motewise_core.ticks import ticks_add, ticks_diff

_BATCH = 3  # records that are worth a packet even if none is urgent
_MAX_FUTURE_MS = 1000  # a record dated further ahead is so old that the ticks have wrapped


class Outbox:
    """A ring of records. Posting allocates nothing; when it is full, the oldest goes and `dropped` is set.

    Delivered records stay in their slots until those are needed, so that `rewind` can send them again.
    """

    def __init__(self, slots: int, slot_bytes: int) -> None:
        self.payloads = bytearray(slots * slot_bytes)
        self.count = 0  # undelivered
        self.serial = 0  # of the first of those
        self.dropped = False
        self.whole_since_ms = -1  # no later record has been overwritten
        self._slots = slots
        self._slot_bytes = slot_bytes
        self._kinds = bytearray(slots)
        self._sizes = bytearray(slots)
        self._times_ms = array("i", bytes(4 * slots))
        self._first = 0
        self._urgent = 0  # how many records, from the first, reach to the last urgent one
        self._packed = 0
        self._retained = 0  # delivered, and still in the slots before the first

    def post(self, kind: int, time_ms: int, size: int, urgent: bool = True) -> int:
        """Add a record; return where in `payloads` to write its `size` bytes."""
        if self.count == self._slots:
            self._remove(1)
            self.dropped = True
        slot = (self._first + self.count) % self._slots
        if self.count + self._retained == self._slots:
            self._retained -= 1
            if ticks_diff(self._times_ms[slot], self.whole_since_ms) > 0:
                self.whole_since_ms = self._times_ms[slot]
        self._kinds[slot] = kind
        self._sizes[slot] = size
        self._times_ms[slot] = time_ms
        self.count += 1
        if urgent:
            self._urgent = self.count
        return slot * self._slot_bytes

    def due(self) -> bool:
        return self._urgent > 0 or self.count >= _BATCH

    def pack(self, max_bytes: int, now_ms: int) -> bytes:
        """The oldest records that fit, each stamped with its age now."""
        while self.count and self._is_older(self._first, wire.MAX_AGE_MS, now_ms):
            self._remove(1)
            self.dropped = True
        packed = b""
        self._packed = 0
        while self._packed < self.count:
            slot = (self._first + self._packed) % self._slots
            size = self._sizes[slot]
            if len(packed) + wire.RECORD_HEADER_BYTES + size > max_bytes:
                break
            age_ms = max(0, ticks_diff(now_ms, self._times_ms[slot]))
            serial = (self.serial + self._packed) & 0xFFFF
            start = slot * self._slot_bytes
            packed += struct.pack(wire.RECORD_HEADER, self._kinds[slot], size, serial, age_ms)
            packed += self.payloads[start : start + size]
            self._packed += 1
        return packed

    def delivered(self) -> None:
        """The head has the records of the last `pack`."""
        self._remove(self._packed)

    def expire(self, now_ms: int) -> None:
        """Forget the delivered records that are too old to be sent again. Call it at least once a day."""
        while self._retained and self._is_older((self._first - self._retained) % self._slots, wire.RETAIN_MS, now_ms):
            self._retained -= 1
        if ticks_diff(now_ms, self.whole_since_ms) > wire.RETAIN_MS:
            self.whole_since_ms = ticks_add(now_ms, -wire.RETAIN_MS)

    def rewind(self) -> None:
        """Send the retained records again."""
        self._remove(-self._retained)
        self._urgent = self.count

    def _is_older(self, slot: int, age_ms: int, now_ms: int) -> bool:
        return not 0 <= ticks_diff(now_ms, self._times_ms[slot]) + _MAX_FUTURE_MS < age_ms

    def _remove(self, records: int) -> None:
        self._first = (self._first + records) % self._slots
        self.serial = (self.serial + records) & 0xFFFF
        self.count -= records
        self._retained += records
        self._urgent = max(0, self._urgent - records)
        self._packed = max(0, self._packed - records)
