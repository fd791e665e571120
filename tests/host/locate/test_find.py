from dataclasses import replace

import numpy as np
import pytest

from motewise import locate
from motewise.errors import MotewiseError
from motewise.locate import Readings, Sensors, finder
from tests.host.locate.worlds import GAINS_DB, PLACES_M, SENSORS, levels_db, scattered, survey
from tools.papers import locate_accuracy
from tools.papers.locate_accuracy import run

TRIO_M = np.array([[20.3, 18.1], [81.7, 45.2], [40.4, 84.9]])


@pytest.fixture(scope="module")
def field():
    return locate.calibrate(SENSORS, survey(0.5), side=64)


def test_calibration_learns_gain_and_path_loss(field):
    np.testing.assert_allclose(field.exponent, 2.6, atol=0.1)
    np.testing.assert_allclose(field.gain_db + field.offset_db[0], GAINS_DB, atol=1.5)
    assert np.median(field.scatter_db) == pytest.approx(0.5, rel=0.15)
    assert np.isnan(field.floor_db).all() and np.isnan(field.threshold_db).all()


def test_a_saved_model_gives_the_same_sources(field, tmp_path):
    field.save(tmp_path / "model")
    readings = Readings(levels_db([TRIO_M[:2]], 0.5))
    assert locate.find(locate.load_field(tmp_path / "model"), readings) == locate.find(field, readings)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("fixed", [False, True])
def test_sources_are_counted_and_placed_off_the_grid(field, count, fixed):
    truth_m = TRIO_M[None, :count]
    lines = run(field, Readings(levels_db(truth_m)), truth_m, sources=count if fixed else None)
    assert lines[:, 2].all()
    assert lines[:, 0].max() < field.grid.cell_m / 3


@pytest.mark.parametrize("noise_db", [1.0, 4.0])
def test_the_stated_uncertainty_is_honest(noise_db):
    truth_m = scattered(150, 5)
    lines = run(locate.calibrate(SENSORS, survey(noise_db), side=64), Readings(levels_db(truth_m, noise_db)), truth_m)
    assert 0.88 < lines[:, 1].mean() < 1
    assert lines[:, 2].mean() > 0.97


@pytest.mark.parametrize("method", ["db", "exact", "block", "plain"])
def test_a_physical_model_finds_place_and_strength(method):
    field = locate.physical_field(SENSORS, side=24)
    readings = Readings(levels_db([TRIO_M[:1]], gains_db=94.0, exponent=2))
    first = locate.find(field, readings, method=method, sources=None if method == "db" else 1).sources
    assert [(source.x, source.y, source.power_db) for source in first] == [pytest.approx((*TRIO_M[0], 94), abs=0.2)]


def test_rough_readings_do_not_invent_sources_in_a_physical_model():
    truth_m = scattered(20, 6)
    lines = run(locate.physical_field(SENSORS, side=48), Readings(levels_db(truth_m, 6, -30.0, 2)), truth_m)
    assert lines[:, 2].all()


def test_map_coordinates_lose_no_precision():
    shift_m = np.array([428_000.0, 4_512_000.0])
    field = locate.physical_field(Sensors(SENSORS.names, PLACES_M + shift_m), scatter_db=0.5, side=256)
    assert run(field, Readings(levels_db([TRIO_M[:1]], 0, 0.0, 2)), TRIO_M[None, :1] + shift_m)[0, 0] < 0.02


def test_a_wall_is_learned_as_a_residual_map():
    def behind_wall(sources_m, seed):
        return levels_db(sources_m, 1, seed=seed) - 10 * ((sources_m[:, :, 0] > 50) != (PLACES_M[:, 0] > 50))

    known_m, truth_m = scattered(600, 7), scattered(60, 8)
    field = locate.calibrate(SENSORS, Readings(behind_wall(known_m, 1), known_m[:, 0]), side=64)
    with_map, without = (
        np.median(run(each, Readings(behind_wall(truth_m, 2)), truth_m, sources=1)[:, 0])
        for each in (field, replace(field, residual_db=0 * field.residual_db))
    )
    assert with_map < 0.8 * without


def test_silence_below_a_threshold_is_evidence():
    known, truth_m = survey(2, rows=400), scattered(80, 9)
    cut = replace(known, levels_db=np.where(known.levels_db < -70, np.nan, known.levels_db))
    field = locate.calibrate(SENSORS, cut, side=64)
    np.testing.assert_allclose(field.threshold_db, -70, atol=0.7)
    assert np.median(field.exponent) == pytest.approx(2.6, abs=0.15)
    heard_db = levels_db(truth_m, 2)
    readings = Readings(np.where(heard_db < -70, np.nan, heard_db))
    using, ignoring = (
        np.median(run(each, readings, truth_m, sources=1)[:, 0])
        for each in (field, replace(field, threshold_db=np.full(16, np.nan)))
    )
    assert using < ignoring


