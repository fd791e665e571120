"""The head's journal: what happened, on its own uptime, until a host has it.

    segment: block...            block: size varint | entry... | CRC-32 of the entries
    entry:   tag u8 | time | body

Times are zigzag varints, in 10 ms since the entry before. Tags below BEGIN are the application's, with bodies of
SHORT_BODY_BYTES: six bytes an entry in all. Any other body is a varint size and that many bytes. Each
boot and each segment starts with a BEGIN, so a segment stands alone and a torn block costs only itself.

Blocks are appended once a minute. In between, one small file, the tail, is rewritten with all that is still in RAM:

    tail: TAIL_HEADER | blocks to be appended | a block of provisional entries | the application's state | CRC-32

The next boot appends whatever of the tail its segment lacks.
"""

import struct
from binascii import crc32

from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Store(Protocol):
        """Numbered files. A missing one is empty; only `append` and `write_tail` may raise."""

        def span(self, above: int = -1) -> tuple[int, int]:
            """The lowest and highest number above that, or (0, 0)."""

        def size(self, segment: int) -> int: ...

        def read(self, segment: int, offset: int, size: int) -> bytes: ...

        def append(self, segment: int, data: bytes) -> None: ...

        def remove(self, segment: int) -> None: ...

        def free_kb(self) -> int: ...

        def read_tail(self) -> bytes: ...

        def write_tail(self, data: bytes) -> None: ...


BEGIN = 128  # MAGIC, UPTIME, RUN, then JSON: [site, classes, about]; the first release has no `about`
MARK = 129  # all that happened until then is in the journal; in the first release, all that the head had decided
SWITCH = 130  # node id, value (1 is up); id 0 is the application's own switch
HOST_TIME = 131  # UPTIME, ANCHOR, then WITNESS except from the first release
CHIP_TIME = 132  # UPTIME, the DS3231's seven registers
FIXED_HEALTH = 133  # no longer written: HEALTH without its mask
# 134 and 135 belong to sensors.
STOP = 136  # Ctrl-C: the next boot may be much later, whatever its cause
RECORD = 137  # node id u8, kind u8 (plus UNTRUSTED), the payload as the node sent it
HEALTH = 138  # HEALTH_HEADER, then per board: node id u8, a u16 for each status field in the mask, replies sent u16
LAYOUT = 139  # ZONE, then a PLACE for each node; the first release wrote none
SINCE = 140  # the period up to the next MARK starts then; with a MOMENT if that is also a moment of an earlier run
UNTRUSTED = 0x80

MAGIC = b"MWJ1"
UPTIME = "<iH"  # seconds, milliseconds
RUN = "<8sIB"  # random id, boot count, power has stayed on since the boot before
ANCHOR = "<IHB"  # Unix second, ms, the host saw the boot before this one end
WITNESS = "<I"  # the Unix second at which the host's monotonic clock started: the same until its clock is set
ZONE = "<ii"  # cm
PLACE = "<Bii"  # node id, x and y in cm
MOMENT_BYTES = 14  # a run's id, and UPTIME
TAIL_HEADER = "<IHHH"  # segment, its size before the blocks, their size, the size of the provisional block
_TAIL_HEADER_BYTES = 10
SHORT_BODY_BYTES = 3
HEALTH_HEADER = "<HI"  # seconds covered, mask of status fields

SYNC_MS = 60_000  # each append costs a block's framing and a MARK, so this sets the capacity
SEGMENT_BYTES = 16_320  # four blocks, less littlefs's pointers
RESERVE_KB = 256  # left free, for `flash` and for wear levelling
MAX_SEGMENTS = 256
_MIN_SEGMENTS = 3
_SEGMENT_KB = 16
_OVERHEAD_BYTES = 24  # an entry's tag, time and size, a MARK, and the block's size and CRC
TIME_STEP_MS = 10
_MAX_BUFFERED_BYTES = 400  # keeps allocations small; a minute of 3,900 vehicles an hour


def varint(value: int) -> bytes:
    coded = b""
    while value > 127:
        coded += bytes((value & 127 | 128,))
        value >>= 7
    return coded + bytes((value,))


def _entry(tag: int, steps: int, body: bytes) -> bytes:
    size = varint(len(body)) if tag >= BEGIN else b""
    return bytes((tag,)) + varint(2 * steps if steps >= 0 else -2 * steps - 1) + size + body


def _block(entries: bytes) -> bytes:
    return entries and varint(len(entries)) + entries + struct.pack("<I", crc32(entries))


