"""The integer engine, bit-identical on every target. Its 512-point FFT is three passes of one radix-8 kernel.

Points are (real, imaginary) pairs of words, stored with a bias added so that none is negative. The bias cancels in
every difference, and survives the one plain sum. Each pass divides by 8, so a modulus under 0.71 * 2^25 stays so.
Values keep 25 bits through the additions and drop to 17 only to be multiplied, which makes rescaling between
passes needless.
"""

from array import array

from motewise_core.features.bands import Engine, cosines, sample_range, take_levels, window_pair
from motewise_core.viper import const, micropython, ptr16, ptr32, uint

_POINTS = const(512)  # as in bands.py: viper folds only the constants of its own module
_BIAS = const(1 << 26)
_TWIDDLE_BIAS = const(1 << 14)
_SIGNED_TWIDDLES = const(0b11_11_11_01_01_00_00)  # output n turns by under n * 45 degrees
_ROOT_HALF_Q14 = const(11585)  # 2^14 / sqrt(2)
_BUTTERFLIES = const(_POINTS // 8)
_TWIDDLE_BYTES = const(7 * 2 * 2)  # of one butterfly
_POINT_BYTES = const(8)
_QUARTER_BYTES = const(_POINTS // 4 * _POINT_BYTES)
_EIGHTH = const(_POINTS // 8 * 2)  # in words: from one input of a butterfly to the next


def twiddles() -> array:
    """For each of 64 butterflies, the Q14 (cos, sin) by which outputs 1..7 are rotated.

    Only those that can be negative have a bias, since taking it off costs instructions.
    """
    cos_q14 = cosines(1 << 14)
    table = array("h", bytes(_BUTTERFLIES * _TWIDDLE_BYTES))
    for at in range(len(table)):
        index = at % 14
        angle = at // 14 * (index // 2 + 1) - index % 2 * (_POINTS // 4)
        table[at] = min(cos_q14[angle], _TWIDDLE_BIAS - 1) + _TWIDDLE_BIAS * (_SIGNED_TWIDDLES >> index & 1)
    return table


@micropython.viper
def radix8_pass(re: int, im: int, source: ptr32, target: ptr32, factors: ptr16, mask: int) -> int:
    """One constant-geometry pass. With `mask` 63, 56 and then 0, bin (k2 k1 k0) in octal ends at (k0 k1 k2).

    `re` and `im` are scratch, passed in only to claim viper's two registers. The order of operands is chosen for
    viper too: it spills whenever both of an operator's operands are on the stack.
    """
    source = ptr32(source)
    target = ptr32(target)
    table = uint(factors)
    butterfly = 0
    while butterfly < _BUTTERFLIES:
        second = ptr32(uint(source) + _QUARTER_BYTES)  # a pointer a quarter keeps indices under 256 (see viper.py)
        third = ptr32(uint(source) + 2 * _QUARTER_BYTES)
        fourth = ptr32(uint(source) + 3 * _QUARTER_BYTES)
        # Two 4-point transforms. Points 0, 2, 4 and 6 give (a0, b0, a2, b2)...
        re = source[0]
        im = third[0]
        partial = re + im
        even_diff = re - im
        re = second[0]
        im = fourth[0]
        odd_diff = re - im
        re += im
        a0r = re + partial
        a2r = partial - re
        re = source[1]
        im = third[1]
        partial = re + im
        re -= im
        b0i = re - odd_diff
        b2i = re + odd_diff
        re = second[1]
        im = fourth[1]
        a0i = re + im + partial
        a2i = partial - re - im
        re -= im
        b0r = re + even_diff
        b2r = even_diff - re
        # ...and points 1, 3, 5 and 7 give (a1, b1, -a3, b3), of which b1 and b3 rotate by 45 and 135 degrees.
        re = source[_EIGHTH]
        im = third[_EIGHTH]
        partial = re + im
        even_diff = re - im
        re = second[_EIGHTH]
        im = fourth[_EIGHTH]
        odd_diff = re - im
        re += im
        a1r = re + partial
        a3r = re - partial
        re = source[_EIGHTH + 1]
        im = third[_EIGHTH + 1]
        partial = re + im
        re -= im
        b1i = re - odd_diff
        b3i = re + odd_diff
        re = second[_EIGHTH + 1]
        im = fourth[_EIGHTH + 1]
        a1i = re + im + partial
        a3i = re + im - partial
        re -= im
        im = re + even_diff
        b1r = (((im + b1i) >> 11) * _ROOT_HALF_Q14) >> 3
        b1i = (((b1i - im) >> 11) * _ROOT_HALF_Q14) >> 3
        im = even_diff - re
        b3r = (((b3i - im) >> 11) * _ROOT_HALF_Q14) >> 3
        b3i = (((im + b3i) >> 11) * -_ROOT_HALF_Q14) >> 3

        target[0] = (a0r + a1r) >> 3
        target[1] = (a0i + a1i) >> 3
        re = butterfly & mask
        if re:
            factors = ptr16(table + re * _TWIDDLE_BYTES)
            re = (b0r + b1r) >> 11
            im = (b0i + b1i) >> 11
            partial = factors[1] * im
            target[2] = ((factors[0] * re + partial) >> 6) + _BIAS
            re = factors[1] * re
            target[3] = ((factors[0] * im - re) >> 6) + _BIAS
            re = (a2r - a3i) >> 11
            im = (a3r + a2i) >> 11
            partial = factors[3] * im
            target[4] = ((factors[2] * re + partial) >> 6) + _BIAS
            re = factors[3] * re
            target[5] = ((factors[2] * im - re) >> 6) + _BIAS
            re = (b2r + b3r) >> 11
            im = (b2i + b3i) >> 11
            partial = factors[5] * im
            target[6] = (((factors[4] - _TWIDDLE_BIAS) * re + partial) >> 6) + _BIAS
            re = factors[5] * re
            target[7] = (((factors[4] - _TWIDDLE_BIAS) * im - re) >> 6) + _BIAS
            re = (a0r - a1r) >> 11
            im = (a0i - a1i) >> 11
            partial = factors[7] * im
            target[8] = (((factors[6] - _TWIDDLE_BIAS) * re + partial) >> 6) + _BIAS
            re = factors[7] * re
            target[9] = (((factors[6] - _TWIDDLE_BIAS) * im - re) >> 6) + _BIAS
            re = (b0r - b1r) >> 11
            im = (b0i - b1i) >> 11
            partial = (factors[9] - _TWIDDLE_BIAS) * im
            target[10] = (((factors[8] - _TWIDDLE_BIAS) * re + partial) >> 6) + _BIAS
            re = (factors[9] - _TWIDDLE_BIAS) * re
            target[11] = (((factors[8] - _TWIDDLE_BIAS) * im - re) >> 6) + _BIAS
            re = (a2r + a3i) >> 11
            im = (a2i - a3r) >> 11
            partial = (factors[11] - _TWIDDLE_BIAS) * im
            target[12] = (((factors[10] - _TWIDDLE_BIAS) * re + partial) >> 6) + _BIAS
            re = (factors[11] - _TWIDDLE_BIAS) * re
            target[13] = (((factors[10] - _TWIDDLE_BIAS) * im - re) >> 6) + _BIAS
            re = (b2r - b3r) >> 11
            im = (b2i - b3i) >> 11
            partial = (factors[13] - _TWIDDLE_BIAS) * im
            target[14] = (((factors[12] - _TWIDDLE_BIAS) * re + partial) >> 6) + _BIAS
            re = (factors[13] - _TWIDDLE_BIAS) * re
            target[15] = (((factors[12] - _TWIDDLE_BIAS) * im - re) >> 6) + _BIAS
        else:
            target[8] = ((a0r - a1r) >> 3) + _BIAS
            target[9] = ((a0i - a1i) >> 3) + _BIAS
            re = b0r + (_BIAS << 3)
            im = b1r
            target[2] = (re + im) >> 3
            target[10] = (re - im) >> 3
            re = b0i + (_BIAS << 3)
            im = b1i
            target[3] = (re + im) >> 3
            target[11] = (re - im) >> 3
            re = a2r + (_BIAS << 3)
            im = a3i
            target[12] = (re + im) >> 3
            target[4] = (re - im) >> 3
            re = a2i + (_BIAS << 3)
            im = a3r
            target[5] = (re + im) >> 3
            target[13] = (re - im) >> 3
            re = b2r + (_BIAS << 3)
            im = b3r
            target[6] = (re + im) >> 3
            target[14] = (re - im) >> 3
            re = b2i + (_BIAS << 3)
            im = b3i
            target[7] = (re + im) >> 3
            target[15] = (re - im) >> 3
        source = ptr32(uint(source) + _POINT_BYTES)
        target = ptr32(uint(target) + 8 * _POINT_BYTES)
        butterfly += 1
    return 0


@micropython.viper
def add_power(point: ptr32, part: int, sums: ptr32, edges: ptr16, bands: int) -> int:
    """Add the power in both halves of the spectrum at `point` to `sums` (see bands.py). `part` is scratch."""
    point = ptr32(point)
    sums = ptr32(sums)
    first = uint(point)
    end = first + _POINTS * _POINT_BYTES
    mirror = first + end - _POINT_BYTES  # bin N - k lies as far from the end as bin k - 1 does from the start
    edge = 0
    while edge <= bands:
        part = edges[edge] - 1
        last = first + ((((part & 7) << 9) | ((part & 56) << 3)) | ((part >> 6) << 3))  # the bin before the edge
        if edge:
            coarse = sums[0]
            fine = sums[1]
            while uint(point) != last:
                point = ptr32(mirror - uint(point))
                part = (point[0] - _BIAS) >> 5
                fine = part * part + fine
                part >>= 6
                coarse = part * part + coarse
                part = (point[1] - _BIAS) >> 5
                fine = part * part + fine
                part >>= 6
                coarse = part * part + coarse
                point = ptr32(mirror - uint(point) + 512)  # count up, with the octal digits reversed
                if uint(point) >= end:
                    point = ptr32(uint(point) - (4096 - 64))
                    if uint(point) >= first + 512:
                        point = ptr32(uint(point) - (512 - 8))
                part = (point[0] - _BIAS) >> 5
                fine = part * part + fine
                part >>= 6
                coarse = part * part + coarse
                part = (point[1] - _BIAS) >> 5
                fine = part * part + fine
                part >>= 6
                coarse = part * part + coarse
            sums[0] = coarse
            sums[1] = fine & 0x3FFFFFFF
            sums = ptr32(uint(sums) + 8)
        point = ptr32(last)
        edge += 1
    return 0


def analyse_slice(words: array, levels_q4: array, samples: int, offset_q8: int, tables: tuple) -> int:
    """Fill `levels_q4` and return the peak. `motewise.spectrum` takes the same steps, for several slices at once."""
    span, hann_q15, factors, edges, sums, ping, pong = tables
    bands = len(edges) - 1
    peak = sample_range(words, 0, samples, span)
    start = gain_bits = 0
    while start < samples:
        gain_bits = window_pair(words, ping, hann_q15, start, span)
        radix8_pass(0, 0, ping, pong, factors, 63)
        radix8_pass(0, 0, pong, ping, factors, 56)
        radix8_pass(0, 0, ping, pong, factors, 0)
        add_power(pong, 0, sums, edges, bands)
        start += 2 * _POINTS
    take_levels(sums, levels_q4, bands, offset_q8 - (gain_bits << 9))
    return peak


class IntegerEngine(Engine):
    engine = "integer"

    def __init__(self, frames: int, band_edges: "list[int]", scratch: "array | None" = None) -> None:
        super().__init__(frames, band_edges)
        pong = scratch or self.points[:]  # may be the slice itself, whose first two frames are windowed by then
        self.tables = (self.span, self.hann_q15, twiddles(), self.edges, self.sums, self.points, pong)

    def analyse(self, words: array, levels_q4: array) -> None:
        self.check_sizes(words, levels_q4)
        self.peak = analyse_slice(words, levels_q4, self.samples, self.offset_q8, self.tables)
