"""Names one use of water from its flow, a step at a time and in fixed memory.

A flow is in 0..32767, on a scale where the model's strongest class reaches TOP_FLOW. Each step updates statistics
and gives the HMM bank a symbol. At the end, the network gets the logarithms of these and of the bank's scores.
Only the first MAX_STEPS steps count, so no sum passes 2^27.
"""

from array import array

from motewise_core.flow.bank import Bank
from motewise_core.network import Network
from motewise_core.viper import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from motewise_core.model import Model

    class FlowSettings(TypedDict):
        """A model's `meta["events"]`, under the stored names."""

        step_ms: int
        gap_ms: int  # a longer pause ends a use
        fewest: int  # the minimum number of readings in a use
        leak_ms: int
        most_ml_s: float  # higher readings are rejected
        method: str
        top_ml_s: float  # the flow that is scaled to TOP_FLOW


BANK = "node.bank."
NETWORK = "node.classes."
TOP_FLOW = const(3200)
MAX_FLOW = const(32767)
MAX_STEPS = const(4096)
REST_MS = const(60_000)  # with no flow for longer than this, the water has stopped
LEAK_MARGIN = const(TOP_FLOW // 40)  # a use on top of a leak exceeds it by a quarter and by this
LEVELS = const(16)  # no flow, then 15 that widen as the square root does
END = const(3 * LEVELS)  # a symbol is 3 * level + (0 steady, 1 falling, 2 rising), or this one after the last step

# Offsets of the statistics. Counts are in q4 (ONE is 1), so that log2(1 + value / ONE) suits counts and flows alike.
ONE = const(16)
STEPS = const(0)
VOLUME = const(1)
PEAK = const(2)
PEAK_AT = const(3)
VARIATION = const(4)  # the sum of all changes
PAUSES = const(5)
RISES = const(6)
FALLS = const(7)
JUMPS = const(8)  # changes of a quarter of the peak so far
RIPPLE = const(9)  # the sum of the changes that are too small to be rises or falls
TAIL = const(10)  # steps since the flow was last a quarter of the peak
TAIL_VOLUME = const(11)
PLATEAU = const(12)  # the longest run with no rise or fall
PLATEAU_VOLUME = const(13)
FIRST = const(14)  # four flows
LAST = const(18)  # four flows that were not 0, the newest first
AT_LEVEL = const(22)  # steps at each level
LOGGED = const(AT_LEVEL + LEVELS)
_RUN = const(LOGGED)
_RUN_VOLUME = const(LOGGED + 1)
_PREVIOUS = const(LOGGED + 2)
STATS_WORDS = const(LOGGED + 3)

_STEADY = const(TOP_FLOW // 40)  # a smaller change is neither a rise nor a fall
_LEVEL_SCALE = const(15)  # level n ends at 15 n^2, so the last level starts at 2940, just under TOP_FLOW
_LOG_BEND_Q8 = const(89)  # log2(1 + x) is close to x + 0.348 x (1 - x) for x in 0..1
_BITS_PER_NAT_Q8 = const(369)  # 256 / ln 2
_EXP_SLOPE_Q8 = const(172)  # 2^-x is close to 1 - x (0.672 - 0.172 x) for x in 0..1, and exact at both ends
_EXP_BEND_Q8 = const(44)
# The network's inputs: the statistics' logarithms; peak, mean and plateau flow; the best score; then two per class.
FEATURES = const(LOGGED + 3)


@micropython.viper
def flow_step(stats: ptr32, flow: int) -> int:
    """Add one step to the statistics, and return its symbol."""
    steps = stats[STEPS]
    previous = stats[_PREVIOUS]
    stats[_PREVIOUS] = flow
    stats[STEPS] = steps + ONE
    stats[VOLUME] += flow
    if flow > stats[PEAK]:
        stats[PEAK] = flow
        stats[PEAK_AT] = steps
    if steps < 4 * ONE:
        stats[FIRST + (steps >> 4)] = flow
    if flow > 0:
        stats[LAST + 3] = stats[LAST + 2]
        stats[LAST + 2] = stats[LAST + 1]
        stats[LAST + 1] = stats[LAST]
        stats[LAST] = flow
    elif previous > 0:
        stats[PAUSES] += ONE

    change = flow - previous
    higher = flow
    trend = 2
    if change < 0:
        change = 0 - change
        higher = previous
        trend = 1
    stats[VARIATION] += change
    if (change << 2) > stats[PEAK]:
        stats[JUMPS] += ONE
    if change > _STEADY:
        stats[FALLS + 1 - trend] += ONE
        stats[_RUN] = 0
        stats[_RUN_VOLUME] = 0
    else:
        stats[RIPPLE] += change
    stats[_RUN] += ONE
    stats[_RUN_VOLUME] += flow
    if (flow << 2) >= stats[PEAK]:
        stats[TAIL] = 0
        stats[TAIL_VOLUME] = 0
        # A plateau under a quarter of the peak was only a trickle before the use.
        if stats[_RUN] > stats[PLATEAU] or (stats[PLATEAU_VOLUME] << 2) < stats[PEAK] * (stats[PLATEAU] >> 4):
            stats[PLATEAU] = stats[_RUN]
            stats[PLATEAU_VOLUME] = stats[_RUN_VOLUME]
    else:
        stats[TAIL] += ONE
        stats[TAIL_VOLUME] += flow

    level = 0
    while level < LEVELS - 1 and flow > _LEVEL_SCALE * level * level:
        level += 1
    stats[AT_LEVEL + level] += ONE
    if (change << 3) <= higher + 3 * _STEADY:  # the symbol is steady within an eighth of the flow, plus noise
        trend = 0
    return 3 * level + trend


@micropython.viper
def flow_inputs(stats: ptr32, totals_q8: ptr32, inputs: ptr16, classes: int) -> int:
    """Fill the network's inputs from the statistics of at least one step and the bank's costs."""
    steps = stats[STEPS] >> 4
    best_q8 = totals_q8[0]
    for at in range(classes):
        if totals_q8[at] < best_q8:
            best_q8 = totals_q8[at]
    for at in range(FEATURES + 1 + 2 * classes):
        if at < FEATURES:
            value = stats[at]
        elif at == FEATURES:
            value = best_q8 >> 4
        elif at <= FEATURES + classes:
            value = (totals_q8[at - FEATURES - 1] - best_q8) >> 4
        else:
            value = ((totals_q8[at - FEATURES - 1 - classes] - best_q8) >> 2) // steps
        # log2(1 + value / ONE) in 1/256, to within 0.01: a parabola between powers of two.
        value += ONE
        power = 4
        while value >= 512:
            value >>= 1
            power += 1
        while value < 256:
            value <<= 1
            power -= 1
        value -= 256
        inputs[at] = (power << 8) + value + ((value * (256 - value) * _LOG_BEND_Q8) >> 16)
    inputs[LOGGED] = stats[PEAK]
    inputs[LOGGED + 1] = stats[VOLUME] // steps
    inputs[LOGGED + 2] = stats[PLATEAU_VOLUME] // (stats[PLATEAU] >> 4)
    return 0


@micropython.viper
def best_percent(costs_q8: ptr32, classes: int) -> int:
    """The softmax probability, in per cent, of the class whose cost is 0."""
    total = 0
    for at in range(classes):
        bits_q8 = (costs_q8[at] * _BITS_PER_NAT_Q8) >> 8
        if bits_q8 < (16 << 8):  # a smaller term rounds to zero in q16
            part = bits_q8 & 255
            total += (65536 - part * (_EXP_SLOPE_Q8 - ((_EXP_BEND_Q8 * part) >> 8))) >> (bits_q8 >> 8)
    return (100 * 65536 + (total >> 1)) // total


class Recogniser:
    """`take` the flow of each step of a use, then `finish`. Neither allocates."""

    def __init__(self, model: "Model") -> None:
        self.confidence = 0  # of the last answer, 0..100
        self._stats = array("i", bytes(4 * STATS_WORDS))
        self._bank = Bank(model, BANK)
        self._network = Network(model, NETWORK)
        self._costs_q8 = array("i", bytes(4 * self._bank.classes))

    def take(self, flow: int) -> None:
        if self._stats[STEPS] < MAX_STEPS * ONE:
            self._bank.take(flow_step(self._stats, flow))

    def finish(self) -> int:
        """Return the class of the steps taken, of which there must be one, and get ready for the next use."""
        bank, stats = self._bank, self._stats
        bank.take(END)
        flow_inputs(stats, bank.finish(), self._network.inputs, bank.classes)
        for at in range(STATS_WORDS):
            stats[at] = 0
        best = self._network.run_costs(self._costs_q8)
        self.confidence = best_percent(self._costs_q8, bank.classes)
        return best
