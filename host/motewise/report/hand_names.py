"""What the names in a survey sheet mean: which are vehicles, of what class, and going which way."""

import re
from dataclasses import dataclass
from typing import Literal

from motewise._common.names import fold, quoted, suggestion, words
from motewise.errors import MotewiseError
from motewise.log import SiteInfo

Role = Literal["motor", "left out", "total", "number", "measure", "unknown"]
Direction = int | str | None  # 0 or 1 for the site's; a name that the site does not have; None for both

_FILLERS = re.compile(
    r"(sub)?totals?|totaa?le?|tot|counts?|volumes?|vol|flow|traffic|veh(icle)?s?|all|sum(me)?|gesamt|motor(i[sz]ed)?"
    r"|combined|both|directions?|dir|bound|of|the|mode|qty|quantity|anzahl|aantal|kfz|tally|minutes?|mins?"
)
_NUMBERS = re.compile(r"number|num|no|nr|n|hourly")  # counts, unless other columns are
_MEASURES = re.compile(
    r"speeds?|spd|vpp|vbin|vmin|vmax|mph|kmh?|kph|mean|avg|average|median|max|min(imum)|percent(ile|age)?|pct|share"
    r"|pcus?|pce|occupancy|gaps?|headway|hdwy|id|index|row|record|uptime|lat(itude)?|lon(gitude)?|lng|easting|northing"
    r"|temp(erature)?|rain|miles|year|month|week(day)?|day|date|hour|interval|duration|period|cumulative|running"
    r"|rolling|peak|factor|queue|battery|voltage|limit|psl|sd|code|ref|sequence|segment|site|station|point"
)
_LIGHT = (
    r"cars?|taxis?|vans?|lgvs?|lcv|lights?|autos?|automobiles?|suvs?|pickups?|pkw|lfw|voitures?|vl|lv|sedans?|utes?"
    r"|motor ?(cycle|bike)s?|mopeds?|mcl?|m c|ptw|p 2 w|two wheeled motor|krad|motos?|small"
)
_HEAVY = (
    r"heavy|heavies|hgvs?|ogvs?|mgv|psv|bus(s?es)?|coach(es)?|trucks?|lorry|lorries|artic(ulated)?s?|rigids?|large"
    r"|trailers?|tractors?|semis?|lkw|pl|hv|camions?|medium|mediums|trams?|\d axles?|single unit"
)
_NOT_MOTOR = (
    r"pedestrians?|peds?|walkers?|walking|people|persons?|(bi)?cycles?|(push)?bikes?|cyclists?|cycling|pcl?|p c|pedal"
    r"|scooters?|strollers?|horses?|equestrians?|dogs?|wheelchairs?|joggers?|v[eé]los?|fahrrad|rad|fiets(ers)?"
)
# A name with any other word, such as `Car park spaces`, is not known to be a class.
_CLASS_NAME = re.compile(
    rf"(({_LIGHT}|{_HEAVY}|\d+|and|or|with|more|goods|other|long|short|axles?|tire|single|double|multi|passenger|private"
    r"|commercial|duty|mini|public|service|two|wheeled|class)( |$))+"
)
_NUMBERED_CLASS = r"(cls|class|cl|fhwa|f) \d+"
_POINTS = {"north": "n", "south": "s", "east": "e", "west": "w"}
_POINTS |= {f"{one}{other}": one[0] + other[0] for one in ("north", "south") for other in ("east", "west")}
_COMPASS = {word: point for point, short in _POINTS.items() for word in (point, f"{point}bound", f"{short}b", short)}
_OTHER_DIRECTIONS = re.compile(
    r"(?<!\S)((channel|ch|lane|direction|dir) (\d+|[ab])|(arm )?[a-f] to (arm )?[a-f]|ab|ba|in(bound)?|out(bound)?"
    r"|lft|rgt|left|right|thru|through|ahead|straight|u ?turns?|towards?|away|forwards?|backwards?|reverse)(?!\S)"
)
_OPPOSITES = (
    "north/south,east/west,northeast/southwest,northwest/southeast,in/out,inbound/outbound,lft/rgt,left/right,ab/ba,"
    "a to b/b to a,towards/away,toward/away,forward/backward,forward/reverse"
)
_BOTH = re.compile(r"(both|all|total|sum|combined|two ?way|2 ?way|bidirectional|c|gesamt)( (directions?|ways|lanes))?")


