"""A flashed head on MicroPython, whose own mbedTLS talks to a real Mosquitto."""

import json
import subprocess

import pytest

from motewise.check.wifi import wifi_problem
from motewise.errors import MotewiseError
from motewise.flash import HEAD, build_bundle
from motewise.flash.bundle import board_for
from motewise.link import connect
from motewise.link.messages import head_faults
from motewise.mqtt import Broker
from motewise.road import load_road_model
from motewise.site import make_site, site_text
from motewise.virtual import VirtualCluster
from tests.core.publishing.rig import WIFI
from tests.host.mqtt.conftest import Listener

SECRETS = {"password": "correct horse", "broker_password": "open-sesame"}


@pytest.fixture
def certify(program, tmp_path):
    def make(name, host):
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        options += f" -subj /CN={name} -addext subjectAltName=DNS:{host} -keyout {name}.key -out {name}.pem"
        subprocess.run([program("openssl"), *options.split()], check=True, cwd=tmp_path, capture_output=True)
        return tmp_path / f"{name}.pem", tmp_path / f"{name}.key"

    return make


def switch_site(**wifi):
    node = {"id": 1, "sensor": "switch", "inputs": {"door": {"pin": 4, "kind": "door"}}}
    head = {"board": "esp32s3-psram"}
    return make_site({"name": "hall", "key": "5a" * 16, "node": [node], "head": head, "wifi": WIFI | wifi})


def test_tls_is_verified_and_the_node_follows_the_access_point(certify, mosquitto, program, tmp_path):
    right, client = certify("broker", "localhost"), certify("head", "head")
    stranger, misnamed = certify("stranger", "localhost"), certify("misnamed", "elsewhere")
    (tmp_path / "trusted.pem").write_text(right[0].read_text() + misnamed[0].read_text())
    passwords = tmp_path / "passwords"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "ann", "open-sesame"], check=True)
    url = f"mqtts://localhost:{mosquitto.port}"
    files = {"broker_ca": "trusted.pem", "broker_cert": "head.pem", "broker_key": "head.key"}
    site = switch_site(broker=url, broker_username="ann", **SECRETS, **files)

    def serve(certificate, key):
        mosquitto.kill()
        mutual = f"cafile {client[0]}", "require_certificate true"
        mosquitto.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}", *mutual)

    with VirtualCluster(site, tmp_path / "boards", speed=0, reboot_on_open=False, site_folder=tmp_path) as cluster:
        cluster.install(site.sensor.board_model(site, None))
        for wrong in stranger, misnamed:
            serve(*wrong)
            cluster.head.reset()
            cluster.run_for(15)
            cluster.speed = 1
            with connect(cluster.head.port) as link:
                assert head_faults(link.latest.flags) == ("no_broker", "broker_untrusted")
                assert "broker_ca" in wifi_problem(link.latest.flags)
            cluster.speed = 0
        serve(*right)
        cluster.head.reset()
        cluster.run_for(30)
        variables = {"USERNAME": "ann", "PASSWORD": "open-sesame", "CA": right[0], "CERT": client[0], "KEY": client[1]}
        broker = Broker.from_url(url, {f"MOTEWISE_MQTT_{name}": str(value) for name, value in variables.items()})
        listener = Listener(broker, ["motewise/#"])

        def shows(condition):
            topic = "motewise/hall/state"
            return listener.until(lambda got: cluster.run_for(2) or topic in got and condition(json.loads(got[topic])))

        shows(lambda state: state["nodes"][0]["up"] and not state["head"]["faults"])
        cluster.head.hardware.station.access_point.channel = 9
        cluster.run_for(5)
        cluster.nodes[1].hardware.levels[4] = lambda now_us: 0
        shows(lambda state: state["switches"][0]["state"] == "CLOSE" and state["today"]["count"] == 1)
        cluster.nodes[1].power_off()
        died_s = cluster.now_s
        shows(lambda state: not state["counting"])
        assert cluster.now_s - died_s < 90
        cluster.head.power_off()
        listener.until(lambda got: got["motewise/hall/status"] == "offline")
    assert not list(tmp_path.rglob("crash.txt"))
    on_head = [path for path in cluster.head.folder.rglob("*") if path.name in ("config.json", "broker.key")]
    assert len(on_head) == 2 and not any(path.stat().st_mode & 0o077 for path in (*on_head, cluster.head.folder))
    public = b"".join(bytes(message.payload) for message in listener.messages) + (site_text(site) + repr(site)).encode()
    public += b"".join(path.read_bytes() for path in (tmp_path / "boards/node1").rglob("*") if path.is_file())
    assert not [secret for secret in (*SECRETS.values(), "Depot") if secret.encode() in public]


