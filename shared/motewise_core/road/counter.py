"""The head's road logic: turns the nodes' records into passes and a live zone state, epoch by epoch.

The tracker takes too long for one tick, so all that touches it is a job in a queue, and a tick does one slice of
the work. Each job carries the time at which it came, so the results do not depend on when it is done.
"""

from motewise_core.components import build
from motewise_core.features.timing import closing_ms, epoch_ms, max_lag_epochs
from motewise_core.model import Model
from motewise_core.radio import status, wire
from motewise_core.radio.application import Application
from motewise_core.radio.peer import LISTENING, Peer
from motewise_core.road import records
from motewise_core.road.marking import find_cause
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker import HOLD_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, Protocol

    from motewise_core.radio.application import Sink
    from motewise_core.road.policy import Policy
    from motewise_core.tracker import Pass, Tracker

    class RoadSink(Sink, Protocol):
        def passed(self, vehicle: Pass) -> None: ...

        def sighted(self, node_id: int, sighting: Sighting) -> None: ...

        def levels(self, node_id: int, time_ms: int, payload: bytes) -> None:
            """One slice's band levels, in record mode."""

        def state(self, start_ms: int, end_ms: int, counts: Sequence[int]) -> None:
            """Vehicles in the zone, per class. Not called for time that nobody heard."""

        def unreliable(self, since_ms: int, cause: int) -> None:
            """Time since then is unreliable for one of `records.CAUSES`, or is reliable again. May be dated back."""


_MAX_CATCH_UP_MS = 10_000
_LATE_MS = 15_000  # a sighting this old has missed its pass
_DATE_BACK_MS = 300_000  # the tracker's sums take about this long to show a change
_MANY_NODES = 10
_MAX_JOBS = 32
_SLICE_WORK = 1000  # in the tracker's units; a slice ends with the step that reaches it
_BACKLOG_WORK = 100  # more for each job in the queue, so that a head that is seldom ticked catches up
_SIGHTING_WORK = 100
_CHANGE_WORK = 10
_OUTPUT_WORK = 40


