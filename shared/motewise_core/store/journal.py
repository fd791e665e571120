"""The head's journal: what happened, on its own uptime, until a host has it.

    segment: block...            block: size varint | entry... | CRC-32 of the entries
    entry:   tag u8 | time | body

Times are zigzag varints, in 10 ms since the entry before. Tags below BEGIN are the application's, with bodies of
SHORT_BODY_BYTES: six bytes an entry in all. Any other body is a varint size and that many bytes. Each
boot and each segment starts with a BEGIN, so a segment stands alone and a torn block costs only itself.
"""

import struct
from binascii import crc32

from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Store(Protocol):
        """Numbered files. A missing one is empty; only `append` may raise."""

        def span(self) -> tuple[int, int]:
            """The lowest and highest number, or (0, 0)."""

        def size(self, segment: int) -> int: ...

        def read(self, segment: int, offset: int, size: int) -> bytes: ...

        def append(self, segment: int, data: bytes) -> None: ...

        def remove(self, segment: int) -> None: ...

        def free_kb(self) -> int: ...


BEGIN = 128  # MAGIC, UPTIME, RUN, then JSON: [site, classes, about]; the first release has no `about`
MARK = 129  # the head has run until now
SWITCH = 130  # node id, value (1 is up); id 0 is the application's own switch
HOST_TIME = 131  # UPTIME, ANCHOR
CHIP_TIME = 132  # UPTIME, the DS3231's seven registers
FIXED_HEALTH = 133  # no longer written: HEALTH without its mask
# 134 and 135 belong to sensors.
STOP = 136  # Ctrl-C: the next boot may be much later, whatever its cause
RECORD = 137  # node id u8, kind u8 (plus UNTRUSTED), the payload as the node sent it
HEALTH = 138  # HEALTH_HEADER, then per board: node id u8, a u16 for each status field in the mask, replies sent u16
UNTRUSTED = 0x80

MAGIC = b"MWJ1"
UPTIME = "<iH"  # seconds, milliseconds
RUN = "<8sIB"  # random id, boot count, power has stayed on since the boot before
ANCHOR = "<IHB"  # Unix second, ms, the host saw the boot before this one end
SHORT_BODY_BYTES = 3
HEALTH_HEADER = "<HI"  # seconds covered, mask of status fields

SYNC_MS = 60_000  # littlefs erases a block for each append, so this sets the wear as well as the loss
SEGMENT_BYTES = 16_320  # four blocks, less littlefs's pointers
RESERVE_KB = 256  # left free, for `flash` and for wear levelling
MAX_SEGMENTS = 256
_MIN_SEGMENTS = 4
_SEGMENT_KB = 16
_OVERHEAD_BYTES = 24  # an entry's tag, time and size, a MARK, and the block's size and CRC
TIME_STEP_MS = 10
_MAX_BUFFERED_BYTES = 400  # keeps allocations small; a minute of 3,900 vehicles an hour


def _varint(value: int) -> bytes:
    coded = b""
    while value > 127:
        coded += bytes((value & 127 | 128,))
        value >>= 7
    return coded + bytes((value,))


