"""Plays a table to virtual nodes, in a loop: as voltages, as switches, or as the strength of a beacon."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

import numpy as np

from motewise._common.names import fold
from motewise.errors import MotewiseError
from motewise.recording import Recording
from motewise.sensors import readings, signal, switch
from motewise.sensors._inputs import every_ms
from motewise.site import Site
from motewise.tables import read_table
from motewise.virtual.hardware import Hardware
from motewise_core.radio import wire
from motewise_core.sampling.node import BEACON_FRAMES

MIN_EVENT_GAP_S = 0.4  # closer events are delayed, so that polling nodes keep their order
_LEAD_S = 5  # before a log's first event
_LOOP_PAUSE_S = 120
_BOUNCE_US = 5000


def _path(source: Recording | str | Path) -> Path:
    if isinstance(source, Recording) or Path(source).is_dir():
        raise MotewiseError("only microphones can play a sound recording; give these nodes a table")
    return Path(source)


class RowPlayer:
    """Each row lasts for one round."""

    def __init__(self, period_ms: int) -> None:
        self._period_us = 1000 * period_ms
        self._start_us = 0

    def rewind(self, start_us: int) -> None:
        self._start_us = start_us

    def value(self, column: np.ndarray, now_us: int) -> float | None:
        """None for an empty cell, and before the start."""
        value = column[(now_us - self._start_us) // self._period_us % len(column)]
        return None if now_us < self._start_us or math.isnan(value) else float(value)


def play_readings(site: Site, nodes: Mapping[int, Hardware], source: Recording | str | Path) -> list[RowPlayer]:
    """Each pin's input has a column. The pin floats for an empty cell."""
    table, player = read_table(_path(source)), RowPlayer(every_ms(site, readings.DEFAULT_EVERY_S))
    for node, name, settings in readings.SENSOR.inputs(site):
        if "pin" in settings:
            volts = (table.numbers(table.column(name)) - settings.get("offset", 0)) / settings.get("scale", 1)
            nodes[node.id].voltages_mv[settings["pin"]] = partial(player.value, 1000 * volts)
    return [player]


class _BeaconPath:
    """A radio gives whole dBm. They are dithered, so that the mean over a round is within 1/8 dB."""

    def __init__(self, player: RowPlayer, column: np.ndarray, beacon: Hardware) -> None:
        self._level_dbm = partial(player.value, column)
        self._beacon = beacon
        self._frames = count()

    def __call__(self, payload: bytes) -> int | None:
        if payload[0] != wire.KIND_BEACON:
            return self._beacon.radio.rssi_dbm
        level_dbm = self._level_dbm(self._beacon.timeline.now_us)
        dither_db = (next(self._frames) % BEACON_FRAMES + 0.5) / BEACON_FRAMES
        return None if level_dbm is None else math.floor(level_dbm + dither_db)


def play_levels(site: Site, nodes: Mapping[int, Hardware], source: Recording | str | Path) -> list[RowPlayer]:
    """The columns are node1, node2 and so on. For an empty cell, the beacon's frames do not reach that node."""
    table, player = read_table(_path(source)), RowPlayer(every_ms(site, signal.DEFAULT_EVERY_S))
    (beacon,) = (nodes[node.id] for node in site.nodes if node.setting("beacon"))
    for node in signal.receivers(site):
        column = table.numbers(table.column(f"node{node.id}"))
        nodes[node.id].radio.paths[beacon.radio.mac] = _BeaconPath(player, column, beacon)
    return [player]


class SwitchPlayer:
    """One switch. It bounces at each change, and leaves the wire to the pull resistor at that one's level."""

    def __init__(self, changes: Sequence[tuple[int, int]], loop_us: int, pull: str, random: Random) -> None:
        """`changes` are times and levels."""
        self._times_us, self._levels = [time_us for time_us, _ in changes], [level for _, level in changes]
        self._open_level = {"up": 1, "down": 0}.get(pull)
        self._first_level = 1 - self._levels[0] if changes else self._open_level or 0
        self._loop_us, self._random, self._start_us = loop_us, random, 0

    def rewind(self, start_us: int) -> None:
        self._start_us = start_us

    def __call__(self, now_us: int) -> int | None:
        into_us = max(0, now_us - self._start_us) % self._loop_us
        passed = bisect_right(self._times_us, into_us)
        level = self._levels[passed - 1] if passed else self._first_level
        if passed and into_us - self._times_us[passed - 1] < _BOUNCE_US:
            level = self._random.getrandbits(1)
        return None if level == self._open_level else level


def play_events(site: Site, nodes: Mapping[int, Hardware], source: Recording | str | Path) -> list[SwitchPlayer]:
    """An activity log. Events of other sensors, and with other states, are left out."""
    from motewise.activity import read_log

    log = read_log(_path(source), labelled=False)
    inputs = {fold(name): (node, switch.wiring(settings)) for node, name, settings in switch.SENSOR.inputs(site)}
    changes: dict[str, list[tuple[int, int]]] = {name: [] for name in inputs}
    played_s = 0.0
    for time_s, sensor, state in zip(log.times_s - log.times_s[0] + _LEAD_S, log.sensors, log.states, strict=True):
        name = fold(log.sensor_names[sensor])
        states = [fold(inputs[name][1][level]) for level in ("low", "high")] if name in inputs else []
        if state > 0 and fold(log.state_names[state]) in states:
            level = states.index(fold(log.state_names[state]))
            if not changes[name] or changes[name][-1][1] != level:
                played_s = max(time_s, played_s + MIN_EVENT_GAP_S)
                changes[name].append((round(1e6 * played_s), level))
    if not played_s:
        raise MotewiseError(f"{source} has no event of this site's switches; name the inputs and states as it does")
    players = []
    for name, (node, each) in inputs.items():
        hardware, loop_us = nodes[node.id], round(1e6 * (played_s + _LOOP_PAUSE_S))
        hardware.levels[each["pin"]] = player = SwitchPlayer(changes[name], loop_us, each["pull"], hardware.random)
        players.append(player)
    return players
