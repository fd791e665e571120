"""`motewise count`, on files as phones and recorders write them."""

import csv
from datetime import datetime
from zoneinfo import ZoneInfo

import av
import numpy as np
import pytest
import soundfile
import soxr

from motewise.count import count
from motewise.count.start_time import start_time
from motewise.errors import MotewiseError
from motewise.recording import AudioFile

HELSINKI = ZoneInfo("Europe/Helsinki")
RATE_HZ, SOUND_M_S, PAIR_M, DISTANCE_M = 16000, 343, 0.2, 6
# When each passes, and its speed in km/h. Traffic towards the right keeps to the far lane.
VEHICLES = [(10, 40), (16, -55), (22, 60), (28, -35), (38, 50), (44, -45), (50, 35), (55, -60)]


@pytest.fixture(scope="module")
def stereo():
    """Moving sources of tyre-like noise, rendered without the product's synthesiser."""
    rng, times_s = np.random.default_rng(0), np.arange(60 * RATE_HZ) / RATE_HZ
    frequencies_hz = np.fft.rfftfreq(len(times_s), 1 / RATE_HZ)
    shape = 1 / np.sqrt(1 + (frequencies_hz / 1200) ** 4)

    def noise():
        return np.fft.irfft(np.fft.rfft(rng.normal(size=len(times_s))) * shape)

    sound = 0.0006 * np.column_stack([noise(), noise()])
    for time_s, kmh in VEHICLES:
        source = noise()
        for channel, x_m in enumerate((-PAIR_M / 2, PAIR_M / 2)):
            range_m = np.hypot(kmh / 3.6 * (times_s - time_s) - x_m, DISTANCE_M + 1.75 * np.sign(kmh))
            sound[:, channel] += 0.08 * np.interp(times_s - range_m / SOUND_M_S, times_s, source) / range_m
    return sound


def encode(path, sound, tags=(), has_video=False):
    """As AAC at 48 kHz."""
    with av.open(path, "w", options={"movflags": "use_metadata_tags"}) as file:
        file.metadata.update(tags)
        streams = [file.add_stream("mpeg4", 1, width=32, height=32)] if has_video else []
        frames = [av.VideoFrame(32, 32, "yuv420p")] if has_video else []
        if sound is not None:
            streams.append(file.add_stream("aac", 48000, {"aac_coder": "fast"}, bit_rate=192_000))
            planes = np.ascontiguousarray(soxr.resample(sound, RATE_HZ, 48000).T, np.float32)
            frames.append(av.AudioFrame.from_ndarray(planes, "fltp", "stereo"))
            frames[-1].sample_rate, frames[-1].pts = 48000, 0
        for stream, frame in zip(streams, frames, strict=True):
            file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_a_stereo_video_gives_dated_passes_with_direction_and_speed(cli, stereo, tmp_path):
    encode(tmp_path / "kerb.mov", stereo, {"creation_time": "2027-03-01T05:30:00Z"}, has_video=True)
    options = ["--pair-m", PAIR_M, "--distance-m", DISTANCE_M, "--timezone", "Europe/Helsinki"]
    done = cli("count", "kerb.mov", "-o", "kerb.html", *options, cwd=tmp_path)
    assert "began at 2027-03-01 07:30:00" in done.stderr
    rows = list(csv.DictReader((tmp_path / "kerb-passes.csv").open(encoding="utf-8-sig")))
    for row, (time_s, kmh) in zip(rows, VEHICLES, strict=True):
        elapsed = datetime.fromisoformat(row["time"]) - datetime(2027, 3, 1, 7, 30, tzinfo=HELSINKI)
        assert elapsed.total_seconds() == pytest.approx(time_s, abs=1)
        assert row["direction"] == ("left to right" if kmh > 0 else "right to left")
    errors = [float(row["speed_kmh"]) / abs(kmh) - 1 for row, (_, kmh) in zip(rows, VEHICLES, strict=True)]
    assert np.abs(errors).max() < 0.1 and "lanes" not in done.stderr
    assert "mAh" not in (tmp_path / "kerb.html").read_text(encoding="utf-8")


def test_speeds_that_are_in_doubt_say_so(stereo, tmp_path):
    soundfile.write(tmp_path / "kerb.wav", stereo[: 20 * RATE_HZ], RATE_HZ)
    (survey,) = count([tmp_path / "kerb.wav"], pair_m=0.19, distance_m=DISTANCE_M).surveys
    notes = " ".join(survey.notes)
    assert survey.total == 2 and "kerb.wav, so their lanes are not known" in notes and "rough speeds" in notes