def test_random_dropouts_and_an_uncalibrated_sensor_say_nothing():
    known = survey(0.5)
    known.levels_db[np.random.default_rng(0).random(known.levels_db.shape) < 0.2] = np.nan
    known.levels_db[2:, 5] = np.nan
    field = locate.calibrate(SENSORS, known, side=64)
    assert np.isnan(field.threshold_db).all() and not field.calibrated[5]
    heard_db = levels_db([TRIO_M[:2]])
    heard_db[0, [0, 5]] = np.nan, 0
    assert run(field, Readings(heard_db), TRIO_M[None, :2])[:, 0].max() < 1


def test_floors_and_a_gain_that_changed_between_days_are_learned():
    known = survey(1, rows=600)
    later = np.arange(600) >= 300
    known.levels_db[later, 0] += 12
    floor_db = -76 + np.random.default_rng(0).normal(0, 0.3, known.levels_db.shape)
    total_db = 10 * np.log10(10 ** (known.levels_db / 10) + 10 ** (floor_db / 10))
    field = locate.calibrate(SENSORS, Readings(total_db, known.places_m, np.arange(600) + later * 1e5), side=64)
    assert field.offset_db[1, 0] - field.offset_db[0, 0] == pytest.approx(12, abs=1)
    assert np.nanmedian(field.floor_db) == pytest.approx(-76, abs=0.5)


def test_tracking_helps_a_walk_and_survives_a_jump():
    angle = np.arange(400) * 0.05
    walk_m = (50 + (10 + angle * 1.7)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))[:, None]
    field = locate.calibrate(SENSORS, Readings(levels_db(walk_m, 3), walk_m[:, 0], np.arange(400.0)), side=64)
    truth_m = np.vstack([walk_m[200:240], walk_m[262:302]])
    readings = Readings(levels_db(truth_m, 3, seed=9), None, np.arange(80.0))
    tracked, alone = (run(field, readings, truth_m, sources=1, track=track)[:, 0] for track in (True, False))
    assert np.median(tracked) < 0.7 * np.median(alone)
    assert tracked.max() < 15


def test_rows_that_cannot_be_placed_are_named():
    sensors = Sensors(tuple("abcde"), np.array([[0.0, 0], [10, 0], [20, 0], [5, 12], [15, -12]]))
    field = locate.physical_field(sensors, floor_db=-90, scatter_db=1, side=32)
    heard_db = levels_db([[[7, 6]]] * 5, 0, -20.0, 2, sensors.places_m)
    heard_db[1, 2:], heard_db[2, 3:], heard_db[3], heard_db[4] = np.nan, np.nan, -90, np.nan
    found = locate.find(field, Readings(heard_db))
    assert found.remarks == {finder.TOO_FEW: [1, 4], finder.MIRROR: [2], finder.QUIET: [3]}
    assert [source.row for source in found.sources] == [0, 2]
    with pytest.raises(MotewiseError, match="too few sensors: no row has levels from 7"):
        locate.find(field, Readings(heard_db), sources=3)


def test_a_line_of_sensors_needs_an_area_on_one_side():
    sensors = Sensors(tuple("abcd"), np.array([[0.0, 0], [10, 10], [20, 20.1], [30, 30]]))
    for area in (None, (0, 0, 30, 30)):
        with pytest.raises(MotewiseError, match="all in a line.*mirror"):
            locate.physical_field(sensors, area=area)
    field = locate.physical_field(sensors, area=(15, -10, 40, 15), scatter_db=0.2)
    truth_m = np.array([[[22, 9.0]]])
    assert run(field, Readings(levels_db(truth_m, 0, 0.0, 2, sensors.places_m)), truth_m)[0, 0] < 0.3


def test_ble_meets_its_goal(shared):
    lines = np.vstack([run(*fold) for fold in locate_accuracy.ble_folds(shared / "data/locate")])
    assert np.median(lines[:, 0]) <= 0.9


def test_powder_meets_its_goals(shared):
    data = shared / "data/locate"
    field = locate.calibrate(*locate_accuracy.powder(data, "one_source_train"))
    one = run(field, locate_accuracy.powder(data, "one_source_test")[1])
    two = run(field, locate_accuracy.powder(data, "two_sources")[1], locate_accuracy.two_sources_m(data))
    assert np.median(one[:, 0]) <= 100 and np.median(two[:, 0]) <= 250
    assert min(one[:, 2].mean(), two[:, 2].mean()) > 0.9
