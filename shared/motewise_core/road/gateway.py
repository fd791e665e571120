"""The road's head on a board: what of the counter's output is kept, and what is streamed to a host."""

import struct

from motewise_core.radio import status
from motewise_core.radio.peer import LISTENING
from motewise_core.road import records
from motewise_core.road.resuming import ResumingCounter
from motewise_core.store import journal, telemetry
from motewise_core.store.gateway import Gateway
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from motewise_core.sighting import Sighting
    from motewise_core.tracker import Pass


_SAME_PASS_MS = 1000  # a final pass is this close to its provisional self
_OVERLAP_MS = 600_000  # by then no pass from before the start can come, and ticks have not wrapped


class RoadGateway(Gateway):
    application = ResumingCounter

    def __init__(self, *arguments: "Any") -> None:
        self._since_ms = -1  # the run before has the vehicles until then
        super().__init__(*arguments)
        self._counter: Any = self.head.application
        if isinstance(self._counter, ResumingCounter) and self._counter.resuming:
            self._counter.awaited = self.journal.state[journal.MOMENT_BYTES :]
            self.journal.settled_ms = self.journal.horizon_ms = self._now_ms
            self.flags |= telemetry.FLAG_RESUMING

    def resumed(self, since_ms: int, is_horizon: bool) -> None:
        self._since_ms = since_ms
        self.journal.start_from(since_ms, self.journal.state[: journal.MOMENT_BYTES] if is_horizon else b"")
        for peer in self.head.peers:
            if peer.condition == LISTENING:
                for up in 0, 1:
                    self.journal.switch(peer.node_id, peer.whole_since_ms, up)

    def checkpoint(self, horizon_ms: int, open_passes: "list[Pass]") -> None:
        self.flags &= ~telemetry.FLAG_RESUMING
        entries = self.journal
        self._move_horizon(horizon_ms)
        if ticks_diff(horizon_ms, self._since_ms) > _OVERLAP_MS:
            self._since_ms = ticks_add(horizon_ms, -_OVERLAP_MS)
        entries.provisional = []
        entries.settled_ms = entries.horizon_ms
        for vehicle in open_passes:
            if self._is_ours(vehicle) and ticks_diff(entries.horizon_ms, vehicle.time_ms) > 0:
                entries.provisional.append((vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle)))
                if ticks_diff(entries.settled_ms, vehicle.time_ms) > 0:
                    entries.settled_ms = vehicle.time_ms
        self._save()

    def _move_horizon(self, horizon_ms: int) -> None:
        if ticks_diff(horizon_ms, self.journal.horizon_ms) >= 0:
            self.journal.horizon_ms = horizon_ms
            self.journal.state = self.journal.moment(horizon_ms) + self._counter.horizon_by_node(horizon_ms)

    def _is_ours(self, vehicle: "Pass") -> bool:
        return self._since_ms < 0 or ticks_diff(vehicle.time_ms, self._since_ms) >= 0

    def passed(self, vehicle: "Pass") -> None:
        if not self._is_ours(vehicle):
            return
        self.journal.add(vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle))
        if self._since_ms >= 0:  # the journal may be synced before the next checkpoint
            provisional = self.journal.provisional
            apart_ms = [abs(ticks_diff(entry[1], vehicle.time_ms)) for entry in provisional]
            if apart_ms and min(apart_ms) < _SAME_PASS_MS:
                del provisional[apart_ms.index(min(apart_ms))]
            self._move_horizon(ticks_add(vehicle.time_ms, _SAME_PASS_MS >> 1))

    def unreliable(self, since_ms: int, cause: int) -> None:
        self.journal.switch(records.UNRELIABLE_SWITCH, since_ms, cause and cause + 1)

    def state(self, start_ms: int, end_ms: int, counts: "Sequence[int]") -> None:
        """Zone states are not logged."""

    def sighted(self, node_id: int, sighting: "Sighting") -> None:
        if self.streaming:
            payload = struct.pack(records.SIGHTING, sighting.odds_q4, sighting.width_ms, sighting.level_q4)
            self.stream(records.SIGHTING_KIND, node_id, sighting.time_ms, payload)

    def levels(self, node_id: int, time_ms: int, payload: bytes) -> None:
        if self.streaming:
            self.stream(records.LEVELS_KIND, node_id, time_ms, records.pack_levels(payload))

    def monitored_minute(self, now_ms: int) -> None:
        body = b""
        for peer in self.head.peers:
            if peer.up:
                body += struct.pack(records.MINUTE_LEVEL, peer.node_id, peer.status[status.LEVEL_Q4])
        self.journal.add(records.MINUTE_LEVELS_TAG, now_ms, body)