def test_one_box_stays_on_the_network_though_it_hears_no_node(mosquitto, tmp_path):
    wifi = WIFI | {"broker": f"localhost:{mosquitto.port}"}
    box = {"classes": ["light", "heavy"], "zone_m": [-10, 10], "node": [{"id": 1, "board": "esp32s3-psram"}]}
    site = make_site(box | {"name": "box", "key": "5a" * 16, "head": {"node": 1}, "wifi": wifi})
    listener = mosquitto.start().listen("motewise/box/+")
    with VirtualCluster(site, tmp_path / "boards", speed=0) as cluster:
        cluster.install(load_road_model("starter"))
        cluster.run_for(220)
    state = json.loads(listener.until(lambda got: got.get("motewise/box/status") == "offline")["motewise/box/state"])
    assert state["counting"] and state["today"]["count"] == 0 and not state["head"]["faults"]
    assert [message.payload for message in listener.messages].count(b"online") == 1


def test_flash_names_the_board_that_a_combination_needs(certify):
    def flash(board, **wifi):
        street = {
            "classes": ["light", "heavy"],
            "zone_m": [0, 60],
            "node": [{"id": n, "x_m": 15 * n} for n in (1, 2, 3, 4)],
        }
        site = make_site(street | {"key": "5a" * 16, "head": {"board": board}, "wifi": WIFI | wifi})
        return build_bundle(site, load_road_model("starter"), HEAD, board_for(site, HEAD))

    tls = {"broker": "mqtts://localhost", "broker_ca": str(certify("broker", "localhost")[0])}
    for board, wifi in ("esp32", {"broker": "localhost"}), ("esp32", tls):
        with pytest.raises(MotewiseError, match='board = "esp32s3') as refusal:
            flash(board, **wifi)
        assert "announcements.txt" in flash(str(refusal.value).split('"')[1], **wifi)


@pytest.mark.parametrize(
    ("wifi", "words"),
    [
        ({"broker": "mqtt://ann:secret-1@localhost"}, "broker_username"),
        ({"broker": "mqtts://localhost"}, "broker_ca"),
        ({"broker": "localhost", "broker_ca": "a.pem"}, "mqtts://"),
        ({"broker": "localhost", "password": "secret"}, "8 to 63"),
        ({"broker": "localhost", "broker_password": "secret-1"}, "broker_username"),
        ({"broker": "localhost", "pasword": "secret-1"}, "password"),
        ({"broker": "http://localhost"}, "URL"),
        ({"broker": "mqtt://[::1]"}, "IPv6"),
        ({"broker": "mqtts://localhost", "broker_ca": "missing.pem"}, "missing.pem"),
        ({"broker": "mqtts://localhost", "broker_ca": __file__}, "PEM certificate"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(wifi, words):
    with pytest.raises(MotewiseError, match=words) as refusal:
        site = switch_site(**wifi)
        build_bundle(site, site.sensor.board_model(site, None), HEAD, board_for(site, HEAD))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("command", [["check", "--days", 7], ["flash", "starter", "--node", 1], ["update"]])
def test_wifi_added_to_a_new_site_file_asks_for_mains_power(cli, tmp_path, command):
    cli("init", cwd=tmp_path)
    with (tmp_path / "site.toml").open("a") as stream:
        stream.write('[wifi]\nnetwork = "Depot"\nbroker = "localhost"\n')
    assert 'put power = "mains" under [head]' in cli(*command, cwd=tmp_path, status=2).stderr
