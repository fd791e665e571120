"""Trains a bank of HMMs, stores it for the core, and scores many sequences with the core's kernels."""

from collections.abc import Sequence

import numpy as np

from motewise.events.baum_welch import Hmm, baum_welch, flat_start
from motewise.hmm import Q8, quantise_arcs
from motewise.jit import compiled
from motewise.modelfile import get_table, put_table
from motewise_core.decoder import viterbi_step
from motewise_core.flow.bank import MAX_SYMBOLS, bank_finish, bank_start, symbol_costs
from motewise_core.model import Model
from motewise_core.viper import ptr16, ptr32

_ROUNDS = 15
_TOLERANCE = 1e-3
_PRIOR = 0.5


def select_sequences(values: np.ndarray, bounds: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the sequences, stored end to end, for which `which` is true."""
    lengths = np.diff(bounds)
    return values[np.repeat(which, lengths)], np.append(0, np.cumsum(lengths[which]))


def train_bank(symbols: np.ndarray, bounds: np.ndarray, labels: np.ndarray, states: int, alphabet: int) -> list[Hmm]:
    """An HMM for each class from 0 to the highest label. Sequences labelled -1 are left out."""
    bank = []
    for label in range(labels.max() + 1):
        own = select_sequences(symbols, bounds, labels == label)
        start = flat_start(*own, states, alphabet)
        bank.append(baum_welch(start, *own, rounds=_ROUNDS, tolerance=_TOLERANCE, prior=_PRIOR)[0])
    return bank


def store_bank(bank: Sequence[Hmm], model: Model, prefix: str) -> None:
    """Add the tables for `motewise_core.flow.bank.Bank(model, prefix)`."""
    states = len(bank[0].transitions)
    joined = np.zeros((len(bank) * states, len(bank) * states))
    for at, hmm in zip(range(0, len(joined), states), bank, strict=True):
        joined[at : at + states, at : at + states] = hmm.transitions
    costs_q8 = -Q8 * np.log(np.maximum([hmm.emissions for hmm in bank], 1e-55))  # the floor keeps costs in int16
    put_table(model, prefix + "arcs", quantise_arcs(joined))
    put_table(model, prefix + "costs", np.rint(costs_q8).astype(np.int16).transpose(2, 0, 1))


def bank_costs(model: Model, prefix: str, symbols: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """int32 [sequence, class]: minus the log-likelihood of the best path, in 1/256 nat, as a board computes it."""
    table, lengths = get_table(model, prefix + "costs"), np.diff(bounds)
    alphabet, classes, states = table.shape
    if len(lengths) and not (lengths.min() > 0 and lengths.max() <= MAX_SYMBOLS):
        raise ValueError(f"a sequence must have 1 to {MAX_SYMBOLS} symbols")
    if len(symbols) and not (symbols.min() >= 0 and symbols.max() < alphabet):
        raise ValueError(f"symbols must be from 0 to {alphabet - 1}")
    return _decode(table.ravel(), get_table(model, prefix + "arcs"), classes, states, symbols, bounds)


@compiled
def _decode(
    table: np.ndarray, arcs: np.ndarray, classes: int, states: int, symbols: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    count = classes * states
    totals_q8 = np.empty((len(bounds) - 1, classes), np.int32)
    scores_q8, costs_q8, back = np.zeros(2 * count + 1, np.int32), np.zeros(count, np.int32), np.zeros(count, np.int16)
    for sequence in range(len(totals_q8)):
        offset_q8 = 0
        for step in range(bounds[sequence], bounds[sequence + 1]):
            symbol_costs(ptr32(costs_q8), ptr16(table), symbols[step], count)
            if step == bounds[sequence]:
                bank_start(scores_q8, costs_q8, classes, states)
            else:
                viterbi_step(ptr32(scores_q8), ptr16(arcs), ptr32(costs_q8), ptr16(back), count)
                offset_q8 += scores_q8[2 * count]
        bank_finish(scores_q8, totals_q8[sequence], classes, states, offset_q8)
    return totals_q8
