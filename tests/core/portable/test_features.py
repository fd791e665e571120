import math
import sys
from array import array

from motewise_core import network, selftest
from motewise_core.features import front_end, has_fpu

SIGNAL = {"frame": 512, "slice_frames": 2, "band_edges": [2, 3, 20, 37, 60, 200, 256]}
HAS_ULAB = sys.platform == "webassembly"


def engines():
    return front_end(SIGNAL), front_end(SIGNAL, False)


def buffers():
    return array("i", range(1024)), array("h", range(6))


def test_ulab_is_used_where_it_exists():
    assert [engine.engine for engine in engines()] == ["ulab" if HAS_ULAB else "integer", "integer"]


def test_a_faulty_ulab_is_passed_over():
    from motewise_core.features.ulab_fft import UlabEngine

    transform = UlabEngine.transform
    UlabEngine.transform = lambda engine: None
    try:
        assert front_end(SIGNAL).engine == "integer"
    finally:
        UlabEngine.transform = transform


def test_chips_without_an_fpu_are_known():
    for chip in ("ESP32", "ESP32S3", "ESP32-S3", "ESP32P4"):
        assert has_fpu("Generic module with Octal-SPIRAM with " + chip)
    for chip in ("ESP32S2", "ESP32-S2", "ESP32-S2FN4R2", "ESP32C3", "ESP32C6"):
        assert not has_fpu("Some board with " + chip)


def test_a_tone_has_its_level_and_peak():
    words, levels_q4 = buffers()
    for n in range(1024):
        words[n] = int(math.sin(n * math.pi / 4) * (1 << 24)) - (1 << 29)
    for engine in engines():
        engine.analyse(words, levels_q4)
        assert levels_q4[4] == round(16 * (140 - 42.144))
        assert max(levels_q4[:4]) < levels_q4[4] - 16 * 70
        assert engine.peak == 256


def test_a_stuck_input_is_silent_whatever_its_low_byte():
    words, levels_q4 = buffers()
    for n in range(1024):
        words[n] = -4096 + n % 256
    for engine in engines():
        engine.analyse(words, levels_q4)
        assert engine.peak == 0 and not any(levels_q4)
    words[1023] = -4096 - 1
    engine.analyse(words, levels_q4)
    assert engine.peak == 1


def test_a_short_buffer_is_refused():
    for engine in engines():
        try:
            engine.analyse(array("i", range(1023)), buffers()[1])
        except ValueError:
            continue
        raise AssertionError


def test_the_self_test_passes():
    for engine in engines():
        assert selftest.self_test(engine, *buffers())


def test_the_self_test_notices_one_wrong_twiddle():
    engine = front_end(SIGNAL, False)
    engine.tables[2][14 * 9 + 8] += 40
    assert not selftest.self_test(engine, *buffers())


def test_the_self_test_notices_a_wrong_scale():
    for engine in engines():
        engine.offset_q8 += 64
        assert not selftest.self_test(engine, *buffers())


def test_the_self_test_notices_a_wrong_network():
    forward = network.forward
    network.forward = lambda *arguments: 1
    try:
        assert not selftest.self_test(front_end(SIGNAL), *buffers())
    finally:
        network.forward = forward
