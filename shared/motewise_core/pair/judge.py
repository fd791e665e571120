"""Decides which sweeps are vehicles on this road, by joining each with the level and timbre of its sound."""

from array import array

from motewise_core.pair.kernels import FORWARD, HALF_BASE_Q8, ROWS, WIDTH_Q8
from motewise_core.pair.lanes import FAR, MIDDLE, NEAR, Lanes, range_cm
from motewise_core.pair.sweeps import MAX_BASE_CM, SweepFinder
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

_PEAKS = const(4)  # of the follower's sightings are kept
_JOIN_MS = const(1500)  # from a sweep to its peak
_FIRST_TYRE_BAND = const(11)  # 650 Hz to 2.3 kHz
_TYRE_BANDS = const(7)
_OVER_TYRES_Q4 = const(14 << 4)  # a sighting's level over the mean of those bands, until that is learned

# A sweep's log-odds, in 1/16 nat.
CLEAR_Q4 = const(3 << 4)  # only such sweeps are learned from
_ODDS_PER_SCORE_Q8 = const(88)
_NARROW_Q4 = const(80)  # over the width in slices: a narrow sweep's score is of few cells, and noisy
_PEAK_Q4 = const(6)  # for or against, by whether the follower took the sound for a vehicle's
_GUSTY_Q4 = const(12)  # wind makes the map noisy
_BUSY_PRIOR_Q4 = const(19)
_QUIET_PRIOR_Q4 = const(60)  # more on an empty road, of which half is left at the next rate
_QUIET_RATE_Q16 = const(1 << 8)  # vehicles in a slice: 110 an hour
_CRAWL_Q8 = const(22 << 8)  # on an empty road, a wider sweep is more likely an aircraft's
_TAILING_Q4 = const(4 << 4)  # so close behind another, it is more likely its echo or a further axle
_MIN_HEADWAY_MS = const(1000)

# The rate of traffic is a ratio of two sums that decay in about a minute. It starts as if from 20 s of a busy road.
_RATE_SHIFT = const(9)
_START_VEHICLES_Q16 = const(5 << 16)
_START_SLICES_Q8 = const(160 << 8)

_WIDENED_Q8 = const(262)  # echoes, and other traffic at a sweep's ends, widen it by about 2%
_SLOW_KMH = const(32)
_DISTANT_RUN = const(5)
_CLEAR_AXLES_Q4 = const(12)
_HEAVY_BASE_CM = const(480)
_LENGTH_COST_Q4 = const(3 << 4)


def copy_sighting(source: Sighting, target: Sighting) -> None:
    target.time_ms, target.odds_q4 = source.time_ms, source.odds_q4
    target.width_ms, target.level_q4 = source.width_ms, source.level_q4
    for index in range(len(target.class_costs_q4)):
        target.class_costs_q4[index] = source.class_costs_q4[index]


