"""Other sparse solvers, for real data. Each is told what it needs: the noise's variance or the number of sources."""

import numpy as np
import spgl1
from scipy import linalg, special
from sklearn.linear_model import ARDRegression, orthogonal_mp


def basis_pursuit(dictionary: np.ndarray, y: np.ndarray, noise_variance: float, iterations: int = 1000) -> np.ndarray:
    return spgl1.spg_bpdn(dictionary, y, np.sqrt(len(y) * noise_variance), iter_lim=iterations)[0]


def matching_pursuit(dictionary: np.ndarray, y: np.ndarray, **stop: float) -> np.ndarray:
    """`stop` is scikit-learn's `n_nonzero_coefs` or `tol`. It wants columns of length 1."""
    lengths = np.sqrt(np.einsum("ij,ij->j", dictionary, dictionary))
    return orthogonal_mp(dictionary / lengths, y, **stop) / lengths


def relevance_determination(dictionary: np.ndarray, y: np.ndarray) -> np.ndarray:
    """scikit-learn's sparse Bayesian learning, which takes MacKay's steps in place of EM's."""
    return ARDRegression(fit_intercept=False).fit(dictionary, y).coef_


def em_learning(dictionary: np.ndarray, y: np.ndarray, noise_variance: float, iterations: int = 200) -> np.ndarray:
    """Sparse Bayesian learning by EM (Wipf and Rao 2004), with the inversion lemma and pruning."""
    alive = np.arange(dictionary.shape[1])
    spread = np.full(len(alive), y @ y / len(alive))
    estimate = np.zeros(len(alive))
    for _ in range(iterations):
        atoms = dictionary[:, alive]
        lower = np.linalg.cholesky((atoms * spread) @ atoms.T + noise_variance * np.eye(len(y)))
        root = linalg.lapack.dtrtri(lower, lower=True)[0]
        white = root @ atoms
        before, estimate = estimate, np.zeros(len(estimate))
        estimate[alive] = spread * (white.T @ (root @ y))
        spread = estimate[alive] ** 2 + spread - spread**2 * np.einsum("ij,ij->j", white, white)
        if np.linalg.norm(estimate - before) < 1e-4 * np.linalg.norm(estimate):
            break
        alive, spread = alive[spread > 1e-5 * spread.max()], spread[spread > 1e-5 * spread.max()]
    return estimate


def gamp(
    dictionary: np.ndarray, y: np.ndarray, noise_variance: float, sources: int, iterations: int = 200
) -> np.ndarray:
    """Sum-product GAMP (Rangan 2011) with a Bernoulli-Gaussian prior of the true density and power, lightly damped."""
    cells, squares, keep = dictionary.shape[1], dictionary**2, 0.2
    odds = np.log(sources / (cells - sources))
    mean, variance, scaled = np.zeros(cells), np.full(cells, sources / cells), np.zeros(len(y))
    for _ in range(iterations):
        output_variance = squares @ variance
        precision = 1 / (output_variance + noise_variance)
        scaled = keep * scaled + (1 - keep) * (y - dictionary @ mean + output_variance * scaled) * precision
        blur = 1 / (precision @ squares)
        seen = mean + blur * (scaled @ dictionary)
        shrink = 1 / (1 + blur)
        occupied = special.expit(odds + 0.5 * np.log(blur * shrink) + 0.5 * seen**2 * shrink / blur)
        step = occupied * shrink * seen - mean
        fresh_variance = occupied * (blur * shrink + (1 - occupied) * (shrink * seen) ** 2)
        mean, variance = mean + (1 - keep) * step, keep * variance + (1 - keep) * fresh_variance
        if np.linalg.norm(step) < 1e-4 * np.linalg.norm(mean):
            break
    return mean
