"""The head does the tracker's work in bounded slices, and finds the same however they fall."""

import random
import struct
import sys

import pytest

from motewise_core.model import Model
from motewise_core.radio.peer import DOWN, LISTENING, Peer
from motewise_core.road import records
from motewise_core.road.counter import Counter
from motewise_core.road.thrifty import Thrifty
from motewise_core.ticks import TICKS_MASK, ticks_add
from motewise_core.zone.fusion import REPORT_KIND
from motewise_core.zone.policies import Paper
from motewise_core.zone.vote import VoteFuser
from tests.core.tracker.street import Street

STEP_MS = 128
START_MS = TICKS_MASK - 150_000
SIGNAL = {"rate_hz": 16000, "frame": 512, "slice_frames": 4, "epoch_slices": 4}
MODEL = Model("road", {"classes": ["light", "heavy"], "tracker": {"louder_q4": [-20, 60]}, "signal": SIGNAL})


class Rig:
    """A counter on a street at about 930 vehicles an hour, and its sink."""

    def __init__(self, nodes, seed, vehicles=30, flood=0):
        street = Street(list(range(0, 20 * nodes, 20)), seed=seed)
        heard = street.hear(street.traffic(vehicles, gap_s=3, platoon=0.3), miss=0.05)
        for node in range(nodes):
            heard += street.clutter(node, 10, 240) + street.clutter(node, flood, 8, odds=3)
        self.arrivals = {}
        for each in heard:
            step = round((each.time_s + each.late_s) * 1000 / STEP_MS)
            self.arrivals.setdefault(step, []).append((each.node, street.sighting(each, START_MS)))
        self.steps = max(self.arrivals) + 40
        self.changes = {street.rng.randrange(self.steps): street.rng.randrange(nodes) for _ in range(12)}
        self.peers = [Peer(node + 1, node) for node in range(nodes)]
        for peer in self.peers:
            peer.condition, peer.trusted = LISTENING, True
        self.passes, self.states, self.max_jobs = [], [], 0
        self.counter = Counter(MODEL, {"layout": street.layout, "policy_spec": Thrifty}, self.peers, self, START_MS)

    def passed(self, a_pass):
        self.passes.append(vars(a_pass))

    def state(self, start_ms, end_ms, counts):
        self.states.append((start_ms, end_ms, *counts))

    def unreliable(self, since_ms, cause):
        """test_marking.py checks these."""

    def sighted(self, node_id, sighting):
        pass

    def play(self, work):
        """`work(now_ms)` is called every 128 ms, and must tick at least once."""
        counter = self.counter
        for step in range(self.steps):
            now_ms = ticks_add(START_MS, step * STEP_MS)
            for node, said in self.arrivals.get(step, ()):
                payload = (
                    struct.pack(records.SIGHTING, said.odds_q4, said.width_ms, said.level_q4) + said.class_costs_q4
                )
                counter.take(self.peers[node], records.SIGHTING_KIND, said.time_ms, payload, now_ms)
            if step in self.changes:
                peer = self.peers[self.changes[step]]
                peer.condition = DOWN if peer.condition == LISTENING else LISTENING
                counter.changed(peer, now_ms)
            self.max_jobs = max(self.max_jobs, len(counter.jobs))
            work(now_ms)
        counter.flush(now_ms)
        return self.passes, self.states

    def finish(self, now_ms):
        self.counter.tick(now_ms)
        while self.counter.jobs:
            self.counter.tick(now_ms)


@pytest.mark.parametrize("seed", range(9))
def test_any_interleaving_of_slices_and_arrivals_gives_the_same_passes_and_states(seed, monkeypatch):
    street = ((2, 4, 8)[seed % 3], seed, 20, 30 * (seed % 2))
    at_once, sliced, rng = Rig(*street), Rig(*street), random.Random(seed)
    passes, states = at_once.play(at_once.finish)
    assert len(passes) > 10 and any(sum(state[2:]) for state in states)

    monkeypatch.setattr("motewise_core.road.counter._BACKLOG_WORK", 0)

    def work(now_ms):
        monkeypatch.setattr("motewise_core.road.counter._SLICE_WORK", rng.choice((1, 30, 300, 1000)))
        for _ in range(rng.randint(1, 2)):
            sliced.counter.tick(now_ms)

    assert sliced.play(work) == (passes, states)
    assert 4 < sliced.max_jobs <= 32


def test_one_tick_every_128_ms_keeps_up_with_four_nodes():
    rig, at_once = Rig(4, 0, vehicles=100), Rig(4, 0, vehicles=100)
    due, told = [], []
    at_once.play(lambda now_ms: (at_once.finish(now_ms), due.append(len(at_once.states))))
    rig.play(lambda now_ms: (rig.counter.tick(now_ms), told.append(len(rig.states))))
    behind_epochs = [expected - found for expected, found in zip(due, told, strict=True)]
    assert 0 < max(behind_epochs) <= 4 and sum(behind_epochs) < len(behind_epochs) / 2


@pytest.mark.parametrize(("nodes", "flood"), [(4, 0), (4, 40), (16, 0), (16, 20)])
def test_a_tick_runs_a_bounded_number_of_lines(nodes, flood):
    """Counts what runs, so it does not rest on the estimates by which the work is sliced."""
    rig, lines_run = Rig(nodes, 1, vehicles=12, flood=flood), []

    def trace(frame, event, _):
        lines_run[-1] += event == "line"
        return trace if "motewise_core" in frame.f_code.co_filename else None

    def work(now_ms):
        while True:
            lines_run.append(0)
            before = sys.gettrace()
            sys.settrace(trace)
            try:
                rig.counter.tick(now_ms)
            finally:
                sys.settrace(before)
            if not rig.counter.jobs:
                return

    rig.play(work)
    assert 500 < max(lines_run) < (6000 if nodes == 4 else 10_000)


def test_held_replies_get_their_decision_before_the_tracker_works_and_the_state_follows():
    zone = {"states": [[0, 0], [1, 0]], "lag_epochs": 0}
    rig = Rig(4, 0)
    config = {"layout": Street([0, 20, 40, 60]).layout, "policy_spec": Paper, "fusion": "vote", "fuser_spec": VoteFuser}
    counter = Counter(Model("road", MODEL.meta | {"zone": zone}), config, rig.peers, rig, 0)
    now_ms = counter.due_ms
    counter.take(rig.peers[0], REPORT_KIND, now_ms, bytes((1, 40, 90, 0)), now_ms)
    assert counter.holds_reply(rig.peers[0])
    assert counter.tick(now_ms) and counter.state == 1 and not counter.holds_reply(rig.peers[0])
    assert counter.jobs and not rig.states
    assert not counter.tick(now_ms) and not counter.jobs
    assert rig.states == [(0, 512, 1, 0)]
