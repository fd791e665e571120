"""Home Assistant's MQTT discovery: one retained message for each entity, with the site as their device.

Templates pick values by position, so no name that a user chose is ever part of one.
"""

import importlib.metadata
from collections.abc import Iterator
from typing import Any

from motewise.log import SiteInfo
from motewise.mqtt.broker import Broker
from motewise.mqtt.messages import node_ids
from motewise.mqtt.topics import site_topic, slug
from motewise.sensors import Entity

_MEASUREMENT = {"state_class": "measurement"}
_DIAGNOSTIC = {"entity_category": "diagnostic"}


def discovery_messages(broker: Broker, site: SiteInfo) -> dict[str, dict[str, Any]]:
    """By topic."""
    if not broker.discovery_prefix:
        return {}
    device_id = slug(site.name) if broker.prefix == Broker.prefix else f"{slug(broker.prefix)}_{slug(site.name)}"
    version = importlib.metadata.version("motewise")
    state_topic = site_topic(broker.prefix, site.name, "state")
    gateway = {"topic": site_topic(broker.prefix, site.name, "status")}

    def while_true(expression: str) -> dict[str, str]:
        return {"topic": state_topic, "value_template": f"{{{{ 'online' if {expression} else 'offline' }}}}"}

    entities = [(entity, [gateway, while_true("value_json.counting")]) for entity in _counts(site)]
    entities += [(entity, [gateway]) for entity in _board("head", "Head", "value_json.head")]
    for at, node_id in enumerate(node_ids(site)):
        board = _board(f"node{node_id}", f"Node {node_id}", f"value_json.nodes[{at}]")
        entities += [(entity, [gateway, while_true("value_json.head.up")]) for entity in board]
    messages = {}
    for (component, entity_id, name, expression, options, subject), availability in entities:
        unique_id = f"motewise_{device_id}_{entity_id}" + ("" if subject is None else f"_{slug(subject)}")
        if component == "binary_sensor":
            expression = f"none if {expression} is none else 'ON' if {expression} else 'OFF'"
        messages[f"{broker.discovery_prefix}/{component}/{unique_id}/config"] = {
            "name": name,
            "unique_id": unique_id,
            "state_topic": state_topic,
            "value_template": f"{{{{ {expression} }}}}",
            "qos": 1,
            "availability": availability,
            "availability_mode": "all",
            "device": {
                "identifiers": [f"motewise_{device_id}"],
                "name": site.name,
                "manufacturer": "Motewise",
                "model": site.sensor_description.title,
                "sw_version": version,
            },
            "origin": {"name": "Motewise", "sw_version": version},
            **options,
        }
    return messages


def _counts(site: SiteInfo) -> Iterator[Entity]:
    percent = _MEASUREMENT | {"unit_of_measurement": "%"}
    yield Entity("sensor", "coverage", "Coverage today", "(100 * value_json.today.coverage) | round(1)", percent)
    yield Entity(
        "binary_sensor",
        "nodes_down",
        "Nodes down",
        "(value_json.not_measured is not none)",
        {"device_class": "problem"},
    )
    yield from site.sensor_description.entities(site)


def _board(board_id: str, title: str, path: str) -> Iterator[Entity]:
    for entity_id, name, key, device_class in (
        ("up", "link", "up", "connectivity"),
        ("battery_low", "battery", "battery_low", "battery"),
        ("fault", "fault", "faults", "problem"),
    ):
        options = _DIAGNOSTIC | {"device_class": device_class}
        yield Entity("binary_sensor", f"{board_id}_{entity_id}", f"{title} {name}", f"{path}.{key}", options)
    volts: dict[str, str | int] = {
        "device_class": "voltage",
        "unit_of_measurement": "V",
        "suggested_display_precision": 2,
    }
    voltage = _DIAGNOSTIC | _MEASUREMENT | volts
    yield Entity("sensor", f"{board_id}_voltage", f"{title} voltage", f"{path}.battery_v", voltage)
