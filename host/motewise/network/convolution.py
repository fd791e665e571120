"""Writes a causal convolutional network, whose weights were trained to 4 bits, as the core's table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motewise_core.follower.convolution import BIAS_ZERO, MAX_INPUTS, MAX_UNITS, SUM_SHIFT, TOP

_HEADROOM = 1.2  # over the largest activation in the sample


class Layer(NamedTuple):
    """A unit's weights are its row of `codes`, less 7.5, times its scale. The kernel's docstring orders the columns."""

    codes: np.ndarray  # 0..15
    scales: np.ndarray
    biases: np.ndarray
    taps: int = 1
    dilation: int = 1
    has_mean: bool = False


def quantise_layers(layers: Sequence[Layer], largest: float) -> np.ndarray:
    """The first layer reads integer inputs, and the outputs are in Q8. No hidden unit is expected over `largest`."""
    counts = [layer.codes.shape[1] // (layer.taps + layer.has_mean) for layer in layers]
    means = np.dot(counts, [layer.has_mean for layer in layers])
    delayed = np.dot(counts, [(layer.taps - 1) * layer.dilation for layer in layers])
    if max(means, delayed // 4) > 255 or delayed % 4:
        raise ValueError(f"the kernel cannot keep {means} means and {delayed} delayed values")
    table = [np.array([counts[0], len(layers), len(layers[-1].codes), means, delayed // 4])]
    steps = [1.0, *[_HEADROOM * largest / TOP] * (len(layers) - 1), 1 / 256]
    for layer, in_step, out_step in zip(layers, steps, steps[1:], strict=False):
        table += [np.array([len(layer.codes), layer.taps, layer.dilation, layer.has_mean])]
        table += [_units(layer, layer.scales * in_step / out_step * (1 << SUM_SHIFT), layer.biases / out_step)]
    return np.concatenate(table).astype(np.uint8)


def _units(layer: Layer, scales: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """`scales` and `biases` are in steps of the layer's output."""
    units, inputs = layer.codes.shape
    rows = (layer.taps - 1) * layer.dilation
    shifts = np.floor(np.log2(255 / scales))
    gains = np.rint(scales * 2**shifts)
    stored = np.rint((biases + 0.5) / scales).astype(int) + BIAS_ZERO  # 0.5 rounds
    is_shaped = units % 8 == rows & (rows - 1) == 0 and inputs <= MAX_INPUTS and units <= MAX_UNITS
    if not (is_shaped and 0 <= shifts.min() <= shifts.max() < 31 and 0 <= stored.min() <= stored.max() < 2 * BIAS_ZERO):
        raise ValueError(f"the kernel cannot run this layer of {units} by {inputs}")
    ends = np.column_stack([stored & 255, (stored >> 8) & 255, stored >> 16, gains, shifts])
    return np.append((layer.codes[::2] + 16 * layer.codes[1::2]).T, ends)
