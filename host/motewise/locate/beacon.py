"""A beacon's signal strengths from a log, as readings; and its known places, from a table of times."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from motewise.errors import MotewiseError
from motewise.locate.readings import Readings, node_sensors
from motewise.locate.sound import Sound
from motewise.log.events import Events, local_time
from motewise.tables import read_table

MAX_WALK_S = 60  # between two marks at different places


def beacon_levels(events: Events, source: str | Path) -> Sound:
    """A node that did not report in a round was not listening, which is not the same as hearing nothing."""
    site = events.site
    if not events.dated:
        raise MotewiseError(f"{source} has no signal strengths yet; `motewise check` tests the boards")
    names = site.inputs or ()
    nodes = [(node.id, node.x_m or 0.0, node.y_m or 0.0) for node in site.nodes if f"node{node.id}" in names]
    column = {node[0]: at for at, node in enumerate(nodes)}
    levels_db = np.full((len(events.dated), len(nodes)), np.nan)
    listening = np.zeros(levels_db.shape, bool)
    for row, event in enumerate(events.dated):
        for node, level_dbm in event.levels_dbm:
            if node in column:
                levels_db[row, column[node]] = np.nan if level_dbm is None else level_dbm
                listening[row, column[node]] = True
    times_s = np.array([event.time_ms for event in events.dated]) / 1000
    readings = Readings(levels_db, None, times_s, listening, str(source))
    return Sound(node_sensors(nodes, source), readings, True, events.notes)


def with_places(
    readings: Readings, path: str | Path, events: Events, *, decimal: str | None = None, date_order: str | None = None
) -> Readings:
    """The rows between two marks: at one place for any time, or a straight walk of up to MAX_WALK_S."""
    table = read_table(path, header=True, decimal=decimal, date_order=date_order)
    marked_s = table.times(timezone=events.site.timezone)
    marks_m = np.column_stack([table.numbers(table.column(axis, f"{axis}_m"), required=True) for axis in "xy"])
    order = np.argsort(marked_s, kind="stable")
    marked_s, marks_m, times_s = marked_s[order], marks_m[order], readings.times_s
    assert times_s is not None
    spans = (np.diff(marked_s) <= MAX_WALK_S) | (np.diff(marks_m, axis=0) == 0).all(axis=1)
    known = np.concatenate([[False], spans, [False]])[np.searchsorted(marked_s, times_s)] | np.isin(times_s, marked_s)
    known &= np.isfinite(readings.levels_db).any(axis=1)
    if not known.any():
        first, last = (local_time(events.site, events.dated[at].time_ms)[:19] for at in (0, -1))
        raise MotewiseError(
            f"{path}: the beacon was not heard between any two of its marks; give dates and times from {first} to "
            f"{last} ({events.site.timezone}), with two marks for each stop"
        )
    places_m = np.column_stack([np.interp(times_s, marked_s, axis) for axis in marks_m.T])
    return replace(readings, places_m=places_m).take(known)
