"""Chooses which of a survey's series to add up, so that every vehicle is taken once and nothing else is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from motewise._common.names import quoted, suggestion
from motewise.errors import MotewiseError
from motewise.log import SiteInfo
from motewise.report.hand_names import Meaning, are_both_ways

_GROUPS = (
    "heavy",
    "heavies",
    "hgv",
    "hgvs",
    "ogv",
    "ogvs",
    "heavy goods",
    "goods",
    "light",
    "lights",
    "trucks",
    "lorries",
)


@dataclass(frozen=True, eq=False)
class Series:
    """A column, or the rows of one class and direction: a count for each interval."""

    name: str
    meaning: Meaning
    counts: np.ndarray


def choose_series(series: list[Series], site: SiteInfo, where: str, notes: list[str]) -> list[Series]:
    """Classes where they account for the traffic, and otherwise totals. `where` starts any message."""
    unknown = [each for each in _of_role(series, "unknown") if each.counts.any()]
    left_out = _of_role(series, "left out")
    classes = _most_complete(_without_subtotals(_of_role(series, "motor")))
    totals = _most_complete(_of_role(series, "total"))
    if len({(each.meaning.vehicle, each.meaning.direction) for each in totals}) < len(totals):
        if not all(np.array_equal(each.counts, totals[0].counts) for each in totals):
            raise MotewiseError(f"{where}: the total could be any of {listed(totals)}; choose with --count")
        totals = totals[:1]
    if repeated := [
        each for each in classes if [(o.name, o.meaning) for o in classes].count((each.name, each.meaning)) > 1
    ]:
        if not totals:
            raise MotewiseError(f"{where} has several columns named {quoted(repeated[0].name)}; rename or remove some")
        classes, unknown = [], unknown + classes

    named = {each.meaning.vehicle for each in classes}
    others = _sum(_most_complete([each for each in left_out if each.meaning.vehicle]))
    if totals and classes:
        excess = _sum(totals) - _sum(classes)
        if not excess.any() or not (excess - others).any():
            by_way = [any(isinstance(each.meaning.direction, int) for each in part) for part in (totals, classes)]
            finer = by_way == [True, False] and not excess.any() and not named <= set(site.classes)
            return totals if finer else classes
        if named >= set(site.classes) and not (unknown and not (excess - _sum(unknown)).any()):
            notes.append(f"The classes do not add up to {listed(totals)}; the classes are compared.")
            return classes
        if named < set(site.classes) and not unknown:
            return classes
        if (excess < 0).any():
            raise MotewiseError(
                f"{where}: {listed(classes)} add up to more than {listed(totals)}; correct it, or choose with --count"
            )
    if totals:
        if np.any(others) and (not classes or (_sum(totals) - _sum(classes) >= others).all()):
            raise MotewiseError(
                f"{where}: {listed(totals)} may include {listed(left_out)}; name the columns of vehicles with --count"
            )
        return totals
    if unknown and not named >= set(site.classes):
        raise MotewiseError(
            f"{where}: it is not clear whether {listed(unknown)} count vehicles; name the columns to add up with "
            f"--count, or give --class {quoted(unknown[0].name + '=' + site.classes[0])} (or =none to leave it out)"
        )
    if not classes:
        raise MotewiseError(
            f"{where} has no column of counts; add one for each class or one named total, or name it with --count"
        )
    if all(each.meaning.weight == "heavy" for each in classes):
        pair = ",".join(dict.fromkeys(str(each.meaning.vehicle) for each in classes)) + "=" + site.classes[-1]
        raise MotewiseError(f"{where} counts heavy vehicles only; say which class they are, as --class {quoted(pair)}")
    return classes


def check_directions(chosen: list[Series], site: SiteInfo, where: str) -> None:
    """Directions that are not the site's can only be compared as a sum, and so must be both ways of one road."""
    directions = {each.meaning.direction for each in chosen}
    foreign = {each for each in directions if isinstance(each, str)}
    if foreign and not (directions == foreign and are_both_ways(foreign)):
        first = min(foreign)
        which = "is not one" if len(foreign) == 1 else "are not"
        raise MotewiseError(
            f"{where}: {', '.join(map(quoted, sorted(foreign)[:12]))} {which} of the site's directions "
            f"({suggestion(first, site.directions)}); give --direction {quoted(first + '=' + site.directions[0])} "
            "for each that passes the counter, and =none for the rest"
        )


def listed(series: Sequence[Series]) -> str:
    names = list(dict.fromkeys(each.name for each in series))
    return ", ".join(map(quoted, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _of_role(series: list[Series], role: str) -> list[Series]:
    return [each for each in series if each.meaning.role == role]


def _sum(series: Sequence[Series]) -> np.ndarray:
    return np.round(np.sum([each.counts for each in series], axis=0), 3)


def _most_complete(series: list[Series]) -> list[Series]:
    """Those for single directions or those for both, whichever hold more. The site's directions win a tie."""
    both = [each for each in series if each.meaning.direction is None]
    single = [each for each in series if each.meaning.direction is not None]
    if not both or not single:
        return both or single
    ways = {each.meaning.direction for each in single}
    # A class may be given for both directions only, beside others that are given for each.
    apart = [each for each in both if all(each.meaning.vehicle != other.meaning.vehicle for other in single)]
    if (
        len(apart) == len(both)
        and (_sum(both) != _sum(single)).any()
        and both[0].meaning.weight != single[0].meaning.weight
    ):
        return single + both
    if not are_both_ways({way for way in ways if isinstance(way, str)}) and len(ways) > 2:
        return single  # a junction's total is no road's, so its movements must be named
    more = _sum(single).sum() - _sum(both).sum()
    return single if more > len(single[0].counts) or (more >= 0 and ways <= {0, 1}) else both


def _without_subtotals(series: list[Series]) -> list[Series]:
    """Without a class such as `all_hgvs` that adds up its neighbours."""
    kept = list(series)
    for whole in series:
        if not (whole.meaning.sums_up or whole.meaning.vehicle in _GROUPS):
            continue
        peers = [each for each in kept if each.meaning.direction == whole.meaning.direction]
        at = peers.index(whole)
        weight = whole.meaning.weight or {"light": "light", "heavy": "heavy"}.get(str(whole.meaning.vehicle))
        runs = [peers[first:at] for first in range(at - 1)] + [
            peers[at + 1 : end] for end in range(at + 3, len(peers) + 1)
        ]
        for parts in runs:
            alike = all(
                each.meaning.weight == weight or each.meaning.vehicle == whole.meaning.vehicle for each in parts
            )
            if (alike or whole.meaning.sums_up) and np.array_equal(_sum(parts), _sum([whole])):
                # One of the site's classes says more than its parts do.
                kept = [each for each in kept if each not in (parts if whole.meaning.weight is None else [whole])]
                break
    return kept


def with_unnamed_total(series: list[Series]) -> list[Series]:
    """A counter's own name may head its total, beside columns such as `NAME in` and `NAME out` that add up to it."""
    unknown = _of_role(series, "unknown")
    for whole in unknown:
        parts = [each for each in unknown if each is not whole and each.name.startswith(whole.name)]
        if len(parts) > 1 and np.array_equal(_sum(parts), _sum([whole])):
            family = [whole, *(each for each in parts if each.meaning.direction is not None)]
            return [
                replace(each, meaning=Meaning("total", None, each.meaning.direction)) if each in family else each
                for each in series
            ]
    return series
