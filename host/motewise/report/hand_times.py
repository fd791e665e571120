"""When each row of a hand count starts and ends, on the clock of the count that it is compared with."""

import re
from contextlib import suppress

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.recording import open_recording
from motewise.report.clock import DAY_MS, HOUR_MS, MINUTE_MS, QUARTER_MS
from motewise.report.survey import Survey
from motewise.site import SITE_FILE
from motewise.tables import Table
from motewise.tables.numbers import CellError
from motewise.tables.times import CLOCK_RANGE, DATE, parse_stamps, unit_seconds, with_colons

FIRST_DATED_S = 10**8  # smaller numbers are seconds from the start
GRID_MS = 5 * MINUTE_MS
_STARTS = ("start", "start time", "from", "begin", "interval start", "interval", "period", "start_s", "begin time")
_TIMES = ("time", "datetime", "date time", "timestamp", "time_s", "enter_s", "hour")
_ENDS = ("end", "end time", "to", "until", "stop", "interval end", "end_s", "leave_s")
_ENDING = re.compile(r"(?<![a-z])(end(ing|s|ed|e)?|finish|until|till|bis)(?![a-z])|^to\b|\bto$", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(\.\d+)?)?(?: ?[ap]\.?m\.?)?", re.I)
_DATE_LINE = re.compile(r"\W*((survey |count |start )?(date|day|datum)( of \w+)?\W*)?([a-z]+day\W*)?", re.I)


