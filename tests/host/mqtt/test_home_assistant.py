"""What a dashboard sees. The rules are those of Home Assistant's pages on MQTT discovery and MQTT sensors."""

import json
import re
import signal
import subprocess
import sys

import jinja2
from hypothesis import given
from hypothesis import strategies as st

from motewise.link import HeadStatus, NodeStatus
from motewise.log import Coverage, FlowEvent, Health, Pass, open_log
from motewise.monitor import Update
from motewise.mqtt import Broker, Publisher, slug
from motewise.mqtt.discovery import discovery_messages
from motewise.mqtt.messages import board_state, count_state
from motewise.road import load_road_model
from motewise.site import load_site, site_text
from motewise.synth import Road, street, synthesise
from motewise.virtual import VirtualCluster
from tests.host.report.logs import HOUR, MINUTE, ODD, SITE, ms, write

NOW = ms("2027-06-14T09:05+01:00")
NODE = NodeStatus(1, "listening", -60, 3, {"flags": 2, "battery_mv": 3450, "floor_q4": 1100})
STATUS = HeadStatus(0, 0, 0, 0, 0, 0, 0, 0, 0, (NODE,))
KEYS = {"name", "unique_id", "state_topic", "value_template", "qos", "availability", "availability_mode", "device"}
KEYS |= {"origin", "icon", "device_class", "entity_category"}
SENSOR_KEYS = {"state_class", "unit_of_measurement", "suggested_display_precision"}
UNITS = {"voltage": "V", "speed": "km/h", "water": "L"}


def shown(configs, payloads):
    """Checks each discovery message, and returns each entity's state by name as Home Assistant would work it out."""

    def value(source, key="topic"):
        template = jinja2.Template(source.get("value_template", "{{ value }}"), undefined=jinja2.StrictUndefined)
        payload = payloads[source[key]]
        return template.render(value=payload, value_json=json.loads(payload) if payload[0] == "{" else None)

    states = {}
    for topic, config in configs.items():
        component, object_id = re.fullmatch(
            r"homeassistant/(sensor|binary_sensor)/([a-zA-Z0-9_-]+)/config", topic
        ).groups()
        assert object_id == config["unique_id"] and config["device"]["identifiers"] and config["origin"]["name"]
        state = value(config, "state_topic")
        if component == "sensor":
            assert set(config) <= KEYS | SENSOR_KEYS and config["state_class"] in ("measurement", "total_increasing")
            assert "device_class" not in config or UNITS[config["device_class"]] == config["unit_of_measurement"]
            assert state == "None" or float(state) >= 0
        else:
            assert set(config) <= KEYS and config["device_class"] in ("connectivity", "battery", "problem", "moisture")
            assert state in ("ON", "OFF", "None")
        online = [value(source) for source in config["availability"]]
        assert set(online) <= {"online", "offline"}
        states[config["name"]] = "unavailable" if "offline" in online else state
    return states


def morning(path, site):
    records = [Coverage(0, NOW - 35 * MINUTE, NOW, (1, 2)), Health(0, NOW - HOUR, NOW, 1, 3450)]
    return write(path, site, records + [Pass(n, NOW - n * MINUTE - 1, site.classes[0], -1, 40.0) for n in range(30)])


