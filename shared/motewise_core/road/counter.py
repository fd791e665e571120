"""The head's road logic: turns the nodes' records into passes and a live zone state, epoch by epoch.

The tracker takes too long for one tick, so all that touches it is a job in a queue, and a tick does one slice of
the work. Each job carries the time at which it came, so the results do not depend on when it is done.
"""

import struct

from motewise_core.features.timing import closing_ms, epoch_ms, max_lag_epochs
from motewise_core.model import Model
from motewise_core.radio import wire
from motewise_core.radio.peer import LISTENING, Peer
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from motewise_core.radio.head import Sink
    from motewise_core.tracker import Pass, Tracker

_MAX_CATCH_UP_MS = 10_000
_MAX_JOBS = 32
_SLICE_WORK = 1200  # as in tracker.py; a slice ends with the step that reaches it
_BACKLOG_WORK = 50  # more for each job in the queue, so that a head that is seldom ticked catches up
_SIGHTING_WORK = 100
_CHANGE_WORK = 10
_NEWS_WORK = 40


class Counter:
    def __init__(self, model: Model, config: "dict[str, Any]", peers: "list[Peer]", sink: "Sink", now_ms: int) -> None:
        layout = config["layout"]
        classes = len(model.meta["classes"])
        self.state = 0  # st: the zone state, or under `thrifty` the number of vehicles in the zone
        self.idle_means_asleep = config["policy"] == "thrifty"
        self._peers = peers
        self._sink = sink
        self._epoch_ms = epoch_ms(model.meta["signal"])
        self._slack_ms = closing_ms(model.meta["signal"])
        self.due_ms = ticks_add(now_ms, self._epoch_ms + self._slack_ms)
        self.jobs: list[Iterator[int]] = []  # unfinished, oldest first
        self._sighting = Sighting(classes)
        self._tracker = self._rota = self._zone = None
        if "tracker" in model.meta:
            from motewise_core.tracker import Tracker

            self._tracker = Tracker(model, layout)
            for peer in peers:
                self.changed(peer, now_ms)
        if self.idle_means_asleep:
            from motewise_core.road.scheduler import SleepScheduler

            self._rota = SleepScheduler(layout)
            self._lag_epochs = max_lag_epochs(model.meta["signal"])
        else:
            from motewise_core.zone.fusion import ZoneFusion

            self._zone = ZoneFusion(model, config)
            self._lag_epochs = self._zone.fuser.lag_epochs
        self._by_tracks = self.idle_means_asleep or config["fusion"] == "tracks"
        self._unborn_epochs = self._lag_epochs  # the first decisions are about time before the start

    def take(self, peer: Peer, kind: int, time_ms: int, payload: bytes, now_ms: int) -> None:
        if kind == wire.RECORD_REPORT:
            if self._zone and ticks_diff(now_ms, time_ms) < self._epoch_ms:
                self._zone.take(peer.index, payload)
        elif self._tracker and len(payload) == wire.SIGHTING_BYTES + len(self._sighting.class_costs_q4):
            self._do_in_turn(self._take(self._tracker, peer, time_ms, payload, now_ms))

    def changed(self, peer: Peer, now_ms: int) -> None:
        if self._tracker:
            self._do_in_turn(self._change(self._tracker, peer.index, peer.condition == LISTENING, now_ms))

    def holds_reply(self, peer: Peer) -> bool:
        """Whether this node's reply waits for the epoch's decision."""
        return self._zone is not None and self._zone.holds_reply(peer.index)

    def idle_ms(self, peer: Peer, now_ms: int) -> int:
        if self._zone:
            return self._zone.idle_epochs(peer.index) * self._epoch_ms
        if self._rota and self._tracker:
            return self._rota.idle_ms(peer.index, now_ms, self._peers, self._tracker)
        return 0

    def tick(self, now_ms: int) -> bool:
        """Close every epoch that is due, and work on `jobs`. True if an epoch closed."""
        late_ms = ticks_diff(now_ms, self.due_ms)
        if late_ms >= 0:
            if late_ms > _MAX_CATCH_UP_MS:
                self.due_ms = ticks_add(self.due_ms, late_ms - late_ms % self._epoch_ms)
            if self._tracker:
                self._queue(self._advance(self._tracker, now_ms))
            while ticks_diff(now_ms, self.due_ms) >= 0:
                self._close_epoch()
            if self._zone:  # nodes are waiting for the decision with their radios on
                return True
        work_left = _SLICE_WORK + _BACKLOG_WORK * len(self.jobs)
        while self.jobs and work_left > 0:
            for work in self.jobs[0]:
                work_left -= work
                if work_left <= 0:
                    break
            else:
                self.jobs.pop(0)
        return late_ms >= 0

    def flush(self, now_ms: int) -> None:
        while ticks_diff(self.due_ms, now_ms) <= self._slack_ms + self._lag_epochs * self._epoch_ms:
            self._close_epoch()
        self._finish_jobs(0)
        if self._tracker:
            for a_pass in self._tracker.flush(now_ms):
                self._sink.passed(a_pass)

    def _close_epoch(self) -> None:
        end_ms = ticks_add(self.due_ms, -self._slack_ms - self._lag_epochs * self._epoch_ms)
        self.due_ms = ticks_add(self.due_ms, self._epoch_ms)
        counts = [0] * (len(self._sighting.class_costs_q4) or 1)
        heard = False
        if self._zone:
            heard = self._zone.decide(counts)
            self.state = self._zone.state
        else:
            for peer in self._peers:
                heard = heard or peer.condition == LISTENING
        if self._unborn_epochs:
            self._unborn_epochs -= 1
            heard = False
        self._do_in_turn(self._tell_state(end_ms, counts, heard))

    def _queue(self, job: "Iterator[int]") -> None:
        """A full queue stalls the head rather than lose anything: frames wait in the radio's buffer."""
        self._finish_jobs(_MAX_JOBS - 1)
        self.jobs.append(job)

    def _do_in_turn(self, job: "Iterator[int]") -> None:
        """A short job need not wait for a tick, unless there are others ahead of it."""
        self._queue(job)
        if len(self.jobs) == 1:
            self._finish_jobs(0)

    def _finish_jobs(self, keep: int) -> None:
        while len(self.jobs) > keep:
            for _ in self.jobs.pop(0):
                pass

    def _take(self, tracker: "Tracker", peer: Peer, time_ms: int, payload: bytes, now_ms: int) -> "Iterator[int]":
        sighting = self._sighting
        sighting.time_ms = time_ms
        sighting.odds_q4, sighting.width_ms, sighting.level_q4 = struct.unpack_from(wire.SIGHTING, payload)
        sighting.class_costs_q4[:] = payload[wire.SIGHTING_BYTES :]
        tracker.sight(peer.index, sighting, now_ms)
        self._sink.sighted(peer.node_id, sighting)
        yield _SIGHTING_WORK

    def _change(self, tracker: "Tracker", index: int, listening: bool, now_ms: int) -> "Iterator[int]":
        tracker.set_listening(index, listening, now_ms)
        yield _CHANGE_WORK

    def _advance(self, tracker: "Tracker", now_ms: int) -> "Iterator[int]":
        passes: list[Pass] = []
        yield from tracker.advance_steps(now_ms, passes)
        for a_pass in passes:
            self._sink.passed(a_pass)
            yield _NEWS_WORK

    def _tell_state(self, end_ms: int, counts: "list[int]", heard: bool) -> "Iterator[int]":
        if self._tracker and self._by_tracks:
            yield from self._tracker.occupancy_steps(ticks_add(end_ms, -(self._epoch_ms >> 1)), counts)
        if not self._zone:
            self.state = min(255, sum(counts))
        if heard:
            self._sink.state(ticks_add(end_ms, -self._epoch_ms), end_ms, counts)
