"""Sensors and sources with known physics, written without the product's own model."""

import numpy as np

from motewise.locate import Readings, Sensors

PLACES_M = np.mgrid[:4, :4].reshape(2, -1).T * 33.0 + np.random.default_rng(0).uniform(-5, 5, (16, 2))
SENSORS = Sensors(tuple(f"rx{at}" for at in range(16)), PLACES_M)
GAINS_DB = np.random.default_rng(1).normal(-30, 3, 16)


def levels_db(sources_m, noise_db=0.0, gains_db=GAINS_DB, exponent=2.6, places_m=PLACES_M, seed=2):
    """`sources_m` is (rows, sources, 2)."""
    distance_m = np.linalg.norm(np.asarray(sources_m, float)[:, :, None] - places_m, axis=3)
    clean_db = gains_db + 10 * np.log10(np.sum(distance_m**-exponent, axis=1))
    return clean_db + np.random.default_rng(seed).normal(0, noise_db, clean_db.shape)


def scattered(rows, seed):
    return np.random.default_rng(seed).uniform(5, 95, (rows, 1, 2))


def survey(noise_db, rows=200):
    sources_m = scattered(rows, 3)
    return Readings(levels_db(sources_m, noise_db, seed=4), sources_m[:, 0])


def write_table(path, names, rows):
    cells = [[f"{cell:.3f}".replace("nan", "") if isinstance(cell, float) else cell for cell in row] for row in rows]
    path.write_text("".join(",".join(row) + "\n" for row in [names, *cells]))
    return path


def write_sensors(path, places_m=PLACES_M):
    return write_table(path, ["sensor", "x", "y"], [(f"rx{at}", *place) for at, place in enumerate(places_m)])
