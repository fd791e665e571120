"""Learns a Field from readings at known places. Every smoothing weight is chosen on rows that were held out."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from motewise._common.parallel import one_blas_thread
from motewise.errors import MotewiseError
from motewise.locate.field import DEFAULT_SIDE, SESSION_GAP_S, Area, Field, Grid, make_grid
from motewise.locate.pathloss import censored_residuals, fit_path_loss
from motewise.locate.readings import MIN_SENSORS, Readings, Sensors

MIN_PLACES = 5
_MAX_SESSIONS = 12
_SESSION_ROWS = 30
_FOLDS = 5
_RUNS = 30  # rows are held out in runs, since neighbours in a walk share their errors
_WIDTHS = np.array([1, 2, 4, 8, 16]) / 160  # of the smoothers, as shares of the area's longer edge
_SHRINK = 2.0  # pseudo-readings with no residual
_MIN_UNIFORM = 0.2  # a source may be where calibration never went


@one_blas_thread
def calibrate(sensors: Sensors, readings: Readings, *, area: Area | None = None, side: int = DEFAULT_SIDE) -> Field:
    """Fit path loss, floors and maps of the residuals. A sensor heard at too few places gets an infinite scatter."""
    places_m = readings.places_m
    if places_m is None:
        raise MotewiseError(f"{readings.source} has no columns x and y; add the source's place to each row")
    grid = make_grid(sensors, places_m, area, side)
    _, first_row, place = np.unique(places_m, axis=0, return_index=True, return_inverse=True)
    heard = np.isfinite(readings.levels_db)
    usable = np.array([len(np.unique(place[column])) >= MIN_PLACES for column in heard.T])
    if usable.sum() < MIN_SENSORS:
        raise MotewiseError(
            f"{readings.source}: too few sensors: {usable.sum()} heard the source at {MIN_PLACES} or more places,"
            f" and {MIN_SENSORS} must; take readings at more places"
        )
    make_grid(Sensors(tuple(np.array(sensors.names)[usable]), sensors.places_m[usable], readings.source), None, area, 8)
    field = _fit_sensors(sensors, readings, places_m, grid, usable)
    fold = (first_row[place] * _RUNS // len(place)) % _FOLDS  # a place that is visited twice stays in one fold
    inside = (np.abs(grid.centres_m[grid.cell_of(places_m)] - places_m) <= grid.cell_m).all(axis=1)
    if inside.sum() < MIN_PLACES:
        return field
    smoother = _Smoother(grid, places_m[inside], fold[inside])
    return replace(_fit_maps(field, readings.take(inside), smoother), prior=_fit_prior(smoother))


def _sessions(times_s: np.ndarray | None, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's session, and each session's first and last time. The longest pauses divide them."""
    if times_s is None or np.isnan(times_s).any():
        return np.zeros(rows, np.intp), np.full((1, 2), np.nan)
    ordered_s = np.sort(times_s)
    pauses_s = np.diff(ordered_s)
    cuts = [0, rows]
    for at in np.argsort(-pauses_s)[: np.sum(pauses_s > SESSION_GAP_S)] + 1:
        if len(cuts) <= _MAX_SESSIONS and min(abs(at - cut) for cut in cuts) >= _SESSION_ROWS:
            cuts.append(at)
    edges = np.sort(cuts)
    spans_s = np.column_stack([ordered_s[edges[:-1]], ordered_s[edges[1:] - 1]])
    return np.searchsorted(spans_s[:, 1], times_s), spans_s


def _speed_m_s(places_m: np.ndarray, times_s: np.ndarray | None) -> float | None:
    if times_s is None or np.sum(onward := np.diff(times_s) > 0) < 10:
        return None
    speeds = np.linalg.norm(np.diff(places_m, axis=0), axis=1)[onward] / np.diff(times_s)[onward]
    return float(np.quantile(speeds, 0.75))


def _fit_sensors(sensors: Sensors, readings: Readings, places_m: np.ndarray, grid: Grid, usable: np.ndarray) -> Field:
    session, session_s = _sessions(readings.times_s, len(places_m))
    fits = [
        fit_path_loss(np.linalg.norm(places_m - place_m, axis=1), levels_db, session, grid.cell_m)
        for place_m, levels_db in zip(sensors.places_m[usable], readings.levels_db.T[usable], strict=True)
    ]

    def gather(name: str, otherwise: float) -> np.ndarray:
        found = np.array([getattr(fit, name) for fit in fits])
        values = np.full((len(usable), *found.shape[1:]), otherwise, np.float64)
        values[usable] = found
        return np.ascontiguousarray(values.T)

    cells = grid.rows * grid.columns
    heard = np.isfinite(readings.levels_db)
    heard_share = np.array([heard[session == at].mean(axis=0) for at in range(len(session_s))])
    floor_db, quiet_db = gather("floor_db", np.nan), gather("quiet_db", np.nan)
    for sensor, floors_db in enumerate(floor_db.T):  # a session without the sensor borrows its highest floor
        if np.isfinite(floors_db).any():
            absent, loudest = heard_share[:, sensor] == 0, np.nanargmax(floors_db)
            floor_db[absent, sensor], quiet_db[absent, sensor] = floors_db[loudest], quiet_db[loudest, sensor]
    return Field(
        sensors,
        grid,
        gain_db=gather("gain_db", 0),
        exponent=gather("exponent", 2),
        height_m=gather("height_m", 1),
        residual_db=np.zeros((len(usable), cells), np.float32),
        scatter_db=np.repeat(gather("scatter_db", np.inf)[:, None], cells, axis=1).astype(np.float32),
        prior=np.full(cells, 1 / cells),
        threshold_db=gather("threshold_db", np.nan),
        session_s=session_s,
        heard_share=heard_share,
        offset_db=gather("offset_db", 0),
        floor_db=floor_db,
        quiet_db=quiet_db,
        power_db=0.0,
        speed_m_s=_speed_m_s(places_m, readings.times_s),
    )


