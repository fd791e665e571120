"""Features of sensor events. A symbol is a sensor in a state, such as D01=OPEN.

A stream gives exponentially decaying traces of each symbol at each event. A whole episode gives one summary.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from motewise._common.names import fold, quoted
from motewise.activity.logs import Log, Names
from motewise.activity.settings import VocabularySettings
from motewise.errors import MotewiseError
from motewise.jit import compiled

MAX_SENSORS = 500
MAX_SYMBOLS = 1500
PAUSE_S = 1800.0  # after so long a silence, nothing earlier counts

# A trace is set to 1 by its symbol, and then decays. The first three decay with the number of events. The state trace
# decays with time, and is cleared when its sensor changes state. The object trace decays mainly when another object is
# used, so that motion events hardly affect it.
TRACES = 5
MEDIUM_TRACE, _STATE_TRACE, OBJECT_TRACE = 1, 3, 4
_DECAY_EVENTS = (2.0, 8.0, 30.0)
_STATE_DECAY_S = 300.0
_OBJECT_DECAY_SWITCHES = 2.0
_OBJECT_DECAY_EVENTS = 150.0

SUMMARIES = 4  # for each symbol in an episode: whether it occurred, how often, how early and how late
_PLACE = re.compile(r" \([^()]*\)$")
_LOW, _HIGH = "low", "high"  # states are in capitals, so these are never a sensor's own


class Vocabulary:
    """The sensors and symbols met in training. A reading is low or high against its sensor's median."""

    def __init__(self, settings: VocabularySettings) -> None:
        self.settings = settings
        self.sensors = Names(settings["sensors"])
        self.sensor_of = np.array([sensor for sensor, _ in settings["cues"]], np.int32)
        self.symbol_names = [
            f"{'_'.join(settings['sensors'][sensor].split())}={state}" for sensor, state in settings["cues"]
        ]
        self._states = Names(state for _, state in settings["cues"])
        self._symbol_at = np.full((len(settings["sensors"]) + 1, len(self._states.names) + 1), -1, np.int32)
        self._symbol_at[self.sensor_of, [self._states.find(state) for _, state in settings["cues"]]] = np.arange(
            len(self)
        )
        self._medians = np.array([*settings["medians"], 0.0])

    def __len__(self) -> int:
        return len(self.sensor_of)

    @classmethod
    def of(cls, logs: Sequence[Log]) -> "Vocabulary":
        sensors, states = Names(), Names()
        symbols: set[tuple[int, str]] = set()
        readings: dict[int, list[np.ndarray]] = {}
        for log in logs:
            pairs = np.unique((log.sensors.astype(np.int64) * len(log.state_names) + log.states)[log.states >= 0])
            for own, state in zip(*np.divmod(pairs, len(log.state_names)), strict=True):
                sensor = sensors.add(log.sensor_names[own])
                if state:
                    symbols.add((sensor, states.names[states.add(log.state_names[state])]))
                else:
                    symbols |= {(sensor, states.names[states.add(level)]) for level in (_LOW, _HIGH)}
                    readings.setdefault(sensor, []).append(log.readings[(log.sensors == own) & (log.states == 0)])
                if len(sensors.names) > MAX_SENSORS or len(symbols) > MAX_SYMBOLS:
                    raise MotewiseError(
                        f"{log.name}: {quoted(log.sensor_names[own])} passes the limit of {MAX_SENSORS} sensors with "
                        f"{MAX_SYMBOLS} states in all; check the sensor and value columns, or leave sensors out"
                    )
        medians = [_middle(np.concatenate(readings.get(at, [[0.0]]))) for at in range(len(sensors.names))]
        return cls({"sensors": sensors.names, "cues": sorted(symbols), "medians": medians})

    def symbols(self, log: Log) -> np.ndarray:
        """Each event's symbol, or -1 for a sensor or a state that training never met."""
        sensors = indices_in(self.sensors, log.sensor_names)[log.sensors]
        states = indices_in(self._states, [*log.state_names, ""])[log.states]
        levels = np.where(log.readings > self._medians[sensors], self._states.find(_HIGH), self._states.find(_LOW))
        return self._symbol_at[sensors, np.where(log.states == 0, levels, states)]


