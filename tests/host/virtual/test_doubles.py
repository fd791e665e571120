"""The doubles against documented and measured behaviour of real boards."""

import calendar
from types import SimpleNamespace

import numpy as np
import pytest

from motewise.virtual import Air, Hardware, Reset

BROADCAST = b"\xff" * 6


def board(air=None, **options):
    hardware = Hardware(air=air, **options)
    return SimpleNamespace(hardware=hardware, **hardware.modules())


def station(air, version=2):
    unit = board(air)
    unit.hardware.radio.version = version
    unit.hardware.reset(1)
    unit.wlan, unit.now = unit.network.WLAN(unit.network.STA_IF), unit.espnow.ESPNow()
    unit.wlan.active(True)
    unit.now.active(True)
    unit.mac = unit.wlan.config("mac")
    return unit


def open_i2s(unit, **changes):
    I2S = unit.machine.I2S
    unit.hardware.microphone.sound = lambda first, samples, rate: np.arange(first, first + samples, dtype=np.int32) << 8
    settings = {"sck": 26, "ws": 25, "sd": 33, "mode": I2S.RX, "bits": 32, "format": I2S.MONO, "rate": 16000}
    return I2S(0, **settings | {"ibuf": 20000} | changes)


@pytest.mark.parametrize("stall_ms, lost", [(127, 0), (128, 226), (145, 482), (1000, 14050)])
def test_i2s_starts_with_zeros_blocks_and_silently_drops_the_oldest(stall_ms, lost):
    unit, start, after = board(), np.ones(4352, np.int32), np.zeros(256, np.int32)
    i2s = open_i2s(unit)
    assert i2s.readinto(start) == start.nbytes and unit.time.ticks_ms() == pytest.approx(272, abs=2)
    assert not start[:4096].any() and start[4096:].all()
    unit.time.sleep_ms(stall_ms)
    i2s.readinto(after)
    assert (after[-1] >> 8) - (start[-1] >> 8) - len(after) == lost


def test_i2s_checks_its_arguments_and_hears_nothing_on_the_wrong_pin():
    unit, words = board(), np.ones(8192, np.int32)
    assert open_i2s(unit) is open_i2s(unit)
    with pytest.raises(ValueError, match="invalid bits"):
        open_i2s(unit, bits=24)
    with pytest.raises(TypeError):
        open_i2s(unit, mck=0)
    with pytest.raises(OSError, match="22"):
        open_i2s(unit).readinto(bytearray(6))
    open_i2s(unit, sd=32).readinto(words)
    assert not words.any()


def test_espnow_errors_and_the_time_that_sends_take():
    air = Air()
    one, other = station(air), station(air)

    def fails(name, code, call, *arguments):
        with pytest.raises(OSError) as caught:
            call(*arguments)
        return caught.value.args == (code, f"ESP_ERR_ESPNOW_{name}")

    assert fails("NOT_FOUND", -12393, one.now.send, BROADCAST, b"x")
    one.now.add_peer(other.mac)
    assert fails("EXIST", -12395, one.now.add_peer, other.mac)
    assert fails("ARG", -12390, one.now.send, other.mac, b"")
    for acknowledged, took_ms in ((True, 0.8), (False, 26.8)):
        other.wlan.config(channel=1 if acknowledged else 6)
        began_us = one.time.ticks_us()
        assert one.now.send(other.mac, bytes(32)) is acknowledged
        assert (one.time.ticks_us() - began_us) / 1000 == pytest.approx(took_ms, abs=0.05)
    one.wlan.active(False)
    assert fails("IF", -12396, one.now.send, other.mac, b"x")
    one.now.active(False)
    assert fails("NOT_INIT", -12389, one.now.recv, 0)


def test_a_full_ring_drops_the_newest_but_still_acknowledges():
    air = Air()
    one, other = station(air, version=1), station(air, version=1)
    one.now.add_peer(other.mac)
    assert all(one.now.send(other.mac, bytes([n]) * 32) for n in range(13))
    assert other.now.stats()[3:] == (11, 2)
    assert [other.now.irecv(0)[1][0] for _ in range(11)] == list(range(11))
    assert other.now.recv(10) == (None, None) and list(other.now.peers_table) == [one.mac]


def test_ticks_wrap_at_2_to_the_30_and_sleep_runs_on_a_poor_clock():
    unit = board()
    unit.hardware.sleep_error = 0.01
    unit.machine.lightsleep(100_000)
    assert unit.time.ticks_ms() == pytest.approx(100_000, abs=2) and unit.hardware.now_s == pytest.approx(101, abs=0.01)
    before_ms = unit.time.ticks_ms()
    unit.time.sleep_ms((1 << 30) - 1000)
    assert unit.time.ticks_diff(unit.time.ticks_ms(), before_ms) == -1000


def test_the_watchdog_outlives_a_soft_reset_and_rtc_memory_all_but_a_power_cut():
    unit = board()
    unit.machine.RTC().memory(b"kept")
    unit.machine.WDT(timeout=1000)
    unit.machine.WDT(timeout=3000)
    unit.hardware.reset(unit.machine.SOFT_RESET)
    with pytest.raises(Reset) as caught:
        unit.time.sleep(10)
    unit.hardware.reset(caught.value.cause)
    assert (unit.hardware.now_s, unit.machine.reset_cause(), unit.machine.RTC().memory()) == (3, 3, b"kept")
    unit.hardware.reset(unit.machine.PWRON_RESET)
    assert unit.machine.RTC().memory() == b"" and unit.time.gmtime()[:3] == (2000, 1, 1)


def test_a_ds3231_counts_in_bcd_through_a_leap_day_and_says_when_it_stopped():
    unit = board(ds3231=True)
    bus = unit.machine.SoftI2C(scl=22, sda=21)
    bus.writeto_mem(0x68, 0, bytes.fromhex("58 59 23 01 28 02 28"))
    unit.time.sleep(3)
    assert bus.readfrom_mem(0x68, 0, 7) == bytes([1, 0, 0, calendar.weekday(2028, 2, 29) + 1, 0x29, 2, 0x28])
    unit.hardware.i2c_devices[0x68].lose_power()
    assert bus.readfrom_mem(0x68, 0x0F, 1)[0] & 0x80
    with pytest.raises(OSError, match="19"):
        unit.machine.SoftI2C(scl=21, sda=22).readfrom_mem(0x68, 0, 1)
