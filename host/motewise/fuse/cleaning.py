"""Learns what each sensor can plausibly read, and cleans whole tables with the core's kernel."""

from dataclasses import dataclass

import numpy as np

from motewise.jit import compiled
from motewise_core.readings import LIMIT, MISSING, STATE_WORDS, TRUSTED, WEIGHT_ZERO, clean_readings

_TRAINING_RANGE = 4000  # of LIMIT: a reading 4 times as far from the mean as any in training is impossible
_SAMPLE_ROWS = 20_000
_GAP_SPANS = 2  # a gap this many times the range below it separates outliers
_MIN_F_RATIO = 10  # extremes are informative if they explain this many times what chance would
_RIDGE = 0.003  # of each sensor's variance
_IMPUTATION_ROUNDS, _IMPUTATION_STEP = 6, 0.7
_MAX_UNEXPLAINED_SHARE = 0.25  # the others check a sensor if they leave less than this share of its variance
_TOLERANCE = 3  # times the difference from their estimate that one row in a hundred reaches


@dataclass(frozen=True)
class Cleaner:
    """A reading is encoded as (reading - mean) * gain. `table` is the core kernel's."""

    means: np.ndarray
    gains: np.ndarray
    table: np.ndarray

    def encode(self, readings: np.ndarray) -> np.ndarray:
        encoded = np.empty(readings.shape, np.int16)
        for sensor, column in enumerate(readings.T):
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = (column - self.means[sensor]) * self.gains[sensor]
            encoded[:, sensor] = np.where(np.abs(scaled) <= LIMIT, np.rint(scaled), MISSING)
        return encoded

    def clean(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The networks' int16 (rows, 2 * sensors) inputs, and how many readings of each row were usable."""
        return _clean_rows(self.table.ravel(), self.encode(readings))


@compiled
def _clean_rows(table: np.ndarray, encoded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, count = encoded.shape
    state = np.zeros(STATE_WORDS * count, np.int32)
    features = np.empty((rows, 2 * count), np.int16)
    usable = np.empty(rows, np.int16)
    for row in range(rows):
        usable[row] = clean_readings(table, state, encoded[row], features[row], count)
    return features, usable


def learn_cleaner(readings: np.ndarray, targets: np.ndarray) -> Cleaner:
    """From (rows, sensors) with NaN for missing, and (rows, outputs) targets. Each sensor must have a reading."""
    valid = np.where(_outliers(readings, targets), np.nan, readings)
    means = np.nanmean(valid, axis=0)
    valid -= means
    max_deviation = np.nanmax(np.abs(valid), axis=0)
    gains = _TRAINING_RANGE / np.where(max_deviation > 0, max_deviation, 1)
    valid *= gains

    count = len(means)
    table = np.zeros((count, count + 2), np.int16)
    weights, differences = _estimates(valid[: _SAMPLE_ROWS * 5])
    for sensor, difference in enumerate(differences.T):
        known = np.abs(difference[~np.isnan(difference)])
        predictable = len(known) >= 100 and np.mean(known**2) < _MAX_UNEXPLAINED_SHARE * np.nanvar(valid[:, sensor])
        tolerance = max(_TOLERANCE * np.quantile(known, 0.99), _TRAINING_RANGE / 4) if predictable else TRUSTED
        persistence = np.nansum(difference[1:] * difference[:-1]) / (
            np.nansum(difference[1:] * 0 + difference[:-1] ** 2) + 1
        )
        table[sensor, :2] = min(tolerance, TRUSTED), 4096 * np.clip(persistence, 0, 0.99)
    table[:, 2:] = np.clip(np.rint(weights.T * 4096) + WEIGHT_ZERO, 0, 32767)
    return Cleaner(means, gains, table)


def _outliers(readings: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Readings far outside their sensor's usual range, such as -999, unless they tell about the target.

    Rare true readings, such as of a lamp that is seldom on, are kept if they improve a linear fit.
    """
    low, middle, high = np.nanquantile(readings, [0.15, 0.5, 0.85], axis=0)
    outliers = np.zeros(readings.shape, bool)
    for sensor in np.flatnonzero(high > low):
        column = readings[:, sensor]
        above = _beyond_gap(column, low[sensor], high[sensor])
        outliers[:, sensor] = above | _beyond_gap(-column, -high[sensor], -low[sensor])
    rows = slice(None, None, len(readings) // _SAMPLE_ROWS + 1)
    sample, extreme = readings[rows], outliers[rows]
    design = np.where(extreme | np.isnan(sample), 0, sample - middle) / np.where(high > low, high - low, 1)
    basis = np.linalg.qr(np.column_stack([design, np.ones(len(design))]))[0]
    unexplained = targets[rows] - basis @ (basis.T @ targets[rows])
    for sensor in np.flatnonzero(extreme.any(axis=0)):
        # The test is of being extreme, not of how far: one absurd value must not hide the rest.
        side = np.where(extreme[:, sensor], np.sign(sample[:, sensor] - middle[sensor]), 0)
        orthogonal = side - basis @ (basis.T @ side)
        gain = np.square(orthogonal @ unexplained).sum() / (orthogonal @ orthogonal + 1e-9)
        by_chance = np.square(unexplained).sum() / len(design)
        if gain > _MIN_F_RATIO * by_chance and not _is_sentinel(sample[extreme[:, sensor], sensor]):
            outliers[:, sensor] = False
    return outliers


def _beyond_gap(column: np.ndarray, low: float, high: float) -> np.ndarray:
    """Readings above the first empty stretch that is far wider than all below it. A long tail has none."""
    tail = np.sort(np.append(column[column > high], high))
    gaps = np.flatnonzero(np.diff(tail) > _GAP_SPANS * (tail[:-1] - low))
    return column > (tail[gaps[0]] if len(gaps) else np.inf)


def _is_sentinel(extremes: np.ndarray) -> bool:
    """Whether these are all a logger's mark for no reading."""
    return bool(np.isin(np.abs(extremes), (99, 99.9, 127, 999, 999.9, 9999, 32767, 32768, 65535, 99999)).all())


def _estimates(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """weights[other, sensor] of the linear estimate of each sensor from the others, and each reading minus it."""
    absent = np.isnan(centred)
    filled = np.where(absent, 0, centred)
    rows = np.arange(len(filled))
    for sensor in np.flatnonzero(absent.any(axis=0) & ~absent.all(axis=0)):
        there = ~absent[:, sensor]
        filled[:, sensor] = np.interp(rows, rows[there], centred[there, sensor])
    for _ in range(_IMPUTATION_ROUNDS if absent.any() else 1):
        covariance = filled.T @ filled / len(filled)
        # The ridge keeps the weights small, and lets the kernel's few sweeps settle.
        precision = np.linalg.inv(covariance + np.diag(_RIDGE * np.diag(covariance) + 1))
        weights = np.eye(len(precision)) - precision / np.diag(precision)
        estimates = filled @ weights
        filled[absent] += _IMPUTATION_STEP * (estimates - filled)[absent]
    return weights, centred - estimates
