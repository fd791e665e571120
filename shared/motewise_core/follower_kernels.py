"""The follower's integer kernels: the level history and its trends, and the shape of one peak in it.

`history` is a ring of SLOTS rows, one a slice: the band levels, then HEARD or 0 for a row that bridges a
gap. An age counts slices back from the newest row. Levels are at most 2400, which bounds every sum here.
Networks get only differences between levels, so nothing depends on a microphone's gain.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

BANDS = const(24)
GROUPS = const(8)  # of three bands
COLUMNS = const(25)
SLOTS = const(128)
HEARD = const(256)

# `trends`: each band's floor and roughness; each group's fast, middle and slow mean; the share of slices heard.
_ROUGH = const(24)
_MEANS = const(48)
_AWAKE = const(72)
TRENDS = const(73)
WATCH_INPUTS = const(42)
_FLOOR_RISE_Q8 = const(8 << 8)  # a floor rises by 1/32 of at most this a slice: 2 dB/s
_MOST_EXCESS_Q4 = const(30 << 4)

# `outline`, as `climb` fills it.
TOP_AGE = const(0)
TOP_Q4 = const(1)
AREA_Q4 = const(2)  # of the part of the peak that is within DEPTH_Q4 of its top, in slices times levels
MOMENT_Q4 = const(3)  # the same, times age
DEPTH_Q4 = const(4)
EXCESS_Q4 = const(5)  # over the floor; `weigh` fills this one
NEAR_AGE = const(6)  # where that part ends on the recent side
JITTER_Q4 = const(7)
OUTLINE = const(8)
_HALF_POWER_Q4 = const(48)
_VALLEY_Q4 = const(20)  # a dip this deep parts two peaks

# `means`: COLUMNS each for the top of a peak, the flanks before and after it, and the stretch well before.
_BEFORE = const(25)
_AFTER = const(50)
_EARLY = const(75)
TAPS = const(16)
JUDGE_INPUTS = const(73)
SCALARS_AT = const(68)
CLASS_INPUTS = const(32)


@micropython.viper
def absorb(history: ptr16, trends: ptr32, levels_q4: ptr16, inputs: ptr16, slot: int, steps: int, part_q12: int) -> int:
    """Add a slice `steps` rows after `slot`, bridging any between with a straight line; `part_q12` is 1 / steps.

    Fills the watch network's `inputs`, and returns the sum of the floors in q8.
    """
    last = slot * COLUMNS
    older = ((slot - 1) & (SLOTS - 1)) * COLUMNS
    if steps == 1 and history[older + BANDS] > 0:
        band = 0
        while band < BANDS:
            bend = levels_q4[band] - (history[last + band] << 1) + history[older + band]
            if bend < 0:
                bend = 0 - bend
            trends[_ROUGH + band] += ((bend << 4) - trends[_ROUGH + band]) >> 3
            band += 1
    floors_q8 = 0
    step = 0
    while step < steps:
        step += 1
        row = ((slot + step) & (SLOTS - 1)) * COLUMNS
        heard = HEARD if step == steps else 0
        left_q12 = (steps - step) * part_q12
        history[row + BANDS] = heard
        trends[_AWAKE] += ((heard << 4) - trends[_AWAKE]) >> 3
        floors_q8 = 0
        band = 0
        at = _MEANS
        put = 0
        while band < BANDS:
            group_q8 = 0
            floor_q8 = 0
            rough_q8 = 0
            end = band + 3
            while band < end:
                level = levels_q4[band]
                level += ((history[last + band] - level) * left_q12) >> 12
                history[row + band] = level
                group_q8 += level << 4
                over = (level << 4) - trends[band]
                if over < 0:
                    trends[band] += over >> 2
                else:
                    trends[band] += (over if over < _FLOOR_RISE_Q8 else _FLOOR_RISE_Q8) >> 5
                floor_q8 += trends[band]
                rough_q8 += trends[_ROUGH + band]
                band += 1
            floors_q8 += floor_q8
            fast = trends[at] + ((group_q8 - trends[at]) >> 1)
            middle = trends[at + 1] + ((fast - trends[at + 1]) >> 2)
            slow = trends[at + 2] + ((middle - trends[at + 2]) >> 3)
            trends[at] = fast
            trends[at + 1] = middle
            trends[at + 2] = slow
            if heard:
                over = (fast - floor_q8) >> 4
                inputs[put] = (group_q8 - fast) >> 4
                inputs[put + 1] = (fast - middle) >> 4
                inputs[put + 2] = (middle - slow) >> 4
                inputs[put + 3] = over if over < 3 * _MOST_EXCESS_Q4 else 3 * _MOST_EXCESS_Q4
                inputs[put + 4] = rough_q8 >> 4
            at += 3
            put += 5
    inputs[WATCH_INPUTS - 2] = steps
    inputs[WATCH_INPUTS - 1] = trends[_AWAKE] >> 4
    return floors_q8


@micropython.viper
def forget(history: ptr16, trends: ptr32, levels_q4: ptr16) -> int:
    """Start again as if `levels_q4` had held for ever, unheard. A floor can only fall here."""
    at = 0
    while at < SLOTS * COLUMNS:
        band = 0
        while band < BANDS:
            history[at + band] = levels_q4[band]
            band += 1
        history[at + BANDS] = 0
        at += COLUMNS
    band = 0
    while band < BANDS:
        group_q8 = (levels_q4[band] + levels_q4[band + 1] + levels_q4[band + 2]) << 4
        end = band + 3
        while band < end:
            if trends[band] == 0 or trends[band] > levels_q4[band] << 4:
                trends[band] = levels_q4[band] << 4
            trends[_MEANS + band] = group_q8
            trends[_ROUGH + band] = 3 << 8
            band += 1
    trends[_AWAKE] = 0
    return 0


@micropython.viper
def average(history: ptr16, means: ptr16, at: int, slot: int, rows: int, part_q16: int) -> int:
    """Put each column's mean over `rows` rows, from `slot` back, at `means[at:]`. `part_q16` is 1 / rows."""
    column = 0
    while column < COLUMNS:
        total = 0
        row = slot - rows
        while row < slot:
            row += 1
            total += history[(row & (SLOTS - 1)) * COLUMNS + column]
        means[at + column] = (total * part_q16 + 0x8000) >> 16
        column += 1
    return 0


