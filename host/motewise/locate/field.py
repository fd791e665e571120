"""What each sensor would read from a source at each place: the model that `calibrate` makes and `find` uses."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from motewise.errors import MotewiseError
from motewise.locate.readings import MAX_DB, Readings, Sensors
from motewise.modelfile import get_table, load_model, put_table, save_model
from motewise_core.model import Model

Area = tuple[float, float, float, float]  # lowest x, lowest y, highest x, highest y
DEFAULT_SIDE = 128
MAX_SIDE = 512
MAX_ENTRIES = 1 << 24  # sensors times cells
SESSION_GAP_S = 6 * 3600
DB_PER_LOG = 10 / np.log(10)  # dB per unit of a power's natural logarithm
_COLLINEAR_RATIO = 0.02  # sensors whose breadth is less than this share of their length are a line


@dataclass(frozen=True)
class Grid:
    """Square cells, numbered along x and then along y."""

    x_m: float  # the centre of the first cell
    y_m: float
    cell_m: float
    columns: int
    rows: int

    @cached_property
    def centres_m(self) -> np.ndarray:
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        return np.column_stack([self.x_m + column * self.cell_m, self.y_m + row * self.cell_m])

    @property
    def area(self) -> Area:
        x_m, y_m = self.x_m - self.cell_m / 2, self.y_m - self.cell_m / 2
        return x_m, y_m, x_m + self.columns * self.cell_m, y_m + self.rows * self.cell_m

    def _steps(self, places_m: np.ndarray) -> np.ndarray:
        return np.clip((places_m - (self.x_m, self.y_m)) / self.cell_m, 0, (self.columns - 1, self.rows - 1))

    def cell_of(self, places_m: np.ndarray) -> np.ndarray:
        return np.rint(self._steps(places_m)).astype(np.intp) @ (1, self.columns)

    def sample(self, maps: np.ndarray, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Maps of shape (sensors, cells) at places (..., 2), and their slopes along x and y, each (..., sensors)."""
        steps = self._steps(places_m)
        corner = np.minimum(steps.astype(np.intp), (self.columns - 2, self.rows - 2))
        across, up = (steps - corner)[..., :1], (steps - corner)[..., 1:]
        first = corner[..., 0] + corner[..., 1] * self.columns
        low, high = maps.T[first], maps.T[first + self.columns]
        low_rise, high_rise = maps.T[first + 1] - low, maps.T[first + self.columns + 1] - high
        low, high = low + across * low_rise, high + across * high_rise
        along_x = low_rise + up * (high_rise - low_rise)
        return low + up * (high - low), along_x / self.cell_m, (high - low) / self.cell_m


