"""A pair's front end against numpy."""

import json
from array import array

import numpy as np
import pytest

from motewise.errors import MotewiseError
from motewise.recording.levels import column_count
from motewise.spectrum import default_signal, pair_rows
from motewise_core.pair.front_end import pair_front_end
from motewise_core.selftest import self_test
from tests.core.kernels.sounds import SLICE, extreme_slices, reference_db, to_words
from tools.targets.ports import run_wasm

SIGNAL = default_signal()
ON_ULAB = """
from array import array
from motewise_core.pair.front_end import pair_front_end
from motewise_core.selftest import self_test
import json
engine, words, row = pair_front_end(json.load(open("signal"))), array("i", range(4096)), array("h", range(89))
open("words", "rb").readinto(words)
engine.analyse(words, row)
print(json.dumps([engine.engine, list(row), self_test(engine, words, row)]))
"""


def sound(scale, seed=0):
    """Rumble 50 dB over the treble, partly shared and three samples later in the second channel. Each has an offset."""
    rng = np.random.default_rng(seed)
    shared, *own = np.cumsum(rng.normal(size=(3, SLICE + 3)), axis=1)
    both = np.column_stack([shared[3:] + 0.5 * own[0][3:], 0.7 * shared[:-3] + 0.5 * own[1][3:]])
    both -= both.mean(axis=0)
    return to_words(scale * both / np.abs(both).max() + [0.3, -0.4])


def coherence(words):
    frames = words.T.reshape(2, -1, 512).astype(float)
    first, second = np.fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * np.hanning(513)[:-1])[..., 10:170]
    cross, power = first * second.conj(), (abs(first) ** 2 + abs(second) ** 2) / 2
    return cross.reshape(-1, 32, 5).sum(axis=(0, 2)) / power.reshape(-1, 32, 5).sum(axis=(0, 2))


def assert_right(row, words):
    assert np.abs((row[24:-1] / 1200 - 1).view(complex) - coherence(words)).max() < 0.03
    power = np.mean([10 ** (reference_db(channel.copy(), SIGNAL)[0] / 10) for channel in words.T], axis=0)
    assert np.abs(row[:24] / 16 - 140 - 10 * np.log10(power)).max() < 0.3
    first, second = np.ptp(words.astype(float), axis=0)
    assert row[-1] == pytest.approx(2400 * second / (first + second), abs=2)


@pytest.mark.parametrize("scale", [0.5, 0.01, 0.0003])
def test_a_row_matches_numpy_whatever_the_level_and_offsets(scale):
    words = sound(scale)
    assert_right(pair_rows(words, SIGNAL)[0], words)


def test_ulab_gives_the_same_row_and_passes_the_self_test():
    words = sound(0.01)
    engine, row, passed = json.loads(
        run_wasm(ON_ULAB, {"signal": json.dumps(SIGNAL).encode(), "words": words.tobytes()})
    )
    assert engine == "ulab" and passed
    assert_right(np.array(row), words)


def test_the_self_test_notices_one_wrong_twiddle():
    engine = pair_front_end(SIGNAL, allow_ulab=False)
    words, row = array("i", range(engine.samples)), array("h", range(engine.columns))
    assert self_test(engine, words, row)
    engine.tables[2][14 * 9 + 8] += 40
    assert not self_test(engine, words, row)


def test_extreme_input_stays_in_range_and_constant_input_is_silent():
    slices = list(extreme_slices(np.random.default_rng(0)))
    words = np.concatenate([np.column_stack([first, second]) for first in slices for second in slices])
    rows = pair_rows(words.astype(np.int32), SIGNAL)
    assert rows.shape[1] == column_count(SIGNAL, True)
    assert rows.min() == 0 and rows.max() <= 2400
    assert not rows[:4].any() and rows[4].any()


def test_what_the_kernels_cannot_take_is_refused():
    with pytest.raises(MotewiseError, match="two columns"):
        pair_rows(np.zeros(4096, np.int32), SIGNAL)
    with pytest.raises(MotewiseError, match="2 or 4 frames"):
        pair_rows(np.zeros((4096, 2), np.int32), SIGNAL | {"slice_frames": 8})
