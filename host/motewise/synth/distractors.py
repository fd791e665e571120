"""Generated sounds from one place that are not vehicles."""

from collections.abc import Callable

import numpy as np

from motewise.synth.sound import RATE_HZ, Rng, envelope, harmonics, log_uniform, noise, seconds


def _repeat(
    rng: Rng, make: Callable[[], np.ndarray], count: int | np.integer, gap_s: tuple[float, float]
) -> np.ndarray:
    parts = []
    for _ in range(count):
        parts += [make() * log_uniform(rng, 0.6, 1), np.zeros(int(rng.uniform(*gap_s) * RATE_HZ), np.float32)]
    return np.concatenate(parts)


def _noise_burst(rng: Rng, samples: int, peak_hz: float, slope_db: float) -> np.ndarray:
    return noise(rng, 1 << samples.bit_length(), peak_hz, slope_db, slope_db)[:samples]


def _vocalisation(rng: Rng, duration_s: float, pitch_hz: float, formants_hz: list[float], breath: float) -> np.ndarray:
    """A source-filter voice: harmonics shaped by formants, with a pitch that rises and falls."""
    samples = int(duration_s * RATE_HZ)
    arch = envelope(samples, 1) * rng.normal(0.15, 0.12) + np.linspace(0, rng.normal(-0.05, 0.1), samples)
    overtones_hz = pitch_hz * np.arange(1, 50)
    amplitudes = sum(1 / (1 + ((overtones_hz - hz) / (0.2 * hz)) ** 2) / rank for rank, hz in enumerate(formants_hz, 1))
    voiced = harmonics(pitch_hz * np.exp(arch), np.asarray(amplitudes))
    return (voiced + breath * _noise_burst(rng, samples, formants_hz[0], 7)) * envelope(samples)


def _barks(rng: Rng) -> np.ndarray:
    pitch_hz, formant_hz = log_uniform(rng, 150, 700), log_uniform(rng, 400, 1300)

    def bark() -> np.ndarray:
        return _vocalisation(rng, rng.uniform(0.1, 0.3), pitch_hz, [formant_hz, 2.3 * formant_hz], rng.uniform(0.3, 1))

    return _repeat(rng, bark, rng.integers(1, 9), (0.1, 0.7))


def _voice(rng: Rng) -> np.ndarray:
    pitch_hz = log_uniform(rng, 95, 300)

    def syllable() -> np.ndarray:
        vowel_hz = [rng.uniform(300, 850), rng.uniform(900, 2300), rng.uniform(2400, 3200)]
        return _vocalisation(rng, rng.uniform(0.08, 0.35), pitch_hz * log_uniform(rng, 0.85, 1.2), vowel_hz, 0.15)

    return _repeat(rng, syllable, rng.integers(4, 20), (0, 0.15))


def _cries(rng: Rng) -> np.ndarray:
    """A child, a cock or a crow."""
    pitch_hz, formant_hz = log_uniform(rng, 300, 800), log_uniform(rng, 800, 2200)

    def cry() -> np.ndarray:
        return _vocalisation(
            rng, log_uniform(rng, 0.3, 2), pitch_hz, [formant_hz, 2 * formant_hz], rng.uniform(0.05, 0.6)
        )

    return _repeat(rng, cry, rng.integers(1, 4), (0.15, 0.6))


def _bell(rng: Rng) -> np.ndarray:
    times_s = seconds(rng.uniform(0.6, 2))
    partials_hz = log_uniform(rng, 250, 2500) * np.array([0.5, 1, 1.19, 1.5, 2, 2.67, 3, 4.1])
    strike = np.zeros_like(times_s)
    for hz in partials_hz[partials_hz < 7500]:
        decay = np.exp(-times_s / times_s[-1] * rng.uniform(1.5, 6))
        strike += rng.lognormal(0, 0.6) * np.sin(float(2 * np.pi * hz) * times_s) * decay
    return _repeat(rng, lambda: strike * envelope(len(strike), 0.1), rng.integers(1, 5), (0, 0.02))


def _horn(rng: Rng) -> np.ndarray:
    pitch_hz, amplitudes = rng.uniform(300, 520), rng.lognormal(0, 0.6, 12) / np.sqrt(np.arange(1, 13))

    def blast() -> np.ndarray:
        steady = np.ones_like(seconds(log_uniform(rng, 0.15, 1.5)))
        chord = harmonics(pitch_hz * steady, amplitudes) + harmonics(1.25 * pitch_hz * steady, amplitudes)
        return chord * envelope(len(chord), 0.1)

    return _repeat(rng, blast, rng.integers(1, 4), (0.08, 0.4))


def _siren(rng: Rng) -> np.ndarray:
    """An alarm that stays where it is."""
    times_s = seconds(rng.uniform(2, 6))
    pitch_hz = log_uniform(rng, 600, 2000) * (1 + 0.3 * np.sin(times_s * log_uniform(rng, 1.5, 25)))
    return harmonics(pitch_hz, np.array([1, 0.2, 0.3, 0.1])) * envelope(len(times_s), 0.15)


def _knocks(rng: Rng) -> np.ndarray:
    """Doors, footsteps or a hammer."""
    peak_hz, times_s = log_uniform(rng, 100, 3000), seconds(log_uniform(rng, 0.06, 0.5))
    decay = np.exp(-6 * times_s / times_s[-1])
    return _repeat(rng, lambda: _noise_burst(rng, len(decay), peak_hz, 6) * decay, rng.integers(1, 10), (0.05, 0.6))


def _scrapes(rng: Rng) -> np.ndarray:
    """A broom, a sneeze or a jet of water: broad like a vehicle, but abrupt."""
    peak_hz = log_uniform(rng, 400, 4000)

    def scrape() -> np.ndarray:
        samples = int(log_uniform(rng, 0.15, 1.5) * RATE_HZ)
        return _noise_burst(rng, samples, peak_hz, rng.uniform(3, 9)) * envelope(samples, 0.3)

    return _repeat(rng, scrape, rng.integers(1, 5), (0.1, 0.6))


DISTRACTORS: list[Callable[[Rng], np.ndarray]] = [_barks, _voice, _cries, _bell, _horn, _siren, _knocks, _scrapes]
