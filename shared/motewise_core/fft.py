"""The integer engine, bit-identical on every target. Its 512-point FFT is three passes of one radix-8 kernel.

Points are (real, imaginary) pairs of words, stored with BIAS added so that none is negative. The bias cancels in
every difference, and survives the one plain sum. Each pass divides by 8, so a modulus under 0.71 * 2^25 stays so.
Values keep 25 bits through the additions and drop to 17 only to be multiplied, which makes rescaling between
passes needless.
"""

from array import array

from motewise_core.bands import POINTS, Engine, cosines, sample_range, take_levels, window_pair
from motewise_core.viper import const, micropython, ptr16, ptr32, uint

BIAS = const(1 << 26)
TURN_BIAS = const(1 << 14)
_ROOT_HALF_Q14 = const(11585)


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


@micropython.viper
def add_power(points: ptr32, sums: ptr32, edges: ptr16, bands: int) -> int:
    """Add a spectrum's power to `sums` (see bands.py), bin by bin from both of its halves."""
    points = ptr32(points)
    k = int(edges[0])
    place = (((k - 1) & 7) << 7) | (((k - 1) & 56) << 1) | (((k - 1) >> 6) << 1)
    band = 0
    while band < bands:
        total = sums[band << 1]
        shift = sums[(band << 1) + 1]
        end = edges[band + 1]
        while k < end:
            mirror = ptr32(uint(points) + ((1022 - place) << 2))  # bin N - k is the complement of bin k - 1
            place = ((k & 7) << 7) | ((k & 56) << 1) | ((k >> 6) << 1)
            point = ptr32(uint(points) + (place << 2))
            a = (point[0] - BIAS) >> shift
            b = (point[1] - BIAS) >> shift
            c = (mirror[0] - BIAS) >> shift
            d = (mirror[1] - BIAS) >> shift
            while ((a + 2048) | (b + 2048) | (c + 2048) | (d + 2048) | (total >> 17)) >> 12:
                a >>= 2
                b >>= 2
                c >>= 2
                d >>= 2
                total >>= 4
                shift += 2
            total += a * a + b * b + c * c + d * d  # under 2^29 + 2^24
            k += 1
        sums[band << 1] = total
        sums[(band << 1) + 1] = shift
        band += 1
    return 0


def analyse_slice(words: array, levels_q4: array, samples: int, offset_q8: int, tables: tuple) -> int:
    """Fill `levels_q4` and return the peak. The host compiles this too, to run whole recordings."""
    span, hann_q15, turns, edges, sums, ping, pong = tables
    bands = len(edges) - 1
    peak = sample_range(words, span, samples)
    start = gain_bits = 0
    while start < samples:
        gain_bits = window_pair(words, ping, hann_q15, start, span)
        radix8_pass(ping, pong, turns, 63)
        radix8_pass(pong, ping, turns, 56)
        radix8_pass(ping, pong, turns, 0)
        add_power(pong, sums, edges, bands)
        start += 2 * POINTS
    take_levels(sums, levels_q4, bands, offset_q8 - (gain_bits << 9))
    return peak


class IntegerEngine(Engine):
    engine = "integer"

    def __init__(self, frames: int, band_edges: "list[int]") -> None:
        super().__init__(frames, band_edges)
        self.tables = (self.span, self.hann_q15, twiddles(), self.edges, self.sums, self.points, self.points[:])

    def analyse(self, words: array, levels_q4: array) -> None:
        self.check_sizes(words, levels_q4)
        self.peak = analyse_slice(words, levels_q4, self.samples, self.offset_q8, self.tables)
