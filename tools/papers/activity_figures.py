"""Score `motewise activity` on the WSU CASAS logs, and time it beside scikit-learn's random forest.

    python -m tools.papers.activity_figures ../shared/data/home [accuracy] [errors] [omissions] [speed]
    python -m tools.papers.activity_figures FOLDER minutes    (the Kasteren and Ordonez files, as published)

Measured. Lost events are simulated: each event of a test log is dropped at random, and training logs keep theirs.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motewise.activity import Log, Recogniser, read_log, read_logs, score, score_minutes, train_activities
from motewise.activity.ontology import Ontology
from motewise.activity.reasoning import METHODS
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.papers.timing import timed

_DROPPED = (0.0, 0.1, 0.3)
_DRAWS = 5
_WINDOW = 20
_SPEED_COPIES = 40
_HOMES = {
    "Kasteren": ("kasterenSenseData.txt", "kasterenActData.txt"),
    "Ordonez A": ("OrdonezA_Sensors.txt", "OrdonezA_ADLs.txt"),
    "Ordonez B": ("OrdonezB_Sensors.txt", "OrdonezB_ADLs.txt"),
}

Fold = tuple[Model, list[Log]]


def by_person(logs: list[Log], count: int) -> Iterator[Fold]:
    """People in order of name go to `count` folds in turn."""
    people = sorted({Path(log.name).stem for log in logs})
    for fold in range(count):
        held = [Path(log.name).stem in people[fold::count] for log in logs]
        model = train_activities([log for log, out in zip(logs, held, strict=True) if not out])
        yield model, [log for log, out in zip(logs, held, strict=True) if out]


def answers(
    folds: Sequence[Fold], whole: bool, method: str = "both", dropped: float = 0
) -> tuple[list[str], list[str]]:
    rng = np.random.default_rng(0)
    truth: list[str] = []
    found: list[str] = []
    for model, logs in folds:
        recogniser = Recogniser(model, method=method)
        for log in logs * (_DRAWS if dropped else 1):
            left = log.take(rng.random(len(log)) >= dropped)
            truth += log.activities if whole else left.truth()
            found += [recogniser.whole(left).activity if len(left) else "unknown"] if whole else recogniser.live(left)
    return truth, found


def accuracy(name: str, folds: Sequence[Fold], whole: bool) -> None:
    for method in reversed(METHODS):
        scores = [score(*answers(folds, whole, method, dropped)) for dropped in _DROPPED]
        print_row(name, f"`{method}`", *(f"{each.accuracy:.3f}, {each.f1:.2f}" for each in scores))


def errors(name: str, folds: Sequence[Fold], whole: bool) -> None:
    truth, found = answers(folds, whole)
    wrong = Counter(pair for pair in zip(truth, found, strict=True) if pair[0] and pair[0] != pair[1])
    print(
        f"{name}: {wrong.total()} wrong of {sum(map(bool, truth))}; commonest (truth, answer): {wrong.most_common(5)}"
    )
    if whole:
        return
    print("  by fold:", [round(score(*answers([fold], False)).accuracy, 3) for fold in folds])
    runs = [np.flatnonzero(np.diff(log.labels[:, 0], prepend=-2, append=-2)) for _, logs in folds for log in logs]
    ages = np.concatenate([np.arange(length) for edges in runs for length in np.diff(edges)])
    right, labelled = np.array(truth) == np.array(found), np.array(truth) != ""
    for what, chosen in (("the first 8 events after a change", ages < 8), ("later events", ages >= 8)):
        print(f"  {what}: {right[chosen & labelled].mean():.2f} of {(chosen & labelled).sum()}")


def omissions(folds: Sequence[Fold]) -> None:
    """Held-out people who miss steps, simulated: each object's sensor stays silent with a chance of 0.6."""
    rng, right = np.random.default_rng(1), Counter[str]()
    for model, logs in folds:
        recognisers = {
            "default": Recogniser(model),
            "evidence": Recogniser(model, method="evidence"),
            "with the drafted ontology": Recogniser(model, ontology=Ontology.stored(model)),
        }
        for log in logs * _DRAWS:
            silent = [not name.startswith("M") and rng.random() < 0.6 for name in log.sensor_names]
            left = log.take(~np.array(silent)[log.sensors])
            right.update({name: each.whole(left).activity == log.activities[0] for name, each in recognisers.items()})
    cases = _DRAWS * sum(len(logs) for _, logs in folds)
    print("Steps missed:", ", ".join(f"{name} {count / cases:.3f}" for name, count in right.items()))