@dataclass(frozen=True)
class Field:
    """Level = gain - 5 exponent log10(distance² + height²) + residual + the session's offset, with scatter in dB.

    A session is a run of calibration readings: receivers' gains and noise floors differ from day to day.
    """

    sensors: Sensors
    grid: Grid
    gain_db: np.ndarray  # (sensors,): the level at 1 m
    exponent: np.ndarray
    height_m: np.ndarray
    residual_db: np.ndarray  # (sensors, cells)
    scatter_db: np.ndarray  # (sensors, cells)
    prior: np.ndarray  # (cells,): where sources tend to be
    threshold_db: np.ndarray  # (sensors,): "not heard" means below this; NaN if it means switched off
    session_s: np.ndarray  # (sessions, 2): first and last time
    heard_share: np.ndarray  # (sessions, sensors)
    offset_db: np.ndarray  # (sessions, sensors)
    floor_db: np.ndarray  # (sessions, sensors): the reading with no source; NaN if never reached
    quiet_db: np.ndarray  # (sessions, sensors): readings below this are the floor alone
    power_db: float | None  # how much sources' strength varies; None if it is unknown
    speed_m_s: float | None  # of the source during calibration
    scatter_assumed: bool = False  # then `find` scales it to suit the readings

    def path_db(self, places_m: np.ndarray) -> np.ndarray:
        """(..., sensors) from path loss alone."""
        x_m, y_m = self.sensors.places_m.T
        square_m2 = (places_m[..., :1] - x_m) ** 2 + (places_m[..., 1:] - y_m) ** 2 + self.height_m**2
        return self.gain_db - 5 * self.exponent * np.log10(square_m2)

    def level_and_slopes(self, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The level from a source of the usual strength, and its slopes along x and y, each (..., sensors)."""
        x_m, y_m = places_m[..., :1] - self.sensors.places_m[:, 0], places_m[..., 1:] - self.sensors.places_m[:, 1]
        fall = DB_PER_LOG * self.exponent / (x_m**2 + y_m**2 + self.height_m**2)
        residual_db, along_x, along_y = self.grid.sample(self.residual_db, places_m)
        return self.path_db(places_m) + residual_db, along_x - fall * x_m, along_y - fall * y_m

    @property
    def calibrated(self) -> np.ndarray:
        """Per sensor. One that calibration hardly heard is ignored."""
        return np.isfinite(self.scatter_db[:, 0])

    @cached_property
    def map_db(self) -> np.ndarray:
        """(sensors, cells)."""
        return np.ascontiguousarray(self.path_db(self.grid.centres_m).T + self.residual_db)

    def sessions_of(self, readings: Readings) -> np.ndarray:
        """Each row's session: the one at its time, or else the latest of those with the most similar set of sensors."""
        heard = np.isfinite(readings.levels_db)
        share = np.clip(self.heard_share, 0.01, 0.99)
        log_likelihood = (
            heard @ np.log(share.T) + ~heard @ np.log1p(-share.T) + 0.5 * np.arange(len(share)) / len(share)
        )
        if readings.times_s is not None:
            first_s, last_s = self.session_s.T
            outside_s = np.maximum(first_s - readings.times_s[:, None], readings.times_s[:, None] - last_s)
            log_likelihood[outside_s < SESSION_GAP_S / 2] = np.inf
        return log_likelihood.argmax(axis=1)

    def signals(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The sources' own level at each sensor (NaN: nothing is known), and where that is only an upper bound."""
        session = self.sessions_of(readings)
        signal_db, censored = above_floor(readings.levels_db, self.floor_db[session], self.quiet_db[session])
        silent = np.isnan(signal_db) & np.isfinite(self.threshold_db) & (self.heard_share[session] > 0)
        if readings.listening is not None:
            silent &= readings.listening
        signal_db = np.where(silent, self.threshold_db, signal_db) - self.offset_db[session]
        return np.where(self.calibrated, signal_db, np.nan), censored | silent

    def save(self, path: str | Path) -> None:
        grid = {part.name: getattr(self.grid, part.name) for part in fields(Grid)}
        settings = {name: getattr(self, name) for name in ("power_db", "speed_m_s", "scatter_assumed")}
        model = Model("locate", {"sensors": self.sensors.names, "grid": grid, "settings": settings})
        put_table(model, "host.places_m", self.sensors.places_m.astype(np.float64))
        for name in _TABLES:
            put_table(model, f"host.{name}", getattr(self, name))
        save_model(model, path)


_TABLES = [part.name for part in fields(Field) if part.type is np.ndarray]


def load_field(path: str | Path) -> Field:
    model = load_model(path, "locate")
    return Field(
        Sensors(tuple(model.meta["sensors"]), get_table(model, "host.places_m"), str(path)),
        Grid(**model.meta["grid"]),
        **model.meta["settings"] | {name: get_table(model, f"host.{name}") for name in _TABLES},
    )


def above_floor(levels_db: np.ndarray, floor_db: np.ndarray, quiet_db: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels with the floor's power taken off, and where they are only upper bounds."""
    censored = levels_db < quiet_db
    total_db = np.where(censored, quiet_db, levels_db)
    return total_db + 10 * np.log10(1 - np.nan_to_num(10 ** ((floor_db - total_db) / 10))), censored


def mirror_ambiguity(places_m: np.ndarray, area: Area | None) -> bool:
    """Whether the sensors stand in a line that has a good part of the area on each side."""
    middle = places_m.mean(axis=0)
    _, extents, axes = np.linalg.svd(places_m - middle, full_matrices=False)
    if len(places_m) > 2 and extents[1] > _COLLINEAR_RATIO * extents[0]:
        return False
    if area is None or len(places_m) < 2:
        return True
    sides = (np.array([(x, y) for x in area[::2] for y in area[1::2]]) - middle) @ axes[1]
    return bool(min(sides.max(), -sides.min()) > 0.05 * np.ptp(sides))


def make_grid(sensors: Sensors, visited_m: np.ndarray | None, area: Area | None, side: int) -> Grid:
    """A grid of `side` cells along the longer edge of `area`, or of the sensors and known places with a margin."""
    if area is not None and not (np.isfinite(area).all() and area[0] < area[2] and area[1] < area[3]):
        raise MotewiseError("--area takes the lowest x, lowest y, highest x and highest y, in that order")
    if mirror_ambiguity(sensors.places_m, area):
        raise MotewiseError(
            f"{sensors.source}: the sensors are all in a line, so a source and its mirror image across that line give"
            " the same levels; move a sensor off the line, or give an --area that lies on one side of it"
        )
    if area is not None:
        low, high = np.array(area[:2]), np.array(area[2:])
    else:
        points = sensors.places_m if visited_m is None else np.vstack([sensors.places_m, visited_m])
        margin_m = np.ptp(points, axis=0).max() * (0.25 if visited_m is None else 0.08)
        low, high = points.min(axis=0) - margin_m, points.max(axis=0) + margin_m
    if not 8 <= side <= MAX_SIDE:
        raise MotewiseError(f"--grid takes 8 to {MAX_SIDE} cells a side")
    cell_m = float((high - low).max() / side)
    counts = np.maximum(np.rint((high - low) / cell_m), 2).astype(int)
    if counts.prod() * len(sensors.names) > MAX_ENTRIES:
        raise MotewiseError(f"sensors times cells may be {MAX_ENTRIES:,} at most; give a smaller --grid")
    x_m, y_m = (low + high - (counts - 1) * cell_m) / 2
    return Grid(float(x_m), float(y_m), cell_m, int(counts[0]), int(counts[1]))


def physical_field(
    sensors: Sensors,
    *,
    exponent: float = 2.0,
    scatter_db: float | None = None,
    level_db: float | None = None,
    floor_db: float | None = None,
    threshold_db: float | None = None,
    area: Area | None = None,
    side: int = DEFAULT_SIDE,
) -> Field:
    """A model with no calibration: like sensors, and a loss of 10 `exponent` dB for each tenfold distance.

    `level_db` is what a source reads at 1 m, if that is known. `floor_db` is the reading with no source.
    `threshold_db` is the level below which a sensor reports nothing. With no `scatter_db`, `find` fits one.
    """
    assumed, scatter_db = scatter_db is None, 2.0 if scatter_db is None else scatter_db
    if not (0.5 <= exponent <= 8 and 0.05 <= scatter_db <= 30):
        raise MotewiseError("--exponent takes 0.5 to 8 (2 is free space), and --scatter-db takes 0.05 to 30")
    if not all(value is None or abs(value) <= MAX_DB for value in (level_db, floor_db, threshold_db)):
        raise MotewiseError(f"levels in dB lie between -{MAX_DB} and {MAX_DB}; correct the option")
    grid = make_grid(sensors, None, area, side)
    count, cells = len(sensors.names), grid.rows * grid.columns
    floors_db = np.full((1, count), np.nan if floor_db is None else float(floor_db))
    return Field(
        sensors,
        grid,
        gain_db=np.full(count, float(level_db or 0)),
        exponent=np.full(count, float(exponent)),
        height_m=np.full(count, grid.cell_m / 4),
        residual_db=np.zeros((count, cells), np.float32),
        scatter_db=np.full((count, cells), scatter_db, np.float32),
        prior=np.full(cells, 1 / cells),
        threshold_db=np.full(count, np.nan if threshold_db is None else float(threshold_db)),
        session_s=np.full((1, 2), np.nan),
        heard_share=np.ones((1, count)),
        offset_db=np.zeros((1, count)),
        floor_db=floors_db,
        quiet_db=floors_db + min(scatter_db, 3.0),
        power_db=None if level_db is None else 2.0,
        speed_m_s=None,
        scatter_assumed=assumed,
    )
