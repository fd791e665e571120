"""The latest round, as a head on Wi-Fi publishes it."""

import math
import struct

from motewise_core.publishing.tally import Tally
from motewise_core.sampling import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Latest(Tally):
    _time_ms = _tag = 0
    _body = b""

    def take(self, tag: int, time_ms: int, body: bytes) -> None:
        if record.READINGS_TAG <= tag <= record.SIGNAL_TAG:
            self._tag, self._time_ms, self._body = tag, time_ms, body

    def _state(self, now_ms: int, latest: "dict[str, Any]") -> "dict[str, Any]":
        latest["time"] = self.zone.iso(self._time_ms)
        return {"today": self.today(now_ms), "latest": latest}


class ReadingsTally(_Latest):
    def state(self, now_ms: int) -> "dict[str, Any]":
        value: Any = None
        usable = None
        if self._tag == record.FUSED_CLASS_TAG:
            usable, index = struct.unpack(record.FUSED_CLASS, self._body)
            value = self.names[1 + index] if 1 + index < len(self.names) else None
        elif self._tag == record.FUSED_NUMBER_TAG:
            usable, value = struct.unpack(record.FUSED_NUMBER, self._body)
            value = value if math.isfinite(value) else None
        return self._state(now_ms, {"value": value if usable else None, "fused_from": usable})


class SignalTally(_Latest):
    def state(self, now_ms: int) -> "dict[str, Any]":
        heard = {}
        for at in range(0, len(self._body), record.VALUE_BYTES):
            node_id, level_dbm = struct.unpack_from(record.VALUE, self._body, at)
            if math.isfinite(level_dbm):
                heard["node%d" % node_id] = round(level_dbm, 2)
        nearest = max(heard, key=lambda name: heard[name]) if heard else None
        levels_dbm = [heard.get(name) for name in self.settings["inputs"]]
        return self._state(now_ms, {"nearest": nearest, "levels_dbm": levels_dbm})
