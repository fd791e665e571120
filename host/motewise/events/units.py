"""The units that meters write, in a column's name or after --unit."""

import re
import unicodedata
from typing import NamedTuple

_MILLILITRES = {
    r"ml|millilit(?:re|er)s?|cm\^?3": 1.0,
    r"l|ltr|lit(?:re|er)s?|dm\^?3": 1000.0,
    r"m\^?3|cbm|kl": 1e6,
    r"imp[ _.]*gal(?:lons?)?": 4546.09,
    r"gal(?:lons?)?": 3785.411784,
    r"ft\^?3|cf": 28316.846592,
}
_SECONDS = {r"s|sec|seconds?": 1.0, r"m|mn|min|minutes?": 60.0, r"h|hr|hours?": 3600.0, r"d|day": 86400.0}
_SHORT = {"lps": "l/s", "lpm": "l/min", "lph": "l/h", "gpm": "gal/min", "gph": "gal/h", "cfm": "cf/min"}
_UNIT = re.compile(
    rf"(?<![a-z])({'|'.join(_MILLILITRES)})(?:(?:\s*/\s*|[ _]per[ _]|[ _.])({'|'.join(_SECONDS)})(?:\^?[-−]1)?)?\W*$"
)
CHOICES = "mL/s, L/s, L/min, L/h, m3/h or gal/min for a flow; mL, L, m3 or gal for a volume"


class Unit(NamedTuple):
    ml: float
    per_s: float | None  # None for a volume


def find_unit(text: str) -> Unit | None:
    """The unit that `text` ends with. A gallon is a US one."""
    plain = unicodedata.normalize("NFKC", text).lower()
    plain = re.sub(rf"(?<![a-z])({'|'.join(_SHORT)})(?![a-z])", lambda short: _SHORT[short[1]], plain[-100:])
    match = _UNIT.search(plain)
    if not match:
        return None
    return Unit(_size(match[1], _MILLILITRES), _size(match[2], _SECONDS) if match[2] else None)


def _size(word: str, sizes: dict[str, float]) -> float:
    return next(size for spellings, size in sizes.items() if re.fullmatch(spellings, word))
