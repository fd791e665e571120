"""libsndfile's quick way through a FLAC must give what FFmpeg alone does, in sound and in verdicts."""

from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from motewise.errors import MotewiseError
from motewise.recording import AudioFile, audio, flac
from motewise.spectrum import default_signal

Damage = Callable[[bytes, bytes], bytes]  # of a file, given one of its frames
DAMAGES: dict[str, Damage] = {
    "flipped bit": lambda data, frame: data.replace(frame, frame[:20] + bytes([frame[20] ^ 4]) + frame[21:]),
    "zeroed frame": lambda data, frame: data.replace(frame, bytes(len(frame))),
    "lost frame": lambda data, frame: data.replace(frame, b""),
    "half a frame": lambda data, frame: data.replace(frame, frame[: len(frame) // 2]),
    "repeated frame": lambda data, frame: data.replace(frame, 2 * frame),
    "junk before a frame": lambda data, frame: data.replace(frame, b"junk" * 50 + frame),
    "cut before a frame": lambda data, frame: data[: data.index(frame)],
    "cut in a frame": lambda data, frame: data[: data.index(frame) + len(frame) // 2],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch: pytest.MonkeyPatch) -> None:
    """So that FFmpeg takes over in the middle of a short file."""
    monkeypatch.setattr(audio, "_READ_VALUES", 1 << 14)


def write(folder: Path, rate_hz: int = 16000, channels: int = 1, subtype: str = "PCM_16", silent_s: int = 0) -> Path:
    sound = np.random.default_rng(0).uniform(-1, 1, (5 * rate_hz + 7, channels))
    sound[rate_hz : (1 + silent_s) * rate_hz] = 0
    soundfile.write(folder / "a.flac", sound, rate_hz, subtype)
    return folder / "a.flac"


def outcome(path: Path, channel: int | None = None, pair: bool = False) -> tuple[int, list[str], bytes] | str:
    try:
        file = AudioFile(path, channel, pair)
        return file.frames, file.notes, b"".join(words.tobytes() for words in file.words(default_signal()))
    except MotewiseError as error:
        return str(error)


def by_ffmpeg(path: Path, channel: int | None = None, pair: bool = False) -> tuple[int, list[str], bytes] | str:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flac, "frame_samples", lambda path: 0)
        return outcome(path, channel, pair)


@pytest.mark.parametrize("silent_s", [0, 1])
@pytest.mark.parametrize(
    ("rate_hz", "channels", "subtype", "channel", "pair"),
    [
        (16000, 1, "PCM_16", None, False),
        (8000, 1, "PCM_S8", None, False),
        (16000, 2, "PCM_24", None, True),
        (16000, 3, "PCM_16", 2, False),
        (44100, 2, "PCM_24", None, False),
    ],
)
def test_an_intact_file_gives_the_same_words_without_ffmpegs_decoder(
    tmp_path, monkeypatch, rate_hz, channels, subtype, channel, pair, silent_s
):
    path = write(tmp_path, rate_hz, channels, subtype, silent_s)
    expected = by_ffmpeg(path, channel, pair)
    monkeypatch.delattr(AudioFile, "_decode")
    assert outcome(path, channel, pair) == expected and expected[0] == 5 * rate_hz + 7


@pytest.mark.parametrize("silent_s", [0, 1])
@pytest.mark.parametrize("at", [0, 12, -2])
@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_judged_as_by_ffmpeg(tmp_path, damage, at, silent_s):
    path = write(tmp_path, silent_s=silent_s)
    with av.open(path) as container:
        frames = [bytes(packet) for packet in container.demux() if packet.size]
    path.write_bytes(DAMAGES[damage](path.read_bytes(), frames[at]))
    assert outcome(path) == by_ffmpeg(path)


@pytest.mark.parametrize("claimed", [0, 40_000, 80_000, 80_100, 200_000])
def test_a_wrong_length_in_the_header_is_judged_as_by_ffmpeg(tmp_path, claimed):
    path = write(tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[:22] + claimed.to_bytes(4, "big") + data[26:])  # STREAMINFO's total samples
    assert outcome(path) == by_ffmpeg(path)


def test_ffmpeg_goes_on_from_where_libsndfile_stops(tmp_path, monkeypatch):
    path = write(tmp_path, channels=2)
    start = soundfile.read(path, 5000, dtype="int32")[0]
    monkeypatch.setattr(flac, "intact_blocks", lambda *arguments: [start])
    assert outcome(path) == by_ffmpeg(path)
