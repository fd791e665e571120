"""The option --start."""

from contextlib import suppress
from datetime import datetime

from motewise.errors import MotewiseError


def parse_start(text: str) -> datetime:
    with suppress(ValueError):
        when = datetime.fromisoformat(text)
        if len(text) > len("2027-03-01") and 1970 < when.year < 2200:  # a date alone would pass for midnight
            return when
    raise MotewiseError(f"--start is {text!r}; write it like '2027-03-01 07:30', in the site's time zone")
