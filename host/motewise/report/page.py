"""Chooses what the page shows for a count of any length, so that a year is still a small page."""

import importlib.metadata
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motewise.boards.faults import LOW_MV
from motewise.report import charts, formatting
from motewise.report.bins import UNKNOWN, Bins
from motewise.report.clock import MINUTE_MS, Clock
from motewise.report.figures import Peak, Speeds, average_day, speeds
from motewise.report.html import render
from motewise.report.survey import Options, Survey

_MAX_BARS = 400
_MAX_ROWS = 800  # a longer table shows its busiest day or its last rows; the CSV has all
_MAX_CROSS_COLUMNS = 8  # columns for direction and class together
_MAX_UNDATED_SECTIONS = 12


class Row(NamedTuple):
    label: str
    status: str
    cells: list[str]
    coverage: str
    unreliable: str


class CountTable(NamedTuple):
    title: str
    remark: str
    extra_titles: list[str]
    rows: list[Row]


class SpeedRow(NamedTuple):
    name: str
    speeds: Speeds
    over_limit: float | None


class Section:
    """A survey's charts and tables, for the template."""

    def __init__(self, survey: Survey, options: Options) -> None:
        self.survey = survey
        self.options = options
        self.counts = survey.quarters.counts.sum(axis=0)
        self.class_colours = charts.class_colours(survey.classes)
        self.low_batteries = [board for board in survey.boards if board.battery_mv and board.battery_mv < LOW_MV]
        self.unreliable_ms = int(survey.quarters.unreliable_ms.sum())

    def _labels(self, bins: Bins, part: slice = slice(None)) -> list[str]:
        survey, clock = self.survey, self.survey.clock
        starts_ms = bins.edges_ms[:-1][part].tolist()
        if bins is survey.months:
            return [f"{clock.at(start_ms):%B %Y}" for start_ms in starts_ms]
        if bins is survey.days:
            return list(map(clock.day, starts_ms))
        if len(survey.days) == 1 or not clock.dated:
            return list(map(clock.time, starts_ms))
        return [f"{clock.day(start_ms, year=False)}, {clock.time(start_ms)}" for start_ms in starts_ms]

    @cached_property
    def volume(self) -> tuple[str, charts.Chart]:
        survey = self.survey
        if survey.minutes is not None:
            bins, unit = survey.minutes, "minute" if survey.minutes.length_ms[0] == MINUTE_MS else "5 minutes"
        else:
            choices = (survey.quarters, "15 minutes"), (survey.hours, "hour"), (survey.days, "day")
            bins, unit = next((pair for pair in choices if len(pair[0]) <= _MAX_BARS), (survey.months, "month"))
        return unit, charts.volume_chart(bins, survey.clock, survey.classes, self._labels(bins))

    @cached_property
    def calendar(self) -> charts.Chart | None:
        survey = self.survey
        if len(survey.quarters) <= _MAX_BARS or not survey.clock.dated:
            return None
        return charts.calendar_chart(survey.quarters, survey.days, survey.clock)

    @cached_property
    def profile(self) -> charts.Chart | None:
        survey = self.survey
        if not survey.clock.dated or survey.quarters.complete.sum() < 24:
            return None
        return charts.profile_chart(average_day(survey.quarters, survey.clock), survey.directions)

    @cached_property
    def speed(self) -> charts.Chart | None:
        survey, options = self.survey, self.options
        if not survey.speeds:
            return None
        markers = {"V85": survey.speeds.v85_kmh * options.per_kmh}
        if options.speed_limit:
            markers["limit"] = options.speed_limit
        return charts.speed_chart(survey.speed_counts.sum(axis=1), survey.directions, options.per_kmh, markers)

    @cached_property
    def speed_rows(self) -> list[SpeedRow]:
        survey, options = self.survey, self.options
        groups = [("All", survey.speed_counts.sum(axis=(0, 1)))]
        for names, axis in (survey.directions, 1), (survey.classes, 0):
            groups += [
                pair for pair in zip(names, survey.speed_counts.sum(axis=axis), strict=True) if pair[0] != UNKNOWN
            ]
        rows = []
        for name, counts in groups:
            if found := speeds(counts):
                over = np.arange(len(counts)) / 10 * options.per_kmh > (options.speed_limit or 0)
                rows.append(SpeedRow(name, found, counts[over].sum() / found.measured if options.speed_limit else None))
        return rows

    @cached_property
    def peaks(self) -> list[tuple[str, Peak]]:
        named = {"Morning": (0,), "Afternoon": (1,)} if self.survey.clock.dated else {"Busiest": (0, 1)}
        return [(name, peak) for name, halves in named.items() if (peak := self.survey.peak(halves))]

    @cached_property
    def columns(self) -> tuple[list[tuple[str, list[str]]], np.ndarray]:
        """The count tables' headings in groups, and for each column a mask over [direction, class]."""
        directions, classes = self.survey.directions, self.survey.classes
        direction_masks, class_masks = np.eye(len(directions), dtype=int), np.eye(len(classes), dtype=int)
        named = [at for at, name in enumerate(directions) if at < 2 and len(directions) > 1]
        groups: list[tuple[str, list[str]]] = []
        masks = []
        if named and 1 < len(classes) <= _MAX_CROSS_COLUMNS // 2:
            groups += [(directions[at], list(classes)) for at in named]
            masks += [np.outer(direction_masks[at], kind) for at in named for kind in class_masks]
            if len(directions) > 2:
                groups.append(("direction", [UNKNOWN]))
                masks.append(np.outer(direction_masks[2], class_masks.sum(axis=0)))
        else:
            if named:
                groups.append(("direction", list(directions)))
                masks += [np.outer(direction, class_masks.sum(axis=0)) for direction in direction_masks]
            if len(classes) > 1:
                groups.append(("class", list(classes)))
                masks += [np.outer(direction_masks.sum(axis=0), kind) for kind in class_masks]
        return groups, np.array(masks, int).reshape(len(masks), len(directions), len(classes))

    @cached_property
    def tables(self) -> list[CountTable]:
        survey = self.survey
        tables = []
        if survey.clock.dated and len(survey.days) > 62:
            tables.append(self._table("Monthly counts", survey.months))
        if survey.clock.dated:
            part = slice(max(0, len(survey.days) - _MAX_ROWS), None)
            daily = self._table("Daily counts", survey.days, part, f"the last {_MAX_ROWS} days" if part.start else "")
            for row, peaks in zip(daily.rows, survey.peaks[part], strict=True):
                row.cells.extend(_peak_cell(peak, survey.clock) for peak in peaks)
            tables.append(daily._replace(extra_titles=["Morning peak", "Afternoon peak"]))
        busiest = int(survey.days.totals.argmax())
        for title, bins in ("Hourly counts", survey.hours), ("15-minute counts", survey.quarters):
            if len(bins) <= _MAX_ROWS:
                tables.append(self._table(title, bins))
            else:
                part = slice(*np.searchsorted(bins.edges_ms[:-1], survey.days.edges_ms[busiest : busiest + 2]))
                tables.append(self._table(title, bins, part, "the busiest day"))
        return tables

    def _table(self, title: str, bins: Bins, part: slice = slice(None), remark: str = "") -> CountTable:
        counts = np.einsum("bdc,kdc->bk", bins.counts[part], self.columns[1]).tolist()
        rows = []
        for at, label, cells in zip(range(len(bins))[part], self._labels(bins, part), counts, strict=True):
            mark = "" if bins.complete[at] else formatting.AT_LEAST
            texts = [f"{mark}{count:,}" for count in (*cells, bins.totals[at])]
            if self.survey.heavy:
                texts.append(formatting.percent(self.survey.heavy_share_of(bins.counts[at].sum(axis=0))))
            if self.speed:
                texts.append(formatting.number(bins.v85_kmh[at, -1] * self.options.per_kmh, 1))
            unreliable = formatting.coverage(bins.unreliable_ms[at] / bins.length_ms[at], False)
            covered = formatting.coverage(bins.coverage[at], bins.complete[at])
            rows.append(Row(label, bins.status[at], texts, covered, unreliable if bins.unreliable_ms[at] else ""))
        return CountTable(title, remark, [], rows)