def _middle(readings: np.ndarray) -> float:
    """The median; or for a switch that writes 0 and 1, a value between them."""
    values = np.unique(readings)
    return float(values.mean() if len(values) == 2 else np.median(readings))


def indices_in(known: Names, names: Sequence[str]) -> np.ndarray:
    """-1 for a name that is not known. `Bed` and `Bed (Bedroom)` are one, unless there are other beds."""
    indices = [known.find(name) for name in names]
    if -1 in indices:
        bare = [fold(_PLACE.sub("", name)) for name in known.names]
        for at, name in enumerate(names):
            if indices[at] < 0:
                alone = bare.count(fold(name)) == 1
                indices[at] = bare.index(fold(name)) if alone else known.find(_PLACE.sub("", name))
    return np.array(indices, np.int32)


def intervals(times_s: np.ndarray) -> np.ndarray:
    """The seconds before each event. The first follows a pause."""
    return np.diff(times_s, prepend=-np.inf)


class Traces:
    """The traces of a stream that is given a block at a time. They never depend on later events."""

    def __init__(self, sensor_of: np.ndarray, on_object: np.ndarray) -> None:
        self._sensor_of, self._on_object = sensor_of, on_object
        self._traces = np.zeros((TRACES, len(sensor_of)), np.float32)
        self._last_sensor = np.full(1, -1, np.int32)

    def run(self, symbols: np.ndarray, intervals_s: np.ndarray) -> np.ndarray:
        """float32[event, TRACES, symbol]"""
        return _update_traces(symbols, intervals_s, self._sensor_of, self._on_object, self._traces, self._last_sensor)


@compiled
def _update_traces(
    symbols: np.ndarray,
    intervals_s: np.ndarray,
    sensor_of: np.ndarray,
    on_object: np.ndarray,
    traces: np.ndarray,
    last_sensor: np.ndarray,
) -> np.ndarray:
    found = np.empty((len(symbols), TRACES, len(sensor_of)), np.float32)
    decay = np.empty(TRACES, np.float32)
    for event in range(len(symbols)):
        symbol = symbols[event]
        sensor = sensor_of[symbol] if symbol >= 0 else -1
        is_object = symbol >= 0 and on_object[sensor]
        for trace in range(_STATE_TRACE):
            decay[trace] = np.exp(-(symbol >= 0) / _DECAY_EVENTS[trace])
        decay[_STATE_TRACE] = np.exp(-intervals_s[event] / _STATE_DECAY_S)
        decay[OBJECT_TRACE] = np.exp(
            -(symbol >= 0) / _OBJECT_DECAY_EVENTS - (is_object and sensor != last_sensor[0]) / _OBJECT_DECAY_SWITCHES
        )
        for trace in range(TRACES):
            factor = decay[trace] if intervals_s[event] <= PAUSE_S else np.float32(0)
            for other in range(len(sensor_of)):
                decayed = traces[trace, other] * factor
                traces[trace, other] = decayed if decayed > 1e-4 else np.float32(0)  # subnormal numbers are very slow
        if symbol >= 0:
            for other in range(len(sensor_of)):
                if sensor_of[other] == sensor:
                    traces[_STATE_TRACE, other] = 0
            for trace in range(TRACES if is_object else OBJECT_TRACE):
                traces[trace, symbol] = 1
            last_sensor[0] = sensor
        for trace in range(TRACES):
            for other in range(len(sensor_of)):
                found[event, trace, other] = traces[trace, other]
    return found


@compiled
def summarise(symbols: np.ndarray, duration_s: float, count: int) -> np.ndarray:
    """An episode as SUMMARIES numbers for each of `count` symbols, and then its length in time and in events."""
    # The 3, 5 and 4 below are typical logarithms, which bring those inputs to the scale of the others.
    known = [symbol for symbol in symbols if symbol >= 0]
    summary = np.zeros(SUMMARIES * count + 2, np.float32)
    for at, symbol in enumerate(known):
        position = (at + 0.5) / len(known)
        if not summary[symbol]:
            summary[symbol], summary[2 * count + symbol] = 1, (1 - position) ** 2
        summary[count + symbol] += 1
        summary[3 * count + symbol] = position**2
    for at in range(count, 2 * count):
        summary[at] = math.log1p(np.float64(summary[at])) / 3
    summary[-2], summary[-1] = math.log1p(duration_s) - 5, math.log1p(len(known)) - 4
    return summary
