"""Building blocks for generated sound. Noise is shaped as a spectrum, so it loops without a seam."""

from functools import cache

import numpy as np

RATE_HZ = 16_000
Rng = np.random.Generator


def gain(db: float | np.ndarray) -> np.ndarray:
    return np.exp(np.asarray(db) * 0.11512925)  # ln(10) / 20


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@cache
def frequencies(samples: int) -> np.ndarray:
    return np.maximum(np.fft.rfftfreq(samples, 1 / RATE_HZ), 0.1).astype(np.float32)


@cache
def passband(samples: int) -> np.ndarray:
    """A MEMS microphone's response: 3 dB down at 60 Hz, and falling fast above 7 kHz."""
    hz = frequencies(samples)
    return hz / np.hypot(hz, 60) * np.clip((7900 - hz) / 900, 0, 1)


def bandpass_shape(hz: np.ndarray, peak_hz: float, rise_db: float, fall_db: float) -> np.ndarray:
    """Amplitudes that rise and fall by so many dB an octave, either side of a rounded peak."""
    octaves = np.log2(hz / np.float32(peak_hz))
    return 1 / np.sqrt(gain(np.minimum(-2 * rise_db * octaves, 400)) + gain(np.minimum(2 * fall_db * octaves, 400)))


def ripple(rng: Rng, hz: np.ndarray, depth_db: float) -> np.ndarray:
    """Random resonances about half an octave apart, as a body, the ground or a wall gives."""
    knots_hz = 30 * 2 ** np.cumsum(rng.uniform(0.25, 0.75, 24))
    return np.interp(hz, knots_hz, gain(rng.normal(0, depth_db, 24))).astype(np.float32)


def white(rng: Rng, samples: int) -> np.ndarray:
    """The spectrum of white noise."""
    return rng.standard_normal(samples + 2, np.float32).view(np.complex64)


def normalise_rms(values: np.ndarray) -> np.ndarray:
    """Samples scaled to an RMS of 1, or a spectrum scaled so that its inverse transform has that."""
    power = float(np.vdot(values, values).real) / len(values)
    if np.iscomplexobj(values):
        power /= 2 * len(values)
    return values * np.float32(1 / np.sqrt(power + 1e-30))


def noise(rng: Rng, samples: int, peak_hz: float, rise_db: float, fall_db: float) -> np.ndarray:
    """A loop of coloured noise with an RMS of 1."""
    return colour(rng, white(rng, samples), peak_hz, rise_db, fall_db)


def colour(rng: Rng, spectrum: np.ndarray, peak_hz: float, rise_db: float, fall_db: float) -> np.ndarray:
    samples = 2 * len(spectrum) - 2
    coarse_hz = frequencies(samples)[:-1:16]  # the shape is smooth, so a sixteenth of the bins will do
    shape = np.repeat(bandpass_shape(coarse_hz, peak_hz, rise_db, fall_db) * ripple(rng, coarse_hz, 2), 16)
    shaped = spectrum * passband(samples)
    shaped[:-1] *= shape
    return normalise_rms(np.fft.irfft(shaped).astype(np.float32))


class SmoothNoise:
    """A smooth random curve with a standard deviation of 1, changing over about `period_s`."""

    def __init__(self, rng: Rng, period_s: float) -> None:
        self._speeds = 2 * np.pi / (period_s * np.exp(rng.normal(0, 0.5, 6)))
        self._phases = rng.uniform(0, 2 * np.pi, 6)

    def __call__(self, times_s: np.ndarray) -> np.ndarray:
        return np.sin((np.outer(times_s, self._speeds) + self._phases).astype(np.float32)).sum(axis=1) / np.sqrt(3)

    def integral(self, times_s: np.ndarray) -> np.ndarray:
        return -np.cos(np.outer(times_s, self._speeds) + self._phases) @ (1 / self._speeds) / np.sqrt(3)


def seconds(duration_s: float) -> np.ndarray:
    return np.arange(int(duration_s * RATE_HZ), dtype=np.float32) / RATE_HZ


def harmonics(pitch_hz: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """A tone that follows `pitch_hz` sample by sample, without the overtones that would alias."""
    cycle = np.zeros(2049, np.complex64)
    count = min(len(amplitudes), max(1, int(7500 / pitch_hz.max())))
    cycle[1 : count + 1] = amplitudes[:count] * np.exp(1j * np.arange(count) ** 2)
    phases = np.cumsum(pitch_hz, dtype=np.float64) * (4096 / RATE_HZ)
    return normalise_rms(np.fft.irfft(cycle).astype(np.float32))[phases.astype(np.int64) & 4095]


def envelope(samples: int, sharpness: float = 0.5) -> np.ndarray:
    """An envelope from silence to silence; flatter for a smaller `sharpness`."""
    return np.abs(np.sin(np.linspace(0, np.pi, samples, dtype=np.float32))) ** np.float32(sharpness)
