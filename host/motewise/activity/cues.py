"""Cues, such as "D01 is OPEN", and what is remembered of them at each event or of a whole episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from motewise._common.names import quoted
from motewise.activity.logs import Log, Names
from motewise.errors import MotewiseError
from motewise.jit import compiled

MAX_SENSORS = 500
MAX_CUES = 1500
PAUSE_S = 1800.0  # after so long a silence, nothing earlier counts

# Traces are 1 when a cue comes, and then fade: over 2, 8 and 30 events; over five minutes, or at once when the sensor
# changes state; and as other objects are used, which outlasts a walk past any number of motion sensors.
TRACES = 5
RECENT, HANDLED = 1, 4
_FADE_EVENTS = (2.0, 8.0, 30.0)
_FADE_STATE_S = 300.0
_FADE_OBJECTS = 2.0
_FADE_HANDLED_EVENTS = 150.0

SUMMARIES = 4  # for each cue in an episode: whether it came, how often, how early and how late
_LOW, _HIGH = "low", "high"  # states are in capitals, so these are never a sensor's own


class Vocabulary:
    """The sensors and cues met in training. A reading is low or high against its sensor's median."""

    def __init__(self, meta: dict[str, Any]) -> None:
        self.meta = meta
        self.sensors = Names(meta["sensors"])
        self.sensor_of = np.array([sensor for sensor, _ in meta["cues"]], np.int32)
        self.cue_names = [f"{'_'.join(meta['sensors'][sensor].split())}={state}" for sensor, state in meta["cues"]]
        self._states = Names(state for _, state in meta["cues"])
        self._cue_at = np.full((len(meta["sensors"]) + 1, len(self._states.names) + 1), -1, np.int32)
        self._cue_at[self.sensor_of, [self._states.find(state) for _, state in meta["cues"]]] = np.arange(len(self))
        self._medians = np.array([*meta["medians"], 0.0])

    def __len__(self) -> int:
        return len(self.sensor_of)

    @classmethod
    def of(cls, logs: Sequence[Log]) -> "Vocabulary":
        sensors, states = Names(), Names()
        cues: set[tuple[int, str]] = set()
        readings: dict[int, list[np.ndarray]] = {}
        for log in logs:
            pairs = np.unique((log.sensors.astype(np.int64) * len(log.state_names) + log.states)[log.states >= 0])
            for own, state in zip(*np.divmod(pairs, len(log.state_names)), strict=True):
                sensor = sensors.add(log.sensor_names[own])
                if state:
                    cues.add((sensor, states.names[states.add(log.state_names[state])]))
                else:
                    cues |= {(sensor, states.names[states.add(level)]) for level in (_LOW, _HIGH)}
                    readings.setdefault(sensor, []).append(log.readings[(log.sensors == own) & (log.states == 0)])
                if len(sensors.names) > MAX_SENSORS or len(cues) > MAX_CUES:
                    raise MotewiseError(
                        f"{log.name}: {quoted(log.sensor_names[own])} passes the limit of {MAX_SENSORS} sensors with "
                        f"{MAX_CUES} states in all; check the sensor and value columns, or leave sensors out"
                    )
        medians = [float(np.median(np.concatenate(readings.get(at, [[0.0]])))) for at in range(len(sensors.names))]
        return cls({"sensors": sensors.names, "cues": sorted(map(list, cues)), "medians": medians})

    def cues(self, log: Log) -> np.ndarray:
        """Each event's cue, or -1 for a sensor or a state that training never met."""
        sensors = places_in(self.sensors, log.sensor_names)[log.sensors]
        states = places_in(self._states, [*log.state_names, ""])[log.states]
        levels = np.where(log.readings > self._medians[sensors], self._states.find(_HIGH), self._states.find(_LOW))
        return self._cue_at[sensors, np.where(log.states == 0, levels, states)]


def places_in(known: Names, names: Sequence[str]) -> np.ndarray:
    return np.array([known.find(name) for name in names], np.int32)


def waits(times_s: np.ndarray) -> np.ndarray:
    """The seconds before each event. The first follows a pause."""
    return np.diff(times_s, prepend=-np.inf)


class Memory:
    """The traces of a stream that is given a block at a time. They never depend on later events."""

    def __init__(self, sensor_of: np.ndarray, on_object: np.ndarray) -> None:
        self._sensor_of, self._on_object = sensor_of, on_object
        self._traces = np.zeros((TRACES, len(sensor_of)), np.float32)
        self._last_sensor = np.full(1, -1, np.int32)

    def follow(self, cues: np.ndarray, waits_s: np.ndarray) -> np.ndarray:
        """float32[event, TRACES, cue]"""
        return _follow(cues, waits_s, self._sensor_of, self._on_object, self._traces, self._last_sensor)


@compiled
def _follow(
    cues: np.ndarray,
    waits_s: np.ndarray,
    sensor_of: np.ndarray,
    on_object: np.ndarray,
    traces: np.ndarray,
    last_sensor: np.ndarray,
) -> np.ndarray:
    found = np.empty((len(cues), TRACES, len(sensor_of)), np.float32)
    kept = np.empty(TRACES, np.float32)
    for event in range(len(cues)):
        cue = cues[event]
        sensor = sensor_of[cue] if cue >= 0 else -1
        handled = cue >= 0 and on_object[sensor]
        for trace in range(3):
            kept[trace] = np.exp(-(cue >= 0) / _FADE_EVENTS[trace])
        kept[3] = np.exp(-waits_s[event] / _FADE_STATE_S)
        kept[4] = np.exp(-(cue >= 0) / _FADE_HANDLED_EVENTS - (handled and sensor != last_sensor[0]) / _FADE_OBJECTS)
        for trace in range(TRACES):
            share = kept[trace] if waits_s[event] <= PAUSE_S else np.float32(0)
            for other in range(len(sensor_of)):
                faded = traces[trace, other] * share
                traces[trace, other] = faded if faded > 1e-4 else np.float32(0)  # subnormal numbers are very slow
        if cue >= 0:
            for other in range(len(sensor_of)):
                if sensor_of[other] == sensor:
                    traces[3, other] = 0
            for trace in range(TRACES if handled else HANDLED):
                traces[trace, cue] = 1
            last_sensor[0] = sensor
        for trace in range(TRACES):
            for other in range(len(sensor_of)):
                found[event, trace, other] = traces[trace, other]
    return found


def summarise(cues: np.ndarray, lasted_s: float, count: int) -> np.ndarray:
    """An episode as SUMMARIES numbers for each of `count` cues, and then its length in time and in events."""
    cues = cues[cues >= 0]
    summary = np.zeros((SUMMARIES, count), np.float32)
    counts = np.bincount(cues, minlength=count)
    summary[0] = counts > 0
    summary[1] = np.log1p(counts) / 3
    place = (np.arange(len(cues)) + 0.5) / max(len(cues), 1)
    np.maximum.at(summary[2], cues, (1 - place) ** 2)
    np.maximum.at(summary[3], cues, place**2)
    return np.append(summary, np.array([np.log1p(lasted_s) - 5, np.log1p(len(cues)) - 4], np.float32))
