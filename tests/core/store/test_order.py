import numpy as np
import pytest

from motewise.check import OK, WARN, battery_findings, judge_order
from motewise.errors import MotewiseError
from motewise.synth import street


def sightings(x_m, vehicles, gap_s, seed):
    rng = np.random.default_rng(seed)
    times_s = np.cumsum(rng.exponential(gap_s, vehicles))
    m_s = rng.uniform(8, 20, vehicles) * rng.choice([-1, 1], vehicles)
    return {node: list(times_s + x / m_s + rng.normal(0, 0.05, vehicles)) for node, x in x_m.items()}


@pytest.mark.parametrize("places_m", [[0, 20, 40], [0, 20, 40, 60], [0, 12, 45, 60, 100], list(range(0, 320, 20))])
def test_a_swap_is_named_and_a_right_row_is_never_accused(places_m):
    x_m = dict(enumerate(places_m, 1))
    for seed in range(10 if len(places_m) < 6 else 1):
        heard = sightings(x_m, 12, 20, seed)
        for count in range(1, 13):
            early = judge_order(x_m, {node: times[:count] for node, times in heard.items()})
            assert early.as_written or early.order is None
        assert early.as_written
        heard[1], heard[2] = heard[2], heard[1]
        assert judge_order(x_m, heard)[::2] == ((2, 1, *list(x_m)[2:]), False)


def test_two_nodes_cannot_be_judged():
    assert judge_order({1: 0, 2: 30}, sightings({1: 0, 2: 30}, 20, 20, 0)).order is None


def test_batteries_match_a_sum_by_hand():
    site = street(nodes=1)
    site.head.battery_mah, site.nodes[0].battery_mah = 20_000, 7000
    head, node = battery_findings(site, 7)
    assert head.verdict == WARN and "need 21000 mAh" in head.text  # 100 mA * 168 h * 1.25
    # 24.2 mA, with no naps in such traffic; 16,440 sends of 4.4 mC a day, and their waits
    assert node.verdict == OK and "need 5400 mAh" in node.text
    assert battery_findings(site, 30)[-1].topic == "journal"
    with pytest.raises(MotewiseError, match="--days"):
        battery_findings(site, float("nan"), 1)
