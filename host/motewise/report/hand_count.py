"""Reads a hand count: a table of counts per interval, or a tally with a row for each vehicle."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.recording import open_recording, read_labels
from motewise.report.clock import DAY_MS, MINUTE_MS, QUARTER_MS
from motewise.report.survey import Survey
from motewise.site import SITE_FILE
from motewise.tables import Table, read_table
from motewise.tables.numbers import CellError
from motewise.tables.times import parse_stamps

MAX_INTERVALS = 50_000
_STARTS = ("start", "start time", "from", "begin", "interval start", "interval", "period", "start_s", "begin time")
_TIMES = ("time", "datetime", "date time", "timestamp", "time_s", "enter_s")
_ENDS = ("end", "end time", "to", "until", "stop", "interval end", "end_s", "leave_s")
_TOTALS = ("count", "total", "vehicles", "volume", "all", "sum", "n")
_CLASSES = ("class", "label", "type", "vehicle", "category", "annotation")
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
_RANGE = re.compile(rf"(.*?)(?<![\d:T])({_CLOCK}) *(?:[-–—]|to) *({_CLOCK})", re.I)
_IN_SECONDS = re.compile(r"([\s_(\[]s|sec(ond)?s?)[)\]]?$", re.I)
_FIRST_DATED_S = 10**8  # smaller numbers are seconds from the start
_TALLY_MARGIN_MS = 2000

Kind = tuple[str | None, int | None]  # a class, and 0 or 1 for the site's directions; None is any


@dataclass
class HandCount:
    """`counts` has what was counted in each (start_ms, end_ms). A kind that is not there was not counted."""

    path: Path
    counts: dict[tuple[int, int], Counter[Kind]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class HandTable:
    """The file, before it is matched to a count, which supplies the time zone, names and missing dates."""

    def __init__(self, path: Path, decimal: str | None = None, date_order: str | None = None) -> None:
        self.path = path
        self._decimal, self._date_order = decimal, date_order
        labels_path = open_recording(path).labels_path if path.is_dir() else path
        if labels_path is None:
            raise MotewiseError(f"{path} has no labels; name a hand count, or a recording with labels")
        self.table = table = read_table(labels_path, decimal=decimal, date_order=date_order)
        self._site = table.find("site", "location")
        self.sites = set() if self._site is None else set(table.texts(self._site, required=True))

    def read(self, survey: Survey) -> HandCount:
        table, hand = self.table, HandCount(self.path)
        if not table.has_header:
            if table.kind(0) != "number" or table.kind(len(table.names) - 1) == "number" and len(table.names) != 2:
                raise MotewiseError(f"{self.path} has no header; add a first row such as start,end,light,heavy")
            return self._labels(survey, hand)
        start = table.find(*_STARTS, *_TIMES)
        start = table.column("start") if start is None and not table.time_columns() else start
        start = table.time_columns()[-1] if start is None else start
        end, day = table.find(*_ENDS), table.find("date", "day")
        day = None if day == start or day is None or table.kind(day) in ("text", "empty") else day
        class_column, direction_column = table.find(*_CLASSES), table.find("direction", "dir", "heading")
        columns = self._count_columns(survey, hand, {start, end, day, class_column, direction_column, self._site})
        if not columns and table.kind(start) == "number" and table.times(start).max() < _FIRST_DATED_S:
            return self._labels(survey, hand)
        starts_ms, ends_ms = self._periods(survey, start, end, day)
        rows = np.arange(len(table))
        if self._site is not None:
            rows = rows[[fold(name) == fold(survey.site.name) for name in table.texts(self._site)]]
        names = [None] * len(table) if class_column is None else table.texts(class_column, required=True).tolist()
        directions = (
            [None] * len(table) if direction_column is None else self._directions(survey, direction_column, rows)
        )
        if not columns:
            if class_column is None and (
                ends_ms is not None or len(table.names) > 1 + (day is not None) + bool(directions[0] is not None)
            ):
                raise MotewiseError(f"{self.path} has no column of counts; add one for each class, or one named total")
            vehicles = [(int(starts_ms[row]), (names[row], directions[row])) for row in rows]
            return _tally(
                hand, vehicles, starts_ms[rows].min() - _TALLY_MARGIN_MS, starts_ms[rows].max() + _TALLY_MARGIN_MS
            )
        if ends_ms is None:
            steps_ms = np.diff(np.unique(starts_ms[rows]))
            step_ms = int(steps_ms.min()) if len(steps_ms) else QUARTER_MS
            ends_ms = starts_ms + step_ms
            hand.notes.append(
                f"The table gives no ends, so each interval is taken to last {step_ms / MINUTE_MS:g} minutes."
            )
        numbers = {column: _counts(table, column) for column in columns}
        if blanks := sum(int(np.isnan(cells[rows]).sum()) for cells in numbers.values()):
            hand.notes.append(f"Empty cells beside filled ones are taken as 0; {blanks} are empty.")
        seen: set[tuple[int, str | None, int | None]] = set()
        for row in rows.tolist():
            period = int(starts_ms[row]), int(ends_ms[row])
            if period[1] <= period[0]:
                raise table.error(row, "the interval does not end after it starts; correct it")
            if (period[0], names[row], directions[row]) in seen:
                raise table.error(row, "this interval is in the table twice; remove one, or add a direction column")
            seen.add((period[0], names[row], directions[row]))
            cells = [numbers[column][row] for column in columns]
            if np.isnan(cells).all():
                hand.notes.append(f"Line {table.lines[row]} has no counts, and is left out.")
                continue
            tally = hand.counts.setdefault(period, Counter())
            for (name, direction), cell in zip(columns.values(), cells, strict=True):
                tally[name or names[row], directions[row] if direction is None else direction] += (
                    0 if np.isnan(cell) else int(cell)
                )
        return _validated(hand)

    def _count_columns(self, survey: Survey, hand: HandCount, taken: set[int | None]) -> dict[int, Kind]:
        """Which columns to add up, so that no vehicle is taken twice."""
        table, site = self.table, survey.site
        kinds: dict[str, Kind] = {fold(name): (name, None) for name in site.classes}
        for direction, heading in enumerate(site.directions):
            kinds[fold(heading)] = None, direction
            for name in site.classes:
                kinds[fold(heading + name)] = kinds[fold(name + heading)] = name, direction
        free = [at for at in range(len(table.names)) if at not in taken and table.kind(at) != "empty"]
        plain = {at: fold(re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", table.names[at].removeprefix("'"))) for at in free}
        named = {at: kind for at in free if (kind := kinds.get(fold(table.names[at])) or kinds.get(plain[at]))}
        total = table.find(*_TOTALS)
        others = [at for at in free if at not in named and at != total and table.kind(at) == "number"]
        if table.find(*_CLASSES) is not None:
            return {} if total is None else {total: (None, None)}
        for wanted in ((True, True), (True, False), (False, True)):
            chosen = {at: kind for at, kind in named.items() if (kind[0] is not None, kind[1] is not None) == wanted}
            if len(set(chosen.values())) < len(chosen):
                raise MotewiseError(f"{self.path} has two columns for the same vehicles; rename or remove one")
            every_class = not wanted[0] or {kind[0] for kind in chosen.values()} == set(site.classes)
            if chosen and (every_class or not others):
                if others:
                    hand.notes.append(f"Not compared: {', '.join(table.names[at] for at in others)}.")
                return chosen
        if total is not None:
            return {total: (None, None)}
        return {at: (table.names[at], None) for at in [*named, *others]}

    def _directions(self, survey: Survey, column: int, rows: np.ndarray) -> list[int | None]:
        known: dict[str, int | None] = {"1": 0, "+1": 0, "-1": 1, "both": None, "all": None}
        known |= {fold(name): direction for direction, name in enumerate(survey.site.directions)}
        cells = [fold(cell.removeprefix("'")) for cell in self.table.texts(column, required=True)]
        for row in rows:
            if cells[row] not in known:
                hint = suggestion(cells[row], survey.site.directions)
                raise self.table.error(row, f"is not one of the site's directions; {hint}", column)
        return [known.get(cell) for cell in cells]

    def _periods(
        self, survey: Survey, start: int, end: int | None, day: int | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        table = self.table
        if table.kind(start) == "number" and day is None:
            starts_s = table.times(start)
            if starts_s.min() < _FIRST_DATED_S and not _IN_SECONDS.search(table.names[start]):
                hint = "write it like 08:15 or 2027-03-02 08:15, or name the column start_s if it holds seconds"
                raise table.error(0, f"is a bare number; {hint}", start)
            origin_ms = 0 if starts_s.min() >= _FIRST_DATED_S else self._origin_ms(survey)[0]
            ends_ms = None if end is None else origin_ms + np.rint(1000 * table.times(end)).astype(np.int64)
            return origin_ms + np.rint(1000 * starts_s).astype(np.int64), ends_ms
        starts = table.texts(start, required=True).tolist()
        ends = None if end is None else table.texts(end, required=True).tolist()
        ranges = [match for cell in starts if (match := _RANGE.fullmatch(cell))]
        # A date and time with a negative offset looks like a range, but has seconds on one side only.
        if ends is None and len(ranges) == len(starts) and all(m[2].count(":") == m[3].count(":") for m in ranges):
            starts, ends = [match[1] + match[2] for match in ranges], [match[1] + match[3] for match in ranges]
        days = [""] * len(table) if day is None else table.texts(day).tolist()
        for row in range(1, len(days)):  # a sheet often names each day once
            days[row] = days[row] or days[row - 1]
        starts_ms = self._timestamps_ms(survey, starts, days)
        if ends is None:
            return starts_ms, None
        if re.fullmatch(_CLOCK, ends[0], re.I) and not re.fullmatch(_CLOCK, starts[0], re.I):
            days = [survey.clock.at(start_ms).date().isoformat() for start_ms in starts_ms]
        ends_ms = self._timestamps_ms(survey, ends, days)
        past_midnight = (ends_ms <= starts_ms) & (ends_ms + DAY_MS - starts_ms <= DAY_MS // 2)
        return starts_ms, ends_ms + DAY_MS * past_midnight

    def _timestamps_ms(self, survey: Survey, cells: list[str], days: list[str]) -> np.ndarray:
        clock = survey.clock
        texts = [f"{day} {cell}".strip() for day, cell in zip(days, cells, strict=True)]
        if clock.dated and re.fullmatch(_CLOCK, texts[0], re.I):
            if len(survey.days) > 1:
                raise self.table.error(
                    0, f"{quoted(texts[0])} has no date, and the count has several; add a date column"
                )
            texts = [f"{clock.at(survey.start_ms).date()} {text}" for text in texts]
        try:
            seconds = parse_stamps(np.array(texts, object), self._date_order, survey.site.timezone)
        except CellError as error:
            raise self.table.error(error.row, f"{quoted(texts[error.row])} {error}") from None
        if np.isnan(seconds).any():
            raise self.table.error(int(np.isnan(seconds).argmax()), "the time is missing; fill it in or remove the row")
        if not clock.dated and seconds.max() >= _FIRST_DATED_S:
            raise MotewiseError(f"{self.path} has dates, but the count has none; replay it with --start")
        return np.rint(1000 * seconds).astype(np.int64)

    def _origin_ms(self, survey: Survey) -> tuple[int, int | None]:
        """When second 0 was, and the length of the recording that the file lies in, if it does."""
        labels_path = self.table.path
        if (labels_path.parent / SITE_FILE).exists() and labels_path.stem.lower() in ("labels", "vehicles"):
            recording = open_recording(labels_path.parent)
            dated = survey.clock.dated and recording.start_utc_s is not None
            start_ms = round(1000 * (recording.start_utc_s or 0)) if dated else survey.first_ms // 1000 * 1000
            return start_ms, round(1000 * recording.duration_s)
        return survey.first_ms // 1000 * 1000, None

    def _labels(self, survey: Survey, hand: HandCount) -> HandCount:
        origin_ms, length_ms = self._origin_ms(survey)
        labels = read_labels(self.table.path, decimal=self._decimal)
        if all(label.name.isdigit() for label in labels):
            raise MotewiseError(f"{self.path} has no header; add a first row such as start,end,light,heavy")
        vehicles: list[tuple[int, Kind]] = [
            (origin_ms + round(1000 * each.middle_s), (each.name, None)) for each in labels
        ]
        if survey.clock.dated:
            hand.notes.append(
                f"Its seconds count from {survey.clock.day(origin_ms)}, {survey.clock.time(origin_ms, True)}."
            )
        return _tally(
            hand, vehicles, origin_ms, origin_ms + length_ms if length_ms else max(vehicles)[0] + _TALLY_MARGIN_MS
        )


def _counts(table: Table, column: int) -> np.ndarray:
    numbers = table.numbers(column)
    wrong = (numbers < 0) | (numbers % 1 > 0) | (numbers > 1e9)
    if wrong.any():
        raise table.error(int(wrong.argmax()), "is not a count of vehicles; correct it", column)
    invalid = np.isnan(numbers) & ~np.isin(table.texts(column), ["", "-"])
    if invalid.any():
        raise table.error(int(invalid.argmax()), "is not a count; fill it in, or remove the row", column)
    return numbers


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
