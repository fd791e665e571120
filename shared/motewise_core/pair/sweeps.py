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
    TAPS,
    WIDTH_Q8,
)
from motewise_core.viper import const

NOMINAL_Q8 = (LAGS - 1) * 256 * 2 // 5  # `along` for a bar that is straight and as long as the site says
_SOUND_MM_S = const(343_000)
_TAP_STEP = const(6)  # in 512ths of a turn, so the taps reach 78 degrees, and those of a scan 57
_FIT_TAPS = const(32)
_AGE_Q8 = const(0)

SCAN_AGE = const(20)  # slices of a sweep's second half that are waited for
_MIN_WAIT_Q8 = const(7 << 8)  # then for a better score, and at least this part of a width
_WAIT_Q4 = const(11)
_MIN_SCORE = const(400)
_MIN_WIDTH_Q8 = const(200)
_MAX_WIDTH_Q8 = const(32 << 8)

CAR_BASE_CM = const(275)
_LONG_BASE_CM = const(420)  # a second axle is looked for from here
_MAX_BASE_CM = const(1350)
_MAX_BASE_Q8 = const(10 << 8)  # slices; drivers follow no closer than this
_PARTNER_Q4 = const(8)  # of the first axle's score

_MAX_GEOMETRY_SWEEPS = const(24)  # in the running means
_MIN_ALONG_Q8 = NOMINAL_Q8 // 2
_MAX_ALONG_Q8 = NOMINAL_Q8 * 5 // 4
_MAX_ACROSS_Q8 = NOMINAL_Q8 // 2


