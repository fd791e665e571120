"""A survey in a few figures and sentences, for the first page and the terminal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from motewise.report import caveats, change, tables
from motewise.report.bins import UNKNOWN
from motewise.report.clock import DAY_MS, HOUR_MS, duration
from motewise.report.figures import WEEK, WEEKDAYS
from motewise.report.survey import Survey
from motewise.report.tables import NOTHING, Cell, count, number, share
from motewise.report.volume_tables import busiest_peak


class KeyFigure(NamedTuple):
    title: str
    cell: Cell
    remark: str = ""
    caveats: list[str] = []
    unit: str = ""


def observed(survey: Survey) -> Cell:
    unbroken = bool(survey.observed_ms and not survey.outages)
    return tables.coverage(survey.observed_ms / (survey.end_ms - survey.start_ms), unbroken)


def period_text(survey: Survey) -> str:
    zone = survey.site.timezone if survey.clock.dated else "date unknown"
    return f"{survey.clock.period(survey.start_ms, survey.end_ms)} · {zone}"


def limit_text(survey: Survey) -> str:
    return f"{survey.limit_kmh * survey.options.per_kmh:.3g} {survey.options.speed_unit}" if survey.limit_kmh else ""


def details(survey: Survey) -> dict[str, str]:
    """What the site file says of the survey."""
    site = survey.site
    place = None if None in (site.latitude, site.longitude) else f"{site.latitude:.5f}, {site.longitude:.5f}"
    found = {"Client": site.client, "Job": site.job, "Coordinates": place, "Speed limit": limit_text(survey)}
    return {title: text for title, text in (found | {"Notes": site.notes}).items() if text}


def key_figures(survey: Survey) -> dict[str, KeyFigure]:
    """By title."""
    outages = f"{len(survey.outages) or 'no'} outage{'s' * (len(survey.outages) != 1)}"
    figures = [*(_traffic_figures(survey) if survey.is_road else ()), KeyFigure("Coverage", observed(survey), outages)]
    return {figure.title: figure for figure in figures}


def _traffic_figures(survey: Survey) -> Iterator[KeyFigure]:
    if not survey.counted:
        yield KeyFigure("Vehicles", Cell(NOTHING), "all is excluded" if survey.observed_ms else "no node was listening")
        return
    quarters, kept, options = survey.quarters, survey.calendar.kept, survey.options
    length = duration(quarters.observed_ms[kept].sum())
    yield KeyFigure("Vehicles", number(survey.total), f"in {length} observed", caveats.of_time(quarters, kept))
    five = None
    if survey.end_ms - survey.start_ms < DAY_MS - HOUR_MS:  # too short for an average
        peak, doubts = busiest_peak(survey)
        remark = f"from {survey.clock.time(peak.start_ms)}" if peak else "needs an hour with traffic"
        yield KeyFigure("Peak hour", count(peak.vehicles, not peak.complete) if peak else Cell(NOTHING), remark, doubts)
    elif survey.clock.dated:
        five, seven = survey.average_daily(WEEKDAYS), number(survey.seven_day_profile[:, -1].sum())
        yield KeyFigure("5-day average", number(five), "a day, Mon–Fri", caveats.of_average(survey, WEEKDAYS))
        yield KeyFigure("7-day average", seven, "a day, Mon–Sun", caveats.of_seven_days(survey))
    if five is None and (pooled := survey.average_daily()) is not None:
        doubts = caveats.of_average(survey, WEEK) if survey.clock.dated else []
        yield KeyFigure("Average day", number(pooled), "of the days counted", doubts)
    heavy = "”, “".join(survey.classes[at] for at in survey.heavy)
    which = f"the class{'es' * (len(survey.heavy) > 1)} “{heavy}”" if heavy else "no class is named as heavy"
    yield KeyFigure("Heavy share", share(survey.heavy_share), which, caveats.of_heavy_share(survey))
    speeds, doubts = survey.speeds, caveats.of_speeds(survey)
    if not speeds:
        yield KeyFigure("V85", Cell(NOTHING), "", doubts)
        return
    v85, mean = (number(kmh * options.per_kmh, 1) for kmh in (speeds.v85_kmh, speeds.mean_kmh))
    yield KeyFigure("V85", v85, f"mean {mean.text}", doubts, options.speed_unit)
    if survey.limit_kmh:
        over = share(survey.over_limit_share(survey.speed_counts.sum(axis=(0, 1))))
        yield KeyFigure("Over the limit", over, f"faster than {limit_text(survey)}", doubts)


def warnings(survey: Survey) -> list[str]:
    """What was not measured, and whatever else a reader must know before the figures."""
    quarters, clock, found = survey.quarters, survey.clock, []
    if not survey.observed_ms and not len(survey.traffic.time_ms) and not survey.sensor_sections:
        return [f"Nothing was observed in this period: {clock.period(survey.start_ms, survey.end_ms)}.", *survey.notes]
    if survey.outages:
        lost_ms = sum(end_ms - start_ms for start_ms, end_ms in survey.outages)
        missed = "its traffic" if survey.is_road else "what happened then"
        found.append(f"{duration(lost_ms)} of the period was not observed, and {missed} is in no total.")
    if not quarters.complete[quarters.one_node_ms > 0].all():
        found.append(
            f"Only one node of {survey.traffic.nodes} was working for {duration(quarters.one_node_ms.sum())}. "
            "Directions and speeds were not measured then, and vehicles may have been missed."
        )
    undirected = survey.counts[-1].sum() if survey.directions[-1] == UNKNOWN else 0
    if undirected > 0.1 * survey.total:
        some = f"Direction was not measured for {undirected:,} of {survey.total:,} vehicles."
        found.append(some if undirected < survey.total else "No direction was measured.")
    if survey.total and not survey.speeds:
        found.append("No speed was measured.")
    if survey.is_road and quarters.unreliable_ms.any():
        lengths = {cause: duration(spans.total_ms) for cause, spans in survey.traffic.causes.items()}
        causes = ", ".join(f"{cause} ({length})" if len(lengths) > 1 else cause for cause, length in lengths.items())
        found.append(f"Counts are unreliable for {duration(quarters.unreliable_ms.sum())}: {causes}.")
    if excluded_ms := survey.days.edges_ms[:-1][~survey.day_calendar.kept].tolist():
        found.append(f"Left out of totals, averages, peaks and speeds: {', '.join(map(clock.day, excluded_ms))}.")
    return found + survey.notes


def findings(survey: Survey) -> dict[str, str]:
    """The answers to a client's questions, in plain words."""
    found, options, total = {}, survey.options, survey.total
    if total:
        found["What passed"] = f"{total:,} vehicles were counted{_split(survey.classes, survey.counts.sum(axis=0))}."
        ways = _split(survey.directions, survey.counts.sum(axis=1))
        found["Which way"] = f"{ways[2:]}." if ways else "Direction was not measured."
    if speeds := survey.speeds:
        v50, v85 = (f"{kmh * options.per_kmh:.0f} {options.speed_unit}" for kmh in (speeds.v50_kmh, speeds.v85_kmh))
        over = survey.over_limit_share(survey.speed_counts.sum(axis=(0, 1)))
        found["How fast"] = f"Of {speeds.measured:,} measured, half kept to {v50} or less, and 85% to {v85} (V85)." + (
            "" if over is None else f" {over:.0%} were over the limit of {limit_text(survey)}."
        )
    if survey.before:
        found["What changed"] = change_text(survey.before, survey)
    checked = "The count was not checked against a hand count."
    if survey.comparison and (pair := survey.comparison.total):
        checked = f"In {duration(pair.length_ms)} it counted {pair.counted:,} where a hand count has {pair.by_hand:,}."
    found["How sure"] = f"The counter was listening for {observed(survey).text} of the period. {checked}"
    return found


