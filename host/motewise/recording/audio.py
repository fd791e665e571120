"""Streams the sound of an audio or video file as a microphone's I2S words, in constant memory."""

import io
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from motewise.errors import MotewiseError
from motewise.recording import flac
from motewise.recording.levels import BLOCK_SLICES, MAX_DAYS
from motewise_core.features.timing import slice_samples

if TYPE_CHECKING:
    from av import AudioStream
    from av.container import InputContainer

    from motewise_core.features.timing import Signal

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".rf64", ".caf", ".au"),
    *(".m4a", ".aac", ".mp4", ".mov", ".3gp"),
)
RATES_HZ = (4000, 768_000)
_READ_VALUES = 1 << 18
_BELOW_ONE = np.float32(1 - 2.0**-23)
_PADDING_S = 0.1  # more than any encoder adds; a larger step in time is a loss
# FFmpeg also knows playlists, which would make it open whatever files and addresses they name.
_OPTIONS = {"format_whitelist": "wav,w64,flac,ogg,mp3,aiff,caf,au,mov,aac", "protocol_whitelist": "file"}
# FFmpeg's own packets are so small that handling them takes most of the time; and it searches many for other codecs.
_WAV_OPTIONS = {"max_size": "65536", "max_probe_packets": "1"}
# Halves the time to find a FLAC's frames. Not for decoding, where it changes which damaged frames are skipped.
_FLAC_SCAN_OPTIONS = {"raw_packet_size": "16384"}


