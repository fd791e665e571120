"""Flashed, precompiled firmware on the unix port, reached through real serial devices."""

import subprocess
import sys

import numpy as np
import pytest
import serial

from motewise.errors import MotewiseError
from motewise.flash import connect
from motewise.recording import open_recording
from motewise.synth import Road, synthesise
from motewise.virtual import VirtualCluster
from motewise.virtual.mcu import WDT_RESET
from motewise.virtual.sound import Player
from tests.device.bench import looped, road_site
from tests.device.probes import crash_of, wait_until
from tests.host.flash.test_flash import SITE

# Lends the test a hook in the running program, without changing a flashed file.
SPY = """
import gc, sys
sys.path.insert(0, "/motewise/a")
def note(name, value):
    with open(name, "a") as stream:
        print(value, file=stream)
"""
NOTE_PASSES = """
from motewise_core.road.gateway import RoadGateway
passed = RoadGateway.passed
def spy(self, a_pass):
    note("passes", "%d %d" % (a_pass.time_ms, a_pass.direction))
    passed(self, a_pass)
RoadGateway.passed = spy
"""


def noted(board, name):
    return np.loadtxt(board.folder / name, ndmin=1)


def test_mpremote_flashes_a_head_and_nodes_that_then_count_a_scene(tmp_path, starter):
    site = road_site(2)
    scene = synthesise(
        tmp_path / "road", site, Road(minutes=1.5, most_at_once=1, platoon=0, snr_db=25, ambient=["town"])
    )
    with VirtualCluster(site, tmp_path, tmp_path / "road", speed=10, loss=0.2) as cluster:
        assert all(flashed.transfer.sent for flashed in cluster.flash(starter))
        (cluster.head.folder / "boot.py").write_text(SPY + NOTE_PASSES)
        cluster.speed = 0
        cluster.run_for(0.5)
        for board in cluster.boards.values():
            board.reset()
        cluster.rewind()
        cluster.run_for(98)
        assert not any(crash_of(board) or board.hardware.microphone.lost_samples for board in cluster.boards.values())
    passes = noted(cluster.head, "passes")
    assert len(passes) >= 0.75 * len(scene.vehicles) >= 3
    for time_ms, direction in passes:
        nearest = min(scene.vehicles, key=lambda vehicle: abs(vehicle.enter_s + vehicle.leave_s - time_ms / 500))
        assert time_ms / 1000 == pytest.approx((nearest.enter_s + nearest.leave_s) / 2, abs=0.5)
        assert direction == nearest.direction


def test_a_cluster_of_16_nodes_runs_in_heavy_traffic(tmp_path, starter):
    site = road_site(16)
    synthesise(tmp_path / "road", site, Road(minutes=0.7, per_hour=900, speed_kmh=(60, 80), distractors_per_hour=0))
    with VirtualCluster(site, tmp_path, tmp_path / "road", speed=0, loss=0.1) as cluster:
        cluster.install(starter)
        cluster.run_for(42)
        for board in cluster.boards.values():
            assert not crash_of(board) and not board.at_repl and set(board.hardware.resets) == {1}
        assert cluster.head.hardware.radio.espnow.stats()[3] > 80


def test_the_frame_loop_allocates_nothing_and_the_heap_stays_flat(cluster, starter, road):
    node = cluster.nodes[1]
    cluster.speed = 0
    node.hardware.microphone.sound = looped(road[0])
    spy = """
from array import array
from motewise_device.drivers.power import Clock
from motewise_core.road.node import Node
feed, sleep_ms, state = Clock.feed, Node.sleep_ms, array("i", (0, 0, 0))
Node.sleep_ms = lambda node: 0
def spy(clock):
    feed(clock)
    state[0] += 1
    state[1] += gc.mem_alloc() != state[2]
    if state[0] % 250 == 0:
        gc.collect()
        note("heap", "%d %d" % (gc.mem_alloc(), state[1]))
        state[1] = 0
    state[2] = gc.mem_alloc()
Clock.feed = spy
"""
    (node.folder / "boot.py").write_text(SPY + spy)
    cluster.install(starter)
    cluster.run_for(330)
    heap_bytes, allocating_steps = noted(node, "heap")[1:].T
    frames = node.hardware.radio.espnow.stats()[0]
    assert len(heap_bytes) >= 8 and np.ptp(heap_bytes) < 1500 and abs(heap_bytes[-1] - heap_bytes[1]) < 500
    assert allocating_steps.sum() <= frames + 330 // 30  # and the doubles allocate when the battery is read


