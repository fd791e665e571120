"""A node's band levels in a file, in place of its audio.

    "MLEV" | version u16 | header length u32 | header JSON {"signal": ...} | one row per slice

A row is a little-endian u16 per band, holding level_q4 + 1, and its place in the file is its time. So a
row that was never written, or only partly, has a zero and reads as not heard: reports may be lost, late
or doubled, and the writer may be killed at any moment. A pair of microphones has version 2,
and the wider rows of motewise_core.pair.spectra.
"""

import json
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final, Self

import numpy as np

from motewise._common.output import whole_file
from motewise.errors import MotewiseError
from motewise_core.features.timing import slice_samples

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

LEVELS_SUFFIX = ".levels"
NOT_HEARD = -1
MAX_DAYS = 31
BLOCK_SLICES = 128
_MAGIC = b"MLEV"
_VERSION = 1
_PAIR_VERSION = 2
_PAIR_COLUMNS = 65  # as in motewise_core.pair.spectra, whose import would load numba
_PREFIX = struct.Struct("<4sHI")
_MAX_Q4 = 2400
_SETTINGS: Final = ("rate_hz", "frame", "slice_frames", "band_edges")


def band_count(signal: "Signal") -> int:
    return len(signal["band_edges"]) - 1


def column_count(signal: "Signal", pair: bool) -> int:
    return band_count(signal) + _PAIR_COLUMNS * pair


class LevelsFile:
    """Reads a file of band levels."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.notes: list[str] = []
        try:
            with self.path.open("rb") as stream:
                magic, version, header_bytes = _PREFIX.unpack(stream.read(_PREFIX.size))
                if magic != _MAGIC or header_bytes > 65536:
                    raise ValueError
                if version not in (_VERSION, _PAIR_VERSION):
                    raise MotewiseError(f"{path} has levels format {version}, not {_VERSION}; upgrade Motewise")
                self.signal: Signal = json.loads(stream.read(header_bytes))["signal"]
            self.rows_at = _PREFIX.size + header_bytes
            self.pair = version == _PAIR_VERSION
            self.columns = column_count(self.signal, self.pair)
            self.row_bytes = 2 * self.columns
            self.slice_s = slice_samples(self.signal) / self.signal["rate_hz"]
            self.slices = (self.path.stat().st_size - self.rows_at) // self.row_bytes
        except (struct.error, ValueError, KeyError, TypeError, ZeroDivisionError):
            raise MotewiseError(f"{path} is not a file of band levels, or is damaged; record it again") from None
        self.duration_s = self.slices * self.slice_s

    def check(self, signal: "Signal") -> None:
        """Levels cannot be converted to other bands or slices."""
        for setting in _SETTINGS:
            if not np.array_equal(self.signal[setting], signal[setting]):
                hint = "use a model with the signal settings that it was recorded with, or record again"
                raise MotewiseError(f"{self.path} holds levels with another {setting}; {hint}")

    def slice_count(self, signal: "Signal") -> int:
        self.check(signal)
        return self.slices

    def levels(self, signal: "Signal") -> Iterator[np.ndarray]:
        """Blocks of whole rows."""
        self.check(signal)
        with self.path.open("rb") as stream:
            stream.seek(self.rows_at)
            for start in range(0, self.slices, BLOCK_SLICES):
                rows = stream.read(min(BLOCK_SLICES, self.slices - start) * self.row_bytes)
                stored = np.frombuffer(rows, "<u2").reshape(-1, self.columns)
                levels_q4 = stored.astype(np.int16) - 1
                levels_q4[((stored == 0) | (stored > _MAX_Q4 + 1)).any(axis=1)] = NOT_HEARD
                yield levels_q4


class LevelsWriter:
    """Adds slices to a file of band levels, new or not. Writes are unbuffered."""

    def __init__(self, path: str | Path, signal: "Signal", pair: bool = False) -> None:
        if not Path(path).exists():
            header = json.dumps({"signal": signal}).encode()
            header += b" " * (len(header) % 2)  # no value straddles two disk sectors
            with whole_file(path) as temporary:
                temporary.write_bytes(_PREFIX.pack(_MAGIC, _PAIR_VERSION if pair else _VERSION, len(header)) + header)
        self._file = LevelsFile(path)
        self._file.check(signal)
        if self._file.pair != pair:
            raise MotewiseError(f"{path} was recorded with another number of microphones; start a new recording")
        self._stream = self._file.path.open("r+b", buffering=0)
        self._phase = 0.0  # how far, in slices, this node's slices end from the file's grid

    def add(self, end_ms: float, levels_q4: Sequence[int] | np.ndarray) -> None:
        """Store the slice that ended `end_ms` after the recording began. One from before that is dropped."""
        position = end_ms / 1000 / self._file.slice_s - 1
        # Track the node's slice phase, or radio jitter would leave holes when its slices fall between rows.
        index = round(position - self._phase)
        if abs(position - index) > 0.9:
            index = round(position)
        self._phase = position - index
        if index >= 0:
            self.write(index, levels_q4)

    def write(self, index: int, levels_q4: Sequence[int] | np.ndarray) -> None:
        """Store one slice, or an array of several, from slice number `index` on."""
        if not 0 <= index * self._file.slice_s <= MAX_DAYS * 86400:
            raise MotewiseError(f"{self._file.path}: a recording lasts {MAX_DAYS} days at most; start a new one")
        rows = np.clip(levels_q4, NOT_HEARD, _MAX_Q4).reshape(-1, self._file.columns)
        self._stream.seek(self._file.rows_at + index * self._file.row_bytes)
        self._stream.write((rows + 1).astype("<u2").tobytes())

    def close(self) -> None:
        if not self._stream.closed:
            os.fsync(self._stream.fileno())
            self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
