"""The follower's integer kernels: the level history and its trends, and the shape of one peak in it.

`history` is a ring of SLOTS rows, one a slice: the band levels, then HEARD or 0 for a row that bridges a
gap. An age counts slices back from the newest row. Levels are at most 2400, which bounds every sum here.
Networks get only differences between levels, so none depends on a microphone's gain.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

BANDS = const(24)
GROUPS = const(8)  # of three bands
COLUMNS = const(25)
SLOTS = const(64)
HEARD = const(256)

# `trends`: each band's floor and roughness; each group's fast, middle and slow mean; the share of slices heard.
_ROUGH = const(24)
_MEANS = const(48)
_AWAKE = const(72)
# Then what this road's vehicles are usually like, which the caller keeps: level, width, and how many that rests on.
USUAL_Q4 = const(73)
USUAL_WIDTH_Q4 = const(74)
USUAL_COUNT = const(75)
TRENDS = const(76)
WATCH_INPUTS = const(45)
FIRST_TRAFFIC_BAND = const(3)  # a level is the mean from 156 Hz to 2.3 kHz: above most wind, below most birds
TRAFFIC_BANDS = const(15)
_FLOOR_RISE_Q8 = const(8 << 8)  # a floor rises by 1/32 of at most this a slice: 2 dB/s
_MAX_EXCESS_Q4 = const(30 << 4)

# `outline`: one peak, as `weigh` and `pick` fill it in.
AGE_Q4 = const(0)
WIDTH_Q4 = const(1)
_EXCESS_Q4 = const(2)  # over the floor
_JITTER_Q4 = const(3)
OPEN = const(4)  # 1 if its top part reaches the present
OUTLINE = const(5)
_HALF_POWER_Q4 = const(48)
_VALLEY_Q4 = const(14)  # a dip this deep parts two peaks
_NARROWEST_Q4 = const(12)
WIDEST_Q4 = const(30 << 4)

# `means`: COLUMNS each for the top of a peak, the flanks before and after it, and the stretch well before.
_BEFORE = const(25)
_AFTER = const(50)
_EARLY = const(75)
TAPS = const(16)
JUDGE_INPUTS = const(76)
_SCALARS = const(68)


@micropython.viper
def absorb(history: ptr16, trends: ptr32, levels_q4: ptr16, inputs: ptr16, slot: int, steps: int) -> int:
    """Add a slice `steps` rows after `slot`, bridging any between with a straight line.

    Fills the watch network's `inputs`, and returns the floor's level.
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
    step = 0
    while step < steps:
        step += 1
        row = ((slot + step) & (SLOTS - 1)) * COLUMNS
        heard = HEARD if step == steps else 0
        left_q12 = ((steps - step) << 12) // steps
        history[row + BANDS] = heard
        trends[_AWAKE] += ((heard << 4) - trends[_AWAKE]) >> 3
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
                inputs[put + 3] = over if over < 3 * _MAX_EXCESS_Q4 else 3 * _MAX_EXCESS_Q4
                inputs[put + 4] = rough_q8 >> 4
            at += 3
            put += 5
    level = 0
    floor_q8 = 0
    band = FIRST_TRAFFIC_BAND
    while band < FIRST_TRAFFIC_BAND + TRAFFIC_BANDS:
        level += levels_q4[band]
        floor_q8 += trends[band]
        band += 1
    inputs[WATCH_INPUTS - 5] = steps
    inputs[WATCH_INPUTS - 4] = trends[_AWAKE] >> 4
    inputs[WATCH_INPUTS - 3] = level // TRAFFIC_BANDS - trends[USUAL_Q4]
    inputs[WATCH_INPUTS - 2] = trends[USUAL_WIDTH_Q4]
    inputs[WATCH_INPUTS - 1] = trends[USUAL_COUNT]
    return floor_q8 // (TRAFFIC_BANDS << 4)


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
def average(history: ptr16, means: ptr16, at: int, slot: int, rows: int) -> int:
    """Put each column's mean over `rows` rows, from `slot` back, at `means[at:]`."""
    part_q16 = 65536 // rows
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
        excesses += weight * (excess if excess < _MAX_EXCESS_Q4 else _MAX_EXCESS_Q4)
        band += 1
    outline[_EXCESS_Q4] = excesses // total
    return total


@micropython.viper
def blend(history: ptr16, weights: ptr32, envelope: ptr16, slot: int, weight: int) -> int:
    """Fill `envelope`, by age, with the bands' weighted mean. `weight` is the weights' sum."""
    part_q20 = (1 << 20) // weight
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
def soften(envelope: ptr16, smooth: ptr16, width_q4: int) -> int:
    """Smooth away what is much narrower than `width_q4`, with a triangular window."""
    reach = 2 + width_q4 // 96
    part_q16 = 65536 // (reach * reach)
    age = 0
    while age < SLOTS:
        total = envelope[age] * reach
        away = 1
        while away < reach:
            newer = envelope[age - away if age > away else 0]
            total += (newer + envelope[age + away if age + away < SLOTS else SLOTS - 1]) * (reach - away)
            away += 1
        smooth[age] = (total * part_q16) >> 16
        age += 1
    return 0


