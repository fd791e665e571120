"""The cluster head: packets and the time go in; replies come out, and records go to an application."""

import struct
from binascii import unhexlify

from motewise_core.components import build
from motewise_core.model import Model
from motewise_core.radio import session, status, wire
from motewise_core.radio.application import Application
from motewise_core.radio.peer import DEAF, DOWN, IDLE, LISTENING, RETAINED_POSTED, RETAINED_TAKEN, TAKEN, Peer
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motewise_core.radio.application import Sink
    from motewise_core.radio.delay import Delay
    from motewise_core.radio.windows import Windows


_GRACE_MS = 20_000  # for a heartbeat's retries
_MAX_RSV_DELAY_MS = wire.QUICK_REPLY_MS // 2  # any later, and the node may have stopped listening
_DUPLICATE_WINDOW = 64  # a serial this far behind the last is a duplicate; no outbox holds as many
_SWEEP_MS = 1000
_MAX_REPLIES = 24  # one for each of 16 nodes, and some offers


def _take_clock(peer: Peer, packet: bytes, at: int, arrived_ms: int) -> bool:
    """True if the node counts a record as delivered that never came."""
    boot_id, node_ms, whole_ms, serial, count = struct.unpack_from(wire.CLOCK, packet, at)
    serials, delivered = peer.serials, (serial - 1) & 0xFFFF
    is_lost = boot_id == peer.boot_id and (serials[RETAINED_TAKEN] - delivered) & 0xFFFF >= _DUPLICATE_WINDOW
    if is_lost or boot_id != peer.boot_id:
        serials[RETAINED_TAKEN] = delivered
    serials[RETAINED_POSTED] = (delivered + count) & 0xFFFF
    peer.boot_id = boot_id
    peer.clock_offset_ms = ticks_diff(node_ms, arrived_ms)
    peer.whole_since_ms = ticks_add(arrived_ms, -min(whole_ms, wire.RETAIN_MS))
    return is_lost


