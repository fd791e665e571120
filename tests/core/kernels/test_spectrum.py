"""Both engines' levels against numpy's double-precision FFT."""

import ast
from array import array
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from motewise.errors import MotewiseError
from motewise.kernel_loops import with_vector_loops
from motewise.spectrum import band_levels, default_signal
from motewise_core.features.bands import POINTS, sample_range, window_pair
from motewise_core.features.fft import IntegerEngine
from tests.core.kernels.sounds import SLICE, extreme_slices, reference_db, to_words
from tools.targets.ports import run_wasm
from tools.targets.ulab_levels import ulab_levels

SIGNAL = default_signal()
EPOCH = 4 * SLICE
LEVELS_DBFS = (-70, -55, -40, -20, -3, 0, 12)  # the last clips

each_engine = pytest.mark.parametrize("engine", [band_levels, ulab_levels], ids=["integer", "ulab"])


def per_epoch(levels_db):
    return 10 * np.log10((10 ** (levels_db / 10)).reshape(-1, 4, levels_db.shape[1]).mean(axis=1))


def worst_error_db(engine, words, signal=SIGNAL):
    """Over every epoch, and every band within 50 dB of the epoch's strongest."""
    wanted_db = per_epoch(np.maximum(reference_db(words, signal), -140))
    found_db = per_epoch(engine(words, signal) / 16 - 140)
    worst_db = np.abs(found_db - wanted_db)[wanted_db >= wanted_db.max(axis=1, keepdims=True) - 50].max()
    print(f"worst error {worst_db:.3f} dB")
    return worst_db


def at_every_level(epochs):
    """Each epoch at each level, as far above a full-scale sine's power as that says."""
    epochs = epochs / np.sqrt(2 * np.var(epochs, axis=1, keepdims=True))
    return np.concatenate([to_words(epochs.ravel() * 10 ** (level / 20)) for level in LEVELS_DBFS])


def sines(hertz, rng):
    return np.sin(2 * np.pi * (np.outer(hertz, np.arange(EPOCH)) / 16000 + rng.random((len(hertz), 1))))


