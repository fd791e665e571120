"""What a report is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from motewise._common.names import fold
from motewise.errors import MotewiseError
from motewise.log import SiteInfo
from motewise.log.reader import END_OF_TIME_MS
from motewise.report.clock import Clock

KM_PER_MILE = 1.609344
_HEAVY_WORDS = ("heavy", "bus", "truck", "lorry", "lorries", "hgv", "ogv", "coach", "artic")
_LIGHT_WORDS = {"light", "small", "mini", "pickup", "pick", "non", "not"}


@dataclass(frozen=True)
class Options:
    """What to report. A date as `end` includes that day; times with no offset are on each site's own clock."""

    start: date | datetime | None = None
    end: date | datetime | None = None
    heavy: Sequence[str] | None = None  # by default, the classes with names such as heavy, bus or truck
    speed_limit: float | None = None  # in the unit shown; by default, each site's own
    mph: bool | None = None  # by default, as the sites give their limits
    exclude: Sequence[date] = ()  # days that are in no total, average or peak

    @property
    def speed_unit(self) -> str:
        return "mph" if self.mph else "km/h"

    @property
    def per_kmh(self) -> float:
        return 1 / KM_PER_MILE if self.mph else 1.0

    def limit_kmh(self, site: SiteInfo) -> float | None:
        if self.speed_limit:
            return self.speed_limit / self.per_kmh
        return site.speed_limit_mph * KM_PER_MILE if site.speed_limit_mph else site.speed_limit_kmh

    def period_ms(self, clock: Clock) -> tuple[int, int]:
        end = self.end if self.end is None or isinstance(self.end, datetime) else self.end + timedelta(days=1)
        start_ms = clock.time_ms(self.start) if self.start else 0
        end_ms = clock.time_ms(end) if end else END_OF_TIME_MS
        if self.start and end and end_ms <= start_ms:
            raise MotewiseError(f"the period's end, {self.end}, is not after its start, {self.start}; swap them")
        return start_ms, end_ms

    def is_heavy(self, class_name: str) -> bool:
        if self.heavy is not None:
            return fold(class_name) in map(fold, self.heavy)
        words = "".join(letter if letter.isalnum() else " " for letter in class_name.casefold()).split()
        return any(word.startswith(_HEAVY_WORDS) for word in words) and _LIGHT_WORDS.isdisjoint(words)
