"""Test signals as I2S words, and numpy's levels for them."""

import numpy as np

SLICE = 2048
LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1


def to_words(samples):
    """What a 24-bit microphone sends for samples in ±1, clipping included."""
    return np.clip(np.rint(samples * 2**23), -(2**23), 2**23 - 1).astype(np.int32) << 8


def extreme_slices(rng):
    """Slices that push sums, products and scaling to their limits."""
    n = np.arange(SLICE)
    yield from (np.full(SLICE, word) for word in (0, -1, LOWEST, HIGHEST))
    yield rng.choice([LOWEST, HIGHEST], SLICE)
    yield rng.choice([-256, 0], SLICE)
    yield np.where(n == 256, HIGHEST, LOWEST)
    yield np.where(n == 0, LOWEST, HIGHEST)
    yield np.linspace(LOWEST, HIGHEST, SLICE)
    for k in (2, 64, 65, 128, 223, 256):
        # The two frames of a pair in quadrature put everything into one bin.
        yield np.where(np.cos(2 * np.pi * k * n / 512 + (n >> 9) * np.pi / 2 + 0.01) > 0, HIGHEST, LOWEST)
    for bits in (10, 17, 18, 19, 23, 24, 25, 31):
        yield rng.integers(-(1 << bits), 1 << bits, SLICE)


def reference_db(words, signal):
    """float[slices, bands] in dBFS, by numpy in double precision."""
    frames = (words >> 8).reshape(-1, signal["slice_frames"], 512) / 2**23
    frames = frames - frames.mean(axis=2, keepdims=True)
    hann = np.hanning(513)[:-1]
    power = (np.abs(np.fft.rfft(frames * hann)) ** 2).mean(axis=1) * 4 / (512 * (hann**2).sum())
    return 10 * np.log10(np.add.reduceat(power, signal["band_edges"], axis=1)[:, :-1] + 1e-30)


def sweep_rows(pair_mm, direction, width, slices, closest):
    """The coherence, as a pair's front end stores it, of a point source. `width` and `closest` are in slices."""
    along = direction * (np.arange(slices) - closest) / width
    late_samples = pair_mm / 343_000 * 16000 * along / np.hypot(along, 1)
    coherence = np.exp(-2j * np.pi * np.outer(late_samples, 12 + 5 * np.arange(32)) / 512)
    return np.round(1200 + 1200 * coherence.view(float)).astype(int)
