"""Virtual boards charge time for computing and for flash writes."""

import pytest

from motewise.virtual import VirtualCluster
from motewise.virtual.costs import commit_us
from motewise.virtual.mcu import WDT_RESET
from tests.device.bench import road_site

CHIP_US = 82_000  # compute(10_000) took an emulated ESP32 8.75 million instructions; 1.5 cycles each at 160 MHz
TOOLS = """
import espnow, machine, network, time
def compute(turns):
    total = 0
    for turn in range(turns):
        if turn & 1:
            total = (total + abs(turn - 5)) & 0xFFFF
def timed_us(job, *arguments):
    began_us = time.ticks_us()
    job(*arguments)
    return time.ticks_diff(time.ticks_us(), began_us)
def radio():
    network.WLAN(0).active(True)
    link = espnow.ESPNow()
    link.active(True)
    link.add_peer(b"\\xff" * 6)
    return link
def note(*values):
    with open("notes", "a") as stream:
        print(*values, file=stream)
"""


def run(folder, head, node="", seconds=10):
    """The numbers that the head's script noted, and its resets."""
    for name, script in (("head", head), ("node1", node)):
        (folder / name).mkdir(parents=True)
        (folder / name / "main.py").write_text(f"{TOOLS}{script}\ntime.sleep(1000)\n")
    with VirtualCluster(road_site(), folder, speed=0) as cluster:
        cluster.run_for(seconds)
        assert not cluster.head.at_repl
        return list(map(int, (folder / "head/notes").read_text().split())), cluster.head.hardware.resets[:]


def test_computing_takes_about_as_long_as_on_a_chip_and_the_same_every_time(tmp_path):
    script = "note(timed_us(compute, 10_000), timed_us(compute, 100_000))"
    (short_us, long_us), _ = run(tmp_path / "first", script)
    assert long_us == pytest.approx(10 * short_us, rel=0.02)
    assert 0.5 < short_us / CHIP_US < 2
    assert run(tmp_path / "second", script)[0] == [short_us, long_us]


def test_a_loop_that_watches_the_clock_ends_on_time(tmp_path):
    script = """
def spin(for_ms):
    began_ms = time.ticks_ms()
    while time.ticks_diff(time.ticks_ms(), began_ms) < for_ms:
        pass
note(timed_us(spin, 200))
"""
    assert run(tmp_path, script)[0] == [pytest.approx(200_000, abs=2500)]


def test_frames_that_arrive_during_computing_keep_their_arrival_times(tmp_path):
    node = """
link = radio()
for _ in range(3):
    time.sleep_ms(100)
    link.send(b"\\xff" * 6, b"frame")
"""
    head = """
link, frame = radio(), [None, bytearray(250), 0, 0]
began_ms = time.ticks_ms()
compute(100_000)
note(time.ticks_diff(time.ticks_ms(), began_ms))
while link.recvinto(frame, 0):
    note(time.ticks_diff(frame[3], began_ms))
"""
    (busy_ms, *arrivals_ms), _ = run(tmp_path, head, node)
    assert busy_ms > 500 and arrivals_ms == pytest.approx([100, 200, 300], abs=5)


def test_computing_starves_a_watchdog_unless_it_is_fed_meanwhile(tmp_path):
    script = """
if machine.reset_cause() != machine.WDT_RESET:
    watchdog = machine.WDT(timeout=500)
    for _ in range(100):
        compute(1000)
        watchdog.feed()
    note(1)
    compute(100_000)
    watchdog.feed()
    note(2)
"""
    notes, resets = run(tmp_path, script)
    assert notes == [1] and resets[-1] == WDT_RESET


def test_counting_resumes_after_a_very_long_computation(tmp_path):
    script = "before_us = timed_us(compute, 10_000)\ncompute(2_000_000)\nnote(before_us, timed_us(compute, 10_000))"
    (before_us, after_us), _ = run(tmp_path, script, seconds=60)
    assert after_us == pytest.approx(before_us, abs=2000)


def test_an_append_erases_a_block_and_reading_is_free(tmp_path):
    script = """
def write(mode, size_bytes):
    with open("file", mode) as stream:
        stream.write(bytes(size_bytes))
def read():
    with open("file", "rb") as stream:
        assert len(stream.read()) == 10_006
note(timed_us(write, "wb", 10_000), timed_us(write, "ab", 6), timed_us(read))
"""
    expected_us = [commit_us(10_000, 10_000), commit_us(10_006, 6), 0]
    assert run(tmp_path, script)[0] == pytest.approx(expected_us, abs=2000)


@pytest.mark.parametrize(
    ("size_bytes", "written_bytes", "expected_ms"),
    [(100, 100, 0.7), (200, 6, 46.4), (4096, 6, 56.9), (4102, 6, 46.4), (4100, 6, 102.6), (10_000, 10_000, 163.7)],
)
def test_the_time_of_a_commit(size_bytes, written_bytes, expected_ms):
    assert commit_us(size_bytes, written_bytes) == round(expected_ms * 1000)
