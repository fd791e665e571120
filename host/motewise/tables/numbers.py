"""Numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "?"])
NO_NUMBER = MISSING | {"unavailable", "unknown"}  # as Home Assistant writes it; among names, these are names

_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.A)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?", re.A)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.A)  # 1,234 is 1234 or 1.234


class CellError(ValueError):
    """A cell cannot be read. The text continues a sentence that starts with the cell."""

    def __init__(self, problem: str, row: int = 0) -> None:
        super().__init__(problem)
        self.row = row


def _normalise(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2013", "-").strip()
    return cell.removeprefix("'")  # how a spreadsheet marks text


@lru_cache(2048)  # finding a table's layout asks of each cell many times
def is_number(cell: str) -> bool:
    cell = _normalise(cell)
    return len(cell) < 100 and bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark shown by the first cell that can be read only one way."""
    for cell in map(_normalise, cells):
        if ("," in cell or "." in cell) and is_number(cell) and not _AMBIGUOUS.fullmatch(cell):
            grouped = _GROUPED.fullmatch(cell)
            if grouped:
                return grouped[2] or ("." if grouped[1] == "," else ",")
            return "," if "," in cell else "."
    return None


def shows_three_decimals(cells: Iterable[str], mark: str) -> bool:
    """Whether a cell has three digits after `mark` that cannot be thousands, as 0,125 has."""
    return any(cell[-4:-3] == mark and decimal_mark([cell]) == mark for cell in cells)


def parse_number(cell: str, mark: str | None, default_mark: str | None) -> float:
    """NaN if missing. `mark` is the table's decimal mark if known; `default_mark` needs no such evidence."""
    cell = _normalise(cell)
    if cell.lower() in NO_NUMBER:
        return math.nan
    if len(cell) >= 100:
        raise CellError("is too long for a number; correct it")
    if ambiguous := _AMBIGUOUS.fullmatch(cell):
        whole, fraction = cell.replace(ambiguous[1], ""), cell.replace(",", ".")
        if mark is None and ambiguous[1] != default_mark:
            raise CellError(f"could be {whole} or {fraction}; write {whole} or {cell}0, or give --decimal")
        return float(fraction if ambiguous[1] == (mark or default_mark) else whole)
    if not _PLAIN.fullmatch(cell):
        grouped = _GROUPED.fullmatch(cell)
        if not grouped:
            raise CellError("is not a number; write digits with no unit, remove the row, or give it as --missing")
        cell = cell.replace(grouped[1], "")
    value = float(cell.replace(",", "."))
    if math.isinf(value):
        raise CellError("is too large; correct it")
    return value
