"""A cluster's own sound levels, from a recording or a log, as readings."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path

import numpy as np

from motewise._common.names import fold, quoted
from motewise.errors import MotewiseError
from motewise.locate.readings import Readings, Sensors, node_sensors

RECORDING_PERIOD_S = 10.0
LOG_PERIOD_S = 600.0
_MIN_COVER = 0.5  # of the time that the best node heard in a period
_Period = tuple[int, int, int, float]  # start_ms, end_ms, node, dBFS


@dataclass(frozen=True)
class Sound:
    """Each node's level for each period: of sound in dBFS, with `readings.times_s` at the starts, or of a beacon."""

    sensors: Sensors
    readings: Readings
    dated: bool  # epoch seconds; otherwise seconds from a recording's start
    notes: list[str]

    def start_text(self, row: int) -> str:
        assert self.readings.times_s is not None
        start_s = self.readings.times_s[row]
        return datetime.fromtimestamp(start_s, UTC).isoformat() if self.dated else f"{start_s:.3f}"

    def readings_for(self, sensors: Sensors) -> Readings:
        """The same readings in the order of a model's sensors, which are named node1, node2 and so on."""
        column = {fold(name): at for at, name in enumerate(sensors.names)}
        levels_db = np.full((len(self.readings.levels_db), len(column)), np.nan)
        listening = np.zeros(levels_db.shape, bool)
        for at, name in enumerate(self.sensors.names):
            if name not in column:
                problem = f"unknown sensor {quoted(name)}, not in {sensors.source}"
                raise MotewiseError(f"{self.sensors.source}: {problem}; calibrate with this cluster's site file")
            levels_db[:, column[name]] = self.readings.levels_db[:, at]
            if self.readings.listening is not None:
                listening[:, column[name]] = self.readings.listening[:, at]
        places_m = self.sensors.places_m, sensors.places_m[[column[name] for name in self.sensors.names]]
        distances_m = [np.linalg.norm(each[:, None] - each, axis=2) for each in places_m]  # in any coordinates
        if not np.allclose(distances_m[0], distances_m[1], rtol=0.05, atol=1):
            problem = f"its nodes do not stand as the sensors of {sensors.source} do"
            raise MotewiseError(f"{self.sensors.source}: {problem}; calibrate with this cluster's site file")
        return Readings(levels_db, None, self.readings.times_s, listening, self.readings.source)


def read_sound(
    path: str | Path,
    *,
    period_s: float | None = None,
    site: str | None = None,
    advance: Callable[[float], None] | None = None,
) -> Sound:
    """Read a recording's folder or a log. `site` picks one from a log of several. Calls to `advance` add up to 1."""
    path = Path(path)
    if period_s is not None and not 0.128 <= period_s <= 1e9:
        raise MotewiseError("--every takes a number of seconds, from 0.128")
    if not path.exists():
        raise MotewiseError(f"{path}: no such recording or log; name a recording's folder or a log file")
    if path.is_dir() or path.suffix.lower() == ".toml":
        return _from_recording(path, period_s or RECORDING_PERIOD_S, advance)
    return _from_log(path, period_s or LOG_PERIOD_S, site)


