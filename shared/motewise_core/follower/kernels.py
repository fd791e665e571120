"""The follower's integer kernels: the level history and its trends, and the features of one peak in it.

`history` is a ring of SLOTS rows, one a slice: the band levels, then HEARD, or 0 for a row interpolated across a
gap. An age counts slices back from the newest row. Levels are in 1/16 dB and at most 2400, which bounds every sum
here. Networks get only differences between levels, so none depends on a microphone's gain.

Viper does not fold `x + 0`, so an offset of 0 is given in a comment and left out of the index.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

BANDS = const(24)
_GROUP_BANDS = const(3)  # a group's level is the sum of this many adjacent bands
GROUPS = const(BANDS // _GROUP_BANDS)
_HEARD_COLUMN = const(BANDS)
COLUMNS = const(BANDS + 1)
SLOTS = const(64)
HEARD = const(256)
FIRST_TRAFFIC_BAND = const(3)  # the traffic level is the mean from 156 Hz to 2.3 kHz: above most wind, below most birds
TRAFFIC_BANDS = const(15)
_FLOOR_RISE_Q8 = const(8 << 8)  # a floor rises by 1/32 of at most this a slice: 2 dB/s
_START_ROUGHNESS_Q8 = const(3 << 8)
_MAX_EXCESS_Q4 = const(30 << 4)  # an excess is a level over the noise floor
_MAX_GROUP_EXCESS_Q4 = const(_GROUP_BANDS * _MAX_EXCESS_Q4)

# `trends`, in 1/256 dB. From 0: each band's noise floor.
_ROUGHNESS = const(BANDS)  # each band's mean absolute second difference
_MEANS = const(2 * BANDS)  # three cascaded exponential means for each group. At 0: the fast one, over 2 slices.
_MIDDLE = const(1)  # over 4 more
_SLOW = const(2)  # over 8 more
_GROUP_MEANS = const(3)
_DUTY = const(_MEANS + GROUPS * _GROUP_MEANS)  # the fraction of recent slices that were heard, in Q12
# The caller keeps the last three: the usual vehicle's level and width, and how many vehicles those are means of.
USUAL_Q4 = const(_DUTY + 1)
USUAL_WIDTH_Q4 = const(_DUTY + 2)
USUAL_COUNT = const(_DUTY + 3)
TREND_WORDS = const(_DUTY + 4)

# The activity network's inputs. First a block for each group. At 0: its level minus its fast mean.
_ACT_FAST_SLOPE = const(1)  # the fast mean minus the middle one
_ACT_SLOW_SLOPE = const(2)  # the middle mean minus the slow one
_ACT_EXCESS = const(3)  # of the fast mean
_ACT_ROUGHNESS = const(4)
_ACT_GROUP_INPUTS = const(5)
_ACT_STEPS = const(GROUPS * _ACT_GROUP_INPUTS)  # slices since the last one heard
_ACT_DUTY = const(_ACT_STEPS + 1)
ACT_OVER_USUAL = const(_ACT_STEPS + 2)  # the traffic level minus the usual vehicle's
_ACT_USUAL_WIDTH = const(_ACT_STEPS + 3)
_ACT_USUAL_COUNT = const(_ACT_STEPS + 4)
ACT_RISE = const(3 * _ACT_GROUP_INPUTS + _ACT_SLOW_SLOPE)  # the slow slopes of the two groups from 440 Hz to 1.3 kHz
ACT_NEXT_RISE = const(ACT_RISE + _ACT_GROUP_INPUTS)
ACTIVITY_INPUTS = const(_ACT_STEPS + 5)

# `peak`, as `band_weights` and `find_peak` fill it in. Age and width are in slices.
AGE_Q4 = const(0)
WIDTH_Q4 = const(1)
_EXCESS_Q4 = const(2)
_JITTER_Q4 = const(3)  # the envelope's roughness around the top
OPEN = const(4)  # 1 if its top part includes the newest slice
PEAK_WORDS = const(5)

_FULL_WEIGHT_Q4 = const(10 << 4)  # a band's weight grows as the square of its excess, up to this excess
ROUGHNESS_STEPS = const(32)  # of half a decibel, in the table of weights
_SMOOTHING_WIDTH_Q4 = const(6 << 4)  # the smoothing radius grows by a slice for each such width
_PROMINENCE_Q4 = const(14)  # the minimum dip on both sides of a peak: 0.9 dB
_MIN_DEPTH_Q4 = const(8)
_HALF_POWER_Q4 = const(3 << 4)
_WIDTH_PER_AREA_Q4 = const(13)  # 16 / 1.24: above half power, a pass's level encloses 1.24 widths times that depth
_MIN_WIDTH_Q4 = const(12)
MAX_WIDTH_Q4 = const(30 << 4)
_JITTER_SLICES = const(16)
_MAX_JITTER_Q4 = const(512)

# `means`: a row of mean history for each of four windows around a peak.
TOP = const(0)
BEFORE = const(COLUMNS)  # the rising flank
AFTER = const(2 * COLUMNS)  # the falling flank
EARLY = const(3 * COLUMNS)  # before the rising flank
MEAN_WORDS = const(4 * COLUMNS)

# The inputs of the peak classifier and the time regressor. From 0: the envelope at each tap.
TAPS = const(16)
TAP_BIAS = const(64)  # keeps the table of taps from being negative
_PK_TOP_HEARD = const(TAPS)  # the fraction of each window that was heard, in Q8
_PK_BEFORE_HEARD = const(TAPS + 1)
_PK_AFTER_HEARD = const(TAPS + 2)
_PK_EARLY_HEARD = const(TAPS + 3)
_PK_GROUPS = const(TAPS + 4)  # a block for each group. At 0: its excess at the top.
_PK_OVER_BEFORE = const(1)  # its level at the top, minus that in another window
_PK_OVER_AFTER = const(2)
_PK_OVER_EARLY = const(3)
_PK_ROUGHNESS = const(4)
_PK_OVER_TRAFFIC = const(5)  # its level at the top, minus the traffic level there
_PK_GROUP_INPUTS = const(6)
PK_RUMBLE = const(_PK_GROUPS)  # the excess under 156 Hz,
PK_TYRES = const(_PK_GROUPS + 3 * _PK_GROUP_INPUTS)  # and in the two groups from 440 Hz to 1.3 kHz
PK_NEXT_TYRES = const(PK_TYRES + _PK_GROUP_INPUTS)
_PK_WIDTH = const(_PK_GROUPS + GROUPS * _PK_GROUP_INPUTS)
_PK_INVERSE_WIDTH = const(_PK_WIDTH + 1)
_PK_AGE = const(_PK_WIDTH + 2)  # in sixteenths of a width
_PK_EXCESS = const(_PK_WIDTH + 3)
_PK_JITTER = const(_PK_WIDTH + 4)
_PK_OVER_USUAL = const(_PK_WIDTH + 5)  # the traffic level at the top, minus the usual vehicle's
_PK_WIDTH_RATIO = const(_PK_WIDTH + 6)  # width / (width + usual width), in Q8
PK_USUAL_COUNT = const(_PK_WIDTH + 7)
LOCAL_INPUTS = const(_PK_WIDTH + 8)  # the networks of older models read only these
# A ripple is a spectrum's mean absolute second difference across the bands. Voices and tones have much.
_PK_RIPPLE = const(LOCAL_INPUTS)  # of the top
_PK_RISE_RIPPLE = const(LOCAL_INPUTS + 1)  # of the top minus the rising flank; the next is for the falling flank
# The rest compare the peak with earlier ones. `PeakFinder` fills them in.
PK_AWAKE = const(LOCAL_INPUTS + 3)  # slices since power-on
PK_SINCE_LAST = const(LOCAL_INPUTS + 4)  # from the last peak, in sixteenths of a width
PK_OVER_LAST = const(LOCAL_INPUTS + 5)  # the traffic level at the top, minus the last peak's
PK_OVER_LOUDEST = const(LOCAL_INPUTS + 6)  # minus a decaying maximum of the peaks'
PK_OVER_BASELINE = const(LOCAL_INPUTS + 7)  # minus the floor's mean over half a minute
PK_MEANS = const(LOCAL_INPUTS + 8)  # the running mean, over peaks, of each of these inputs
AVERAGED = (_PK_JITTER, _PK_RISE_RIPPLE, _PK_GROUPS + _PK_OVER_TRAFFIC, PK_OVER_BASELINE)
PK_COARSE = const(LOCAL_INPUTS + 12)  # the smoothed envelope at each of these ages, less that at the top
COARSE_AGES = b"\x00\x05\x0b\x12\x1a\x24\x30\x3e"
PEAK_INPUTS = const(LOCAL_INPUTS + 20)
_MAX_AGE_WIDTHS_Q4 = const(4 << 4)

# Subtracting the floor's power adds 160 log10(1 - 10^(-excess / 160)) to a level. The hyperbola
# _SUBTRACT_Q4 * (1 - _CLEAN_EXCESS_Q4 / excess) is within 0.4 dB of that between these two excesses.
_MIN_EXCESS_Q4 = const(2 << 4)
_CLEAN_EXCESS_Q4 = const(24 << 4)
_SUBTRACT_Q4 = const(6)
_HIGH_PASS_BANDS = const(3)  # those that a microphone's 60 Hz high-pass attenuates
_HIGH_PASS_LOSS_Q4 = const(5 << 4)  # in the lowest band; each next one loses a quarter as much
LOG_ADD_STEPS = const(40)  # of half a decibel, in the table for adding powers
_REFERENCE_BAND = const(8)  # class features are relative to the mean of the eight bands from here


@micropython.viper
def push_levels(history: ptr16, trends: ptr32, levels_q4: ptr16, inputs: ptr16, slot: int, steps: int) -> int:
    """Add a slice `steps` rows after `slot`, interpolating any between linearly.

    Fills the activity network's `inputs`, and returns the noise floor's mean over the traffic bands.
    """
    last = slot * COLUMNS
    older = ((slot - 1) & (SLOTS - 1)) * COLUMNS
    if steps == 1 and history[older + _HEARD_COLUMN] > 0:
        band = 0
        while band < BANDS:
            curve = levels_q4[band] - (history[last + band] << 1) + history[older + band]
            if curve < 0:
                curve = 0 - curve
            trends[_ROUGHNESS + band] += ((curve << 4) - trends[_ROUGHNESS + band]) >> 3
            band += 1
    step = 0
    while step < steps:
        step += 1
        row = ((slot + step) & (SLOTS - 1)) * COLUMNS
        heard = HEARD if step == steps else 0
        remaining_q12 = ((steps - step) << 12) // steps
        history[row + _HEARD_COLUMN] = heard
        trends[_DUTY] += ((heard << 4) - trends[_DUTY]) >> 3
        band = 0
        at = _MEANS
        group = 0
        while band < BANDS:
            group_q8 = 0
            floor_q8 = 0
            rough_q8 = 0
            end = band + _GROUP_BANDS
            while band < end:
                level = levels_q4[band]
                level += ((history[last + band] - level) * remaining_q12) >> 12
                history[row + band] = level
                group_q8 += level << 4
                excess = (level << 4) - trends[band]
                if excess < 0:
                    trends[band] += excess >> 2
                elif excess > _MAX_EXCESS_Q4 << 4:  # as when sound fades in from silence
                    trends[band] += excess >> 5
                else:
                    trends[band] += (excess if excess < _FLOOR_RISE_Q8 else _FLOOR_RISE_Q8) >> 5
                floor_q8 += trends[band]
                rough_q8 += trends[_ROUGHNESS + band]
                band += 1
            fast = trends[at] + ((group_q8 - trends[at]) >> 1)
            middle = trends[at + _MIDDLE] + ((fast - trends[at + _MIDDLE]) >> 2)
            slow = trends[at + _SLOW] + ((middle - trends[at + _SLOW]) >> 3)
            trends[at] = fast
            trends[at + _MIDDLE] = middle
            trends[at + _SLOW] = slow
            if heard:
                excess = (fast - floor_q8) >> 4
                inputs[group] = (group_q8 - fast) >> 4
                inputs[group + _ACT_FAST_SLOPE] = (fast - middle) >> 4
                inputs[group + _ACT_SLOW_SLOPE] = (middle - slow) >> 4
                inputs[group + _ACT_EXCESS] = excess if excess < _MAX_GROUP_EXCESS_Q4 else _MAX_GROUP_EXCESS_Q4
                inputs[group + _ACT_ROUGHNESS] = rough_q8 >> 4
            at += _GROUP_MEANS
            group += _ACT_GROUP_INPUTS
    level = 0
    floor_q8 = 0
    band = FIRST_TRAFFIC_BAND
    while band < FIRST_TRAFFIC_BAND + TRAFFIC_BANDS:
        level += levels_q4[band]
        floor_q8 += trends[band]
        band += 1
    inputs[_ACT_STEPS] = steps
    inputs[_ACT_DUTY] = trends[_DUTY] >> 4
    inputs[ACT_OVER_USUAL] = level // TRAFFIC_BANDS - trends[USUAL_Q4]
    inputs[_ACT_USUAL_WIDTH] = trends[USUAL_WIDTH_Q4]
    inputs[_ACT_USUAL_COUNT] = trends[USUAL_COUNT]
    return floor_q8 // (TRAFFIC_BANDS << 4)


@micropython.viper
def reset_history(history: ptr16, trends: ptr32, levels_q4: ptr16) -> int:
    """Fill the history with `levels_q4`, marked as not heard, and restart the trends. A floor can only fall here."""
    at = 0
    while at < SLOTS * COLUMNS:
        band = 0
        while band < BANDS:
            history[at + band] = levels_q4[band]
            band += 1
        history[at + _HEARD_COLUMN] = 0
        at += COLUMNS
    band = 0
    while band < BANDS:
        group_q8 = (levels_q4[band] + levels_q4[band + 1] + levels_q4[band + 2]) << 4
        end = band + _GROUP_BANDS
        while band < end:
            if trends[band] == 0 or trends[band] > levels_q4[band] << 4:
                trends[band] = levels_q4[band] << 4
            trends[_MEANS + band] = group_q8  # a group has as many means as bands
            trends[_ROUGHNESS + band] = _START_ROUGHNESS_Q8
            band += 1
    trends[_DUTY] = 0
    return 0


@micropython.viper
def mean_rows(history: ptr16, means: ptr16, at: int, slot: int, rows: int) -> int:
    """Put each column's mean over `rows` rows, from `slot` back, at `means[at:]`."""
    inverse_q16 = 65536 // rows
    column = 0
    while column < COLUMNS:
        total = 0
        row = slot - rows
        while row < slot:
            row += 1
            total += history[(row & (SLOTS - 1)) * COLUMNS + column]
        means[at + column] = (total * inverse_q16 + 0x8000) >> 16
        column += 1
    return 0


