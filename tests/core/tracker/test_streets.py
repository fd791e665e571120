"""From generated sound to passes, on streets unlike the one that the model was trained on."""

import numpy as np
import pytest

from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.scores import score
from motewise.road.follower_training import train_follower
from motewise.road.tracker_training import train_tracker
from motewise.site import make_site
from motewise.spectrum import band_levels, default_signal
from motewise.synth import Road, Scene
from motewise_core.model import Model

CLASSES = ["car", "bus"]


def record(xs_m, **road):
    nodes = [{"id": 9 + index, "x_m": x_m, "y_m": 7 * (-1) ** index} for index, x_m in enumerate(xs_m)]
    site = make_site({"classes": CLASSES, "zone_m": [min(xs_m) - 10, max(xs_m) + 10], "node": nodes})
    scene = Scene(site, Road(**road))
    blocks = [[band_levels(row.astype(np.int32) << 16, default_signal()) for row in rows] for rows in scene.blocks()]
    return scene, Example(site, scene.labels, dict(zip(site.node_ids, np.concatenate(blocks, axis=1), strict=True)))


@pytest.fixture(scope="module")
def model():
    examples = [record([0, 20], minutes=12, per_hour=300, heavy_db=6, seed=1)[1]]
    model = Model("road", {"signal": default_signal(), "classes": CLASSES})
    train_follower(model, examples)
    train_tracker(model, examples)
    return model


def test_training_finds_that_buses_are_louder_and_rarer(model):
    settings = model.meta["tracker"]
    assert 2 < (settings["louder_q4"][1] - settings["louder_q4"][0]) / 16 < 9
    assert settings["rarity_q4"][1] > settings["rarity_q4"][0] == 0


@pytest.mark.parametrize(
    ("xs_m", "road"),
    [
        ([0], {"minutes": 6, "gain_db": -15}),
        ([0, 30], {"minutes": 5, "gain_db": 12}),
        ([45, 0, 12, 70], {"minutes": 8, "speed_kmh": (10, 20), "per_hour": 90}),
        ([0, 25, 40, 80, 95, 130, 140, 170], {"minutes": 3, "speed_kmh": (100, 130)}),
        (list(range(0, 240, 15)), {"minutes": 2.5}),
    ],
)
def test_one_model_counts_on_other_streets(model, xs_m, road):
    scene, example = record(xs_m, **{"per_hour": 240, "platoon": 0, "seed": 2} | road)
    result = replay_levels(model, example.site, example.levels)
    assert score(result, example.labels)["pass_f1"] >= (0.8 if road.get("speed_kmh") == (10, 20) else 0.85)
    assert {each.class_name for each in result.passes} <= set(CLASSES)
    if len(xs_m) > 1:
        errors = []
        for vehicle in scene.vehicles:
            nearest = min(result.passes, key=lambda each: abs(2 * each.time_s - vehicle.enter_s - vehicle.leave_s))
            velocity_kmh = (nearest.direction or 0) * (nearest.speed_kmh or 0)
            errors.append(abs(velocity_kmh / (vehicle.direction * vehicle.speed_kmh) - 1))
        assert np.median(errors) < 0.05
