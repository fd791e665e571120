"""The sounds that simulated streets are made of: training clips with a free licence, and generated sound."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from motewise.spectrum import band_levels, default_signal
from motewise.synth import ambient, vehicles
from motewise.synth.distractors import DISTRACTORS
from tools.road.pretraining.templates import Templates, clip_templates
from tools.road.validation_scenes import held_out

_LICENCES = ("CC0", "CC BY 3.0")
_GENERATED = 12  # of each kind of ambient sound, and three times as many of each distractor and class
_MAX_TRANSIENT_SLICES = 48


def _levels(sound: np.ndarray) -> np.ndarray:
    """With the loudest sample at -12 dBFS."""
    return band_levels((sound * (2**29 / np.abs(sound).max())).astype(np.int32), default_signal())


def load_templates(road: Path, fold: int | None) -> Templates:
    held = set() if fold is None else held_out(road / "train", fold)
    clips = defaultdict(list)
    with (road / "credits.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            path = road / row["file"]
            if row["file"].startswith("train/") and row["licence"] in _LICENCES and path not in held:
                clips[path.parent.name].append(_levels(soundfile.read(path)[0]))
    rng = np.random.default_rng(0)
    for _ in range(_GENERATED):
        clips["ambient"] += [_levels(make(rng).loop) for make in ambient.AMBIENCES.values()]
        for _ in range(3):
            clips["distractor"] += [_levels(np.pad(make(rng), 2048)) for make in DISTRACTORS]
            for name, kind in zip(("light", "heavy"), vehicles.vehicle_types(["car", "bus"]), strict=True):
                clips[name].append(_levels(np.fft.irfft(vehicles.vehicle_spectrum(rng, kind, rng.uniform(20, 90)))))
    # The clips are joined end to end, so they need one level.
    backgrounds = [(each - each.mean() + 16 * 80).astype(np.int16) for each in clips["ambient"]]
    transients = [each[:_MAX_TRANSIENT_SLICES] for each in clips["distractor"]]
    return clip_templates(clips["light"], clips["heavy"], backgrounds, transients)
