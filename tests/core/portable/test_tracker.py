from motewise_core.model import Model
from motewise_core.radio.wire import SHIFT_MS
from motewise_core.road.scheduler import SleepScheduler
from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK, ticks_add, ticks_diff
from motewise_core.tracker import Tracker

LAYOUT = {"zone_cm": [-1000, 7000], "nodes": [[node + 1, 2000 * node, 600] for node in range(4)]}
START_MS = TICKS_MASK - 11_000


def new_tracker():
    return Tracker(Model("road", {"classes": ["car", "bus"], "tracker": {}}), LAYOUT)


def test_two_vehicles_cross_while_the_clock_wraps():
    tracker, sighting, counts = new_tracker(), Sighting(2), [0, 0]
    sighting.odds_q4, sighting.level_q4 = 100, 1700
    # A car at 36 km/h one way and a bus at 72 the other: (time, node, width, class).
    heard = [(7000 + 2000 * node, node, 600, 0) for node in range(4)]
    heard = sorted(heard + [(11_500 - 1000 * node, node, 300, 1) for node in range(4)])
    passes = []
    for elapsed_ms in range(0, 30_000, 500):
        now_ms = ticks_add(START_MS, elapsed_ms)
        while heard and heard[0][0] + 1000 <= elapsed_ms:
            time_ms, node, sighting.width_ms, kind = heard.pop(0)
            sighting.time_ms = ticks_add(START_MS, time_ms)
            sighting.class_costs_q4[kind], sighting.class_costs_q4[1 - kind] = 0, 40
            tracker.sight(node, sighting, now_ms)
        passes += tracker.advance(now_ms)
        if elapsed_ms == 12_000:
            tracker.occupancy(ticks_add(now_ms, -2000), counts)
    assert counts == [1, 1]
    told = sorted((each.class_index, each.direction, each.speed_dkmh, each.nodes) for each in passes)
    assert told == [(0, 1, 360, 15), (1, -1, 720, 15)]
    assert all(abs(ticks_diff(each.time_ms, START_MS) - 10_000) < 5 for each in passes)


class Listener:
    up = True
    idle = False
    idle_total_s = 0
    status = (0, 0)


def test_a_node_rests_once_the_road_has_been_empty_for_a_while():
    tracker, scheduler, peers = new_tracker(), SleepScheduler(LAYOUT), [Listener() for _ in range(4)]
    assert scheduler.idle_ms(0, 0, peers, tracker) == 0
    for now_ms in range(0, 300_000, 1000):
        tracker.advance(now_ms)
    assert [scheduler.idle_ms(node, now_ms, peers, tracker) for node in range(4)] == [SHIFT_MS, 0, 0, 0]
