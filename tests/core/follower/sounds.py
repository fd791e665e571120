"""Band levels straight from the inverse-square law, sharing nothing with the training's own simulator."""

import numpy as np

SLICE_S = 0.128
TYRES_DB = np.interp(np.arange(24), [0, 8, 13, 23], [91, 87, 93, 70])  # a car: some rumble, and a peak at 1 kHz
ENGINE_DB = 99 - 1.3 * np.arange(24.0)


def road_power(seconds, passes=(), background_db=72.0):
    """`passes` are (time_s, km/h) or (time_s, km/h, spectrum at 6 m). The microphone is 6 m from the lane."""
    times_s = (np.arange(8 * round(seconds / SLICE_S)) + 0.5) * SLICE_S / 8
    power = np.full((len(times_s) // 8, 24), 10 ** (background_db / 10)) * 10 ** (-0.03 * np.arange(24))
    for time_s, speed_kmh, *spectrum_db in passes:
        nearness = 36 / (36 + (speed_kmh / 3.6 * (times_s - time_s)) ** 2)
        power += np.outer(nearness.reshape(-1, 8).mean(axis=1), 10 ** ((spectrum_db or [TYRES_DB])[0] / 10))
    return power


def levels(power, seed=0):
    """`levels_q4`, with the scatter that 128 ms of noise has."""
    freedom = np.maximum(np.geomspace(1.6, 78, 24), 4)
    scatter = np.random.default_rng(seed).gamma(freedom, size=power.shape) / freedom
    return np.clip(np.rint(160 * np.log10(power * scatter)), 0, 2400).astype(np.int16)


def stretch(start_s, end_s):
    return slice(round(start_s / SLICE_S), round(end_s / SLICE_S))


def add_gusts(power, start_s, end_s):
    windy = stretch(start_s, end_s)
    gusts_db = np.convolve(np.random.default_rng(1).normal(size=len(power)), np.hanning(24) * 5 / 3, "same")
    buffeting_db = np.maximum(102 - 2.5 * np.arange(24), 80 - 0.3 * np.arange(24))
    power[windy] += 10 ** ((buffeting_db + gusts_db[windy, None]) / 10)
