"""Classes at the head, against the best that spectrum and loudness allow in theory."""

import random
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

from motewise_core.tracker.classifier import TrackClassifier
from motewise_core.tracker.maths import log_q6

SPECTRA_APART = 1.6  # standard deviations between the classes' spectra
SPREAD_DB = 2.5
APART_Q4 = [round(16 * SPECTRA_APART**2)] * 2


def classify(heavy_share, heavy_db=5, gain_db=0, speed_db=0, scatter=1, **settings):
    """Whether each of 3,000 vehicles is heavy, and is called so. `speed_db` is the rise for a tenfold speed."""
    rng = random.Random(3)
    classifier = TrackClassifier({"louder_q4": [-10, 70], "rarity_q4": [0, 30]} | settings, 2)
    rows = []
    for _ in range(3000):
        heavy, log_speed = rng.random() < heavy_share, rng.gauss(0, 0.25)
        odds = SPECTRA_APART * rng.gauss(SPECTRA_APART * (heavy - 0.5), scatter)
        costs_q4 = [round(16 * max(odds, 0)), round(16 * max(-odds, 0))]
        level_db = 105 + gain_db + speed_db * log_speed / log(10) + rng.gauss(heavy * heavy_db, SPREAD_DB)
        rows.append((heavy, classifier.count(costs_q4, round(16 * level_db), round(64 * log_speed)) == 1))
    return np.array(rows).T


def best_recall(apart, share):
    """Of the threshold on two normal scores, this far apart, that calls as many vehicles heavy as there are."""
    threshold = brentq(lambda at: share * norm.cdf(at - apart) - (1 - share) * norm.sf(at), -9, 9)
    return norm.sf(threshold - apart)


@pytest.mark.parametrize(("gain_db", "speed_db"), [(-25, 0), (10, 30)])
@pytest.mark.parametrize("heavy_db", [5, 0, -5])
def test_loudness_is_used_at_any_gain_and_speed_but_only_where_it_holds(heavy_db, gain_db, speed_db):
    heavy, called = classify(0.25, heavy_db, gain_db, speed_db)
    apart = (SPECTRA_APART**2 + (max(heavy_db, 0) / SPREAD_DB) ** 2) ** 0.5
    assert 2 * (heavy & called).sum() / (heavy.sum() + called.sum()) > best_recall(apart, 0.25) - 0.08


@pytest.mark.parametrize("share", [0.01, 0.05, 0.15, 0.3])
def test_the_share_reported_is_the_streets_own_and_not_the_models(share):
    heavy, called = classify(share)
    assert called.mean() == pytest.approx(heavy.mean(), abs=0.012 + 0.08 * share)


def test_spectra_that_vary_more_than_in_training_do_not_inflate_a_rare_class():
    heavy, called = classify(0.04, scatter=1.6, apart_q4=APART_Q4)
    assert called.mean() == pytest.approx(heavy.mean(), abs=0.015)


@pytest.mark.parametrize("heavy_db", [4, 11])
def test_the_share_holds_where_heavy_vehicles_are_less_or_more_loud_than_in_training(heavy_db):
    heavy, called = classify(0.06, heavy_db, apart_q4=APART_Q4)
    assert called.mean() == pytest.approx(heavy.mean(), abs=0.025)


def test_a_class_that_never_comes_is_not_made_up():
    assert classify(0, apart_q4=APART_Q4)[1].mean() < 0.01


@given(st.integers(1, 8), st.integers(0, 1000))
def test_any_input_gives_a_class_and_keeps_the_state_in_small_integers(classes, seed):
    rng = random.Random(seed)
    settings = {"apart_q4": rng.choices([18, 480], k=classes), "louder_q4": rng.choices([-200, 0, 200], k=classes)}
    classifier = TrackClassifier(settings, classes)
    for _ in range(200):
        costs_q4 = rng.choices([0, 30, 255], k=classes)
        assert (
            0 <= classifier.count(costs_q4, rng.randrange(2400), rng.randint(-150, 150), rng.randint(-99, 99)) < classes
        )
    for feature in classifier.features:
        assert max(map(abs, [*feature.sums_q12, feature.variance_q8, feature.mean_q8])) < 1 << 30


def test_five_classes_are_told_apart_at_a_site_that_tilts_their_costs():
    rng = np.random.default_rng(0)
    mix, tilt = np.array([0.1, 0.5, 0.2, 0.1, 0.1]), rng.normal(0, 1.5, 5)
    settings = {"rarity_q4": [round(16 * log(0.5 / share)) for share in mix], "apart_q4": [16 * 8] * 5}
    classifier, kinds = TrackClassifier(settings, 5), rng.choice(5, 1500, p=mix)
    scores = 2 * (2 * np.eye(5)[kinds] + rng.normal(size=(len(kinds), 5)))
    costs_q4 = np.rint(16 * ((scores + tilt).max(axis=1, keepdims=True) - scores - tilt)).astype(int).tolist()
    called = [classifier.count(each, round(rng.normal(1700, 40))) for each in costs_q4]
    assert np.mean(called == kinds) > np.mean((scores + np.log(mix)).argmax(axis=1) == kinds) - 0.06


def test_the_integer_logarithm():
    for value in [*range(1, 5000), (1 << 30) - 1]:
        assert abs(log_q6(value) - 64 * log(value)) < 2.5
