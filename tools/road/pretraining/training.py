"""Fits the detector to simulated streets. Needs PyTorch."""

import sys

import numpy as np
import torch

from tools.road.pretraining.network import Network, loss
from tools.road.pretraining.simulation import STREET_SLICES, StreetSimulator
from tools.road.pretraining.targets import Example, example

_SHORT_SLICES = 80  # of a piece of a street, which teaches the first and last seconds of a recording
_BATCH_ROWS = 8192
_SHORT_EVERY = 5  # steps
_LATEST_CHANGE = 128  # steps into a street
_RATE = 0.006
_EXACT_SHARE = 0.7  # of the steps, before the weights are rounded


def simulate(
    simulator: StreetSimulator, streets: int, for_gusts: bool, rng: np.random.Generator
) -> tuple[Example, Example]:
    """Whole streets, and short pieces of them. Each field has a row for each."""
    whole, short = [], []
    for _ in range(streets):
        street = simulator.street(for_gusts)
        whole.append(example(street, 0, STREET_SLICES, rng))
        for first in rng.integers(STREET_SLICES - _SHORT_SLICES, size=1 + street.is_dense):
            short.append(example(street, int(first), _SHORT_SLICES, rng))
    return _stack(whole), _stack(short)


def _stack(examples: list[Example]) -> Example:
    return Example(*map(np.stack, zip(*examples, strict=True)))


def fit(network: Network, whole: Example, short: Example, steps: int, rng: np.random.Generator) -> None:
    """Muon for the hidden weights and Adam for the rest, with a rate that falls linearly over the last 60%."""
    hidden = [linear.get_parameter("weight") for linear in list(network.linears)[:-1]]
    rest = [each for each in network.parameters() if all(each is not weights for weights in hidden)]
    optimisers = torch.optim.Muon(hidden, _RATE, weight_decay=0.01), torch.optim.Adam(rest, _RATE / 3)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 100, 1, (1 - step / steps) / 0.6))
        for each in optimisers
    ]

    mean = 0.0
    for step in range(steps):
        source = whole if step % _SHORT_EVERY else short
        rows = rng.integers(len(source.inputs), size=_BATCH_ROWS // source.inputs.shape[1])
        batch = Example(*(field[rows] for field in source))
        if step % _SHORT_EVERY == 1:  # as when a node changes detectors: the network starts anew, but not its inputs
            batch = batch.since(int(rng.integers(_LATEST_CHANGE)))
        network.is_quantised = step >= _EXACT_SHARE * steps
        value = loss(network(torch.from_numpy(batch.inputs), is_coarse=True), batch)
        network.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        network.clip()
        mean += (value.item() - mean) / (step % 1000 + 1)
        if step % 1000 == 999:
            print(f"step {step + 1} of {steps}: loss {mean:.4f}", file=sys.stderr)
