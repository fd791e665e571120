"""Weights of evidence for each activity, in nats: from a trained network, and from the ontology."""

from collections.abc import Callable

import numpy as np

from motewise.activity.features import indices_in
from motewise.activity.logs import Names
from motewise.activity.ontology import Ontology
from motewise.modelfile import get_table, put_table
from motewise.network import FloatNetwork, train_network
from motewise.network.floating import Loss, propagate
from motewise_core.model import Model

_PLACE_WEIGHT = 0.5  # being somewhere says less than handling something
_MISSING_NATS = 1.0


def fit_weights(
    model: Model,
    name: str,
    inputs: np.ndarray,
    targets: np.ndarray,
    hidden: tuple[int, ...],
    epochs: int,
    rng: np.random.Generator,
    augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
    loss: Loss = "softmax",
    rate: float = 0.01,
) -> None:
    """Train a network and store it under `name`."""
    start = FloatNetwork.untrained(inputs[:1], hidden, targets.shape[1], "relu", rng)
    # The inputs share a scale already, and unit variance would magnify the rarest symbols.
    start.mean[:], start.gain[:] = 0, 1
    if not hidden:
        start.parameters[:] = 0
    seed = int(rng.integers(1 << 30))
    network = train_network(
        inputs, targets, start=start, loss=loss, epochs=epochs, rate=rate, decay=1e-3, seed=seed, augment=augment
    )
    put_table(model, f"host.{name}.sizes", np.array(network.sizes, np.int32))
    put_table(model, f"host.{name}.parameters", network.parameters)
    put_table(model, f"host.{name}.usual", inputs.mean(axis=0, dtype=np.float64).astype(np.float32))


class NetworkWeights:
    """A stored network. An input's baseline is its training mean, at which it gives no evidence either way."""

    def __init__(self, model: Model, name: str, sensor_of_input: np.ndarray, offline: np.ndarray) -> None:
        """`sensor_of_input` is -1 for an input that belongs to no sensor. `offline` lists sensors."""
        self._baseline = get_table(model, f"host.{name}.usual")
        sizes = tuple(get_table(model, f"host.{name}.sizes").tolist())
        parameters = get_table(model, f"host.{name}.parameters")
        self._layers = FloatNetwork(sizes, "relu", parameters, self._baseline, self._baseline).layers
        self._offline = np.flatnonzero(np.isin(sensor_of_input, offline))
        self._by_sensor = np.float32(sensor_of_input[:, None] == np.arange(sensor_of_input.max() + 1))

    def _values(self, inputs: np.ndarray) -> list[np.ndarray]:
        inputs[:, self._offline] = self._baseline[self._offline]
        return propagate(self._layers, "relu", inputs)

    def weights(self, inputs: np.ndarray) -> np.ndarray:
        return self._values(inputs)[-1]

    def attribution(self, inputs: np.ndarray, activities: np.ndarray) -> np.ndarray:
        """[row, sensor]: gradient times (input - baseline), for the row's activity against the mean of all."""
        values = self._values(inputs)
        last = self._layers[-1][0]
        slopes = (last - last.mean(axis=1, keepdims=True)).T[activities]
        for (weights, _), above in zip(self._layers[-2::-1], values[-2:0:-1], strict=True):
            slopes = (slopes * (above > 0)) @ weights.T
        return (slopes * (inputs - self._baseline)) @ self._by_sensor


class OntologyWeights:
    """The ontology's weights. A sensor that indicates s of n activities gives each log(n / s)."""

    def __init__(self, ontology: Ontology, sensors: Names, activities: Names, offline: np.ndarray) -> None:
        sensor_at, activity_at = indices_in(sensors, ontology.sensors), indices_in(activities, ontology.activities)
        count = len(activities.names)
        self.on_object = np.zeros(len(sensors.names), bool)
        self.on_object[sensor_at] = ontology.on_object
        self._links = np.zeros((len(sensors.names), count), np.float32)
        for sensor, indicated in zip(sensor_at, ontology.indicates, strict=True):
            strength = np.log(count / max(len(indicated), 1)) * (1 if self.on_object[sensor] else _PLACE_WEIGHT)
            self._links[sensor, activity_at[indicated]] = strength
        self._requires = [
            (activity_at[activity], sensor_at[group])
            for activity, group in ontology.requires
            if not np.isin(sensor_at[group], offline).any()
        ]

    def weights(self, active: np.ndarray, finished: bool) -> np.ndarray:
        """`active` is [row, sensor], from 0 to 1. Only in a `finished` episode can a required thing be missing."""
        weights = active @ self._links
        for activity, group in self._requires if finished else ():
            weights[:, activity] -= _MISSING_NATS * (1 - active[:, group].max(axis=1))
        return weights

    def attribution(self, active: np.ndarray, activities: np.ndarray) -> np.ndarray:
        return active * self._links.T[activities]
