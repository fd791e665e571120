"""The paper's node: an HMM over the vehicles in the zone, with a report every epoch."""

from array import array

from motewise_core.decoder import Decoder
from motewise_core.features.timing import epoch_ms
from motewise_core.model import Model
from motewise_core.radio.outbox import Outbox
from motewise_core.viper import const, micropython, ptr16, ptr32
from motewise_core.zone.fusion import REPORT_KIND

GROUPS = const(6)  # of neighbouring bands
HISTORY = const(16)  # epochs of loudness
NETWORK_INPUTS = const(2 * GROUPS + HISTORY)
FEATURES = const(NETWORK_INPUTS + GROUPS)
BINS = const(32)  # of each histogram
BIN_SHIFT = const(5)  # 2 dB
_FLOOR_RISE_Q8 = const(48)  # 3/16 dB an epoch: a vehicle barely lifts it, and rain does in half a minute
_CORRECTION_Q8 = 128


@micropython.viper
def zone_add(levels_q4: ptr16, sums_q4: ptr32, bands_per_group: int) -> int:
    """Add one slice to each group's sum. Levels are 0..2400, and an epoch adds at most 256 of them."""
    band = 0
    group = 0
    while group < GROUPS:
        total = sums_q4[group]
        end = band + bands_per_group
        while band < end:
            total += levels_q4[band]
            band += 1
        sums_q4[group] = total
        group += 1
    return 0


@micropython.viper
def zone_features(sums_q4: ptr32, floors_q8: ptr32, features_q4: ptr16, terms: int) -> int:
    """Close an epoch of `terms` levels a group; return its loudness over the floor, in 1/16 dB.

    The network's features do not depend on gain: each group's rise over its noise floor, the spectrum's
    shape about 2400, and the recent loudness, newest first. The histograms' are the groups' plain levels.
    None is negative. A floor of 0 is unset.
    """
    level_sum = 0
    rise_sum = 0
    group = 0
    while group < GROUPS:
        level = sums_q4[group] // terms
        floor = floors_q8[group]
        if floor == 0:
            floor = level << 4
        elif (level << 4) < floor:
            floor = (floor + (level << 4)) >> 1
        else:
            floor += _FLOOR_RISE_Q8
        floors_q8[group] = floor
        rise = level - (floor >> 4)
        if rise < 0:
            rise = 0
        features_q4[group] = rise
        features_q4[NETWORK_INPUTS + group] = level
        sums_q4[group] = 0
        level_sum += level
        rise_sum += rise
        group += 1
    group = 0
    while group < GROUPS:
        features_q4[GROUPS + group] = 2400 + features_q4[NETWORK_INPUTS + group] - level_sum // GROUPS
        group += 1
    at = NETWORK_INPUTS - 1
    while at > 2 * GROUPS:
        features_q4[at] = features_q4[at - 1]
        at -= 1
    features_q4[at] = rise_sum // GROUPS
    return rise_sum // GROUPS


@micropython.viper
def histogram_costs(features_q4: ptr16, table_q8: ptr16, costs_q8: ptr32, states: int, lowest_q4: int) -> int:
    """Sum each group's cost from `table_q8[state][group][bin]`; the first bin starts at `lowest_q4`."""
    at = 0
    state = 0
    while state < states:
        cost = 0
        group = 0
        while group < GROUPS:
            step = (features_q4[NETWORK_INPUTS + group] - lowest_q4) >> BIN_SHIFT
            if step < 0:
                step = 0
            if step >= BINS:
                step = BINS - 1
            cost += table_q8[at + step]
            at += BINS
            group += 1
        costs_q8[state] = cost
        state += 1
    return 0


class ZoneReporter:
    def __init__(self, model: Model) -> None:
        signal = model.meta["signal"]
        states = len(model.meta["zone"]["states"])
        self.epoch_ms = epoch_ms(signal)
        self.report_bytes = 2 + states
        self._epoch_slices = signal["epoch_slices"]
        self._bands_per_group = (len(signal["band_edges"]) - 1) // GROUPS
        self._sums_q4 = array("i", bytes(4 * GROUPS))
        self._floors_q8 = array("i", bytes(4 * GROUPS))
        self._features_q4 = array("h", bytes(2 * FEATURES))
        self._decoder = Decoder(model.tables["all.zone.arcs"], states)
        self._histograms_q8 = model.tables.get("node.zone.histograms_q8")
        self._lowest_q4 = model.meta["zone"]["lowest_q4"]
        if self._histograms_q8 is None:
            from motewise_core.network import Network

            self._network = Network(model, "node.zone.")
            self._network.inputs = self._features_q4
        self._slices = 0
        self._idle_epochs = 0

    def hear(self, levels_q4: array, end_ms: int, outbox: Outbox) -> None:
        zone_add(levels_q4, self._sums_q4, self._bands_per_group)
        self._slices += 1
        if self._slices < self._epoch_slices:
            return
        rise_q4 = zone_features(self._sums_q4, self._floors_q8, self._features_q4, self._slices * self._bands_per_group)
        self._slices = 0
        decoder = self._decoder
        if self._histograms_q8 is None:
            self._network.run_costs(decoder.costs_q8)
        else:
            histogram_costs(self._features_q4, self._histograms_q8, decoder.costs_q8, decoder.states, self._lowest_q4)
        best = decoder.step()
        if self._idle_epochs:
            self._idle_epochs -= 1
            return
        payloads = outbox.payloads
        at = outbox.post(REPORT_KIND, end_ms, self.report_bytes)
        payloads[at] = best
        payloads[at + 1] = min(rise_q4 >> 3, 255)
        for state in range(decoder.states):
            payloads[at + 2 + state] = min(decoder.scores_q8[state] >> 4, 255)

    def gap(self) -> None:
        """Audio was lost, so the old path says little."""
        self._decoder.restart()

    def obey(self, idle_ms: int, state: int) -> None:
        """If named in rsv, stop reporting and move the Viterbi path to the head's state."""
        if idle_ms and state < self._decoder.states:
            self._idle_epochs = idle_ms // self.epoch_ms
            self._decoder.follow(state, _CORRECTION_Q8)