class Counter(Application):
    """`config` has `layout` and `policy_spec`, and whatever the policy needs."""

    sink: "RoadSink"

    def __init__(
        self, model: Model, config: "dict[str, Any]", peers: "list[Peer]", sink: "RoadSink", now_ms: int
    ) -> None:
        super().__init__(model, config, peers, sink, now_ms)
        signal = model.meta["signal"]
        self.cause = records.RELIABLE  # why the count is unreliable
        self._lasting_cause = records.RELIABLE  # the same, leaving out sustained sound
        self._reliable_ms = now_ms  # as far as a mark may be dated back
        self.epoch_ms = epoch_ms(signal)
        self.lag_epochs = max_lag_epochs(signal)  # a state is about this long ago
        self.state_from_tracks = True
        self._slack_ms = closing_ms(signal)
        self.due_ms = ticks_add(now_ms, self.epoch_ms + self._slack_ms)
        self.jobs: list[Iterator[int]] = []  # unfinished, oldest first
        self._sighting = Sighting(len(model.meta["classes"]))
        self._lacked_ms = [-1] * len(peers)  # the time of the last pass that each node was not in
        self.policy: Policy = build(config["policy_spec"])
        self.tracker = None
        if "tracker_spec" in config:
            self.tracker = build(config["tracker_spec"], model, config["layout"])
        elif "tracker" in model.meta:
            from motewise_core.tracker import Tracker

            # The zone policies' tables leave a head of many nodes little memory.
            self.tracker = Tracker(model, config["layout"], self.policy.sends_reports and len(peers) > _MANY_NODES)
            for peer in peers:
                self.changed(peer, now_ms)
        self.idle_means_asleep = not self.policy.sends_reports
        self.policy.start_head(self, model, config)
        self._warm_up_epochs = self.lag_epochs  # the first decisions are about time before the start

    def take(self, peer: Peer, kind: int, time_ms: int, payload: bytes, now_ms: int) -> bool:
        age_ms = ticks_diff(now_ms, time_ms)
        if kind == records.LEVELS_KIND:
            self.sink.levels(peer.node_id, time_ms, payload)
        elif kind != records.SIGHTING_KIND:
            if peer.trusted:
                self.policy.take(peer, kind, age_ms, payload)
        elif age_ms > _LATE_MS:
            return False
        elif (
            peer.trusted
            and self.tracker
            and len(payload) == records.SIGHTING_BYTES + len(self._sighting.class_costs_q4)
        ):
            self._do_in_turn(self._take(self.tracker, peer, peer.status[status.FLAGS], time_ms, payload, now_ms))
        return True

    def changed(self, peer: Peer, now_ms: int) -> None:
        if self.tracker:
            self._do_in_turn(self._change(self.tracker, peer.index, peer.condition == LISTENING, now_ms))

    def health_changed(self, now_ms: int) -> None:
        """Mark the time. A node's flag counts if 1 of 2 listening nodes has it, or 2 of 3, or 3 of 4."""
        heard = [peer.status[status.FLAGS] for peer in self.peers if peer.condition == LISTENING]
        flags = 0
        for flag in (wire.FLAG_SUSTAINED, wire.FLAG_WEATHER, wire.FLAG_DISTANT):
            if 3 * sum([each & flag for each in heard]) >= flag * max(2 * len(heard) - 1, 1):
                flags |= flag
        if self.tracker:
            nodes = sum([peer.up for peer in self.peers])
            find = getattr(self.tracker, "find_cause", find_cause)
            self._lasting_cause = find(self.tracker.recent_q8, nodes, flags, self._lasting_cause)
        cause = self._lasting_cause
        if self.cause or flags & (wire.FLAG_SUSTAINED | wire.FLAG_WEATHER):
            self._reliable_ms = now_ms
        elif ticks_diff(now_ms, self._reliable_ms) > _DATE_BACK_MS:
            self._reliable_ms = ticks_add(now_ms, -_DATE_BACK_MS)
        if flags & wire.FLAG_WEATHER:
            cause = records.WEATHER
        elif flags & wire.FLAG_SUSTAINED:
            cause = records.QUEUE
        if cause != self.cause:
            self.cause = cause
            self.sink.unreliable(self._reliable_ms, cause)

    def holds_reply(self, peer: Peer) -> bool:
        return self.policy.holds_reply(peer)

    def rsv_ms(self, peer: Peer, now_ms: int) -> int:
        return self.policy.rsv_ms(peer, now_ms)

    def wait_ms(self, now_ms: int) -> int:
        return 0 if self.jobs else max(0, ticks_diff(self.due_ms, now_ms))

    def tick(self, now_ms: int) -> bool:
        """Close every epoch that is due, and work on `jobs`. True if an epoch closed."""
        late_ms = ticks_diff(now_ms, self.due_ms)
        if late_ms >= 0:
            if late_ms > _MAX_CATCH_UP_MS:
                self.due_ms = ticks_add(self.due_ms, late_ms - late_ms % self.epoch_ms)
            if self.tracker:
                self._queue(self._advance(self.tracker, now_ms))
            while ticks_diff(now_ms, self.due_ms) >= 0:
                self._close_epoch()
            if self.policy.sends_reports:  # nodes are waiting for the decision with their radios on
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
        while ticks_diff(self.due_ms, now_ms) <= self._slack_ms + self.lag_epochs * self.epoch_ms:
            self._close_epoch()
        self._finish_jobs(0)
        if self.tracker:
            for vehicle in self.tracker.flush(now_ms):
                self.sink.passed(vehicle)
        self.health_changed(now_ms)

    def _close_epoch(self) -> None:
        end_ms = ticks_add(self.due_ms, -self._slack_ms - self.lag_epochs * self.epoch_ms)
        self.due_ms = ticks_add(self.due_ms, self.epoch_ms)
        counts = [0] * (len(self._sighting.class_costs_q4) or 1)
        heard = self.policy.close_epoch(counts)
        if self._warm_up_epochs:
            self._warm_up_epochs -= 1
            heard = False
        self._do_in_turn(self._emit_state(end_ms, counts, heard))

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

    def _take(
        self, tracker: "Tracker", peer: Peer, flags: int, time_ms: int, payload: bytes, now_ms: int
    ) -> "Iterator[int]":
        sighting = self._sighting
        sighting.time_ms = time_ms
        records.unpack_sighting(payload, sighting)
        # If its vehicle has been counted without it, it could only count that again.
        lacked_ms = self._lacked_ms[peer.index]
        is_counted = lacked_ms >= 0 and -HOLD_MS < ticks_diff(lacked_ms, time_ms) < _LATE_MS
        if not (is_counted and ticks_diff(now_ms, time_ms) > HOLD_MS):
            tracker.sight(peer.index, sighting, now_ms, flags)
        self.sink.sighted(peer.node_id, sighting)
        yield _SIGHTING_WORK

    def _change(self, tracker: "Tracker", index: int, listening: bool, now_ms: int) -> "Iterator[int]":
        tracker.set_listening(index, listening, now_ms)
        yield _CHANGE_WORK

    def _advance(self, tracker: "Tracker", now_ms: int) -> "Iterator[int]":
        passes: list[Pass] = []
        yield from tracker.advance_steps(now_ms, passes)
        for vehicle in passes:
            for index in range(len(self.peers)):
                if not vehicle.nodes >> index & 1:
                    self._lacked_ms[index] = vehicle.time_ms
            self.sink.passed(vehicle)
            yield _OUTPUT_WORK

    def _emit_state(self, end_ms: int, counts: "list[int]", heard: bool) -> "Iterator[int]":
        if self.tracker and self.state_from_tracks:
            yield from self.tracker.occupancy_steps(ticks_add(end_ms, -(self.epoch_ms >> 1)), counts)
        if not self.policy.sends_reports:
            self.state = min(255, sum(counts))
        if heard:
            self.sink.state(ticks_add(end_ms, -self.epoch_ms), end_ms, counts)
