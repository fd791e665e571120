"""Names one use of water from its flow, a step at a time and in fixed memory.

A flow is in 0..32767, on a scale where the model's strongest class reaches TOP_FLOW. Each step updates a tally
and gives the HMM bank a symbol. At the end, the logarithms of the tally and of the bank's scores go to the network.
Only the first MAX_STEPS steps count, so no sum passes 2^27.
"""

from array import array

from motewise_core.flow.bank import Bank
from motewise_core.network import Network
from motewise_core.viper import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.model import Model

BANK = "node.bank."
NETWORK = "node.classes."
TOP_FLOW = const(3200)
MAX_FLOW = const(32767)
MAX_STEPS = const(4096)
REST_MS = const(60_000)  # with no flow for longer than this, the water has stopped
LEAK_MARGIN = const(TOP_FLOW // 40)  # a use on top of a leak exceeds it by a quarter and by this
LEVELS = const(16)  # no flow, then 15 that widen as the square root does
END = const(3 * LEVELS)  # a symbol is 3 * level + (0 steady, 1 falling, 2 rising), or this one after the last step

# The tally. Counts go up by ONE, so that they share a logarithm with flows, of which ONE is next to nothing.
ONE = const(16)
STEPS = const(0)
VOLUME = const(1)
PEAK = const(2)
PEAK_AT = const(3)
TRAVEL = const(4)  # the sum of all changes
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
TALLY_WORDS = const(LOGGED + 3)

_STEADY = const(80)
# The network's inputs: the tally's logarithms; peak, mean and plateau flow; the best score; then two per class.
FEATURES = const(LOGGED + 3)


@micropython.viper
def flow_step(tally: ptr32, flow: int) -> int:
    """Add one step to the tally, and return its symbol."""
    steps = tally[STEPS]
    previous = tally[_PREVIOUS]
    tally[_PREVIOUS] = flow
    tally[STEPS] = steps + ONE
    tally[VOLUME] += flow
    if flow > tally[PEAK]:
        tally[PEAK] = flow
        tally[PEAK_AT] = steps
    if steps < 4 * ONE:
        tally[FIRST + (steps >> 4)] = flow
    if flow > 0:
        tally[LAST + 3] = tally[LAST + 2]
        tally[LAST + 2] = tally[LAST + 1]
        tally[LAST + 1] = tally[LAST]
        tally[LAST] = flow
    elif previous > 0:
        tally[PAUSES] += ONE

    change = flow - previous
    higher = flow
    trend = 2
    if change < 0:
        change = 0 - change
        higher = previous
        trend = 1
    tally[TRAVEL] += change
    if change << 2 > tally[PEAK]:
        tally[JUMPS] += ONE
    if change > _STEADY:
        tally[FALLS + 1 - trend] += ONE
        tally[_RUN] = 0
        tally[_RUN_VOLUME] = 0
    else:
        tally[RIPPLE] += change
    tally[_RUN] += ONE
    tally[_RUN_VOLUME] += flow
    if flow << 2 >= tally[PEAK]:
        tally[TAIL] = 0
        tally[TAIL_VOLUME] = 0
        # A plateau under a quarter of the peak was only a trickle before the use.
        if tally[_RUN] > tally[PLATEAU] or tally[PLATEAU_VOLUME] << 2 < tally[PEAK] * (tally[PLATEAU] >> 4):
            tally[PLATEAU] = tally[_RUN]
            tally[PLATEAU_VOLUME] = tally[_RUN_VOLUME]
    else:
        tally[TAIL] += ONE
        tally[TAIL_VOLUME] += flow

    level = 0
    while level < LEVELS - 1 and flow > 15 * level * level:
        level += 1
    tally[AT_LEVEL + level] += ONE
    if change << 3 <= higher + 3 * _STEADY:
        trend = 0
    return 3 * level + trend


@micropython.viper
def flow_inputs(tally: ptr32, totals_q8: ptr32, inputs: ptr16, classes: int) -> int:
    """Fill the network's inputs from the tally of at least one step and the bank's costs."""
    steps = tally[STEPS] >> 4
    best_q8 = totals_q8[0]
    for at in range(classes):
        if totals_q8[at] < best_q8:
            best_q8 = totals_q8[at]
    for at in range(FEATURES + 1 + 2 * classes):
        if at < FEATURES:
            value = tally[at]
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
        inputs[at] = (power << 8) + value + ((value * (256 - value) * 89) >> 16)
    inputs[LOGGED] = tally[PEAK]
    inputs[LOGGED + 1] = tally[VOLUME] // steps
    inputs[LOGGED + 2] = tally[PLATEAU_VOLUME] // (tally[PLATEAU] >> 4)
    return 0


@micropython.viper
def best_percent(costs_q8: ptr32, classes: int) -> int:
    """The softmax probability, in per cent, of the class whose cost is 0."""
    total = 0
    for at in range(classes):
        bits_q8 = (costs_q8[at] * 369) >> 8
        if bits_q8 < 16 << 8:
            part = bits_q8 & 255
            total += (65536 - part * (172 - ((44 * part) >> 8))) >> (bits_q8 >> 8)
    return (100 * 65536 + (total >> 1)) // total


class Recogniser:
    """`take` the flow of each step of a use, then `finish`. Neither allocates."""

    def __init__(self, model: "Model") -> None:
        self.confidence = 0  # of the last answer, 0..100
        self._tally = array("i", bytes(4 * TALLY_WORDS))
        self._bank = Bank(model, BANK)
        self._network = Network(model, NETWORK)
        self._costs_q8 = array("i", bytes(4 * self._bank.classes))

    def take(self, flow: int) -> None:
        if self._tally[STEPS] < MAX_STEPS * ONE:
            self._bank.take(flow_step(self._tally, flow))

    def finish(self) -> int:
        """Return the class of the steps taken, of which there must be one, and get ready for the next use."""
        bank, tally = self._bank, self._tally
        bank.take(END)
        flow_inputs(tally, bank.finish(), self._network.inputs, bank.classes)
        for at in range(TALLY_WORDS):
            tally[at] = 0
        best = self._network.run_costs(self._costs_q8)
        self.confidence = best_percent(self._costs_q8, bank.classes)
        return best
