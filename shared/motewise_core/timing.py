"""Durations that follow from a model's signal settings."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def slice_samples(signal: "dict[str, Any]") -> int:
    return signal["frame"] * signal["slice_frames"]


def slice_ms(signal: "dict[str, Any]") -> int:
    return slice_samples(signal) * 1000 // signal["rate_hz"]


def epoch_ms(signal: "dict[str, Any]") -> int:
    return slice_ms(signal) * signal["epoch_slices"]
