"""Classifies a track, from the nodes' class costs for its spectrum and from its level.

Level separates the classes on some streets and not on others, and its mean depends on gain and distance. So the
model holds only each class's offset from the mean. The head estimates the mean from passing traffic, and tests two
hypotheses: that the offsets hold here, and that they do not. Level is weighted by the odds of the first.

A microphone and its mounting tilt every spectrum towards some class. So the head also learns each class's bias: how
far its cost is, on average, from what the model expects of the vehicles that seem to have passed. It learns how much
the costs vary about that too, and trusts them less where they vary more: else odd cars would inflate a rare class.

The mix of classes starts as the model's, and follows the posteriors. Reporting the likeliest class would undercount the
lesser ones. So each is owed the sum of its posteriors less the vehicles reported as it, and that deficit counts in its
favour; but not for a rare class, whose sum is mostly the small odds of other vehicles.
"""

from motewise_core.tracker import constants
from motewise_core.tracker.maths import clamp, log_q6, student_t_nll_q4
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class TrackerSettings(TypedDict, total=False):
        """A model's `meta["tracker"]`. Each has a default."""

        louder_q4: list[int]  # each class's `exposure_q4` over the mean
        wider_q6: list[int]  # 64 ln(each class's width over the mean)
        apart_q4: int  # how much more the other classes cost than a vehicle's own, on average; 0 if unknown
        rarity_q4: list[int]  # each class's prior cost: ln(the commonest class's count / its own)


