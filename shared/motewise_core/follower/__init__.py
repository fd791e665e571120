"""A node's half of pass counting: band levels go in; one sighting per passing vehicle and a nap budget come out."""

from array import array

from motewise_core.features.timing import slice_ms
from motewise_core.follower.kernels import (
    BANDS,
    LOCAL_INPUTS,
    MAX_WIDTH_Q4,
    PEAK_INPUTS,
    PK_NEXT_TYRES,
    PK_RUMBLE,
    PK_TYRES,
    USUAL_COUNT,
    USUAL_Q4,
    USUAL_WIDTH_Q4,
)
from motewise_core.follower.peaks import MAX_BRIDGE, PeakFinder, load_network
from motewise_core.follower.stored import CLASS_NETWORK, PEAK_CLASSIFIER, TIME_REGRESSOR
from motewise_core.radio.wire import FLAG_DISTANT, FLAG_SUSTAINED, FLAG_WEATHER
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.follower.stored import FollowerSettings
    from motewise_core.model import Model

MAX_USUAL = const(8)  # the usual level and width are running means of up to this many vehicles
_USUAL_DECAY_MS = const(600_000)  # each such time with no vehicle halves that number
_SURE_Q4 = const(40)  # log-odds from which a sighting updates the usual vehicle
_LIKELY_Q4 = const(1 << 4)  # log-odds from which a sighting clears `sustained`
_OUTLIER_Q4 = const(6 << 4)  # over the usual level
_MIN_USUAL = const(4)  # vehicles before an outlier can be recognised
_RESEND_Q4 = const(1 << 4)  # a weak sighting is sent again if its odds rise by this
_MASKED_Q4 = const(4 << 4)  # a floor this close to the usual vehicle hides passes
_QUEUE_Q4 = const(10 << 4)  # idling engines: a floor within this of the usual vehicle, and this much over its baseline
_SUSTAINED_MS = const(15_000)
# Sustained sound is rain if its floor in two bands near 4 kHz is within 5 dB of that at 200 Hz and 1 kHz.
_HISS_BAND = const(20)
_ENGINE_BAND = const(4)
_TYRE_BAND = const(13)
_RAIN_Q8 = const(-2 * (5 << 8))
_ODDS_PER_SLICE_Q8 = const(100)  # each such surplus in the log-odds of a clear road lengthens a nap by a slice
_MIN_NAP = const(4)  # slices; the microphone's settling would take up a shorter one
_DOUBLING_Q4 = const(6 << 4)  # a level falls by this as the distance doubles
_MAX_MARGIN_Q4 = const(24 << 4)
WARM_UP_SLICES = const(64)  # with no naps, while the floor settles

# The peak classifier's outputs are the log-odds of a vehicle, of a loud gust, and of a vehicle on another road.
# Each peak with enough odds of one of the last two adds to that cause's score, which falls by 1 a slice.
_CAUSES = (FLAG_WEATHER, FLAG_DISTANT)
_DISTANT = const(1)
_CAUSE_ODDS_Q8 = (-256, -640)  # one peak seldom shows that it is distant
_SWELL_Q4 = const(2 << 4)  # over the floor; a smaller peak is a ripple in steady sound
_PEAK_SCORE = const(200)
_FLAG_SCORE = const(500)  # a flag is set from this score until it is under the next
_CLEAR_SCORE = const(60)
_MAX_SCORE = const(800)
# In wind, a peak's odds fall by 0.37 nat for each decibel by which its tyre noise stands out less than its rumble does.
_TYRE_MARGIN_Q4 = const(6 * (2 << 4))  # from 2 dB more; summed over six bands
_MAX_GUST_Q4 = const(40)

# The time regressor's outputs, in units of the peak's width, and their limits.
_AGE_OUTPUT = const(0)  # how much older the pass is than the peak
_WIDTH_OUTPUT = const(1)
MAX_SHIFT_Q8 = const(384)
MIN_SCALE_Q8 = const(64)
MAX_SCALE_Q8 = const(3 * 256)


