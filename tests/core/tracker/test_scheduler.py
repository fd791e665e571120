"""The sleep scheduler over hours of a cluster's life, with nodes that ask for a reply every 45 s."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewise_core.radio.status import BATTERY_MV
from motewise_core.road.scheduler import SleepScheduler
from motewise_core.tracker import OTHERS, STRAYS
from tests.core.tracker.street import Street


def live(xs_m, per_hour, reliability_q8=None, battery_mv=None, dead=(), hours=3, strays=0):
    """Each node's fraction of time asleep, and every set of nodes that listened together."""
    count = len(xs_m)
    scheduler = SleepScheduler(Street(xs_m).layout)
    tracker = SimpleNamespace(per_hour=lambda: per_hour, reliability_q8=(reliability_q8 or [250] * count).__getitem__)
    tracker.recent_q8 = {STRAYS: strays << 8, OTHERS: 0}
    peers = [
        SimpleNamespace(up=node not in dead, idle=False, idle_total_s=0, status={BATTERY_MV: mv}, asks_s=node)
        for node, mv in enumerate(battery_mv or [0] * count)
    ]
    awake_sets = set()
    while True:
        index, peer = min((each for each in enumerate(peers) if each[1].up), key=lambda each: each[1].asks_s)
        if peer.asks_s > hours * 3600:
            return [peer.idle_total_s / hours / 3600 for peer in peers], awake_sets
        peer.idle = False
        idle_s = scheduler.idle_ms(index, peer.asks_s * 1000, peers, tracker) // 1000
        peer.idle = idle_s > 0
        peer.idle_total_s += idle_s
        peer.asks_s += idle_s or 45
        awake_sets.add(tuple(node for node, each in enumerate(peers) if each.up and not each.idle))


def test_a_quiet_road_rests_four_nodes_equally_one_at_a_time():
    asleep, awake_sets = live([0, 20, 40, 60], 30)
    assert min(asleep) > 0.2
    assert max(asleep) - min(asleep) < 0.04
    assert min(map(len, awake_sets)) == 3


def test_a_busy_road_keeps_four_nodes_and_both_ends():
    assert live([0, 20, 40, 60], 240)[0] == [0] * 4
    asleep, awake_sets = live([70, 0, 10, 20, 30, 40, 50, 60], 240)
    assert asleep[:2] == [0, 0]
    assert min(asleep[2:]) > 0.3
    assert min(map(len, awake_sets)) >= 4


def test_nobody_rests_among_stray_sounds_or_when_dense_traffic_makes_every_node_miss():
    assert max(live([0, 20, 40, 60], 30, strays=5)[0]) == 0
    assert max(live([0, 20, 40, 60], 1400, reliability_q8=[120, 85, 110, 90])[0]) == 0


def test_a_low_battery_gets_the_rest():
    asleep, _ = live([0, 20, 40, 60], 30, battery_mv=[3900, 3900, 0, 3500])
    assert asleep[3] > 0.9
    assert live([0, 20, 40, 60, 80], 240, battery_mv=[3500, 3900, 3900, 3900, 3900])[0][0] > 0.9


def test_a_poor_node_mostly_sleeps_but_is_tried_again_and_covers_for_nobody():
    asleep, _ = live([0, 20, 40, 60], 30, reliability_q8=[250, 40, 250, 250])
    assert 0.6 < asleep.pop(1) < 0.85
    assert asleep == [0, 0, 0]


@pytest.mark.parametrize("trouble", [{"dead": [2]}, {"reliability_q8": [150] * 4}, {"reliability_q8": [20] * 4}])
def test_nobody_rests_when_the_cluster_is_weak(trouble):
    assert live([0, 20, 40, 60], 30, **trouble)[0] == [0] * 4


@given(st.lists(st.integers(0, 300), min_size=1, max_size=16), st.sampled_from([0, 200, 900]))
def test_three_nodes_and_half_of_all_always_listen(xs_m, per_hour):
    _, awake_sets = live(xs_m, per_hour, hours=0.3)
    assert min(map(len, awake_sets)) >= max(min(3, len(xs_m)), len(xs_m) / 2)
