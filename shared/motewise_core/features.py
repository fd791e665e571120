"""The front end: one slice of raw I2S words to band levels, with nothing carried between slices.

A level is the band's mean power over the slice's Hann-windowed frames, as 16 * (dBFS + 140) in 0..2400.
A full-scale sine is 0 dBFS. Only the chosen engine is imported, to spare the heap.
"""

from motewise_core.viper import const, micropython, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FRAME = const(512)
FULL_SCALE_Q4 = const(2240)
LOUDEST_Q4 = const(2400)


@micropython.viper
def sample_range(words: ptr32, span: ptr32, samples: int) -> int:
    """Put the least and greatest sample, as 24-bit offset binary, in `span`.

    Return half their distance on a 16-bit scale, rounded up so that only a constant input gives 0.
    """
    words = ptr32(words)
    left = samples >> 1
    low = 0xFFFFFF
    high = 0
    while left:
        samples = int(uint(words[0]) >> 8) ^ 0x800000  # the third argument has a register
        if samples < low:
            low = samples
        if samples > high:
            high = samples
        samples = int(uint(words[1]) >> 8) ^ 0x800000
        if samples < low:
            low = samples
        if samples > high:
            high = samples
        words = ptr32(uint(words) + 8)
        left -= 1
    span[0] = low
    span[1] = high
    return (high - low + 511) >> 9


def check_signal(signal: "dict[str, Any]") -> None:
    """Raise ValueError unless the kernels, which check no bounds, can take these settings."""
    if signal["frame"] != FRAME or signal["slice_frames"] not in (2, 4, 6, 8):
        raise ValueError("a slice must be 2, 4, 6 or 8 frames of 512 samples")
    edges = list(signal["band_edges"])
    if len(edges) < 2 or edges != sorted(set(edges)) or edges[0] < 2 or edges[-1] > FRAME // 2:
        raise ValueError("band edges must be rising bin numbers from 2 to 256")


def front_end(signal: "dict[str, Any]") -> "Any":
    """An object with `analyse(words, levels_q4)`, and `peak` and `engine`."""
    check_signal(signal)
    from motewise_core.bands import IntegerFrontEnd

    return IntegerFrontEnd(signal["slice_frames"], signal["band_edges"])
