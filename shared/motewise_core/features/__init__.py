"""The front end: one slice of raw I2S words to band levels, with nothing carried between slices.

A level is the band's mean power over the slice's Hann-windowed frames, as 16 * (dBFS + 140) in 0..2400.
A full-scale sine is 0 dBFS. Only the chosen engine is imported, to spare the heap.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Protocol

    from motewise_core.features.timing import Signal

    class FrontEnd(Protocol):
        engine: str  # "ulab" or "integer"
        samples: int  # in a slice
        bands: int
        columns: int  # that `analyse` fills: the bands, and any more
        peak: int  # half the range of the last slice's samples, in 0..32768
        edges: array
        hann_q15: array

        def analyse(self, words: array, levels_q4: array) -> None: ...


FRAME = 512


def check_signal(signal: "Signal") -> None:
    """Raise ValueError unless the kernels, which check no bounds, can take these settings."""
    if signal["frame"] != FRAME or signal["slice_frames"] not in (2, 4, 6, 8):
        raise ValueError("a slice must be 2, 4, 6 or 8 frames of 512 samples")
    edges = list(signal["band_edges"])
    if len(edges) < 2 or edges != sorted(set(edges)) or edges[0] < 2 or edges[-1] > FRAME // 2:
        raise ValueError("band edges must be rising bin numbers from 2 to 256")


def has_fpu(machine: str) -> bool:
    """Whether a board that MicroPython calls `machine`, such as "ESP32C3 module with ESP32C3", has an FPU."""
    chip = machine.split(" with ")[-1].replace("-", "").upper()
    return not (chip.startswith("ESP32S2") or chip.startswith("ESP32C") or chip.startswith("ESP32H"))


def front_end(signal: "Signal", allow_ulab: bool = True, scratch: "array | None" = None) -> "FrontEnd":
    """The fastest front end that works on this board.

    The engine is "ulab" where that is built in, has an FPU and gets a known tone right. Otherwise it is "integer".
    To save 4 kB, give `words` itself as `scratch`; `analyse` may then overwrite it.
    """
    check_signal(signal)
    if allow_ulab and has_fpu(getattr(sys.implementation, "_machine", "")):
        try:
            __import__("ulab")
            from motewise_core.features.ulab_fft import UlabEngine

            return UlabEngine(signal["slice_frames"], signal["band_edges"])
        except (ImportError, AttributeError, TypeError, ValueError, NotImplementedError):
            pass  # no ulab, or a build that is too old or lacks complex numbers
    from motewise_core.features.fft import IntegerEngine

    return IntegerEngine(signal["slice_frames"], signal["band_edges"], scratch)
