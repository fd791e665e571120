"""The tracker on simulated sightings whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise_core.model import Model
from motewise_core.ticks import TICKS_MASK
from motewise_core.tracker import Tracker
from tests.core.tracker.street import Heard, Street, Vehicle, match

FOUR = [0, 20, 40, 60]


def speed_errors(pairs):
    return [abs(each.speed_dkmh / 10 / vehicle.speed_kmh - 1) for vehicle, each in pairs]


def summary(passes):
    return [(each.time_ms, each.class_index, each.direction, each.speed_dkmh, each.nodes) for each in passes]


@given(
    gaps_m=st.lists(st.integers(8, 45), min_size=2, max_size=15),
    speed_kmh=st.integers(10, 130),
    direction=st.sampled_from([1, -1]),
    seed=st.integers(0, 1000),
)
def test_one_vehicle_is_one_pass_on_any_street(gaps_m, speed_kmh, direction, seed):
    xs_m = [int(x) for x in np.random.default_rng(seed).permutation(np.cumsum([-70, *gaps_m]))]
    street = Street(xs_m, seed=seed)
    (only,) = street.play(street.hear([Vehicle(150, direction, speed_kmh, 1)]))
    assert (only.direction, only.class_index) == (direction, 1)
    assert abs(only.time_ms - 150_000) < 700
    assert only.speed_dkmh / 10 == pytest.approx(speed_kmh, rel=0.2)


@pytest.mark.parametrize(
    ("xs_m", "traffic", "min_f1"),
    [
        (FOUR, {}, 0.97),
        (FOUR, {"gap_s": 4.5, "platoon": 0.4}, 0.94),
        (FOUR, {"kmh": (10, 15), "gap_s": 60}, 0.93),
        (FOUR, {"kmh": (100, 130)}, 0.97),
        ([30, 0, 12, 12, 70], {"kmh": (10, 130)}, 0.96),
        ([0, 25], {}, 0.9),
        (list(range(0, 320, 20)), {"gap_s": 4.5, "platoon": 0.4}, 0.98),
    ],
)
def test_traffic_with_misses_merges_and_clutter(xs_m, traffic, min_f1):
    street = Street(xs_m)
    vehicles = street.traffic(100 if len(xs_m) < 16 else 40, **traffic)
    heard = street.hear(vehicles, miss=0.05)
    for node in range(len(xs_m)):
        heard += street.clutter(node, 15, vehicles[-1].time_s)
    f1, pairs = match(vehicles, street.play(heard))
    assert f1 >= min_f1
    assert np.mean([vehicle.direction == each.direction for vehicle, each in pairs]) > 0.9
    assert np.median(speed_errors(pairs)) < 0.04


@pytest.mark.parametrize("xs_m", [[5], [5, 5]])
def test_nodes_at_one_spot_count_and_classify_but_give_no_speed(xs_m):
    street = Street(xs_m, classes=8)
    vehicles = [Vehicle(20 + 9 * index, (-1) ** index, 45, index % 8) for index in range(24)]
    passes = street.play([replace(heard, odds=4) for heard in street.hear(vehicles)])
    assert [(each.class_index, each.direction, each.speed_dkmh) for each in passes] == [
        (v.kind, 0, 0) for v in vehicles
    ]


def test_ripples_on_a_slow_vehicles_tail_are_no_second_vehicle():
    street = Street(FOUR)
    heard = street.hear([Vehicle(30 + 20 * index, 1, 25) for index in range(12)])

    def passes_with_second_peaks(below_db):
        second = [replace(each, time_s=each.time_s + 2, odds=0.2, level_db=each.level_db - below_db) for each in heard]
        return len(street.play(heard + second))

    assert passes_with_second_peaks(0) >= 22
    assert passes_with_second_peaks(8) <= 14


def test_no_track_goes_against_what_a_pair_of_microphones_heard():
    street = Street([0, 20])
    times_s = {(0, 1): 30.0, (1, 1): 32.4, (1, -1): 30.1, (0, -1): 32.5}
    for turned in (1, -1):
        mono = [Heard(node, time_s, 4, 0.6, -35, 0) for (node, _), time_s in times_s.items()]
        sweeps = [replace(each, late_s=4, direction=way * turned) for each, (_, way) in zip(mono, times_s, strict=True)]
        passes = street.play(mono + sweeps)
        if turned == 1:
            assert sorted((each.direction, round(each.speed_dkmh / 10)) for each in passes) == [(-1, 30), (1, 30)]
        else:
            assert all(each.speed_dkmh == 0 for each in passes)


def test_one_pair_gives_the_direction_of_a_vehicle_that_the_other_node_missed():
    street = Street([0, 20])
    tracker = street.tracker()
    tracker.set_listening(1, False, 0)
    mono = Heard(0, 30, 5, 0.5, -35, 0)
    (only,) = street.play([mono, replace(mono, late_s=4, direction=-1)], tracker)
    assert (only.direction, only.speed_dkmh) == (-1, 0)


def test_six_vehicles_in_the_zone_at_once():
    street = Street([0, 30, 60, 90, 120, 150], classes=0)
    vehicles = [Vehicle(60 + 3 * index, 1, 36) for index in range(3)]
    vehicles += [Vehicle(61.5 + 3 * index, -1, 40) for index in range(3)]
    counts, occupancies = [0], []

    def look(tracker, elapsed_ms):
        tracker.occupancy(max(elapsed_ms - 2000, 0), counts)
        occupancies.append(counts[0])

    passes = street.play(street.hear(vehicles), each_epoch=look)
    assert match(vehicles, passes)[0] == 1
    assert {each.class_index for each in passes} == {-1}
    assert occupancies.count(6) >= 10


def test_occupancy_is_right_two_seconds_behind():
    street = Street(FOUR)
    vehicles = street.traffic(60)
    counts, right = [0, 0], []

    def look(tracker, elapsed_ms):
        tracker.occupancy(max(elapsed_ms - 2000, 0), counts)
        inside = [v.kind for v in vehicles if abs(elapsed_ms / 1000 - 2 - v.time_s) * v.speed_kmh / 3.6 < 40]
        if inside:
            right.append(counts == [inside.count(0), inside.count(1)])

    street.play(street.hear(vehicles), each_epoch=look)
    assert np.mean(right) > 0.85


def test_late_repeated_and_shuffled_sightings_count_once():
    street = Street(FOUR)
    vehicles = street.traffic(80)
    heard = street.hear(vehicles)
    retried = [replace(each, late_s=street.rng.uniform(1, 7)) for each in heard]
    repeated = [replace(each, late_s=street.rng.uniform(7, 40), time_s=each.time_s + 0.004) for each in heard]
    assert match(vehicles, street.play(retried + repeated))[0] >= 0.98


def test_a_dog_that_every_node_hears_is_no_vehicle():
    street = Street(FOUR)
    barks = [
        Heard(node, 30 * bark + abs(x_m - 25) / 343, 1.5, 0.4, -35 - abs(x_m - 25) / 3, 0)
        for bark in range(1, 20)
        for node, x_m in enumerate(FOUR)
    ]
    assert street.play(barks) == []


def test_swells_that_all_nodes_hear_at_once_do_not_line_up_as_vehicles():
    """Each is heard everywhere, so a line through one node's first, the next one's second and so on fits well."""
    street = Street(FOUR)
    swells = [
        Heard(node, 600 + 120 * aircraft + 1.6 * swell + x_m / 343, 2.5, 0.55, -35, 0)
        for aircraft in range(5)
        for swell in range(4)
        for node, x_m in enumerate(FOUR)
    ]
    car = [Heard(node, 1300 + x_m / 12.5, 2.5, 0.55, -35, 0) for node, x_m in enumerate(FOUR)]
    assert [each.time_ms for each in street.play(swells + car)] == [pytest.approx(1_302_400, abs=100)]


@pytest.mark.parametrize("nodes", [3, 4, 5, 8, 16])
def test_vehicles_that_cross_in_a_quiet_street_are_not_taken_for_one_sound(nodes):
    street = Street(list(range(0, 10 * nodes, 10)) if nodes > 5 else list(range(0, 20 * nodes, 20)))
    vehicles = [Vehicle(600 * meeting + 0.4 * way, way, 40 + 3 * way) for meeting in range(1, 11) for way in (1, -1)]
    assert match(vehicles, street.play(street.hear(vehicles)))[0] >= 0.9


def test_vehicles_on_a_road_four_times_as_far_are_not_counted():
    scores = []
    for seed in range(0, 24, 2):
        street, far = Street(FOUR, seed=seed), Street(FOUR, seed=seed + 1)
        far.ys_m = [y_m + 26 for y_m in far.ys_m]
        vehicles = street.traffic(12, gap_s=70, kmh=(25, 40))
        passes = street.play(street.hear(vehicles) + far.hear(far.traffic(60, kmh=(45, 65))))
        scores.append(match(vehicles, passes)[0])
    assert np.mean(scores) >= 0.93


def test_both_ends_of_a_long_vehicle_are_one_pass_and_the_car_behind_is_another():
    street = Street(FOUR)
    ends = [
        Heard(node, 30 + (x_m + behind_m) / 6, 4, 0.7, -33, 1) for node, x_m in enumerate(FOUR) for behind_m in (0, 7)
    ]
    car = [Heard(node, 30 + (x_m + 22) / 6, 4, 0.9, -36, 0) for node, x_m in enumerate(FOUR)]
    assert len(street.play(ends + car)) == 2


@pytest.mark.parametrize(("kind", "count"), [(0, 2), (1, 1)])
def test_peaks_eleven_metres_apart_are_two_cars_or_one_vehicle_of_a_loud_class(kind, count):
    street = Street(FOUR)
    tracker = Tracker(Model("road", {"classes": ["car", "bus"], "tracker": {"louder_q4": [0, 70]}}), street.layout)
    peaks = [
        Heard(node, 30 + (x_m + behind_m) / 6, 4, 0.9, -33, kind)
        for node, x_m in enumerate(FOUR)
        for behind_m in (0, 11)
    ]
    assert len(street.play(peaks, tracker)) == count


def test_a_dead_node_and_a_noisy_one_get_a_low_reliability():
    street = Street([0, 20, 40, 60, 80])
    vehicles = street.traffic(100)
    heard = [each for each in street.hear(vehicles) if each.node != 0]
    heard += street.clutter(2, 500, vehicles[-1].time_s, odds=3)
    tracker = street.tracker()
    assert match(vehicles, street.play(heard, tracker))[0] >= 0.96
    reliability_q8 = [tracker.reliability_q8(node) for node in range(5)]
    assert max(reliability_q8[0], reliability_q8[2]) < 128 < min(reliability_q8[1], *reliability_q8[3:])


def test_a_miss_counts_only_from_a_node_that_listens():
    street = Street(FOUR)
    lone = [Heard(1, 30, 3, 0.5, -35, 0)]
    assert street.play(lone) == []
    tracker = street.tracker()
    for node in (0, 2, 3):
        tracker.set_listening(node, False, 0)
    assert [(each.nodes, each.direction) for each in street.play(lone, tracker)] == [(0b10, 0)]


@pytest.mark.parametrize("start_ms", [TICKS_MASK - 200_000, 1 << 29])
def test_the_clock_may_start_anywhere_and_wrap(start_ms):
    street = Street(FOUR)
    heard = street.hear(street.traffic(30))
    assert summary(street.play(heard, start_ms=start_ms)) == summary(street.play(heard))


def test_hours_of_traffic_lose_nothing_when_the_origin_moves():
    street = Street(FOUR)
    vehicles = [Vehicle(4000 + 7 * index, 1, 45) for index in range(60)]  # across 2^22 ms
    assert match(vehicles, street.play(street.hear(vehicles)))[0] == 1


def test_flush_counts_the_vehicle_that_has_only_just_passed():
    street = Street(FOUR)
    tracker = street.tracker()
    for heard in street.hear([Vehicle(10, -1, 50)]):
        tracker.sight(heard.node, street.sighting(heard), 14_000)
    assert not tracker.advance(14_000)
    assert [each.direction for each in tracker.flush(14_000)] == [-1]
    assert not tracker.flush(14_000)


@given(
    xs_m=st.lists(st.integers(-1000, 1000), min_size=1, max_size=16),
    flood=st.lists(
        st.tuples(st.integers(0, 15), st.floats(1, 12), st.floats(-8, 8), st.floats(0, 32), st.floats(-140, 10)),
        min_size=1,
        max_size=80,
    ),
)
def test_random_input_gives_well_formed_passes_and_no_more_than_its_sightings(xs_m, flood):
    street = Street(xs_m)
    passes = street.play([Heard(node % len(xs_m), *rest, 0) for node, *rest in flood])
    assert len(passes) <= len(flood)
    for each in passes:
        assert 0 <= each.confidence <= 100
        assert 0 < each.nodes < 1 << len(xs_m)
        assert (each.direction == 0) == (each.speed_dkmh == 0)
