"""The head's road logic: turns the nodes' records into passes and a live zone state, epoch by epoch."""

import struct

from motewise_core import wire
from motewise_core.model import Model
from motewise_core.peer import LISTENING, Peer
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.timing import closing_ms, epoch_ms, most_lag_epochs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.head import Sink

_MOST_CATCH_UP_MS = 10_000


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
        self._counts = [0] * max(1, classes)
        self._sighting = Sighting(classes)
        self._tracker = self._rota = self._zone = None
        if "tracker" in model.meta:
            from motewise_core.tracker import Tracker

            self._tracker = Tracker(model, layout)
            for peer in peers:
                self.changed(peer, now_ms)
        if self.idle_means_asleep:
            from motewise_core.rota import Rota

            self._rota = Rota(layout)
            self._lag_epochs = most_lag_epochs(model.meta["signal"])
        else:
            from motewise_core.fusion import ZoneFusion

            self._zone = ZoneFusion(model, config)
            self._lag_epochs = self._zone.fuser.lag_epochs
        self._by_tracks = self.idle_means_asleep or config["fusion"] == "tracks"
        self._unborn_epochs = self._lag_epochs  # the first decisions are about time before the start

    def take(self, peer: Peer, kind: int, time_ms: int, payload: bytes, now_ms: int) -> None:
        sighting = self._sighting
        if kind == wire.RECORD_REPORT:
            if self._zone and ticks_diff(now_ms, time_ms) < self._epoch_ms:
                self._zone.take(peer.index, payload)
        elif self._tracker and len(payload) == wire.SIGHTING_BYTES + len(sighting.class_costs_q4):
            sighting.time_ms = time_ms
            sighting.odds_q4, sighting.width_ms, sighting.level_q4 = struct.unpack_from(wire.SIGHTING, payload)
            sighting.class_costs_q4[:] = payload[wire.SIGHTING_BYTES :]
            self._tracker.sight(peer.index, sighting, now_ms)
            self._sink.sighted(peer.node_id, sighting)

    def changed(self, peer: Peer, now_ms: int) -> None:
        if self._tracker:
            self._tracker.set_listening(peer.index, peer.condition == LISTENING, now_ms)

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
        """Close every epoch that is due; True if there was one."""
        late_ms = ticks_diff(now_ms, self.due_ms)
        if late_ms < 0:
            return False
        if late_ms > _MOST_CATCH_UP_MS:
            self.due_ms = ticks_add(self.due_ms, late_ms - late_ms % self._epoch_ms)
        if self._tracker:
            for a_pass in self._tracker.advance(now_ms):
                self._sink.passed(a_pass)
        while ticks_diff(now_ms, self.due_ms) >= 0:
            self._close_epoch()
        return True

    def _close_epoch(self) -> None:
        end_ms = ticks_add(self.due_ms, -self._slack_ms - self._lag_epochs * self._epoch_ms)
        self.due_ms = ticks_add(self.due_ms, self._epoch_ms)
        heard = False
        if self._zone:
            heard = self._zone.decide(self._counts)
            self.state = self._zone.state
        if self._tracker and self._by_tracks:
            self._tracker.occupancy(ticks_add(end_ms, -(self._epoch_ms >> 1)), self._counts)
        if not self._zone:
            self.state = min(255, sum(self._counts))
            for peer in self._peers:
                heard = heard or peer.condition == LISTENING
        if self._unborn_epochs:
            self._unborn_epochs -= 1
        elif heard:
            self._sink.state(ticks_add(end_ms, -self._epoch_ms), end_ms, self._counts)

    def flush(self, now_ms: int) -> None:
        while ticks_diff(self.due_ms, now_ms) <= self._slack_ms + self._lag_epochs * self._epoch_ms:
            self._close_epoch()
        if self._tracker:
            for a_pass in self._tracker.flush(now_ms):
                self._sink.passed(a_pass)