def noises(rng):
    slopes = np.arange(1, EPOCH // 2 + 2) ** np.array([[0], [-0.5], [-1], [-1.5], [1]])
    return np.fft.irfft(np.fft.rfft(rng.normal(size=(5, EPOCH))) * slopes * (np.arange(EPOCH // 2 + 1) > 10))


@each_engine
def test_tones_each_with_another_49_db_below(engine):
    rng = np.random.default_rng(1)
    strong = np.concatenate([np.geomspace(65, 6900, 40), [250, 1000, 2000, 4000]])
    epochs = sines(strong, rng) + 10 ** (-49 / 20) * sines(rng.permutation(strong), rng)
    assert worst_error_db(engine, at_every_level(epochs)) < 0.5


@each_engine
def test_noises_and_clicks(engine):
    rng = np.random.default_rng(2)
    clicks = noises(rng) * np.where(rng.random(EPOCH) < 0.001, 300, 1)
    assert worst_error_db(engine, at_every_level(np.concatenate([noises(rng), clicks]))) < 0.5


@each_engine
def test_real_clips(engine, shared):
    paths = sorted(path for path in (shared / "data/road/train").glob("*/*") if path.is_file())[::8]
    clips = [soundfile.read(path)[0] for path in paths]
    epochs = np.array([clip[len(clip) // 2 :][:EPOCH] for clip in clips if len(clip) >= 2 * EPOCH])
    assert len(epochs) > 30
    assert worst_error_db(engine, at_every_level(epochs[epochs.std(axis=1) > 0])) < 0.5


@each_engine
def test_a_large_offset_and_a_junk_low_byte_change_nothing(engine):
    rng = np.random.default_rng(3)
    clean = to_words(np.concatenate([noises(rng)[0], sines([440], rng)[0]]) * 10 ** (-70 / 20))
    dirty = [clean + offset + rng.integers(0, 256, len(clean), np.int32) for offset in (0, 7 << 28, -7 << 28)]
    levels = engine(np.concatenate([clean, *dirty]), SIGNAL).reshape(4, -1)
    assert (levels == levels[0]).all()


@each_engine
def test_extreme_input_stays_right_and_in_range(engine):
    words = np.concatenate(list(extreme_slices(np.random.default_rng(4)))).astype(np.int32)
    levels_q4, wanted_db = engine(words, SIGNAL), reference_db(words, SIGNAL)
    assert not levels_q4[:4].any()  # a constant is silence
    assert 0 <= levels_q4.min() <= levels_q4.max() <= 2400
    strong = wanted_db > np.maximum(wanted_db.max(axis=1, keepdims=True) - 30, -70)
    assert np.abs(levels_q4 / 16 - 140 - wanted_db)[strong].max() < 0.5


@given(st.sampled_from([2, 4, 6, 8]), st.sets(st.integers(2, 256), min_size=2, max_size=40), st.integers(-70, 6))
def test_any_slice_length_and_bands(frames, edges, level_dbfs):
    signal = SIGNAL | {"slice_frames": frames, "band_edges": sorted(edges)}
    words = to_words(np.random.default_rng(frames).normal(size=4 * frames * 512) * 10 ** (level_dbfs / 20))
    assert worst_error_db(band_levels, words, signal) < 0.15


def test_a_full_scale_sine_reads_0_dbfs():
    assert band_levels(to_words(np.sin(np.arange(SLICE) * 2 * np.pi * 100 / 512)), SIGNAL).max() == 16 * 140


def test_the_ulab_tool_gives_what_the_whole_engine_does():
    words = at_every_level(noises(np.random.default_rng(5))[2:3, :SLICE])
    script = f"""
from array import array
from motewise_core.features import front_end
engine, words, levels = front_end({SIGNAL}), array("i", range({SLICE})), array("h", range(24))
assert engine.engine == "ulab"
with open("words", "rb") as source:
    while source.readinto(words):
        engine.analyse(words, levels)
        print(list(levels))
"""
    rows = [ast.literal_eval(line) for line in run_wasm(script, {"words": words.tobytes()}).decode().splitlines()]
    assert ulab_levels(words, SIGNAL).tolist() == rows


@pytest.mark.parametrize(("frames", "edges"), [(4, SIGNAL["band_edges"]), (2, [2, 256]), (8, [3, 64, 65, 200])])
def test_the_hosts_lanes_give_exactly_what_a_nodes_engine_does(frames, edges):
    rng = np.random.default_rng(7)
    words = np.concatenate([*extreme_slices(rng), at_every_level(noises(rng))]).astype(np.int32)
    engine, levels_q4 = IntegerEngine(frames, edges), array("h", edges[1:])
    for at, row in enumerate(band_levels(words, SIGNAL | {"slice_frames": frames, "band_edges": edges})):
        engine.analyse(array("i", words[at * engine.samples :][: engine.samples].tobytes()), levels_q4)
        assert row.tolist() == levels_q4.tolist()


def test_the_window_with_vector_loops_gives_the_plain_kernels_points():
    kernel = with_vector_loops(window_pair)
    vector_window = numba.njit(
        lambda words, points, hann_q15, start, span: kernel(words, points, hann_q15, start, span)
    )
    hann_q15, span = np.array(IntegerEngine(4, [2, 256]).hann_q15), np.zeros(2, np.int32)
    wanted, found = np.zeros((2, 2 * POINTS), np.int32)
    rng = np.random.default_rng(8)
    for words in (
        np.concatenate([*extreme_slices(rng), at_every_level(noises(rng))]).astype(np.int32).reshape(-1, SLICE)
    ):
        sample_range(words, 0, SLICE, span)
        for start in 0, 2 * POINTS:
            assert vector_window(words, found, hann_q15, start, span) == window_pair(
                words, wanted, hann_q15, start, span
            )
            assert (found == wanted).all()


def test_slices_are_independent_whatever_the_layout_or_thread():
    words = at_every_level(noises(np.random.default_rng(6)))
    whole = band_levels(words, SIGNAL)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda part: band_levels(part, SIGNAL), words.reshape(-1, EPOCH)))
    assert (np.concatenate(parts) == whole).all()
    assert (band_levels(np.repeat(words, 2)[::2][:-1], SIGNAL) == whole[:-1]).all()
    assert band_levels(words[:100], SIGNAL).shape == (0, 24)


@pytest.mark.parametrize(
    "change", [{"frame": 256}, {"slice_frames": 3}, {"band_edges": [2, 2, 3]}, {"band_edges": [2, 300]}]
)
def test_settings_that_would_overrun_a_buffer_are_refused(change):
    with pytest.raises(MotewiseError, match="signal settings"):
        band_levels(np.zeros(SLICE, np.int32), SIGNAL | change)


def test_floats_are_refused():
    with pytest.raises(MotewiseError, match="int32"):
        band_levels(np.zeros(SLICE), SIGNAL)
