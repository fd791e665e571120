"""Wall time, CPU time and peak memory of a job in a process of its own. For Linux and macOS.

A process inherits its parent's peak memory, so each job is started by a small one, which runs this file.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_TIMED = """
import os, sys, time
{setup}
_began = time.perf_counter(), sum(os.times()[2:4]) + time.process_time()
{statement}
_ended = time.perf_counter(), sum(os.times()[2:4]) + time.process_time()
print(file=sys.stderr)
print(_ended[0] - _began[0], _ended[1] - _began[1], file=sys.stderr)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} / {self.cpu_s:.2f} / {self.peak_mb:.0f}"


def measure_command(*arguments: object, **options: Any) -> Cost:
    """The cost of `python ARGUMENTS`, with any processes that it starts. `options` go to `subprocess.run`."""
    return _run(arguments, options)[0]


def measure_code(setup: str, statement: str, **options: Any) -> Cost:
    """As with timeit, the times are those of `statement` alone. The memory is the whole process's."""
    cost, stderr = _run(("-c", _TIMED.format(setup=setup, statement=statement)), options)
    wall_s, cpu_s = map(float, stderr.splitlines()[-1].split())
    return Cost(wall_s, cpu_s, cost.peak_mb)


def _run(arguments: tuple[object, ...], options: dict[str, Any]) -> tuple[Cost, str]:
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as errors:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, **options)
        errors.seek(0)
        stderr = errors.read()
    if done.returncode:
        raise ChildProcessError(f"python {' '.join(command[3:])} failed:\n{stderr}")
    return Cost(*map(float, done.stdout.split())), stderr


def _process_tree_kb(pid: str) -> tuple[int, int]:
    """The private memory of a process and its descendants, and their libraries', which they share. 0 off Linux."""
    private_kb = shared_kb = 0
    with suppress(OSError, KeyError):  # it has ended
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        private_kb, shared_kb = (int(status[name].split()[0]) for name in ("RssAnon", "RssFile"))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            child_kb = _process_tree_kb(child)
            private_kb, shared_kb = private_kb + child_kb[0], max(shared_kb, child_kb[1])
    return private_kb, shared_kb


def _launch(arguments: list[str]) -> int:
    began_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    totals_kb: list[float] = []

    def sample_memory() -> None:
        while True:
            time.sleep(0.1)
            totals_kb.append(sum(_process_tree_kb(str(process.pid))))

    threading.Thread(target=sample_memory, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    totals_kb.append(usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1))  # exact, but of one process
    print(time.perf_counter() - began_s, usage.ru_utime + usage.ru_stime, max(totals_kb) * 1024 / 1e6)
    return status != 0


if __name__ == "__main__":
    sys.exit(_launch(sys.argv[1:]))
