"""Score `motewise fuse` on the two public tables, and time its training beside scikit-learn's.

    python -m tools.papers.fusion_tables ../shared/data/fusion [accuracy] [speed]

Measured. The integer results come from the core running on MicroPython's unix port.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from motewise._common.metrics import macro_f1
from motewise.fuse import Trained, train_readings
from motewise.network import train_network
from motewise.tables import read_table
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.papers.timing import timed
from tools.targets.ports import run_unix

_ON_THE_HEAD = """
import json, os
from motewise_core.model import read_model
from motewise_core.readings import ReadingsFuser
model = read_model(open("model", "rb"), os.stat("model")[6])
fuser, classes = ReadingsFuser(model), model.meta["fuse"]["classes"]
for line in open("rows"):
    for sensor, reading in enumerate(json.loads(line)):
        fuser.encode(sensor, reading)
    best = fuser.run()
    print(json.dumps(classes[best] if classes else fuser.number()))
"""
_SPEED_SEEDS = 5
_SPEED_EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)

Data = tuple[np.ndarray, np.ndarray, np.ndarray]  # readings, targets, and each row's day


def on_unix_port(model: Model, readings: np.ndarray) -> np.ndarray:
    """What the head's part of a fusion model gives for each row, within a head's heap."""
    rows = "\n".join(map(json.dumps, readings.tolist())).replace("NaN", "null")
    printed = run_unix(_ON_THE_HEAD, {"model": model.for_head().to_bytes(), "rows": rows.encode()}, heap="128k")
    return np.array([json.loads(line) for line in printed.splitlines()])


def load_intel(folder: Path) -> Data:
    table = read_table(folder / "intel_lab.csv")
    readings = np.column_stack([table.numbers(name) for name in table.names if name.startswith("mote")])
    return readings, table.numbers("field_mean"), table.numbers("day")


def load_room(folder: Path) -> Data:
    table = read_table(folder / "room_occupancy.csv")
    readings = np.column_stack([table.numbers(name) for name in table.names if name.startswith("S")])
    return readings, table.numbers("Room_Occupancy_Count").astype(int).astype(str), table.texts("Date")


def _both_ways(trained: Trained, readings: np.ndarray) -> np.ndarray:
    return np.array([trained.float_values(readings), on_unix_port(trained.model, readings)])


def accuracy(folder: Path) -> None:
    readings, targets, days = load_intel(folder)
    known = days <= 3
    print_header("Test", "Floating point", "Integer")
    for method in ("auto", "linear", "bp", "fs-bp"):
        trained = train_readings(readings[known], targets[known], method=method)
        errors = np.sqrt(np.mean((_both_ways(trained, readings[~known]) - targets[~known]) ** 2, axis=1))
        print_row(f"Intel lab, `{method}`: RMSE, °C", *(f"{error:.3f}" for error in errors))
    readings, targets, days = load_room(folder)
    predicted = np.empty((2, len(targets)), targets.dtype)
    for day in np.unique(days):
        trained = train_readings(readings[days != day], targets[days != day])
        predicted[:, days == day] = _both_ways(trained, readings[days == day])
    right = predicted == targets
    for name, figures in {
        "accuracy": right.mean(axis=1),
        "accuracy on the worst date": np.min([right[:, days == day].mean(axis=1) for day in np.unique(days)], axis=0),
        "macro-F1": [macro_f1(targets, row) for row in predicted],
    }.items():
        print_row(f"Occupancy: {name}", *(f"{figure:.3f}" for figure in figures))


def _compare_speed(readings: np.ndarray, targets: np.ndarray, held: np.ndarray, seed: int) -> Iterator[float]:
    """scikit-learn's validation error and seconds, then ours for the shortest run that matches it, if any does."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    numeric = targets.dtype.kind == "f"
    known, wanted = readings[~held], targets[~held]
    standard = ((readings - known.mean(axis=0)) / known.std(axis=0)).astype(np.float32)

    def error(predicted: np.ndarray) -> float:
        return float(
            np.sqrt(np.mean((predicted - targets[held]) ** 2)) if numeric else np.mean(predicted != targets[held])
        )

    def theirs() -> Callable[[np.ndarray], np.ndarray]:
        network = (MLPRegressor if numeric else MLPClassifier)(hidden_layer_sizes=(16,), random_state=seed)
        return network.fit(standard[~held], wanted).predict

    def ours() -> Callable[[np.ndarray], np.ndarray]:
        network = train_network(
            standard[~held], wanted, loss="squared" if numeric else "softmax", epochs=epochs, seed=seed
        )
        return lambda rows: network.outputs(rows)[:, 0] if numeric else network.outputs(rows).argmax(axis=1)

    predict, seconds = timed(theirs)
    peer_error = error(predict(standard[held]))
    yield from (peer_error, seconds)
    spent = 0.0
    for epochs in _SPEED_EPOCHS:  # noqa: B007
        predict, seconds = timed(ours)
        spent += seconds
        if (reached := error(predict(standard[held]))) <= peer_error:
            break
    yield from (reached, seconds, spent) if reached <= peer_error else (reached, np.inf, np.inf)


def speed(folder: Path) -> None:
    """Both have 16 ReLU units and their default settings. Every fifth stretch of 100 rows validates."""
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    intel, room = load_intel(folder), load_room(folder)
    tables = {"intel_lab": (intel[0][intel[2] <= 3], intel[1][intel[2] <= 3]), "room": (room[0], room[1].astype(int))}
    print_header("Training", "scikit-learn: error, CPU s", "Motewise", "With its shorter tries, s", "Seeds matched")
    for name, (readings, targets) in tables.items():
        held = np.arange(len(targets)) // 100 % 5 == 4
        runs = np.array([list(_compare_speed(readings, targets, held, seed)) for seed in range(_SPEED_SEEDS)])
        peer_error, their_s, reached, our_s, all_s = np.median(runs, axis=0)
        matched = f"{np.isfinite(runs[:, 3]).sum()} of {_SPEED_SEEDS}"
        print_row(name, f"{peer_error:.4f}, {their_s:.2f}", f"{reached:.4f}, {our_s:.3f}", f"{all_s:.3f}", matched)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed"])
    args = parser.parse_args()
    for part in args.parts:
        {"accuracy": accuracy, "speed": speed}[part](args.folder)


if __name__ == "__main__":
    main()
