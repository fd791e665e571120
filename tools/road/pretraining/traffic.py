"""Simulated traffic as band powers at one node: how each vehicle moves, and how its sound rises and falls."""

from dataclasses import dataclass

import numpy as np

from motewise.road.follower_training.traces import edge_ramps
from motewise.synth.sound import log_uniform
from motewise.synth.sources import SOUND_M_S
from motewise_core.follower.detector import MAX_REACH
from tools.road.pretraining.noise import NoiseGenerator
from tools.road.pretraining.power import to_decibels, to_power
from tools.road.pretraining.templates import PROFILE_WIDTHS, Templates

_EQ_SPREAD_DB = 2.0
_TYRE_SPEED_M_S = 11
_QUEUE_SPACING_M = 6.5
_NEARNESS = np.linspace(0, 1, 7, dtype=np.float32)  # closest distance over distance
_PATH_M = np.arange(-120, 120, 0.75)


@dataclass(frozen=True)
class Flow:
    """One road's traffic."""

    range_m: float  # from the node to the middle of the road
    speed_m_s: float
    headway_s: float  # the mean, in each lane
    lanes_m: tuple[float, ...] = (-1.8, 1.8)  # from the middle
    speed_spread: float = 0.2  # of ln(speed)
    platoon: float = 0.0  # the chance that a vehicle closely follows the one before
    gaps_s: tuple[float, float] = (0.6, 2)  # the range of such a vehicle's gap
    span_s: tuple[float, float] = (-np.inf, np.inf)  # when there is traffic, as between two red lights
    variety: float = 1.0  # scales how much the vehicles' sounds differ
    long_share: float = 0.1
    stop_share: float = 0.0
    fronts_m: float = 0.0  # between house fronts; 0 in the open
    irregularity: float = 1.0  # scales all departures from a point source in free field
    is_familiar: bool = True  # else they sound like no template: another surface must not make a node deaf


@dataclass
class Vehicles:
    """A row for each, in order of time."""

    times_s: np.ndarray
    ranges_m: np.ndarray
    speeds_m_s: np.ndarray
    wheelbases_m: np.ndarray
    stops_m: np.ndarray  # where it stops, from the node; NaN if it does not
    waits_s: np.ndarray


