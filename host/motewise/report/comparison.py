"""The result of comparing a count with a hand count."""

from dataclasses import dataclass
from typing import NamedTuple

from motewise.report.figures import geh


class Pair(NamedTuple):
    by_hand: int
    counted: int
    length_ms: int

    @property
    def error(self) -> float | None:
        return self.counted / self.by_hand - 1 if self.by_hand else None

    @property
    def geh(self) -> float:
        return geh(self.counted, self.by_hand, self.length_ms)


class Interval(NamedTuple):
    start_ms: int
    end_ms: int
    pair: Pair
    coverage: float
    status: str  # complete, partial or missing
    unreliable: bool


@dataclass
class Comparison:
    """The sums take only the intervals that were completely observed; `total` is None if there is none."""

    file_name: str
    intervals: list[Interval]
    total: Pair | None
    parts: list[tuple[str, Pair]]  # by class and by direction, where the hand count tells them apart
    notes: list[str]
