"""Known answers from the kernels, checked at boot. It borrows the node's buffers, and imports nothing that is unused.

Negative and extreme inputs are where a faulty compiler or a wrong .mpy file shows.
"""

import sys
from array import array
from binascii import crc32
from math import log

from motewise_core.decoder import COST_CAP_Q8, Decoder
from motewise_core.features import FRAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.features import FrontEnd

_MIN_WORD = -1 << 31
_SPECTRUM_CRC = 0x0058347D  # of the integer FFT's output for the tone, as the host computes it
_PAIR_SPECTRUM_CRC = 0xC358398B


def self_test(engine: "FrontEnd", words: array, levels_q4: array) -> bool:
    """Whether the front end, the decoder and the network give their known answers. Overwrites both buffers."""
    if engine.columns > engine.bands:  # a pair's has a test of its own
        hears = engine.check(words, levels_q4)  # type: ignore[attr-defined]
        hears = hears and _transforms_tone(engine, words, levels_q4, _PAIR_SPECTRUM_CRC)
    else:
        hears = _click(engine, words, levels_q4) and _transforms_tone(engine, words, levels_q4, _SPECTRUM_CRC)
        hears = hears and _is_tone(engine, levels_q4)
    return hears and _decoder() and _network()


def _level_q4(power: float) -> float:
    """The level of a power relative to a full-scale sine's."""
    return 16 * 140 + 160 * log(power) / log(10)


def _click(engine: "FrontEnd", words: array, levels_q4: array) -> bool:
    """A click from rail to rail in each frame has the same power in every bin."""
    for n in range(engine.samples):
        words[n] = _MIN_WORD
    for n in range(FRAME // 2 - 1, engine.samples, FRAME):
        words[n] = ~_MIN_WORD
    engine.analyse(words, levels_q4)
    for band in range(engine.bands):
        bins = engine.edges[band + 1] - engine.edges[band]
        if abs(levels_q4[band] - _level_q4(bins * 2**2 / (FRAME**2 * 3 // 32))) > 8:  # 3/32 for the Hann window
            return False
    return engine.peak == 32768


def _transforms_tone(engine: "FrontEnd", words: array, levels_q4: array, crc: int) -> bool:
    """Analyse a tone at -54 dBFS, on a negative offset and with a junk low byte. A click uses few of the twiddles."""
    for n in range(engine.samples):
        words[n] = ((engine.hann_q15[37 * n % FRAME] - 3_000_000) << 8) | ((n * 73) & 255)
    engine.analyse(words, levels_q4)
    tables = getattr(engine, "tables", None)  # only the integer engines have them; the last holds the spectrum
    return not tables or crc32(memoryview(tables[-1])[: 2 * FRAME]) == crc


def _is_tone(engine: "FrontEnd", levels_q4: array) -> bool:
    """It is in bins 36 to 38 and nowhere else."""
    for band in range(engine.bands):
        low, high = engine.edges[band], engine.edges[band + 1]
        sixths = (low <= 36 < high) + 4 * (low <= 37 < high) + (low <= 38 < high)
        if sixths and abs(levels_q4[band] - _level_q4(sixths / 6 / FRAME**2)) > 2:
            return False
        if not sixths and levels_q4[band] > _level_q4(1e-6 / FRAME**2):
            return False
    return engine.peak == 64


def _decoder() -> bool:
    decoder = Decoder(array("h", (2, 0, 10, 1, 32767, 2, 0, 300, 1, 20)), 2)
    decoder.costs_q8[0] = COST_CAP_Q8
    if decoder.step() != 1 or list(decoder.scores_q8[:2]) != [COST_CAP_Q8 - 10, 0]:
        return False
    decoder.costs_q8[0], decoder.costs_q8[1] = 0, 40_000
    return decoder.step() == 0 and list(decoder.scores_q8[:2]) == [0, 7253] and list(decoder.back) == [1, 1]


def _network() -> bool:
    network = sys.modules.get("motewise_core.network")
    if network is None:
        return True
    # One linear layer. The inputs scale to 0, 4095 and 2047, and 1000 is a weight of zero.
    weights = (1007, 3, 0, 0, 0, 2000, 0, 0, 1500, 700, 0, 0, 0, 0, 0, 0)
    table = array("h", (3, 1, 0) + (0, -1, 1, 4) * 3 + (2, 0, 1000) + weights + (1 << 14, 0, 2) * 4)
    outputs_q8 = array("i", (0, 0))
    best = network.forward(table, 0, array("h", bytes(8)), array("h", (-32768, 32767, -5)), outputs_q8)
    return best == 1 and list(outputs_q8) == [(500 * 2047 - 1000 * 4095) >> 2, (1000 * 4095 - 300 * 2047) >> 2]
