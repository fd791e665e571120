"""Fits the tracker's constants to recorded sightings, and rewrites their file.

Simultaneous perturbation (SPSA) moves them all at once. Coordinate descent then finds what its noise hides: constants
that matter on only a few streets.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from motewise.replay.scores import match_times
from motewise.road.tracking import track
from motewise_core.model import Model
from motewise_core.tracker import constants

_LINE = re.compile(r"^(\w+) = const\(-?\d+\)(  # (-?\d+)\.\.(-?\d+))", re.MULTILINE)
_PERTURBATION = 0.06  # of a constant's range
_FIRST_STEP = 0.03
_CHECK_ROUNDS = 3
_STEPS, _PARTS = 8, 3  # across a constant's range, and of the cases, in coordinate descent
_LEAST_GAIN, _HOPELESS_RISE = 0.01, 0.025
_SPEED_TOLERANCE = 0.12
_MISTIMED, _MISCLASSED = 0.1, 0.2  # what these faults count for, against a vehicle that is missed or invented
_FEW_VEHICLES = 15
_PRIOR_VEHICLES = 120  # added to a street's own, so that one fault in an empty street does not outweigh all else


class Case(NamedTuple):
    """One street as some of its nodes heard it."""

    name: str
    weight: float
    meta: dict[str, Any]  # the model's
    layout: Any
    rows: list[list[int]]  # as `track` takes them
    vehicles: list[tuple[float, int, float, str]]  # time_s, direction, speed_kmh and class, in order of time
    is_clip: bool = False  # too short for its few vehicles to mean a quiet street


def tally(case: Case) -> Counter[str]:
    """The tracker's faults. Vehicles are first paired with passes that go their way."""
    vehicles, passes = case.vehicles, track(Model("road", case.meta), case.layout, case.rows)
    classes = case.meta["classes"]
    counts = Counter(vehicles=len(vehicles), passes=len(passes))
    if classes:
        counts["heavy"] = sum(vehicle[3] == "heavy" for vehicle in vehicles)
        counts["called_heavy"] = sum(classes[each.class_index] == "heavy" for each in passes)
    for directions in ((1,), (-1,), (1, -1, 0)):
        true = [vehicle for vehicle in vehicles if vehicle[1] in directions]
        said = [each for each in passes if each.direction in directions]
        matches = match_times([vehicle[0] for vehicle in true], [each.time_ms / 1000 for each in said])
        pairs = [(true[i], said[j]) for i, j in matches]
        for (_, direction, speed_kmh, name), each in pairs:
            ratio = each.direction * each.speed_dkmh / (10 * direction * speed_kmh)
            counts["mistimed"] += len(case.layout["nodes"]) > 1 and abs(ratio - 1) > _SPEED_TOLERANCE
            if classes:
                counts["misclassed"] += classes[each.class_index] != name
                counts["heavy_found"] += classes[each.class_index] == name == "heavy"
        paired = {id(item) for pair in pairs for item in pair}
        vehicles = [vehicle for vehicle in vehicles if id(vehicle) not in paired]
        passes = [each for each in passes if id(each) not in paired]
    counts.update(missed=len(vehicles), false=len(passes))
    return counts


def loss(case: Case) -> float:
    counts = tally(case)
    # On a nearly empty street, finding nothing would otherwise do well.
    missed = counts["missed"] * (1 if case.is_clip else 1 + 2 * _FEW_VEHICLES / (counts["vehicles"] + _FEW_VEHICLES))
    faults = missed + counts["false"] + _MISTIMED * counts["mistimed"]
    faults += _MISCLASSED * (counts["misclassed"] + abs(counts["called_heavy"] - counts["heavy"]))
    return case.weight * faults / (counts["vehicles"] + _PRIOR_VEHICLES)


def _ranges() -> dict[str, tuple[int, int]]:
    return {name: (int(low), int(high)) for name, _, low, high in _LINE.findall(Path(constants.__file__).read_text())}


def search(cases: Sequence[Case], rounds: int, seed: int = 0, first_step: float = _FIRST_STEP) -> Iterator[int]:
    """Changes the loaded constants, and yields after each round. Every case gets a perturbation of its own.

    The steps are noisy, so the constants that are left are the best of those at the start and every few rounds.
    """
    ranges = _ranges()
    places = {name: (getattr(constants, name) - low) / (high - low) for name, (low, high) in ranges.items()}
    momentum = dict.fromkeys(ranges, 0.0)
    rng = random.Random(seed)

    def apply(offsets: dict[str, float], sign: int) -> None:
        for name, (low, high) in ranges.items():
            place = min(max(places[name] + sign * offsets[name], 0), 1)
            setattr(constants, name, round(low + place * (high - low)))

    best = sum(map(loss, cases)), dict(places)
    for done in range(rounds):
        gradient, squares = dict.fromkeys(ranges, 0.0), 1e-12
        for case in cases:
            offsets = {name: rng.choice((-1, 1)) * _PERTURBATION for name in ranges}
            rise = 0.0
            for sign in (1, -1):
                apply(offsets, sign)
                rise += sign * loss(case)
            squares += rise * rise
            for name, offset in offsets.items():
                gradient[name] += rise * offset / _PERTURBATION
        for name in ranges:
            momentum[name] += (gradient[name] / squares**0.5 - momentum[name]) / 2
            places[name] = min(max(places[name] - first_step * (1 - done / rounds) * momentum[name], 0), 1)
        apply(momentum, 0)
        if (rounds - done) % _CHECK_ROUNDS == 1:
            best = min(best, (sum(map(loss, cases)), dict(places)), key=lambda each: each[0])
        yield done + 1
    places.update(best[1])
    apply(momentum, 0)


def descend(cases: Sequence[Case]) -> Iterator[str]:
    """Steps each loaded constant in turn for as long as the loss falls, and yields its name."""
    losses = list(map(loss, cases))

    def is_better() -> bool:
        """Most steps are worse, which a part of the cases shows."""
        tried, rise = losses[:], 0.0
        for part in range(_PARTS):
            tried[part::_PARTS] = map(loss, cases[part::_PARTS])
            rise = sum(tried) - sum(losses)
            if rise > _HOPELESS_RISE:
                return False
        if rise < -_LEAST_GAIN:
            losses[:] = tried
        return rise < -_LEAST_GAIN

    for name, (low, high) in _ranges().items():
        first = kept = getattr(constants, name)
        for step in (sign * max((high - low) // _STEPS, 1) for sign in (1, -1)):
            while low <= kept + step <= high:
                setattr(constants, name, kept + step)
                if not is_better():
                    break
                kept += step
            setattr(constants, name, kept)
            if kept != first:
                break
        yield name


def save() -> None:
    path = Path(constants.__file__)
    path.write_text(
        _LINE.sub(lambda line: f"{line[1]} = const({getattr(constants, line[1])}){line[2]}", path.read_text())
    )


def describe(cases: Sequence[Case]) -> str:
    """A line for each name, over the cases that have it."""
    totals: dict[str, Counter[str]] = {}
    for case in cases:
        totals.setdefault(case.name, Counter()).update(tally(case))
    return "\n".join(
        f"{name:<32} F1 {1 - (n['missed'] + n['false']) / max(n['vehicles'] + n['passes'], 1):.3f}: "
        f"{n['vehicles']} vehicles, {n['missed']} missed, {n['false']} false, {n['mistimed']} mistimed; "
        f"{n['heavy']} heavy, {n['called_heavy']} called so, {n['heavy_found']} rightly"
        for name, n in totals.items()
    )