@micropython.viper
def weigh(means: ptr16, trends: ptr32, weights: ptr32, trust: ptr16, outline: ptr32) -> int:
    """Weigh each band by how far `means` stands over its floor and how smooth it has been. Returns their sum.

    `trust` has a weight up to 255 for each half decibel of roughness, up to 16 dB.
    """
    total = 0
    excesses = 0
    band = 0
    while band < BANDS:
        rough = trends[_ROUGH + band] >> 4
        excess = means[band] - (trends[band] >> 4) - (rough >> 2)
        if excess < 0:
            excess = 0
        gate = excess if excess < 160 else 160
        weight = 1 + ((trust[rough >> 3 if rough < 256 else 31] * gate * gate) >> 14)
        weights[band] = weight
        total += weight
        excesses += weight * (excess if excess < _MOST_EXCESS_Q4 else _MOST_EXCESS_Q4)
        band += 1
    outline[EXCESS_Q4] = excesses >> 4
    return total


@micropython.viper
def blend(history: ptr16, weights: ptr32, envelope: ptr16, slot: int, part_q20: int) -> int:
    """Fill `envelope`, by age, with the bands' weighted mean. `part_q20` is 1 / the weights' sum."""
    age = 0
    while age < SLOTS:
        at = ((slot - age) & (SLOTS - 1)) * COLUMNS
        total = 0
        band = 0
        while band < BANDS:
            total += history[at + band] * weights[band]
            band += 1
        envelope[age] = ((total >> 2) * part_q20) >> 18
        age += 1
    return 0


