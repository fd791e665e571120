"""The posterior of one row's sources in dB, for each number of sources, and the evidence for each number.

One source is summed exactly over the grid. Several are drawn by Gibbs sampling over a coarser grid: each step
weighs every cell for one source, given the others. Errors follow Student's t with 7 degrees of freedom. A source's
strength is fitted for each cell and integrated out by Laplace's rule.

A set of cells is (level_db[sensors, cells], variance_db2[sensors, cells], prior[cells], centres_m[cells, 2]).
A row is (sensor numbers, signal_db, below), and a source is (cell, strength in dB).
"""

from typing import Any

import numba
import numpy as np

from motewise.jit import copy_into

SAMPLES = 192
_CHAINS, _BURN, _KEPT = 6, 1, 4
_EACH = SAMPLES // (_CHAINS * _KEPT)
_FREEDOM = np.float32(7)
_NOTHING_DB = np.float32(-1e4)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# (0.8 (z - 1.5))² / 2 is close to -log Φ(z), the cost of an upper bound.
_BOUND_SHIFT, _BOUND_SLOPE2 = np.float32(1.5), np.float32(0.64)

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")


@_inline
def _add(own_db: Any, own_db2: Any, rest_db: Any, rest_db2: Any, knee_db: Any) -> tuple[Any, Any, Any]:
    """Add two powers in dB with a cubic in place of the logarithm: the sum, its variance and the first's share."""
    near = max(_ZERO, _ONE - abs(own_db - rest_db) * (_ONE / (np.float32(6) * knee_db)))
    less = _HALF * near * near
    share = _ONE - less if own_db > rest_db else less
    return max(own_db, rest_db) + knee_db * near * near * near, share * own_db2 + (_ONE - share) * rest_db2, share


@_inline
def _error(signal_db: Any, below: Any, total_db: Any, deviation_db: Any) -> Any:
    error_db = signal_db - total_db
    return min(_ZERO, error_db - _BOUND_SHIFT * deviation_db) if below else error_db


@_inline
def _chance(signal_db: Any, below: Any, total_db: Any, variance_db2: Any) -> Any:
    deviation_db = np.sqrt(variance_db2)
    error_db = _error(signal_db, below, total_db, deviation_db)
    tail = _FREEDOM * variance_db2
    tail /= tail + error_db * error_db * (_BOUND_SLOPE2 if below else _ONE)
    return (tail * tail) * (tail * tail) / (_ONE if below else deviation_db)


@_kernel
def _weigh(cells: Any, row: Any, rest: Any, spread_db: Any, knee_db: Any, weight: Any, work: Any) -> float:
    """Fill `weight` with each cell's running total, given the `rest`, and return the logarithm of their sum.

    `work` gets each cell's strength and that strength's precision.
    """
    level_db, variance_db2, prior, _ = cells
    sensors, signal_db, below = row
    count = len(prior)
    strength, precision, slope = work[0], work[1], work[2]
    pull = _ONE / (spread_db * spread_db)
    loose = spread_db > 5
    strength[:count] = 3 * spread_db if loose else 0
    for at in range(len(sensors) if loose else 0):  # start as strong as no sensor contradicts
        level, signal = level_db[sensors[at]], signal_db[at]
        for cell in range(count):
            strength[cell] = min(strength[cell], signal - level[cell])
    for _ in range(3 if loose else 1):
        for cell in range(count):
            precision[cell], slope[cell] = pull, -pull * strength[cell]
        for at in range(len(sensors)):
            level, variance = level_db[sensors[at]], variance_db2[sensors[at]]
            signal, bound, rest_db, rest_db2 = signal_db[at], below[at], rest[0, at], rest[1, at]
            for cell in range(count):
                total, spread, share = _add(level[cell] + strength[cell], variance[cell], rest_db, rest_db2, knee_db)
                error = _error(signal, bound, total, np.sqrt(spread))
                gain = (_BOUND_SLOPE2 if error < _ZERO else _ZERO) if bound else _ONE
                trust = gain * share * (_FREEDOM + _ONE) / (_FREEDOM * spread + gain * error * error)
                slope[cell] += trust * error
                precision[cell] += trust * share
        for cell in range(count):
            strength[cell] += slope[cell] / precision[cell]
    for cell in range(count):
        tail = _FREEDOM / (_FREEDOM + pull * strength[cell] * strength[cell])
        weight[cell] = prior[cell] * (tail * tail) * (tail * tail) * np.sqrt(pull / precision[cell])
    log_scale = 0.0
    for at in range(len(sensors)):
        level, variance = level_db[sensors[at]], variance_db2[sensors[at]]
        signal, bound, rest_db, rest_db2 = signal_db[at], below[at], rest[0, at], rest[1, at]
        for cell in range(count):
            total, spread, _ = _add(level[cell] + strength[cell], variance[cell], rest_db, rest_db2, knee_db)
            weight[cell] *= _chance(signal, bound, total, spread)
        if at % 8 == 7:  # products spare a logarithm per cell, but must be kept in range
            mass = weight[:count].sum() + 1e-300
            log_scale += np.log(mass)
            for cell in range(count):
                weight[cell] = max(weight[cell] / mass, 1e-100)
    for cell in range(1, count):
        weight[cell] += weight[cell - 1]
    return log_scale + np.log(weight[count - 1] + 1e-300)


