"""A hand-made water model: a use is "weak" or "strong" by which HMM fits it better."""

from array import array

from motewise_core.flow import recogniser as flow
from motewise_core.model import Model
from motewise_core.network import BIAS_ZERO, LINEAR

WEAK, STRONG = 400, 2400  # flows, at levels 6 and 13
STAY_Q8, MOVE_Q8 = 30, 560


def emission_q8(symbol, index):
    return 100 * abs(symbol // 3 - (6, 13)[index]) if symbol < flow.END else 0


def level_model(leak_ms=600_000):
    rules = {"step_ms": 1000, "gap_ms": 10_000, "fewest": 3, "leak_ms": leak_ms}
    model = Model("events", {"classes": ["weak", "strong"], "events": rules})
    arcs = []
    for first in (0, 2):
        arcs += [1, first, STAY_Q8, 2, first, MOVE_Q8, first + 1, 0]
    costs = [emission_q8(symbol, state // 2) for symbol in range(flow.END + 1) for state in range(4)]
    model.add(flow.BANK + "arcs", "h", [len(arcs)], array("h", arcs))
    model.add(flow.BANK + "costs", "h", [flow.END + 1, 2, 2], array("h", costs))

    # Each class's output is minus the logarithm of how far it is behind.
    count = flow.FEATURES + 5
    words = [count, 1, 0] + [-32768, 4095, 1, 0] * count + [2, LINEAR, 1]
    for source in range((count + 3) // 4 * 4):
        words += [0 if source >= count or source == flow.FEATURES + 1 + unit else 1 for unit in range(4)]
    words += [BIAS_ZERO >> 15, 0, 0] * 4
    model.add(flow.NETWORK + "layers", "h", [len(words)], array("h", words))
    model.add(flow.NETWORK + "sizes", "h", [2], array("h", [count, 2]))
    return model
