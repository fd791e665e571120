"""One sensor's gain, path loss, noise floor and threshold, from readings at known distances."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from motewise.locate.field import DB_PER_LOG, above_floor

_MIN_SCATTER_DB = 0.05
_SIGMA_PER_MAD = 1.48  # for normal errors
_FLOOR_ROWS = 8
_MAX_CURVE_ROWS = 1500
_SESSION_DB = 5.0  # how far a session's gain is expected to stray
_PRIOR_EXPONENT, _EXPONENT_SIGMA = 2.5, 1.0


@dataclass
class PathLoss:
    gain_db: float
    exponent: float
    height_m: float
    scatter_db: float
    threshold_db: float
    offset_db: np.ndarray  # per session, as are the next two
    floor_db: np.ndarray
    quiet_db: np.ndarray


def censored_residuals(
    residual_db: np.ndarray, censored: np.ndarray, scatter_db: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each reading's expected residual, and its relative information: 1 if exact, near 0 for a loose upper bound."""
    z = np.clip(residual_db[censored] / scatter_db, -30, 30)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    expected_db, information = residual_db.copy(), np.ones(len(residual_db))
    expected_db[censored], information[censored] = -scatter_db * mills, mills * (mills + z)
    return expected_db, information


def fit_path_loss(distance_m: np.ndarray, levels_db: np.ndarray, session: np.ndarray, cell_m: float) -> PathLoss:
    """`levels_db` is NaN where nothing was heard. Sessions are numbered from 0."""
    sessions = int(session.max()) + 1
    heard = np.isfinite(levels_db)
    fit = _fit_curve(distance_m[heard], levels_db[heard], session[heard], sessions, cell_m)
    switched_on = np.isin(session, session[heard])
    if _has_threshold(distance_m[switched_on], heard[switched_on]):
        fit.threshold_db = float(np.quantile(levels_db[heard], 0.01))
        fit.floor_db[:] = fit.quiet_db[:] = np.nan  # what looked like a floor was the threshold
    signal_db, censored = above_floor(levels_db, fit.floor_db[session], fit.quiet_db[session])
    if np.isfinite(fit.threshold_db):
        signal_db[switched_on & ~heard], censored[switched_on & ~heard] = fit.threshold_db, True
    known = np.isfinite(signal_db)
    _fit_censored(fit, distance_m[known], signal_db[known], censored[known], session[known])
    return fit


def _robust_sigma(residual_db: np.ndarray) -> float:
    return max(_SIGMA_PER_MAD * float(np.median(np.abs(residual_db))), _MIN_SCATTER_DB)


