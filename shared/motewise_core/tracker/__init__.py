"""The head's half of counting: associates the nodes' sightings into tracks, and tracks into passes.

Its long jobs are generators, so that a head can serve its radio between their steps. Each step yields its work: an
estimate, in thousands of an ESP32's instructions, that is the same on every runtime.
"""

from array import array

from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker.classifier import TrackClassifier
from motewise_core.tracker.maths import AMPLITUDE_DB_Q6, log_q6
from motewise_core.tracker.selection import BENEFITS, MARGIN, NEXT, select_tracks
from motewise_core.tracker.sightings import NEVER_MS, NodeTable
from motewise_core.tracker.tracks import MAX_SLOWNESS, SLOWNESS_DKMH, TrackTable
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableSequence, Sequence

    from motewise_core.layout import Layout
    from motewise_core.model import Model
    from motewise_core.sighting import Sighting
    from motewise_core.tracker.classifier import TrackerSettings

_HOLD_MS = const(8000)  # from a vehicle's last node until its pass is final: time for retries and competing tracks
_USUAL_DKMH = const(450)  # until vehicles have been timed
_REFERENCE_RANGE_Q6 = const(-93)  # 64 ln(600 / 2560): the `log_range_q6` of a node 6 m from the lane
_MAX_TRANSIT_MS = const(600_000)  # from the first node to the last
_DEAF_MARGIN_MS = const(2000)  # a pass this close to a node's deaf time is no miss either
_REBASE_MS = const(1 << 22)  # the origin of time moves this often, which keeps times far from NEVER_MS
_MAX_SHIFT_MS = const(1 << 24)
_DECAY_MS = const(30_000)  # the period at which rates decay
_REFERENCE_PER_HOUR = const(240)  # the rate of traffic at which a track has no birth cost
_MIN_PER_HOUR = const(8)  # added to the rate, which bounds that cost on an empty road
_MAX_PER_HOUR = const(600)
_MAX_RANGE_ERROR_Q6 = const(32)  # one pass corrects a node's range and gain by 1/8 of an error up to these
_MAX_GAIN_ERROR_Q4 = const(4 << 4)
_BIRTH_WEIGHT_Q4 = const(10)  # weight of the rate of traffic in the cost of a track
_MAX_TRIES = const(192)  # tracks tried in one `advance`, times nodes; further sightings wait for the next
_SELECT_WORDS = const(4096)  # in one step
_WORDS_PER_WORK = const(27)
_UPDATE_WORK = const(10)  # for each node and two more, as are the next two
_CLASSIFY_WORK = const(10)
_FINISH_WORK = const(70)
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
    ) -> None:
        self.time_ms = time_ms  # at the middle of the zone
        self.class_index = class_index  # -1 if unknown
        self.direction = direction  # 1 towards larger x, -1, or 0 if unknown
        self.speed_dkmh = speed_dkmh  # in 0.1 km/h; 0 if unknown
        self.confidence = confidence  # 0..100
        self.nodes = nodes  # a bit for each node, by index, that heard it
        self.level_q4 = level_q4  # as if heard from 6 m, on the scale of `levels_q4`


