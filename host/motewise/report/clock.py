"""A site's wall clock: where its quarters, hours, days and months begin in UTC, and what to call them."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError

MINUTE_MS = 60_000
QUARTER_MS = 15 * MINUTE_MS  # every offset in use is a whole number of these
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
QUARTERS_PER_DAY = 96
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """With no time zone it shows elapsed time, for a run whose date is unknown."""

    def __init__(self, timezone: str | None) -> None:
        self.dated = timezone is not None
        try:
            self.zone = UTC if timezone is None else ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            raise MotewiseError(f"the time zone {quoted(timezone or '')} is unknown here; upgrade tzdata") from None

    def at(self, time_ms: int) -> datetime:
        return (_EPOCH + timedelta(milliseconds=int(time_ms))).astimezone(self.zone)

    def time_ms(self, when: date | datetime) -> int:
        """A date is its first moment; a time with no offset is on this clock."""
        if not isinstance(when, datetime):
            when = datetime(when.year, when.month, when.day)
        return round(1000 * when.replace(tzinfo=when.tzinfo or self.zone).timestamp())

    def _offset_ms(self, time_ms: int) -> int:
        return (self.at(time_ms).utcoffset() or timedelta()) // timedelta(milliseconds=1)

    def local_ms(self, times_ms: np.ndarray) -> np.ndarray:
        """What the wall clock shows, for times in order. The offset is looked up twice per day, unless it changes."""
        offsets_ms = np.empty(len(times_ms), np.int64)
        cuts = np.flatnonzero(np.diff(times_ms // DAY_MS, prepend=-99, append=-99)).tolist()
        for first, last in zip(cuts, cuts[1:], strict=False):
            offset_ms = self._offset_ms(times_ms[first])
            same = offset_ms == self._offset_ms(times_ms[last - 1])
            offsets_ms[first:last] = offset_ms if same else [self._offset_ms(each) for each in times_ms[first:last]]
        return times_ms + offsets_ms

    def edges(self, start_ms: int, end_ms: int) -> dict[str, np.ndarray]:
        """The bounds of every whole quarter, hour, day and month that touches a period."""
        margin_ms = 33 * DAY_MS
        grid = np.arange(start_ms // QUARTER_MS * QUARTER_MS - margin_ms, end_ms + margin_ms, QUARTER_MS)
        local_ms = self.local_ms(grid)
        days = np.maximum.accumulate(local_ms // DAY_MS)  # some zones turn the clock back across midnight
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        jumps = np.diff(local_ms, prepend=local_ms[0] - QUARTER_MS) != QUARTER_MS
        starts = {
            "quarter": grid,
            "hour": grid[(local_ms % HOUR_MS == 0) | jumps],
            "day": grid[1:][np.diff(days) > 0],
            "month": grid[1:][np.diff(months) > 0],
        }
        return {
            unit: edges[np.searchsorted(edges, start_ms, "right") - 1 : np.searchsorted(edges, end_ms) + 1]
            for unit, edges in starts.items()
        }

    def iso(self, times_ms: np.ndarray, unit: Literal["s", "ms"] = "s") -> list[str]:
        """Times in order as 2027-10-31T01:15:00+01:00."""
        local_ms = self.local_ms(times_ms)
        minutes = ((local_ms - times_ms) // MINUTE_MS).tolist()
        offsets = {each: f"{'+-'[each < 0]}{abs(each) // 60:02}:{abs(each) % 60:02}" for each in set(minutes)}
        walls = np.datetime_as_string(local_ms.astype("datetime64[ms]"), unit).tolist()
        return [wall + offsets[each] for wall, each in zip(walls, minutes, strict=True)]

    def time(self, time_ms: int, seconds: bool = False) -> str:
        """The time of day, with the zone's name where the clock shows it twice."""
        rest = f":{time_ms // 1000 % 60:02}" if seconds else ""
        if not self.dated:
            return f"{time_ms // HOUR_MS}:{time_ms // MINUTE_MS % 60:02}{rest}"
        when = self.at(time_ms)
        twice = when.replace(fold=0).utcoffset() != when.replace(fold=1).utcoffset()
        return f"{when:%H:%M}{rest}" + (f" {when:%Z}" if twice else "")

    def day(self, time_ms: int, year: bool = True) -> str:
        if not self.dated:
            return f"day {time_ms // DAY_MS + 1}"
        when = self.at(time_ms)
        return f"{when:%a} {when.day} {when:%b}" + (f" {when.year}" if year else "")

    def period(self, start_ms: int, end_ms: int, seconds: bool = False) -> str:
        start, end = self.time(start_ms, seconds), self.time(end_ms, seconds)
        if not self.dated:
            return f"{start}–{end} from the start"
        if start == end == "00:00" and end_ms - start_ms > HOUR_MS:
            return " to ".join(dict.fromkeys([self.day(start_ms), self.day(end_ms - 1)]))
        if self.day(start_ms) == self.day(end_ms):
            return f"{self.day(start_ms)}, {start}–{end}"
        return f"{self.day(start_ms)}, {start} to {self.day(end_ms)}, {end}"


def duration(length_ms: float) -> str:
    minutes = round(length_ms / MINUTE_MS)
    if length_ms < 90_000:
        return f"{length_ms / 1000:.0f} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h" + (f" {minutes % 60} min" if minutes % 60 else "")
    return f"{length_ms / DAY_MS:.1f} days"
