"""Runs the core's flow kernels over many uses, so that training and `classify` see what a node sees."""

from typing import NamedTuple

import numpy as np

from motewise.events.bank import bank_costs
from motewise.jit import compiled
from motewise.network import run_quantised
from motewise_core.flow.recogniser import (
    BANK,
    END,
    FEATURES,
    MAX_FLOW,
    NETWORK,
    STATS_WORDS,
    TOP_FLOW,
    best_percent,
    flow_inputs,
    flow_step,
)
from motewise_core.model import Model
from motewise_core.network import class_costs
from motewise_core.viper import ptr32


class Features(NamedTuple):
    stats: np.ndarray  # int32 [use, word]
    symbols: np.ndarray  # of all uses, end to end
    bounds: np.ndarray


def scale_flows(flows_ml_s: np.ndarray, top_ml_s: float) -> np.ndarray:
    return np.clip(np.rint(flows_ml_s * (TOP_FLOW / top_ml_s)), 0, MAX_FLOW).astype(np.int16)


def extract_features(flows: np.ndarray, bounds: np.ndarray) -> Features:
    """`flows` are on the model's scale. Each use has 1 to MAX_STEPS of them."""
    stats, symbols = _extract_features(flows, bounds)
    return Features(stats, symbols, bounds + np.arange(len(bounds)))


def network_inputs(model: Model, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs for each use, and the bank's costs among them."""
    totals_q8 = bank_costs(model, BANK, features.symbols, features.bounds)
    return _inputs(features.stats, totals_q8), totals_q8


def recognise(model: Model, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Each use's class, and the confidence in it from 0 to 100."""
    outputs_q8 = run_quantised(model, NETWORK, network_inputs(model, features)[0])
    best = outputs_q8.argmax(axis=1)
    return best, _percents(outputs_q8, best)


@compiled
def _extract_features(flows: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stats = np.zeros((len(bounds) - 1, STATS_WORDS), np.int32)
    symbols = np.full(len(flows) + len(stats), END, np.int16)
    for use in range(len(stats)):
        row = ptr32(stats[use])
        for step in range(bounds[use], bounds[use + 1]):
            symbols[step + use] = flow_step(row, np.int64(flows[step]))
    return stats, symbols


@compiled
def _inputs(stats: np.ndarray, totals_q8: np.ndarray) -> np.ndarray:
    classes = totals_q8.shape[1]
    inputs = np.empty((len(stats), FEATURES + 1 + 2 * classes), np.int16)
    for use in range(len(stats)):
        flow_inputs(stats[use], totals_q8[use], inputs[use], classes)
    return inputs


@compiled
def _percents(outputs_q8: np.ndarray, best: np.ndarray) -> np.ndarray:
    costs_q8, percents = np.empty(outputs_q8.shape[1], np.int32), np.empty(len(best), np.int32)
    for use in range(len(best)):
        class_costs(outputs_q8[use], costs_q8, len(costs_q8), best[use])
        percents[use] = best_percent(costs_q8, len(costs_q8))
    return percents
