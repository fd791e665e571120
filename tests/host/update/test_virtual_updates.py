"""Whole updates of virtual boards. `python -m tools.updates` does the same in traffic, and with a cut at every step."""

import base64
import pickle
import re
import shutil
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

from motewise.errors import MotewiseError
from motewise.flash import HEAD, load_site_model
from motewise.flash.slots import SLOTS
from motewise.flash.versions import update_key
from motewise.site import load_site, make_site, site_text
from motewise.update import rollout, update_cluster
from motewise.update.radio_link import RadioLink
from motewise.virtual import VirtualCluster
from motewise.virtual.radio import Radio
from tests.core.publishing.rig import WIFI
from tests.core.store.test_first_release import BUILD, SETTINGS
from tests.device.bench import KEY, road_site
from tests.device.probes import crash_of
from tests.host.mqtt.conftest import mosquitto as mosquitto
from tools.updates.boards import BoardClock, await_rest, booted_files
from tools.updates.changes import firmware_with, next_release, retrained
from tools.updates.power_cuts import cut_update, version_of

ROOT = Path(__file__).parents[3]


def switch_site(nodes=1, pin=27, **settings):
    """Its nodes take far less of the host's time than those that listen."""
    places = [
        {"id": n + 1, "sensor": "switch", "inputs": {f"door{n}": {"pin": pin, "kind": "door"}}} for n in range(nodes)
    ]
    return make_site({"name": "house", "key": KEY, "channel": 11, "node": places} | settings)


@contextmanager
def running(site, model, folder, **options):
    with VirtualCluster(site, folder / "boards", speed=8, **options) as cluster:
        cluster.install(model)
        yield cluster


def update(cluster, site, model, **options):
    """The host's long pauses, in which it waits for sleepers, pass as fast as the boards can run."""
    clock = BoardClock(cluster)
    clock.sleep = lambda seconds: cluster.run_for(10 * seconds) if seconds >= 0.1 else time.sleep(seconds)
    return update_cluster(site, model, cluster.head.port, clock=clock, **options)


@pytest.fixture
def house(tmp_path):
    site = switch_site()
    with running(site, model := load_site_model(site, "none"), tmp_path) as cluster:
        yield cluster, [site, switch_site(channel=6)], model


@pytest.mark.slow
def test_a_model_a_channel_and_code_reach_four_sleepers_at_a_fifth_lost_with_no_key_on_the_air(
    starter, tmp_path, monkeypatch
):
    requests, frames, run, transmit = [], [], RadioLink.run, Radio.transmit
    monkeypatch.setattr(RadioLink, "run", lambda link, code: requests.append(code) or run(link, code))
    monkeypatch.setattr(
        Radio, "transmit", lambda radio, mac, frame: frames.append(frame) or transmit(radio, mac, frame)
    )
    battery = {"power": "battery"}
    site, model = road_site(4, channel=6, head=battery), retrained(starter)
    with running(road_site(4, head=battery), starter, tmp_path, loss=0.2) as cluster, next_release():
        cluster.run_for(100)  # the road is empty, so one node is sent to sleep for a whole shift
        assert all(board.hardware.slept_us for board in cluster.boards.values())
        updated = update(cluster, site, model)
        assert version_of(cluster, [site], model) == 0 and not any(map(crash_of, cluster.boards.values()))
        config = booted_files(cluster.head)["config.json"]
    for node_id in site.node_ids:
        assert updated.transfers[node_id].sent == ["motewise_device/programs/health.mpy", "model.bin", "config.json"]
    sent = "".join(requests)
    content = b"".join(zlib.decompress(base64.b64decode(text), -12) for text in re.findall(r"put\(f,b'(.*?)'", sent))
    assert b'"channel": 6' in content
    board_key = bytes.fromhex(re.search(rb'"key": "(\w+)"', config)[1].decode())
    for key in site.key_bytes(), board_key, *(update_key(site, node_id) for node_id in site.node_ids):
        assert not any(form in b"".join([content, sent.encode(), *frames]) for form in (key, key.hex().encode()))


