"""Quantises a causal convolutional network for the core's kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise_core.follower.convolution import BIAS_ZERO, MAX_INPUTS, SUM_SHIFT, TOP

_HEADROOM = 1.2  # over a layer's largest activation in the sample


class Layer(NamedTuple):
    """`weights` has a row for each unit, and columns as the kernel orders a layer's inputs."""

    weights: np.ndarray
    biases: np.ndarray
    typical: np.ndarray  # each input's mean, at which the bias makes up for the weights' rounding
    taps: int = 1
    dilation: int = 1
    has_mean: bool = False


def quantise_layers(layers: Sequence[Layer], largest: Sequence[float]) -> np.ndarray:
    """The kernel's table. The first layer reads the integer inputs as they are, and the outputs are in Q8.

    `largest` has the largest activation to be expected of each layer but the last.
    """
    first = layers[0]
    table = [np.array([first.weights.shape[1] // (first.taps + first.has_mean), len(layers), len(layers[-1].biases)])]
    steps = [1.0, *(_HEADROOM * value / TOP for value in largest), 1 / 256]
    for layer, in_step, out_step in zip(layers, steps, steps[1:], strict=False):
        units, inputs = layer.weights.shape
        rows = (layer.taps - 1) * layer.dilation
        if units % 4 or inputs % 4 or inputs > MAX_INPUTS or rows & (rows - 1):
            raise ValueError(f"the kernel cannot run a layer of {units} by {inputs}, with a delay of {rows}")
        table += [np.array([units, layer.taps, layer.dilation, layer.has_mean]), _units(layer, in_step, out_step)]
    return np.concatenate(table).astype(np.uint8)


def _units(layer: Layer, in_step: float, out_step: float) -> np.ndarray:
    weights, biases = layer.weights * (in_step / out_step), layer.biases / out_step
    # A unit's gain / 2^shift is the least that lets both its weights and its bias fit.
    scales = np.maximum(np.abs(weights).max(axis=1) * (1 << SUM_SHIFT) / 127, (np.abs(biases) + 1) / (BIAS_ZERO >> 1))
    shifts = np.clip(np.floor(np.log2(255 / scales)), 0, 30)
    gains = np.minimum(np.ceil(scales * 2**shifts), 255)
    scales = gains / 2**shifts
    whole = np.clip(np.rint(weights * (1 << SUM_SHIFT) / scales[:, None]), -127, 127)
    biases = biases + (weights - whole * scales[:, None] / (1 << SUM_SHIFT)) @ (layer.typical / in_step)
    stored = np.rint((biases + 0.5) / scales + 0.5).astype(int) + BIAS_ZERO  # the halves turn shifts into rounding
    ends = np.column_stack([stored & 255, (stored >> 8) & 255, stored >> 16, gains, shifts])
    fours = (whole + 128).reshape(-1, 4, whole.shape[1]).transpose(0, 2, 1)
    return np.column_stack([fours.reshape(len(fours), -1), ends.reshape(len(fours), -1)]).ravel()
