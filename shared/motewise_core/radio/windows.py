"""A head on a battery: its radio is on for a short window in each period, and while a host is attached.

    | start | guard | WINDOW_MS, in which nodes send | guard | linger, if more is coming | work | sleep |

After lost frames, and while its clock is unsure, the head widens the guards to take in the nodes' retries.
"""

import struct
from array import array

from motewise_core.radio import status, wire
from motewise_core.radio.calibration import Calibration
from motewise_core.radio.delay import Delay
from motewise_core.radio.peer import LISTENING
from motewise_core.ticks import ticks_add, ticks_diff

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.radio.application import Application
    from motewise_core.radio.peer import Peer

GUARD_MS = 15
_WIDE_GUARD_MS = 110  # a period of sleep on a timer that is 2% out
_WIDE_WINDOWS = 14  # every node reports its clock within these
_MAX_LINGER_MS = 1500  # then the application has its turn, even if frames keep coming
_JOIN_MS = wire.HEARTBEAT_MS + 20_000  # after a boot, it listens for this long or until every node has joined
_ATTENDED_MS = 2 * wire.HEARTBEAT_MS  # after a host's last line
_FULL_BYTES = wire.MAX_PACKET_BYTES - 60  # no record is longer, so a shorter packet was the last
_MIN_REST_MS = 20
_STEP_Q20 = 300  # a correction of the head's timer above this moves the windows against the nodes' clocks


