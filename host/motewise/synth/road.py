"""What to simulate, and the traffic that follows from it."""

from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.site import MAX_NODES, Site, make_site
from motewise.synth.ambient import AMBIENCES
from motewise.synth.sound import Rng
from motewise.synth.vehicles import vehicle_types

_MIN_HEADWAY_S = 1.2  # within one lane
_PLATOON_GAP_S = (1.5, 3.0)
_QUIET_START_S = 8.0  # lets a node find its noise floor
_QUIET_END_S = 3.0
_LIMITS = {
    "minutes": (0.1, 1440),
    "per_hour": (0, 2400),
    "platoon": (0, 0.9),
    "forward_share": (0, 1),
    "snr_db": (-20, 80),
    "gain_db": (-40, 40),
    "heavy_db": (-20, 20),
    "distractors_per_hour": (0, 3600),
    "seed": (0, 2**63),
}


def _check(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise MotewiseError(f"--{option.replace('_', '-')} is {value:g}; give {low:g} to {high:g}")


@dataclass(frozen=True)
class Road:
    """Traffic and weather. The site gives the classes and the geometry."""

    minutes: float = 10.0
    per_hour: float = 240.0  # both directions, followers included
    speed_kmh: tuple[float, float] = (30.0, 60.0)
    mix: Mapping[str, float] | None = None  # each class's share; by default heavier is rarer
    platoon: float = 0.1  # the chance that a vehicle closely follows the one before
    forward_share: float = 0.5
    most_at_once: int | None = None  # hold vehicles back, so that no more are in the zone
    snr_db: float = 15.0  # a car of middling speed at 6 m, over the ambient sound
    gain_db: float = 0.0
    heavy_db: float = 5.0  # a bus or lorry over a car
    ambient: Sequence[str] = tuple(AMBIENCES)
    distractors_per_hour: float = 60.0
    clips: Path | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        for option, limits in _LIMITS.items():
            _check(option, getattr(self, option), *limits)
        _check("speed_kmh", self.speed_kmh[0], 5, 200)
        _check("speed_kmh", self.speed_kmh[1], self.speed_kmh[0], 200)
        if self.most_at_once is not None:
            _check("most_at_once", self.most_at_once, 1, 1000)
        for kind in self.ambient or [""]:
            if kind not in AMBIENCES:
                raise MotewiseError(f"--ambient has no kind {quoted(kind)}; {suggestion(kind, AMBIENCES)}")


@dataclass(frozen=True)
class Vehicle:
    """Ground truth for one vehicle. It drives on the right, at a steady speed."""

    enter_s: float
    leave_s: float
    name: str
    direction: int  # 1 is towards +x
    speed_kmh: float


def street(
    nodes: int = 4,
    spacing_m: float = 20.0,
    setback_m: float = 6.0,
    classes: Sequence[str] = ("light", "heavy"),
    one_side: bool = False,
) -> Site:
    """A site with evenly spaced nodes, and a zone that reaches 10 m past the outer ones."""
    _check("nodes", nodes, 1, MAX_NODES)
    _check("spacing_m", spacing_m, 1, 300)
    _check("setback_m", setback_m, 2, 100)
    places = [
        {"id": at + 1, "x_m": at * spacing_m, "y_m": setback_m if one_side or at % 2 == 0 else -setback_m}
        for at in range(nodes)
    ]
    return make_site({"classes": list(classes), "zone_m": [-10, (nodes - 1) * spacing_m + 10], "node": places})


def _shares(classes: list[str], mix: Mapping[str, float] | None) -> np.ndarray:
    if not mix:
        shares = np.array([1 / (1 + 2 * vehicle_type.weight) for vehicle_type in vehicle_types(classes)])
        return shares / shares.sum()
    folded = [fold(name) for name in classes]
    shares = np.zeros(len(classes))
    for name, share in mix.items():
        if fold(name) not in folded:
            raise MotewiseError(f"--mix: the site has no class {quoted(name)}; {suggestion(name, classes)}")
        _check("mix", share, 0, 1e6)
        shares[folded.index(fold(name))] = share
    if not shares.any():
        raise MotewiseError("--mix has only zeros; give at least one class a share")
    return shares / shares.sum()


def draw_traffic(site: Site, road: Road, rng: Rng) -> list[Vehicle]:
    """Random arrivals and platoons, in order of entry. Nobody overtakes inside the zone."""
    shares = _shares(site.classes, road.mix)
    if road.per_hour == 0:
        return []
    zone_m = site.zone_m[1] - site.zone_m[0]
    mean_gap_s, following_s = 3600 / road.per_hour, sum(_PLATOON_GAP_S) / 2
    platoon = min(road.platoon, 0.9 * mean_gap_s / following_s)
    free_gap_s = (mean_gap_s - platoon * following_s) / (1 - platoon)
    vehicles: list[Vehicle] = []
    ahead: dict[int, Vehicle] = {}
    leaves_s: list[float] = []
    arrival_s = _QUIET_START_S
    while arrival_s < 60 * road.minutes:
        if vehicles and rng.random() < platoon:
            arrival_s += rng.uniform(*_PLATOON_GAP_S)
            direction, speed_kmh = vehicles[-1].direction, vehicles[-1].speed_kmh
        else:
            arrival_s += rng.exponential(free_gap_s)
            direction, speed_kmh = 1 if rng.random() < road.forward_share else -1, rng.uniform(*road.speed_kmh)
        enter_s = arrival_s
        if road.most_at_once and len(leaves_s) >= road.most_at_once:
            enter_s = max(enter_s, leaves_s[-road.most_at_once] + 0.5)
        if leader := ahead.get(direction):
            enter_s = max(enter_s, leader.enter_s + _MIN_HEADWAY_S)
            speed_kmh = min(speed_kmh, 3.6 * zone_m / max(leader.leave_s + _MIN_HEADWAY_S - enter_s, 1e-3))
        leave_s = enter_s + 3.6 * zone_m / speed_kmh
        if leave_s <= 60 * road.minutes - _QUIET_END_S:
            name = site.classes[rng.choice(len(shares), p=shares)]
            ahead[direction] = Vehicle(enter_s, leave_s, name, direction, speed_kmh)
            vehicles.append(ahead[direction])
            insort(leaves_s, leave_s)
    return sorted(vehicles, key=lambda vehicle: vehicle.enter_s)
