"""What to simulate, and the traffic that follows from it."""

from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted, suggestion
from motewise.errors import MotewiseError
from motewise.site import MAX_NODES, MAX_PAIR_M, MIN_PAIR_M, Site, make_site
from motewise.synth.ambient import AMBIENCES
from motewise.synth.sound import Rng, log_uniform
from motewise.synth.vehicles import vehicle_types

_MIN_HEADWAY_S = 1.2  # within one lane
_PLATOON_GAP_S = (1.5, 3.0)
_QUIET_START_S = 8.0  # lets a node find its noise floor
_QUIET_END_S = 3.0
_MIN_OTHER_ROAD_M = 8
_BRAKING_M_S2 = (0.8, 2.5)
_WAIT_S = (1, 45)
_LIMITS = {
    "minutes": (0.1, 1440),
    "per_hour": (0, 2400),
    "platoon": (0, 0.9),
    "forward_share": (0, 1),
    "snr_db": (-20, 80),
    "gain_db": (-40, 40),
    "heavy_db": (-20, 20),
    "distractors_per_hour": (0, 3600),
    "wheelbase_m": (0, 25),
    "stop_share": (0, 1),
    "fronts_m": (0, 300),
    "other_road_m": (-300, 300),
    "other_per_hour": (0, 4000),
    "aircraft_per_hour": (0, 120),
    "skew_deg": (-90, 90),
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
    wheelbase_m: float = 0.0  # of a bus or lorry; with 0, every vehicle is one source
    stop_share: float = 0.0  # of vehicles, which pull in somewhere in the zone
    fronts_m: float = 0.0  # between house fronts, either side of the centre line; 0 is open ground
    other_road_m: float = 40.0  # the y of a parallel road, whose vehicles are not labelled
    other_per_hour: float = 0.0
    aircraft_per_hour: float = 0.0
    gusts_db: float | None = None  # the wind's mean power at a microphone, over a car's at 6 m
    skew_deg: float = 0.0  # of each pair's bar, from the road's line

    def __post_init__(self) -> None:
        for option, limits in _LIMITS.items():
            _check(option, getattr(self, option), *limits)
        _check("speed_kmh", self.speed_kmh[0], 5, 200)
        _check("speed_kmh", self.speed_kmh[1], self.speed_kmh[0], 200)
        if self.gusts_db is not None:
            _check("gusts_db", self.gusts_db, -40, 20)
        if self.other_per_hour and abs(self.other_road_m) < _MIN_OTHER_ROAD_M:
            raise MotewiseError(
                f"--other-road-m is {self.other_road_m:g}; give {_MIN_OTHER_ROAD_M} or more, either way"
            )
        if self.most_at_once is not None:
            _check("most_at_once", self.most_at_once, 1, 1000)
        for kind in self.ambient or [""]:
            if kind not in AMBIENCES:
                raise MotewiseError(f"--ambient has no kind {quoted(kind)}; {suggestion(kind, AMBIENCES)}")


@dataclass(frozen=True)
class Stop:
    """A vehicle brakes evenly from `start_s`, waits, and regains its speed as quickly as it lost it."""

    start_s: float
    braking_s: float
    wait_s: float
    steady: "Vehicle"  # as it would have been with no stop

    def speed_share(self, times_s: np.ndarray) -> np.ndarray:
        from_middle_s = np.abs(times_s - self.start_s - self.braking_s - self.wait_s / 2)
        return np.clip((from_middle_s - self.wait_s / 2) / self.braking_s, 0, 1)

    def lost_s(self, times_s: np.ndarray) -> np.ndarray:
        """How far it is behind the steady vehicle."""
        since_s = times_s - self.start_s
        braked_s = np.clip(since_s, 0, self.braking_s)
        regained_s = np.clip(since_s - self.braking_s - self.wait_s, 0, self.braking_s)
        waited_s = np.clip(since_s - self.braking_s, 0, self.wait_s)
        return waited_s + regained_s + (braked_s**2 - regained_s**2) / (2 * self.braking_s)


@dataclass(frozen=True)
class Vehicle:
    """Ground truth for one vehicle. It drives on the right, at a steady speed unless it stops."""

    enter_s: float
    leave_s: float
    name: str
    direction: int  # 1 is towards +x
    speed_kmh: float  # the mean over the zone
    stop: Stop | None = None


def street(
    nodes: int = 4,
    spacing_m: float = 20.0,
    setback_m: float = 6.0,
    classes: Sequence[str] = ("light", "heavy"),
    one_side: bool = False,
    pair_m: float | None = None,
) -> Site:
    """A site with evenly spaced nodes, and a zone that reaches 10 m past the outer ones."""
    _check("nodes", nodes, 1, MAX_NODES)
    _check("spacing_m", spacing_m, 1, 300)
    _check("setback_m", setback_m, 2, 100)
    if pair_m is not None:
        _check("pair_m", pair_m, MIN_PAIR_M, MAX_PAIR_M)
    pair = {"pair_m": pair_m} if pair_m else {}
    places = [
        {"id": at + 1, "x_m": at * spacing_m, "y_m": setback_m if one_side or at % 2 == 0 else -setback_m, **pair}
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


def add_stops(vehicles: list[Vehicle], road: Road, rng: Rng) -> list[Vehicle]:
    """Some vehicles pull in, and those behind go past them."""
    stopped = [_stopped(vehicle, rng) if rng.random() < road.stop_share else vehicle for vehicle in vehicles]
    end_s = 60 * road.minutes - _QUIET_END_S
    in_time = [new if new.leave_s <= end_s else old for old, new in zip(vehicles, stopped, strict=True)]
    return sorted(in_time, key=lambda vehicle: vehicle.enter_s)


def _stopped(vehicle: Vehicle, rng: Rng) -> Vehicle:
    braking_s = vehicle.speed_kmh / 3.6 / rng.uniform(*_BRAKING_M_S2)
    start_s = rng.uniform(vehicle.enter_s, vehicle.leave_s) - braking_s / 2
    stop = Stop(start_s, braking_s, log_uniform(rng, *_WAIT_S), vehicle)
    times_s = np.arange(vehicle.enter_s, vehicle.leave_s + braking_s + stop.wait_s + 1, 0.01)
    ends = np.searchsorted(np.maximum.accumulate(times_s - stop.lost_s(times_s)), [vehicle.enter_s, vehicle.leave_s])
    enter_s, leave_s = times_s[ends].tolist()
    speed_kmh = vehicle.speed_kmh * (vehicle.leave_s - vehicle.enter_s) / (leave_s - enter_s)
    return replace(vehicle, enter_s=enter_s, leave_s=leave_s, speed_kmh=speed_kmh, stop=stop)
