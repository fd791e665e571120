"""The commands against flashed firmware, through real serial devices that reboot the head when they are opened."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from motewise.check import FAIL, check
from motewise.link import connect
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.record import record
from motewise.recording import open_recording
from motewise.road.models import load_road_model
from motewise.site import load_site, make_site, save_site
from motewise.spectrum import default_signal
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster

KEY = "5e" * 16
SPEED = 25


class BoardClock:
    """Lets the host tell the time as the virtual boards do."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.monotonic, self.sleep = time.monotonic, time.sleep

    def time(self):
        return 1_800_000_000 + self._cluster.now_s


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "road"
    road = Road(minutes=3, per_hour=300, mix={"light": 0.5, "heavy": 0.5}, platoon=0, distractors_per_hour=0, seed=4)
    return folder, synthesise(folder, street(nodes=3), road).vehicles


@pytest.fixture
def site():
    return make_site(street(nodes=3).model_dump(exclude_unset=True) | {"key": KEY, "name": "Mill Lane"})


@pytest.fixture
def cluster(site, scene, tmp_path):
    with VirtualCluster(site, tmp_path / "boards", scene[0], speed=SPEED) as running:
        running.install(load_road_model("starter"))
        yield running
    assert not list(tmp_path.rglob("crash.txt"))


