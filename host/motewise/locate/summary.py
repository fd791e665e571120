"""From samples of a row's sources to one position each, with help from the rows before and after."""

import numpy as np

from motewise.jit import copy_into, vectorised

_JUMP_PROBABILITY = 0.05  # that a row is independent of the one before
_UNSMOOTHED_SHARE = 0.3  # neighbouring rows share their errors, so this much of a row's own spread stays


@vectorised
def transition_ratios(earlier: np.ndarray, later: np.ndarray, step_m: float, area_m2: float) -> np.ndarray:
    """How much likelier than chance each later sample is after each earlier one. Steps have heavy tails."""
    count, sources, _ = later.shape
    x_m, y_m = np.ascontiguousarray(later[:, :, 0].T), np.ascontiguousarray(later[:, :, 1].T)
    links = np.full((count, count), 1 - _JUMP_PROBABILITY)
    near = np.empty(count)
    peak, falloff = area_m2 / (2 * np.pi * step_m**2 * sources), 1 / (4 * step_m**2)
    for first in range(count):
        for source in range(sources):
            near[:] = 0
            x, y = earlier[first, source, 0], earlier[first, source, 1]
            for other in range(sources):
                for second in range(count):
                    tail = 1 / (1 + falloff * ((x_m[other, second] - x) ** 2 + (y_m[other, second] - y) ** 2))
                    near[second] += peak * tail * tail * tail
            for second in range(count):
                links[first, second] *= near[second]
    return links + _JUMP_PROBABILITY


def smooth_weights(samples: list[np.ndarray], steps_m: np.ndarray, area_m2: float) -> list[np.ndarray]:
    """Weights for each row's samples, by the forward-backward rule. `steps_m` is NaN between unrelated rows."""

    def joined(row: int) -> np.ndarray | None:
        if np.isnan(steps_m[row]) or samples[row].shape != samples[row + 1].shape:
            return None
        return transition_ratios(samples[row], samples[row + 1], steps_m[row], area_m2)

    weights = [np.full(len(each), 1 / len(each)) for each in samples]
    for row in range(len(samples) - 1):
        if (links := joined(row)) is not None:
            onward = weights[row] @ links
            weights[row + 1] = onward / onward.sum()
    back = np.ones(len(samples[-1]))
    for row in reversed(range(len(samples) - 1)):
        links = joined(row)
        back = np.ones(len(samples[row])) if links is None else links @ (back / back.sum())
        weights[row] *= back / (weights[row] @ back)
    return weights


@vectorised
def _squared_distance(one: np.ndarray, at: int, other: np.ndarray, other_at: int) -> float:
    return (one[at, 0] - other[other_at, 0]) ** 2 + (one[at, 1] - other[other_at, 1]) ** 2


@vectorised
def _align(samples: np.ndarray, centres: np.ndarray) -> None:
    """Undo label switching: order each sample's sources to match the centres."""
    for sample in samples:
        for one in range(len(centres)):
            for other in range(one + 1, len(centres)):
                kept = np.sqrt(_squared_distance(sample, one, centres, one)) + np.sqrt(
                    _squared_distance(sample, other, centres, other)
                )
                if (
                    np.sqrt(_squared_distance(sample, one, centres, other))
                    + np.sqrt(_squared_distance(sample, other, centres, one))
                    < kept
                ):
                    for axis in range(3):
                        sample[one, axis], sample[other, axis] = sample[other, axis], sample[one, axis]


@vectorised
def summarise(drawn: np.ndarray, weights: np.ndarray, cell_m: float) -> np.ndarray:
    """A line (x, y, strength, xx, xy, yy) per source: a robust centre, and the second moments about it.

    A mean would fall between two likely places. This centre settles on the likelier.
    """
    samples = drawn.astype(np.float64)
    count, sources, _ = samples.shape
    best, min_cost = 0, np.inf
    for candidate in range(0, count, 6):
        cost = 0.0
        for sample in range(0, count, 2):
            for source in range(sources):
                nearest = np.inf
                for other in range(sources):
                    nearest = min(nearest, _squared_distance(samples[sample], source, samples[candidate], other))
                cost += weights[sample] * np.sqrt(np.sqrt(nearest))
        if cost < min_cost:
            best, min_cost = candidate, cost
    centres = samples[best].copy()
    result = np.zeros((sources, 6))
    for _ in range(8):
        _align(samples, centres)
        for source in range(sources):
            scale_m2 = 0.0
            for sample in range(count):
                scale_m2 += weights[sample] * np.log(
                    _squared_distance(samples[sample], source, centres, source) + cell_m**2
                )
            scale_m2 = np.exp(scale_m2)
            total, mass = np.zeros(3), 0.0
            for sample in range(count):
                robust_weight = weights[sample] / (
                    scale_m2 + _squared_distance(samples[sample], source, centres, source)
                )
                mass += robust_weight
                for axis in range(3):
                    total[axis] += robust_weight * samples[sample, source, axis]
            copy_into(centres[source], total / mass)
    for source in range(sources):
        copy_into(result[source, :3], centres[source])
    result[:, 3] = result[:, 5] = cell_m**2 / 12
    for sample in range(count):
        weight = (1 - _UNSMOOTHED_SHARE) * weights[sample] + _UNSMOOTHED_SHARE / count
        for source in range(sources):
            x, y = samples[sample, source, 0] - centres[source, 0], samples[sample, source, 1] - centres[source, 1]
            result[source, 3] += weight * x * x
            result[source, 4] += weight * x * y
            result[source, 5] += weight * y * y
    return result
