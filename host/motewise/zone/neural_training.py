"""Trains the head's neural fuser on the reports that the nodes would send, from streets like the recorded one."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from motewise.jit import compiled, copy_into
from motewise.modelfile import get_table
from motewise.network import quantise, train_network
from motewise.recording.examples import Example
from motewise.zone.training import emission_costs, epoch_features, true_states
from motewise_core.decoder import viterbi_step
from motewise_core.model import Model
from motewise_core.zone.neural import FRESH, blend_reports, input_count, nearness
from motewise_core.zone.reporter import GROUPS

_ROWS = 120_000
_MAX_REPEATS = 60  # more augmented copies of a short recording add nothing
_SPELL_EPOCHS = 600
_SPEED_SPREAD = 0.2  # of the logarithm of speed
_EQUALISER_SPREAD_DB = (4, 3, 2, 2)  # of ever finer ripples across the bands
_NOISY_SHARE, _MAX_EXTRA_DB = 0.5, 18
_EMPTY_SHARE, _CLEAR_EPOCHS = 0.2, 7
_DOWN_SHARE = 0.1
_LOSSES = (0, 0, 0.1, 0.3)


@compiled
def _path_costs(costs_q8: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """The decoder's score of every state after each step."""
    states = costs_q8.shape[1]
    scores_q8, back = np.zeros(2 * states + 1, np.int32), np.zeros(states, np.int16)
    rows = np.empty_like(costs_q8)
    for step in range(len(costs_q8)):
        viterbi_step(scores_q8, arcs, costs_q8[step], back, states)
        copy_into(rows[step], scores_q8[:states])
    return rows


def node_reports(model: Model, node_id: int, levels_q4: np.ndarray) -> np.ndarray:
    """int16[epochs, 2 + states] as the head keeps them: trust (0 for an epoch not heard), rise and costs."""
    rows, heard = epoch_features(levels_q4, model.meta["signal"]["epoch_slices"])
    scores_q8 = _path_costs(emission_costs(model, node_id, rows), get_table(model, "all.zone.arcs"))
    reports = np.column_stack([FRESH * heard, rows[:, 2 * GROUPS] >> 3, scores_q8 >> 4])
    return np.minimum(reports, 255).astype(np.int16)


@compiled
def fuser_inputs(reports: np.ndarray, near: np.ndarray, count: int) -> np.ndarray:
    """The network's `count` inputs after each epoch of reports[epochs, nodes, 2 + states], by the head's kernel."""
    epochs, nodes, stride = reports.shape
    heard, inputs = np.zeros(nodes * stride, np.int16), np.zeros(count, np.int16)
    rows = np.empty((epochs, count), np.int16)
    for epoch in range(epochs):
        for node in range(nodes):
            if reports[epoch, node, 0]:
                copy_into(heard[node * stride : (node + 1) * stride], reports[epoch, node])
        blend_reports(heard, near, inputs, nodes, stride - 2)
        copy_into(rows[epoch], inputs)
    return rows


