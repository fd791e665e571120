"""Dates, times of day and durations as people write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np

from motewise.tables.numbers import MISSING, CellError

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|(?:19|20)\d{6}"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-., ]+\d{{2,4}}|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
)
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?<=.{8})(\d\d)\.?(\d\d)(?:\.?(\d\d(?:[.,]\d+)?))?"
_TIMESTAMP = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DATE})?[t_,\s\xa0]*"
    rf"(?:(?:{_CLOCK})[\s\xa0\u202f]*([ap]\.?m\.?)?\s*(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?",
    re.I | re.A,
)
_DURATION = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
STAMP = re.compile(r"\d:\d\d|\d[-/]\w{1,3}[-/]\d")  # somewhere in a line
DATE = re.compile(rf"(?<!\w)(?:{_DATE})(?!\d)", re.I)
CLOCK_NAME = re.compile(
    r"(?<![a-z])(time|hour|hr|hh:?mm(:ss)?|clock|(uhr)?zeit|stunde|heure|h?ora|tijd|uur)(?![a-z])", re.I
)
_ANY_CLOCK = r"\d\d?[:.h]\d\d(?::\d\d)?(?: ?[ap]m)?|[0-2]\d[0-5]\d"
# A time with seconds and a negative offset is no range.
CLOCK_RANGE = re.compile(
    rf"(.*\s|.*\dT|)(?!\S+:\d\d:\d\d ?-\d\d:?\d\d$)({_ANY_CLOCK}) *(?:[-–—]|to) *({_ANY_CLOCK})", re.I
)
_SECONDS = {
    "s|secs?|seconds?|sek(unden)?": 1.0,
    "ms|msecs?|millis(econds?)?": 1e-3,
    "[uµμ]s|micros(econds?)?": 1e-6,
    "mins?|minut(es?|en|os|i)": 60.0,
    "h|hrs?|hours?|std": 3600.0,
    "days": 86400.0,
}
TIME_UNIT = re.compile(rf"(?:^|[\s_(\[/,.]+(?:in )?|(?-i:(?<=[a-z])(?=[A-Z])))({'|'.join(_SECONDS)})\.?[)\]]?$", re.I)
_GROUP_ROWS = 50_000
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_UNREADABLE = "is not a date or time; write it like 2024-03-31 14:05:00"
_EPOCH_DAY = date(1970, 1, 1).toordinal()


@lru_cache(2048)
def time_parts(cell: str) -> tuple[bool, bool]:
    """Whether the cell holds a date, and whether it holds a time of day."""
    match = _TIMESTAMP.fullmatch(cell) if len(cell) < 100 else None
    if not match:
        return False, bool(_DURATION.fullmatch(cell))
    return bool(match[1]), bool(match[2] or match[5])


def parse_duration(cell: str) -> float | None:
    """Seconds in m:ss or h:mm:ss, or None for anything else."""
    match = _DURATION.fullmatch(cell)
    return int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3].replace(",", ".")) if match else None


def unit_seconds(name: str) -> float | None:
    """The seconds in the unit that a column's name ends with, if it ends with one."""
    unit = TIME_UNIT.search(re.sub(r"[ _](since|from|after)[ _].*", "", name[-100:]))
    return next(size for words, size in _SECONDS.items() if re.fullmatch(words, unit[1], re.I)) if unit else None


def with_colons(clock: str) -> str:
    """18.00.00, 18h00, 1800 or 18 as a time of day with colons. Anything else stays as it is."""
    match = re.fullmatch(r"(\d\d?)(?:[.h]?(\d\d)(?:\.(\d\d))?)?( ?[ap]m)?", clock, re.I)
    return f"{match[1]}:{match[2] or '00'}{':' + match[3] if match[3] else ''}{match[4] or ''}" if match else clock


def parse_stamps(cells: np.ndarray, order: str | None, timezone: str) -> np.ndarray:
    """Epoch seconds, or seconds since midnight if no cell has a date. NaN if missing."""
    seconds = np.full(len(cells), np.nan)
    local = np.zeros(len(cells), bool)
    date_of_row = np.full(len(cells), -1, np.int32)
    dates: dict[str, int] = {}
    for rows in _by_shape(cells):
        first = cells[rows[0]]
        match = _TIMESTAMP.fullmatch(first) if len(first) < 100 else None
        if not match or not (match[1] or match[2]):
            if first.lower() in MISSING:
                continue
            raise CellError(_UNREADABLE, int(rows[0]))
        characters = cells[rows].astype(f"U{len(first)}").view(np.uint32).reshape(len(rows), -1)
        seconds[rows] = _clock_seconds(match, characters, rows)
        if match[1]:
            _, examples, which = np.unique(_digits(match, characters, 1), return_index=True, return_inverse=True)
            texts = [cell[slice(*match.span(1))] for cell in cells[rows[examples]]]
            date_of_row[rows] = np.array([dates.setdefault(text, len(dates)) for text in texts])[which]
            local[rows] = not (match[9] or match[10])
    if not dates:
        return seconds
    undated = (date_of_row < 0) & ~np.isnan(seconds)
    if undated.any():
        raise CellError("has no date, and other rows have one; add it", int(undated.argmax()))
    try:
        seconds += 86400.0 * np.array(_days(list(dates), order))[date_of_row]
    except CellError as error:
        raise CellError(str(error), int((date_of_row == error.row).argmax())) from None
    return np.where(local, to_utc(np.where(local, seconds, np.nan), timezone), seconds)


