"""Which tables a survey has, for the page and the workbook alike."""

from collections.abc import Sequence

from motewise.report import quality_tables, speed_tables, summary, tables, volume_tables
from motewise.report.change import change_table
from motewise.report.clock import HOUR_MS
from motewise.report.survey import Survey
from motewise.report.tables import NOTHING, Cell, Row, Table, names, number, prose

_MAX_UNDATED_SECTIONS = 12
_MIN_BY_HOUR_MS = 4 * HOUR_MS  # a shorter count has no tables by day and hour


class Contents:
    """`undated` are the runs that a dated survey lists, and that are in none of its figures."""

    def __init__(self, survey: Survey, undated: Sequence[Survey]) -> None:
        self.survey = survey
        self.undated = undated
        self.details = summary.details(survey)
        self.key_figures = list(summary.key_figures(survey).values())
        self.warnings = summary.warnings(survey)
        self.by_hour = survey.counted and survey.clock.dated and survey.end_ms - survey.start_ms > _MIN_BY_HOUR_MS
        self.classes = volume_tables.class_table(survey) if survey.counted else None
        self.peaks = volume_tables.peak_table(survey)
        self.daily = volume_tables.daily_table(survey) if self.by_hour else None
        self.hours = volume_tables.hour_tables(survey) if self.by_hour else []
        self.speeds = speed_tables.speed_table(survey) if survey.speeds else None
        self.speeds_by_hour = speed_tables.speed_by_hour_table(survey) if survey.speeds and self.by_hour else None
        self.speed_bins = speed_tables.speed_bin_tables(survey) if survey.speeds and survey.clock.dated else []
        self.change = change_table(survey.before, survey) if survey.before else None
        self.hand_count = quality_tables.hand_count_table(survey, survey.comparison) if survey.comparison else None
        self.sensors = list(map(tables.sensor_table, survey.sensor_sections))
        self.boards = quality_tables.board_table(survey) if survey.boards else None

    def gaps(self, max_spans: int | None = None) -> Table | None:
        return quality_tables.gap_table(self.survey, self.undated, max_spans)

    def all_tables(self) -> list[Table]:
        rows = [Row([Cell(title), prose(text)]) for title, text in self.details.items()]
        for figure in self.key_figures:
            remark = "; ".join(filter(None, [figure.unit, figure.remark, *figure.caveats]))
            rows.append(Row([Cell(figure.title), figure.cell, prose(remark)]))
        first = [Table("Summary", [], rows), self.classes, self.peaks, self.change, self.daily, *self.hours]
        speed = [self.speeds, self.speeds_by_hour, *self.speed_bins]
        return list(filter(None, [*first, *speed, self.hand_count, *self.sensors, self.gaps(), self.boards]))


def contents(surveys: Sequence[Survey]) -> list[Contents]:
    """A site with dated records only lists its undated runs. One with none has a part for each of the longest."""
    dated = {s.site.name for s in surveys if not s.run and (s.traffic.stretches or s.total)}
    undated = sorted((s for s in surveys if s.run and s.site.name not in dated), key=lambda s: -s.observed_ms)
    return [
        Contents(s, [] if s.run else [each for each in surveys if each.run and each.site == s.site])
        for s in surveys
        if not s.run or s in undated[:_MAX_UNDATED_SECTIONS]
    ]


def overview_table(surveys: Sequence[Survey]) -> Table:
    titles = ["Coverage", "Vehicles", "5-day average", "7-day average", "Heavy share", "V85"]
    titles += ["Over the limit"] * any(survey.limit_kmh for survey in surveys)
    rows = []
    for survey in surveys:
        figures = summary.key_figures(survey)
        cells = [
            tables.starred(figures[title].cell, bool(figures[title].caveats)) if title in figures else Cell(NOTHING)
            for title in titles
        ]
        peak, doubts = volume_tables.busiest_peak(survey)
        cells.insert(4, tables.starred(number(peak and peak.vehicles), bool(doubts)))
        period = survey.clock.period(survey.start_ms, survey.end_ms)
        unseen = survey.is_road and not survey.observed_ms and not survey.total
        rows.append(Row([Cell(survey.title), *cells, prose(period + ": not observed" * unseen)], "missing" * unseen))
    titles.insert(4, "Peak hour")
    titles[6] += f", {surveys[0].options.speed_unit}"
    note = f"{tables.FEW} Rests on unreliable or incomplete time, or on few speeds. The site's own part says which."
    starred = any(cell.text.endswith(tables.FEW) for row in rows for cell in row.cells[1:])
    return Table("Key figures", [*names("Site", *titles), prose("Period")], rows, note=note * starred)
