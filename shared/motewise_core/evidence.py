"""Dempster-Shafer evidence, and the improved rule for evidence that conflicts.

A set of hypotheses is a bit mask. Masses map sets to weights that add up to one: floats that add up to
1.0, or integers that add up to ONE, which give the same result on every board.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Mass = Any  # int or float, and the same in all of one call's arguments and its result
    Masses = dict[int, Mass]

ONE = 1000  # its cube is under 2^30


def belief(masses: "Masses", subset: int) -> "Mass":
    return sum(mass for focus, mass in masses.items() if not focus & ~subset)


def plausibility(masses: "Masses", subset: int) -> "Mass":
    return sum(mass for focus, mass in masses.items() if focus & subset)


def _one(masses: "Masses") -> "Mass":
    return ONE if all(isinstance(mass, int) for mass in masses.values()) else 1.0


def normalised(weights: "Masses") -> "Masses":
    """Scaled to add up to one. Integer weights must add up to at most ONE squared."""
    total = sum(weights.values())
    if isinstance(total, float):
        return {focus: weight / total for focus, weight in weights.items() if weight}
    masses = {focus: weight * ONE // total for focus, weight in weights.items() if weight * ONE >= total}
    # What rounding lost goes to the largest, found without relying on a dictionary's order.
    largest = max((weight, focus) for focus, weight in weights.items())[1]
    masses[largest] = masses.get(largest, 0) + ONE - sum(masses.values())
    return masses


def discount(masses: "Masses", reliability: "Mass", frame: int) -> "Masses":
    """Keep the share `reliability`, on the masses' scale, and move the rest to `frame`: "it could be anything"."""
    one = _one(masses)
    weights = {focus: mass * reliability for focus, mass in masses.items()}
    weights[frame] = weights.get(frame, 0) + (one - reliability) * one
    return normalised(weights)


def _products(first: "Masses", second: "Masses") -> "Masses":
    products: Masses = {0: 0}
    for one_focus, one_mass in first.items():
        for other_focus, other_mass in second.items():
            common = one_focus & other_focus
            products[common] = products.get(common, 0) + one_mass * other_mass
    return products


def conflict(first: "Masses", second: "Masses") -> "Mass":
    """K: the joint mass of sets that exclude each other."""
    conflicting = _products(first, second)[0]
    return conflicting // ONE if isinstance(conflicting, int) else conflicting


def dempster(first: "Masses", second: "Masses") -> "Masses":
    products = _products(first, second)
    del products[0]
    if not any(products.values()):
        raise ValueError("the evidence conflicts totally")
    return normalised(products)


def distance(first: "Masses", second: "Masses", order: int = 1) -> "Mass":
    """The Minkowski distance, scaled so that two different certainties are one apart. Integers take order 1."""
    total = 0
    for focus, mass in first.items():
        total += abs(mass - second.get(focus, 0)) ** order
    for focus, mass in second.items():
        if focus not in first:
            total += mass**order
    return total // 2 if isinstance(total, int) else (total / 2) ** (1 / order)


def support(evidence: "Sequence[Masses]", order: int = 1) -> "list[Mass]":
    """For each piece, its mean similarity to all the pieces, itself included, so that none is ever zero."""
    one = _one(evidence[0])
    sums = [one] * len(evidence)
    for first in range(len(evidence)):
        for second in range(first):
            similarity = one - distance(evidence[first], evidence[second], order)
            sums[first] += similarity
            sums[second] += similarity
    return [total // len(sums) if isinstance(one, int) else total / len(sums) for total in sums]


def combine(
    evidence: "Sequence[Masses]", weights: "Sequence[Mass] | None" = None, threshold: "Mass" = None, order: int = 1
) -> "Masses":
    """The improved rule. Pieces join one by one, the largest weight first.

    Where the mean of K and the distance is under `threshold` (one half by default), Dempster's rule joins them.
    Otherwise they are averaged by weight. Positive `weights` default to each piece's `support`.
    """
    one = _one(evidence[0])
    weights = weights or support(evidence, order)
    limit = one if threshold is None else 2 * threshold
    ranking = sorted(range(len(evidence)), key=lambda index: (-weights[index], index))
    joined, joined_weight = evidence[ranking[0]], weights[ranking[0]]
    for index in ranking[1:]:
        piece = evidence[index]
        total = joined_weight + weights[index]
        products = _products(joined, piece)
        conflicting = products.pop(0)
        if any(products.values()) and conflicting + distance(joined, piece, order) * one < limit * one:
            joined = normalised(products)
        else:
            share = weights[index] * ONE // total if isinstance(one, int) else weights[index] / total
            mixed = {focus: mass * (one - share) for focus, mass in joined.items()}
            for focus, mass in piece.items():
                mixed[focus] = mixed.get(focus, 0) + mass * share
            joined = normalised(mixed)
        joined_weight = total
    return joined
