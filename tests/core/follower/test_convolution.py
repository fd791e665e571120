import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.network.convolution import Layer, quantise_layers
from motewise_core.follower.convolution import MEAN_STEPS, TOP, Convolution

SHAPES = st.tuples(st.sampled_from([8, 16, 24]), st.sampled_from([1, 2, 3]), st.sampled_from([1, 2, 8]), st.booleans())


def random_layers(rng, count, shapes):
    layers = []
    for units, taps, dilation, has_mean in shapes:
        inputs = count * (taps + has_mean)
        scales = rng.uniform(0.1, 0.3, units) / np.sqrt(inputs) / (1 if layers else 1000)
        layers.append(
            Layer(rng.integers(16, size=(units, inputs)), scales, rng.random(units), taps, dilation, has_mean)
        )
        count = units
    return layers


def in_floating_point(layers, values):
    """Whole columns at a time. Returns the outputs, and the largest hidden value."""
    largest = 1.0
    for layer in layers:
        parts = [np.pad(values, ((tap * layer.dilation, 0), (0, 0)))[: len(values)] for tap in range(layer.taps)]
        if layer.has_mean:
            parts.append(np.cumsum(values, axis=0) / np.arange(1, len(values) + 1)[:, None])
        sums = np.hstack(parts) @ ((layer.codes - 7.5) * layer.scales[:, None]).T + layer.biases
        if layer is layers[-1]:
            return sums, largest
        values = np.maximum(sums + (values if sums.shape == values.shape else 0), 0)
        largest = max(largest, values.max())


def stepped(network, rows):
    outputs = []
    for row in rows:
        np.asarray(network.work)[: len(row)] = row
        network.step()
        outputs.append(np.array(network.outputs_q8) / 256)
    return np.array(outputs)


@given(st.integers(0, 2**32), st.lists(SHAPES, min_size=1, max_size=4))
def test_steps_match_a_convolution_in_floating_point_also_after_a_restart(seed, shapes):
    rng = np.random.default_rng(seed)
    layers, rows = random_layers(rng, 12, [(16, 1, 1, False), *shapes]), rng.integers(TOP + 1, size=(40, 12))
    due, largest = in_floating_point(layers, rows)
    network = Convolution(bytearray(quantise_layers(layers, largest)))
    stepped(network, rows[::-1])
    network.steps = 0
    assert stepped(network, rows)[:, : due.shape[1]] == pytest.approx(due, abs=0.02 * largest + 0.01)


def test_a_running_mean_forgets_and_delays_hold_however_long_it_runs():
    layers = random_layers(np.random.default_rng(0), 4, [(8, 3, 8, True)])
    rows = np.random.default_rng(1).integers(3000, 3200, size=(12 * MEAN_STEPS, 4))
    rows[:MEAN_STEPS] = 0
    due = in_floating_point(layers, rows[-3 * MEAN_STEPS :])[0]
    assert stepped(Convolution(bytearray(quantise_layers(layers, 1))), rows)[-300:, :8] == pytest.approx(
        due[-300:], abs=0.02
    )


@pytest.mark.parametrize("shape", [(12, 1, 1, False), (40, 1, 1, False), (8, 2, 3, False), (8, 9, 1, False)])
def test_a_layer_that_the_kernel_would_overrun_is_refused(shape):
    with pytest.raises(ValueError, match="cannot run"):
        quantise_layers(random_layers(np.random.default_rng(0), 12, [shape]), 1)