def _mean_db(energy: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """A node that missed most of a period heard other sounds than the rest, and is left out of it."""
    usable = (energy > 0) & (heard >= _MIN_COVER * heard.max(axis=1, keepdims=True))
    return 10 * np.log10(np.divide(energy, heard, out=np.full(energy.shape, np.nan), where=usable))


def _from_recording(path: Path, period_s: float, advance: Callable[[float], None] | None) -> Sound:
    from motewise.recording import open_recording
    from motewise.spectrum import default_signal

    recording, signal = open_recording(path), default_signal()
    nodes = [node for node in recording.site.nodes if node.id in recording.node_ids]
    sensors = node_sensors([(node.id, node.x_m, node.y_m) for node in nodes], path)
    slice_s = signal["frame"] * signal["slice_frames"] / signal["rate_hz"]
    slices = recording.slice_count(signal)
    periods = max(round(slices * slice_s / period_s), 1)  # a short remainder joins the last period

    def gather(node_id: int) -> np.ndarray:
        sums, done = np.zeros((2, periods)), 0
        for levels_q4 in recording.levels(node_id, signal):
            period = np.minimum((done + 0.5 + np.arange(len(levels_q4))) * slice_s // period_s, periods - 1)
            live = levels_q4.max(axis=1) > 0  # neither lost nor a dead microphone
            # dBFS is level_q4 / 16 - 140, and energy is 10 to a tenth of that.
            np.add.at(sums[0], period[live].astype(int), np.sum(10 ** (levels_q4[live] / 160 - 14), axis=1))
            np.add.at(sums[1], period[live].astype(int), 1)
            done += len(levels_q4)
            if advance:
                advance(len(levels_q4) / slices / len(nodes))
        return sums

    with ThreadPoolExecutor() as pool:
        energy, heard = np.stack(list(pool.map(gather, [node.id for node in nodes])), axis=2)
    readings = Readings(_mean_db(energy, heard), None, np.arange(periods) * period_s, source=str(path))
    return Sound(sensors, readings, False, recording.notes)


def _from_log(path: Path, period_s: float, site: str | None) -> Sound:
    from motewise.log import Health, Level, open_log
    from motewise.log.events import choose_site

    with open_log(path) as log:
        info = choose_site(log, site)
        levels = [(each.start_ms, each.end_ms, each.node, each.level_dbfs) for each in log.records(Level, info.name)]
        healths = log.records(Health, info.name)
        floors = [(h.start_ms, h.end_ms, h.node, h.floor_dbfs) for h in healths if h.floor_dbfs is not None]
    levels, floors = _levels_or_floors(levels, floors)
    records, notes = levels + floors, []
    if floors:
        hours = sum(end_ms - start_ms for start_ms, end_ms in {floor[:2] for floor in floors}) / 3_600_000
        notes.append(
            f"{path} has only the nodes' background levels for {hours:.1f} hours, so only steady noise is located there"
        )
    placed = [(node.id, node.x_m, node.y_m) for node in info.nodes if node.x_m is not None and node.y_m is not None]
    column = {node[0]: at for at, node in enumerate(placed)}
    records = [(start_ms, end_ms, column[node], db) for start_ms, end_ms, node, db in records if node in column]
    if not records:
        raise MotewiseError(f"{path} has no sound levels from nodes with known places; use a recording instead")
    sensors = node_sensors(placed, path)
    start_ms, end_ms, sensor, level_db = np.array(records).T
    periods, row = np.unique((start_ms + end_ms) / 2000 // period_s, return_inverse=True)
    energy, heard = np.zeros((2, len(periods), len(placed)))
    np.add.at(energy, (row, sensor.astype(int)), (end_ms - start_ms) * 10 ** (level_db / 10))
    np.add.at(heard, (row, sensor.astype(int)), end_ms - start_ms)
    readings = Readings(_mean_db(energy, heard), None, periods * period_s, source=str(path))
    return Sound(sensors, readings, True, notes)


def _levels_or_floors(levels: list[_Period], floors: list[_Period]) -> tuple[list[_Period], list[_Period]]:
    """A head keeps levels only while `monitor` runs. Each period of floors stays unless levels cover half of it."""
    middles_ms = np.array([level[0] + level[1] for level in levels]) / 2
    order = np.argsort(middles_ms)
    kept, covered = np.ones(len(levels), bool), set()
    for start_ms, end_ms in {floor[:2] for floor in floors}:
        inside = order[slice(*np.searchsorted(middles_ms, [start_ms, end_ms], sorter=order))]
        if sum(end - start for start, end in {levels[at][:2] for at in inside}) >= _MIN_COVER * (end_ms - start_ms):
            covered.add((start_ms, end_ms))
        else:
            kept[inside] = False
    return list(compress(levels, kept)), [floor for floor in floors if floor[:2] not in covered]
