from array import array

from motewise_core.follower import kernels
from motewise_core.follower.kernels import BANDS, INPUT_ZERO, INPUTS, SLOTS


def halves(values):
    return array("h", [int(value) for value in values])


def started(level_q4):
    history, trends = halves([7] * (SLOTS * BANDS)), array("i", [0] * kernels.TREND_WORDS)
    kernels.reset_history(history, trends, halves([level_q4] * BANDS))
    return history, trends


def test_a_gap_is_interpolated_linearly_round_the_ring():
    history, trends = started(1400)
    slots = (SLOTS - 1, 0, 1, 2)
    for left, slot in zip((3, 2, 1, 0), slots):
        kernels.push_slice(history, trends, halves([1000] * BANDS), slot, left)
    assert all(abs(history[slot * BANDS + 5] - due) <= 1 for slot, due in zip(slots, (1300, 1200, 1100, 1000)))


def test_the_floor_rises_two_decibels_a_second_and_falls_at_once():
    history, trends = started(1000)
    floors_q4 = [
        kernels.push_slice(history, trends, halves([1400 if index < 40 else 900] * BANDS), index % SLOTS, 0)
        for index in range(56)
    ]
    assert floors_q4[39] == 1000 + 10 * 16
    assert abs(floors_q4[-1] - 900) < 8


def test_the_floor_soon_comes_within_thirty_decibels_of_a_sound_that_fades_in():
    history, trends = started(100)
    for index in range(40):
        floor_q4 = kernels.push_slice(history, trends, halves([1600] * BANDS), index % SLOTS, 0)
    assert 1600 - 30 * 16 < floor_q4 < 1600 - 20 * 16


def features(rows):
    history, trends = started(0)
    kernels.reset_history(history, trends, halves(rows[0]))
    inputs, found = halves([0] * INPUTS), []
    for index, row in enumerate(rows):
        kernels.push_slice(history, trends, halves(row), index % SLOTS, 0)
        if index & 1:
            kernels.pair_features(history, trends, inputs, index % SLOTS)
            found.extend(inputs)
    return found


def test_the_detectors_inputs_do_not_depend_on_gain():
    rows = [[900 + (37 * index * index + 53 * band * index) % 400 for band in range(BANDS)] for index in range(80)]
    assert features(rows) == features([[level + 480 for level in row] for row in rows])


def test_the_detectors_inputs_stay_in_range_from_rail_to_rail():
    found = features([[2400 * ((index // 2 + band // 3) % 2) for band in range(BANDS)] for index in range(20)])
    assert (min(found), max(found)) == (0, 2 * INPUT_ZERO - 1)
