from array import array

from motewise_core.readings import MISSING, STATE_WORDS, WEIGHT_ZERO, clean_readings


def cleaner(persistence_q12=0):
    """Five sensors, each estimated as the mean of the others and allowed to differ from it by 500."""
    table = array("h")
    for sensor in range(5):
        table.extend(
            array("h", [500, persistence_q12] + [WEIGHT_ZERO + 1024 * (other != sensor) for other in range(5)])
        )
    state, features = array("i", bytes(20 * STATE_WORDS)), array("h", bytes(20))
    return lambda *row: (clean_readings(table, state, array("h", row), features, 5), list(features))


def test_a_missing_or_wild_reading_becomes_the_estimate():
    for odd in (MISSING, 20000, -9000):
        assert cleaner()(-100, -200, odd, -300, -400) == (4, [-100, -200, -250, -300, -400] + [0] * 5)


def test_a_lost_sensor_keeps_part_of_its_own_difference():
    clean = cleaner(2048)
    clean(400, 0, 0, 0, 0)
    assert [clean(MISSING, 80, 80, 80, 80)[1][0] for _ in range(3)] == [280, 180, 130]


def test_a_change_that_all_share_is_believed():
    clean = cleaner()
    clean(0, 0, 0, 0, 0)
    assert clean(8000, 8000, 8000, 8000, 8000) == (5, [8000] * 5 + [7000] * 5)


def test_a_majority_is_always_kept():
    assert cleaner()(-9000, -4000, 0, 4000, 9000)[0] == 3
    assert cleaner()(*[MISSING] * 5)[0] == 0