@pytest.mark.parametrize(
    ("roles", "step", "version"),
    [
        ([HEAD, 1], "node 1 os.rename", 0),
        pytest.param([HEAD, 1], "node 1 f=create('/motewise/b/config.json", 0, marks=pytest.mark.slow),
        pytest.param([HEAD, 1], "head.port os.rename", 1, marks=pytest.mark.slow),
        pytest.param([1], "node 1 for n in", 1, marks=pytest.mark.slow),
    ],
)
def test_a_power_cut_leaves_all_boards_whole_on_one_version_and_in_reach(house, roles, step, version):
    cluster, sites, model = house
    assert cut_update(cluster, sites[1], model, roles, lambda text: text.startswith(step))
    await_rest(cluster)
    assert version_of(cluster, sites, model) == version


@pytest.mark.slow
def test_firmware_that_crashes_a_node_is_taken_back_from_every_board(house, monkeypatch):
    cluster, sites, model = house
    monkeypatch.setattr(rollout, "_JOIN_S", 70)
    broken = firmware_with("motewise_device/programs/sensor_loop.py", "asleep_ms = 0\n    while", "1 // 0\n    while")
    with broken, pytest.raises(MotewiseError, match=r"node 1 did not rejoin .* the cluster has gone back"):
        update(cluster, sites[1], model)
    assert "ZeroDivisionError" in crash_of(cluster.nodes[1])
    await_rest(cluster)
    assert version_of(cluster, sites, model) == 0


@pytest.mark.slow
def test_a_missing_node_stops_the_update_or_is_left_out_and_reached_later(tmp_path, monkeypatch):
    monkeypatch.setattr(rollout, "_WAKE_S", 70)
    site = switch_site(2)
    with running(site, model := load_site_model(site, "none"), tmp_path) as cluster:
        cluster.nodes[2].power_off()
        before = list(map(booted_files, cluster.boards.values()))
        with next_release():
            with pytest.raises(MotewiseError, match=r"node 2: not heard .* nothing has changed.* --without 2"):
                update(cluster, site, model)
            assert list(map(booted_files, cluster.boards.values())) == before
            assert "node 2 was left out; run the update again" in str(update(cluster, site, model, without=[2]))
            cluster.nodes[2].power_on()
            done = update(cluster, site, model).transfers
            assert [role for role in done if done[role]] == [2]
            assert version_of(cluster, [site], model) == 0


@pytest.mark.slow
def test_a_node_that_misses_a_change_of_channel_is_fetched_from_the_old_one(tmp_path, monkeypatch):
    monkeypatch.setattr(rollout, "_WAKE_S", 70)
    site, moved = switch_site(2), switch_site(2, channel=6)
    with running(site, model := load_site_model(site, "none"), tmp_path) as cluster:
        cluster.nodes[2].power_off()
        with pytest.raises(MotewiseError, match=r"--without 2 \(it stays on channel 11"):
            update(cluster, moved, model)
        assert "node 2 was left out; it stays on channel 11" in str(update(cluster, moved, model, without=[2]))
        cluster.nodes[2].power_on()
        update(cluster, site, model, without=[2])
        update(cluster, moved, model)
        assert version_of(cluster, [moved], model) == 0


@pytest.mark.slow
def test_a_head_goes_on_wifi_and_takes_new_code_there_and_a_wrong_password_is_reported(mosquitto, tmp_path):
    def site_with(**wifi):
        return switch_site(head={"board": "esp32s3"}, wifi=WIFI | {"broker": f"localhost:{mosquitto.port}"} | wifi)

    mosquitto.start()
    site, wired = site_with(), switch_site(head={"board": "esp32s3"})
    with running(site, model := load_site_model(site, "none"), tmp_path) as cluster:
        assert cluster.head.hardware.station.access_point.channel != site.channel
        for each in wired, site:
            assert not update(cluster, each, model).warnings
            assert version_of(cluster, [each], model) == 0
        with next_release():
            assert not update(cluster, site, model).warnings
            assert version_of(cluster, [site], model) == 0
            (warning,) = update(cluster, site_with(password="wrong horse"), model).warnings
    assert "not publishing" in warning and "password" in warning


