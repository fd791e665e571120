"""The head's tracker for a site whose only node is a pair. Each sweep is a pass.

The follower's sightings come some seconds sooner, so they give the live state. Those that no sweep explains are
strays, unless one microphone is dead: they are then the passes, with no direction or speed.
"""

from array import array

from motewise_core.pair.lanes import MIDDLE, range_cm
from motewise_core.radio.wire import FLAG_DISTANT, FLAG_WRONG_SPACING
from motewise_core.road import marking, records
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.tracker import DECAY_MS, DOUBTS, OTHERS, PASSES, PERIODS, STRAYS, WIDTHS, Pass
from motewise_core.tracker.classifier import TrackClassifier
from motewise_core.tracker.maths import AMPLITUDE_DB_Q6, log_q6
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableSequence, Sequence

    from motewise_core.layout import Layout
    from motewise_core.model import Model
    from motewise_core.sighting import Sighting

_HOLD_MS = const(8000)  # by then a vehicle's sweep has come
_SAME_MS = const(1500)  # a peak this close to a sweep is of that vehicle
_GHOST_MS = const(300)  # a blurred sweep may show a faint, steep one across its middle, which is found first
_MAX_HELD = const(64)
_REFERENCE_CM = const(600)  # the distance of a pass's level
_MEAN_PASSES = const(16)
_USUAL_DKMH = const(450)
_CRAWL_DKMH = const(200)
_SURE_Q4 = const(2 << 4)
_SPARE_Q8 = const(2 << 8)  # a few vehicles, or seconds of them, prove nothing
_MAX_LOST = const(14)  # one vehicle in this many
_QUEUE_MS = const(840)  # of the mean width
_PASS_WORK = const(120)
_SCAN_WORK = const(3)


class _Held:
    """A sighting that is not final yet."""

    def __init__(self, sighting: "Sighting", is_pass: bool) -> None:
        self.time_ms, self.odds_q4, self.width_ms = sighting.time_ms, sighting.odds_q4, max(sighting.width_ms, 1)
        self.level_q4, self.direction, self.lane = sighting.level_q4, sighting.direction, sighting.lane
        self.costs_q4 = list(sighting.class_costs_q4) or [0]
        self.is_pass = is_pass
        self.is_explained = False  # a peak, by a sweep


