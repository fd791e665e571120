"""What a log has of a site's current day, for a sensor to build its state message from."""

import json
from typing import Any

import numpy as np

from motewise.log import Log, SiteInfo
from motewise.log.timeline import Stretch
from motewise.report.bins import Spans
from motewise.report.clock import DAY_MS, HOUR_MS, Clock
from motewise_core.publishing.tally import MAX_COVERAGE_DELAY_MS

_SITE = "site = (SELECT id FROM site_names WHERE name = ?)"


def iso_time(clock: Clock, time_ms: int | None) -> str | None:
    if time_ms is None:
        return None
    return clock.at(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")


class Today:
    """Use it within one transaction of the log."""

    def __init__(self, log: Log, site: SiteInfo, now_ms: int) -> None:
        self.log, self.site, self.now_ms = log, site, now_ms
        self._clock = Clock(site.timezone)
        self.start_ms = self._clock.time_ms(self._clock.at(now_ms).date())
        self.from_ms = min(self.start_ms, now_ms - 2 * HOUR_MS)  # far enough back for the last whole hour
        rows = log.db.execute(
            f"""SELECT start_ms, end_ms, nodes_up, unreliable, cause FROM coverage
            WHERE {_SITE} AND start_ms > ? AND end_ms > ?""",
            (site.name, self.from_ms - DAY_MS, self.from_ms),
        )
        self.stretches: list[Stretch] = [
            (start_ms, end_ms, tuple(json.loads(up)), cause or bool(unreliable))
            for start_ms, end_ms, up, unreliable, cause in rows
        ]
        logged_ms = max((stretch[1] for stretch in self.stretches), default=0)
        # Coverage is complete up to here.
        self.settled_ms = min(logged_ms, now_ms) if now_ms - logged_ms < MAX_COVERAGE_DELAY_MS else now_ms
        edges_ms = np.array([self.start_ms, max(self.settled_ms, self.start_ms + 1)])
        observed = Spans(stretch[:2] for stretch in self.stretches if stretch[2])
        self.coverage = int(1000 * (np.diff(observed.before_ms(edges_ms)) / np.diff(edges_ms))[0]) / 1000

    def iso(self, time_ms: int | None) -> str | None:
        return iso_time(self._clock, time_ms)

    def period(self) -> dict[str, object]:
        return {"start": self.iso(self.start_ms), "coverage": self.coverage}

    def count(self) -> int:
        """Today's events of the site's sensor."""
        return int(self._aggregate("count(*)"))

    def total(self, column: str) -> float:
        """The sum of one of their columns."""
        return self._aggregate(f"total(`{column}`)")

    def latest(self, *columns: str, **equal: str) -> tuple[Any, ...] | None:
        """Those columns of the last dated event to arrive, of the events whose columns have the values given."""
        sensor = self.site.sensor_description
        only = "".join(f" AND `{column}` = ?" for column in equal)
        query = f"""SELECT {", ".join(columns)} FROM {sensor.table}
            WHERE {_SITE} AND {sensor.time_field} IS NOT NULL{only} ORDER BY seq DESC LIMIT 1"""
        return self.log.db.execute(query, (self.site.name, *equal.values())).fetchone()

    def _aggregate(self, expression: str) -> float:
        sensor = self.site.sensor_description
        query = f"SELECT {expression} FROM {sensor.table} WHERE {_SITE} AND {sensor.time_field} >= ?"
        return self.log.db.execute(query, (self.site.name, self.start_ms)).fetchone()[0]