class Head:
    """Call `receive` with each frame and `tick` within `wait_ms`; after either, broadcast all of `replies`.

    `model` is the head's part. `config` has `key` (hex), `layout`, `windows_spec` if the head is on a battery, and
    whatever the application needs.
    `entropy` must be new at every boot.
    """

    def __init__(
        self,
        model: Model,
        config: "dict[str, Any]",
        entropy: bytes,
        sink: "Sink",
        now_ms: int,
        application: "Callable[..., Application]" = Application,
    ) -> None:
        self.peers = [Peer(node[0], index) for index, node in enumerate(config["layout"]["nodes"])]
        self.replies: list[bytes] = []
        self.identity = model.identity()
        self.version = config.get("cluster_version", 0)
        self.mode = wire.MODE_COUNT
        self._called = 0  # the node that a host is updating
        self._relayed = b""  # its last frame
        self.refused = 0  # frames that were foreign, damaged or replayed; wraps
        self._by_id = {peer.node_id: peer for peer in self.peers}
        self._signer = session.Signer(unhexlify(config["key"]), entropy)
        self._sink = sink
        self._mode_until_ms = 0
        self._sweep_ms = ticks_add(now_ms, _SWEEP_MS)
        self.application = application(model, config, self.peers, sink, now_ms)
        self._fed: Application | Delay = self.application
        self.windows: Windows | None = None
        if spec := config.get("windows_spec"):
            self.windows = build(spec, config, self.peers, self.application, now_ms)
        if self.windows:
            self._fed = self.windows.delay

    def set_mode(self, mode: int, for_ms: int, now_ms: int) -> None:
        """Nodes learn it from their next reply. It lapses, so that a lost host does not drain the batteries."""
        self.mode = mode
        self._mode_until_ms = ticks_add(now_ms, for_ms)

    def matches(self, peer: Peer) -> bool:
        """Whether a node runs this head's model and version."""
        return peer.status[status.IDENTITY] == self.identity and peer.status[status.VERSION] == self.version

    def relay(self, called: int, frame: bytes) -> bytes:
        """Call a node to an update, or none, and broadcast the host's frame, if any. Returns that node's last."""
        self._called = called
        if len(frame) > 1 and frame[1] in self._by_id and len(self.replies) < _MAX_REPLIES:
            self.replies.append(frame)
        frame, self._relayed = self._relayed, b""
        return frame

    def receive(self, packet: bytes, now_ms: int, queued_ms: int = 0) -> None:
        """The frame arrived `queued_ms` ago. That dates its records; all else happens now, so time never runs back."""
        peer = None
        if self._called and len(packet) > 1 and packet[0] == wire.KIND_FROM_RECEIVER and packet[1] == self._called:
            self._relayed = packet
            return
        if wire.UP_HEADER_BYTES + wire.TAG_BYTES <= len(packet) <= wire.MAX_PACKET_BYTES:
            kind, node_id, claimed, sequence = struct.unpack_from(wire.UP_HEADER, packet)
            if kind & ~wire.UP_FLAGS == wire.KIND_UP:
                peer = self._by_id.get(node_id)
        elif packet and packet[0] == wire.KIND_BEACON:
            return
        if peer is None or not self._signer.authentic(packet):
            self.refused = (self.refused + 1) & 0xFFFFFF
            return
        request_tag = packet[-wire.TAG_BYTES :]
        verdict, windows = peer.session.admit(claimed, sequence), self.windows
        if verdict < session.FRESH:
            self.refused = (self.refused + 1) & 0xFFFFFF
            if verdict == session.STALE:
                self._answer(wire.KIND_OFFER, peer, peer.session.offer(self._signer, claimed), request_tag)
                if windows:
                    windows.linger(now_ms)
            return
        if verdict == session.FIRST:
            if not kind & wire.CONTINUES:
                peer.serials[TAKEN] = -1
            self._change(peer, DOWN, peer.heard_ms, now_ms)  # it restarted at some time since
        if windows:
            windows.heard(peer, packet, verdict == session.FIRST, now_ms)
        self._take(peer, packet, now_ms, queued_ms)
        if kind & wire.WANTS_REPLY:
            peer.request_tag = request_tag
            if not self.application.holds_reply(peer):
                self._reply(peer, now_ms, queued_ms, kind & wire.HAS_SLEEP > 0)

    def _take(self, peer: Peer, packet: bytes, now_ms: int, queued_ms: int) -> None:
        at = wire.UP_HEADER_BYTES
        end = len(packet) - wire.TAG_BYTES
        fields = peer.status
        has_status = packet[0] & wire.HAS_STATUS and at + status.BYTES <= end
        if has_status:
            for index, value in enumerate(struct.unpack_from(status.LAYOUT, packet, at)):
                fields[index] = value
            at += status.BYTES
        has_gap = has_status and fields[status.FLAGS] & wire.FLAG_DROPPED
        if packet[0] & wire.HAS_CLOCK and at + wire.CLOCK_BYTES <= end:
            has_gap = _take_clock(peer, packet, at, ticks_add(now_ms, -queued_ms)) or has_gap
            at += wire.CLOCK_BYTES
        if packet[0] & wire.HAS_SLEEP and at + wire.SLEEP_BYTES <= end:
            if self.windows:
                self.windows.take_sleep(peer, packet, at, ticks_add(now_ms, -queued_ms))
            at += wire.SLEEP_BYTES
        peer.trusted = trusted = self.matches(peer) and not fields[status.FLAGS] & wire.FLAGS_DEAF
        if trusted and peer.condition != LISTENING:
            self._change(peer, LISTENING, now_ms, now_ms)
            peer.heard_ms = now_ms
        while at + wire.RECORD_HEADER_BYTES <= end:
            kind, size, serial, age_ms = struct.unpack_from(wire.RECORD_HEADER, packet, at)
            at += wire.RECORD_HEADER_BYTES + size
            if at > end or age_ms > wire.MAX_AGE_MS:
                break
            series = RETAINED_TAKEN if kind & wire.RETAINED else TAKEN
            if peer.serials[series] >= 0:
                if (peer.serials[series] - serial) & 0xFFFF < _DUPLICATE_WINDOW:
                    continue
                if series == RETAINED_TAKEN and (serial - peer.serials[series]) & 0xFFFF > 1:
                    has_gap = True  # the radio acknowledged a frame, and then lost it
            peer.serials[series] = serial
            time_ms = ticks_add(now_ms, -age_ms - queued_ms)
            if not self._fed.take(peer, kind & ~wire.RETAINED, time_ms, packet[at - size : at], now_ms):
                has_gap = True
        if has_gap:
            self._change(peer, DOWN, peer.heard_ms, now_ms)
        self._change(peer, LISTENING if trusted else DEAF, now_ms, now_ms)
        peer.heard_ms = now_ms
        peer.overdue_ms = ticks_add(now_ms, wire.HEARTBEAT_MS + _GRACE_MS)
        if has_status:
            self._sink.status(peer, now_ms)
            self._fed.health_changed(now_ms)

    def _reply(self, peer: Peer, now_ms: int, queued_ms: int = 0, keeps_windows: bool = False) -> None:
        application, windows = self.application, self.windows if keeps_windows else None
        idle_ms, state = 0, application.state
        orders = self.mode if self.matches(peer) else self.mode | wire.DISOWNED
        if self.mode and peer.node_id == self._called:
            orders |= wire.CALLED
            self._change(peer, DOWN, now_ms, now_ms)
        is_needed = windows and windows.needs_awake(peer, now_ms) or self.mode == wire.MODE_RECORD
        must_stay_awake = (queued_ms > _MAX_RSV_DELAY_MS or self.mode) and application.idle_means_asleep
        if peer.condition == LISTENING and not (is_needed or must_stay_awake):
            idle_ms = application.rsv_ms(peer, now_ms)
        if idle_ms and application.idle_means_asleep:
            peer.idle_total_s += idle_ms // 1000
            peer.overdue_ms = ticks_add(now_ms, idle_ms + idle_ms // 50 + _GRACE_MS)  # a sleep clock may be 2% out
            self._change(peer, IDLE, now_ms, now_ms)
        body = struct.pack(wire.REPLY, idle_ms, state, orders)
        if windows:
            body += windows.pack(peer, ticks_add(now_ms, -queued_ms))
        self._answer(wire.KIND_REPLY, peer, body, peer.request_tag)
        peer.request_tag = b""

    def _answer(self, kind: int, peer: Peer, body: bytes, request_tag: bytes) -> None:
        if len(self.replies) < _MAX_REPLIES:
            self.replies.append(self._signer.seal(bytes((kind, peer.node_id)) + body, request_tag))

    def _change(self, peer: Peer, condition: int, since_ms: int, now_ms: int) -> None:
        if condition != peer.condition:
            peer.condition = condition
            self._sink.condition(peer.node_id, since_ms, condition)
            self._fed.changed(peer, now_ms)

    def wait_ms(self, now_ms: int) -> int:
        """How long `tick` can wait."""
        wait_ms = (self.windows or self.application).wait_ms(now_ms)
        return wait_ms if wait_ms >= 0 else max(0, ticks_diff(self._sweep_ms, now_ms))

    def tick(self, now_ms: int) -> None:
        if ticks_diff(now_ms, self._sweep_ms) >= 0:
            self._sweep_ms = ticks_add(now_ms, _SWEEP_MS)
            if self.mode and ticks_diff(now_ms, self._mode_until_ms) >= 0:
                self.mode, self._called = wire.MODE_COUNT, 0
            for peer in self.peers:
                if peer.condition != DOWN and ticks_diff(now_ms, peer.overdue_ms) > 0:
                    self._change(peer, DOWN, peer.heard_ms, now_ms)
                    self._fed.health_changed(now_ms)
        if self.windows:
            self.windows.tick(now_ms)
        if self._fed.tick(now_ms):
            for peer in self.peers:
                if peer.request_tag:
                    self._reply(peer, now_ms)

    def flush(self, now_ms: int) -> None:
        """The recording is over: decide what is still open."""
        self._fed.flush(now_ms)
