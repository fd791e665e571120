"""The causal search for sweeps, and the fit of each one's time, width and wheelbase. See kernels.py for the terms."""

from array import array

from motewise_core.features.bands import cosines
from motewise_core.pair import kernels
from motewise_core.pair.kernels import (
    ACROSS_BIAS,
    ACROSS_Q8,
    ALONG_Q8,
    COSINE_BIAS,
    FORWARD,
    HALF_BASE_Q8,
    LAGS,
    QUARTERS,
    ROWS,
    SCAN_TAPS,
    SWEEP_WORDS,
    TAP_BIAS,
    TAP_WORDS,
    TAPS,
    WIDTH_Q8,
)
from motewise_core.viper import const

NOMINAL_Q8 = (LAGS - 1) * 256 * 2 // 5  # `along` for a bar that is straight and as long as the site says
_SOUND_MM_S = const(343_000)
_SHARP_MM = const(250)  # a shorter bar blurs the map, so that noise, and another sweep's ridge, score higher
_BLUR_MM = const(150)  # a score's worth then falls about as the root of the length
_TAP_STEP = const(6)  # in 512ths of a turn, so the taps reach 78 degrees, and those of a scan 57
_NARROW_STEP = const(4)  # a scan's reach 38 degrees, until the bar is measured
_KNOWN_SWEEPS = const(4)
_PARTNER_TAPS = const(20)
_QUARTER_TAPS = SCAN_TAPS // QUARTERS
_MAX_MOVES = const(4)  # for each size of step
_AGE_Q8 = const(0)

SCAN_AGE = const(20)  # slices of a sweep's second half that are waited for
DRAIN_SLICES = const(40)  # after its last sound, every sweep is found within this
_MIN_WAIT_Q8 = const(7 << 8)  # then for a better score, and at least this part of a width
_WAIT_Q4 = const(7)
_MIN_SCORE = const(340)
_NULLS = const(12)
_MIN_NULL_STEP_Q8 = const(1400)
_MIN_WIDTH_Q8 = const(200)
_MAX_WIDTH_Q8 = const(32 << 8)

_CAR_BASE_CM = const(275)
_LONG_BASE_CM = const(420)  # a second axle is looked for from here
MAX_BASE_CM = const(1350)
_MAX_BASE_Q8 = const(10 << 8)  # slices; drivers follow no closer than this
_PARTNER_Q4 = const(8)  # of the first axle's score
_MIN_PARTNER = const(150)  # a mean of the map, in Q4
_MIN_AXLES_Q4 = const(10)  # of one source's score; a car's two axles get about 13

