import json
import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from motewise.errors import MotewiseError
from motewise.recording import AudioFile, LevelsFile, LevelsWriter, open_recording
from motewise.spectrum import band_levels, default_signal

SIGNAL = default_signal()
SLICE = 2048
SITE = 'classes = ["light", "heavy"]\nzone_m = [-10, 50]\n' + "".join(
    f"[[node]]\nid = {node}\nx_m = {20 * node - 20}\n" for node in (1, 2, 3)
)


def chord(rate_hz, seconds):
    times_s = np.arange(int(rate_hz * seconds)) / rate_hz
    return 0.25 * np.sin(2 * np.pi * 440 * times_s) + 0.1 * np.sin(2 * np.pi * 2503 * times_s)


def hiss(seconds):
    return np.random.default_rng(0).integers(-3000, 3000, int(16000 * seconds)).astype(np.int16)


def words_of(path):
    return np.concatenate(list(AudioFile(path).words(SIGNAL)))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    soundfile.write(tmp_path / "node1.wav", hiss(20), 16000)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "rate_hz", "channels", "subtype", "tolerance"),
    [
        ("a.wav", 16000, 1, "PCM_16", 1e-4),
        ("a.wav", 16000, 1, "FLOAT", 1e-6),
        ("a.wav", 8000, 1, "PCM_U8", 2e-2),
        ("a.wav", 22050, 1, "DOUBLE", 1e-4),
        ("a.wav", 44100, 2, "PCM_24", 1e-4),
        ("a.wav", 96000, 4, "FLOAT", 1e-4),
        ("ä.flac", 48000, 2, "PCM_24", 1e-4),
        ("a.aiff", 32000, 1, "PCM_32", 1e-4),
        ("a.rf64", 16000, 2, "PCM_16", 1e-4),
        ("a.ogg", 16000, 1, "VORBIS", 3e-2),
        ("a.mp3", 44100, 2, "MPEG_LAYER_III", 3e-2),
    ],
)
def test_any_audio_gives_the_same_words_at_the_same_times(tmp_path, name, rate_hz, channels, subtype, tolerance):
    soundfile.write(tmp_path / name, np.tile(chord(rate_hz, 7)[:, None], channels), rate_hz, subtype)
    words = words_of(tmp_path / name)
    assert words.dtype == np.int32 and len(words) == 7 * 16000 // SLICE * SLICE
    assert np.abs(words / 2**31 - chord(16000, 7)[: len(words)])[SLICE:].max() < tolerance


def test_float_beyond_full_scale_clips_and_does_not_wrap(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.resize([3.0, -3.0, np.nan, np.inf], SLICE), 16000, "FLOAT")
    np.testing.assert_allclose(words_of(tmp_path / "a.wav")[:4] / 2**31, [1, -1, 0, 1], atol=1e-6)


@pytest.mark.parametrize("claimed", [0, 4096, 0xFFFFFFFF, 10**7])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_a_wav_whose_header_was_never_finished(tmp_path, claimed, subtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, hiss(3), 16000, subtype)
    whole, data = words_of(path), bytearray(path.read_bytes()[:-1])
    struct.pack_into("<I", data, 4, min(claimed + 36, 0xFFFFFFFF))
    struct.pack_into("<I", data, data.index(b"data") + 4, claimed)
    path.write_bytes(data)
    np.testing.assert_array_equal(words_of(path), whole)
    assert AudioFile(path).notes


