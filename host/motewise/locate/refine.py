"""Moves sources off the grid, to the best fit in dB, for many rows at once."""

import math
from dataclasses import dataclass

import numpy as np

from motewise.locate.field import DB_PER_LOG, Field

_STEPS = 30
_DEGREES_OF_FREEDOM = 7  # of Student's t, as in the sampler
_BOUND_SLOPE, _BOUND_SHIFT = 0.8, 1.5  # (0.8 (z - 1.5))² / 2 is close to -log Φ(z), the cost of an upper bound


@dataclass
class Fits:
    """The same number of sources fitted to each of several rows."""

    sources: np.ndarray  # (rows, sources, 6): x, y, strength, and the covariance's xx, xy, yy
    errors: np.ndarray  # (rows, sensors), in units of the scatter
    information_ratios: np.ndarray  # (rows, 3 sources): the eigenvalues of the readings' information over the prior's
    prior_cost: np.ndarray

    def log_evidence(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log likelihood, and log evidence by Laplace's rule, as (rows, scales) for the scatter times `scales`."""
        likelihood = -_student_t_nll(self.errors[..., None] / scales)
        occam = 0.5 * np.log1p(self.information_ratios[..., None] / scales**2).sum(axis=1) + self.prior_cost[:, None]
        return likelihood, likelihood - occam + math.lgamma(self.sources.shape[1] + 1)


def _student_t_nll(errors: np.ndarray) -> np.ndarray:
    return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(errors**2 / _DEGREES_OF_FREEDOM).sum(axis=1)


def refine(
    field: Field, signal_db: np.ndarray, censored: np.ndarray, starts: np.ndarray, power_sigma_db: float
) -> Fits:
    """Each row's best fit by Levenberg-Marquardt from `starts`, of shape (rows, starts, sources, 3)."""
    rows, tries, sources, _ = starts.shape
    grid, area = field.grid, np.array(field.grid.area)
    best = starts.reshape(-1, sources, 3).astype(np.float64)
    read_db, bound = np.repeat(signal_db, tries, axis=0), np.repeat(censored, tries, axis=0)
    scatter_db = np.repeat(field.scatter_db.T[grid.cell_of(starts[..., :2])].mean(axis=(1, 2)), tries, axis=0)
    weight, read_db = np.isfinite(read_db) / scatter_db, np.nan_to_num(read_db)
    # A uniform prior over a length L is as high as a normal one of precision 2π / L².
    prior_precision = np.tile([*(2 * np.pi / (area[2:] - area[:2]) ** 2), power_sigma_db**-2], sources)
    strength_precision = prior_precision * np.tile([0, 0, 1], sources)

    def evaluate(guess: np.ndarray, at: np.ndarray) -> list[np.ndarray]:
        level_db, along_x, along_y = field.level_and_slopes(guess[..., :2])
        power = np.exp((level_db + guess[..., 2:]) / DB_PER_LOG) + 1e-300
        total = power.sum(axis=1)
        z = (read_db[at] - DB_PER_LOG * np.log(total)) * weight[at]
        z = np.where(bound[at] & (weight[at] > 0), np.minimum(_BOUND_SLOPE * (z - _BOUND_SHIFT), 0), z)
        share = power * (weight[at] * np.where(bound[at], _BOUND_SLOPE * (z < 0), 1) / total)[:, None]
        jacobian = np.stack([share * along_x, share * along_y, share], axis=2).reshape(len(at), 3 * sources, -1)
        weighted, flat = (
            jacobian * ((_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + z**2))[:, None],
            guess.reshape(len(at), -1),
        )
        gradient = weighted @ z[..., None] - (strength_precision * flat)[..., None]
        return [
            guess,
            z,
            weighted @ jacobian.transpose(0, 2, 1),
            gradient,
            _student_t_nll(z) + 0.5 * flat**2 @ strength_precision,
        ]

    moving = np.arange(len(best))
    state = evaluate(best, moving)
    best, z, information, gradient, cost = state
    damping = np.full(len(best), 1e-2)
    for _ in range(_STEPS):
        damped = (information[moving] + np.diag(prior_precision)) * (
            1 + damping[moving, None, None] * np.eye(3 * sources)
        )
        guess = best[moving] + np.linalg.solve(damped, gradient[moving]).reshape(-1, sources, 3)
        trial = evaluate(np.clip(guess, (*area[:2], -200), (*area[2:], 200)), moving)
        saved = cost[moving] - trial[-1]
        for kept, new in zip(state, trial, strict=True):
            kept[moving[saved > 0]] = new[saved > 0]
        damping[moving] *= np.where(saved > 0, 0.2, 8)
        moving = moving[np.abs(saved) > 1e-4]
        if not len(moving):
            break
    winners = cost.reshape(rows, tries).argmin(axis=1) + tries * np.arange(rows)
    covariance, x = np.linalg.inv(information[winners] + np.diag(prior_precision)), 3 * np.arange(sources)
    return Fits(
        np.dstack([best[winners], covariance[:, x, x], covariance[:, x, x + 1], covariance[:, x + 1, x + 1]]),
        z[winners],
        np.maximum(np.linalg.eigvalsh(information[winners] / np.sqrt(np.outer(prior_precision, prior_precision))), 0),
        cost[winners] - _student_t_nll(z[winners]),
    )
