"""Today's counts, kept by a head as running sums. They have the form of the host's MQTT state."""

from array import array

from motewise_core.publishing.dates import QUARTER_MS, Zone
from motewise_core.store import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MAX_COVERAGE_DELAY_MS = 300_000  # coverage is known up to this late
_LONGEST_DAY_MS = 104 * QUARTER_MS

# Indices into `Period.sums`. A subclass's own start at WORDS.
EVENTS = 0
OBSERVED_MS = 1
ONE_NODE_MS = 2
NODE_MS = 3  # the time up, summed over nodes
CAUSES = 4  # a bit for each value of the journal's UNRELIABLE switch
WORDS = 5


class Period:
    """None of its entries lies before `segment`."""

    def __init__(self, start_ms: int, end_ms: int, segment: int, words: int) -> None:
        self.start_ms = start_ms
        self.end_ms = end_ms
        self.segment = segment
        self.sums = array("i", bytes(4 * words))


class Tally:
    """Counts the records of kind `settings["record_kind"]`. A sensor's subclass overrides `take` and `state`."""

    words = WORDS
    quarters = 0  # how many of the latest are kept beside the day

    def __init__(self, settings: "dict[str, Any]") -> None:
        self.settings = settings
        self.zone = Zone(settings["zone"])
        self.names: list[str] = []  # what the indices in this run's entries stand for
        self.periods = [Period(0, 0, 0, self.words) for _ in range(1 + self.quarters)]  # today, then backwards
        self._quarter_ms = self._covered_ms = 0

    def advance(self, now_ms: int, segment: int) -> None:
        """Call it before entries are given. `segment` is the one that they are being read from."""
        quarter_ms = now_ms // QUARTER_MS * QUARTER_MS
        if quarter_ms == self._quarter_ms:
            return
        self._quarter_ms, midnight_ms = quarter_ms, self.zone.midnight_ms(now_ms)
        spans = [(midnight_ms, midnight_ms + _LONGEST_DAY_MS)]
        spans += [(quarter_ms - n * QUARTER_MS, quarter_ms - (n - 1) * QUARTER_MS) for n in range(self.quarters)]
        known = {(period.start_ms, period.end_ms): period for period in self.periods}
        self.periods = [known.get(span) or Period(span[0], span[1], segment, self.words) for span in spans]

    def during(self, start_ms: int, end_ms: int) -> "Iterator[tuple[array, int]]":
        """The sums of each period that this overlaps, and by how long."""
        for period in self.periods:
            if start_ms < period.end_ms and period.start_ms < end_ms:
                yield period.sums, min(end_ms, period.end_ms) - max(start_ms, period.start_ms)

    def add(self, time_ms: int, word: int, amount: int = 1) -> None:
        for sums, _ in self.during(time_ms, time_ms + 1):
            sums[word] += amount

    def cover(self, start_ms: int, end_ms: int, nodes_up: int, cause: int) -> None:
        self._covered_ms = max(self._covered_ms, end_ms)
        if nodes_up:
            for sums, length_ms in self.during(start_ms, end_ms):
                sums[OBSERVED_MS] += length_ms
                sums[ONE_NODE_MS] += length_ms * (nodes_up == 1 < len(self.settings["nodes"]))
                sums[NODE_MS] += length_ms * nodes_up
            self.mark(start_ms, end_ms, cause)

    def mark(self, start_ms: int, end_ms: int, cause: int) -> None:
        for sums, _ in self.during(start_ms, end_ms) if cause else ():
            sums[CAUSES] |= 1 << cause

    def take(self, tag: int, time_ms: int, body: bytes) -> "dict[str, Any] | None":
        """Count a journal entry. If it is to be published as an event, return its message."""
        if self.is_record(tag, body):
            self.add(time_ms, EVENTS)
        return None

    def is_record(self, tag: int, body: bytes) -> bool:
        return tag == journal.RECORD and body[1] & ~journal.UNTRUSTED == self.settings["record_kind"]

    def settled_ms(self, now_ms: int) -> int:
        """Coverage is complete up to here."""
        return min(self._covered_ms, now_ms) if now_ms - self._covered_ms < MAX_COVERAGE_DELAY_MS else now_ms

    def today(self, now_ms: int) -> "dict[str, Any]":
        day = self.periods[0]
        share = coverage(day.sums, self.settled_ms(now_ms) - day.start_ms)
        return {"start": self.zone.iso(day.start_ms), "coverage": share}

    def state(self, now_ms: int) -> "dict[str, Any]":
        """null is not known, never zero."""
        today, sums = self.today(now_ms), self.periods[0].sums
        today["count"] = sums[EVENTS] if sums[EVENTS] or sums[OBSERVED_MS] else None
        return {"today": today}


def coverage(sums: "array | list[int]", length_ms: int) -> float:
    return min(1000, 1000 * sums[OBSERVED_MS] // max(1, length_ms)) / 1000
