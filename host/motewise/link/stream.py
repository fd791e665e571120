"""Keeps the nodes in record mode, and puts what they send on one unwrapped clock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from motewise.link.protocol import Link, LinkLost
from motewise_core.radio import wire
from motewise_core.ticks import ticks_diff

JOIN_S = wire.SHIFT_MS // 1000 + 40  # a node learns of the mode with its next reply, and may just have gone to sleep
_LISTEN_S = 0.2
_RENEW_MS = 2000


class Stream:
    """`now_ms` runs on the head's clock from `start_ms`."""

    def __init__(self, link: Link, start_ms: int = 0) -> None:
        self.link = link
        self.now_ms = self._renewed_ms = start_ms
        self._ticks_ms = link.status().ticks_ms
        link.set_mode(wire.MODE_RECORD)

    def restart(self) -> None:
        """Make the last poll time 0."""
        self.now_ms = self._renewed_ms = 0

    def poll(self) -> list[tuple[int, object]]:
        """Listen for a moment, and bring `now_ms` and the link's status up to date."""
        items = self.link.live_records(_LISTEN_S)
        ticks_ms = self.link.status().ticks_ms
        self.now_ms += ticks_diff(ticks_ms, self._ticks_ms)
        self._ticks_ms = ticks_ms
        if self.now_ms - self._renewed_ms >= _RENEW_MS:
            self._renewed_ms = self.now_ms
            self.link.set_mode(wire.MODE_RECORD)
        return [(self.now_ms + ticks_diff(item.ticks_ms, ticks_ms), item.value) for item in items]


@contextmanager
def streaming(link: Link, start_ms: int = 0) -> Iterator[Stream]:
    """Afterwards the nodes go back to counting, and the head's time is fresh in case closing the port reboots it."""
    lost = False
    try:
        yield Stream(link, start_ms)
    except LinkLost:
        lost = True
        raise
    finally:
        with suppress(LinkLost):  # then the mode lapses by itself
            if not lost:
                link.set_mode(wire.MODE_COUNT)
                link.set_time()
