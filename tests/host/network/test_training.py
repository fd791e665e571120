import numpy as np
import pytest

from motewise.network import FloatNetwork, Search, train_network
from motewise.network.floating import back_propagate, split_layers
from motewise.network.search import population_loss


@pytest.mark.parametrize("loss", ["softmax", "logistic", "squared"])
@pytest.mark.parametrize(("hidden", "activation"), [((), "relu"), ((5,), "sigmoid"), ((6, 4), "relu")])
def test_gradients_match_finite_differences(loss, hidden, activation):
    rng = np.random.default_rng(1)
    batch = (rng.normal(size=(20, 4)), rng.dirichlet(np.ones(3), 20), rng.random(20))
    network = FloatNetwork.untrained(batch[0], hidden, 3, activation, rng)
    network.parameters = rng.normal(size=len(network.parameters))
    gradient = np.zeros_like(network.parameters)
    back_propagate(network.layers, activation, loss, batch, split_layers(gradient, network.sizes))
    error, nudges = population_loss(network, loss, batch), 1e-6 * np.eye(len(gradient))
    differences = (error(network.parameters + nudges) - error(network.parameters - nudges)) / 2e-6
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


def quadrants(seed, rows=1000):
    points = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return points * [3, 9000] + [500, 0], (points.prod(axis=1) > 0).astype(int)


@pytest.mark.parametrize("settings", [{}, {"activation": "sigmoid"}, {"search": Search(12, 4, 5)}])
def test_learns_what_no_line_can_on_any_scale(settings):
    network = train_network(*quadrants(0), epochs=40, batch=50, rate=0.05, **settings)
    inputs, labels = quadrants(1)
    assert np.mean(network.outputs(inputs).argmax(axis=1) == labels) > 0.94


def test_no_hidden_layer_gives_weighted_least_squares():
    rng = np.random.default_rng(2)
    inputs, weights = rng.normal(size=(400, 3)), rng.random(400) ** 3
    targets = 1000 + inputs @ [30, -20, 5] + rng.normal(0, 20, 400)
    network = train_network(
        inputs, targets, hidden=(), loss="squared", weights=weights, decay=0, epochs=400, batch=400, rate=0.1
    )
    design = np.column_stack([inputs, np.ones(400)])
    line = np.linalg.lstsq(design * np.sqrt(weights)[:, None], targets * np.sqrt(weights))[0]
    np.testing.assert_allclose(network.outputs(inputs)[:, 0], design @ line, atol=0.05)


def test_soft_targets_are_matched():
    network = train_network(np.arange(64.0)[:, None], np.tile([0.2, 0.7, 0.1], (64, 1)), epochs=300, rate=0.05)
    np.testing.assert_allclose(network.probabilities(np.array([[30.0]]))[0], [0.2, 0.7, 0.1], atol=0.01)


def test_validation_stops_before_noise_is_learnt():
    rng = np.random.default_rng(3)
    inputs, noise = rng.normal(size=(400, 30)), rng.normal(size=400)
    settings = {"hidden": (32,), "loss": "squared", "epochs": 100, "batch": 20, "decay": 0, "rate": 0.003}
    errors = [
        np.mean(
            (
                train_network(inputs[:100], noise[:100], validation=held, **settings).outputs(inputs[100:]).T
                - noise[100:]
            )
            ** 2
        )
        for held in (None, (inputs[100:], noise[100:]))
    ]
    assert errors[1] < 0.9 * errors[0]


def test_a_seed_repeats_and_a_start_is_left_alone():
    first, again, other = (train_network(*quadrants(0), epochs=2, seed=seed) for seed in (4, 4, 5))
    train_network(*quadrants(1), epochs=1, start=first)
    assert first.parameters.tolist() == again.parameters.tolist() != other.parameters.tolist()
