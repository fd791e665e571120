"""Does each method give the same result through virtual boards as from the file? Exits with 1 if not.

python -m tools.papers.on_nodes ../shared/data [--only fuse|activity|locate] [--rows N]
"""

import argparse
import csv
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from motewise import activity, locate
from motewise.activity.live import read_switch_log
from motewise.boards import load_board
from motewise.flash import load_site_model
from motewise.fuse import apply_table, train_table
from motewise.locate.beacon import beacon_levels, with_places
from motewise.log.events import read_events
from motewise.modelfile import save_model
from motewise.monitor import monitor
from motewise.sensors import switch
from motewise.site import Site, make_site
from motewise.synth import street
from motewise.tables import read_table
from motewise.virtual import VirtualCluster
from motewise.virtual.wires import MIN_EVENT_GAP_S
from motewise_core.model import Model
from tools.markdown import print_header, print_row

EVERY_S = 2
_EPOCH_S = 1_800_000_000
_JOIN_S = 8
_SCALE, _OFFSET = 20.0, -5.0  # so the ADC's 1 mV is 0.02 °C


class Outcome(NamedTuple):
    passed: bool
    text: str


class Bench:
    """A site's virtual boards and its log. It is also the host's clock, which tells the time as the boards do."""

    monotonic, sleep = staticmethod(time.monotonic), staticmethod(time.sleep)

    def __init__(self, site: Site, cluster: VirtualCluster, log: Path) -> None:
        self.site, self.cluster, self.log = site, cluster, log

    def time(self) -> float:
        return _EPOCH_S + self.cluster.now_s

    def fetch(self) -> list[Any]:
        """`monitor --once`, and then all of the log's events."""
        monitor(self.site, self.log, self.cluster.head.port, seconds=0, clock=self)
        return read_events(self.log).dated

    def play_rows(self, rows: int) -> list[Any]:
        """Start the table half a round before a logged row's time, and return the events of its rows."""
        last_s = self.fetch()[-1].time_ms / 1000 - _EPOCH_S
        start_s = last_s + EVERY_S * ((self.cluster.now_s - last_s) // EVERY_S + 2.5)
        self.cluster.rewind(start_s)
        self.cluster.run_for(start_s - self.cluster.now_s + EVERY_S * (rows + 1))
        return [each for each in self.fetch() if 0 <= each.time_ms / 1000 - _EPOCH_S - start_s < EVERY_S * rows]


@contextmanager
def running(site: Site, model: Model | None, table: Path, folder: Path, loss: float = 0) -> Iterator[Bench]:
    """Boards that have joined their head, and a table that has not started."""
    if model:
        save_model(model, folder / "model")
    with VirtualCluster(site, folder / "boards", table, loss=loss, reboot_on_open=False, site_folder=folder) as cluster:
        cluster.rewind(1e9)
        cluster.install(load_site_model(site, folder / "model" if model else "none"))
        cluster.run_for(_JOIN_S)
        yield Bench(site, cluster, folder / "count.db")
    if crash := next(folder.rglob("crash.txt"), None):
        raise RuntimeError(f"{crash}: {crash.read_text()}")


def site_of(nodes: Sequence[dict[str, Any]], sensor: str) -> Site:
    numbered = [{"id": at + 1, "sensor": sensor} | node for at, node in enumerate(nodes)]
    return make_site({"key": "5a" * 16, "every_s": EVERY_S, "node": numbered})


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def _read_rows(path: Path) -> list[list[str]]:
    with path.open(newline="") as stream:
        return list(csv.reader(stream))


def compare_fuse(data: Path, folder: Path, rows: int | None, node_count: int = 8, **training: Any) -> Outcome:
    """Trained on days 1 to 3. The boards are given days 4 and 5."""
    header, *table = _read_rows(data / "fusion/intel_lab.csv")
    train = write_table(folder / "train.csv", [header, *(row for row in table if int(row[0]) <= 3)])
    model = train_table(read_table(train), "field_mean", **training).model
    days = [row for row in table if int(row[0]) > 3][:rows]
    test = write_table(folder / "test.csv", [header, *days])
    names = header[1:-1]
    tables = (zip(names[first::node_count], (32, 33, 34, 36), strict=False) for first in range(node_count))
    nodes = [
        {"inputs": {name: {"pin": pin, "scale": _SCALE, "offset": _OFFSET} for name, pin in own}} for own in tables
    ]
    with running(site_of(nodes, "readings"), model, test, folder) as bench:
        logged = np.array([event.value for event in bench.play_rows(len(days))], float)
    if len(logged) != len(days):
        return Outcome(False, f"{len(logged)} of {len(days)} rows were logged")
    step = _SCALE / 1000
    from_file, truth = apply_table(model, read_table(test)).values, np.array([row[-1] for row in days], float)
    errors = [np.sqrt(np.mean((values - truth) ** 2)) for values in (logged, from_file)]
    apart = np.abs(logged - from_file)
    return Outcome(
        bool(apart.max() <= step),
        f"{len(days)} rows; log and file differ by {np.median(apart):.4f} °C (median) and {apart.max():.4f} at most, "
        f"where the ADC's step is {step:g}; "
        f"RMSE {errors[0]:.4f} from the log and {errors[1]:.4f} from the file",
    )


def compare_activity(data: Path, folder: Path, rows: int | None, model: Model | None = None) -> Outcome:
    """Trained on all of `interleaved` but its first person, whom the boards are given."""
    first, *others = sorted((data / "home/interleaved").glob("*.csv"))
    model = model or activity.train_activities(activity.read_logs(others))
    header, *events = _read_rows(first)
    events = events[:rows]
    inputs: dict[str, dict[str, Any]] = {}
    for node in switch.SENSOR.initial_settings(street(1), load_board(), model)["nodes"]:
        inputs |= {name: switch.wiring(each) for name, each in node["inputs"].items()}
    states: dict[str, str] = {}
    changes = []  # a switch gives no numbers, and never the same state twice
    for at, (_, name, state, _) in enumerate(events):
        if name in inputs and state in (inputs[name]["low"], inputs[name]["high"]) and states.get(name) != state:
            states[name] = state
            changes.append(at)
    pins = [4, 5, 13, 14, 15, 16, 17, 18]
    groups = [list(states)[at : at + len(pins)] for at in range(0, len(states), len(pins))]
    nodes = [{"inputs": {name: inputs[name] | {"pin": pins[at]} for at, name in enumerate(own)}} for own in groups]
    whole = activity.read_log(played := write_table(folder / "played.csv", [header, *events]))
    from_file = whole.take(np.array(changes))
    with running(site_of(nodes, "switch"), None, played, folder) as bench:
        bench.cluster.rewind()
        bench.cluster.run_for(np.ptp(whole.times_s) + 10 + 10 * MIN_EVENT_GAP_S)
        logged = [(event.sensor, event.state) for event in bench.fetch()]
    if logged != [tuple(events[at][1:3]) for at in changes]:
        return Outcome(False, f"the log's {len(logged)} events are not the file's {len(changes)} changes")
    from_log, recogniser = read_switch_log(bench.log), activity.Recogniser(model)
    answers = [np.array(recogniser.live(log)) for log in (from_log, from_file)]
    answers.append(np.array(recogniser.live(whole))[changes])
    truth = np.array(from_file.truth())
    right = [np.mean((each == truth)[truth != ""]) for each in answers]
    same = int(np.sum(answers[0] == answers[1]))
    return Outcome(
        same == len(changes),
        f"all {len(changes)} changes of a switch, of {len(events)} events, are logged in order, with times "
        f"{np.ptp(from_log.times_s - from_file.times_s):.1f} s apart at most; the same activity at {same} of them, and "
        f"at {np.sum(answers[0] == answers[2])} if the file keeps its numbers and repeated states; accuracy "
        f"{right[0]:.3f} from the log, {right[1]:.3f} from the changes and {right[2]:.3f} from the whole file",
    )


def compare_locate(data: Path, folder: Path, rows: int | None, node_count: int = 12) -> Outcome:
    """All tracks are played. The last quarter of the rows is located, and the rest calibrate."""
    _, *listed = _read_rows(data / "locate/ble/sensors.csv")
    listed = listed[:node_count]
    header, *table = _read_rows(data / "locate/ble/readings.csv")
    columns = [header.index(name) for name in ("x", "y", *(sensor[0] for sensor in listed))]
    names = [f"node{at + 1}" for at in range(len(listed))]
    table = [[str(EVERY_S * at), *(row[column] for column in columns)] for at, row in enumerate(table[:rows])]
    played = write_table(folder / "played.csv", [["time", "x", "y", *names], *table])
    site = site_of([*({"x_m": float(x), "y_m": float(y)} for _, x, y in listed), {"beacon": True}], "signal")
    with running(site, None, played, folder) as bench:
        logged = bench.play_rows(len(table))
    if len(logged) != len(table):
        return Outcome(False, f"{len(logged)} of {len(table)} rows were logged")
    events = read_events(bench.log)
    marks = ([event.time_ms / 1000, *row[1:3]] for event, row in zip(logged, table, strict=True))
    levels = beacon_levels(events, bench.log)
    from_log = with_places(levels.readings, write_table(folder / "places.csv", [["time", "x", "y"], *marks]), events)
    from_file = locate.read_readings(played, levels.sensors, places=True)
    assert from_file.places_m is not None
    split, found = 3 * len(table) // 4, []
    rounded = replace(from_file, levels_db=np.floor(4 * from_file.levels_db + 0.5) / 4)  # a mean of four whole dBm
    for readings in from_log, from_file, rounded:
        field = locate.calibrate(levels.sensors, readings.take(slice(split)))
        found.append(
            np.array([each[1:3] for each in locate.find(field, readings.take(slice(split, None)), sources=1).sources])
        )
    apart_m, from_rounded_m = (np.linalg.norm(found[0] - each, axis=1) for each in found[1:])
    errors_m = [np.median(np.linalg.norm(each - from_file.places_m[split:], axis=1)) for each in found]
    same_levels = np.array_equal(from_log.levels_db, rounded.levels_db, equal_nan=True)
    return Outcome(
        bool(same_levels and from_rounded_m.max() <= 0.01),
        f"{len(table)} rows; {len(apart_m)} places differ by {np.median(apart_m):.3f} m (median) and "
        f"{apart_m.max():.3f} at most, or {from_rounded_m.max():.3f} with the file rounded to 0.25 dB; "
        f"median error {errors_m[0]:.2f} m from the log and {errors_m[1]:.2f} from the file",
    )


COMPARISONS = {"fuse": compare_fuse, "activity": compare_activity, "locate": compare_locate}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the reference data's folder")
    parser.add_argument("--only", choices=COMPARISONS, action="append")
    parser.add_argument("--rows", type=int, help="play only the first rows of each file")
    options = parser.parse_args()
    failures = 0
    print_header("Method", "Agree", "Log against file")
    for name in options.only or COMPARISONS:
        with tempfile.TemporaryDirectory() as scratch:
            passed, text = COMPARISONS[name](options.data, Path(scratch), options.rows)  # type: ignore[operator]
        print_row(f"`{name}`", "yes" if passed else "NO", text)
        failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
