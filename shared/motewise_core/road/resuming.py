"""A counter that a reboot does not interrupt.

Every few seconds it names a horizon, and hands its sink the passes before that which are not final yet. The next run
waits for the nodes to send their recent sightings again, finds the horizon by a node's clock, restores what the tracker
had learned, and takes it through the time that it missed.
"""

import struct
from array import array

from motewise_core.radio import status, wire
from motewise_core.radio.peer import LISTENING, Peer
from motewise_core.road import records
from motewise_core.road.counter import Counter
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Protocol

    from motewise_core.model import Model
    from motewise_core.road.counter import RoadSink
    from motewise_core.tracker import Pass, Tracker

    class ResumingSink(RoadSink, Protocol):
        def resumed(self, since_ms: int, is_horizon: bool) -> None:
            """This run counts from then, which may be before its boot."""

        def checkpoint(self, horizon_ms: int, open_passes: list[Pass]) -> None: ...


_NODE = "<BHI"  # id, boot id, the horizon on its clock
_NODE_BYTES = 7
_CHECKPOINT_MS = 5000  # with the horizon's age, this bounds what a power cut loses
_HORIZON_AGE_MS = 4500  # by then most nodes have reported a vehicle
_MAX_WAIT_MS = wire.HEARTBEAT_MS + 20_000
_ALL_AWAKE_MS = 60_000  # after a boot somebody is often about to check or update, and would wait for a sleeper's shift
_TRANSIT_MS = 10_000  # a vehicle heard this long after the boot passed no node before it
_WITNESS_MS = 15_000  # this long after one node has heard a new vehicle, every working node has been in touch
_LEAD_MS = 20_000  # sightings from this long before the horizon may belong to a vehicle after it
_MAX_HELD = 160
_MAX_ZONE_NODES = 10  # with more, a zone policy leaves no memory for a copy of what the tracker has learned
_STEP_MS = 1000
_SIGHTING_DELAY_MS = 1500  # from a peak to the node's report of it
_MAX_LINK_MS = 3_600_000  # for longer than this a node's clock is no guide
_SCAN_WORK = 2  # for each sighting held
_LEARNED_WORK = 20  # for each node and four more