def test_ctrl_c_reaches_the_repl_and_a_forgotten_board_goes_back_to_work(cluster, starter):
    cluster.install(starter)
    for board in cluster.boards.values():
        board.reboot_on_open = False
    cluster.run_for(3)
    cluster.nodes[1].power_off()
    with serial.Serial(cluster.head.port, timeout=60) as port:
        port.write(b"\x03")
        assert b"Motewise stopped" in port.read_until(b">>> ")
    cluster.run_for(605)
    wait_until(lambda: cluster.head.hardware.resets[-1] == WDT_RESET and not cluster.head.at_repl)


def test_flash_reaches_a_node_that_is_asleep(cluster, starter):
    node = cluster.nodes[1]
    node.reboot_on_open = False
    cluster.install(starter)
    cluster.run_for(75)
    assert node.hardware.slept_us > 0
    with connect(node.port) as link:
        assert link.installed_folder() == "/motewise/a"


def test_a_crash_is_saved_and_the_board_restarts(cluster, starter):
    cluster.install(starter)
    node = cluster.nodes[1]
    (node.folder / "motewise/a/model.bin").write_bytes(b"MOTE" + bytes(40))
    node.reset()
    cluster.run_for(8)
    assert "wrong checksum" in crash_of(node) and WDT_RESET in node.hardware.resets


def test_a_recording_that_fails_midway_is_an_error_and_not_a_hang(cluster, starter):
    def broken(*_):
        raise MotewiseError("unreadable")

    cluster.nodes[1].hardware.microphone.sound = broken
    cluster.install(starter)
    with pytest.raises(MotewiseError, match="unreadable"):
        cluster.run_for(5)


def test_the_mpremote_command_works_and_stops_a_busy_loop(cluster):
    def mpremote(*arguments):
        command = [sys.executable, "-m", "mpremote", "connect", cluster.head.port, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

    cluster.head.reboot_on_open = False
    wait_until(lambda: cluster.head.at_repl)
    assert mpremote("cp", __file__, ":copy.py", "+", "exec", "import os; print(os.listdir('/'))").endswith(
        "['copy.py']\n"
    )
    (cluster.head.folder / "main.py").write_text("open('spinning', 'w').close()\nwhile True:\n pass\n")
    cluster.head.reset()
    wait_until((cluster.head.folder / "spinning").exists)
    assert mpremote("eval", "6 * 7") == "42\n"


def test_the_commands_flash_a_virtual_cluster_whose_flash_lasts(tmp_path, cli):
    (tmp_path / "site.toml").write_text(SITE)
    command = [sys.executable, "-m", "motewise", "virtual", "--speed", "5"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as boards:
        try:
            ports = dict(boards.stdout.readline().split() for _ in range(2))
            said = cli("flash", "starter", "--node", 1, "--port", ports["node1"], cwd=tmp_path).stdout
            with (
                pytest.raises(MotewiseError, match="already running"),
                VirtualCluster(road_site(), tmp_path / "virtual"),
            ):
                pass
        finally:
            boards.terminate()
    assert said.startswith("node 1 on virtual/node1.port (esp32, MicroPython 1.29.0): sent") and boards.returncode == 0
    assert (tmp_path / "virtual/node1/main.py").exists() and not list(tmp_path.glob("virtual/*.port"))


def test_a_recording_plays_in_a_loop_from_any_place(tmp_path):
    synthesise(tmp_path / "road", road_site(), Road(minutes=0.2))
    recording = open_recording(tmp_path / "road")
    words = np.concatenate(list(recording.words(1, {"rate_hz": 16000, "frame": 512, "slice_frames": 4})))
    player = Player(recording, 1)
    for first in (5, 150_000, len(words) - 100, 7 * len(words) + 9, 0):
        np.testing.assert_array_equal(player(first, 2048, 16000)[:, 0], looped(words)(first, 2048, 16000))


def test_virtual_flashes_its_boards_at_any_speed(tmp_path, cli):
    cli("init", "--nodes", 1, cwd=tmp_path)
    cli("virtual", "--flash", "starter", "--speed", 1000, "--minutes", 0.1, cwd=tmp_path)
    assert (tmp_path / "virtual/node1/main.py").is_file()
