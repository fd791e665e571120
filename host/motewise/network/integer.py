"""Turns a float network into the core kernel's table, and runs that kernel over many rows."""

import numpy as np

from motewise.jit import compiled
from motewise.modelfile import put_table
from motewise.network.floating import FloatNetwork, blocks, propagate, sigmoid
from motewise_core.model import Model
from motewise_core.network import (
    BIAS_ZERO,
    LINEAR,
    RELU,
    SIGMOID,
    SIGMOID_EDGE_Q8,
    SIGMOID_POINTS,
    TOP,
    Network,
    forward,
)

MAX_UNITS = 1024  # in a layer or at the input: the next layer's weights then still have 8 bits
_Q8 = 256
_MAX_SHIFT = 28
_SIGMOID_STEP_Q8 = 32  # between the points of the kernel's lookup table


def quantise(network: FloatNetwork, model: Model, prefix: str, inputs: np.ndarray, headroom: float = 0.5) -> None:
    """Store `network` in `model` for `motewise_core.network.Network(model, prefix)`.

    The network must have been trained on the int16 values that the kernel will get, and `inputs` are
    typical rows of them. The kernel follows the float network until an input is `headroom` times its
    range outside them, or a ReLU unit passes its largest value by twice that share; there it saturates.
    """
    if max(network.sizes) > MAX_UNITS:
        raise ValueError(f"a layer may have at most {MAX_UNITS} units, not {max(network.sizes)}")
    if not np.isfinite(network.parameters).all():
        raise ValueError("the network's weights are not all finite")
    minimum, maximum = inputs.min(axis=0).astype(np.float64), inputs.max(axis=0).astype(np.float64)
    if minimum.min() < -32768 or maximum.max() > 32767:
        raise ValueError("the network's inputs must fit int16")
    margin = np.ceil(headroom * (maximum - minimum))
    low = np.maximum(np.floor(minimum - margin), -32768)
    span = np.maximum(np.minimum(np.ceil(maximum + margin), 32767) - low, 1)
    shift = np.where(span > TOP, 14, 0)  # an input with few values is kept exactly
    gain = np.floor(TOP * 2**shift / span)
    curve = np.rint(TOP * sigmoid((_SIGMOID_STEP_Q8 * np.arange(SIGMOID_POINTS) - SIGMOID_EDGE_Q8) / _Q8))
    curve = curve if network.activation == "sigmoid" else curve[:0]
    words = [np.array([len(low), len(network.sizes) - 1, len(curve)]), curve]
    words.append(np.column_stack([low + 32768, span, gain, shift]).ravel())

    # What a layer reads is `origin + step * integer`; both go into its weights and biases.
    unit = 2**shift / gain
    origin, step = (low + (shift > 0) * unit / 2 - network.mean) * network.gain, unit * network.gain
    centre = (inputs[:: len(inputs) // 4096 + 1].mean(axis=0) - low) / unit
    peaks = _hidden_peaks(network, inputs)
    for depth, (weights, biases) in enumerate(network.layers):
        if depth == len(peaks):
            activation, scale, next_step = LINEAR, np.full(len(biases), _Q8), step
        elif network.activation == "sigmoid":
            activation, scale, next_step = SIGMOID, np.full(len(biases), _Q8), np.full(len(biases), 1 / TOP)
        else:
            next_step = np.maximum(peaks[depth] * (1 + 2 * headroom), _min_range(weights, biases, step)) / TOP
            activation, scale = RELU, 1 / next_step
        words += _layer_words(weights * step[:, None] * scale, (biases + origin @ weights) * scale, activation, centre)
        origin, centre, step = np.zeros(len(biases)), np.zeros(len(biases)), next_step
    put_table(model, prefix + "layers", np.concatenate(words).astype(np.uint16).view(np.int16))
    put_table(model, prefix + "sizes", np.array(network.sizes, np.int16))


def _hidden_peaks(network: FloatNetwork, inputs: np.ndarray) -> list[np.ndarray]:
    peaks = [np.zeros(units) for units in network.sizes[1:-1]]
    for block in blocks(inputs):
        values = propagate(network.layers, network.activation, network.standardise(block))
        peaks = [np.maximum(peak, hidden.max(axis=0)) for peak, hidden in zip(peaks, values[1:], strict=False)]
    return peaks


def _min_range(weights: np.ndarray, biases: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A floor under a ReLU unit's range, so that one which hardly ever fires still has weights that fit."""
    return (np.abs(weights * step[:, None]).max(axis=0) * TOP + np.abs(biases)) / 64 + 1e-12


def _layer_words(weights: np.ndarray, biases: np.ndarray, activation: int, centre: np.ndarray) -> list[np.ndarray]:
    """One layer of the table. Rounding the weights leaves the sums right where the inputs are at `centre`."""
    count, units = weights.shape
    zero = min(16383, (BIAS_ZERO - 1) // (TOP * count))
    max_scale = np.minimum(zero / (np.abs(weights).max(axis=0) + 1e-30), BIAS_ZERO / 2 / (np.abs(biases) + 1))
    if max_scale.min() < 1:
        raise ValueError("the network's values are too large for fixed point; scale its targets to within ±1000")
    shifts = np.minimum(np.floor(np.log2(max_scale)), _MAX_SHIFT)
    exact = weights * 2**shifts
    rounded = np.rint(exact)
    groups = -(-units // 4)
    stored = np.zeros((count + -count % 4, 4 * groups))
    stored[:count, :units] = rounded + zero
    stored_biases = np.floor((biases + 0.5) * 2**shifts + centre @ (exact - rounded)) + BIAS_ZERO
    tails = np.zeros((4 * groups, 3))
    tails[:units] = np.column_stack([*np.divmod(stored_biases, 1 << 15), shifts])
    body = np.column_stack(
        [stored.reshape(-1, groups, 4).transpose(1, 0, 2).reshape(groups, -1), tails.reshape(groups, -1)]
    )
    return [np.array([units, activation, zero]), body.ravel()]


def run_quantised(model: Model, prefix: str, inputs: np.ndarray) -> np.ndarray:
    """int32 (rows, outputs) in q8 for int16 (rows, inputs): exactly what a board computes."""
    network = Network(model, prefix)
    sizes = network.sizes
    if inputs.dtype != np.int16 or inputs.shape[1:] != (sizes[0],):
        raise ValueError(f"this network takes int16 rows of {sizes[0]}, not {inputs.dtype} of shape {inputs.shape}")
    outputs_q8 = np.empty((len(inputs), sizes[-1]), np.int32)
    _run_rows(np.asarray(network.table), np.asarray(network.work), np.ascontiguousarray(inputs), outputs_q8)
    return outputs_q8


@compiled
def _run_rows(table: np.ndarray, work: np.ndarray, inputs: np.ndarray, outputs_q8: np.ndarray) -> None:
    for row in range(len(inputs)):
        forward(table, 0, work, inputs[row], outputs_q8[row])
