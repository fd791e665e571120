"""Turns changes of the nodes' conditions, some of them back-dated, into stretches of coverage."""

from collections import deque
from collections.abc import Iterator

from motewise.log.records import Stretch as Stretch
from motewise_core.road.records import CAUSES

UNRELIABLE = 0  # in place of a node's id


def cause_of(code: int) -> bool | str:
    """The head's code for a cause, as a `Stretch` has it. One that this release does not know is only True."""
    return CAUSES[code] if 0 < code < len(CAUSES) else bool(code)


class Timeline:
    """Which nodes were up when, and when and why the count was unreliable. Times only need to share a clock."""

    def __init__(self) -> None:
        self._changes: dict[int, deque[tuple[int, bool | str]]] = {}

    def switch(self, key: int, since_ms: int, on: bool | str) -> None:
        """A node, or UNRELIABLE, has been on (for that cause) or off since then, which overrides later changes."""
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
            on, until_ms = {}, end_ms
            for key, changes in sorted(self._changes.items()):
                while len(changes) > 1 and changes[1][0] <= start_ms:
                    changes.popleft()
                begun = changes[0][0] <= start_ms
                if begun and changes[0][1]:
                    on[key] = changes[0][1]
                if len(changes) > begun:
                    until_ms = min(until_ms, changes[begun][0])
            yield start_ms, until_ms, tuple(key for key in on if key != UNRELIABLE), on.get(UNRELIABLE, False)
            start_ms = until_ms
