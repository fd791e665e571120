"""Home Assistant's MQTT discovery: one retained message for each entity, with the site as their device.

Templates pick values by position, so no name that a user chose is ever part of one.
"""

import importlib.metadata
from collections.abc import Iterator
from typing import Any

from motewise.log import SiteInfo
from motewise.mqtt.broker import Broker
from motewise.mqtt.messages import is_road, node_ids
from motewise.mqtt.topics import site_topic, slug

Entity = tuple[str, str, str, str, dict[str, Any]]  # component, id, name, template expression, and the rest
_TOTAL = {"state_class": "total_increasing", "unit_of_measurement": "vehicles", "icon": "mdi:car"}
_LEVEL = {"state_class": "measurement"}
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
    for (component, entity_id, name, expression, rest), availability in entities:
        unique_id = f"motewise_{device_id}_{entity_id}"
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
                "model": "Traffic counter" if is_road(site) else "Flow meter",
                "sw_version": version,
            },
            "origin": {"name": "Motewise", "sw_version": version},
            **rest,
        }
    return messages


def _counts(site: SiteInfo) -> Iterator[Entity]:
    today = "value_json.today"
    percent = _LEVEL | {"unit_of_measurement": "%"}
    yield "sensor", "coverage", "Coverage today", f"(100 * {today}.coverage) | round(1)", percent
    if not is_road(site):
        water = {"device_class": "water", "state_class": "total_increasing", "unit_of_measurement": "L"}
        yield "sensor", "water", "Water today", f"{today}.volume_l", water
        yield "binary_sensor", "leak", "Leak today", f"{today}.leak", {"device_class": "moisture"}
        return
    yield "sensor", "today", "Vehicles today", f"{today}.count", _TOTAL
    for group, names in ("classes", site.classes), ("directions", site.directions):
        for at, name in enumerate(names):
            yield "sensor", f"{group}_{slug(name)}", f"{name} today", f"{today}.{group}[{at}].count", _TOTAL
    for period, title in ("last_15_min", "last 15 minutes"), ("last_hour", "last hour"):
        whole = f"value_json.{period}.count if value_json.{period}.complete else none"
        yield "sensor", period, f"Vehicles, {title}", whole, _TOTAL | _LEVEL
    speed = _LEVEL | {"device_class": "speed", "unit_of_measurement": "km/h"}
    yield "sensor", "v85", "85th percentile speed today", f"{today}.v85_kmh", speed
    unreliable = "value_json.last_15_min.unreliable"
    yield "binary_sensor", "unreliable", "Count unreliable", unreliable, {"device_class": "problem"}


def _board(board_id: str, title: str, path: str) -> Iterator[Entity]:
    for entity_id, name, key, device_class in (
        ("up", "link", "up", "connectivity"),
        ("battery_low", "battery", "battery_low", "battery"),
        ("fault", "fault", "faults", "problem"),
    ):
        rest = _DIAGNOSTIC | {"device_class": device_class}
        yield "binary_sensor", f"{board_id}_{entity_id}", f"{title} {name}", f"{path}.{key}", rest
    volts = {"device_class": "voltage", "unit_of_measurement": "V", "suggested_display_precision": 2}
    yield "sensor", f"{board_id}_voltage", f"{title} voltage", f"{path}.battery_v", _DIAGNOSTIC | _LEVEL | volts
