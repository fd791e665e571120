from motewise_core.ticks import ticks_add, ticks_diff

PERIOD = 1 << 30
TIMES = (0, 1, 12345, PERIOD // 2 - 1, PERIOD // 2, PERIOD - 1)
STEPS = (0, 1, -1, 128, -86_400_000, PERIOD // 2 - 1, -PERIOD // 2)


def test_adding_wraps():
    for time_ms in TIMES:
        for delta_ms in STEPS:
            assert ticks_add(time_ms, delta_ms) == (time_ms + delta_ms) % PERIOD


def test_a_difference_undoes_an_addition():
    for time_ms in TIMES:
        for delta_ms in STEPS:
            assert ticks_diff((time_ms + delta_ms) % PERIOD, time_ms) == delta_ms
