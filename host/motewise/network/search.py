"""Free Search (Penev and Littlefair, 2005), and its use to find a network's first weights (FS-BP).

The terms are the algorithm's own: an animal is a member of the population, a mark is its best position, and pheromone
is a mark's fitness.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from motewise.network.floating import FloatNetwork, Loss, glorot_limit, propagate, row_losses, split_layers

Objective = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Search:
    """The paper's settings. `radii` are shares of the box, assigned to the animals in turn."""

    animals: int = 120
    steps: int = 120
    generations: int = 500
    radii: tuple[float, ...] = (0.01, 0.5, 1.0)
    goal: float = -np.inf


@dataclass(frozen=True)
class Found:
    """The best position so far, and what it has cost."""

    position: np.ndarray
    error: float
    generations: int
    evaluations: int


def generations(objective: Objective, low: np.ndarray, high: np.ndarray, search: Search, seed: int) -> Iterator[Found]:
    """Minimise within a box, yielding after each generation.

    `objective` gets the whole population as (animals, dimensions), in the float type of `low`, and
    returns an error for each. A NaN counts as the worst error.
    """
    rng = np.random.default_rng(seed)
    shape = (search.animals, len(low))
    radii = np.resize(np.array(search.radii, low.dtype), search.animals)[:, None] * (high - low)
    marks = low + (high - low) * rng.random(shape, low.dtype)
    errors = np.fmin(objective(marks), np.inf)
    for generation in range(1, search.generations + 1):
        starts = marks.copy()
        for _ in range(search.steps):
            positions = rng.random(shape, low.dtype) * 2 - 1
            positions *= rng.random(shape, low.dtype)
            positions *= radii
            positions += starts
            np.minimum(np.maximum(positions, low, out=positions), high, out=positions)
            seen = objective(positions)
            better = seen < errors
            marks[better], errors[better] = positions[better], seen[better]
        order = np.argsort(errors, kind="stable")
        best = order[0]
        yield Found(
            marks[best].copy(), float(errors[best]), generation, search.animals * (1 + generation * search.steps)
        )
        if errors[best] <= search.goal:
            return
        chosen = order[_follow_marks(errors[order], rng)]
        chosen[0] = best  # or the best mark could be lost
        marks, errors = marks[chosen], errors[chosen]


def _follow_marks(errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each animal, one of the marks (sorted, best first) whose pheromone reaches its sensitivity."""
    with np.errstate(invalid="ignore"):
        above = errors.astype(np.float64) - errors[0]
        # Measured in typical errors, so that the objective's offset and scale do not matter.
        pheromone = np.nan_to_num(1 / (1 + above / (np.median(above) + 1e-300)))
    sensitivity = rng.uniform(pheromone[-1], pheromone[0], len(errors))
    return rng.integers(np.searchsorted(-pheromone, -sensitivity, side="right"))


def free_search(
    objective: Objective, low: np.ndarray, high: np.ndarray, search: Search | None = None, seed: int = 0
) -> Found:
    """The best position that `generations` finds by the error goal or the last generation."""
    for found in generations(objective, low, high, search or Search(), seed):  # noqa: B007
        pass
    return found


def population_loss(network: FloatNetwork, loss: Loss, batch: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Objective:
    """The loss on (standardised, targets, row weights) of a whole stack of parameter vectors at once."""
    standardised, targets, row_weights = batch

    def objective(population: np.ndarray) -> np.ndarray:
        outputs = propagate(split_layers(population, network.sizes), network.activation, standardised)[-1]
        return row_losses(loss, outputs, targets) @ row_weights

    return objective


def weight_box(network: FloatNetwork) -> np.ndarray:
    """How far from zero to look: the range that random first weights are drawn from, biases alike."""
    edge = np.empty_like(network.parameters)
    for weights, biases in split_layers(edge, network.sizes):
        weights[:] = biases[:] = glorot_limit(weights)
    return edge


def search_weights(
    network: FloatNetwork, loss: Loss, batch: tuple[np.ndarray, np.ndarray, np.ndarray], search: Search, seed: int
) -> FloatNetwork:
    """A network of the same shape and scaling, with the weights that Free Search finds."""
    edge = weight_box(network)
    found = free_search(population_loss(network, loss, batch), -edge, edge, search, seed)
    return replace(network, parameters=found.position)