# The hypotheses. Each is also the factor by which the offsets count.
_NO_OFFSETS = const(0)
_OFFSETS = const(1)
_HALVINGS_Q8 = const(23)  # in 1/16 nat: 256 / (16 ln 2)
_MAX_STEP_Q4 = const(16)  # of the odds, for one vehicle
_MAX_VEHICLES = const(16)  # in the running means
_SIGMA_PRIOR = const(40)  # the first sigma counts as this many vehicles
_SIGMA_PER_ERROR_Q4 = const(18)  # sigma over the mean absolute error
_MIN_FRACTION_Q16 = const(1 << 10)  # no class is taken to be rarer than 1 in 64
_MIX_SHIFT = const(7)  # the mix is a running mean of about 128 vehicles
_MAX_DEFICIT_Q12 = const(4 << 12)
_RARE_Q16 = const(65536 // 12)
_MAX_BIAS_Q8 = const(256)
_LOUD_Q4 = const(40)  # 2.5 dB
_MAX_SQUARE = const(6)  # one vehicle's squared error counts as up to this many variances
_MAX_WIDER_Q6 = const(32)  # beyond this, a peak is of several vehicles
_START_ODDS_Q4 = const(32)
_MAX_ODDS_Q4 = const(96)
_MIN_SIGMA_Q8 = const(64)
_MAX_ERROR_Q4 = const(10 << 4)  # a level further from the mean says no more
# Level rises with speed: by about 30 dB a decade for tyres, and much less for engines. The slope is found on site.
_START_SLOPE_Q8 = const(320)  # in level_q4 per speed_q6; 556 is 20 dB a decade
_MAX_SLOPE_Q8 = const(1024)
_SLOPE_SHIFT = const(6)


def _likelihood(cost_q4: int) -> int:
    """4096 exp(-cost), by halvings and a straight line between them."""
    halvings_q8 = min(cost_q4, 255) * _HALVINGS_Q8
    return (4096 - 8 * (halvings_q8 & 255)) >> (halvings_q8 >> 8)


def exposure_q4(level_q4: int, wider_q6: int) -> int:
    """A long vehicle spreads its sound over a wider, lower peak. Twice the width is 44 in Q6, and 3 dB is 48 in Q4."""
    return level_q4 + clamp(wider_q6, _MAX_WIDER_Q6)


class TrackClassifier:
    """`speed_q6` is 64 ln(a vehicle's speed / the usual speed), and `wider_q6` is as in `Pass`."""

    def __init__(self, settings: "TrackerSettings", classes: int) -> None:
        self._offsets_q4 = settings.get("louder_q4") or [0] * classes
        self._wider_q6 = settings.get("wider_q6") or [0] * classes
        self._apart_q4 = settings.get("apart_q4", 0)
        self._biases_q8 = [0] * classes
        # Of the costs about their biases. A true log-likelihood's is in proportion to how far apart the classes are.
        self._variance_q12 = self._trained_variance_q12 = (self._apart_q4 or 1) * constants.VARIANCE_Q8
        likelihoods = [_likelihood(prior_cost_q4) for prior_cost_q4 in settings.get("rarity_q4") or [0] * classes]
        self._mix_q16 = [(likelihood << 16) // sum(likelihoods) for likelihood in likelihoods]
        self._deficits_q12 = [0] * classes
        self.odds_q4 = _START_ODDS_Q4  # log-odds that the offsets hold here
        self._vehicles = 0
        self._slope_q8 = _START_SLOPE_Q8
        # Of the level at the usual speed, under each hypothesis.
        self._mean_q8 = [0, 0]
        self.sigma_q8 = [constants.START_SIGMA_Q4 << 4] * 2

    def is_loud(self, class_index: int) -> bool:
        """Whether the class is clearly louder than the quietest, as those of long vehicles are."""
        return self._offsets_q4[class_index] > min(self._offsets_q4) + _LOUD_Q4

    def _louder_q4(self, level_q4: int, speed_q6: int) -> int:
        """How much louder a vehicle is than the mean one at its speed; 0 before the first."""
        return self._at_usual_speed(level_q4, speed_q6) - (self._mean_q8[_NO_OFFSETS] >> 4) if self._vehicles else 0

    def _at_usual_speed(self, level_q4: int, speed_q6: int) -> int:
        return level_q4 - ((self._slope_q8 * speed_q6) >> 8)

    def _predictive_sigma_q8(self, hypothesis: int) -> int:
        sigma_q8 = self.sigma_q8[hypothesis]
        return sigma_q8 + sigma_q8 // (self._vehicles + 1) + _MIN_SIGMA_Q8

    def _nll_q4(self, error_q4: int, hypothesis: int) -> int:
        """With heavy tails, so that an outlier does not move the means."""
        if not self._vehicles:
            return 0
        return student_t_nll_q4((error_q4 << 4) - self._mean_q8[hypothesis], self._predictive_sigma_q8(hypothesis))

    def _costs_q4(self, costs_q4: "list[int]", speed_q6: int, wider_q6: int) -> "list[int]":
        """Of the spectrum and the width together, above the least. The width's sigma is about 11 at a weight of 1."""
        wider_q6 = clamp(wider_q6 - ((speed_q6 * constants.WIDTH_SPEED_Q4) >> 4), _MAX_WIDER_Q6)
        totals = []
        weight_q4 = constants.SPECTRUM_WEIGHT_Q4 * self._trained_variance_q12 // self._variance_q12
        for cost_q4, bias_q8, mean_q6 in zip(costs_q4, self._biases_q8, self._wider_q6):
            spectrum_q12 = ((cost_q4 << 4) - bias_q8) * weight_q4
            totals.append((spectrum_q12 + (wider_q6 - mean_q6) ** 2 * constants.WIDTH_WEIGHT_Q4) >> 8)
        return [total - min(totals) for total in totals]

    def _likelihoods(self, costs_q4: "list[int]") -> "list[int]":
        """Of each class, in Q16, from its share of the traffic and these costs."""
        return [
            ((max(share_q16, _MIN_FRACTION_Q16) * _likelihood(cost_q4)) >> 12) + 1
            for cost_q4, share_q16 in zip(costs_q4, self._mix_q16)
        ]

    def _posteriors_q12(self, costs_q4: "list[int]", level_q4: int) -> "list[int]":
        """The weight of level is 0 at log-odds of -2 nat, and rises linearly to its full at 2 nat.

        Level is Gaussian here: with heavy tails, the loudest vehicles would be no likelier to be of the loudest class.
        """
        weight_q4 = ((8 + clamp(self.odds_q4 // 4, 8)) * constants.LEVEL_WEIGHT_Q4) >> 4 if self._vehicles else 0
        error_q4 = clamp(level_q4 - (self._mean_q8[_OFFSETS] >> 4), _MAX_ERROR_Q4)
        variance_q8 = (self._predictive_sigma_q8(_OFFSETS) >> 4) ** 2
        totals_q4 = [
            cost_q4 + weight_q4 * (error_q4 - offset_q4) ** 2 // (2 * variance_q8)
            for cost_q4, offset_q4 in zip(costs_q4, self._offsets_q4)
        ]
        likelihoods = self._likelihoods([total_q4 - min(totals_q4) for total_q4 in totals_q4])
        return [(likelihood << 12) // sum(likelihoods) for likelihood in likelihoods]

    def decide(self, costs_q4: "list[int]", level_q4: int, speed_q6: int = 0, wider_q6: int = 0) -> int:
        """The class to report."""
        level_q4 = self._at_usual_speed(exposure_q4(level_q4, wider_q6), speed_q6)
        posteriors_q12 = self._posteriors_q12(self._costs_q4(costs_q4, speed_q6, wider_q6), level_q4)
        totals_q12 = [
            p + ((deficit_q12 * (max(min(share_q16, 65536 - share_q16) - _RARE_Q16, 0) * 3 >> 4)) >> 14)
            for p, deficit_q12, share_q16 in zip(posteriors_q12, self._deficits_q12, self._mix_q16)
        ]
        return totals_q12.index(max(totals_q12))

    def count(self, costs_q4: "list[int]", level_q4: int, speed_q6: int = 0, wider_q6: int = 0) -> int:
        """`decide`, and then learn from this vehicle."""
        class_index = self.decide(costs_q4, level_q4, speed_q6, wider_q6)
        self._deficits_q12[class_index] -= 4096
        heard_q4 = costs_q4
        costs_q4, level_q4 = self._costs_q4(costs_q4, speed_q6, wider_q6), exposure_q4(level_q4, wider_q6)
        slope_q8 = self._slope_q8 + ((clamp(self._louder_q4(level_q4, speed_q6), 96) * speed_q6) >> _SLOPE_SHIFT)
        level_q4 = self._at_usual_speed(level_q4, speed_q6)
        self._slope_q8 = min(max(slope_q8, 0), _MAX_SLOPE_Q8)
        posteriors_q12 = self._posteriors_q12(costs_q4, level_q4)
        if self._apart_q4:
            self._learn_biases(heard_q4, posteriors_q12)
        self._learn_level(costs_q4, level_q4)
        for index, posterior_q12 in enumerate(posteriors_q12):
            self._mix_q16[index] += ((posterior_q12 << 4) - self._mix_q16[index]) >> _MIX_SHIFT
            self._deficits_q12[index] = clamp(self._deficits_q12[index] + posterior_q12, _MAX_DEFICIT_Q12)
        return class_index

    def _learn_biases(self, costs_q4: "list[int]", posteriors_q12: "list[int]") -> None:
        errors_q8 = [(cost_q4 << 4) + ((self._apart_q4 * p) >> 8) for cost_q4, p in zip(costs_q4, posteriors_q12)]
        mean_q8 = sum(errors_q8) // len(errors_q8)
        square_q12 = 0
        for index, bias_q8 in enumerate(self._biases_q8):
            error_q8 = errors_q8[index] - mean_q8 - bias_q8
            square_q12 += (error_q8 * error_q8) >> 4
            self._biases_q8[index] = clamp(bias_q8 + error_q8 // (self._vehicles + constants.BIAS_PRIOR), _MAX_BIAS_Q8)
        square_q12 = min(square_q12 // (len(errors_q8) - 1), _MAX_SQUARE * self._variance_q12)
        count = self._vehicles + constants.VARIANCE_PRIOR
        self._variance_q12 += (square_q12 - self._variance_q12 + (count >> 1)) // count
        self._variance_q12 = max(self._variance_q12, self._trained_variance_q12 >> 1)

    def _learn_level(self, costs_q4: "list[int]", level_q4: int) -> None:
        """Update the odds by each hypothesis's likelihood of this vehicle's level, and then its mean and sigma."""
        level_costs_q4 = [self._nll_q4(level_q4 - offset_q4, _OFFSETS) for offset_q4 in self._offsets_q4]
        likelihoods = self._likelihoods([sum(both) for both in zip(costs_q4, level_costs_q4)])
        after = sum(likelihoods)
        offset = error = 0
        for likelihood, offset_q4 in zip(likelihoods, self._offsets_q4):
            offset += likelihood * offset_q4
            error += likelihood * abs(level_q4 - offset_q4 - (self._mean_q8[_OFFSETS] >> 4))
        errors_q4 = (abs(level_q4 - (self._mean_q8[_NO_OFFSETS] >> 4)), error // after)
        if self._vehicles:
            ratio_q6 = log_q6(after) - log_q6(sum(self._likelihoods(costs_q4)))
            ratio_q6 += log_q6(self.sigma_q8[_NO_OFFSETS]) - log_q6(self.sigma_q8[_OFFSETS])
            step_q4 = ((ratio_q6 + 2) >> 2) + self._nll_q4(level_q4, _NO_OFFSETS)
            self.odds_q4 = clamp(self.odds_q4 + clamp(step_q4, _MAX_STEP_Q4), _MAX_ODDS_Q4)
            for hypothesis in (_NO_OFFSETS, _OFFSETS):
                change_q8 = _SIGMA_PER_ERROR_Q4 * errors_q4[hypothesis] - self.sigma_q8[hypothesis]
                self.sigma_q8[hypothesis] += change_q8 // (self._vehicles + _SIGMA_PRIOR)
        self._vehicles = min(self._vehicles + 1, _MAX_VEHICLES)
        for hypothesis in (_NO_OFFSETS, _OFFSETS):
            centred_q8 = (level_q4 - hypothesis * offset // after) << 4
            self._mean_q8[hypothesis] += (
                centred_q8 - self._mean_q8[hypothesis] + (self._vehicles >> 1)
            ) // self._vehicles
