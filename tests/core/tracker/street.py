"""Simulated sightings with known truth, and a driver that plays them to a tracker as the head does."""

import random
from dataclasses import dataclass, field
from math import hypot, log10

import numpy as np
from scipy.optimize import linear_sum_assignment

from motewise_core.model import Model
from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK, ticks_diff
from motewise_core.tracker import Tracker

EPOCH_MS = 512


@dataclass
class Vehicle:
    time_s: float
    direction: int
    speed_kmh: float
    kind: int = 0


@dataclass
class Heard:
    node: int
    time_s: float
    odds: float
    width_s: float
    level_db: float
    kind: int
    late_s: float = 1.2
    direction: int = 0


@dataclass
class Street:
    xs_m: list
    classes: int = 2
    seed: int = 0
    rng: random.Random = field(init=False)

    def __post_init__(self):
        self.rng = random.Random(self.seed)
        self.ys_m = [6 * (-1) ** node for node in range(len(self.xs_m))]
        self.zone_m = (min(self.xs_m) - 10, max(self.xs_m) + 10)
        self.middle_m = sum(self.zone_m) / 2
        places = [
            [node + 1, round(x * 100), y * 100] for node, (x, y) in enumerate(zip(self.xs_m, self.ys_m, strict=True))
        ]
        self.layout = {"zone_cm": [round(end * 100) for end in self.zone_m], "nodes": places}

    def tracker(self):
        meta = {"classes": [f"class{index}" for index in range(self.classes)], "tracker": {}}
        return Tracker(Model("road", meta), self.layout)

    def traffic(self, count, gap_s=15.0, kmh=(30, 60), platoon=0.0):
        rng, vehicles, time_s = self.rng, [], 120.0
        for _ in range(count):
            if vehicles and rng.random() < platoon:
                time_s += rng.uniform(1.8, 3)
                direction, speed_kmh = vehicles[-1].direction, vehicles[-1].speed_kmh
            else:
                time_s += 1.5 + rng.expovariate(1 / gap_s)
                direction, speed_kmh = rng.choice((-1, 1)), rng.uniform(*kmh)
            vehicles.append(Vehicle(time_s, direction, speed_kmh, rng.randrange(max(self.classes, 1))))
        return vehicles

    def hear(self, vehicles, miss=0.0):
        """Each node's peaks, with jitter. Of two that overlap, only the louder is heard."""
        rng, heard = self.rng, []
        loudness = [rng.gauss(-35, 3) for _ in vehicles]
        for node, (x_m, y_m) in enumerate(zip(self.xs_m, self.ys_m, strict=True)):
            peaks = []
            for vehicle, level_db in zip(vehicles, loudness, strict=True):
                speed = vehicle.speed_kmh / 3.6
                distance_m = abs(y_m + 1.75 * vehicle.direction)
                width_s = distance_m / speed
                time_s = vehicle.time_s + vehicle.direction * (x_m - self.middle_m) / speed
                time_s += rng.gauss(0, hypot(0.03, 0.1 * width_s))
                level_db += 20 * log10(6 / distance_m) + rng.gauss(0, 1)
                width_s *= rng.lognormvariate(0, 0.2)
                peaks.append(Heard(node, time_s, rng.gauss(4, 1.5), width_s, level_db, vehicle.kind, 0.8 + width_s))
            for peak in peaks:
                masked = any(
                    other.level_db > peak.level_db and abs(other.time_s - peak.time_s) < other.width_s + peak.width_s
                    for other in peaks
                )
                if not masked and rng.random() >= miss:
                    heard.append(peak)
        return heard

    def clutter(self, node, count, until_s, odds=-1.0):
        rng = self.rng
        return [
            Heard(node, rng.uniform(5, until_s), rng.gauss(odds, 1), rng.uniform(0.2, 1.5), rng.gauss(-42, 5), 0)
            for _ in range(count)
        ]

    def sighting(self, heard, start_ms=0):
        sighting = Sighting(self.classes)
        sighting.time_ms = (start_ms + round(heard.time_s * 1000)) & TICKS_MASK
        sighting.odds_q4 = max(-128, min(127, round(heard.odds * 16)))
        sighting.direction = heard.direction
        sighting.width_ms = round(heard.width_s * 1000)
        sighting.level_q4 = round((heard.level_db + 140) * 16)
        sighting.class_costs_q4[:] = bytes(0 if index == heard.kind else 32 for index in range(self.classes))
        return sighting

    def play(self, heard, tracker=None, start_ms=0, each_epoch=None):
        """The passes, with their times in milliseconds from the start."""
        tracker = tracker or self.tracker()
        queue = sorted(heard, key=lambda each: -each.time_s - each.late_s)
        passes = []
        for elapsed_ms in range(0, round((queue[0].time_s + queue[0].late_s + 20) * 1000), EPOCH_MS):
            now_ms = (start_ms + elapsed_ms) & TICKS_MASK
            while queue and (queue[-1].time_s + queue[-1].late_s) * 1000 <= elapsed_ms:
                tracker.sight(queue[-1].node, self.sighting(queue.pop(), start_ms), now_ms)
            passes += tracker.advance(now_ms)
            if each_epoch:
                each_epoch(tracker, elapsed_ms)
        passes += tracker.flush(now_ms)
        for each in passes:
            each.time_ms = ticks_diff(each.time_ms, start_ms)
        return passes


def match(vehicles, passes):
    """F1, and the (vehicle, pass) pairs within 2 s of each other."""
    apart = np.abs(np.subtract.outer([v.time_s for v in vehicles], [p.time_ms / 1000 for p in passes]))
    opposed = np.not_equal.outer([v.direction for v in vehicles], [p.direction for p in passes])
    best = zip(*linear_sum_assignment(np.where(apart <= 2, apart + 2 * opposed, 1e6)), strict=True)
    pairs = [(vehicles[i], passes[j]) for i, j in best if apart[i, j] <= 2]
    return 2 * len(pairs) / (len(vehicles) + len(passes)), pairs