def test_crossed_microphones_are_named_as_the_reason_for_no_count(stereo, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.002, len(stereo))
    soundfile.write(tmp_path / "xy.wav", np.column_stack([stereo[:, 0], 0.5 * stereo[:, 0] + hiss]), RATE_HZ)
    (survey,) = count([tmp_path / "xy.wav"], pair_m=PAIR_M, distance_m=DISTANCE_M).surveys
    assert "crossed (XY)" in " ".join(survey.notes)


def test_files_lie_at_their_own_times_and_the_time_between_is_not_observed(stereo, tmp_path):
    names = [tmp_path / "REC_20270301_080000.wav", tmp_path / "REC_20270301_073000.flac"]
    for name, half in zip(names, np.split(stereo[:, 0], [32 * RATE_HZ]), strict=True):
        soundfile.write(name, half[: 32 * RATE_HZ], RATE_HZ)
    (survey,) = count(names, timezone="UTC").surveys
    assert survey.total >= 5 and survey.observed_ms == pytest.approx(60_000, abs=1000)
    assert survey.end_ms - survey.start_ms == pytest.approx(1_832_000, abs=1000)
    (survey,) = count(names, start=datetime(2027, 5, 1, 12)).surveys
    assert survey.end_ms - survey.start_ms == pytest.approx(60_000, abs=1000)


@pytest.mark.parametrize(
    ("name", "tags", "local"),
    [
        ("a.m4a", {"creation_time": "2027-03-01T05:30:00Z"}, "07:30:00"),
        ("a.mp4", {"creation_time": "2027-03-01T05:30:02Z", "com.android.version": "14"}, "07:30:00"),
        (
            "a.mov",
            {"creation_time": "2027-04-09T10:00:00Z", "com.apple.quicktime.creationdate": "2027-03-01T06:30:00+0100"},
            "07:30:00",
        ),
        ("VID_20270301_073000.mp4", {"creation_time": "1980-01-01T00:00:09Z"}, "07:30:00"),
        ("PXL_20270301_053000123.mp4", {}, "07:30:00"),
        ("Voice 012.m4a", {}, None),
    ],
)
def test_a_phone_s_start_time(stereo, tmp_path, name, tags, local):
    found = start_time(AudioFile(encode(tmp_path / name, stereo[: 2 * RATE_HZ], tags)), HELSINKI)
    assert (found and f"{found[0]:%F %T}") == (local and f"2027-03-01 {local}")


@pytest.mark.parametrize(
    ("chunk", "body"),
    [
        (b"bext", (bytes(320) + b"2027:03:0107-30-00").ljust(602, b"\0")),
        (b"LIST", b"INFOICMT\x40\0\0\0" + b"Recorded at 02:00:00 01/03/2027 (UTC-3:30) by AudioMoth".ljust(64, b"\0")),
    ],
)
def test_a_recorder_s_start_time(tmp_path, chunk, body):
    soundfile.write(tmp_path / "a.wav", np.zeros(RATE_HZ), RATE_HZ)
    data = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:36] + chunk + len(body).to_bytes(4, "little") + body + data[36:])
    assert start_time(AudioFile(tmp_path / "a.wav"), HELSINKI)[0] == datetime(2027, 3, 1, 7, 30, tzinfo=HELSINKI)


def test_what_cannot_be_counted_is_refused(stereo, tmp_path):
    def write(name, sound):
        soundfile.write(tmp_path / name, sound, RATE_HZ)
        return tmp_path / name

    mono, later = write("20270301_073000.wav", stereo[:, 0]), write("20270301_073030.wav", stereo[:, 1])
    (tmp_path / "list.m4a").write_text(f"ffconcat version 1.0\nfile {mono.name}\n")
    for files, options, message in [
        ([mono, later], {}, "overlap in time"),
        ([write("a.wav", stereo), write("b.wav", stereo)], {}, "the same sound"),
        ([mono], {"pair_m": 0.2, "distance_m": 6}, "not stereo"),
        ([mono], {"pair_m": 0.2}, "go together"),
        ([mono], {"pair_m": 20, "distance_m": 6}, "--pair-m is 20"),
        ([write("short.wav", stereo[:RATE_HZ])], {}, "at least 10 s"),
        ([encode(tmp_path / "mute.mp4", None, has_video=True)], {}, "nor a video with sound"),
        ([tmp_path / "list.m4a"], {}, "not audio"),
        ([tmp_path], {}, "is a folder"),
    ]:
        with pytest.raises(MotewiseError, match=message):
            count(files, **options)