def test_one_box_is_updated_and_its_head_cannot_leave_it(starter, tmp_path):
    """That head would call its own node to the update, and never start again."""
    site = road_site(head={"node": 1, "power": "battery", "ds3231": True}, board="esp32s3")
    with running(site, starter, tmp_path) as cluster:
        with pytest.raises(MotewiseError, match="this head runs node 1.* by cable"):
            update(cluster, road_site(board="esp32s3"), starter)
        cluster.run_for(70)
        assert cluster.head.hardware.slept_us
        assert list(update(cluster, site, retrained(starter)).transfers) == [HEAD]
        assert version_of(cluster, [site], retrained(starter)) == 0 and not crash_of(cluster.head)


def test_the_wrong_board_site_or_key_is_refused(house):
    cluster, sites, model = house
    for site, port, message in [
        (sites[1], cluster.nodes[1].port, "is node 1; plug in the head"),
        (switch_site(name="barn"), cluster.head.port, "is for the site 'house'"),
        (switch_site(key="77" * 16), cluster.head.port, "has another key"),
    ]:
        with pytest.raises(MotewiseError, match=message):
            update_cluster(site, model, port)
    assert version_of(cluster, sites, model) == 0


def test_boards_of_the_first_release_are_named_and_left_alone(first_release, starter, tmp_path, monkeypatch):
    monkeypatch.setattr(rollout, "_WAKE_S", 20)
    monkeypatch.setattr(rollout, "_CALL_S", 3)
    built = subprocess.run([sys.executable, "-c", BUILD], env=first_release.env, capture_output=True, check=True)
    site = make_site(SETTINGS | {"node": [{"id": 1}]})
    with running(site, starter, tmp_path) as cluster:
        released = list(zip(cluster.boards.values(), pickle.loads(built.stdout), strict=True))
        for (board, files), name in zip(reversed(released), ["node 1", "head"], strict=True):
            board.power_off()
            shutil.rmtree(slot := board.folder / SLOTS[0][1:])
            for path, content in files.items():
                (slot / path).parent.mkdir(parents=True, exist_ok=True)
                (slot / path).write_bytes(content)
            board.power_on()
            with pytest.raises(MotewiseError, match=f"{name}.*older Motewise"):
                update(cluster, site, starter)
            assert booted_files(board) == files


def test_the_command_changes_one_nodes_wiring_and_leaves_the_head_alone(house, cli, tmp_path):
    cluster, _, model = house
    (tmp_path / "site.toml").write_text(f'key = "{KEY}"\n' + site_text(switch_site(pin=26)))
    done = cli("update", "--port", cluster.head.port, cwd=tmp_path)
    assert re.fullmatch(r"head: up to date\nnode 1: sent 1 files \(0\.\d kB\), \d+ unchanged\n", done.stdout)
    assert {"Keeping the model: none", "node 1: receiving", "node 1: updated"} <= set(done.stderr.splitlines())
    assert version_of(cluster, [load_site(tmp_path)], model) == 0


def test_wiring_that_leaves_a_microphone_dead_is_taken_back(starter, tmp_path, monkeypatch):
    monkeypatch.setattr(rollout, "_CALL_S", 10)
    profile = (ROOT / "boards/esp32.toml").read_text()
    (tmp_path / "rewired.toml").write_text(profile.replace("sd = 33", "sd = 32"))
    rewired = road_site(node=[{"id": 1, "x_m": 0.0, "y_m": 6.0, "board": "rewired.toml"}])
    with running(road_site(), starter, tmp_path) as cluster:
        with pytest.raises(MotewiseError, match=r"node 1 reports dead_input .* old version again"):
            update(cluster, rewired, starter, folder=tmp_path)
        await_rest(cluster)
        assert version_of(cluster, [road_site()], starter) == 0