@micropython.viper
def band_weights(means: ptr16, trends: ptr32, weights: ptr32, by_roughness: ptr16, peak: ptr32) -> int:
    """Weight each band by the excess of `means` and by its roughness. Returns the weights' sum.

    `by_roughness` has a weight up to 255 for each half decibel of roughness, up to 16 dB.
    """
    total = 0
    weighted = 0
    band = 0
    while band < BANDS:
        rough = trends[_ROUGHNESS + band] >> 4
        excess = means[band] - (trends[band] >> 4) - (rough >> 2)
        if excess < 0:
            excess = 0
        gate = excess if excess < _FULL_WEIGHT_Q4 else _FULL_WEIGHT_Q4
        weight = 1 + (
            (by_roughness[rough >> 3 if rough < (ROUGHNESS_STEPS << 3) else ROUGHNESS_STEPS - 1] * gate * gate) >> 14
        )
        weights[band] = weight
        total += weight
        weighted += weight * (excess if excess < _MAX_EXCESS_Q4 else _MAX_EXCESS_Q4)
        band += 1
    peak[_EXCESS_Q4] = weighted // total
    return total


@micropython.viper
def fill_envelope(history: ptr16, weights: ptr32, envelope: ptr16, slot: int, weight: int) -> int:
    """Fill `envelope`, by age, with the bands' weighted mean. `weight` is the weights' sum."""
    inverse_q20 = (1 << 20) // weight
    age = 0
    while age < SLOTS:
        at = ((slot - age) & (SLOTS - 1)) * COLUMNS
        total = 0
        band = 0
        while band < BANDS:
            total += history[at + band] * weights[band]
            band += 1
        envelope[age] = ((total >> 2) * inverse_q20) >> 18
        age += 1
    return 0