def _by_shape(cells: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of rows that differ only in their digits, so that one match locates the fields of them all."""
    for start in range(0, len(cells), _GROUP_ROWS):
        part = cells[start : start + _GROUP_ROWS]
        joined = "\0".join(part).encode().translate(_ZEROS) + b"\0"
        if joined == joined[: joined.index(0) + 1] * min(len(part), len(joined) // (joined.index(0) + 1) + 1):
            yield start + np.arange(len(part))
            continue
        shapes: dict[bytes, int] = {}
        shape_of_row = np.array([shapes.setdefault(shape, len(shapes)) for shape in joined.split(b"\0")[:-1]])
        ends = np.cumsum(np.bincount(shape_of_row))
        yield from np.split(start + np.argsort(shape_of_row, kind="stable"), ends[:-1])


def _digits(match: re.Match[str], characters: np.ndarray, *groups: int) -> np.ndarray:
    """Each row's digits, read as one number, where the first of `groups` that matched stands."""
    span = next((match.span(group) for group in groups if match[group]), (0, 0))
    places = [at for at in range(*span) if match.string[at].isdigit()]
    return (characters[:, places] - 48.0) @ 10.0 ** np.arange(len(places))[::-1]


def _clock_seconds(match: re.Match[str], characters: np.ndarray, rows: np.ndarray) -> np.ndarray:
    hour, minute = _digits(match, characters, 2, 5), _digits(match, characters, 3, 6)
    second = _digits(match, characters, 4, 7) / 10.0 ** len((match[4] or match[7] or "")[3:])
    wrong = (minute > 59) | (second >= 61) | (hour * 60 + minute > 1440)
    if match[8]:
        wrong |= (hour < 1) | (hour > 12)
        hour = hour % 12 + (12 if match[8][0] in "pP" else 0)
    if wrong.any():
        raise CellError("is not a time of day; write it like 14:05:00", int(rows[wrong.argmax()]))
    if match[10]:
        minute -= int(match[10] + "1") * (_digits(match, characters, 11) * 60 + _digits(match, characters, 12))
    return hour * 3600 + minute * 60 + second


def _days(dates: list[str], order: str | None) -> list[int]:
    """Days since 1970. One order of day and month must fit every date, and no other may give other days."""
    readings = [[_day(text, each) for text in dates] for each in ([order] if order else ["dmy", "mdy"])]
    if not order and any(re.fullmatch(r"\d\d[-/]\d\d?[-/]\d", text) for text in dates):
        readings = [[_day(text, "ymd") for text in dates]]  # one digit is no year
    whole = [[day for day in days if day is not None] for days in readings if None not in days]
    if not whole:
        problem = "is not a date, or has day and month in another order than the rest; write it like 2024-03-31"
        problem += ", or check --date-order"
        raise CellError(problem, max(days.index(None) for days in readings))
    for index, (one, other) in enumerate(zip(whole[0], whole[-1], strict=True)):
        if one != other:
            problem = "could have the day or the month first; write it like 2024-03-31, or give --date-order dmy or mdy"
            raise CellError(problem, index)
    year_first = [day for text in dates if (day := _day(text, "ymd")) is not None]
    if not order and len(year_first) == len(dates) and year_first != whole[0]:
        dashed = re.fullmatch(r"\d\d-\d\d?-\d\d", dates[0]) and len(dates) == 1
        if dashed or 10 * np.ptp(year_first) < np.ptp(whole[0]):  # or else the rows would be years apart
            raise CellError("could have the day or the year first; give --date-order dmy or ymd", 0)
    return whole[0]


def _day(text: str, order: str) -> int | None:
    fields = re.findall(r"\d+", text)
    if named := re.search(_MONTH, text, re.I):
        day, month, year = fields[0], str(_MONTHS.index(named[0][:3].lower()) + 1), fields[1]
    elif len(fields) == 1:
        year, month, day = text[:4], text[4:6], text[6:]
    elif len(fields[0]) == 4 or order == "ymd":
        year, month, day = fields
    elif order == "dmy" or ("." in text and int(fields[1]) <= 12):  # dotted dates have the day first
        day, month, year = fields
    else:
        month, day, year = fields
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    if len(year) in (2, 4):
        with suppress(ValueError):
            return date(century + int(year), int(month), int(day)).toordinal() - _EPOCH_DAY
    return None


def to_utc(local_s: np.ndarray, timezone: str) -> np.ndarray:
    """Wall-clock seconds to epoch seconds. The rows' order settles the hour that a clock change repeats."""
    if timezone == "UTC" or np.isnan(local_s).all():
        return local_s
    import pandas as pd

    rows = np.flatnonzero(~np.isnan(local_s))
    whole_s = np.floor(local_s[rows]).astype(np.int64)
    stamps = pd.DatetimeIndex(whole_s.astype("datetime64[s]"))
    try:
        placed = stamps.tz_localize(timezone, ambiguous="infer")
    except Exception:  # pandas 2 raises pytz's errors, and pandas 3 ValueError
        unclear = stamps.tz_localize(timezone, ambiguous="NaT", nonexistent="NaT").isna()
        problem = f"is skipped or repeated by a clock change in {timezone}; add its offset, such as +02:00"
        raise CellError(problem, int(rows[unclear.argmax()])) from None
    utc_s = local_s.copy()
    utc_s[rows] += placed.tz_convert(None).to_numpy().astype("datetime64[s]").astype(np.int64) - whole_s
    return utc_s
