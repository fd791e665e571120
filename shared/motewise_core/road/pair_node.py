"""A node with two microphones. Beside the follower's sightings it sends one for each sweep, with a direction."""

from array import array

from motewise_core.pair.kernels import ROWS, WIDTH_Q8
from motewise_core.pair.lanes import Lanes, range_cm
from motewise_core.pair.spectra import GROUPS, PAIR_COLUMNS, UNIT
from motewise_core.pair.sweeps import SweepFinder
from motewise_core.radio import status, wire
from motewise_core.road import records
from motewise_core.road.node import Node
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motewise_core.model import Model

_PEAKS = const(4)  # of the follower's sightings are kept, to be joined with sweeps
_FIRST_TYRE_BAND = const(11)  # 650 Hz to 2.3 kHz
_TYRE_BANDS = const(7)
_MAX_IMBALANCE = UNIT * 7 // 9  # 18 dB
_SAME_SOUND = 2 * UNIT - 8  # the coherence of two channels that are one
_FAULT_SLICES = const(16)
_CLEAR_Q4 = const(3 << 4)


class PairNode(Node):
    """`config` also has `pair_mm` and `y_cm`. `hear` takes a pair's whole row."""

    def __init__(self, model: "Model", config: "dict[str, Any]", entropy: bytes) -> None:
        super().__init__(model, config, entropy, PAIR_COLUMNS)
        classes = len(model.meta["classes"])
        self.sweeps = SweepFinder(config["pair_mm"], model.meta["signal"]["rate_hz"])
        self._lanes = Lanes(config["y_cm"])
        self._sighting = Sighting(classes)
        self._peaks = [Sighting(classes) for _ in range(_PEAKS)]
        self._tyres_q4 = array("h", bytes(2 * ROWS))  # a ring of levels
        self._slot = 0
        self._newest_ms = -1  # when the newest row ended
        self._odd_slices = 0
        self._pair_flags = 0

    def hear(self, levels_q4: array, end_ms: int) -> None:
        super().hear(levels_q4, end_ms)
        if self._silent_slices:
            if self._newest_ms >= 0:  # the sound has ended, as a recording does
                self._skip(ROWS // 2 + 4)
                self.sweeps.clear()
                self._newest_ms = -1
            return
        if self._newest_ms >= 0:
            missed = (ticks_diff(end_ms, self._newest_ms) - (self.slice_ms >> 1)) // self.slice_ms
            if 0 <= missed < ROWS:
                self._skip(missed)
            else:
                self.sweeps.clear()
        self._check_channels(levels_q4)
        self._newest_ms = end_ms
        self._step(None if self._pair_flags & wire.FLAG_DEAD_CHANNEL else levels_q4)
        self.uplink.status[status.FLAGS] |= self._pair_flags

    def _check_channels(self, row: array) -> None:
        at = self._bands
        is_odd = abs(row[at + 2 * GROUPS] - UNIT) > _MAX_IMBALANCE
        is_odd = is_odd or min(row[at], row[at + GROUPS // 2]) > _SAME_SOUND < row[at + GROUPS]
        self._odd_slices = min(self._odd_slices + 1, _FAULT_SLICES) if is_odd else max(self._odd_slices - 1, 0)
        if self._odd_slices == _FAULT_SLICES:
            self._pair_flags |= wire.FLAG_DEAD_CHANNEL
        elif not self._odd_slices:
            self._pair_flags &= ~wire.FLAG_DEAD_CHANNEL

    def _skip(self, slices: int) -> None:
        for _ in range(slices):
            self._newest_ms = ticks_add(self._newest_ms, self.slice_ms)
            self._step(None)

    def _step(self, row: "array | None") -> None:
        level_q4 = 0
        if row:
            for band in range(_FIRST_TYRE_BAND, _FIRST_TYRE_BAND + _TYRE_BANDS):
                level_q4 += row[band]
        self._slot = (self._slot + 1) & (ROWS - 1)
        self._tyres_q4[self._slot] = level_q4 // _TYRE_BANDS
        if self.sweeps.step(row, self._bands):
            self._judge()

    def _post_sighting(self, sighting: Sighting) -> None:
        super()._post_sighting(sighting)
        if sighting is not self._sighting:
            peaks = self._peaks
            peak = peaks[0]
            for at in range(1, _PEAKS):
                peaks[at - 1] = peaks[at]
            peaks[-1] = peak
            peak.time_ms, peak.odds_q4, peak.width_ms = sighting.time_ms, sighting.odds_q4, sighting.width_ms
            peak.level_q4 = sighting.level_q4
            for index in range(len(peak.class_costs_q4)):
                peak.class_costs_q4[index] = sighting.class_costs_q4[index]

    def _judge(self) -> None:
        sweeps, lanes, sighting = self.sweeps, self._lanes, self._sighting
        sweep, direction = sweeps.sweep, sweeps.direction
        sweeps.fit(range_cm(lanes.y_cm, lanes.lane(direction)))
        peak = self._peak_near(self._time_ms())
        level_q4 = self._mean_level_q4((sweep[0] + 128) >> 8)
        odds_q4 = self._odds_q4(peak, level_q4)
        if odds_q4 < 0:
            return
        sweeps.accept(odds_q4 >= _CLEAR_Q4)
        if odds_q4 >= _CLEAR_Q4:
            lanes.learn(direction, sweep[WIDTH_Q8], level_q4)
        sighting.time_ms = self._time_ms()
        sighting.odds_q4 = min(odds_q4, 127)
        sighting.width_ms = (sweep[WIDTH_Q8] * self.slice_ms + 128) >> 8
        level_q4 = peak.level_q4 if peak else level_q4 + 200
        sighting.level_q4 = records.pack_sweep(level_q4, direction, lanes.lane(direction))
        for index in range(len(sighting.class_costs_q4)):
            sighting.class_costs_q4[index] = peak.class_costs_q4[index] if peak else 0
        self._post_sighting(sighting)

    def _odds_q4(self, peak: "Sighting | None", level_q4: int) -> int:
        sweeps = self.sweeps
        return (sweeps.both + sweeps.weakest - (340 if peak and peak.odds_q4 > 0 else 440)) >> 3

    def _time_ms(self) -> int:
        return ticks_add(self._newest_ms, -(((self.sweeps.sweep[0] + 128) * self.slice_ms) >> 8))

    def _peak_near(self, time_ms: int) -> "Sighting | None":
        """The follower's sighting of the same sound."""
        nearest, nearest_ms = None, 1500
        for at in range(_PEAKS):
            peak = self._peaks[at]
            apart_ms = abs(ticks_diff(peak.time_ms, time_ms))
            if peak.width_ms and apart_ms <= nearest_ms:
                nearest, nearest_ms = peak, apart_ms
        return nearest

    def _mean_level_q4(self, age: int) -> int:
        total = count = 0
        for slot in range(self._slot - age - 1, self._slot - age + 2):
            level_q4 = self._tyres_q4[slot & (ROWS - 1)]
            total, count = total + level_q4, count + (level_q4 > 0)
        return total // max(count, 1)