class Journal:
    """Call `advance` often. Entries wait in RAM, where `read` sees them too, until the next `sync`.

    `run` is the RUN and JSON of this boot's BEGIN entries.
    """

    def __init__(self, store: "Store", run: bytes, now_ms: int) -> None:
        self.first, self.last = store.span()
        self.uptime_s = 0
        self.failed = self.overflowed = False
        self._store = store
        self._run = run
        self._stored = store.size(self.last)
        self._now_ms = self._second_ms = self._synced_ms = now_ms
        self._switches: dict[int, int] = {}
        self._anchor = b""
        # Nothing is written at boot, so a flat battery's reboot loop cannot overwrite the count.
        self._begin()

    def _begin(self) -> None:
        self._blocks = self._entries = b""
        self._entry_ms = self._now_ms
        self._put(BEGIN, self._now_ms, MAGIC + self._uptime(self._now_ms) + self._run)
        if self._anchor:
            self._put(HOST_TIME, self._now_ms, self._anchor)
        for switch in self._switches.items():
            self._put(SWITCH, self._now_ms, bytes(switch))

    def _uptime(self, time_ms: int) -> bytes:
        seconds, rest_ms = divmod(ticks_diff(time_ms, self._second_ms), 1000)
        return struct.pack(UPTIME, self.uptime_s + seconds, rest_ms)

    def advance(self, now_ms: int) -> bool:
        """True if it is time for the minute's entries and a `sync`."""
        self._now_ms = now_ms
        seconds = ticks_diff(now_ms, self._second_ms) // 1000
        self.uptime_s += seconds
        self._second_ms = ticks_add(self._second_ms, seconds * 1000)
        return ticks_diff(now_ms, self._synced_ms) >= SYNC_MS

    def add(self, tag: int, time_ms: int, body: bytes = b"") -> None:
        buffered = len(self._blocks) + len(self._entries)
        if self._stored + buffered + len(body) + _OVERHEAD_BYTES > SEGMENT_BYTES:
            self.rotate()
        elif buffered > _MAX_BUFFERED_BYTES:
            self.sync()
        self._put(tag, time_ms, body)

    def _put(self, tag: int, time_ms: int, body: bytes) -> None:
        steps = ticks_diff(time_ms, self._entry_ms) // TIME_STEP_MS
        self._entry_ms = ticks_add(self._entry_ms, steps * TIME_STEP_MS)
        size = _varint(len(body)) if tag >= BEGIN else b""
        self._entries += bytes((tag,)) + _varint(2 * steps if steps >= 0 else -2 * steps - 1) + size + body

    def switch(self, key: int, since_ms: int, value: int) -> None:
        if value != self._switches.get(key, 0):
            self.add(SWITCH, since_ms, bytes((key, value)))
            self._switches[key] = value

    def add_time(self, tag: int, time_ms: int, body: bytes) -> None:
        """A HOST_TIME or CHIP_TIME for a moment since boot. Later segments repeat the last HOST_TIME."""
        body = self._uptime(time_ms) + body
        self.add(tag, time_ms, body)
        if tag == HOST_TIME:
            self._anchor = body

    def _seal(self) -> None:
        entries = self._entries
        if entries:
            self._blocks += _varint(len(entries)) + entries + struct.pack("<I", crc32(entries))
            self._entries = b""

    def sync(self) -> None:
        self._synced_ms = self._now_ms
        self._put(MARK, self._now_ms, b"")
        self._seal()
        try:
            self._store.append(self.last, self._blocks)
        except OSError:  # counting goes on, and the lost minute shows as a gap
            self.failed = True
            self._next_segment()
        else:
            self._stored += len(self._blocks)
            self._blocks = b""
            if self._stored + _OVERHEAD_BYTES > SEGMENT_BYTES:
                self._next_segment()

    def rotate(self) -> None:
        """Finish this segment, so that it can be dropped."""
        self.sync()
        if self._stored:
            self._next_segment()

    def _next_segment(self) -> None:
        self.last += 1
        self._stored = 0
        self._begin()
        while self.last - self.first >= MAX_SEGMENTS or (
            self.last - self.first >= _MIN_SEGMENTS and self._store.free_kb() < RESERVE_KB + _SEGMENT_KB
        ):
            self.overflowed = True
            self.drop(self.last)

    def drop(self, before: int) -> None:
        """Delete the oldest segment, if it is finished and its number is below `before`."""
        if self.first < min(before, self.last):
            self._store.remove(self.first)
            self.first += 1

    def read(self, segment: int, offset: int, size: int) -> bytes:
        """Short only at the end of what there is, which is also the end of a block."""
        if segment != self.last:
            return self._store.read(segment, offset, size)
        self._seal()
        data = self._store.read(segment, offset, size) if offset < self._stored else b""
        at = offset + len(data) - self._stored
        return data + self._blocks[at : at + size - len(data)] if at >= 0 else data
