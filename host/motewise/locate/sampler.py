"""The posterior of one row's sources in dB, for each number of sources, and the evidence for each number.

One source is summed exactly over the grid. Several are drawn by Gibbs sampling over a coarser grid: each step
scores every cell for one source, given the others. Errors follow Student's t with 7 degrees of freedom. A source's
strength is fitted for each cell and integrated out by Laplace's rule.

A source is (cell, strength in dB). Scalars typed Any are float32, which numba infers.
Searches and sums are written out, since numba's own import scipy, which adds a third to the command's start.
"""

from typing import Any

import numba
import numpy as np

from motewise.jit import copy_into, vectorised

# level_db[sensors, cells], variance_db2[sensors, cells], prior[cells], centres_m[cells, 2]
Cells = tuple[np.ndarray, ...]
Row = tuple[np.ndarray, np.ndarray, np.ndarray]  # sensor numbers, signal_db, censored

SAMPLES = 192
CHAINS, _BURN, _KEPT = 6, 1, 4
_EACH = SAMPLES // (CHAINS * _KEPT)
_DEGREES_OF_FREEDOM = np.float32(7)
_NO_SOURCE_DB = np.float32(-1e4)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# (0.8 (z - 1.5))² / 2 is close to -log Φ(z), the cost of an upper bound.
_BOUND_SHIFT, _BOUND_SLOPE2 = np.float32(1.5), np.float32(0.64)
_FACTORS, _MAX_FACTOR = 8, np.float32(5e4)  # such a product fits a float32

_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")


@_inline
def _add(own_db: Any, own_db2: Any, rest_db: Any, rest_db2: Any, knee_db: Any) -> tuple[Any, Any, Any]:
    """Add two powers in dB with a cubic in place of the logarithm: the sum, its variance and the first's share."""
    near = max(_ZERO, _ONE - abs(own_db - rest_db) * (_ONE / (np.float32(6) * knee_db)))
    less = _HALF * near * near
    share = _ONE - less if own_db > rest_db else less
    return max(own_db, rest_db) + knee_db * near * near * near, share * own_db2 + (_ONE - share) * rest_db2, share


@_inline
def _error(signal_db: Any, censored: Any, total_db: Any, deviation_db: Any) -> Any:
    error_db = signal_db - total_db
    return min(_ZERO, error_db - _BOUND_SHIFT * deviation_db) if censored else error_db


@_inline
def _student_t_density(signal_db: Any, censored: Any, total_db: Any, variance_db2: Any) -> Any:
    deviation_db = np.sqrt(variance_db2)
    error_db = _error(signal_db, censored, total_db, deviation_db)
    tail = _DEGREES_OF_FREEDOM * variance_db2
    tail /= tail + error_db * error_db * (_BOUND_SLOPE2 if censored else _ONE)
    return (tail * tail) * (tail * tail) / (_ONE if censored else deviation_db)


@_inline
def _level(level_db: Any, variance_db2: Any, rest: tuple[Any, Any, Any], is_alone: bool) -> tuple[Any, Any, Any]:
    return (level_db, variance_db2, _ONE) if is_alone else _add(level_db, variance_db2, rest[0], rest[1], rest[2])


@_inline
def _add_slopes(
    level: np.ndarray, variance: np.ndarray, signal: Any, rest: Any, work: np.ndarray, is_alone: bool, bound: bool
) -> None:
    """One sensor's part in a reweighted least-squares step of each cell's strength."""
    strength, precision, slope = work[0], work[1], work[2]
    for cell in range(len(level)):
        total, total_db2, share = _level(level[cell] + strength[cell], variance[cell], rest, is_alone)
        error = _error(signal, bound, total, np.sqrt(total_db2))
        gain = (_BOUND_SLOPE2 if error < _ZERO else _ZERO) if bound else _ONE
        weight = gain * share * (_DEGREES_OF_FREEDOM + _ONE) / (_DEGREES_OF_FREEDOM * total_db2 + gain * error * error)
        slope[cell] += weight * error
        precision[cell] += weight * share


@_inline
def _multiply_in(
    level: np.ndarray, variance: np.ndarray, signal: Any, rest: Any, work: np.ndarray, is_alone: bool, bound: bool
) -> None:
    """Student's density is variance^3.5 / tail^4. Products of each spare a root and two divisions for each sensor."""
    strength, variances, tails = work[0], work[2], work[3]
    for cell in range(len(level)):
        total, total_db2, _ = _level(level[cell] + strength[cell], variance[cell], rest, is_alone)
        error = _error(signal, bound, total, np.sqrt(total_db2))
        excess = error * error * (_ONE / _DEGREES_OF_FREEDOM)
        if bound:
            tails[cell] *= min(_ONE + _BOUND_SLOPE2 * excess / total_db2, _MAX_FACTOR)
        else:
            tails[cell] *= min(total_db2 + excess, _MAX_FACTOR)
            variances[cell] *= min(total_db2, _MAX_FACTOR)