def minutes(folder: Path) -> None:
    """Each home learns from the first 70% of its time, and is tested on the rest."""
    print_header("Home", "Accuracy by event", "By minute", "Mean F1 by minute", "Minutes")
    for name, files in _HOMES.items():
        (log,) = read_logs(folder / file for file in files)
        early = log.times_s < log.times_s[0] + 0.7 * np.ptp(log.times_s)
        recogniser, late = Recogniser(train_activities([log.take(early)])), log.take(~early)
        by_event, by_minute = (
            score(late.truth(), recogniser.live(late)),
            score_minutes([late], [recogniser.afterwards(late)]),
        )
        figures = by_event.accuracy, by_minute.accuracy, by_minute.f1
        print_row(name, *(f"{figure:.3f}" for figure in figures), f"{by_minute.cases:,}")


def window_counts(log: Log, sensors: list[str]) -> np.ndarray:
    """The peer's input: how often each sensor fired in the last few events."""
    columns = np.array([sensors.index(name) if name in sensors else len(sensors) for name in log.sensor_names])
    totals = np.eye(len(sensors) + 1, dtype=np.float32)[columns[log.sensors]].cumsum(axis=0)
    totals[_WINDOW:] -= totals[:-_WINDOW].copy()
    return totals


def forest_peer(logs: Sequence[Log]) -> Callable[[Log], np.ndarray]:
    from sklearn.ensemble import RandomForestClassifier

    sensors = sorted({name for log in logs for name in log.sensor_names})
    truth = np.concatenate([log.truth() for log in logs])
    inputs = np.vstack([window_counts(log, sensors) for log in logs])
    forest = RandomForestClassifier(random_state=0).fit(inputs[truth != ""], truth[truth != ""])
    return lambda log: forest.predict(window_counts(log, sensors))


def write_long_log(logs: Sequence[Log], copies: int, path: Path) -> None:
    """The logs over and over, a day apart, as unlabelled CSV."""
    with path.open("w", encoding="utf-8") as stream:
        stream.write("time,sensor,value\n")
        for day, log in enumerate([*logs] * copies):
            seconds = (1.7e9 + 86400 * day + log.times_s - log.times_s[0]).astype("datetime64[s]")
            for stamp, sensor, state, reading in zip(seconds, log.sensors, log.states, log.readings, strict=True):
                stream.write(f"{stamp},{log.sensor_names[sensor]},{log.state_names[state] or reading}\n")


def speed(logs: list[Log]) -> None:
    def warm(work: Callable[[], Any]) -> tuple[Any, float]:
        work()  # loads libraries and compiled code
        return timed(work)

    (model, ours_s), (peer, peer_s) = warm(lambda: train_activities(logs)), warm(lambda: forest_peer(logs))
    print(f"Training on {sum(map(len, logs))} events: {ours_s:.1f} s of CPU; the forest {peer_s:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        write_long_log(logs, _SPEED_COPIES, path)
        log, recogniser = read_log(path), Recogniser(model)
        jobs: dict[str, Callable[[], Any]] = {
            "segments": lambda: recogniser.segments(log),
            "reading the file, and segments": lambda: recogniser.segments(read_log(path, labelled=False)),
            "segments with explanations": lambda: recogniser.segments(log, explain=True),
            "the forest": lambda: peer(log),
        }
        for name, job in jobs.items():
            print(f"{len(log)} events, {name}: {len(log) / warm(job)[1]:,.0f} a second of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["accuracy", "errors", "omissions", "speed"])
    arguments = parser.parse_args()
    if arguments.parts == ["minutes"]:
        return minutes(arguments.data)
    interleaved = read_logs([arguments.data / "interleaved"])
    reports = [report for report in (accuracy, errors) if report.__name__ in arguments.parts]
    if reports or "omissions" in arguments.parts:
        normal = read_logs(sorted((arguments.data / "adlnormal").glob("p*.t?")))
        tests = [
            ("`adlnormal`", list(by_person(normal, len({Path(log.name).stem for log in normal}))), True),
            ("`adlerror`", [(train_activities(normal), read_logs([arguments.data / "adlerror"]))], True),
            ("`interleaved`", list(by_person(interleaved, 5)), False),
        ]
        if accuracy in reports:
            print_header("Test", "Method", *(f"{share:.0%} of events lost" for share in _DROPPED))
        for report in reports:
            for test in tests:
                report(*test)
        if "omissions" in arguments.parts:
            omissions(tests[0][1])
    if "speed" in arguments.parts:
        speed(interleaved)


if __name__ == "__main__":
    main()
