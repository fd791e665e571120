"""The paper's model: zone states, transitions by counting, and each node's emission tables."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from motewise.errors import MotewiseError
from motewise.hmm import Q8, decode, quantise_arcs, quantise_costs
from motewise.jit import compiled, copy_into
from motewise.modelfile import get_table, put_table
from motewise.network import FloatNetwork, quantise, run_quantised, train_network
from motewise.recording.examples import Example, zone_counts
from motewise_core.features.timing import epoch_ms, max_lag_epochs
from motewise_core.model import Model
from motewise_core.zone.reporter import BIN_SHIFT, BINS, FEATURES, GROUPS, NETWORK_INPUTS, zone_add, zone_features

EMISSIONS = ("network", "histogram")
MAX_STATES = 45  # eight classes, two at once; a report has a byte for each

_NETWORK_WEIGHT = 4.0  # it already sees seconds back, so sticky transitions would only make it late
_HISTOGRAM_WEIGHT = 0.25  # neighbouring bands repeat each other
_PRIOR_KEPT = 0.45
_MAX_ROWS = 60_000


def zone_states(classes: int, most_at_once: int) -> list[list[int]]:
    """Every count per class up to the limit, emptiest first: (0,0) (1,0) (0,1) (2,0) (1,1) (0,2)."""
    if math.comb(classes + most_at_once, classes) > MAX_STATES:
        raise MotewiseError(
            f"{classes} classes with most_at_once = {most_at_once} give more than {MAX_STATES} zone states; "
            "lower most_at_once (the pass counter has no such limit)"
        )
    return [
        [vehicles.count(index) for index in range(classes)]
        for total in range(most_at_once + 1)
        for vehicles in itertools.combinations_with_replacement(range(classes), total)
    ]


def true_states(model: Model, example: Example) -> np.ndarray:
    """The state in the middle of each whole epoch; where too many vehicles share the zone, the nearest one."""
    signal = model.meta["signal"]
    times_s = (np.arange(example.slices // signal["epoch_slices"]) + 0.5) * epoch_ms(signal) / 1000
    counts = zone_counts(example.site, example.labels, model.meta["classes"], times_s)
    seen, which = np.unique(counts, axis=0, return_inverse=True)
    apart = np.square(seen[:, None] - np.array(model.meta["zone"]["states"])).sum(axis=2)
    return apart.argmin(axis=1)[which.ravel()]


def reported_states(model: Model, example: Example) -> np.ndarray:
    """What a faultless node would report at each epoch."""
    truth = true_states(model, example)
    return truth[np.maximum(np.arange(len(truth)) - model.meta["zone"]["lag_epochs"], 0)]


def count_transitions(states: list[list[int]], paths: Sequence[np.ndarray]) -> np.ndarray:
    """a_ij = n_ij / n_i, where at most one vehicle enters or leaves. Every allowed step starts with a count."""
    table = np.array(states)
    allowed = np.abs(table[:, None] - table).sum(axis=2) <= 1
    counts = 0.5 + 4 * np.eye(len(states))
    for path in paths:
        np.add.at(counts, (path[:-1], path[1:]), 1)
    counts *= allowed
    return counts / counts.sum(axis=1, keepdims=True)


@compiled
def epoch_features(levels_q4: np.ndarray, epoch_slices: int) -> tuple[np.ndarray, np.ndarray]:
    """What a node computes each epoch, by its own kernels, and whether it heard that epoch."""
    epochs, bands_per_group = len(levels_q4) // epoch_slices, levels_q4.shape[1] // GROUPS
    rows, heard = np.zeros((epochs, FEATURES), np.int16), np.zeros(epochs, np.bool_)
    sums_q4, floors_q8, features_q4 = (
        np.zeros(GROUPS, np.int32),
        np.zeros(GROUPS, np.int32),
        np.zeros(FEATURES, np.int16),
    )
    for epoch in range(epochs):
        for at in range(epoch * epoch_slices, (epoch + 1) * epoch_slices):
            if levels_q4[at].max() <= 0:
                sums_q4[:] = 0
                break
            zone_add(levels_q4[at], sums_q4, bands_per_group)
        else:
            zone_features(sums_q4, floors_q8, features_q4, epoch_slices * bands_per_group)
            copy_into(rows[epoch], features_q4)
            heard[epoch] = True
    return rows, heard


@dataclass
class _Histograms:
    log_probabilities: np.ndarray  # [state, group, bin]
    lowest_q4: int

    def outputs(self, levels_q4: np.ndarray) -> np.ndarray:
        return self.log_probabilities[:, np.arange(GROUPS), _bins(levels_q4, self.lowest_q4)].sum(axis=2).T


@dataclass
class FloatZone:
    """The zone model before quantisation, by the prefix of each node's tables."""

    transitions: np.ndarray
    emissions: dict[str, FloatNetwork | _Histograms]


def _bins(levels_q4: np.ndarray, lowest_q4: int) -> np.ndarray:
    return np.clip((levels_q4 - lowest_q4) >> BIN_SHIFT, 0, BINS - 1)


def _observed(model: Model, features_q4: np.ndarray) -> np.ndarray:
    """The columns that this model's emissions read."""
    by_network = model.meta["zone"]["emission"] == "network"
    return features_q4[:, :NETWORK_INPUTS] if by_network else features_q4[:, NETWORK_INPUTS:]


