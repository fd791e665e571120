"""The integer engine: one slice of I2S words to band levels, bit-identical on every target.

Two real frames ride in one complex FFT. Their summed power needs no unpacking, because
|Z[k]|^2 + |Z[N-k]|^2 = 2 (|A[k]|^2 + |B[k]|^2). The slice is scaled as one block, by its range, and each band
sums its power under an exponent of its own.
"""

from array import array
from math import log

from motewise_core.features import FULL_SCALE_Q4, LOUDEST_Q4, sample_range
from motewise_core.fft import POINTS, cosines, radix8_pass, twiddles
from motewise_core.viper import const, micropython, ptr16, ptr32, uint

# Viper folds only the constants of its own module.
_BIAS = const(1 << 26)
_FINEST_SHIFT = const(3)


@micropython.viper
def window_pair(words: ptr32, points: ptr32, hann_q15: ptr16, start: int, span: ptr32) -> int:
    """Centre, scale to ±2^25 and window the two frames from `start`. Return how many bits the samples gained."""
    middle = (span[0] + span[1] + 1) >> 1
    bits = 10
    while (middle - span[0]) >> bits:
        bits += 1
    # Samples keep 16 bits for the multiplication, and never the low byte, which may be junk.
    drop = 8
    shift = bits - 10
    if bits > 15:
        drop = bits - 7
        shift = 5
    middle >>= drop - 8
    sign = 1 << (31 - drop)
    words = ptr32(uint(words) + (start << 2))
    points = ptr32(points)
    hann_q15 = ptr16(hann_q15)
    left = 256
    while left:
        points[0] = ((((int(uint(words[0]) >> drop) ^ sign) - middle) * hann_q15[0]) >> shift) + _BIAS
        points[1] = ((((int(uint(words[512]) >> drop) ^ sign) - middle) * hann_q15[0]) >> shift) + _BIAS
        points[2] = ((((int(uint(words[1]) >> drop) ^ sign) - middle) * hann_q15[1]) >> shift) + _BIAS
        points[3] = ((((int(uint(words[513]) >> drop) ^ sign) - middle) * hann_q15[1]) >> shift) + _BIAS
        words = ptr32(uint(words) + 8)
        points = ptr32(uint(points) + 16)
        hann_q15 = ptr16(uint(hann_q15) + 4)
        left -= 1
    return 25 - bits


@micropython.viper
def add_power(points: ptr32, sums: ptr32, edges: ptr16, bands: int) -> int:
    """Add a spectrum's power to `sums`, a (sum, shift) per band that stands for sum * 4^(shift + _FINEST_SHIFT)."""
    points = ptr32(points)
    k = int(edges[0])
    place = (((k - 1) & 7) << 7) | (((k - 1) & 56) << 1) | (((k - 1) >> 6) << 1)
    band = 0
    while band < bands:
        total = sums[band << 1]
        shift = sums[(band << 1) + 1] + _FINEST_SHIFT
        end = edges[band + 1]
        while k < end:
            mirror = ptr32(uint(points) + ((1022 - place) << 2))  # bin N - k is the complement of bin k - 1
            place = ((k & 7) << 7) | ((k & 56) << 1) | ((k >> 6) << 1)
            point = ptr32(uint(points) + (place << 2))
            a = (point[0] - _BIAS) >> shift
            b = (point[1] - _BIAS) >> shift
            c = (mirror[0] - _BIAS) >> shift
            d = (mirror[1] - _BIAS) >> shift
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
        sums[(band << 1) + 1] = shift - _FINEST_SHIFT
        band += 1
    return 0


@micropython.viper
def take_levels(sums: ptr32, levels_q4: ptr16, bands: int, offset_q8: int, loudest_q4: int) -> int:
    """Turn `sums` into levels and clear them. `offset_q8` is added to each log2 of power."""
    band = 0
    while band < bands:
        total = sums[band << 1]
        level_q4 = 0
        if total:
            exponent = 28 + ((sums[(band << 1) + 1] + _FINEST_SHIFT) << 1) + 1
            while total < 1 << 25:
                total <<= 4
                exponent -= 4
            while total < 1 << 29:
                total <<= 1
                exponent -= 1
            # log2(1 + f) = f + f (1 - f) (0.4229 - 0.1592 f), to within 0.003 dB
            f_q12 = (total >> 17) - 4096
            log_q12 = f_q12 + ((((f_q12 * (4096 - f_q12)) >> 12) * (1732 - ((f_q12 * 652) >> 12))) >> 12)
            log_q8 = (exponent << 8) + ((log_q12 + 8) >> 4) + offset_q8
            level_q4 = (log_q8 * 12330 + 32768) >> 16  # 160 log10(2) / 256, in Q16
        if level_q4 < 0:
            level_q4 = 0
        if level_q4 > loudest_q4:
            level_q4 = loudest_q4
        levels_q4[band] = level_q4
        sums[band << 1] = 0
        sums[(band << 1) + 1] = 0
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
    take_levels(sums, levels_q4, bands, offset_q8 - (gain_bits << 9), LOUDEST_Q4)
    return peak


class IntegerFrontEnd:
    engine = "integer"

    def __init__(self, frames: int, band_edges: "list[int]") -> None:
        self.peak = 0
        self.samples = frames * POINTS
        # Under a Hann window, a full-scale sine sums to 2^46 * 3/16 a frame.
        self.offset_q8 = round(256 * (FULL_SCALE_Q4 * log(10) / 160 - log(frames * 3 / 16)) / log(2)) - (46 << 8)
        hann_q15 = cosines(-16383)
        for n in range(POINTS):
            hann_q15[n] += 16383
        self.tables = (
            array("i", (0, 0)),
            hann_q15,
            twiddles(),
            array("h", band_edges),
            array("i", bytes(8 * (len(band_edges) - 1))),
            array("i", bytes(8 * POINTS)),
            array("i", bytes(8 * POINTS)),
        )

    def analyse(self, words: array, levels_q4: array) -> None:
        if len(words) < self.samples or len(levels_q4) < len(self.tables[3]) - 1:
            raise ValueError("buffer too short for a slice")  # kernels check no bounds
        self.peak = analyse_slice(words, levels_q4, self.samples, self.offset_q8, self.tables)
