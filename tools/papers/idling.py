"""The idling paper's experiment: reports saved and accuracy lost, against noise and against t_idle.

    python -m tools.papers.idling [--clips ../shared/data/road] [--plots docs/img]

The paper drew its spectra from SensIT, which was not available. As there, clean spectra get noise of
strength beta added; here beta is the ambient power over that of a car at 6 m. With --clips, the training
steps use the real clips in train/ and the runs those in test/; without, the sound is generated.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from motewise.cluster import choose_methods
from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.scores import score
from motewise.spectrum import band_levels, default_signal
from motewise.synth import Road, Scene, street
from motewise.zone.training import EMISSIONS, train_zone
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model
from tools.markdown import print_header

SIGNAL = default_signal()
SLICE_S = slice_ms(SIGNAL) / 1000
TRAINING_STEPS, RUN_STEPS = 3000, 500
CLUSTERS = ((4, 1), (5, 2))  # n, y
BETAS = (0.01, 0.03, 0.1, 0.3, 1.0)
SWEEP_BETA = 0.03
IDLE_RANGES = ((1, 1), (1, 3), (2, 6), (4, 12), (8, 24))
_NOISE_SNR_DB = 15

Runs = np.ndarray  # [run, (traffic ratio, always's accuracy, paper's accuracy)]


def heard(nodes: int, road: Road) -> Example:
    site = street(nodes=nodes)
    scene = Scene(site, road)
    blocks = [[band_levels(row.astype(np.int32) << 16, SIGNAL) for row in block] for block in scene.blocks()]
    return Example(
        site, scene.labels, dict(zip(site.node_ids, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
    )


class Spectra:
    """Traffic and noise, rendered once and mixed in power at any beta."""

    def __init__(self, nodes: int, steps: int, clips: Path | None, seed: int) -> None:
        road = Road(minutes=(steps + 1) * SIGNAL["epoch_slices"] * SLICE_S / 60, most_at_once=2, clips=clips, seed=seed)
        self._traffic = heard(nodes, replace(road, snr_db=60, distractors_per_hour=0))
        self._noise = heard(nodes, replace(road, per_hour=0, snr_db=_NOISE_SNR_DB, distractors_per_hour=0))

    def mixed(self, beta: float) -> Example:
        levels = {}
        for node, traffic_q4 in self._traffic.levels.items():
            noise = beta * 10 ** ((self._noise.levels[node] / 16 + _NOISE_SNR_DB) / 10)
            levels[node] = np.rint(160 * np.log10(10 ** (traffic_q4 / 160) + noise)).astype(np.int16)
        return replace(self._traffic, levels=levels)


def compare(model: Model, test: Example, runs: int, idle_nodes: int, idle_ranges: list[tuple[int, int]]) -> list[Runs]:
    """`paper` at each range of t_idle against `always`, run by run."""
    slices = RUN_STEPS * SIGNAL["epoch_slices"]
    policies = [
        choose_methods(model, test.site, "always", "vote"),
        *(
            choose_methods(model, test.site, "paper", "vote", idle_nodes=idle_nodes, idle_epochs=span)
            for span in idle_ranges
        ),
    ]
    frames, accuracy = np.empty((2, len(policies), runs))
    for run in range(runs):
        part = test.part(run * slices, (run + 1) * slices, SLICE_S)
        for at, methods in enumerate(policies):
            result = replay_levels(model, part.site, part.levels, methods)
            frames[at, run], accuracy[at, run] = result.frames_up, score(result, part.labels)["state_accuracy"]
    return [np.column_stack([frames[at] / frames[0], accuracy[0], accuracy[at]]) for at in range(1, len(policies))]


def interval(values: np.ndarray) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval."""
    return values.mean(), stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))


def row(first: str, runs: Runs) -> str:
    cells = [interval(column) for column in (*runs.T, runs[:, 1] - runs[:, 2])]
    return f"| {first} | " + " | ".join(f"{mean:.3f} ± {half:.3f}" for mean, half in cells) + " |"


def plot(path: Path, label: str, ticks: list[str], results: dict[tuple[int, int], list[Runs]]) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    traffic, accuracy = figure.subplots(1, 2)
    for colour, ((nodes, idle_nodes), points) in zip(("C0", "C1"), results.items(), strict=True):
        for axes, column, style, name in (
            (traffic, 0, "-o", f"n={nodes}, y={idle_nodes}"),
            (accuracy, 1, "--", f"always, n={nodes}"),
            (accuracy, 2, "-o", f"paper, n={nodes}, y={idle_nodes}"),
        ):
            means, halves = zip(*(interval(runs[:, column]) for runs in points), strict=True)
            axes.errorbar(ticks, means, halves, fmt=style, color=colour, label=name, capsize=3, markersize=4)
    traffic.set(xlabel=label, ylabel="reports, paper / always", ylim=(0, 1))
    accuracy.set(xlabel=label, ylabel="state accuracy")
    for axes in (traffic, accuracy):
        axes.legend(fontsize=8)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=Path)
    parser.add_argument("--plots", type=Path)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--emission", choices=EMISSIONS, default="histogram")
    options = parser.parse_args()
    by_noise: dict[tuple[int, int], list[Runs]] = {cluster: [] for cluster in CLUSTERS}
    by_idle = {}
    for nodes, idle_nodes in CLUSTERS:
        training = Spectra(nodes, TRAINING_STEPS, options.clips and options.clips / "train", seed=1)
        test = Spectra(nodes, options.runs * RUN_STEPS, options.clips and options.clips / "test", seed=2)
        for beta in BETAS:
            model = Model("road", {"signal": SIGNAL, "classes": ["light", "heavy"]})
            train_zone(model, [training.mixed(beta)], options.emission)
            ranges = list(IDLE_RANGES if beta == SWEEP_BETA else IDLE_RANGES[:1])
            results = compare(model, test.mixed(beta), options.runs, idle_nodes, ranges)
            by_noise[nodes, idle_nodes].append(results[0])
            if beta == SWEEP_BETA:
                by_idle[nodes, idle_nodes] = results
    for name, label, ticks, table in (
        ("paper-noise", "noise strength β", [f"{beta:g}" for beta in BETAS], by_noise),
        ("paper-idle", "t_idle, in steps", [f"{a}" if a == b else f"{a} to {b}" for a, b in IDLE_RANGES], by_idle),
    ):
        print_header(f"n, y; {label}", "Traffic ratio", "Accuracy, always", "Accuracy, paper", "Lost")
        for (nodes, idle_nodes), points in table.items():
            for tick, runs in zip(ticks, points, strict=True):
                print(row(f"{nodes}, {idle_nodes}; {tick}", runs))
        if options.plots:
            options.plots.mkdir(parents=True, exist_ok=True)
            plot(options.plots / f"{name}.png", label, ticks, table)


if __name__ == "__main__":
    main()
