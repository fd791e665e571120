"""Turns changes of the nodes' conditions, some of them back-dated, into stretches of coverage."""

from collections import deque
from collections.abc import Iterator

UNRELIABLE = 0  # in place of a node's id
Stretch = tuple[int, int, tuple[int, ...], bool]


class Timeline:
    """Which nodes were up when, and when sustained sound hid the passes. Times only need to share a clock."""

    def __init__(self) -> None:
        self._changes: dict[int, deque[tuple[int, bool]]] = {}

    def switch(self, key: int, since_ms: int, on: bool) -> None:
        """A node, or UNRELIABLE, has been on or off since then, which overrides later changes."""
        changes = self._changes.setdefault(key, deque())
        while changes and changes[-1][0] >= since_ms:
            changes.pop()
        changes.append((since_ms, on))

    def clear(self, since_ms: int) -> None:
        for key in self._changes:
            self.switch(key, since_ms, False)

    def stretches(self, start_ms: int, end_ms: int) -> Iterator[Stretch]:
        """Start, end, nodes up and unreliable for each piece of a period. Call it in order of time."""
        while start_ms < end_ms:
            on, until_ms = [], end_ms
            for key, changes in sorted(self._changes.items()):
                while len(changes) > 1 and changes[1][0] <= start_ms:
                    changes.popleft()
                begun = changes[0][0] <= start_ms
                if begun and changes[0][1]:
                    on.append(key)
                if len(changes) > begun:
                    until_ms = min(until_ms, changes[begun][0])
            yield start_ms, until_ms, tuple(key for key in on if key != UNRELIABLE), UNRELIABLE in on
            start_ms = until_ms
