"""A sensor that the package does not know: a door contact that reports how long the door stood open."""

import json
import struct
from contextlib import nullcontext
from typing import NamedTuple

import pytest

from motewise.boards import load_board
from motewise.errors import MotewiseError
from motewise.log import SiteInfo, open_log
from motewise.monitor import loop, monitor
from motewise.monitor.view import CsvView, summary_lines
from motewise.mqtt import Publisher
from motewise.sensors import SENSORS, Pin, RecordFormat, Sensor, Setting, register_sensor
from motewise.site import load_site, make_site
from motewise.site.template import create_site_file
from motewise_core.radio.outbox import Outbox
from motewise_core.radio.service import service_radio
from motewise_core.radio.uplink import Uplink
from tests.core.store.rig import SITE, Rig, RigRadio

# The core's part.
KIND, FIELDS, LAYOUT = 40, "open_ms order", "<IB"


class DoorNode:
    def __init__(self, config, identity):
        self._outbox = Outbox(4, struct.calcsize(LAYOUT))
        self.uplink = Uplink(config, b"entropy", self._outbox, identity)

    def closed(self, opened_ms, open_ms, order):
        at = self._outbox.post(KIND, opened_ms, struct.calcsize(LAYOUT))
        struct.pack_into(LAYOUT, self._outbox.payloads, at, open_ms, order)


# The host's part.
class Opening(NamedTuple):
    serial: int
    time_ms: int | None
    node: int
    open_ms: int
    order: int  # also an SQL keyword
    elapsed_ms: int | None = None


class Door(Sensor):
    name, title, model_kind = "door", "Door contact", "door"
    program = "door_node:run"
    pins = (Pin("contact"),)
    node_settings = {"debounce_ms": Setting(20, "of the contact", {"ge": 0})}
    record = RecordFormat(KIND, FIELDS, LAYOUT)
    event_type, table, topic, columns = Opening, "openings", "door", ("node", "open_ms")

    def settings(self, site, node, board, model, methods):
        own = {"pins": board.pins_for(self.name), "debounce_ms": node.debounce_ms}
        return {"id": node.id, "key": site.key_bytes().hex(), **own}

    def objects(self, read_model, settings):
        return [DoorNode(settings, read_model().identity())]


@pytest.fixture
def door():
    register_sensor(Door())
    yield SENSORS["door"]
    del SENSORS["door"]


def door_site(**settings):
    return make_site({"name": SITE.name, "key": "00" * 16, "node": [{"id": 1, "sensor": "door", **settings}]})


def test_its_records_go_from_a_node_to_the_broker(door, mosquitto, tmp_path, monkeypatch, capsys):
    site, path, rig = door_site(), tmp_path / "count.db", Rig(nodes=1)
    (tmp_path / "mine.toml").write_text('extends = "esp32"\n[pins]\ncontact = 4\n')
    config = door.settings(site, site.node(1), load_board("mine.toml", tmp_path), None, None)
    assert (config["pins"]["contact"], config["debounce_ms"]) == (4, 20)
    node = DoorNode(config, rig.gateway.head.identity)
    rig.sleep(30)
    opened_s = rig.now_s - 8
    node.closed(rig.ticks_ms(8), 7500, 3)
    for _ in range(2):  # the first packet gets a session
        service_radio(node.uplink, RigRadio(rig), rig.ticks_ms())

    monkeypatch.setattr(loop, "connect", lambda port, clock: nullcontext(rig.connect()))
    summary = monitor(site, path, seconds=0, observers=[CsvView(site)], clock=rig)
    header, row = capsys.readouterr().out.splitlines()
    assert header == "time,node,open_ms" and row.endswith(",1,7500")
    assert next(summary_lines(site, summary)).startswith("Logged 1 openings")
    with open_log(path) as log:
        (opening,) = log.records(Opening, site.name)
    assert opening[2:] == (1, 7500, 3, None) and opening.time_ms / 1000 == pytest.approx(opened_s, abs=0.2)

    listener = mosquitto.start().listen("#")
    with Publisher(path, SiteInfo.of(site), mosquitto.broker, now=rig.time):
        payloads = listener.until(lambda got: any(topic.endswith("/door") for topic in got))
    leaves = {topic.rpartition("/")[2]: text for topic, text in payloads.items()}
    assert {"site": site.name, "node": 1, "open_ms": 7500, "order": 3}.items() <= json.loads(leaves["door"]).items()
    assert json.loads(leaves["state"])["today"]["count"] == 1
    configs = [json.loads(text) for topic, text in payloads.items() if topic.endswith("/config")]
    assert ("Openings today", "Door contact") in [(each["name"], each["device"]["model"]) for each in configs]


def test_its_settings_are_written_and_checked(door, tmp_path):
    create_site_file(door_site(debounce_ms=35), tmp_path / "site.toml")
    assert load_site(tmp_path).node(1).debounce_ms == 35
    for settings, message in [
        ({"debounce_ms": -1}, "number 1: debounce_ms should be greater than or equal to 0"),
        ({"debounce": 1}, "did you mean 'debounce_ms'"),
        ({"pulses_per_litre": 1}, 'add sensor = "flow"'),
        ({"sensor": "dor", "debounce_ms": 1}, "sensor should be .* or 'door'"),
    ]:
        with pytest.raises(MotewiseError, match=message):
            door_site(**settings)
    with pytest.raises(MotewiseError, match="add contact under"):
        load_board().pins_for("door")


def test_a_log_from_before_it_opens_unchanged_and_then_gains_its_table(tmp_path, request):
    path = tmp_path / "count.db"
    with open_log(path, write=True) as log:
        log.describe(SITE)
    before = path.read_bytes()
    request.getfixturevalue("door")
    with open_log(path) as log:
        assert not list(log.records(Opening, SITE.name)) and len(log.since(0)) == 1
    assert path.read_bytes() == before
    with open_log(path, write=True) as log:
        assert log.replace("import", SITE.name, [Opening(0, 5, 1, 9, 1)]) == 1


def test_a_record_kind_belongs_to_one_sensor():
    clashing = Door()
    clashing.record = SENSORS["flow"].record
    with pytest.raises(MotewiseError, match="door and flow both use record kind 4"):
        register_sensor(clashing)