class Tracker:
    """Give it every sighting; each epoch call `advance` and then `occupancy`.

    `advance_steps` and `occupancy_steps` do the same piecemeal. Until one has ended, call nothing else but
    `reliability_q8` and `per_hour`.
    """

    def __init__(self, model: "Model", layout: "Layout") -> None:
        settings: TrackerSettings = model.meta["tracker"]
        self._nodes = nodes = NodeTable(layout, len(model.meta["classes"]), settings.get("level_q4", 0))
        self._tracks = TrackTable(nodes, SLOWNESS_DKMH // _USUAL_DKMH)
        self._classifier = TrackClassifier(settings, nodes.classes)
        self._half_dm = abs(layout["zone_cm"][1] - layout["zone_cm"][0]) // 20
        self._ends_dm = (min(nodes.x_dm), max(nodes.x_dm))
        self._keep_ms = min(((self._ends_dm[1] - self._ends_dm[0]) * MAX_SLOWNESS) >> 8, _MAX_TRANSIT_MS) + 2 * _HOLD_MS
        self._best = array("h", bytes(4 * nodes.slots))
        self._search = array("i", (0, 0))
        self._pending = bytearray()  # slots that no track has been tried through yet
        self._in_zone: list[tuple[int, int, int]] = []  # final passes that may still be in the zone
        self._origin_ms = -1
        self._decay_ms = 0
        self._stale = False  # every track's cost needs an update
        self._passes_q4 = 4 << 4  # in `_periods_q4` periods of _DECAY_MS; both decay by 1/16 a period
        self._periods_q4 = 2 << 4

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
        self._in_zone = [(start - since_ms, end - since_ms, kind) for start, end, kind in self._in_zone]
        self._decay_ms = 0
        self._stale = True
        return 0

    def sight(self, index: int, sighting: "Sighting", now_ms: int) -> None:
        """Take a copy of a node's sighting. They may come late, twice or out of order."""
        nodes = self._nodes
        age_ms = ticks_diff(now_ms, sighting.time_ms)
        if not -_HOLD_MS < age_ms < self._keep_ms:
            return
        time_ms = self._clock(now_ms) - age_ms
        odds_q4 = nodes.log_odds_q4(index, sighting)
        slot = nodes.slot_for(index, time_ms, odds_q4)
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
        return self._update(now_ms, now_ms - _HOLD_MS, passes)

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
                counts[max(self._classify(track), 0)] += 1
                yield _CLASSIFY_WORK * (self._nodes.count + 2)
        for start_ms, end_ms, class_index in self._in_zone:
            if start_ms <= time_ms <= end_ms:
                counts[max(class_index, 0)] += 1
        yield _SCAN_WORK * tracks.count

    def open_steps(self, passes: "list[Pass]") -> "Iterator[int]":
        """Fill `passes` with those that are not final yet, by the tracks as they stand. Changes nothing."""
        for track in range(self._tracks.count):
            if self._tracks.chosen(track):
                passes.append(self._pass(track, self._classify(track), 0))
                yield _CLASSIFY_WORK * (self._nodes.count + 2)

    def reliability_q8(self, index: int) -> int:
        """256 for a node that reports every pass and little else, down to 0."""
        nodes = self._nodes
        return (256 - nodes.missed_q8[index]) * 16 // (16 + nodes.clutter_cost_q4(index))

    def per_hour(self) -> int:
        """The recent rate of passes."""
        return self._passes_q4 * (3_600_000 // _DECAY_MS) // self._periods_q4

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
                passes.append(self._finish(track))
                yield _FINISH_WORK * (nodes.count + 2)
            elif end_ms < now_ms - 2 * _HOLD_MS:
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
        self._decay_ms = now_ms + _DECAY_MS
        self._passes_q4 -= (self._passes_q4 + 15) >> 4
        self._periods_q4 += 16 - (self._periods_q4 >> 4)
        rate_q6 = log_q6(min(self.per_hour(), _MAX_PER_HOUR) + _MIN_PER_HOUR)
        self._tracks.birth_cost_q4 = ((log_q6(_REFERENCE_PER_HOUR) - rate_q6) * _BIRTH_WEIGHT_Q4) >> 6
        self._in_zone = [dwell for dwell in self._in_zone if dwell[1] > now_ms - _HOLD_MS]
        for node in range(nodes.count):
            nodes.clutter_q8[node] -= (nodes.clutter_q8[node] + 7) >> 3
            for slot in nodes.in_use[node]:
                if nodes.time_ms[slot] < now_ms - self._keep_ms:
                    self._discard(node, slot)
                    yield _DROP_WORK

    def _discard(self, node: int, slot: int) -> None:
        self._nodes.release(node, slot)
        self._tracks.withdraw(node, slot, True)
        self._stale = True
        if self._pending:
            self._pending = bytearray([other for other in self._pending if other != slot])

    def _assigned(self, track: int, node: int) -> int:
        """The slot of the track's sighting at this node, unless another track has a higher benefit from it."""
        table = self._tracks.table
        at = track * self._tracks.stride + BENEFITS + 2 * node
        return table[at] if 0 < table[at + 1] >= self._best[2 * table[at]] else 0

    def _evidence(self, track: int) -> "tuple[list[int], int]":
        """The track's class costs and level: means, since the nodes' errors are correlated, weighted by 1 / sigma."""
        nodes = self._nodes
        classes, reverse = nodes.classes, self._tracks.slowness[track] < 0
        costs_q4 = [0] * classes
        total = level_q4 = distance_q4 = 0
        for node in range(nodes.count):
            slot, lane = self._assigned(track, node), 2 * node + reverse
            # Width over slowness is range, which tells the lanes apart even when all nodes are on one side.
            distance_q4 += nodes.gain_q4[lane] + (
                ((nodes.log_range_q6[lane] - _REFERENCE_RANGE_Q6) * AMPLITUDE_DB_Q6) >> 6
            )
            if slot:
                weight = 4096 // nodes.sigma_q8[slot]
                total += weight
                level_q4 += weight * (nodes.level_q4[slot] - nodes.gain_q4[lane])
                for index in range(classes):
                    costs_q4[index] += weight * nodes.class_costs_q4[slot * classes + index]
        total = max(total, 1)
        return [cost_q4 // total for cost_q4 in costs_q4], level_q4 // total + distance_q4 // nodes.count

    def _classify(self, track: int) -> int:
        classes = self._nodes.classes
        return self._classifier.decide(*self._evidence(track)) if classes > 1 else classes - 1

    def _finish(self, track: int) -> Pass:
        """Count the track, update the estimates from it, and take it and its sightings out of the selection."""
        nodes, tracks = self._nodes, self._tracks
        class_index = self._classify(track)
        costs_q4, level_q4 = self._evidence(track)
        if nodes.classes > 1:
            self._classifier.learn(costs_q4, level_q4)
        time_ms = tracks.time_ms[track]
        assigned = [self._assigned(track, node) for node in range(nodes.count)]
        heard = [node for node in range(nodes.count) if assigned[node]]
        self._learn(track, assigned, heard)
        self._passes_q4 += 16
        half_dwell_ms = self._half_dwell_ms(track)
        self._in_zone.append((time_ms - half_dwell_ms, time_ms + half_dwell_ms, class_index))
        vehicle = self._pass(track, class_index, level_q4)
        for node in heard:
            nodes.counted[assigned[node]] = 1
            tracks.withdraw(node, assigned[node], False)
        tracks.drop(track)
        self._stale = True
        return vehicle

    def _pass(self, track: int, class_index: int, level_q4: int) -> Pass:
        tracks = self._tracks
        slowness, time_ms = tracks.slowness[track], tracks.time_ms[track]
        direction = speed_dkmh = mask = 0
        if tracks.span_dm[track]:
            direction, speed_dkmh = 1 if slowness > 0 else -1, SLOWNESS_DKMH // abs(slowness)
        for node in range(self._nodes.count):
            slot = self._assigned(track, node)
            if slot:
                if not (direction or mask):
                    time_ms = self._nodes.time_ms[slot]
                mask |= 1 << node
        margin_q4 = tracks.table[track * tracks.stride + MARGIN]
        # 100 - 50 exp(-margin), with exp(x) as 1 + x + x^2 / 2 in Q8.
        confidence = 100 - (50 << 8) // (256 + margin_q4 * (16 + margin_q4 // 2))
        return Pass(ticks_add(self._origin_ms, time_ms), class_index, direction, speed_dkmh, confidence, mask, level_q4)

    def _learn(self, track: int, slots: "list[int]", heard: "list[int]") -> None:
        """Update the running means: each node's miss rate, range and gain, and the usual slowness."""
        nodes, tracks = self._nodes, self._tracks
        for node in range(nodes.count):
            if slots[node]:
                nodes.missed_q8[node] -= (nodes.missed_q8[node] + 15) >> 4
            else:
                nodes.missed_q8[node] += ((256 - nodes.missed_q8[node]) * tracks.visibility_q4(track, node)) >> 8
        if not tracks.span_dm[track] or len(heard) < 2:
            return
        slowness = tracks.slowness[track]
        tracks.usual_slowness += (abs(slowness) - tracks.usual_slowness) // 16
        level_q4 = sum(nodes.level_q4[slots[node]] - nodes.gain_q4[2 * node + (slowness < 0)] for node in heard)
        for node in heard:
            lane = 2 * node + (slowness < 0)
            error = log_q6(nodes.width_ms[slots[node]]) - log_q6(abs(slowness)) - nodes.log_range_q6[lane]
            nodes.log_range_q6[lane] += (min(max(error, -_MAX_RANGE_ERROR_Q6), _MAX_RANGE_ERROR_Q6) + 4) >> 3
            error = nodes.level_q4[slots[node]] - nodes.gain_q4[lane] - level_q4 // len(heard)
            nodes.gain_q4[lane] += (min(max(error, -_MAX_GAIN_ERROR_Q4), _MAX_GAIN_ERROR_Q4) + 4) >> 3
