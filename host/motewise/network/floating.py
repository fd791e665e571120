"""Dense layers in floating point: outputs, losses and their gradients by back-propagation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

Activation = Literal["relu", "sigmoid"]
Loss = Literal["softmax", "logistic", "squared"]
Layer = tuple[np.ndarray, np.ndarray]

_BLOCK_ROWS = 4096


def blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Pieces small enough that their floating-point copies stay in the cache."""
    return (rows[at : at + _BLOCK_ROWS] for at in range(0, max(len(rows), 1), _BLOCK_ROWS))


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def softmax(outputs: np.ndarray) -> np.ndarray:
    # Numpy reduces a short last axis slowly, so work on the transpose.
    exponentials = outputs.T.copy()
    exponentials -= exponentials.max(axis=0)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(axis=0)
    return exponentials.T


def glorot_limit(weights: np.ndarray) -> np.float64:
    """The bound of a layer's uniform initial weights (Glorot and Bengio, 2010)."""
    return np.sqrt(6 / sum(weights.shape))


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def split_layers(parameters: np.ndarray, sizes: Sequence[int]) -> list[Layer]:
    """Views of (weights[..., inputs, units], biases[..., units]) in one parameter vector, or a stack of them."""
    layers = []
    at = 0
    for inputs, units in pairwise(sizes):
        end = at + inputs * units
        weights = parameters[..., at:end].reshape(*parameters.shape[:-1], inputs, units)
        layers.append((weights, parameters[..., end : end + units]))
        at = end + units
    return layers


def propagate(layers: list[Layer], activation: Activation, standardised: np.ndarray) -> list[np.ndarray]:
    """The inputs and then each layer's values. A stack of networks gives a stack of values."""
    values = [standardised]
    for depth, (weights, biases) in enumerate(layers, 1):
        summed = values[-1] @ weights
        summed += biases[..., None, :]
        if depth < len(layers):
            summed = np.maximum(summed, 0, out=summed) if activation == "relu" else sigmoid(summed)
        values.append(summed)
    return values


def row_losses(loss: Loss, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Cross-entropy in nats, or half the squared error. Softmax targets sum to 1 in each row."""
    if loss == "squared":
        return 0.5 * np.square(outputs - targets).sum(axis=-1)
    if loss == "logistic":
        return (np.logaddexp(0, outputs) - targets * outputs).sum(axis=-1)
    below = outputs - outputs.max(axis=-1, keepdims=True)
    return np.log(np.exp(below).sum(axis=-1)) - (targets * below).sum(axis=-1)


def back_propagate(
    layers: list[Layer],
    activation: Activation,
    loss: Loss,
    batch: tuple[np.ndarray, np.ndarray, np.ndarray],
    gradient: list[Layer],
) -> None:
    """Write into `gradient` that of the weighted sum of losses, for a batch of (standardised, targets, row weights)."""
    standardised, targets, row_weights = batch
    values = propagate(layers, activation, standardised)
    outputs = values.pop()
    error = (outputs if loss == "squared" else softmax(outputs) if loss == "softmax" else sigmoid(outputs)) - targets
    error *= row_weights[:, None]
    ones = np.ones_like(row_weights)
    for depth in reversed(range(len(layers))):
        below = values[depth]
        np.matmul(below.T, error, out=gradient[depth][0])
        np.matmul(ones, error, out=gradient[depth][1])
        if depth:
            error = np.dot(error, layers[depth][0].T)
            error *= below > 0 if activation == "relu" else below * (1 - below)


@dataclass
class FloatNetwork:
    """outputs = layers((inputs - mean) * gain). Hidden layers use `activation`; the last is linear."""

    sizes: tuple[int, ...]
    activation: Activation
    parameters: np.ndarray
    mean: np.ndarray
    gain: np.ndarray

    @classmethod
    def untrained(
        cls, inputs: np.ndarray, hidden: Sequence[int], outputs: int, activation: Activation, rng: np.random.Generator
    ) -> "FloatNetwork":
        """Random weights, and the scaling that gives `inputs` unit variance. A constant input is ignored."""
        mean = inputs.mean(axis=0, dtype=np.float64)
        std = np.sqrt(sum(np.square(block - mean).sum(axis=0) for block in blocks(inputs)) / len(inputs))
        gain = np.divide(1, std, out=np.zeros_like(std), where=inputs.min(axis=0) < inputs.max(axis=0))
        sizes = (inputs.shape[1], *hidden, outputs)
        parameters = np.zeros(parameter_count(sizes), np.float32)
        network = cls(sizes, activation, parameters, mean.astype(np.float32), gain.astype(np.float32))
        for weights, _ in network.layers:
            weights[:] = rng.uniform(-1, 1, weights.shape) * glorot_limit(weights)
        return network

    @property
    def layers(self) -> list[Layer]:
        """Each layer's (weights[inputs, units], biases[units]), as views that may be changed in place."""
        return split_layers(self.parameters, self.sizes)

    def standardise(self, inputs: np.ndarray) -> np.ndarray:
        standardised = inputs.astype(self.parameters.dtype)
        standardised -= self.mean
        standardised *= self.gain
        return standardised

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, outputs): logits in nats for classes, or the numbers themselves."""
        layers = self.layers
        return np.concatenate([propagate(layers, self.activation, self.standardise(b))[-1] for b in blocks(inputs)])

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.outputs(inputs))

    def scale_outputs(self, factor: np.ndarray | float, offset: np.ndarray | float) -> None:
        """Make the network give `factor * outputs + offset`; an offset of -log(prior) takes a class prior out."""
        weights, biases = self.layers[-1]
        weights *= factor
        biases[:] = biases * factor + offset
