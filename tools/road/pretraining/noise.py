"""Sounds other than vehicles, as band powers: augmented recorded background, and synthetic weather and wildlife."""

from typing import TYPE_CHECKING

import numba
import numpy as np

from motewise.synth.sound import log_uniform
from tools.road.pretraining.power import to_power
from tools.road.pretraining.templates import Templates

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

_BANK_ROWS = 8192
_CORRELATIONS = (0.0, 0.5, 0.8, 0.93)  # correlation from one slice to the next
_MAX_SEGMENT = 400
_STEADY_SHARE = 0.1  # of backgrounds: only a distant hum, or the microphone's own noise


@numba.njit(cache=True, nogil=True)
def _one_pole(values: np.ndarray, memory: float) -> np.ndarray:
    """A one-pole low-pass down the rows, in place. Importing scipy's filter would take longer than training."""
    for row in range(1, len(values)):
        for column in range(values.shape[1]):
            values[row, column] += memory * values[row - 1, column]
    return values


class NoiseGenerator:
    """Draws from banks of random numbers made once, which is several times faster than making each afresh."""

    def __init__(self, signal: "Signal", templates: Templates, rng: np.random.Generator) -> None:
        self._rng = rng
        self._templates = templates
        self._background_q4 = templates.background_q4
        band_edges, frames = np.array(signal["band_edges"]), signal["slice_frames"]
        centres_hz = (band_edges[:-1] + band_edges[1:] - 1) / 2 * signal["rate_hz"] / signal["frame"]
        self.octaves = np.log2(centres_hz, dtype=np.float32)  # of each band, from 1 Hz
        bins = np.diff(band_edges)
        self.bands = len(bins)
        self._places = np.linspace(0, 1, self.bands, dtype=np.float32)
        self._white_db = 10 * np.log10(bins, dtype=np.float32)
        self._cosines = np.cos(np.pi * np.arange(1, 13)[:, None] * self._places).astype(np.float32)
        # A Hann window leaves about one independent value in every two bins.
        freedom = frames * (0.5 + bins / 1.94)
        self._scatter = (rng.gamma(freedom, size=(_BANK_ROWS, self.bands)) / freedom).astype(np.float32)
        white = rng.standard_normal((_BANK_ROWS, 64), np.float32)
        self._ar_banks = [_one_pole(white * np.float32(np.sqrt(1 - a * a)), a) for a in _CORRELATIONS]

    def scatter(self, slices: int) -> np.ndarray:
        """The gamma-distributed factor on the power of steady noise that is measured over one slice."""
        return self._rows(self._scatter, slices)

    def ar_noise(self, slices: int, columns: int, memory: int | np.integer) -> np.ndarray:
        """[slices, columns] of AR(1) noise with unit variance. `memory` is 0 for white, up to 3 for about 2 s."""
        return self._rows(self._ar_banks[memory], slices)[:, self._rng.integers(64, size=columns)]

    def smooth_noise(self, slices: int, sigma: float) -> np.ndarray:
        """[slices, 1] of white noise through a Gaussian filter of `sigma` slices, with unit variance."""
        radius = int(3 * sigma) + 1
        window = np.exp(-0.5 * np.square(np.arange(-radius, radius + 1, dtype=np.float32) / np.float32(sigma)))
        white = self._rng.standard_normal(slices + 2 * radius, np.float32)
        return np.convolve(white, window / np.linalg.norm(window), "valid")[:, None]

    def hump(self, peak_hz: float, rise_db: float, fall_db: float) -> np.ndarray:
        """Band powers with a total of 1, that rise and fall by about so many dB an octave about a peak."""
        octaves = self.octaves - np.log2(peak_hz)
        shape = to_power(self._white_db * self._rng.uniform(0, 1.2) + self.random_eq_db(1, self._rng.uniform(0, 3))[0])
        shape /= to_power(-rise_db * octaves) + to_power(fall_db * octaves)
        return shape / shape.sum()

    def random_eq_db(self, count: int, spread_db: float, smoothness: float = 1.0) -> np.ndarray:
        """[count, bands] of smooth random curves, such as another microphone or road surface would add."""
        amplitudes = np.arange(1, 13) ** -smoothness
        amounts = self._rng.standard_normal((count, 12)) * amplitudes * (spread_db * np.sqrt(2 / np.sum(amplitudes**2)))
        return amounts.astype(np.float32) @ self._cosines

    def varying_eq_db(self, slices: int, spread_db: float, memory: int | np.integer) -> np.ndarray:
        """[slices, bands]: a smooth random curve that varies with time."""
        return self.ar_noise(slices, 8, memory) @ self._cosines[:8] * np.float32(spread_db / 2)

    def fluctuation(self, slices: int) -> np.ndarray:
        """A real source's spectral fluctuation. Vehicles and noise both get it, so that it is no cue to either."""
        rng = self._rng
        depth = max(rng.uniform(-0.3, 1.5), 0)
        fluctuation_db = self.varying_eq_db(slices, depth * rng.uniform(0.6, 1.2), rng.integers(1, 3))
        fluctuation_db += self.ar_noise(slices, self.bands, 1) * np.float32(depth * rng.uniform(0.4, 1.1))
        return to_power(fluctuation_db)

    def texture(self, slices: int) -> np.ndarray:
        """Fluctuation and scatter together, either modelled or as recorded vehicles have them."""
        textures_db = self._templates.textures_db
        if len(textures_db) > _MAX_SEGMENT and self._rng.random() < 0.5:
            return to_power(self._rows(textures_db, slices))
        return self.fluctuation(slices) * self.scatter(slices)

    def background(self, slices: int) -> np.ndarray:
        """Segments of one sound after another, each with a total power of about 1."""
        rng = self._rng
        if rng.random() < _STEADY_SHARE:
            return self.hump(log_uniform(rng, 50, 3000), rng.uniform(0, 4), rng.uniform(0, 6)) * self.scatter(slices)
        segments = []
        left = slices
        while left > 0:
            length = min(int(log_uniform(rng, 100, 2 * _MAX_SEGMENT)), left)
            recorded = rng.random() < min(0.55, len(self._background_q4) / (10 * _MAX_SEGMENT))
            power = self._varied(self._rows(self._background_q4, length)) if recorded else self._synthetic(length)
            if not recorded or rng.random() < 0.6:
                power *= self.fluctuation(length)
            typical = np.partition(power.sum(axis=1), 2 * length // 3)[2 * length // 3]
            if rng.random() < 0.1:
                power *= self._gusts(length)
            segments.append(power * np.float32(10 ** rng.normal(0, 0.3) / typical))
            left -= length
        return np.concatenate(segments)

    def transient(self) -> np.ndarray:
        """A few seconds of barking, bells, voices or hammering, with a maximum total power of about 1."""
        rng = self._rng
        if self._templates.transients_q4 and rng.random() < 0.6:
            power = self._varied(self._templates.transients_q4[rng.integers(len(self._templates.transients_q4))])
            return power / power.sum(axis=1).max()
        slices = int(rng.integers(6, 44))
        if rng.random() < 0.3:  # one long call
            envelope = np.zeros(slices, np.float32)
            envelope[: rng.integers(3, 20)] = 1
        else:
            envelope = self._pulses(slices)
            envelope[0] = 1
        envelope = _one_pole(envelope.reshape(-1, 1), rng.choice([0.02, 0.1, 0.3, 0.6, 0.85]))
        shape_db = self._resonance_db(rng.uniform(0.1, 0.9), rng.uniform(0.1, 0.5), 35) + self.random_eq_db(1, 5, 0.3)
        if rng.random() < 0.3:  # a few tones
            shape_db += np.float32(rng.uniform(10, 25)) * (rng.random(self.bands) < 0.2)
        modulation_db = self.varying_eq_db(slices, rng.uniform(1, 5), 1) + rng.uniform(0.5, 4) * self.ar_noise(
            slices, 1, 1
        )
        power = envelope * to_power(shape_db + modulation_db) * self.scatter(slices)
        return power / power.sum(axis=1).max()

    def _varied(self, levels_q4: np.ndarray) -> np.ndarray:
        """The power of a recorded sound, at another pitch and through another microphone."""
        rng = self._rng
        bands = np.clip(np.arange(self.bands) + rng.integers(-2, 3), 0, self.bands - 1)
        return to_power(levels_q4[:, bands] / np.float32(16) - 80 + self.random_eq_db(1, 4))

    def _synthetic(self, slices: int) -> np.ndarray:
        rng = self._rng
        shape_db = self._white_db + self._places * np.float32(rng.uniform(-55, 10)) + self.random_eq_db(1, 6)
        modulation_db = rng.exponential(0.9) * self.ar_noise(slices, 1, rng.choice(4, p=(0.3, 0.35, 0.25, 0.1)))
        power = to_power(
            shape_db - shape_db.max() + modulation_db + self.varying_eq_db(slices, rng.exponential(0.3), 1)
        )
        if rng.random() < 0.55:  # birds, insects or drips
            call_db = self._resonance_db(rng.uniform(0.4, 1), rng.uniform(0.05, 0.3), rng.uniform(15, 50))
            call_db = call_db + np.float32(rng.uniform(0, 25)) + self.varying_eq_db(slices, rng.uniform(1, 6), 0)
            power += self._pulses(slices)[:, None] * to_power(call_db + 3 * self.ar_noise(slices, 1, 1))
        return power * self.scatter(slices)

    def _gusts(self, slices: int) -> np.ndarray:
        """[slices, 1]: everything swells and fades together, as in gusts or behind a recorder's gain control.

        They only attenuate, since gusts that are as loud as vehicles cannot be told from a platoon.
        """
        rng = self._rng
        swell = np.tanh(rng.uniform(0.5, 2) * (self.ar_noise(slices, 1, rng.integers(1, 4)) + rng.uniform(-0.5, 1)))
        return to_power((_one_pole(np.ascontiguousarray(swell), 0.5) - 2) * rng.uniform(1.5, 6) - 3)

    def _pulses(self, slices: int) -> np.ndarray:
        rng = self._rng
        return (self.ar_noise(slices, 1, rng.integers(3))[:, 0] > rng.uniform(-0.8, 1.3)).astype(np.float32)

    def _resonance_db(self, place: float, breadth: float, depth_db: float) -> np.ndarray:
        return np.maximum(-10 * ((self._places - place) / breadth) ** 2, -depth_db).astype(np.float32)

    def _rows(self, bank: np.ndarray, count: int) -> np.ndarray:
        first = self._rng.integers(len(bank))
        if first + count <= len(bank):
            return bank[first : first + count]
        return bank.take(np.arange(first, first + count), axis=0, mode="wrap")
