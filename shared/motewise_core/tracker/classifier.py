"""Classifies a track, from the nodes' class costs for its spectrum and from its level.

Level separates the classes on some streets and not on others, and its mean depends on gain and distance. So the
model holds only each class's offset from the mean. The head estimates the mean from passing traffic, and tests two
hypotheses: that the offsets hold here, and that they do not. Level is weighted by the odds of the first.
"""

from motewise_core.tracker.maths import log_q6, student_t_nll_q4
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class TrackerSettings(TypedDict, total=False):
        """A model's `meta["tracker"]`. The starter model has none of them."""

        level_q4: int  # of the usual vehicle at a node
        louder_q4: list[int]  # each class's level over the mean
        rarity_q4: list[int]  # each class's prior cost: ln(the commonest class's count / its own)


# The hypotheses. Each is also the factor by which the offsets count.
_NO_OFFSETS = const(0)
_OFFSETS = const(1)
_HALVINGS_Q8 = const(23)  # in 1/16 nat: 256 / (16 ln 2)
_MAX_STEP_Q4 = const(16)  # of the odds, for one vehicle
_MAX_VEHICLES = const(48)  # in the running means
_SIGMA_PRIOR = const(10)  # the first sigma counts as this many vehicles
_SIGMA_PER_ERROR_Q4 = const(18)  # sigma over the mean absolute error
_MIN_FRACTION_Q16 = const(1 << 10)  # no class is taken to be rarer than 1 in 64

# Chosen on validation scenes.
_SPECTRUM_Q4 = const(26)  # weight of the spectrum in a decision
_LEARN_SPECTRUM_Q4 = const(18)  # and in learning
_COMMON_Q4 = const(26)  # 16 ln 5: a class pays no prior cost until it is five times rarer than the commonest
_PRIOR_Q4 = const(14)  # weight of its prior cost beyond that
_START_ODDS_Q4 = const(16)
_MAX_ODDS_Q4 = const(96)
_START_SIGMA_Q4 = const(36)  # of level within a class
_MIN_SIGMA_Q8 = const(64)


def _likelihood(cost_q4: int) -> int:
    """4096 exp(-cost), by halvings and a straight line between them."""
    halvings_q8 = min(cost_q4, 255) * _HALVINGS_Q8
    return (4096 - 8 * (halvings_q8 & 255)) >> (halvings_q8 >> 8)


