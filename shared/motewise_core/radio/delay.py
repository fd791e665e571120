"""Runs an application on a delayed clock, so that records which come in batches reach it as they would have live."""

from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.application import Application
    from motewise_core.radio.peer import Peer

_REPORT_MS = 1500  # from an event to a live node's record of it
_MAX_HELD = 64  # further records go straight on, a little early
_MAX_STEPPED_MS = 12_000  # a clock that is further behind, and this long past any record, jumps to the next
_CHANGE = -1  # in place of a record's kind


class Delay:
    """Stands in for the application. Its clock runs up to `limit_ms`, whatever `now_ms` the head gives."""

    def __init__(self, application: "Application", now_ms: int) -> None:
        self.limit_ms = self._now_ms = self._taken_ms = now_ms
        self._application = application
        self._held: list[tuple[int, Peer, int, int, bytes]] = []  # when due, and the record; in order

    def take(self, peer: "Peer", kind: int, time_ms: int, payload: bytes, now_ms: int) -> bool:
        due_ms = ticks_add(now_ms, min(0, ticks_diff(time_ms, now_ms) + _REPORT_MS))
        if self._hold((due_ms, peer, kind, time_ms, payload)):
            return True
        self._taken_ms = self._now_ms
        return self._application.take(peer, kind, time_ms, payload, self._now_ms)

    def changed(self, peer: "Peer", now_ms: int) -> None:
        if not self._hold((now_ms, peer, _CHANGE, 0, b"")):
            self._application.changed(peer, self._now_ms)

    def _hold(self, item: "tuple[int, Peer, int, int, bytes]") -> bool:
        held = self._held
        at = len(held)
        if at == _MAX_HELD or ticks_diff(item[0], self._now_ms) <= 0:
            return False
        while at and ticks_diff(held[at - 1][0], item[0]) > 0:
            at -= 1
        held.insert(at, item)
        return True

    def health_changed(self, now_ms: int) -> None:
        self._application.health_changed(self._now_ms)

    def wait_ms(self, now_ms: int) -> int:
        """0 until it has caught up with `limit_ms`, and then how much further that must move to give it work."""
        wait_ms = self._application.wait_ms(self._now_ms)
        if self._held:
            due_ms = ticks_diff(self._held[0][0], self._now_ms)
            wait_ms = due_ms if wait_ms < 0 else min(wait_ms, due_ms)
        return wait_ms if wait_ms < 0 else max(0, wait_ms - ticks_diff(self.limit_ms, self._now_ms))

    def tick(self, now_ms: int) -> bool:
        """One tick of the application, at the next time at which it has work."""
        application, held = self._application, self._held
        behind_ms, step_ms = ticks_diff(self.limit_ms, self._now_ms), application.wait_ms(self._now_ms)
        is_idle = not 0 <= ticks_diff(self._now_ms, self._taken_ms) < _MAX_STEPPED_MS
        if step_ms < 0 or step_ms and is_idle and behind_ms > _MAX_STEPPED_MS:
            step_ms = ticks_diff(held[0][0], self._now_ms) if held else behind_ms
        self._now_ms = ticks_add(self._now_ms, max(0, min(step_ms, behind_ms)))
        while held and ticks_diff(held[0][0], self._now_ms) <= 0:
            due_ms, peer, kind, time_ms, payload = held.pop(0)
            self._taken_ms = due_ms
            if kind == _CHANGE:
                application.changed(peer, due_ms)
            else:
                application.take(peer, kind, time_ms, payload, due_ms)
        return application.tick(self._now_ms)

    def flush(self, now_ms: int) -> None:
        self.limit_ms = now_ms
        while not self.wait_ms(now_ms):
            self.tick(now_ms)
        self._application.flush(now_ms)
