"""The boards' fixed-point sound levels, in the unit that users see."""

_ZERO_DBFS = -140  # a level_q4 of 0


def dbfs(level_q4: float) -> float:
    return round(level_q4 / 16 + _ZERO_DBFS, 2)
