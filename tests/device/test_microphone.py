"""The microphone's slack, and its pins while the board sleeps."""

from array import array

import pytest

from motewise.boards import load_board
from motewise.virtual import Hardware
from tests.device.bench import Firmware
from tests.device.test_drivers import counting_microphone


@pytest.mark.parametrize("earlier_stall_ms", [0, 1000])
def test_176_ms_may_wait_and_no_loss_of_over_2_ms_goes_unseen(earlier_stall_ms):
    for stall_ms in range(160, 260, 3):
        firmware, words = Firmware(), array("i", bytes(8192))
        microphone, part = counting_microphone(firmware), firmware.hardware.microphone
        firmware.hardware.spend(1000 * earlier_stall_ms)  # an overrun leaves later reads astride the blocks
        for _ in range(5):
            microphone.read(words)
        part.lost_samples = 0
        firmware.hardware.spend(1000 * stall_ms)
        assert microphone.read(words) == pytest.approx(part.lost_samples / 16, abs=2)
        assert stall_ms > 176 or not part.lost_samples
    assert part.lost_samples


@pytest.mark.parametrize("ack_ms", [0, 26])
def test_exchanges_with_a_head_that_acknowledges_but_never_answers_lose_no_audio(bench, road, monkeypatch, ack_ms):
    """The longest exchange: a start, the radio's own retries, and the whole wait, slice after slice."""
    monkeypatch.setattr("motewise_core.radio.head.Head.receive", lambda *_: None)
    rig = bench(road[0])
    transmit = rig.radio.transmit
    rig.radio.transmit = lambda *frame: rig.node.hardware.spend(1000 * ack_ms) or transmit(*frame)
    rig.slow_down(lambda: 45)
    rig.run(20)
    assert rig.radio.starts > 8 and rig.microphone.lost_samples == 0


@pytest.mark.parametrize("board", ["esp32s3", "esp32c3", "esp32c6"])
def test_the_clocks_are_held_low_through_light_sleep_and_released_even_after_a_reset(board):
    hardware, words = Hardware(load_board(board)), array("i", bytes(8192))
    firmware, pins = Firmware(hardware), hardware.board.pins
    counting_microphone(firmware).stop()
    firmware.power.Clock(True).sleep(70_000)
    assert hardware.slept_us > 0 and hardware.microphone.floating_us == 0
    assert hardware.microphone.held_levels == {pins["sck"]: 0, pins["ws"]: 0}
    hardware.reset(3)
    counting_microphone(Firmware(hardware)).read(words)
    assert all(words)