def _split(group_names: tuple[str, ...], counts: list[int]) -> str:
    if group_names == (UNKNOWN,):
        return ""
    shares = zip(group_names, counts, strict=True)
    return ": " + ", ".join(f"{share(part / sum(counts)).text} {name}" for name, part in shares if part)


def change_text(before: Survey, after: Survey) -> str:
    """The change in volume and V85 on weekdays, or at weekends if only those can be compared."""
    found = [
        each
        for each in change.changes(before, after)
        if each.figure in (change.VOLUME, change.V85) and not each.direction and each.days_before and each.days_after
    ]
    sentences = []
    for each in (each for each in found if each.weekend == found[0].weekend):
        old, new, difference, _ = (cell.text for cell in change.cells(each, after))
        unit = f" {after.options.speed_unit}" if each.figure == change.V85 else ""
        days = "at weekends" if each.weekend else "on weekdays"
        sentences.append(f"{each.figure} {days} went from {old} to {new}{unit} ({difference}): {each.verdict}.")
    return " ".join(sentences) or "Before and after have no whole days of the same kind to compare."


def one_line(text: str) -> str:
    """For a terminal: names in a collected log were never checked by a site file."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def summary_line(survey: Survey) -> str:
    options = survey.options
    parts = [
        f"{duration(survey.observed_ms)} observed ({observed(survey).text})" if survey.observed_ms else "not observed"
    ]
    parts += [section.summary for section in survey.sensor_sections]
    if survey.counted:
        parts.insert(0, f"{survey.total:,} vehicles")
    if excluded := int((~survey.day_calendar.kept).sum()):
        parts.append(f"{excluded} day{'s' * (excluded > 1)} left out")
    peak, doubts = busiest_peak(survey)
    if peak:
        parts.append(f"peak hour {count(peak.vehicles).text}{_bracketed(doubts)}")
    if speeds := survey.speeds:
        v85 = f"V85 {speeds.v85_kmh * options.per_kmh:.1f} {options.speed_unit}"
        parts.append(v85 + _bracketed(caveats.of_speeds(survey)))
    if not survey.quarters.complete[survey.quarters.one_node_ms > 0].all():
        parts.append(f"directions and speeds not measured for {duration(survey.quarters.one_node_ms.sum())}")
    elif survey.total and not survey.named_directions:
        parts.append("directions not measured")
    if survey.comparison and (total := survey.comparison.total):
        error = "" if total.error is None else f" ({total.error:+.1%})"
        parts.append(f"{total.counted:,} against {total.by_hand:,} by hand{error}")
    changed = f" {change_text(survey.before, survey)}" if survey.before else ""
    return one_line(f"{survey.title}: {', '.join(parts)}.{changed}")


def _bracketed(doubts: list[str]) -> str:
    return f" [{'; '.join(doubts)}]" if doubts else ""
