"""Tells classes apart by the shape of the spectrum, with a linear discriminant.

A recording has few vehicles of the rarer classes, heard through one kind of microphone. On unseen recordists
this did better than any network with a hidden layer.
"""

import numpy as np

from motewise.network import FloatNetwork
from motewise.road.follower_training.traces import edge_ramps

_RIPPLE_Q4 = 2.5 * 16  # how far another microphone may move any one band
_EDGE_SPREAD_Q4 = 10 * 16
_WILDLIFE = slice(19, None)  # from 2.8 kHz, where birds and insects may cover any band
_UNSEEN_NATS = 12


def fit_discriminant(
    spectra: np.ndarray, numbers: np.ndarray, classes: int, prior: np.ndarray | None = None, prior_share: float = 0.0
) -> FloatNetwork:
    """A network with no hidden layer, whose outputs are log-likelihoods. A class with no row is never chosen.

    The weights are averaged with those of `prior`, which is [bands, classes].
    """
    bands = spectra.shape[1]
    centre = spectra.mean(axis=0)
    seen = np.unique(numbers)
    groups = [spectra[numbers == number] - centre for number in seen]
    means = np.array([group.mean(axis=0) for group in groups])
    ramps = _EDGE_SPREAD_Q4 * edge_ramps(bands)
    spread = np.mean([np.cov(group.T, bias=True) for group in groups], axis=0)
    spread += ramps.T @ ramps + _RIPPLE_Q4**2 * np.eye(bands) + _EDGE_SPREAD_Q4**2  # the last ignores loudness
    spread[_WILDLIFE, _WILDLIFE] += _EDGE_SPREAD_Q4**2 * np.eye(bands - _WILDLIFE.start)
    weights, biases = np.zeros((bands, classes)), np.full(classes, -float(_UNSEEN_NATS))
    weights[:, seen] = np.linalg.solve(spread, means.T)
    if prior is not None:
        weights += prior_share * (prior - weights)
    # Halfway between its mean and the first class's, a class is as likely as that one.
    weights[:, seen] -= weights[:, seen[:1]]
    biases[seen] = -0.5 * ((means + means[0]).T * weights[:, seen]).sum(axis=0)
    parameters = np.append(weights, biases).astype(np.float32)
    return FloatNetwork((bands, classes), "relu", parameters, centre.astype(np.float32), np.ones(bands, np.float32))
