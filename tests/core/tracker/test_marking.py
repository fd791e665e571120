"""Time that is not counted well is marked with its cause, and other time is not."""

import struct
from types import SimpleNamespace

import pytest

from motewise.replay.results import Replay
from motewise_core.radio import status, wire
from motewise_core.radio.peer import LISTENING, Peer
from motewise_core.road import records
from motewise_core.road.counter import Counter
from motewise_core.road.thrifty import Thrifty
from tests.core.tracker.street import Street
from tests.core.tracker.test_slices import MODEL

START_S = 120  # of `Street.traffic`


class Sink(Replay):
    def passed(self, vehicle):
        self.passes.append(vehicle)

    def sighted(self, node_id, sighting):
        pass


def marked(street, heard, end_s, flags=lambda node, time_s: 0):
    """The number of passes, and the spans marked as (start_s, end_s, cause). Nodes send a status every 20 s."""
    peers = [Peer(node + 1, node) for node in range(len(street.xs_m))]
    for peer in peers:
        peer.condition, peer.trusted = LISTENING, True
    sink = Sink(None, ["light", "heavy"], SimpleNamespace(windows=False), [], None)
    counter = Counter(MODEL, {"layout": street.layout, "policy_spec": Thrifty}, peers, sink, 1000 * START_S)
    queue = sorted(heard, key=lambda each: -each.time_s - each.late_s)
    for now_s in range(START_S, round(end_s)):
        sink.now_ms = now_ms = 1000 * now_s
        while queue and queue[-1].time_s + queue[-1].late_s <= now_s:
            peer, said = peers[queue[-1].node], street.sighting(queue.pop())
            payload = struct.pack(records.SIGHTING, said.odds_q4, said.width_ms, said.level_q4) + said.class_costs_q4
            counter.take(peer, records.SIGHTING_KIND, said.time_ms, payload, now_ms)
        if now_s % 20 == 0:
            for peer in peers:
                peer.status[status.FLAGS] = flags(peer.index, now_s)
            counter.health_changed(now_ms)
        counter.tick(now_ms)
        while counter.jobs:
            counter.tick(now_ms)
    counter.flush(now_ms)
    sink.passes, passes = [], sink.passes
    sink.finish()
    spans = zip(sink.unreliable_spans_ms, sink.unreliable_causes, strict=True)
    return len(passes), [(start / 1000, end / 1000, records.CAUSES[cause]) for (start, end), cause in spans]


@pytest.mark.parametrize(
    ("nodes", "traffic", "cause"),
    [
        (4, {"gap_s": 11}, None),
        (2, {"gap_s": 30}, None),
        (1, {"gap_s": 60, "kmh": (45, 55)}, None),
        (4, {"gap_s": 1}, "dense"),
        (4, {"gap_s": 5, "kmh": (12, 20)}, "queue"),
        (4, {"gap_s": 10, "kmh": (22, 30)}, "queue"),
        (2, {"gap_s": 6}, "too few nodes"),
        (1, {"gap_s": 8}, "too few nodes"),
        (1, {"gap_s": 0.5}, "dense"),
    ],
)
def test_traffic_is_marked_when_it_is_too_much_for_the_nodes(nodes, traffic, cause):
    street = Street(list(range(0, 20 * nodes, 20)))
    vehicles = [vehicle for vehicle in street.traffic(400, **traffic) if vehicle.time_s < 700]
    passes, spans = marked(street, street.hear(vehicles), 720)
    if cause:
        assert sum(end - start for start, end, _ in spans) > 500 and spans[-1][2] == cause
    else:
        assert not spans and passes == pytest.approx(len(vehicles), abs=4)


@pytest.mark.parametrize(("kmh", "causes"), [((12, 18), {"queue"}), ((45, 55), set())])
def test_a_few_stray_sightings_mark_only_a_slow_street(kmh, causes):
    """Where vehicles crawl, those sightings are often all that is heard of one."""
    street = Street([0, 20, 40, 60])
    heard = street.hear([vehicle for vehicle in street.traffic(40, gap_s=60, kmh=kmh) if vehicle.time_s < 1200])
    for node in range(4):
        heard += street.clutter(node, 12, 1200, odds=1)
    assert {cause for _, _, cause in marked(street, heard, 1220)[1]} == causes


def test_a_mark_ends_after_the_rush():
    street = Street([0])
    _, spans = marked(street, street.hear(street.traffic(60, gap_s=4)), 2400)
    assert spans[0][0] == START_S and 450 < spans[-1][1] < 1800


def test_a_busy_road_nearby_is_other_traffic():
    street = Street([0, 20, 40, 60])
    street.ys_m = [y_m + 26 for y_m in street.ys_m]
    vehicles = street.traffic(60, gap_s=7)
    _, spans = marked(street, street.hear(vehicles), vehicles[-1].time_s)
    assert [(start, cause) for start, _, cause in spans] == [(START_S, "other traffic")]


@pytest.mark.parametrize(
    ("flags", "flagged", "cause"),
    [
        (wire.FLAG_SUSTAINED, 3, "queue"),
        (wire.FLAG_SUSTAINED | wire.FLAG_WEATHER, 4, "wind or rain"),
        (wire.FLAG_WEATHER, 3, "wind or rain"),
        (wire.FLAG_WEATHER, 1, None),
    ],
)
def test_what_most_nodes_flag_is_marked_while_it_lasts(flags, flagged, cause):
    _, spans = marked(
        Street([0, 20, 40, 60]), [], 400, lambda node, at_s: flags * (node < flagged and 200 <= at_s < 300)
    )
    assert spans == ([(200, 300, cause)] if cause else [])
