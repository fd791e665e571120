"""Schedules vehicles, weather and distractors, and mixes what each node hears a block at a time."""

import heapq
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from motewise.errors import MotewiseError
from motewise.recording import Label
from motewise.site import Node, Site
from motewise.synth import ambient, vehicles
from motewise.synth.clips import AMBIENT, DISTRACTOR, Clips, as_loop, loudest_rms, pass_spectrum
from motewise.synth.distractors import DISTRACTORS
from motewise.synth.road import Road, Vehicle, add_stops, draw_traffic
from motewise.synth.sound import RATE_HZ, Rng, gain, log_uniform, noise
from motewise.synth.sources import (
    AUDIBLE_M,
    FADE_S,
    REFERENCE_M,
    STEP,
    AmbientSource,
    Axles,
    Course,
    MovingSource,
    Source,
    StaticSource,
)

BLOCK = 1 << 17  # samples
# An INMP441 gives -26 dBFS at 94 dB SPL, and a full-scale sine has an RMS of -3 dB.
_CAR_DB = 78 - 123  # 78 dB SPL, unweighted, at 50 km/h and 6 m
_SELF_NOISE_DB = -90
_DB_PER_SPEED_DECADE = 15
_LANE_M = 1.75
_HEAVY_LENGTH_M = 12
_PAIR_WHEELBASE_M = 8.0  # a pair hears each axle, so its vehicles are never points
_OTHER_ROAD_KMH = (40.0, 90.0)
_AUDIBLE_RANGES = 5  # a distant source fades in from this many times its closest distance
_MAX_AUDIBLE = 200  # vehicles at once; each holds a loop of 2 MB

ScheduledSource = tuple[
    float, Callable[[], tuple[Source, float]]
]  # start time, and a factory of the source and its end time


