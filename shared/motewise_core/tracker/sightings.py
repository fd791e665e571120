"""What the tracker knows of each node: where it stands, what it heard lately, and how well it does.

Times are the tracker's own plain milliseconds. Scores are log-likelihood ratios in 1/16 nat (`_q4`).
The hottest code here and in tracker_lines.py avoids `min`, `max` and `abs`: on a chip, each call is a search by name.
"""

from array import array

from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.sighting import Sighting

NEVER_MS = const(1 << 28)
_NEAREST_CM = const(300)  # no microphone is nearer than this to the traffic, whatever the layout says
_SAME_MS = const(60)  # two sightings this close are one, sent twice
SURE_Q4 = const(104)  # odds from which a sighting shows how loud vehicles are here

# Chosen on validation scenes.
_ODDS_Q4 = const(13)  # weight of the node's own odds
_LOUD_Q4 = const(39)  # added for being as loud as a vehicle
_EVEN_Q4 = const(48)  # how far below the usual level that still holds, as the far lane is quieter
_QUIET_Q4 = const(6)  # taken off for each further decibel
_QUIET_DB = const(12)  # up to this many
_WEAK_Q8 = const(52)  # the blur of a sighting with odds under 2 nat
_BURST_Q4 = const(20)  # taken off a weak sighting for each other one
_BURST_MS = const(10_000)
_JITTER_MS = const(28)  # a sighting's error in time is this, plus its blur times its width
_BLUR_Q8 = const(22)  # at the best odds
_BLURRING_Q8 = const(80)  # more for each 16 nat below them
_MASK_Q4 = const(40)  # a peak no more than this over another vehicle's sound is hidden
_UNMASK_Q4 = const(176)  # and with this much more it is plain
# 64 ln(1 + i / 32)
_LOG_Q6 = b"\x01\x03\x05\x06\x08\x0a\x0c\x0d\x0f\x10\x12\x14\x15\x16\x18\x19\x1a\x1c\x1d\x1e !\x22#$%'()*+,"


def log_q6(value: int) -> int:
    """64 ln(value), within 2; about 0 below 2."""
    halvings = 5
    while value >= 256:
        value >>= 3
        halvings += 3
    while value >= 64:
        value >>= 1
        halvings += 1
    while value < 32:
        value = value << 1 if value > 0 else 2
        halvings -= 1
    return (halvings * 355 >> 3) + _LOG_Q6[value - 32]


def misfit_q4(error: int, spread: int) -> int:
    """The cost of an error under Student's t with 3 degrees of freedom, whose tails forgive a merged peak."""
    ratio_q3 = (error if error > 0 else -error) * 8 // spread
    if ratio_q3 > 255:
        ratio_q3 = 255
    return (log_q6(256 + ratio_q3 * ratio_q3) - 356) >> 1