def train_neural(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add the fuser's network to a model that has its zone tables."""
    rng = np.random.default_rng(seed)
    truths = [true_states(model, example) for example in examples]
    lengths = np.array([len(truth) for truth in truths])
    episodes, count = [], 0
    while count < min(_ROWS, _MAX_REPEATS * lengths.sum()):
        index = rng.choice(len(examples), p=lengths / lengths.sum())
        episodes.append(_episode(model, examples[index], truths[index], rng))
        count += max(len(episodes[-1][1]), _SPELL_EPOCHS // 4)
    rows, truth = (np.concatenate(column) for column in zip(*episodes, strict=True))
    states = len(model.meta["zone"]["states"])
    epochs = min(60, max(8, 500_000 // len(rows)))
    network = train_network(
        rows, truth, hidden=(32, 16), classes=states, epochs=epochs, batch=512, decay=3e-4, seed=seed
    )
    quantise(network, model, "head.neural.", rows)


def _episode(model: Model, example: Example, truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Inputs and states for a few minutes, at another speed, perhaps mirrored, and short of some reports."""
    epoch_slices = model.meta["signal"]["epoch_slices"]
    slices = _some_slices(truth, epoch_slices, rng)
    truth = truth[slices[epoch_slices // 2 :: epoch_slices] // epoch_slices]

    layout = example.site.layout()
    nodes = layout["nodes"] = [node for node in layout["nodes"] if node[0] in example.levels]
    if rng.random() < 0.5:
        layout["nodes"] = [[node_id, sum(layout["zone_cm"]) - x_cm, y_cm] for node_id, x_cm, y_cm in nodes]
    levels = _augmented([example.levels[node[0]][slices] for node in nodes], rng)
    reports = np.stack([node_reports(model, node[0], rows) for node, rows in zip(nodes, levels, strict=True)], axis=1)

    down = rng.random(len(nodes)) < _DOWN_SHARE
    down[rng.integers(len(nodes))] = False
    reports[down | (rng.random(reports.shape[:2]) < rng.choice(_LOSSES)), 0] = 0
    inputs = fuser_inputs(reports, np.array(nearness(layout), np.int16), input_count(reports.shape[2] - 2))
    lagged = truth[np.maximum(np.arange(len(truth)) - model.meta["zone"]["lag_epochs"], 0)]
    heard = reports[:, :, 0].any(axis=1)
    return inputs[heard], lagged[heard]


def _some_slices(truth: np.ndarray, epoch_slices: int, rng: np.random.Generator) -> np.ndarray:
    """A stretch of the recording, or of its empty times joined up, since most roads are quieter than one labelled."""
    pool = np.arange(len(truth))
    if rng.random() < _EMPTY_SHARE:
        empty = np.flatnonzero(maximum_filter1d(truth, _CLEAR_EPOCHS) == 0)
        pool = empty if len(empty) >= _SPELL_EPOCHS // 4 else pool
    pace = np.exp(rng.normal(0, _SPEED_SPREAD))
    epochs = max(1, min(_SPELL_EPOCHS, int(len(pool) / pace)))
    first = rng.random() * max(0, len(pool) - epochs * pace) * epoch_slices
    places = (first + pace * (np.arange(epochs * epoch_slices) + 0.5)).astype(int)
    return pool[np.minimum(places // epoch_slices, len(pool) - 1)] * epoch_slices + places % epoch_slices


def _augmented(levels_q4: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """With another frequency response, and perhaps noisier, since the nodes' tables were fitted to the plain sound."""
    ripples = np.cos(np.pi * np.arange(1, 5)[:, None] * np.linspace(0, 1, levels_q4[0].shape[1]))
    colour_q4 = (16 * rng.normal(0, _EQUALISER_SPREAD_DB) @ ripples).astype(np.int16)
    levels_q4 = [np.where(rows > 0, np.clip(rows + colour_q4, 1, 2400), rows) for rows in levels_q4]
    if rng.random() >= _NOISY_SHARE:
        return levels_q4
    extra_q4 = 16 * rng.uniform(0, _MAX_EXTRA_DB)
    return [_noisier(rows, extra_q4, rng) for rows in levels_q4]


def _noisier(levels_q4: np.ndarray, extra_q4: float, rng: np.random.Generator) -> np.ndarray:
    """Adds the node's own quietest moments, louder by `extra_q4`."""
    loudness = levels_q4.sum(axis=1)
    heard = loudness > 0
    if not heard.any():
        return levels_q4
    quiet = np.flatnonzero(heard & (loudness <= np.quantile(loudness[heard], 0.35)))
    noise_q4 = levels_q4[np.roll(np.resize(quiet, len(levels_q4)), rng.integers(len(levels_q4)))] + np.float32(extra_q4)
    nats = np.float32(np.log(10) / 160)
    louder_q4 = np.maximum(levels_q4, noise_q4) + np.log1p(np.exp(-nats * np.abs(levels_q4 - noise_q4))) / nats
    return np.where(heard[:, None], np.minimum(louder_q4, 2400), -1).astype(np.int16)
