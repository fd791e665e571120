"""What both engines do before and after their FFT.

Two real frames are packed into one complex FFT. Their summed power needs no unpacking, because
|Z[k]|^2 + |Z[N-k]|^2 = 2 (|A[k]|^2 + |B[k]|^2). The slice is scaled as one block, by its range.

Band powers span more than 32 bits, so `sums` holds two a band: a coarse sum of (Z >> 11)^2, which Parseval keeps
under 2^30, and a fine sum of (Z >> 5)^2, modulo 2^30. Where the coarse one is too small to be precise, the fine one
has not wrapped.
"""

from array import array
from math import log

from motewise_core.viper import const, micropython, ptr16, ptr32, uint

POINTS = const(512)
_BIAS = const(1 << 26)  # as in fft.py: viper folds only the constants of its own module
_PRECISE_SUM = const(1 << 17)  # a coarse sum under this is too coarse
_COARSE_BITS = const(2 * 11)  # dropped from the power in each kind of sum
_FINE_BITS = const(2 * 5)
_MANTISSA_BITS = const(29)
_LEVEL_PER_LOG2_Q16 = const(12330)  # 160 log10(2) / 256
# log2(1 + f) = f + f (1 - f) (0.4229 - 0.1592 f), to within 0.003 dB
_LOG2_A_Q12 = const(1732)
_LOG2_B_Q12 = const(652)
_SIGN_24 = const(1 << 23)  # flipping it turns a 24-bit sample into offset binary
MAX_LEVEL_Q4 = const(2400)
_STEP_COS_Q48 = 281453782162583  # cos(2 pi / 512)


@micropython.viper
def sample_range(words: ptr32, low_word: int, samples: int, span: ptr32) -> int:
    """Put the minimum and maximum sample, as 24-bit offset binary, in `span`. `low_word` is scratch.

    Return half their distance on a 16-bit scale, rounded up so that only a constant input gives 0.
    """
    words = ptr32(words)
    low = high = int(uint(words[0]) >> 8) ^ _SIGN_24
    low_word = (low ^ _SIGN_24) << 8
    width = uint(0)
    end = uint(words) + (samples << 2)
    while uint(words) != end:
        # Nearly every four lie within the range so far, which one unsigned comparison each can tell.
        # The unix port's wide words only make it take the slow path more often.
        if (
            uint(words[0] - low_word) > width
            or uint(words[1] - low_word) > width
            or uint(words[2] - low_word) > width
            or uint(words[3] - low_word) > width
        ):
            at = 4
            while at:
                at -= 1
                sample = int(uint(words[at]) >> 8) ^ _SIGN_24
                if sample < low:
                    low = sample
                if sample > high:
                    high = sample
            low_word = (low ^ _SIGN_24) << 8
            width = uint(((high - low) << 8) | 255)
        words = ptr32(uint(words) + 16)
    span[0] = low
    span[1] = high
    return (high - low + 511) >> 9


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
    end = uint(words) + 4 * POINTS
    while uint(words) != end:
        hann = hann_q15[0]
        points[0] = ((((int(uint(words[0]) >> drop) ^ sign) - middle) * hann) >> shift) + _BIAS
        points[1] = ((((int(uint(words[POINTS]) >> drop) ^ sign) - middle) * hann) >> shift) + _BIAS
        hann = hann_q15[1]
        points[2] = ((((int(uint(words[1]) >> drop) ^ sign) - middle) * hann) >> shift) + _BIAS
        points[3] = ((((int(uint(words[POINTS + 1]) >> drop) ^ sign) - middle) * hann) >> shift) + _BIAS
        words = ptr32(uint(words) + 8)
        points = ptr32(uint(points) + 16)
        hann_q15 = ptr16(uint(hann_q15) + 4)
    return 25 - bits


@micropython.viper
def take_levels(sums: ptr32, levels_q4: ptr16, bands: int, offset_q8: int) -> int:
    """Turn `sums` into levels and clear them. `offset_q8` is added to each log2 of power.

    Callers take 2 * 256 off it for each bit that `window_pair` gained.
    """
    band = 0
    while band < bands:
        total = sums[band << 1]
        exponent = _MANTISSA_BITS + _COARSE_BITS
        if total < _PRECISE_SUM:
            total = sums[(band << 1) + 1]
            exponent = _MANTISSA_BITS + _FINE_BITS
        level_q4 = 0
        if total:
            while total < (1 << (_MANTISSA_BITS - 4)):
                total <<= 4
                exponent -= 4
            while total < (1 << _MANTISSA_BITS):
                total <<= 1
                exponent -= 1
            f_q12 = (total >> (_MANTISSA_BITS - 12)) - 4096
            log_q12 = f_q12 + ((((f_q12 * (4096 - f_q12)) >> 12) * (_LOG2_A_Q12 - ((f_q12 * _LOG2_B_Q12) >> 12))) >> 12)
            log_q8 = (exponent << 8) + ((log_q12 + 8) >> 4) + offset_q8
            level_q4 = (log_q8 * _LEVEL_PER_LOG2_Q16 + 32768) >> 16
        if level_q4 < 0:
            level_q4 = 0
        if level_q4 > MAX_LEVEL_Q4:
            level_q4 = MAX_LEVEL_Q4
        levels_q4[band] = level_q4
        sums[band << 1] = 0
        sums[(band << 1) + 1] = 0
        band += 1
    return 0


def cosines(scale: int) -> array:
    """`scale * cos(2 pi n / 512)` for a whole turn, by integers alone: a board's floats would round differently."""
    table = array("h", bytes(2 * POINTS))
    before_q48, now_q48 = _STEP_COS_Q48, 1 << 48
    for n in range(POINTS):
        table[n] = (now_q48 * scale + (1 << 47)) >> 48
        before_q48, now_q48 = now_q48, ((now_q48 * _STEP_COS_Q48) >> 47) - before_q48
    return table


class Engine:
    """A front end's buffers. `analyse(words, levels_q4)` also sets `peak`."""

    def __init__(self, frames: int, band_edges: "list[int]") -> None:
        self.peak = 0
        self.samples = frames * POINTS
        self.bands = self.columns = len(band_edges) - 1
        # Under a Hann window, a full-scale sine sums to 2^46 * 3/16 a frame. It is to read 140 dB.
        self.offset_q8 = round(256 * log(1e14 / (frames * 3 / 16)) / log(2)) - (46 << 8)
        self.edges = array("h", band_edges)
        self.span = array("i", (0, 0))
        self.sums = array("i", bytes(8 * self.bands))
        self.points = array("i", range(2 * POINTS))  # unlike bytes, a range needs no second block of heap
        self.hann_q15 = cosines(-16383)
        for n in range(POINTS):
            self.hann_q15[n] += 16383

    def check_sizes(self, words: array, levels_q4: array) -> None:
        if len(words) < self.samples or len(levels_q4) < self.columns:
            raise ValueError("short buffer")  # kernels check no bounds
