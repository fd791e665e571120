"""Finds the numbers, such as -200 or 9999, that a logger writes in place of a reading."""

import re
from collections.abc import Sequence

import numpy as np

_NINES = re.compile(r"-?(99+(\.9+)?|99+0+)")
_LIMITS = (-127, -128, 255, 32767, -32767, -32768, 65535, 3276.7, -3276.8, 6553.5, 327.67, -327.68, 655.35, 2**31 - 1)
_MIN_DISTINCT = 10
_MAX_CODES = 3


def find_codes(columns: Sequence[np.ndarray]) -> list[float]:
    """Values that loggers use as codes, and that in some column stand far apart from all the other values."""
    codes: list[float] = []
    for _ in range(_MAX_CODES):
        found = {code for column in columns for code in _codes_in(np.unique(blanked(column, codes), equal_nan=True))}
        if found <= set(codes):
            break
        codes = sorted({*codes, *found})
    return codes


def blanked(column: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """With NaN for each code, except where it lies among the column's other readings, or a step from them."""
    coded = np.isin(column, codes)
    if not coded.any():
        return column
    rest = np.unique(column[~coded & ~np.isnan(column)])
    step = np.median(np.diff(rest)) if len(rest) >= _MIN_DISTINCT else 1
    among = (column >= rest[0] - step) & (column <= rest[-1] + step) if len(rest) else False
    return np.where(coded & ~np.asarray(among), np.nan, column)


def suspect(targets: np.ndarray) -> float | None:
    """A value other than 0 that recurs exactly, several ranges away from all the others."""
    values, counts = np.unique(targets[~np.isnan(targets)], return_counts=True)
    for end, rest in (0, values[1:]), (-1, values[:-1]):
        recurs = len(rest) >= _MIN_DISTINCT and counts[end] > 2 and values[end]
        if recurs and np.abs(rest - values[end]).min() > 3 * np.ptp(rest):
            return float(values[end])
    return None


def _codes_in(values: np.ndarray) -> list[float]:
    """`values` are distinct and in order."""
    values = values[~np.isnan(values)]
    codes = []
    for value, rest in [(values[0], values[1:]), (values[-1], values[-2::-1])] if len(values) > 2 else ():
        gap = abs(rest[0] - value)
        nines = bool(_NINES.fullmatch(f"{value:.10g}"))
        if len(rest) < _MIN_DISTINCT:  # classes, or a switch
            apart = (nines or value <= -99) and gap > 5 * np.ptp(rest)
        else:
            # A long tail thins out, so above the readings a code must be further off than below them.
            spread = np.ptp(rest) if value > rest[0] >= 0 else 3 * np.ptp(rest[: max(3, len(rest) // 10)])
            apart = gap > spread
        other_sign = (rest * value <= 0).all()
        rounded = bool(re.fullmatch(r"-1|-9|-?[1-9]00+", f"{value:.10g}")) and (other_sign or value <= -100)
        if apart and (nines or rounded or value in _LIMITS or abs(value) > 1e30):
            codes.append(float(value))
    return codes
