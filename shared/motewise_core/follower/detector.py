"""Finds passes in band levels with a convolutional network, and follows the road's state with a three-state HMM.

After each pair of slices the network looks at two anchors: moments that lie a fixed time back. For each, it gives the
odds that a vehicle passed near it, and how much later. A pass is at the moment when that offset falls through zero.
The early anchor reports narrow, clear peaks soon. The late one has heard more of their fall, and reports the rest.

A network this small cannot master both wind and all else. So there are two, and a board holds one in memory at a time.
"""

from array import array

from motewise_core.decoder import Decoder
from motewise_core.follower import kernels
from motewise_core.follower.convolution import INPUT_COUNT, OUTPUT_COUNT, Convolution
from motewise_core.follower.kernels import SLOTS
from motewise_core.follower.stored import ARCS_TABLE, DETECTOR_TABLE, LOG_ADD_TABLE, PREFIX
from motewise_core.model import Model, ModelError
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

CLEAR = const(0)
NEARING = const(1)
LEAVING = const(2)
STATES = const(3)
MAX_BRIDGE = const(24)  # slices; after a longer gap the history starts again
MIN_NAP = const(4)  # slices; the microphone's settling would take up a shorter one
EARLY_LAG = const(8)  # slices from each anchor to the newest
LATE_LAG = const(20)  # any later, and a pair of microphones would judge its sweep first
DRAIN_STEPS = const(LATE_LAG // 2 + 1)
MAX_REACH = const(6)  # a pass is measured over its width and a slice each way, up to this many slices

# The network's outputs. First a block for each anchor. At 0: the log-odds of a vehicle.
OFFSET = const(1)  # slices from the anchor to its closest approach
LOG2_WIDTH = const(2)  # in slices
SHARE_DB = const(3)  # its part of the sound over the background
ANCHOR_OUTPUTS = const(4)
STATE_ODDS = const(2 * ANCHOR_OUTPUTS)  # log-odds of NEARING and of LEAVING, against CLEAR
CAUSE_ODDS = const(STATE_ODDS + 2)  # log-odds of gusts, and of another road, that rival the vehicles
USED_OUTPUTS = const(CAUSE_ODDS + 2)
OUTPUTS = const(16)  # those of the step before follow

EARLY_ODDS_Q8 = const(384)  # the early anchor reports a pass with these odds, up to this width
EARLY_LOG2_WIDTH_Q8 = const(620)
_MAX_LOG2_WIDTH_Q8 = const(5 << 8)
_MIN_SHARE_Q8 = const(-12 << 8)
# Sound that rises by so much within its first slices is fading in, and would spoil the trends for half a minute.
FADE_SLICES = const(2)
FADE_Q4 = const(3 << 4)
_SAME_PASS_MS = const(150)  # a pass within this and half a width of one that was found is the same

# A row of `found`. At 0: the time of closest approach, in ticks.
ODDS_Q4 = const(1)
WIDTH_MS = const(2)
SHARE_Q4 = const(3)
_ROW_WORDS = const(4)
_FOUND_WORDS = const(4 * _ROW_WORDS)


class Detector:
    """Call `hear` with each slice. While `take` gives an index, `found` has a new pass there."""

    def __init__(self, model: Model, slice_ms: int) -> None:
        table, self._stream, self._offset = model.open_rows(PREFIX + DETECTOR_TABLE, 2)
        self._table = table
        self.for_gusts = False
        # Kernels check no bounds, so a network for other features is refused.
        if not table or table[INPUT_COUNT] != kernels.INPUTS or table[OUTPUT_COUNT] != OUTPUTS:
            raise ModelError("the model's follower is from another release")
        self._network = Convolution(table)
        self.outputs_q8 = self._network.outputs_q8
        self.trends = array("i", bytes(4 * kernels.TREND_WORDS))
        self.floor_q4 = 0
        self.top_q4 = 0  # the traffic level of the pass that `measure` last looked at
        self.found = array("i", bytes(4 * _FOUND_WORDS))
        self._slice_ms = slice_ms
        self._min_odds_q8 = model.meta["follower"]["least_odds_q4"] << 4
        self._history = array("h", range(SLOTS * kernels.BANDS))  # a range needs no second block of heap
        self._log_add_q4 = model.tables[PREFIX + LOG_ADD_TABLE]
        self._decoder = Decoder(model.tables[PREFIX + ARCS_TABLE], STATES)
        self._fade_q4 = 0  # the traffic level over which the sound is still fading in
        self._slot = 0  # the newest row, odd at the end of a pair
        self._newest_ms = 0  # when that row's slice ended
        self._behind = 0  # slices from then to the last one heard
        self._awaited = 0  # steps until the late anchor has been by all that the early one left to it
        self._added = self._taken = 0  # indices in `found`

    def hear(self, levels_q4: array, steps: int, now_ms: int) -> bool:
        """Take the slice that ended at `now_ms`, `steps` after the last one heard. The first needs over MAX_BRIDGE.

        True if the sound is fading in, and so the history has started again.
        """
        is_fading = 0 < self.trends[kernels.AWAKE] <= FADE_SLICES and self._traffic_q4(levels_q4) > self._fade_q4
        if steps > MAX_BRIDGE or is_fading:
            self._fade_q4 = self._traffic_q4(levels_q4) + FADE_Q4
            kernels.reset_history(self._history, self.trends, levels_q4)
            self._restart()
            self._taken = self._added
            self._slot = steps = 1
        else:
            steps += self._behind
        # For the node to nap again at once, the slice that ends a nap must end a pair. If need be it goes a row early.
        self._behind = ~(self._slot + steps) & 1 if steps > MIN_NAP else 0
        steps -= self._behind
        self._newest_ms = ticks_add(now_ms, -self._behind * self._slice_ms)
        while steps:
            steps -= 1
            self._slot = slot = (self._slot + 1) & (SLOTS - 1)
            self.floor_q4 = kernels.push_slice(self._history, self.trends, levels_q4, slot, steps)
            if slot & 1:
                kernels.pair_features(self._history, self.trends, self._network.work, slot)
                self._step(steps)
        return is_fading

    def drain(self) -> None:
        """The sound has ended: bring both anchors up to its end. The next `hear` must start the history again."""
        work = self._network.work
        for step in range(DRAIN_STEPS):
            for at in range(kernels.INPUTS):
                work[at] = kernels.INPUT_ZERO
            self._step((~self._slot & 1) - 2 * step - 2)

    def change(self) -> None:
        """Take up the other network, unless a vehicle has just passed: the new one would not have heard it."""
        scores_q8 = self._decoder.scores_q8
        if not self._awaited and min(scores_q8[CLEAR], scores_q8[NEARING]) < scores_q8[LEAVING]:
            self.for_gusts = not self.for_gusts
            self._stream.seek(self._offset + self.for_gusts * len(self._table))
            self._stream.readinto(self._table)
            self._restart()

    def take(self) -> int:
        """Where `found` has the oldest pass not yet taken, or -1."""
        at = self._taken
        if at == self._added:
            return -1
        self._taken = (at + _ROW_WORDS) & (_FOUND_WORDS - 1)
        return at

    def clear_odds_q8(self) -> int:
        """How far the best path to a clear road leads the others, in 1/256 nat. 0 until all that was heard is told."""
        if self._awaited or self._taken != self._added or not self._slot & 1:
            return 0
        scores_q8 = self._decoder.scores_q8
        return min(scores_q8[NEARING], scores_q8[LEAVING]) - scores_q8[CLEAR]

    def measure(self, at: int, inputs: array) -> int:
        """Fill a class network's `inputs` for the pass at `found[at]`, and return its level over all bands."""
        age_ms = ticks_diff(self._newest_ms, self.found[at])
        reach_ms = min(self.found[at + WIDTH_MS] + self._slice_ms, MAX_REACH * self._slice_ms)
        near = min(max((age_ms - reach_ms) // self._slice_ms, 0), SLOTS - 1)
        far = min(max((age_ms + reach_ms) // self._slice_ms, near), SLOTS - 1)
        self.top_q4 = kernels.mean_rows(self._history, inputs, self._slot - near, far - near + 1)
        return max(kernels.class_features(inputs, self.trends, self._log_add_q4) + self.found[at + SHARE_Q4], 0)

    def _restart(self) -> None:
        self._network.steps = 0
        self._decoder.restart()
        self.outputs_q8[OFFSET] = self.outputs_q8[ANCHOR_OUTPUTS + OFFSET] = 0

    def _traffic_q4(self, levels_q4: array) -> int:
        return kernels.mean_rows(levels_q4, self._network.work, 0, 1)  # the inputs are free between steps

    def _step(self, age: int) -> None:
        """Run the network on a pair that ended `age` slices before the newest."""
        self._network.step()
        outputs_q8, costs_q8 = self.outputs_q8, self._decoder.costs_q8
        nearing_q8, leaving_q8 = outputs_q8[STATE_ODDS], outputs_q8[STATE_ODDS + 1]
        costs_q8[CLEAR] = best_q8 = max(0, nearing_q8, leaving_q8)
        costs_q8[NEARING] = best_q8 - nearing_q8
        costs_q8[LEAVING] = best_q8 - leaving_q8
        self._decoder.step()
        self._awaited -= self._awaited > 0
        if outputs_q8[OUTPUTS + ANCHOR_OUTPUTS + OFFSET] > 0 >= outputs_q8[ANCHOR_OUTPUTS + OFFSET]:
            self._add(ANCHOR_OUTPUTS, age + LATE_LAG)
        if outputs_q8[OUTPUTS + OFFSET] > 0 >= outputs_q8[OFFSET]:
            self._add(0, age + EARLY_LAG)

    def _add(self, anchor: int, age: int) -> None:
        """An offset has fallen through zero between the last step and this, whose anchor is `age` slices old."""
        after_q8 = self.outputs_q8[anchor + OFFSET]
        back_q8 = (-after_q8 << 8) // (self.outputs_q8[OUTPUTS + anchor + OFFSET] - after_q8)  # of a step
        odds_q8 = self._between(anchor, back_q8)
        log2_q8 = min(max(self._between(anchor + LOG2_WIDTH, back_q8), 0), _MAX_LOG2_WIDTH_Q8)
        if odds_q8 < self._min_odds_q8:
            return
        if not anchor and (odds_q8 < EARLY_ODDS_Q8 or log2_q8 > EARLY_LOG2_WIDTH_Q8):
            self._awaited = (LATE_LAG - EARLY_LAG) // 2 if odds_q8 > 0 else self._awaited
            return
        # Ages count from the middle of the newest slice.
        age_ms = (((age << 8) + 2 * back_q8 + 128) * self._slice_ms) >> 8
        if age_ms < 0:
            return
        time_ms = ticks_add(self._newest_ms, -age_ms)
        fraction_q8 = log2_q8 & 255  # a parabola is within 0.4% of its power of two
        width_q8 = (256 + ((fraction_q8 * (168 + ((88 * fraction_q8) >> 8))) >> 8)) << (log2_q8 >> 8)
        width_ms = (width_q8 * self._slice_ms) >> 8
        found = self.found
        for at in range(0, _FOUND_WORDS, _ROW_WORDS):
            apart_ms = abs(ticks_diff(time_ms, found[at])) - _SAME_PASS_MS
            if found[at + WIDTH_MS] and apart_ms < min(found[at + WIDTH_MS], width_ms) >> 1:
                return
        at = self._added
        found[at] = time_ms
        found[at + ODDS_Q4] = min(odds_q8 >> 4, 127)
        found[at + WIDTH_MS] = width_ms
        found[at + SHARE_Q4] = min(max(self._between(anchor + SHARE_DB, back_q8), _MIN_SHARE_Q8), 0) >> 4
        self._added = (at + _ROW_WORDS) & (_FOUND_WORDS - 1)

    def _between(self, at: int, back_q8: int) -> int:
        """An output, interpolated so far back towards the last step's."""
        return self.outputs_q8[at] + (((self.outputs_q8[OUTPUTS + at] - self.outputs_q8[at]) * back_q8) >> 8)
