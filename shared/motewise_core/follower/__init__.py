"""A node's half of pass counting: band levels go in; one sighting per passing vehicle and a nap budget come out."""

from array import array

from motewise_core.features.timing import slice_ms
from motewise_core.follower.kernels import BANDS, JUDGE_INPUTS, USUAL_COUNT, USUAL_Q4, USUAL_WIDTH_Q4, WIDEST_Q4
from motewise_core.follower.peaks import MAX_BRIDGE, PeakFinder, network
from motewise_core.sighting import Sighting
from motewise_core.ticks import ticks_add, ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.model import Model

MAX_USUAL = const(8)  # vehicles that the usual level and width rest on
_DOUBT_MS = const(600_000)  # each such time with no vehicle halves that number
_SURE_Q4 = const(3 << 4)  # odds from which a sighting teaches the node what this road's vehicles are like
_LIKELY_Q4 = const(1 << 4)
_LORRY_Q4 = const(6 << 4)
_BETTER_Q4 = const(1 << 4)  # a weak sighting is sent again if its odds rise by this
_MASKED_Q4 = const(4 << 4)  # a floor this close to the usual vehicle hides passes
_QUEUE_Q4 = const(10 << 4)  # idling engines: a floor within this of the usual vehicle, and this much over its own past
_SUSTAINED_MS = const(15_000)
_CALM_PER_SLICE_Q8 = const(100)
_MIN_NAP = const(4)  # slices; any less is all settling


