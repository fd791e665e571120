"""Position errors on the real sets: `python -m tools.papers.locate_accuracy DATA/locate [--designs] [--map FILE]`."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from motewise import locate
from motewise.tables import read_table
from tools.markdown import print_header


def score(found: locate.Located, truth_m: np.ndarray) -> np.ndarray:
    """A line per true source, of shape (rows, sources, 2): its error, inside the 95% region, and count right.

    Only the strongest sources found take part, as many as are true. One left without a partner has an infinite error.
    """
    by_row: list[list[locate.Source]] = [[] for _ in truth_m]
    for source in found.sources:
        by_row[source.row].append(source)
    lines = np.zeros((*truth_m.shape[:2], 3))
    lines[..., 0] = np.inf
    for line, places_m, sources in zip(lines, truth_m, by_row, strict=True):
        line[:, 2] = len(sources) == len(places_m)
        guesses = np.array(sources[: len(places_m)]).reshape(-1, len(locate.Source._fields))
        errors_m = places_m[:, None] - guesses[:, 1:3]
        for true, guess in zip(*linear_sum_assignment(np.linalg.norm(errors_m, axis=2)), strict=True):
            (u, v), r = errors_m[true, guess] / guesses[guess, 3:5], guesses[guess, 5]
            line[true, :2] = np.linalg.norm(errors_m[true, guess]), u * u + v * v - 2 * r * u * v < 5.99 * (1 - r * r)
    return lines.reshape(-1, 3)


def run(
    field: locate.Field, readings: locate.Readings, truth_m: np.ndarray | None = None, **options: Any
) -> np.ndarray:
    truth_m = readings.places_m if truth_m is None else truth_m
    assert truth_m is not None
    found = locate.find(field, replace(readings, places_m=None), **options)
    return score(found, truth_m.reshape(len(truth_m), -1, 2))


def ble_folds(data: Path) -> list[tuple[locate.Field, locate.Readings]]:
    """Each track, with a model calibrated on the others."""
    sensors = locate.read_sensors(data / "ble/sensors.csv")
    readings = locate.read_readings(data / "ble/readings.csv", sensors, places=True)
    track = read_table(data / "ble/readings.csv").texts("track")
    return [
        (locate.calibrate(sensors, readings.take(track != name)), readings.take(track == name))
        for name in np.unique(track)
    ]


def powder(data: Path, name: str) -> tuple[locate.Sensors, locate.Readings]:
    sensors = locate.read_sensors(data / "powder/sensors.csv")
    return sensors, locate.read_readings(data / f"powder/{name}.csv", sensors, places=True)


def two_sources_m(data: Path) -> np.ndarray:
    table = read_table(data / "powder/two_sources.csv")
    return np.column_stack([table.numbers(name) for name in ("x1", "y1", "x2", "y2")])


def show(name: str, lines: np.ndarray) -> None:
    median_m, high_m = np.quantile(lines[:, 0], [0.5, 0.9], method="higher")
    inside, counted = lines[:, 1:].mean(axis=0)
    print(f"| {name} | {median_m:.2f} | {high_m:.2f} | {inside:.0%} | {counted:.0%} |", flush=True)


def benchmark(data: Path, map_path: Path | None) -> None:
    folds = ble_folds(data)
    began_s = time.process_time()
    field = locate.calibrate(*powder(data, "one_source_train"))
    calibrating_s = time.process_time() - began_s
    one, two = powder(data, "one_source_test")[1], powder(data, "two_sources")[1]
    for label, track in (("default", True), ("`--no-track`", False)):
        show(f"ble, {label}", np.vstack([run(*fold, track=track) for fold in folds]))
        show(f"powder, one source, {label}", run(field, one, track=track))
        show(f"powder, two sources, {label}", run(field, two, two_sources_m(data), track=track))
    began_s = time.process_time()
    found = locate.find(field, one)
    row_ms = 1000 * (time.process_time() - began_s) / len(one.levels_db)
    print(f"powder, CPU time: calibrate {calibrating_s:.1f} s, find {row_ms:.1f} ms a row")
    if map_path:
        locate.draw_map(field, found.sources, map_path)


def designs(data: Path) -> None:
    """What each part is worth, on a sixth of the 200 m squares held out of powder's training part."""
    sensors, readings = powder(data, "one_source_train")
    assert readings.places_m is not None
    held = (readings.places_m // 200) @ (7, 3) % 6 == 1
    field, rows = locate.calibrate(sensors, readings.take(~held)), readings.take(held)
    show("everything", run(field, rows, sources=1))
    alone = {
        "no tracking": field,
        "no tracking, no residual maps": replace(field, residual_db=0 * field.residual_db),
        "no tracking, uniform prior": replace(field, prior=np.full_like(field.prior, field.prior.mean())),
        "no tracking, one session": locate.calibrate(sensors, replace(readings.take(~held), times_s=None)),
        "no calibration (exponent 3.5)": locate.physical_field(sensors, exponent=3.5, area=field.grid.area),
    }
    for name, each in alone.items():
        show(name, run(each, rows, sources=1, track=False))
    show("`--method exact`, every tenth row", run(field, rows.take(slice(0, None, 10)), sources=1, method="exact"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with ble/ and powder/")
    parser.add_argument("--designs", action="store_true", help="compare designs on validation data instead")
    parser.add_argument("--map", type=Path)
    arguments = parser.parse_args()
    print_header("", "Median error (m)", "90th percentile (m)", "Inside the 95% region", "Count right")
    if arguments.designs:
        designs(arguments.data)
    else:
        benchmark(arguments.data, arguments.map)


if __name__ == "__main__":
    main()
