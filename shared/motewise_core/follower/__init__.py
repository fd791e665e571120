"""A node's half of pass counting: band levels go in; one sighting per passing vehicle and a nap budget come out."""

from array import array

from motewise_core.features.timing import slice_ms
from motewise_core.follower.detector import CAUSE_ODDS, MAX_BRIDGE, MIN_NAP, ODDS_Q4, WIDTH_MS, Detector
from motewise_core.follower.kernels import AWAKE, BANDS
from motewise_core.follower.stored import CLASS_NETWORK, PREFIX
from motewise_core.model import Model, ModelError
from motewise_core.network import Network
from motewise_core.radio.wire import FLAG_DISTANT, FLAG_SUSTAINED, FLAG_WEATHER
from motewise_core.sighting import Sighting
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.follower.stored import FollowerSettings

_MAX_USUAL = const(8)  # the usual level and width are running means of up to this many vehicles
_USUAL_DECAY_MS = const(600_000)  # each such time with no vehicle halves that number
_SURE_Q4 = const(40)  # log-odds from which a sighting updates the usual vehicle
_LIKELY_Q4 = const(1 << 4)  # log-odds from which a sighting clears `sustained`
_OUTLIER_Q4 = const(6 << 4)  # over the usual level
_MIN_USUAL = const(4)  # vehicles before an outlier can be recognised
_MASKED_Q4 = const(3 << 4)  # a floor this close to the usual vehicle hides passes
_QUEUE_Q4 = const(10 << 4)  # idling engines: a floor within this of the usual vehicle, and this much over its baseline
_SUSTAINED_MS = const(15_000)
# Sustained sound is rain if its floor in two bands near 4 kHz is within 5 dB of that at 200 Hz and 1 kHz.
_HISS_BAND = const(20)
_ENGINE_BAND = const(4)
_TYRE_BAND = const(13)
_RAIN_Q8 = const(-2 * (5 << 8))
_ODDS_PER_SLICE_Q8 = const(100)  # each such surplus in the log-odds of a clear road lengthens a nap by a slice
_DOUBLING_Q4 = const(6 << 4)  # a level falls by this as the distance doubles
_MAX_MARGIN_Q4 = const(24 << 4)
_RECENT_SHIFT = const(10)  # the sum of recent peaks' widths decays in 2^10 slices, or 131 s
_CROWDED_MS = const(8000)  # from this sum, which is 6% of that time, quiet vehicles hide among the others
WARM_UP_SLICES = const(64)  # with no naps, while the floor settles