class SweepJudge:
    """Call `step` for every slice, heard or not, and `note_peak` with each of the follower's sightings.

    A sweep on another road is given negative odds. Only the constructor allocates.
    """

    def __init__(self, finder: SweepFinder, lanes: Lanes, classes: "list[str]", slice_ms: int) -> None:
        self.sighting = Sighting(len(classes))
        self.sighting.direction = self.sighting.lane = 0
        self.is_gusty = False
        self._finder = finder
        self.lanes = lanes
        self._slice_ms = slice_ms
        self._heavy = classes.index("heavy") if "heavy" in classes else -1
        self._peaks = [Sighting(len(classes)) for _ in range(_PEAKS)]
        self._next_peak = 0
        self._no_peak = Sighting(len(classes))
        self._tyres_q4 = array("h", bytes(2 * ROWS))  # a ring of levels; 0 if not heard
        self._slot = 0
        self._newest_ms = 0
        self._over_tyres_q4 = _OVER_TYRES_Q4
        self._vehicles_q16 = _START_VEHICLES_Q16
        self._slices_q8 = _START_SLICES_Q8
        self._distant = 0  # rises with each sweep that looks distant, and falls with each other one
        # Of the last vehicle in each direction: when its rear passed, and whether it showed only one axle.
        self._rear_ms = array("i", (0, 0))
        self._was_axle = bytearray(2)

    def note_peak(self, peak: Sighting) -> None:
        copy_sighting(peak, self._peaks[self._next_peak])
        self._next_peak = (self._next_peak + 1) % _PEAKS

    def step(self, row: "array | None", bands: int, end_ms: int) -> bool:
        """True if `sighting` is new."""
        self._newest_ms = end_ms
        self._vehicles_q16 -= (self._vehicles_q16 + 511) >> _RATE_SHIFT
        self._slices_q8 += 256 - (self._slices_q8 >> _RATE_SHIFT)
        level_q4 = 0
        if row is not None:
            for band in range(_FIRST_TYRE_BAND, _FIRST_TYRE_BAND + _TYRE_BANDS):
                level_q4 += row[band]
        self._slot = (self._slot + 1) & (ROWS - 1)
        self._tyres_q4[self._slot] = level_q4 // _TYRE_BANDS
        return self._finder.step(row, bands) and self._judge()

    def _judge(self) -> bool:
        finder, lanes = self._finder, self.lanes
        score = finder.fit_point()
        peak, level_q4 = self._nearest_peak(), self._level_q4()
        behind_ms = ticks_diff(self._time_ms(), self._rear_ms[finder.sweep[FORWARD]])
        odds_q4 = self._odds_q4(score, peak, level_q4) - (_TAILING_Q4 if abs(behind_ms) < _MIN_HEADWAY_MS else 0)
        if odds_q4 < 0 or not level_q4:
            return False
        if odds_q4 >= 2 * CLEAR_Q4 and lanes.wants_cars() and finder.sharpness_q8 == 256 and not self._distant:
            near, far = finder.try_car(range_cm(lanes.y_cm, NEAR)), finder.try_car(range_cm(lanes.y_cm, FAR))
            lanes.weigh_car(finder.direction, near, finder.try_car(range_cm(lanes.y_cm, MIDDLE)), far)
        lane_cm = range_cm(lanes.y_cm, lanes.lane(finder.direction))
        finder.fit_axles(lane_cm)
        if self._is_rear(behind_ms, lane_cm):
            finder.erase()
            return False
        if self._looks_distant():
            self._distant = min(self._distant + 1, 2 * _DISTANT_RUN)
            if self._distant > _DISTANT_RUN:  # one alone may be a vehicle that crawls here
                odds_q4 = -CLEAR_Q4
        else:
            self._distant = max(self._distant - 1, 0)
            self._vehicles_q16 += (min(odds_q4, CLEAR_Q4) << 16) // CLEAR_Q4
            if odds_q4 >= CLEAR_Q4:
                self._learn(peak, level_q4)
        finder.erase()
        self._describe(peak, level_q4, odds_q4)
        return True

    def _odds_q4(self, score: int, peak: Sighting, level_q4: int) -> int:
        width_q8 = self._finder.sweep[WIDTH_Q8]
        if peak.width_ms or self._finder.measured:  # the louder source may be a vehicle that masks this one
            score += self._finder.trough
        rate_q16 = self._vehicles_q16 // (self._slices_q8 >> 8)
        quiet_q4 = _QUIET_PRIOR_Q4 * _QUIET_RATE_Q16 // (_QUIET_RATE_Q16 + rate_q16)
        odds_q4 = ((score * self._finder.sharpness_q8 * _ODDS_PER_SCORE_Q8) >> 16) - (_NARROW_Q4 << 8) // width_q8
        odds_q4 -= _BUSY_PRIOR_Q4 + (3 * quiet_q4 if width_q8 > _CRAWL_Q8 else quiet_q4)
        odds_q4 += -_GUSTY_Q4 if self.is_gusty else _PEAK_Q4 if peak.odds_q4 > 0 else -_PEAK_Q4
        return odds_q4 - self.lanes.oddness_q4(self._finder.direction, width_q8, level_q4)

    def _is_rear(self, behind_ms: int, lane_cm: int) -> bool:
        """Whether it is a lone axle that follows another: the two ends of a slow, long vehicle."""
        finder = self._finder
        forward = finder.sweep[FORWARD]
        is_close = 0 < behind_ms < self._width_ms() * MAX_BASE_CM // lane_cm
        is_rear = is_close and self._was_axle[forward] and not (finder.base_cm or self._distant)
        self._was_axle[forward] = not (finder.base_cm or is_rear)
        self._rear_ms[forward] = ticks_add(self._time_ms(), (finder.sweep[HALF_BASE_Q8] * self._slice_ms) >> 8)
        return bool(is_rear)

    def _looks_distant(self) -> bool:
        """A vehicle on another road seems slow, and its axles are too close together to tell apart."""
        finder = self._finder
        if self._width_ms() * _SLOW_KMH <= 36 * range_cm(self.lanes.y_cm, FAR):
            return False
        return finder.axles_q4 < _CLEAR_AXLES_Q4 if self._distant > _DISTANT_RUN else not finder.base_cm

    def _learn(self, peak: Sighting, level_q4: int) -> None:
        finder = self._finder
        finder.measure_bar()
        self.lanes.learn(finder.direction, finder.sweep[WIDTH_Q8], level_q4)
        if peak.width_ms:
            self._over_tyres_q4 += (peak.level_q4 - level_q4 - self._over_tyres_q4) >> 3

    def _describe(self, peak: Sighting, level_q4: int, odds_q4: int) -> None:
        sighting, finder = self.sighting, self._finder
        copy_sighting(peak, sighting)
        sighting.time_ms, sighting.odds_q4, sighting.width_ms = self._time_ms(), min(odds_q4, 127), self._width_ms()
        sighting.direction, sighting.lane = finder.direction, self.lanes.lane(finder.direction)
        if not peak.width_ms:
            sighting.level_q4 = max(level_q4 + self._over_tyres_q4, 0)
        if self._heavy >= 0 and finder.base_cm:  # a long wheelbase speaks for that class, and a car's against it
            costs_q4 = sighting.class_costs_q4
            for index in range(len(costs_q4)):
                if (index == self._heavy) != (finder.base_cm >= _HEAVY_BASE_CM):
                    costs_q4[index] = min(costs_q4[index] + _LENGTH_COST_Q4, 255)

    def _time_ms(self) -> int:
        return ticks_add(self._newest_ms, -(((self._finder.sweep[0] + 128) * self._slice_ms) >> 8))

    def _width_ms(self) -> int:
        return self._finder.sweep[WIDTH_Q8] * self._slice_ms // _WIDENED_Q8

    def _nearest_peak(self) -> Sighting:
        """The follower's sighting of the same sound, or one with no width."""
        nearest, nearest_ms, time_ms = self._no_peak, _JOIN_MS, self._time_ms()
        for at in range(_PEAKS):
            peak = self._peaks[at]
            apart_ms = abs(ticks_diff(peak.time_ms, time_ms))
            if peak.width_ms and apart_ms <= nearest_ms:
                nearest, nearest_ms = peak, apart_ms
        return nearest

    def _level_q4(self) -> int:
        """Of the tyre bands around the closest approach, or 0 if that was not heard."""
        total = count = 0
        middle = self._slot - ((self._finder.sweep[0] + 128) >> 8)
        for slot in range(middle - 1, middle + 2):
            level_q4 = self._tyres_q4[slot & (ROWS - 1)]
            total, count = total + level_q4, count + (level_q4 > 0)
        return total // max(count, 1)
