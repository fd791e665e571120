"""The product's speed targets against what was measured."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tools.benchmark.measuring import Cost
from tools.markdown import print_header

Costs = dict[tuple[str, str], Cost]  # of the commands, by case and size


class Target(NamedTuple):
    name: str
    must: float
    goal: float
    measured: float
    higher_is_better: bool = False

    def ratio(self, threshold: float) -> float:
        """1 or more if `threshold` is met."""
        better, worse = (self.measured, threshold) if self.higher_is_better else (threshold, self.measured)
        return better / worse if worse else 1 if not better else float("inf")


def kernel_targets(figures: dict[str, Any]) -> Iterator[Target]:
    """From `tools.benchmark.kernels.measure`."""
    for name, chip, must, goal in ("RV32", "rv32imc", 120_000, 70_000), ("Xtensa", "xtensawin", 240_000, 120_000):
        counted = figures["instructions_per_frame"][chip]["total"]
        yield Target(f"Instructions per 512 samples, {name}", must, goal, counted)
    epoch = figures["unix_epoch"]
    yield Target("A node's epoch on the unix port, times faster than bytecode", 15, 30, epoch["ratio"], True)
    yield Target("Bytes allocated per frame, viper", 0, 0, epoch["allocated_bytes_per_frame"])
    yield Target("Bytes allocated per frame, ulab", 1000, 0, figures["ulab_allocated_bytes_per_frame"])
    for name, timing in figures["host_decoding"].items():
        yield Target(f"Decoding, times faster than hmmlearn: {name}", 1.2, 2.5, timing["ratio"], True)


def command_targets(costs: Costs, peer_costs: Costs) -> Iterator[Target]:
    for size, minutes in ("40 min", 40), ("400 min", 400):
        if cost := costs.get(("replay", size)):
            yield Target(f"`replay`, times real time: {size}", 200, 1000, 60 * minutes / cost.wall_s, True)
    if (usual := costs.get(("replay", "40 min"))) and (long := costs.get(("replay", "400 min"))):
        # The results themselves grow, so "no more" is taken as within a tenth.
        yield Target("`replay`, memory for ten times the audio", 1.1, 1.1, long.peak_mb / usual.peak_mb)
    if cost := costs.get(("train", "1 h, FLAC")):
        yield Target("`train` on an hour of four nodes, s", 120, 30, cost.wall_s)
        yield Target("`train` on an hour of four nodes, MB", 1000, 500, cost.peak_mb)
    if peer := peer_costs.get(flac := ("replay of FLAC", "40 min")):
        yield Target("`replay` of FLAC, CPU time over decoding alone", 2, 1.3, costs[flac].cpu_s / peer.cpu_s)
    for job in ("locate find", "2,000"), ("activity train", "30,000"):
        if peer := peer_costs.get(job):
            yield Target(f"`{job[0]}`, times faster than its peer", 1, 2, peer.cpu_s / costs[job].cpu_s, True)
    if cost := costs.get(("start-up", "`replay` of 1 s")):
        yield Target("Start-up of a command that runs a kernel, s", 0.8, 0.3, cost.cpu_s)
    if cost := costs.get(("demo", "first run")):
        yield Target("`demo` with nothing compiled, s", 60, 60, cost.wall_s)
    if cost := costs.get(("--help", "")):
        yield Target("`motewise --help`, s", 0.4, 0.15, cost.wall_s)


def print_targets(targets: list[Target]) -> None:
    print_header("Target", "Must", "Goal", "Measured", "Ratio to must", "Ratio to goal")
    for target in targets:
        figures = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in target[1:4]]
        ratios = [target.ratio(target.must), target.ratio(target.goal)]
        figures += ["met" if not target.measured else f"{r:.2f}" if r >= 1 else f"**{r:.2f}**" for r in ratios]
        print("|", " | ".join([target.name, *figures]), "|")
