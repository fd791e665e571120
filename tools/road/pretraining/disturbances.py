"""Sounds that rise and fall much as a vehicle's does, as band powers. A vehicle's peak has a total power of 1."""

import numpy as np

from motewise.synth.sound import log_uniform
from tools.road.pretraining.noise import NoiseGenerator
from tools.road.pretraining.power import to_power


class Disturbances:
    """Each method gives [slices, bands], before the scatter of a slice's measurement."""

    def __init__(self, noise: NoiseGenerator, slice_s: float, rng: np.random.Generator) -> None:
        self._noise = noise
        self._slice_s = slice_s
        self._rng = rng

    def wind(self, slices: int) -> np.ndarray:
        """Buffeting at the microphone, which a windscreen may remove, and the rustle or howl of the same gusts."""
        rng, noise = self._rng, self._noise
        gusts_db = rng.uniform(1.5, 6) * self._swell(slices, 0.8, 4) + rng.uniform(1, 5) * self._swell(slices, 0.25, 1)
        if rng.random() < 0.3:  # lulls are long, and the strongest gusts short
            gusts_db += rng.uniform(0.5, 2) * np.maximum(self._swell(slices, 0.4, 1.5), 0) ** 2
        buffeting = noise.hump(log_uniform(rng, 40, 250), rng.uniform(0, 4), rng.uniform(5, 15))
        rustle = noise.hump(log_uniform(rng, 120, 3000), rng.uniform(0, 9), rng.uniform(1, 12))
        if rng.random() < 0.3:
            rustle = rustle + noise.hump(log_uniform(rng, 250, 1500), 20, 20) * self._gain(-5, 8)
        screened = rng.random() < 0.25
        turbulence_db = max(rng.uniform(-2.5, 3), 0) * noise.ar_noise(slices, 1, rng.integers(2))
        power = buffeting * to_power(gusts_db + turbulence_db) * (self._gain(-35, -15) if screened else 1)
        rustle_db = gusts_db * rng.uniform(0.7, 1.15) + max(rng.uniform(-1, 1.5), 0) * self._swell(slices, 0.3, 2)
        power += (
            rustle * to_power(rustle_db + noise.varying_eq_db(slices, rng.uniform(0, 1.5), 2)) * self._gain(-20, -5)
        )
        return power * self._gain(-12, 3)

    def surf(self, slices: int) -> np.ndarray:
        """Waves break quickly, and then fade with a hiss."""
        rng, noise = self._rng, self._noise
        period_s, peak_hz = log_uniform(rng, 2.5, 12), log_uniform(rng, 250, 1500)
        starts_s = np.cumsum(rng.gamma(4, period_s / 4, int(2 * slices * self._slice_s / period_s) + 3)) - period_s
        power = np.zeros((slices, noise.bands), np.float32)
        for hz, slowness, low_db in ((peak_hz, 1, -3), (peak_hz * rng.uniform(1.5, 4), rng.uniform(1, 2), -10)):
            waves = self._bursts(slices, starts_s, slowness * log_uniform(rng, 0.15, 0.7), slowness * period_s / 8)
            shape = noise.hump(hz, rng.uniform(2, 8), rng.uniform(2, 8)) * self._gain(low_db, 0)
            power += (waves + self._gain(-20, -6)) * shape
        return power * self._flutter(slices, 0.3, 1.5) * self._gain(-14, 0)

    def thunder(self, slices: int) -> np.ndarray:
        """Or any other rumble with a sudden start: a door, a skip or a blast."""
        rng = self._rng
        starts_s = rng.uniform(0, slices * self._slice_s, 1 + slices // 200)
        shape = self._noise.hump(log_uniform(rng, 50, 500), 4, rng.uniform(5, 14))
        bursts = self._bursts(slices, starts_s, log_uniform(rng, 0.03, 0.4), log_uniform(rng, 0.3, 2.5))
        return bursts * shape * self._flutter(slices, 1, 4) * self._gain(-10, 10)

    def aircraft(self, slices: int, spectrum: np.ndarray) -> np.ndarray:
        """A slow pass, made uneven by turbulence. Its sound may be much like that `spectrum` of a vehicle."""
        rng, noise = self._rng, self._noise
        if rng.random() < 0.5:
            spectrum = noise.hump(log_uniform(rng, 100, 1500), rng.uniform(1, 6), rng.uniform(4, 14))
        along = (np.arange(slices)[:, None] - rng.uniform(0, slices)) * self._slice_s / log_uniform(rng, 3, 12)
        level_db = rng.uniform(0.3, 2.2) * self._swell(slices, 0.07, 0.4) - rng.uniform(10, 28) * np.log10(1 + along**2)
        level_db += rng.uniform(0, 2.5) * self._swell(slices, 0.4, 2)
        level_db = level_db + noise.varying_eq_db(slices, rng.uniform(0, 3), 2)
        return spectrum * to_power(level_db) * self._gain(-10, 18)

    def machine(self, slices: int, spectrum: np.ndarray) -> np.ndarray:
        """An engine or a tool that starts, changes its load and stops."""
        rng, noise = self._rng, self._noise
        if rng.random() < 0.7:
            spectrum = noise.hump(log_uniform(rng, 70, 3000), rng.uniform(2, 9), rng.uniform(2, 9))
        running = np.clip(rng.uniform(3, 20) * (self._swell(slices, 2, 10) + rng.uniform(-0.5, 1)), 0, 1)
        level_db = rng.uniform(0.3, 2.5) * self._swell(slices, 0.3, 3) + noise.random_eq_db(1, rng.uniform(1, 5), 0)
        return spectrum * running * to_power(level_db) * self._flutter(slices, 0.2, 1.5) * self._gain(-18, 2)

    def steady(self, slices: int, spectrum: np.ndarray) -> np.ndarray:
        """A downpour, a fan or an idling queue, which starts and may stop. It may have that `spectrum`."""
        rng = self._rng
        if rng.random() < 0.65:
            spectrum = self._noise.hump(log_uniform(rng, 60, 6000), rng.uniform(0, 5), rng.uniform(0, 5))
        return spectrum * self.spell(slices) * self._gain(-18, 10)

    def spell(self, slices: int) -> np.ndarray:
        """[slices, 1]: the power of a sound that starts, at once or over seconds, and may stop."""
        rng = self._rng
        since = np.arange(slices)[:, None] - rng.uniform(0, 0.7 * slices)
        inside_s = np.minimum(since, rng.uniform(0.15, 2) * slices - since) * self._slice_s
        return np.clip(inside_s / log_uniform(rng, 0.05, 10), 0, 1).astype(np.float32) ** 2

    def crowd(self, slices: int) -> np.ndarray:
        """Many voices, animals or knocks at once, over the murmur of those further off."""
        rng = self._rng
        power = np.zeros((slices + 2 * 64, self._noise.bands), np.float32)
        kinds = [self._noise.transient()[:64] for _ in range(rng.integers(3, 12))]
        for at in rng.integers(slices + 64, size=int(slices * log_uniform(rng, 0.03, 0.4)) + 1):
            sound = kinds[rng.integers(len(kinds))]
            power[at : at + len(sound)] += sound * self._gain(-12, 0)
        power = power[64 : 64 + slices]
        murmur = self._noise.hump(log_uniform(rng, 250, 1000), rng.uniform(3, 8), rng.uniform(4, 10))
        power = power / (power.sum(axis=1).mean() + 1e-6) + murmur * self._flutter(slices, 0.5, 2) * self._gain(-12, 4)
        return power * self._gain(-20, -3)

    def siren(self, slices: int) -> np.ndarray:
        """A sweeping or two-note tone and its overtones, with a total power of about 1."""
        rng, noise = self._rng, self._noise
        sweep = np.sin(np.arange(slices)[:, None] * (2 * np.pi * self._slice_s / log_uniform(rng, 0.3, 6)))
        pitch = np.log2(log_uniform(rng, 500, 1300)) + rng.uniform(0.15, 0.7) * np.clip(
            sweep * rng.choice([1, 9]), -1, 1
        )
        power = np.zeros((slices, noise.bands))
        for overtone in range(1, 5):
            power += (
                np.exp(-np.square((noise.octaves - pitch - np.log2(overtone)) / 0.16)) * self._gain(-8, 0) / overtone
            )
        return (power * to_power(rng.uniform(0, 4) * sweep)).astype(np.float32)

    def _gain(self, low_db: float, high_db: float) -> np.float32:
        return np.float32(10 ** (self._rng.uniform(low_db, high_db) / 10))

    def _swell(self, slices: int, shortest_s: float, longest_s: float) -> np.ndarray:
        return self._noise.smooth_noise(slices, log_uniform(self._rng, shortest_s, longest_s) / self._slice_s)

    def _flutter(self, slices: int, low_db: float, high_db: float) -> np.ndarray:
        depth_db = self._rng.uniform(low_db, high_db)
        return to_power(depth_db * self._noise.ar_noise(slices, 1, 1) + self._noise.varying_eq_db(slices, depth_db, 1))

    def _bursts(self, slices: int, starts_s: np.ndarray, rise_s: float, decay_s: float) -> np.ndarray:
        """[slices, 1]: power that rises and decays exponentially about each start, to a random height."""
        since_s = np.arange(slices)[:, None] * self._slice_s - starts_s
        heights = to_power(self._rng.normal(0, 3.5, len(starts_s)))
        return (np.exp(-np.logaddexp(-since_s / rise_s, since_s / decay_s)) @ heights)[:, None].astype(np.float32)
