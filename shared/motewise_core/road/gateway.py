"""The road's head on a board: what of the counter's output is kept, and what is streamed to a host."""

import struct
from binascii import crc32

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


_SAME_PASS_MS = 1000  # two runs time one pass this closely, and so do its provisional and final selves
_OVERLAP_MS = 10_000  # a slow or weak pass this far before the horizon may not have been found by then
_FORGET_MS = 600_000  # by then no pass from before the start can come, and ticks have not wrapped

# The journal's state: the horizon's MOMENT | _STATE | `horizon_by_node` | a _RECENT for each pass | `learned`
_STATE = "<IiiBB"  # CRC of model and layout; checkpoint and start of overlap, from the horizon; node bytes; passes
_STATE_END = journal.MOMENT_BYTES + 14
_RECENT = "<hb"  # time from the horizon, direction
_RECENT_BYTES = 3


def _nearest(passes: "Sequence[Sequence[Any]]", vehicle: "Pass") -> int:
    """The index of the one that is this vehicle, among some that start with a time and a direction; or -1."""
    found, within_ms = -1, _SAME_PASS_MS
    for index, each in enumerate(passes):
        apart_ms = abs(ticks_diff(each[0], vehicle.time_ms))
        if apart_ms < within_ms and each[1] * vehicle.direction >= 0:
            found, within_ms = index, apart_ms
    return found


class RoadGateway(Gateway):
    """Runs overlap by a few seconds, in which a pass is journaled by the first run that finds it."""

    application = ResumingCounter

    def __init__(self, *arguments: "Any") -> None:
        self._since_ms = -1  # earlier passes are left to the runs before
        # The times and directions of passes in the overlap.
        self._inherited: list[tuple[int, int]] = []  # journaled by the runs before, and not yet found by this one
        self._final: list[tuple[int, int]] = []
        self._provisional: list[tuple[int, int]] = []
        super().__init__(*arguments)
        self._counter: Any = self.head.application
        if isinstance(self._counter, ResumingCounter) and self._counter.resuming:
            self._setup = crc32(self.journal.layout, self.head.identity)
            state = self.journal.state
            if len(state) >= _STATE_END:
                setup, after_ms, _, node_bytes, passes = struct.unpack_from(_STATE, state, journal.MOMENT_BYTES)
                self._counter.awaited = state[_STATE_END : _STATE_END + node_bytes]
                if setup == self._setup:
                    self._counter.learned = state[_STATE_END + node_bytes + passes * _RECENT_BYTES :]
                    self._counter.learned_after_ms = after_ms
            self.journal.settled_ms = self.journal.horizon_ms = self._now_ms
            self.flags |= telemetry.FLAG_RESUMING

    def resumed(self, since_ms: int, is_horizon: bool) -> None:
        self._since_ms = since_ms
        state = self.journal.state
        if is_horizon:
            start_ms, node_bytes, passes = struct.unpack_from(_STATE, state, journal.MOMENT_BYTES)[2:]
            self._since_ms = ticks_add(since_ms, start_ms)
            for index in range(passes):
                time_ms, direction = struct.unpack_from(_RECENT, state, _STATE_END + node_bytes + index * _RECENT_BYTES)
                self._inherited.append((ticks_add(since_ms, time_ms), direction))
        self.journal.start_from(since_ms, state[: journal.MOMENT_BYTES] if is_horizon else b"")
        for peer in self.head.peers:
            if peer.condition == LISTENING:
                for up in 0, 1:
                    self.journal.switch(peer.node_id, peer.whole_since_ms, up)

    def checkpoint(self, horizon_ms: int, open_passes: "list[Pass]") -> None:
        self.flags &= ~telemetry.FLAG_RESUMING
        entries = self.journal
        if ticks_diff(horizon_ms, entries.horizon_ms) > 0:
            entries.horizon_ms = horizon_ms
        if ticks_diff(horizon_ms, self._since_ms) > _FORGET_MS:
            self._since_ms = ticks_add(horizon_ms, -_FORGET_MS)
        entries.provisional, self._provisional = [], []
        entries.settled_ms = entries.horizon_ms
        inherited = self._inherited[:]
        for vehicle in open_passes:
            if self._is_new(vehicle, inherited) and ticks_diff(entries.horizon_ms, vehicle.time_ms) > 0:
                entries.provisional.append((vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle)))
                self._provisional.append((vehicle.time_ms, vehicle.direction))
                if ticks_diff(entries.settled_ms, vehicle.time_ms) > 0:
                    entries.settled_ms = vehicle.time_ms
        self._hand_over()
        self._save()

    def _hand_over(self) -> None:
        """Bring the journal's state up to date."""
        counter, horizon_ms = self._counter, self.journal.horizon_ms
        start_ms = max(ticks_diff(self._since_ms, horizon_ms), -_OVERLAP_MS)
        recent = b""
        for passes in self._inherited, self._final, self._provisional:
            for time_ms, direction in passes[:]:
                after_ms = ticks_diff(time_ms, horizon_ms)
                if after_ms > start_ms - _SAME_PASS_MS:
                    recent += struct.pack(_RECENT, after_ms, direction)
                elif passes is self._final or (passes is self._inherited and after_ms < -_FORGET_MS):
                    passes.remove((time_ms, direction))
        nodes, after_ms = counter.horizon_by_node(horizon_ms), ticks_diff(counter.checkpoint_ms, horizon_ms)
        header = struct.pack(_STATE, self._setup, after_ms, start_ms, len(nodes), len(recent) // _RECENT_BYTES)
        self.journal.state = self.journal.moment(horizon_ms) + header + nodes + recent + counter.learned

    def _is_new(self, vehicle: "Pass", inherited: "list[tuple[int, int]]") -> bool:
        """Each inherited pass stands for one vehicle, and is used up by it."""
        index = _nearest(inherited, vehicle)
        if index >= 0:
            del inherited[index]
        return index < 0 and ticks_diff(vehicle.time_ms, self._since_ms) >= 0

    def passed(self, vehicle: "Pass") -> None:
        entries = self.journal
        if self._since_ms < 0:  # nothing resumes
            entries.add(vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle))
            return
        if self._is_new(vehicle, self._inherited):
            entries.add(vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle))
        self._final.append((vehicle.time_ms, vehicle.direction))
        index = _nearest(self._provisional, vehicle)
        if index >= 0:
            del self._provisional[index], entries.provisional[index]
        if ticks_diff(vehicle.time_ms, entries.horizon_ms) >= 0:
            entries.horizon_ms = ticks_add(vehicle.time_ms, journal.TIME_STEP_MS)
        self._hand_over()  # the journal may be synced before the next checkpoint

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
