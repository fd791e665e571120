"""The ways to fit cleaned readings (a line, BP, FS-BP), and the choice among them on held-out time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from motewise._common.metrics import macro_f1
from motewise._common.output import Advance
from motewise.network import FloatNetwork, Search, train_network
from motewise.network.floating import Activation, parameter_count

METHODS = ("linear", "bp", "fs-bp")
FOLDS = 3
MEMBERS = 3
_SEARCH = Search(animals=24, steps=6, generations=8)
_STEPS = 800
_RIDGES = (1e-9, 1e-4, 1e-3, 3e-3, 1e-2, 1e-1)
_DRIFT_ROWS = 64
_CLASS_DRIFT, _NUMBER_DRIFT = 1.5, 0.15  # noise blurs a number, but only moves a class boundary
_NOISE_ROWS = 8192
_MARGIN = 0.03  # a more elaborate fit must cut the validation error by this share


@dataclass(frozen=True)
class Hyperparameters:
    """`memory`: recent changes are inputs too. `regularised`: trained with drift noise and more weight decay."""

    method: str
    memory: bool = False
    regularised: bool = False
    ridge: float = 0.0


@dataclass(frozen=True)
class Problem:
    """Cleaned int16 features in time order, with class numbers (of `classes`) or numbers (`classes` 0)."""

    features: np.ndarray
    targets: np.ndarray
    classes: int
    hidden: int
    activation: Activation
    seed: int

    def rows(self, chosen: np.ndarray) -> "Problem":
        return replace(self, features=self.features[chosen], targets=self.targets[chosen])

    def error(self, outputs: np.ndarray) -> float:
        """RMSE, or 1 - macro-F1."""
        if self.classes:
            return 1 - macro_f1(self.targets, outputs.argmax(axis=1))
        return float(np.sqrt(np.mean(np.square(outputs[:, 0] - self.targets))))


def summed_outputs(parts: list[FloatNetwork], features: np.ndarray) -> np.ndarray:
    return np.sum([part.outputs(features[:, : part.sizes[0]]) for part in parts], axis=0)


def fit(problem: Problem, candidate: Hyperparameters) -> list[FloatNetwork]:
    """Networks whose outputs add up to the result.

    For a number they are a line and a network fitted to what the line misses. The line then carries
    the result outside the training range, where a network alone bends.
    """
    sensors = problem.features.shape[1] // 2
    inputs = np.ascontiguousarray(problem.features[:, : 2 * sensors if candidate.memory else sensors])
    parts, targets, weights = [], problem.targets, None
    if problem.classes:
        weights = np.bincount(targets)[targets] ** -0.75  # most of the way to balanced classes, as macro-F1 wants
    else:
        parts.append(_fit_line(inputs, targets, candidate.ridge))
        if candidate.method == "linear":
            return parts
        targets = targets - parts[0].outputs(inputs)[:, 0]

    batch = min(256, max(16, len(inputs) // 8))
    network = train_network(
        inputs,
        targets,
        hidden=() if candidate.method == "linear" else (problem.hidden,),
        activation=problem.activation,
        loss="softmax" if problem.classes else "squared",
        classes=problem.classes,
        weights=weights,
        epochs=max(4, math.ceil(_STEPS * batch / len(inputs))),
        batch=batch,
        rate=0.03 if problem.classes else 0.02,
        decay=(1e-3 if problem.classes else 5e-3) if candidate.regularised else 3e-5,
        seed=problem.seed,
        search=_SEARCH if candidate.method == "fs-bp" else None,
        augment=_drift_augmenter(problem, inputs.shape[1], batch) if candidate.regularised else None,
    )
    return [*parts, network]


def fit_averaged(problem: Problem, candidate: Hyperparameters) -> list[FloatNetwork]:
    """As `fit`, with the mean of a few networks side by side in one layer, to depend less on the seed."""
    if candidate.method == "linear":
        return fit(problem, candidate)
    fits = [fit(replace(problem, seed=MEMBERS * problem.seed + member), candidate) for member in range(MEMBERS)]
    *line, first = fits[0]
    sizes = (first.sizes[0], MEMBERS * problem.hidden, first.sizes[-1])
    mean = replace(first, sizes=sizes, parameters=np.empty(parameter_count(sizes), np.float32))
    (weights, biases), (last_weights, last_biases) = mean.layers
    hidden, last = zip(*(parts[-1].layers for parts in fits), strict=True)
    weights[:], biases[:] = (np.hstack(column) for column in zip(*hidden, strict=True))
    last_weights[:] = np.vstack([layer[0] for layer in last]) / MEMBERS
    last_biases[:] = np.mean([layer[1] for layer in last], axis=0)
    return [*line, mean]


def _fit_line(inputs: np.ndarray, targets: np.ndarray, ridge: float) -> FloatNetwork:
    line = FloatNetwork.untrained(inputs, (), 1, "relu", np.random.default_rng(0))
    standard = line.standardise(inputs).astype(np.float64)
    covariance = standard.T @ standard / len(inputs) + ridge * np.eye(inputs.shape[1])
    weights, biases = line.layers[0]
    weights[:, 0] = np.linalg.solve(covariance, standard.T @ (targets - targets.mean()) / len(inputs))
    biases[:] = targets.mean()
    return line


def _drift_augmenter(
    problem: Problem, width: int, batch: int
) -> Callable[[np.ndarray, np.random.Generator], np.ndarray]:
    """Adds drift to a batch's readings, but not to their recent changes. Drawn once: drawing is slower than a step."""
    drift = _drift(problem) * (_CLASS_DRIFT if problem.classes else _NUMBER_DRIFT)
    noise = np.zeros((_NOISE_ROWS + batch, width), np.float32)
    noise[:, : len(drift)] = drift * np.random.default_rng(problem.seed).standard_normal((len(noise), len(drift)))
    return lambda rows, rng: rows + noise[rng.integers(_NOISE_ROWS) :][: len(rows)]


