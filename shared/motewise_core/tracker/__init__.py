"""The head's half of counting: lines the nodes' sightings up into passes.

Its long jobs are generators, so that a head can serve its radio between their steps. Each step yields its work: an
estimate, in thousands of an ESP32's instructions, that is the same on every runtime.
"""

from array import array

from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker.classifier import Classifier
from motewise_core.tracker.selection import NEXT, OFFERS, WORTH, choose
from motewise_core.tracker.sightings import NEVER_MS, Nodes, log_q6
from motewise_core.tracker.tracks import PACE_DKMH, SLOWEST, Lines
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableSequence, Sequence

    from motewise_core.layout import Layout
    from motewise_core.model import Model
    from motewise_core.sighting import Sighting

_HOLD_MS = const(8000)  # from a vehicle's last node until its pass is final: time for retries and for rivals
_USUAL_DKMH = const(450)  # until vehicles have been timed
_SIX_METRES_Q6 = const(93)  # minus the reach of a node 6 m from the lane
_FADE_MS = const(30_000)
_RARE_Q4 = const(10)  # weight of the rate of traffic in the cost of a track
_MAX_TRIES = const(192)  # tracks tried in one `advance`, times nodes; further sightings wait for the next
_CHOICE_WORDS = const(4096)  # in one step
_WORDS_PER_WORK = const(27)
_REVIEW_WORK = const(10)  # for each node and two more, as are the next two
_CLASSIFY_WORK = const(10)
_FINISH_WORK = const(70)
_SCAN_WORK = const(3)  # for each track
_FORGET_WORK = const(40)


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
        self._nodes = nodes = Nodes(layout, len(model.meta["classes"]), model.meta["tracker"].get("level_q4", 0))
        self._lines = Lines(nodes, PACE_DKMH // _USUAL_DKMH)
        self._classifier = Classifier(model.meta["tracker"], nodes.classes)
        self._half_dm = abs(layout["zone_cm"][1] - layout["zone_cm"][0]) // 20
        self._ends_dm = (min(nodes.x_dm), max(nodes.x_dm))
        self._keep_ms = min((self._ends_dm[1] - self._ends_dm[0]) * SLOWEST >> 8, 600_000) + 2 * _HOLD_MS
        self._bids = array("h", bytes(4 * nodes.slots))
        self._search = array("i", (0, 0))
        self._fresh = bytearray()  # slots that no track has been tried through yet
        self._leaving: list[tuple[int, int, int]] = []  # final passes that may still be in the zone
        self._origin_ms = -1
        self._fade_ms = 0
        self._stale = False  # every track needs a review
        self._passes_q4 = 64  # in `_periods_q4` periods of _FADE_MS; both fade, over about 8 minutes
        self._periods_q4 = 32

    def _clock(self, now_ms: int) -> int:
        """Ticks as plain milliseconds from an origin that keeps up with them."""
        if self._origin_ms < 0:
            self._origin_ms = now_ms
        since_ms = ticks_diff(now_ms, self._origin_ms)
        if abs(since_ms) < 1 << 22:
            return since_ms
        self._origin_ms = now_ms
        since_ms = min(abs(since_ms), 1 << 24)
        self._nodes.shift(since_ms)
        for track in range(self._lines.count):
            self._lines.time_ms[track] -= since_ms
        self._leaving = [(start - since_ms, end - since_ms, kind) for start, end, kind in self._leaving]
        self._fade_ms = 0
        self._stale = True
        return 0

    def sight(self, index: int, sighting: "Sighting", now_ms: int) -> None:
        """Take a copy of a node's sighting. They may come late, twice or out of order."""
        nodes = self._nodes
        age_ms = ticks_diff(now_ms, sighting.time_ms)
        if not -_HOLD_MS < age_ms < self._keep_ms:
            return
        time_ms = self._clock(now_ms) - age_ms
        odds_q4 = nodes.weigh(index, sighting)
        slot = nodes.place_for(index, time_ms, odds_q4)
        if slot:
            if slot in list(nodes.held[index]):
                self._forget(index, slot)
            nodes.keep(index, slot, time_ms, odds_q4, sighting)
            self._fresh.append(slot)

    def set_listening(self, index: int, listening: bool, now_ms: int) -> None:
        """While a node is idled or dead, its silence says nothing."""
        nodes = self._nodes
        now_ms = self._clock(now_ms)
        if listening == (nodes.deaf_to_ms[index] == NEVER_MS):
            if not listening:
                nodes.deaf_from_ms[index] = now_ms - 2000
            nodes.deaf_to_ms[index] = now_ms + 2000 if listening else NEVER_MS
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
        while self._fresh:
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
        lines = self._lines
        time_ms = ticks_diff(time_ms, self._origin_ms)
        for track in range(lines.count):
            if lines.chosen(track) and abs(time_ms - lines.time_ms[track]) <= self._stay_ms(track):
                counts[max(self._classify(track), 0)] += 1
                yield _CLASSIFY_WORK * (self._nodes.count + 2)
        for start_ms, end_ms, class_index in self._leaving:
            if start_ms <= time_ms <= end_ms:
                counts[max(class_index, 0)] += 1
        yield _SCAN_WORK * lines.count

    def reliability_q8(self, index: int) -> int:
        """256 for a node that reports every pass and little else, down to 0."""
        nodes = self._nodes
        return (256 - nodes.missed_q8[index]) * 16 // (16 + nodes.doubt_q4(index))

    def per_hour(self) -> int:
        """The recent rate of passes."""
        return self._passes_q4 * 120 // self._periods_q4

    def _update(self, now_ms: int, final_ms: int, passes: "list[Pass]") -> "Iterator[int]":
        nodes, lines = self._nodes, self._lines
        if now_ms >= self._fade_ms:
            yield from self._tidy(now_ms)
        if not (self._fresh or lines.count):
            return
        tries = 0
        while self._fresh and tries < _MAX_TRIES:
            slot = self._fresh[0]
            self._fresh[:1] = b""
            for work in lines.propose((slot - 1) // nodes.share, slot, now_ms):
                tries += max(nodes.count, 4)
                yield work
            self._stale = True
        stale, self._stale = self._stale, False
        changed = stale
        for track in range(lines.count - 1, -1, -1):
            if stale or now_ms >= lines.review_ms[track]:
                changed |= lines.review(track, now_ms)
                if lines.hopeless(track):
                    lines.drop(track)
                yield _REVIEW_WORK * (nodes.count + 2)
        end = lines.count * lines.stride
        while changed and end:
            words = choose(lines.table, self._bids, self._search, end, lines.stride, nodes.slots, _CHOICE_WORDS)
            changed = self._search[NEXT] > 0
            yield words // _WORDS_PER_WORK
        yield _SCAN_WORK * lines.count
        for track in range(lines.count - 1, -1, -1):
            end_ms = lines.at(track, self._ends_dm[lines.pace[track] > 0])
            if end_ms < final_ms and lines.chosen(track):
                passes.append(self._finish(track))
                yield _FINISH_WORK * (nodes.count + 2)
            elif end_ms < now_ms - 2 * _HOLD_MS:
                lines.drop(track)
                yield _FORGET_WORK
        passes.sort(key=self._order)

    def _order(self, a_pass: Pass) -> "tuple[int, int, int]":
        return ticks_diff(a_pass.time_ms, self._origin_ms), a_pass.nodes, a_pass.speed_dkmh

    def _stay_ms(self, track: int) -> int:
        """From the middle of the zone to its edge."""
        return abs(self._lines.pace[track]) * self._half_dm >> 8

    def _tidy(self, now_ms: int) -> "Iterator[int]":
        nodes = self._nodes
        self._fade_ms = now_ms + _FADE_MS
        self._passes_q4 -= self._passes_q4 + 15 >> 4
        self._periods_q4 += 16 - (self._periods_q4 >> 4)
        self._lines.rarity_q4 = (log_q6(240) - log_q6(min(self.per_hour(), 600) + 8)) * _RARE_Q4 >> 6
        self._leaving = [stay for stay in self._leaving if stay[1] > now_ms - _HOLD_MS]
        for node in range(nodes.count):
            nodes.stray_q8[node] -= nodes.stray_q8[node] + 7 >> 3
            for slot in nodes.held[node]:
                if nodes.time_ms[slot] < now_ms - self._keep_ms:
                    self._forget(node, slot)
                    yield _FORGET_WORK

    def _forget(self, node: int, slot: int) -> None:
        self._nodes.release(node, slot)
        self._lines.withdraw(node, slot, True)
        self._stale = True
        if self._fresh:
            self._fresh = bytearray([other for other in self._fresh if other != slot])

    def _own(self, track: int, node: int) -> int:
        """The slot of the track's sighting at this node, unless a rival has the better claim."""
        table = self._lines.table
        at = track * self._lines.stride + OFFERS + 2 * node
        return table[at] if 0 < table[at + 1] >= self._bids[2 * table[at]] else 0

    def _sound(self, track: int) -> "tuple[list[int], int]":
        """The track's class costs and loudness: means, as the nodes heard one vehicle, that favour clean peaks."""
        nodes = self._nodes
        classes, back = nodes.classes, self._lines.pace[track] < 0
        costs_q4 = [0] * classes
        total = level_q4 = distance_q4 = 0
        for node in range(nodes.count):
            slot, lane = self._own(track, node), 2 * node + back
            # Width over pace is distance, which tells the near lane from the far one when all nodes share a side.
            distance_q4 += nodes.gain_q4[lane] + ((nodes.reach_q6[lane] + _SIX_METRES_Q6) * 139 >> 6)
            if slot:
                weight = 4096 // nodes.blur_q8[slot]
                total += weight
                level_q4 += weight * (nodes.level_q4[slot] - nodes.gain_q4[lane])
                for index in range(classes):
                    costs_q4[index] += weight * nodes.class_costs_q4[slot * classes + index]
        total = max(total, 1)
        return [cost_q4 // total for cost_q4 in costs_q4], level_q4 // total + distance_q4 // nodes.count

    def _classify(self, track: int) -> int:
        classes = self._nodes.classes
        return self._classifier.decide(*self._sound(track)) if classes > 1 else classes - 1

    def _finish(self, track: int) -> Pass:
        """Count the track, learn from it, and take it and its sightings out of the contest."""
        nodes, lines = self._nodes, self._lines
        class_index = self._classify(track)
        costs_q4, level_q4 = self._sound(track)
        if nodes.classes > 1:
            self._classifier.learn(costs_q4, level_q4)
        pace, time_ms = lines.pace[track], lines.time_ms[track]
        owned = [self._own(track, node) for node in range(nodes.count)]
        heard = [node for node in range(nodes.count) if owned[node]]
        self._learn(track, owned, heard)
        self._passes_q4 += 16
        stay_ms = self._stay_ms(track)
        self._leaving.append((time_ms - stay_ms, time_ms + stay_ms, class_index))
        direction = speed_dkmh = mask = 0
        if lines.span_dm[track]:
            direction, speed_dkmh = 1 if pace > 0 else -1, PACE_DKMH // abs(pace)
        elif heard:
            time_ms = nodes.time_ms[owned[heard[0]]]
        for node in heard:
            mask |= 1 << node
            nodes.spent[owned[node]] = 1
            lines.withdraw(node, owned[node], False)
        worth_q4 = lines.table[track * lines.stride + WORTH]
        lines.drop(track)
        self._stale = True
        confidence = 100 - 12800 // (256 + worth_q4 * (16 + worth_q4 // 2))
        return Pass(ticks_add(self._origin_ms, time_ms), class_index, direction, speed_dkmh, confidence, mask, level_q4)

    def _learn(self, track: int, owned: "list[int]", heard: "list[int]") -> None:
        nodes, lines = self._nodes, self._lines
        for node in range(nodes.count):
            if owned[node]:
                nodes.missed_q8[node] -= nodes.missed_q8[node] + 15 >> 4
            else:
                nodes.missed_q8[node] += (256 - nodes.missed_q8[node]) * lines.exposure_q4(track, node) >> 8
        if not lines.span_dm[track] or len(heard) < 2:
            return
        pace = lines.pace[track]
        lines.usual_pace += (abs(pace) - lines.usual_pace) // 16
        level_q4 = sum(nodes.level_q4[owned[node]] - nodes.gain_q4[2 * node + (pace < 0)] for node in heard)
        for node in heard:
            lane = 2 * node + (pace < 0)
            error = log_q6(nodes.width_ms[owned[node]]) - log_q6(abs(pace)) - nodes.reach_q6[lane]
            nodes.reach_q6[lane] += min(max(error, -32), 32) + 4 >> 3
            error = nodes.level_q4[owned[node]] - nodes.gain_q4[lane] - level_q4 // len(heard)
            nodes.gain_q4[lane] += min(max(error, -64), 64) + 4 >> 3
