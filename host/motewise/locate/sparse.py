"""Sparse Bayesian recovery of s from y = Θ s + noise, by variational message passing (Zhai 2024).

The prior has three layers (Pedersen and others 2015): s ~ Normal(0, γ), γ ~ Gamma(ε, η), η ~ Gamma(a, b), and the
noise precision λ ~ Gamma(c, d). The forms differ only in how they get the mean and variances of s.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, get_args

import numpy as np
from scipy import linalg, special

from motewise.errors import MotewiseError

Form = Literal["screened", "exact", "block", "plain"]
MAX_SQUARE_CELLS = 4096  # where an N x N matrix is held
_MAX_PRECISION = 1e12  # of the noise, with |y| = 1; noiseless data would drive it to infinity
_START_SNR = 100.0
_MAX_FLAT = 32  # cells per sensor; past this, from a flat start the noise takes all of y before any cell stands out
_Moments = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Prior:
    """The paper's settings. They apply after y and each column of Θ are scaled to length 1."""

    epsilon: float = 0.0
    a: float = 1.0
    b: float = 1e-6
    c: float = 0.0
    d: float = 0.0


PAPER_PRIOR = Prior()


@dataclass(frozen=True)
class Solution:
    """The posterior of s, cell by cell."""

    mean: np.ndarray
    variance: np.ndarray
    noise_variance: float
    iterations: int

    def support(self, sources: int | None = None) -> np.ndarray:
        """The occupied cells, most certain first: those that chance would not give, or else the best `sources`."""
        power = np.abs(self.mean) ** 2
        snr = np.divide(power, self.variance, out=np.zeros(len(power)), where=self.variance > 0)
        if sources is None:
            sources = int(np.sum(snr > 2 * np.log(len(power)) + 2))
        return np.argsort(-snr, kind="stable")[:sources]


def solve_sparse(
    dictionary: np.ndarray,
    measured: np.ndarray,
    form: Form = "screened",
    *,
    iterations: int = 200,
    tolerance: float = 1e-4,
    block: int = 64,
    prior: Prior = PAPER_PRIOR,
) -> Solution:
    """Solve for s, given Θ as `dictionary` (M x N) and y as `measured` (M). Both may be complex.

    It stops after `iterations`, or once the mean moves by less than `tolerance` of its length.
    """
    kind = np.complex128 if np.iscomplexobj(dictionary) or np.iscomplexobj(measured) else np.float64
    dictionary, measured = np.ascontiguousarray(dictionary, kind), np.ascontiguousarray(measured, kind)
    if dictionary.ndim != 2 or measured.shape != dictionary.shape[:1] or not dictionary.size:
        raise MotewiseError(f"a dictionary of shape {dictionary.shape} does not fit {measured.shape} measurements")
    if form not in get_args(Form) or iterations < 1 or block < 1:
        raise MotewiseError(f"form takes one of {', '.join(get_args(Form))}; iterations and block are at least 1")
    cells = dictionary.shape[1]
    if {"plain": cells, "block": min(block, cells)}.get(form, 0) > MAX_SQUARE_CELLS:
        raise MotewiseError(f"the {form} form inverts at most {MAX_SQUARE_CELLS} cells at once; use the exact form")
    if not measured.any():
        return Solution(np.zeros(cells, kind), np.zeros(cells), 0.0, 0)
    rho = 1.0 if kind is np.complex128 else 0.5
    if form == "screened" and prior == PAPER_PRIOR:
        from motewise.locate.screening import solve_screened

        found = solve_screened(dictionary, measured, rho, _precision_gain(rho), iterations, tolerance)
        if found[0]:
            return Solution(*found[1:])
    lengths, scale = np.linalg.norm(dictionary, axis=0), float(np.linalg.norm(measured))
    if not np.isfinite(lengths.sum() + scale):
        raise MotewiseError("the dictionary or the measurements hold NaN or infinity; leave those rows out")
    lengths[lengths == 0] = 1
    unit = _pass_messages(dictionary / lengths, measured / scale, form, rho, prior, iterations, tolerance, block)
    back = scale / lengths
    return replace(
        unit, mean=unit.mean * back, variance=unit.variance * back**2, noise_variance=unit.noise_variance * scale**2
    )


def variance_moments(power: np.ndarray, rate: np.ndarray, rho: float, epsilon: float) -> _Moments:
    """<γ> and <1/γ> of the generalised inverse Gaussian, given w as `power` and <η> as `rate`."""
    order = epsilon - rho
    z = 2 * np.sqrt(rho * rate * power)
    if order == -0.5:
        ratio = np.ones_like(z)
    elif order == -1:
        ratio = special.k0e(z) / special.k1e(z)
    else:
        ratio = special.kve(order + 1, z) / special.kve(order, z)
    root = np.sqrt(rho * power / rate)
    return root * ratio, (ratio - 2 * order / z) / root  # K(p-1) = K(p+1) - 2p/z K(p)


