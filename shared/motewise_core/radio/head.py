"""The cluster head: packets and the time go in; replies, and news for a sink, come out."""

import struct
from binascii import unhexlify

from motewise_core.model import Model
from motewise_core.radio import session, wire
from motewise_core.radio.peer import DEAF, DOWN, IDLE, LISTENING, Peer
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Protocol

    class Sink(Protocol):
        """Where the head's news goes. Times are the head's ticks; arguments may be reused afterwards."""

        def passed(self, a_pass: Any) -> None: ...

        def sighted(self, node_id: int, sighting: Any) -> None: ...

        def state(self, start_ms: int, end_ms: int, counts: Sequence[int]) -> None:
            """Vehicles in the zone, per class. Not called for time that nobody heard."""

        def condition(self, node_id: int, since_ms: int, condition: int) -> None:
            """A node changed. DOWN is dated back to its last packet, which may be minutes ago."""

        def unreliable(self, since_ms: int, unreliable: bool) -> None:
            """Sustained sound starts, or stops, hiding passes."""

        def status(self, peer: Peer, now_ms: int) -> None: ...

        def record(self, node_id: int, kind: int, time_ms: int, payload: bytes) -> None:
            """A record that the head only passes on: wire.RECORD_LEVELS or wire.RECORD_FLOW."""


_GRACE_MS = 20_000  # for a heartbeat's retries
_LATE_MS = 15_000  # a sighting this old has missed its pass
_MAX_RSV_DELAY_MS = wire.QUICK_REPLY_MS // 2  # any later, and the node may have stopped listening
_REPEATS = 64  # further back than any outbox reaches
_SWEEP_MS = 1000
_MAX_REPLIES = 24


