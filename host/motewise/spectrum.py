"""Band levels of whole recordings, by the very kernels that a node runs."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.extending import register_jitable

from motewise.errors import MotewiseError
from motewise.jit import compiled
from motewise.kernel_lanes import LANES, in_lanes, lane_array, transpose_into
from motewise.kernel_loops import with_vector_loops
from motewise_core.features import check_signal
from motewise_core.features.bands import POINTS, sample_range, take_levels, window_pair
from motewise_core.features.fft import IntegerEngine, add_power, radix8_pass
from motewise_core.pair.front_end import check_pair_signal
from motewise_core.pair.spectra import PairEngine, analyse_pair

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

# 62.5 Hz to 7 kHz: single bins at first, then a constant ratio.
_BAND_EDGES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 21, 25, 30, 36, 43, 52, 62, 75, 90, 108, 129, 155, 187, 224)

register_jitable(analyse_pair)
_radix8_passes, _add_powers = in_lanes(radix8_pass), in_lanes(add_power)
_window_pair = with_vector_loops(window_pair)


def default_signal() -> "Signal":
    """The signal settings of a new model."""
    return {"rate_hz": 16000, "frame": 512, "slice_frames": 4, "epoch_slices": 4, "band_edges": list(_BAND_EDGES)}


def band_levels(words: np.ndarray, signal: "Signal") -> np.ndarray:
    """int16[slices, bands] of `levels_q4` for int32 I2S words. A last part slice is dropped. Releases the GIL."""
    if words.ndim != 1 or words.dtype != np.int32:
        raise MotewiseError(f"band_levels needs one channel of int32 words, not {words.dtype} of shape {words.shape}")
    return _analyse(words, signal, False)


def pair_rows(words: np.ndarray, signal: "Signal") -> np.ndarray:
    """The same for int32[samples, 2] from a pair of microphones. Each row goes on with its coherence and balance."""
    if words.shape[1:] != (2,) or words.dtype != np.int32:
        raise MotewiseError(f"pair_rows needs two columns of int32 words, not {words.dtype} of shape {words.shape}")
    return _analyse(words.ravel(), signal, True)


def _analyse(words: np.ndarray, signal: "Signal", is_pair: bool) -> np.ndarray:
    try:
        (check_pair_signal if is_pair else check_signal)(signal)
    except ValueError as error:
        raise MotewiseError(f"the signal settings cannot be used: {error}") from error
    engine = _engine(signal["slice_frames"], tuple(signal["band_edges"]), is_pair)
    levels_q4 = np.empty((len(words) // engine.samples, engine.columns), np.int16)
    # Each call has its own scratch, so threads can share the engine.
    tables = tuple(np.array(table) for table in engine.tables)
    readable = np.ascontiguousarray(words).view()
    readable.flags.writeable = False  # one compiled signature for every caller
    if is_pair:
        _analyse_pairs(readable, levels_q4, engine.samples, engine.offset_q8, tables)
    else:
        # Compiled code that allocates would make numba import its array library as it loads.
        plain = (np.zeros(shape, np.int32) for shape in (4, LANES, (LANES, 2), (LANES, 2 * POINTS)))
        lanes = *plain, lane_array(2 * POINTS), lane_array(2 * POINTS), lane_array(2 * engine.bands)
        _analyse_all(readable, levels_q4, engine.samples, engine.offset_q8, tables, lanes)
    return levels_q4


@cache
def _engine(frames: int, band_edges: tuple[int, ...], is_pair: bool) -> IntegerEngine | PairEngine:
    return (PairEngine if is_pair else IntegerEngine)(frames, list(band_edges))


@register_jitable
def _find_extremes(words: Any, extremes: Any) -> None:
    """Four words with the range of them all. Vectors find it sooner than the branches that suit a board."""
    low = high = words[0]
    for at in range(len(words)):
        low, high = min(low, words[at]), max(high, words[at])
    extremes[0] = extremes[1] = low
    extremes[2] = extremes[3] = high


@compiled
def _analyse_all(words: Any, levels_q4: Any, samples: int, offset_q8: int, tables: tuple, lanes: tuple) -> None:
    """The core's `analyse_slice`, with a slice in each lane. Kernels that branch on sound take lanes in turn."""
    _, hann_q15, factors, edges, sums, _, _ = tables
    extremes, gain_bits, spans, frames, ping, pong, lane_sums = lanes
    bands = len(edges) - 1
    for first in range(0, len(levels_q4), LANES):
        used = min(LANES, len(levels_q4) - first)
        for lane in range(used):
            _find_extremes(words[(first + lane) * samples :][:samples], extremes)
            sample_range(extremes, 0, len(extremes), spans[lane])
        for start in range(0, samples, 2 * POINTS):
            for lane in range(used):
                heard = words[(first + lane) * samples :]
                gain_bits[lane] = _window_pair(heard, frames[lane], hann_q15, start, spans[lane])
            transpose_into(ping, frames)
            _radix8_passes(0, 0, ping, pong, factors, 63)
            _radix8_passes(0, 0, pong, ping, factors, 56)
            _radix8_passes(0, 0, ping, pong, factors, 0)
            _add_powers(pong, 0, lane_sums, edges, bands)
        for lane in range(used):
            for at in range(len(sums)):
                sums[at], lane_sums[at, lane] = lane_sums[at, lane], 0
            take_levels(sums, levels_q4[first + lane], bands, offset_q8 - (gain_bits[lane] << 9))


@compiled
def _analyse_pairs(words: Any, rows: Any, samples: int, offset_q8: int, tables: tuple) -> None:
    for row in range(len(rows)):
        analyse_pair(words[row * samples :], rows[row], samples >> 1, offset_q8, tables)
