"""A fast path to the sparse solution: pick cells by orthogonal least squares, then pass messages on those alone."""

import numba
import numpy as np

_LOOK_AHEAD = 2  # picks past the best set, before it is accepted
_CLEAR_SHARE = 0.25  # a set that leaves more of y's energy than this may be missing sources
_EXACT_SHARE = 1e-24


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _pick(dictionary: np.ndarray, y: np.ndarray, rho: float) -> tuple[np.ndarray, bool]:
    """The first picks with the best extended BIC, and whether they plainly explain y."""
    sensors, cells = dictionary.shape
    unexplained = np.zeros(cells)  # each column's squared length outside the picked ones
    for row in dictionary:
        for cell in range(cells):
            unexplained[cell] += row[cell].real ** 2 + row[cell].imag ** 2
    min_norm = 1e-10 * unexplained
    matched = np.conj(y) @ dictionary
    max_picks = min(sensors // 2, cells)
    basis = np.zeros((max_picks, sensors), dictionary.dtype)
    picks = np.zeros(max_picks, np.int64)
    residual = y.copy()
    energy = np.vdot(y, y).real
    best_cost, best_count, best_share = 0.0, 0, 1.0
    penalty = np.log(cells) + rho * np.log(sensors) + 1
    cost, steep_count = 0.0, -_LOOK_AHEAD  # only the right set ends in a steep fall of the cost
    gain = np.empty(cells)
    for count in range(max_picks if np.isfinite(unexplained.sum() + energy) else 0):
        for cell in range(cells):
            power = matched[cell].real ** 2 + matched[cell].imag ** 2
            gain[cell] = power / unexplained[cell] if unexplained[cell] > min_norm[cell] else 0.0
        picks[count] = gain.argmax()
        if gain[picks[count]] == 0:
            break
        axis = dictionary[:, picks[count]].copy()
        for earlier in range(count):
            axis -= np.vdot(basis[earlier], axis) * basis[earlier]
        axis /= np.sqrt(np.vdot(axis, axis).real)
        basis[count] = axis
        along = np.vdot(axis, residual)
        residual -= along * axis
        share = max(np.vdot(residual, residual).real / energy, _EXACT_SHARE)
        earlier_cost, cost = cost, rho * sensors * np.log(share) + (count + 1) * penalty
        if cost < earlier_cost - penalty:
            steep_count = count + 1
        if cost < best_cost:
            best_cost, best_count, best_share = cost, count + 1, share
        clear = best_share < _CLEAR_SHARE and best_count <= steep_count + 1
        if share == _EXACT_SHARE or (clear and count + 1 >= best_count + _LOOK_AHEAD):
            return picks[:best_count], True
        overlap = np.conj(axis) @ dictionary
        for cell in range(cells):
            matched[cell] -= np.conj(along) * overlap[cell]
            unexplained[cell] -= overlap[cell].real ** 2 + overlap[cell].imag ** 2
    return picks[:0], False


@numba.njit(cache=True, nogil=True, error_model="numpy")
def solve_screened(
    dictionary: np.ndarray, y: np.ndarray, rho: float, precision_gain: float, max_iterations: int, tolerance: float
) -> tuple[bool, np.ndarray, np.ndarray, float, int]:
    """Whether the picks were clear, and then the fields of a Solution. <1/γ> is `precision_gain` / w."""
    sensors, cells = dictionary.shape
    whole_mean, whole_variance = np.zeros(cells, dictionary.dtype), np.zeros(cells)
    picks, clear = _pick(dictionary, y, rho)
    if not clear:
        return False, whole_mean, whole_variance, 0.0, 0
    atoms = np.ascontiguousarray(dictionary[:, picks])
    adjoint = np.ascontiguousarray(np.conj(atoms.T))
    gram, matched = adjoint @ atoms, adjoint @ y
    precision, mean = np.zeros(len(picks)), np.zeros_like(matched)
    noise, iteration, moved = 0.0, 0, np.inf
    while iteration < max_iterations and moved > tolerance**2 * np.vdot(mean, mean).real:
        system = gram.copy()
        for at in range(len(picks)):
            system[at, at] += noise * precision[at]
        inverse = np.linalg.inv(system)
        step = inverse @ matched - mean
        mean += step
        moved = np.vdot(step, step).real
        residual = y - atoms @ mean
        noise = max(np.vdot(residual, residual).real, _EXACT_SHARE * np.vdot(y, y).real) / (sensors - len(picks))
        for at, cell in enumerate(picks):
            whole_mean[cell], whole_variance[cell] = mean[at], noise * inverse[at, at].real
            precision[at] = precision_gain / (abs(mean[at]) ** 2 + whole_variance[cell])
        iteration += 1
    return True, whole_mean, whole_variance, noise, iteration
