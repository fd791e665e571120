"""Chooses a pair's spectrum engine."""

import sys

from motewise_core.features import check_signal, has_fpu
from motewise_core.pair.spectra import MAX_FRAMES, PairEngine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    from motewise_core.features import FrontEnd
    from motewise_core.features.timing import Signal


def check_pair_signal(signal: "Signal") -> None:
    check_signal(signal)
    if signal["slice_frames"] > MAX_FRAMES:
        raise ValueError("a pair's slice must be 2 or 4 frames")


def pair_front_end(signal: "Signal", allow_ulab: bool = True, scratch: "array | None" = None) -> "FrontEnd":
    """As `motewise_core.features.front_end`."""
    check_pair_signal(signal)
    if allow_ulab and has_fpu(getattr(sys.implementation, "_machine", "")):
        try:
            __import__("ulab")
            from motewise_core.pair.ulab_spectra import UlabPairEngine

            return UlabPairEngine(signal["slice_frames"], signal["band_edges"])
        except (ImportError, AttributeError, TypeError, ValueError, NotImplementedError):
            pass
    return PairEngine(signal["slice_frames"], signal["band_edges"], scratch)