@micropython.viper
def climb(envelope: ptr16, smooth: ptr16, outline: ptr32, start: int) -> int:
    """Find the peak that is uphill from the age `start`, and fill its `outline`."""
    smooth[0] = (3 * envelope[0] + envelope[1]) >> 2
    smooth[SLOTS - 1] = envelope[SLOTS - 1]
    age = 1
    while age < SLOTS - 1:
        smooth[age] = (envelope[age - 1] + (envelope[age] << 1) + envelope[age + 1]) >> 2
        age += 1
    top = start
    way = 1
    while way >= -1:
        age = top
        while age >= 0 and age < SLOTS >> 1 and smooth[age] > smooth[top] - _VALLEY_Q4:
            if smooth[age] > smooth[top]:
                top = age
            age += way
        way -= 2

    # A peak that is barely over the floor never falls by half its power.
    depth = 8 + (outline[EXCESS_Q4] >> 2)
    if depth > _HALF_POWER_Q4:
        depth = _HALF_POWER_Q4
    foot = smooth[top] - depth
    area = 0
    moment = 0
    way = 1
    while way >= -1:
        age = top if way > 0 else top - 1
        lowest = smooth[top]
        rising_area = 0
        rising_moment = 0
        while age >= 0 and age < SLOTS and smooth[age] > foot and smooth[age] < lowest + _VALLEY_Q4:
            rising_area += smooth[age] - foot
            rising_moment += (smooth[age] - foot) * age
            if smooth[age] <= lowest:  # what lies past the valley's bottom belongs to the next peak
                lowest = smooth[age]
                area += rising_area
                moment += rising_moment
                rising_area = 0
                rising_moment = 0
            age += way
        way -= 2
    outline[NEAR_AGE] = age + 1
    jitter = 0
    age = top - 8 if top > 8 else 0
    end = age + 16
    while age < end:
        way = envelope[age] - smooth[age]
        jitter += way if way > 0 else 0 - way
        age += 1
    outline[TOP_AGE] = top
    outline[TOP_Q4] = smooth[top]
    outline[AREA_Q4] = area
    outline[MOMENT_Q4] = moment
    outline[DEPTH_Q4] = depth
    outline[JITTER_Q4] = jitter
    return top


@micropython.viper
def trace(envelope: ptr16, inputs: ptr16, taps: ptr16, age_q4: int, width_q4: int, box_q4: int, part_q16: int) -> int:
    """Fill the first TAPS `inputs` with the envelope around `age_q4`, less its level there.

    Each is a mean over `box_q4`, and `part_q16` is 1 / box_q4. `taps` are ages in sixteenths of a width, plus
    64, and the first is the centre.
    """
    centre = 0
    tap = 0
    while tap < TAPS:
        at_q4 = age_q4 + 8 + (((taps[tap] - 64) * width_q4) >> 4) - (box_q4 >> 1)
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
        total = (total * part_q16) >> 16
        if tap == 0:
            centre = total
        total -= centre
        inputs[tap] = total if total > 0 - _MOST_EXCESS_Q4 else 0 - _MOST_EXCESS_Q4
        tap += 1
    return centre


@micropython.viper
def describe(means: ptr16, trends: ptr32, inputs: ptr16) -> int:
    """After the taps, put how much of the peak was heard and how each group took part. Returns the top's sum."""
    inputs[TAPS] = means[BANDS]
    inputs[TAPS + 1] = means[_BEFORE + BANDS]
    inputs[TAPS + 2] = means[_AFTER + BANDS]
    inputs[TAPS + 3] = means[_EARLY + BANDS]
    tops = 0
    band = 0
    while band < BANDS:
        tops += means[band]
        band += 1
    put = TAPS + 4
    band = 0
    while band < BANDS:
        top = 0
        before = 0
        after = 0
        early = 0
        floor_q8 = 0
        rough_q8 = 0
        end = band + 3
        while band < end:
            top += means[band]
            before += means[_BEFORE + band]
            after += means[_AFTER + band]
            early += means[_EARLY + band]
            floor_q8 += trends[band]
            rough_q8 += trends[_ROUGH + band]
            band += 1
        over = top - (floor_q8 >> 4)
        inputs[put] = over if over < 3 * _MOST_EXCESS_Q4 else 3 * _MOST_EXCESS_Q4
        inputs[put + 1] = top - before
        inputs[put + 2] = top - after
        inputs[put + 3] = top - early
        inputs[put + 4] = rough_q8 >> 4
        inputs[put + 5] = top - (tops >> 3)
        put += 6
    return tops


@micropython.viper
def profile(means: ptr16, trends: ptr32, inputs: ptr16, gains_q4: ptr16) -> int:
    """Fill the class network's `inputs` with the spectrum's shape and each group's excess. Returns the whole power.

    `gains_q4` has what adding a weaker sound does to a level, for each half decibel between them up to 20 dB.
    """
    power_q4 = 0
    band = 0
    while band < BANDS:
        apart = means[band] - power_q4
        if apart > 0:
            power_q4 += apart
        else:
            apart = 0 - apart
        if apart < 316:
            power_q4 += gains_q4[(apart + 4) >> 3]
        band += 1
    put = BANDS
    band = 0
    while band < BANDS:
        over = 0
        end = band + 3
        while band < end:
            inputs[band] = means[band] - power_q4
            over += means[band] - (trends[band] >> 4)
            band += 1
        inputs[put] = over if over < 3 * 192 else 3 * 192
        put += 1
    return power_q4
