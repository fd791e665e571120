"""Decides which nodes the head sends to sleep: the poor ones, and in turn those that the traffic does not need."""

from motewise_core.radio.status import BATTERY_MV
from motewise_core.radio.wire import SHIFT_MS
from motewise_core.tracker import OTHERS, STRAYS
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from motewise_core.layout import Layout
    from motewise_core.radio.peer import Peer
    from motewise_core.tracker import Tracker

_QUIET_PER_HOUR = const(90)
_DENSE_PER_HOUR = const(400)
_MAX_STRAYS_Q8 = const(2 << 8)
_POOR_Q8 = const(96)
_FULL_Q8 = const(200)  # the reliability that counts as one whole listener
_TRIAL_REPLIES = const(3)  # a poor node listens for this many between shifts, to show whether it has mended
_LOW_MV = const(60)
_SAME_PLACE_CM = const(500)


class SleepScheduler:
    """Low batteries rest first, and then the nodes that have rested least."""

    def __init__(self, layout: "Layout") -> None:
        self._x_cm = [place[1] for place in layout["nodes"]]
        self._order = sorted(range(len(self._x_cm)), key=lambda node: (self._x_cm[node], node))
        self._trials = bytearray(len(self._x_cm))

    def idle_ms(self, index: int, now_ms: int, peers: "Sequence[Peer]", tracker: "Tracker") -> int:
        """How long this node is to sleep; 0 to keep listening."""
        reliability_q8 = [tracker.reliability_q8(node) if peer.up else 0 for node, peer in enumerate(peers)]
        # In dense traffic every node misses many vehicles, so a node is poor only against the best.
        best_q8 = min(max(max(reliability_q8), 1), _FULL_Q8)
        up = [node for node in self._order if reliability_q8[node] * _FULL_Q8 >= _POOR_Q8 * best_q8]
        awake = [node for node in up if not peers[node].idle]
        if index not in awake:
            self._trials[index] = (self._trials[index] + 1) % _TRIAL_REPLIES
            return SHIFT_MS if len(awake) >= 2 and not self._trials[index] else 0

        # A track needs three nodes to be checked. Vehicles that mask one another take more, and so does a long street.
        # So do sounds that are not the road's, which line up by chance at three nodes far more often than at four.
        per_hour, recent_q8 = tracker.per_hour(), tracker.recent_q8
        quiet = per_hour < _QUIET_PER_HOUR and recent_q8[STRAYS] + recent_q8[OTHERS] < _MAX_STRAYS_Q8
        needed = max(3 if quiet else 4 if per_hour < _DENSE_PER_HOUR else 6, (len(up) + 1) // 2)
        spare = sum(min(reliability_q8[node], _FULL_Q8) for node in awake) + _FULL_Q8 // 4
        spare = spare // _FULL_Q8 - needed
        if spare <= 0:
            return 0

        known_mv = [peers[node].status[BATTERY_MV] for node in up if peers[node].status[BATTERY_MV]]
        low_mv = sum(known_mv) // max(len(known_mv), 1) - _LOW_MV
        queue = []
        for node in awake:
            low = 0 < peers[node].status[BATTERY_MV] < low_mv
            if quiet or low or not self._guards_an_end(node, awake):
                queue.append((not low, peers[node].idle_total_s, node))
        if index not in [turn[2] for turn in sorted(queue)[:spare]]:
            return 0
        # Two sleepers side by side would leave a long deaf stretch. The turn keeps until the neighbour wakes.
        place = up.index(index)
        return SHIFT_MS if all(node in awake for node in up[max(place - 1, 0) : place + 2]) else 0

    def _guards_an_end(self, node: int, awake: "list[int]") -> bool:
        """Whether vehicles would be noticed later without it, which the live state shows."""
        others_cm = [self._x_cm[other] for other in awake if other != node]
        return not others_cm or not others_cm[0] - _SAME_PLACE_CM <= self._x_cm[node] <= others_cm[-1] + _SAME_PLACE_CM
