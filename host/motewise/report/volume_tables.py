"""Tables of how many vehicles passed: by class, hour and day, with peaks and averages."""

import calendar
from collections.abc import Iterator, Sequence

import numpy as np

from motewise.report import caveats, tables
from motewise.report.bins import UNKNOWN, Bins
from motewise.report.figures import FEW_SPEEDS, PERIODS, WEEK, WEEKDAYS, WEEKEND, HourGrid, Peak
from motewise.report.survey import Survey
from motewise.report.tables import NOTHING, Cell, Row, Table, count, names, number, prose, share

MAX_ROWS = 800  # a longer table shows its busiest day or its last rows; the CSV has all
_PERIODS = ", ".join(f"{hours} h is {first:02}–{last:02}" for hours, (first, last) in PERIODS.items() if first)
_MAX_CROSS_CLASSES = 3  # for a column for each direction and class together


def class_table(survey: Survey) -> Table:
    counts, named = survey.counts, survey.named_directions
    shown = [at for at, row in enumerate(counts) if at in named or (named and row.any())]
    rows = []
    for at, name in enumerate(survey.classes):
        label = f"{name} (heavy)" if at in survey.heavy and name.casefold() != "heavy" else name
        total = counts[:, at].sum()
        cells = [*map(number, counts[shown, at]), number(total), share(total / (survey.total or np.nan))]
        rows.append(Row([Cell(label), *cells]))
    rows.append(Row([Cell("All"), *map(number, counts[shown].sum(axis=1)), number(survey.total), Cell("")], "total"))
    return Table("Class and direction", names("Class", *(survey.directions[at] for at in shown), "All", "Share"), rows)


def _named_peaks(survey: Survey) -> Iterator[tuple[str, Peak, list[str]]]:
    """Each kind of peak hour that the count has, with its caveats."""
    kinds: dict[str, tuple[Sequence[int], range]] = {"Busiest hour": ((0, 1), WEEK)}
    if survey.clock.dated:
        kinds = {
            "Weekday morning": ((0,), WEEKDAYS),
            "Weekday afternoon": ((1,), WEEKDAYS),
            "Weekend": ((0, 1), WEEKEND),
        }
    for name, (halves, weekdays) in kinds.items():
        if peak := survey.peak(halves, weekdays):
            yield name, peak, caveats.of_peak(survey, peak, halves, weekdays)


def busiest_peak(survey: Survey) -> tuple[Peak | None, list[str]]:
    peak = survey.peak()
    return peak, caveats.of_peak(survey, peak, (0, 1), WEEK) if peak else []


def peak_table(survey: Survey) -> Table | None:
    rows = []
    for name, peak, doubts in _named_peaks(survey):
        volumes = [peak.vehicles, *(peak.by_direction[at] for at in survey.named_directions)]
        total, *ways = [count(each, not peak.complete, peak.unreliable) for each in volumes]
        when = tables.moment(survey.clock, peak.start_ms)
        rows.append(Row([Cell(name), when, total, number(peak.factor, 2), *ways, prose("; ".join(doubts), bad=True)]))
    header = [
        *names("", "Hour from", "All", "PHF", *(survey.directions[at] for at in survey.named_directions)),
        prose(""),
    ]
    return Table("Peak hours", header, rows) if rows else None


def _grid_cell(grid: HourGrid, day: int, direction: int) -> Cell:
    counts, seen, partial, unreliable = (values[day, direction] for values in grid)
    if not seen:  # nor partial, if the clock skipped the hour
        return Cell(NOTHING, state="missing" if partial else "")
    return count(counts, partial, unreliable)


