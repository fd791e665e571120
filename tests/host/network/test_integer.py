from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.network import FloatNetwork, quantise, run_quantised
from motewise_core.model import Model
from motewise_core.network import Network


def quantised(rows, hidden, activation, seed=0, outputs=3, scale=1.0):
    rng = np.random.default_rng(seed)
    network = FloatNetwork.untrained(rows, hidden, outputs, activation, rng)
    network.parameters += rng.normal(0, 0.1, len(network.parameters)).astype(np.float32)
    network.scale_outputs(scale, 0.0)
    model = Model("test", {})
    quantise(network, model, "head.x.", rows)
    return network, model


@given(
    st.integers(1, 130),
    st.lists(st.integers(1, 30), max_size=2),
    st.sampled_from(["relu", "sigmoid"]),
    st.integers(0, 99),
)
def test_follows_the_float_network_on_inputs_of_any_scale(count, hidden, activation, seed):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (200, count)) * 2 ** rng.uniform(-1, 14, count) + rng.uniform(-16000, 16000, count)
    rows = rows.astype(np.int16)
    network, model = quantised(rows, hidden, activation, seed)
    exact = network.outputs(rows)
    assert np.abs(run_quantised(model, "head.x.", rows) / 256 - exact).max() < 0.015 * (1 + np.abs(exact).max())


def test_the_widest_layer_saturates_without_overflow():
    rows = np.repeat(np.arange(-100, 101, dtype=np.int16)[:, None], 1024, axis=1)
    network = FloatNetwork.untrained(rows, (), 1, "relu", np.random.default_rng(0))
    network.parameters[:] = 0.1
    model = Model("test", {})
    quantise(network, model, "x.", rows)
    extremes = np.repeat(np.array([[-32768], [32767]], np.int16), 1024, axis=1)
    expected = network.outputs(np.clip(extremes, -200, 200))
    np.testing.assert_allclose(run_quantised(model, "x.", extremes) / 256, expected, rtol=0.01)


def test_costs_are_each_logit_below_the_best():
    rows = np.random.default_rng(0).integers(-900, 900, (50, 7)).astype(np.int16)
    model = quantised(rows, (5,), "relu", outputs=6, scale=1500)[1]
    network, costs_q8 = Network(model.for_head(), "head.x."), array("i", [0] * 6)
    for row, outputs_q8 in zip(rows, run_quantised(model, "head.x.", rows), strict=True):
        network.inputs[:] = array("h", row.tolist())
        assert network.run_costs(costs_q8) == outputs_q8.argmax()
        assert list(costs_q8) == np.minimum(outputs_q8.max() - outputs_q8, 1 << 20).tolist()


def test_refuses_what_it_cannot_hold():
    rows = np.arange(20, dtype=np.int16).reshape(10, 2)
    with pytest.raises(ValueError, match="too large"):
        quantised(rows, (), "relu", scale=1e9)
    with pytest.raises(ValueError, match="int16"):
        quantised(rows * 1e5, (), "relu")
    with pytest.raises(ValueError, match="rows of 2"):
        run_quantised(quantised(rows, (), "relu")[1], "head.x.", rows[:, :1])