def _fit_curve(
    distance_m: np.ndarray, levels_db: np.ndarray, session: np.ndarray, sessions: int, cell_m: float
) -> PathLoss:
    """A robust fit of path loss and a floor to the readings as they stand, to learn the height and the floors."""
    some = slice(None, None, len(levels_db) // _MAX_CURVE_ROWS + 1)
    square_m2, read_db, member = distance_m[some] ** 2, levels_db[some], np.eye(sessions)[session[some]]
    lows_db = [np.quantile(levels_db[session == at], 0.05) if at in session else 0 for at in range(sessions)]
    gain_db = np.mean(read_db + 5 * _PRIOR_EXPONENT * np.log10(square_m2 + cell_m**2))
    start = np.r_[gain_db, _PRIOR_EXPONENT, np.log(cell_m), np.zeros(sessions), lows_db]
    # 1 / sigma of the gain, exponent, log height, sessions' offsets and sessions' floors.
    prior_weight = np.r_[0, 1 / _EXPONENT_SIGMA, 0.3, np.full(sessions, 1 / _SESSION_DB), np.full(sessions, 0.003)]

    def levels(parameters: np.ndarray, square_m2: np.ndarray, session: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own_db = (
            parameters[0]
            - 5 * parameters[1] * np.log10(square_m2 + np.exp(2 * parameters[2]))
            + parameters[3 + session]
        )
        return own_db, parameters[3 + sessions + session]

    def residuals(parameters: np.ndarray) -> np.ndarray:
        own_db, floor_db = levels(parameters, square_m2, session[some])
        return np.r_[
            DB_PER_LOG * np.logaddexp(own_db / DB_PER_LOG, floor_db / DB_PER_LOG) - read_db,
            prior_weight * (parameters - start),
        ]

    def jacobian(parameters: np.ndarray) -> np.ndarray:
        own_db, floor_db = levels(parameters, square_m2, session[some])
        share, height_m2 = special.expit((own_db - floor_db) / DB_PER_LOG)[:, None], np.exp(2 * parameters[2])
        slant_m2 = square_m2 + height_m2
        own = [np.ones(len(share)), -5 * np.log10(slant_m2), -parameters[1] * DB_PER_LOG * height_m2 / slant_m2, member]
        return np.block([[share * np.column_stack(own), (1 - share) * member], [np.diag(prior_weight)]])

    low, high = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    low[1:3], high[1:3] = (0, np.log(cell_m / 20)), (8, np.log(cell_m * 30))
    best = optimize.least_squares(residuals, start, jacobian, (low, high), loss="soft_l1", f_scale=2, ftol=1e-4).x
    own_db, floor_db = levels(best, distance_m**2, session)
    residual_db = levels_db - DB_PER_LOG * np.logaddexp(own_db / DB_PER_LOG, floor_db / DB_PER_LOG)
    loud = own_db > floor_db
    scatter_db = _robust_sigma(residual_db[loud] if loud.sum() >= _FLOOR_ROWS else residual_db)
    floors_db, quiets_db = np.full((2, sessions), np.nan)
    for at in range(sessions):
        quiet_db = levels_db[(session == at) & ~loud]
        if len(quiet_db) >= _FLOOR_ROWS:
            middle_db = min(best[3 + sessions + at], np.median(quiet_db))
            noise_db = _robust_sigma(np.r_[quiet_db[quiet_db <= middle_db] - middle_db, 0])
            deep = np.sum((session == at) & (own_db < floor_db - 3)) >= _FLOOR_ROWS
            if deep or noise_db < 0.5 * scatter_db:
                floors_db[at], quiets_db[at] = middle_db, middle_db + max(2 * noise_db, 0.5)
    return PathLoss(best[0], best[1], np.exp(best[2]), scatter_db, np.nan, best[3 : 3 + sessions], floors_db, quiets_db)


def _has_threshold(distance_m: np.ndarray, heard: np.ndarray) -> bool:
    """Whether the sensor misses far sources and not near ones, rather than being off now and then."""
    if (~heard).sum() < 5:
        return False
    by_distance = heard[np.argsort(distance_m)]
    nearer = np.cumsum(by_distance)[~by_distance].mean() / heard.sum()  # P(a heard source is nearer than a missed one)
    return bool(nearer > 0.75 and by_distance[: heard.sum() // 4 + 1].mean() > 0.9)


def _fit_censored(
    fit: PathLoss, distance_m: np.ndarray, signal_db: np.ndarray, censored: np.ndarray, session: np.ndarray
) -> None:
    """Tobit regression by Newton steps, with the height held."""
    loss = -5 * np.log10(distance_m**2 + fit.height_m**2)
    design = np.column_stack([np.ones(len(loss)), loss, np.eye(len(fit.offset_db))[session]])
    parameters = np.r_[fit.gain_db, fit.exponent, fit.offset_db]
    prior_mean = np.r_[fit.gain_db, _PRIOR_EXPONENT, np.zeros(len(fit.offset_db))]
    prior_weight = np.r_[100, _EXPONENT_SIGMA, np.full(len(fit.offset_db), _SESSION_DB)] ** -2.0
    for _ in range(15):
        expected_db, information = censored_residuals(signal_db - design @ parameters, censored, fit.scatter_db)
        variance = fit.scatter_db**2
        curvature = (design.T * information) @ design / variance + np.diag(prior_weight)
        parameters += np.linalg.solve(
            curvature, design.T @ expected_db / variance - prior_weight * (parameters - prior_mean)
        )
        fit.scatter_db = max(float(np.sqrt(expected_db @ expected_db / max(information.sum() - 3, 1))), _MIN_SCATTER_DB)
    fit.gain_db, fit.exponent, fit.offset_db = parameters[0], parameters[1], parameters[2:]