def _fit_histograms(model: Model, prefix: str, rows: np.ndarray, truth: np.ndarray, states: int) -> _Histograms:
    lowest_q4 = model.meta["zone"]["lowest_q4"]
    counts = np.zeros((states, GROUPS, BINS))
    np.add.at(counts, (truth[:, None], np.arange(GROUPS), _bins(rows, lowest_q4)), 1)
    counts = gaussian_filter1d(counts, 0.7, axis=2) + 0.15
    counts += 20 * counts.sum(axis=0) / counts[:, 0].sum()  # a rare state sounds like the rest, so transitions decide
    log_probabilities = _HISTOGRAM_WEIGHT * np.log(counts / counts.sum(axis=2, keepdims=True))
    put_table(model, prefix + "histograms_q8", np.rint(-log_probabilities * Q8).astype(np.int16))
    return _Histograms(log_probabilities, lowest_q4)


def _fit_network(
    model: Model, prefix: str, rows: np.ndarray, truth: np.ndarray, states: int, start: FloatNetwork | None, seed: int
) -> FloatNetwork:
    rounds = max(2, min(60, (300_000 if start else 800_000) // len(rows)))
    network = train_network(
        rows, truth, hidden=(16,), classes=states, epochs=rounds, decay=8e-3, start=start, seed=seed, batch=512
    )
    network.scale_outputs(_NETWORK_WEIGHT, _NETWORK_WEIGHT * _prior_shift(truth, states))
    quantise(network, model, prefix, rows)
    return network


def _prior_shift(truth: np.ndarray, states: int) -> np.ndarray:
    """The transitions already favour common states, so the network gives up part of its own prior."""
    counts = np.bincount(truth, minlength=states) + 0.01 * len(truth)
    return -(1 - _PRIOR_KEPT) * np.log(counts / counts.sum())


def train_zone(model: Model, examples: Sequence[Example], emission: str = "network", seed: int = 0) -> FloatZone:
    """Add the zone HMM: pooled emission tables for any node, and its own for each node that was recorded."""
    states = zone_states(len(model.meta["classes"]), max(example.site.most_at_once for example in examples))
    # A node is right more often about a moment ago, so its report lags by as much as a live state may.
    lag_epochs = max_lag_epochs(model.meta["signal"])
    model.meta["zone"] = {"states": states, "emission": emission, "lag_epochs": lag_epochs}
    model.meta["zone"]["length_m"] = round(np.median([np.ptp(example.site.zone_m) for example in examples]))
    paths = [reported_states(model, example) for example in examples]
    floats = FloatZone(count_transitions(states, paths), {})
    put_table(model, "all.zone.arcs", quantise_arcs(floats.transitions))

    parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {"node.zone.": []}
    for example, path in zip(examples, paths, strict=True):
        for node_id, levels_q4 in example.levels.items():
            rows, heard = epoch_features(levels_q4, model.meta["signal"]["epoch_slices"])
            for prefix in ("node.zone.", f"node{node_id}.zone.") if heard.any() else ():
                parts.setdefault(prefix, []).append((rows[heard], path[heard]))
    loudest_q4 = max(np.percentile(rows[:, NETWORK_INPUTS:], 99.9) for rows, _ in parts["node.zone."])
    model.meta["zone"]["lowest_q4"] = int(loudest_q4) - ((BINS - 1) << BIN_SHIFT)
    pooled = None
    for prefix, pairs in parts.items():
        rows, truth = (np.concatenate(column) for column in zip(*pairs, strict=True))
        rows = _observed(model, rows)
        if emission == "histogram":
            floats.emissions[prefix] = _fit_histograms(model, prefix, rows, truth, len(states))
            continue
        stride = len(rows) // _MAX_ROWS + 1
        floats.emissions[prefix] = network = _fit_network(
            model, prefix, rows[::stride], truth[::stride], len(states), pooled, seed
        )
        pooled = pooled or network
    return floats


def table_prefix(model: Model, node_id: int) -> str:
    own = f"node{node_id}.zone."
    return own if any(name.startswith(own) for name in model.tables) else "node.zone."


def emission_costs(model: Model, node_id: int, features_q4: np.ndarray) -> np.ndarray:
    """int32[epochs, states] in q8, as that node computes them, apart from a constant per epoch."""
    prefix = table_prefix(model, node_id)
    zone, observed = model.meta["zone"], _observed(model, features_q4)
    if zone["emission"] == "histogram":
        histograms = _Histograms(-get_table(model, prefix + "histograms_q8") / Q8, zone["lowest_q4"])
        return quantise_costs(histograms.outputs(observed))
    return quantise_costs(run_quantised(model, prefix, observed) / Q8)


def fixed_point_loss(model: Model, floats: FloatZone, examples: Sequence[Example]) -> dict[str, float]:
    """Single nodes' live state accuracy with float tables and a float Viterbi, against the integer ones."""
    right_float = right_fixed = total = 0
    with np.errstate(divide="ignore"):
        log_transitions = np.log(floats.transitions)
    for example in examples:
        truth = reported_states(model, example)
        for node_id, levels_q4 in example.levels.items():
            rows, heard = epoch_features(levels_q4, model.meta["signal"]["epoch_slices"])
            if not heard.any():
                continue
            rows = rows[heard]
            likelihoods = floats.emissions[table_prefix(model, node_id)].outputs(_observed(model, rows))
            right_float += int((_float_live_states(likelihoods, log_transitions) == truth[heard]).sum())
            live = decode(emission_costs(model, node_id, rows), get_table(model, "all.zone.arcs"))[1]
            right_fixed += int((live == truth[heard]).sum())
            total += len(rows)
    return {"float": right_float / total, "fixed": right_fixed / total} if total else {}


def _float_live_states(log_likelihoods: np.ndarray, log_transitions: np.ndarray) -> np.ndarray:
    """The reference for the fixed-point decoder, so it must not share its arithmetic."""
    scores = np.zeros(len(log_transitions))
    live = np.empty(len(log_likelihoods), np.intp)
    for step, row in enumerate(log_likelihoods):
        scores = (scores[:, None] + log_transitions).max(axis=0) + row
        live[step] = scores.argmax()
    return live