class ResumingCounter(Counter):
    """Until `resuming` is false, sightings are held, and no node idles."""

    sink: "ResumingSink"

    def __init__(
        self, model: "Model", config: "dict[str, Any]", peers: "list[Peer]", sink: "ResumingSink", now_ms: int
    ) -> None:
        self.resuming = "tracker" in model.meta
        self.awaited = b""  # the run before's `horizon_by_node`
        self.learned = b""  # by the tracker at the last checkpoint, which at first is the run before's
        self.learned_after_ms = 0  # from the horizon that the run before left, to that checkpoint
        self._since_ms = self.checkpoint_ms = self._booted_ms = now_ms
        self._deadline_ms = ticks_add(now_ms, _MAX_WAIT_MS)
        self._held_ms = array("i")
        self._held = bytearray()  # for each of those times, a node's index and its payload
        super().__init__(model, config, peers, sink, now_ms)
        self._learning = None
        is_short_of_memory = self.policy.sends_reports and len(peers) > _MAX_ZONE_NODES
        if self.tracker and "tracker_spec" not in config and not is_short_of_memory:
            from motewise_core.tracker.learned import Learned

            self._learning = Learned(self.tracker)

    def horizon_by_node(self, horizon_ms: int) -> bytes:
        packed = b""
        for peer in self.peers:
            if peer.condition == LISTENING:
                packed += struct.pack(_NODE, peer.node_id, peer.boot_id, ticks_add(horizon_ms, peer.clock_offset_ms))
        return packed

    def take(self, peer: Peer, kind: int, time_ms: int, payload: bytes, now_ms: int) -> bool:
        if not self.resuming or kind != records.SIGHTING_KIND or len(self._held_ms) == _MAX_HELD:
            return super().take(peer, kind, time_ms, payload, now_ms)
        start_ms = ticks_add(self._start(now_ms)[0], -_LEAD_MS)
        if peer.trusted and len(payload) == self._payload_bytes() and ticks_diff(time_ms, start_ms) > 0:
            self._held_ms.append(time_ms)
            self._held.append(peer.index)
            self._held += payload
            is_new = ticks_diff(time_ms, self._since_ms) > _TRANSIT_MS
            if is_new and ticks_diff(self._deadline_ms, now_ms) > _WITNESS_MS:
                self._deadline_ms = ticks_add(now_ms, _WITNESS_MS)
        return True

    def changed(self, peer: Peer, now_ms: int) -> None:
        if not self.resuming:
            super().changed(peer, now_ms)

    def rsv_ms(self, peer: Peer, now_ms: int) -> int:
        is_starting = self.resuming or 0 <= ticks_diff(now_ms, self._booted_ms) < _ALL_AWAKE_MS
        return 0 if is_starting and self.idle_means_asleep else super().rsv_ms(peer, now_ms)

    def _payload_bytes(self) -> int:
        return records.SIGHTING_BYTES + len(self._sighting.class_costs_q4)

    def _start(self, now_ms: int) -> "tuple[int, bool, bool]":
        """When this run's count starts, whether that is the horizon, and whether every awaited node has caught up."""
        since_ms, is_horizon, all_in = self._since_ms, False, True
        for at in range(0, len(self.awaited), _NODE_BYTES):
            node_id, boot_id, node_ms = struct.unpack_from(_NODE, self.awaited, at)
            for peer in self.peers:
                if peer.node_id == node_id:
                    all_in = all_in and peer.caught_up
                    horizon_ms = ticks_add(node_ms, -peer.clock_offset_ms)
                    if peer.boot_id == boot_id and not is_horizon:
                        is_horizon = 0 < ticks_diff(now_ms, horizon_ms) < _MAX_LINK_MS
                        since_ms = horizon_ms if is_horizon else since_ms
        return since_ms, is_horizon, all_in

    def _advance(self, tracker: "Tracker", now_ms: int) -> "Iterator[int]":
        if not self.resuming:
            return self._advance_and_checkpoint(tracker, now_ms)
        since_ms, is_horizon, all_in = self._start(now_ms)
        if not (all_in or len(self._held_ms) == _MAX_HELD or ticks_diff(now_ms, self._deadline_ms) >= 0):
            return iter(())
        self.resuming = False
        self._since_ms, self.checkpoint_ms = since_ms, ticks_add(since_ms, self.learned_after_ms)
        self.sink.resumed(since_ms, is_horizon)
        if not is_horizon:  # the boards may have moved
            self.learned = b""
        listening_ms = {peer.index: peer.whole_since_ms for peer in self.peers if peer.condition == LISTENING}
        return self._catch_up(tracker, listening_ms, now_ms)

    def _catch_up(self, tracker: "Tracker", listening_ms: "dict[int, int]", now_ms: int) -> "Iterator[int]":
        size = 1 + self._payload_bytes()
        oldest_ms = max([ticks_diff(now_ms, time_ms) for time_ms in self._held_ms] or [0])
        steps = min(oldest_ms, wire.RETAIN_MS) // _STEP_MS
        for peer in self.peers:
            yield from self._change(tracker, peer.index, False, ticks_add(now_ms, -steps * _STEP_MS))
        learning = self._learning if self.learned else None
        for step in range(-steps, 1):
            step_ms = ticks_add(now_ms, step * _STEP_MS)
            is_past = ticks_diff(step_ms, self.checkpoint_ms) > 0
            if learning and (is_past or step == -steps):  # twice, or what came before would be learned again
                learning.restore(self.learned, self.checkpoint_ms)
                learning = None if is_past else learning
                yield _LEARNED_WORK * (len(self.peers) + 4)
            for index in list(listening_ms):
                if not step or ticks_diff(step_ms, listening_ms[index]) >= 0:
                    del listening_ms[index]
                    yield from self._change(tracker, index, True, step_ms)
            for at, time_ms in enumerate(self._held_ms):
                if time_ms >= 0 and (not step or ticks_diff(step_ms, time_ms) >= _SIGHTING_DELAY_MS):
                    self._held_ms[at] = -1
                    held = bytes(self._held[at * size : (at + 1) * size])
                    peer = self.peers[held[0]]
                    yield from self._take(tracker, peer, peer.status[status.FLAGS], time_ms, held[1:], step_ms)
            yield _SCAN_WORK * len(self._held_ms)
            yield from super()._advance(tracker, step_ms)
        self._held_ms, self._held = array("i"), bytearray()
        yield from self._checkpoint(tracker, now_ms)

    def _advance_and_checkpoint(self, tracker: "Tracker", now_ms: int) -> "Iterator[int]":
        yield from super()._advance(tracker, now_ms)
        if self.is_time_to_save(self.checkpoint_ms, now_ms, _CHECKPOINT_MS):
            yield from self._checkpoint(tracker, now_ms)

    def _checkpoint(self, tracker: "Tracker", now_ms: int) -> "Iterator[int]":
        self.checkpoint_ms = now_ms
        self.learned = self._learning.pack(now_ms) if self._learning else b""
        yield _LEARNED_WORK * (len(self.peers) + 4)
        passes: list[Pass] = []
        yield from tracker.open_steps(passes)
        self.sink.checkpoint(ticks_add(now_ms, -_HORIZON_AGE_MS), passes)
