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
    active = np.arange(dictionary.shape[1])
    gamma = np.full(len(active), y @ y / len(active))
    estimate = np.zeros(len(active))
    for _ in range(iterations):
        atoms = dictionary[:, active]
        lower = np.linalg.cholesky((atoms * gamma) @ atoms.T + noise_variance * np.eye(len(y)))
        root = linalg.lapack.dtrtri(lower, lower=True)[0]
        white = root @ atoms
        before, estimate = estimate, np.zeros(len(estimate))
        estimate[active] = gamma * (white.T @ (root @ y))
        gamma = estimate[active] ** 2 + gamma - gamma**2 * np.einsum("ij,ij->j", white, white)
        if np.linalg.norm(estimate - before) < 1e-4 * np.linalg.norm(estimate):
            break
        active, gamma = active[gamma > 1e-5 * gamma.max()], gamma[gamma > 1e-5 * gamma.max()]
    return estimate


def gamp(
    dictionary: np.ndarray, y: np.ndarray, noise_variance: float, sources: int, iterations: int = 200
) -> np.ndarray:
    """Sum-product GAMP (Rangan 2011) with a Bernoulli-Gaussian prior of the true density and power, lightly damped."""
    cells, squares, damping = dictionary.shape[1], dictionary**2, 0.2
    odds = np.log(sources / (cells - sources))
    mean, variance, scaled = np.zeros(cells), np.full(cells, sources / cells), np.zeros(len(y))
    for _ in range(iterations):
        output_variance = squares @ variance
        precision = 1 / (output_variance + noise_variance)
        scaled = damping * scaled + (1 - damping) * (y - dictionary @ mean + output_variance * scaled) * precision
        input_variance = 1 / (precision @ squares)
        pseudo_observation = mean + input_variance * (scaled @ dictionary)
        shrink = 1 / (1 + input_variance)
        occupied = special.expit(
            odds + 0.5 * np.log(input_variance * shrink) + 0.5 * pseudo_observation**2 * shrink / input_variance
        )
        step = occupied * shrink * pseudo_observation - mean
        fresh_variance = occupied * (input_variance * shrink + (1 - occupied) * (shrink * pseudo_observation) ** 2)
        mean, variance = mean + (1 - damping) * step, damping * variance + (1 - damping) * fresh_variance
        if np.linalg.norm(step) < 1e-4 * np.linalg.norm(mean):
            break
    return mean
