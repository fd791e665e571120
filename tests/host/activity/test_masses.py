"""The host's rows against the core's Dempster-Shafer."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.activity import masses as ds
from motewise_core import evidence as core

COUNT = 4
FRAME = 2**COUNT - 1
rows = st.lists(st.floats(0, 1), min_size=COUNT + 1, max_size=COUNT + 1).filter(lambda row: sum(row) > 0.1)


def as_row(weights):
    sharp = np.array([weights]) ** 4
    return sharp / sharp.sum()


def as_sets(row):
    return {FRAME if at == COUNT else 1 << at: float(mass) for at, mass in enumerate(row[0])}


def same(row, sets):
    return as_sets(row) == pytest.approx({focus: sets.get(focus, 0) for focus in as_sets(row)}, abs=1e-9)


@given(rows, rows)
def test_improved_rule_matches_the_core(first, second):
    first, second = as_row(first), as_row(second)
    one, other = as_sets(first), as_sets(second)
    if abs(core.conflict(one, other) + core.distance(one, other) - 1) > 1e-9:  # on the threshold, rounding decides
        assert same(ds.combine(first, second, (0.7, 0.3)), core.combine([one, other], [0.7, 0.3]))


@given(rows, st.floats(0, 1))
def test_discounting_belief_and_plausibility_match_the_core(row, trust):
    ours, theirs = ds.discount(as_row(row), trust), core.discount(as_sets(as_row(row)), trust, FRAME)
    assert same(ours, theirs)
    assert (ours[0, 1], ours[0, 1] + ours[0, -1]) == pytest.approx(
        (core.belief(theirs, 2), core.plausibility(theirs, 2))
    )


@given(st.lists(st.floats(-6, 6), min_size=COUNT, max_size=COUNT))
def test_weights_are_simple_supports_under_dempsters_rule(weights):
    doubts = np.exp(-np.maximum(np.array(weights) - np.mean(weights), 0)).tolist()
    supports = [{1 << at: 1 - doubt, FRAME: doubt} for at, doubt in enumerate(doubts)]
    assert same(ds.from_weights(np.array([weights])), reduce(core.dempster, supports))


def test_the_papers_conflict_does_not_make_b_certain():
    joined = ds.combine(np.array([[0.99, 0.01, 0, 0]]), np.array([[0, 0.01, 0.99, 0]]), (0.7, 0.3))
    assert joined[0] == pytest.approx([0.693, 0.01, 0.297, 0])
