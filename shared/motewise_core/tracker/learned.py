"""What a tracker has learned of its street, as bytes that outlast a reboot.

A weak pass is counted or not by these rates and means, so a tracker that started afresh would differ for many minutes.
"""

import struct
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from motewise_core.tracker import Tracker


class Learned:
    def __init__(self, tracker: "Tracker") -> None:
        self._tracker = tracker

    def _attributes(self) -> "Iterator[tuple[object, str, Any]]":
        """Each is an integer or a sequence of them."""
        tracker = self._tracker
        parts: list[tuple[object, tuple[str, ...]]] = [
            (tracker, ("recent_q8", "_timed")),
            (tracker._nodes, ("expected_q4", "at_once_q4", "clutter_q8", "usual_q4", "usual_count")),
            (tracker._nodes, ("missed_q8", "log_range_q6", "gain_q4")),
            (tracker._tracks, ("usual_slowness", "deviation_q10", "birth_cost_q4", "far_cost_q4")),
            (tracker._classifier, ("_mix_q16", "_counts_q12", "_deficits_q12", "_slope_q8")),
        ]
        for feature in tracker._classifier.features:
            parts.append((feature, ("offsets_q4", "sums_q12", "variance_q8", "mean_q8", "vehicles")))
        for part, names in parts:
            for name in names:
                yield part, name, getattr(part, name)

    def pack(self, now_ms: int) -> bytes:
        now_ms = self._tracker._clock(now_ms)
        values = array("i", (self._tracker._decay_ms - now_ms,))
        for _, _, value in self._attributes():
            for each in (value,) if isinstance(value, int) else value:
                values.append(each)
        return bytes(values)

    def restore(self, packed: bytes, packed_ms: int) -> None:
        """`packed` is from a tracker with the same model and layout, at `packed_ms` by this one's clock."""
        if len(packed) != len(self.pack(packed_ms)):  # from other firmware
            return
        values = iter(struct.unpack("<%di" % (len(packed) >> 2), packed))
        self._tracker._decay_ms = self._tracker._clock(packed_ms) + next(values)
        self._tracker._stale = True
        for part, name, value in self._attributes():
            if isinstance(value, int):
                setattr(part, name, next(values))
            else:
                for index in range(len(value)):
                    value[index] = next(values)
