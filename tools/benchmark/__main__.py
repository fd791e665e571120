"""Times every command and its Python API, beside the peers, and checks the speed targets.

    python -m tools.benchmark [--only NAME] [SHARED]

It needs an idle machine and 7 GB of temporary files. Exits 1 if a run fails or a must is missed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from tools.benchmark.cases import CASES, Case
from tools.benchmark.flashing import print_serial_bytes
from tools.benchmark.inputs import Inputs
from tools.benchmark.kernels import measure as measure_kernels
from tools.benchmark.measuring import Cost, measure_code, measure_command
from tools.benchmark.targets import Costs, command_targets, kernel_targets, print_targets
from tools.markdown import print_header

_KERNELS = "kernels"
_QUICK_S, _QUICK_RUNS = 0.5, 3
# Left out of each run's environment, which is then like a user's.
_DEVELOPER_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Runner:
    def __init__(self, inputs: Inputs) -> None:
        self.costs: Costs = {}
        self.peer_costs: Costs = {}
        self._inputs = inputs
        self._compiled = inputs.folder / "numba"
        environment = {name: value for name, value in os.environ.items() if name not in _DEVELOPER_VARIABLES}
        environment |= {"NUMBA_CACHE_DIR": str(self._compiled), "PYTHONPATH": str(Path(__file__).parents[2])}
        self._options = {"cwd": inputs.folder, "env": environment}

    def command(self, name: str, title: str) -> Cost:
        """Measured at most once. Training leaves its model in the folder."""
        if (name, title) not in self.costs:
            case = next(case for case in CASES if case.name == name and title in case.sizes)
            if case.model_from:
                self.command(*case.model_from)
            self.costs[name, title] = self._run(case, title, measure_command, "-m", "motewise", *case.command.split())
        return self.costs[name, title]

    def row(self, case: Case, title: str) -> str:
        command = self.command(case.name, title) if case.command else None
        api = self._run(case, title, measure_code, *case.api) if case.api else None
        cells = [f"`{case.name}`", title, command or "", api or "", "", ""]
        if command and case.peer:
            peer = self._run(case, title, measure_command, *case.peer[1:])
            self.peer_costs[case.name, title] = peer
            cells[-2:] = f"{case.peer[0]}: {peer}", f"{peer.cpu_s / command.cpu_s:.1f}"
        elif api and case.api_peer:
            peer = self._run(case, title, measure_code, *case.api_peer[1])
            cells[-2:] = f"{case.api_peer[0]}: {peer}", f"{peer.cpu_s / api.cpu_s:.1f}"
        return f"| {' | '.join(map(str, cells))} |"

    def _run(self, case: Case, title: str, measure: Callable[..., Cost], *texts: str) -> Cost:
        """A run that had to compile kernels is done again, and the quickest jobs take the best of a few."""
        name, out = case.sizes[title], self._inputs.folder / "out"
        size = int(name.split("-")[-1] or 0)
        if case.needs or "-" in name:
            self._inputs.need(case.needs or name)

        def once() -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            with case.boards(self._inputs, size) if case.boards else nullcontext("") as port:
                return measure(*(text.format(name, n=size, port=port) for text in texts), **self._options)

        if case.cold:
            shutil.rmtree(self._compiled, ignore_errors=True)
            return once()
        before = set(self._compiled.rglob("*.nbc"))
        cost = once()
        if set(self._compiled.rglob("*.nbc")) != before:
            cost = once()
        if cost.wall_s < _QUICK_S and measure is measure_command and not case.boards:
            cost = min(cost, *(once() for _ in range(_QUICK_RUNS - 1)))
        return cost


def run(inputs: Inputs, only: list[str], small: bool) -> bool:
    """Print the tables, and say whether all went well."""
    runner, failed = Runner(inputs), False
    shown: set[str] = set()
    print("Each cell is wall seconds / CPU seconds / peak MB.")
    print_header("Job", "Input", "Command", "API", "Peer", "Peer's CPU time over ours")
    for case in CASES:
        if only and case.command_name not in only:
            continue
        for title in case.sizes:
            if small and case.name in shown:
                break
            shown.add(case.name)
            try:
                print(runner.row(case, title), flush=True)
            except ChildProcessError as error:
                failed = True
                print(error, file=sys.stderr)
                print(f"| `{case.name}` | {title} | failed | | | |", flush=True)
    if not only or "flash" in only:
        print_serial_bytes(inputs)
    targets = list(command_targets(runner.costs, runner.peer_costs))
    if not only or _KERNELS in only:
        runner.command("train", "1 h, FLAC")
        figures = measure_kernels(str(inputs.folder / "flac-60.mote"), inputs.need("wav-4"), "always", 120)
        targets[:0] = kernel_targets(figures)
    if targets:
        print_targets(targets)
    return not failed and all(target.ratio(target.must) >= 1 for target in targets)


def main() -> None:
    names = [*dict.fromkeys(case.command_name for case in CASES), _KERNELS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", nargs="?", type=Path, help="the reference data, for roads made of real clips")
    parser.add_argument(
        "--only", action="append", default=[], choices=names, metavar="NAME", help=f"repeatable: {', '.join(names)}"
    )
    parser.add_argument(
        "--work", type=Path, metavar="FOLDER", help="keep the inputs in a subfolder here, for next time"
    )
    parser.add_argument("--small", action="store_true", help="only the smallest input of each job")
    options = parser.parse_args()
    if options.shared and not (options.shared / "tools/make_scene.py").is_file():
        parser.error(f"{options.shared} has no tools/make_scene.py")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.work or Path(scratch)).resolve() / f"benchmark-{'clips' if options.shared else 'synthetic'}"
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(not run(Inputs(folder, options.shared), options.only, options.small))


if __name__ == "__main__":
    main()
