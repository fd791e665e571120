"""The main job in one go, on a generated street: synthesise, train, and replay under each policy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from motewise.modelfile import save_model
from motewise.recording import open_recording
from motewise.replay import replay
from motewise.road.cluster import POLICIES
from motewise.road.describe import describe_training
from motewise.road.scores import score
from motewise.road.training import train
from motewise.synth import Road, street, synthesise


def demo(folder: Path, say: Callable[[str], None] = lambda text: None) -> list[dict[str, Any]]:
    """Write everything under `folder`; return each policy's summary and scores."""
    site = street(nodes=4)
    say("Synthesising two recordings of a four-node street...")
    for name, minutes, seed in (("train", 12, 1), ("street", 15, 2)):
        synthesise(folder / name, site, Road(minutes=minutes, per_hour=300, most_at_once=2, seed=seed), replace=True)
    say("Training on one of them...")
    training = train([open_recording(folder / "train")])
    save_model(training.model, folder / "road.model")
    say(describe_training(training.vehicles, training.held_out))
    say("Replaying the other under each policy...")
    recording = open_recording(folder / "street")
    summaries = []
    for policy in POLICIES:
        result = replay(training.model, recording, policy=policy)
        summaries.append(result.summary() | score(result, recording.require_labels()))
        if policy == "thrifty":
            result.write_passes(folder / "passes.csv")
            result.write_states(folder / "states.csv")
    return summaries
