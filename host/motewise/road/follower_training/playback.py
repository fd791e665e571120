"""Plays band levels to the core's own follower, with the gaps of a node that naps."""

from array import array
from dataclasses import dataclass

import numpy as np

from motewise.errors import MotewiseError
from motewise_core.features.timing import slice_ms
from motewise_core.follower import Follower
from motewise_core.follower.kernels import BANDS
from motewise_core.model import Model


@dataclass
class FollowerOutput:
    """One follower's output over a recording."""

    sightings: np.ndarray  # int32 rows: sent_ms, time_ms, odds_q4, width_ms, level_q4, then a cost_q4 per class
    naps: np.ndarray  # int32 rows: start_ms, deaf_ms
    flags: np.ndarray  # wire.FLAGS_SOUND, for each slice; one that is not heard has those of the last
    spectra: np.ndarray  # the class network's inputs, for each sighting


def listen(model: Model, levels_q4: np.ndarray, naps: bool = False) -> FollowerOutput:
    """Run one follower, with no radio and no head, over int16[slices, bands]. Rows of -1 are gaps.

    So is digital silence, as on a node. It ends the sound, and the passes just before it are sighted then.
    """
    if levels_q4.shape[1:] != (BANDS,):
        raise MotewiseError(f"listen needs levels of shape (slices, {BANDS}), not {levels_q4.shape}")
    follower = Follower(model.for_node(0))
    step_ms = slice_ms(model.meta["signal"])
    sighting = follower.sighting
    rows, napped, spectra = [], [], array("h")
    flags = np.zeros(len(levels_q4), np.uint16)
    row = array("h", bytes(2 * BANDS))  # the type that a node passes
    source, target = np.ascontiguousarray(levels_q4, np.int16).reshape(-1).data, memoryview(row)
    is_silent = (levels_q4.max(axis=1) == 0).tolist()
    heard = wake = 0

    def keep() -> None:
        fields = (sighting.time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4)
        rows.append((heard * step_ms, *fields, *sighting.class_costs_q4))
        spectra.extend(follower.spectrum)

    for index in np.flatnonzero(levels_q4[:, 0] >= 0).tolist():
        if index < wake:
            continue
        if is_silent[index]:
            while index == heard and follower.finish():
                keep()
            continue
        target[:] = source[index * BANDS : (index + 1) * BANDS]
        if index > heard:
            follower.gap((index - heard) * step_ms)
            flags[heard:index] = follower.flags
        heard = index + 1
        now_ms = heard * step_ms
        if follower.hear(row, now_ms):
            keep()
        flags[index] = follower.flags
        if naps and (deaf_ms := follower.nap_ms()):
            napped.append((now_ms, deaf_ms))
            wake = heard + deaf_ms // step_ms
    while follower.finish():
        keep()
    columns = 5 + len(sighting.class_costs_q4)
    return FollowerOutput(
        np.array(rows, np.int32).reshape(-1, columns),
        np.array(napped, np.int32).reshape(-1, 2),
        flags,
        np.array(spectra).reshape(-1, BANDS),
    )
