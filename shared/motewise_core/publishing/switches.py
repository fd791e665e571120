"""Each switch's last change, as a head on Wi-Fi publishes it."""

from motewise_core.publishing.tally import Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class SwitchTally(Tally):
    def __init__(self, settings: "dict[str, Any]") -> None:
        super().__init__(settings)
        self._changes: dict[str, tuple[str | None, int]] = dict.fromkeys(settings["inputs"], (None, 0))

    def take(self, tag: int, time_ms: int, body: bytes) -> None:
        super().take(tag, time_ms, body)
        if self.is_record(tag, body):
            name, _, state = body[2:].decode().partition("\t")
            if name in self._changes:
                self._changes[name] = state, time_ms

    def state(self, now_ms: int) -> "dict[str, Any]":
        state = super().state(now_ms)
        state["switches"] = [
            {"name": name, "state": self._changes[name][0], "since": self.zone.iso(self._changes[name][1])}
            for name in self.settings["inputs"]
        ]
        return state