class Follower:
    """Call `hear` with each slice, and `gap` first if any sound was missed. Only the constructor allocates."""

    def __init__(self, model: "Model") -> None:
        settings: FollowerSettings = model.meta["follower"]
        classes = len(model.meta["classes"])
        self.sighting = Sighting(classes)
        self.sustained = False  # loud, with no pass to be told apart: a queue or a downpour
        self.flags = 0  # that and its like, as wire.FLAGS_SOUND
        self.floor_q4 = 0  # the noise floor, in the bands where traffic is loudest
        self._slice_ms = slice_ms(model.meta["signal"])
        self._min_odds_q4 = settings["least_odds_q4"]
        self._nap_odds_q8 = settings["calm_q8"]
        self._max_nap = settings["longest_nap"]
        self._peaks = PeakFinder(model)
        self._trends = self._peaks.trends
        self._trends[USUAL_Q4] = settings["usual_q4"]
        self._trends[USUAL_WIDTH_Q4] = settings["usual_width_q4"]
        self._unseen_ms = 0
        self._peak_net = load_network(model, PEAK_CLASSIFIER, PEAK_INPUTS, LOCAL_INPUTS)
        self._time_net = load_network(model, TIME_REGRESSOR, PEAK_INPUTS, LOCAL_INPUTS)
        self._peak_net.inputs = self._time_net.inputs = self._peaks.features
        if len(self._time_net.work) <= len(self._peak_net.work):
            self._time_net.work = self._peak_net.work
        self._class_net = load_network(model, CLASS_NETWORK, BANDS) if classes > 1 else None
        self._spectrum = self._class_net.inputs if self._class_net else array("h", bytes(2 * BANDS))
        self._class_costs_q8 = array("i", bytes(4 * classes))
        self._steps = MAX_BRIDGE + 1
        self._masked_ms = 0
        self._scores = array("h", (0, 0))
        self._causes = 0
        self._baseline_q16 = 0  # the floor over about the last four minutes, leaving out sustained sound

    def hear(self, levels_q4: array, now_ms: int) -> bool:
        """Take the slice that ended at `now_ms`. True if `sighting` is new."""
        steps = self._steps
        self._steps = 1
        found = self._peaks.hear(levels_q4, steps)
        self.floor_q4 = self._peaks.floor_q4
        trends = self._trends
        self._unseen_ms += steps * self._slice_ms
        if self._unseen_ms > _USUAL_DECAY_MS:
            self._unseen_ms = 0
            trends[USUAL_COUNT] >>= 1
        margin_q4 = trends[USUAL_Q4] - self.floor_q4
        risen_q4 = self.floor_q4 - (self._baseline_q16 >> 12)
        if not self._baseline_q16:
            self._baseline_q16 = self.floor_q4 << 12
        elif margin_q4 < _MASKED_Q4 or margin_q4 < _QUEUE_Q4 < risen_q4:
            self._masked_ms = min(self._masked_ms + steps * self._slice_ms, _SUSTAINED_MS)
        else:
            self._masked_ms = 0
            self._baseline_q16 += 2 * steps * risen_q4  # Q4 to Q16 is 2^12, so the time constant is 2^11 slices
        if found:
            self._peak_net.run()
        self._score_causes(steps, found and self._peaks.top_q4 - self.floor_q4 > _SWELL_Q4)
        found = found and self._classify(now_ms)
        self.flags = self._causes
        self.sustained = self._masked_ms == _SUSTAINED_MS
        if self.sustained:
            hiss_q8 = trends[_HISS_BAND] + trends[_HISS_BAND + 1] - trends[_ENGINE_BAND] - trends[_TYRE_BAND]
            self.flags |= FLAG_SUSTAINED | FLAG_WEATHER if hiss_q8 > _RAIN_Q8 else FLAG_SUSTAINED
        return found

    def _score_causes(self, steps: int, is_swell: bool) -> None:
        outputs_q8 = self._peak_net.outputs_q8
        for cause in range(len(outputs_q8) - 1):  # an older model has none
            score = max(self._scores[cause] - steps, 0)
            if is_swell and outputs_q8[cause + 1] > _CAUSE_ODDS_Q8[cause]:
                score = min(score + _PEAK_SCORE, _MAX_SCORE)
            if score >= _FLAG_SCORE:
                self._causes |= _CAUSES[cause]
            elif score < _CLEAR_SCORE:
                self._causes &= ~_CAUSES[cause]
            self._scores[cause] = score

    def gap(self, deaf_ms: int) -> None:
        """Say that `deaf_ms` of sound went unheard before the next slice."""
        missed = (max(deaf_ms, 0) + (self._slice_ms >> 1)) // self._slice_ms
        self._steps = min(self._steps + missed, MAX_BRIDGE + 1)

    def nap_ms(self) -> int:
        """How long the node may now be deaf, settling included, and still hear the next vehicle come."""
        surplus_q8 = self._peaks.clear_odds_q8() - self._nap_odds_q8
        if surplus_q8 < 0 or self._peaks.awake < WARM_UP_SLICES:
            return 0
        # The usual vehicle is over the floor for `lead` slices before it arrives: its width, doubled for each 6 dB
        # of margin and interpolated linearly in between.
        margin_q4 = min(max(self._trends[USUAL_Q4] - self.floor_q4, 0), _MAX_MARGIN_Q4)
        doubled_q4 = self._trends[USUAL_WIDTH_Q4] << (margin_q4 // _DOUBLING_Q4)
        lead = doubled_q4 * (_DOUBLING_Q4 + margin_q4 % _DOUBLING_Q4) // (_DOUBLING_Q4 << 4)
        # At low odds of a clear road, short naps detect more vehicles for the same energy than full naps or none.
        nap = min(lead >> 1, _MIN_NAP + surplus_q8 // _ODDS_PER_SLICE_Q8, self._max_nap)
        return nap * self._slice_ms if nap >= _MIN_NAP else 0

    def _classify(self, now_ms: int) -> bool:
        odds_q4 = self._peak_net.outputs_q8[0] >> 4
        if self._causes & FLAG_WEATHER:
            features = self._peaks.features
            lack_q4 = 2 * features[PK_RUMBLE] + _TYRE_MARGIN_Q4 - features[PK_TYRES] - features[PK_NEXT_TYRES]
            odds_q4 -= min(max(lack_q4 >> 4, 0), _MAX_GUST_Q4)
        if odds_q4 < self._min_odds_q4:
            return False
        peaks = self._peaks
        sighting = self.sighting
        odds_q4 = min(max(odds_q4, -128), 127)

        # The time regressor corrects the peak's age and width. Ages count from the middle of the newest slice.
        self._time_net.run()
        outputs_q8 = self._time_net.outputs_q8
        width_ms = (peaks.width_q4 * self._slice_ms) >> 4
        age_ms = ((peaks.age_q4 + 8) * self._slice_ms) >> 4
        age_ms += (width_ms * min(max(outputs_q8[_AGE_OUTPUT], -MAX_SHIFT_Q8), MAX_SHIFT_Q8)) >> 8
        time_ms = ticks_add(now_ms, -max(age_ms, 0))
        # One pass may have several peaks, which the regressor moves to about the same time.
        repeat = abs(ticks_diff(time_ms, sighting.time_ms)) < sighting.width_ms
        if repeat and (odds_q4 < sighting.odds_q4 + _RESEND_Q4 or sighting.odds_q4 > 0):
            return False
        sighting.time_ms = time_ms
        sighting.odds_q4 = odds_q4
        sighting.width_ms = (width_ms * min(max(outputs_q8[_WIDTH_OUTPUT], MIN_SCALE_Q8), MAX_SCALE_Q8)) >> 8

        sighting.level_q4 = peaks.class_inputs(self._spectrum)
        if self._class_net:
            self._class_net.run_costs(self._class_costs_q8)
            for index in range(len(sighting.class_costs_q4)):
                sighting.class_costs_q4[index] = min(self._class_costs_q8[index] >> 4, 255)
        # While masked, a detection 6 dB over the usual level must not clear the flag: usual vehicles are still hidden.
        trends = self._trends
        if self._masked_ms and trends[USUAL_COUNT] >= _MIN_USUAL and peaks.top_q4 - trends[USUAL_Q4] > _OUTLIER_Q4:
            return True
        if odds_q4 >= _LIKELY_Q4:
            self._masked_ms = 0
        if odds_q4 >= _SURE_Q4:
            self._update_usual()
        return True

    def _update_usual(self) -> None:
        """Move the usual vehicle towards the one just sighted."""
        trends = self._trends
        louder_q4 = self._peaks.top_q4 - trends[USUAL_Q4]
        self._unseen_ms = 0
        self._scores[_DISTANT] >>= 2  # a queue on this road sounds much like a distant one
        trends[USUAL_COUNT] = count = min(trends[USUAL_COUNT] + 1, MAX_USUAL)
        wider_q4 = min((self.sighting.width_ms << 4) // self._slice_ms, MAX_WIDTH_Q4) - trends[USUAL_WIDTH_Q4]
        trends[USUAL_Q4] += (louder_q4 + (count >> 1)) // (count + 1)
        trends[USUAL_WIDTH_Q4] += (wider_q4 + (count >> 1)) // (count + 1)
