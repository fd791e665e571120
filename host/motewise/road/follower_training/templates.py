"""Extracts from recorded traces the templates for simulated streets: vehicles' spectra and stretches of background."""

from dataclasses import dataclass

import numpy as np

from motewise.road.follower_training.traces import Trace, to_decibels, to_power
from motewise_core.follower.kernels import BANDS

_MAX_BACKGROUND = 200_000  # slices
_MIN_STRETCH = 24


@dataclass
class Templates:
    spectra_db: np.ndarray  # [passes, bands] at closest approach, with the background taken out
    classes: np.ndarray
    widths: np.ndarray
    background_q4: np.ndarray  # [slices, bands]: stretches with no vehicle near, end to end


def extract_templates(traces: list[Trace]) -> Templates:
    passes = [found for trace in traces for found in _isolated_passes(trace)]
    stretches = [stretch for trace in traces for stretch in _background(trace)]
    every = sum(map(len, stretches)) // _MAX_BACKGROUND + 1
    return Templates(
        np.array([spectrum for spectrum, _, _ in passes], np.float32).reshape(-1, BANDS),
        np.array([number for _, number, _ in passes], int),
        np.array([width for _, _, width in passes]),
        np.concatenate([np.empty((0, BANDS), np.int16), *stretches[::every]]),
    )


def _isolated_passes(trace: Trace) -> list[tuple[np.ndarray, int, float]]:
    """(spectrum, class, width) of each pass that was heard whole, apart from others and over the background."""
    found = []
    apart = np.diff(trace.times, prepend=-np.inf, append=np.inf)
    alone = np.minimum(apart[:-1], apart[1:]) > 2.5 * trace.widths
    for time, width, number in zip(trace.times[alone], trace.widths[alone], trace.classes[alone], strict=True):
        slices = np.arange(max(round(time - 8 * width), 0), min(round(time + 8 * width) + 1, len(trace.levels_q4)))
        slices = slices[trace.levels_q4[slices, 0] >= 0]
        attenuation = 1 / (1 + ((slices - time) / width) ** 2)
        top = attenuation > 0.3
        if top.sum() < 2 * width or top.all():
            continue
        power = to_power(trace.levels_q4[slices] / 16)
        # Power is background + attenuation * vehicle, near the top and far from it alike.
        near, far = power[top].mean(axis=0), np.percentile(power[~top], 40, axis=0)
        vehicle = (near - far) / (attenuation[top].mean() - np.percentile(attenuation[~top], 40))
        if np.percentile(to_decibels(near / far), 75) > 5:
            found.append((to_decibels(np.maximum(vehicle, 0.15 * near)), number, width))
    return found


def _background(trace: Trace) -> list[np.ndarray]:
    since, last_width, until, next_width = trace.neighbours(np.arange(len(trace.levels_q4)))
    quiet = (since > 16 + 5 * last_width) & (until > 16 + 5 * next_width) & (trace.levels_q4[:, 0] >= 0)
    ends = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    return [trace.levels_q4[first:last] for first, last in ends if last - first >= _MIN_STRETCH]
