from dataclasses import replace

import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.recording import Label
from motewise.recording.examples import Example
from motewise.road.follower_training import listen, train_follower
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.discriminant import fit_discriminant
from motewise.site import make_site
from motewise.spectrum import default_signal
from motewise_core.model import Model
from tests.core.follower.sounds import ENGINE_DB, SLICE_S, TYRES_DB, levels, road_power, stretch
from tools.road.validation_scenes import FOLDS, held_out

PLACES_M = {1: 0, 2: 12, 5: 45}
SPECTRA_DB = {"car": TYRES_DB, "bus": ENGINE_DB, "moped": 92 - 0.15 * (np.arange(24) - 16.0) ** 2}


def street(seed, names=("car", "bus"), count=24, gain_db=0):
    """An example with interval labels, and when each vehicle truly passed each node."""
    rng = np.random.default_rng(seed)
    middles_s = 15 + 16 * np.arange(count) + rng.uniform(-3, 3, count)
    speeds_kmh, ways = rng.uniform(25, 80, count), rng.choice([-1, 1], count)
    kinds = [names[index % len(names)] for index in range(count)]
    spectra_db = [SPECTRA_DB[kind] + gain_db + rng.normal(0, 1.5, 24) + rng.normal(0, 2) for kind in kinds]
    truth_s = {node: middles_s + ways * (x_m - 20) / (speeds_kmh / 3.6) for node, x_m in PLACES_M.items()}
    heard = {
        node: levels(road_power(16 * count + 15, zip(times_s, speeds_kmh, spectra_db, strict=True), 70 + gain_db), node)
        for node, times_s in truth_s.items()
    }
    halves_s = 30 / (speeds_kmh / 3.6)
    labels = list(map(Label, middles_s - halves_s, middles_s + halves_s, kinds))
    nodes = [{"id": node, "x_m": x_m} for node, x_m in PLACES_M.items()]
    return Example(make_site({"classes": list(names), "zone_m": [-10, 50], "node": nodes}), labels, heard), truth_s


def as_points(example):
    """Point labels, each pressed up to 0.7 s early or late."""
    errors_s = np.random.default_rng(0).uniform(-0.7, 0.7, len(example.labels))
    times_s = [label.middle_s + error_s for label, error_s in zip(example.labels, errors_s, strict=True)]
    return replace(example, labels=[Label(t, t, label.name) for t, label in zip(times_s, example.labels, strict=True)])


def lone(example):
    return replace(example, levels={5: example.levels[5]})


def trained(example, classes=None):
    model = Model("road", {"signal": default_signal(), "classes": classes or example.site.classes})
    train_follower(model, [example])
    return model


def sighted_classes(model, example, truth_s):
    rows = listen(model, example.levels[2]).sightings
    rows = rows[rows[:, 2] > -8]  # the slowest buses sound much like gusts
    assert rows[:, 1] == pytest.approx(1000 * truth_s[2], abs=200)
    return [model.meta["classes"][index] for index in rows[:, 5:].argmin(axis=1)]


@pytest.mark.parametrize("changes", [(), (as_points,), (lone,), (as_points, lone)])
def test_alignment_finds_each_closest_approach_without_being_told_the_direction(changes):
    example, truth_s = street(1)
    for change in changes:
        example = change(example)
    for node, trace in zip(example.levels, align(example, example.site.classes, SLICE_S), strict=True):
        assert (trace.times + 0.5) * SLICE_S == pytest.approx(truth_s[node], abs=0.25)
        assert trace.classes.tolist() == [0, 1] * 12


def test_the_part_that_nobody_labelled_is_left_out():
    example, _ = street(1, count=40)
    for trace in align(replace(example, labels=example.labels[:12]), example.site.classes, SLICE_S):
        assert (trace.levels_q4[stretch(0, 190)] >= 0).all() and (trace.levels_q4[stretch(205, 655)] == -1).all()
    assert example.levels[1].min() >= 0


def test_point_labels_at_one_node_train_three_classes_for_another_gain():
    names = ("moped", "car", "bus")
    model = trained(lone(as_points(street(2, names)[0])))
    example, truth_s = street(3, names, gain_db=-18)
    assert sighted_classes(model, example, truth_s) == [label.name for label in example.labels]


def test_a_class_with_no_vehicles_is_never_named_and_gaps_do_no_harm():
    example, _ = street(4, count=10)
    example.levels[1][:] = -1
    example.levels[2][stretch(30, 75)] = example.levels[5][::9] = -1
    example.labels.append(Label(9000, 9005, "car"))
    model = trained(example, ["tram", "car", "bus", "d", "e", "f", "g", "h"])
    assert sighted_classes(model, *street(5)) == ["car", "bus"] * 12


def test_one_class_needs_no_classifier_and_training_repeats():
    example, truth_s = street(6, ("car",), count=4)
    model = trained(example)
    assert sighted_classes(model, example, truth_s) == ["car"] * 4
    assert model.to_bytes() == trained(example).to_bytes()


@pytest.mark.parametrize("heard", [levels(road_power(400)), np.full((3000, 24), -1, np.int16)])
def test_labels_with_no_passes_under_them_are_refused(heard):
    with pytest.raises(MotewiseError, match="check that the labels belong to this recording"):
        trained(replace(street(9)[0], levels={1: heard}))


def test_class_odds_are_calibrated_and_blind_to_loudness():
    rng = np.random.default_rng(0)
    numbers = rng.integers(2, size=20_000)
    spectra = rng.normal(0, 150, (len(numbers), 24))
    spectra[:, 10:14] += numbers[:, None] * [120, 120, -120, -120]
    network = fit_discriminant(spectra, numbers, 2)
    chances = network.probabilities(spectra)[:, 1]
    for low in (0.1, 0.4, 0.7):
        band = (chances > low) & (chances < low + 0.2)
        assert numbers[band].mean() == pytest.approx(chances[band].mean(), abs=0.04)
    assert network.probabilities(spectra + 160)[:, 1] == pytest.approx(chances, abs=0.01)


def test_validation_folds_share_no_recordist_and_cover_every_clip(shared):
    clips = shared / "data/road/train"
    folds = [held_out(clips, fold) for fold in range(FOLDS)]
    assert sorted(path for fold in folds for path in fold) == sorted(clips.glob("*/*.flac"))
    recordists = [{p.name.split("-")[0] for p in fold if p.parent.name in ("light", "heavy")} for fold in folds]
    assert sum(map(len, recordists)) == len(set.union(*recordists))
    assert all({path.parent.name for path in fold} == {"light", "heavy", "ambient", "distractor"} for fold in folds)