@vectorised
def _cell_posterior(
    cells: Cells, row: Row, rest: np.ndarray, power_sigma_db: Any, knee_db: Any, weight: np.ndarray, work: np.ndarray
) -> float:
    """Fill `weight` with each cell's running total, given the `rest`, and return the logarithm of their sum.

    `work` gets each cell's strength and that strength's precision. Each call of an inlined loop has constant flags,
    so that it is compiled without branches.
    """
    level_db, variance_db2, prior, _ = cells
    sensors, signal_db, censored = row
    count = len(prior)
    strength, precision, slope, variances, tails = work[0], work[1], work[2], work[2], work[3]
    prior_precision = _ONE / (power_sigma_db * power_sigma_db)
    wide_prior, is_alone = power_sigma_db > 5, rest[0, 0] == _NO_SOURCE_DB
    strength[:count] = 3 * power_sigma_db if wide_prior else 0
    for at in range(len(sensors) if wide_prior else 0):  # start as strong as no sensor contradicts
        level, signal = level_db[sensors[at]], signal_db[at]
        for cell in range(count):
            strength[cell] = min(strength[cell], signal - level[cell])
    for _ in range(3 if wide_prior else 1):
        for cell in range(count):
            precision[cell], slope[cell] = prior_precision, -prior_precision * strength[cell]
        for at in range(len(sensors)):
            level, variance, others = (
                level_db[sensors[at]],
                variance_db2[sensors[at]],
                (rest[0, at], rest[1, at], knee_db),
            )
            if censored[at]:
                _add_slopes(level, variance, signal_db[at], others, work, False, True)
            elif is_alone:
                _add_slopes(level, variance, signal_db[at], others, work, True, False)
            else:
                _add_slopes(level, variance, signal_db[at], others, work, False, False)
        for cell in range(count):
            strength[cell] += slope[cell] / precision[cell]
    for cell in range(count):
        tail = _DEGREES_OF_FREEDOM / (_DEGREES_OF_FREEDOM + prior_precision * strength[cell] * strength[cell])
        weight[cell] = prior[cell] * (tail * tail) * (tail * tail) * np.sqrt(prior_precision / precision[cell])
    log_scale, mass = 0.0, 1.0
    for first in range(0, len(sensors), _FACTORS):
        variances[:count], tails[:count] = 1, 1
        for at in range(first, min(first + _FACTORS, len(sensors))):
            level, variance, others = (
                level_db[sensors[at]],
                variance_db2[sensors[at]],
                (rest[0, at], rest[1, at], knee_db),
            )
            if censored[at]:
                _multiply_in(level, variance, signal_db[at], others, work, False, True)
            elif is_alone:
                _multiply_in(level, variance, signal_db[at], others, work, True, False)
            else:
                _multiply_in(level, variance, signal_db[at], others, work, False, False)
        log_scale += np.log(mass)
        scale, mass = 1 / mass, 1e-300
        for cell in range(count):
            ratio = np.float64(variances[cell]) / tails[cell]
            density = (ratio * ratio) * (ratio * ratio) * (_ONE / np.sqrt(variances[cell]))
            weight[cell] = max(weight[cell] * scale, 1e-100) * density
            mass += weight[cell]
    running = 0.0
    for cell in range(count):
        running += weight[cell]
        weight[cell] = running
    return log_scale + np.log(mass)


@vectorised
def _sum_others(cells: Cells, row: Row, sources: np.ndarray, skip: int, knee_db: Any, rest: np.ndarray) -> float:
    """Sum all `sources` but one into `rest`, and return their log-likelihood on their own."""
    sensors, signal_db, censored = row
    log_likelihood = 0.0
    for at, sensor in enumerate(sensors):
        total, total_db2 = _NO_SOURCE_DB, _ONE
        for source in range(len(sources)):
            if source != skip:
                cell = int(sources[source, 0])
                own_db = cells[0][sensor, cell] + sources[source, 1]
                total, total_db2, _ = _add(own_db, cells[1][sensor, cell], total, total_db2, knee_db)
        rest[0, at], rest[1, at] = total, total_db2
        log_likelihood += np.log(_student_t_density(signal_db[at], censored[at], total, total_db2) + 1e-300)
    return log_likelihood


@vectorised
def _draw(weight: np.ndarray, count: int, work: np.ndarray, quantile: float, source: np.ndarray) -> None:
    cell, last = 0, count - 1
    while cell < last:
        middle = (cell + last) >> 1
        cell, last = (middle + 1, last) if weight[middle] < quantile * weight[count - 1] else (cell, middle)
    source[0], source[1] = cell, work[0, cell] + np.random.standard_normal() / np.sqrt(work[1, cell])