def test_a_site_with_odd_names_is_discovered(mosquitto, tmp_path):
    path, root = morning(tmp_path / "count.db", ODD), f"motewise/{slug(ODD.name)}"
    listener = mosquitto.start().listen("#")
    with Publisher(path, ODD, mosquitto.broker, now=lambda: NOW / 1000) as publisher:
        publisher(Update(None, STATUS))
        payloads = listener.until(lambda got: f"{root}/pass" in got and '"counting": true' in got[f"{root}/state"])
    configs = {topic: json.loads(text) for topic, text in payloads.items() if topic.endswith("/config")}
    states = shown(configs, payloads)
    assert {config["device"]["name"] for config in configs.values()} == {ODD.name}
    expected = {"Vehicles today": "30", "=1+1 today": "30", "{{ 7*7 }} today": "0", f"{ODD.directions[1]} today": "30"}
    expected |= {"Vehicles, last 15 minutes": "15", "Vehicles, last hour": "None", "Node 1 voltage": "3.45"}
    expected |= {"Node 1 battery": "ON", "Node 1 fault": "ON", "Node 2 link": "OFF", "Node 2 battery": "None"}
    assert expected.items() <= states.items()
    payloads = listener.until(lambda got: got[f"{root}/status"] == "offline")
    assert set(shown(configs, payloads).values()) == {"unavailable"}
    assert all(message.qos == 1 and re.fullmatch(r"[\w/-]+", message.topic, re.A) for message in listener.messages)
    passes = [json.loads(message.payload) for message in listener.messages if message.topic == f"{root}/pass"]
    assert len({each["id"] for each in passes}) == 30 and json.loads(payloads[f"{root}/health"])["battery_mv"] == 3450
    assert (passes[0]["time"], passes[0]["class"]) == ("2027-06-14T09:04:59.999+01:00", "=1+1")

    with Publisher(path, ODD._replace(nodes=ODD.nodes[:2]), mosquitto.broker):
        pass
    late = mosquitto.listen("homeassistant/#", f"{root}/status").until(lambda got: f"{root}/status" in got)
    assert set(late) - {f"{root}/status"} == {topic for topic in configs if "_node2_" not in topic}


def entities(path, site, now, status):
    with open_log(path) as log:
        state = json.dumps(count_state(log, site, now) | board_state(site, status))
    root = f"motewise/{slug(site.name)}"
    return shown(discovery_messages(Broker("unused"), site), {f"{root}/state": state, f"{root}/status": "online"})


def test_an_outage_is_never_zero_traffic(tmp_path):
    path = morning(tmp_path / "count.db", SITE)
    assert entities(path, SITE, NOW + HOUR, STATUS)["Vehicles, last 15 minutes"] == "None"
    assert entities(path, SITE, NOW + 24 * HOUR, STATUS)["Vehicles today"] == "None"
    away = entities(path, SITE, NOW, None)
    assert (away["Vehicles today"], away["Head link"]) == ("unavailable", "OFF")


def test_a_flow_meter_is_no_road(tmp_path):
    site = SITE._replace(classes=(), zone_m=(0, 0))
    path = write(tmp_path / "count.db", site, [FlowEvent(0, NOW - HOUR, 9000, 1, "tap", 2.5, leak=True)])
    states = entities(path, site, NOW, STATUS)
    assert (states["Water today"], states["Leak today"]) == ("2.5", "ON") and "Vehicles today" not in states


@given(st.lists(st.text(max_size=60) | st.sampled_from(["a/#", "a/+", "a", "A", "大型", "小型"]), unique=True))
def test_each_name_has_a_plain_slug_of_its_own(names):
    assert len(set(map(slug, names))) == len(names) and all(re.fullmatch("[a-z0-9_-]+", slug(name)) for name in names)


def test_monitor_publishes_a_virtual_street_and_leaves_a_will(mosquitto, tmp_path):
    synthesise(tmp_path / "road", street(nodes=2), Road(minutes=2, per_hour=400, seed=4))
    (tmp_path / "site.toml").write_text(f'name = "lane"\nkey = "{"5e" * 16}"\n' + site_text(street(nodes=2)))
    listener = mosquitto.start().listen("motewise/lane/+")
    with VirtualCluster(load_site(tmp_path), tmp_path / "boards", tmp_path / "road", speed=15) as cluster:
        cluster.install(load_road_model("starter"))
        command = [sys.executable, "-m", "motewise", "monitor", "--port", cluster.head.port, "--mqtt", mosquitto.url]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
            try:
                got = listener.until(lambda got: "motewise/lane/pass" in got or process.poll() is not None)
                assert got["motewise/lane/status"] == "online"
                listener.until(lambda got: json.loads(got["motewise/lane/state"])["counting"])
            finally:
                process.send_signal(signal.SIGKILL)
    listener.until(lambda got: got["motewise/lane/status"] == "offline")
