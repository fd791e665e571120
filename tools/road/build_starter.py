"""Rebuild the starter model from the road benchmark's training clips and generated sound.

    python -m tools.road.build_starter ../shared/data/road [-o FILE] [--fold N]

Only clips whose licence in credits.csv is CC0 or CC BY are read. Run it after any change to the band levels or to
the follower's features. It needs PyTorch, 6 GB of memory, and about half an hour.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import torch

from motewise.detector import STARTER_FILE
from motewise.hmm import quantise_arcs
from motewise.modelfile import put_table, save_model
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.fitting import STARTER_WEIGHTS, put_classes
from motewise.spectrum import band_levels, default_signal
from motewise.synth import ambient, vehicles
from motewise.synth.distractors import DISTRACTORS
from motewise_core.features.timing import slice_ms
from motewise_core.follower import detector, stored
from motewise_core.follower.kernels import INPUTS, LOG_ADD_STEPS, REFERENCE_BAND, REFERENCE_BANDS
from motewise_core.model import Model
from tools.road.pretraining.network import Network
from tools.road.pretraining.noise import NoiseGenerator
from tools.road.pretraining.simulation import StreetSimulator
from tools.road.pretraining.templates import Templates, clip_templates
from tools.road.pretraining.training import fit, simulate
from tools.road.validation_scenes import FOLDS, held_out

LICENCES = ("CC0", "CC BY 3.0")
STREETS, STEPS = 48_000, 60_000
SAMPLE_STREETS = 400  # for whitening and quantising
GENERATED = 12  # of each kind of ambient sound, and three times as many of each distractor and class
MAX_TRANSIENT_SLICES = 48
# The usual vehicle is what a node expects until it has heard some: on an INMP441, 6 m from cars at 45 km/h.
FOLLOWER: "stored.FollowerSettings" = {
    "least_odds_q4": -1 << 4,
    "calm_q8": 128,
    "longest_nap": 12,
    "usual_q4": 85 << 4,
    "usual_width_q4": 4 << 4,
}
TRANSITIONS = ((0.6, 0.3, 0.1), (0.2, 0.55, 0.25), (0.3, 0.2, 0.5))  # clear, nearing, leaving
# Nats added to outputs. The simulation has far more noise than most streets have, and a needless look costs little.
ODDS_BIAS, STATE_BIASES = 1.5, (0.8, 1.6)
# One vehicle in twelve is heavy, and it is 4.5 dB louder and a little wider.
TRACKER = {"rarity_q4": [0, 39], "louder_q4": [0, 72], "wider_q6": [0, 14]}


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


def put_detector(model: Model, network: Network, sample: np.ndarray) -> None:
    """`sample` has some streets' inputs."""
    biases = np.zeros(detector.OUTPUTS)
    biases[[0, detector.ANCHOR_OUTPUTS]] = ODDS_BIAS
    biases[detector.STATE_ODDS : detector.CAUSE_ODDS] = STATE_BIASES
    log_add_q4 = 160 * np.log10(1 + 10 ** (-np.arange(LOG_ADD_STEPS + 1) / 20))
    for name, table in (
        (stored.DETECTOR_TABLE, network.table(torch.from_numpy(sample), biases)),
        (stored.LOG_ADD_TABLE, np.rint(log_add_q4).astype(np.int16)),
        (stored.ARCS_TABLE, quantise_arcs(np.array(TRANSITIONS))),
    ):
        put_table(model, stored.PREFIX + name, table)


def put_discriminant(model: Model, sounds: Templates) -> None:
    spectra = 16 * sounds.spectra_db
    spectra -= spectra[:, REFERENCE_BAND : REFERENCE_BAND + REFERENCE_BANDS].mean(axis=1, keepdims=True)
    network = fit_discriminant(spectra, sounds.classes, 2)
    put_classes(model, network, spectra, sounds.classes)
    put_table(model, STARTER_WEIGHTS, network.parameters[:-2].reshape(-1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("road", type=Path, help="the folder with credits.csv and train")
    parser.add_argument("-o", "--out", type=Path, default=STARTER_FILE)
    parser.add_argument("--fold", type=int, choices=range(FOLDS), help="leave out this validation fold's recordists")
    parser.add_argument("--streets", type=int, default=STREETS)
    parser.add_argument("--steps", type=int, default=STEPS)
    args = parser.parse_args()
    signal, sounds, rng = default_signal(), templates(args.road, args.fold), np.random.default_rng(1)
    torch.manual_seed(1)
    torch.set_num_threads(1)  # so that a seed fixes the weights
    simulator = StreetSimulator(sounds, NoiseGenerator(signal, sounds, rng), slice_ms(signal) / 1000, rng)
    whole, short = simulate(simulator, args.streets, rng)
    sample = whole.inputs[:SAMPLE_STREETS]
    network = Network(sample.reshape(-1, INPUTS))
    fit(network, whole, short, args.steps, rng)
    model = Model("road", {"signal": signal, "classes": ["light", "heavy"], "tracker": TRACKER, "follower": FOLLOWER})
    put_detector(model, network, sample)
    put_discriminant(model, sounds)
    save_model(model, args.out)
    print(f"{args.out}: {args.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