def _taps(cos_q12: array) -> array:
    taps = array("h")
    for tap in range(TAPS):
        angle = (2 * tap + 1 - TAPS) * (_TAP_STEP // 2)
        sine, cosine = cos_q12[(angle - 128) % 512], cos_q12[angle % 512]
        taps.extend(array("h", ((512 * sine + cosine) // (2 * cosine) + TAP_BIAS, sine + TAP_BIAS, cosine, 0)))
    return taps


class SweepFinder:
    """Call `step` for each slice. When it returns True, `direction` is that of a sweep: call `fit`, then `accept` it
    if it is a vehicle. Only the constructor allocates.
    """

    def __init__(self, pair_mm: int, rate_hz: int) -> None:
        cos_q12 = cosines(1 << 12)
        self._taps = _taps(cos_q12)
        self._cosines = bytes(COSINE_BIAS + ((127 * cos_q12[2 * at % 512] + 2048) >> 12) for at in range(256 + 64))
        self._step_q8 = (pair_mm * rate_hz * 65536 // NOMINAL_Q8 + _SOUND_MM_S // 2) // _SOUND_MM_S
        self._delays = bytearray(ROWS * LAGS)
        self._slot = 0
        self._heard = bytearray(ROWS)
        self._peaks = (array("i", (0, 0, 0)), array("i", (0, 0, 0)))  # by direction: the best age, width and score
        self._found = array("i", (0, 0))
        self._best = 0
        self.sweep = array("i", bytes(4 * SWEEP_WORDS))
        self.direction = 0
        self.score = self.weakest = self.both = 0
        self.base_cm = 0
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

    def fit(self, range_cm: int) -> None:
        """Fit `sweep` and `base_cm`, for a lane at this distance, and score it."""
        sweep = self.sweep
        sweep[HALF_BASE_Q8] = 0
        self._climb(SCAN_TAPS, 0, 3, 4)
        self.score = self._quarters()
        age_q8, width_q8, single = sweep[_AGE_Q8], sweep[WIDTH_Q8], self._best

        # A long vehicle's other axle draws a sweep of its own.
        partner, partner_q8 = (single * _PARTNER_Q4) >> 4, 0
        base_q8 = width_q8 * _LONG_BASE_CM // range_cm
        while base_q8 <= min(width_q8 * _MAX_BASE_CM // range_cm, _MAX_BASE_Q8):
            for side in range(-1, 2, 2):
                sweep[_AGE_Q8] = age_q8 + side * base_q8
                score = self._match(SCAN_TAPS - 8) * SCAN_TAPS // (SCAN_TAPS - 8) if sweep[_AGE_Q8] > 0 else 0
                if score > partner:
                    partner, partner_q8 = score, side * base_q8
            base_q8 += max(width_q8 >> 3, 64)
        self.partner = partner * 16 // max(single, 1) if partner_q8 else 0
        self._half_base_q12 = (CAR_BASE_CM << 11) // range_cm
        if partner_q8:
            sweep[_AGE_Q8], sweep[HALF_BASE_Q8] = age_q8 + (partner_q8 >> 1), abs(partner_q8) >> 1
            self._half_base_q12 = 0
            self._climb(_FIT_TAPS, 0, 4, 5)
            self.base_cm = 2 * sweep[HALF_BASE_Q8] * range_cm // sweep[WIDTH_Q8]
        else:
            # The point source may be either axle of a car, or have crossed from one to the other.
            best, best_age_q8, best_width_q8 = -1 << 20, 0, 0
            for start in range(15):
                sweep[WIDTH_Q8] = (width_q8 * (12 + 2 * (start // 3))) >> 4
                sweep[_AGE_Q8] = age_q8 + (start % 3 - 1) * ((width_q8 * self._half_base_q12) >> 12)
                score = self._match(_FIT_TAPS, self._half_base_q12)
                if score > best:
                    best, best_age_q8, best_width_q8 = score, sweep[_AGE_Q8], sweep[WIDTH_Q8]
            sweep[_AGE_Q8], sweep[WIDTH_Q8] = best_age_q8, best_width_q8
            self._climb(_FIT_TAPS, self._half_base_q12, 4, 6)
            self.base_cm = CAR_BASE_CM
        self.both = self._quarters()

    def accept(self, is_clear: bool) -> None:
        """Take the sweep out of the map. A clear one first corrects the bar's geometry, and is fitted to that."""
        if is_clear:
            sweep = self.sweep
            self._climb(TAPS, self._half_base_q12, 4, 6, True)
            self.measured = count = min(self.measured + 1, _MAX_GEOMETRY_SWEEPS)
            self.along_q8 += (sweep[ALONG_Q8] - self.along_q8 + (count >> 1)) // (count + 1)
            self.across_q8 += (sweep[ACROSS_Q8] - ACROSS_BIAS - self.across_q8 + (count >> 1)) // (count + 1)
            self.along_q8 = min(max(self.along_q8, _MIN_ALONG_Q8), _MAX_ALONG_Q8)
            self.across_q8 = min(max(self.across_q8, -_MAX_ACROSS_Q8), _MAX_ACROSS_Q8)
            self._move(ACROSS_Q8, self.across_q8 + ACROSS_BIAS - sweep[ACROSS_Q8])
            self._place()
            self._climb(_FIT_TAPS, self._half_base_q12, 4, 6)
        kernels.erase(self._taps, self._delays, self._slot, self.sweep)

    def _place(self) -> None:
        self.sweep[ALONG_Q8], self.sweep[ACROSS_Q8] = self.along_q8, self.across_q8 + ACROSS_BIAS
        kernels.place_taps(self._taps, self.sweep)

    def _match(self, taps: int, half_base_q12: int = 0) -> int:
        """Over this many of the middle taps. `half_base_q12`, in widths, ties the wheelbase to the width."""
        sweep = self.sweep
        if half_base_q12:
            sweep[HALF_BASE_Q8] = (sweep[WIDTH_Q8] * half_base_q12) >> 12
        return kernels.match(self._taps, 0, self._delays, self._slot, sweep, (TAPS - taps) >> 1, taps)

    def _quarters(self) -> int:
        """The mean over a scan's taps, in Q4. Sets `weakest` to the least such mean of a quarter of them."""
        total, weakest, taps = 0, 1 << 20, SCAN_TAPS // QUARTERS
        for first in range((TAPS - SCAN_TAPS) // 2, (TAPS + SCAN_TAPS) // 2, SCAN_TAPS // QUARTERS):
            part = kernels.match(self._taps, 0, self._delays, self._slot, self.sweep, first, taps)
            total, weakest = total + part, min(weakest, part)
        self.weakest = weakest // taps
        return total // SCAN_TAPS

    def _climb(self, taps: int, half_base_q12: int, coarse: int, fine: int, geometry: bool = False) -> None:
        """A pattern search, with steps that halve from 2^-`coarse` of a width to 2^-`fine`."""
        sweep = self.sweep
        best = self._match(taps, half_base_q12)
        for shift in range(coarse, fine + 1):
            for _ in range(4):
                before = best
                for word in range(ACROSS_Q8 + 1 if geometry else HALF_BASE_Q8 + 1):
                    if word == HALF_BASE_Q8 and (half_base_q12 or not sweep[word]):
                        continue
                    step = max((sweep[WIDTH_Q8] if word <= HALF_BASE_Q8 else NOMINAL_Q8) >> shift, 1)
                    for _ in range(2):
                        age_q8, width_q8, value = sweep[_AGE_Q8], sweep[WIDTH_Q8], sweep[word]
                        self._move(word, step)
                        is_valid = sweep[word] > 0 < sweep[_AGE_Q8] and _MIN_WIDTH_Q8 < sweep[WIDTH_Q8] < _MAX_WIDTH_Q8
                        if geometry:
                            kernels.place_taps(self._taps, sweep)
                        score = self._match(taps, half_base_q12) if is_valid else best
                        if score > best:
                            best = score
                            break
                        sweep[_AGE_Q8], sweep[WIDTH_Q8], sweep[word] = age_q8, width_q8, value
                        step = -step
                if best == before:
                    break
        self._best = self._match(taps, half_base_q12)

    def _move(self, word: int, step: int) -> None:
        """A change of geometry keeps the time and the slope at which the sweep crosses the middle lag."""
        sweep = self.sweep
        if word == ALONG_Q8:
            sweep[WIDTH_Q8] += sweep[WIDTH_Q8] * step // sweep[ALONG_Q8]
        elif word == ACROSS_Q8:
            sweep[_AGE_Q8] -= self.direction * sweep[WIDTH_Q8] * step // sweep[ALONG_Q8]
        sweep[word] += step