def test_metadata_after_the_samples_is_not_sound(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, hiss(1), 16000)
    path.write_bytes(path.read_bytes() + b"iXML" + struct.pack("<I", 9000) + b"x" * 9000)
    assert AudioFile(path).frames == 16000 and not AudioFile(path).notes


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_file_cut_short_gives_what_it_holds(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, hiss(10), 16000)
    whole = words_of(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    audio, words = AudioFile(path), words_of(path)
    assert 4.5 < audio.duration_s <= 5 and "cut short" in audio.notes[0]
    np.testing.assert_array_equal(words, whole[: audio.slice_count(SIGNAL) * SLICE])


def test_a_flac_that_never_learnt_its_length(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, hiss(10), 16000)
    whole, data = words_of(path), bytearray(path.read_bytes())
    data[22:26] = bytes(4)  # STREAMINFO's total samples
    path.write_bytes(data)
    np.testing.assert_array_equal(words_of(path), whole)


def test_a_flac_damaged_in_the_middle_is_an_error(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, hiss(40), 16000)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 30000] = bytes(30000)
    path.write_bytes(data)
    with pytest.raises(MotewiseError, match="a.flac is damaged soon after 20 s"):
        words_of(path)


def test_a_flac_that_lost_one_short_frame_is_an_error(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, hiss(30), 48000)
    with av.open(path) as container:
        frames = [bytes(packet) for packet in container.demux()]
    path.write_bytes(path.read_bytes().replace(frames[len(frames) // 2], b""))
    with pytest.raises(MotewiseError, match="a.flac is damaged soon after 5 s"):
        words_of(path)


def test_short_and_missing_nodes_are_not_heard_rather_than_silent(folder):
    soundfile.write(folder / "Node 02.FLAC", hiss(5), 16000, format="FLAC")
    recording = open_recording(folder)
    advanced = []
    levels = recording.all_levels(SIGNAL, advanced.append)
    expected = band_levels(hiss(20).astype(np.int32) << 16, SIGNAL)
    assert recording.node_ids == [1, 2] and recording.duration_s == 20 == pytest.approx(sum(advanced))
    np.testing.assert_array_equal(levels[1], expected)
    np.testing.assert_array_equal(levels[2][:39], expected[:39])
    assert levels[2].shape == expected.shape and (levels[2][39:] == -1).all()
    np.testing.assert_array_equal(np.concatenate(list(recording.levels(3, SIGNAL))), np.full_like(expected, -1))
    assert "ends at 5.0 s" in recording.notes[0] and "no file for node 3" in recording.notes[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("node2.wav", b"not audio at all" * 9, "node2.wav is not audio"),
        ("node2.wav", b"", "node2.wav is not audio"),
        ("node2.levels", b"MLEV\1", "not a file of band levels"),
        ("node2.levels", b"MLEV\3\0\0\0\0\0", "upgrade"),
        ("node1.flac", b"", "both node 1"),
        ("node7.wav", b"", "has no node 7"),
    ],
)
def test_a_wrong_file_is_named(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(MotewiseError, match=message):
        open_recording(folder)


def test_labels_missing_late_and_doubled(folder):
    assert open_recording(folder).labels is None
    with pytest.raises(MotewiseError, match="labels.txt is missing"):
        open_recording(folder).require_labels()
    (folder / "labels.txt").write_text("1\t2\tlight\n18\t23\theavy\n40\t41\tlight\n")
    recording = open_recording(folder)
    assert recording.labels == [(1, 2, "light"), (18, 23, "heavy")] and "1 of 3 labels" in recording.notes[-1]
    (folder / "labels.txt").write_text("1000\t2000\tlight\n")
    with pytest.raises(MotewiseError, match="give times in seconds"):
        open_recording(folder).require_labels()
    (folder / "labels.csv").write_text("")
    with pytest.raises(MotewiseError, match="could both be the labels"):
        open_recording(folder).require_labels()


@pytest.mark.parametrize(
    "name", ["kerb (1).txt", "kerb (1)_labels.csv", "kerb (1).Table.1.selections.txt", "labels.txt"]
)
def test_a_lone_file_takes_its_classes_from_its_labels(tmp_path, name):
    soundfile.write(tmp_path / "kerb (1).wav", hiss(5), 16000)
    (tmp_path / name).write_text("1\t1\tcar\n2\t2\tBus\n3\t3\tCAR\n")
    recording = open_recording(tmp_path / "kerb (1).wav")
    assert recording.node_ids == [1] and recording.site.classes == ["Bus", "car"]
    assert [label.name for label in recording.labels] == ["car", "Bus", "car"]


def test_one_file_of_a_folder_keeps_its_place(folder):
    soundfile.write(folder / "node3.wav", hiss(1), 16000)
    assert open_recording(folder / "node3.wav").site.layout()["nodes"] == [[3, 4000, 600]]


def test_levels_survive_loss_disorder_and_a_killed_writer(folder):
    path = folder / "node2.levels"
    rows = np.random.default_rng(1).integers(0, 2401, (8, 24)).astype(np.int16)
    with LevelsWriter(path, SIGNAL) as writer:
        for index in (0, 3, 1, 1, 4):
            writer.write(index, rows[index])
        assert LevelsFile(path).slices == 5  # before it is closed
    path.write_bytes(path.read_bytes()[:-7])
    with LevelsWriter(path, SIGNAL) as writer:
        writer.write(6, rows[6:])
    rows[[2, 4, 5]] = -1
    recording = open_recording(folder)
    levels = recording.all_levels(SIGNAL)[2]
    np.testing.assert_array_equal(levels[:8], rows)
    assert (levels[8:] == -1).all() and not recording.has_audio
    with pytest.raises(MotewiseError, match="needs audio"):
        recording.words(2, SIGNAL)
    with pytest.raises(MotewiseError, match="another band_edges"):
        recording.all_levels(SIGNAL | {"band_edges": SIGNAL["band_edges"][1:]})


@pytest.mark.parametrize("phase_ms", [0, 40, 64])
def test_radio_jitter_leaves_no_holes(tmp_path, phase_ms):
    jitter_ms = np.random.default_rng(2).uniform(-20, 20, 300)
    with LevelsWriter(tmp_path / "a.levels", SIGNAL) as writer:
        for index in range(300):
            writer.add(128 * (index + 2) + phase_ms + jitter_ms[index], [index] * 24)
    stored = np.concatenate(list(LevelsFile(tmp_path / "a.levels").levels(SIGNAL)))[:, 0]
    assert stored[-300:].tolist() == list(range(300)) and len(stored) in (301, 302)


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for seconds in (60, 600):
        soundfile.write(tmp_path / "a.wav", np.resize(hiss(1), seconds * 22050), 22050)
        tracemalloc.start()
        assert sum(map(len, AudioFile(tmp_path / "a.wav").words(SIGNAL))) == seconds * 16000 // SLICE * SLICE
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < 10e6


def test_inspect_finds_what_is_wrong_with_a_recording(cli, folder):
    soundfile.write(folder / "node1.wav", 0.1 * np.sin(np.arange(320_000) * 0.4), 16000)
    soundfile.write(folder / "node2.wav", np.clip(9 * chord(16000, 10), -1, 1), 16000)
    soundfile.write(folder / "node3.wav", np.zeros(320_000), 16000)
    (folder / "labels.txt").write_text("1\t2\tlight\n4\t4\tlight\n")
    facts = json.loads(cli("inspect", folder, "--json").stdout)
    assert facts["nodes"][0]["floor_dbfs"] == -20 and facts["nodes"][1]["heard_share"] == 0.5
    assert facts["labels"]["by_class"] == {"light": 2, "heavy": 0} and facts["labels"]["points"] == 1
    assert "node2.wav clips" in facts["notes"][1] and "node3.wav has stretches of exact silence" in facts["notes"][2]


def test_a_tag_that_is_not_utf_8_does_not_stop_the_file(tmp_path):
    path = tmp_path / "tagged.wav"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.comment = "caf??"
        file.write(np.zeros(16000))
    path.write_bytes(path.read_bytes().replace(b"caf??", b"caf\xe9\xff"))
    audio = AudioFile(path)
    assert audio.duration_s == 1 and audio.tags["comment"].startswith("caf")