def _peak_cell(peak: Peak | None, clock: Clock) -> str:
    if peak is None:
        return formatting.NOTHING
    return f"{'' if peak.certain else formatting.AT_LEAST}{peak.vehicles:,} at {clock.time(peak.start_ms)}"


def _longest(spans_ms: list[tuple[int, int]], max_spans: int = 10) -> list[tuple[int, int]]:
    return sorted(sorted(spans_ms, key=lambda span: span[0] - span[1])[:max_spans])


def render_report(
    surveys: Sequence[Survey], options: Options, inputs: Sequence[Path], remark: str, sheet_names: Sequence[str]
) -> str:
    """A site with dates only lists its undated runs. One with none has a section for each."""
    dated = {survey.site.name for survey in surveys if not survey.run}
    undated = sorted((s for s in surveys if s.site.name not in dated), key=lambda survey: -survey.observed_ms)
    omitted = {id(survey) for survey in undated[_MAX_UNDATED_SECTIONS:]}
    shown = [s for s in surveys if not (s.run and s.site.name in dated) and id(s) not in omitted]
    return render(
        "report.html",
        surveys=surveys,
        inputs=inputs,
        remark=remark,
        options=options,
        sections=[Section(survey, options) for survey in shown],
        anchors={id(survey): f"site{at}" for at, survey in enumerate(shown, 1)},
        anchor_key=id,
        sheet_names=sheet_names,
        longest=_longest,
        sparkline=charts.sparkline,
        made=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        version=importlib.metadata.version("motewise"),
    )
