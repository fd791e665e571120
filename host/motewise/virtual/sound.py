"""Plays a recording to the microphones in a loop, reading only as far as they have listened."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from motewise.recording import Recording

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

_SLICE = 2048  # a recording comes in whole slices


class Player:
    """One node's track, with a column for each of its microphones."""

    def __init__(self, recording: Recording, node_id: int) -> None:
        self._recording = recording
        self._node_id = node_id
        self._channels = 2 if recording.site.node(node_id).pair_m else 1
        self._start_us = 0
        self._rate_hz = 0
        self._blocks: Iterator[np.ndarray] = iter(())
        self._block = np.zeros((0, self._channels), np.int32)
        self._block_at = 0

    def rewind(self, start_us: int) -> None:
        self._start_us = start_us

    def __call__(self, first: int, samples: int, rate_hz: int) -> np.ndarray:
        length = round(self._recording.duration_s * rate_hz) // _SLICE * _SLICE or _SLICE
        at = (first - self._start_us * rate_hz // 1_000_000) % length
        words = np.empty((samples, self._channels), np.int32)
        filled = 0
        while filled < samples:
            piece = self._from(at, rate_hz)[: min(samples - filled, length - at)]
            words[filled : filled + len(piece)] = piece
            filled += len(piece)
            at = (at + len(piece)) % length
        return words

    def _from(self, at: int, rate_hz: int) -> np.ndarray:
        if at < self._block_at or rate_hz != self._rate_hz:
            self._rate_hz, self._block_at, self._block = rate_hz, 0, self._block[:0]
            signal: Signal = {
                "rate_hz": rate_hz,
                "frame": _SLICE,
                "slice_frames": 1,
                "epoch_slices": 1,
                "band_edges": [],
            }
            self._blocks = self._recording.words(self._node_id, signal)
        while at >= self._block_at + len(self._block):
            self._block_at += len(self._block)
            block = next(self._blocks, np.zeros(1 << 16, np.int32))  # this node's file ends early
            self._block = block.reshape(-1, self._channels)
        return self._block[at - self._block_at :]