class Windows:
    """`config` has `head_node`, the id of a node on the head's own board."""

    def __init__(self, config: "dict[str, Any]", peers: "list[Peer]", application: "Application", now_ms: int) -> None:
        self.delay = Delay(application, now_ms)
        self.start_ms = 0  # how long the radio takes to start
        self._starts = self._listened_ms = self._reported_asleep_ms = 0
        self._application = application
        self._peers = [peer for peer in peers if peer.node_id != config.get("head_node")]
        self.listens = bool(self._peers)
        self._calibration = Calibration(len(peers))
        self.clock = self._calibration.clock
        # Each window ends with one of the application's epochs, so that nothing waits for the next.
        self._end_ms = ticks_add(now_ms, max(application.wait_ms(now_ms), 0) + wire.WINDOW_PERIOD_MS)
        self._wide = 0  # for this many more windows
        self._now_ms = self._attended_until_ms = self._linger_until_ms = now_ms
        self._join_until_ms = ticks_add(now_ms, _JOIN_MS)
        self._live_until_ms = array("i", [now_ms] * len(peers))  # as each node was told

    @property
    def is_attended(self) -> bool:
        return ticks_diff(self._attended_until_ms, self._now_ms) > 0

    def attend(self, now_ms: int, for_ms: int = _ATTENDED_MS) -> None:
        """A host is there: stay live."""
        if ticks_diff(self._attended_until_ms, now_ms) < for_ms:
            self._attended_until_ms = ticks_add(now_ms, for_ms)

    def heard(self, peer: "Peer", packet: bytes, is_first: bool, now_ms: int) -> None:
        """A packet that counts. With the first of a session, the node's ticks may have started afresh."""
        if peer not in self._peers:
            return
        if is_first:
            self._calibration.nodes[peer.index].last = ()
        if peer.session.skipped > 1:  # one is made up for at once
            self._wide = _WIDE_WINDOWS
        if len(packet) > _FULL_BYTES:
            self.linger(now_ms)
        if packet[0] & wire.WANTS_REPLY and not packet[0] & wire.HAS_SLEEP:  # it was flashed for a head on mains
            self.attend(now_ms)
            self._live_until_ms[peer.index] = self._attended_until_ms

    def linger(self, now_ms: int) -> None:
        self._linger_until_ms = ticks_add(now_ms, wire.LINGER_MS)

    def take_sleep(self, peer: "Peer", packet: bytes, at: int, arrived_ms: int) -> None:
        before_q20 = self.clock.error_q20
        self._calibration.take(peer.index, packet, at, arrived_ms)
        if abs(self.clock.error_q20 - before_q20) > _STEP_Q20:
            self._wide = _WIDE_WINDOWS

    def needs_awake(self, peer: "Peer", now_ms: int) -> bool:
        """Whether this node is to be the reference for the head's clock."""
        if not self.is_attended:
            self._calibration.consider(peer.index, now_ms)
        return self._calibration.reference == peer.index

    def pack(self, peer: "Peer", arrived_ms: int) -> bytes:
        """The end of a reply to a packet with a SLEEP."""
        node = self._calibration.nodes[peer.index]
        until_ms = (ticks_diff(self._end_ms, arrived_ms) - GUARD_MS - wire.WINDOW_MS) % wire.WINDOW_PERIOD_MS
        live_s = max(ticks_diff(self._attended_until_ms, arrived_ms) // 1000 - 1, 0)
        self._live_until_ms[peer.index] = ticks_add(arrived_ms, 1000 * live_s)
        sync_after_s = 0 if self._calibration.reference == peer.index else node.sync_after_s
        return struct.pack(wire.WINDOWS, until_ms, live_s, node.error_q20, sync_after_s)

    def _is_wide(self) -> bool:
        return self._wide > 0 or self._calibration.is_unsure() and self.clock.asleep_ms > 0

    def _until_open_ms(self, now_ms: int) -> int:
        guard_ms = _WIDE_GUARD_MS if self._is_wide() else GUARD_MS
        return ticks_diff(self._end_ms, now_ms) - GUARD_MS - wire.WINDOW_MS - guard_ms - self.start_ms

    def _until_close_ms(self, now_ms: int) -> int:
        until_ms = ticks_diff(self._end_ms, now_ms)
        linger_ms = min(ticks_diff(self._linger_until_ms, now_ms), until_ms + _MAX_LINGER_MS)
        return max(until_ms + (wire.RETRIES_MS if self._is_wide() else 0), linger_ms)

    def _until_silent_ms(self, now_ms: int) -> int:
        """How long it listens for other reasons than a window."""
        until_ms = max(ticks_diff(self._attended_until_ms, now_ms), ticks_diff(self._linger_until_ms, now_ms))
        for peer in self._peers if self._join_until_ms >= 0 else ():
            if peer.boot_id < 0:
                return max(until_ms, ticks_diff(self._join_until_ms, now_ms))
        return until_ms

    def _is_live(self, now_ms: int) -> bool:
        """Whether every node sends its records at once."""
        for peer in self._peers:
            if peer.condition == LISTENING and ticks_diff(self._live_until_ms[peer.index], now_ms) <= 0:
                return False
        return self.is_attended or not self._peers

    def tick(self, now_ms: int) -> None:
        listened = self.listens
        if listened:
            self._listened_ms += ticks_diff(now_ms, self._now_ms)
        self._now_ms = now_ms
        if self._until_close_ms(now_ms) <= 0:
            self._close(now_ms)
        if self._is_live(now_ms):
            self.delay.limit_ms = now_ms
        self.listens = bool(self._peers) and (self._until_open_ms(now_ms) <= 0 or self._until_silent_ms(now_ms) > 0)
        if self.listens and not listened:
            self._starts = (self._starts + 1) & 0xFFFF
            self._listened_ms -= self.start_ms

    def _close(self, now_ms: int) -> None:
        late_ms = ticks_diff(now_ms, self._end_ms)
        end_ms = ticks_add(now_ms, -(late_ms % wire.WINDOW_PERIOD_MS))
        self._application.window_ms = end_ms
        if ticks_diff(end_ms, self.delay.limit_ms) > 0:
            self.delay.limit_ms = end_ms
        self._end_ms = ticks_add(end_ms, wire.WINDOW_PERIOD_MS)
        self._wide = max(self._wide - 1 - late_ms // wire.WINDOW_PERIOD_MS, 0)
        self._calibration.expire(now_ms)
        # Times that have passed keep up with the clock, or they would come round again when the ticks wrap.
        self.attend(now_ms, 0)
        if ticks_diff(now_ms, self._linger_until_ms) > 0:
            self._linger_until_ms = now_ms
        if ticks_diff(now_ms, self._join_until_ms) > 0:
            self._join_until_ms = -1
        for index, until_ms in enumerate(self._live_until_ms):
            if ticks_diff(now_ms, until_ms) > 0:
                self._live_until_ms[index] = now_ms

    def wait_ms(self, now_ms: int) -> int:
        """How long `tick`, and the delayed application's, can wait."""
        work_ms = self.delay.wait_ms(now_ms)
        wait_ms = self._until_open_ms(now_ms)
        if self.listens:
            silent_ms = self._until_silent_ms(now_ms)
            wait_ms = min(self._until_close_ms(now_ms), silent_ms if wait_ms > 0 else wire.WINDOW_PERIOD_MS)
        elif not self._peers:
            wait_ms = self._until_close_ms(now_ms)
        if work_ms > 0 and self._is_live(now_ms):
            wait_ms = min(wait_ms, work_ms - ticks_diff(now_ms, self.delay.limit_ms))
        return max(wait_ms, 0) if work_ms else 0

    def report_use(self, fields: "list[int]") -> None:
        """Fill in the head's own status for the time since the last call, which must be under 18 hours."""
        fields[status.FRAMES], fields[status.HEAD_LISTENING_S] = self._starts, max(self._listened_ms, 0) // 1000
        fields[status.ASLEEP_S] = ticks_diff(self.clock.asleep_ms, self._reported_asleep_ms) // 1000
        self._starts = self._listened_ms = 0
        self._reported_asleep_ms = self.clock.asleep_ms

    def rest_ms(self, now_ms: int) -> int:
        """How long the board may light-sleep. One box has no other crystal to go by, and its log allows for that."""
        may_sleep = not self._peers or self._calibration.may_sleep()
        if self.listens or self.is_attended or not (may_sleep and self.delay.wait_ms(now_ms)):
            return 0
        if not self._peers:
            return wire.WINDOW_PERIOD_MS
        rest_ms = self._until_open_ms(now_ms) - (0 if self.clock.asleep_ms else _WIDE_GUARD_MS)
        return rest_ms if rest_ms >= _MIN_REST_MS else 0
