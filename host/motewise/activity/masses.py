"""The core's Dempster-Shafer for many events at once, where evidence is for single activities or for none of them.

A row holds each activity's mass, and last the mass of the whole frame: "it could be anything". Both rules keep
rows in that form. Belief in an activity is its own mass, and plausibility that plus the last.
"""

import numpy as np

_THRESHOLD = 0.5  # the core's


def from_weights(weights: np.ndarray) -> np.ndarray:
    """Dempster's rule over one simple support for each activity, of 1 - exp(-weight).

    Weights of evidence are in nats, and only the part above the mean supports an activity.
    """
    above = np.clip(weights - weights.mean(axis=1, keepdims=True), 0, None, dtype=np.float64)
    top = above.max(axis=1, keepdims=True)
    masses = np.hstack([np.exp(above - top) - np.exp(-top), np.exp(-top)])
    return masses / masses.sum(axis=1, keepdims=True)


def simple_support(activities: np.ndarray, beliefs: np.ndarray, count: int) -> np.ndarray:
    """Simple support for one of `count` activities in each row."""
    masses = np.zeros((len(activities), count + 1))
    masses[np.arange(len(activities)), activities] = beliefs
    masses[:, -1] = 1 - beliefs
    return masses


def discount(masses: np.ndarray, reliability: np.ndarray | float) -> np.ndarray:
    kept = masses * np.reshape(reliability, (-1, 1))
    kept[:, -1] += 1 - reliability
    return kept


def combine(first: np.ndarray, second: np.ndarray, weights: tuple[float, float]) -> np.ndarray:
    """The improved rule: Dempster's where conflict is low, and the weighted mean where it is high."""
    products = first * second
    products[:, :-1] += first[:, :-1] * second[:, -1:] + first[:, -1:] * second[:, :-1]
    agreed = products.sum(axis=1, keepdims=True)
    distance = np.abs(first - second).sum(axis=1, keepdims=True) / 2
    mean = (weights[0] * first + weights[1] * second) / sum(weights)
    return np.divide(products, agreed, out=mean, where=1 - agreed + distance < 2 * _THRESHOLD)
