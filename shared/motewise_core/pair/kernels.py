"""The kernels that draw a map of delay against time, and match sweeps in it.

`delays` is a ring of ROWS rows, one a slice. A row has the channels' correlation at LAGS delays, spread evenly over
±1.25 times the delay of a sound from along the bar. NEUTRAL means no correlation, or that nothing was heard.
A lag is a place in a row, and rises with x. An age counts slices back from the middle of the newest one.

A vehicle at a bearing b from the node's perpendicular is tan(b) widths along the road, and its lag is the middle one
plus `along` sin(b) + `across` cos(b). Those two follow from the bar's true length and skew. A template reads the map
at evenly spaced bearings, its taps, so it costs the same for any speed.
"""

from motewise_core.viper import const, micropython, ptr8, ptr16, ptr32, uint

ROWS = const(64)
LAGS = const(64)
NEUTRAL = const(128)
_MIDDLE_Q8 = const((LAGS - 1) << 7)
_GROUPS = const(32)  # as in spectra.py: viper folds only the constants of its own module
_GROUP_BINS = const(5)
_FIRST_CENTRE = const(12)  # the first group's middle bin
_UNIT = const(1200)
COSINE_BIAS = const(128)
_KNEE = const(4 * _UNIT * 127 // 16)  # a correlation of 1/4, as summed

# `taps` has these for each bearing, from the smallest x. At 0: its tangent in Q8.
SINE = const(1)  # in Q12, as is the next
COSINE = const(2)
LAG_Q8 = const(3)  # by the bar's geometry; see `place_taps`
TAP_WORDS = const(4)
TAP_BIAS = const(4096)  # added to the tangent and the sine
TAPS = const(38)
SCAN_TAPS = const(28)  # the middle ones
QUARTERS = const(4)
_QUARTER_TAPS = const(SCAN_TAPS // QUARTERS)
_FIRST_SCAN_TAP = const((TAPS - SCAN_TAPS) // 2)

# `sweep`. At 0: the age of the closest approach, in Q8.
WIDTH_Q8 = const(1)  # in slices
HALF_BASE_Q8 = const(2)  # half the time from one axle to the other, in slices
ALONG_Q8 = const(3)  # in lags
ACROSS_Q8 = const(4)  # in lags, plus ACROSS_BIAS
FORWARD = const(5)  # 1 towards larger x, or else 0
SWEEP_WORDS = const(6)
ACROSS_BIAS = const(1 << 14)

_MIN_QUARTER = const(-20)  # a try ends at such a sum over a quarter, or under the next over the middle two
_MIN_MIDDLE = const(70)
_MIN_WIDTH_Q8 = const(300)
_MAX_WIDTH_Q8 = const(24 << 8)
_FINE_WIDTH_Q8 = const(6 << 8)  # a narrower sweep is also tried half a slice earlier


@micropython.viper
def correlate(row: ptr16, phase: int, at: int, delays: ptr8, slot: int, cosines: ptr8, step_q8: int) -> int:
    """Fill a slot from the coherence in `row[at:]`. `phase` is scratch; `step_q8` is the samples from lag to lag.

    `cosines` has a turn in 256 steps, and a quarter more. A wide bar leaves out the groups that its lags would alias.
    """
    groups = _GROUPS * 142 // step_q8
    if groups > _GROUPS:
        groups = _GROUPS
    first = uint(row) + (at << 1)
    last = first + (groups << 2)
    table = int(uint(cosines))
    middle = slot * LAGS + LAGS // 2
    even_bias = 0  # what the cosines' bias adds is the same at every lag
    odd_bias = 0
    row = ptr16(first)
    while uint(row) < last:
        even_bias += COSINE_BIAS * (_UNIT - row[0])
        odd_bias += COSINE_BIAS * (_UNIT - row[1])
        row = ptr16(uint(row) + 4)
    lag = 0
    while lag < LAGS // 2:
        turn = ((lag << 1) + 1) * step_q8  # for each bin, in 2^-18 of a turn
        phase = turn * _FIRST_CENTRE + 512
        turn *= _GROUP_BINS
        even = even_bias
        odd = odd_bias
        row = ptr16(first)
        while uint(row) < last:
            cosine = ptr8(((phase >> 10) & 255) + table)
            even = cosine[0] * (row[0] - _UNIT) + even
            odd = cosine[64] * (row[1] - _UNIT) + odd
            phase += turn
            row = ptr16(uint(row) + 4)
        # The first channel lags for a sound from larger x. Compression keeps one loud source from drowning the rest.
        at = (even + odd) // groups
        delays[middle + lag] = NEUTRAL + 127 * at // (_KNEE + (at if at > 0 else 0 - at))
        at = (even - odd) // groups
        delays[middle - 1 - lag] = NEUTRAL + 127 * at // (_KNEE + (at if at > 0 else 0 - at))
        lag += 1
    return 0


@micropython.viper
def clear_row(delays: ptr8, slot: int) -> int:
    at = slot * LAGS
    end = at + LAGS
    while at < end:
        delays[at] = NEUTRAL
        at += 1
    return 0


@micropython.viper
def place_taps(taps: ptr16, sweep: ptr32) -> int:
    """Give each tap its lag, by the geometry in `sweep`."""
    at = 0
    while at < TAPS * TAP_WORDS:
        lag_q8 = sweep[ALONG_Q8] * (taps[at + SINE] - TAP_BIAS) + (sweep[ACROSS_Q8] - ACROSS_BIAS) * taps[at + COSINE]
        lag_q8 = (lag_q8 >> 12) + _MIDDLE_Q8
        if lag_q8 < 0:
            lag_q8 = 0
        taps[at + LAG_Q8] = lag_q8 if lag_q8 < 2 * _MIDDLE_Q8 else 2 * _MIDDLE_Q8 - 1
        at += TAP_WORDS
    return 0


@micropython.viper
def scan(taps: ptr16, age: int, delays: ptr8, newest: int, centre: int, direction: int, found: ptr32) -> int:
    """Try a point source of every width at the age `centre`. Return the best score, with its age and width in `found`.

    `age` is scratch. A score is the sum over the taps plus four times the weakest quarter's, so that neither a source
    that stands still nor half of another vehicle's sweep scores well.
    """
    first = uint(taps) + _FIRST_SCAN_TAP * TAP_WORDS * 2
    best = 0
    width_q8 = _MIN_WIDTH_Q8
    late_q8 = 0
    while width_q8 < _MAX_WIDTH_Q8:
        slope = direction * width_q8
        start = (((centre << 8) + late_q8 + 128) << 8) + slope * TAP_BIAS
        total = 0
        weakest = 1 << 20
        quarter = 1  # the middle ones first, since most tries end there
        while quarter <= QUARTERS and weakest > _MIN_QUARTER:
            taps = ptr16(first + (quarter & 3) * (_QUARTER_TAPS * TAP_WORDS * 2))
            last = uint(taps) + _QUARTER_TAPS * TAP_WORDS * 2
            part = 0
            while uint(taps) < last:
                age = (start - taps[0] * slope) >> 16
                if not age >> 6:
                    part += delays[(((newest - age) & (ROWS - 1)) << 6) + ((taps[LAG_Q8] + 128) >> 8)] - NEUTRAL
                taps = ptr16(uint(taps) + TAP_WORDS * 2)
            total += part
            if part < weakest:
                weakest = part
            if quarter == 2 and total < _MIN_MIDDLE:
                weakest = _MIN_QUARTER
            quarter += 1
        total += weakest << 2
        if weakest > _MIN_QUARTER and total > best:
            best = total
            found[0] = (centre << 8) + late_q8
            found[WIDTH_Q8] = width_q8
        late_q8 = 128 - late_q8 if width_q8 < _FINE_WIDTH_Q8 else 0
        if not late_q8:
            width_q8 += width_q8 // 5
    return best


@micropython.viper
def match(taps: ptr16, at: int, delays: ptr8, newest: int, sweep: ptr32, first: int, count: int) -> int:
    """The sum of the map along both axles' sweeps, over `count` taps from `first`, in Q4. `at` is scratch."""
    taps = ptr16(uint(taps) + first * (TAP_WORDS * 2))
    slope = sweep[WIDTH_Q8] if sweep[FORWARD] else 0 - sweep[WIDTH_Q8]
    base_q8 = sweep[HALF_BASE_Q8] << 1
    start_q8 = sweep[0] - sweep[HALF_BASE_Q8]
    total = 0
    while count:
        age_q8 = start_q8 - (((taps[0] - TAP_BIAS) * slope) >> 8)
        lag = taps[LAG_Q8] >> 8
        share = (taps[LAG_Q8] >> 2) & 63
        axles = 2
        while axles:
            if age_q8 >= 0 and age_q8 < (ROWS - 1) << 8:
                row = newest - (age_q8 >> 8)
                at = ((row & (ROWS - 1)) << 6) + lag
                newer = (delays[at + 1] - delays[at]) * share + (delays[at] << 6)
                at = (at - LAGS) & (ROWS * LAGS - 1)
                at = (delays[at + 1] - delays[at]) * share + (delays[at] << 6)
                total += (((at - newer) * (age_q8 & 255)) >> 8) + newer - (NEUTRAL << 6)
            age_q8 += base_q8
            axles -= 1
        taps = ptr16(uint(taps) + TAP_WORDS * 2)
        count -= 1
    return total >> 3


@micropython.viper
def erase(taps: ptr16, delays: ptr8, newest: int, sweep: ptr32) -> int:
    """Take a sweep's correlation out of the map, so that it is not found again."""
    slope = sweep[WIDTH_Q8] if sweep[FORWARD] else 0 - sweep[WIDTH_Q8]
    tap = _FIRST_SCAN_TAP * TAP_WORDS
    while tap < (_FIRST_SCAN_TAP + SCAN_TAPS - 1) * TAP_WORDS:
        newer_q8 = ((taps[tap + (TAP_WORDS if slope > 0 else 0)] - TAP_BIAS) * slope) >> 8
        older_q8 = ((taps[tap + (0 if slope > 0 else TAP_WORDS)] - TAP_BIAS) * slope) >> 8
        axle = -1
        while axle <= 1:
            centre_q8 = sweep[0] + axle * sweep[HALF_BASE_Q8] + 128
            age = (centre_q8 - newer_q8) >> 8
            while age <= (centre_q8 - older_q8) >> 8:
                lag = (taps[tap + LAG_Q8] >> 8) - 1
                while lag <= (taps[tap + TAP_WORDS + LAG_Q8] >> 8) + 2:
                    at = (((newest - age) & (ROWS - 1)) << 6) + lag
                    if not (age | lag) >> 6 and delays[at] > NEUTRAL:
                        delays[at] = NEUTRAL
                    lag += 1
                age += 1
            axle += 2
        tap += TAP_WORDS
    return 0
