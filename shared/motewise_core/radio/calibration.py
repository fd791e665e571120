"""Measures the error of each board's sleep timer, from the clocks in the nodes' packets.

Each node's is measured against the head's time. The head's own is measured against a crystal: now and then one node,
the reference, stays awake while the head sleeps.
"""

import struct

from motewise_core.radio import wire
from motewise_core.radio.sleep_clock import MAX_ERROR_Q20, SleepClock
from motewise_core.ticks import ticks_add, ticks_diff

_MIN_SPAN_MS = 2500  # a retry tells nothing new
_MAX_SPAN_MS = 600_000
_MIN_WEIGHT_MS = 300
_GOOD_MS = 8  # a node's clock that is out by more than this is measured again sooner
_MAX_SYNC_S = 60

_EVERY_MS = 1_800_000
_VALID_MS = 4 * _EVERY_MS  # then the head stays awake until it has a reference
_ENOUGH_MS = 20_000  # of the head's sleep
_ROUGH_MS = 2000  # enough for a first figure
_SILENT_MS = 3 * wire.WINDOW_PERIOD_MS


def _limited(error_q20: int) -> int:
    return min(max(error_q20, -MAX_ERROR_Q20), MAX_ERROR_Q20)


class NodeClock:
    """What the head knows of one node's clock."""

    def __init__(self) -> None:
        self.error_q20 = 0
        self.sync_after_s = 1  # how long it may sleep before it reports its clock again
        self.last: tuple[int, ...] = ()  # its ticks and sleep, and the head's, at the last measurement

    def correct(self, gained_ms: int, asleep_ms: int, span_ms: int) -> None:
        """The head's time gained on its ticks over a span. A short sleep is little evidence."""
        off_ms = gained_ms - (asleep_ms * self.error_q20 >> 20)
        weight_ms = max(min(500 * (self.sync_after_s - 1), span_ms >> 2), _MIN_WEIGHT_MS)
        self.error_q20 = _limited(self.error_q20 + (off_ms * asleep_ms << 20) // (asleep_ms**2 + weight_ms**2))
        if abs(off_ms) > _GOOD_MS:
            self.sync_after_s = max(min(self.sync_after_s, asleep_ms // 1000) >> 1, 2)
        else:
            self.sync_after_s = min(max(self.sync_after_s, 3 * asleep_ms // 1000), _MAX_SYNC_S)


class Calibration:
    """`nodes` are by the peers' indices."""

    def __init__(self, nodes: int) -> None:
        self.clock = SleepClock()
        self.nodes = [NodeClock() for _ in range(nodes)]
        self.reference = -1
        self._last_reference = -1
        self._calibrated_ms = -1
        self._heard_ms = self._gained_ms = self._asleep_ms = 0

    def may_sleep(self) -> bool:
        return self._calibrated_ms >= 0 or self.reference >= 0

    def expire(self, now_ms: int) -> None:
        if self._calibrated_ms >= 0 and ticks_diff(now_ms, self._calibrated_ms) > _VALID_MS:
            self._calibrated_ms = -1
        if self.reference >= 0 and ticks_diff(now_ms, self._heard_ms) > _SILENT_MS:
            self.reference = -1

    def is_unsure(self) -> bool:
        """Whether the head's sleep timer is yet to be measured."""
        return self._calibrated_ms < 0 and self._asleep_ms < _ROUGH_MS

    def consider(self, index: int, now_ms: int) -> None:
        """Make this node the reference, if one is needed. They take turns, unless that would take too long."""
        age_ms = ticks_diff(now_ms, self._calibrated_ms) if self._calibrated_ms >= 0 else _VALID_MS
        if self.reference < 0 and age_ms > _EVERY_MS + 2 * wire.HEARTBEAT_MS * (index == self._last_reference):
            self.reference = self._last_reference = index
            self._heard_ms = now_ms
            self._gained_ms = self._asleep_ms = 0

    def take(self, index: int, packet: bytes, at: int, arrived_ms: int) -> None:
        """The packet has a SLEEP at `at`."""
        node, clock = self.nodes[index], self.clock
        ticks_ms, asleep_ms, error_q20 = struct.unpack_from(wire.SLEEP, packet, at)
        sample = ticks_ms, asleep_ms, ticks_add(arrived_ms, -clock.lag_ms), clock.asleep_ms
        if not node.last:
            node.last, node.error_q20, node.sync_after_s = sample, _limited(error_q20), 1
            return
        span_ms, asleep_ms, own_span_ms, own_asleep_ms = [ticks_diff(sample[i], node.last[i]) for i in range(4)]
        if 0 <= own_span_ms < _MIN_SPAN_MS:
            return
        node.last = sample
        if not (0 < span_ms < _MAX_SPAN_MS and abs(own_span_ms - span_ms) < span_ms >> 4):
            return  # the frame was held up
        if asleep_ms:
            node.correct(own_span_ms + (own_asleep_ms * clock.error_q20 >> 20) - span_ms, asleep_ms, span_ms)
        elif index == self.reference:
            self._correct(span_ms - own_span_ms, own_asleep_ms, arrived_ms)

    def _correct(self, gained_ms: int, asleep_ms: int, now_ms: int) -> None:
        """The reference's crystal gained on the head's ticks. Summing the spans cancels their ends' errors."""
        self._heard_ms = now_ms
        self._gained_ms += gained_ms
        self._asleep_ms += asleep_ms
        if self._asleep_ms >= (_ENOUGH_MS if self._calibrated_ms >= 0 else _ROUGH_MS):
            self.clock.error_q20 = _limited((self._gained_ms << 20) // self._asleep_ms)
        if self._asleep_ms >= _ENOUGH_MS:
            self._calibrated_ms, self.reference = now_ms, -1