# Each cause has a score, which sums the detector's log-odds of it over the slices.
_GUSTS_BIAS_Q8 = const(128)  # their network is the better one even where they are doubtful
_FLAG_SCORE_Q8 = const(100 << 8)  # a flag is set from this score until it is back at 0
_MAX_SCORE_Q8 = const(300 << 8)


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
        self._nap_odds_q8 = settings["calm_q8"]
        self._max_nap = settings["longest_nap"]
        self._detector = Detector(model, self._slice_ms)
        self._usual_q4 = settings["usual_q4"]
        self._usual_width_q4 = settings["usual_width_q4"]
        self._usual_count = 0
        self._unseen_ms = 0
        self._class_net = Network(model, PREFIX + CLASS_NETWORK) if classes > 1 else None
        self.spectrum = self._class_net.inputs if self._class_net else array("h", bytes(2 * BANDS))  # the sighting's
        if len(self.spectrum) != BANDS:
            raise ModelError("the model's follower is from another release")
        self._class_costs_q8 = array("i", bytes(4 * classes))
        self._steps = MAX_BRIDGE + 1
        self._masked_ms = 0
        self._widths_ms = 0
        self._scores_q8 = array("i", bytes(8))
        self._causes = 0
        self._baseline_q16 = 0  # the floor over about the last four minutes, leaving out sustained sound

    def hear(self, levels_q4: array, now_ms: int) -> bool:
        """Take the slice that ended at `now_ms`. True if `sighting` is new."""
        steps = self._steps
        self._steps = 1
        detector = self._detector
        if detector.hear(levels_q4, steps, now_ms):
            self._baseline_q16 = 0
        self.floor_q4 = detector.floor_q4
        self._widths_ms -= (steps * self._widths_ms) >> _RECENT_SHIFT
        self._unseen_ms += steps * self._slice_ms
        if self._unseen_ms > _USUAL_DECAY_MS:
            self._unseen_ms = 0
            self._usual_count >>= 1
        margin_q4 = self._usual_q4 - self.floor_q4
        risen_q4 = self.floor_q4 - (self._baseline_q16 >> 12)
        if not self._baseline_q16:
            self._baseline_q16 = self.floor_q4 << 12
        elif margin_q4 < _MASKED_Q4 or margin_q4 < _QUEUE_Q4 < risen_q4:
            self._masked_ms = min(self._masked_ms + steps * self._slice_ms, _SUSTAINED_MS)
        else:
            self._masked_ms = 0
            self._baseline_q16 += 2 * steps * risen_q4  # Q4 to Q16 is 2^12, so the time constant is 2^11 slices
        self._score_causes(steps)
        if (self._causes & FLAG_WEATHER > 0) != detector.for_gusts:
            detector.change()
        found = self._sight()
        self.flags = self._causes
        self.sustained = self._masked_ms == _SUSTAINED_MS
        if self.sustained:
            trends = detector.trends
            hiss_q8 = trends[_HISS_BAND] + trends[_HISS_BAND + 1] - trends[_ENGINE_BAND] - trends[_TYRE_BAND]
            self.flags |= FLAG_SUSTAINED | FLAG_WEATHER if hiss_q8 > _RAIN_Q8 else FLAG_SUSTAINED
        return found

    def gap(self, deaf_ms: int) -> None:
        """Say that `deaf_ms` of sound went unheard before the next slice."""
        missed = (max(deaf_ms, 0) + (self._slice_ms >> 1)) // self._slice_ms
        self._steps = min(self._steps + missed, MAX_BRIDGE + 1)

    def finish(self) -> bool:
        """Say that the sound has ended. Call it until it is False: each True is a `sighting` of its last seconds."""
        if self._steps <= MAX_BRIDGE:
            self._steps = MAX_BRIDGE + 1
            self._detector.drain()
        return self._sight()

    def nap_ms(self) -> int:
        """How long the node may now be deaf, settling included, and still hear the next vehicle come."""
        surplus_q8 = self._detector.clear_odds_q8() - self._nap_odds_q8
        if surplus_q8 < 0 or self._detector.trends[AWAKE] < WARM_UP_SLICES:
            return 0
        if self._widths_ms > _CROWDED_MS or self._causes & FLAG_WEATHER:  # a vehicle may come with no warning
            return 0
        # The usual vehicle is over the floor for `lead` slices before it arrives: its width, doubled for each 6 dB
        # of margin and interpolated linearly in between.
        margin_q4 = min(max(self._usual_q4 - self.floor_q4, 0), _MAX_MARGIN_Q4)
        doubled_q4 = self._usual_width_q4 << (margin_q4 // _DOUBLING_Q4)
        lead = doubled_q4 * (_DOUBLING_Q4 + margin_q4 % _DOUBLING_Q4) // (_DOUBLING_Q4 << 4)
        # At low odds of a clear road, short naps detect more vehicles for the same energy than full naps or none.
        nap = min(lead >> 1, MIN_NAP + surplus_q8 // _ODDS_PER_SLICE_Q8, self._max_nap)
        return nap * self._slice_ms if nap >= MIN_NAP else 0

    def _score_causes(self, steps: int) -> None:
        outputs_q8 = self._detector.outputs_q8
        for cause in range(2):
            flag = FLAG_DISTANT if cause else FLAG_WEATHER
            score_q8 = self._scores_q8[cause] + steps * (outputs_q8[CAUSE_ODDS + cause] + _GUSTS_BIAS_Q8 * (1 - cause))
            if score_q8 <= 0:
                score_q8 = 0
                self._causes &= ~flag
            elif score_q8 >= _FLAG_SCORE_Q8:
                score_q8 = min(score_q8, _MAX_SCORE_Q8)
                self._causes |= flag
            self._scores_q8[cause] = score_q8

    def _sight(self) -> bool:
        """Fill `sighting` with the detector's next pass, if it has one."""
        detector, sighting = self._detector, self.sighting
        at = detector.take()
        if at < 0:
            return False
        sighting.time_ms = detector.found[at]
        sighting.odds_q4 = odds_q4 = detector.found[at + ODDS_Q4]
        sighting.width_ms = detector.found[at + WIDTH_MS]
        sighting.level_q4 = detector.measure(at, self.spectrum)
        if self._class_net:
            self._class_net.run_costs(self._class_costs_q8)
            for index in range(len(sighting.class_costs_q4)):
                sighting.class_costs_q4[index] = min(self._class_costs_q8[index] >> 4, 255)
        # While masked, a detection 6 dB over the usual level must not clear the flag: usual vehicles are still hidden.
        louder_q4 = detector.top_q4 - self._usual_q4
        if self._masked_ms and self._usual_count >= _MIN_USUAL and louder_q4 > _OUTLIER_Q4:
            return True
        if odds_q4 >= _LIKELY_Q4:
            self._widths_ms += sighting.width_ms
            self._masked_ms = 0
        if odds_q4 >= _SURE_Q4:
            self._unseen_ms = 0
            self._usual_count = count = min(self._usual_count + 1, _MAX_USUAL)
            wider_q4 = (sighting.width_ms << 4) // self._slice_ms - self._usual_width_q4
            self._usual_q4 += (louder_q4 + (count >> 1)) // (count + 1)
            self._usual_width_q4 += (wider_q4 + (count >> 1)) // (count + 1)
        return True
