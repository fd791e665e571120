import itertools
import random
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise.virtual import Air, Hardware, Reset
from motewise_core.radio import wire
from motewise_core.radio.status import BATTERY_MV, FLAGS
from tests.device.bench import Firmware

WRAP_MS = 1 << 30


def counting_microphone(firmware, settle_ms=256):
    """Each sample says when it was taken."""
    firmware.hardware.microphone.sound = lambda first, samples, rate: (
        np.arange(first, first + samples, dtype=np.int32) << 8
    )
    microphone = firmware.microphone.Microphone(firmware.hardware.board.pins, 16000, settle_ms)
    microphone.start()
    return microphone


@given(st.lists(st.integers(0, 150) | st.integers(0, 3000), max_size=30), st.integers(0, 5000))
def test_lost_audio_is_measured_to_one_dma_block_even_across_the_tick_wrap(stalls_ms, before_wrap_ms):
    firmware = Firmware()
    firmware.hardware.first_ticks_ms = WRAP_MS - before_wrap_ms
    firmware.hardware.reset(1)
    microphone, words = counting_microphone(firmware), array("i", bytes(8192))
    microphone.read(words)
    assert words[0] >> 8 >= 4096
    for stall_ms in stalls_ms:
        expected = (words[-1] >> 8) + len(words)
        firmware.hardware.spend(1000 * stall_ms)
        lost_ms = microphone.read(words)
        assert abs(lost_ms - ((words[-1] >> 8) - expected) / 16) <= 16


@pytest.mark.parametrize("settle_ms, discarded", [(0, 0), (100, 1792), (256, 4096), (300, 4864)])
def test_settling_discards_whole_blocks_and_no_more(settle_ms, discarded):
    firmware, words = Firmware(), array("i", bytes(8192))
    firmware.hardware.microphone.start_samples = 0
    microphone = counting_microphone(firmware, settle_ms)
    started = firmware.hardware.timeline.now_us * 16 // 1000
    assert microphone.read(words) == 0 and (words[0] >> 8) - started == discarded


@pytest.mark.parametrize("error", [-0.01, 0.01])
def test_a_drifting_sample_clock_is_not_an_overrun(error):
    firmware = Firmware()
    firmware.hardware.microphone.clock_error = error
    microphone, words = counting_microphone(firmware), array("i", bytes(8192))
    microphone.read(words)
    for _ in range(600):
        firmware.hardware.spend(40_000)
        assert microphone.read(words) == 0


@pytest.mark.parametrize("work_ms", [10, 25])
def test_radio_stalls_at_20_percent_loss_cause_no_overrun(bench, road, work_ms):
    """With a pause for the garbage collector now and then, and one send in ten that never gets its status."""
    rig = bench(road[0], loss=0.2)
    draw = random.Random(1).random
    rig.slow_down(lambda: work_ms + 10 * (draw() < 0.1))
    rig.radio.send_faults.extend("ETIMEDOUT" if draw() < 0.1 else "" for _ in range(1000))
    rig.run(360)
    assert rig.radio.espnow.stats()[2] > 5 and rig.board.radio.errors > 0
    assert rig.microphone.lost_samples == 0 and not rig.ever(wire.FLAG_OVERRUN)
    assert len(rig.notes.sightings) >= 0.8 * 3 * len(road[1])


@pytest.mark.parametrize("loss", [0.2, 0.9])
def test_nor_do_they_when_every_slice_is_sent(bench, road, monkeypatch, loss):
    rig = bench(road[0], loss=loss)
    monkeypatch.setattr(
        "motewise_core.radio.head.Head.tick", lambda head, now_ms: head.set_mode(wire.MODE_RECORD, 1000, now_ms)
    )
    monkeypatch.setattr("motewise_core.radio.head.Head.wait_ms", lambda head, now_ms: 500)
    rig.slow_down(lambda: 60)
    rig.run(60)
    assert rig.radio.espnow.stats()[0] > (100 if loss < 0.5 else 8)
    assert rig.microphone.lost_samples == 0


