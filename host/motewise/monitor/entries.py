"""Reads the head's journal, whose layout is in motewise_core/store/journal.py."""

import struct
from binascii import crc32
from collections.abc import Iterator
from typing import NamedTuple

from motewise_core.store import journal, telemetry

UPTIME_BYTES = struct.calcsize(journal.UPTIME)
_FIXED_HEALTH_MASK = 0b11101011  # the status fields that the first release journaled


class JournalEntry(NamedTuple):
    place: int  # segment and offset: with the run's id, they identify it
    tag: int
    uptime_ms: int
    body: bytes


def read_uptime_ms(body: bytes, at: int = 0) -> int:
    seconds, rest_ms = struct.unpack_from(journal.UPTIME, body, at)
    return 1000 * seconds + rest_ms


class SegmentReader:
    """Takes one segment piece by piece. After a torn or damaged block it goes on at the next boot's first."""

    def __init__(self, segment: int) -> None:
        self.segment = segment
        self.offset = 0
        self.damaged = False  # the last piece ended in bytes that could not be read
        self._uptime_ms: int | None = None

    def feed(self, data: bytes) -> Iterator[JournalEntry]:
        """`data` must run to the end of what the head has."""
        at = 0
        while at < len(data):
            span = _block(data, at)
            if span and (self._uptime_ms is not None or data[span[0]] == journal.BEGIN):
                self.damaged = False
                yield from self._entries(data, *span)
                at = span[1] + 4
            else:
                self.damaged = True
                self._uptime_ms = None
                at += 1
        self.offset += len(data)

    def _entries(self, data: bytes, at: int, end: int) -> Iterator[JournalEntry]:
        while at < end:
            place, tag = (self.segment << telemetry.OFFSET_BITS) + self.offset + at, data[at]
            zigzag, at = _varint(data, at + 1)
            size, at = _varint(data, at) if tag >= journal.BEGIN else (journal.SHORT_BODY_BYTES, at)
            body = data[at : at + size]
            at += size
            if tag == journal.FIXED_HEALTH:
                seconds = int.from_bytes(body[:2], "little")
                tag, body = journal.HEALTH, struct.pack(journal.HEALTH_HEADER, seconds, _FIXED_HEALTH_MASK) + body[2:]
            elif tag == journal.BEGIN:
                if not body.startswith(journal.MAGIC):
                    raise ValueError("another journal format")
                self._uptime_ms = read_uptime_ms(body, len(journal.MAGIC))
            assert self._uptime_ms is not None
            self._uptime_ms += journal.TIME_STEP_MS * ((zigzag >> 1) ^ -(zigzag & 1))
            yield JournalEntry(place, tag, self._uptime_ms, body)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 5]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    return 0, len(data)


def _block(data: bytes, at: int) -> tuple[int, int] | None:
    """Where the entries of a whole block start and end."""
    size, start = _varint(data, at)
    end = start + size
    whole = size and end + 4 <= len(data) and data[end : end + 4] == struct.pack("<I", crc32(data[start:end]))
    return (start, end) if whole else None
