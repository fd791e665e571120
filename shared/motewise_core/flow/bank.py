"""A bank of left-to-right HMMs over symbols, one per class, decoded side by side by the one Viterbi.

The HMMs are blocks of one model with no arc between them, so their scores share the decoder's offset. A class
that falls 4096 nats behind the best is clamped there.
"""

from array import array

from motewise_core.decoder import Decoder
from motewise_core.viper import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.model import Model

MAX_SYMBOLS = const(8192)  # in a sequence: each costs under 2^16, which keeps the total within 2^29
_COST_CAP_Q8 = const(1 << 20)  # the decoder's


@micropython.viper
def symbol_costs(costs_q8: ptr32, table: ptr16, symbol: int, count: int) -> int:
    """Copy the symbol's row of a [symbol, state] table."""
    first = symbol * count
    for at in range(count):
        costs_q8[at] = table[first + at]
    return 0


@micropython.viper
def bank_start(scores_q8: ptr32, costs_q8: ptr32, classes: int, states: int) -> int:
    """The first step: each class's paths start in its first state."""
    for at in range(classes * states):
        scores_q8[at] = _COST_CAP_Q8
    for at in range(classes):
        scores_q8[at * states] = costs_q8[at * states]
    return 0


@micropython.viper
def bank_finish(scores_q8: ptr32, totals_q8: ptr32, classes: int, states: int, offset_q8: int) -> int:
    """Give each class the cost of its best path. `offset_q8` is all that the decoder has subtracted."""
    for index in range(classes):
        lowest = _COST_CAP_Q8
        for at in range(index * states, (index + 1) * states):
            if scores_q8[at] < lowest:
                lowest = scores_q8[at]
        totals_q8[index] = offset_q8 + lowest
    return 0


class Bank:
    """`take` each symbol of a sequence; `finish` then gives each class's Viterbi cost, and is ready for the next."""

    def __init__(self, model: "Model", prefix: str) -> None:
        _, self.classes, self._states = model.shapes[prefix + "costs"]
        self._totals_q8 = array("i", bytes(4 * self.classes))
        self._offset_q8 = -1
        self._table = model.tables[prefix + "costs"]
        self._decoder = Decoder(model.tables[prefix + "arcs"], self.classes * self._states)

    def take(self, symbol: int) -> None:
        decoder = self._decoder
        symbol_costs(decoder.costs_q8, self._table, symbol, decoder.states)
        if self._offset_q8 < 0:
            self._offset_q8 = bank_start(decoder.scores_q8, decoder.costs_q8, self.classes, self._states)
        else:
            decoder.step()
            self._offset_q8 += decoder.scores_q8[2 * decoder.states]

    def finish(self) -> array:
        bank_finish(self._decoder.scores_q8, self._totals_q8, self.classes, self._states, self._offset_q8)
        self._offset_q8 = -1
        return self._totals_q8
