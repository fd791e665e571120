"""A pair's front end: one slice of interleaved I2S words to a row, with nothing carried between slices.

A row has the band levels of the two channels' mean power, and then PAIR_COLUMNS more values:

- For each group of bins, the real and the imaginary part of the coherence: the cross-spectrum over the mean power.
- The balance: (second channel's range - first's) / their sum.

Each is stored as UNIT * (1 + value). If both channels are constant, the whole row is 0.

The channels are the real and the imaginary part of one FFT. With Z[k] = a + jb and Z[N-k] = c + jd, the mean power is
a^2 + b^2 + c^2 + d^2 and the cross-spectrum is 2 (ad + bc) + j (a^2 + b^2 - c^2 - d^2), on one scale.
"""

from array import array
from math import log

from motewise_core.features.bands import Engine, take_levels
from motewise_core.features.fft import add_power, radix8_pass, twiddles
from motewise_core.viper import const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.features import FrontEnd

FIRST_BIN = const(10)  # 310 Hz to 5.3 kHz: above most wind, and within what tyres give
GROUP_BINS = const(5)
GROUPS = const(32)
PAIR_COLUMNS = const(2 * GROUPS + 1)
UNIT = const(1200)  # a row's values have the range of a level
MAX_IMBALANCE = const(UNIT * 7 // 9)  # 18 dB; beyond it a microphone is taken as dead
MAX_FRAMES = const(4)  # keeps the sums within 30 bits

_POINTS = const(512)  # as in fft.py: viper folds only the constants of its own module
_BIAS = const(1 << 26)
_SIGN_24 = const(1 << 23)
_MIN_WORD = -1 << 31
_LATE = const(2)  # samples
_CLICK_Q4 = const(1634)  # in one bin

# `cross` has four words for each group. At 0: the sum of a^2 + b^2.
_LOWER = const(1)  # of c^2 + d^2
_MIXED = const(2)  # of (a + d)^2 + (b + c)^2
_SHIFT = const(3)  # the bits dropped from each part, beyond _MIN_SHIFT
_GROUP_BYTES = const(16)
_MIN_SHIFT = const(4)
_PART_BITS = const(11)  # and a sign


@micropython.viper
def channel_range(words: ptr32, low_word: int, channel: int, samples: int, spans: ptr32) -> int:
    """As `sample_range`, for one channel of two. Returns the whole distance, on a 24-bit scale."""
    words = ptr32(uint(words) + (channel << 2))
    low = high = int(uint(words[0]) >> 8) ^ _SIGN_24
    low_word = (low ^ _SIGN_24) << 8
    width = uint(0)
    while samples:
        if (
            uint(words[0] - low_word) > width
            or uint(words[2] - low_word) > width
            or uint(words[4] - low_word) > width
            or uint(words[6] - low_word) > width
        ):
            at = 8
            while at:
                at -= 2
                sample = int(uint(words[at]) >> 8) ^ _SIGN_24
                if sample < low:
                    low = sample
                if sample > high:
                    high = sample
            low_word = (low ^ _SIGN_24) << 8
            width = uint(((high - low) << 8) | 255)
        words = ptr32(uint(words) + 32)
        samples -= 4
    spans[channel] = (low + high + 1) >> 1
    return high - low


@micropython.viper
def window_channels(words: ptr32, points: ptr32, hann_q15: ptr16, start: int, middles: ptr32, distance: int) -> int:
    """As `window_pair`, for the frame from sample `start`. Each channel has its own middle, and both one scale."""
    bits = 10
    while ((distance + 1) >> 1) >> bits:
        bits += 1
    drop = 8
    shift = bits - 10
    if bits > 15:
        drop = bits - 7
        shift = 5
    first = middles[0] >> (drop - 8)
    second = middles[1] >> (drop - 8)
    sign = 1 << (31 - drop)
    words = ptr32(uint(words) + (start << 3))
    points = ptr32(points)
    hann_q15 = ptr16(hann_q15)
    left = _POINTS // 4
    while left:
        hann = hann_q15[0]
        points[0] = ((((int(uint(words[0]) >> drop) ^ sign) - first) * hann) >> shift) + _BIAS
        points[1] = ((((int(uint(words[1]) >> drop) ^ sign) - second) * hann) >> shift) + _BIAS
        hann = hann_q15[1]
        points[2] = ((((int(uint(words[2]) >> drop) ^ sign) - first) * hann) >> shift) + _BIAS
        points[3] = ((((int(uint(words[3]) >> drop) ^ sign) - second) * hann) >> shift) + _BIAS
        hann = hann_q15[2]
        points[4] = ((((int(uint(words[4]) >> drop) ^ sign) - first) * hann) >> shift) + _BIAS
        points[5] = ((((int(uint(words[5]) >> drop) ^ sign) - second) * hann) >> shift) + _BIAS
        hann = hann_q15[3]
        points[6] = ((((int(uint(words[6]) >> drop) ^ sign) - first) * hann) >> shift) + _BIAS
        points[7] = ((((int(uint(words[7]) >> drop) ^ sign) - second) * hann) >> shift) + _BIAS
        words = ptr32(uint(words) + 32)
        points = ptr32(uint(points) + 32)
        hann_q15 = ptr16(uint(hann_q15) + 8)
        left -= 1
    return 25 - bits


@micropython.viper
def add_cross(shift: int, position: int, points: ptr32, cross: ptr32) -> int:
    """Add a spectrum, in the integer FFT's order, to `cross`. The first two arguments are scratch.

    Each group has its own scale, which coarsens as louder bins come.
    """
    cross = ptr32(cross)
    first = uint(points)
    position = (((FIRST_BIN - 1) & 7) << 9) | (((FIRST_BIN - 1) & 56) << 3)  # of the bin before, in bytes
    groups = GROUPS
    while groups:
        upper = cross[0]
        lower = cross[_LOWER]
        mixed = cross[_MIXED]
        shift = cross[_SHIFT] + _MIN_SHIFT
        left = GROUP_BINS
        while left:
            point = ptr32(first + (_POINTS - 1) * 8 - position)  # as in `add_power`
            c = (point[0] - _BIAS) >> shift
            d = (point[1] - _BIAS) >> shift
            position += 512
            if position >> 12:
                position -= 4096 - 64
                if position >> 9:
                    position -= 512 - 8
            point = ptr32(first + position)
            a = (point[0] - _BIAS) >> shift
            b = (point[1] - _BIAS) >> shift
            power = 1 << _PART_BITS
            while ((a + power) | (b + power) | (c + power) | (d + power)) >> (_PART_BITS + 1):
                a >>= 2
                b >>= 2
                c >>= 2
                d >>= 2
                upper >>= 4
                lower >>= 4
                mixed >>= 4
                shift += 2
            upper = b * b + (a * a + upper)
            lower = d * d + (c * c + lower)
            a += d
            b += c
            mixed = b * b + (a * a + mixed)
            left -= 1
        cross[0] = upper
        cross[_LOWER] = lower
        cross[_MIXED] = mixed
        cross[_SHIFT] = shift - _MIN_SHIFT
        cross = ptr32(uint(cross) + _GROUP_BYTES)
        groups -= 1
    return 0


@micropython.viper
def take_coherence(cross: ptr32, row: ptr16, at: int, first: int, second: int) -> int:
    """Fill `row` from `at` and clear `cross`. `first` and `second` are the channels' ranges."""
    cross = ptr32(cross)
    unit = UNIT if first + second else 0
    end = at + 2 * GROUPS
    while at < end:
        upper = cross[0]
        mixed = cross[_MIXED]
        power = upper + cross[_LOWER]
        while power >> 18:
            upper >>= 2
            mixed >>= 2
            power >>= 2
        row[at] = row[at + 1] = unit
        if power >> 6:  # under this it is rounding
            row[at] = (mixed * UNIT + (power >> 1)) // (power + 1)
            row[at + 1] = (upper * (2 * UNIT) + (power >> 1)) // (power + 1)
        cross[0] = cross[_LOWER] = cross[_MIXED] = cross[_SHIFT] = 0
        cross = ptr32(uint(cross) + _GROUP_BYTES)
        at += 2
    power = first + second
    while power >> 18:
        second >>= 2
        power >>= 2
    row[at] = second * (2 * UNIT) // power if power else 0
    return 0


def analyse_pair(words: array, row: array, samples: int, offset_q8: int, tables: tuple) -> int:
    """Fill `row` and return the peak. The host compiles this too, to run whole recordings."""
    middles, hann_q15, factors, edges, sums, cross, ping, pong = tables
    bands = len(edges) - 1
    first = channel_range(words, 0, 0, samples, middles)
    second = channel_range(words, 0, 1, samples, middles)
    distance = max(first, second)
    start = gain_bits = 0
    while start < samples:
        gain_bits = window_channels(words, ping, hann_q15, start, middles, distance)
        radix8_pass(0, 0, ping, pong, factors, 63)
        radix8_pass(0, 0, pong, ping, factors, 56)
        radix8_pass(0, 0, ping, pong, factors, 0)
        add_power(pong, 0, sums, edges, bands)
        add_cross(0, 0, pong, cross)
        start += _POINTS
    take_levels(sums, row, bands, offset_q8 - (gain_bits << 9))
    take_coherence(cross, row, bands, first, second)
    return (distance + 511) >> 9


def hears_late_click(engine: "FrontEnd", words: array, row: array) -> bool:
    """The self-test. A click from rail to rail, which the second channel hears later, has the same power in every bin,
    and a phase that grows evenly. Overwrites both buffers.
    """
    for n in range(engine.samples):
        words[n] = _MIN_WORD
    for n in range(_POINTS - 2, engine.samples, 2 * _POINTS):
        words[n] = words[n + 2 * _LATE + 1] = ~_MIN_WORD
    engine.analyse(words, row)
    for at in range(2 * GROUPS):
        angle = _LATE * (FIRST_BIN + GROUP_BINS * (at >> 1) + GROUP_BINS // 2) - (at & 1) * _POINTS // 4
        if abs(row[engine.bands + at] - 2 * UNIT + UNIT * engine.hann_q15[angle % _POINTS] // 16383) > 8:
            return False
    for band in range(engine.bands):
        if abs(row[band] - _CLICK_Q4 - 160 * log(engine.edges[band + 1] - engine.edges[band]) / log(10)) > 8:
            return False
    return engine.peak == 32768 and abs(row[engine.columns - 1] - UNIT) <= 1


class PairEngine(Engine):
    """The integer engine. `samples` counts both channels' words, and `peak` is the louder channel's."""

    engine = "integer"
    check = hears_late_click

    def __init__(self, frames: int, band_edges: "list[int]", scratch: "array | None" = None) -> None:
        super().__init__(2 * frames, band_edges)
        self.columns += PAIR_COLUMNS
        cross = array("i", bytes(GROUPS * _GROUP_BYTES))
        pong = scratch or self.points[:]
        self.tables = (self.span, self.hann_q15, twiddles(), self.edges, self.sums, cross, self.points, pong)

    def analyse(self, words: array, levels_q4: array) -> None:
        self.check_sizes(words, levels_q4)
        self.peak = analyse_pair(words, levels_q4, self.samples >> 1, self.offset_q8, self.tables)
