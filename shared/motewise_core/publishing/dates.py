"""The calendar, and a site's wall clock from a table of its offsets."""

QUARTER_MS = 900_000
_DAY_QUARTERS = 96


def utc_fields(time_ms: int) -> "tuple[int, ...]":
    """Year, month, day, weekday (0 is Monday), hour, minute, second and microsecond, from 2001 to 2099."""
    days, rest_ms = divmod(time_ms, 86_400_000)
    # From 1 March 1968, so that each leap day ends its year.
    year, day_q2 = divmod(4 * (days + 671) + 3, 1461)
    month, day_x5 = divmod(5 * (day_q2 >> 2) + 2, 153)
    date = 1968 + year + (month > 9), (month + 2) % 12 + 1, day_x5 // 5 + 1, (days + 3) % 7
    return date + (rest_ms // 3_600_000, rest_ms // 60_000 % 60, rest_ms // 1000 % 60, rest_ms % 1000 * 1000)


def chip_registers(time_ms: int) -> bytes:
    """A DS3231's time registers: binary-coded decimal, 24 hours."""
    year, month, day, weekday, hour, minute, second, _ = utc_fields(time_ms)
    return bytes(value // 10 << 4 | value % 10 for value in (second, minute, hour, weekday + 1, day, month, year % 100))


class Zone:
    """`changes` has, in turn and in order, a time since 1970 and the offset from then on, both in quarter hours."""

    def __init__(self, changes: "list[int]") -> None:
        self._changes = changes

    def _offset(self, quarter: int) -> int:
        at = 2
        while at < len(self._changes) and self._changes[at] <= quarter:
            at += 2
        return self._changes[at - 1]

    def midnight_ms(self, time_ms: int) -> int:
        """The first moment of that day."""
        quarter = time_ms // QUARTER_MS
        offset = self._offset(quarter)
        local = (quarter + offset) // _DAY_QUARTERS * _DAY_QUARTERS
        first = local - self._offset(local - offset - 1)  # the clocks may have changed since
        return QUARTER_MS * (first if first + self._offset(first) >= local else local - self._offset(first))

    def iso(self, time_ms: "int | None") -> "str | None":
        if not time_ms:
            return None
        offset = self._offset(time_ms // QUARTER_MS)
        year, month, day, _, hour, minute, second, us = utc_fields(time_ms + offset * QUARTER_MS)
        text = "%d-%02d-%02dT%02d:%02d:%02d" % (year, month, day, hour, minute, second)
        text += ".%03d" % (us // 1000) if us else ""
        return text + "%s%02d:%02d" % ("-" if offset < 0 else "+", abs(offset) >> 2, abs(offset) % 4 * 15)
