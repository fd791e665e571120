"""One test for each fault that people have met on this hardware, numbered as in the field reports."""

import itertools
import time

import numpy as np
import pytest
import serial

from motewise.boards.faults import describe
from motewise.errors import MotewiseError
from motewise.flash import Link, connect, flash_board
from motewise.spectrum import default_signal
from motewise.virtual import Air, Hardware, VirtualCluster
from motewise.virtual.mcu import WDT_RESET
from motewise_core.follower import Follower
from motewise_core.radio import wire
from motewise_core.radio.status import FLAGS
from tests.device.bench import Firmware, road_site
from tests.device.probes import channel_of, is_counting
from tools.targets.ports import run_unix, run_wasm

FAULTS = 0xFFFF & ~(wire.FLAG_ULAB | wire.FLAGS_SOUND)


def spy_on(monkeypatch, method):
    calls, real = [], getattr(Follower, method)

    def spy(follower, first, *rest):
        calls.append(first if isinstance(first, int) else list(first))
        return real(follower, first, *rest)

    monkeypatch.setattr(Follower, method, spy)
    return calls


@pytest.mark.parametrize("zeros", [4096, 4096 + 8 * 2048])
def test_01_zeros_from_a_waking_microphone_are_no_fault_and_no_sound(bench, road, monkeypatch, no_naps, zeros):
    heard = spy_on(monkeypatch, "hear")
    rig = bench(road[0])
    rig.microphone.start_samples = zeros
    rig.run(5)
    assert rig.notes.flags and not rig.ever(FAULTS)
    # The step from zeros to sound must not pass for a vehicle; the town's own swells may, weakly, later on.
    assert all(time_ms > zeros / 16 + 1500 for time_ms, _ in rig.notes.sightings)
    means = np.mean(heard, axis=1)
    assert len(means) > 20 and means.min() > np.median(means) - 6 * 16


def test_02_sound_in_the_right_slot_is_a_dead_input_that_points_to_the_pin(bench, road):
    rig = bench(road[0])
    rig.microphone.slot = "right"
    rig.run(5)
    assert rig.peer.status[FLAGS] & wire.FLAG_DEAD_INPUT & wire.FLAGS_DEAF
    assert "L/R" in describe(rig.peer.status[FLAGS])[0]


def test_03_a_large_offset_and_junk_bits_change_neither_levels_nor_sightings(bench, road, monkeypatch, no_naps):
    heard = spy_on(monkeypatch, "hear")
    clean = bench(road[0]).run(55)
    levels = np.array(heard)
    heard.clear()
    dirty = bench(road[0])
    dirty.microphone.offset, dirty.microphone.junk_bits = -0.2, 14  # an SPH0645 has 18 useful bits
    dirty.run(55)
    assert np.percentile(abs(np.array(heard) - levels), 99) <= 16  # 1 dB
    assert len(clean.notes.sightings) >= 2
    np.testing.assert_allclose(dirty.notes.sightings, clean.notes.sightings, atol=64)
    assert not dirty.ever(FAULTS)


@pytest.mark.parametrize("board", ["xiao-esp32s3-sense", "Atom Echo", "no-ws.toml"])
def test_04_a_pdm_microphone_is_explained_before_any_port_is_opened(tmp_path, starter, board):
    (tmp_path / "no-ws.toml").write_text('extends = "esp32"\n[pins]\nws = false\n')
    with pytest.raises(MotewiseError, match="PDM.*reads only I2S.*INMP441"):
        flash_board(road_site(board=board), starter, 1, str(tmp_path / "no port"), folder=tmp_path)


def test_05_a_stall_past_the_dma_slack_is_noticed_measured_and_told_to_the_decoder(bench, road, monkeypatch, no_naps):
    gaps = spy_on(monkeypatch, "gap")
    rig = bench(road[0])
    work_ms = itertools.chain([5] * 30, [900], itertools.repeat(5))
    rig.slow_down(lambda: next(work_ms))
    rig.run(8)
    assert rig.microphone.lost_samples > 0 and rig.peer.status[FLAGS] & wire.FLAG_OVERRUN
    assert gaps == [pytest.approx(rig.microphone.lost_samples / 16, abs=20)]


@pytest.mark.parametrize("run, engine", [(run_unix, "integer"), (run_wasm, "ulab")])
def test_06_silence_is_finite_and_a_tone_reads_its_true_level_on_every_fft(run, engine):
    signal = default_signal()
    script = f"""
import math
from array import array
from motewise_core.features import front_end
front, levels = front_end({signal!r}), array("h", bytes(48))
print(front.engine)
for scale in (0, 0.1 * 2**31):
    front.analyse(array("i", [int(scale * math.sin(2 * math.pi * 100 * n / 512)) for n in range(2048)]), levels)
    print(min(levels), max(levels))
"""
    name, *numbers = run(script).decode().split()
    silence_low, silence_high, _, tone = map(int, numbers)
    assert (name, silence_low, silence_high) == (engine, 0, 0)
    assert tone / 16 - 140 == pytest.approx(-20, abs=0.2)


@pytest.mark.parametrize("work_ms, too_slow", [(90, False), (150, True)])
def test_07_a_node_that_cannot_keep_up_says_so(bench, road, no_naps, work_ms, too_slow):
    rig = bench(road[0])
    rig.slow_down(lambda: work_ms)
    rig.run(15)
    assert rig.notes.flags and bool(rig.peer.status[FLAGS] & wire.FLAG_TOO_SLOW) == too_slow
    assert too_slow or not rig.microphone.lost_samples


