"""A model's signal settings, and the durations that follow from them."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Signal(TypedDict):
        """A model's `meta["signal"]`."""

        rate_hz: int
        frame: int  # samples in one FFT
        slice_frames: int
        epoch_slices: int
        band_edges: list[int]  # band `i` covers the FFT bins from `band_edges[i]` up to `band_edges[i + 1]`


LIVE_MS = 2000  # a state is final this long after its end


def slice_samples(signal: "Signal") -> int:
    return signal["frame"] * signal["slice_frames"]


def slice_ms(signal: "Signal") -> int:
    return slice_samples(signal) * 1000 // signal["rate_hz"]


def epoch_ms(signal: "Signal") -> int:
    return slice_ms(signal) * signal["epoch_slices"]


def closing_ms(signal: "Signal") -> int:
    """The head closes an epoch half an epoch late, so that each unsynchronised report falls in the nearest one."""
    return (epoch_ms(signal) >> 1) + 1


def max_lag_epochs(signal: "Signal") -> int:
    """How many epochs the smoothing of a live state may lag by."""
    return (LIVE_MS - closing_ms(signal)) // epoch_ms(signal)