_MAX_GEOMETRY_SWEEPS = const(24)  # in the running means
_MIN_GEOMETRY_TAPS = const(32)
_ROUGH_WIDTH_Q8 = const(9 << 8)  # at first a narrower sweep is measured even so, if naps keep cutting them short
_REACH_Q8 = const(220)  # of what was heard
_NARROW_WIDTH_Q8 = const(2 << 8)  # 85 km/h at 6 m
_MIN_ALONG_Q8 = NOMINAL_Q8 // 2
_MAX_ALONG_Q8 = NOMINAL_Q8 * 5 // 4
_MAX_ACROSS_Q8 = NOMINAL_Q8 * 3 // 4
_MIN_LENGTH_Q16 = (NOMINAL_Q8 * 5 // 6) ** 2
_MAX_LENGTH_Q16 = (NOMINAL_Q8 * 7 // 6) ** 2


def _taps(cos_q12: array, step: int) -> array:
    taps = array("h")
    for tap in range(TAPS):
        angle = (2 * tap + 1 - TAPS) * step // 2
        sine, cosine = cos_q12[(angle - 128) % 512], cos_q12[angle % 512]
        taps.extend(array("h", ((512 * sine + cosine) // (2 * cosine) + TAP_BIAS, sine + TAP_BIAS, cosine, 0)))
    return taps


class SweepFinder:
    """Call `step` for each slice. When it returns True, `direction` is that of a sweep: call `fit_point`, and
    if it is a vehicle `fit_axles`, perhaps `measure_bar`, and `erase`. Only the constructor allocates.
    """

    def __init__(self, pair_mm: int, rate_hz: int) -> None:
        cos_q12 = cosines(1 << 12)
        self._wide = _taps(cos_q12, _TAP_STEP)
        self._taps = self._narrow = _taps(cos_q12, _NARROW_STEP)
        self._cosines = bytes(COSINE_BIAS + ((127 * cos_q12[2 * at % 512] + 2048) >> 12) for at in range(256 + 64))
        self._step_q8 = (pair_mm * rate_hz * 65536 // NOMINAL_Q8 + _SOUND_MM_S // 2) // _SOUND_MM_S
        self.sharpness_q8 = min(((pair_mm + _BLUR_MM) << 8) // (_SHARP_MM + _BLUR_MM), 256)  # what its scores are worth
        self._delays = bytearray(ROWS * LAGS)
        self._slot = 0
        self._heard = bytearray(ROWS)
        self._peaks = (array("i", (0, 0, 0)), array("i", (0, 0, 0)))  # by direction: the best age, width and score
        self._found = array("i", (0, 0))
        self._nulls = array("i", bytes(4 * _NULLS))
        self.ends = self._middles = 0  # running means of the map along those parts of clear sweeps
        self._width_q8 = 0  # and of their width
        self._cut_short = 0  # clear sweeps in a row that were too wide to measure
        self._point = 0  # the score as one source
        self._half_base_q12 = 0  # in widths, if the wheelbase is taken as known
        self.sweep = array("i", bytes(4 * SWEEP_WORDS))
        self.direction = 0
        self.trough = 0  # how far the map around a sweep is below neutral, as it is beside a louder source
        self.base_cm = 0  # the wheelbase
        self.axles_q4 = 0  # how well a car's two axles fit, against one source; 0 for a long vehicle
        self.along_q8 = NOMINAL_Q8
        self.across_q8 = 0
        self.measured = 0  # sweeps in those two running means
        self._place()
        self.clear()

    def clear(self) -> None:
        for slot in range(ROWS):
            kernels.clear_row(self._delays, slot)
            self._heard[slot] = 0
        self._peaks[0][2] = self._peaks[1][2] = 0

    def step(self, row: "array | None", at: int) -> bool:
        """Take the coherence in `row[at:]`, or None for a slice that was not heard."""
        self._slot = slot = (self._slot + 1) & (ROWS - 1)
        self._heard[slot] = row is not None
        if row is None:
            kernels.clear_row(self._delays, slot)
        else:
            kernels.correlate(row, 0, at, self._delays, slot, self._cosines, self._step_q8)
        found, is_due = self._found, False
        for forward in range(2):
            peak = self._peaks[forward]
            if peak[2]:
                peak[_AGE_Q8] += 256
            if self._heard[(slot - SCAN_AGE) & (ROWS - 1)]:
                score = kernels.scan(self._taps, 0, self._delays, slot, SCAN_AGE, 2 * forward - 1, found)
                if score > max(peak[2], _MIN_SCORE):
                    peak[_AGE_Q8], peak[WIDTH_Q8], peak[2] = found[_AGE_Q8], found[WIDTH_Q8], score
            wait_q8 = max(_MIN_WAIT_Q8, (peak[WIDTH_Q8] * _WAIT_Q4) >> 4)
            if peak[2] and not is_due and peak[_AGE_Q8] >= (SCAN_AGE << 8) + wait_q8:
                sweep, is_due, peak[2] = self.sweep, True, 0
                sweep[_AGE_Q8], sweep[WIDTH_Q8], sweep[FORWARD] = peak[_AGE_Q8], peak[WIDTH_Q8], forward
                self.direction = 2 * forward - 1
        return is_due

    def fit_point(self) -> int:
        """Fit `sweep` as one source, and return how well it stands out: a mean of the map, in Q4.

        That is its own score and its weakest quarter's, less the score of the same template at other times.
        """
        sweep = self.sweep
        self._half_base_q12 = sweep[HALF_BASE_Q8] = 0
        self._climb(SCAN_TAPS, 3, 4)
        self._point = self._match(SCAN_TAPS)
        weakest = 1 << 20
        for quarter in range(QUARTERS):
            first = (TAPS - SCAN_TAPS) // 2 + quarter * _QUARTER_TAPS
            weakest = min(weakest, kernels.match(self._taps, 0, self._delays, self._slot, sweep, first, _QUARTER_TAPS))
        age_q8, nulls = sweep[_AGE_Q8], self._nulls
        unit_q8 = min(max(sweep[WIDTH_Q8], _MIN_NULL_STEP_Q8), 2 * _MIN_NULL_STEP_Q8) * 13 >> 4
        for at in range(len(nulls)):
            sweep[FORWARD] ^= 1
            sweep[_AGE_Q8] = max(age_q8 + ((at >> 2) + 1) * (unit_q8 if at & 2 else -unit_q8), 0)
            score = self._match(SCAN_TAPS)
            while at and nulls[at - 1] > score:  # an insertion sort, for the median
                nulls[at] = nulls[at - 1]
                at -= 1
            nulls[at] = score
        sweep[_AGE_Q8] = age_q8
        null = (nulls[_NULLS // 2 - 1] + nulls[_NULLS // 2]) >> 1
        self.trough = max(-null, 0) // SCAN_TAPS
        return (5 * self._point + 3 * QUARTERS * weakest - 8 * max(null, 0)) // (8 * SCAN_TAPS)

    def try_car(self, range_cm: int) -> int:
        """How well a car in a lane at this distance would fit, or 0 if one source fits far better. Changes nothing."""
        sweep, taps = self.sweep, self._taps
        age_q8, width_q8 = sweep[_AGE_Q8], sweep[WIDTH_Q8]
        self._widen()
        score = self._match(SCAN_TAPS) if self._fit_car(range_cm) else 0
        sweep[_AGE_Q8], sweep[WIDTH_Q8], self._taps = age_q8, width_q8, taps
        self._half_base_q12 = sweep[HALF_BASE_Q8] = 0
        return score

    def fit_axles(self, range_cm: int) -> None:
        """Go on to fit two axles in a lane at this distance. `base_cm` is 0 if one source fits far better."""
        sweep = self.sweep
        age_q8, width_q8 = sweep[_AGE_Q8], sweep[WIDTH_Q8]
        self._widen()
        partner_q8 = self._find_partner(range_cm)
        sweep[_AGE_Q8] = age_q8 + (partner_q8 >> 1)
        if partner_q8:
            sweep[HALF_BASE_Q8], self.axles_q4 = abs(partner_q8) >> 1, 0
            self._climb(SCAN_TAPS, 4, 5)
            self.base_cm = 2 * sweep[HALF_BASE_Q8] * range_cm // sweep[WIDTH_Q8]
        elif self._fit_car(range_cm):
            self.base_cm = _CAR_BASE_CM
        else:
            sweep[_AGE_Q8], sweep[WIDTH_Q8] = age_q8, width_q8
            self.base_cm = self._half_base_q12 = sweep[HALF_BASE_Q8] = 0
            self._climb(SCAN_TAPS, 4, 6)

    def _widen(self) -> None:
        self._taps = self._wide
        self._point = self._match(SCAN_TAPS)

    def _fit_car(self, range_cm: int) -> bool:
        """The one source may be either axle of a car, or have crossed from one to the other."""
        sweep = self.sweep
        age_q8, width_q8 = sweep[_AGE_Q8], sweep[WIDTH_Q8]
        self._half_base_q12 = (_CAR_BASE_CM << 11) // range_cm
        best, best_age_q8, best_width_q8 = -1 << 20, 0, 0
        for start in range(18):
            sweep[WIDTH_Q8] = (width_q8 * (4 + start // 3)) >> 3
            sweep[_AGE_Q8] = max(age_q8 + (start % 3 - 1) * ((width_q8 * self._half_base_q12) >> 12), 0)
            score = self._match(SCAN_TAPS) * (32 - start // 3)  # a wall's echo is wider than the car, never narrower
            if score > best:
                best, best_age_q8, best_width_q8 = score, sweep[_AGE_Q8], sweep[WIDTH_Q8]
        sweep[_AGE_Q8], sweep[WIDTH_Q8] = best_age_q8, best_width_q8
        self._climb(SCAN_TAPS, 4, 6)
        self.axles_q4 = 16 * self._match(SCAN_TAPS) // max(self._point, 1)
        return self.axles_q4 >= _MIN_AXLES_Q4

    def measure_bar(self) -> None:
        """Correct the bar's geometry by a clear sweep, and fit the sweep again with that."""
        sweep = self.sweep
        taps = self._heard_taps()
        self._cut_short = self._cut_short + 1 if taps < _MIN_GEOMETRY_TAPS and self.measured <= _KNOWN_SWEEPS else 0
        if self._cut_short > 1 and sweep[WIDTH_Q8] < _ROUGH_WIDTH_Q8:
            taps = _MIN_GEOMETRY_TAPS + 2
        if taps < _MIN_GEOMETRY_TAPS:
            return
        self.measured = count = min(self.measured + 1, _MAX_GEOMETRY_SWEEPS)
        self._climb(taps, 4, 6, True)
        middle = self._match(SCAN_TAPS)
        self.ends += ((self._match(taps) - middle) // (taps - SCAN_TAPS) - self.ends) // count
        self._middles += (middle // SCAN_TAPS - self._middles) // count
        self._width_q8 += (sweep[WIDTH_Q8] - self._width_q8) // count
        along_q8 = min(max(sweep[ALONG_Q8], _MIN_ALONG_Q8), _MAX_ALONG_Q8)
        across_q8 = min(max(sweep[ACROSS_Q8] - ACROSS_BIAS, -_MAX_ACROSS_Q8), _MAX_ACROSS_Q8)
        if self._cut_short and abs(along_q8 - NOMINAL_Q8) < NOMINAL_Q8 // 6:  # it shows only a big error
            along_q8 = self.along_q8
        self.along_q8 += (along_q8 - self.along_q8 + (count >> 1)) // (count + 1)
        self.across_q8 += (across_q8 - self.across_q8 + (count >> 1)) // (count + 1)
        self._move(ALONG_Q8, self.along_q8 - sweep[ALONG_Q8])
        self._move(ACROSS_Q8, self.across_q8 + ACROSS_BIAS - sweep[ACROSS_Q8])
        self._place()
        self._climb(SCAN_TAPS, 4, 6)

    def _heard_taps(self) -> int:
        """How many of the middle taps lie well within what was heard. A fit would shrink to keep others in it."""
        sweep, heard = self.sweep, self._heard
        age, reach = (sweep[_AGE_Q8] + 128) >> 8, 0
        while reach < min(age, ROWS - 1 - age) and (
            heard[(self._slot - age - reach) & (ROWS - 1)] and heard[(self._slot - age + reach) & (ROWS - 1)]
        ):
            reach += 1
        taps, widths_q8 = TAPS, (reach * _REACH_Q8 << 8) // sweep[WIDTH_Q8]
        while taps and self._wide[((TAPS + taps) // 2 - 1) * TAP_WORDS] - TAP_BIAS > widths_q8:
            taps -= 2
        return taps

    def is_misfit(self) -> bool:
        """Whether the bar measures over a sixth longer or shorter than the site says.

        If it is too long to be measured, its sweeps are narrow, and their ends are not their strongest part.
        """
        length_q16 = self.along_q8 * self.along_q8 + self.across_q8 * self.across_q8
        has_ends = 16 * self.ends > (16 if self._width_q8 < _NARROW_WIDTH_Q8 else 11) * self._middles
        fits = has_ends and _MIN_LENGTH_Q16 <= length_q16 <= _MAX_LENGTH_Q16
        return self.measured > _KNOWN_SWEEPS and not fits

    def erase(self) -> None:
        kernels.erase(self._wide, self._delays, self._slot, self.sweep)
        self._taps = self._wide if self.measured >= _KNOWN_SWEEPS else self._narrow

    def _find_partner(self, range_cm: int) -> int:
        """A long vehicle's other axle draws a sweep of its own. Returns how much older that is, or 0."""
        sweep = self.sweep
        age_q8, width_q8 = sweep[_AGE_Q8], sweep[WIDTH_Q8]
        best, best_q8 = max(self._point * _PARTNER_Q4 >> 4, _MIN_PARTNER * SCAN_TAPS) * _PARTNER_TAPS // SCAN_TAPS, 0
        base_q8 = width_q8 * _LONG_BASE_CM // range_cm
        while base_q8 <= min(width_q8 * MAX_BASE_CM // range_cm, _MAX_BASE_Q8):
            for side in range(-1, 2, 2):
                sweep[_AGE_Q8] = max(age_q8 + side * base_q8, 0)
                score = self._match(_PARTNER_TAPS)
                if score > best:
                    best, best_q8 = score, side * base_q8
            base_q8 += max(width_q8 >> 3, 64)
        return best_q8

    def _place(self) -> None:
        self.sweep[ALONG_Q8], self.sweep[ACROSS_Q8] = self.along_q8, self.across_q8 + ACROSS_BIAS
        kernels.place_taps(self._wide, self.sweep)
        kernels.place_taps(self._narrow, self.sweep)

    def _match(self, taps: int) -> int:
        """Over this many of the middle taps."""
        sweep = self.sweep
        if self._half_base_q12:
            sweep[HALF_BASE_Q8] = (sweep[WIDTH_Q8] * self._half_base_q12) >> 12
        return kernels.match(self._taps, 0, self._delays, self._slot, sweep, (TAPS - taps) >> 1, taps)

    def _climb(self, taps: int, coarse: int, fine: int, with_bar: bool = False) -> None:
        """A pattern search, with steps that halve from 2^-`coarse` of a width, or of the bar, to 2^-`fine`."""
        sweep = self.sweep
        best = self._match(taps)
        for shift in range(coarse, fine + 1):
            for _ in range(_MAX_MOVES):
                before = best
                for word in range(ACROSS_Q8 + 1 if with_bar else HALF_BASE_Q8 + 1):
                    if word != HALF_BASE_Q8 or (sweep[word] and not self._half_base_q12):
                        step = (sweep[WIDTH_Q8] if word <= HALF_BASE_Q8 else NOMINAL_Q8) >> shift
                        best = self._try(taps, word, -step, self._try(taps, word, step, best))
                if best == before:
                    break
        self._match(taps)  # ties the wheelbase to the last width

    def _try(self, taps: int, word: int, step: int, best: int) -> int:
        """Keep a move if it scores over `best`, and return the better score."""
        sweep = self.sweep
        age_q8, width_q8, value = sweep[_AGE_Q8], sweep[WIDTH_Q8], sweep[word]
        self._move(word, step)
        score = best
        if sweep[word] > 0 < sweep[_AGE_Q8] and _MIN_WIDTH_Q8 < sweep[WIDTH_Q8] < _MAX_WIDTH_Q8:
            if word > HALF_BASE_Q8:
                kernels.place_taps(self._taps, sweep)
            score = self._match(taps)
        if score <= best:
            sweep[_AGE_Q8], sweep[WIDTH_Q8], sweep[word] = age_q8, width_q8, value
            if word > HALF_BASE_Q8:
                kernels.place_taps(self._taps, sweep)
        return max(score, best)

    def _move(self, word: int, step: int) -> None:
        """A change of geometry keeps the time and the slope at which the sweep crosses the middle lag."""
        sweep = self.sweep
        if word == ALONG_Q8:
            sweep[WIDTH_Q8] += sweep[WIDTH_Q8] * step // sweep[ALONG_Q8]
        elif word == ACROSS_Q8:
            sweep[_AGE_Q8] -= self.direction * sweep[WIDTH_Q8] * step // sweep[ALONG_Q8]
        sweep[word] += step
