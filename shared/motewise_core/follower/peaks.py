"""Detects activity on the road with a three-state HMM, and measures each peak of sound that may be a pass."""

from array import array

from motewise_core.decoder import Decoder
from motewise_core.follower import kernels
from motewise_core.follower.kernels import SLOTS, push_levels
from motewise_core.follower.stored import ACTIVITY_NETWORK, ARCS_TABLE, LOG_ADD_TABLE, PREFIX, TAPS_TABLE, WEIGHTS_TABLE
from motewise_core.model import Model, ModelError
from motewise_core.network import Network
from motewise_core.viper import const

CLEAR = const(0)
NEARING = const(1)
LEAVING = const(2)
STATES = const(3)
MAX_BRIDGE = const(24)  # slices; after a longer gap the history starts again
_MIN_FALL = const(4)  # slices of falling sound that any peak needs
_MAX_AGE = const(40)  # slices; a peak is reported by this age, or never
_FIRST_WAIT = const(2)  # slices from the start of activity to the first search for a peak
_SEARCH_EVERY = const(4)
_WEIGHT_SLICES = const(12)  # the bands are weighted by their mean over this many
_SLICE_Q4 = const(16)
_RISEN_Q4 = const(3 << 4)  # a floor over its baseline
_RISING_Q4 = const(2 << 4)  # summed over six bands
_LOUD_Q4 = const(8 << 4)
_BASELINE_SLICES = const(256)
_MEAN_PEAKS = const(8)
_MAX_SINCE_Q4 = const(12 << 4)  # widths
_LOUDEST_DECAY_SLICES = const(8)  # for each 1/16 dB: 4 dB a minute


def load_network(model: Model, name: str, *inputs: int) -> Network:
    """Kernels check no bounds, so a network with another number of inputs is refused."""
    found = Network(model, PREFIX + name)
    if len(found.inputs) not in inputs:
        raise ModelError("the model's follower is from another release")
    return found


