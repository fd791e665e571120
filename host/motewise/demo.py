"""The main job in one go, on a generated street: synthesise, train, replay under each policy, and report."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.modelfile import save_model
from motewise.recording import open_recording
from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.diagnostic import write_diagnostic
from motewise.replay.scores import score
from motewise.replay.to_log import write_log
from motewise.report import Options, build_report
from motewise.road.training import fit
from motewise.site import SITE_FILE, Site, load_site
from motewise.spectrum import band_levels, default_signal
from motewise.synth import Road, Scene, street, synthesise
from motewise_core.policies import POLICIES

_TRAIN = Road(minutes=10, per_hour=360, most_at_once=2, seed=1)
_STREET = Road(minutes=6, per_hour=300, most_at_once=2, seed=2)
_HOUR = Road(minutes=60, per_hour=260, mix={"light": 0.85, "heavy": 0.15}, most_at_once=2, seed=3)
_START = datetime.fromisoformat("2027-03-02 08:00+00:00")
_NAME = "Demo Street"
_RESULTS = ("road.model", "passes.csv", "states.csv", "diagnostic.html", "demo.db", "report*.*", "train", "street")
_REMARK = "A demonstration: the street, its sound and its date are synthetic."


class Demo(NamedTuple):
    policies: list[dict[str, Any]]  # each one's summary and scores
    report: Path


def demo(folder: Path, say: Callable[[str], None] = lambda text: None) -> Demo:
    """Write everything under `folder`, which may hold an earlier demo."""
    _refuse_other_results(folder)
    names = {"name": _NAME, "timezone": "Europe/London", "directions": ("eastbound", "westbound")}
    site, signal = street(nodes=4).model_copy(update=names), default_signal()
    say("Synthesising a four-node street...")
    synthesise(folder / "train", site, _TRAIN, replace=True)
    synthesise(folder / "street", site, _STREET, replace=True)
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            say("Training on one recording (the first run also compiles the kernels)...")
            training = open_recording(folder / "train")
            example = Example(site, training.require_labels(), training.all_levels(signal))
            hour = pool.submit(_heard, site, _HOUR, stop)
            model = fit([example])[0]
            save_model(model, folder / "road.model")

            say("Replaying the other under each policy...")
            recording = open_recording(folder / "street")
            levels = recording.all_levels(signal)
            summaries = []
            for policy in POLICIES:
                result = replay_levels(model, site, levels, choose_methods(model, site, policy))
                summaries.append(result.summary() | score(result, recording.require_labels()))
                if policy == "thrifty":
                    result.write_passes(folder / "passes.csv")
                    result.write_states(folder / "states.csv")
                    write_diagnostic(folder / "diagnostic.html", result, recording, signal)

            say("Counting an hour of its traffic...")
            result = replay_levels(model, site, hour.result())
        finally:
            stop.set()
    write_log(folder / "demo.db", result, "replay:demo", _START.timestamp())
    report = build_report(folder / "demo.db", Options(speed_limit=50))
    report.remark = _REMARK
    return Demo(summaries, report.write(folder / "report.html")[0])


def _refuse_other_results(folder: Path) -> None:
    """Its results are of the same kinds as a real count's, so they may replace only an earlier demo's."""
    site_file = folder / "train" / SITE_FILE
    if not (site_file.is_file() and load_site(site_file).name == _NAME):
        for path in (path for pattern in _RESULTS for path in folder.glob(pattern)):
            raise MotewiseError(f"{path} is not from a demo, and would be lost; name a new folder with --out")


def _heard(site: Site, road: Road, stop: Event) -> dict[int, np.ndarray]:
    """Each node's band levels. The sound itself would be half a gigabyte, so it is not kept."""
    scene, signal = Scene(site, road), default_signal()
    blocks = []
    for block in scene.blocks():
        blocks.append([band_levels(samples.astype(np.int32) << 16, signal) for samples in block])
        if stop.is_set():
            break
    return dict(zip(scene.node_ids, np.concatenate(blocks, axis=1), strict=True))
