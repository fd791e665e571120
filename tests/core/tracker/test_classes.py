"""Loudness at the head, against the best that spectrum and loudness allow in theory."""

import random
from math import log
from statistics import NormalDist

import pytest

from motewise_core.tracker.classifier import TrackClassifier
from motewise_core.tracker.maths import log_q6

SPECTRA_APART = 1.6  # standard deviations between the classes' spectra
SPREAD_DB = 2.5


@pytest.mark.parametrize("gain_db", [-25, 10])
@pytest.mark.parametrize("heavy_db", [5, 0, -5])
def test_loudness_is_used_at_any_gain_but_only_where_it_holds(heavy_db, gain_db):
    rng = random.Random(3)
    classifier = TrackClassifier({"louder_q4": [-20, 60], "rarity_q4": [0, 18]}, 2)
    right = [[], []]
    for _ in range(2000):
        heavy = rng.random() < 0.25
        odds = SPECTRA_APART * rng.gauss(SPECTRA_APART * (heavy - 0.5), 1)
        costs_q4 = [round(16 * max(odds, 0)), round(16 * max(-odds, 0))]
        level_q4 = round(16 * (105 + gain_db + rng.gauss(heavy * heavy_db, SPREAD_DB)))
        right[heavy].append(classifier.decide(costs_q4, level_q4) == heavy)
        classifier.learn(costs_q4, level_q4)
    apart = (SPECTRA_APART**2 + (max(heavy_db, 0) / SPREAD_DB) ** 2) ** 0.5
    assert sum(sum(hits) / len(hits) for hits in right) / 2 > NormalDist().cdf(apart / 2) - 0.04


def test_the_integer_logarithm():
    for value in [*range(1, 5000), (1 << 30) - 1]:
        assert abs(log_q6(value) - 64 * log(value)) < 2.5
