"""The traffic counts that a head on Wi-Fi publishes. Their meanings are the report's."""

from array import array

from motewise_core.publishing import tally
from motewise_core.publishing.dates import QUARTER_MS
from motewise_core.road import records
from motewise_core.store import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_DIRECTIONS = 5  # after tally.WORDS: towards larger x, towards smaller x, unknown
_CLASSES = 8  # the site's, then unknown
_SPEEDS = 241  # a word for each km/h, for today alone
_TOLERANCE_MS = 2000
_FEW_PASSES = 5


def pass_message(
    class_name: "str | None",
    direction: int,
    speed_kmh: "float | None",
    confidence: "int | None",
    names: "Sequence[str]",
) -> "dict[str, Any]":
    """After its `id`, `site` and `time`. `names` are the directions'."""
    named = names[direction < 0] if direction else None
    return {"class": class_name, "direction": named, "speed_kmh": speed_kmh, "confidence": confidence}


class RoadTally(tally.Tally):
    """`settings` also has `classes` and `directions`."""

    words = _CLASSES + records.PASS_CLASSES
    quarters = 6  # the present one, one whose coverage may be unsettled, and an hour

    def __init__(self, settings: "dict[str, Any]") -> None:
        super().__init__(settings)
        self._speeds = array("H", bytes(2 * _SPEEDS))

    def advance(self, now_ms: int, segment: int) -> None:
        day = self.periods[0]
        super().advance(now_ms, segment)
        for kmh in range(0 if day is self.periods[0] else _SPEEDS):
            self._speeds[kmh] = 0

    def take(self, tag: int, time_ms: int, body: bytes) -> "dict[str, Any] | None":
        if tag >= journal.BEGIN:
            return None
        index, direction, speed_dkmh, _ = records.unpack_pass(body)
        name, classes = self.names[index] if 0 <= index < len(self.names) else None, self.settings["classes"]
        for sums, _ in self.during(time_ms, time_ms + 1):
            sums[tally.EVENTS] += 1
            sums[_DIRECTIONS + (1, 2, 0)[direction + 1]] += 1
            sums[_CLASSES + (classes.index(name) if name in classes else len(classes))] += 1
        if speed_dkmh and time_ms >= self.periods[0].start_ms:
            self._speeds[speed_dkmh // 10] += 1
        return pass_message(name, direction, speed_dkmh / 10 or None, tag, self.settings["directions"])

    def state(self, now_ms: int) -> "dict[str, Any]":
        day, settled_ms = self.periods[0], self.settled_ms(now_ms)
        end_ms = settled_ms // QUARTER_MS * QUARTER_MS
        state = {"today": self._counts(list(day.sums), day.start_ms, settled_ms)}
        state["today"].update({"end": None, "v85_kmh": self._v85_kmh()})
        for name, start_ms in ("last_15_min", end_ms - QUARTER_MS), ("last_hour", end_ms - 4 * QUARTER_MS):
            sums = [0] * self.words
            for quarter in self.periods[1:]:
                for word, value in enumerate(quarter.sums if start_ms <= quarter.start_ms < end_ms else ()):
                    sums[word] = sums[word] | value if word == tally.CAUSES else sums[word] + value
            state[name] = self._counts(sums, max(0, start_ms), end_ms)
        return state

    def _counts(self, sums: "list[int]", start_ms: int, end_ms: int) -> "dict[str, Any]":
        count, observed_ms, one_node_ms = sums[tally.EVENTS], sums[tally.OBSERVED_MS], sums[tally.ONE_NODE_MS]
        seen = bool(count or observed_ms)
        codes = sums[tally.CAUSES] >> 1 | (one_node_ms > _TOLERANCE_MS) << records.TOO_FEW_NODES
        causes = sorted(name for code, name in enumerate(records.CAUSES) if code and codes >> code & 1)
        is_one_node = one_node_ms >= max(1, observed_ms - _TOLERANCE_MS)
        is_undirected = sums[_DIRECTIONS + 2] == count and (is_one_node or count >= _FEW_PASSES)
        classes = self.settings["classes"]
        is_unclassed = 0 < count == sums[_CLASSES + len(classes)]
        return {
            "start": self.zone.iso(start_ms),
            "end": self.zone.iso(end_ms),
            "count": count if seen else None,
            "complete": seen and observed_ms >= end_ms - start_ms - _TOLERANCE_MS and one_node_ms <= _TOLERANCE_MS,
            "coverage": tally.coverage(sums, end_ms - start_ms),
            "unreliable": bool(codes),
            "cause": "; ".join(causes) or None,
            "nodes_up": (100 * sums[tally.NODE_MS] + (observed_ms >> 1)) // observed_ms / 100 if observed_ms else None,
            "v85_kmh": None,
            "classes": _split(classes, sums[_CLASSES:], seen and not is_unclassed),
            "directions": _split(self.settings["directions"], sums[_DIRECTIONS:], seen and not is_undirected),
        }

    def _v85_kmh(self) -> "float | None":
        """Within its whole km/h, speeds are taken to be evenly spread."""
        rank = (sum(self._speeds) * 85 + 99) // 100
        for kmh, count in enumerate(self._speeds):
            if 0 < rank <= count:
                return (10 * kmh + (10 * rank - 5) // count) / 10
            rank -= count
        return None


def _split(names: "list[str]", counts: "list[int]", is_measured: bool) -> "list[dict[str, Any]]":
    parts = [{"name": name, "count": count if is_measured else None} for name, count in zip(names, counts)]
    return parts + [{"name": "unknown", "count": counts[len(names)]}] * (counts[len(names)] > 0)