@micropython.viper
def pick(smooth: ptr16, envelope: ptr16, outline: ptr32, oldest: int) -> int:
    """Outline the oldest peak up to the age `oldest` that has a dip on both sides. Returns its age, or 0 if none."""
    top = oldest
    dips = 0
    while top > 0 and dips < 2:
        dips = 0
        way = 1
        while way >= -1:
            age = top + way
            while age >= 0 and age < SLOTS and smooth[age] <= smooth[top] and smooth[age] > smooth[top] - _VALLEY_Q4:
                age += way
            if age >= 0 and age < SLOTS and smooth[age] < smooth[top]:
                dips += 1
            way -= 2
        top -= 1
    if dips < 2:
        return 0
    top += 1

    # A peak that is barely over the floor never falls by half its power.
    depth = 8 + (outline[_EXCESS_Q4] >> 2)
    if depth > _HALF_POWER_Q4:
        depth = _HALF_POWER_Q4
    foot = smooth[top] - depth
    area = 0
    moment = 0
    age = 0
    way = 1
    while way >= -1:
        age = top if way > 0 else top - 1
        lowest = smooth[top]
        rising_area = 0
        rising_moment = 0
        while age >= 0 and age < SLOTS and smooth[age] > foot and smooth[age] < lowest + _VALLEY_Q4:
            rising_area += smooth[age] - foot
            rising_moment += (smooth[age] - foot) * age
            if smooth[age] <= lowest:  # what lies past a valley's bottom belongs to the next peak
                lowest = smooth[age]
                area += rising_area
                moment += rising_moment
                rising_area = 0
                rising_moment = 0
            age += way
        way -= 2
    outline[OPEN] = 1 if age < 0 else 0
    outline[AGE_Q4] = (moment << 4) // area
    # Within half power, a pass's level encloses 1.24 widths times that depth.
    width_q4 = 13 * area // depth
    if width_q4 < _NARROWEST_Q4:
        width_q4 = _NARROWEST_Q4
    outline[WIDTH_Q4] = width_q4 if width_q4 < WIDEST_Q4 else WIDEST_Q4
    bends = 0
    age = top - 7 if top > 8 else 1
    end = age + 16
    while age < end:
        bend = envelope[age - 1] - (envelope[age] << 1) + envelope[age + 1]
        bends += bend if bend > 0 else 0 - bend
        age += 1
    outline[_JITTER_Q4] = bends >> 2 if bends < 2048 else 512
    return top


@micropython.viper
def trace(envelope: ptr16, inputs: ptr16, taps: ptr16, age_q4: int, width_q4: int) -> int:
    """Fill the first TAPS `inputs` with the envelope around `age_q4`, less its level there.

    `taps` are ages in sixteenths of a width, plus 64, and the first is the centre.
    """
    box_q4 = (3 * width_q4) >> 3 if width_q4 > 42 else 16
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
        total = total // box_q4
        if tap == 0:
            centre = total
        total -= centre
        inputs[tap] = total if total > 0 - _MAX_EXCESS_Q4 else 0 - _MAX_EXCESS_Q4
        tap += 1
    return centre


@micropython.viper
def describe(means: ptr16, trends: ptr32, inputs: ptr16, outline: ptr32) -> int:
    """After the taps, put how much of the peak was heard and how each group took part. Returns the top's level."""
    inputs[TAPS] = means[BANDS]
    inputs[TAPS + 1] = means[_BEFORE + BANDS]
    inputs[TAPS + 2] = means[_AFTER + BANDS]
    inputs[TAPS + 3] = means[_EARLY + BANDS]
    tops = 0
    band = 0
    while band < TRAFFIC_BANDS:
        tops += means[FIRST_TRAFFIC_BAND + band]
        band += 1
    tops //= TRAFFIC_BANDS
    width_q4 = outline[WIDTH_Q4]
    fall = (outline[AGE_Q4] << 4) // width_q4
    inputs[_SCALARS] = width_q4
    inputs[_SCALARS + 1] = 4096 // width_q4
    inputs[_SCALARS + 2] = fall if fall < 64 else 64
    inputs[_SCALARS + 3] = outline[_EXCESS_Q4]
    inputs[_SCALARS + 4] = outline[_JITTER_Q4]
    inputs[_SCALARS + 5] = tops - trends[USUAL_Q4]
    inputs[_SCALARS + 6] = (width_q4 << 8) // (width_q4 + trends[USUAL_WIDTH_Q4])
    inputs[_SCALARS + 7] = trends[USUAL_COUNT]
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
        inputs[put] = over if over < 3 * _MAX_EXCESS_Q4 else 3 * _MAX_EXCESS_Q4
        inputs[put + 1] = top - before
        inputs[put + 2] = top - after
        inputs[put + 3] = top - early
        inputs[put + 4] = rough_q8 >> 4
        inputs[put + 5] = top - 3 * tops
        put += 6
    return tops


@micropython.viper
def profile(means: ptr16, trends: ptr32, inputs: ptr16, gains_q4: ptr16) -> int:
    """Fill the class network's `inputs` with the spectrum's shape, and return the whole power.

    `gains_q4` has what adding a weaker sound does to a level, for each half decibel between them up to 20 dB.
    """
    power_q4 = 0
    band = 0
    while band < BANDS:
        over = means[band] - (trends[band] >> 4)
        level = means[band]
        if over < 384:  # take the background out; this is within 0.4 dB of the logarithm
            level += 6 - 2304 // (over if over > 32 else 32)
        inputs[band] = level if level > 0 else 0
        apart = level - power_q4
        if band < 3:  # put back what a microphone's 60 Hz high-pass takes from an engine's rumble
            apart += 80 >> (band << 1)
        if apart > 0:
            power_q4 += apart
        else:
            apart = 0 - apart
        if apart < 316:
            power_q4 += gains_q4[(apart + 4) >> 3]
        band += 1
    middle = 0
    band = 8
    while band < 16:
        middle += inputs[band]
        band += 1
    band = 0
    while band < BANDS:
        inputs[band] -= middle >> 3
        band += 1
    return power_q4
