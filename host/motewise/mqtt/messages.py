"""What a gateway publishes for dashboards: each record, and the site's state. null is not known, never zero."""

from typing import Any

from motewise._common.decibels import dbfs
from motewise.boards.faults import LOW_MV, not_measured
from motewise.link import HeadStatus
from motewise.link.messages import head_faults, node_faults
from motewise.log import Entry, Health, Log, SiteInfo
from motewise.mqtt.today import Today, iso_time
from motewise.report.clock import DAY_MS, Clock
from motewise.sensors import SENSORS
from motewise_core.publishing.boards import board_health

_MAX_UNDATED_MS = 365 * DAY_MS  # an undated run's periods count from its start, so they seem to be in 1970


def record_message(entry: Entry, site: SiteInfo) -> tuple[str, dict[str, Any]] | None:
    """The last level of its topic and the message. `id` is the same whenever a record is sent again."""
    (source, record), clock = entry, Clock(site.timezone)
    if isinstance(record, SiteInfo):
        return None
    common = {"id": f"{source.name}/{record.serial}", "site": source.site}
    for sensor in SENSORS.values():
        if isinstance(record, sensor.event_type):
            time = iso_time(clock, getattr(record, sensor.time_field))
            return sensor.topic, common | {"time": time} | sensor.message(record, site)
    if not isinstance(record, Health) or record.start_ms < _MAX_UNDATED_MS:
        return None
    period = {"start": iso_time(clock, record.start_ms), "end": iso_time(clock, record.end_ms)}
    values = {name: value for name, value in record._asdict().items() if name not in ("serial", "start_ms", "end_ms")}
    return "health", common | period | values


def node_ids(site: SiteInfo) -> list[int]:
    return [node.id for node in site.nodes if node.id]


def board_state(site: SiteInfo, status: HeadStatus | None) -> dict[str, Any]:
    """`nodes` follows the site file's order."""

    heard = {node.id: node for node in status.nodes} if status else {}
    nodes = []
    for node_id in node_ids(site):
        node = heard.get(node_id)
        values = {"id": node_id, **board_health(bool(node and node.up), 0, LOW_MV, ())}
        values |= {"rssi_dbm": None, "floor_dbfs": None}
        if node and node.silent_s is not None:
            floor = round(dbfs(node.floor_q4)) if node.floor_q4 else None
            values |= board_health(node.up, node.battery_mv, LOW_MV, node_faults(node.fault_flags))
            values |= {"rssi_dbm": node.rssi_dbm or None, "floor_dbfs": floor}
        nodes.append(values)
    battery_mv, flags = (status.battery_mv, status.flags) if status else (0, 0)
    head = board_health(status is not None, battery_mv, LOW_MV, head_faults(flags))
    nodes_up = sum(node.up for node in heard.values())
    lacking = not_measured(nodes_up, len(nodes), site.sensor_description.model_kind == "road")
    return {"counting": nodes_up > 0, "not_measured": lacking or None, "head": head, "nodes": nodes}


def count_state(log: Log, site: SiteInfo, now_ms: int) -> dict[str, Any]:
    """The counts of the site's sensor."""
    with log.transaction():
        return site.sensor_description.state(Today(log, site, now_ms))