def _drift(problem: Problem) -> np.ndarray:
    """The standard deviation of each sensor's slow drift: the moving average of what the target does not explain.

    Drift is correlated between rows, so a fit can mistake it for signal. Noise of the same size prevents that.
    """
    readings = problem.features[:, : problem.features.shape[1] // 2].astype(np.float64)
    targets = problem.targets
    design = np.eye(problem.classes)[targets] if problem.classes else np.column_stack([targets, np.ones(len(targets))])
    sums = np.cumsum(readings - design @ np.linalg.lstsq(design, readings)[0], axis=0)
    rows = max(1, min(_DRIFT_ROWS, len(sums) // 4))
    return ((sums[rows:] - sums[:-rows]) / rows).std(axis=0)


def time_folds(problem: Problem) -> np.ndarray:
    """Each row's fold: an unbroken stretch of time, taken class by class so that no fold lacks a class."""
    groups = problem.targets if problem.classes else np.zeros(len(problem.targets), int)
    folds = np.zeros(len(groups), int)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        folds[rows] = (np.arange(len(rows)) * FOLDS // len(rows) + (group if len(rows) < FOLDS else 0)) % FOLDS
    return folds


def choose(problem: Problem, method: str, memory: bool, advance: Advance) -> tuple[Hyperparameters, dict[str, float]]:
    """The candidate to use, and each method's best validation error. `advance` is called with shares of 1."""
    folds = time_folds(problem)
    memories = (False, True) if memory else (False,)

    def best_of(candidates: list[Hyperparameters]) -> tuple[Hyperparameters, float]:
        errors = []
        for candidate in candidates:
            outputs = np.zeros((len(folds), problem.classes or 1))
            for fold in np.unique(folds):
                held = folds == fold
                outputs[held] = summed_outputs(fit(problem.rows(~held), candidate), problem.features[held])
            errors.append(problem.error(outputs))
            advance(1 / len(METHODS) / len(candidates))
        return min(zip(candidates, errors, strict=True), key=lambda tried: tried[1] * (1 + _MARGIN * tried[0].memory))

    if problem.classes:
        lines = [
            Hyperparameters("linear", with_memory, regularised)
            for with_memory in memories
            for regularised in (False, True)
        ]
    else:
        lines = [Hyperparameters("linear", with_memory, ridge=ridge) for with_memory in memories for ridge in _RIDGES]
    best = {"linear": best_of(lines)}
    if method != "linear":
        first = replace(best["linear"][0], method="bp" if method == "auto" else method)
        nets = [
            replace(first, memory=with_memory, regularised=regularised)
            for with_memory in memories
            for regularised in (True, False)
        ]
        best[first.method] = best_of(nets)
    if method == "auto":
        best["fs-bp"] = best_of([replace(best["bp"][0], method="fs-bp")])
        method = "linear"
        for other in METHODS[1:]:
            if best[other][1] < best[method][1] * (1 - _MARGIN):
                method = other
    return best[method][0], {name: error for name, (_, error) in best.items()}
