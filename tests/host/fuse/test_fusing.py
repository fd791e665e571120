import numpy as np
import pytest

from motewise._common.metrics import macro_f1
from motewise.errors import MotewiseError
from motewise.fuse import apply_readings, train_readings
from motewise.fuse.fitting import Problem, time_folds
from tools.papers.fusion_tables import load_intel, load_room, on_unix_port


def rmse(said, truth):
    return np.sqrt(np.mean((said - truth) ** 2))


def thermometers(seed, rows=600):
    rng = np.random.default_rng(seed)
    truth = 20 + 5 * np.sin(np.arange(rows) / 30)
    return truth[:, None] + np.arange(7) + rng.normal(0, 0.1, (rows, 7)), truth


def test_a_straight_line_is_kept_and_extrapolates():
    rng = np.random.default_rng(0)
    readings = rng.uniform(0, 10, (500, 3))
    trained = train_readings(readings, readings @ [2, -1, 0.5] + rng.normal(0, 0.3, 500))
    assert (trained.method, trained.memory) == ("linear", False)
    assert rmse(apply_readings(trained.model, readings + 6).values, (readings + 6) @ [2, -1, 0.5]) < 0.1


def test_a_network_is_chosen_for_a_curve():
    readings = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    truth = 1e6 * readings.prod(axis=1)
    trained = train_readings(readings[:600], truth[:600], memory=False)
    assert trained.method != "linear" and trained.scores[trained.method] < trained.scores["linear"] / 5
    assert rmse(apply_readings(trained.model, readings[600:]).values, truth[600:]) < 0.1 * truth.std()


def test_gaps_codes_and_a_dying_sensor_do_little_harm_on_host_or_head():
    readings, truth = thermometers(0)
    rng = np.random.default_rng(1)
    readings[rng.random(readings.shape) < 0.1] = np.nan
    readings[rng.random(readings.shape) < 0.05] = -999
    truth[::9] = np.nan
    model = train_readings(readings, truth, method="bp").model
    readings, truth = thermometers(2)
    readings[100:, 0], readings[300:, 1], readings[::7, 2], readings[50] = np.nan, 35.0, 1e300, np.nan
    fused = apply_readings(model, readings)
    assert np.flatnonzero(~fused.known).tolist() == np.flatnonzero(np.isnan(fused.values)).tolist() == [50]
    assert rmse(fused.values[fused.known], truth[fused.known]) < 0.12
    np.testing.assert_allclose(on_unix_port(model, readings)[fused.known], fused.values[fused.known], rtol=1e-12)


def test_a_rare_extreme_that_tells_the_class_is_not_cleaned_away():
    rng = np.random.default_rng(0)
    lit = np.arange(900) % 150 < 6
    readings = np.column_stack([rng.normal(2 + 400 * lit), rng.normal(size=900)])
    names = np.where(lit, "in", "out")
    assert (apply_readings(train_readings(readings, names, method="linear").model, readings).values == names).all()


def test_each_fold_is_one_stretch_of_each_class():
    labels = np.repeat([0, 1, 0], [6, 3, 3])
    assert time_folds(Problem(np.zeros((12, 2)), labels, 2, 4, "relu", 0)).tolist() == [
        0,
        0,
        0,
        1,
        1,
        1,
        0,
        1,
        2,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize(
    ("rows", "targets", "message"),
    [(5, np.arange(5.0), "at least 12"), (20, np.ones(20), "always"), (99, np.arange(99).astype(str), "99 classes")],
)
def test_refuses_what_cannot_be_learnt(rows, targets, message):
    with pytest.raises(MotewiseError, match=message):
        train_readings(np.arange(rows)[:, None], targets)


def test_intel_lab(shared):
    readings, truth, days = load_intel(shared / "data" / "fusion")
    trained, held = train_readings(readings[days <= 3], truth[days <= 3]), days > 3
    on_head = rmse(on_unix_port(trained.model, readings[held]), truth[held])
    assert on_head <= 0.13
    assert on_head == pytest.approx(rmse(trained.float_values(readings[held]), truth[held]), rel=0.05)


@pytest.mark.slow
def test_room_occupancy(shared):
    readings, truth, days = load_room(shared / "data" / "fusion")
    on_head, floating = truth.copy(), truth.copy()
    for day in np.unique(days):
        trained, held = train_readings(readings[days != day], truth[days != day]), days == day
        on_head[held], floating[held] = (
            on_unix_port(trained.model, readings[held]),
            trained.float_values(readings[held]),
        )
    assert macro_f1(truth, on_head) >= 0.87
    assert abs(np.mean(on_head == truth) - np.mean(floating == truth)) <= 0.01