@micropython.viper
def smooth_envelope(envelope: ptr16, smooth: ptr16, width_q4: int) -> int:
    """Low-pass `envelope` with a triangular window that is much narrower than a peak of `width_q4`."""
    radius = 2 + width_q4 // _SMOOTHING_WIDTH_Q4
    inverse_q16 = 65536 // (radius * radius)
    age = 0
    while age < SLOTS:
        total = envelope[age] * radius
        offset = 1
        while offset < radius:
            newer = envelope[age - offset if age > offset else 0]
            total += (newer + envelope[age + offset if age + offset < SLOTS else SLOTS - 1]) * (radius - offset)
            offset += 1
        smooth[age] = (total * inverse_q16) >> 16
        age += 1
    return 0


@micropython.viper
def find_peak(smooth: ptr16, envelope: ptr16, peak: ptr32, oldest: int) -> int:
    """Measure the oldest peak up to the age `oldest` that has a dip on both sides. Returns its age, or 0 if none.

    The age is the centroid of the peak's top part, and the width follows from that part's area.
    """
    top = oldest
    dips = 0
    while top > 0 and dips < 2:
        dips = 0
        direction = 1
        while direction >= -1:
            age = top + direction
            while (
                age >= 0 and age < SLOTS and smooth[age] <= smooth[top] and smooth[age] > smooth[top] - _PROMINENCE_Q4
            ):
                age += direction
            if age >= 0 and age < SLOTS and smooth[age] < smooth[top]:
                dips += 1
            direction -= 2
        top -= 1
    if dips < 2:
        return 0
    top += 1

    # A peak that is barely over the floor never falls by half its power.
    depth = _MIN_DEPTH_Q4 + (peak[_EXCESS_Q4] >> 2)
    if depth > _HALF_POWER_Q4:
        depth = _HALF_POWER_Q4
    base = smooth[top] - depth
    area = 0
    moment = 0
    age = 0
    direction = 1
    while direction >= -1:
        age = top if direction > 0 else top - 1
        lowest = smooth[top]
        rising_area = 0
        rising_moment = 0
        while age >= 0 and age < SLOTS and smooth[age] > base and smooth[age] < lowest + _PROMINENCE_Q4:
            rising_area += smooth[age] - base
            rising_moment += (smooth[age] - base) * age
            if smooth[age] <= lowest:  # what lies past a valley's bottom belongs to the next peak
                lowest = smooth[age]
                area += rising_area
                moment += rising_moment
                rising_area = 0
                rising_moment = 0
            age += direction
        direction -= 2
    peak[OPEN] = 1 if age < 0 else 0
    peak[AGE_Q4] = (moment << 4) // area
    width_q4 = _WIDTH_PER_AREA_Q4 * area // depth
    if width_q4 < _MIN_WIDTH_Q4:
        width_q4 = _MIN_WIDTH_Q4
    peak[WIDTH_Q4] = width_q4 if width_q4 < MAX_WIDTH_Q4 else MAX_WIDTH_Q4
    curves = 0
    age = top - (_JITTER_SLICES // 2 - 1) if top > _JITTER_SLICES // 2 else 1
    end = age + _JITTER_SLICES
    while age < end:
        curve = envelope[age - 1] - (envelope[age] << 1) + envelope[age + 1]
        curves += curve if curve > 0 else 0 - curve
        age += 1
    peak[_JITTER_Q4] = curves >> 2 if curves < (_MAX_JITTER_Q4 << 2) else _MAX_JITTER_Q4
    return top


@micropython.viper
def sample_taps(envelope: ptr16, inputs: ptr16, taps: ptr16, age_q4: int, width_q4: int) -> int:
    """Fill the first TAPS `inputs` with the envelope around `age_q4`, less its level there.

    `taps` are ages in sixteenths of a width, plus TAP_BIAS, and the first is the centre. Each is the mean over a box
    of 3/8 of a width, and of at least one slice.
    """
    box_q4 = (3 * width_q4) >> 3 if width_q4 > 16 * 8 // 3 else 16
    centre = 0
    tap = 0
    while tap < TAPS:
        at_q4 = age_q4 + 8 + (((taps[tap] - TAP_BIAS) * width_q4) >> 4) - (box_q4 >> 1)
        if at_q4 > (SLOTS << 4) - box_q4:
            at_q4 = (SLOTS << 4) - box_q4
        if at_q4 < 0:
            at_q4 = 0
        end_q4 = at_q4 + box_q4
        total = 0
        while at_q4 < end_q4:
            next_q4 = (at_q4 | 15) + 1
            if next_q4 > end_q4:
                next_q4 = end_q4
            total += envelope[at_q4 >> 4] * (next_q4 - at_q4)
            at_q4 = next_q4
        total = total // box_q4
        if tap == 0:
            centre = total
        total -= centre
        inputs[tap] = total if total > 0 - _MAX_EXCESS_Q4 else 0 - _MAX_EXCESS_Q4
        tap += 1
    return centre


@micropython.viper
def peak_features(means: ptr16, trends: ptr32, inputs: ptr16, peak: ptr32) -> int:
    """Fill the peak's `inputs` that follow the taps. Returns the traffic level at its top."""
    inputs[_PK_TOP_HEARD] = means[_HEARD_COLUMN]
    inputs[_PK_BEFORE_HEARD] = means[BEFORE + _HEARD_COLUMN]
    inputs[_PK_AFTER_HEARD] = means[AFTER + _HEARD_COLUMN]
    inputs[_PK_EARLY_HEARD] = means[EARLY + _HEARD_COLUMN]
    top_q4 = 0
    band = 0
    while band < TRAFFIC_BANDS:
        top_q4 += means[FIRST_TRAFFIC_BAND + band]
        band += 1
    top_q4 //= TRAFFIC_BANDS
    width_q4 = peak[WIDTH_Q4]
    age_widths_q4 = (peak[AGE_Q4] << 4) // width_q4
    inputs[_PK_WIDTH] = width_q4
    inputs[_PK_INVERSE_WIDTH] = (1 << 12) // width_q4
    inputs[_PK_AGE] = age_widths_q4 if age_widths_q4 < _MAX_AGE_WIDTHS_Q4 else _MAX_AGE_WIDTHS_Q4
    inputs[_PK_EXCESS] = peak[_EXCESS_Q4]
    inputs[_PK_JITTER] = peak[_JITTER_Q4]
    inputs[_PK_OVER_USUAL] = top_q4 - trends[USUAL_Q4]
    inputs[_PK_WIDTH_RATIO] = (width_q4 << 8) // (width_q4 + trends[USUAL_WIDTH_Q4])
    inputs[PK_USUAL_COUNT] = trends[USUAL_COUNT]
    group = 0
    while group < 3:  # the top alone, then less the windows at BEFORE and AFTER
        early = 0
        before = 0
        rough_q8 = 0
        band = FIRST_TRAFFIC_BAND
        while band < BANDS:
            top = means[band] - (means[group * COLUMNS + band] if group else 0)
            excess = top - (before << 1) + early
            if band > FIRST_TRAFFIC_BAND + 3:
                rough_q8 += excess if excess > 0 else 0 - excess
            early = before
            before = top
            band += 1
        inputs[_PK_RIPPLE + group] = rough_q8 >> 4
        group += 1
    group = _PK_GROUPS
    band = 0
    while band < BANDS:
        top = 0
        before = 0
        after = 0
        early = 0
        floor_q8 = 0
        rough_q8 = 0
        end = band + _GROUP_BANDS
        while band < end:
            top += means[band]
            before += means[BEFORE + band]
            after += means[AFTER + band]
            early += means[EARLY + band]
            floor_q8 += trends[band]
            rough_q8 += trends[_ROUGHNESS + band]
            band += 1
        excess = top - (floor_q8 >> 4)
        inputs[group] = excess if excess < _MAX_GROUP_EXCESS_Q4 else _MAX_GROUP_EXCESS_Q4
        inputs[group + _PK_OVER_BEFORE] = top - before
        inputs[group + _PK_OVER_AFTER] = top - after
        inputs[group + _PK_OVER_EARLY] = top - early
        inputs[group + _PK_ROUGHNESS] = rough_q8 >> 4
        inputs[group + _PK_OVER_TRAFFIC] = top - _GROUP_BANDS * top_q4
        group += _PK_GROUP_INPUTS
    return top_q4


@micropython.viper
def class_features(means: ptr16, trends: ptr32, inputs: ptr16, log_add_q4: ptr16) -> int:
    """Fill the class network's `inputs` with the spectrum's shape, and return the level of all bands together.

    `log_add_q4` has what adding a weaker power adds to a level, for each half decibel between the two.
    """
    power_q4 = 0
    band = 0
    while band < BANDS:
        excess = means[band] - (trends[band] >> 4)
        level = means[band]
        if excess < _CLEAN_EXCESS_Q4:  # spectral subtraction
            level += _SUBTRACT_Q4 - _SUBTRACT_Q4 * _CLEAN_EXCESS_Q4 // (
                excess if excess > _MIN_EXCESS_Q4 else _MIN_EXCESS_Q4
            )
        inputs[band] = level if level > 0 else 0
        difference = level - power_q4
        if band < _HIGH_PASS_BANDS:
            difference += _HIGH_PASS_LOSS_Q4 >> (band << 1)
        if difference > 0:
            power_q4 += difference
        else:
            difference = 0 - difference
        if difference < (LOG_ADD_STEPS << 3) - 4:
            power_q4 += log_add_q4[(difference + 4) >> 3]
        band += 1
    reference = 0
    band = _REFERENCE_BAND
    while band < _REFERENCE_BAND + 8:
        reference += inputs[band]
        band += 1
    band = 0
    while band < BANDS:
        inputs[band] -= reference >> 3
        band += 1
    return power_q4
