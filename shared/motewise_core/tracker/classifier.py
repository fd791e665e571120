"""Classifies a track, from the nodes' class costs for its spectrum, its level and its width.

Gain, distance and mounting shift every vehicle's spectrum and level, and streets differ in how far apart their classes
are. So the model gives only first values. The head fits a Gaussian mixture to the passing traffic by online
expectation-maximisation: the mix of classes, and each feature's mean, variance and offset for each class.

Reporting the likeliest class would undercount the lesser ones. So each is owed the sum of its posteriors less the
vehicles reported as it, and that deficit counts in its favour; but not for a rare class, whose sum is mostly the small
odds of other vehicles.
"""

from motewise_core.tracker import constants
from motewise_core.tracker.maths import clamp
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class TrackerSettings(TypedDict, total=False):
        """A model's `meta["tracker"]`. Each has a value for each class, and a default.

        Without `apart_q4`, the nodes' costs are taken as they are.
        """

        louder_q4: list[int]  # its `exposure_q4` over the mean
        wider_q6: list[int]  # 64 ln(its width over the mean)
        apart_q4: list[int]  # how much higher its spectral odds are for its own vehicles than for others
        rarity_q4: list[int]  # its prior cost: ln(the commonest class's count / its own)


_HALVINGS_Q8 = const(23)  # in 1/16 nat: 256 / (16 ln 2)
_MEAN_VEHICLES = const(16)  # in a feature's running mean, which must follow the density of traffic
_MAX_VEHICLES = const(64)  # and in its variance
_OFFSET_SHIFT = const(8)  # offsets rest on about the last 256 vehicles
_MIN_FRACTION_Q16 = const(1 << 10)  # no class is taken to be rarer than 1 in 64
_RARE_Q16 = const(65536 // 44)  # a deficit's weight is 1/4 of its class's share over this
_MAX_DEFICIT_Q12 = const(8 << 12)
_MAX_ERROR_Q4 = const(10 << 4)  # a value this far beyond every class says no more
_MAX_SQUARE = const(6)  # one vehicle's squared error counts as up to this many variances
_MAX_WIDER_Q6 = const(32)  # beyond this, a peak is of several vehicles
_LOUD_Q4 = const(40)  # 2.5 dB
# Level rises with speed: by about 30 dB a decade for tyres, and much less for engines. The slope is found on site.
_START_SLOPE_Q8 = const(384)  # in level_q4 per speed_q6; 556 is 20 dB a decade
_MAX_SLOPE_Q8 = const(1024)
_SLOPE_SHIFT = const(6)


def _likelihood(cost_q4: int) -> int:
    """4096 exp(-cost), by halvings and a straight line between them."""
    halvings_q8 = min(cost_q4, 255) * _HALVINGS_Q8
    return (4096 - 8 * (halvings_q8 & 255)) >> (halvings_q8 >> 8)


def exposure_q4(level_q4: int, wider_q6: int) -> int:
    """A long vehicle spreads its sound over a wider, lower peak. Twice the width is 44 in Q6, and 3 dB is 48 in Q4."""
    return level_q4 + clamp(wider_q6, _MAX_WIDER_Q6)


class _Feature:
    """A Gaussian, whose mean is that of the first of `classes`, plus an offset for each of the others."""

    def __init__(self, classes: "list[int]", offsets_q4: "list[int]", variance_q8: int, mean_q4: "int | None") -> None:
        self._classes = classes
        self._trained_q4 = offsets_q4
        self._limit_q4 = _MAX_ERROR_Q4 + max(map(abs, offsets_q4))
        self._min_variance_q8 = variance_q8 >> 2
        self.offsets_q4 = offsets_q4[:]
        self.sums_q12 = [0] * len(classes)  # of each class's errors from its trained offset, times its posteriors
        self.variance_q8 = variance_q8
        self.mean_q8 = (mean_q4 or 0) << 4
        self.vehicles = 0 if mean_q4 is None else 1

    def add_costs(self, value_q4: int, costs_q4: "list[int]") -> None:
        if self.vehicles:
            error_q4 = clamp(value_q4 - (self.mean_q8 >> 4), self._limit_q4)
            variance_q8 = self.variance_q8 + self.variance_q8 // self.vehicles  # the mean is unsure too
            for index, offset_q4 in zip(self._classes, self.offsets_q4):
                costs_q4[index] += 8 * offset_q4 * (offset_q4 - 2 * error_q4) // variance_q8

    def learn(self, value_q4: int, posteriors_q12: "list[int]", counts_q12: "list[int]") -> int:
        """Returns the vehicle's expected error from its class's mean."""
        error_q4 = value_q4 - (self.mean_q8 >> 4)
        if self.vehicles:
            error_q4 = clamp(error_q4, self._limit_q4)
        mean_q12 = change_q16 = 0
        for at, index in enumerate(self._classes):
            posterior_q8, left_q4 = posteriors_q12[index] >> 4, error_q4 - self.offsets_q4[at]
            mean_q12 += posterior_q8 * left_q4
            if self.vehicles:
                change_q16 += posterior_q8 * (left_q4 * left_q4 - self.variance_q8)
                if at:
                    sum_q12 = self.sums_q12[at] + posterior_q8 * (error_q4 - self._trained_q4[at])
                    self.sums_q12[at] = sum_q12 = sum_q12 - (sum_q12 >> _OFFSET_SHIFT)
                    # The trained offset never loses its weight, or a class that is absent would drift onto another.
                    count_q8 = (counts_q12[index] >> 4) + (constants.OFFSET_PRIOR << 8)
                    self.offsets_q4[at] = self._trained_q4[at] + sum_q12 // count_q8
        count = self.vehicles + constants.VARIANCE_PRIOR
        change_q8 = min(change_q16 >> 8, _MAX_SQUARE * self.variance_q8)
        self.variance_q8 = max(self.variance_q8 + (change_q8 + (count >> 1)) // count, self._min_variance_q8)
        self.mean_q8 += (mean_q12 // (min(self.vehicles, _MEAN_VEHICLES) + 1) + 8) >> 4
        self.vehicles = min(self.vehicles + 1, _MAX_VEHICLES)
        return mean_q12 >> 8


class TrackClassifier:
    """`speed_q6` is 64 ln(a vehicle's speed / the usual speed), and `wider_q6` is as in `Pass`."""

    def __init__(self, settings: "TrackerSettings", classes: int) -> None:
        zeros = [0] * classes
        likelihoods = [_likelihood(prior_cost_q4) for prior_cost_q4 in settings.get("rarity_q4") or zeros]
        self._mix_q16 = [(likelihood << 16) // sum(likelihoods) for likelihood in likelihoods]
        self._counts_q12 = zeros[:]
        self._deficits_q12 = zeros[:]
        self._slope_q8 = _START_SLOPE_Q8
        self._wider_q6 = settings.get("wider_q6") or zeros
        self._louder_q4 = louder_q4 = settings.get("louder_q4") or zeros
        # Classes are measured against the commonest. The first feature is level, and then each other's spectral odds.
        common = likelihoods.index(max(likelihoods))
        self._order = order = [common] + [index for index in range(classes) if index != common]
        offsets_q4 = [louder_q4[index] - louder_q4[common] for index in order]
        level = _Feature(order, offsets_q4, constants.START_SIGMA_Q4**2, None)
        # While little is known of the street, a vehicle must stand out further. This fades as the sums do.
        for at, offset_q4 in enumerate(offsets_q4):
            more_q8 = offset_q4 * constants.CAUTION_Q4
            level.offsets_q4[at] += more_q8 >> 4
            level.sums_q12[at] = (more_q8 * constants.OFFSET_PRIOR) << 4
        self.features = [level]
        for index in order[1:] if "apart_q4" in settings else ():
            apart_q4 = settings["apart_q4"][index]
            variance_q8 = apart_q4 * constants.VARIANCE_Q4
            self.features.append(_Feature([common, index], [0, apart_q4], variance_q8, -apart_q4 >> 1))

    def is_loud(self, class_index: int) -> bool:
        """Whether the class is clearly louder than the quietest, as those of long vehicles are."""
        return self._louder_q4[class_index] > min(self._louder_q4) + _LOUD_Q4

    def _values_q4(self, costs_q4: "list[int]", level_q4: int, speed_q6: int, wider_q6: int) -> "list[int]":
        values_q4 = [costs_q4[self._order[0]] - costs_q4[index] for index in self._order]
        values_q4[0] = exposure_q4(level_q4, wider_q6) - ((self._slope_q8 * speed_q6) >> 8)
        return values_q4

    def _posteriors_q12(
        self, costs_q4: "list[int]", values_q4: "list[int]", speed_q6: int, wider_q6: int
    ) -> "list[int]":
        """The width's sigma is about 11 at a weight of 1."""
        wider_q6 = clamp(wider_q6 - ((speed_q6 * constants.WIDTH_SPEED_Q4) >> 4), _MAX_WIDER_Q6)
        totals_q4 = [((wider_q6 - mean_q6) ** 2 * constants.WIDTH_WEIGHT_Q4) >> 8 for mean_q6 in self._wider_q6]
        for feature, value_q4 in zip(self.features, values_q4):
            feature.add_costs(value_q4, totals_q4)
        if len(self.features) == 1:
            totals_q4 = [sum(both) for both in zip(totals_q4, costs_q4)]
        least_q4 = min(totals_q4)
        likelihoods = [
            ((max(share_q16, _MIN_FRACTION_Q16) * _likelihood(total_q4 - least_q4)) >> 12) + 1
            for total_q4, share_q16 in zip(totals_q4, self._mix_q16)
        ]
        total = sum(likelihoods)
        return [(likelihood << 12) // total for likelihood in likelihoods]

    def _choose(self, posteriors_q12: "list[int]") -> int:
        totals_q12 = [
            p + ((deficit_q12 * (max(min(share_q16, 65536 - share_q16) - _RARE_Q16, 0) >> 2)) >> 16)
            for p, deficit_q12, share_q16 in zip(posteriors_q12, self._deficits_q12, self._mix_q16)
        ]
        return totals_q12.index(max(totals_q12))

    def decide(self, costs_q4: "list[int]", level_q4: int, speed_q6: int = 0, wider_q6: int = 0) -> int:
        """The class to report."""
        values_q4 = self._values_q4(costs_q4, level_q4, speed_q6, wider_q6)
        return self._choose(self._posteriors_q12(costs_q4, values_q4, speed_q6, wider_q6))

    def count(self, costs_q4: "list[int]", level_q4: int, speed_q6: int = 0, wider_q6: int = 0) -> int:
        """`decide`, and then learn from this vehicle."""
        values_q4 = self._values_q4(costs_q4, level_q4, speed_q6, wider_q6)
        posteriors_q12 = self._posteriors_q12(costs_q4, values_q4, speed_q6, wider_q6)
        class_index = self._choose(posteriors_q12)
        self._deficits_q12[class_index] -= 4096
        vehicles = _MAX_VEHICLES + self.features[0].vehicles  # in the mix; the model's counts as the first ones
        for index, posterior_q12 in enumerate(posteriors_q12):
            self._mix_q16[index] += ((posterior_q12 << 4) - self._mix_q16[index]) // vehicles
            self._counts_q12[index] += posterior_q12 - (self._counts_q12[index] >> _OFFSET_SHIFT)
            self._deficits_q12[index] = clamp(self._deficits_q12[index] + posterior_q12, _MAX_DEFICIT_Q12)
        is_first = not self.features[0].vehicles
        errors_q4 = [
            each.learn(value, posteriors_q12, self._counts_q12) for each, value in zip(self.features, values_q4)
        ]
        if not is_first:
            slope_q8 = self._slope_q8 + ((clamp(errors_q4[0], 96) * speed_q6) >> _SLOPE_SHIFT)
            self._slope_q8 = min(max(slope_q8, 0), _MAX_SLOPE_Q8)
        return class_index