@dataclass(frozen=True)
class Meaning:
    """`vehicle` is one of the site's classes, or else the survey's own words for the class."""

    role: Role
    vehicle: str | None = None
    direction: Direction = None
    weight: Literal["light", "heavy", None] = None
    sums_up: bool = False  # its name has a word such as `all` or `and`


class SurveyNames:
    """`classes` and `directions` hold the user's SURVEY=SITE pairs, and come before anything built in."""

    def __init__(self, site: SiteInfo, classes: list[str], directions: list[str]) -> None:
        self._site = site
        self._classes = _pairs("--class", classes, [*site.classes, "none"])
        self._directions = _pairs("--direction", directions, [*site.directions, "both", "none"])
        self._used: set[str] = set()

    def meaning(self, name: str) -> Meaning:
        """Of a column's name, or of a cell in a column of classes."""
        name = name.removeprefix("'")
        if whole := self._known_class(_plain(name), None):
            return whole
        direction, rest = self._split_direction(_plain(name))
        bare = _plain(re.sub(r"[(\[][^()\[\]]*[)\]]$", "", name))
        kept = " ".join(word for word in rest.split() if not _FILLERS.fullmatch(word))
        is_rate = re.search(r"%|#|(?<![a-z])v ?\d\d|(/|\bper) ?h|vph|speed", name.lower())
        for text in rest, kept, self._split_direction(bare)[1]:
            if not is_rate and (known := self._known_class(text, direction)):
                return known
        if direction == "none":
            return Meaning("left out")
        kept = re.sub(r"\b\d+ min(ute)?s?\b|\b(two|2) way\b", "", rest)
        kept = " ".join(word for word in kept.split() if not _FILLERS.fullmatch(word))
        if is_rate or any(map(_MEASURES.fullmatch, kept.split())):
            return Meaning("measure")
        if _NUMBERS.fullmatch(kept) or rest in ("vehicle", "veh"):
            return Meaning("total" if "vehicles" in rest and kept != "hourly" else "number", None, direction)
        if not kept and name.strip():
            return Meaning("total", None, direction)
        sums_up = bool(re.search(r"\b(all|(sub)?totals?|and)\b", rest))
        light, heavy, not_motor = (re.search(rf"\b({each})\b", rest) for each in (_LIGHT, _HEAVY, _NOT_MOTOR))
        if not_motor and not (light and light[0].startswith(("motor", "moped"))):
            return Meaning("left out", kept, direction)
        if ((light or heavy) and _CLASS_NAME.fullmatch(kept)) or re.fullmatch(_NUMBERED_CLASS, kept):
            return Meaning("motor", kept, direction, "light" if light else "heavy" if heavy else None, sums_up)
        return Meaning("unknown", kept, direction)

    def direction(self, cell: str) -> Direction:
        """Of a cell in a column of directions. "none" is one that the user leaves out."""
        plain = _plain(cell.removeprefix("'")) if cell.lstrip("'") != "-1" else "-1"
        if fold(plain) in self._directions:
            return self._given_direction(fold(plain))
        if lane := re.fullmatch(r"([nsew]b?) \d", plain):  # MetroCount's N0
            plain = lane[1]
        direction, rest = self._split_direction(plain, alone=True)
        if direction is not None and all(map(_FILLERS.fullmatch, rest.split())):
            return direction
        return None if _BOTH.fullmatch(plain) else plain

    def title_direction(self, titles: list[str]) -> Direction:
        """The one direction that the lines above the table give, as `Direction: Northbound` does."""
        lines = [words(line) for line in titles if re.search(r"direction|bound\b", line, re.I)]
        known = [word for line in lines for word in line if len(word) > 1 and word in _COMPASS]
        known += [name for name in self._site.directions if any(fold(name) in "".join(line) for line in lines)]
        found = {self.direction(word) for word in known}
        both = any(word in ("both", "combined") for line in lines for word in line)
        return found.pop() if len(found) == 1 and not both else None

    def unused(self) -> list[str]:
        """The user's names that the table did not have."""
        return [name for name in (*self._classes, *self._directions) if name not in self._used]

    def _known_class(self, text: str, direction: Direction) -> Meaning | None:
        for key in fold(text), fold(text).removesuffix("s"), fold(text).removesuffix("es"):
            name = self._classes.get(key) or next((own for own in self._site.classes if _key(own) == key), None)
            if name and key:
                self._used.add(key)
                left_out = name == "none" or direction == "none"
                return Meaning("left out", text, direction) if left_out else Meaning("motor", name, direction)
        return None

    def _given_direction(self, key: str) -> Direction:
        self._used.add(key)
        name = self._directions[key]
        return self._site.directions.index(name) if name in self._site.directions else None if name == "both" else name

    def _split_direction(self, plain: str, alone: bool = False) -> tuple[Direction, str]:
        """The direction that a name has in it, and its other words. A turn, such as `NB left`, is one direction."""
        parts = plain.split()
        own = {_key(name): at for at, name in enumerate(self._site.directions)}
        runs = [(first, last) for first in range(len(parts[:12])) for last in range(len(parts[:12]), first, -1)]
        found: list[Direction] = []
        for known in self._directions, own:
            for first, last in runs:
                if (key := "".join(parts[first:last])) in known:
                    rest = " ".join(parts[:first] + parts[last:])
                    if known is not own:
                        return self._given_direction(key), rest
                    found, parts = [own[key]], rest.split()
                    break
        for word in list(parts):
            if word in _COMPASS and (len(word) > 1 or alone or (len(parts) > 1 and "of" not in parts)):
                points = [_COMPASS.get(_key(name)) for name in self._site.directions]
                found.append(points.index(_COMPASS[word]) if _COMPASS[word] in points else _COMPASS[word])
                parts.remove(word)
        found += [match[0].replace("arm ", "") for match in _OTHER_DIRECTIONS.finditer(" ".join(parts))]
        rest = " ".join(_OTHER_DIRECTIONS.sub("", " ".join(parts)).split())
        if len(found) > 1:
            return " ".join(self._site.directions[each] if isinstance(each, int) else str(each) for each in found), rest
        return found[0] if found else None, rest


