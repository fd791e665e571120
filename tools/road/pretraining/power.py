"""Band powers, and their levels."""

import numpy as np

from motewise_core.features.bands import MAX_LEVEL_Q4

NEPERS_PER_DB = float(np.log(10) / 10)


def to_power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(NEPERS_PER_DB * decibels.astype(np.float32, copy=False))


def to_decibels(power: np.ndarray) -> np.ndarray:
    return np.log(power) / NEPERS_PER_DB


def to_levels(power: np.ndarray) -> np.ndarray:
    """`levels_q4` for powers on the scale of `to_power(levels_q4 / 16)`."""
    return np.minimum(16 * to_decibels(np.maximum(power, 1)) + 0.5, MAX_LEVEL_Q4).astype(np.int16)