def _profile_peak(profile: np.ndarray, half: int) -> list[Cell]:
    """The start and volume of a mean day's busiest hour, if all of that half of the day is known."""
    hours = np.convolve(profile, np.ones(4), "valid")[48 * half : 48 * (half + 1)]
    if not hours.max() > 0:
        return names(NOTHING, NOTHING)
    start = 48 * half + int(hours.round(6).argmax())
    return [tables.hour(start // 4, start % 4 * 15), number(hours.max())]


def _peak_cells(survey: Survey, peak: Peak | None) -> list[Cell]:
    if peak is None:
        return names(NOTHING, NOTHING)
    return [tables.time_of_day(survey.clock, peak.start_ms), count(peak.vehicles, not peak.certain, peak.unreliable)]


def _averages(survey: Survey) -> dict[str, np.ndarray]:
    return {"5-day average": survey.profile(WEEKDAYS), "7-day average": survey.seven_day_profile}


def _average_note(survey: Survey) -> str:
    doubts = {"5-day": caveats.of_average(survey, WEEKDAYS), "7-day": caveats.of_seven_days(survey)}
    return " ".join(f"{name} average: {'; '.join(found)}." for name, found in doubts.items() if found)


def hour_tables(survey: Survey) -> list[Table]:
    """A row for each hour and total, and a column for each day. Past a week, for the mean of each day of the week."""
    by_date = len(survey.days) <= 7
    days = range(len(survey.days) if by_date else 0)
    means = ({} if by_date else {calendar.day_abbr[day]: survey.profile([day]) for day in WEEK}) | _averages(survey)
    spans = [(tables.hour(hour), hour, hour + 1) for hour in range(24)]
    spans += [(Cell(f"{hours} h"), first, last) for hours, (first, last) in PERIODS.items()]
    grids = [survey.hour_grid.between(first, last) for _, first, last in spans]
    kept = survey.day_calendar.kept
    dates = [tables.day(survey.clock, survey.days.edges_ms[day]) for day in days]
    found = []
    for direction in -1, *survey.named_directions:
        rows = []
        for (label, first, last), grid in zip(spans, grids, strict=True):
            cells = [_grid_cell(grid, day, direction) for day in days]
            cells = [cell if kept[day] else cell._replace(state="excluded") for day, cell in enumerate(cells)]
            cells += [number(profile[4 * first : 4 * last, direction].sum()) for profile in means.values()]
            rows.append(Row([label, *cells], "total" if last - first > 1 else ""))
        title = f"Vehicles by hour: {'all directions' if direction < 0 else survey.directions[direction]}"
        remark = _PERIODS if by_date else f"the mean of each day of the week; {_PERIODS}"
        found.append(Table(title, [Cell("From"), *dates, *names(*means)], rows, remark))
    return found


def _quality_header(survey: Survey) -> list[Cell]:
    remarks = survey.traffic.causes or not survey.quarters.seen.all() or not survey.calendar.kept.all()
    return [Cell("Coverage"), *[prose("")] * bool(remarks)]


def _quality_cells(bins: Bins, at: int, header: list[Cell], kept: bool) -> list[Cell]:
    remarks = ["not observed"] * (not bins.seen[at]) + ["left out"] * (not kept)
    if unreliable_ms := bins.unreliable_ms[at]:
        unreliable = tables.coverage(unreliable_ms / bins.length_ms[at], unreliable_ms == bins.length_ms[at])
        remarks.append(f"{unreliable.text} unreliable: {bins.causes[at]}")
    cells = [tables.coverage(bins.coverage[at], bins.unbroken[at]), prose(", ".join(remarks), bool(unreliable_ms))]
    return cells[: len(header)]


def _mix_header(survey: Survey) -> list[Cell]:
    return names(*["Heavy share"] * bool(survey.heavy), *["V85"] * bool(survey.traffic.speed_dkmh.any()))


def _mix_cells(survey: Survey, bins: Bins, at: int, header: list[Cell]) -> list[Cell]:
    v85 = number(bins.v85_kmh[at, -1] * survey.options.per_kmh, 1)
    cells = {
        "Heavy share": share(survey.heavy_share_of(bins.counts[at].sum(axis=0)), 0),
        "V85": tables.starred(v85, bins.measured[at, -1] < FEW_SPEEDS),
    }
    return [cells[title.text] for title in header]


def daily_table(survey: Survey) -> Table:
    days, kept, mix, quality = survey.days, survey.day_calendar.kept, _mix_header(survey), _quality_header(survey)
    grids = [survey.hour_grid.between(*hours) for hours in PERIODS.values()]
    rows = []
    for day in range(len(days))[-MAX_ROWS:]:
        label = tables.day(survey.clock, days.edges_ms[day], year=len(days) > 300)
        peaks = [cell for peak in survey.peaks[day] for cell in _peak_cells(survey, peak)]
        totals = [_grid_cell(grid, day, -1) for grid in grids]
        rest = _mix_cells(survey, days, day, mix) + _quality_cells(days, day, quality, kept[day])
        rows.append(Row([label, *totals, *peaks, *rest], "" if kept[day] else "excluded"))
    totals_header = names(
        "Day", *(f"{hours} h" for hours in PERIODS), "AM peak", "AM vehicles", "PM peak", "PM vehicles"
    )
    blank = [title._replace(text="") for title in (*mix, *quality)]
    for name, profile in _averages(survey).items():
        totals = [number(profile[4 * first : 4 * last, -1].sum()) for first, last in PERIODS.values()]
        peaks = [cell for half in (0, 1) for cell in _profile_peak(profile[:, -1], half)]
        rows.append(Row([Cell(name), *totals, *peaks, *blank], "total"))
    remark = f"the last {MAX_ROWS} days" if len(days) > MAX_ROWS else _PERIODS
    return Table("Daily totals", [*totals_header, *mix, *quality], rows, remark, _average_note(survey))


def bin_labels(survey: Survey, bins: Bins, part: slice = slice(None)) -> list[Cell]:
    clock, starts_ms = survey.clock, bins.edges_ms[:-1][part].tolist()
    if bins is survey.days:
        return [tables.day(clock, start_ms, year=True) for start_ms in starts_ms]
    if bins.length_ms[0] > survey.days.length_ms.max():
        return [Cell(f"{clock.at(start_ms):%B %Y}", clock.at(start_ms).date(), "mmmm yyyy") for start_ms in starts_ms]
    label = tables.time_of_day if len(survey.days) == 1 else tables.moment
    return [label(clock, start_ms) for start_ms in starts_ms]


def _count_columns(survey: Survey) -> list[tuple[str, int | None, int | None]]:
    """Each column's title, direction and class. None is all of them."""
    ways = [(name, at) for at, name in enumerate(survey.directions) if len(survey.directions) > 1]
    kinds = [(name, at) for at, name in enumerate(survey.classes) if len(survey.classes) > 1]
    columns: list[tuple[str, int | None, int | None]] = []
    for way, direction in ways:
        if way != UNKNOWN and 0 < len(kinds) <= _MAX_CROSS_CLASSES:
            columns += [(f"{way} {kind}", direction, at) for kind, at in kinds]
        else:
            columns.append(("unknown direction" if way == UNKNOWN else way, direction, None))
    if not ways or len(kinds) > _MAX_CROSS_CLASSES:
        columns += [(kind, None, at) for kind, at in kinds]
    return [*columns, ("All", None, None)]


def count_table(survey: Survey, title: str, bins: Bins) -> Table:
    """A row for each bin, or for those of the busiest day if there are too many."""
    part, remark = slice(None), ""
    if len(bins) > MAX_ROWS:
        busiest = int(survey.days.totals.argmax())
        part = slice(*np.searchsorted(bins.edges_ms[:-1], survey.days.edges_ms[busiest : busiest + 2]))
        remark = "the busiest day; the CSV has all"
    columns, mix, quality = _count_columns(survey), _mix_header(survey), _quality_header(survey)
    kept = survey.calendar_of(bins).kept | (bins.length_ms > survey.days.length_ms.max())  # a month has all its days
    rows = []
    for at, label in zip(range(len(bins))[part], bin_labels(survey, bins, part), strict=True):
        cells = [label]
        for _, direction, kind in columns:
            status = bins.status[at] if direction is None else bins.direction_status[at, direction]
            counts = bins.counts[
                at, slice(None) if direction is None else direction, slice(None) if kind is None else kind
            ]
            cells.append(count(np.nan if status == "missing" else counts.sum(), status == "partial")._replace(state=""))
        cells += [*_mix_cells(survey, bins, at, mix), *_quality_cells(bins, at, quality, kept[at])]
        rows.append(Row(cells, "" if bins.complete[at] else str(bins.status[at])))
    return Table(title, [*names("From", *(column[0] for column in columns)), *mix, *quality], rows, remark)
