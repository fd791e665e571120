"""Before and after: the change in volume and speed, judged against the variation from day to day."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewise.report import caveats
from motewise.report.figures import FEW_SPEEDS, WEEKDAYS, WEEKEND
from motewise.report.survey import Survey
from motewise.report.tables import Cell, Row, Table, names, number, prose, share

_MIN_COVERAGE = 0.99
_MAX_UNRELIABLE = 0.1
VOLUME, V85, MEAN, OVER_LIMIT = "Vehicles a day", "V85", "Mean speed", "Over the limit"


class Change(NamedTuple):
    """One figure, as the mean of its daily values. Speeds are in km/h."""

    figure: str
    weekend: bool
    direction: str | None  # None: all
    before: float  # NaN with no day
    after: float
    days_before: int
    days_after: int
    margin: float  # half the 95% interval of the difference, by Welch's t; NaN with under two days on a side

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> str:
        if np.isnan(self.margin):
            return "too few whole days to judge"
        return f"{'beyond' if abs(self.difference) > self.margin else 'within'} day-to-day variation"


def _whole_days(survey: Survey, weekdays: range) -> np.ndarray:
    days = survey.days
    sound = (days.coverage >= _MIN_COVERAGE) & (days.unreliable_ms <= _MAX_UNRELIABLE * days.length_ms)
    return sound & survey.day_calendar.on(weekdays)


def _daily(survey: Survey, figure: str, weekdays: range, direction: str | None) -> np.ndarray:
    days = survey.days
    column = -1 if direction is None else survey.directions.index(direction)
    used = _whole_days(survey, weekdays) & days.usable[:, column]
    if figure == VOLUME:
        counts = days.totals if direction is None else days.by_direction[:, column]
        return counts[used] / np.where(days.unbroken, 1, days.coverage)[used]
    used &= days.measured[:, column] >= FEW_SPEEDS
    if figure == OVER_LIMIT:
        return days.over_limit[used, column] / days.measured[used, column]
    return (days.v85_kmh if figure == V85 else days.mean_kmh)[used, column]


def _margin(before: np.ndarray, after: np.ndarray) -> float:
    from scipy.special import stdtrit

    if min(len(before), len(after)) < 2:
        return np.nan
    sizes = np.array([len(before), len(after)])
    variances = np.array([before.var(ddof=1), after.var(ddof=1)]) / sizes
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))


def changes(before: Survey, after: Survey) -> Iterator[Change]:
    """Weekdays are compared with weekdays, and weekends with weekends. Directions are matched by name."""
    shared = [after.directions[at] for at in after.named_directions if after.directions[at] in before.directions]
    same_limit = after.limit_kmh and before.limit_kmh == after.limit_kmh
    for weekdays in WEEKDAYS, WEEKEND:
        for figure in VOLUME, V85, MEAN, *([OVER_LIMIT] if same_limit else []):
            for direction in None, *(shared if weekdays is WEEKDAYS and figure in (VOLUME, V85) else ()):
                old, new = (_daily(survey, figure, weekdays, direction) for survey in (before, after))
                if len(old) or len(new) or (weekdays, figure, direction) == (WEEKDAYS, VOLUME, None):
                    means = [float(values.mean()) if len(values) else np.nan for values in (old, new)]
                    weekend = weekdays is WEEKEND
                    yield Change(figure, weekend, direction, means[0], means[1], len(old), len(new), _margin(old, new))


def cells(change: Change, survey: Survey) -> list[Cell]:
    """Before, after, the difference and its margin, in the unit shown."""
    values = change.before, change.after, change.difference, change.margin
    signs = "", "", "+", ""
    if change.figure == OVER_LIMIT:
        return [share(value, 1, sign) for value, sign in zip(values, signs, strict=True)]
    scale, places = (1.0, 0) if change.figure == VOLUME else (survey.options.per_kmh, 1)
    return [number(value * scale, places, sign=sign) for value, sign in zip(values, signs, strict=True)]


def change_table(before: Survey, after: Survey) -> Table:
    rows = []
    for change in changes(before, after):
        unit = f", {after.options.speed_unit}" if change.figure in (V85, MEAN) else ""
        label = f"{'Weekend' if change.weekend else 'Mon–Fri'}: {change.figure}{unit}"
        old, new, difference, margin = cells(change, after)
        relative = change.difference / change.before if change.before and change.figure != OVER_LIMIT else None
        days = Cell(f"{change.days_before}, {change.days_after}")
        label += f", {change.direction}" if change.direction else ""
        row = [Cell(label), old, new, difference, share(relative, 1, "+"), margin, days, prose(change.verdict)]
        rows.append(Row(row, "total" if abs(change.difference) > change.margin else ""))
    sides = []
    for name, survey in ("Before", before), ("After", after):
        doubts = caveats.of_time(survey.days, _whole_days(survey, range(7)))
        period = survey.clock.period(survey.start_ms, survey.end_ms)
        sides.append(f"{name}: {'; '.join([f'{survey.title}, {period}', *doubts])}.")
    return Table(
        "Before and after",
        [*names("", "Before", "After", "Change", "Change, %", "Margin, ±", "Days used"), prose("The change is")],
        rows,
        note=f"{' '.join(sides)} Each figure is the mean of whole days. The margin is that of a 95% interval, from the "
        "variation between those days, so one row in twenty exceeds it by chance. It does not allow for season, "
        "weather or holidays.",
    )