@dataclass
class TrafficSound:
    power: np.ndarray  # [slices, bands]; a usual vehicle's peak has a total of about 1
    times: np.ndarray  # these three are in slices
    widths: np.ndarray
    half_lengths: np.ndarray  # from the front axle's pass to the middle's
    classes: np.ndarray
    attenuation: np.ndarray  # [slices, vehicles]: each one's total power

    def apparent_widths(self) -> np.ndarray:
        """One microphone cannot tell a long vehicle from a slow one."""
        return np.sqrt(self.widths**2 + 1.5 * self.half_lengths**2)

    def shares_db(self, power: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Each vehicle's part, over the top of its pass, of the traffic's `power` as heard and its `rivals`."""
        total = power.sum(axis=1, keepdims=True)
        share = total / (total + rivals.sum(axis=1, keepdims=True) + 1e-12)
        share = share * self.attenuation / (self.attenuation.sum(axis=1, keepdims=True) + 1e-12)
        top = np.abs(np.arange(len(power))[:, None] - self.times) <= np.minimum(self.apparent_widths() + 1, MAX_REACH)
        return (to_decibels(share + 1e-3) * top).sum(axis=0) / np.maximum(top.sum(axis=0), 1)


class TrafficSimulator:
    def __init__(self, templates: Templates, noise: NoiseGenerator, slice_s: float, rng: np.random.Generator) -> None:
        self._templates = templates
        self._noise = noise
        self._slice_s = slice_s
        self._rng = rng
        self._ramps = edge_ramps(noise.bands)

    def spectra(self, chosen: np.ndarray) -> np.ndarray:
        """Variations on the templates with these numbers, each with a total power of 1."""
        spectra_db = self._templates.spectra_db[chosen] + self._noise.random_eq_db(len(chosen), _EQ_SPREAD_DB)
        spectra_db += self._rng.standard_normal((len(chosen), 2), np.float32) @ (3 * self._ramps)
        spectra = to_power(spectra_db - spectra_db.max(axis=1, keepdims=True))
        return spectra / spectra.sum(axis=1, keepdims=True)

    def sound(self, flow: Flow, slices: int) -> TrafficSound:
        rng = self._rng
        vehicles = self._draw(flow, slices * self._slice_s)
        count = len(vehicles.times_s)
        along_m, speeds_m_s, passing_m_s = self._move(vehicles, slices)
        attenuation = self._attenuation(flow, vehicles, along_m)
        # Tyre noise grows as the cube of the speed, over an engine that never stops.
        engine = rng.uniform(0.03, 0.5, count).astype(np.float32)
        attenuation *= engine + (1 - engine) * (speeds_m_s / vehicles.speeds_m_s) ** 3
        is_long = vehicles.wheelbases_m > 4
        loudness_db = rng.normal(0, 2.8 * flow.variety, count) + 20 * np.log10(flow.range_m / vehicles.ranges_m)
        loudness_db += rng.uniform(0, 25) * np.log10(vehicles.speeds_m_s / flow.speed_m_s)
        attenuation *= to_power(loudness_db + is_long * rng.uniform(1, 8))

        classes = self._templates.classes
        lighter = np.flatnonzero((classes == 0) | (rng.random(len(classes)) < 0.15))
        chosen = np.where(is_long, rng.choice(np.flatnonzero(classes), count), rng.choice(lighter, count))
        spectra, classes = self.spectra(chosen), classes[chosen]
        spectra = spectra**flow.variety * spectra[:1] ** (1 - flow.variety)
        if not flow.is_familiar:
            hump = self._noise.hump(log_uniform(rng, 200, 2000), rng.uniform(0, 10), rng.uniform(3, 14))
            spectra = hump * to_power(self._noise.random_eq_db(count, rng.uniform(0, 3)))
            classes = np.full(count, -1)
        # At low speed the tyres fade, and leave the engine's rumble.
        slow_octaves = np.maximum(np.log2(_TYRE_SPEED_M_S / vehicles.speeds_m_s), 0)
        rumble_db = max(rng.uniform(-4, 6), 0) * slow_octaves * rng.uniform(0.3, 1.3, count)
        spectra = spectra * to_power(rumble_db[:, None] * np.clip((np.log2(700) - self._noise.octaves) / 2, -0.3, 1))
        spectra /= spectra.sum(axis=1, keepdims=True)
        power = self._colour(flow, attenuation, spectra, along_m[1:] / vehicles.ranges_m)
        per_m = 1 / (passing_m_s * self._slice_s)
        times = vehicles.times_s / self._slice_s
        return TrafficSound(
            power, times, vehicles.ranges_m * per_m, vehicles.wheelbases_m / 2 * per_m, classes, attenuation
        )

    def _draw(self, flow: Flow, duration_s: float) -> Vehicles:
        rng = self._rng
        rows = []
        for lane_m in flow.lanes_m:
            time_s, stop_m, wait_s, speed_m_s = max(-6, flow.span_s[0]), np.nan, 0.0, flow.speed_m_s
            time_s += rng.exponential(flow.headway_s)
            follows = False
            while time_s < min(duration_s + 6, flow.span_s[1]):
                if follows:
                    stop_m -= _QUEUE_SPACING_M
                else:
                    speed_m_s = float(np.clip(flow.speed_m_s * np.exp(rng.normal(0, flow.speed_spread)), 2.5, 40))
                    stop_m = rng.uniform(-35, 35) if rng.random() < flow.stop_share else np.nan
                    wait_s = log_uniform(rng, 1, 25)
                wheelbase_m = rng.uniform(4.5, 14) if rng.random() < flow.long_share else rng.uniform(0, 3.4)
                range_m = max(flow.range_m + lane_m + rng.normal(0, 0.3), 2)
                rows.append((time_s, range_m, speed_m_s, wheelbase_m, stop_m, wait_s))
                closest_s = rng.uniform(*flow.gaps_s) + (wheelbase_m + 3) / speed_m_s
                gap_s = rng.exponential(flow.headway_s) * (rng.random() >= flow.platoon)
                follows = gap_s < closest_s + (0 if np.isnan(stop_m) else wait_s)
                time_s += closest_s if follows else gap_s
        return Vehicles(*np.array(sorted(rows), np.float32).reshape(-1, 6).T)

    def _move(self, vehicles: Vehicles, slices: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions at the slices' edges, speeds in the slices, and each vehicle's speed as it passes the node."""
        rng = self._rng
        since_s = (np.arange(slices + 1, dtype=np.float32)[:, None] - 0.5) * self._slice_s - vehicles.times_s
        speeding_up = rng.normal(0, 0.06, len(vehicles.times_s)).astype(np.float32)
        along_m = since_s * vehicles.speeds_m_s * (1 + speeding_up * np.tanh(since_s / 4))
        passing_m_s = vehicles.speeds_m_s.copy()
        for index in np.flatnonzero(~np.isnan(vehicles.stops_m)):
            to_stop_m = np.abs(_PATH_M - vehicles.stops_m[index])
            speeds_m_s = np.minimum(np.sqrt(0.3 + 2 * rng.uniform(0.7, 2.2) * to_stop_m), passing_m_s[index])
            steps_s = (_PATH_M[1] - _PATH_M[0]) / speeds_m_s
            steps_s[to_stop_m.argmin()] += vehicles.waits_s[index]
            times_s = np.cumsum(steps_s)
            times_s -= np.interp(0, _PATH_M, times_s)
            beyond_s = since_s[:, index] - np.clip(since_s[:, index], times_s[0], times_s[-1])
            along_m[:, index] = np.interp(since_s[:, index], times_s, _PATH_M) + beyond_s * passing_m_s[index]
            passing_m_s[index] = max(np.interp(0, _PATH_M, speeds_m_s), 2)
        return along_m, np.diff(along_m, axis=0) / np.float32(self._slice_s), passing_m_s

    def _attenuation(self, flow: Flow, vehicles: Vehicles, edges_m: np.ndarray) -> np.ndarray:
        """[slices, vehicles]: the power heard, where a point source at its closest gives 1."""
        rng, count = self._rng, len(vehicles.times_s)
        along_m, ranges_m = (edges_m[1:] + edges_m[:-1]) / 2, vehicles.ranges_m
        # Averaging over a slice widens a fast pass, as a greater range would.
        squares_m2 = ranges_m**2 + (vehicles.speeds_m_s * np.float32(self._slice_s)) ** 2 / 4
        front = rng.uniform(0.2, 0.8, count).astype(np.float32)
        attenuation = front / (squares_m2 + (along_m + vehicles.wheelbases_m / 2) ** 2)
        attenuation += (1 - front) / (squares_m2 + (along_m - vehicles.wheelbases_m / 2) ** 2)
        if flow.fronts_m:  # image sources: in the nearer front, in the further one, and all the others as one
            behind_m = max(flow.fronts_m / 2 - flow.range_m, 0.5)
            images_m = (ranges_m + 2 * behind_m, 2 * (flow.fronts_m - behind_m) - ranges_m, 2 * flow.fronts_m)
            reflection = rng.uniform(0.3, 1.1)
            for image_m, share in zip(images_m, (reflection, reflection, 2.5 * reflection**2), strict=True):
                attenuation += np.float32(share) / (np.square(image_m, dtype=np.float32) + along_m**2)
        level_db = to_decibels(attenuation * ranges_m**2)
        # Soft ground and directivity change the slope, and a parked van or a wall shadows one side.
        slope = 1 if flow.fronts_m else 1 + flow.irregularity * max(rng.uniform(-0.5, 0.8), 0)
        slopes = slope + flow.irregularity * rng.normal(0, 0.1, (2, count)).astype(np.float32)
        level_db *= np.where(along_m < 0, slopes[0], slopes[1])
        shadow_db = (rng.random(count) < 0.12 * flow.irregularity) * rng.uniform(2, 12, count)
        edge = (rng.choice([-1, 1], count) * along_m / ranges_m - rng.uniform(0.3, 2.5, count)).astype(np.float32)
        level_db -= shadow_db.astype(np.float32) * np.clip(2 * edge, 0, 1)
        for memory, mean_db in ((0, 0.2), (1, 0.45), (2, 0.3)):
            spreads_db = np.minimum(rng.exponential(mean_db * min(0.3 + flow.irregularity, 1), count), 1.8).astype(
                np.float32
            )
            level_db += self._noise.ar_noise(len(along_m), count, memory) * spreads_db
        return to_power(level_db - np.abs(along_m) * np.float32(max(rng.uniform(-0.04, 0.08), 0)))

    def _ground(self, flow: Flow) -> np.ndarray:
        """[nearness, bands]: interference with the reflection from the road, whose notches rise with distance."""
        rng = self._rng
        reflection = rng.uniform(0.3, 0.9) * (rng.random() < 0.6 * min(2 * flow.irregularity, 1))
        detour_m = 2 * rng.uniform(0.7, 2.2) * log_uniform(rng, 0.05, 0.45) / flow.range_m * _NEARNESS[:, None]
        phase = 2 * np.pi * 2**self._noise.octaves * detour_m / SOUND_M_S
        coherence = np.exp(-np.square(phase * rng.uniform(0.05, 0.2)))
        return (1 + 2 * reflection / (1 + reflection**2) * np.cos(phase) * coherence).astype(np.float32)

    def _colour(self, flow: Flow, attenuation: np.ndarray, spectra: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Sum the vehicles, each with a spectrum that changes as it goes by. `along` is in units of its range."""
        rng, noise, count = self._rng, self._noise, len(spectra)
        cosine = 1 / np.sqrt(1 + along**2)
        sine = along * cosine
        # Doppler shift and the exhaust make approach and departure differ. Far off, treble is lost.
        asymmetry = np.clip(noise.random_eq_db(count, 0.1 * flow.irregularity, 0.3), -0.5, 0.5)
        far_db = noise.random_eq_db(count, 1.5 * flow.irregularity, 0.5) - rng.uniform(0, 6) * self._ramps[1]
        ground = self._ground(flow)
        power = np.zeros((len(along), noise.bands), np.float32)
        for nearness, gains in zip(_NEARNESS, ground, strict=True):  # interpolated linearly between these
            weights = attenuation * np.maximum(1 - np.abs(cosine - nearness) / _NEARNESS[1], 0)
            there = spectra * gains * to_power(far_db * (1 - nearness**2) ** 2)
            power += weights @ there + (weights * sine) @ (there * asymmetry)
        # Some take the rise and fall of a recorded pass, band by band.
        profiles_db = self._templates.profiles_db
        for index in np.flatnonzero(rng.random(count) < 0.4 * flow.irregularity * bool(len(profiles_db))):
            first, last = np.searchsorted(along[:, index], PROFILE_WIDTHS[[0, -1]])
            steps = np.searchsorted(PROFILE_WIDTHS, along[first:last, index])
            change = to_power(profiles_db[rng.integers(len(profiles_db)), steps])
            own = attenuation[first:last, index, None] * spectra[index]
            share = np.minimum(own / (power[first:last] + 1e-12), 1)
            power[first:last] *= 1 + share * (change - 1)
        return power
