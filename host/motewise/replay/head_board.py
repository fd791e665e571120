"""The head's board in a replay: its clock, when its radio is on, when it sleeps, and the accounts of both."""

import math
from typing import TYPE_CHECKING

from motewise.boards.energy import Usage, head_work_ms, reply_ms
from motewise.replay.results import Replay
from motewise_core.ticks import TICKS_MASK

if TYPE_CHECKING:
    from motewise.replay.in_process import HostHead
    from motewise.replay.processes import ProcessHead


class HeadBoard:
    """Times are the recording's. `sleep_stretch` is true time per unit of the board's ticks, while it is asleep."""

    def __init__(self, head: "HostHead | ProcessHead", result: Replay, sleep_stretch: float) -> None:
        self.sleep_until_ms = math.inf if result.site.head.node is None else 0  # or as long as its node naps
        self.due_ms = 0
        self._head = head
        self._result = result
        self._has_radio = not result.site.is_one_box
        self._stretch = sleep_stretch
        self._ahead_ms = 0.0  # its ticks
        self._listening_since_ms: int | None = None
        self._wakes_ms = self._busy_until_ms = self._sightings = 0
        self._usage = Usage()
        self._switch_radio(0, self._has_radio)

    def time_ms(self, now_ms: int) -> int:
        return self._head.clock.at((now_ms + round(self._ahead_ms)) & TICKS_MASK)

    def take(self, packet: bytes, now_ms: int, by_radio: bool = True) -> list[bytes] | None:
        """The replies, or None if its radio is off."""
        if by_radio and self._listening_since_ms is None:
            return None
        replies = self._step(packet, now_ms)
        if self._result.methods.windows:
            self._usage.listening_ms += by_radio * len(replies) * reply_ms(True)  # each may hold the window open
            self.due_ms = min(self.due_ms, now_ms + 1)
        return replies

    def nap(self, now_ms: int, until_ms: int) -> None:
        """Its node has stopped listening."""
        self.sleep_until_ms = until_ms
        if self._result.methods.windows:
            self.due_ms = min(self.due_ms, now_ms + 1)

    def turn(self, now_ms: int) -> list[bytes]:
        """Tick, and then wait or sleep until `due_ms`."""
        replies = self._step(b"", now_ms)
        head, time_ms = self._head, self.time_ms(now_ms)
        self.due_ms = now_ms + head.wait_ms(time_ms)
        rest_ms = head.rest_ms(time_ms)
        if rest_ms and now_ms < self._busy_until_ms:
            self.due_ms = min(self.due_ms, self._busy_until_ms)
        elif rest_ms and self.sleep_until_ms - now_ms > 1:
            ticks_ms = int(min(head.clock.ticks_for(rest_ms), (self.sleep_until_ms - now_ms) / self._stretch))
            head.slept(ticks_ms)
            self._ahead_ms -= ticks_ms * (self._stretch - 1)
            self.due_ms = self._wakes_ms = now_ms + max(round(ticks_ms * self._stretch), 1)
            self._usage.asleep_ms += self.due_ms - now_ms
        return replies

    def _tell_time(self, now_ms: int) -> int:
        time_ms = self.time_ms(now_ms)
        self._result.head_time = time_ms, now_ms
        return time_ms

    def _step(self, packet: bytes, now_ms: int) -> list[bytes]:
        replies = self._head.step(packet, self._tell_time(now_ms))
        self._switch_radio(now_ms, self._head.listens and self._has_radio)
        return replies

    def _switch_radio(self, now_ms: int, listens: bool) -> None:
        usage, since_ms = self._usage, self._listening_since_ms
        if listens and since_ms is None:
            self._listening_since_ms = now_ms
            usage.sends += self._result.methods.windows
        elif since_ms is not None and not listens:
            self._listening_since_ms = None
            usage.listening_ms += now_ms - since_ms
            sightings = sum(len(node.sightings_ms) for node in self._result.nodes)
            self._busy_until_ms = now_ms + round(head_work_ms(1, sightings - self._sightings))
            self._sightings = sightings

    def usage(self, end_ms: int) -> Usage:
        since_ms, usage = self._listening_since_ms, self._usage
        asleep_ms = usage.asleep_ms - max(0, self._wakes_ms - end_ms)
        listening_ms = usage.listening_ms + (0 if since_ms is None else end_ms - since_ms)
        return Usage(end_ms, asleep_ms, min(listening_ms, end_ms - asleep_ms), usage.sends)

    def flush(self, now_ms: int) -> None:
        self._head.flush(self._tell_time(now_ms))