class PeakFinder:
    """When `hear` returns True, a peak is `age_q4` slices old and `width_q4` wide, and has these `features`."""

    def __init__(self, model: Model) -> None:
        self.trends = array("i", bytes(4 * kernels.TREND_WORDS))
        self.floor_q4 = 0
        self.features = array("h", bytes(2 * kernels.PEAK_INPUTS))
        self.age_q4 = 0
        self.width_q4 = 0
        self.top_q4 = 0
        self.awake = 0  # slices since power-on, up to _BASELINE_SLICES
        self._baseline_q12 = 0
        self._loudest_q4 = 0
        self._peaks = 0  # so far, up to _MEAN_PEAKS
        self._since_q4 = 0  # the last peak's age
        self._history = array("h", range(SLOTS * kernels.COLUMNS))  # a range needs no second block of heap
        self._means = array("h", bytes(2 * kernels.MEAN_WORDS))
        self._weights = array("i", bytes(4 * kernels.BANDS))
        self._envelope = array("h", bytes(2 * SLOTS))
        self._smooth = array("h", bytes(2 * SLOTS))
        self._peak = array("i", bytes(4 * kernels.PEAK_WORDS))
        self._taps = model.tables[PREFIX + TAPS_TABLE]
        self._weighting = model.tables[PREFIX + WEIGHTS_TABLE]
        self._log_add_q4 = model.tables[PREFIX + LOG_ADD_TABLE]
        self._activity = load_network(model, ACTIVITY_NETWORK, kernels.ACTIVITY_INPUTS)
        self._decoder = Decoder(model.tables[PREFIX + ARCS_TABLE], STATES)
        self._slot = 0
        self._state = CLEAR
        self._wait = 0  # slices until the next search for a peak, or 0 if none is due
        self._falling = False  # the wait is for a peak to fall
        self._max_age = 0  # peaks beyond this age have been reported, or came while the road was clear

    def hear(self, levels_q4: array, steps: int) -> bool:
        """Take the slice that comes `steps` after the last one heard. The first needs over MAX_BRIDGE."""
        if steps > MAX_BRIDGE:
            kernels.reset_history(self._history, self.trends, levels_q4)
            self._decoder.restart()
            self._wait = self._max_age = 0
            self._falling = False
            steps = 1
        activity = self._activity
        decoder = self._decoder
        self.floor_q4 = push_levels(self._history, self.trends, levels_q4, activity.inputs, self._slot, steps)
        self._slot = (self._slot + steps) & (SLOTS - 1)
        self.awake = awake = min(self.awake + steps, _BASELINE_SLICES)
        self._baseline_q12 += ((self.floor_q4 << 8) - self._baseline_q12) * steps // awake
        self._since_q4 = min(self._since_q4 + (steps << 4), 1 << 20)
        activity.run_costs(decoder.costs_q8)
        # Whatever the network says, a road is not clear while the sound stands well over the floor.
        excess_q4 = activity.inputs[kernels.ACT_OVER_USUAL] + self.trends[kernels.USUAL_Q4] - self.floor_q4
        decoder.costs_q8[CLEAR] += max(excess_q4 - _LOUD_Q4, 0) << 4  # 1 nat for each decibel
        self._state = decoder.step()
        if not self._wait:
            self._max_age = min(self._max_age, _MIN_FALL) + steps
            if self._state != CLEAR:
                self._wait = _FIRST_WAIT
            return False
        self._max_age = min(self._max_age + steps, _MAX_AGE)
        self._wait -= steps
        if self._wait > 0 and (self._falling or self._state != CLEAR):
            return False
        return self._search()

    def clear_odds_q8(self) -> int:
        """Log-odds of a clear road against a vehicle close by, in 1/256 nat. 0 while a search is due.

        Also 0 while the floor climbs, since it keeps up with a slow vehicle's approach and so hides it.
        """
        inputs = self._activity.inputs
        is_rising = inputs[kernels.ACT_RISE] + inputs[kernels.ACT_NEXT_RISE] > _RISING_Q4
        if self._wait or (is_rising and self.floor_q4 - (self._baseline_q12 >> 8) > _RISEN_Q4):
            return 0
        costs_q8 = self._decoder.costs_q8
        return min(costs_q8[NEARING], costs_q8[LEAVING]) - costs_q8[CLEAR]

    def class_inputs(self, inputs: array) -> int:
        """Fill a class network's `inputs` for the peak just found, and return its level over all bands."""
        self._average(kernels.TOP, -self.width_q4 - _SLICE_Q4, self.width_q4 + _SLICE_Q4)
        return kernels.class_features(self._means, self.trends, inputs, self._log_add_q4)

    def _search(self) -> bool:
        """Report the oldest new peak, if enough of its fall has been heard, and schedule the next search."""
        peak = self._peak
        kernels.mean_rows(self._history, self._means, kernels.TOP, self._slot, _WEIGHT_SLICES)
        weight = kernels.band_weights(self._means, self.trends, self._weights, self._weighting, peak)
        kernels.fill_envelope(self._history, self._weights, self._envelope, self._slot, weight)
        kernels.smooth_envelope(self._envelope, self._smooth, self.trends[kernels.USUAL_WIDTH_Q4])
        top = kernels.find_peak(self._smooth, self._envelope, peak, self._max_age)
        self._wait = 0 if self._state == CLEAR else _SEARCH_EVERY
        self._falling = False
        if not top:
            return False
        self.age_q4 = peak[kernels.AGE_Q4]
        self.width_q4 = width_q4 = peak[kernels.WIDTH_Q4]
        # The features need the fall for 1.25 widths and two slices.
        wait = max(_MIN_FALL - top, (width_q4 + (width_q4 >> 2) + 2 * _SLICE_Q4 - self.age_q4) >> 4)
        if peak[kernels.OPEN] and self._state != CLEAR:
            wait = max(wait, 1 + (top >> 2))
        if wait > 0 and top < _MAX_AGE - 2 * _SEARCH_EVERY:
            self._wait = min(wait, 2 * _SEARCH_EVERY)
            self._falling = True
            return False
        self._max_age = top - 2
        if top > 2 * _MIN_FALL:  # another may have come since
            self._wait = 1
        kernels.sample_taps(self._envelope, self.features, self._taps, self.age_q4, width_q4)
        self._average(kernels.TOP, -(width_q4 >> 1), width_q4 >> 1)
        self._average(kernels.BEFORE, width_q4, 2 * width_q4)
        self._average(kernels.AFTER, -2 * width_q4, -width_q4)
        self._average(kernels.EARLY, 2 * width_q4 + _SLICE_Q4, 4 * width_q4 + _SLICE_Q4)
        at = kernels.PK_COARSE
        for age in kernels.COARSE_AGES:
            self.features[at] = self._smooth[age] - self._smooth[top]
            at += 1
        self._compare(kernels.peak_features(self._means, self.trends, self.features, peak))
        return True

    def _compare(self, top_q4: int) -> None:
        """Fill in the features that compare a new peak, of this traffic level, with earlier ones."""
        features = self.features
        apart_q4 = self._since_q4 - self.age_q4 if self._peaks else 1 << 20
        self._loudest_q4 = max(self._loudest_q4 - apart_q4 // (_LOUDEST_DECAY_SLICES << 4), top_q4)
        features[kernels.PK_AWAKE] = self.awake
        features[kernels.PK_SINCE_LAST] = min((apart_q4 << 4) // self.width_q4, _MAX_SINCE_Q4)
        features[kernels.PK_OVER_LAST] = top_q4 - self.top_q4 if self._peaks else 0
        features[kernels.PK_OVER_LOUDEST] = top_q4 - self._loudest_q4
        features[kernels.PK_OVER_BASELINE] = top_q4 - (self._baseline_q12 >> 8)
        self._peaks = min(self._peaks + 1, _MEAN_PEAKS)
        at = kernels.PK_MEANS
        for index in kernels.AVERAGED:
            features[at] += (features[index] - features[at]) // self._peaks
            at += 1
        self.top_q4 = top_q4
        self._since_q4 = self.age_q4

    def _average(self, window: int, near_q4: int, far_q4: int) -> None:
        """Average the history between two ages, counted from the peak's, into one window's row of the means."""
        near = min(max((self.age_q4 + near_q4 + 8) >> 4, 0), SLOTS - 1)
        far = min(max((self.age_q4 + far_q4 + 8) >> 4, near), SLOTS - 1)
        kernels.mean_rows(self._history, self._means, window, self._slot - near, far - near + 1)
