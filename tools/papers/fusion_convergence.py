"""The FS-BP paper's first experiment: how fast BP, Free Search and FS-BP bring down the training error.

    python -m tools.papers.fusion_convergence ../shared/data/fusion [--seeds 20] [--plot FILE]

The network has one sigmoid hidden layer, and the target is scaled to 0..1. BP is plain gradient descent at the
paper's rate. An iteration is one BP step or one generation. An evaluation is one pass over the rows, and a BP step
is charged three, since its backward pass costs about two.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from motewise.network import FloatNetwork, Search
from motewise.network.floating import back_propagate, split_layers
from motewise.network.search import Found, generations, population_loss, weight_box
from tools.markdown import print_header
from tools.papers.fusion_tables import load_intel

GOAL = 1e-3  # mean squared error
RATE = 0.3
ROWS = 100
BP_EVALUATIONS = 3
HAND_OVER = 5  # generations before BP takes over
PAPER = Search(generations=8)
SMALL = Search(animals=24, steps=6, generations=8)  # what `fuse train` uses
BUDGET = PAPER.animals * (1 + HAND_OVER * PAPER.steps) + 2000 * BP_EVALUATIONS

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
Trace = list[tuple[int, int, float]]  # iterations, evaluations, error


def simulated_field(rng: np.random.Generator, nodes: int = 120) -> tuple[np.ndarray, np.ndarray]:
    """Noisy readings of six warm spots in 50 x 50 m, each 10 m wide, and the field's true mean."""
    spots = rng.uniform(0, 50, (6, 1, 2))
    grid = np.stack(np.meshgrid(*[np.linspace(0, 50, 26)] * 2), axis=-1).reshape(-1, 2)
    at_nodes, on_grid = (
        np.exp(-np.square(at - spots).sum(axis=2) / 200) for at in (rng.uniform(0, 50, (nodes, 2)), grid)
    )
    heat = rng.random((ROWS, len(spots)))
    return heat @ at_nodes + rng.normal(0, 0.05, (ROWS, nodes)), heat @ on_grid.mean(axis=1)


def descend(network: FloatNetwork, batch: Batch, iterations: int, evaluations: int) -> Trace:
    """BP from `network` until the budget is spent, after a search that has cost so much already."""
    network = replace(network, parameters=network.parameters.copy())
    gradient = np.zeros_like(network.parameters)
    layers, gradient_layers = network.layers, split_layers(gradient, network.sizes)
    loss = population_loss(network, "squared", batch)
    steps = (BUDGET - evaluations) // BP_EVALUATIONS
    trace = []
    for step in range(1, steps + 1):
        back_propagate(layers, network.activation, "squared", batch, gradient_layers)
        network.parameters -= RATE * gradient
        if step <= 2000 or step % 100 == 0 or step == steps:
            trace.append((iterations + step, evaluations + BP_EVALUATIONS * step, 2 * float(loss(network.parameters))))
    return trace


def run(readings: np.ndarray, targets: np.ndarray, seed: int) -> dict[str, Trace]:
    hidden = round(np.sqrt(readings.shape[1] + 1)) + 2
    network = FloatNetwork.untrained(readings, (hidden,), 1, "sigmoid", np.random.default_rng(seed))
    scaled = ((targets - targets.min()) / np.ptp(targets)).astype(np.float32)
    batch = (network.standardise(readings), scaled[:, None], np.full(len(scaled), 1 / len(scaled), np.float32))
    edge, loss = weight_box(network), population_loss(network, "squared", batch)
    paper, small = (list(generations(loss, -edge, edge, search, seed)) for search in (PAPER, SMALL))

    def searched(finds: list[Found]) -> Trace:
        return [(found.generations, found.evaluations, 2 * found.error) for found in finds]

    def both(finds: list[Found]) -> Trace:
        last = finds[-1]
        return searched(finds) + descend(
            replace(network, parameters=last.position), batch, last.generations, last.evaluations
        )

    return {
        "BP": descend(network, batch, 0, 0),
        "FS-BP": both(paper[:HAND_OVER]),
        "FS-BP, small search": both(small),
        "Free Search alone": searched(paper),
    }


def summary(traces: list[np.ndarray]) -> str:
    """A table's cells: medians over seeds, with quartiles for the iterations."""
    firsts = np.array([next((row[:2] for row in trace if row[2] <= GOAL), (np.inf, np.inf)) for trace in traces])
    low, middle, high = np.quantile(firsts, [0.25, 0.5, 0.75], axis=0, method="nearest")
    final = np.median([trace[trace[:, 1] <= BUDGET][-1, 2] for trace in traces])
    cells = (
        f"{middle[0]:.0f} ({low[0]:.0f} to {high[0]:.0f}) | {middle[1]:,.0f}" if middle[0] < np.inf else "never | never"
    )
    return f"{np.isfinite(firsts[:, 0]).sum()} of {len(traces)} | {cells} | {final:.1e}"


def plot(results: dict[str, dict[str, list[np.ndarray]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.8 * len(results)), layout="constrained")
    for row, (name, methods) in zip(figure.subplots(len(results), 2, sharey="row"), results.items(), strict=True):
        for column, axes in enumerate(row):
            for method, traces in methods.items():
                axes.loglog(traces[0][:, column], np.median(traces, axis=0)[:, 2], label=method)
            axes.axhline(GOAL, color="grey", linestyle=":")
            axes.set(xlabel=("iterations", "evaluations")[column], title=name)
        row[0].set_ylabel("median training MSE")
    figure.axes[0].legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    readings, targets, days = load_intel(args.folder)
    results: dict[str, dict[str, list[np.ndarray]]] = {}
    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        rows = rng.choice(np.flatnonzero(days <= 3), ROWS, replace=False)
        for name, data in {
            "120 simulated nodes": simulated_field(rng),
            "Intel lab": (readings[rows], targets[rows]),
        }.items():
            for method, trace in run(*data, seed).items():
                results.setdefault(name, {}).setdefault(method, []).append(np.array(trace))
    print_header("Data", "Method", f"Reached {GOAL}", "Iterations", "Evaluations", f"MSE after {BUDGET:,} evaluations")
    for name, methods in results.items():
        for method, traces in methods.items():
            print(f"| {name} | {method} | {summary(traces)} |")
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