class TrackClassifier:
    def __init__(self, settings: "TrackerSettings", classes: int) -> None:
        self._offsets_q4 = settings.get("louder_q4") or [0] * classes
        self._priors_q4 = list(settings.get("rarity_q4") or [0] * classes)
        likelihoods = [_likelihood(prior_cost_q4) for prior_cost_q4 in self._priors_q4]
        self._mix_q16 = [(likelihood << 16) // sum(likelihoods) for likelihood in likelihoods]
        self.odds_q4 = _START_ODDS_Q4  # log-odds that the offsets hold here
        self._vehicles = 0
        # Of the level, under each hypothesis.
        self._mean_q8 = [0, 0]
        self.sigma_q8 = [_START_SIGMA_Q4 << 4] * 2

    def _nll_q4(self, error_q4: int, hypothesis: int) -> int:
        sigma_q8 = self.sigma_q8[hypothesis]
        return student_t_nll_q4(
            (error_q4 << 4) - self._mean_q8[hypothesis], sigma_q8 + sigma_q8 // (self._vehicles + 1) + _MIN_SIGMA_Q8
        )

    def _weight_q4(self) -> int:
        """The weight of level: 0 at log-odds of -2 nat, rising linearly to 1 at 2 nat."""
        return min(max(8 + self.odds_q4 // 4, 0), 16) if self._vehicles else 0

    def decide(self, costs_q4: "list[int]", level_q4: int) -> int:
        """The class to report. The prior is weakened, or rare classes would seldom be reported."""
        weight_q4 = self._weight_q4()
        totals = [
            cost_q4 * _SPECTRUM_Q4
            + max(prior_cost_q4 - _COMMON_Q4, 0) * _PRIOR_Q4
            + weight_q4 * self._nll_q4(level_q4 - offset_q4, _OFFSETS)
            for cost_q4, prior_cost_q4, offset_q4 in zip(costs_q4, self._priors_q4, self._offsets_q4)
        ]
        return totals.index(min(totals))

    def learn(self, costs_q4: "list[int]", level_q4: int) -> None:
        """Update the odds by each hypothesis's likelihood of this vehicle's level, and then its mean and sigma."""
        totals_q4 = [
            ((cost_q4 * _LEARN_SPECTRUM_Q4) >> 4) + prior_cost_q4
            for cost_q4, prior_cost_q4 in zip(costs_q4, self._priors_q4)
        ]
        min_q4 = min(totals_q4)
        before = after = offset = error = 0
        for total_q4, offset_q4 in zip(totals_q4, self._offsets_q4):
            level_cost_q4 = self._nll_q4(level_q4 - offset_q4, _OFFSETS) if self._vehicles else 0
            posterior = _likelihood(total_q4 - min_q4 + level_cost_q4) + 1
            before += _likelihood(total_q4 - min_q4)
            after += posterior
            offset += posterior * offset_q4
            error += posterior * abs(level_q4 - offset_q4 - (self._mean_q8[_OFFSETS] >> 4))
        self._learn_mix(totals_q4, level_q4)
        errors_q4 = (abs(level_q4 - (self._mean_q8[_NO_OFFSETS] >> 4)), error // after)
        if self._vehicles:
            ratio_q6 = log_q6(after) - log_q6(before)
            ratio_q6 += log_q6(self.sigma_q8[_NO_OFFSETS]) - log_q6(self.sigma_q8[_OFFSETS])
            step_q4 = ((ratio_q6 + 2) >> 2) + self._nll_q4(level_q4, _NO_OFFSETS)
            odds_q4 = self.odds_q4 + min(max(step_q4, -_MAX_STEP_Q4), _MAX_STEP_Q4)
            self.odds_q4 = min(max(odds_q4, -_MAX_ODDS_Q4), _MAX_ODDS_Q4)
            for hypothesis in (_NO_OFFSETS, _OFFSETS):
                change_q8 = _SIGMA_PER_ERROR_Q4 * errors_q4[hypothesis] - self.sigma_q8[hypothesis]
                self.sigma_q8[hypothesis] += change_q8 // (self._vehicles + _SIGMA_PRIOR)
        self._vehicles = min(self._vehicles + 1, _MAX_VEHICLES)
        for hypothesis in (_NO_OFFSETS, _OFFSETS):
            centred_q8 = (level_q4 - hypothesis * offset // after) << 4
            self._mean_q8[hypothesis] += (
                centred_q8 - self._mean_q8[hypothesis] + (self._vehicles >> 1)
            ) // self._vehicles

    def _learn_mix(self, costs_q4: "list[int]", level_q4: int) -> None:
        """Update the running mean of the class posteriors, over about 64 vehicles, and the prior costs from it."""
        weight_q4, mix_q16 = self._weight_q4(), self._mix_q16
        for index, offset_q4 in enumerate(self._offsets_q4):
            costs_q4[index] += (weight_q4 * self._nll_q4(level_q4 - offset_q4, _OFFSETS)) >> 4
        likelihoods = [_likelihood(cost_q4 - min(costs_q4)) for cost_q4 in costs_q4]
        for index, likelihood in enumerate(likelihoods):
            mix_q16[index] += ((likelihood << 16) // sum(likelihoods) - mix_q16[index] + 32) >> 6
        for index, fraction_q16 in enumerate(mix_q16):
            self._priors_q4[index] = (log_q6(max(mix_q16)) - log_q6(max(fraction_q16, _MIN_FRACTION_Q16))) >> 2
