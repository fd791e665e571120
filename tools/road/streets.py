"""The targets on untidy streets: counts, classes, speeds, and the marking of time that is not counted well."""

from typing import Any

import numpy as np

from motewise_core.model import Model
from tools.road.bench import TEST_STREETS, Bench, Row

_F1_TARGETS = {
    "open": (0.97, 0.99),
    "terrace": (0.96, 0.99),
    "arterial": (0.86, 0.95),
    "shops": (0.88, 0.96),
    "gale": (0.85, 0.97),
}
_QUIET_TARGETS = {"backstreet": (6, 7 / 9), "night": (3, 3 / 4)}  # false passes, and the fraction to be found
_BUSY = ("open", "terrace", "arterial", "shops")
_FEWER_NODES = {"one node": (2,), "two nodes": (2, 3)}
MARKED = 0.5  # of its time, for a street to count as marked


def measure_streets(bench: Bench, model: Model) -> list[Row]:
    runs = {name: bench.run(model, name) for name in TEST_STREETS}
    rows = [
        Row(f"F1, {name} ({runs[name]['passes']} for {runs[name]['vehicles']})", runs[name]["pass_f1"], *targets)
        for name, targets in _F1_TARGETS.items()
    ]
    for name, (most_false, least_found) in _QUIET_TARGETS.items():
        run = runs[name]
        found = run["passes"] - run["false_passes"]
        rows.append(Row(f"False passes, {name}", run["false_passes"], most_false, 0, ".0f"))
        rows.append(
            Row(f"Found, {name} ({found} of {run['vehicles']})", found / run["vehicles"], least_found, 1, ".0%")
        )
    busy = [runs[name] for name in _BUSY]
    heavy = [run["heavy_vehicles"] + run["passes_by_class"].get("heavy", 0) for run in busy]
    share_error = float(np.mean([abs(run["heavy_share_error"]) for run in busy]))
    rows.append(Row("Heavy share error, mean size", share_error, 0.03, 0.01, ".1%"))
    rows.append(Row("Heavy F1", np.average([run["heavy_f1"] for run in busy], weights=heavy), 0.60, 0.85))
    for name, run in zip(_BUSY, busy, strict=True):
        marked = run["marked"] >= MARKED
        title = f"V85 error, {name}{' (marked)' * marked}"
        rows.append(Row(title, abs(run["v85_error"]), np.inf if marked else 0.06, 0.02, ".1%"))
    rows += [Row(f"Time marked, {name}", runs[name]["marked"], 0.02, 0, ".1%") for name in ("open", "terrace")]
    return [*rows, _marking("four nodes", runs)]


def measure_marking(bench: Bench, model: Model) -> list[Row]:
    """The same streets, heard by fewer of their nodes."""
    return [
        _marking(title, {name: bench.run(model, name, node_ids=node_ids) for name in TEST_STREETS})
        for title, node_ids in _FEWER_NODES.items()
    ]


def is_wrong(run: dict[str, Any]) -> bool:
    """Whether its count is out by over 10% and over four vehicles."""
    return abs(run["passes"] - run["vehicles"]) > max(run["vehicles"] / 10, 4)


def _marking(title: str, runs: dict[str, dict[str, Any]]) -> Row:
    """Counts the streets that are wrong, and yet are not marked."""
    wrong = [name for name, run in runs.items() if is_wrong(run)]
    details = "; ".join(
        f"{name} {run['passes']} for {run['vehicles']}, {run['marked']:.0%}"
        for name, run in runs.items()
        if name in wrong or run["marked"] >= 0.1
    )
    unmarked = sum(runs[name]["marked"] < MARKED for name in wrong)
    return Row(f"Wrong and unmarked, {title} (time marked: {details or 'none'})", unmarked, 0, 0, ".0f")
