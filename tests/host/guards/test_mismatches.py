"""Files, models and heads that do not belong together are noticed."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from motewise.check import FAIL, check
from motewise.errors import MotewiseError
from motewise.flash import HEAD, flash_board
from motewise.log import open_log
from motewise.modelfile import save_model
from motewise.monitor import monitor
from motewise.record import record
from motewise.recording import open_recording
from motewise.report import build_report
from motewise.road import load_road_model
from motewise.site import save_site
from motewise.spectrum import default_signal
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tests.device.bench import road_site

OTHER_CLASSES = ["car", "van", "hgv"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def light_and_heavy():
    """The starter, as if it had been trained on some street."""
    model = load_road_model("starter")
    model.meta["host"] = {"trained_on": "a street"}
    return model


def test_a_head_is_fetched_only_with_its_own_streets_names():
    mill = road_site(2, name="Mill Lane", directions=["north", "south"], timezone="Europe/London")
    high = road_site(1, name="High Street", directions=["east", "west"], timezone="Asia/Tokyo")
    model = load_road_model("starter")
    with VirtualCluster(mill, "boards", speed=25, reboot_on_open=False) as boards:
        boards.install(model)
        boards.run_for(70)
        port = boards.head.port
        for site in high, mill.model_copy(update={"name": "High Street"}):
            with pytest.raises(MotewiseError, match="flashed for 'Mill Lane'.*nothing was fetched"):
                monitor(site, "count.db", port, seconds=0)
        with pytest.raises(MotewiseError, match="not flashed for"):
            record(site, "recording", port, minutes=0.1)
        assert ("head", "site", FAIL) in [finding[:3] for finding in check(site, port, wait_s=0)]
        flash_board(high, model, HEAD, port)  # it moves on, with its count
        monitor(high, "count.db", port, seconds=0)
    with open_log("count.db") as log:
        assert {(site.name, site.timezone, site.directions) for site in log.sites()} == {
            (site.name, site.timezone, site.directions) for site in (mill, high)
        }


@pytest.mark.parametrize("classes", [OTHER_CLASSES, ["light"], ["light", "heavy", "bicycle"]])
def test_flash_refuses_a_model_of_other_classes_before_it_opens_the_port(light_and_heavy, classes):
    with pytest.raises(MotewiseError, match=f"are light, heavy, and the site's are {', '.join(classes)}"):
        flash_board(road_site(classes=classes), light_and_heavy, HEAD, "no.port")
    with pytest.raises(MotewiseError, match="no.port"):
        flash_board(road_site(classes=["Heavy", "LIGHT"]), light_and_heavy, HEAD, "no.port")


@pytest.mark.slow
def test_the_starter_counts_on_any_site_and_names_no_class_that_the_site_lacks():
    site, starter = road_site(classes=OTHER_CLASSES), load_road_model("starter")
    with VirtualCluster(site, "boards", speed=10) as boards:
        assert "the site's are car, van, hgv" in str(flash_board(site, starter, HEAD, boards.head.port))
        monitor(site, "count.db", boards.head.port, seconds=0)
        assert ("head", "model", FAIL) not in [
            each[:3] for each in check(site, boards.head.port, wait_s=0, model=starter)
        ]
    with open_log("count.db") as log:
        assert not {"light", "heavy"} & set(log.sites()[0].classes)


def test_a_replay_reports_no_class_that_its_model_cannot_give(light_and_heavy, command, capsys):
    synthesise("lane", street(nodes=1, classes=OTHER_CLASSES), Road(minutes=1, per_hour=400))
    save_model(light_and_heavy, "other.model")
    command("replay other.model lane --log count.db")
    assert "the site's are car, van, hgv" in capsys.readouterr().err
    survey = build_report("count.db").surveys[0]
    assert survey.total and not set(survey.classes) & set(OTHER_CLASSES)


def write_channels(name, channels, rate_hz=16000):
    sound = np.random.default_rng(1).integers(-9000, 9000, (rate_hz, channels), np.int16)
    soundfile.write(name, sound, rate_hz)
    return sound


@pytest.mark.parametrize("opened, rate_hz", [("array.wav", 16000), ("array.wav", 48000), (".", 16000)])
def test_a_file_with_a_channel_for_each_node_equals_a_file_for_each(opened, rate_hz):
    site = road_site(4, node=[{"id": node_id, "x_m": 10 * node_id} for node_id in (5, 2, 3, 1)])
    sound = write_channels("array.wav", 4, rate_hz)
    for folder in ".", "split":
        save_site(site, Path(folder) / "site.toml")
    for node_id, channel in zip((1, 2, 3, 5), sound.T, strict=True):
        soundfile.write(f"split/node{node_id}.wav", channel, rate_hz)
    together, split = open_recording(opened), open_recording("split")
    assert together.site.layout() == site.layout() and "nodes 1, 2, 3, 5" in together.notes[0]
    np.testing.assert_equal(together.all_levels(default_signal()), split.all_levels(default_signal()))


def test_channels_that_are_not_the_nodes_are_never_mixed_in_silence(command, capsys):
    save_site(road_site(4, timezone="Asia/Tokyo"), "site.toml")
    write_channels("three.wav", 3)
    with pytest.raises(MotewiseError, match="3 channels.* 4 nodes"):
        open_recording("three.wav")
    write_channels("phone.wav", 2)
    command("inspect phone.wav --json --quick")
    assert "one lone microphone" in json.loads(capsys.readouterr().out)["notes"][0]
    assert open_recording("phone.wav").site.timezone == "Asia/Tokyo"
    write_channels("node2.wav", 4)
    assert "4 channels are averaged" in open_recording("node2.wav").notes[0]


def test_a_recording_of_another_layout_is_noticed_by_locate_and_virtual(command, cli):
    synthesise("lane", street(nodes=3, spacing_m=30), Road(minutes=0.1))
    command("init --nodes 3")
    command("locate calibrate site.toml --grid 16 -o field.model")
    with pytest.raises(MotewiseError, match="do not stand as"):
        command("locate find field.model lane")
    assert "at another spacing" in cli("virtual", "lane", "--minutes", 0).stderr