class HandTimes:
    """`marks` says whether a lone column of times gives each interval's "start" or "end"; by default its name does."""

    def __init__(self, table: Table, date_order: str | None, marks: str | None) -> None:
        if marks not in (None, "start", "end"):
            raise MotewiseError("--times takes start or end")
        self._table, self._date_order, self._marks = table, date_order, marks
        columns = range(len(table.names))
        ranges = [at for at in columns if CLOCK_RANGE.fullmatch(table.cell(0, at)[:100])]
        clocks = [at for at in columns if table.kind(at) in ("time", "number") and table.time_parts(at)[1]]
        dates = [at for at in columns if table.kind(at) == "time" and table.time_parts(at) == (True, False)]
        named = [at for at in columns if re.search("date|time", table.names[at], re.I)]
        numbered = [] if ranges + clocks + dates else [*(table.find_time(name) for name in (*_STARTS, *_TIMES)), *named]
        ending = [at for at in clocks if _ENDING.search(table.names[at].replace("_", " "))]
        timed = [at for at in (*clocks, *numbered) if at is not None and table.kind(at) != "text"]
        starts = [at for at in ranges + timed if at not in ending]
        self.start = (starts + ending + dates or [table.column("start")])[0]
        self.end = table.find_time(*_ENDS) if numbered else next((at for at in ending if at != self.start), None)
        if self.end is None and len(starts) > 1 and starts[1] == starts[0] + 1 and self._follows(*starts[:2]):
            self.end = starts[1]
        dated = self.start in dates or table.time_parts(self.start)[0]
        day = next(iter(dates), table.find("date"))
        self.day = None if dated or day is None or table.kind(day) in ("text", "empty") else day
        self.columns = {self.start, self.end, self.day, *clocks, *dates}
        self.is_range = self.start in ranges and self.end is None

    @property
    def in_seconds(self) -> bool:
        table, start = self._table, self.start
        return self.day is None and table.kind(start) == "number" and not table.is_bare_clock(start)

    def _follows(self, one: int, other: int) -> bool:
        """Whether an unnamed column of times ends the intervals that the one before it starts."""
        starts, ends = self._table.texts(one), self._table.texts(other)
        return len(starts) > 1 and ends[0] in starts[1:]

    def periods(self, survey: Survey) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's start, and its end if the table has them."""
        table, start, end = self._table, self.start, self.end
        if self.in_seconds:
            starts_s = table.times(start)
            if starts_s.min() < FIRST_DATED_S and not unit_seconds(table.unit(start)):
                hint = "write it like 08:15 or 2027-03-02 08:15, or name the column start_s if it holds seconds"
                raise table.error(0, f"is a bare number; {hint}", start)
            origin_ms = 0 if starts_s.min() >= FIRST_DATED_S else origin(table, survey)[0]
            ends_ms = None if end is None else origin_ms + np.rint(1000 * table.times(end)).astype(np.int64)
            return origin_ms + np.rint(1000 * starts_s).astype(np.int64), ends_ms
        starts = _filled_down(table.stamps(start).tolist())
        ends = None if end is None else _filled_down(table.stamps(end).tolist())
        ranges = [match for cell in starts if self.is_range and (match := CLOCK_RANGE.fullmatch(cell))]
        if len(ranges) == len(starts):
            starts, ends = [match[1] + _range_start(match) for match in ranges], [with_colons(m[3]) for m in ranges]
        days = [""] * len(table) if self.day is None else _filled_down(table.stamps(self.day).tolist())
        starts_ms = self._timestamps_ms(survey, starts, days)
        if ends is None:
            return starts_ms, None
        if _CLOCK.fullmatch(ends[0]) and not _CLOCK.fullmatch(starts[0]):
            days = [found[0] if (found := DATE.search(cell)) else "" for cell in starts]
        ends_ms = self._timestamps_ms(survey, ends, days)
        past_midnight = (ends_ms <= starts_ms) & (ends_ms + DAY_MS - starts_ms <= DAY_MS // 2)
        ends_ms += DAY_MS * past_midnight
        return starts_ms, ends_ms if (starts_ms % GRID_MS).any() else _inclusive(ends_ms)

    def intervals(self, times_ms: np.ndarray, rows: np.ndarray, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Starts and ends, for a table that gives one time for each interval."""
        table, name = self._table, self._table.names[self.start]
        clocks = {cell[:2] for cell in table.stamps(self.start)}
        hour_ending = "24" in clocks and not clocks & {"0:", "00"}
        ending = self._marks == "end" or (not self._marks and (_ENDING.search(name.replace("_", " ")) or hour_ending))
        if ending:  # a day's last interval ends at 00:00, under that day's date
            before_ms = np.append(times_ms[0], times_ms[:-1])
            midnight = np.isin(table.stamps(self.start), ["0:00", "00:00", "00:00:00", "12:00 AM"])
            times_ms = _inclusive(times_ms + DAY_MS * (midnight & (before_ms - times_ms >= DAY_MS - HOUR_MS)))
        length = table.find_time("duration", "interval", "interval length", "period")
        if length not in (None, self.start) and table.kind(length) == "number" and unit_seconds(table.unit(length)):
            step_ms = np.rint(1000 * table.durations(length, required=True)).astype(np.int64)
        else:
            steps_ms = np.diff(np.unique(times_ms[rows]))
            step_ms = steps_ms.min() if len(steps_ms) else QUARTER_MS
            if table.time_parts(self.start) == (True, False):
                step_ms = min(steps_ms, default=DAY_MS) if (steps_ms < DAY_MS).any() else DAY_MS
            elif re.search("hour", name, re.I) and not 0 < min(steps_ms, default=0) < HOUR_MS:
                step_ms = HOUR_MS
            lacking = "starts" if ending else "ends"
            notes.append(
                f"The table gives no {lacking}, so each interval is taken to last {step_ms / MINUTE_MS:g} minutes."
            )
        return (times_ms - step_ms, times_ms) if ending else (times_ms, times_ms + step_ms)

    def _timestamps_ms(self, survey: Survey, cells: list[str], days: list[str]) -> np.ndarray:
        clock, table = survey.clock, self._table
        texts = [f"{day} {cell}".strip() for day, cell in zip(days, cells, strict=True)]
        if clock.dated and _CLOCK.fullmatch(texts[0]):
            day = self._title_day(survey)
            if day is None and len(survey.days) > 1:
                raise table.error(0, f"{quoted(texts[0])} has no date, and the count has several; add a date column")
            texts = [f"{day or clock.at(survey.first_ms).date()} {text}" for text in texts]
        seconds = table.parse_stamps(np.array(texts, object), self.start, survey.site.timezone)
        if np.isnan(seconds).any() or "" in cells:
            row = cells.index("") if "" in cells else int(np.isnan(seconds).argmax())
            raise table.error(row, "the time is missing; fill it in or remove the row")
        if not clock.dated and seconds.max() >= FIRST_DATED_S:
            raise MotewiseError(f"{table.path} has dates, but the count has none; replay it with --start")
        return np.rint(1000 * seconds).astype(np.int64)

    def _title_day(self, survey: Survey) -> str | None:
        """The day on a line of its own above the table, or after `Date:`. The count's own day settles 01/02."""
        lines = [(line, DATE.search(line)) for line in self._table.titles]
        texts = [found[0] for line, found in lines if found and _DATE_LINE.fullmatch(line[: found.start()][:100])]
        own = str(survey.clock.at(survey.first_ms).date())
        for order in [self._date_order] if self._date_order else ["dmy", "mdy"]:
            with suppress(CellError):
                if texts and len(survey.days) == 1 and _day(texts[-1], order) == own:
                    return own
        return texts[-1] if texts else None


def origin(table: Table, survey: Survey) -> tuple[int, int | None]:
    """When second 0 was, and the length of the recording that the file lies in, if it does."""
    if (table.path.parent / SITE_FILE).exists() and table.path.stem.lower() in ("labels", "vehicles"):
        recording = open_recording(table.path.parent)
        dated = survey.clock.dated and recording.start_utc_s is not None
        start_ms = round(1000 * (recording.start_utc_s or 0)) if dated else survey.first_ms // 1000 * 1000
        return start_ms, round(1000 * recording.duration_s)
    return survey.first_ms // 1000 * 1000, None


def _day(text: str, order: str) -> str:
    return str(parse_stamps(np.array([text], object), order, "UTC").astype("datetime64[s]").astype("datetime64[D]")[0])


def _filled_down(cells: list[str]) -> list[str]:
    """A sheet often names each day, or each interval, once."""
    for row in range(1, len(cells)):
        cells[row] = cells[row] or cells[row - 1]
    return cells


def _range_start(match: re.Match[str]) -> str:
    """In `1:00-1:15 PM`, the start is after noon too; in `11:45-12:00 PM` it is not."""
    start, end = with_colons(match[2]), with_colons(match[3])
    if end[-1].isdigit() or not start[-1].isdigit():
        return start
    crosses = int(start.split(":")[0]) % 12 > int(end.split(":")[0]) % 12
    return f"{start} {'PM' if (end[-2] in 'pP') != crosses else 'AM'}"


def _inclusive(ends_ms: np.ndarray) -> np.ndarray:
    """Ends such as 08:14 and 08:14:59 name an interval's last minute or second."""
    short_ms = -ends_ms % GRID_MS
    return (
        ends_ms + short_ms
        if np.isin(short_ms, (1000, MINUTE_MS)).all() and (len(set(ends_ms)) > 1 or short_ms[0] == 1000)
        else ends_ms
    )
