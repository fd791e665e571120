"""Late and drifting labels, and the comparison of a trained model with the starter."""

from dataclasses import replace

import numpy as np
import pytest

from motewise.recording import Label
from motewise.road.label_timing import find_offsets, line_up
from motewise.road.starter import starter_model
from motewise.road.training import Training
from tests.host.road.test_training import street


def traffic(seed, per_hour):
    """Vehicles' times, the passes heard with misses and false ones, and the error of each key press."""
    rng = np.random.default_rng(seed)
    true_s = np.sort(rng.uniform(0, 1800, per_hour // 2))
    heard_s = np.append(true_s[rng.random(len(true_s)) < 0.85], rng.uniform(0, 1800, len(true_s) // 10))
    return true_s, np.sort(heard_s), rng.normal(0, 0.4, len(true_s))


@pytest.mark.parametrize("per_hour", [60, 300, 900])
@pytest.mark.parametrize(("late_s", "drift"), [(2.5, 0), (-4, 0), (40, 0), (1, 0.004), (10, -0.008)])
def test_offsets_are_found(per_hour, late_s, drift):
    true_s, heard_s, errors_s = traffic(1, per_hour)
    offsets_s = late_s + drift * true_s
    found_s = find_offsets(np.sort(true_s + offsets_s + errors_s), heard_s)
    assert np.percentile(np.abs(found_s - offsets_s), 85) < 1


@pytest.mark.parametrize("per_hour", [10, 60, 300, 900])
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_fit_and_labels_of_another_recording_stay(per_hour, seed):
    true_s, heard_s, errors_s = traffic(seed, per_hour)
    assert not find_offsets(np.sort(true_s + errors_s), heard_s).any()
    assert not find_offsets(traffic(seed + 10, per_hour)[0], heard_s).any()
    assert not find_offsets(true_s, heard_s[:0]).any()


def test_late_presses_are_moved_onto_the_sound():
    example, _ = street(1)
    pressed = [Label(1.01 * v.middle_s + 3, 1.01 * v.middle_s + 3, v.name) for v in example.labels]
    moved, _ = line_up(replace(example, labels=pressed), starter_model())
    assert [v.middle_s for v in moved.labels] == pytest.approx([v.middle_s for v in example.labels], abs=1.2)
    assert line_up(example, starter_model())[0] is example


@pytest.mark.parametrize(
    ("own", "starter", "vehicles", "is_worse"),
    [(0.15, 0.95, 40, True), (0.88, 0.96, 60, True), (0.3, 0.29, 40, True), (0.95, 0.97, 60, False)]
    + [(0.8, 1, 3, False), (0.45, 0.2, 40, False)],
)
def test_a_model_is_worse_only_beyond_chance(own, starter, vehicles, is_worse):
    held_out = {"pass_f1": own, "starter_pass_f1": starter, "vehicles": vehicles}
    assert Training(starter_model(), {}, held_out).is_worse == is_worse
