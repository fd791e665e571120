"""Durations that follow from a model's signal settings."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LIVE_MS = 2000  # a state is final this long after its end


def slice_samples(signal: "dict[str, Any]") -> int:
    return signal["frame"] * signal["slice_frames"]


def slice_ms(signal: "dict[str, Any]") -> int:
    return slice_samples(signal) * 1000 // signal["rate_hz"]


def epoch_ms(signal: "dict[str, Any]") -> int:
    return slice_ms(signal) * signal["epoch_slices"]


def closing_ms(signal: "dict[str, Any]") -> int:
    """The head closes an epoch half an epoch late, so that each unsynchronised report falls in the nearest one."""
    return (epoch_ms(signal) >> 1) + 1


def most_lag_epochs(signal: "dict[str, Any]") -> int:
    """How many epochs of hindsight a live state may have."""
    return (LIVE_MS - closing_ms(signal)) // epoch_ms(signal)
