"""Moves sources off the grid, to the best fit in dB, for many rows at once."""

import math
from dataclasses import dataclass

import numpy as np

from motewise.locate.field import Field

_DB = 10 / np.log(10)
_STEPS = 30


@dataclass
class Fits:
    """The same number of sources fitted to each of several rows."""

    sources: np.ndarray  # (rows, sources, 6): x, y, strength, and the covariance's xx, xy, yy
    errors: np.ndarray  # (rows, sensors), in units of the scatter
    sharpness: np.ndarray  # (rows, 3 sources): the eigenvalues of the readings' information over the prior's
    prior_cost: np.ndarray

    def weigh(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log likelihood, and log evidence by Laplace's rule, as (rows, scales) for the scatter times `scales`."""
        likelihood = -_cost(self.errors[..., None] / scales)
        occam = 0.5 * np.log1p(self.sharpness[..., None] / scales**2).sum(axis=1) + self.prior_cost[:, None]
        return likelihood, likelihood - occam + math.lgamma(self.sources.shape[1] + 1)


def _cost(errors: np.ndarray) -> np.ndarray:
    return 4 * np.log1p(errors**2 / 7).sum(axis=1)


def refine(field: Field, signal_db: np.ndarray, below: np.ndarray, starts: np.ndarray, spread_db: float) -> Fits:
    """Each row's best fit by Levenberg-Marquardt from `starts`, of shape (rows, starts, sources, 3)."""
    rows, tries, sources, _ = starts.shape
    grid, area = field.grid, np.array(field.grid.area)
    best = starts.reshape(-1, sources, 3).astype(np.float64)
    read_db, bound = np.repeat(signal_db, tries, axis=0), np.repeat(below, tries, axis=0)
    scatter_db = np.repeat(field.scatter_db.T[grid.cell_of(starts[..., :2])].mean(axis=(1, 2)), tries, axis=0)
    weight, read_db = np.isfinite(read_db) / scatter_db, np.nan_to_num(read_db)
    # A uniform prior over a length L is as high as a normal one of precision 2π / L².
    pull = np.tile([*(2 * np.pi / (area[2:] - area[:2]) ** 2), spread_db**-2], sources)
    strength_pull = pull * np.tile([0, 0, 1], sources)

    def assess(guess: np.ndarray, at: np.ndarray) -> list[np.ndarray]:
        level_db, along_x, along_y = field.level_and_slopes(guess[..., :2])
        power = np.exp((level_db + guess[..., 2:]) / _DB) + 1e-300
        total = power.sum(axis=1)
        z = (read_db[at] - _DB * np.log(total)) * weight[at]
        z = np.where(bound[at] & (weight[at] > 0), np.minimum(0.8 * (z - 1.5), 0), z)
        share = power * (weight[at] * np.where(bound[at], 0.8 * (z < 0), 1) / total)[:, None]
        slopes = np.stack([share * along_x, share * along_y, share], axis=2).reshape(len(at), 3 * sources, -1)
        trusted, flat = slopes * (8 / (7 + z**2))[:, None], guess.reshape(len(at), -1)
        gradient = trusted @ z[..., None] - (strength_pull * flat)[..., None]
        return [guess, z, trusted @ slopes.transpose(0, 2, 1), gradient, _cost(z) + 0.5 * flat**2 @ strength_pull]

    moving = np.arange(len(best))
    state = assess(best, moving)
    best, z, information, gradient, cost = state
    damping = np.full(len(best), 1e-2)
    for _ in range(_STEPS):
        damped = (information[moving] + np.diag(pull)) * (1 + damping[moving, None, None] * np.eye(3 * sources))
        guess = best[moving] + np.linalg.solve(damped, gradient[moving]).reshape(-1, sources, 3)
        trial = assess(np.clip(guess, (*area[:2], -200), (*area[2:], 200)), moving)
        saved = cost[moving] - trial[-1]
        for kept, new in zip(state, trial, strict=True):
            kept[moving[saved > 0]] = new[saved > 0]
        damping[moving] *= np.where(saved > 0, 0.2, 8)
        moving = moving[np.abs(saved) > 1e-4]
        if not len(moving):
            break
    won = cost.reshape(rows, tries).argmin(axis=1) + tries * np.arange(rows)
    covariance, x = np.linalg.inv(information[won] + np.diag(pull)), 3 * np.arange(sources)
    return Fits(
        np.dstack([best[won], covariance[:, x, x], covariance[:, x, x + 1], covariance[:, x + 1, x + 1]]),
        z[won],
        np.maximum(np.linalg.eigvalsh(information[won] / np.sqrt(np.outer(pull, pull))), 0),
        cost[won] - _cost(z[won]),
    )