@cache
def _precision_gain(rho: float) -> float:
    """<1/γ> w once the two upper layers have settled. It does not depend on w while <γ> is far above b."""
    rate = np.ones(1)
    for _ in range(100):
        gamma, precision = variance_moments(np.ones(1), rate, rho, PAPER_PRIOR.epsilon)
        rate = (PAPER_PRIOR.epsilon + PAPER_PRIOR.a) / gamma
    return float(precision[0])


def _pass_messages(
    atoms: np.ndarray,
    y: np.ndarray,
    form: Form,
    rho: float,
    prior: Prior,
    max_iterations: int,
    tolerance: float,
    block: int,
) -> Solution:
    sensors, cells = atoms.shape
    active = np.arange(cells)
    precision, rate = np.ones(cells), np.ones(cells)
    if cells > _MAX_FLAT * sensors:
        correlation = np.abs(y.conj() @ atoms) ** 4
        precision /= correlation / (correlation.max() or 1) + 1e-4
    noise_precision = _START_SNR * sensors
    mean = np.zeros(cells, atoms.dtype)
    gram = atoms.conj().T @ atoms if form == "plain" else None
    parts = [slice(at, at + block) for at in range(0, cells, block)] if form == "block" else []
    blocks = [(part, atoms[:, part].conj().T @ atoms[:, part]) for part in parts]
    for iteration in range(1, max_iterations + 1):
        before = mean
        if gram is not None:
            mean, variance = _invert(gram, atoms.conj().T @ y, precision, noise_precision)
        elif blocks and iteration > 1:
            mean, variance = _by_blocks(atoms, y, blocks, mean, precision, noise_precision)
        else:
            mean, variance = _by_lemma(atoms, y, precision, noise_precision)
        power = np.abs(mean) ** 2 + variance
        # tr(Θ Σ Θᴴ) follows from the diagonal, since λ ΘᴴΘ Σ = I - diag<1/γ> Σ.
        determined = np.maximum(1 - precision * variance, 0)
        squared_error = np.sum(np.abs(y - atoms @ mean) ** 2) + determined.sum() / noise_precision
        noise_precision = min((rho * sensors + prior.c) / (rho * squared_error + prior.d), _MAX_PRECISION)
        gamma, precision = variance_moments(power, rate, rho, prior.epsilon)
        rate = (prior.epsilon + prior.a) / (gamma + prior.b)
        if np.linalg.norm(mean - before) < tolerance * np.linalg.norm(mean) and determined.sum() < 0.9 * sensors:
            break
        if form == "screened" and iteration > 5:  # cells that the data no longer moves are dropped
            keep = determined > 1e-3 * determined.max()
            if not keep.all() and keep.any():
                atoms, active, mean, variance = atoms[:, keep], active[keep], mean[keep], variance[keep]
                precision, rate = precision[keep], rate[keep]
    whole_mean, whole_variance = np.zeros(cells, atoms.dtype), np.zeros(cells)
    whole_mean[active], whole_variance[active] = mean, variance
    return Solution(whole_mean, whole_variance, 1 / noise_precision, iteration)


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """R with Rᴴ R = matrix⁻¹."""
    lower = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
    invert = linalg.lapack.ztrtri if np.iscomplexobj(lower) else linalg.lapack.dtrtri
    return invert(lower, lower=True, overwrite_c=True)[0]


def _column_power(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix.conj(), matrix).real


def _invert(gram: np.ndarray, matched: np.ndarray, precision: np.ndarray, noise_precision: float) -> _Moments:
    system = noise_precision * gram
    system.flat[:: len(gram) + 1] += precision
    root = _inverse_root(system)
    return noise_precision * (root.conj().T @ (root @ matched)), _column_power(root)


def _by_lemma(atoms: np.ndarray, y: np.ndarray, precision: np.ndarray, noise_precision: float) -> _Moments:
    """The same moments from an M x M system: O(M² N) time and O(M N) memory."""
    deviation = precision**-0.5
    scaled = atoms * deviation
    system = scaled @ scaled.conj().T
    system.flat[:: len(y) + 1] += 1 / noise_precision
    root = _inverse_root(system)
    white = root @ scaled
    return deviation * (white.conj().T @ (root @ y)), np.maximum(1 - _column_power(white), 1e-15) / precision


def _by_blocks(
    atoms: np.ndarray,
    y: np.ndarray,
    blocks: list[tuple[slice, np.ndarray]],
    mean: np.ndarray,
    precision: np.ndarray,
    noise_precision: float,
) -> _Moments:
    """Each block in turn, against what the others leave."""
    mean, variance = mean.copy(), np.empty(len(mean))
    residual = y - atoms @ mean
    for part, gram in blocks:
        own = atoms[:, part]
        residual += own @ mean[part]
        mean[part], variance[part] = _invert(gram, own.conj().T @ residual, precision[part], noise_precision)
        residual -= own @ mean[part]
    return mean, variance
