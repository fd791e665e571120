"""How to read a hand count, and the result of comparing a count with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from motewise.report.figures import geh


@dataclass(frozen=True)
class HandOptions:
    """What a hand count's table leaves unclear, as the options of `report --against` give it."""

    count: Sequence[str] = ()  # the columns to add up; * stands for any text
    classes: Sequence[str] = ()  # such as "car,LGV=light", or "bike=none"
    directions: Sequence[str] = ()  # such as "A to B=north"
    where: Sequence[str] = ()  # such as "count_point_id=946853"
    times: str | None = None  # "start" or "end": what a lone column of times marks
    sheet: str | None = None
    missing: Sequence[str] = ()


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
