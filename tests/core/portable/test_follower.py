from array import array
from math import log

from motewise_core.follower import kernels
from motewise_core.follower.kernels import BANDS, COLUMNS, HEARD, SLOTS


def halves(values):
    return array("h", [int(value) for value in values])


def started(level_q4):
    history, trends = halves([7] * (SLOTS * COLUMNS)), array("i", [0] * kernels.TREND_WORDS)
    kernels.reset_history(history, trends, halves([level_q4] * BANDS))
    return history, trends, halves([0] * kernels.ACTIVITY_INPUTS)


def test_a_gap_is_interpolated_linearly_round_the_ring():
    history, trends, inputs = started(1400)
    kernels.push_levels(history, trends, halves([1000] * BANDS), inputs, SLOTS - 2, 4)
    rows = [history[slot * COLUMNS : (slot + 1) * COLUMNS] for slot in (SLOTS - 1, 0, 1, 2)]
    assert [row[5] for row in rows] == [1300, 1200, 1100, 1000]
    assert [row[BANDS] for row in rows] == [0, 0, 0, HEARD]


def test_the_floor_rises_two_decibels_a_second_and_falls_at_once():
    history, trends, inputs = started(1000)
    floors_q4 = [
        kernels.push_levels(history, trends, halves([1400 if index < 40 else 900] * BANDS), inputs, index % SLOTS, 1)
        for index in range(56)
    ]
    assert floors_q4[39] == 1000 + 10 * 16
    assert abs(floors_q4[-1] - 900) < 8


def test_the_floor_soon_comes_within_thirty_decibels_of_a_sound_that_fades_in():
    history, trends, inputs = started(100)
    for index in range(40):
        floor_q4 = kernels.push_levels(history, trends, halves([1600] * BANDS), inputs, index, 1)
    assert 1600 - 30 * 16 < floor_q4 < 1600 - 20 * 16


def test_a_pass_is_measured_to_a_fraction_of_a_slice():
    for age, width in ((9.3, 2.5), (14.75, 5), (25.5, 11)):
        envelope = halves(1500.5 - 160 * log(1 + ((at - age) / width) ** 2) / log(10) for at in range(SLOTS))
        smooth, peak = halves([0] * SLOTS), array("i", [0] * kernels.PEAK_WORDS)
        _, trends, _ = started(1000)
        kernels.band_weights(halves([1500] * COLUMNS), trends, array("i", [0] * BANDS), halves([255] * 32), peak)
        kernels.smooth_envelope(envelope, smooth, 64)
        assert abs(kernels.find_peak(smooth, envelope, peak, 40) - age) <= 1
        assert abs(peak[kernels.AGE_Q4] / 16 - age) < 0.15
        assert abs(peak[kernels.WIDTH_Q4] / 16 / width - 1) < 0.12
        assert kernels.find_peak(smooth, envelope, peak, int(age) - 2) == 0


def test_a_step_is_no_peak():
    envelope = halves(1500 if at < 20 else 1200 for at in range(SLOTS))
    assert kernels.find_peak(envelope, envelope, array("i", [0] * kernels.PEAK_WORDS), 40) == 0