def test_08_delivery_on_channel_11_goes_on_through_repeated_sleeps():
    air = Air()
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    listener = head.head_radio.HeadRadio(11, head.power.Clock(False))
    clock, radio = node.power.Clock(True), node.node_radio.NodeRadio(11)
    for turn in range(40):
        assert radio.send(bytes([turn]))
        radio.off()
        assert node.hardware.radio.channel == 1  # forgotten
        assert listener.receive(0) == bytes([turn])
        clock.sleep(3000)
    assert node.hardware.slept_us > 50e6


def test_09_frames_hold_1_to_250_bytes_and_every_send_error_is_counted_and_survived(bench, road, monkeypatch):
    rig = bench(road[0])
    faults = ["ETIMEDOUT", "NO_MEM", "ARG", "NOT_INIT", "FULL", "NOT_FOUND", "EXIST", "IF", "CHAN"]
    rig.radio.send_faults.extend(faults)
    sizes, transmit = [], rig.radio.transmit
    monkeypatch.setattr(rig.radio, "transmit", lambda mac, frame: sizes.append(len(frame)) or transmit(mac, frame))
    rig.run(50)
    assert rig.board.radio.errors == len(faults)
    assert rig.ever(wire.FLAG_RADIO_ERRORS) and rig.notes.sightings
    assert min(sizes) >= 1 and max(sizes) <= 250
    rig.node.hardware.cancel_interrupt()
    assert rig.board.radio.send(b"") is False and rig.board.radio.errors == len(faults) + 1


def test_10_the_radio_starts_first_and_a_head_that_hears_nothing_reports_it_and_recovers(bench, road):
    """test_virtual.py has the flat heap."""
    rig = bench(road[0])
    starts, read_model = [], rig.node.boot.Board.read_model
    rig.node.boot.Board.read_model = lambda *given: starts.append(rig.radio.starts) or read_model(*given)
    rig.run(1)
    assert starts == [1]

    air = Air()
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    listener, sender = head.head_radio.HeadRadio(11, head.power.Clock(False)), node.node_radio.NodeRadio(11)
    head.hardware.radio.wedged = True
    while not listener.deaf:
        sender.send(b"unheard")
        assert listener.receive(5000) is None and head.hardware.now_s < 200
    sender.send(b"heard")
    assert listener.receive(0) == b"heard" and not listener.deaf


def test_11_a_head_never_light_sleeps_and_a_node_waits_a_minute_after_boot(bench):
    early, late = bench().run(59), bench().run(90)
    assert early.microphone.restarts == early.node.hardware.slept_us == 0
    assert late.node.hardware.slept_us > 0 and late.head.hardware.slept_us == 0
    head = Firmware()
    head.power.Clock(False).sleep(100_000)
    assert head.hardware.slept_us == 0


@pytest.mark.slow
def test_12_an_armed_watchdog_allows_a_flash_and_a_reset_mid_copy_leaves_the_old_version(cluster, starter, monkeypatch):
    node = cluster.nodes[1]
    node.reboot_on_open = False
    (node.folder / "main.py").write_text(
        "import machine, time\ndog = machine.WDT(timeout=5000)\nwhile True:\n dog.feed()\n time.sleep(1)\n"
    )
    node.reset()
    cluster.run_for(3)
    run = Link.run
    monkeypatch.setattr(Link, "run", lambda link, code: (cluster.run_for(2), run(link, code))[1])
    cluster.speed = 0.1  # so that the outcome does not depend on how busy the host is
    flash_board(road_site(), starter, 1, node.port)
    assert WDT_RESET not in node.hardware.resets and is_counting(cluster, node)

    def reset_mid_copy(link, code):
        printed = run(link, code)
        if "config.json')\nput(" in code:
            node.reset(WDT_RESET)
            raise MotewiseError("reset")
        return printed

    monkeypatch.setattr(Link, "run", reset_mid_copy)
    cluster.speed = 10
    with pytest.raises(MotewiseError, match="reset"):
        flash_board(road_site(channel=6), starter, 1, node.port)
    assert is_counting(cluster, node) and channel_of(node) == 11


def test_13_a_port_that_reboots_on_opening_and_spews_junk_is_resynchronised(tmp_path):
    """tests/gateway has the same for `monitor`."""
    with VirtualCluster(road_site(), tmp_path, speed=1) as cluster:
        cluster.run_for(2)
        with serial.Serial(cluster.head.port, timeout=60) as port:
            junk = port.read_until(b"entry 0x")
        assert b"rst:0x1" in junk and not junk.isascii() and cluster.now_s > 3.0
        time.sleep(0.2)
        with connect(cluster.head.port) as link:
            assert link.value("6 * 7") == 42


def test_14_a_miscompiled_kernel_fails_the_known_answer_test_at_boot(bench, road):
    assert not bench(road[0]).run(2).ever(wire.FLAG_SELFTEST_FAILED)
    rig = bench(road[0])
    real = rig.node.audio_loop.front_end

    def forgets_signs(*arguments):
        engine = real(*arguments)
        analyse = engine.analyse

        def wrongly(words, levels_q4):
            np.frombuffer(words, np.int32)[:] &= 0x7FFFFFFF
            analyse(words, levels_q4)

        engine.analyse = wrongly
        return engine

    rig.node.audio_loop.front_end = forgets_signs
    assert rig.run(2).peer.status[FLAGS] & wire.FLAG_SELFTEST_FAILED & wire.FLAGS_DEAF
