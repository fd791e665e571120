"""A pair's front end on ulab. Its complex spectrum is put in the integer FFT's form, and the same kernels go on.

`spectrogram` is ulab's only FFT that does not allocate. It leaves the complex spectrum in its scratch buffer.
"""

from array import array

from motewise_core.features.bands import POINTS, take_levels
from motewise_core.features.fft import add_power
from motewise_core.features.ulab_fft import UlabEngine
from motewise_core.pair.spectra import (
    GROUPS,
    PAIR_COLUMNS,
    add_cross,
    channel_range,
    hears_late_click,
    take_coherence,
    window_channels,
)
from motewise_core.viper import const, micropython, ptr32, uint

_BIAS = const(1 << 26)  # as in fft.py
_PARTS = const(2 * 512)
_TONE = const(_BIAS - 16383 // 2)  # the part that the known tone gives


@micropython.viper
def from_floats(floats: ptr32, at: int, points: ptr32, wide: int) -> int:
    """Store all but bin 0, which holds the bias, as the integer FFT would. `at` is scratch; see `add_magnitudes`."""
    fraction_bits = 23 - 3 * wide
    top = 127 + (1023 - 127) * wide + 9 + 26  # the exponent at which 27 bits of mantissa are the part / 512
    at = 2
    while at < _PARTS:
        word = floats[(at << wide) + wide]
        shift = top - ((word >> fraction_bits) & (2047 if wide else 255))
        part = 0
        if shift < 27:
            part = (((word & ((1 << fraction_bits) - 1)) << (26 - fraction_bits)) | (1 << 26)) >> shift
        if int(uint(word) >> 31):
            part = 0 - part
        points[((at & 14) << 6) | (at & 113) | ((at >> 6) & 14)] = part + _BIAS  # the bin's octal digits reversed
        at += 1
    return 0


class UlabPairEngine(UlabEngine):
    """Raises ValueError if this build of ulab leaves no spectrum in its scratch buffer."""

    check = hears_late_click

    def __init__(self, frames: int, band_edges: "list[int]") -> None:
        super().__init__(2 * frames, band_edges)
        self.columns += PAIR_COLUMNS
        self._cross = array("i", bytes(16 * GROUPS))
        # The known tone was the last input. Bins 37 and 101 are 45 and 145 in octal.
        from_floats(self.spectrum, 0, self.points, self.wide)
        if abs(self.points[2 * 0o540] - _TONE) > 8 or abs(self.points[2 * 0o541 + 1] - _TONE) > 8:
            raise ValueError("ulab's complex spectrum is wrong")

    def analyse(self, words: array, levels_q4: array) -> None:
        self.check_sizes(words, levels_q4)
        samples, points = self.samples >> 1, self.points
        first = channel_range(words, 0, 0, samples, self.span)
        second = channel_range(words, 0, 1, samples, self.span)
        distance = max(first, second)
        start = gain_bits = 0
        while start < samples:
            gain_bits = window_channels(words, points, self.hann_q15, start, self.span, distance)
            self.transform()
            from_floats(self.spectrum, 0, points, self.wide)
            add_power(points, 0, self.sums, self.edges, self.bands)
            add_cross(0, 0, points, self._cross)
            start += POINTS
        take_levels(self.sums, levels_q4, self.bands, self.offset_q8 - (gain_bits << 9))
        take_coherence(self._cross, levels_q4, self.bands, first, second)
        self.peak = (distance + 511) >> 9
