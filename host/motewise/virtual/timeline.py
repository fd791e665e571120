"""Virtual time, shared by the threads that stand for boards.

Time moves only while every actor that holds it is waiting, and then jumps to the earliest wake-up.
Computing time is simulated by waiting too, so a busy host slows a cluster down without changing what it does.
"""

import itertools
import threading


class Timeline:
    def __init__(self) -> None:
        self.now_us = 0
        self._lock = threading.Lock()
        self._turns = itertools.count()
        self._holding: set[Actor] = set()
        self._waiting: dict[Actor, int] = {}

    def _advance(self) -> None:
        while self._waiting and not self._holding:
            # One at a time, or the host's scheduler would decide between boards that send at the same moment.
            actor = min(self._waiting, key=lambda each: (self._waiting[each], each.turn))
            self.now_us = max(self.now_us, self._waiting[actor])
            self._resume(actor)

    def _resume(self, actor: "Actor") -> None:
        del self._waiting[actor]
        if actor.holds:
            self._holding.add(actor)
        actor.resumed.release()


class Actor:
    """One thread's place on a timeline. While `holds` is set, time stands still between its waits."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.turn = next(timeline._turns)
        self.holds = False
        self.resumed = threading.Lock()
        self.resumed.acquire()
        self._wake_pending = False

    def hold(self, holds: bool = True) -> None:
        timeline = self.timeline
        with timeline._lock:
            self.holds = holds
            if holds and self not in timeline._waiting:
                timeline._holding.add(self)
            else:
                timeline._holding.discard(self)
                timeline._advance()

    def wait(self, until_us: int) -> None:
        """Return at `until_us`, or sooner after `wake`."""
        timeline = self.timeline
        with timeline._lock:
            if self._wake_pending or until_us <= timeline.now_us:
                self._wake_pending = False
                return
            timeline._holding.discard(self)
            timeline._waiting[self] = until_us
            timeline._advance()
        self.resumed.acquire()

    def wake(self, in_turn: bool = False) -> None:
        """End the current wait, or else the next. `in_turn` ends it at this same moment, once no other actor runs."""
        timeline = self.timeline
        with timeline._lock:
            if self not in timeline._waiting:
                self._wake_pending = True
            elif in_turn:
                timeline._waiting[self] = timeline.now_us
                timeline._advance()
            else:
                timeline._resume(self)
