"""The traffic counts in a road site's MQTT state. null is not known, never zero."""

from typing import TYPE_CHECKING, Any

import numpy as np

from motewise.report.bins import Traffic
from motewise.report.clock import HOUR_MS, QUARTER_MS

if TYPE_CHECKING:
    from motewise.mqtt.today import Today


def traffic_state(today: "Today") -> dict[str, Any]:
    """Today so far, and the last whole quarter and hour (any four quarters) that have reached the log."""
    traffic = Traffic(today.site, today.log.passes(today.site.name, today.from_ms), today.stretches)
    quarter_ms = today.settled_ms // QUARTER_MS * QUARTER_MS
    end_ms = max(today.now_ms + 1000, today.start_ms + 1)
    return {
        "today": _counts(traffic, today, today.start_ms, end_ms, today.settled_ms),
        "last_15_min": _counts(traffic, today, quarter_ms - QUARTER_MS, quarter_ms),
        "last_hour": _counts(traffic, today, quarter_ms - HOUR_MS, quarter_ms),
    }


def _counts(
    traffic: Traffic, today: "Today", start_ms: int, end_ms: int, settled_ms: int | None = None
) -> dict[str, Any]:
    """A period that is still running has `settled_ms`, and its coverage is computed up to there."""
    bins = traffic.bins(np.array([start_ms, end_ms]))
    covered = bins if settled_ms is None else traffic.bins(np.array([start_ms, max(settled_ms, start_ms + 1)]))
    seen = bool(bins.seen[0])

    def split(names: tuple[str, ...], known: tuple[str, ...], counts: np.ndarray) -> list[dict[str, Any]]:
        """The site's own names keep their places. Any others follow, so that the counts add up."""
        measured = {name: int(n) for name, n in zip(known, counts, strict=True) if seen and not np.isnan(n)}
        others = [name for name, count in measured.items() if count and name not in names]
        return [{"name": name, "count": measured.get(name)} for name in (*names, *others)]

    return {
        "start": today.iso(start_ms),
        "end": today.iso(end_ms) if settled_ms is None else None,
        "count": int(bins.totals[0]) if seen else None,
        "complete": seen and bool(covered.complete[0]),
        "coverage": int(1000 * covered.coverage[0]) / 1000,
        "unreliable": bool(bins.unreliable_ms[0]),
        "cause": bins.causes[0] or None,
        "nodes_up": None if np.isnan(bins.nodes_up[0]) else round(float(bins.nodes_up[0]), 2),
        "v85_kmh": None if np.isnan(bins.v85_kmh[0, -1]) else float(bins.v85_kmh[0, -1]),
        "classes": split(today.site.classes, traffic.classes, bins.counts[0].sum(axis=0)),
        "directions": split(today.site.directions, traffic.directions, bins.by_direction[0]),
    }
