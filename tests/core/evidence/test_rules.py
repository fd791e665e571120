from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import minkowski

from motewise_core import evidence
from motewise_core.evidence import ONE, normalised

NAMES = "abcd"
SUBSETS = [frozenset(some) for size in range(5) for some in combinations(NAMES, size)]
weights = st.dictionaries(st.integers(1, 15), st.integers(1, 100), min_size=1, max_size=6)


def mask(subset):
    return sum(1 << NAMES.index(name) for name in subset)


def exact(counts):
    return {subset: Fraction(counts.get(mask(subset), 0), sum(counts.values())) for subset in SUBSETS}


def floats(counts):
    return normalised({focus: float(count) for focus, count in counts.items()})


@given(weights, weights)
def test_dempsters_rule_matches_brute_force_over_every_pair_of_subsets(first, second):
    one, other = exact(first), exact(second)
    joint = {z: sum(one[a] * other[b] for a in SUBSETS for b in SUBSETS if a & b == z) for z in SUBSETS}
    clash = joint.pop(frozenset())
    assert evidence.conflict(floats(first), floats(second)) == pytest.approx(clash)
    if clash == 1:
        with pytest.raises(ValueError, match="conflicts totally"):
            evidence.dempster(floats(first), floats(second))
        return
    joined = evidence.dempster(floats(first), floats(second))
    fixed = evidence.dempster(normalised(first), normalised(second))
    assert sum(fixed.values()) == ONE
    for subset, mass in joint.items():
        assert joined.get(mask(subset), 0) == pytest.approx(mass / (1 - clash))
        assert fixed.get(mask(subset), 0) / ONE == pytest.approx(mass / (1 - clash), abs=0.02 / (1 - clash))


@given(weights, st.sampled_from(SUBSETS), st.floats(0, 1))
def test_belief_plausibility_and_discounting(counts, subset, trust):
    masses = floats(counts)
    belief = evidence.belief(masses, mask(subset))
    assert belief == pytest.approx(sum(mass for focus, mass in exact(counts).items() if focus <= subset))
    assert evidence.plausibility(masses, 15 ^ mask(subset)) == pytest.approx(1 - belief)
    discounted = evidence.belief(evidence.discount(masses, trust, 15), mask(subset))
    assert discounted == pytest.approx(1 if len(subset) == 4 else trust * belief)


@given(weights, weights, st.integers(1, 4))
def test_the_distance_is_minkowskis(first, second, order):
    one, other = ([float(mass) for mass in exact(counts).values()] for counts in (first, second))
    wanted = minkowski(one, other, order) / 2 ** (1 / order)
    assert evidence.distance(floats(first), floats(second), order) == pytest.approx(wanted, abs=1e-9)


@given(st.lists(weights, min_size=1, max_size=16))
def test_the_improved_rule_always_gives_masses(pieces):
    assert sum(evidence.combine([floats(piece) for piece in pieces]).values()) == pytest.approx(1)
    fixed = evidence.combine([normalised(piece) for piece in pieces])
    assert sum(fixed.values()) == ONE and min(fixed.values()) > 0 and 0 not in fixed
