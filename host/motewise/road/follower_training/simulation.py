"""Simulated streets in the band-power domain: the recording's vehicles at other speeds, distances and densities.

An hour of recording shows one street in one weather. These cover other conditions, and their labels are exact.
"""

from dataclasses import replace

import numpy as np

from motewise.road.follower_training.noise import NoiseGenerator
from motewise.road.follower_training.templates import Templates
from motewise.road.follower_training.traces import TRAFFIC, Trace, edge_ramps, to_decibels, to_levels, to_power

STREET_SLICES = 1000
_LANE_M = 1.75
_VEHICLE_DB = 100.0  # on the scale of `levels_q4`: -40 dBFS
_EQ_SPREAD_DB = 3.0


class StreetSimulator:
    def __init__(self, templates: Templates, noise: NoiseGenerator, slice_s: float, rng: np.random.Generator) -> None:
        self._noise = noise
        self._slice_s = slice_s
        self._rng = rng
        self._classes = templates.classes
        self._spectra_db = templates.spectra_db - to_decibels(to_power(templates.spectra_db).sum(axis=1, keepdims=True))
        self._usual_q4 = 16 * (_VEHICLE_DB + float(self._spectra_db[:, TRAFFIC].mean()))

    def street(self) -> Trace:
        rng = self._rng
        times, widths, loudness_db, usual_width = self._traffic()
        chosen = rng.integers(len(self._classes), size=len(times))
        spectra_db = self._spectra_db[chosen] + self._noise.random_eq_db(len(times), _EQ_SPREAD_DB)
        spectra_db += self._noise.random_eq_db(1, rng.exponential(2), 1.5)
        spectra_db += rng.standard_normal((len(times), 2), np.float32) @ (6 * edge_ramps(self._noise.bands))
        spectra_db += loudness_db[:, None] - to_decibels(to_power(spectra_db).sum(axis=1, keepdims=True))
        power = self._passes(times, widths, to_power(spectra_db))
        power += self._noise.background(STREET_SLICES) * np.float32(10 ** -rng.triangular(0, 1.2, 2.8))
        for _ in range(rng.poisson(3)):
            transient = self._noise.transient() * np.float32(10 ** rng.uniform(-1.5, 0.6))
            at = rng.integers(STREET_SLICES - len(transient))
            power[at : at + len(transient)] += transient
        levels_q4 = to_levels(power * np.float32(10 ** (_VEHICLE_DB / 10)))
        return Trace(levels_q4, times, widths, self._classes[chosen], self._usual_q4, usual_width)

    def augment(self, trace: Trace) -> Trace:
        """A recorded trace with a random frequency response and added background."""
        rng = self._rng
        power = to_power(trace.levels_q4 / np.float32(16) + self._noise.random_eq_db(1, _EQ_SPREAD_DB))
        loud = np.percentile(power.sum(axis=1), 95)
        power += self._noise.background(len(power)) * np.float32(loud * 10 ** rng.uniform(-2, -0.5))
        levels_q4 = np.where(trace.levels_q4 < 0, trace.levels_q4, to_levels(power))
        return replace(trace, levels_q4=levels_q4)

    def _traffic(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Each vehicle's time, width and loudness, and the usual width, for a random kind of road."""
        rng = self._rng
        usual_m_s = np.exp(rng.normal(np.log(12), 0.2) if rng.random() < 0.5 else rng.uniform(np.log(2.7), np.log(36)))
        setback_m = rng.uniform(4.5, 10)
        headway_s = np.exp(rng.uniform(np.log(3), np.log(40))) * max(1, 8 / usual_m_s)
        platoon = rng.choice([0, 0.4, 0.8], p=(0.5, 0.35, 0.15))
        spread = rng.triangular(0.1, 0.2, 0.6)
        vehicles = []
        time_s = rng.exponential(headway_s)
        in_platoon = False
        while time_s < STREET_SLICES * self._slice_s:
            if not in_platoon:
                speed_m_s = np.clip(usual_m_s * np.exp(rng.normal(0, spread)), 2.5, 40)
                distance_m = setback_m + rng.choice([-_LANE_M, _LANE_M])
            loudness_db = rng.normal(0, 3.3) + 20 * np.log10(setback_m / distance_m)
            vehicles.append((time_s / self._slice_s, distance_m / speed_m_s / self._slice_s, loudness_db))
            in_platoon = rng.random() < platoon
            time_s += rng.uniform(1.2, 3) * max(1, 8 / speed_m_s) if in_platoon else rng.exponential(headway_s)
        times, widths, loudness_db = np.array(vehicles, np.float32).reshape(-1, 3).T
        return times, widths, loudness_db, setback_m / usual_m_s / self._slice_s

    def _passes(self, times: np.ndarray, widths: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        rng, noise, count = self._rng, self._noise, len(times)
        # Distance along the road, in units of the closest distance, at each slice's edges.
        along = (np.arange(STREET_SLICES + 1, dtype=np.float32)[:, None] - 0.5 - times) / widths
        bearing = np.arctan(along)
        attenuation = np.maximum(np.diff(bearing, axis=0) * widths, 1e-7)  # 1 / (1 + along²), averaged over the slice
        # Long vehicles fall off more slowly than a point does, and soft ground makes any fall off faster.
        attenuation **= rng.uniform(0.85, 1.2, count).astype(np.float32)
        for memory, mean_db in ((0, 0.35), (1, 0.6), (2, 0.15)):
            spreads_db = np.minimum(rng.exponential(mean_db, count), 2.5).astype(np.float32)
            attenuation *= to_power(noise.ar_noise(STREET_SLICES, count, memory) * spreads_db)
        # Doppler shift and the exhaust make the spectrum differ between approach and departure.
        asymmetry = np.clip(noise.random_eq_db(count, 0.08, 0.3), -0.5, 0.5)
        power = attenuation @ spectra + (attenuation * np.sin(bearing[1:])) @ (spectra * asymmetry)
        return power * noise.fluctuation(STREET_SLICES) * noise.scatter(STREET_SLICES)
