"""The serial lines between head and host, in both directions. docs/formats.md describes them.

    "#" | base64 of (kind u8 | boot, 4 bytes | counter u32 | payload | CRC-32) | LF

No line holds a Ctrl-C, and to a REPL each is a comment. A command counts only if it names this boot
of the head and has a higher counter than the last; its answer has the same counter.
"""

import struct
from binascii import a2b_base64, b2a_base64, crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# Commands. The answer's kind is the command's plus ANSWER.
GET_STATUS = 1  # changes nothing, so any boot and counter will do -> STATUS, FIELD_COUNT, then a PEER per node
DESCRIBE = 2  # -> JSON lines: site, policy, classes, signal, model identity, zone_cm, then each node's place
READ = 3  # PLACE -> journal bytes, then MORE, CAUGHT_UP or FINISHED
DROP = 4  # PLACE: delete the oldest segment, if it is before this one -> the oldest one's number as a PLACE
SEAL = 5  # bring the journal up to date in flash, and start a new segment
SET_TIME = 6  # TIME -> what the DS3231 read before, if it was running
SET_MODE = 7  # a wire.MODE_ byte; lasts LEASE_MS
RELAY = 16  # a wire.MODE_ byte as above, the id of the node to update or 0, a frame or none -> that node's last frame
ANSWER = 0x40
LIVE = 0x80  # unsolicited, in record mode; the counter rises: (ITEM | payload)...

# ticks, uptime_s, oldest and newest segment, last command and LIVE counters, refused frames, battery_mv, flags
STATUS = "<7I2H"
FIELD_COUNT = "<BB"  # 0, which is no node's id, and status.COUNT; the first release sends none
PEER = "<BBbi"  # node id, condition, rssi_dbm, seconds since its status (-1 never); then status.LAYOUT
PLACE = "<II"  # segment, offset
PLACE_BYTES = 8
OFFSET_BITS = 20
MAX_OFFSET = (1 << OFFSET_BITS) - 1
TIME = "<I7s7s"  # ticks, the journal.ANCHOR that was true at those ticks, the DS3231's registers; then journal.WITNESS
TIME_BYTES = 18
ITEM = "<BBIB"  # record kind, node id, ticks, payload bytes

CAUGHT_UP = 0
MORE = 1
FINISHED = 2

FLAG_DS3231 = 1  # one answered when the time was last set
FLAG_FLASH_FAILED = 2
FLAG_JOURNAL_FULL = 4  # old segments went before any host took them
FLAG_RADIO_DEAF = 8
FLAG_RESUMING = 16  # after a boot, while it waits for the nodes' recent records
FLAG_NO_NETWORK = 0x100  # this and the next five are from a head on Wi-Fi
FLAG_NETWORK_CHANNEL = 0x200  # the access point is on one that nodes may not use
FLAG_NO_TIME = 0x400
FLAG_NO_BROKER = 0x800
FLAG_BROKER_UNTRUSTED = 0x1000
FLAG_BROKER_REFUSED = 0x2000
ON_WIFI = 0x4000  # among the flags: it was flashed with [wifi]
FLAG_OTHER_MODEL = 0x8000  # added to a node's own flags

LEASE_MS = 120_000
_PIECE_BYTES = 120
_HEADER = "<B4sI"
_HEADER_BYTES = 9
OVERHEAD_BYTES = _HEADER_BYTES + 4  # with the CRC


def pieces(kind: int, boot: bytes, counter: int, parts: "Iterable[bytes]") -> "Iterator[bytes]":
    """A line in pieces, as its payload comes: the head's heap has no free block large enough for a whole one."""
    rest = struct.pack(_HEADER, kind, boot, counter)
    checksum = crc32(rest)
    start = b"#"
    for part in parts:
        checksum = crc32(part, checksum)
        rest += part
        if len(rest) >= _PIECE_BYTES:
            whole = len(rest) // 3 * 3  # base64 pads anything but groups of three
            yield start + b2a_base64(rest[:whole])[:-1]
            start, rest = b"", rest[whole:]
    yield start + b2a_base64(rest + struct.pack("<I", checksum))


def encode(kind: int, boot: bytes, counter: int, payload: bytes = b"") -> bytes:
    return b"".join(pieces(kind, boot, counter, (payload,)))


def decode(line: bytes) -> "tuple[int, bytes, int, bytes] | None":
    """Kind, boot, counter and payload, or None. Noise before the last "#" is ignored."""
    try:
        message = a2b_base64(line[line.rindex(b"#") + 1 :])
    except Exception:  # a ValueError, except from micropython-lib's binascii
        return None
    if len(message) < OVERHEAD_BYTES or message[-4:] != struct.pack("<I", crc32(message[:-4])):
        return None
    kind, boot, counter = struct.unpack_from(_HEADER, message)
    return kind, boot, counter, message[_HEADER_BYTES:-4]
