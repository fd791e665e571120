"""What a figure rests on, in a few words to stand beside it."""

import calendar
from collections.abc import Sequence

import numpy as np

from motewise.report.bins import TOLERANCE_MS, Bins
from motewise.report.clock import QUARTER_MS, QUARTERS_PER_DAY, duration
from motewise.report.figures import FEW_SPEEDS, WEEK, WEEKDAYS, WEEKEND, Peak
from motewise.report.survey import Survey

_KINDS: dict[Sequence[int], str] = {WEEK: "day", WEEKDAYS: "weekday", WEEKEND: "weekend day"}
_NOTABLE_SHARE = 0.05  # of the time, with a node down


def of_time(bins: Bins, used: np.ndarray | slice) -> list[str]:
    """Unreliable time and missing nodes in some bins."""
    found = []
    if unreliable_ms := bins.unreliable_ms[used].sum():
        causes = [cause for cause, lengths_ms in bins.cause_ms.items() if lengths_ms[used].any()]
        found.append(f"{duration(unreliable_ms)} unreliable ({', '.join(causes)})")
    down_ms = (bins.degraded_ms - bins.one_node_ms)[used].sum()
    if down_ms > _NOTABLE_SHARE * bins.observed_ms[used].sum():
        found.append(f"a node down for {duration(down_ms)}")
    return found


def of_average(survey: Survey, weekdays: range) -> list[str]:
    """Why there is no average of those days, or else what it rests on."""
    places = survey.calendar
    used = survey.quarters.usable[:, -1] & places.on(weekdays)
    if not used.any():
        return [f"no {_KINDS[weekdays]} was counted"]
    lacking = np.setdiff1d(np.arange(QUARTERS_PER_DAY), places.quarter[used])
    if len(lacking):
        first, *_, last = np.split(lacking, np.flatnonzero(np.diff(lacking) > 1) + 1)[0].repeat(2).tolist()
        span = "–".join(f"{quarter // 4:02}:{quarter % 4 * 15:02}" for quarter in (first, last + 1))
        more = " and other times" if last < lacking[-1] else ""
        return [f"no {_KINDS[weekdays]} has {span}{more} fully observed"]
    # A day of the week takes part if at least half of it was used.
    absent = [day for day in weekdays if 2 * (used & (places.weekday == day)).sum() < QUARTERS_PER_DAY]
    without = [f"without {', '.join(calendar.day_abbr[day] for day in absent)}"] if absent else []
    return without + of_time(survey.quarters, used)


def of_seven_days(survey: Survey) -> list[str]:
    for weekdays in WEEKDAYS, WEEKEND:
        if survey.average_daily(weekdays) is None:
            return of_average(survey, weekdays)
    return of_average(survey, WEEK)


def of_peak(survey: Survey, peak: Peak, halves: Sequence[int], weekdays: Sequence[int]) -> list[str]:
    """What the hour itself lacks, and the time in which a busier one may have gone uncounted."""
    quarters, places = survey.quarters, survey.calendar
    first = int(np.searchsorted(quarters.edges_ms, peak.start_ms))
    own = slice(first, first + 4)
    found = of_time(quarters, own)
    if not quarters.unbroken[own].all():
        found.insert(0, f"{duration(4 * QUARTER_MS - quarters.observed_ms[own].sum())} not observed")
    rivals = places.on(weekdays) & np.isin(places.quarter // (QUARTERS_PER_DAY // 2), halves)
    times_seen = len(np.unique(places.quarter[rivals & quarters.seen]))
    rivals[own] = False
    asked_ms = np.diff(quarters.edges_ms.clip(survey.start_ms, survey.end_ms))
    unseen_ms = (asked_ms - quarters.observed_ms)[rivals & ~quarters.usable[:, -1]].sum()
    hiding = of_time(quarters, rivals)[:1] if quarters.unreliable_ms[rivals].any() else []
    if unseen_ms > TOLERANCE_MS:
        hiding.append(f"{duration(unseen_ms)} not observed")
    elif survey.clock.dated and times_seen < len(halves) * QUARTERS_PER_DAY // 2:
        hiding.append("the hours outside the count")
    return found + ([f"a busier hour may lie in {' or '.join(hiding)}"] if hiding else [])


def of_heavy_share(survey: Survey) -> list[str]:
    """Unlike chance, a street's own bias does not shrink in a longer count."""
    return [] if survey.heavy_share is None else ["told by sound, so it may be several points out"]


def of_speeds(survey: Survey) -> list[str]:
    if not survey.speeds:
        return ["no speed was measured"]
    measured, found = survey.speeds.measured, []
    if measured < FEW_SPEEDS or measured < 0.8 * survey.total:
        of_all = f" of {survey.total:,}" * (measured < survey.total)
        found.append(f"only {measured:,}{of_all} vehicles were measured")
    return found + of_time(survey.quarters, survey.calendar.kept & (survey.quarters.measured[:, -1] > 0))