class Journal:
    """Call `advance` often, and `save` every few seconds.

    `run` is the RUN and JSON of this boot's BEGIN entries, and `layout` the body of its LAYOUT.
    An application that decides things late keeps the four attributes from `settled_ms` on up to date.
    """

    def __init__(self, store: "Store", run: bytes, layout: bytes, now_ms: int) -> None:
        self.uptime_s = 0
        self.failed = False
        self.saved_ms = now_ms
        self.settled_ms = -1  # no entry from before this is still to come; -1 for the present
        self.horizon_ms = -1  # the same, counting the provisional entries
        self.provisional: list[tuple[int, int, bytes]] = []  # tag, time and body; they count only if this run ends
        self.state = b""  # for the next boot, which finds it here
        self._store = store
        self._recover_tail()
        self.first, self.last = store.span()
        self._second = store.span(self.first)[0]  # none lies between the first and this
        self.overflowed = self._second > self.first + 1
        self._run = run
        self.layout = layout
        self._stored = store.size(self.last)
        self._now_ms = self._second_ms = self._synced_ms = self._marked_ms = now_ms
        self._switches: dict[int, int] = {}
        self._anchor = b""
        self._is_watched = False
        # A boot writes nothing of its own, so a flat battery's reboot loop cannot overwrite the count.
        self._begin()

    def _recover_tail(self) -> None:
        tail = self._store.read_tail()
        if len(tail) < _TAIL_HEADER_BYTES or tail[-4:] != struct.pack("<I", crc32(tail[:-4])):
            return
        segment, stored, blocks_bytes, provisional_bytes = struct.unpack_from(TAIL_HEADER, tail)
        end = _TAIL_HEADER_BYTES + blocks_bytes + provisional_bytes
        self.state = tail[end:-4]
        appended = self._store.size(segment) - stored
        if appended in (0, blocks_bytes):
            try:
                self._store.append(segment, tail[_TAIL_HEADER_BYTES + appended : end])
            except OSError:
                self.failed = True

    def _begin(self) -> None:
        self._blocks = self._entries = b""
        self._entry_ms = self._now_ms
        self._put(BEGIN, self._now_ms, MAGIC + self._uptime(self._now_ms) + self._run)
        self._put(LAYOUT, self._now_ms, self.layout)
        if self._anchor:
            self._put(HOST_TIME, self._now_ms, self._anchor)
        self._put(SINCE, self._marked_ms, b"")
        for switch in self._switches.items():
            self._put(SWITCH, self._marked_ms, bytes(switch))

    def _uptime(self, time_ms: int) -> bytes:
        seconds, rest_ms = divmod(ticks_diff(time_ms, self._second_ms), 1000)
        return struct.pack(UPTIME, self.uptime_s + seconds, rest_ms)

    def moment(self, time_ms: int) -> bytes:
        """What a later run's SINCE needs to name this time."""
        return self._run[:8] + self._uptime(time_ms)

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
        self._entries += _entry(tag, steps, body)

    def switch(self, key: int, since_ms: int, value: int) -> None:
        if value != self._switches.get(key, 0):
            self.add(SWITCH, since_ms, bytes((key, value)))
            self._switches[key] = value

    def start_from(self, since_ms: int, moment: bytes) -> None:
        """This run's coverage starts then. `moment` is the same time in an earlier run, or empty."""
        self.add(SINCE, since_ms, moment)
        self.settled_ms = self.horizon_ms = self._marked_ms = since_ms

    def add_time(self, tag: int, time_ms: int, body: bytes) -> None:
        """A HOST_TIME or CHIP_TIME for a moment since boot. Later segments repeat the last HOST_TIME."""
        body = self._uptime(time_ms) + body
        self.add(tag, time_ms, body)
        if tag == HOST_TIME:
            self._anchor = body

    def save(self, seal: bool = False) -> None:
        """Make everything durable. A host that is reading gets it as a block, which costs five bytes more."""
        if seal or self._is_watched:
            self._blocks += _block(self._entries)
            self._entries = b""
        self._is_watched = False
        self.saved_ms = self._now_ms
        entries, entry_ms = self._entries, self._entry_ms
        mark = MARK, self._now_ms if self.horizon_ms < 0 else self.horizon_ms, b""
        for tag, time_ms, body in self.provisional + [mark]:
            steps = ticks_diff(time_ms, entry_ms) // TIME_STEP_MS
            entry_ms = ticks_add(entry_ms, steps * TIME_STEP_MS)
            entries += _entry(tag, steps, body)
        entries = _block(entries)
        header = struct.pack(TAIL_HEADER, self.last, self._stored, len(self._blocks), len(entries))
        # Joined once, since a fragmented heap may have room for only one copy.
        parts, crc = [header, self._blocks, entries, self.state], 0
        for part in parts:
            crc = crc32(part, crc)
        parts.append(struct.pack("<I", crc))
        try:
            self._store.write_tail(b"".join(parts))
        except OSError:
            self.failed = True

    def sync(self) -> None:
        """The tail goes first, so that a power cut at any point finds one that matches the segment."""
        self._synced_ms = self._now_ms
        mark_ms = self._now_ms if self.settled_ms < 0 else self.settled_ms
        if ticks_diff(mark_ms, self._marked_ms) > 0:
            self._marked_ms = mark_ms
        self._put(MARK, self._marked_ms, b"")
        self.save(True)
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
        """A full journal keeps its first segment, so that the loss is a gap inside the count, with both its ends."""
        self.last += 1
        self._stored = 0
        self._begin()
        self._second = max(self._second, self.first + 1)
        while self.last - self._second >= MAX_SEGMENTS or (
            self.last - self._second >= _MIN_SEGMENTS and self._store.free_kb() < RESERVE_KB + _SEGMENT_KB
        ):
            self.overflowed = True
            self._store.remove(self._second)
            self._second += 1
        self.save()

    def after(self, segment: int) -> int:
        """The next segment that is still kept."""
        return self.first if segment < self.first else max(segment + 1, self._second)

    def drop(self, before: int) -> None:
        """Delete the oldest segment, if it is finished and its number is below `before`."""
        if self.first < min(before, self.last):
            self._store.remove(self.first)
            self.first = max(self.first + 1, self._second)

    def read(self, segment: int, offset: int, size: int) -> bytes:
        """Short only at the end of what is durable, which is also the end of a block."""
        if segment != self.last:
            return self._store.read(segment, offset, size)
        self._is_watched = True
        data = self._store.read(segment, offset, size) if offset < self._stored else b""
        at = offset + len(data) - self._stored
        return data + self._blocks[at : at + size - len(data)] if at >= 0 else data
