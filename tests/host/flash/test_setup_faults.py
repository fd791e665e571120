"""What `flash` and `check` must not let through, and boards that are awkward to reach."""

from types import SimpleNamespace

import numpy as np
import pytest
import serial

from motewise.boards import board_names, load_board
from motewise.check import FAIL, OK, check
from motewise.errors import MotewiseError
from motewise.flash import flash_board
from motewise.link import SerialPort
from motewise.site.template import create_site_file
from motewise.synth import Road, Scene
from motewise.virtual import VirtualCluster
from tests.device.bench import looped, road_site
from tests.device.probes import is_counting

# From ESP-IDF's GPIO summaries.
STRAPPING = {"esp32": {0, 2, 5, 12, 15}, "esp32s3": {0, 3, 45, 46}, "esp32c3": {2, 8, 9}, "esp32c6": {4, 5, 8, 9, 15}}


@pytest.mark.parametrize("name", board_names())
def test_no_built_in_profile_uses_a_strapping_pin(name):
    board = load_board(name)
    assert not STRAPPING[board.chip.name] & set(board.pins.values())


@pytest.mark.parametrize(
    "chip, name, number, job",
    [("esp32", "sd", 0, "microphone"), ("esp32c3", "ws", 9, "microphone"), ("esp32", "sda", 12, "head")],
)
def test_a_wire_that_could_stop_a_boot_is_refused_though_its_profile_opens(tmp_path, chip, name, number, job):
    (tmp_path / "mine.toml").write_text(f'extends = "{chip}"\n[pins]\n{name} = {number}\n')
    board = load_board("mine.toml", tmp_path)
    with pytest.raises(MotewiseError, match=f"{name} = {number} is a strapping pin"):
        board.pins_for(job)


@pytest.mark.parametrize("channel", [12, 13])
def test_a_site_on_channel_12_or_13_opens_but_is_neither_flashed_nor_written(tmp_path, starter, channel):
    site = road_site(channel=channel)
    for role in 1, None:
        with pytest.raises(MotewiseError, match="put 1 to 11"):
            flash_board(site, starter, role, str(tmp_path / "no port"))
    with pytest.raises(MotewiseError, match="put 1 to 11"):
        create_site_file(site, tmp_path / "site.toml")


@pytest.mark.parametrize("channel, warned", [(1, False), (6, True)])
def test_flash_warns_of_a_c6_off_channel_1(tmp_path, starter, channel, warned):
    site = road_site(board="esp32c6", channel=channel)
    with VirtualCluster(site, tmp_path, speed=10) as cluster:
        assert ("use channel = 1" in str(flash_board(site, starter, 1, cluster.nodes[1].port))) == warned


@pytest.mark.parametrize("body", ["time.sleep_ms(250)", "print('waiting'); time.sleep_ms(250)", "pass"])
def test_a_board_whose_boot_script_never_ends_is_flashed_and_its_owner_told(cluster, starter, monkeypatch, body):
    monkeypatch.setattr("motewise.flash.link.BOOT_WAIT_S", 1)
    node, script = cluster.nodes[1], f"import time\nwhile True:\n    {body}\n"
    (node.folder / "boot.py").write_text(script)
    assert "boot.py never ends" in str(flash_board(road_site(), starter, 1, node.port))
    assert (node.folder / "boot.py").read_text() == script
    (node.folder / "boot.py").unlink()
    assert is_counting(cluster, node)


def test_a_cp210x_on_windows_is_opened_without_rts_ever_standing_alone(monkeypatch):
    class Cp210x(serial.SerialBase):
        """Its driver raises RTS before DTR on opening, which resets the usual board."""

        resets = 0

        def open(self):
            self.is_open = True
            self.resets += self.rts

        def _update_rts_state(self):
            self.resets += self.rts and not self.dtr

        _update_dtr_state = _update_rts_state

        def _reconfigure_port(self):
            pass

    port = Cp210x()
    monkeypatch.setattr("mpremote.transport_serial.os", SimpleNamespace(name="nt"))
    monkeypatch.setattr("serial.tools.list_ports.grep", lambda name: [SimpleNamespace(vid=0x10C4)])
    monkeypatch.setattr("serial.serial_for_url", lambda name, **settings: port)
    SerialPort("COM3")
    assert port.is_open and port.dtr and port.rts and port.resets == 0


def checked(cluster, starter, sound, site):
    cluster.nodes[1].hardware.microphone.sound = looped((sound * 2**31).astype(np.int32))
    cluster.install(starter)
    cluster.speed = 25
    return {each.topic: each for each in check(site, cluster.head.port, wait_s=0)}


def test_check_fails_a_steady_roar_and_a_channel_above_11(cluster, starter):
    noise = np.random.default_rng(0).normal(0, 10 ** (-18 / 20), 160_000).clip(-0.9, 0.9)
    findings = checked(cluster, starter, noise, road_site(channel=13))
    assert findings["microphone"].verdict == FAIL and "steady roar" in findings["microphone"].text
    assert findings["channel"].verdict == FAIL


def test_check_passes_a_rush_hour_that_is_as_loud(cluster, starter):
    scene = Scene(road_site(), Road(minutes=2, per_hour=1500, most_at_once=8, snr_db=10))
    sound = np.concatenate([block[0] for block in scene.blocks()]).astype(float)
    findings = checked(cluster, starter, (sound / sound.std() * 10 ** (-18 / 20)).clip(-0.9, 0.9), road_site())
    assert findings["microphone"].verdict == OK and "channel" not in findings
