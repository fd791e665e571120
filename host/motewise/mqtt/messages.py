"""What a gateway says to people and dashboards: each record, and the site's state. null is not known, never zero."""

import json
from typing import Any

import numpy as np

from motewise.boards.faults import LOW_MV
from motewise.link import HeadStatus
from motewise.link.messages import dbfs, head_faults, node_faults
from motewise.log import Entry, FlowEvent, Health, Log, Pass, SiteInfo
from motewise.report.bins import Traffic
from motewise.report.clock import DAY_MS, HOUR_MS, QUARTER_MS, Clock

_SETTLING_MS = 5 * 60_000  # coverage reaches the log up to this late
_SITE = "site = (SELECT id FROM site_names WHERE name = ?)"


def _iso(clock: Clock, time_ms: int | None) -> str | None:
    return (
        None
        if time_ms is None
        else clock.at(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")
    )


def record_message(entry: Entry, site: SiteInfo) -> tuple[str, dict[str, Any]] | None:
    """The last level of its topic and the message. `id` is the same whenever a record is sent again."""
    (source, record), clock = entry, Clock(site.timezone)
    if not isinstance(record, Pass | FlowEvent | Health):
        return None
    head = {"id": f"{source.name}/{record.serial}", "site": source.site}
    if isinstance(record, Pass):
        return "pass", head | {
            "time": _iso(clock, record.time_ms),
            "class": record.class_name,
            "direction": site.directions[record.direction < 0] if record.direction else None,
            "speed_kmh": record.speed_kmh,
            "confidence": record.confidence,
        }
    if isinstance(record, FlowEvent):
        facts = {name: getattr(record, name) for name in ("node", "duration_ms", "volume_l", "leak")}
        return "flow", head | {"time": _iso(clock, record.start_ms), "class": record.class_name} | facts
    if record.start_ms < 365 * DAY_MS:  # of an undated run, and no news
        return None
    period = {"start": _iso(clock, record.start_ms), "end": _iso(clock, record.end_ms)}
    return "health", head | period | {name: getattr(record, name) for name in Health._fields[3:]}


def is_road(site: SiteInfo) -> bool:
    return site.zone_m != (0, 0)


def node_ids(site: SiteInfo) -> list[int]:
    return [node.id for node in site.nodes if node.id]


def board_state(site: SiteInfo, status: HeadStatus | None) -> dict[str, Any]:
    """`nodes` follows the site file's order."""

    def battery(battery_mv: int) -> dict[str, Any]:
        return {
            "battery_v": round(battery_mv / 1000, 2) or None,
            "battery_low": battery_mv < LOW_MV if battery_mv else None,
        }

    heard = {node.id: node for node in status.nodes} if status else {}
    nodes = []
    for node_id in node_ids(site):
        node = heard.get(node_id)
        facts = {
            "id": node_id,
            "up": bool(node and node.up),
            **battery(0),
            "rssi_dbm": None,
            "floor_dbfs": None,
            "faults": [],
        }
        if node and node.silent_s is not None:
            floor = round(dbfs(node.floor_q4)) if node.floor_q4 else None
            facts |= battery(node.battery_mv)
            facts |= {"rssi_dbm": node.rssi_dbm or None, "floor_dbfs": floor, "faults": list(node_faults(node.flags))}
        nodes.append(facts)
    head = {"up": status is not None, **battery(status.battery_mv if status else 0)}
    head["faults"] = list(head_faults(status.flags)) if status else []
    return {"counting": any(node.up for node in heard.values()), "head": head, "nodes": nodes}


def count_state(log: Log, site: SiteInfo, now_ms: int) -> dict[str, Any]:
    """Today so far, and the last whole quarter and hour (any four quarters) that the log has heard of."""
    clock = Clock(site.timezone)
    today_ms = clock.time_ms(clock.at(now_ms).date())
    from_ms = min(today_ms, now_ms - 2 * HOUR_MS)
    with log.transaction():
        query = (
            f"SELECT start_ms, end_ms, nodes_up, unreliable FROM coverage WHERE {_SITE} AND start_ms > ? AND end_ms > ?"
        )
        rows = log.db.execute(query, (site.name, from_ms - DAY_MS, from_ms)).fetchall()
        passes = log.passes(site.name, from_ms)
        query = f"SELECT total(volume_l), total(leak) FROM flow_events WHERE {_SITE} AND start_ms >= ?"
        volume_l, leaks = (0, 0) if is_road(site) else log.db.execute(query, (site.name, today_ms)).fetchone()
    stretches = [(start, end, tuple(json.loads(up)), bool(unreliable)) for start, end, up, unreliable in rows]
    traffic = Traffic(site, passes, stretches)
    logged_ms = max((stretch[1] for stretch in stretches), default=0)
    settled_ms = min(logged_ms, now_ms) if now_ms - logged_ms < _SETTLING_MS else now_ms
    quarter_ms = settled_ms // QUARTER_MS * QUARTER_MS
    today = _counts(traffic, site, clock, today_ms, max(now_ms + 1000, today_ms + 1), settled_ms)
    if not is_road(site):
        known = today["coverage"] or volume_l
        water = {"volume_l": round(volume_l, 2) if known else None, "leak": bool(leaks) if known else None}
        return {"today": {"start": today["start"], "coverage": today["coverage"], **water}}
    return {
        "today": today,
        "last_15_min": _counts(traffic, site, clock, quarter_ms - QUARTER_MS, quarter_ms),
        "last_hour": _counts(traffic, site, clock, quarter_ms - HOUR_MS, quarter_ms),
    }


def _counts(
    traffic: Traffic, site: SiteInfo, clock: Clock, start_ms: int, end_ms: int, settled_ms: int | None = None
) -> dict[str, Any]:
    """A period that is still running has `settled_ms`, and its coverage is reckoned up to there."""
    bins = traffic.bins(np.array([start_ms, end_ms]))
    covered = bins if settled_ms is None else traffic.bins(np.array([start_ms, max(settled_ms, start_ms + 1)]))
    seen = bool(bins.seen[0])

    def split(names: tuple[str, ...], known: tuple[str, ...], counts: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"name": name, "count": int(counts[known.index(name)]) if seen and name in known else None}
            for name in names
        ]

    return {
        "start": _iso(clock, start_ms),
        "end": _iso(clock, end_ms) if settled_ms is None else None,
        "count": int(bins.totals[0]) if seen else None,
        "complete": seen and bool(covered.complete[0]),
        "coverage": int(1000 * covered.coverage[0]) / 1000,
        "unreliable": bool(bins.unreliable_ms[0]),
        "v85_kmh": None if np.isnan(bins.v85_kmh[0, -1]) else float(bins.v85_kmh[0, -1]),
        "classes": split(site.classes, traffic.classes, bins.counts[0].sum(axis=0)),
        "directions": split(site.directions, traffic.directions, bins.counts[0].sum(axis=1)),
    }
