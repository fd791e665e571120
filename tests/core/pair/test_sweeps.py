"""The search for sweeps, on the exact coherence of a point source."""

import numpy as np
import pytest

from motewise_core.pair.kernels import WIDTH_Q8
from motewise_core.pair.lanes import FAR, MIDDLE, NEAR, Lanes, range_cm
from motewise_core.pair.sweeps import DRAIN_SLICES, SweepFinder
from tests.core.kernels.sounds import sweep_rows


def clear_sweeps(rows, pair_mm=300):
    """The slice of the closest approach, the direction and the width of each."""
    finder, found = SweepFinder(pair_mm, 16000), []
    for index, row in enumerate([*rows.astype(np.int16), *[None] * DRAIN_SLICES]):
        if finder.step(row, 0) and finder.fit_point() > 250:
            finder.fit_axles(600)
            finder.erase()
            found.append((index - finder.sweep[0] / 256, finder.direction, finder.sweep[WIDTH_Q8] / 256))
    return found


@pytest.mark.parametrize("pair_mm", [200, 300, 600])
@pytest.mark.parametrize(("direction", "width"), [(1, 3), (-1, 5), (1, 9), (-1, 15)])
def test_a_sweep_gives_its_time_direction_and_width(pair_mm, direction, width):
    [found] = clear_sweeps(sweep_rows(pair_mm, direction, width, 100, 50.3), pair_mm)
    assert found == (pytest.approx(50.3, abs=width / 8), direction, pytest.approx(width, rel=0.12))


def test_two_vehicles_that_cross_are_both_found():
    rows = (sweep_rows(300, 1, 6, 100, 50) + sweep_rows(300, -1, 3.5, 100, 50)) // 2
    assert sorted(direction for _, direction, _ in clear_sweeps(rows)) == [-1, 1]


def test_sources_that_stand_still_or_take_turns_are_no_sweep():
    still = sweep_rows(300, 1, 4, 41, 20)
    assert not clear_sweeps(np.repeat(still[[20, 0, 40, 18, 22, 0]], 30, axis=0))


def test_a_lane_is_as_far_as_pythagoras_says():
    for y_cm in (300, -600, 2500, 500_000):
        for lane in (NEAR, MIDDLE, FAR):
            assert range_cm(y_cm, lane) == pytest.approx(np.hypot(abs(y_cm) + 175 * lane, 110), abs=1)


@pytest.mark.parametrize("near", [1, -1])
def test_the_nearer_lane_is_learned_whichever_side_people_drive_on(near):
    lanes = Lanes(600)
    for _ in range(10):
        lanes.learn(near, 750, 1450)
    assert lanes.lane(near) == MIDDLE  # so far it may be a one-way street
    lanes.learn(-near, 1300, 1380)
    assert (lanes.lane(near), lanes.lane(-near)) == (NEAR, FAR)


def test_a_few_that_go_the_wrong_way_do_not_give_a_one_way_street_two_lanes():
    lanes = Lanes(600)

    def lane_after(forward, backward):
        for direction, width_q8, level_q4 in [(1, 750, 1450)] * forward + [(-1, 2000, 1300)] * backward:
            lanes.learn(direction, width_q8, level_q4)
        return lanes.lane(1)

    assert [lane_after(20, 1), lane_after(20, 1), lane_after(5, 1)] == [MIDDLE, MIDDLE, NEAR]
    assert [lane_after(40, 0), lane_after(40, 0)] == [NEAR, MIDDLE]


def test_a_single_track_has_no_nearer_lane():
    lanes = Lanes(600)
    lanes.learn(1, 1000, 1400)
    lanes.learn(-1, 1080, 1410)
    assert lanes.lane(1) == lanes.lane(-1) == MIDDLE
