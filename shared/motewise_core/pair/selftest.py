"""Known answers from a pair's kernels, checked at boot. It borrows the node's buffers."""

from array import array

from motewise_core.features import FRAME
from motewise_core.pair.spectra import FIRST_BIN, GROUP_BINS, GROUPS, UNIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.features import FrontEnd

_MIN_WORD = -1 << 31
_LATE = 2  # samples


def late_click(engine: "FrontEnd", words: array, row: array) -> bool:
    """A click from rail to rail, which the second channel hears later, is coherent with a phase that grows evenly."""
    for n in range(engine.samples):
        words[n] = _MIN_WORD
    for n in range(FRAME - 2, engine.samples, 2 * FRAME):
        words[n] = words[n + 2 * _LATE + 1] = ~_MIN_WORD
    engine.analyse(words, row)
    for group in range(GROUPS):
        angle = _LATE * (FIRST_BIN + GROUP_BINS * group + GROUP_BINS // 2)
        for part in range(2):
            expected = 2 * UNIT - UNIT * engine.hann_q15[(angle - part * FRAME // 4) % FRAME] // 16383
            if abs(row[engine.bands + 2 * group + part] - expected) > 8:
                return False
    return row[engine.columns - 1] == UNIT