def await_(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def logged(path):
    with open_log(path) as log:
        return [each for site in log.sites() for each in log.records(Pass, site.name)]


@pytest.mark.slow
def test_init_flash_check_and_monitor_with_the_starter_model(cli, scene, tmp_path):
    cli("init", "--nodes", 3, cwd=tmp_path)
    site = load_site(tmp_path)
    with VirtualCluster(site, tmp_path / "boards", scene[0], speed=1) as cluster:
        cli("flash", "starter", "--head", "--port", cluster.head.port, cwd=tmp_path)
        for node_id, node in cluster.nodes.items():
            cli("flash", "starter", "--node", node_id, "--port", node.port, cwd=tmp_path)
        cluster.speed = SPEED
        checked = cli("check", "--port", cluster.head.port, "--days", 7, "-m", "starter", "--json", cwd=tmp_path)
        cluster.speed = 1
        cluster.run_for(240)
        done = cli("monitor", "--port", cluster.head.port, "--once", cwd=tmp_path)

    doubts = {(each["topic"], each["verdict"]) for each in json.loads(checked.stdout) if each["verdict"] != "ok"}
    assert not doubts
    rows, passes = list(csv.DictReader(io.StringIO(done.stdout))), logged(tmp_path / "count.db")
    assert len(rows) == len(passes) >= len(scene[1])
    true_kmh = np.array([vehicle.speed_kmh * vehicle.direction for vehicle in scene[1]])
    errors = [abs(each.speed_kmh * each.direction / true_kmh - 1).min() for each in passes if each.speed_kmh]
    assert len(errors) > 0.7 * len(passes) and np.median(errors) < 0.03
    key = site.key_bytes()
    for written in (tmp_path / "count.db").read_bytes(), (checked.stdout + done.stdout + done.stderr).encode():
        assert key not in written and key.hex().encode() not in written


def test_field_report_13_monitor_outlasts_boot_noise_unplugging_and_power_cuts(cluster, site, scene, tmp_path):
    stop, notes, log_path = threading.Event(), [], tmp_path / "count.db"
    observers = [lambda update: update.note and notes.append(update.note)]
    options = {"stop": stop, "observers": observers, "clock": BoardClock(cluster)}
    watching = threading.Thread(target=monitor, args=(site, log_path, cluster.head.port), kwargs=options)
    cluster.speed, resets = 2, len(cluster.head.hardware.resets)
    watching.start()
    try:
        await_(lambda: notes)
        assert len(cluster.head.hardware.resets) > resets, "opening the port should have rebooted the head"
        cluster.head.unplug()
        await_(lambda: len(notes) == 2)
        cluster.head.plug()
        await_(lambda: len(notes) > 2 and "connected" in notes[-1])
        cluster.head.power_off()
        cluster.head.power_on()
        await_(lambda: "rebooted" in notes[-2] and "connected" in notes[-1])
        cluster.run_for(90)
        start_s = 1_800_000_000 + cluster.rewind()
        cluster.run_for(190)
    finally:
        stop.set()
        watching.join()
    times_s = np.array([each.time_ms / 1000 - start_s for each in logged(log_path)])
    near = [np.sum(abs(times_s - (vehicle.enter_s + vehicle.leave_s) / 2) < 1) for vehicle in scene[1]]
    assert near.count(1) >= 0.8 * len(near), near


@pytest.mark.slow
def test_a_monitor_that_is_killed_loses_nothing_and_the_next_shows_its_table(cluster, site, scene, tmp_path):
    save_site(site, tmp_path / "site.toml")
    command = [sys.executable, "-m", "motewise", "monitor", "--port", cluster.head.port]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        shown = [first.stdout.readline() for _ in range(3)][1:]
        first.kill()
    before = logged(tmp_path / "count.db")
    assert all(shown) and len(before) >= 2

    ours, theirs = pty.openpty()
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as second:
        os.close(theirs)
        screen = b""
        deadline = time.monotonic() + 120
        # The battery's reading is noisy, so the first one shown may be 3.89 V.
        while not all(words in screen for words in (b"listening", b" light. ", b"-60 dBm", b"3.9")):
            if time.monotonic() > deadline:
                break
            screen += os.read(ours, 4096)
        second.send_signal(signal.SIGINT)
        while b"Logged" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    after = logged(tmp_path / "count.db")
    assert second.returncode == 0 and after[: len(before)] == before and len(after) > len(before)
    assert b"-60 dBm" in screen and b"3.9" in screen


def test_check_names_each_fault(cluster, site):
    cluster.nodes[1].hardware.microphone.slot = "right"
    cluster.nodes[2].hardware.microphone.gain = 3000
    cluster.nodes[2].hardware.battery_mv = 3100
    cluster.nodes[3].power_off()
    other = load_road_model("starter")
    other.meta["note"] = "retrained"
    findings = check(site, cluster.head.port, model=other)
    failed = {(each.board, each.topic): each.text for each in findings if each.verdict == FAIL}
    assert set(failed) == {
        ("head", "model"),
        ("node 1", "microphone"),
        ("node 2", "clipping"),
        ("node 2", "voltage"),
        ("node 3", "link"),
        ("site", "nodes"),
    }
    assert "L/R pin" in failed["node 1", "microphone"]


def test_check_notices_swapped_nodes(cluster, site):
    first, second = (cluster.nodes[node_id].hardware.microphone for node_id in (1, 2))
    first.sound, second.sound = second.sound, first.sound
    order = check(site, cluster.head.port, wait_s=400)[-1]
    assert order.verdict == FAIL and "2, 1, 3" in order.text


@pytest.mark.slow
def test_record_gives_the_levels_of_the_audio_and_trains(cli, cluster, site, scene, tmp_path):
    folder, waiting, began_s = tmp_path / "street", list(scene[1]), []

    def keys():
        if not began_s:
            began_s.append(cluster.rewind())
        due = [vehicle for vehicle in waiting if (vehicle.enter_s + vehicle.leave_s) / 2 <= cluster.now_s - began_s[0]]
        waiting[:] = [vehicle for vehicle in waiting if vehicle not in due]
        late_s = [cluster.now_s - began_s[0] - (vehicle.enter_s + vehicle.leave_s) / 2 for vehicle in due]
        return [(time.monotonic() - late / SPEED, each.name[0]) for each, late in zip(due, late_s, strict=True)]

    done = record(site, folder, cluster.head.port, minutes=3, keys=lambda: nullcontext(keys), clock=BoardClock(cluster))
    recording, offset_s = open_recording(folder), 1_800_000_000 + began_s[0] - done.start_utc_s
    heard, played = (opened.all_levels(default_signal()) for opened in (recording, open_recording(scene[0])))
    for node_id in site.node_ids:
        got, true = heard[node_id][round(offset_s / 0.128) :].mean(axis=1), played[node_id].mean(axis=1)
        assert (got >= 0).mean() > 0.97
        both = np.flatnonzero(got[:1000] >= 0)
        assert np.corrcoef(got[both], true[both])[0, 1] > 0.95
    middles_s = {(vehicle.enter_s + vehicle.leave_s) / 2 + offset_s: vehicle.name for vehicle in scene[1]}
    assert [label.name for label in recording.labels] == [middles_s[at] for at in sorted(middles_s) if at < 180]
    rows = list(csv.DictReader((folder / "hand_count.csv").read_text().splitlines()))
    assert {name: sum(int(row[name]) for row in rows) for name in site.classes} == done.tally
    assert not any(KEY.encode() in path.read_bytes() for path in folder.iterdir())
    cluster.speed = 0
    cli("train", folder, "-o", tmp_path / "street.mote")
    replayed = json.loads(cli("replay", tmp_path / "street.mote", folder, "--json").stdout)
    assert replayed["passes"] == pytest.approx(len(recording.labels), rel=0.3)


def test_record_takes_piped_keys_and_never_overwrites(cli, cluster, site, tmp_path):
    save_site(site, tmp_path / "site.toml")
    arguments = "record", tmp_path / "street", "--site", tmp_path / "site.toml", "--port", cluster.head.port
    assert "2 light, 1 heavy" in cli(*arguments, input="1x L2h-\n").stdout
    assert len(open_recording(tmp_path / "street").labels) == 3
    assert "name a new folder" in cli(*arguments, status=2).stderr
    with connect(cluster.head.port) as link:
        assert not link.live_records(0.3)


def test_a_raw_clip_is_what_the_microphone_heard_or_says_that_samples_dropped(cli, cluster, scene, tmp_path):
    cluster.speed = 1  # time runs on while a board is at its REPL, so a busy computer can make it fall behind
    done = cli("record", tmp_path / "clip.wav", "--clip", 0.2, "--port", cluster.nodes[1].port)
    clip, rate_hz = soundfile.read(tmp_path / "clip.wav")
    assert (len(clip), rate_hz) == (3200, 16000)
    sure = clip if "no samples dropped" in done.stdout else np.trim_zeros(clip, "f")[:256]
    played = np.tile(soundfile.read(scene[0] / "node1.wav")[0], 2)
    if len(sure) >= 256:
        power = correlate(played**2, np.ones(len(sure)), "valid")  # or a loud vehicle would match best
        start = (correlate(played, sure, "valid") / np.sqrt(power)).argmax()
        assert abs(played[start : start + len(sure)] - sure).max() < 1e-6
    else:
        assert "ms dropped" in done.stdout


@pytest.mark.parametrize("command", ["monitor", "check"])
def test_a_wrong_port_is_one_clear_error(cli, scene, tmp_path, command):
    assert "no such port" in cli(command, scene[0], "--port", tmp_path / "none", cwd=tmp_path, status=2).stderr
