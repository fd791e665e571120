"""What the tracker knows of each node: its position, its recent sightings, and its rates of misses and clutter.

Times are the tracker's own plain milliseconds. Scores are log-likelihood ratios in 1/16 nat (`_q4`). Clutter is
sightings that belong to no vehicle.
The hottest code here and in tracks.py avoids `min`, `max` and `abs`: on a chip, each call is a search by name.
"""

from array import array

from motewise_core.radio.wire import FLAG_DISTANT, FLAG_WEATHER
from motewise_core.tracker import constants
from motewise_core.tracker.maths import AMPLITUDE_DB_Q6, LN_64_Q6, LN_256_Q6, POWER_DB_Q8, clamp, log_q6
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.sighting import Sighting

NEVER_MS = const(1 << 28)
_MIN_RANGE_CM = const(300)  # no microphone is nearer than this to the traffic, whatever the layout says
_SAME_MS = const(60)  # two sightings this close are one, sent twice
_MAX_USUAL = const(16)  # a node's usual level is a running mean of up to this many
_BETTER_Q4 = const(8)  # a repeated sighting replaces the first if its log-odds are this much higher
_MAX_QUOTA = const(24)  # slots of one node
_MIN_WIDTH_MS = const(50)
_MAX_WIDTH_MS = const(8000)
_REFERENCE_CM = const(600)  # levels are compared as if heard from this range
_SLOWNESS_CM = const(2560)  # width_ms = range_cm * slowness / this, as slowness is in 1/256 ms per 10 cm
_START_MISSED_Q8 = const(24)
_MIN_MISSED_Q8 = const(12)  # caps the cost of a miss at 3 nat
_CLUTTER_PRIOR_Q8 = const(4 << 8)  # added to both counts in a ratio of clutter
_MAX_CLUTTER_Q8 = const(32000)  # fits 16 bits
_MASK_WITHIN_MS = const(6000)  # a vehicle further off in time masks nothing
_MAX_BURST = const(4)
_MAX_AT_ONCE = const(3)
_EARSHOT_DM = const(800)  # nodes further apart than this share few sounds
_MIN_MS_PER_DM = const(2)  # 180 km/h
BURST_MS = const(10_000)
_QUIET_DB = const(12)  # a sighting's odds fall no further for being quieter than this
_RANGE_TOLERANCE_Q6 = const(40)  # a lane's range stays within this of the node's distance from the centre line