class _Smoother:
    """Gaussian sums over the calibration rows at several widths: on the grid, and at each row without its fold."""

    def __init__(self, grid: Grid, places_m: np.ndarray, fold: np.ndarray) -> None:
        self.places_m = places_m
        self.cell, self._fold, self._grid = grid.cell_of(places_m), fold, grid
        self.widths = _WIDTHS * max(grid.rows, grid.columns)
        self._up, self._across = (self._kernels(count) for count in (grid.rows, grid.columns))
        # A long stay at one place says little more about the map than a short one.
        self.weight = np.bincount(self.cell)[self.cell] ** -0.5

    def _kernels(self, count: int) -> np.ndarray:
        steps = np.subtract.outer(np.arange(count), np.arange(count)) / self.widths[:, None, None]
        return np.where(np.abs(steps) < 5, np.exp(-0.5 * steps**2), 0).astype(np.float32)[:, None]

    def sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shapes (widths, cells) and (widths, rows)."""
        rows, columns = self._grid.rows, self._grid.columns
        binned = np.bincount(self._fold * rows * columns + self.cell, values * self.weight, _FOLDS * rows * columns)
        binned[np.abs(binned) < 1e-9] = 0  # subnormal numbers are slow
        by_fold = self._up @ binned.astype(np.float32).reshape(_FOLDS, rows, columns) @ self._across
        by_fold = by_fold.reshape(len(self.widths), _FOLDS, -1)
        whole = by_fold.sum(axis=1)
        return whole, whole[:, self.cell] - by_fold[:, self._fold, self.cell]


def _fit_maps(field: Field, readings: Readings, smoother: _Smoother) -> Field:
    """Blend local means of the residuals, and let the scatter grow away from the calibration's places."""
    signal_db, censored = field.signals(readings)
    unexplained_db = signal_db - field.path_db(smoother.places_m)
    usable = np.flatnonzero(field.calibrated)
    scatter_db = field.scatter_db[usable, 0]
    maps, held, sparsity, held_sparsity, errors, informations = [], [], [], [], [], []
    for sensor, own_db in zip(usable, scatter_db, strict=True):
        expected_db, information = censored_residuals(unexplained_db[:, sensor], censored[:, sensor], float(own_db))
        information[np.isnan(expected_db)] = 0
        expected = np.clip(np.nan_to_num(expected_db) / own_db, -3, 3)
        (total, held_total), (mass, held_mass) = smoother.sums(expected), smoother.sums(information)
        maps.append(total / (mass + _SHRINK))
        held.append(held_total / (held_mass + _SHRINK))
        sparsity.append(1 / (1 + mass[1]))
        held_sparsity.append(1 / (1 + held_mass[1]))
        errors.append(expected)
        informations.append(information)
    predictions, error, information = np.stack(held, axis=1), np.array(errors), np.array(informations)
    root = np.sqrt(information + 1e-9)
    blend = optimize.nnls((predictions * root).reshape(len(_WIDTHS), -1).T, (error / root).ravel())[0]
    error -= information * np.tensordot(blend, predictions, 1)

    # What all sensors share in a row is the source's strength.
    weighted, precision = error.T @ (1 / scatter_db), information.T @ scatter_db**-2.0
    pairs = np.sum(precision**2 - (information.T**2) @ scatter_db**-4.0)
    shared_db2 = max(np.sum(weighted**2 - (error.T**2) @ scatter_db**-2.0) / max(pairs, 1e-12), 0)

    design = np.stack([information, information * held_sparsity]).reshape(2, -1).T
    near, far = optimize.nnls(design, (error**2).ravel())[0]
    own = np.sqrt(((error**2).sum(axis=1) + 5) / (np.sum(information * (near + far * np.array(held_sparsity)), 1) + 5))
    variance = (own * scatter_db)[:, None] ** 2 * (near + far * np.array(sparsity))
    residual_db, scatters_db = field.residual_db.copy(), field.scatter_db.copy()
    residual_db[usable] = [own_db * (blend @ each) for own_db, each in zip(scatter_db, maps, strict=True)]
    scatters_db[usable] = np.sqrt(np.maximum(variance - shared_db2, 0.25 * scatter_db[:, None] ** 2))
    return replace(field, residual_db=residual_db, scatter_db=scatters_db, power_db=float(np.sqrt(shared_db2)))


def _fit_prior(smoother: _Smoother) -> np.ndarray:
    """The blend of smoothed calibration places and a uniform map that best predicts held-out places."""
    whole, held = smoother.sums(np.ones(len(smoother.cell)))
    totals = whole.sum(axis=1, keepdims=True, dtype=np.float64)
    uniform = 1 / whole.shape[1]
    density = np.vstack([np.maximum(held, 0) / totals * _FOLDS / (_FOLDS - 1), np.full(held.shape[1], uniform)])
    blend = np.full(len(density), 1 / len(density))
    for _ in range(50):
        blend *= np.mean(density / (blend @ density), axis=1)
    flat = max(blend[-1], _MIN_UNIFORM)
    return (1 - flat) * (blend[:-1] / max(blend[:-1].sum(), 1e-300)) @ (whole / totals) + flat * uniform
