"""Propagates each kind of source to a node. Gains and delays are computed once a step; sound is read from loops."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from motewise.synth.ambient import Ambience
from motewise.synth.road import Stop
from motewise.synth.sound import RATE_HZ, Rng, SmoothNoise, frequencies, gain

STEP = 128  # samples
SOUND_M_S = 343.0
REFERENCE_M = 6.0  # levels are given at this distance
AUDIBLE_M = 130.0  # a vehicle fades in from this far beyond the outer nodes
FADE_S = 2.0  # between one period of ambient sound and the next
_REFLECTION = 0.8  # of amplitude, at a house front
_IDLE_BASS, _IDLE_TREBLE = 0.3, 0.03  # the power that is left of a vehicle's when it stands
_OVERSAMPLING = 8  # so that the nearest sample will do for a fractional delay
_FRACTION_BITS = 12
_RAMP = np.arange(STEP, dtype=np.int32)


class Source(Protocol):
    def add(self, track: np.ndarray, first_step: int, node: int) -> None:
        """Add what one microphone, `node`, hears to `track`, which is float32[steps, STEP]."""


@dataclass(frozen=True)
class Course:
    """A straight line along x."""

    start_m: tuple[float, float]  # where the vehicle would be at time 0
    velocity_m_s: float
    audible_m: float = AUDIBLE_M
    stop: Stop | None = None
    fronts_m: float = 0.0  # between the house fronts that it runs between

    def span_s(self, positions_m: np.ndarray) -> tuple[float, float]:
        """From when to when any node may hear it."""
        ends_m = self.ends_m(positions_m)
        start_s, end_s = sorted((ends_m - self.start_m[0]) / self.velocity_m_s)
        furthest_m = np.ptp(ends_m) + np.abs(positions_m[:, 1] - self.start_m[1]).max() + 2 * self.fronts_m
        lost_s = self.stop.braking_s + self.stop.wait_s if self.stop else 0
        return start_s, end_s + lost_s + furthest_m / SOUND_M_S

    def ends_m(self, positions_m: np.ndarray) -> np.ndarray:
        return np.array([positions_m[:, 0].min() - self.audible_m, positions_m[:, 0].max() + self.audible_m])

    def x_m(self, times_s: np.ndarray) -> np.ndarray:
        return self.start_m[0] + self.velocity_m_s * (times_s - self.stop.lost_s(times_s) if self.stop else times_s)

    def images(self) -> list[tuple[float, float]]:
        """The y and amplitude of the source itself, and of its images in the house fronts."""
        orders = range(-2, 3) if self.fronts_m else [0]
        return [
            (order * self.fronts_m + self.start_m[1] * (-1) ** order, _REFLECTION ** abs(order)) for order in orders
        ]


class MovingSource:
    """A vehicle on a straight line: spreading, travel time and so Doppler shift, and treble lost with distance."""

    def __init__(
        self,
        rng: Rng,
        spectrum: np.ndarray,
        rms: float,
        length_m: float,
        course: Course,
        positions_m: np.ndarray,
    ) -> None:
        samples = 2 * len(spectrum) - 2
        treble = 1 / (1 + (700 / frequencies(samples)) ** 2)
        # Bass and treble are the real and imaginary parts of one loop, so that one look-up fetches both.
        self._loop = np.empty(samples * _OVERSAMPLING, np.complex64)
        self._loop.real = np.fft.irfft(spectrum * (1 - treble), len(self._loop))
        self._loop.imag = np.fft.irfft(spectrum * treble, len(self._loop))
        self._rms = rms * _OVERSAMPLING
        self._course = course
        self._positions_m = positions_m
        self._length_m = length_m
        self._ends_m = course.ends_m(positions_m)
        self._revs, self._revs_depth = SmoothNoise(rng, 8), rng.uniform(0.005, 0.04)
        self._load, self._load_db = SmoothNoise(rng, 3), rng.uniform(0.3, 1.2)
        self._surface, self._surface_db = SmoothNoise(rng, 0.8), rng.uniform(0.1, 0.7)
        self._horn_db = rng.uniform(0, 2.5)  # horn effect: tyre noise radiates most to the front and rear
        self._exhaust_db = rng.uniform(0, 1)  # and the exhaust points backwards

    def add(self, track: np.ndarray, first_step: int, node: int) -> None:
        node_x_m, node_y_m = self._positions_m[node]
        for y_m, amplitude in self._course.images():
            # The vehicle's length and the microphone's height (1 m) add to the distance.
            across_m = np.sqrt((y_m - node_y_m) ** 2 + (self._length_m / 5) ** 2 + 1)
            self._add_path(track, first_step, node_x_m, across_m, amplitude)

    def _add_path(self, track: np.ndarray, first_step: int, node_x_m: float, across_m: float, amplitude: float) -> None:
        course = self._course
        received_s = (first_step + np.arange(len(track) + 1)) * (STEP / RATE_HZ)
        speed_share = course.stop.speed_share(received_s) if course.stop else 1.0
        mach = speed_share * course.velocity_m_s / SOUND_M_S
        now_m = course.x_m(received_s) - node_x_m
        # The distance when the sound left solves distance² = (now - mach distance)² + across².
        distance_m = (np.sqrt(now_m**2 + (1 - mach**2) * across_m**2) - mach * now_m) / (1 - mach**2)
        emitted_s = received_s - distance_m / SOUND_M_S
        x_m = course.x_m(emitted_s)
        fade = np.clip(
            np.minimum(x_m - self._ends_m[0], self._ends_m[1] - x_m) * AUDIBLE_M / (60 * course.audible_m), 0, 1
        )
        audible = np.flatnonzero(fade[:-1])
        if not len(audible):
            return
        level = amplitude * self._rms * fade * REFERENCE_M / distance_m
        receding = (now_m - mach * distance_m) / distance_m * np.sign(course.velocity_m_s)
        bass_db = self._load_db * self._load(emitted_s) + self._exhaust_db * receding
        treble_db = self._surface_db * self._surface(emitted_s) + self._horn_db * receding**2 - 0.03 * distance_m
        bass_db += 10 * np.log10(_IDLE_BASS + (1 - _IDLE_BASS) * speed_share**2)
        treble_db += 10 * np.log10(_IDLE_TREBLE + (1 - _IDLE_TREBLE) * speed_share**3)
        gains = (level * (gain(bass_db) - 1j * gain(treble_db))).astype(np.complex64)
        read_positions = (emitted_s + self._revs_depth * self._revs.integral(emitted_s)) * (RATE_HZ * _OVERSAMPLING)
        starts = (read_positions % len(self._loop) * (1 << _FRACTION_BITS)).astype(np.int32)
        strides = (np.diff(read_positions) * ((1 << _FRACTION_BITS) / STEP)).astype(np.int32)
        for first in range(audible[0], audible[-1] + 1, 256):  # small enough to stay in the cache
            steps = slice(first, min(first + 256, audible[-1] + 1))
            index = strides[steps, None] * _RAMP
            index += starts[steps, None]
            index >>= _FRACTION_BITS
            sound = self._loop.take(index, mode="wrap")
            sound *= gains[steps, None]
            track[steps] += sound.real


class Axles:
    """A vehicle whose ends are separate sources."""

    def __init__(self, ends: list[MovingSource]) -> None:
        self._ends = ends

    def add(self, track: np.ndarray, first_step: int, node: int) -> None:
        for end in self._ends:
            end.add(track, first_step, node)


class AmbientSource:
    """Ambient sound for a while. Each microphone hears its own part of the loop, and gusts drift along the road.

    `nodes` has each microphone's node, counted from 0. Those of one node get the same gusts.
    """

    def __init__(
        self,
        rng: Rng,
        ambience: Ambience,
        rms: float,
        span_s: tuple[float, float],
        positions_m: np.ndarray,
        nodes: np.ndarray,
    ) -> None:
        self._loop = ambience.loop.reshape(-1, STEP)
        self._span_s = span_s
        self._offsets = rng.permutation(len(self._loop))[: len(positions_m)]
        self._rms = rms * gain(rng.normal(0, 1, len(positions_m))[nodes] - 0.115 * ambience.variation_db**2)
        self._lags_s = positions_m[:, 0] * rng.uniform(-0.15, 0.15)
        shared = rng.uniform(0.2, 0.9)
        self._shared, self._shared_db = SmoothNoise(rng, ambience.period_s), ambience.variation_db * np.sqrt(shared)
        own = [SmoothNoise(rng, ambience.period_s) for _ in positions_m]
        self._own = [own[node] for node in nodes]
        self._own_db = ambience.variation_db * np.sqrt(1 - shared)

    def add(self, track: np.ndarray, first_step: int, node: int) -> None:
        steps = first_step + np.arange(len(track))
        times_s = steps * (STEP / RATE_HZ)
        fade = np.sqrt(np.clip(np.minimum(times_s - self._span_s[0], self._span_s[1] - times_s) / FADE_S, 0, 1))
        variation_db = self._shared_db * self._shared(times_s - self._lags_s[node]) + self._own_db * self._own[node](
            times_s
        )
        sound = self._loop[(steps + self._offsets[node]) % len(self._loop)]
        sound *= (self._rms[node] * fade * gain(variation_db)).astype(np.float32)[:, None]
        track += sound


class StaticSource:
    """A sound from one place, with spreading and travel time."""

    def __init__(self, sound: np.ndarray, start_s: float, position_m: np.ndarray, positions_m: np.ndarray) -> None:
        distances_m = np.hypot(np.hypot(*(positions_m - position_m).T), 3)
        self._sound = sound.astype(np.float32)
        self._gains = (REFERENCE_M / distances_m).astype(np.float32)
        self._starts = ((start_s + distances_m / SOUND_M_S) * RATE_HZ).astype(np.int64)
        self.end_s = (self._starts.max() + len(sound)) / RATE_HZ

    def add(self, track: np.ndarray, first_step: int, node: int) -> None:
        at = self._starts[node] - first_step * STEP
        target = track.reshape(-1)[max(at, 0) : max(at + len(self._sound), 0)]
        target += self._sound[max(-at, 0) :][: len(target)] * self._gains[node]
