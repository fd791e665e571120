"""The head's half of counting: associates the nodes' sightings into tracks, and tracks into passes.

Its long jobs are generators, so that a head can serve its radio between their steps. Each step yields its work: an
estimate, in thousands of an ESP32's instructions, that is the same on every runtime.
"""

from array import array

from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker import constants
from motewise_core.tracker.classifier import TrackClassifier
from motewise_core.tracker.maths import AMPLITUDE_DB_Q6, clamp, log_q6
from motewise_core.tracker.selection import BENEFITS, MARGIN, NEXT, select_tracks
from motewise_core.tracker.sightings import BURST_MS, NEVER_MS, NodeTable
from motewise_core.tracker.tracks import MAX_SLOWNESS, SLOWNESS_DKMH, TrackTable
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableSequence, Sequence

    from motewise_core.layout import Layout
    from motewise_core.model import Model
    from motewise_core.sighting import Sighting
    from motewise_core.tracker.classifier import TrackerSettings

_SLOTS = const(192)  # for the sightings of all nodes; a slot's number must fit a byte
_TRACKS = const(48)
_SMALL_SLOTS = const(112)  # where memory is short
_SMALL_TRACKS = const(26)
HOLD_MS = const(8000)  # from a vehicle's last node until its pass is final: time for retries and competing tracks
_USUAL_DKMH = const(450)  # until vehicles have been timed
_REFERENCE_RANGE_Q6 = const(-93)  # 64 ln(600 / 2560): the `log_range_q6` of a node 6 m from the lane
_MAX_TRANSIT_MS = const(600_000)  # from the first node to the last
_DEAF_MARGIN_MS = const(2000)  # a pass this close to a node's deaf time is no miss either
_REBASE_MS = const(1 << 22)  # the origin of time moves this often, which keeps times far from NEVER_MS
_MAX_SHIFT_MS = const(1 << 24)
DECAY_MS = const(30_000)  # the period at which rates decay
_REFERENCE_PER_HOUR = const(240)  # the rate of traffic at which a track has no birth cost
_MAX_PER_HOUR = const(1800)
_MAX_RANGE_ERROR_Q6 = const(32)  # one pass corrects a node's range and gain by 1/8 of an error up to these
_MAX_GAIN_ERROR_Q4 = const(4 << 4)
_MEAN_PASSES = const(16)  # in the running means of slowness
_MAX_TRIES = const(192)  # tracks tried in one `advance`, times nodes; further sightings wait for the next

# `recent_q8` has these sums, each of which decays by 1/16 every DECAY_MS.
PERIODS = const(0)  # of DECAY_MS
PASSES = const(1)
WIDTHS = const(2)  # of the passes' peaks, in seconds
DOUBTS = const(3)  # the chance of each pass that it is false
OTHERS = const(4)  # tracks on another road
STRAYS = const(5)  # sightings with odds over even that were in no track, for each node
_SUMS = const(6)
_START_Q8 = const(2 << 8)  # at first, this many periods at the reference rate are added to the rate of traffic

_SELECT_WORDS = const(4096)  # in one step
_WORDS_PER_WORK = const(27)
_UPDATE_WORK = const(10)  # for each node and two more, as are the next two
_CLASSIFY_WORK = const(14)
_FINISH_WORK = const(84)
_SCAN_WORK = const(3)  # for each track
_DROP_WORK = const(40)


class Pass:
    """One counted vehicle."""

    def __init__(
        self,
        time_ms: int,
        class_index: int,
        direction: int,
        speed_dkmh: int,
        confidence: int,
        nodes: int,
        level_q4: int = 0,
        wider_q6: int = 0,
    ) -> None:
        self.time_ms = time_ms  # at the middle of the zone
        self.class_index = class_index  # -1 if unknown
        self.direction = direction  # 1 towards larger x, -1, or 0 if unknown
        self.speed_dkmh = speed_dkmh  # in 0.1 km/h; 0 if unknown
        self.confidence = confidence  # 0..100
        self.nodes = nodes  # a bit for each node, by index, that heard it
        self.level_q4 = level_q4  # as if heard from 6 m, on the scale of `levels_q4`
        self.wider_q6 = wider_q6  # 64 ln(its peaks' width / that of the usual vehicle at its speed)


