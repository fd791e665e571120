"""Generated sound that fills the whole site: weather, wildlife and distant machines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motewise.synth.sound import RATE_HZ, Rng, colour, envelope, harmonics, log_uniform, noise, normalise_rms, seconds

LOOP = 1 << 17  # samples


class Ambience(NamedTuple):
    """A loop with an RMS of 1, and how its level varies."""

    loop: np.ndarray
    variation_db: float = 1.0
    period_s: float = 10.0


def town(rng: Rng) -> Ambience:
    return Ambience(noise(rng, LOOP, log_uniform(rng, 60, 400), 4, rng.uniform(3, 8)), rng.uniform(0.5, 2), 15)


def _wind(rng: Rng) -> Ambience:
    """Buffeting at the microphone, and leaves."""
    buffet = noise(rng, LOOP, log_uniform(rng, 40, 500), 4, rng.uniform(6, 14))
    leaves = noise(rng, LOOP, log_uniform(rng, 500, 4000), 4, 6) * log_uniform(rng, 0.03, 1.5)
    return Ambience(normalise_rms(buffet + leaves), rng.uniform(2, 5), log_uniform(rng, 2.5, 12))


def gale(rng: Rng) -> Ambience:
    """The same wind in strong gusts, which rise and fall about as fast as a vehicle does."""
    return Ambience(_wind(rng).loop, rng.uniform(3.5, 7), log_uniform(rng, 4, 14))


def _impacts(rng: Rng, per_second: float, spread: float) -> np.ndarray:
    """The spectrum of clicks at random times, with log-normal sizes."""
    count = int(per_second * LOOP / RATE_HZ) + 1
    clicks = np.zeros(LOOP, np.float32)
    clicks[rng.integers(LOOP, size=count)] = rng.lognormal(0, spread, count) * rng.choice([-1, 1], count)
    return np.fft.rfft(clicks)


def _rain(rng: Rng) -> Ambience:
    drops = colour(rng, _impacts(rng, log_uniform(rng, 30, 2000), 0.8), log_uniform(rng, 800, 5000), 4, 4)
    hiss = noise(rng, LOOP, log_uniform(rng, 300, 4000), rng.uniform(0, 4), rng.uniform(1, 6))
    return Ambience(normalise_rms(drops * log_uniform(rng, 0.2, 2) + hiss), rng.uniform(0.3, 1.5), 12)


def _water(rng: Rng) -> Ambience:
    """Surf, or a weir."""
    loop = noise(rng, LOOP, log_uniform(rng, 200, 1200), rng.uniform(1, 5), rng.uniform(3, 8))
    return Ambience(loop, rng.uniform(0.5, 4), rng.uniform(4, 10))


def _crackle(rng: Rng) -> Ambience:
    """Hail, twigs or drips on the case."""
    clicks = colour(rng, _impacts(rng, log_uniform(rng, 2, 40), 1.0), log_uniform(rng, 700, 5000), 5, 5)
    return Ambience(normalise_rms(clicks + log_uniform(rng, 0.2, 2) * noise(rng, LOOP, 100, 4, 7)), 1.5, 5)


def _birds(rng: Rng) -> Ambience:
    song = np.zeros(LOOP, np.float32)
    for _ in range(rng.integers(4, 16)):
        times_s = seconds(log_uniform(rng, 0.04, 0.35))
        sweep = rng.normal(0, 0.25) * times_s / times_s[-1] + 0.06 * np.sin(times_s * rng.uniform(60, 400))
        pitch_hz = np.minimum(log_uniform(rng, 1500, 5500) * np.exp(sweep), 7400)
        note = harmonics(pitch_hz, np.array([1, 0.15])) * envelope(len(times_s), 1) * log_uniform(rng, 0.2, 1)
        step = int(len(note) * rng.uniform(1.1, 2.5))
        for at in rng.integers(LOOP) + step * np.arange(rng.integers(1, 9)):
            song[(at + np.arange(len(note))) % LOOP] += note
    return Ambience(normalise_rms(normalise_rms(song) + log_uniform(rng, 0.1, 0.8) * town(rng).loop), 2.5, 6)


def _crickets(rng: Rng) -> Ambience:
    phases = np.linspace(0, 2 * np.pi, LOOP, endpoint=False, dtype=np.float32)
    chorus = np.zeros(LOOP, np.float32)
    for _ in range(rng.integers(1, 4)):
        chirps = np.clip(4 * np.sin(phases * int(rng.integers(8, 35))) + np.float32(rng.uniform(-2, 3)), 0, 1)
        pulses = np.sin(phases * int(rng.integers(100, 260))) ** 2
        chorus += noise(rng, LOOP, rng.uniform(2800, 6500), 90, 90) * chirps * pulses * log_uniform(rng, 0.3, 1)
    return Ambience(normalise_rms(normalise_rms(chorus) + log_uniform(rng, 0.1, 0.7) * town(rng).loop), 1.0, 10)


def _machine(rng: Rng) -> Ambience:
    """A mower, a fan or an aircraft, far enough away to be as loud at every node."""
    phases = np.linspace(0, 2 * np.pi, LOOP, endpoint=False, dtype=np.float32)
    pitch_hz = log_uniform(rng, 30, 220) * (1 + rng.uniform(0, 0.06) * np.sin(phases * int(rng.integers(1, 5))))
    tone = harmonics(pitch_hz, rng.lognormal(0, 0.6, 60) / np.arange(1, 61) ** rng.uniform(0.4, 1.2))
    drone = colour(rng, np.fft.rfft(tone), 200, 3, 1)
    rush = noise(rng, LOOP, log_uniform(rng, 100, 900), 4, 7) * log_uniform(rng, 0.3, 3)
    return Ambience(normalise_rms(drone + rush), rng.uniform(1, 3), 20)


AMBIENCES: dict[str, Callable[[Rng], Ambience]] = {
    "town": town,
    "wind": _wind,
    "rain": _rain,
    "water": _water,
    "crackle": _crackle,
    "birds": _birds,
    "crickets": _crickets,
    "machine": _machine,
}
