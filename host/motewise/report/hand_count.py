"""Reads a hand count: a table of counts per interval, or a tally with a row for each vehicle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.recording import open_recording, read_labels
from motewise.report.clock import MINUTE_MS, QUARTER_MS
from motewise.report.comparison import HandOptions
from motewise.report.hand_names import Direction, Meaning, SurveyNames, are_both_ways
from motewise.report.hand_series import Series, check_directions, choose_series, listed, with_unnamed_total
from motewise.report.hand_times import FIRST_DATED_S, GRID_MS, HandTimes, origin
from motewise.report.survey import Survey
from motewise.tables import Table, read_table

MAX_INTERVALS = 50_000
_MAX_SERIES = 2000
_CLASSES = (
    "class",
    "vehicle class",
    "class name",
    "vehicle type",
    "classification",
    "cl",
    "label",
    "type",
    "vehicle",
    "category",
    "annotation",
    "mode",
)
_DIRECTIONS = ("direction", "direction of travel", "dir", "dr", "heading", "movement", "lane", "channel")
_TALLY_MARGIN_MS = 2000
_MIN_UPTIME = 0.5

Kind = tuple[str | None, int | None]  # a class, and 0 or 1 for the site's directions; None is any


@dataclass
class HandCount:
    """`counts` has what was counted in each (start_ms, end_ms). A kind that is not there was not counted."""

    path: Path
    counts: dict[tuple[int, int], Counter[Kind]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class HandTable:
    """The file, before it is matched to a count, which supplies the time zone, names and missing dates."""

    def __init__(
        self, path: Path, decimal: str | None = None, date_order: str | None = None, options: HandOptions | None = None
    ) -> None:
        self.path = path
        self._decimal, self._date_order = decimal, date_order
        self._options = options = options or HandOptions()
        labels_path = open_recording(path).labels_path if path.is_dir() else path
        if labels_path is None:
            raise MotewiseError(f"{path} has no labels; name a hand count, or a recording with labels")
        self.table = table = read_table(
            labels_path, decimal=decimal, date_order=date_order, sheet=options.sheet, missing=options.missing
        )
        self._rows, self._filters = _filtered(table, options.where)
        site = table.find("site", "location")
        self._site = None if site in self._filters else site
        self.sites = set() if self._site is None else set(table.texts(self._site, required=True)[self._rows])

    def read(self, survey: Survey) -> HandCount:
        table, hand, options = self.table, HandCount(self.path), self._options
        names = SurveyNames(survey.site, list(options.classes), list(options.directions))
        if not table.has_header:
            if table.kind(0) != "number" or table.kind(len(table.names) - 1) == "number" and len(table.names) != 2:
                raise MotewiseError(f"{self.path} has no header; add a first row such as start,end,light,heavy")
            return self._labels(survey, hand, names)
        rows = self._rows
        if self._site is not None:
            rows = rows[[fold(name) == fold(survey.site.name) for name in table.texts(self._site)[rows]]]
        times = HandTimes(table, self._date_order, options.times)
        class_column = table.find(*_CLASSES)
        if class_column is not None and class_column == table.find("vehicle") and table.kind(class_column) == "number":
            class_column = None
        direction_column = table.find(*_DIRECTIONS)
        columns = self._meanings(names, times.columns | {class_column, direction_column, self._site} | self._filters)
        directed = any(meaning.direction is not None for meaning in columns.values())
        if directed and direction_column is not None and table.kind(direction_column) == "number":
            direction_column = None  # in Telraam's files it tells how the camera faces
        counted = any(meaning.role in ("motor", "total", "left out") for meaning in columns.values())
        labelled = not columns or (class_column is not None and not counted)
        if labelled and times.in_seconds and table.times(times.start).max() < FIRST_DATED_S:
            return self._labels(survey, hand, names)
        starts_ms, ends_ms = times.periods(survey)
        kinds = self._row_kinds(names, class_column, direction_column, directed, rows)
        if not counted and self._is_tally(columns, starts_ms[rows], ends_ms, class_column is not None):
            vehicles = self._vehicles(survey, hand, starts_ms[rows].tolist(), kinds)
            _tally(hand, vehicles, starts_ms[rows].min() - _TALLY_MARGIN_MS, starts_ms[rows].max() + _TALLY_MARGIN_MS)
        else:
            if ends_ms is None:
                steps_ms = np.diff(np.unique(starts_ms[rows]))
                if (steps_ms % min(steps_ms, default=1) > _TALLY_MARGIN_MS).any() and (steps_ms % MINUTE_MS).any():
                    hint = "add a column of ends, or give --count rows if each row is one vehicle"
                    raise MotewiseError(f"{self.path}: the times are not evenly spaced; {hint}")
                starts_ms, ends_ms = times.intervals(starts_ms, rows, hand.notes)
            periods = list(zip(starts_ms[rows].tolist(), ends_ms[rows].tolist(), strict=True))
            self._add_counts(survey, hand, columns, rows, periods, kinds)
        if unused := names.unused():
            raise MotewiseError(
                f"{self.path} has no class or direction {quoted(unused[0])}; check --class and --direction"
            )
        hand.notes = list(dict.fromkeys(hand.notes))
        return _validated(hand)

    def _meanings(self, names: SurveyNames, taken: set[int | None]) -> dict[int, Meaning]:
        """The columns of numbers, with what their names say; or the columns that the user named."""
        table = self.table
        free = [at for at in range(len(table.names)) if at not in taken and table.kind(at) != "empty"]
        meanings = {at: names.meaning(table.names[at]) for at in free}
        if list(self._options.count) == ["rows"] and table.find("rows") is None:
            return {}
        if self._options.count:
            chosen = [at for name in self._options.count for at in _matching(table, name)]
            meanings = {at: names.meaning(table.names[at]) for at in chosen}
            return {at: _as_counted(meaning) for at, meaning in meanings.items()}
        columns = {at: each for at, each in meanings.items() if table.kind(at) == "number" or each.role == "motor"}
        counted = any(meaning.role in ("motor", "total") for meaning in columns.values())
        for at, meaning in columns.items():
            if meaning.role == "number":
                steps = np.diff(table.numbers(at))
                numbers_rows = len(steps) > 1 and ((steps == 1).all() or (at == 0 and (steps > 0).all()))
                columns[at] = replace(meaning, role="measure" if counted or numbers_rows else "total")
        return columns

    def _row_kinds(
        self,
        names: SurveyNames,
        class_column: int | None,
        direction_column: int | None,
        directed: bool,
        rows: np.ndarray,
    ) -> list[tuple[str, Meaning | None, Direction]]:
        """For each row: its class as written, what that means, and its direction."""
        table = self.table
        classes = [""] * len(rows) if class_column is None else table.texts(class_column, required=True)[rows].tolist()
        meanings = {cell: _as_class(names.meaning(cell), cell) if cell else None for cell in set(classes)}
        if direction_column is None:
            way = None if directed else names.title_direction(table.titles)
            return [(cell, meanings[cell], way) for cell in classes]
        cells = table.texts(direction_column, required=True)[rows].tolist()
        directions = {cell: names.direction(cell) for cell in set(cells)}
        signed = {each for each in directions.values() if isinstance(each, str)} <= {"1", "-1"}
        if signed and direction_column != table.find("lane", "channel"):
            signs: dict[Direction, Direction] = {"1": 0, "-1": 1}
            directions = {cell: signs.get(each, each) for cell, each in directions.items()}
        return [(name, meanings[name], directions[cell]) for name, cell in zip(classes, cells, strict=True)]

    def _is_tally(
        self, columns: dict[int, Meaning], starts_ms: np.ndarray, ends_ms: np.ndarray | None, classed: bool
    ) -> bool:
        """Whether each row is one vehicle. Vehicles do not come on the five minutes, as intervals do."""
        if self._options.count:
            return True
        unknown = [self.table.names[at] for at, meaning in columns.items() if meaning.role == "unknown"]
        on_grid = not (starts_ms % GRID_MS).any()
        if unknown and not on_grid and not (starts_ms % MINUTE_MS).any() and ends_ms is None:
            raise MotewiseError(
                f"{self.path}: it is not clear whether {quoted(unknown[0])} counts vehicles; name the columns to add "
                "up with --count, or give --count rows if each row is one vehicle"
            )
        if ends_ms is not None:
            return classed and not unknown and not on_grid
        if unknown:
            return not on_grid and len(set(np.diff(np.unique(starts_ms)).tolist())) != 1
        return classed or not on_grid

    def _vehicles(
        self, survey: Survey, hand: HandCount, times_ms: list[int], kinds: list[tuple[str, Meaning | None, Direction]]
    ) -> list[tuple[int, Kind]]:
        ways = {direction for _, _, direction in kinds} - {"none", None}
        check_directions(
            [Series("", Meaning("total", None, way), np.zeros(0)) for way in ways], survey.site, str(self.path)
        )
        if skipped := sorted({name for name, meaning, _ in kinds if meaning and meaning.role == "left out"}):
            hand.notes.append(f"Not compared: {', '.join(skipped[:12])}.")
        return [
            (time_ms, (meaning.vehicle if meaning else None, direction if isinstance(direction, int) else None))
            for time_ms, (name, meaning, direction) in zip(times_ms, kinds, strict=True)
            if name not in skipped and direction != "none"
        ]

    def _add_counts(
        self,
        survey: Survey,
        hand: HandCount,
        columns: dict[int, Meaning],
        rows: np.ndarray,
        periods: list[tuple[int, int]],
        kinds: list[tuple[str, Meaning | None, Direction]],
    ) -> None:
        """Intervals with rows for the same directions are taken together."""
        table, where = self.table, str(self.path)
        numbers = {at: table.numbers(at) for at, meaning in columns.items() if meaning.role != "measure"}
        found: dict[tuple[int, int], dict[tuple[str, Meaning | None, Direction], int]] = {}
        usable = self._usable(hand, [at for at in numbers if columns[at].role in ("motor", "total")], rows)
        # An interval that lacks one class's count cannot be compared.
        lacking = {(period, kind[2]) for row, period, kind in zip(rows, periods, kinds, strict=True) if not usable[row]}
        for row, period, kind in zip(rows.tolist(), periods, kinds, strict=True):
            if period[1] <= period[0]:
                raise table.error(row, "the interval does not end after it starts; correct it")
            if (period, kind[2]) not in lacking and found.setdefault(period, {}).setdefault(kind, row) != row:
                hint = "remove one, add a direction column, or keep some rows with --where COLUMN=VALUE"
                raise table.error(row, f"this interval is in the table twice; {hint}")
        groups: dict[frozenset[Direction], list[tuple[int, int]]] = {}
        for period, own in found.items():
            groups.setdefault(frozenset(direction for _, _, direction in own), []).append(period)
        every_way = {way for ways in groups for way in ways if isinstance(way, str)} - {"none"}
        used: set[int] = set()
        for ways, group in groups.items():
            if are_both_ways(every_way) and None not in ways and not ways >= every_way:
                hand.notes.append(f"{len(group)} intervals lack a direction, and are left out.")
                continue
            series: dict[int, list[Series]] = {column: [] for column in numbers}
            own_kinds = dict.fromkeys(kind for period in group for kind in found[period])
            if len(own_kinds) * len(numbers) > _MAX_SERIES:
                raise MotewiseError(f"{where} has over {_MAX_SERIES} classes and directions; choose with --where")
            for kind in own_kinds:
                places = np.array([found[period].get(kind, -1) for period in group])
                for column, cells in numbers.items():
                    name = kind[0] if kind[1] and columns[column].role == "total" else table.names[column]
                    counts = np.where(places < 0, 0, np.nan_to_num(cells[places]))
                    series[column].append(Series(name, _joined(columns[column], *kind[1:]), counts))
            # The columns that the user names are all added. Rows of totals are still told from the others.
            parts = list(series.values()) if self._options.count else [sum(series.values(), [])]
            chosen = [each for part in parts for each in self._chosen(survey, hand, part)]
            used |= {column for column, own in series.items() if any(a.counts is b.counts for a in own for b in chosen)}
            for at, period in enumerate(group):
                tally = hand.counts[period] = Counter()
                for each in chosen:
                    way = each.meaning.direction
                    tally[each.meaning.vehicle, way if isinstance(way, int) else None] += round(each.counts[at])
        for column in sorted(used):
            self._check_counts(hand, column, numbers[column], rows[usable[rows]])

    def _chosen(self, survey: Survey, hand: HandCount, series: list[Series]) -> list[Series]:
        site, where = survey.site, str(self.path)
        series = with_unnamed_total(series)
        chosen = choose_series(series, site, where, hand.notes)
        if not self._options.count:
            check_directions(chosen, site, where)
        if skipped := [each for each in series if each.meaning.role in ("left out", "unknown") and each.counts.any()]:
            hand.notes.append(f"Not compared: {listed(skipped)}.")
        if len(chosen) > 1 and not {each.meaning.vehicle for each in chosen} <= set(site.classes):
            hand.notes.append(f"By hand is the sum of {listed(chosen)}.")
        return chosen

    def _usable(self, hand: HandCount, columns: list[int], rows: np.ndarray) -> np.ndarray:
        """Which rows hold a count. One with a code for missing, or from a camera that was mostly off, does not."""
        table = self.table
        usable = np.ones(len(table), bool)
        if columns:
            absent = np.array([np.isnan(table.numbers(at)) for at in columns])
            blank = np.array([np.isin(table.texts(at), ["", "-"]) for at in columns])
            usable = ~(absent & blank).all(axis=0) & ~((absent & ~blank).any(axis=0) & bool(self._options.missing))
        if (uptime := table.find("uptime")) is not None and table.kind(uptime) == "number":
            share = table.numbers(uptime)
            usable &= ~(share < _MIN_UPTIME * (100 if np.nanmax(share) > 2 else 1))
        lines = table.lines[rows[~usable[rows]]]
        if len(lines):
            more = f", as are {len(lines) - 1} more" if len(lines) > 1 else ""
            hand.notes.append(f"Line {lines[0]} has no counts that can be used, and its interval is left out{more}.")
        return usable

    def _check_counts(self, hand: HandCount, column: int, numbers: np.ndarray, rows: np.ndarray) -> None:
        table, cells = self.table, numbers[rows]
        scaled = table.find("uptime") is not None  # a camera scales its counts up to the whole interval
        wrong = (cells < 0) | (cells > 1e9) | ((cells % 1 > 0) & (not scaled))
        if wrong.any():
            hint = "correct it, or give it as --missing"
            raise table.error(int(rows[wrong.argmax()]), f"is not a count of vehicles; {hint}", column)
        invalid = np.isnan(cells) & ~np.isin(table.texts(column)[rows], ["", "-"])
        if invalid.any():
            hint = "fill it in, remove the row, or give it as --missing"
            raise table.error(int(rows[invalid.argmax()]), f"is not a count; {hint}", column)
        if np.isnan(cells).any():
            hand.notes.append("Empty cells beside filled ones are taken as 0.")

    def _labels(self, survey: Survey, hand: HandCount, names: SurveyNames) -> HandCount:
        origin_ms, length_ms = origin(self.table, survey)
        labels = read_labels(self.table.path, decimal=self._decimal)
        if all(label.name.isdigit() for label in labels):
            raise MotewiseError(f"{self.path} has no header; add a first row such as start,end,light,heavy")
        times_ms = [origin_ms + round(1000 * each.middle_s) for each in labels]
        meanings = {name: _as_class(names.meaning(name), name) for name in {label.name for label in labels}}
        vehicles = self._vehicles(survey, hand, times_ms, [(each.name, meanings[each.name], None) for each in labels])
        if survey.clock.dated:
            hand.notes.append(
                f"Its seconds count from {survey.clock.day(origin_ms)}, {survey.clock.time(origin_ms, True)}."
            )
        return _tally(
            hand, vehicles, origin_ms, origin_ms + length_ms if length_ms else max(times_ms) + _TALLY_MARGIN_MS
        )


def _filtered(table: Table, where: Sequence[str]) -> tuple[np.ndarray, set[int | None]]:
    """The rows that match each COLUMN=VALUE, and those columns. Values for one column are alternatives."""
    wanted: dict[int, set[str]] = {}
    for pair in where:
        name, equals, value = pair.partition("=")
        if not equals:
            raise MotewiseError(f"--where is {quoted(pair)}; write it like 'count_point_id=946853'")
        cells = dict.fromkeys(table.texts(name))
        if fold(value) not in map(fold, cells):
            raise MotewiseError(f"{table.path} has no {quoted(value)} in {quoted(name)}; {suggestion(value, cells)}")
        wanted.setdefault(table.column(name), set()).add(fold(value))
    kept = np.ones(len(table), bool)
    for column, values in wanted.items():
        kept &= [fold(cell) in values for cell in table.texts(column)]
    if not kept.any():
        raise MotewiseError(f"{table.path} has no row that matches every --where; leave one out")
    return np.flatnonzero(kept), set(wanted)


def _matching(table: Table, pattern: str) -> list[int]:
    found = [at for at, name in enumerate(table.names) if "*" in pattern and fnmatchcase(fold(name), fold(pattern))]
    return found or [table.column(pattern)]


def _as_counted(meaning: Meaning) -> Meaning:
    """A column that the user says holds vehicles."""
    return replace(meaning, weight=None) if meaning.role == "motor" else Meaning("total", None, meaning.direction)


def _as_class(meaning: Meaning, cell: str) -> Meaning:
    """In a column of classes, a name that is not known is a class too."""
    return meaning if meaning.role in ("motor", "left out", "total") else Meaning("motor", cell)


def _joined(column: Meaning, row: Meaning | None, direction: Direction) -> Meaning:
    """A column's meaning within the rows of one class and direction."""
    meaning = row if row and column.role == "total" else column
    ways = [way for way in (direction, column.direction, row.direction if row else None) if way is not None]
    if "none" in ways:
        return Meaning("left out")
    return replace(meaning, direction=" ".join(map(str, ways)) if len(ways) > 1 else next(iter(ways), None))


