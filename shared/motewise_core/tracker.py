"""The head's half of counting: lines the nodes' sightings up into passes."""

from array import array

from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker_choice import OFFERS, WORTH, choose
from motewise_core.tracker_lines import PACE_DKMH, SLOWEST, Lines
from motewise_core.tracker_nodes import NEVER_MS, Nodes, log_q4
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.sighting import Sighting

_HOLD_MS = const(8000)  # from a vehicle's last node until its pass is final: time for retries and for rivals
_FADE_MS = const(30000)
_MOST_PER_CALL = const(8)  # sightings worked on in one `advance`


class Pass:
    """One counted vehicle."""

    def __init__(
        self, time_ms: int, class_index: int, direction: int, speed_dkmh: int, confidence: int, nodes: int
    ) -> None:
        self.time_ms = time_ms  # at the middle of the zone
        self.class_index = class_index  # -1 if unknown
        self.direction = direction  # 1 towards larger x, -1, or 0 if unknown
        self.speed_dkmh = speed_dkmh  # in 0.1 km/h; 0 if unknown
        self.confidence = confidence  # 0..100
        self.nodes = nodes  # a bit for each node, by index, that heard it


class Tracker:
    """Give it every sighting; each epoch call `advance` and then `occupancy`."""

    def __init__(self, model: "Model", layout: "dict[str, Any]") -> None:
        self._nodes = nodes = Nodes(layout, len(model.meta["classes"]))
        self._lines = Lines(nodes, PACE_DKMH // model.meta["tracker"]["usual_dkmh"])
        self._half_dm = abs(layout["zone_cm"][1] - layout["zone_cm"][0]) // 20
        self._ends_dm = (min(nodes.x_dm), max(nodes.x_dm))
        self._keep_ms = ((self._ends_dm[1] - self._ends_dm[0]) * SLOWEST >> 8) + 2 * _HOLD_MS
        self._bids = array("h", bytes(4 * nodes.slots))
        self._fresh: list[int] = []
        self._leaving: list[tuple[int, int, int]] = []
        self._origin_ms = -1
        self._fade_ms = 0
        self._stale = False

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
        return 0

    def sight(self, index: int, sighting: "Sighting", now_ms: int) -> None:
        """Take a copy of a node's sighting. They may come late, twice or out of order."""
        nodes = self._nodes
        age_ms = ticks_diff(now_ms, sighting.time_ms)
        if not -_HOLD_MS < age_ms < self._keep_ms:
            return
        time_ms = self._clock(now_ms) - age_ms
        slot = nodes.place_for(index, time_ms, sighting.odds_q4)
        if slot:
            if slot in list(nodes.held[index]):
                self._forget(index, slot)
            nodes.keep(index, slot, time_ms, sighting)
            self._fresh.append(slot)

    def set_listening(self, index: int, listening: bool, now_ms: int) -> None:
        """While a node is idled or dead, its silence says nothing."""
        nodes = self._nodes
        now_ms = self._clock(now_ms)
        if listening == (nodes.deaf_to_ms[index] == NEVER_MS):
            if not listening:
                nodes.deaf_from_ms[index] = now_ms - 2000
            nodes.deaf_to_ms[index] = now_ms + 2000 if listening else NEVER_MS

    def advance(self, now_ms: int) -> "Sequence[Pass]":
        """Bring the tracks up to date, and return the passes that are now final."""
        now_ms = self._clock(now_ms)
        return self._work(now_ms, now_ms - _HOLD_MS)

    def flush(self, now_ms: int) -> "Sequence[Pass]":
        """Make every pending pass final, at the end of a recording."""
        now_ms = self._clock(now_ms)
        passes: list[Pass] = []
        while self._fresh:
            passes += self._work(now_ms, now_ms - _HOLD_MS)
        return passes + list(self._work(now_ms, NEVER_MS))

    def occupancy(self, time_ms: int, counts: "MutableSequence[int]") -> None:
        """Fill `counts` with the vehicles of each class in the zone, by the tracks as they stand."""
        for index in range(len(counts)):
            counts[index] = 0
        lines = self._lines
        time_ms = ticks_diff(time_ms, self._origin_ms)
        for track in range(lines.count):
            if lines.table[track * lines.stride]:
                if abs(time_ms - lines.time_ms[track]) <= abs(lines.pace[track]) * self._half_dm >> 8:
                    counts[max(self._classify(track), 0)] += 1
        for start_ms, end_ms, class_index in self._leaving:
            if start_ms <= time_ms <= end_ms:
                counts[max(class_index, 0)] += 1

    def reliability_q8(self, index: int) -> int:
        """256 for a node that reports every pass and little else, down to 0."""
        nodes = self._nodes
        return (256 - nodes.missed_q8[index]) * 16 // (16 + nodes.doubt_q4(index))

    def _work(self, now_ms: int, final_ms: int) -> "Sequence[Pass]":
        nodes, lines = self._nodes, self._lines
        if now_ms >= self._fade_ms:
            self._tidy(now_ms)
        if not (self._fresh or lines.count):
            return ()
        for _ in range(min(len(self._fresh), _MOST_PER_CALL)):
            slot = self._fresh.pop(0)
            lines.propose((slot - 1) // nodes.share, slot, now_ms)
            self._stale = True
        for track in range(lines.count - 1, -1, -1):
            if lines.review(track, now_ms):
                self._stale = True
            if (
                lines.hopeless(track)
                or self._end_ms(track) < now_ms - 2 * _HOLD_MS
                and not lines.table[track * lines.stride]
            ):
                self._stale = True
                lines.drop(track)
        if self._stale:
            self._stale = False
            choose(lines.table, lines.count * lines.stride, lines.stride, self._bids, nodes.slots)
        passes = []
        for track in range(lines.count - 1, -1, -1):
            if lines.table[track * lines.stride] and self._end_ms(track) < final_ms:
                passes.append(self._finish(track))
        passes.sort(key=lambda each: ticks_diff(each.time_ms, self._origin_ms))
        return passes

    def _end_ms(self, track: int) -> int:
        return self._lines.at(track, self._ends_dm[self._lines.pace[track] > 0])

    def _tidy(self, now_ms: int) -> None:
        nodes = self._nodes
        self._fade_ms = now_ms + _FADE_MS
        self._leaving = [stay for stay in self._leaving if stay[1] > now_ms - _HOLD_MS]
        for node in range(nodes.count):
            nodes.stray_q8[node] -= nodes.stray_q8[node] + 7 >> 3
            for slot in nodes.held[node]:
                if nodes.time_ms[slot] < now_ms - self._keep_ms:
                    self._forget(node, slot)

    def _forget(self, node: int, slot: int) -> None:
        self._nodes.release(node, slot)
        self._lines.withdraw(node, slot, True)
        if slot in self._fresh:
            self._fresh.remove(slot)

    def _own(self, track: int, node: int) -> int:
        """The slot of the track's sighting at this node, unless a rival has the better claim."""
        table = self._lines.table
        at = track * self._lines.stride + OFFERS + 2 * node
        return table[at] if 0 < table[at + 1] >= self._bids[2 * table[at]] else 0

    def _classify(self, track: int) -> int:
        nodes = self._nodes
        classes = nodes.classes
        if classes < 2:
            return classes - 1
        costs_q4 = [0] * classes
        for node in range(nodes.count):
            slot = self._own(track, node)
            for index in range(classes):
                costs_q4[index] += nodes.class_costs_q4[slot * classes + index]
        return costs_q4.index(min(costs_q4))

    def _finish(self, track: int) -> Pass:
        """Count the track, learn from it, and take it and its sightings out of the contest."""
        nodes, lines = self._nodes, self._lines
        class_index = self._classify(track)
        pace, time_ms = lines.pace[track], lines.time_ms[track]
        owned = [self._own(track, node) for node in range(nodes.count)]
        heard = [node for node in range(nodes.count) if owned[node]]
        self._learn(track, owned, heard)
        stay_ms = abs(pace) * self._half_dm >> 8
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
        return Pass(ticks_add(self._origin_ms, time_ms), class_index, direction, speed_dkmh, confidence, mask)

    def _learn(self, track: int, owned: "list[int]", heard: "list[int]") -> None:
        nodes, lines = self._nodes, self._lines
        for node in range(nodes.count):
            due_ms = lines.at(track, nodes.x_dm[node])
            if owned[node]:
                nodes.missed_q8[node] -= nodes.missed_q8[node] + 15 >> 4
            elif not (nodes.deaf(node, due_ms) or nodes.nearest(node, due_ms, 1500)):
                nodes.missed_q8[node] += 256 - nodes.missed_q8[node] >> 4
        if not lines.span_dm[track] or len(heard) < 2:
            return
        pace = lines.pace[track]
        lines.usual_pace += (abs(pace) - lines.usual_pace) // 16
        level_q4 = sum(nodes.level_q4[owned[node]] - nodes.gain_q4[2 * node + (pace < 0)] for node in heard)
        for node in heard:
            lane = 2 * node + (pace < 0)
            error = (log_q4(nodes.width_ms[owned[node]]) - log_q4(abs(pace)) << 4) - nodes.reach_q4[lane]
            nodes.reach_q4[lane] += min(max(error, -128), 128) + 4 >> 3
            error = nodes.level_q4[owned[node]] - nodes.gain_q4[lane] - level_q4 // len(heard)
            nodes.gain_q4[lane] += min(max(error, -64), 64) + 4 >> 3
