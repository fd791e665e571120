"""Streams an audio file as a microphone's I2S words, in constant memory."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from motewise.errors import MotewiseError
from motewise.recording.levels import BLOCK_SLICES, MAX_DAYS
from motewise_core.features.timing import slice_samples

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".rf64", ".caf", ".au")
RATES_HZ = (4000, 768_000)
_READ_VALUES = 1 << 18
_RAW_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_BELOW_ONE = np.float32(1 - 2.0**-23)


class AudioFile:
    """An audio file that soundfile reads. `notes` says what is odd about it.

    It gives the mean of its channels, or else only `channel`, counted from 0. A `pair` gives both, as two columns.
    """

    def __init__(self, path: str | Path, channel: int | None = None, pair: bool = False) -> None:
        self.path = Path(path)
        self.channel = channel
        self.pair = pair
        self.notes: list[str] = []
        self._raw_at: int | None = None  # where the samples start, if the header's length is wrong
        try:
            with self._open() as sound:
                self.rate_hz, self.channels, self.subtype = sound.samplerate, sound.channels, sound.subtype
                self.format, self.frames = sound.format, sound.frames
        except soundfile.SoundFileError:
            raise MotewiseError(f"{path} is not audio that can be read; export it as WAV or FLAC") from None
        if not RATES_HZ[0] <= self.rate_hz <= RATES_HZ[1]:
            raise MotewiseError(f"{path} is sampled at {self.rate_hz} Hz; use {RATES_HZ[0]} to {RATES_HZ[1]} Hz")
        if self.format in ("WAV", "WAVEX"):
            self._check_wav_length()
        elif self.format == "FLAC":
            self._check_flac_length()
        self.duration_s = self.frames / self.rate_hz
        if self.duration_s > MAX_DAYS * 86400:
            raise MotewiseError(f"{path} lasts more than {MAX_DAYS} days, or does not tell its length; split it")
        if self.rate_hz < 16000:
            self.notes.append(f"{path} has no sound above {self.rate_hz // 2} Hz, which boards do hear")

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        if self._raw_at is None:
            with self.path.open("rb") as stream, _SequentialFile(stream.fileno(), closefd=False) as sound:
                yield sound
            return
        settings = (self.rate_hz, self.channels, self.subtype, "LITTLE", "RAW")
        with _OffsetFile(self.path, self._raw_at) as tail, soundfile.SoundFile(tail, "r", *settings) as sound:
            yield sound

    def _check_wav_length(self) -> None:
        """A recorder that lost power leaves a length of zero, an old length, or more than it wrote."""
        size = self.path.stat().st_size
        with self.path.open("rb") as stream:
            if stream.read(12)[:4] != b"RIFF":
                return
            while len(head := stream.read(8)) == 8 and head[:4] != b"data":
                length = struct.unpack("<I", head[4:])[0]
                stream.seek(length + length % 2, io.SEEK_CUR)
            if len(head) < 8:
                return
            start, length = stream.tell(), struct.unpack("<I", head[4:])[0]
            stream.seek(start + length)
            after = stream.read(9)
        if start + length > size:
            self.notes.append(f"{self.path} is cut short; using the {self.frames / self.rate_hz:.1f} s that it holds")
        elif len(after) == 9 and self.subtype in _RAW_SUBTYPES:
            left = size - start - length
            if not _is_chunk(after, left) and not _is_chunk(after[length % 2 :], left):
                self._raw_at = start
                with self._open() as sound:
                    self.frames = sound.frames
                self.notes.append(f"{self.path} has an unfinished header; using all {self.frames / self.rate_hz:.1f} s")

    def _check_flac_length(self) -> None:
        """The header's length may be too long or missing, so bisect for the last frame that decodes."""
        if self._can_read(self.frames - 1):
            return
        good, bad = 0, min(self.frames, 1 << 36)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self._can_read(middle - 1) else (good, middle)
        self.frames = good
        self.notes.append(f"{self.path} is cut short; using the {good / self.rate_hz:.1f} s that it holds")

    def _can_read(self, frame: int) -> bool:
        try:
            with self._open() as sound:
                sound.seek(max(frame, 0))
                return len(sound.read(1)) == 1
        except soundfile.SoundFileError:
            return False

    def slice_count(self, signal: "Signal") -> int:
        return self.frames * signal["rate_hz"] // self.rate_hz // slice_samples(signal)

    def _read(self, dtype: str) -> Iterator[np.ndarray]:
        done = 0
        try:
            with self._open() as sound:
                while done < self.frames:
                    block = sound.read(min(_READ_VALUES // self.channels, self.frames - done), dtype)
                    if not len(block):
                        return
                    done += len(block)
                    yield block if self.channel is None else np.ascontiguousarray(block[:, self.channel])
        except soundfile.SoundFileError:
            at = f"{done / self.rate_hz:.0f} s"
            raise MotewiseError(f"{self.path} is damaged soon after {at}; copy it again or export it anew") from None

    def samples(self, rate_hz: int) -> Iterator[np.ndarray]:
        """Blocks of float32 at `rate_hz`, with full scale at 1."""
        resampler, columns = None, (2,) if self.pair else ()
        if rate_hz != self.rate_hz:
            import soxr

            resampler = soxr.ResampleStream(self.rate_hz, rate_hz, 1 + self.pair, dtype="float32")
        for block in self._read("float32"):
            if not self.subtype.startswith("PCM") and not np.isfinite(block).all():
                block = np.nan_to_num(block, posinf=1, neginf=-1)
            if block.ndim > 1 and not self.pair:
                block = block @ np.full(self.channels, 1 / self.channels, np.float32)
            yield resampler.resample_chunk(block) if resampler else block
        if resampler:
            yield resampler.resample_chunk(np.empty((0, *columns), np.float32), last=True)

    def words(self, signal: "Signal") -> Iterator[np.ndarray]:
        """Blocks of int32 with full scale at 2^31, each a whole number of slices."""
        is_unmixed = self.channels == 1 or self.channel is not None or self.pair
        if is_unmixed and self.rate_hz == signal["rate_hz"] and self.subtype.startswith("PCM"):
            blocks = self._read("int32")
        else:
            blocks = (
                (np.clip(block, -1, _BELOW_ONE) * np.float32(2.0**31)).astype(np.int32)
                for block in self.samples(signal["rate_hz"])
            )
        size = slice_samples(signal)
        left = self.slice_count(signal) * size
        buffered = np.empty(0, np.int32)
        for block in blocks:
            buffered = np.concatenate([buffered, block]) if len(buffered) else block
            while take := min(len(buffered) // size * size, left, BLOCK_SLICES * size):
                yield buffered[:take]
                buffered, left = buffered[take:], left - take

    def levels(self, signal: "Signal") -> Iterator[np.ndarray]:
        from motewise.spectrum import band_levels

        for words in self.words(signal):
            yield band_levels(words, signal)


def _is_chunk(head: bytes, bytes_left: int) -> bool:
    """Whether metadata follows a WAV's samples, as opposed to more samples."""
    if head[:3] in (b"ID3", b"TAG") and bytes_left < 1 << 20:
        return True
    return all(32 <= byte < 127 for byte in head[:4]) and struct.unpack("<I", head[4:8])[0] <= bytes_left


class _SequentialFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which makes MP3 click and FLAC decode frames twice."""
        return False


class _OffsetFile(io.FileIO):
    """A file as if it began at `start`."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(offset + (self._start if whence == io.SEEK_SET else 0), whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start
