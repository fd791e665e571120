"""A recording's levels by real ulab: `python -m tools.targets.ulab_levels RECORDING OUT`. OUT can be replayed.

The ulab engine's own `transform` runs on MicroPython's WebAssembly port. The viper kernels around it, which that port
would run a hundred times slower, run here. That port computes in doubles; its results are rounded to floats.
"""

import argparse
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motewise.recording import LevelsWriter, open_recording
from motewise.spectrum import default_signal
from motewise_core.features.bands import POINTS, Engine, sample_range, take_levels, window_pair
from motewise_core.features.ulab_fft import add_magnitudes
from tools.targets.ports import run_wasm

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

_SLICES_AT_ONCE = 4000
_TRANSFORM = """
from motewise_core.features.ulab_fft import UlabEngine
engine = UlabEngine(2, [2, 3])
with open("points", "rb") as source, open("output", "wb") as output:
    while source.readinto(engine.points):
        engine.transform()
        output.write(engine.points)
"""


def ulab_levels(words: np.ndarray, signal: "Signal") -> np.ndarray:
    """As `motewise.spectrum.band_levels`, with ulab's FFT."""
    engine = Engine(signal["slice_frames"], signal["band_edges"])
    slices = words[: len(words) // engine.samples * engine.samples].reshape(-1, engine.samples)
    levels_q4 = np.empty((len(slices), engine.bands), np.int16)
    for at in range(0, len(slices), _SLICES_AT_ONCE):
        _analyse(engine, slices[at : at + _SLICES_AT_ONCE], levels_q4[at : at + _SLICES_AT_ONCE])
    return levels_q4


def _analyse(engine: Engine, slices: np.ndarray, levels_q4: np.ndarray) -> None:
    span, hann_q15, sums, edges = map(np.array, (engine.span, engine.hann_q15, engine.sums, engine.edges))
    points = np.empty((len(slices), engine.samples // (2 * POINTS), 2 * POINTS), np.int32)
    gains_bits = []
    for words, pairs in zip(slices, points, strict=True):
        sample_range(words, 0, engine.samples, span)
        for index, pair in enumerate(pairs):
            gain_bits = window_pair(words, pair, hann_q15, index * 2 * POINTS, span)
        gains_bits.append(gain_bits)
    magnitudes = np.frombuffer(run_wasm(_TRANSFORM, {"points": points.tobytes()}), np.float64).astype(np.float32)
    spectra = magnitudes.view(np.int32).reshape(len(slices), -1, POINTS)
    for pairs, gain_bits, row_q4 in zip(spectra, gains_bits, levels_q4, strict=True):
        for pair in pairs:
            add_magnitudes(pair, 0, sums, edges, engine.bands, 0)
        take_levels(sums, row_q4, engine.bands, engine.offset_q8 - (gain_bits << 9))


def write_ulab_recording(source: Path, folder: Path) -> None:
    """Make `folder` a copy of a recording folder, with ulab's levels in place of its audio."""
    recording, signal = open_recording(source), default_signal()
    folder.mkdir(parents=True)
    for name in ("site.toml", "labels.txt"):
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)
    for node_id in recording.node_ids:
        with LevelsWriter(folder / f"node{node_id}.levels", signal) as writer:
            writer.write(0, ulab_levels(np.concatenate(list(recording.words(node_id, signal))), signal))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    write_ulab_recording(options.recording, options.out)
