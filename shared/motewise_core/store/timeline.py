"""Turns changes of the nodes' conditions, some of them back-dated, into stretches of coverage."""

from motewise_core.store import journal, telemetry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from motewise_core.store.reading import Entry

    Stretch = tuple[int, int, tuple[int, ...], Any]  # start, end, nodes up, and UNRELIABLE's value or False

UNRELIABLE = 0  # in place of a node's id


class Timeline:
    """Which nodes were up when, and when and why the count was unreliable. Times only need to share a clock."""

    def __init__(self) -> None:
        self._changes: dict[int, list[tuple[int, Any]]] = {}

    def switch(self, key: int, since_ms: int, on: "Any") -> None:
        """A node, or UNRELIABLE, has been on (for that cause) or off since then, which overrides later changes."""
        changes = self._changes.setdefault(key, [])
        while changes and changes[-1][0] >= since_ms:
            changes.pop()
        changes.append((since_ms, on))

    def clear(self, since_ms: int) -> None:
        for key in self._changes:
            self.switch(key, since_ms, False)

    def stretches(self, start_ms: int, end_ms: int) -> "Iterator[Stretch]":
        """Each piece of a period. Call it in order of time."""
        while start_ms < end_ms:
            nodes_up, unreliable, until_ms = [], False, end_ms
            for key in sorted(self._changes):
                changes = self._changes[key]
                while len(changes) > 1 and changes[1][0] <= start_ms:
                    changes.pop(0)
                begun = int(changes[0][0] <= start_ms)
                if begun and changes[0][1]:
                    if key == UNRELIABLE:
                        unreliable = changes[0][1]
                    else:
                        nodes_up.append(key)
                if len(changes) > begun:
                    until_ms = min(until_ms, changes[begun][0])
            yield start_ms, until_ms, tuple(nodes_up), unreliable
            start_ms = until_ms


class RunCoverage:
    """What one run's journal entries say was observed, on its uptime. Causes are the values of its SWITCH entries."""

    def __init__(self, begin_ms: int) -> None:
        self.marked_ms = begin_ms  # it has been read this far
        self.periods: list[tuple[int, int, int]] = []  # between marks, and not yet given out: start, end, segment
        self.late_marks: list[tuple[int, int, int]] = []  # start, end and cause, for time that has been given out
        self._timeline = Timeline()

    def take(self, entry: "Entry") -> None:
        place, tag, uptime_ms, body = entry
        if tag == journal.BEGIN:
            self.marked_ms = uptime_ms
            self._timeline.clear(uptime_ms)
        elif tag == journal.SINCE:
            self.marked_ms = uptime_ms
            # Rounding may put it just before the last MARK. Only this segment's coverage may have a serial from here.
            self.periods = [(start_ms, min(end_ms, uptime_ms), at) for start_ms, end_ms, at in self.periods]
        elif tag == journal.MARK and uptime_ms > self.marked_ms:
            self.periods.append((self.marked_ms, uptime_ms, place >> telemetry.OFFSET_BITS))
            self.marked_ms = uptime_ms
        elif tag == journal.SWITCH:
            key, value = body
            self._timeline.switch(key, uptime_ms, value)
            pending_ms = self.periods[0][0] if self.periods else self.marked_ms
            if key == UNRELIABLE and value > 1 and uptime_ms < pending_ms:
                self.late_marks.append((uptime_ms, pending_ms, value))

    def stretches(self, settled_ms: "float | None", last_ms: int) -> "Iterator[Stretch]":
        """Give out the periods that end by `settled_ms`, or all, as far as `last_ms`."""
        while self.periods and (settled_ms is None or self.periods[0][1] <= settled_ms):
            start_ms, end_ms, _ = self.periods.pop(0)
            yield from self._timeline.stretches(start_ms, min(end_ms, last_ms))
