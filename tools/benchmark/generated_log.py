"""Generates the log of a busy site, with outages."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from motewise.log import Coverage, Health, NodeInfo, Pass, Record, SiteInfo, Source, open_log

PER_DAY = 5900  # 2 million a year after the outages
_MINUTE_MS, _HOUR_MS, _DAY_MS = 60_000, 3_600_000, 86_400_000
_START_MS = round(1000 * datetime(2027, 1, 1, tzinfo=UTC).timestamp())
_NODES = (1, 2, 3, 4)
SITE = SiteInfo(
    "Mill Lane",
    "Europe/London",
    ("light", "heavy"),
    ("northbound", "southbound"),
    (NodeInfo(0, None, None, 20000, "esp32"), *(NodeInfo(node, 20.0 * node, 6, 6000, "esp32") for node in _NODES)),
    (-10, 90),
    speed_limit_kmh=50,
)


def _day(rng: np.random.Generator, day: int) -> Iterator[Record]:
    """As an attended monitor logs it: coverage every minute, and health every hour."""
    start_ms, hours = _START_MS + day * _DAY_MS, np.arange(1440) / 60
    weekend = (day + 4) % 7 > 4
    rate = 0.05 + np.exp(-(((hours - 13.5) / 5.5) ** 4))
    rate += (not weekend) * (1.1 * np.exp(-(((hours - 8.1) / 0.9) ** 2)) + np.exp(-(((hours - 17.2) / 1.2) ** 2)))
    up = np.ones(1440, bool)
    if day % 41 == 3:
        up[rng.integers(300, 900) :] = False
    if day % 41 == 4 or 200 <= day < 206:
        up[: 1440 if day >= 200 and day < 206 else 530] = False
    minutes = np.repeat(np.arange(1440), rng.poisson(rate * PER_DAY / 855) * up)
    times_ms = np.sort(start_ms + minutes * _MINUTE_MS + rng.integers(0, _MINUTE_MS, len(minutes)))
    heavy, direction_draw, known = rng.random((3, len(minutes)))
    speeds_kmh = rng.normal(46 - 5 * (heavy < 0.1), 7).clip(5).round(1)
    northbound = direction_draw < np.where(minutes < 720, 0.6, 0.43)
    columns = (times_ms.tolist(), (heavy < 0.1).tolist(), northbound.tolist(), speeds_kmh.tolist(), known.tolist())
    for serial, (time_ms, is_heavy, north, speed_kmh, known_draw) in enumerate(zip(*columns, strict=True)):
        direction, speed_kmh = (1 if north else -1, speed_kmh) if known_draw < 0.98 else (None, None)
        yield Pass(day * 100_000 + serial, time_ms, SITE.classes[is_heavy], direction, speed_kmh, 90, 4)
    for minute in np.flatnonzero(up).tolist():
        since_ms = start_ms + minute * _MINUTE_MS
        nodes_up = _NODES[:3] if day % 53 in (6, 7) else _NODES
        queue = day % 17 == 6 and 1020 < minute < 1075 and "queue"
        yield Coverage.of(since_ms, (since_ms, since_ms + _MINUTE_MS, nodes_up, queue))
        for node in (0, *nodes_up) if minute % 60 == 59 else ():
            period = since_ms + _MINUTE_MS - _HOUR_MS, since_ms + _MINUTE_MS
            battery_mv = round(4150 - (day % 9 + minute / 1440) * (55 + 3 * node))
            use = (310, 62, 4 * node, 700_000, -71.0 + node) if node else ()
            yield Health(since_ms << 8 | node, *period, node, battery_mv, *use)


def make_log(path: Path, days: int, site: SiteInfo = SITE, seed: int = 1) -> None:
    rng = np.random.default_rng(seed)
    with open_log(path, write=True) as log:
        log.describe(site)
        log.add(Source(f"generated:{seed}", site.name), (record for day in range(days) for record in _day(rng, day)))
