"""Today's water use, as a head on Wi-Fi publishes it."""

import struct

from motewise_core.flow import record
from motewise_core.publishing import tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VOLUME_ML = tally.WORDS
_LEAKS = tally.WORDS + 1


class FlowTally(tally.Tally):
    words = tally.WORDS + 2

    def take(self, tag: int, time_ms: int, body: bytes) -> None:
        if self.is_record(tag, body) and len(body) >= 2 + struct.calcsize(record.LAYOUT):
            _, volume_ml, _, _, leak = struct.unpack_from(record.LAYOUT, body, 2)
            self.add(time_ms, _VOLUME_ML, volume_ml)
            self.add(time_ms, _LEAKS, leak)

    def state(self, now_ms: int) -> "dict[str, Any]":
        today, sums = self.today(now_ms), self.periods[0].sums
        is_known = sums[tally.OBSERVED_MS] or sums[_VOLUME_ML]
        today["volume_l"] = (sums[_VOLUME_ML] + 5) // 10 / 100 if is_known else None
        today["leak"] = sums[_LEAKS] > 0 if is_known else None
        return {"today": today}