class Tracker:
    """Give it every sighting; each epoch call `advance` and then `occupancy`.

    `advance_steps` and `occupancy_steps` do the same piecemeal. Until one has ended, call nothing else but
    `reliability_q8` and `per_hour`.
    """

    def __init__(self, model: "Model", layout: "Layout", small: bool = False) -> None:
        settings: TrackerSettings = model.meta["tracker"]
        self._nodes = nodes = NodeTable(layout, len(model.meta["classes"]), _SMALL_SLOTS if small else _SLOTS)
        self._tracks = TrackTable(nodes, SLOWNESS_DKMH // _USUAL_DKMH, _SMALL_TRACKS if small else _TRACKS)
        self._classifier = TrackClassifier(settings, nodes.classes or 1)
        self._half_dm = abs(layout["zone_cm"][1] - layout["zone_cm"][0]) // 20
        self._ends_dm = (min(nodes.x_dm), max(nodes.x_dm))
        self._keep_ms = min(((self._ends_dm[1] - self._ends_dm[0]) * MAX_SLOWNESS) >> 8, _MAX_TRANSIT_MS) + 2 * HOLD_MS
        self._best = array("h", bytes(4 * nodes.slots))
        self._search = array("i", (0, 0))
        self._pending = bytearray()  # slots that no track has been tried through yet
        self._in_zone: list[tuple[int, int, int, int]] = []  # recent passes: start, end, class, direction
        self._origin_ms = -1
        self._decay_ms = 0
        self._stale = False  # every track's cost needs an update
        self.recent_q8 = array("i", bytes(4 * _SUMS))
        self._timed = 0  # passes in the running means of slowness

    def _clock(self, now_ms: int) -> int:
        """Ticks as plain milliseconds from an origin that keeps up with them."""
        if self._origin_ms < 0:
            self._origin_ms = now_ms
        since_ms = ticks_diff(now_ms, self._origin_ms)
        if abs(since_ms) < _REBASE_MS:
            return since_ms
        self._origin_ms = now_ms
        since_ms = min(abs(since_ms), _MAX_SHIFT_MS)
        self._nodes.shift(since_ms)
        for track in range(self._tracks.count):
            self._tracks.time_ms[track] -= since_ms
        self._in_zone = [(row[0] - since_ms, row[1] - since_ms, row[2], row[3]) for row in self._in_zone]
        self._decay_ms = 0
        self._stale = True
        return 0

    def sight(self, index: int, sighting: "Sighting", now_ms: int, flags: int = 0) -> None:
        """Take a copy of a node's sighting. They may come late, twice or out of order. `flags` are the node's."""
        nodes = self._nodes
        age_ms = ticks_diff(now_ms, sighting.time_ms)
        if not -HOLD_MS < age_ms < self._keep_ms:
            return
        time_ms = self._clock(now_ms) - age_ms
        odds_q4 = nodes.log_odds_q4(index, sighting, flags)
        slot = nodes.slot_for(index, time_ms, odds_q4, sighting.direction)
        if slot:
            if slot in list(nodes.in_use[index]):
                self._discard(index, slot)
            nodes.store(index, slot, time_ms, odds_q4, sighting)
            self._pending.append(slot)

    def set_listening(self, index: int, listening: bool, now_ms: int) -> None:
        """While a node is idled or dead, a track pays nothing for having no sighting from it."""
        nodes = self._nodes
        now_ms = self._clock(now_ms)
        if listening == (nodes.deaf_to_ms[index] == NEVER_MS):
            if not listening:
                nodes.deaf_from_ms[index] = now_ms - _DEAF_MARGIN_MS
            nodes.deaf_to_ms[index] = now_ms + _DEAF_MARGIN_MS if listening else NEVER_MS
            self._stale = True

    def advance(self, now_ms: int) -> "Sequence[Pass]":
        """Bring the tracks up to date, and return the passes that are now final."""
        passes: list[Pass] = []
        for _ in self.advance_steps(now_ms, passes):
            pass
        return passes

    def advance_steps(self, now_ms: int, passes: "list[Pass]") -> "Iterator[int]":
        """Fills `passes`, which must be empty."""
        now_ms = self._clock(now_ms)
        return self._update(now_ms, now_ms - HOLD_MS, passes)

    def flush(self, now_ms: int) -> "Sequence[Pass]":
        """Make every pending pass final, at the end of a recording."""
        passes: list[Pass] = []
        while self._pending:
            passes += self.advance(now_ms)
        last: list[Pass] = []
        for _ in self._update(self._clock(now_ms), NEVER_MS, last):
            pass
        return passes + last

    def occupancy(self, time_ms: int, counts: "MutableSequence[int]") -> None:
        """Fill `counts` with the vehicles of each class in the zone, by the tracks as they stand."""
        for _ in self.occupancy_steps(time_ms, counts):
            pass

    def occupancy_steps(self, time_ms: int, counts: "MutableSequence[int]") -> "Iterator[int]":
        for index in range(len(counts)):
            counts[index] = 0
        tracks = self._tracks
        time_ms = ticks_diff(time_ms, self._origin_ms)
        for track in range(tracks.count):
            if tracks.chosen(track) and abs(time_ms - tracks.time_ms[track]) <= self._half_dwell_ms(track):
                evidence, is_far = self._evidence(track)
                if not is_far:
                    counts[self._classifier.decide(*evidence)] += 1
                yield _CLASSIFY_WORK * (self._nodes.count + 2)
        for start_ms, end_ms, class_index, _ in self._in_zone:
            if start_ms <= time_ms <= end_ms:
                counts[max(class_index, 0)] += 1
        yield _SCAN_WORK * tracks.count

    def open_steps(self, passes: "list[Pass]") -> "Iterator[int]":
        """Fill `passes` with those that are not final yet, by the tracks as they stand. Changes nothing."""
        for track in range(self._tracks.count):
            if self._tracks.chosen(track):
                evidence, is_far = self._evidence(track)
                if not is_far:
                    passes.append(self._pass(track, evidence))
                yield _CLASSIFY_WORK * (self._nodes.count + 2)

    def reliability_q8(self, index: int) -> int:
        """256 for a node that reports every pass and little else, down to 0."""
        nodes = self._nodes
        return (
            (512 - nodes.missed_q8[2 * index] - nodes.missed_q8[2 * index + 1])
            * 8
            // (16 + nodes.clutter_cost_q4(index))
        )

    def per_hour(self) -> int:
        """The recent rate of passes."""
        recent_q8 = self.recent_q8
        start_q8 = max(_START_Q8 - recent_q8[PERIODS] // 4, 0)
        return (recent_q8[PASSES] * (3_600_000 // DECAY_MS) + start_q8 * _REFERENCE_PER_HOUR) // (
            recent_q8[PERIODS] + start_q8
        )

    def _update(self, now_ms: int, final_ms: int, passes: "list[Pass]") -> "Iterator[int]":
        nodes, tracks = self._nodes, self._tracks
        if now_ms >= self._decay_ms:
            yield from self._decay(now_ms)
        if not (self._pending or tracks.count):
            return
        tries = 0
        while self._pending and tries < _MAX_TRIES:
            slot = self._pending[0]
            self._pending[:1] = b""
            for work in tracks.propose((slot - 1) // nodes.quota, slot, now_ms):
                tries += max(nodes.count, 4)
                yield work
            self._stale = True
        stale, self._stale = self._stale, False
        changed = stale
        for track in range(tracks.count - 1, -1, -1):
            if stale or now_ms >= tracks.update_ms[track]:
                changed |= tracks.update_cost(track, now_ms)
                if tracks.prunable(track):
                    tracks.drop(track)
                yield _UPDATE_WORK * (nodes.count + 2)
        end = tracks.count * tracks.stride
        while changed and end:
            words = select_tracks(
                tracks.table, self._best, self._search, end, tracks.stride, nodes.slots, _SELECT_WORDS
            )
            changed = self._search[NEXT] > 0
            yield words // _WORDS_PER_WORK
        yield _SCAN_WORK * tracks.count
        for track in range(tracks.count - 1, -1, -1):
            end_ms = tracks.at(track, self._ends_dm[tracks.slowness[track] > 0])
            if end_ms < final_ms and tracks.chosen(track):
                self._finish(track, passes)
                yield _FINISH_WORK * (nodes.count + 2)
            elif end_ms < now_ms - 2 * HOLD_MS:
                tracks.drop(track)
                yield _DROP_WORK
        passes.sort(key=self._order)

    def _order(self, a_pass: Pass) -> "tuple[int, int, int]":
        return ticks_diff(a_pass.time_ms, self._origin_ms), a_pass.nodes, a_pass.speed_dkmh

    def _half_dwell_ms(self, track: int) -> int:
        """From the middle of the zone to its edge."""
        return (abs(self._tracks.slowness[track]) * self._half_dm) >> 8

    def _decay(self, now_ms: int) -> "Iterator[int]":
        nodes = self._nodes
        self._decay_ms = now_ms + DECAY_MS
        recent_q8 = self.recent_q8
        for index in range(_SUMS):
            recent_q8[index] -= (recent_q8[index] + 15) >> 4
        per_hour = min(self.per_hour(), _MAX_PER_HOUR)
        nodes.expected_q4 = per_hour * constants.BURST_TRAFFIC_Q4 * 2 // (3_600_000 // BURST_MS)
        # In busy traffic or a long row, peaks at one moment are mostly those of two vehicles.
        cost_q4 = max(constants.AT_ONCE_Q4 - constants.AT_ONCE_Q4 * per_hour // constants.AT_ONCE_PER_HOUR, 0)
        nodes.at_once_q4 = 4 * cost_q4 // max(nodes.count, 4)
        rate_q6 = log_q6(per_hour + (constants.MIN_PER_HOUR if self._tracks.can_time else constants.LONE_PER_HOUR))
        self._tracks.birth_cost_q4 = ((log_q6(_REFERENCE_PER_HOUR) - rate_q6) * constants.BIRTH_WEIGHT_Q4) >> 6
        if not self._tracks.can_time:  # one sighting must pay what the sightings of a track would share
            self._tracks.birth_cost_q4 = (3 * self._tracks.birth_cost_q4) >> 2
        recent_q8[PERIODS] += 256
        # Another road is taken to have one vehicle for 16 here, until it is heard.
        rate_q6 = log_q6(recent_q8[OTHERS] + recent_q8[PASSES] // 16 + 64) - log_q6(recent_q8[PASSES] + 256)
        self._tracks.far_cost_q4 = constants.FAR_COST_Q4 - (rate_q6 >> 2)
        self._in_zone = [dwell for dwell in self._in_zone if dwell[1] > now_ms - HOLD_MS]
        for node in range(nodes.count):
            nodes.clutter_q8[node] -= (nodes.clutter_q8[node] + 7) >> 3
            for slot in nodes.in_use[node]:
                if nodes.time_ms[slot] < now_ms - self._keep_ms:
                    self._discard(node, slot)
                    yield _DROP_WORK

    def _discard(self, node: int, slot: int) -> None:
        if self._nodes.release(node, slot):
            self.recent_q8[STRAYS] += 256 // self._nodes.count
        self._tracks.withdraw(node, slot, True)
        self._stale = True
        self._pending = self._pending.replace(bytes((slot,)), b"")

    def _assigned(self, track: int, node: int) -> int:
        """The slot of the track's sighting at this node, unless another track has a higher benefit from it."""
        table = self._tracks.table
        at = track * self._tracks.stride + BENEFITS + 2 * node
        return table[at] if 0 < table[at + 1] >= self._best[2 * table[at]] else 0

    def _evidence(self, track: int) -> "tuple[tuple[list[int], int, int, int], bool]":
        """The track's class costs, level, speed and width, for the classifier; and whether it is on another road.

        These rest on means, since the nodes' errors are correlated, weighted by 1 / sigma.
        """
        nodes, tracks = self._nodes, self._tracks
        classes, slowness = nodes.classes, tracks.slowness[track]
        costs_q4 = [0] * (classes or 1)
        total = level_q4 = distance_q4 = range_q6 = heard = 0
        for node in range(nodes.count):
            slot, lane = self._assigned(track, node), 2 * node + (slowness < 0)
            # Width over slowness is range, which tells the lanes apart even when all nodes are on one side.
            distance_q4 += nodes.gain_q4[lane] + (
                ((nodes.log_range_q6[lane] - constants.WIDENING_Q6 - _REFERENCE_RANGE_Q6) * AMPLITUDE_DB_Q6) >> 6
            )
            if slot:
                weight = 4096 // nodes.sigma_q8[slot]
                heard += 1
                total += weight
                level_q4 += weight * (nodes.level_q4[slot] - nodes.gain_q4[lane])
                range_q6 += weight * nodes.range_error_q6(lane, slot, log_q6(abs(slowness)))
                for index in range(classes):
                    costs_q4[index] += weight * nodes.class_costs_q4[slot * classes + index]
        total = max(total, 1)
        level_q4 = level_q4 // total + distance_q4 // nodes.count
        range_q6 //= total
        # The speed through two sightings is often wrong, as they may be of two vehicles.
        speed_q6 = log_q6(tracks.usual_slowness) - log_q6(abs(slowness)) if heard >= min(max(nodes.count, 2), 3) else 0
        passes_q8 = self.recent_q8[PASSES] + 512
        others_q6 = log_q6(self.recent_q8[OTHERS] + passes_q8) - log_q6(passes_q8)
        far_q6 = range_q6 + ((others_q6 * constants.FAR_TRAFFIC_Q4) >> 4)
        evidence = [cost_q4 // total for cost_q4 in costs_q4], level_q4, speed_q6, range_q6
        return evidence, tracks.can_time and far_q6 > constants.FAR_Q6

    def _finish(self, track: int, passes: "list[Pass]") -> None:
        """Take the track and its sightings out of the selection. If it is a vehicle on this road, count it."""
        nodes, tracks = self._nodes, self._tracks
        recent_q8 = self.recent_q8
        evidence, is_far = self._evidence(track)
        vehicle = self._pass(track, evidence)
        assigned = [self._assigned(track, node) for node in range(nodes.count)]
        heard = [node for node in range(nodes.count) if assigned[node]]
        half_dwell_ms = self._half_dwell_ms(track)
        start_ms, end_ms = tracks.time_ms[track] - half_dwell_ms, tracks.time_ms[track] + half_dwell_ms
        if is_far:
            recent_q8[OTHERS] += 256
        elif not self._is_other_end(track, vehicle, start_ms, end_ms):
            passes.append(vehicle)
            self._classifier.count(*evidence)
            self._learn(track, assigned, heard)
            self._in_zone.append((start_ms, end_ms, vehicle.class_index, vehicle.direction))
            recent_q8[PASSES] += 256
            recent_q8[DOUBTS] += (100 - vehicle.confidence) * 256 // 100
            for node in heard:
                recent_q8[WIDTHS] += (nodes.width_ms[assigned[node]] << 8) // (1000 * len(heard))
        for node in heard:
            nodes.counted[assigned[node]] = 1
            tracks.withdraw(node, assigned[node], False)
        tracks.drop(track)
        self._stale = True

    def _is_other_end(self, track: int, vehicle: Pass, start_ms: int, end_ms: int) -> bool:
        """Whether the track is of a vehicle just counted: a long one makes a peak with each end."""
        is_loud = self._classifier.is_loud
        for other_start_ms, other_end_ms, class_index, direction in self._in_zone:
            is_long = is_loud(class_index) or is_loud(vehicle.class_index)
            length_ms = (abs(self._tracks.slowness[track]) * (constants.LENGTH_DM + is_long * constants.LONGER_DM)) >> 8
            apart_ms = abs(start_ms - other_start_ms) + abs(end_ms - other_end_ms)
            if direction * vehicle.direction > 0 and apart_ms < 2 * length_ms:
                return True
        return False

    def _pass(self, track: int, evidence: "tuple[list[int], int, int, int]") -> Pass:
        tracks = self._tracks
        slowness, time_ms = tracks.slowness[track], tracks.time_ms[track]
        class_index = self._classifier.decide(*evidence) if self._nodes.classes else -1
        direction = speed_dkmh = mask = 0
        if tracks.span_dm[track]:
            direction, speed_dkmh = 1 if slowness > 0 else -1, SLOWNESS_DKMH // abs(slowness)
        for node in range(self._nodes.count):
            slot = self._assigned(track, node)
            if slot:
                if not (direction or mask):
                    time_ms, direction = self._nodes.time_ms[slot], self._nodes.direction[slot]
                mask |= 1 << node
        margin_q4 = tracks.table[track * tracks.stride + MARGIN]
        # 100 - 50 exp(-margin), with exp(x) as 1 + x + x^2 / 2 in Q8.
        confidence = 100 - (50 << 8) // (256 + margin_q4 * (16 + margin_q4 // 2))
        time_ms = ticks_add(self._origin_ms, time_ms)
        return Pass(time_ms, class_index, direction, speed_dkmh, confidence, mask, evidence[1], evidence[3])

    def _learn(self, track: int, slots: "list[int]", heard: "list[int]") -> None:
        """Update the running means: each node's miss rates, range and gain, and the usual slowness."""
        nodes, tracks = self._nodes, self._tracks
        slowness = abs(tracks.slowness[track])
        reverse = tracks.slowness[track] < 0
        missed_q8 = nodes.missed_q8
        for node in range(nodes.count):
            # The other lane follows at a quarter of the rate, or it would never move in a one-way street.
            for lane, shift in ((2 * node + reverse, 4), (2 * node + 1 - reverse, 6)):
                if slots[node]:
                    missed_q8[lane] -= (missed_q8[lane] + 15) >> shift
                else:
                    missed_q8[lane] += ((256 - missed_q8[lane]) * tracks.visibility_q4(track, node)) >> (shift + 4)
        if not tracks.span_dm[track] or len(heard) < 2:
            return
        self._timed = min(self._timed + 1, _MEAN_PASSES)
        slowness_q6 = log_q6(slowness)
        deviation_q10 = abs(slowness_q6 - log_q6(tracks.usual_slowness)) << 4
        tracks.deviation_q10 += (deviation_q10 - tracks.deviation_q10) // (self._timed + 4)
        tracks.usual_slowness += (slowness - tracks.usual_slowness) // (self._timed + 2)
        level_q4 = sum(nodes.level_q4[slots[node]] - nodes.gain_q4[2 * node + reverse] for node in heard)
        for node in heard:
            lane = 2 * node + reverse
            error = nodes.range_error_q6(lane, slots[node], slowness_q6)
            nodes.correct_range(lane, (clamp(error, _MAX_RANGE_ERROR_Q6) + 4) >> 3)
            error = nodes.level_q4[slots[node]] - nodes.gain_q4[lane] - level_q4 // len(heard)
            nodes.gain_q4[lane] += (clamp(error, _MAX_GAIN_ERROR_Q4) + 4) >> 3