class AudioFile:
    """A file's first sound track that FFmpeg can decode. `notes` says what is odd about it.

    It gives the mean of its channels, or else only `channel`, counted from 0. A `pair` gives both, as two columns.
    """

    def __init__(self, path: str | Path, channel: int | None = None, pair: bool = False) -> None:
        import av

        self.path = Path(path)
        self.channel = channel
        self.pair = pair
        self.notes: list[str] = []
        claimed_bytes, held_bytes = _wav_bytes(self.path)
        self._options = _OPTIONS | ({"ignore_length": "1"} if held_bytes != claimed_bytes else {})
        if held_bytes:
            self._options |= _WAV_OPTIONS
        with self.path.open("rb") as file:
            scan_options = _FLAC_SCAN_OPTIONS if file.read(4) == b"fLaC" else {}
        try:
            self._is_whole_flac = bool(flac.frame_samples(self.path)) and self._ends_as_claimed()
            with self._open(self._options | scan_options) as (container, stream):
                codec = stream.codec_context
                self.rate_hz, self.channels = codec.sample_rate, codec.channels
                self.format, self.subtype = container.format.name.split(",")[0].upper(), codec.name.upper()
                self.tags = stream.metadata | container.metadata
                if created := self.tags.get("creation_time"):  # newer FFmpeg joins the header's and the tag's
                    self.tags["creation_time"] = created.partition(";")[0]
                if not RATES_HZ[0] <= self.rate_hz <= RATES_HZ[1]:
                    rates = f"{RATES_HZ[0]} to {RATES_HZ[1]} Hz"
                    raise MotewiseError(f"{path} is sampled at {self.rate_hz} Hz; use {rates}")
                self._is_integer = bool(codec.format and codec.format.name[0] in "su")
                if held_bytes and self.subtype.startswith("PCM") and codec.bit_rate:
                    self.frames, is_cut = held_bytes * 8 * self.rate_hz // codec.bit_rate, held_bytes < claimed_bytes
                elif self._is_whole_flac:
                    self.frames, is_cut = stream.duration or 0, False
                else:
                    self.frames, is_cut = self._scan(container, stream)
        except av.FFmpegError:
            raise MotewiseError(
                f"{path} is not audio that can be read, or is unfinished; export it as WAV or FLAC"
            ) from None
        self.duration_s = self.frames / self.rate_hz
        if self.duration_s > MAX_DAYS * 86400:
            raise MotewiseError(f"{path} lasts more than {MAX_DAYS} days; split it")
        if is_cut:
            self.notes.append(f"{path} is cut short; using the {self.duration_s:.1f} s that it holds")
        elif held_bytes > claimed_bytes:
            self.notes.append(f"{path} has an unfinished header; using all {self.duration_s:.1f} s")
        if self.rate_hz < 16000:
            self.notes.append(f"{path} has no sound above {self.rate_hz // 2} Hz, which boards do hear")

    @contextmanager
    def _open(self, options: dict[str, str]) -> Iterator[tuple["InputContainer", "AudioStream"]]:
        import av

        # Before PyAV 19, a tag that is not UTF-8 stops the file from opening; since then, this option does.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
        with av.open(f"file:{self.path}", container_options=options, **lenient) as container:
            stream = next((each for each in container.streams.audio if each.codec_context), None)
            if stream is None or not stream.codec_context.format:
                raise MotewiseError(f"{self.path} is not audio, nor a video with sound that can be read")
            for other in container.streams:
                if other is not stream:
                    other.discard = av.stream.Discard.all
            stream.codec_context.options = {"err_detect": "crccheck+explode"} if stream.name == "flac" else {}
            yield container, stream

    def _scan(self, container: "InputContainer", stream: "AudioStream") -> tuple[int, bool]:
        """The frames that its packets hold, and whether its header claims more. Nothing is decoded."""
        start = last = end = stream.start_time or 0
        for span in _spans(container, stream):
            last, end = span
        per_tick = self.rate_hz * (stream.time_base or 0)
        held, claimed = round((end - start) * per_tick), round((stream.duration or 0) * per_tick)
        if abs(claimed - held) < _PADDING_S * self.rate_hz:
            return min(claimed, held), False
        if claimed > held and self.format not in ("MP3", "AAC"):  # whose length may be a guess
            return round((last - start) * per_tick), True  # the last packet may be partial
        return held, False

    def _ends_as_claimed(self) -> bool:
        """Whether a FLAC's last packet ends where its header says. Only the end is read."""
        import av

        with suppress(av.FFmpegError), self._open(self._options) as (container, stream):
            if stream.duration and not stream.start_time:
                container.seek(stream.duration - 1, stream=stream)
                return [end for _, end in deque(_spans(container, stream), 1)] == [stream.duration]
        return False

    def _has_every_packet(self) -> bool:
        import av

        with suppress(av.FFmpegError), self._open(self._options | _FLAC_SCAN_OPTIONS) as (container, stream):
            return all(end == start for (_, end), (start, _) in pairwise(_spans(container, stream)))
        return False

    def slice_count(self, signal: "Signal") -> int:
        return self.frames * signal["rate_hz"] // self.rate_hz // slice_samples(signal)

    def _decode(self, first: int) -> Iterator[np.ndarray]:
        """Each packet's [frames, channels] from frame `first` on, in the decoder's own type."""
        import av

        done, due_s = 0, 0.0
        slack_s = 1 / self.rate_hz if self.format == "FLAC" else _PADDING_S  # a FLAC's times are exact
        try:
            with self._open(self._options) as (container, stream):
                for frame in container.decode(stream):
                    time_s = due_s if frame.time is None else frame.time
                    is_lost = done and time_s - due_s > slack_s
                    if is_lost or (frame.sample_rate, frame.layout.nb_channels) != (self.rate_hz, self.channels):
                        break
                    due_s = time_s + frame.samples / self.rate_hz
                    if done + frame.samples > first:
                        values = frame.to_ndarray()
                        values = values.T if frame.format.is_planar else values.reshape(-1, self.channels)
                        yield values[max(first - done, 0) : self.frames - done]
                    done += frame.samples
                    if done >= self.frames:
                        return
        except av.FFmpegError:
            pass
        if self.frames - done > self.rate_hz:  # a last, partial packet is no damage
            at = f"{done / self.rate_hz:.0f} s"
            raise MotewiseError(f"{self.path} is damaged soon after {at}; copy it again or export it anew")

    def _blocks(self) -> Iterator[np.ndarray]:
        """Large blocks of [frames, channels], in the decoder's own type."""
        done = 0
        if self._is_whole_flac:
            for block in flac.intact_blocks(self.path, _READ_VALUES, self._has_every_packet):
                done += len(block)
                yield block
            if done == self.frames:
                return
        packets = self._decode(done)
        while True:
            parts, values = [], 0
            while values < _READ_VALUES and (packet := next(packets, None)) is not None:
                parts.append(packet)
                values += packet.size
            if not parts:
                return
            yield np.concatenate(parts)

    def _read(self, dtype: type) -> Iterator[np.ndarray]:
        """Large blocks, of int32 with full scale at 2^31 or of float32 with full scale at 1."""
        for block in self._blocks():
            block = block if self.channel is None else block[:, self.channel]
            if self._is_integer:
                bits = 8 * block.itemsize
                block = (block ^ 128).view(np.int8) if bits == 8 else block
                if dtype is not np.int32:
                    block = block * np.float32(2.0 ** (1 - bits))
                elif bits != 32:
                    block = block.astype(np.int32) << (32 - bits)
            yield np.ascontiguousarray(block[:, 0] if block.shape[1:] == (1,) else block, dtype)

    def samples(self, rate_hz: int) -> Iterator[np.ndarray]:
        """Blocks of float32 at `rate_hz`, with full scale at 1."""
        resampler, columns = None, (2,) if self.pair else ()
        if rate_hz != self.rate_hz:
            import soxr

            resampler = soxr.ResampleStream(self.rate_hz, rate_hz, 1 + self.pair, dtype="float32")
        for block in self._read(np.float32):
            if not self._is_integer and not np.isfinite(block).all():
                block = np.nan_to_num(block, posinf=1, neginf=-1)
            if block.ndim > 1 and not self.pair:
                block = block @ np.full(self.channels, 1 / self.channels, np.float32)
            yield resampler.resample_chunk(block) if resampler else block
        if resampler:
            yield resampler.resample_chunk(np.empty((0, *columns), np.float32), last=True)

    def words(self, signal: "Signal") -> Iterator[np.ndarray]:
        """Blocks of int32 with full scale at 2^31, each a whole number of slices."""
        is_unmixed = self.channels == 1 or self.channel is not None or self.pair
        if is_unmixed and self.rate_hz == signal["rate_hz"] and self._is_integer:
            blocks = self._read(np.int32)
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


