"""The sparse-recovery experiments of Zhai 2024, beside the peers: `python -m tools.papers.locate_solvers`.

Θ is Gaussian and s has K ones. The error is |estimate - s| / |s| in root mean square over the trials, which is
the RMSE of s times sqrt(N / K). Times are medians of CPU time; run it with OPENBLAS_NUM_THREADS=1.
"""

import argparse
import logging
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from motewise.locate import solve_sparse
from motewise.locate.sparse import Form
from tools.markdown import print_header
from tools.papers import locate_peers as peers


@dataclass(frozen=True)
class Size:
    cells: int = 256
    sensors: int = 64
    sources: int = 5
    snr_db: float = 20
    iterations: int = 200


@dataclass
class Problem:
    size: Size
    dictionary: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    noise_variance: float


Solver = Callable[[Problem], np.ndarray]


def make_problem(size: Size, seed: int) -> Problem:
    rng = np.random.default_rng([7, seed])
    dictionary = rng.normal(size=(size.sensors, size.cells)) / np.sqrt(size.sensors)
    truth = np.zeros(size.cells)
    truth[rng.choice(size.cells, size.sources, replace=False)] = 1
    clean = dictionary @ truth
    noise_variance = float(np.mean(clean**2) * 10 ** (-size.snr_db / 10))
    return Problem(size, dictionary, clean + rng.normal(0, noise_variance**0.5, size.sensors), truth, noise_variance)


def ours(form: Form, **options: Any) -> Solver:
    return lambda p: solve_sparse(p.dictionary, p.y, form, iterations=p.size.iterations, **options).mean


SOLVERS: dict[str, Solver] = {
    "default (screened)": ours("screened"),
    "exact = plain": ours("exact"),
    "block of 64": ours("block"),
    "basis pursuit": lambda p: peers.basis_pursuit(p.dictionary, p.y, p.noise_variance, 5 * p.size.iterations),
    "EM": lambda p: peers.em_learning(p.dictionary, p.y, p.noise_variance, p.size.iterations),
    "GAMP": lambda p: peers.gamp(p.dictionary, p.y, p.noise_variance, p.size.sources, p.size.iterations),
    "OMP, told K": lambda p: peers.matching_pursuit(p.dictionary, p.y, n_nonzero_coefs=p.size.sources),
}
MORE_SOLVERS: dict[str, Solver] = {
    "OMP, told the noise": lambda p: peers.matching_pursuit(p.dictionary, p.y, tol=1.3 * len(p.y) * p.noise_variance),
    "ARD (scikit-learn)": lambda p: peers.relevance_determination(p.dictionary, p.y),
}


def measure(solver: Solver, size: Size, trials: int) -> tuple[float, float, float]:
    """The RMS and the median of the relative error, and the milliseconds."""
    errors, times_s = [], []
    for seed in range(trials):
        problem = make_problem(size, seed)
        began_s = time.process_time()
        estimate = solver(problem)
        times_s.append(time.process_time() - began_s)
        errors.append(np.linalg.norm(estimate - problem.truth) / np.sqrt(size.sources))
    return float(np.sqrt(np.mean(np.square(errors)))), float(np.median(errors)), 1000 * float(np.median(times_s))


def side_by_side(trials: int) -> None:
    size = Size(cells=1024)
    print_header("N=1024, M=64, K=5, 20 dB", "Trials", "Error", "Median error", "ms")
    for name, solver in (SOLVERS | MORE_SOLVERS | {"plain": ours("plain")}).items():
        count = max(trials // 20, 3) if name in ("plain", "ARD (scikit-learn)") else trials
        print("| {} | {} | {:.4f} | {:.4f} | {:.2f} |".format(name, count, *measure(solver, size, count)), flush=True)


def block_against_plain(trials: int) -> None:
    """The paper's 20 iterations each. Plain's error is taken from the exact form, which gives the same numbers."""
    print_header("M, N", "Plain: error, ms", "Blocks of 32: error, time saved", "of N/4", "of N/2")
    for sensors, cells in [(10, 256), (64, 128), (64, 256), (64, 512), (64, 1024), (256, 1024)]:
        size, count = Size(cells, sensors, iterations=20), max(trials * 32 // cells, 3)
        plain_ms = measure(ours("plain", tolerance=0), size, 3)[2]
        line = f"| {sensors}, {cells} | {measure(ours('exact', tolerance=0), size, count)[0]:.3f}, {plain_ms:.0f} |"
        for block in (32, cells // 4, cells // 2):
            error, _, block_ms = measure(ours("block", tolerance=0, block=block), size, count)
            line += f" {error:.3f}, {1 - block_ms / plain_ms:.0%} |"
        print(line, flush=True)


def large_grid() -> None:
    for side in (64, 128, 256):
        problem = make_problem(Size(cells=side**2, sensors=96), 0)
        forms: tuple[Form, ...] = ("screened", "exact")
        for form in forms:
            tracemalloc.start()
            began_s = time.process_time()
            error = np.linalg.norm(ours(form)(problem) - problem.truth) / np.linalg.norm(problem.truth)
            spent_s, peak = time.process_time() - began_s, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            ratio = peak / problem.dictionary.nbytes
            print(f"{side} x {side}, M=96, {form}: error {error:.3f}, {spent_s:.3f} s, peak {ratio:.2f} times Θ")


def plot(trials: int, path: Path) -> None:
    snrs_db = [0, 10, 20, 30, 40]
    sweeps: list[tuple[str, Size, str, list[Any]]] = [
        ("SNR (dB)", Size(), "snr_db", snrs_db),
        ("sources K", Size(), "sources", [2, 5, 10, 15, 20]),
        ("iterations (5 times as many for basis pursuit)", Size(), "iterations", [2, 5, 10, 20, 50]),
        ("SNR (dB), with the paper's M=10", Size(sensors=10, iterations=20), "snr_db", snrs_db),
        ("cells N", Size(), "cells", [128, 256, 512, 1024]),
    ]
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for axes, (label, size, setting, values) in zip(panels, sweeps, strict=False):
        for name, solver in SOLVERS.items():
            results = np.array([measure(solver, replace(size, **{setting: value}), trials) for value in values])
            axes.semilogy(values, results[:, 0], "o-", markersize=3, label=name)
            if setting == "cells":
                panels[-1].loglog(values, results[:, 2], "o-", markersize=3)
        axes.set(xlabel=label, ylabel="relative RMS error")
    cells = sweeps[-1][3]
    plain_ms = [measure(ours("plain"), Size(cells=count), 1)[2] for count in cells]
    panels[-1].loglog(cells, plain_ms, "ko-", markersize=3, label="plain")
    panels[-1].set(xlabel="cells N", ylabel="CPU time (ms)")
    panels[-1].set_xticks(cells, map(str, cells))
    panels[-1].minorticks_off()
    figure.suptitle(f"Synthetic: N=256, M=64, K=5 and 20 dB unless varied; {trials} trials a point")
    figure.legend(handles=[*panels[0].lines, panels[-1].lines[-1]], loc="outside lower center", ncols=8, frameon=False)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="the plot takes a fifth of them")
    parser.add_argument("--plot", type=Path, help="draw the sweeps here, in place of printing the tables")
    arguments = parser.parse_args()
    logging.getLogger("spgl1").setLevel(logging.ERROR)
    for solver in SOLVERS.values():  # compile and import before timing
        measure(solver, Size(), 1)
    if arguments.plot:
        plot(max(arguments.trials // 5, 1), arguments.plot)
    else:
        side_by_side(arguments.trials)
        block_against_plain(arguments.trials)
        large_grid()


if __name__ == "__main__":
    main()
