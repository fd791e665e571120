"""Rebuild the starter model from the road benchmark's training clips and generated sound.

    python -m tools.road.build_starter ../shared/data/road [-o FILE] [--fold N]

Only clips whose licence in credits.csv is CC0 or CC BY are read. Run it after any change to the band levels or to
the follower's features. It needs PyTorch, 7 GB of memory, and about half an hour. Builds differ, so
compare one with the last on the validation streets before keeping it.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from motewise.detector import STARTER_FILE
from motewise.hmm import quantise_arcs
from motewise.modelfile import put_table, save_model
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.road.follower_training.fitting import STARTER_WEIGHTS, put_classes
from motewise.spectrum import default_signal
from motewise_core.follower import detector, stored
from motewise_core.follower.kernels import INPUTS, LOG_ADD_STEPS, REFERENCE_BAND, REFERENCE_BANDS
from motewise_core.model import Model
from tools.road.pretraining.clips import load_templates
from tools.road.pretraining.network import Network
from tools.road.pretraining.simulation import StreetSimulator
from tools.road.pretraining.templates import Templates
from tools.road.pretraining.training import fit, simulate
from tools.road.validation_scenes import FOLDS

STREETS, STEPS = 60_000, 75_000
GUSTS_EFFORT = 0.4  # of those, for the detector of gusts, which starts from the usual one
SAMPLE_STREETS = 400  # for whitening and quantising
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
ODDS_BIAS, STATE_BIASES = 1.5, (2.8, 3.6)
# One vehicle in eight is heavy, and it is 4.3 dB louder and a little wider.
TRACKER = {"rarity_q4": [0, 32], "louder_q4": [0, 68], "wider_q6": [0, 9]}


def detector_table(network: Network, sample: np.ndarray) -> np.ndarray:
    """`sample` has some streets' inputs."""
    biases = np.zeros(detector.OUTPUTS)
    biases[[0, detector.ANCHOR_OUTPUTS]] = ODDS_BIAS
    biases[detector.STATE_ODDS : detector.CAUSE_ODDS] = STATE_BIASES
    return network.table(torch.from_numpy(sample), biases)


def train_detectors(simulator: StreetSimulator, streets: int, steps: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The tables of the usual detector and of that for gusts."""
    network, tables = None, []
    for for_gusts, effort in (False, 1), (True, GUSTS_EFFORT):
        whole, short = simulate(simulator, round(effort * streets), for_gusts, rng)
        sample = whole.inputs[:SAMPLE_STREETS]
        network = network or Network(sample.reshape(-1, INPUTS))
        fit(network, whole, short, round(effort * steps), rng)
        tables.append(detector_table(network, sample))
        del whole, short, sample
    return tables


def put_detectors(model: Model, tables: list[np.ndarray]) -> None:
    log_add_q4 = 160 * np.log10(1 + 10 ** (-np.arange(LOG_ADD_STEPS + 1) / 20))
    for name, table in (
        (stored.DETECTOR_TABLE, np.stack(tables)),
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
    signal, sounds, rng = default_signal(), load_templates(args.road, args.fold), np.random.default_rng(1)
    torch.manual_seed(1)
    torch.set_num_threads(1)  # so that a seed fixes the weights
    model = Model("road", {"signal": signal, "classes": ["light", "heavy"], "tracker": TRACKER, "follower": FOLLOWER})
    put_detectors(model, train_detectors(StreetSimulator(sounds, signal, rng), args.streets, args.steps, rng))
    put_discriminant(model, sounds)
    save_model(model, args.out)
    print(f"{args.out}: {args.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
