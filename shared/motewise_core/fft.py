"""A 512-point complex integer FFT: three passes of one radix-8 kernel.

Points are (real, imaginary) pairs of words, stored with BIAS added so that none is negative. The bias cancels in
every difference, and survives the one plain sum. Each pass divides by 8, so a modulus under 0.71 * 2^25 stays so.
Values keep 25 bits through the additions and drop to 17 only to be multiplied, which makes rescaling between
passes needless.
"""

from array import array

from motewise_core.viper import const, micropython, ptr16, ptr32, uint

POINTS = const(512)
BIAS = const(1 << 26)
TURN_BIAS = const(1 << 14)
_ROOT_HALF_Q14 = const(11585)
_STEP_COS_Q48 = 281453782162583  # cos(2 pi / 512)


def cosines(scale: int) -> array:
    """`scale * cos(2 pi n / 512)` for a whole turn, by integers alone: a board's floats would round differently."""
    table = array("h", bytes(2 * POINTS))
    before_q48, now_q48 = _STEP_COS_Q48, 1 << 48
    for n in range(POINTS):
        table[n] = (now_q48 * scale + (1 << 47)) >> 48
        before_q48, now_q48 = now_q48, ((now_q48 * _STEP_COS_Q48) >> 47) - before_q48
    return table


def twiddles() -> array:
    """For each of 64 butterflies, the biased Q14 (cos, sin) by which outputs 1..7 turn."""
    cos_q14 = cosines(1 << 14)
    table = array("h", bytes(2 * 64 * 14))
    for at in range(64 * 7):
        angle = (at // 7) * (at % 7 + 1)
        table[2 * at] = min(cos_q14[angle] + TURN_BIAS, 32767)
        table[2 * at + 1] = min(cos_q14[(angle - 128) % POINTS] + TURN_BIAS, 32767)
    return table


@micropython.viper
def radix8_pass(source: ptr32, target: ptr32, turns: ptr16, mask: int) -> int:
    """One constant-geometry pass. With `mask` 63, 56 and then 0, bin (k2 k1 k0) in octal ends at (k0 k1 k2)."""
    source = ptr32(source)
    target = ptr32(target)
    table = uint(turns)
    butterfly = 0
    while butterfly < 64:
        # Sums of opposite points give the even outputs...
        re = source[0] + source[512]
        im = source[256] + source[768]
        a0r = re + im
        a2r = re - im
        re = source[1] + source[513]
        im = source[257] + source[769]
        a0i = re + im
        a2i = re - im
        re = source[128] + source[640]
        im = source[384] + source[896]
        a1r = re + im
        a3r = re - im
        re = source[129] + source[641]
        im = source[385] + source[897]
        a1i = re + im
        a3i = re - im
        # ...and their differences the odd ones.
        re = source[0] - source[512]
        im = source[257] - source[769]
        b0r = re + im
        b2r = re - im
        re = source[1] - source[513]
        im = source[256] - source[768]
        b0i = re - im
        b2i = re + im
        re = source[128] - source[640]
        im = source[385] - source[897]
        cos = re + im
        b3r = re - im
        re = source[129] - source[641]
        im = source[384] - source[896]
        sin = re - im
        im += re
        b1r = (((cos + sin) >> 11) * _ROOT_HALF_Q14) >> 3
        b1i = (((sin - cos) >> 11) * _ROOT_HALF_Q14) >> 3
        b3i = (((im + b3r) >> 11) * -_ROOT_HALF_Q14) >> 3
        b3r = (((im - b3r) >> 11) * _ROOT_HALF_Q14) >> 3

        target[0] = (a0r + a1r) >> 3
        target[1] = (a0i + a1i) >> 3
        if butterfly & mask:
            turns = ptr16(table + (butterfly & mask) * 28)
            re = (b0r + b1r) >> 11
            im = (b0i + b1i) >> 11
            cos = turns[0] - TURN_BIAS
            sin = turns[1] - TURN_BIAS
            target[2] = ((re * cos + im * sin) >> 6) + BIAS
            target[3] = ((im * cos - re * sin) >> 6) + BIAS
            re = (a2r + a3i) >> 11
            im = (a2i - a3r) >> 11
            cos = turns[2] - TURN_BIAS
            sin = turns[3] - TURN_BIAS
            target[4] = ((re * cos + im * sin) >> 6) + BIAS
            target[5] = ((im * cos - re * sin) >> 6) + BIAS
            re = (b2r + b3r) >> 11
            im = (b2i + b3i) >> 11
            cos = turns[4] - TURN_BIAS
            sin = turns[5] - TURN_BIAS
            target[6] = ((re * cos + im * sin) >> 6) + BIAS
            target[7] = ((im * cos - re * sin) >> 6) + BIAS
            re = (a0r - a1r) >> 11
            im = (a0i - a1i) >> 11
            cos = turns[6] - TURN_BIAS
            sin = turns[7] - TURN_BIAS
            target[8] = ((re * cos + im * sin) >> 6) + BIAS
            target[9] = ((im * cos - re * sin) >> 6) + BIAS
            re = (b0r - b1r) >> 11
            im = (b0i - b1i) >> 11
            cos = turns[8] - TURN_BIAS
            sin = turns[9] - TURN_BIAS
            target[10] = ((re * cos + im * sin) >> 6) + BIAS
            target[11] = ((im * cos - re * sin) >> 6) + BIAS
            re = (a2r - a3i) >> 11
            im = (a2i + a3r) >> 11
            cos = turns[10] - TURN_BIAS
            sin = turns[11] - TURN_BIAS
            target[12] = ((re * cos + im * sin) >> 6) + BIAS
            target[13] = ((im * cos - re * sin) >> 6) + BIAS
            re = (b2r - b3r) >> 11
            im = (b2i - b3i) >> 11
            cos = turns[12] - TURN_BIAS
            sin = turns[13] - TURN_BIAS
            target[14] = ((re * cos + im * sin) >> 6) + BIAS
            target[15] = ((im * cos - re * sin) >> 6) + BIAS
        else:
            target[2] = ((b0r + b1r) >> 3) + BIAS
            target[3] = ((b0i + b1i) >> 3) + BIAS
            target[4] = ((a2r + a3i) >> 3) + BIAS
            target[5] = ((a2i - a3r) >> 3) + BIAS
            target[6] = ((b2r + b3r) >> 3) + BIAS
            target[7] = ((b2i + b3i) >> 3) + BIAS
            target[8] = ((a0r - a1r) >> 3) + BIAS
            target[9] = ((a0i - a1i) >> 3) + BIAS
            target[10] = ((b0r - b1r) >> 3) + BIAS
            target[11] = ((b0i - b1i) >> 3) + BIAS
            target[12] = ((a2r - a3i) >> 3) + BIAS
            target[13] = ((a2i + a3r) >> 3) + BIAS
            target[14] = ((b2r - b3r) >> 3) + BIAS
            target[15] = ((b2i - b3i) >> 3) + BIAS
        source = ptr32(uint(source) + 8)
        target = ptr32(uint(target) + 64)
        butterfly += 1
    return 0
