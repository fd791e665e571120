"""The follower's integer kernels: the level history and its trends, and the networks' inputs.

`history` is a ring of SLOTS rows of band levels, one a slice. Levels are in 1/16 dB and at most 2400, which bounds
every sum here. Networks get only differences between levels, so none depends on a microphone's gain.
"""

from motewise_core.viper import const, micropython, ptr16, ptr32

BANDS = const(24)
_GROUP_BANDS = const(3)  # a group's level is the sum of this many adjacent bands
_GROUPS = const(BANDS // _GROUP_BANDS)
SLOTS = const(32)
FIRST_TRAFFIC_BAND = const(3)  # the traffic level is the mean from 156 Hz to 2.3 kHz: above most wind, below most birds
TRAFFIC_BANDS = const(15)
_FLOOR_RISE_Q8 = const(8 << 8)  # a floor rises by 1/32 of at most this a slice: 2 dB/s
_START_ROUGHNESS_Q8 = const(3 << 8)
_MAX_EXCESS_Q4 = const(30 << 4)  # an excess is a level over the noise floor
_BASELINE_SLICES = const(256)

# `trends`. From 0: each band's noise floor, in 1/256 dB.
_ROUGHNESS = const(BANDS)  # each band's mean absolute second difference
_BASELINE_Q12 = const(2 * BANDS)  # each group's mean level
_SWING_Q12 = const(2 * BANDS + _GROUPS)  # and its mean distance from that
AWAKE = const(2 * BANDS + 2 * _GROUPS)  # slices since the history began, up to _BASELINE_SLICES
_HEARD = const(AWAKE + 1)  # a bit for each of the last three slices, the newest lowest: 0 if interpolated
TREND_WORDS = const(AWAKE + 2)

# The detector's inputs, for a pair of slices. Each is scaled to a spread of about 100, and has INPUT_ZERO added.
# From 0: each band's level over the traffic level.
_EXCESS = const(BANDS)  # for each group, as are the next three
_SLOPE = const(BANDS + _GROUPS)  # since the pair before
_GROUP_ROUGHNESS = const(BANDS + 2 * _GROUPS)
_OVER_BASELINE = const(BANDS + 3 * _GROUPS)
_SWING = const(BANDS + 4 * _GROUPS)  # of the lowest group, of the next, and of that of tyres
_TYRE_GROUP = const(4)
_LAST_RISE = const(_SWING + 3)  # of the traffic level, in the newer slice; the next is in the older
_FLUX = const(_SWING + 5)  # the bands' absolute changes within the pair
_RIPPLE = const(_SWING + 6)  # the absolute second difference across the bands: voices and tones have much
_LAST_HEARD = const(_SWING + 7)  # the next is for the older slice
_AGE = const(_SWING + 9)  # of the history
_RUMBLE = const(_SWING + 10)  # the lowest group's baseline over that of tyres, which wind raises
_OVER_RUMBLE = const(_SWING + 11)  # how much further over its baseline the tyre group is than the lowest
INPUTS = const(_SWING + 12)
INPUT_ZERO = const(2048)

# Subtracting the floor's power adds 160 log10(1 - 10^(-excess / 160)) to a level. The hyperbola
# _SUBTRACT_Q4 * (1 - _CLEAN_EXCESS_Q4 / excess) is within 0.4 dB of that between these two excesses.
_MIN_EXCESS_Q4 = const(2 << 4)
_CLEAN_EXCESS_Q4 = const(24 << 4)
_SUBTRACT_Q4 = const(6)
_HIGH_PASS_BANDS = const(3)  # those that a microphone's 60 Hz high-pass attenuates
_HIGH_PASS_LOSS_Q4 = const(5 << 4)  # in the lowest band; each next one loses a quarter as much
LOG_ADD_STEPS = const(40)  # of half a decibel, in the table for adding powers
REFERENCE_BAND = const(8)  # class features are relative to the mean of the bands from here
REFERENCE_BANDS = const(8)


@micropython.viper
def push_slice(history: ptr16, trends: ptr32, levels_q4: ptr16, slot: int, left: int) -> int:
    """Fill the row `slot`, on a line to `levels_q4`, which belongs `left` rows later.

    Returns the noise floor's mean over the traffic bands.
    """
    row = slot * BANDS
    last = ((slot - 1) & (SLOTS - 1)) * BANDS
    older = ((slot - 2) & (SLOTS - 1)) * BANDS
    heard = ((trends[_HEARD] << 1) & 7) + (0 if left else 1)
    trends[_HEARD] = heard
    rest_q12 = (left << 12) // (left + 1)
    floor_q8 = 0
    band = 0
    while band < BANDS:
        level = levels_q4[band]
        level += ((history[last + band] - level) * rest_q12) >> 12
        history[row + band] = level
        if heard == 7:
            curve = level - (history[last + band] << 1) + history[older + band]
            if curve < 0:
                curve = 0 - curve
            trends[_ROUGHNESS + band] += ((curve << 4) - trends[_ROUGHNESS + band]) >> 3
        excess = (level << 4) - trends[band]
        if excess < 0:
            trends[band] += excess >> 2
        elif excess > _MAX_EXCESS_Q4 << 4:  # as when sound fades in from silence
            trends[band] += excess >> 5
        else:
            trends[band] += (excess if excess < _FLOOR_RISE_Q8 else _FLOOR_RISE_Q8) >> 5
        if band >= FIRST_TRAFFIC_BAND and band < FIRST_TRAFFIC_BAND + TRAFFIC_BANDS:
            floor_q8 += trends[band]
        band += 1
    if trends[AWAKE] < _BASELINE_SLICES:
        trends[AWAKE] += 1
    return floor_q8 // (TRAFFIC_BANDS << 4)


@micropython.viper
def reset_history(history: ptr16, trends: ptr32, levels_q4: ptr16) -> int:
    """Fill the history with `levels_q4`, and restart the trends."""
    band = 0
    while band < BANDS:
        trends[band] = levels_q4[band] << 4
        trends[_ROUGHNESS + band] = _START_ROUGHNESS_Q8
        at = band
        while at < SLOTS * BANDS:
            history[at] = levels_q4[band]
            at += BANDS
        band += 1
    trends[AWAKE] = 0
    trends[_HEARD] = 0
    return 0


@micropython.viper
def pair_features(history: ptr16, trends: ptr32, inputs: ptr16, slot: int) -> int:
    """Fill the detector's `inputs` for the row `slot`, which is odd, and the one before."""
    row = (slot - 1) * BANDS
    before = ((slot - 3) & (SLOTS - 1)) * BANDS
    newer = 0
    older = 0
    oldest = 0
    band = FIRST_TRAFFIC_BAND
    while band < FIRST_TRAFFIC_BAND + TRAFFIC_BANDS:
        newer += history[row + BANDS + band]
        older += history[row + band]
        oldest += history[before + BANDS + band]
        band += 1
    traffic_q4 = (newer + older) // (2 * TRAFFIC_BANDS)
    share_q8 = 512 // trends[AWAKE]
    flux = 0
    ripple = 0
    below = 0
    rise = 0
    group = 0
    band = 0
    while band < BANDS:
        total = 0
        slope = 0
        floor_q8 = 0
        rough_q8 = 0
        end = band + _GROUP_BANDS
        while band < end:
            level = (history[row + band] + history[row + BANDS + band]) >> 1
            inputs[band] = level - traffic_q4 + INPUT_ZERO
            total += level
            slope += level - ((history[before + band] + history[before + BANDS + band]) >> 1)
            floor_q8 += trends[band]
            rough_q8 += trends[_ROUGHNESS + band]
            if band > FIRST_TRAFFIC_BAND + 2:
                change = history[row + BANDS + band] - history[row + band]
                flux += change if change > 0 else 0 - change
                change = level - below - rise
                ripple += change if change > 0 else 0 - change
            rise = level - below
            below = level
            band += 1
        inputs[_EXCESS + group] = ((total - (floor_q8 >> 4)) >> 1) + INPUT_ZERO
        inputs[_SLOPE + group] = slope + INPUT_ZERO
        inputs[_GROUP_ROUGHNESS + group] = (rough_q8 >> 4) + INPUT_ZERO
        trends[_BASELINE_Q12 + group] += (((total << 8) - trends[_BASELINE_Q12 + group]) * share_q8) >> 8
        change = total - (trends[_BASELINE_Q12 + group] >> 8)
        inputs[_OVER_BASELINE + group] = (change >> 1) + INPUT_ZERO
        change = change if change > 0 else 0 - change
        trends[_SWING_Q12 + group] += (((change << 8) - trends[_SWING_Q12 + group]) * share_q8) >> 8
        group += 1
    inputs[_SWING] = (trends[_SWING_Q12] >> 8) + INPUT_ZERO
    inputs[_SWING + 1] = (trends[_SWING_Q12 + 1] >> 8) + INPUT_ZERO
    inputs[_SWING + 2] = (trends[_SWING_Q12 + _TYRE_GROUP] >> 8) + INPUT_ZERO
    inputs[_RUMBLE] = ((trends[_BASELINE_Q12] - trends[_BASELINE_Q12 + _TYRE_GROUP]) >> 10) + INPUT_ZERO
    inputs[_OVER_RUMBLE] = inputs[_OVER_BASELINE + _TYRE_GROUP] - inputs[_OVER_BASELINE] + INPUT_ZERO
    inputs[_LAST_RISE] = ((newer - older) >> 2) + INPUT_ZERO
    inputs[_LAST_RISE + 1] = ((older - oldest) >> 2) + INPUT_ZERO
    inputs[_FLUX] = (flux >> 2) + INPUT_ZERO
    inputs[_RIPPLE] = (ripple >> 2) + INPUT_ZERO
    inputs[_LAST_HEARD] = ((trends[_HEARD] & 1) << 8) + INPUT_ZERO
    inputs[_LAST_HEARD + 1] = ((trends[_HEARD] & 2) << 7) + INPUT_ZERO
    inputs[_AGE] = trends[AWAKE] + INPUT_ZERO
    band = 0
    while band < INPUTS:
        if inputs[band] & 0xF000:
            inputs[band] = 0 if inputs[band] & 0x8000 else 2 * INPUT_ZERO - 1
        band += 1
    return 0


@micropython.viper
def mean_rows(history: ptr16, means: ptr16, slot: int, rows: int) -> int:
    """Fill `means` with each band's mean over `rows` rows, from `slot` back. Returns their traffic level."""
    inverse_q16 = 65536 // rows
    traffic_q4 = 0
    band = 0
    while band < BANDS:
        total = 0
        row = slot - rows
        while row < slot:
            row += 1
            total += history[(row & (SLOTS - 1)) * BANDS + band]
        means[band] = (total * inverse_q16 + 0x8000) >> 16
        if band >= FIRST_TRAFFIC_BAND and band < FIRST_TRAFFIC_BAND + TRAFFIC_BANDS:
            traffic_q4 += means[band]
        band += 1
    return traffic_q4 // TRAFFIC_BANDS


@micropython.viper
def class_features(inputs: ptr16, trends: ptr32, log_add_q4: ptr16) -> int:
    """Turn the band levels in `inputs` into the class network's inputs, and return the level of all bands.

    `log_add_q4` has what adding a weaker power adds to a level, for each half decibel between the two.
    """
    power_q4 = 0
    band = 0
    while band < BANDS:
        excess = inputs[band] - (trends[band] >> 4)
        level = inputs[band]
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
    band = REFERENCE_BAND
    while band < REFERENCE_BAND + REFERENCE_BANDS:
        reference += inputs[band]
        band += 1
    band = 0
    while band < BANDS:
        inputs[band] -= reference // REFERENCE_BANDS
        band += 1
    return power_q4
