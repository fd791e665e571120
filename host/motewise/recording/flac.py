"""The quick way through an intact FLAC. libsndfile decodes many frames in a call, where FFmpeg gives each to Python.

It says little about damage, so at any doubt it only stops, and FFmpeg judges the rest.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

_START = struct.Struct(">4s4xHH")  # the mark, and STREAMINFO's shortest and longest frame
_SHORTEST_FRAME = 16


def frame_samples(path: Path) -> int:
    """The length of all of a FLAC's frames but the last. 0 if they vary, and for any other file."""
    with path.open("rb") as file:
        mark, shortest, longest = _START.unpack(file.read(_START.size).ljust(_START.size))
    return longest if mark == b"fLaC" and shortest == longest >= _SHORTEST_FRAME else 0


def intact_blocks(path: Path, values: int, has_every_frame: Callable[[], bool]) -> Iterator[np.ndarray]:
    """int32[samples, channels] with full scale at 2^31, in blocks of whole frames that hold at least `values`."""
    import soundfile

    class Stream(soundfile.SoundFile):
        def seekable(self) -> bool:
            """Or soundfile would seek after each read, which decodes frames again."""
            return False

    frame, is_checked = frame_samples(path), False
    with suppress(soundfile.SoundFileError, UnicodeError), Stream(path) as sound:
        frame_values = frame * sound.channels
        while len(block := sound.read(-(-values // frame_values) * frame, "int32", always_2d=True)):
            frames = block[: len(block) // frame * frame].reshape(-1, frame_values)
            # libFLAC puts silence in place of a lost frame, and reports nothing.
            if not is_checked and not frames[:, :_SHORTEST_FRAME].any(axis=1).all():
                if not has_every_frame():
                    return
                is_checked = True
            yield block