class Nodes:
    """Sightings live in numbered slots. Each node has its own share, so a chatterer crowds out only itself."""

    def __init__(self, layout: "Layout", classes: int, level_q4: int) -> None:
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
        self.blur_q8 = bytearray(slots)  # its error in time, as a share of its width
        self.spent = bytearray(slots)  # counted in a pass already
        self.class_costs_q4 = bytearray(slots * classes)
        self.deaf_from_ms = array("i", [-NEVER_MS] * count)
        self.deaf_to_ms = array("i", [-NEVER_MS] * count)
        self.missed_q8 = array("h", [24] * count)  # share of passes that it did not report
        self.stray_q8 = array("h", bytes(2 * count))  # fading count of its sightings that were in no pass
        self.usual_q4 = array("h", [level_q4] * count)  # the level of a vehicle
        self.known = bytearray([1 if level_q4 else 0] * count)  # how many vehicles that rests on
        # By node and direction, since the lanes differ: 64 ln(width / pace), and level above the others'.
        self.reach_q6 = array("h")
        self.gain_q4 = array("h")
        for place in places:
            distance_q6 = log_q6(max(abs(place[2]), _NEAREST_CM))
            for _ in range(2):
                self.reach_q6.append(distance_q6 - log_q6(2560))
                self.gain_q4.append((log_q6(600) - distance_q6) * 139 >> 6)

    def weigh(self, node: int, sighting: "Sighting") -> int:
        """The sighting's odds, given what the node's judge does not know: how loud vehicles are."""
        odds_q4 = sighting.odds_q4 * _ODDS_Q4 >> 4
        below_q4 = self.usual_q4[node] - sighting.level_q4
        known = self.known[node]
        odds_q4 += (_LOUD_Q4 - (min(max(below_q4 - _EVEN_Q4, 0), _QUIET_DB << 4) * _QUIET_Q4 >> 4)) * (
            min(known + 2, 4) if known else 0
        ) >> 2
        if sighting.odds_q4 >= SURE_Q4:
            self.known[node] = known = min(known + 1, 16)
            self.usual_q4[node] -= below_q4 // known
        return min(max(odds_q4 - self.doubt_q4(node), -128), 127)

    def place_for(self, node: int, time_ms: int, odds_q4: int) -> int:
        """A free slot, else that of a spent or less likely sighting; 0 if this one is not worth keeping."""
        held = self.held[node]
        for slot in held:
            apart_ms = abs(self.time_ms[slot] - time_ms)
            if apart_ms < self.width_ms[slot]:  # the same peak again: sent twice, or judged better on a second look
                if odds_q4 > self.odds_q4[slot] + 8 and not self.spent[slot]:
                    return slot
                if apart_ms < _SAME_MS:
                    return 0
        weakest = 0
        for slot in held:
            worth_q4 = -129 if self.spent[slot] else self.odds_q4[slot]
            if worth_q4 <= odds_q4:
                weakest, odds_q4 = slot, worth_q4 - 1
        if len(held) == self.share:
            return weakest
        slot = node * self.share + 1
        for taken in sorted(held):
            slot += taken == slot
        return slot

    def keep(self, node: int, slot: int, time_ms: int, odds_q4: int, sighting: "Sighting") -> None:
        self.held[node].append(slot)
        self.time_ms[slot] = time_ms
        self.width_ms[slot] = min(max(sighting.width_ms, 50), 8000)
        self.level_q4[slot] = sighting.level_q4
        self.odds_q4[slot] = odds_q4
        self.blur_q8[slot] = _BLUR_Q8 + ((127 - sighting.odds_q4) * _BLURRING_Q8 >> 8)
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
            apart_ms = times_ms[slot] - time_ms
            if apart_ms < 0:
                apart_ms = -apart_ms
            if apart_ms < within_ms:
                found = slot
                within_ms = apart_ms
        return found

    def spread_ms(self, slot: int) -> int:
        return _JITTER_MS + (self.width_ms[slot] * self.blur_q8[slot] >> 8)

    def exposure_q4(self, node: int, time_ms: int, level_q4: int) -> int:
        """0 if the node could not have told such a peak from the sound around it, up to 16 if it should have."""
        if self.deaf_from_ms[node] <= time_ms <= self.deaf_to_ms[node]:
            return 0
        slot = self.nearest(node, time_ms, 6000)
        if not slot:
            return 16
        # A pass's power falls as 1 / (1 + (time / width)^2).
        widths_q3 = abs(self.time_ms[slot] - time_ms) * 8 // self.width_ms[slot]
        over_q4 = level_q4 - self.level_q4[slot] + ((log_q6(64 + widths_q3 * widths_q3) - 266) * 278 >> 8)
        exposure_q4 = (over_q4 - _MASK_Q4) * 16 // _UNMASK_Q4
        return 0 if exposure_q4 < 0 else exposure_q4 if exposure_q4 < 16 else 16

    def clutter_q4(self, node: int, slot: int) -> int:
        """How much less a weak sighting counts for coming among others: in a gusting wind, some always line up."""
        if self.blur_q8[slot] < _WEAK_Q8:
            return 0
        weak = -1
        blurs_q8, times_ms = self.blur_q8, self.time_ms
        for other in self.held[node]:
            if blurs_q8[other] >= _WEAK_Q8 and -_BURST_MS < times_ms[other] - times_ms[slot] < _BURST_MS:
                weak += 1
        return _BURST_Q4 * min(weak, 4)

    def miss_q4(self, node: int) -> int:
        """How much this node's silence counts against a track."""
        missed_q8 = self.missed_q8[node]
        return 355 - log_q6(missed_q8 if missed_q8 > 12 else 12) >> 2

    def doubt_q4(self, node: int) -> int:
        """How much less its sightings count, for making more strays than the others do."""
        usual_q8 = sorted(self.stray_q8)[(self.count - 1) // 2]
        return max(0, log_q6(self.stray_q8[node] + 1024) - log_q6(usual_q8 + 1024) >> 2)

    def shift(self, by_ms: int) -> None:
        """Move the origin of time forward."""
        for times_ms in (self.time_ms, self.deaf_from_ms, self.deaf_to_ms):
            for index in range(len(times_ms)):
                if times_ms[index] < NEVER_MS:
                    times_ms[index] = max(times_ms[index] - by_ms, -NEVER_MS)
