from array import array

from motewise_core.zone.neural import FRESH, HISTORY, STATIONS, blend_reports, input_count, nearness


def blend(places_m, *epochs):
    """The inputs after these epochs of rises, where None is no report."""
    near = nearness({"zone_cm": [0, 8000], "nodes": [[0, 100 * x_m, 0] for x_m in places_m]})
    heard, inputs = array("h", bytes(6 * len(places_m))), array("h", bytes(2 * input_count(1)))
    for rises in epochs:
        for node, rise_q1 in enumerate(rises):
            if rise_q1 is not None:
                heard[3 * node], heard[3 * node + 1] = FRESH, rise_q1
        blend_reports(heard, near, inputs, len(places_m), 1)
    return [value / 8 for value in inputs[: STATIONS * HISTORY]]


def test_a_station_follows_the_node_beside_it_in_any_order():
    rises = blend([70, 10, 50, 30], [0, 40, 0, 0], [40, 0, 0, 0])
    assert rises[3] > 38 and max(rises[:3]) < 2
    assert rises[4] > 38 and max(rises[5:]) < 2


def test_one_node_serves_every_station():
    assert blend([500], [30])[:4] == [30] * 4


def test_a_silent_node_is_held_briefly_and_then_left_to_its_neighbours():
    places_m, silent = [10, 30, 50, 70], [10, None, 10, 10]
    assert blend(places_m, [10, 60, 10, 10], silent)[1] > 50
    assert blend(places_m, [10, 60, 10, 10], silent, silent, silent)[1] == 10
