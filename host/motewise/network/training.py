"""Minibatch back-propagation with Adam, a falling learning rate, weight decay and early stopping."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from motewise._common.parallel import one_blas_thread
from motewise.network.floating import Activation, FloatNetwork, Loss, back_propagate, row_losses, split_layers
from motewise.network.search import Search, search_weights

_SEARCH_ROWS = 256


def target_rows(targets: np.ndarray, loss: Loss, classes: int | None = None) -> np.ndarray:
    """Targets as float32 (rows, outputs): class numbers become one-hot rows, and a lone target a column."""
    if targets.ndim == 1 and loss == "softmax":
        return np.eye(classes or int(targets.max()) + 1, dtype=np.float32)[targets.astype(np.intp)]
    return targets.astype(np.float32).reshape(len(targets), -1)


@one_blas_thread
def train_network(
    inputs: np.ndarray,
    targets: np.ndarray,
    *,
    hidden: Sequence[int] = (16,),
    activation: Activation = "relu",
    loss: Loss = "softmax",
    classes: int | None = None,
    weights: np.ndarray | None = None,
    validation: tuple[np.ndarray, ...] | None = None,
    epochs: int = 20,
    batch: int = 256,
    rate: float = 0.01,
    decay: float = 1e-4,
    patience: int = 5,
    seed: int = 0,
    start: FloatNetwork | None = None,
    search: Search | None = None,
    augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
) -> FloatNetwork:
    """Fit a network to `inputs[rows, features]`, of any numeric type; they are never copied whole.

    targets: for "softmax", class numbers (of `classes`, if the last may be absent) or rows of probabilities;
        for "logistic", independent probabilities; for "squared", numbers on any scale.
    weights: how much each row counts.
    validation: (inputs, targets) or (inputs, targets, weights). The best epoch on it is returned, and
        training stops after `patience` epochs without a better one.
    rate: Adam's first step size, which falls to zero over `epochs` along a half cosine.
    decay: adds decay / 2 * sum(weight ** 2) to the mean loss.
    start: a network to go on from, in place of random weights, `hidden` and `activation`. It is not changed.
    search: Free Search finds the first weights, on a sample of the rows (FS-BP).
    augment: given each batch's inputs (a copy) and the generator, returns those to learn from.
    """
    scaled_targets = target_rows(targets, loss, classes or (start.sizes[-1] if start else None))
    if not 0 < len(inputs) == len(scaled_targets):
        raise ValueError(f"{len(inputs)} rows of inputs and {len(scaled_targets)} of targets: need as many, and some")
    rng = np.random.default_rng(seed)
    row_weights = np.ones(len(inputs), np.float32) if weights is None else (weights / weights.mean()).astype(np.float32)
    centre, std = (scaled_targets.mean(axis=0), scaled_targets.std(axis=0)) if loss == "squared" else (0.0, 1.0)
    std = np.where(std > 0, std, 1).astype(np.float32)
    scaled_targets = (scaled_targets - centre) / std
    if start is None:
        network = FloatNetwork.untrained(inputs, hidden, scaled_targets.shape[1], activation, rng)
    else:
        network = replace(start, parameters=start.parameters.astype(np.float32))
        network.scale_outputs(1 / std, -centre / std)
    if search is not None:
        rows = rng.permutation(len(inputs))[:_SEARCH_ROWS]
        sample = (network.standardise(inputs[rows]), scaled_targets[rows], row_weights[rows] / len(rows))
        network = search_weights(network, loss, sample, search, seed)

    steps_per_epoch = math.ceil(len(inputs) / batch)
    adam = _Adam(network, loss, rate, decay, epochs * steps_per_epoch)
    best, lowest, best_epoch = network.parameters, math.inf, 0
    is_standard = not network.mean.any() and (network.gain == 1).all()
    for epoch in range(epochs):
        for rows in np.array_split(rng.permutation(len(inputs)), steps_per_epoch):
            raw = inputs.take(rows, axis=0)
            raw = augment(raw, rng) if augment else raw
            standardised = raw if is_standard and raw.dtype == np.float32 else network.standardise(raw)
            adam.step(standardised, scaled_targets.take(rows, axis=0), row_weights.take(rows) / len(rows))
        if validation is None:
            continue
        held = (target_rows(validation[1], loss, scaled_targets.shape[1]) - centre) / std
        losses = row_losses(loss, network.outputs(validation[0]), held)
        error = np.average(losses, weights=validation[2] if len(validation) > 2 else None)
        if error < lowest:
            best, lowest, best_epoch = network.parameters.copy(), error, epoch
        elif epoch - best_epoch >= patience:
            break
    network.parameters = best
    network.scale_outputs(std, centre)
    return network


class _Adam:
    """Changes a network's parameters in place, a batch at a time."""

    def __init__(self, network: FloatNetwork, loss: Loss, rate: float, decay: float, steps: int) -> None:
        self._network, self._layers, self._loss = network, network.layers, loss
        self._rate, self._steps, self._step = rate, steps, 0
        self._gradient, self._mean, self._square, self._decay = np.zeros((4, len(network.parameters)), np.float32)
        self._gradient_layers = split_layers(self._gradient, network.sizes)
        for weights, _ in split_layers(self._decay, network.sizes):
            weights[:] = decay

    def step(self, standardised: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> None:
        parameters, gradient = self._network.parameters, self._gradient
        batch = (standardised, targets, row_weights)
        back_propagate(self._layers, self._network.activation, self._loss, batch, self._gradient_layers)
        gradient += self._decay * parameters
        gradient += 1e-12  # keeps a dead unit's moments out of the subnormal numbers, which are very slow
        self._mean += 0.1 * (gradient - self._mean)  # Adam's usual β1 = 0.9 and β2 = 0.999
        self._square += 0.001 * (gradient * gradient - self._square)
        rate = self._rate * (0.5 + 0.5 * math.cos(math.pi * self._step / self._steps))
        self._step += 1
        rate *= math.sqrt(1 - 0.999**self._step) / (1 - 0.9**self._step)
        parameters -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
