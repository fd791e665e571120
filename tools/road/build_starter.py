"""Rebuild the starter model from generated sound alone.

    python -m tools.road.build_starter [-o FILE]

Run it after any change to the band levels or to the follower's features.
"""

import argparse
from pathlib import Path

import numpy as np

from motewise.modelfile import save_model
from motewise.recording.examples import Example
from motewise.road.follower_training import pretrain_follower
from motewise.road.starter import STARTER_FILE
from motewise.spectrum import band_levels, default_signal
from motewise.synth import Road, Scene, street
from motewise_core.model import Model

CLASSES = ("car", "van", "bus", "motorcycle")
MIX = {"car": 6, "van": 1, "bus": 3, "motorcycle": 0.5}
ROADS = (
    Road(minutes=80, per_hour=240, mix=MIX, snr_db=22, seed=1),
    Road(minutes=30, per_hour=200, mix=MIX, snr_db=22, speed_kmh=(15, 110), seed=2),
    Road(minutes=60, per_hour=0, distractors_per_hour=180, seed=3),
)
STREETS = 5000


def generated(road: Road) -> Example:
    site = street(nodes=2, classes=CLASSES)
    scene = Scene(site, road)
    signal = default_signal()
    blocks = [[band_levels(samples.astype(np.int32) << 16, signal) for samples in block] for block in scene.blocks()]
    return Example(site, scene.labels, dict(zip(site.node_ids, np.concatenate(blocks, axis=1), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--out", type=Path, default=STARTER_FILE)
    out = parser.parse_args().out
    model = Model("road", {"signal": default_signal(), "classes": [], "tracker": {}})
    pretrain_follower(model, [generated(road) for road in ROADS], STREETS)
    save_model(model, out)
    print(f"{out}: {out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
