"""A node with two microphones. Beside the follower's sightings it sends one for each sweep, with a direction."""

from array import array

from motewise_core.pair.kernels import ROWS, WIDTH_Q8
from motewise_core.pair.lanes import FAR, Lanes, range_cm
from motewise_core.pair.spectra import GROUPS, MAX_IMBALANCE, PAIR_COLUMNS, UNIT
from motewise_core.pair.sweeps import NOMINAL_Q8, SweepFinder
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
_SAME_SOUND = 2 * UNIT - 8  # the coherence of two channels that are one
_FAULT_SLICES = const(16)
_MAX_UNSWEPT = const(8)  # clear peaks in a row with no clear sweep: the bar is wrongly mounted or measured
_MIN_MEASURED = const(5)  # sweeps, before the bar's length is judged
_MIN_LENGTH_Q16 = (NOMINAL_Q8 * 83 // 100) ** 2
_MAX_LENGTH_Q16 = (NOMINAL_Q8 * 117 // 100) ** 2
_JOIN_MS = const(1500)

# A sweep's log-odds, in 1/16 nat.
_ODDS_PER_SCORE_Q8 = const(82)
_PRIOR_Q4 = const(36)
_NARROW_Q4 = const(48)  # over the width in slices: a narrow sweep's score is of few cells, and noisy
_PEAK_Q4 = const(6)  # for or against, by whether the follower took the sound for a vehicle's
_CLEAR_Q4 = const(3 << 4)

_SLOW_KMH = const(32)
_DISTANT_RUN = const(5)
_HEAVY_BASE_CM = const(480)
_LENGTH_COST_Q4 = const(3 << 4)


def _copy(source: Sighting, target: Sighting) -> None:
    target.time_ms, target.odds_q4 = source.time_ms, source.odds_q4
    target.width_ms, target.level_q4 = source.width_ms, source.level_q4
    for index in range(len(target.class_costs_q4)):
        target.class_costs_q4[index] = source.class_costs_q4[index]


class PairNode(Node):
    """`config` also has `pair_mm` and `y_cm`. `hear` takes a pair's whole row."""

    def __init__(self, model: "Model", config: "dict[str, Any]", entropy: bytes) -> None:
        super().__init__(model, config, entropy, PAIR_COLUMNS)
        classes = len(model.meta["classes"])
        self.sweeps = SweepFinder(config["pair_mm"], model.meta["signal"]["rate_hz"])
        self._lanes = Lanes(config["y_cm"])
        self._sighting = Sighting(classes)
        self._no_peak = Sighting(classes)
        self._heavy = model.meta["classes"].index("heavy") if "heavy" in model.meta["classes"] else -1
        self._over_tyres_q4 = 14 << 4  # a sighting's level, over the mean of the tyre bands
        self._unswept = self._distant = 0
        self._looks_distant = False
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
        self.uplink.status[status.FLAGS] |= self._pair_flags or self._spacing_flag()

    def _spacing_flag(self) -> int:
        sweeps = self.sweeps
        length_q16 = sweeps.along_q8 * sweeps.along_q8 + sweeps.across_q8 * sweeps.across_q8
        is_wrong = sweeps.measured >= _MIN_MEASURED and not _MIN_LENGTH_Q16 <= length_q16 <= _MAX_LENGTH_Q16
        return wire.FLAG_WRONG_SPACING if is_wrong or self._unswept == _MAX_UNSWEPT else 0

    def _check_channels(self, row: array) -> None:
        at = self._bands
        is_odd = abs(row[at + 2 * GROUPS] - UNIT) > MAX_IMBALANCE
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
        """The follower's. A copy is kept for its sweep."""
        peaks = self._peaks
        peak = peaks[0]
        for at in range(1, _PEAKS):
            peaks[at - 1] = peaks[at]
        peaks[-1] = peak
        _copy(sighting, peak)
        if sighting.odds_q4 >= _CLEAR_Q4 and not (self.follower and self.follower.flags):
            self._unswept = min(self._unswept + 1, _MAX_UNSWEPT)
        _copy(sighting, self._sighting)
        self._post(0, records.NO_SWEEP if self._pair_flags & wire.FLAG_DEAD_CHANNEL else 0)

    def _post(self, direction: int, lane: int) -> None:
        self._sighting.level_q4 = records.pack_sweep(self._sighting.level_q4, direction, lane)
        super()._post_sighting(self._sighting)

    def _judge(self) -> None:
        """Join a sweep with what the levels say, and send it if it is a vehicle."""
        sweeps, lanes, sighting = self.sweeps, self._lanes, self._sighting
        sweep, direction = sweeps.sweep, sweeps.direction
        odds_q4 = (sweeps.fit_point() * _ODDS_PER_SCORE_Q8 >> 8) - _PRIOR_Q4 - _NARROW_Q4 * 256 // sweep[WIDTH_Q8]
        peak, level_q4 = self._peak_near(self._time_ms()), self._mean_level_q4((sweep[0] + 128) >> 8)
        odds_q4 += _PEAK_Q4 if peak and peak.odds_q4 > 0 else -_PEAK_Q4
        odds_q4 -= lanes.oddness_q4(direction, sweep[WIDTH_Q8], level_q4)
        if odds_q4 < 0 or not level_q4:
            return
        sweeps.fit_axles(range_cm(lanes.y_cm, lanes.lane(direction)))
        if self._is_distant():
            odds_q4 = -_CLEAR_Q4
        elif odds_q4 >= _CLEAR_Q4 and not self._looks_distant:
            sweeps.measure_bar()
            lanes.learn(direction, sweep[WIDTH_Q8], level_q4)
            self._unswept = 0
            if peak:
                self._over_tyres_q4 += (peak.level_q4 - level_q4 - self._over_tyres_q4) >> 3
        sweeps.erase()
        _copy(peak or self._no_peak, sighting)
        sighting.time_ms = self._time_ms()
        sighting.odds_q4 = min(odds_q4, 127)
        sighting.width_ms = (sweep[WIDTH_Q8] * self.slice_ms + 128) >> 8
        if not peak:
            sighting.level_q4 = max(level_q4 + self._over_tyres_q4, 0)
        self._weigh_length(sighting.class_costs_q4)
        self._post(direction, lanes.lane(direction))

    def _is_distant(self) -> bool:
        """A vehicle on another road seems slow, and shows no axles. One that crawls here may too, so it takes a run."""
        sweeps = self.sweeps
        width_ms = (sweeps.sweep[WIDTH_Q8] * self.slice_ms) >> 8
        self._looks_distant = not sweeps.base_cm and width_ms * _SLOW_KMH > 36 * range_cm(self._lanes.y_cm, FAR)
        self._distant = min(self._distant + 1, 2 * _DISTANT_RUN) if self._looks_distant else max(self._distant - 1, 0)
        return self._looks_distant and self._distant > _DISTANT_RUN

    def _weigh_length(self, costs_q4: bytearray) -> None:
        """A long wheelbase speaks for the class "heavy", and a car's against it."""
        base_cm = self.sweeps.base_cm
        if self._heavy < 0 or not base_cm:
            return
        for index in range(len(costs_q4)):
            if (index == self._heavy) != (base_cm >= _HEAVY_BASE_CM):
                costs_q4[index] = min(costs_q4[index] + _LENGTH_COST_Q4, 255)

    def _time_ms(self) -> int:
        return ticks_add(self._newest_ms, -(((self.sweeps.sweep[0] + 128) * self.slice_ms) >> 8))

    def _peak_near(self, time_ms: int) -> "Sighting | None":
        """The follower's sighting of the same sound."""
        nearest, nearest_ms = None, _JOIN_MS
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