class LonePair:
    """Has the interface of `Tracker` that a counter uses."""

    def __init__(self, model: "Model", layout: "Layout") -> None:
        self._classes = len(model.meta["classes"])
        self._classifier = TrackClassifier(model.meta.get("tracker", {}), self._classes or 1)
        _, x_cm, self._y_cm = layout["nodes"][0]
        low_cm, high_cm = layout["zone_cm"]
        self._to_middle_cm, self._half_cm = (low_cm + high_cm) // 2 - x_cm, abs(high_cm - low_cm) // 2
        self._held: list[_Held] = []
        self._usual_dkmh = _USUAL_DKMH
        self._decay_ms = -1
        self._is_misfit = False
        self._is_single = False  # a microphone is dead
        self.recent_q8 = array("i", bytes(4 * (STRAYS + 1)))

    def sight(self, index: int, sighting: "Sighting", now_ms: int, flags: int = 0) -> None:
        self._is_misfit = flags & FLAG_WRONG_SPACING != 0
        self._is_single = not sighting.direction and sighting.lane == records.NO_SWEEP
        new = _Held(sighting, sighting.odds_q4 >= 0 and (self._is_single or sighting.direction != 0))
        for old in self._held[:]:
            apart_ms = abs(ticks_diff(old.time_ms, new.time_ms))
            if old.direction == new.direction:
                if apart_ms < min(old.width_ms, new.width_ms) >> (1 if new.direction else 0):  # sent again
                    self._held.remove(old)
            elif apart_ms < _SAME_MS and not (old.direction and new.direction):
                peak = new if old.direction else old
                peak.is_explained, peak.is_pass = True, False
            elif apart_ms < _GHOST_MS and old.odds_q4 < _SURE_Q4 and old.width_ms < new.width_ms:
                self._held.remove(old)
        if len(self._held) < _MAX_HELD:
            self._held.append(new)

    def set_listening(self, index: int, listening: bool, now_ms: int) -> None:
        """No other node's sighting waits for this one's."""

    def advance_steps(self, now_ms: int, passes: "list[Pass]") -> "Iterator[int]":
        recent_q8 = self.recent_q8
        if self._decay_ms < 0 or not 0 <= ticks_diff(now_ms, self._decay_ms) < DECAY_MS:
            self._decay_ms = now_ms
            for index in range(len(recent_q8)):
                recent_q8[index] -= (recent_q8[index] + 15) >> 4
            recent_q8[PERIODS] += 256
        return self._finish_steps(now_ms, _HOLD_MS, passes)

    def flush(self, now_ms: int) -> "Sequence[Pass]":
        passes: list[Pass] = []
        for _ in self._finish_steps(now_ms, 0, passes):
            pass
        return passes

    def occupancy_steps(self, time_ms: int, counts: "MutableSequence[int]") -> "Iterator[int]":
        for index in range(len(counts)):
            counts[index] = 0
        for held in self._held:
            half_dwell_ms = self._half_cm * 360 // (self._speed_dkmh(held) or self._usual_dkmh)
            if held.odds_q4 > 0 and not held.is_explained and abs(ticks_diff(time_ms, held.time_ms)) <= half_dwell_ms:
                counts[self._classifier.decide(*self._evidence(held))] += 1
                yield _PASS_WORK
        yield _SCAN_WORK * len(self._held)

    def open_steps(self, passes: "list[Pass]") -> "Iterator[int]":
        for held in self._held:
            if held.is_pass:
                passes.append(self._pass(held))
                yield _PASS_WORK

    def reliability_q8(self, index: int) -> int:
        return 256

    def per_hour(self) -> int:
        return self.recent_q8[PASSES] * (3_600_000 // DECAY_MS) // max(self.recent_q8[PERIODS], 256)

    def find_cause(self, recent_q8: "Sequence[int]", nodes: int, flags: int, cause: int) -> int:
        """As `marking.find_cause`. The share of vehicles that others hide is about the occupancy."""
        if self._is_single:
            return marking.find_cause(recent_q8, nodes, flags, cause)
        if self._is_misfit:
            return records.WRONG_SPACING
        limit_q2 = 3 if cause else 4  # a mark ends at 3/4 of the limit that started it
        passes_q8, widths_q8 = recent_q8[PASSES], recent_q8[WIDTHS]
        if 4 * recent_q8[OTHERS] > limit_q2 * (passes_q8 // 4 + _SPARE_Q8):
            return records.OTHER_TRAFFIC
        seconds_q8 = (recent_q8[PERIODS] + 1) * (DECAY_MS // 1000)
        hidden_q8 = (max(widths_q8 - _SPARE_Q8, 0) << 8) // seconds_q8 * passes_q8 >> 8
        unsure_q8 = (recent_q8[STRAYS] + recent_q8[DOUBTS]) >> 1
        if 4 * (hidden_q8 + unsure_q8) <= limit_q2 * (passes_q8 // _MAX_LOST + _SPARE_Q8 // 2):
            return records.RELIABLE
        if flags & FLAG_DISTANT:
            return records.OTHER_TRAFFIC
        if widths_q8 > passes_q8 * _QUEUE_MS // 1000:
            return records.QUEUE
        return records.DENSE if hidden_q8 >= unsure_q8 else cause or records.TOO_FEW_NODES

    def _finish_steps(self, now_ms: int, hold_ms: int, passes: "list[Pass]") -> "Iterator[int]":
        recent_q8 = self.recent_q8
        due = [held for held in self._held if not -hold_ms < ticks_diff(now_ms, held.time_ms) < hold_ms]
        for held in sorted(due, key=lambda held: 2 * ticks_diff(held.time_ms, now_ms) + (held.direction > 0)):
            self._held.remove(held)
            if held.is_pass:
                vehicle = self._pass(held)
                passes.append(vehicle)
                self._classifier.count(*self._evidence(held))
                self._usual_dkmh += ((vehicle.speed_dkmh or self._usual_dkmh) - self._usual_dkmh) // _MEAN_PASSES
                recent_q8[PASSES] += 256
                recent_q8[WIDTHS] += (held.width_ms << 8) // 1000
                recent_q8[DOUBTS] += (100 - vehicle.confidence) * 256 // 100
                if 0 < vehicle.speed_dkmh < _CRAWL_DKMH:  # others may have stopped, and those draw no sweep
                    recent_q8[DOUBTS] += 256
                yield _PASS_WORK
            elif held.direction:
                recent_q8[OTHERS] += 256
            elif held.odds_q4 >= _SURE_Q4 and not held.is_explained:
                recent_q8[STRAYS] += 256

    def _speed_dkmh(self, held: _Held) -> int:
        return max(range_cm(self._y_cm, held.lane) * 360 // held.width_ms, 1) if held.direction else 0

    def _evidence(self, held: _Held) -> "tuple[list[int], int, int, int]":
        """For the classifier. The level is as if heard from 6 m."""
        further_q6 = log_q6(range_cm(self._y_cm, held.lane if held.direction else MIDDLE)) - log_q6(_REFERENCE_CM)
        faster_q6 = log_q6(self._speed_dkmh(held) or self._usual_dkmh) - log_q6(self._usual_dkmh)
        return held.costs_q4, held.level_q4 + ((further_q6 * AMPLITUDE_DB_Q6) >> 6), faster_q6, 0

    def _pass(self, held: _Held) -> Pass:
        evidence, speed_dkmh = self._evidence(held), self._speed_dkmh(held)
        class_index = self._classifier.decide(*evidence) if self._classes else -1
        time_ms = ticks_add(held.time_ms, held.direction * self._to_middle_cm * 360 // max(speed_dkmh, 1))
        # 100 - 50 exp(-odds), with exp(x) as 1 + x + x^2 / 2 in Q8.
        confidence = 100 - (50 << 8) // (256 + held.odds_q4 * (16 + held.odds_q4 // 2))
        return Pass(time_ms, class_index, held.direction, speed_dkmh, confidence, 1, evidence[1])
