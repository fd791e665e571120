"""Figures for the log and for `check`.

python -m tools.road.gateway_figures log
python -m tools.road.gateway_figures order RECORDING...
"""

import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

from motewise.check import judge_order
from motewise.log import Coverage, Pass, Source, open_log
from motewise.recording import open_recording
from motewise.replay import Replay, replay
from motewise.road.models import load_road_model
from motewise_core.sighting import Sighting
from tools.markdown import print_header, print_row

_START_MS = 1_798_761_600_000
_LISTEN_S = 180  # a minute for the nodes to join, and the default --wait


def log_speed() -> None:
    print_header("Passes", "Writing, CPU s", "Reading", "MB")
    for passes in 200_000, 2_000_000:
        with tempfile.TemporaryDirectory() as folder, open_log(Path(folder, "year.db"), write=True) as log:
            rows = (
                Pass(n, _START_MS + 15_768 * n, "heavy" if n % 9 else "light", 1, 30 + n % 40) for n in range(passes)
            )
            minutes = range(_START_MS, _START_MS + 15_768 * passes, 60_000)
            began_s = time.process_time()
            log.add(Source("head", "site"), rows)
            log.add(Source("head", "site"), (Coverage(at, at, at + 60_000, (1, 2, 3, 4)) for at in minutes))
            written_s = time.process_time()
            assert len(log.passes("site").time_ms) == passes and len(log.coverage("site")) == 1
            read_s, megabytes = time.process_time() - written_s, log.path.stat().st_size / 1e6
            print_row(f"{passes:,}", f"{written_s - began_s:.1f}", f"{read_s:.2f}", f"{megabytes:.0f}")


def _sightings(folder: str) -> tuple[dict[int, float], list[tuple[float, int]]]:
    recording, heard = open_recording(folder), []

    def sighted(self: Replay, node_id: int, sighting: Sighting) -> None:
        if sighting.odds_q4 > 0:
            heard.append((self._unwrap_ms(sighting.time_ms) / 1000, node_id))

    with mock.patch.object(Replay, "sighted", sighted):
        replay(load_road_model("starter"), recording)
    return {node.id: node.x_m for node in recording.site.nodes}, sorted(heard)


def order_verdicts(folder: str) -> None:
    """Judge each three minutes as `check` would, as the nodes stand and with each pair swapped."""
    x_m, heard = _sightings(folder)
    row = tuple(sorted(x_m, key=lambda node: x_m[node]))
    swaps = [{a: b, b: a} for a, b in itertools.combinations(row, 2)]
    visible = [swap for swap in swaps if tuple(swap.get(node, node) for node in row) != row[::-1]]
    for name, cases in ("right", [{}]), ("swapped", visible):
        verdicts: Counter[str] = Counter()
        waits_s = []
        for swap, (_, period) in itertools.product(cases, _periods(heard)):
            times_s, verdict = defaultdict(list), "undecided"
            for time_s, node in period:
                times_s[swap.get(node, node)].append(time_s)
                if (evidence := judge_order(x_m, times_s)).order:
                    verdict = "passed" if evidence.as_written else "failed"
                    waits_s.append(time_s % _LISTEN_S)
                    break
            verdicts[verdict] += 1
        counts = (verdicts[verdict] for verdict in ("passed", "undecided", "failed"))
        print_row(Path(folder).name, name, *counts, f"{statistics.median(waits_s or [0]):.0f}")


def _periods(heard: list[tuple[float, int]]) -> list[tuple[float, list[tuple[float, int]]]]:
    return [(key, list(group)) for key, group in itertools.groupby(heard, lambda each: each[0] // _LISTEN_S)]


if __name__ == "__main__":
    if sys.argv[1:] == ["log"]:
        log_speed()
    elif sys.argv[1:2] == ["order"]:
        print_header("Scene", "Order", "Passed", "Undecided", "Failed", "Median wait, s")
        for argument in sys.argv[2:]:
            order_verdicts(argument)
    else:
        sys.exit(__doc__)