class Follower:
    """Call `hear` with each slice, and `gap` first if any sound was missed. Only the constructor allocates."""

    def __init__(self, model: "Model") -> None:
        settings = model.meta["follower"]
        classes = len(model.meta["classes"])
        self.sighting = Sighting(classes)
        self.sustained = False  # loud, with no pass to be told apart: a queue or a downpour
        self.floor_q4 = 0  # the noise floor, in the bands where traffic is loudest
        self._slice_ms = slice_ms(model.meta["signal"])
        self._least_odds_q4 = settings["least_odds_q4"]
        self._calm_q8 = settings["calm_q8"]
        self._longest_nap = settings["longest_nap"]
        self._peaks = PeakFinder(model)
        self._trends = self._peaks.trends
        self._trends[USUAL_Q4] = settings["usual_q4"]
        self._trends[USUAL_WIDTH_Q4] = settings["usual_width_q4"]
        self._unseen_ms = 0
        self._judge = network(model, "judge.", JUDGE_INPUTS)
        self._timer = network(model, "timer.", JUDGE_INPUTS)
        self._judge.inputs = self._timer.inputs = self._peaks.shape
        self._classifier = network(model, "class.", BANDS) if classes > 1 else None
        self._spectrum = self._classifier.inputs if self._classifier else array("h", bytes(2 * BANDS))
        self._class_costs_q8 = array("i", bytes(4 * classes))
        self._steps = MAX_BRIDGE + 1
        self._masked_ms = 0
        self._settled_q16 = 0  # the floor over about the last four minutes, leaving out sustained sound

    def hear(self, levels_q4: array, now_ms: int) -> bool:
        """Take the slice that ended at `now_ms`. True if `sighting` is new."""
        steps = self._steps
        self._steps = 1
        found = self._peaks.hear(levels_q4, steps)
        self.floor_q4 = self._peaks.floor_q4
        trends = self._trends
        self._unseen_ms += steps * self._slice_ms
        if self._unseen_ms > _DOUBT_MS:
            self._unseen_ms = 0
            trends[USUAL_COUNT] >>= 1
        margin_q4 = trends[USUAL_Q4] - self.floor_q4
        risen_q4 = self.floor_q4 - (self._settled_q16 >> 12)
        if not self._settled_q16:
            self._settled_q16 = self.floor_q4 << 12
        elif margin_q4 < _MASKED_Q4 or margin_q4 < _QUEUE_Q4 < risen_q4:
            self._masked_ms = min(self._masked_ms + steps * self._slice_ms, _SUSTAINED_MS)
        else:
            self._masked_ms = 0
            self._settled_q16 += 2 * steps * risen_q4
        self.sustained = self._masked_ms == _SUSTAINED_MS
        return found and self._sight(now_ms)

    def gap(self, deaf_ms: int) -> None:
        """Say that `deaf_ms` of sound went unheard before the next slice."""
        missed = (max(deaf_ms, 0) + (self._slice_ms >> 1)) // self._slice_ms
        self._steps = min(self._steps + missed, MAX_BRIDGE + 1)

    def nap_ms(self) -> int:
        """How long the node may now be deaf, settling included, and still hear the next vehicle come."""
        spare_q8 = self._peaks.calm_q8() - self._calm_q8
        if spare_q8 < 0:
            return 0
        # Sound falls 6 dB as distance doubles, so each 6 dB between vehicle and floor doubles the warning.
        margin_q4 = min(max(self._trends[USUAL_Q4] - self.floor_q4, 0), 24 << 4)
        warning = (self._trends[USUAL_WIDTH_Q4] << (margin_q4 // 96)) * (96 + margin_q4 % 96) // (96 << 4)
        # Short naps when in doubt catch more vehicles for the charge than full naps or none.
        nap = min(warning >> 1, _MIN_NAP + spare_q8 // _CALM_PER_SLICE_Q8, self._longest_nap)
        return nap * self._slice_ms if nap >= _MIN_NAP else 0

    def _sight(self, now_ms: int) -> bool:
        self._judge.run()
        odds_q4 = self._judge.outputs_q8[0] >> 4
        if odds_q4 < self._least_odds_q4:
            return False
        peaks = self._peaks
        sighting = self.sighting
        odds_q4 = min(max(odds_q4, -128), 127)

        # The timer corrects the peak's age and width, both in rough widths.
        self._timer.run()
        outputs_q8 = self._timer.outputs_q8
        rough_ms = (peaks.width_q4 * self._slice_ms) >> 4
        age_ms = ((peaks.age_q4 + 8) * self._slice_ms) >> 4
        age_ms += (rough_ms * min(max(outputs_q8[0], -256), 256)) >> 8
        time_ms = ticks_add(now_ms, -max(age_ms, 0))
        # A ragged pass has several peaks, which the timer moves to about the same time.
        again = abs(ticks_diff(time_ms, sighting.time_ms)) < sighting.width_ms
        if again and (odds_q4 < sighting.odds_q4 + _BETTER_Q4 or sighting.odds_q4 > 0):
            return False
        sighting.time_ms = time_ms
        sighting.odds_q4 = odds_q4
        sighting.width_ms = (rough_ms * min(max(outputs_q8[1], 64), 768)) >> 8

        sighting.level_q4 = peaks.spectrum(self._spectrum)
        if self._classifier:
            self._classifier.run_costs(self._class_costs_q8)
            for index in range(len(sighting.class_costs_q4)):
                sighting.class_costs_q4[index] = min(self._class_costs_q8[index] >> 4, 255)
        # A lorry heard through a downpour says nothing of the cars.
        if self._masked_ms and self._trends[USUAL_COUNT] > 3 and peaks.top_q4 - self._trends[USUAL_Q4] > _LORRY_Q4:
            return True
        if odds_q4 >= _LIKELY_Q4:
            self._masked_ms = 0
            self.sustained = False
        if odds_q4 >= _SURE_Q4:
            self._learn()
        return True

    def _learn(self) -> None:
        """Move the usual vehicle towards the one just sighted."""
        trends = self._trends
        louder_q4 = self._peaks.top_q4 - trends[USUAL_Q4]
        self._unseen_ms = 0
        trends[USUAL_COUNT] = count = min(trends[USUAL_COUNT] + 1, MAX_USUAL)
        wider_q4 = min((self.sighting.width_ms << 4) // self._slice_ms, WIDEST_Q4) - trends[USUAL_WIDTH_Q4]
        trends[USUAL_Q4] += (louder_q4 + (count >> 1)) // (count + 1)
        trends[USUAL_WIDTH_Q4] += (wider_q4 + (count >> 1)) // (count + 1)
