"""Sets a count against a hand count, like with like: the same intervals, classes and directions."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.report.bins import SLACK_MS, UNKNOWN, Traffic
from motewise.report.figures import geh
from motewise.report.survey import Survey

if TYPE_CHECKING:
    from motewise.report.hand_count import HandCount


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


def compare(hand: "HandCount", survey: Survey, traffic: Traffic) -> Comparison:
    notes = list(hand.notes)
    known = {fold(name): at for at, name in enumerate(traffic.classes) if name != UNKNOWN}
    names = {name for tally in hand.counts.values() for name, _ in tally if name is not None}
    by_class = bool(names) and all(fold(name) in known for name in names)
    if names and not by_class:
        notes.append(f"Only totals are compared, as the counter does not tell apart {', '.join(sorted(names)[:12])}.")
    # A table with columns for only some classes is a count of only those.
    any_class = any(name is None for tally in hand.counts.values() for name, _ in tally)
    classes = sorted({known[fold(name)] for name in names}) if by_class and not any_class else list(known.values())
    if len(classes) < len(known):
        notes.append(f"Only {', '.join(traffic.classes[at] for at in classes)} was counted by hand.")
    class_wanted = np.isin(np.arange(len(traffic.classes)), classes) | (len(classes) == len(known))
    by_way = traffic.directions[0] != UNKNOWN and all(way is not None for t in hand.counts.values() for _, way in t)

    intervals, said, counted = [], Counter[str](), Counter[str]()
    for (start_ms, end_ms), tally in hand.counts.items():
        ways = {way for _, way in tally}
        if ways in ({0}, {1}) and traffic.directions[0] == UNKNOWN:
            raise MotewiseError(f"{hand.path} has one direction only, and this count knows none; count both")
        one = traffic.bins(np.array([start_ms, end_ms]))
        way_wanted = [at in ways or ways not in ({0}, {1}) for at in range(len(traffic.directions))]
        counts = one.counts[0] * np.outer(way_wanted, class_wanted)
        pair = Pair(sum(tally.values()), int(counts.sum()), end_ms - start_ms)
        status = str(one.status[0]) if pair.length_ms > SLACK_MS or one.observed_ms[0] else "missing"
        intervals.append(Interval(start_ms, end_ms, pair, float(one.coverage[0]), status, bool(one.unreliable_ms[0])))
        if status == "complete":
            for (name, way), number in tally.items():
                said[f"class {known.get(fold(name or ''))}"] += number
                said[f"way {way}"] += number
            counted.update({f"class {at}": number for at, number in enumerate(counts.sum(axis=0).tolist())})
            counted.update({f"way {at}": number for at, number in enumerate(counts.sum(axis=1).tolist())})

    if all(interval.status == "missing" for interval in intervals):
        clock = survey.clock
        raise MotewiseError(
            f"{hand.path} covers {clock.period(intervals[0].start_ms, intervals[-1].end_ms)}, when nothing was observed"
            f" at {quoted(survey.site.name)} ({clock.period(survey.start_ms, survey.end_ms)}); check its times"
        )
    whole = [interval.pair for interval in intervals if interval.status == "complete"]
    if len(whole) < len(intervals):
        left_out = len(intervals) - len(whole)
        notes.append(f"{left_out} of {len(intervals)} intervals were not completely observed, and are not in the sums.")
    if not whole:
        return Comparison(hand.path.name, intervals, None, [], notes)
    total = Pair(*map(sum, zip(*whole, strict=True)))
    keys = [(traffic.classes[at], f"class {at}") for at in classes if by_class]
    keys += [(traffic.directions[way], f"way {way}") for way in (0, 1) if by_way and f"way {way}" in said]
    parts = [(name, Pair(said[key], counted[key], total.length_ms)) for name, key in keys]
    return Comparison(hand.path.name, intervals, total, parts, notes)