class Head:
    """Call `receive` with each frame and `tick` within `wait_ms`; after either, broadcast all of `replies`.

    `model` is the head's share. `config` has `key` (hex), `policy`, `fusion` and `layout`.
    `entropy` must be new at every boot.
    """

    def __init__(self, model: Model, config: "dict[str, Any]", entropy: bytes, sink: "Sink", now_ms: int) -> None:
        self.peers = [Peer(node[0], index) for index, node in enumerate(config["layout"]["nodes"])]
        self.replies: list[bytes] = []
        self.identity = model.identity()
        self.mode = wire.MODE_COUNT
        self.unreliable = False
        self.refused = 0  # frames that were foreign, damaged or replayed; wraps
        self._by_id = {peer.node_id: peer for peer in self.peers}
        self._signer = session.Signer(unhexlify(config["key"]), entropy)
        self._sink = sink
        self._mode_until_ms = 0
        self._sweep_ms = ticks_add(now_ms, _SWEEP_MS)
        self._counter = None
        if model.kind == "road":
            from motewise_core.road.counter import Counter

            self._counter = Counter(model, config, self.peers, sink, now_ms)

    def set_mode(self, mode: int, for_ms: int, now_ms: int) -> None:
        """Nodes learn it from their next reply. It lapses, so a host that goes away drains no battery."""
        self.mode = mode
        self._mode_until_ms = ticks_add(now_ms, for_ms)

    def receive(self, packet: bytes, now_ms: int, queued_ms: int = 0) -> None:
        """The frame arrived `queued_ms` ago. That dates its records; all else happens now, so time never runs back."""
        peer = None
        if wire.UP_HEADER_BYTES + wire.TAG_BYTES <= len(packet) <= wire.MAX_PACKET_BYTES:
            kind, node_id, claimed, sequence = struct.unpack_from(wire.UP_HEADER, packet)
            if kind & ~(wire.WANTS_REPLY | wire.HAS_STATUS) == wire.KIND_UP:
                peer = self._by_id.get(node_id)
        if peer is None or not self._signer.authentic(packet):
            self.refused = (self.refused + 1) & 0xFFFFFF
            return
        question = packet[-wire.TAG_BYTES :]
        verdict = peer.session.admit(claimed, sequence)
        if verdict < session.FRESH:
            self.refused = (self.refused + 1) & 0xFFFFFF
            if verdict == session.STALE and kind & wire.WANTS_REPLY:
                self._answer(wire.KIND_OFFER, peer, peer.session.offer(self._signer, claimed), question)
            return
        if verdict == session.FIRST:
            peer.serial = -1
            self._change(peer, DOWN, peer.heard_ms, now_ms)  # it restarted at some time since
        self._take(peer, packet, now_ms, queued_ms)
        if kind & wire.WANTS_REPLY:
            peer.question = question
            if not (self._counter and self._counter.holds_reply(peer)):
                self._reply(peer, now_ms, queued_ms > _MAX_RSV_DELAY_MS)

    def _take(self, peer: Peer, packet: bytes, now_ms: int, queued_ms: int) -> None:
        at = wire.UP_HEADER_BYTES
        end = len(packet) - wire.TAG_BYTES
        has_status = packet[0] & wire.HAS_STATUS and at + wire.STATUS_BYTES <= end
        if has_status:
            status = struct.unpack_from(wire.STATUS, packet, at)
            peer.flags, peer.battery_mv, peer.identity, peer.floor_q4, peer.level_q4 = status[:5]
            peer.frames, peer.unanswered, peer.asleep_s = status[5:]
            at += wire.STATUS_BYTES
        cut_off = has_status and peer.flags & wire.FLAG_DROPPED
        trusted = peer.identity == self.identity and not peer.flags & wire.FLAGS_DEAF
        if trusted and peer.condition != LISTENING:
            self._change(peer, LISTENING, now_ms, now_ms)
            peer.heard_ms = now_ms
        while at + wire.RECORD_HEADER_BYTES <= end:
            kind, size, serial, age_ms = struct.unpack_from(wire.RECORD_HEADER, packet, at)
            at += wire.RECORD_HEADER_BYTES + size
            if at > end or age_ms > wire.MAX_AGE_MS:
                break
            if peer.serial >= 0 and (peer.serial - serial) & 0xFFFF < _REPEATS:
                continue
            peer.serial = serial
            age_ms += queued_ms
            time_ms = ticks_add(now_ms, -age_ms)
            payload = packet[at - size : at]
            if kind > wire.RECORD_SIGHTING:
                if kind == wire.RECORD_FLOW and not trusted:  # its class number means something else here
                    payload = payload[:8] + b"\xff\0" + payload[10:]
                self._sink.record(peer.node_id, kind, time_ms, payload)
            elif kind == wire.RECORD_SIGHTING and age_ms > _LATE_MS:
                cut_off = True
            elif trusted and self._counter:
                self._counter.take(peer, kind, time_ms, payload, now_ms)
        if cut_off:
            self._change(peer, DOWN, peer.heard_ms, now_ms)
        self._change(peer, LISTENING if trusted else DEAF, now_ms, now_ms)
        peer.heard_ms = now_ms
        peer.overdue_ms = ticks_add(now_ms, wire.HEARTBEAT_MS + _GRACE_MS)
        if has_status:
            self._sink.status(peer, now_ms)
            self._judge_reliability(now_ms)

    def _reply(self, peer: Peer, now_ms: int, late: bool = False) -> None:
        idle_ms = state = 0
        counter = self._counter
        if counter:
            state = counter.state
            if not self.mode and peer.condition == LISTENING and not (late and counter.idle_means_asleep):
                idle_ms = counter.idle_ms(peer, now_ms)
            if idle_ms and counter.idle_means_asleep:
                peer.idle_total_s += idle_ms // 1000
                peer.overdue_ms = ticks_add(now_ms, idle_ms + idle_ms // 50 + _GRACE_MS)
                self._change(peer, IDLE, now_ms, now_ms)
        self._answer(wire.KIND_REPLY, peer, struct.pack(wire.REPLY, idle_ms, state, self.mode), peer.question)
        peer.question = b""

    def _answer(self, kind: int, peer: Peer, body: bytes, question: bytes) -> None:
        if len(self.replies) < _MAX_REPLIES:
            self.replies.append(self._signer.seal(bytes((kind, peer.node_id)) + body, question))

    def _change(self, peer: Peer, condition: int, since_ms: int, now_ms: int) -> None:
        if condition != peer.condition:
            peer.condition = condition
            self._sink.condition(peer.node_id, since_ms, condition)
            if self._counter:
                self._counter.changed(peer, now_ms)

    def _judge_reliability(self, now_ms: int) -> None:
        listening = sustained = 0
        for peer in self.peers:
            if peer.condition == LISTENING:
                listening += 1
                sustained += 1 if peer.flags & wire.FLAG_SUSTAINED else 0
        unreliable = sustained > 0 and 2 * sustained >= listening
        if unreliable != self.unreliable:
            self.unreliable = unreliable
            self._sink.unreliable(now_ms, unreliable)

    def wait_ms(self, now_ms: int) -> int:
        """How long `tick` can wait."""
        if self._counter and self._counter.jobs:
            return 0
        return max(0, ticks_diff(self._counter.due_ms if self._counter else self._sweep_ms, now_ms))

    def tick(self, now_ms: int) -> None:
        if ticks_diff(now_ms, self._sweep_ms) >= 0:
            self._sweep_ms = ticks_add(now_ms, _SWEEP_MS)
            if self.mode and ticks_diff(now_ms, self._mode_until_ms) >= 0:
                self.mode = wire.MODE_COUNT
            for peer in self.peers:
                if peer.condition != DOWN and ticks_diff(now_ms, peer.overdue_ms) > 0:
                    self._change(peer, DOWN, peer.heard_ms, now_ms)
                    self._judge_reliability(now_ms)
        if self._counter and self._counter.tick(now_ms):
            for peer in self.peers:
                if peer.question:
                    self._reply(peer, now_ms)

    def flush(self, now_ms: int) -> None:
        """The recording is over: decide what is still open."""
        if self._counter:
            self._counter.flush(now_ms)