@_kernel
def _gather(cells: Any, row: Any, sources: Any, skip: int, knee_db: Any, rest: Any) -> float:
    """Sum all `sources` but one into `rest`, and return their log-likelihood on their own."""
    sensors, signal_db, below = row
    log_chance = 0.0
    for at, sensor in enumerate(sensors):
        total, spread = _NOTHING_DB, _ONE
        for source in range(len(sources)):
            if source != skip:
                cell = int(sources[source, 0])
                own_db = cells[0][sensor, cell] + sources[source, 1]
                total, spread, _ = _add(own_db, cells[1][sensor, cell], total, spread, knee_db)
        rest[0, at], rest[1, at] = total, spread
        log_chance += np.log(_chance(signal_db[at], below[at], total, spread) + 1e-300)
    return log_chance


@_kernel
def _draw(weight: Any, count: int, work: Any, quantile: float, source: Any) -> None:
    cell = min(np.searchsorted(weight[:count], quantile * weight[count - 1]), count - 1)
    source[0], source[1] = cell, work[0, cell] + np.random.standard_normal() / np.sqrt(work[1, cell])


@_kernel
def _add_source(cells: Any, row: Any, spread_db: Any, knee_db: Any, fewer: Any, weight: Any, work: Any) -> Any:
    """From samples of K - 1 sources, samples of K, and the log of their evidence ratio by bridge sampling."""
    count, sources = len(cells[2]), fewer.shape[1] + 1
    rest = np.empty((2, len(row[0])), np.float32)
    drawn = np.empty((_CHAINS, _KEPT * _EACH, sources, 2), np.float32)
    up, down, fit = np.empty(_CHAINS), np.zeros(_CHAINS), np.full(_CHAINS, -1e300)
    state = np.zeros((sources, 2), np.float32)
    for chain in range(_CHAINS):
        copy_into(state[:-1].reshape(-1), fewer[(2 * chain + 1) * SAMPLES // (2 * _CHAINS)].reshape(-1))
        for step in range(-1 - _BURN, _KEPT):
            moved = (step + _BURN) % sources
            without = _gather(cells, row, state, moved, knee_db, rest)
            joint = _weigh(cells, row, rest, spread_db, knee_db, weight, work)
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
    best = fit.argmax()
    for chain in range(_CHAINS):
        if fit[chain] < fit[best] - 4:  # stuck in a poor mode
            copy_into(drawn[chain].reshape(-1), drawn[best].reshape(-1))
            down[chain] = down[best]
    return drawn.reshape(SAMPLES, sources, 2), np.log(up.sum() / down.sum())


@_kernel
def _place(cells: Any, drawn: Any, samples: Any) -> None:
    for sample in range(SAMPLES):
        for source in range(drawn.shape[1]):
            cell = int(drawn[sample, source, 0])
            samples[sample, source, 0], samples[sample, source, 1] = cells[3][cell, 0], cells[3][cell, 1]
            samples[sample, source, 2] = drawn[sample, source, 1]


@_kernel
def sample_row(
    fine: Any, coarse: Any, coarse_of: Any, row: Any, spread_db: Any, knee_db: Any, fewest: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Samples (x, y, strength) for 1, 2, ... sources side by side on the second axis, and each count's log evidence.

    Counting stops, at `fewest` or later, once another source no longer helps.
    """
    np.random.seed(0)
    weight, work = np.empty(len(fine[2])), np.empty((3, len(fine[2])), np.float32)
    samples = np.empty((SAMPLES, most * (most + 1) // 2, 3), np.float32)
    evidence = np.zeros(most)
    rest = np.empty((2, len(row[0])), np.float32)
    rest[0], rest[1] = _NOTHING_DB, _ONE
    _weigh(fine, row, rest, spread_db, knee_db, weight, work)
    drawn = np.empty((SAMPLES, 1, 2), np.float32)
    for sample in range(SAMPLES):
        _draw(weight, len(weight), work, (sample + np.random.random()) / SAMPLES, drawn[sample, 0])
    _place(fine, drawn, samples)
    for sample in range(SAMPLES):
        drawn[sample, 0, 0] = coarse_of[int(drawn[sample, 0, 0])]
    count, gain = 1, 9.0
    while count < most and (count < fewest or gain > 1):
        drawn, gain = _add_source(coarse, row, spread_db, knee_db, drawn, weight, work)
        evidence[count] = evidence[count - 1] + gain
        _place(coarse, drawn, samples[:, count * (count + 1) // 2 :])
        count += 1
    return samples[:, : count * (count + 1) // 2].copy(), evidence[:count]
