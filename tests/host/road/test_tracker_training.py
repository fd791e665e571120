"""How much louder training takes each class to be."""

import numpy as np
import pytest

from motewise.recording import Label
from motewise.recording.examples import Example
from motewise.road import tracker_training
from motewise.road.starter import starter_model
from motewise.site import make_site
from motewise_core.model import Model
from motewise_core.tracker import Pass


@pytest.fixture
def louder_db(monkeypatch):
    def train(classes, large, large_db, large_kmh=45):
        """Of the second class, which has so many of 200 vehicles. Level rises by 30 dB for a tenfold speed."""
        rng, labels, passes = np.random.default_rng(0), [], []
        for index in range(200):
            is_large = index < large
            kmh = (large_kmh if is_large else 45) * rng.lognormal(0, 0.2)
            level_db = 100 + large_db * is_large + 30 * np.log10(kmh / 45)
            labels.append(Label(10 * index, 10 * index, classes[is_large]))
            passes.append(Pass(10_000 * index, 0, 1, round(10 * kmh), 99, 1, round(16 * level_db)))
        monkeypatch.setattr(tracker_training, "find_passes", lambda *_: passes)
        site = make_site({"classes": classes, "zone_m": [-10, 10], "node": [{"id": 1, "x_m": 0}]})
        model = Model("road", {"classes": classes})
        tracker_training.train_tracker(model, [Example(site, labels, {})])
        return np.diff(model.meta["tracker"]["louder_q4"])[0] / 16

    return train


def test_a_class_is_no_quieter_for_having_been_slow(louder_db):
    assert louder_db(["car", "bus"], 40, 6, large_kmh=30) == pytest.approx(6, abs=0.3)


def test_few_heavy_vehicles_leave_the_starters_level_and_many_replace_it(louder_db):
    starter_db = np.diff(starter_model().meta["tracker"]["louder_q4"])[0] / 16
    assert louder_db(["Light", "Heavy"], 2, -2) == pytest.approx(starter_db, abs=1.2)
    assert louder_db(["Light", "Heavy"], 90, -2) == pytest.approx(-2, abs=0.7)
    assert louder_db(["heavy", "light"], 198, 2) == pytest.approx(-starter_db, abs=1.2)
