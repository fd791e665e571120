"""What the tracker knows of each node: where it stands, what it heard lately, and how well it does.

Times are the tracker's own plain milliseconds. Scores are log-likelihood ratios in 1/16 nat (`_q4`).
"""

from array import array

from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.sighting import Sighting

NEVER_MS = const(1 << 28)
_NEAREST_CM = const(300)  # no microphone is nearer than this to the traffic, whatever the layout says
_SAME_MS = const(60)  # two sightings this close are one, sent twice
_LOG_Q4 = b"\x00\x01\x02\x03\x04\x04\x05\x06\x06\x07\x08\x08\x09\x0a\x0a\x0b"  # 16 ln(1 + i / 16)


def log_q4(value: int) -> int:
    """16 ln(value), within 1.5; 0 below 2."""
    value = max(value, 1)
    halvings = 4
    while value >= 32:
        value >>= 1
        halvings += 1
    while value < 16:
        value <<= 1
        halvings -= 1
    return (halvings * 355 + 16 >> 5) + _LOG_Q4[value - 16]


class Nodes:
    """Sightings live in numbered slots. Each node has its own share, so a chatterer crowds out only itself."""

    def __init__(self, layout: "dict[str, Any]", classes: int) -> None:
        places = layout["nodes"]
        self.count = count = len(places)
        self.classes = classes
        middle_cm = sum(layout["zone_cm"]) // 2
        self.x_dm = array("i", [(place[1] - middle_cm) // 10 for place in places])
        self.share = min(24, 192 // count)
        self.slots = slots = count * self.share + 1
        self.held = [bytearray() for _ in places]
        self.time_ms = array("i", bytes(4 * slots))
        self.width_ms = array("h", bytes(2 * slots))
        self.level_q4 = array("h", bytes(2 * slots))
        self.odds_q4 = array("b", bytes(slots))
        self.spent = bytearray(slots)  # counted in a pass already
        self.class_costs_q4 = bytearray(slots * classes)
        self.deaf_from_ms = array("i", [-NEVER_MS] * count)
        self.deaf_to_ms = array("i", [-NEVER_MS] * count)
        self.missed_q8 = array("h", [24] * count)  # share of passes that it did not report
        self.stray_q8 = array("h", bytes(2 * count))  # fading count of its sightings that were in no pass
        # By node and direction, since the lanes differ: 16 ln(width / pace), and level above the others'.
        self.reach_q4 = array("h")
        self.gain_q4 = array("h")
        for place in places:
            distance_q4 = log_q4(max(abs(place[2]), _NEAREST_CM))
            for _ in range(2):
                self.reach_q4.append((distance_q4 - log_q4(2560)) << 4)
                self.gain_q4.append((log_q4(600) - distance_q4) * 139 >> 4)

    def place_for(self, node: int, time_ms: int, odds_q4: int) -> int:
        """A free slot, else that of a spent or less likely sighting; 0 if this one is not worth keeping."""
        held = self.held[node]
        weakest = 0
        for slot in held:
            if abs(self.time_ms[slot] - time_ms) < _SAME_MS:
                return 0
            worth_q4 = -129 if self.spent[slot] else self.odds_q4[slot]
            if worth_q4 <= odds_q4:
                weakest, odds_q4 = slot, worth_q4 - 1
        if len(held) == self.share:
            return weakest
        slot = node * self.share + 1
        for taken in sorted(held):
            slot += taken == slot
        return slot

    def keep(self, node: int, slot: int, time_ms: int, sighting: "Sighting") -> None:
        self.held[node].append(slot)
        self.time_ms[slot] = time_ms
        self.width_ms[slot] = min(max(sighting.width_ms, 50), 8000)
        self.level_q4[slot] = sighting.level_q4
        self.odds_q4[slot] = sighting.odds_q4
        self.spent[slot] = 0
        for index in range(self.classes):
            self.class_costs_q4[slot * self.classes + index] = sighting.class_costs_q4[index]

    def release(self, node: int, slot: int) -> None:
        self.held[node] = bytearray([other for other in self.held[node] if other != slot])
        if not self.spent[slot]:
            self.stray_q8[node] = min(self.stray_q8[node] + 256, 32000)

    def nearest(self, node: int, time_ms: int, within_ms: int) -> int:
        """The slot of the node's sighting closest to `time_ms`, or 0."""
        found = 0
        times_ms = self.time_ms
        for slot in self.held[node]:
            apart_ms = abs(times_ms[slot] - time_ms)
            if apart_ms < within_ms:
                found, within_ms = slot, apart_ms
        return found

    def deaf(self, node: int, time_ms: int) -> bool:
        return self.deaf_from_ms[node] <= time_ms <= self.deaf_to_ms[node]

    def miss_q4(self, node: int) -> int:
        """How much this node's silence counts against a track."""
        return log_q4(256) - log_q4(max(self.missed_q8[node], 12))

    def doubt_q4(self, node: int) -> int:
        """How much less its sightings count, for making more strays than the others do."""
        usual_q8 = sorted(self.stray_q8)[(self.count - 1) // 2]
        return max(0, log_q4(self.stray_q8[node] + 1024) - log_q4(usual_q8 + 1024))

    def shift(self, by_ms: int) -> None:
        """Move the origin of time forward."""
        for times_ms in (self.time_ms, self.deaf_from_ms, self.deaf_to_ms):
            for index in range(len(times_ms)):
                if times_ms[index] < NEVER_MS:
                    times_ms[index] = max(times_ms[index] - by_ms, -NEVER_MS)
