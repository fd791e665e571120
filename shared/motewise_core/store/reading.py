"""Reads the journal's blocks and entries, for a host and for a head that publishes.

Places and uptimes pass 2^30, so on a board reading allocates.
"""

import struct
from binascii import crc32

from motewise_core.store import journal, telemetry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Entry = tuple[int, int, int, bytes]  # place (segment and offset), tag, uptime_ms, body

UPTIME_BYTES = 6
RUN_AT = 4 + UPTIME_BYTES  # in a BEGIN, after the magic
RUN_ID_BYTES = 8
_WITNESS_AT = UPTIME_BYTES + 7
NTP_WITNESS = "<IH"  # in place of a host's WITNESS: 0, and the most by which the time may be out, in ms
_USUAL_BYTES = 512
_LONGEST_BLOCK_BYTES = 4096


def read_uptime_ms(body: bytes, at: int = 0) -> int:
    seconds, rest_ms = struct.unpack_from(journal.UPTIME, body, at)
    return 1000 * seconds + rest_ms


def read_run_id(begin: bytes) -> bytes:
    return begin[RUN_AT : RUN_AT + RUN_ID_BYTES]


def read_time(body: bytes) -> "tuple[int, int, bool, int | None, int | None]":
    """Of a HOST_TIME: uptime_ms, utc_ms, whether the host saw the boot, any witness, and NTP's error_ms if from NTP."""
    seconds, rest_ms, saw_boot = struct.unpack_from(journal.ANCHOR, body, UPTIME_BYTES)
    witness = error_ms = None
    if len(body) >= _WITNESS_AT + struct.calcsize(NTP_WITNESS):
        witness, error_ms = struct.unpack_from(NTP_WITNESS, body, _WITNESS_AT)
    elif len(body) > _WITNESS_AT:
        (witness,) = struct.unpack_from(journal.WITNESS, body, _WITNESS_AT)
    return read_uptime_ms(body), 1000 * seconds + rest_ms, bool(saw_boot), witness, error_ms


def read_varint(data: bytes, at: int) -> "tuple[int, int]":
    """Its value and its end. One that is cut off or too long reads as 0, and ends with the data."""
    value = 0
    for count, byte in enumerate(data[at : at + 5]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    return 0, len(data)


def _block(data: bytes, at: int) -> "tuple[int, int] | None":
    """Where the entries of a whole block start and end."""
    size, start = read_varint(data, at)
    end = start + size
    whole = size and end + 4 <= len(data) and data[end : end + 4] == struct.pack("<I", crc32(data[start:end]))
    return (start, end) if whole else None


def whole_blocks(source: journal.Journal, segment: int, offset: int) -> bytes:
    """The next few blocks, or one byte of damage, or nothing at the end."""
    end = 0
    for size in _USUAL_BYTES, _LONGEST_BLOCK_BYTES:
        data = source.read(segment, offset, size)
        while span := _block(data, end):
            end = span[1] + 4
        if end or len(data) < size:
            break
    return data[: end or 1]


class SegmentReader:
    """Takes one segment piece by piece. After a torn or damaged block it goes on at the next boot's first."""

    def __init__(self, segment: int) -> None:
        self.segment = segment
        self.offset = 0
        self.damaged = False  # the last piece ended in bytes that could not be read
        self._uptime_ms: int | None = None

    def feed(self, data: bytes) -> "Iterator[Entry]":
        """`data` must not end inside a sound block."""
        at = 0
        while at < len(data):
            span = _block(data, at)
            if span and (self._uptime_ms is not None or data[span[0]] == journal.BEGIN):
                self.damaged = False
                yield from self._entries(data, span[0], span[1])
                at = span[1] + 4
            else:
                self.damaged = True
                self._uptime_ms = None
                at += 1
        self.offset += len(data)

    def _entries(self, data: bytes, at: int, end: int) -> "Iterator[Entry]":
        while at < end:
            place, tag = (self.segment << telemetry.OFFSET_BITS) + self.offset + at, data[at]
            zigzag, at = read_varint(data, at + 1)
            size, at = read_varint(data, at) if tag >= journal.BEGIN else (journal.SHORT_BODY_BYTES, at)
            body = data[at : at + size]
            at += size
            if tag == journal.BEGIN:
                if not body.startswith(journal.MAGIC):
                    raise ValueError("another journal format")
                self._uptime_ms = read_uptime_ms(body, len(journal.MAGIC))
            assert self._uptime_ms is not None
            self._uptime_ms += journal.TIME_STEP_MS * ((zigzag >> 1) ^ -(zigzag & 1))
            yield place, tag, self._uptime_ms, body
