"""A node with two microphones. Beside the follower's sightings it sends one for each sweep, with a direction."""

from motewise_core.pair.judge import CLEAR_Q4, SweepJudge, copy_sighting
from motewise_core.pair.kernels import ROWS
from motewise_core.pair.lanes import Lanes
from motewise_core.pair.spectra import GROUPS, MAX_IMBALANCE, PAIR_COLUMNS, UNIT
from motewise_core.pair.sweeps import DRAIN_SLICES, SweepFinder
from motewise_core.radio import status, wire
from motewise_core.road import records
from motewise_core.road.node import Node
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model

_SAME_SOUND = 2 * UNIT - 8  # the coherence of two channels that are one
_FAULT_SLICES = const(16)
_MAX_UNSWEPT = const(8)  # clear peaks in a row with no clear sweep: the bar is wrongly mounted or measured


class PairNode(Node):
    """`config` also has `pair_mm` and `y_cm`. `hear` takes a pair's whole row."""

    def __init__(self, model: "Model", config: "dict[str, Any]", entropy: bytes) -> None:
        super().__init__(model, config, entropy, PAIR_COLUMNS)
        self.finder = SweepFinder(config["pair_mm"], model.meta["signal"]["rate_hz"])
        lanes = Lanes(config["y_cm"], model.meta["follower"]["usual_q4"])
        self.judge = SweepJudge(self.finder, lanes, model.meta["classes"], self.slice_ms)
        self._posted = Sighting(len(model.meta["classes"]))
        self._newest_ms = -1  # when the judge's newest slice ended
        self._odd_slices = self._unswept = 0
        self._is_single = False  # one microphone is dead

    def hear(self, levels_q4: "array", end_ms: int) -> None:
        super().hear(levels_q4, end_ms)
        if self._newest_ms >= 0:
            missed = (ticks_diff(end_ms, self._newest_ms) - (self.slice_ms >> 1)) // self.slice_ms
            if self._silent_slices:  # the sound has ended, as a recording does
                missed = DRAIN_SLICES
            for _ in range(missed if missed < ROWS else 0):
                self._step(None, ticks_add(self._newest_ms, self.slice_ms))
            if self._silent_slices or not 0 <= missed < ROWS:
                self.finder.clear()
                self._newest_ms = -1
        if self._silent_slices:
            return
        self._check_channels(levels_q4)
        flags = self.uplink.status[status.FLAGS]
        self.judge.is_gusty = flags & wire.FLAG_WEATHER != 0
        self._step(None if self._is_single else levels_q4, end_ms)
        if self._is_single:
            flags |= wire.FLAG_DEAD_CHANNEL
        elif self._unswept == _MAX_UNSWEPT or self.finder.is_misfit():
            flags |= wire.FLAG_WRONG_SPACING
        self.uplink.status[status.FLAGS] = flags

    def _check_channels(self, row: "array") -> None:
        at = self._bands
        is_odd = abs(row[at + 2 * GROUPS] - UNIT) > MAX_IMBALANCE
        is_odd = is_odd or min(row[at], row[at + GROUPS // 2], row[at + GROUPS]) > _SAME_SOUND
        self._odd_slices = min(self._odd_slices + 1, _FAULT_SLICES) if is_odd else max(self._odd_slices - 1, 0)
        self._is_single = self._odd_slices > (0 if self._is_single else _FAULT_SLICES - 1)

    def _step(self, row: "array | None", end_ms: int) -> None:
        self._newest_ms = end_ms
        if self.judge.step(row, self._bands, end_ms):
            sweep = self.judge.sighting
            if abs(sweep.odds_q4) >= CLEAR_Q4:
                self._unswept = 0
            self._post(sweep, sweep.direction, sweep.lane)

    def _post_sighting(self, sighting: Sighting) -> None:
        """The follower's."""
        self.judge.note_peak(sighting)
        if sighting.odds_q4 >= CLEAR_Q4 and not (self._is_single or self.judge.is_gusty):
            self._unswept = min(self._unswept + 1, _MAX_UNSWEPT)
        self._post(sighting, 0, records.NO_SWEEP if self._is_single else 0)

    def _post(self, sighting: Sighting, direction: int, lane: int) -> None:
        copy_sighting(sighting, self._posted)
        self._posted.level_q4 = records.pack_sweep(sighting.level_q4, direction, lane)
        super()._post_sighting(self._posted)