class NodeTable:
    """Sightings live in numbered slots. Each node has a quota of them, so a noisy node displaces only its own."""

    def __init__(self, layout: "Layout", classes: int, capacity: int) -> None:
        places = layout["nodes"]
        self.count = count = len(places)
        self.classes = classes
        self.at_once_q4 = 0  # the cost of each node in `at_once`, at the present rate of traffic
        self.expected_q4 = 0  # weak sightings of vehicles in the time of a burst
        middle_cm = sum(layout["zone_cm"]) // 2
        self.x_dm = array("i", [(place[1] - middle_cm) // 10 for place in places])
        self.quota = min(_MAX_QUOTA, capacity // count)
        self.slots = slots = count * self.quota + 1
        self.in_use = [bytearray() for _ in places]
        self.time_ms = array("i", bytes(4 * slots))
        self.width_ms = array("h", bytes(2 * slots))
        self.level_q4 = array("h", bytes(2 * slots))
        self.odds_q4 = array("b", bytes(slots))
        self.sigma_q8 = bytearray(slots)  # its error in time, as a fraction of its width
        self.direction = array("b", bytes(slots))  # from a pair of microphones, or else 0
        self.over_q4 = bytearray(slots)  # its level over the highest tail of the peaks around it
        self.at_once = bytearray(slots)  # other nodes that heard a peak at the same moment
        self.counted = bytearray(slots)  # counted in a pass already
        self.class_costs_q4 = bytearray(slots * classes)
        self.deaf_from_ms = array("i", [-NEVER_MS] * count)
        self.deaf_to_ms = array("i", [-NEVER_MS] * count)
        self.clutter_q8 = array("h", bytes(2 * count))  # decaying count of its sightings that were in no pass
        self.usual_q4 = array("h", bytes(2 * count))  # the level of a vehicle
        self.usual_count = bytearray(count)  # how many vehicles that is the mean of
        # By node and direction, since the lanes differ: the fraction of passes that it did not report, the range to
        # the lane as 64 ln(width / slowness), and the node's level over the others'.
        self.missed_q8 = array("h", [_START_MISSED_Q8] * (2 * count))
        self.log_range_q6 = array("h")
        self.gain_q4 = array("h")
        for place in places:
            distance_q6 = log_q6(max(abs(place[2]), _MIN_RANGE_CM))
            for _ in range(2):
                self.log_range_q6.append(distance_q6 - log_q6(_SLOWNESS_CM) + constants.WIDENING_Q6)
                self.gain_q4.append(((log_q6(_REFERENCE_CM) - distance_q6) * AMPLITUDE_DB_Q6) >> 6)
        self._site_range_q6 = self.log_range_q6[:]

    def log_odds_q4(self, node: int, sighting: "Sighting", flags: int) -> int:
        """The sighting's log-odds, with its absolute level and its node's clutter, which the node leaves out."""
        odds_q4 = (sighting.odds_q4 * constants.NODE_ODDS_Q4) >> 4
        if flags & FLAG_DISTANT:  # all nodes hear a distant vehicle, so their mistakes line up
            odds_q4 -= constants.DISTANT_Q4
        weight_q4 = constants.CLUTTER_Q4 if self.count > 2 else constants.FEW_CLUTTER_Q4
        if flags & FLAG_WEATHER:
            odds_q4 -= constants.WEATHER_Q4
            weight_q4 = constants.GUSTS_Q4
        below_q4 = self.usual_q4[node] - sighting.level_q4
        usual_count = self.usual_count[node]
        if usual_count:  # the level counts 3/4 after one vehicle, and fully after two
            quiet_q4 = min(max(below_q4 - constants.LANE_TOLERANCE_Q4, 0), _QUIET_DB << 4)
            odds_q4 += ((constants.LOUD_Q4 - ((quiet_q4 * constants.QUIET_Q4) >> 4)) * min(usual_count + 2, 4)) >> 2
        if sighting.odds_q4 >= constants.SURE_Q4:
            self.usual_count[node] = usual_count = min(usual_count + 1, _MAX_USUAL)
            self.usual_q4[node] -= below_q4 // usual_count
        clutter_q6 = log_q6(self.clutter_q8[node] + _CLUTTER_PRIOR_Q8) - log_q6(_CLUTTER_PRIOR_Q8)
        return min(max(odds_q4 - self.clutter_cost_q4(node) - ((clutter_q6 * weight_q4) >> 6), -128), 127)

    def slot_for(self, node: int, time_ms: int, odds_q4: int, direction: int) -> int:
        """A free slot, else that of a counted or less likely sighting; 0 if this one is not worth keeping."""
        in_use = self.in_use[node]
        for slot in in_use:
            apart_ms = abs(self.time_ms[slot] - time_ms)
            # The same peak again: sent twice, or again with higher odds or with its direction.
            if apart_ms < self.width_ms[slot] and direction * self.direction[slot] >= 0:
                if direction != self.direction[slot]:
                    return slot if direction and not self.counted[slot] else 0
                if odds_q4 > self.odds_q4[slot] + _BETTER_Q4 and not self.counted[slot]:
                    return slot
                if apart_ms < _SAME_MS:
                    return 0
        weakest = 0
        for slot in in_use:
            rank_q4 = -129 if self.counted[slot] else self.odds_q4[slot]  # below any sighting's odds
            if rank_q4 <= odds_q4:
                weakest, odds_q4 = slot, rank_q4 - 1
        if len(in_use) == self.quota:
            return weakest
        slot = node * self.quota + 1
        for taken in sorted(in_use):
            slot += taken == slot
        return slot

    def store(self, node: int, slot: int, time_ms: int, odds_q4: int, sighting: "Sighting") -> None:
        self.time_ms[slot] = time_ms
        self.width_ms[slot] = min(max(sighting.width_ms, _MIN_WIDTH_MS), _MAX_WIDTH_MS)
        self.level_q4[slot] = sighting.level_q4
        self.odds_q4[slot] = odds_q4
        self.sigma_q8[slot] = constants.MIN_SIGMA_Q8 + (((127 - sighting.odds_q4) * constants.SIGMA_SLOPE_Q8) >> 8)
        self.counted[slot] = 0
        self.direction[slot] = sighting.direction
        self.over_q4[slot] = 255
        for other in self.in_use[node]:
            if abs(self.time_ms[other] - time_ms) < _MASK_WITHIN_MS:
                for one, two in (slot, other), (other, slot):
                    over_q4 = self.level_q4[one] - self._tail_q4(two, self.time_ms[one])
                    self.over_q4[one] = min(self.over_q4[one], max(over_q4, 0))
        self._match_moment(node, slot)
        self.in_use[node].append(slot)
        for index in range(self.classes):
            self.class_costs_q4[slot * self.classes + index] = sighting.class_costs_q4[index]

    def _match_moment(self, node: int, slot: int) -> None:
        """Count the nodes that heard a peak sooner after this one, or before it, than any vehicle could get there."""
        at_once = self.at_once
        at_once[slot] = 0
        for other in range(self.count):
            apart_dm = abs(self.x_dm[other] - self.x_dm[node])
            if 0 < apart_dm < _EARSHOT_DM:
                same = self.nearest(other, self.time_ms[slot], min(apart_dm * _MIN_MS_PER_DM, constants.AT_ONCE_MS))
                if same:
                    at_once[slot] += at_once[slot] < _MAX_AT_ONCE
                    at_once[same] += at_once[same] < _MAX_AT_ONCE

    def release(self, node: int, slot: int) -> bool:
        """True if the sighting was clutter."""
        self.in_use[node] = bytearray([other for other in self.in_use[node] if other != slot])
        odds_q4 = (
            127 - ((self.sigma_q8[slot] - constants.MIN_SIGMA_Q8) << 8) // constants.SIGMA_SLOPE_Q8
        )  # as the node gave them
        if self.counted[slot] or odds_q4 <= 0:
            return False
        self.clutter_q8[node] = min(self.clutter_q8[node] + 256, _MAX_CLUTTER_Q8)
        return True

    def nearest(self, node: int, time_ms: int, within_ms: int, slowness: int = 0) -> int:
        """The slot of the node's sighting closest to `time_ms` that does not go against `slowness`, or 0."""
        found = 0
        times_ms = self.time_ms
        for slot in self.in_use[node]:
            apart_ms = times_ms[slot] - time_ms
            if apart_ms < 0:
                apart_ms = -apart_ms
            if apart_ms < within_ms and slowness * self.direction[slot] >= 0:
                found = slot
                within_ms = apart_ms
        return found

    def sigma_ms(self, slot: int) -> int:
        return constants.JITTER_MS + ((self.width_ms[slot] * self.sigma_q8[slot]) >> 8)

    def visibility_q4(self, node: int, time_ms: int, level_q4: int) -> int:
        """How detectable such a peak was: 0 if the node was deaf or another vehicle masked it, up to 16."""
        if self.deaf_from_ms[node] <= time_ms <= self.deaf_to_ms[node]:
            return 0
        slot = self.nearest(node, time_ms, _MASK_WITHIN_MS)
        if not slot:
            return 16
        visibility_q4 = (level_q4 - self._tail_q4(slot, time_ms) - constants.MASK_Q4) * 16 // constants.UNMASK_Q4
        return 0 if visibility_q4 < 0 else visibility_q4 if visibility_q4 < 16 else 16

    def _tail_q4(self, slot: int, time_ms: int) -> int:
        """The level of a sighting's vehicle at another time. Its power falls as 1 / (1 + (time / width)^2)."""
        widths_q3 = abs(self.time_ms[slot] - time_ms) * 8 // self.width_ms[slot]
        return self.level_q4[slot] - (((log_q6(64 + widths_q3 * widths_q3) - LN_64_Q6) * POWER_DB_Q8) >> 8)

    def tail_cost_q4(self, slot: int) -> int:
        """A peak that barely stands over another's tail is often a ripple in that vehicle's sound."""
        under_q4 = constants.CLEAR_Q4 - self.over_q4[slot]
        return constants.TAIL_Q4 * under_q4 // constants.CLEAR_Q4 if under_q4 > 0 and not self.direction[slot] else 0

    def at_once_cost_q4(self, slot: int) -> int:
        """An aircraft, a gust or a standing engine swells at several nodes at once. Sure peaks pay less."""
        doubt_q4 = 0 if self.direction[slot] else 127 - self.odds_q4[slot]
        return (self.at_once[slot] * self.at_once_q4 * (doubt_q4 if doubt_q4 < 64 else 64)) >> 6

    def burst_cost_q4(self, node: int, slot: int) -> int:
        """The cost of a weak sighting among other weak ones: in a burst, such as gusts cause, some always line up."""
        odds_q4, times_ms = self.odds_q4, self.time_ms
        if odds_q4[slot] >= constants.WEAK_Q4:
            return 0
        weak_q4 = -16 - self.expected_q4
        for other in self.in_use[node]:
            if odds_q4[other] < constants.WEAK_Q4 and -BURST_MS < times_ms[other] - times_ms[slot] < BURST_MS:
                weak_q4 += 16
        return (constants.BURST_Q4 * clamp(weak_q4, _MAX_BURST << 4)) >> 4 if weak_q4 > 0 else 0

    def range_error_q6(self, lane: int, slot: int, slowness_q6: int) -> int:
        """Width over slowness is range. This is how much further off than the lane it puts the sighting."""
        return log_q6(self.width_ms[slot]) - slowness_q6 - self.log_range_q6[lane]

    def correct_range(self, lane: int, by_q6: int) -> None:
        """The site says where the road is, so another road cannot draw the estimate to itself."""
        site_q6 = self._site_range_q6[lane]
        off_q6 = self.log_range_q6[lane] + by_q6 - site_q6
        self.log_range_q6[lane] = site_q6 + clamp(off_q6, _RANGE_TOLERANCE_Q6)

    def miss_cost_q4(self, lane: int) -> int:
        """-ln(a node's miss rate in this lane): what a track pays for having no sighting from it."""
        missed_q8 = self.missed_q8[lane]
        return (LN_256_Q6 - log_q6(missed_q8 if missed_q8 > _MIN_MISSED_Q8 else _MIN_MISSED_Q8)) >> 2

    def clutter_cost_q4(self, node: int) -> int:
        """ln(this node's clutter / the median node's), if positive. It is taken off its sightings' log-odds."""
        median_q8 = sorted(self.clutter_q8)[(self.count - 1) // 2]
        return max(0, (log_q6(self.clutter_q8[node] + _CLUTTER_PRIOR_Q8) - log_q6(median_q8 + _CLUTTER_PRIOR_Q8)) >> 2)

    def shift(self, by_ms: int) -> None:
        """Move the origin of time forward."""
        for times_ms in (self.time_ms, self.deaf_from_ms, self.deaf_to_ms):
            for index in range(len(times_ms)):
                if times_ms[index] < NEVER_MS:
                    times_ms[index] = max(times_ms[index] - by_ms, -NEVER_MS)