def are_both_ways(names: set[str]) -> bool:
    """Whether these directions, which are not the site's, add up to one road's traffic."""
    if len(names) > 1 and all(re.fullmatch(r"((channel|ch|lane|direction|dir) )?(\d+|[ab])", name) for name in names):
        return True
    free = not any(name in _COMPASS or _OTHER_DIRECTIONS.search(name) for name in names)
    opposite = any(names == set(pair.split("/")) for pair in _OPPOSITES.split(","))
    return opposite or (len(names) == 2 and (free or all("towards" in name for name in names)))


def _plain(name: str) -> str:
    return " ".join(words(re.sub(r"-*>|→", " to ", re.sub(r"\b([NSEW])/B\b", r"\1B", name[:200]))))


def _key(name: str) -> str:
    return fold(_plain(name)) or fold(name)


def _pairs(option: str, given: list[str], targets: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        names, _, target = pair.rpartition("=")
        found = next((each for each in targets if fold(each) == fold(target)), None)
        if not names.strip():
            raise MotewiseError(
                f"{option} is {quoted(pair)}; write the table's name and the site's, as NAME={targets[0]}"
            )
        if found is None:
            raise MotewiseError(f"{option}: the site has no {quoted(target)}; {suggestion(target, targets)}")
        pairs |= {"-1" if name.strip() == "-1" else _key(name): found for name in names.split(",")}
    return pairs
