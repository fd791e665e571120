"""The paper's method on a Field: levels as linear power, and sources as a sparse vector over the grid."""

import numpy as np

from motewise.locate.field import Field
from motewise.locate.refine import refine
from motewise.locate.search import Batch
from motewise.locate.sparse import Form, solve_sparse

_PLAIN_CELLS = 1024  # the plain form's time grows with the cube of this


def locate_in_power(
    field: Field, batch: Batch, form: Form, sources: int | None, power_sigma_db: float
) -> list[np.ndarray]:
    """Each row's sources, found on the grid in linear power and then refined in dB."""
    found = []
    for signal_db, censored, max_sources in zip(batch.signal_db, batch.censored, batch.max_sources, strict=True):
        start = _on_grid(field, signal_db, censored, max_sources, form, sources)
        found.append(refine(field, signal_db[None], censored[None], start[None, None], power_sigma_db).sources[0])
    return found


def _on_grid(
    field: Field, signal_db: np.ndarray, censored: np.ndarray, max_sources: int, form: Form, sources: int | None
) -> np.ndarray:
    """(x, y, strength in dB) for each source in one row."""
    grid = field.grid
    known = np.isfinite(signal_db)
    stride = int(np.ceil(np.sqrt(grid.rows * grid.columns / _PLAIN_CELLS))) if form == "plain" else 1
    cells = np.arange(grid.rows * grid.columns).reshape(grid.rows, -1)[::stride, ::stride].ravel()
    # Each equation is divided by its reading, since errors are in proportion to the power.
    dictionary = 10 ** ((field.map_db[known][:, cells] - signal_db[known, None]) / 10)
    solution = solve_sparse(dictionary, np.where(censored[known], 0.5, 1.0), form, iterations=60, tolerance=1e-3)
    # Neighbouring cells are nearly alike and share one source's power, so gather them.
    contribution = np.maximum(solution.mean, 0) * dictionary.mean(axis=0) + 1e-12
    total, centres_m = contribution.sum(), grid.centres_m[cells]
    radius_m = grid.cell_m * max(grid.rows, grid.columns) / 12
    found: list[tuple[float, float, float]] = []
    while len(found) < (sources or max_sources):
        near = np.linalg.norm(centres_m - centres_m[contribution.argmax()], axis=1) <= radius_m
        if found and not sources and contribution[near].sum() < 0.15 * total:
            break
        x_m, y_m = np.average(centres_m[near], axis=0, weights=contribution[near])
        found.append((x_m, y_m, 10 * np.log10(np.sum(contribution[near] / dictionary[:, near].mean(axis=0)))))
        contribution[near] = 1e-15
    return np.array(found)
