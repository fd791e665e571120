import gc
import math
import struct
import sys
from array import array

from motewise_core.flow import recogniser as flow
from motewise_core.flow import record as flow_record
from motewise_core.flow.bank import Bank
from motewise_core.flow.node import FlowNode, Meter
from motewise_core.radio.backlog import Backlog
from motewise_core.radio.head import Head
from motewise_core.radio.service import service_radio
from motewise_core.ticks import TICKS_MASK, ticks_add, ticks_diff
from tests.core.portable.cluster_rig import KEY, Radio, Rig
from tests.core.portable.flow_rig import MOVE_Q8, STAY_Q8, STRONG, WEAK, emission_q8, level_model

CONFIG = {"id": 1, "key": KEY, "pulse_ul": 2250, "pulse_flow_q8": 40 << 8, "max_pulses": 2000}


def metered(flows):
    """(start_s, duration_s, volume_ml, class, leak) of each report, where a step's volume is its flow."""
    reports = []
    meter = Meter(level_model(), lambda *facts: reports.append(facts))
    for second, value in enumerate(flows):
        meter.step(value, value, 1000 * second, 1000 * second + 1000)
    return [(start // 1000, lasted // 1000, volume, index, leak) for start, lasted, volume, index, _, leak in reports]


def test_the_bank_gives_each_class_its_best_path():
    bank = Bank(level_model(), flow.BANK)
    for symbols in ([18], [18, 20, 39], [39] * 30):
        for symbol in symbols:
            bank.take(symbol)
        moving_q8 = min(STAY_Q8 * (len(symbols) - 1), MOVE_Q8)
        assert list(bank.finish()) == [moving_q8 + sum(emission_q8(s, index) for s in symbols) for index in (0, 1)]


def test_the_statistics_and_their_logarithms():
    stats, inputs = array("i", [0] * flow.STATS_WORDS), array("h", [0] * (flow.FEATURES + 5))
    symbols = [flow.flow_step(stats, value) for value in (20, 20, 20, 20, 1000, 1010, 990, 0, 30)]
    assert symbols == [6, 6, 6, 6, 29, 27, 27, 1, 6]
    flow.flow_inputs(stats, array("i", [5000, 1000]), inputs, 2)
    counts = {flow.STEPS: 9, flow.PAUSES: 1, flow.RISES: 1, flow.FALLS: 1, flow.TAIL: 2, flow.PLATEAU: 3}
    for at in counts:
        assert abs(inputs[at] / 256 - math.log(1 + counts[at], 2)) < 0.02
    assert list(inputs[flow.LOGGED : flow.FEATURES]) == [1010, 3110 // 9, 1000]
    assert abs(inputs[flow.FEATURES + 1] / 256 - math.log(1 + 4000 / 256, 2)) < 0.02
    assert inputs[flow.FEATURES + 2] == 0


def test_confidence_is_the_softmax():
    for costs in ([0, 0], [0, 100, 300], [700, 0, 50], [0, 1 << 20]):
        exact = 100 / sum(math.exp(-cost / 256) for cost in costs)
        assert abs(flow.best_percent(array("i", costs), len(costs)) - exact) < 0.7


def test_uses_are_three_readings_no_more_than_ten_seconds_apart():
    flows = [WEAK] * 2 + [0] * 10 + [STRONG] * 2 + [0] * 9 + [STRONG] * 20 + [0] * 10 + [WEAK] * 3 + [0] * 10
    assert metered(flows) == [(12, 31, 22 * STRONG, 1, 0), (53, 3, 3 * WEAK, 0, 0)]


def test_a_leak_is_reported_while_it_lasts_and_uses_on_top_of_it_are_named():
    flows = [0] * 5 + [100] * 700 + [100 + WEAK] * 20 + [100] * 780 + [0] * 100 + [STRONG] * 5 + [0] * 10
    reports = metered(flows)
    leaks = [report for report in reports if report[4]]
    assert [leak[:2] for leak in leaks] == [(5, 600), (605, 600), (1205, 300)]
    assert [report[:2] + report[3:] for report in reports if not report[4]] == [(705, 20, 0, 0), (1605, 5, 1, 0)]
    assert sum(report[2] for report in reports) == sum(flows)
    assert abs(sum(leak[2] for leak in leaks) - 150_000) < 100


def test_a_drip_is_a_leak_unless_it_rests_for_a_minute():
    assert metered(([40] + [0] * 49) * 14 + [0] * 20) == [(0, 601, 12 * 40, -1, 1), (601, 50, 2 * 40, -1, 1)]
    assert metered(([40] + [0] * 60) * 30) == []


def test_an_endless_flow_allocates_nothing():
    node = FlowNode(level_model(5_000_000), CONFIG, b"seed", 0)
    checked = sys.implementation.name == "micropython" and sys.platform == "linux"  # elsewhere kernels are bytecode
    gc.collect()
    before = gc.mem_alloc() if checked else 0
    for second in range(1, flow.MAX_STEPS + 200):
        node.count(1999, 1000 * second)
    assert not checked or gc.mem_alloc() == before
    assert node.meter._recogniser._stats[flow.VOLUME] == flow.MAX_STEPS * flow.MAX_FLOW


class FlowRig(Rig):
    def __init__(self, now_ms):
        super().__init__(1, now_ms=now_ms)
        self.model = level_model()
        layout = {"zone_cm": [0, 0], "nodes": [[1, 0, 0]]}
        self.head = Head(self.model.for_head(), {"key": KEY, "layout": layout}, b"head", self.sink, now_ms)
        self.node = FlowNode(self.model.for_node(1), CONFIG, b"node", now_ms)
        self.radio = self.radios[0] = Radio(self)

    def pour(self, counts, step_ms=1000):
        for pulses in counts:
            self.now_ms = ticks_add(self.now_ms, step_ms)
            self.node.count(pulses, self.now_ms)
            service_radio(self.node.uplink, self.radio, self.now_ms)


def test_uses_reach_the_head_once_each_after_an_outage_and_across_the_wrap():
    first_ms = TICKS_MASK - 30_000
    rig = FlowRig(first_ms)
    rig.pour([0] * 5)
    rig.radio.reaches = False
    rig.pour(([10] * 4 + [0] * 16 + [60] * 8 + [0] * 12) * 10)
    rig.radio.reaches = True
    rig.pour([0] * 60)
    assert [record[:2] for record in rig.sink.records] == [(1, flow_record.KIND)] * 20
    assert [ticks_diff(record[2], first_ms) for record in rig.sink.records] == list(range(5000, 405_000, 20_000))
    facts = [struct.unpack(flow_record.LAYOUT, record[3]) for record in rig.sink.records]
    assert [fact[:3] for fact in facts] == [(4000, 90, 0), (8000, 1080, 1)] * 10


def test_uses_outlast_a_restart_and_one_whose_reply_was_lost_does_not_come_twice():
    rig = FlowRig(0)
    backlog, saved = Backlog(rig.node.uplink), b""
    rig.pour([0] * 5)
    rig.radio.receive = lambda wait_ms: None
    for second, pulses in enumerate(([10] * 4 + [0] * 56) * 3):
        rig.radio.reaches = second < 40
        rig.pour([pulses])
        saved = backlog.to_save(rig.now_ms) or saved
    assert len(rig.sink.records) == 1
    rig.now_ms += 10_000
    rig.node = FlowNode(rig.model.for_node(1), CONFIG, b"again", rig.now_ms)
    rig.radio = rig.radios[0] = Radio(rig)
    backlog = Backlog(rig.node.uplink)
    backlog.restore(saved, rig.now_ms)
    rig.pour([0] * 5)
    assert len(rig.sink.records) == 3 and len(backlog.to_save(rig.now_ms)) == 1
    assert all(abs(record[2] - 5000 - 60_000 * at) <= 25_000 for at, record in enumerate(rig.sink.records))


def test_a_late_reading_is_spread_and_an_impossible_one_is_dropped():
    rig = FlowRig(0)
    rig.pour([60], 6000)  # six weak steps, not one strong one
    assert not rig.node.count(2001, rig.now_ms)
    rig.pour([0] * 15)
    assert [struct.unpack(flow_record.LAYOUT, record[3])[:3] for record in rig.sink.records] == [(6000, 135, 0)]
