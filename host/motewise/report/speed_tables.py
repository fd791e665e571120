"""Tables of how fast vehicles went: overall, by hour of the day, and in bins."""

import numpy as np

from motewise.report import tables
from motewise.report.bins import UNKNOWN
from motewise.report.figures import FEW_SPEEDS, speed_bin, speeds
from motewise.report.survey import Survey
from motewise.report.tables import FEW, NOTHING, Cell, Row, Table, names, number, share, starred

_MAX_BINS = 12
_FEW_NOTE = f"{FEW} From fewer than {FEW_SPEEDS} measured vehicles."


def _over_title(survey: Survey) -> list[str]:
    return [f"Over {survey.limit_kmh * survey.options.per_kmh:.3g}"] if survey.limit_kmh else []


def _figures(survey: Survey, by_speed: np.ndarray) -> dict[str, Cell]:
    """By the column's title."""
    found = speeds(by_speed)
    titles = "Mean", "V15", "V50", "V85", "V95"
    cells = {
        title: number(found[at] * survey.options.per_kmh if found else None, 1) for at, title in enumerate(titles, 1)
    }
    cells |= dict.fromkeys(_over_title(survey), share(survey.over_limit_share(by_speed)))
    few = bool(found and found.measured < FEW_SPEEDS)
    return {"Measured": number(found and found.measured)} | {title: starred(cell, few) for title, cell in cells.items()}


def _note(rows: list[Row]) -> str:
    return _FEW_NOTE if any(cell.text.endswith(FEW) for row in rows for cell in row.cells[1:]) else ""


def speed_table(survey: Survey) -> Table:
    counts = survey.speed_counts
    groups = [("All", counts.sum(axis=(0, 1)))]
    for group_names, axis in (survey.directions, 1), (survey.classes, 0):
        groups += [pair for pair in zip(group_names, counts.sum(axis=axis), strict=True) if pair[0] != UNKNOWN]
    rows = [
        Row([Cell(name), *_figures(survey, by_speed).values()], "" if at else "total")
        for at, (name, by_speed) in enumerate(groups)
        if by_speed[1:].any()
    ]
    return Table("Speed", names("", *_figures(survey, groups[0][1])), rows, survey.options.speed_unit, _note(rows))


def _hours(survey: Survey) -> list[int]:
    """The hours of the day that were observed."""
    return np.unique(survey.calendar.quarter[survey.calendar.kept & survey.quarters.seen] // 4).tolist()


def _by_hour(survey: Survey, counts: np.ndarray) -> list[tuple[Cell, np.ndarray, str]]:
    """The label, passes by speed, and state of each row, from passes by [hour, speed]."""
    rows = [(tables.hour(hour), counts[hour], "") for hour in _hours(survey)]
    return [*rows, (Cell("All"), counts.sum(axis=0), "total")]


def speed_by_hour_table(survey: Survey) -> Table:
    """All directions together. `speed_bin_tables` has each one."""
    titles = ["Measured", "Mean", "V15", "V50", "V85", "V95", *_over_title(survey)]
    rows = [
        Row([label, *map(_figures(survey, by_speed).__getitem__, titles)], state)
        for label, by_speed, state in _by_hour(survey, survey.hourly_speed_counts.sum(axis=0))
    ]
    remark = f"{survey.options.speed_unit}, all days and directions"
    return Table("Speed by time of day", names("From", *titles), rows, remark, _note(rows))


def speed_bin_tables(survey: Survey) -> list[Table]:
    """For each direction, vehicles by hour of the day and speed. The outer bins take the slowest and the fastest."""
    counts, per_kmh = survey.hourly_speed_counts, survey.options.per_kmh
    measured = np.cumsum(counts[:, :, 1:].sum(axis=(0, 1)))
    usual_dkmh = np.searchsorted(measured, np.array([0.005, 0.995]) * measured[-1]) + 1
    step = next(step for step in (5, 10, 20, 50) if np.ptp(speed_bin(usual_dkmh, per_kmh, step)) < _MAX_BINS)
    lowest, highest = speed_bin(usual_dkmh, per_kmh, step).tolist()
    highest = max(highest, lowest + 1)
    which = speed_bin(np.arange(1, counts.shape[2]), per_kmh, step).clip(lowest, highest) - lowest
    edges = range((lowest + 1) * step, (highest + 1) * step, step)
    bin_titles = [f"<{edges[0]}", *(f"{edge}–{edge + step}" for edge in edges[:-1]), f"{edges[-1]}+"]
    titles = ["Mean", "V85", *_over_title(survey)]
    groups = {survey.directions[at]: counts[at] for at in survey.named_directions}
    found = []
    for name, by_hour in (groups or {"all directions": counts.sum(axis=0)}).items():
        rows = []
        for label, by_speed, state in _by_hour(survey, by_hour):
            binned = np.bincount(which, by_speed[1:], len(bin_titles))
            cells = list(map(number, binned)) if binned.any() else names(*[NOTHING] * len(binned))
            rows.append(Row([label, *cells, *map(_figures(survey, by_speed).__getitem__, titles)], state))
        remark = f"vehicles by {survey.options.speed_unit}, all days"
        found.append(Table(f"Speed bins: {name}", names("From", *bin_titles, *titles), rows, remark, _note(rows)))
    return found
