"""The units that meters write, in a column's name or after --unit."""

import re
import unicodedata
from typing import NamedTuple

from motewise._common.names import words

_PULSES = r"pulses?|impuls(?:es?|i)?|counts?|ticks?"
_MILLILITRES = {
    r"ml|millilit(?:re|er)s?|cm 3|cc": 1.0,
    r"cl": 10.0,
    r"dl": 100.0,
    r"l|lt|ltrs?|lit(?:res?|ers?|ri|ros?)|dm 3": 1000.0,
    r"m 3|cbm|kl|kilolit(?:re|er)s?|cubic met(?:re|er)s?|kubikmeter": 1e6,
    r"(?:imp|imperial|uk) ?gal(?:lons?|s)?": 4546.09,
    r"gal(?:lons?|s)?|usg|usgal": 3785.411784,
    r"kgal": 3785411.784,
    r"ft 3|cf|cu ?ft|cubic f(?:ee|oo)t": 28316.846592,
    r"ccf|hcf": 2831684.6592,
}
_SECONDS = {
    r"s|sec|seconds?|sek|sekunde|second[eo]|segundo": 1.0,
    r"m|mn|min|minutes?|minuto|minuut": 60.0,
    r"h|hr|hours?|std|stunde|heure|h?ora|uur": 3600.0,
    r"d|day|tag|jour": 86400.0,
}
_SHORT = {
    **{"mlps": "ml s", "mls": "ml s", "mlpm": "ml min", "mlmin": "ml min", "lps": "l s", "lpm": "l min"},
    **{"lmin": "l min", "lph": "l h", "gpm": "gal min", "usgpm": "gal min", "igpm": "imp gal min", "gph": "gal h"},
    **{"gpd": "gal d", "cfs": "cf s", "cfm": "cf min", "cfh": "cf h", "cms": "m 3 s", "cumecs": "m 3 s"},
    **{"cmh": "m 3 h", "hz": "pulses s", "hertz": "pulses s", "frequency": "pulses s", "pps": "pulses s"},
}
_PER = r"(?:per|pro|par|por|al|je|a|p)"
_UNIT = re.compile(rf"(?<!\S)({'|'.join(_MILLILITRES)}|{_PULSES})(?: (?:{_PER} )?({'|'.join(_SECONDS)})(?: 1)?)?(?!\S)")
_JOINED = re.compile(r"(flow|rate|volume|total|water|usage|(?<=[a-z])per(?=[smhd]))")
_FACTOR = re.compile(
    r"(?<![a-z\d])x ?\d|\d ?x\b|[(\[] ?\d|\b10+ ?(l|gal|m|c)|thousand|hundred|(?-i:\bM[Ll]\b ?/ ?d)", re.I
)
CHOICES = "mL/s, L/s, L/min, L/h, m3/h, gal/min or Hz for a flow; mL, L, m3, gal or pulses for a volume"


class Unit(NamedTuple):
    ml: float | None  # None for a pulse
    per_s: float | None  # None for a volume


def find_unit(text: str) -> Unit | None:
    """The unit in `text`, unless something beside it could change its size. A gallon is a US one."""
    text = unicodedata.normalize("NFKC", text[-100:])
    spelt = re.sub(r"\b[mMcdk]L", lambda unit: unit[0].lower(), text.replace("_", " "))
    spelt = re.sub(r"(?<=[a-z])(?:ML|m[lL])(?![a-z])", " ml ", spelt)
    plain = " ".join(_SHORT.get(word, word) for word in name_words(spelt.replace("Hz", " hz")))
    found = list(_UNIT.finditer(plain))
    found = [match for match in found if not re.fullmatch(_PULSES, match[1])] or found
    if not found or _FACTOR.search(text):
        return None
    match = found[-1]
    after = plain[match.end() :].split()
    has_rate = "/" in text or "per" in plain.split()
    if not match[2] and (has_rate or (after and after[0].isdigit() and not re.fullmatch(_PULSES, match[1]))):
        return None  # such as L/15 min, or pulses per litre
    ml = _size(match[1], _MILLILITRES)
    if ml == _MILLILITRES[r"gal(?:lons?|s)?|usg|usgal"] and {"imp", "imperial", "uk"} & set(plain.split()):
        ml = _size("imp gal", _MILLILITRES)
    return Unit(ml, _size(match[2], _SECONDS) if match[2] else None)


def name_words(name: str) -> list[str]:
    """As `words`, also parting a name that is all in one case, such as FLOWRATELPM."""
    return _JOINED.sub(r" \1 ", " ".join(words(name))).split()


def _size(word: str, sizes: dict[str, float]) -> float | None:
    return next((size for spellings, size in sizes.items() if re.fullmatch(spellings, word)), None)