def _tally(hand: HandCount, vehicles: list[tuple[int, Kind]], start_ms: int, end_ms: int) -> HandCount:
    """Quarters on the clock, with the first and last cut to the tally's own time."""
    quarters = range(start_ms // QUARTER_MS, (end_ms - 1) // QUARTER_MS + 1)
    if len(quarters) > MAX_INTERVALS:
        raise MotewiseError(f"{hand.path} spans more than {MAX_INTERVALS} quarters of an hour; check its dates")
    directions = {kind[1] for _, kind in vehicles}
    tallies = {
        quarter: Counter[Kind]({(None, direction): 0 for direction in directions}) for quarter in quarters
    }  # any class counts
    for time_ms, kind in vehicles:
        if start_ms <= time_ms < end_ms:
            tallies[time_ms // QUARTER_MS][kind] += 1
    for quarter, tally in tallies.items():
        hand.counts[int(max(start_ms, quarter * QUARTER_MS)), int(min(end_ms, (quarter + 1) * QUARTER_MS))] = tally
    return hand


def _validated(hand: HandCount) -> HandCount:
    periods = sorted(hand.counts)
    if not 0 < len(periods) <= MAX_INTERVALS:
        raise MotewiseError(f"{hand.path} has counts for {len(periods)} intervals; give 1 to {MAX_INTERVALS}")
    if any(later[0] < earlier[1] for earlier, later in zip(periods, periods[1:], strict=False)):
        raise MotewiseError(f"{hand.path} has intervals that overlap; remove any rows of subtotals")
    hand.counts = {period: hand.counts[period] for period in periods}
    return hand