@vectorised
def _add_source(
    cells: Cells,
    row: Row,
    power_sigma_db: Any,
    knee_db: Any,
    fewer: np.ndarray,
    chains: int,
    weight: np.ndarray,
    work: np.ndarray,
) -> tuple[np.ndarray, float]:
    """From samples of K - 1 sources, samples of K, and the log of their evidence ratio by bridge sampling."""
    count, sources = len(cells[2]), fewer.shape[1] + 1
    rest = np.empty((2, len(row[0])), np.float32)
    drawn = np.empty((chains, _KEPT * _EACH, sources, 2), np.float32)
    up, down, fit = np.empty(chains), np.zeros(chains), np.full(chains, -1e300)
    state = np.zeros((sources, 2), np.float32)
    for chain in range(chains):
        copy_into(state[:-1].reshape(-1), fewer[(2 * chain + 1) * len(fewer) // (2 * chains)].reshape(-1))
        for step in range(-1 - _BURN, _KEPT):
            moved = (step + _BURN) % sources
            without = _sum_others(cells, row, state, moved, knee_db, rest)
            joint = _cell_posterior(cells, row, rest, power_sigma_db, knee_db, weight, work)
            gain = min(max(joint - without, -600.0), 600.0)
            if step == -1 - _BURN:
                up[chain] = np.exp(gain / 2)
            elif step >= 0:
                down[chain] += np.exp(-gain / 2) / _KEPT
                fit[chain] = max(fit[chain], joint)
                for each in range(_EACH):
                    sample = drawn[chain, step * _EACH + each]
                    copy_into(sample.reshape(-1), state.reshape(-1))
                    _draw(weight, count, work, (each + np.random.random()) / _EACH, sample[moved])
            _draw(weight, count, work, np.random.random(), state[moved])
    best, up_total, down_total = 0, 0.0, 0.0
    for chain in range(chains):
        best = chain if fit[chain] > fit[best] else best
    for chain in range(chains):
        if fit[chain] < fit[best] - 4:  # stuck in a poor mode
            copy_into(drawn[chain].reshape(-1), drawn[best].reshape(-1))
            down[chain] = down[best]
        up_total, down_total = up_total + up[chain], down_total + down[chain]
    return drawn.reshape(-1, sources, 2), np.log(up_total / down_total)


@vectorised
def _place(cells: Cells, drawn: np.ndarray, samples: np.ndarray) -> None:
    for sample in range(len(drawn)):
        for source in range(drawn.shape[1]):
            cell = int(drawn[sample, source, 0])
            samples[sample, source, 0], samples[sample, source, 1] = cells[3][cell, 0], cells[3][cell, 1]
            samples[sample, source, 2] = drawn[sample, source, 1]


@vectorised
def sample_row(
    fine: Cells,
    coarse: Cells,
    coarse_of: np.ndarray,
    row: Row,
    power_sigma_db: Any,
    knee_db: Any,
    min_sources: int,
    max_sources: int,
    chains: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Samples (x, y, strength) for 1, 2, ... sources side by side on the second axis, and each count's log evidence.

    Counting stops, at `min_sources` or later, once another source no longer helps. With fewer than CHAINS,
    only the first samples of several sources are filled.
    """
    np.random.seed(0)
    weight, work = np.empty(len(fine[2])), np.empty((4, len(fine[2])), np.float32)
    samples = np.zeros((SAMPLES, max_sources * (max_sources + 1) // 2, 3), np.float32)
    evidence = np.zeros(max_sources)
    rest = np.empty((2, len(row[0])), np.float32)
    rest[0], rest[1] = _NO_SOURCE_DB, _ONE
    _cell_posterior(fine, row, rest, power_sigma_db, knee_db, weight, work)
    drawn = np.empty((SAMPLES, 1, 2), np.float32)
    for sample in range(SAMPLES):
        _draw(weight, len(weight), work, (sample + np.random.random()) / SAMPLES, drawn[sample, 0])
    _place(fine, drawn, samples)
    for sample in range(SAMPLES):
        drawn[sample, 0, 0] = coarse_of[int(drawn[sample, 0, 0])]
    count, gain = 1, 9.0  # any gain over 1 nat, so that a second source is tried
    while count < max_sources and (count < min_sources or gain > 1):
        drawn, gain = _add_source(coarse, row, power_sigma_db, knee_db, drawn, chains, weight, work)
        evidence[count] = evidence[count - 1] + gain
        _place(coarse, drawn, samples[:, count * (count + 1) // 2 :])
        count += 1
    return samples[:, : count * (count + 1) // 2].copy(), evidence[:count]