def _spans(container: "InputContainer", stream: "AudioStream") -> Iterator[tuple[int, int]]:
    """Each packet's start and end, in the stream's ticks."""
    for packet in container.demux(stream):
        if packet.size and packet.pts is not None:
            yield packet.pts, packet.pts + (packet.duration or 0)


def _wav_bytes(path: Path) -> tuple[int, int]:
    """How many bytes of samples a RIFF file claims, and how many it holds; zeros for any other file.

    A recorder that lost power leaves a length of zero, an old length, or more than it wrote.
    """
    with path.open("rb") as stream:
        if stream.read(12)[:4] != b"RIFF":
            return 0, 0
        while len(head := stream.read(8)) == 8 and head[:4] != b"data":
            length = struct.unpack("<I", head[4:])[0]
            stream.seek(length + length % 2, io.SEEK_CUR)
        if len(head) < 8:
            return 0, 0
        length, rest = struct.unpack("<I", head[4:])[0], path.stat().st_size - stream.tell()
        stream.seek(length, io.SEEK_CUR)
        after, left = stream.read(9), rest - length
    if len(after) < 9 or _is_chunk(after, left) or _is_chunk(after[length % 2 :], left):
        return length, min(length, rest)
    return length, rest


def _is_chunk(head: bytes, bytes_left: int) -> bool:
    """Whether metadata follows a WAV's samples, as opposed to more samples."""
    if head[:3] in (b"ID3", b"TAG") and bytes_left < 1 << 20:
        return True
    return all(32 <= byte < 127 for byte in head[:4]) and struct.unpack("<I", head[4:8])[0] <= bytes_left
