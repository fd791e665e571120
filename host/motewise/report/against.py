"""Compares a count with a hand count over the same intervals, classes and directions."""

from collections import Counter

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.report.bins import TOLERANCE_MS, UNKNOWN, Traffic
from motewise.report.comparison import Comparison, Interval, Pair
from motewise.report.hand_count import HandCount
from motewise.report.survey import Survey


def compare(hand: HandCount, survey: Survey, traffic: Traffic) -> Comparison:
    notes = list(hand.notes)
    known = {fold(name): at for at, name in enumerate(traffic.classes) if name != UNKNOWN}
    names = {name for tally in hand.counts.values() for name, _ in tally if name is not None}
    by_class = bool(names) and all(fold(name) in known for name in names)
    if names and not by_class:
        foreign = sorted(name for name in names if fold(name) not in known)
        notes.append(
            f"Only totals are compared, as the counter does not tell apart {', '.join(foreign[:12])}. "
            "--class says which of its classes each is."
        )
    # A table with columns for only some classes is a count of only those.
    any_class = any(name is None for tally in hand.counts.values() for name, _ in tally)
    classes = sorted({known[fold(name)] for name in names}) if by_class and not any_class else list(known.values())
    if len(classes) < len(known):
        notes.append(f"Only {', '.join(traffic.classes[at] for at in classes)} was counted by hand.")
    class_wanted = np.isin(np.arange(len(traffic.classes)), classes) | (len(classes) == len(known))
    by_direction = traffic.directions[0] != UNKNOWN and all(
        direction is not None for t in hand.counts.values() for _, direction in t
    )

    intervals, by_hand, counted = [], Counter[str](), Counter[str]()
    for (start_ms, end_ms), tally in hand.counts.items():
        directions = {direction for _, direction in tally}
        if directions in ({0}, {1}) and traffic.directions[0] == UNKNOWN:
            raise MotewiseError(f"{hand.path} has one direction only, and this count knows none; count both")
        bins = traffic.bins(np.array([start_ms, end_ms]))
        direction_wanted = [at in directions or directions not in ({0}, {1}) for at in range(len(traffic.directions))]
        counts = bins.counts[0] * np.outer(direction_wanted, class_wanted)
        pair = Pair(sum(tally.values()), int(counts.sum()), end_ms - start_ms)
        status = str(bins.status[0]) if pair.length_ms > TOLERANCE_MS or bins.observed_ms[0] else "missing"
        intervals.append(Interval(start_ms, end_ms, pair, float(bins.coverage[0]), status, bool(bins.unreliable_ms[0])))
        if status == "complete":
            for (name, direction), number in tally.items():
                by_hand[f"class {known.get(fold(name or ''))}"] += number
                by_hand[f"direction {direction}"] += number
            counted.update({f"class {at}": number for at, number in enumerate(counts.sum(axis=0).tolist())})
            counted.update({f"direction {at}": number for at, number in enumerate(counts.sum(axis=1).tolist())})

    if all(interval.status == "missing" for interval in intervals):
        clock = survey.clock
        raise MotewiseError(
            f"{hand.path} covers {clock.period(intervals[0].start_ms, intervals[-1].end_ms)}, when nothing was observed"
            f" at {quoted(survey.site.name)} ({clock.period(survey.start_ms, survey.end_ms)}); check its times"
        )
    complete = [interval.pair for interval in intervals if interval.status == "complete"]
    if len(complete) < len(intervals):
        left_out = len(intervals) - len(complete)
        notes.append(f"{left_out} of {len(intervals)} intervals were not completely observed, and are not in the sums.")
    if not complete:
        return Comparison(hand.path.name, intervals, None, [], notes)
    total = Pair(*map(sum, zip(*complete, strict=True)))
    keys = [(traffic.classes[at], f"class {at}") for at in classes if by_class]
    keys += [
        (traffic.directions[direction], f"direction {direction}")
        for direction in (0, 1)
        if by_direction and f"direction {direction}" in by_hand
    ]
    parts = [(name, Pair(by_hand[key], counted[key], total.length_ms)) for name, key in keys]
    return Comparison(hand.path.name, intervals, total, parts, notes)
