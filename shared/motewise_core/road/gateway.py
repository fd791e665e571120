"""The road's head on a board: what of the counter's output is kept, and what is streamed to a host."""

import struct

from motewise_core.radio import status
from motewise_core.road import records
from motewise_core.road.counter import Counter
from motewise_core.store.gateway import Gateway

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from motewise_core.sighting import Sighting
    from motewise_core.tracker import Pass


class RoadGateway(Gateway):
    application = Counter

    def passed(self, vehicle: "Pass") -> None:
        self.journal.add(vehicle.confidence, vehicle.time_ms, records.pack_pass(vehicle))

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
