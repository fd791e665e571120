"""Chooses what the page shows for a count of any length, so that a year is still a small page."""

import importlib.metadata
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from motewise.boards.faults import LOW_MV
from motewise.report import charts, summary
from motewise.report.clock import MINUTE_MS
from motewise.report.contents import Contents, contents, overview_table
from motewise.report.figures import WEEKDAYS, WEEKEND, speeds
from motewise.report.html import render
from motewise.report.survey import Survey
from motewise.report.tables import Table
from motewise.report.volume_tables import bin_labels, count_table

_MAX_BARS = 400
_MAX_DAYS_WITHOUT_MONTHS = 62


class Section:
    """A survey's charts, and the tables that only the page has, for the template."""

    def __init__(self, tables: Contents) -> None:
        self.tables = tables
        self.survey = survey = tables.survey
        self.findings = summary.findings(survey)
        self.low_batteries = [board for board in survey.boards if board.battery_mv and board.battery_mv < LOW_MV]
        self.period = summary.period_text(survey)

    @cached_property
    def volume(self) -> tuple[str, charts.Chart]:
        survey = self.survey
        if survey.minutes is not None:
            bins, unit = survey.minutes, "minute" if survey.minutes.length_ms[0] == MINUTE_MS else "5 minutes"
        else:
            choices = (survey.quarters, "15 minutes"), (survey.hours, "hour"), (survey.days, "day")
            bins, unit = next((pair for pair in choices if len(pair[0]) <= _MAX_BARS), None) or (survey.months, "month")
        labels = [cell.text for cell in bin_labels(survey, bins)]
        return unit, charts.volume_chart(bins, survey.clock, survey.classes, labels)

    @cached_property
    def calendar(self) -> charts.Chart | None:
        survey = self.survey
        if len(survey.quarters) <= _MAX_BARS or not survey.clock.dated:
            return None
        return charts.calendar_chart(survey.quarters, survey.days, survey.clock)

    @cached_property
    def profiles(self) -> dict[str, charts.Chart]:
        """On one scale."""
        survey = self.survey
        means = {"The average weekday": survey.profile(WEEKDAYS), "The average weekend day": survey.profile(WEEKEND)}
        means = {title: each for title, each in means.items() if np.isfinite(each[:, -1]).sum() >= 16}
        columns = {"all": -1} | {survey.directions[at]: at for at in survey.named_directions}
        top = max((float(np.nanmax(each)) for each in means.values()), default=0)
        return {
            title: charts.day_chart({name: each[:, at] for name, at in columns.items()}, charts.PROFILE_COLOURS, top)
            for title, each in means.items()
        }

    @cached_property
    def speed(self) -> charts.Chart:
        survey, per_kmh = self.survey, self.survey.options.per_kmh
        markers = {"V85": survey.speeds and survey.speeds.v85_kmh, "limit": survey.limit_kmh}
        shown = {name: kmh * per_kmh for name, kmh in markers.items() if kmh}
        return charts.speed_chart(survey.speed_counts.sum(axis=1), survey.directions, per_kmh, shown)

    @cached_property
    def speed_by_hour(self) -> charts.Chart:
        survey = self.survey
        hours = list(map(speeds, survey.hourly_speed_counts.sum(axis=0)))
        lines_kmh = {
            "V85": [each.v85_kmh if each else np.nan for each in hours],
            "mean": [each.mean_kmh if each else np.nan for each in hours],
        } | ({"limit": [survey.limit_kmh] * 24} if survey.limit_kmh else {})
        lines = {name: np.array(each) * survey.options.per_kmh for name, each in lines_kmh.items()}
        return charts.day_chart(lines, charts.SPEED_COLOURS, float(np.nanmax(list(lines.values()))))

    @cached_property
    def counts(self) -> list[Table]:
        survey = self.survey
        long = survey.clock.dated and len(survey.days) > _MAX_DAYS_WITHOUT_MONTHS
        periods = {"Monthly counts": survey.months} if long else {}
        periods |= {"Hourly counts": survey.hours, "15-minute counts": survey.quarters}
        return [count_table(survey, title, bins) for title, bins in periods.items()]


def render_report(surveys: Sequence[Survey], inputs: Sequence[Path], remark: str, sheet_names: Sequence[str]) -> str:
    sections = list(map(Section, contents(surveys)))
    return render(
        "report.html",
        site_names=list(dict.fromkeys(survey.site.name for survey in surveys)),
        overview=overview_table(surveys) if len(sections) > 1 else None,
        anchors={section.survey.title: f"site{at}" for at, section in enumerate(sections, 1)},
        sections=sections,
        inputs=inputs,
        remark=remark,
        sheet_names=sheet_names,
        made=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        version=importlib.metadata.version("motewise"),
    )