class Scene:
    """A simulated road. The same site and road always give the same traffic and sound."""

    def __init__(self, site: Site, road: Road) -> None:
        if not site.is_road:
            raise MotewiseError("the site has only flow meters; synth needs a site with microphones")
        self.site = site
        self.road = road
        self.node_ids = [node.id for node in site.nodes if node.sensor == "microphone"]
        self.samples = round(road.minutes * 60 * RATE_HZ)
        self.duration_s = self.samples / RATE_HZ
        nodes = [site.node(each) for each in self.node_ids]
        self.channels = [2 if node.pair_m else 1 for node in nodes]
        self._positions_m = np.array([place for node in nodes for place in _microphones_m(node, road.skew_deg)])
        self._nodes = np.repeat(np.arange(len(nodes)), self.channels)  # of each microphone
        self._wheelbase_m = road.wheelbase_m or (_PAIR_WHEELBASE_M if 2 in self.channels else 0)
        if road.fronts_m and road.fronts_m < 2 * np.abs(self._positions_m[:, 1]).max():
            raise MotewiseError(f"--fronts-m is {road.fronts_m:g}; give at least twice the nodes' setback")
        self._other_audible_m = max(AUDIBLE_M, _AUDIBLE_RANGES * abs(road.other_road_m))
        length_m = float(np.ptp(self._positions_m[:, 0]))
        audible = road.per_hour * (length_m + 2 * AUDIBLE_M) / 1000 / road.speed_kmh[0]
        if (
            audible + road.other_per_hour * (length_m + 2 * self._other_audible_m) / 1000 / _OTHER_ROAD_KMH[0]
            > _MAX_AUDIBLE
        ):
            raise MotewiseError(f"over {_MAX_AUDIBLE} vehicles would be heard at once; lower --per-hour or go faster")
        self._types = dict(zip(site.classes, vehicles.vehicle_types(site.classes), strict=True))
        self._clips = Clips(Path(road.clips), site.classes) if road.clips else None
        self._reference_db = _CAR_DB + _speed_db(sum(road.speed_kmh) / 2)
        self.vehicles = add_stops(draw_traffic(site, road, self._rng(0)), road, self._rng(6))
        self.labels = [Label(vehicle.enter_s, vehicle.leave_s, vehicle.name) for vehicle in self.vehicles]

    def _rng(self, *stream: int) -> Rng:
        """Every source has its own stream, so changing the weather leaves the traffic as it was."""
        return np.random.default_rng([self.road.seed, *stream])

    def _clip(self, rng: Rng, kind: str) -> np.ndarray | None:
        return self._clips.choose(rng, kind) if self._clips and self._clips.has(kind) else None

    def blocks(self) -> Iterator[np.ndarray]:
        """int16[microphones, n] at 16 kHz, by `node_ids`; a pair has two rows. For I2S words, shift left by 16."""
        gains = (32768 * gain(self._rng(1).normal(self.road.gain_db, 1, len(self._nodes)))).astype(np.float32)
        schedule = heapq.merge(
            self._vehicle_schedule(),
            self._ambient_schedule(),
            self._distractor_schedule(),
            key=lambda scheduled: scheduled[0],
        )
        scheduled = next(schedule, None)
        active = [self._noise_floor()]
        if self.road.gusts_db is not None:
            active.append(self._gusts(self.road.gusts_db))

        def mix(block: np.ndarray, start: int, node: int) -> None:
            track = np.zeros((BLOCK // STEP, STEP), np.float32)
            for source, _ in active:
                source.add(track, start // STEP, node)
            track *= gains[node]
            block[node] = np.rint(track, out=track).clip(-32768, 32767, out=track).reshape(-1)[: block.shape[1]]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for start in range(0, self.samples, BLOCK):
                pending = []
                while scheduled and scheduled[0] * RATE_HZ < start + BLOCK:
                    pending.append(pool.submit(scheduled[1]))
                    scheduled = next(schedule, None)
                active = [(source, end_s) for source, end_s in active if end_s * RATE_HZ > start]
                active += [made.result() for made in pending]
                block = np.empty((len(self._nodes), min(BLOCK, self.samples - start)), np.int16)
                list(pool.map(partial(mix, block, start), range(len(block))))
                yield block

    def _vehicle_schedule(self) -> list[ScheduledSource]:
        schedule: list[ScheduledSource] = []
        road = self.road
        other = replace(road, per_hour=road.other_per_hour, speed_kmh=_OTHER_ROAD_KMH, most_at_once=None)
        roads = (
            (2, self.vehicles, Course((0, 0), 0, fronts_m=road.fronts_m)),
            (7, draw_traffic(self.site, other, self._rng(8)), Course((0, road.other_road_m), 0, self._other_audible_m)),
        )
        for stream, traffic, centre_line in roads:
            for number, vehicle in enumerate(traffic):
                steady = vehicle.stop.steady if vehicle.stop else vehicle
                velocity_m_s = steady.direction * steady.speed_kmh / 3.6
                start_x_m = self.site.zone_m[steady.direction < 0] - velocity_m_s * steady.enter_s
                start_m = (start_x_m, centre_line.start_m[1] - steady.direction * _LANE_M)
                course = replace(centre_line, start_m=start_m, velocity_m_s=velocity_m_s, stop=vehicle.stop)
                make = partial(self._vehicle, self._rng(stream, number), steady, course)
                schedule.append((course.span_s(self._positions_m)[0], make))
        return sorted(schedule + self._aircraft_schedule(), key=lambda scheduled: scheduled[0])

    def _vehicle(self, rng: Rng, vehicle: Vehicle, course: Course) -> tuple[Source, float]:
        vehicle_type = self._types[vehicle.name]
        clip = self._clip(rng, vehicle.name)
        if clip is None:
            spectrum = vehicles.vehicle_spectrum(rng, vehicle_type, vehicle.speed_kmh)
        else:
            spectrum = pass_spectrum(clip, vehicles.LOOP)
        level_db = (
            _CAR_DB + _speed_db(vehicle.speed_kmh) + vehicle_type.weight * self.road.heavy_db + vehicle_type.extra_db
        )
        rms = float(gain(level_db + rng.normal(0, 2.5)))
        x_m, y_m = course.start_m[0], course.start_m[1] + rng.normal(0, 0.25)
        end_s = course.span_s(self._positions_m)[1]
        if not self._wheelbase_m:
            course = replace(course, start_m=(x_m, y_m))
            return MovingSource(rng, spectrum, rms, vehicle_type.length_m, course, self._positions_m), end_s
        half_m = self._wheelbase_m * vehicle_type.length_m / _HEAVY_LENGTH_M / 2
        front_share = rng.uniform(0.2, 0.8)
        ends = []
        for offset_m, share in ((half_m, front_share), (-half_m, 1 - front_share)):
            own = spectrum * np.exp(2j * np.pi * rng.random(len(spectrum))).astype(np.complex64)  # uncorrelated
            end = replace(course, start_m=(x_m + vehicle.direction * offset_m, y_m))
            ends.append(MovingSource(rng, own, rms * share**0.5, 0, end, self._positions_m))
        return Axles(ends), end_s

    def _aircraft_schedule(self) -> list[ScheduledSource]:
        rng = self._rng(9)
        schedule: list[ScheduledSource] = []
        for time_s in rng.uniform(
            0, self.duration_s, rng.poisson(self.road.aircraft_per_hour * self.duration_s / 3600)
        ):
            velocity_m_s, range_m = rng.choice([-1, 1]) * rng.uniform(40, 110), log_uniform(rng, 200, 900)
            course = Course((-velocity_m_s * time_s, range_m), velocity_m_s, _AUDIBLE_RANGES * range_m)
            schedule.append((course.span_s(self._positions_m)[0], partial(self._aircraft, rng.spawn(1)[0], course)))
        return schedule

    def _aircraft(self, rng: Rng, course: Course) -> tuple[Source, float]:
        """At its closest, from 10 dB under a car to 8 dB over."""
        rms = float(gain(self._reference_db + rng.uniform(-10, 8))) * course.start_m[1] / REFERENCE_M
        spectrum = np.fft.rfft(noise(rng, vehicles.LOOP, log_uniform(rng, 120, 900), 4, rng.uniform(3, 9)))
        return MovingSource(rng, spectrum, rms, 0, course, self._positions_m), course.span_s(self._positions_m)[1]

    def _gusts(self, level_db: float) -> tuple[Source, float]:
        rng = self._rng(10)
        rms = float(gain(self._reference_db + level_db))
        return AmbientSource(rng, ambient.gale(rng), rms, (-np.inf, np.inf), self._positions_m, self._nodes), np.inf

    def _noise_floor(self) -> tuple[Source, float]:
        """The constant background: a distant town, 14 dB under the ambient sound, and the microphone's own noise."""
        rng = self._rng(3)
        loop = ambient.town(rng).loop * np.float32(gain(self._reference_db - self.road.snr_db - 14))
        loop += noise(rng, ambient.LOOP, 100, 0, 1) * np.float32(gain(_SELF_NOISE_DB))
        steady = ambient.Ambience(loop, 0.3)
        return AmbientSource(rng, steady, 1, (-np.inf, np.inf), self._positions_m, self._nodes), np.inf

    def _ambient_schedule(self) -> Iterator[ScheduledSource]:
        rng = self._rng(4)
        start_s = -FADE_S
        while start_s < self.duration_s:
            end_s = start_s + rng.uniform(15, 60)
            yield start_s, partial(self._ambient, rng.spawn(1)[0], start_s, end_s)
            start_s = end_s - FADE_S

    def _ambient(self, rng: Rng, start_s: float, end_s: float) -> tuple[Source, float]:
        clip = self._clip(rng, AMBIENT)
        if clip is None:
            ambience = ambient.AMBIENCES[rng.choice(list(self.road.ambient))](rng)
        else:
            ambience = ambient.Ambience(as_loop(np.roll(clip, rng.integers(len(clip))), ambient.LOOP))
        rms = float(gain(self._reference_db - self.road.snr_db + rng.normal(0, 3)))
        return AmbientSource(rng, ambience, rms, (start_s, end_s), self._positions_m, self._nodes), end_s

    def _distractor_schedule(self) -> Iterator[ScheduledSource]:
        rng = self._rng(5)
        start_s = 0.0
        while self.road.distractors_per_hour and start_s < self.duration_s:
            start_s += rng.exponential(3600 / self.road.distractors_per_hour)
            yield start_s, partial(self._distractor, rng.spawn(1)[0], start_s)

    def _distractor(self, rng: Rng, start_s: float) -> tuple[Source, float]:
        """Near one node, and about as loud there as a car."""
        sound = self._clip(rng, DISTRACTOR)
        if sound is None:
            sound = DISTRACTORS[rng.integers(len(DISTRACTORS))](rng)
        sound = sound * (gain(self._reference_db + rng.normal(0, 4)) / loudest_rms(sound))
        source = StaticSource(sound, start_s, rng.choice(self._positions_m) + rng.normal(0, 7, 2), self._positions_m)
        return source, source.end_s


def _microphones_m(node: Node, skew_deg: float) -> np.ndarray:
    place_m = np.array([[node.x_m, node.y_m]])
    if not node.pair_m:
        return place_m
    return place_m + node.pair_m * np.outer([-0.5, 0.5], [np.cos(np.radians(skew_deg)), np.sin(np.radians(skew_deg))])


def _speed_db(speed_kmh: float) -> float:
    return _DB_PER_SPEED_DECADE * float(np.log10(max(speed_kmh, 15) / 50))