def test_sightings_keep_their_time_through_sleep_loss_and_the_tick_wrap(bench, road):
    rig = bench(road[0], loss=0.2)
    rig.node.hardware.first_ticks_ms = WRAP_MS - 70_000
    rig.node.hardware.reset(1)
    rig.run(120)
    heard_s = np.array([time_ms / 1000 for time_ms, _ in rig.notes.sightings])
    assert rig.node.hardware.slept_us > 0
    assert np.median([abs(heard_s - true_s).min() for true_s in road[1]]) < 0.25


def test_clipping_is_held_for_a_minute_and_one_click_is_not_clipping(bench, road, no_naps):
    quiet = np.resize(road[0][: 5 * 16000], 80 * 16000)
    click, loud = quiet.copy(), quiet.copy()
    click[40_000:40_002] = (2**31 - 1, -(2**31))
    loud[40_000:56_000] = np.resize([2**31 - 1, -(2**31)], 16_000)
    assert not bench(click).run(6).ever(wire.FLAG_CLIPPING)
    changes = [flag for flag, _ in itertools.groupby(f & wire.FLAG_CLIPPING for f in bench(loud).run(75).notes.flags)]
    assert changes == [0, wire.FLAG_CLIPPING, 0]


@pytest.mark.parametrize("true_mv, read_mv", [(4200, 4200), (3100, 3100), (None, 0), (300, 0)])
def test_the_battery_is_read_through_its_divider_or_unknown(bench, true_mv, read_mv):
    rig = bench()
    rig.node.hardware.battery_mv = true_mv
    assert rig.run(2).peer.status[BATTERY_MV] == pytest.approx(read_mv, abs=20)


def test_a_watchdog_restart_is_reported(bench):
    rig = bench()
    rig.node.hardware.reset(3)
    assert rig.run(2).peer.status[FLAGS] & wire.FLAG_WATCHDOG_RESET


def test_a_long_sleep_feeds_the_watchdog_and_a_hang_does_not():
    firmware = Firmware()
    clock = firmware.power.Clock(True)
    clock.sleep(600_000)
    assert clock.now_ms() == pytest.approx(600_000, abs=20)
    assert firmware.hardware.slept_us == pytest.approx(540e6, rel=0.015)
    with pytest.raises(Reset):
        firmware.hardware.spend(21_000_000)


@pytest.mark.parametrize("version", [1, 2])
def test_a_head_holds_a_full_packet_from_each_of_16_nodes_and_ignores_longer_frames(version):
    air = Air()
    boards = [Hardware(air=air) for _ in range(2)]
    boards[0].radio.version = version
    boards[0].reset(1)
    head, node = map(Firmware, boards)
    listener, sender = head.head_radio.HeadRadio(3, head.power.Clock(False)), node.node_radio.NodeRadio(3)
    for number in range(16):
        sender.send(bytes([number]) * 250)
    assert [listener.receive(0) for _ in range(16)] == [bytes([number]) * 250 for number in range(16)]
    sender.send(bytes(251))
    assert listener.receive(0) is None and listener.errors == 0


def test_a_pinned_node_learns_of_lost_frames_and_keeps_its_head_through_an_error():
    air = Air()
    head, node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
    listener, radio = head.head_radio.HeadRadio(3, head.power.Clock(False)), node.node_radio.NodeRadio(3)
    radio.start(0)
    radio.send(b"hello")
    listener.send(b"reply")
    assert radio.receive(50) == b"reply"
    radio.pin()
    node.hardware.radio.send_faults.append("NO_MEM")
    assert [radio.send(b"a"), radio.send(b"b")] == [False, True]
    air.loss = 1
    assert not radio.send(b"c")
    radio.unpin()
    assert radio.send(b"d")
