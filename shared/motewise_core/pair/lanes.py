"""Works out which direction has the nearer lane. The site file does not say which side people drive on."""

from array import array

from motewise_core.viper import const

NEAR = const(-1)
MIDDLE = const(0)  # or unknown: a one-way street, a single track, or too few vehicles yet
FAR = const(1)
_HALF_LANE_CM = const(175)
_MIN_OFFSET_CM = const(100)
_HEIGHT_CM = const(110)  # of the microphones over the tyres
_MAX_VEHICLES = const(32)  # in the running means
_DOUBLING_Q4 = const(6 << 4)
_MIN_VEHICLES = const(2)  # before any is usual
_MAX_CARS = const(16)  # so many in a row one way make it a one-way street; or the next, once both lanes are known
_LONG_RUN = const(64)
_WIDER_Q8 = const(77)  # 35% over the usual width costs nothing, and each further 28% costs 1 nat
_QUIETER_Q4 = const(4 << 4)  # the same for 4 dB and 5 dB
_ANY_STREET_Q4 = const(6 << 4)  # in its place, under the model's usual vehicle, before a lane has its own
_MAX_ODDNESS_Q4 = const(3 << 4)


def range_cm(y_cm: int, lane: int) -> int:
    """From a node this far from the centre line to the tyres in a lane."""
    offset_cm = max(abs(y_cm) + lane * _HALF_LANE_CM, _MIN_OFFSET_CM)
    slant_cm = offset_cm + _HEIGHT_CM
    for _ in range(4):
        slant_cm = (slant_cm + (offset_cm * offset_cm + _HEIGHT_CM * _HEIGHT_CM) // slant_cm) >> 1
    return slant_cm


def _ratio_q8(first: int, second: int) -> int:
    """About 256 ln(first / second)."""
    return 512 * (first - second) // (first + second)


class Lanes:
    """The nearer lane's sweeps are narrower and louder. Both tell of the ratio of the two distances.

    If the two directions' speeds differ, the faster is also narrower and louder, so this gives only the sign.
    Until both are seen, the lane is the one in which a car's wheelbase fits the sweeps. That is too rough to
    keep: on a one-way street, traffic is taken to run on the line that `y_m` was measured to.
    """

    def __init__(self, y_cm: int, usual_q4: int = 0) -> None:
        self._quiet_q4 = usual_q4 - _ANY_STREET_Q4
        self.y_cm = y_cm
        self._expected_q8 = _ratio_q8(range_cm(y_cm, FAR), range_cm(y_cm, NEAR))
        self._counts = array("i", (0, 0))  # by direction: towards smaller x, and larger
        self._widths_q8 = array("i", (0, 0))
        self._levels_q8 = array("i", (0, 0))
        self._fits = array("i", (0, 0, 0))  # the sum of cars' scores, if the forward lane is near, middle or far
        self._cars = 0
        self._run = 0  # vehicles in a row, times their direction
        self._forward = MIDDLE

    def lane(self, direction: int) -> int:
        return direction * self._forward

    def is_known(self) -> bool:
        """Whether enough vehicles have gone each way to compare them."""
        return min(self._counts[0], self._counts[1]) >= _MIN_VEHICLES

    def wants_cars(self) -> bool:
        return self._cars < _MAX_CARS and not (self._counts[0] and self._counts[1])

    def weigh_car(self, direction: int, near: int, middle: int, far: int) -> None:
        """Take one sweep's score as a car in each lane."""
        fits = self._fits
        self._cars += max(near, middle, far) > 0
        fits[1 - direction] += near
        fits[1] += middle
        fits[1 + direction] += far
        near, middle, far = fits[1 - direction], fits[1], fits[1 + direction]
        # A car's template can settle on one axle of a nearer car, but not of a further one.
        is_near = 10 * near > 9 * middle
        is_far = 24 * far > 25 * middle and 3 * far > 4 * near
        self._forward = direction * (NEAR if is_near else FAR if is_far else MIDDLE)

    def oddness_q4(self, direction: int, width_q8: int, level_q4: int) -> int:
        """The log-odds, in 1/16 nat, that a sweep loses for being far wider or quieter than is usual in its lane."""
        at = 1 if direction > 0 else 0
        wider_q4, quieter_q4 = 0, (self._quiet_q4 - level_q4) // 5
        if self._counts[at] >= _MIN_VEHICLES:
            wider_q4 = (_ratio_q8(width_q8, self._widths_q8[at]) - _WIDER_Q8) >> 2
            quieter_q4 = ((self._levels_q8[at] >> 4) - level_q4 - _QUIETER_Q4) // 5
        return min(max(wider_q4, 0), _MAX_ODDNESS_Q4) + min(max(quieter_q4, 0), _MAX_ODDNESS_Q4)

    def learn(self, direction: int, width_q8: int, level_q4: int) -> None:
        counts, widths_q8, levels_q8 = self._counts, self._widths_q8, self._levels_q8
        at = 1 if direction > 0 else 0
        counts[at] = count = min(counts[at] + 1, _MAX_VEHICLES)
        if count > 2:  # a vehicle that crawls says nothing of its lane
            width_q8 = min(width_q8, widths_q8[at] * 3 >> 1)
        widths_q8[at] += (width_q8 - widths_q8[at]) // count
        levels_q8[at] += ((level_q4 << 4) - levels_q8[at]) // count
        run = min(max(self._run * direction, 0) + 1, _LONG_RUN)
        self._run = run * direction
        if run >= (_LONG_RUN if self.is_known() else _MAX_CARS):
            counts[1 - at], self._cars, self._forward = 0, _MAX_CARS, MIDDLE
        elif counts[1 - at] and (self.is_known() or self._cars < _MAX_CARS):
            quieter_q8 = (levels_q8[0] - levels_q8[1]) * 177 // (_DOUBLING_Q4 << 4)  # 256 ln 2 for each 6 dB
            further_q8 = (3 * _ratio_q8(widths_q8[1], widths_q8[0]) + quieter_q8) >> 2
            is_split = 3 * abs(further_q8) > self._expected_q8
            self._forward = (FAR if further_q8 > 0 else NEAR) if is_split else MIDDLE
