"""The terminal and MQTT say what too few nodes could not measure."""

import json
import threading

import pytest

from motewise.check import FAIL, check
from motewise.log import Coverage, NodeInfo, Pass, open_log
from motewise.mqtt import Publisher
from motewise.mqtt.messages import board_state, count_state
from motewise.road import load_road_model
from motewise.site import site_text
from motewise.virtual import VirtualCluster
from tests.device.bench import KEY, road_site
from tests.host.mqtt.conftest import mosquitto  # noqa: F401
from tests.host.mqtt.test_home_assistant import NOW, STATUS, entities
from tests.host.report.logs import HOUR, MINUTE, SITE, write

FOUR = SITE._replace(nodes=tuple(NodeInfo(node_id, 20 * node_id, 6) for node_id in range(5)))


def state(path):
    with open_log(path) as log:
        return json.loads(json.dumps(count_state(log, FOUR, NOW) | board_state(FOUR, STATUS)))


@pytest.mark.parametrize("passes", [0, 30])
def test_one_node_of_four_gives_mqtt_no_directions(tmp_path, passes):
    records = [Pass(n, NOW - n * MINUTE - 1, "light") for n in range(passes)]
    path = write(tmp_path / "count.db", FOUR, [Coverage(0, NOW - 10 * HOUR, NOW, (1,)), *records])
    said = state(path)
    for period in "today", "last_15_min", "last_hour":
        directions = [each["count"] for each in said[period]["directions"]]
        assert directions[:2] == [None, None] and sum(directions[2:]) == said[period]["count"]
        assert [said[period][key] for key in ("complete", "cause", "nodes_up")] == [False, "too few nodes", 1]
    assert "1 of 4 nodes up, so direction and speed are not measured" in said["not_measured"]
    shown = entities(path, FOUR, NOW, STATUS)
    assert [shown[name] for name in ("north today", "Count unreliable", "Nodes down")] == ["None", "ON", "ON"]


def test_mqtt_gives_the_cause_of_unreliable_time(tmp_path):
    edges, up = [NOW - 2 * HOUR, NOW - 50 * MINUTE, NOW - 40 * MINUTE, NOW], (1, 2, 3, 4)
    stretches = [Coverage.of(n, (*edges[n : n + 2], up, cause)) for n, cause in enumerate([False, "queue", False])]
    said = state(write(tmp_path / "count.db", FOUR, stretches))
    assert [said[period]["cause"] for period in ("today", "last_hour", "last_15_min")] == ["queue", "queue", None]


def test_home_assistant_gets_the_classes_that_are_counted(mosquitto, tmp_path):  # noqa: F811
    path, listener = tmp_path / "count.db", mosquitto.start().listen("homeassistant/#")

    def names(payloads):
        return {json.loads(text)["name"] for text in payloads.values() if text}

    with Publisher(path, SITE._replace(classes=("car", "hgv")), mosquitto.broker):
        listener.until(lambda got: "hgv today" in names(got))
        write(path, SITE, [])
        assert "hgv today" not in names(listener.until(lambda got: "heavy today" in names(got)))


def test_monitor_and_check_say_what_is_not_measured(tmp_path, command, capsys, monkeypatch):
    monkeypatch.setattr("motewise.cli.monitor.stop_on_signals", threading.Event)
    site = road_site(2)
    (tmp_path / "site.toml").write_text(f'key = "{KEY}"\n' + site_text(site))
    with VirtualCluster(site, tmp_path / "boards", speed=10, reboot_on_open=False) as boards:
        boards.install(load_road_model("starter"))
        boards.nodes[2].power_off()
        boards.run_for(60)
        command(f"monitor {tmp_path} --once --port {boards.head.port} --log {tmp_path}/count.db")
        stop = threading.Event()
        stop.set()
        findings = check(site, boards.head.port, stop=stop)
    lacking = "1 of 2 nodes up, so direction and speed are not measured, and vehicles are missed"
    said = capsys.readouterr().err
    assert f"cluster: {lacking}" in said and f" minutes: {lacking}." in said
    assert ("site", "nodes", FAIL, lacking) in findings
