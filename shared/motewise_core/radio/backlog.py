"""Carries a node's undelivered records across a restart, for sensors whose every record matters."""

import struct

from motewise_core.radio import wire
from motewise_core.radio.uplink import BACKING_OFF, Uplink
from motewise_core.ticks import ticks_add, ticks_diff

_REFRESH_MS = 30_000  # each may erase a block of flash
_RESTART_MS = 25_000  # from the last refresh to the boot, give or take as much again


class Backlog:
    """Its bytes are whether the head knows the serials, and then the records as they are sent."""

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._outbox = uplink.outbox
        self._was_linked = False
        self._saved = self._saved_ms = 0

    def restore(self, data: bytes, now_ms: int) -> None:
        """Only after a restart with the power on, since a node cannot tell how long a power cut lasted."""
        outbox, at = self._outbox, 1
        while at + wire.RECORD_HEADER_BYTES <= len(data):
            kind, size, serial, age_ms = struct.unpack_from(wire.RECORD_HEADER, data, at)
            at += wire.RECORD_HEADER_BYTES + size
            if not outbox.count:
                outbox.serial = serial
            start = outbox.post(kind, ticks_add(now_ms, -age_ms - _RESTART_MS), size)
            outbox.payloads[start : start + size] = data[at - size : at]
        self._saved, self._saved_ms = outbox.count, ticks_add(now_ms, -_REFRESH_MS)
        if outbox.count and data[0]:
            self._was_linked = True
            self._uplink.kind |= wire.CONTINUES

    def to_save(self, now_ms: int) -> "bytes | None":
        """What flash should hold now, if that has changed. Call it between exchanges with the head."""
        uplink, count = self._uplink, self._outbox.count
        self._was_linked = self._was_linked or uplink.linked
        is_stale = count != self._saved or count > 0 and ticks_diff(now_ms, self._saved_ms) >= _REFRESH_MS
        if not is_stale or not (uplink.phase == BACKING_OFF or self._saved):
            return None
        self._saved, self._saved_ms = count, now_ms
        return bytes((self._was_linked,)) + self._outbox.pack(1 << 16, now_ms)
