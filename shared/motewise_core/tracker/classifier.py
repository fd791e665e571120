"""Names a track's class, from the nodes' verdicts on its spectrum and from how loud it was.

Loudness tells classes apart on some streets and not on others, and its scale depends on gain and distance. So
the model holds only differences between classes. The head learns the scale from passing traffic, and believes
in the differences only as far as they go on agreeing with the spectra.
"""

from motewise_core.tracker.sightings import log_q6, misfit_q4
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Chosen on validation scenes.
_SHAPE_Q4 = const(26)  # weight of the spectrum in a decision
_LEARN_SHAPE_Q4 = const(18)  # and in learning
_COMMON_Q4 = const(26)  # a class is not held back until it is five times rarer than the commonest
_PRIOR_Q4 = const(14)  # weight of its rarity beyond that
_BELIEF_Q4 = const(16)
_MAX_BELIEF_Q4 = const(96)
_SPREAD_Q4 = const(36)  # of loudness within a class, at first
_FLOOR_Q8 = const(64)


def _likelihood(cost_q4: int) -> int:
    """4096 exp(-cost), by halvings and a straight line between them."""
    halvings_q8 = min(cost_q4, 255) * 23
    return (4096 - 8 * (halvings_q8 & 255)) >> (halvings_q8 >> 8)


class Classifier:
    def __init__(self, settings: "dict[str, Any]", classes: int) -> None:
        self._louder_q4 = settings.get("louder_q4") or [0] * classes  # than the average vehicle
        self._rarity_q4 = list(settings.get("rarity_q4") or [0] * classes)
        likelihoods = [_likelihood(rarity_q4) for rarity_q4 in self._rarity_q4]
        self._shares_q16 = [(likelihood << 16) // sum(likelihoods) for likelihood in likelihoods]
        self._belief_q4 = _BELIEF_Q4  # log-odds that `louder_q4` holds here
        self._vehicles = 0
        # Loudness and its spread, without the classes' differences and with them.
        self._mean_q8 = [0, 0]
        self._spread_q8 = [_SPREAD_Q4 << 4] * 2

    def _misfit_q4(self, error_q4: int, theory: int) -> int:
        spread_q8 = self._spread_q8[theory]
        return misfit_q4(
            (error_q4 << 4) - self._mean_q8[theory], spread_q8 + spread_q8 // (self._vehicles + 1) + _FLOOR_Q8
        )

    def _weight_q4(self) -> int:
        return min(max(8 + self._belief_q4 // 4, 0), 16) if self._vehicles else 0

    def decide(self, costs_q4: "list[int]", level_q4: int) -> int:
        """The class to report. Rare classes are not held to their full rarity, or they would seldom be named."""
        weight_q4 = self._weight_q4()
        totals = [
            cost_q4 * _SHAPE_Q4
            + max(rarity_q4 - _COMMON_Q4, 0) * _PRIOR_Q4
            + weight_q4 * self._misfit_q4(level_q4 - louder_q4, 1)
            for cost_q4, rarity_q4, louder_q4 in zip(costs_q4, self._rarity_q4, self._louder_q4)
        ]
        return totals.index(min(totals))

    def learn(self, costs_q4: "list[int]", level_q4: int) -> None:
        """Score both theories on how well they foretold this vehicle's loudness, and then fit them to it."""
        priors_q4 = [
            (cost_q4 * _LEARN_SHAPE_Q4 >> 4) + rarity_q4 for cost_q4, rarity_q4 in zip(costs_q4, self._rarity_q4)
        ]
        least_q4 = min(priors_q4)
        before = after = louder = error = 0
        for prior_q4, louder_q4 in zip(priors_q4, self._louder_q4):
            misfit = self._misfit_q4(level_q4 - louder_q4, 1) if self._vehicles else 0
            share = _likelihood(prior_q4 - least_q4 + misfit) + 1
            before += _likelihood(prior_q4 - least_q4)
            after += share
            louder += share * louder_q4
            error += share * abs(level_q4 - louder_q4 - (self._mean_q8[1] >> 4))
        self._learn_shares(priors_q4, level_q4)
        errors_q4 = (abs(level_q4 - (self._mean_q8[0] >> 4)), error // after)
        if self._vehicles:
            gain_q6 = log_q6(after) - log_q6(before) + log_q6(self._spread_q8[0]) - log_q6(self._spread_q8[1])
            belief_q4 = self._belief_q4 + min(max((gain_q6 + 2 >> 2) + self._misfit_q4(level_q4, 0), -16), 16)
            self._belief_q4 = min(max(belief_q4, -_MAX_BELIEF_Q4), _MAX_BELIEF_Q4)
            for theory in (0, 1):
                self._spread_q8[theory] += (18 * errors_q4[theory] - self._spread_q8[theory]) // (self._vehicles + 10)
        self._vehicles = min(self._vehicles + 1, 48)
        for theory in (0, 1):
            plain_q8 = level_q4 - theory * louder // after << 4
            self._mean_q8[theory] += (plain_q8 - self._mean_q8[theory] + (self._vehicles >> 1)) // self._vehicles

    def _learn_shares(self, priors_q4: "list[int]", level_q4: int) -> None:
        """Follow this street's mix of classes."""
        weight_q4, shares_q16 = self._weight_q4(), self._shares_q16
        for index, louder_q4 in enumerate(self._louder_q4):
            priors_q4[index] += weight_q4 * self._misfit_q4(level_q4 - louder_q4, 1) >> 4
        likelihoods = [_likelihood(cost_q4 - min(priors_q4)) for cost_q4 in priors_q4]
        for index, likelihood in enumerate(likelihoods):
            shares_q16[index] += ((likelihood << 16) // sum(likelihoods) - shares_q16[index] + 32) >> 6
        for index, share_q16 in enumerate(shares_q16):
            self._rarity_q4[index] = log_q6(max(shares_q16)) - log_q6(max(share_q16, 1024)) >> 2
