"""The ulab engine: ulab's floating-point FFT between the integer window and the integer band sums.

ulab's arithmetic operators and reductions allocate, so only its calls with an `out` buffer are used.
"""

from array import array

from motewise_core.features.bands import POINTS, Engine, sample_range, take_levels, window_pair
from motewise_core.viper import micropython, ptr16, ptr32


@micropython.viper
def add_magnitudes(floats: ptr32, step: int, sums: ptr32, edges: ptr16, bands: int, wide: int) -> int:
    """Add the power of 512 magnitudes, each divided by 512, to `sums` (see bands.py). `step` is scratch.

    They are floats, or doubles if `wide` is 1, and are read as bits: viper has no floating point.
    """
    # IEEE 754: a float has 23 bits of fraction and an exponent bias of 127; a double's high word has 20, and 1023.
    fraction_bits = 23 - 3 * wide  # within the word that holds the exponent
    top = 127 + (1023 - 127) * wide + 20 + 9 + 5  # the exponent at which 21 bits of mantissa are magnitude / 512 >> 5
    spare_bits = fraction_bits - 20
    band = 0
    while band < bands:
        coarse = sums[band << 1]
        fine = sums[(band << 1) + 1]
        step = edges[band] << 1
        end = edges[band + 1] << 1
        while step < end:
            word = floats[((512 - (step >> 1) if step & 1 else step >> 1) << wide) + wide]
            shift = top - (word >> fraction_bits)
            if shift < 21:
                word = (((word >> spare_bits) & 0xFFFFF) | 0x100000) >> shift
                fine += word * word
                word = (word + 32) >> 6
                coarse += word * word
            step += 1
        sums[band << 1] = coarse
        sums[(band << 1) + 1] = fine & 0x3FFFFFFF
        band += 1
    return 0


class UlabEngine(Engine):
    """Raises ValueError if this build of ulab gets a known tone wrong."""

    engine = "ulab"

    def __init__(self, frames: int, band_edges: "list[int]") -> None:
        from ulab import numpy, utils

        super().__init__(frames, band_edges)
        self._utils = utils
        self._floats = numpy.zeros(2 * POINTS)
        self._pairs = numpy.frombuffer(self._floats, dtype=numpy.complex)
        self.wide = self._floats.itemsize >> 3
        self.spectrum = array("i", range(2 * POINTS << self.wide))  # complex floats, after `transform`
        self._scratch = numpy.frombuffer(self.spectrum, dtype=numpy.float)
        self._magnitudes = numpy.frombuffer(self.points, dtype=numpy.float, count=POINTS)
        self._check_tone()

    def transform(self) -> None:
        """Replace the windowed pair in `points` by the float magnitudes of its spectrum."""
        self._utils.from_int32_buffer(self.points, out=self._floats)
        self._utils.spectrogram(self._pairs, scratchpad=self._scratch, out=self._magnitudes)

    def analyse(self, words: array, levels_q4: array) -> None:
        self.check_sizes(words, levels_q4)
        self.peak = sample_range(words, 0, self.samples, self.span)
        start = gain_bits = 0
        while start < self.samples:
            gain_bits = window_pair(words, self.points, self.hann_q15, start, self.span)
            self.transform()
            add_magnitudes(self.points, 0, self.sums, self.edges, self.bands, self.wide)
            start += 2 * POINTS
        take_levels(self.sums, levels_q4, self.bands, self.offset_q8 - (gain_bits << 9))

    def _check_tone(self) -> None:
        # The window is a cosine: play it at bin 37 in one frame and bin 101 in the other.
        for n in range(POINTS):
            self.points[2 * n] = self.hann_q15[37 * n % POINTS]
            self.points[2 * n + 1] = self.hann_q15[101 * n % POINTS]
        self.transform()
        for k in range(1, POINTS):
            expected = 1 if min(k, POINTS - k) in (37, 101) else 0
            if not abs(self._magnitudes[k] / (16383 * 256) - expected) < 0.001:
                raise ValueError("ulab's spectrum is wrong")
