"""Rebuild the starter model from the road benchmark's training clips and generated sound.

    python -m tools.road.build_starter ../shared/data/road [-o FILE] [--fold N]

Only clips whose licence in credits.csv is CC0 or CC BY are read. Run it after any change to the band levels or to
the follower's features.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from motewise.modelfile import save_model
from motewise.road.follower_training import pretrain_follower
from motewise.road.follower_training.templates import Templates, clip_templates
from motewise.road.starter import STARTER_FILE
from motewise.spectrum import band_levels, default_signal
from motewise.synth import ambient, vehicles
from motewise.synth.distractors import DISTRACTORS
from motewise_core.model import Model
from tools.road.validation_scenes import FOLDS, held_out

LICENCES = ("CC0", "CC BY 3.0")
STREETS = 32_000
GENERATED = 12  # of each kind of ambient sound, and three times as many of each distractor and class
MAX_TRANSIENT_SLICES = 48
# What a node expects until it has heard vehicles: an INMP441, 6 m from cars at 45 km/h.
USUAL = {"usual_q4": 85 << 4, "usual_width_q4": 4 << 4}
# One vehicle in twelve is heavy, and it is 4.5 dB louder and a little wider.
TRACKER = {"rarity_q4": [0, 39], "louder_q4": [0, 72], "wider_q6": [0, 7], "spectrum_q4": 44, "track_cost_q4": 26}


def levels(sound: np.ndarray) -> np.ndarray:
    """With the loudest sample at -12 dBFS."""
    return band_levels((sound * (2**29 / np.abs(sound).max())).astype(np.int32), default_signal())


def templates(road: Path, fold: int | None) -> Templates:
    held = set() if fold is None else held_out(road / "train", fold)
    clips = defaultdict(list)
    with (road / "credits.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            path = road / row["file"]
            if row["file"].startswith("train/") and row["licence"] in LICENCES and path not in held:
                clips[path.parent.name].append(levels(soundfile.read(path)[0]))
    rng = np.random.default_rng(0)
    for _ in range(GENERATED):
        clips["ambient"] += [levels(make(rng).loop) for make in ambient.AMBIENCES.values()]
        for _ in range(3):
            clips["distractor"] += [levels(np.pad(make(rng), 2048)) for make in DISTRACTORS]
            for name, kind in zip(("light", "heavy"), vehicles.vehicle_types(["car", "bus"]), strict=True):
                clips[name].append(levels(np.fft.irfft(vehicles.vehicle_spectrum(rng, kind, rng.uniform(20, 90)))))
    # The clips are joined end to end, so they need one level.
    backgrounds = [(each - each.mean() + 16 * 80).astype(np.int16) for each in clips["ambient"]]
    transients = [each[:MAX_TRANSIENT_SLICES] for each in clips["distractor"]]
    return clip_templates(clips["light"], clips["heavy"], backgrounds, transients)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("road", type=Path, help="the folder with credits.csv and train")
    parser.add_argument("-o", "--out", type=Path, default=STARTER_FILE)
    parser.add_argument("--fold", type=int, choices=range(FOLDS), help="leave out this validation fold's recordists")
    parser.add_argument("--streets", type=int, default=STREETS)
    args = parser.parse_args()
    model = Model("road", {"signal": default_signal(), "classes": ["light", "heavy"], "tracker": TRACKER})
    pretrain_follower(model, templates(args.road, args.fold), args.streets)
    model.meta["follower"] |= USUAL
    save_model(model, args.out)
    print(f"{args.out}: {args.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
