"""Extracts from recorded traces the templates for simulated streets: vehicles' spectra and stretches of background."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d

from motewise.road.follower_training.traces import TRAFFIC, Trace, to_decibels, to_power
from motewise_core.follower.kernels import BANDS

_MAX_BACKGROUND = 200_000  # slices
_MIN_STRETCH = 24
PROFILE_WIDTHS = np.linspace(-6, 6, 97)  # the times of a profile's rows, from closest approach
_WIDTHS = np.geomspace(1.5, 16, 24)  # slices; those tried for a clip
_MIN_FALL_DB = 4  # on both sides of a clip's peak, for it to hold a whole pass
_MAX_PROFILE_DB = 9


@dataclass
class Templates:
    spectra_db: np.ndarray  # [passes, bands] at closest approach, with the background taken out
    classes: np.ndarray
    widths: np.ndarray
    background_q4: np.ndarray  # [slices, bands]: stretches with no vehicle near, end to end
    is_heavy: np.ndarray  # for each pass: known to be a long vehicle
    # Only clips give the rest. A profile is how a pass departs from a point source, as [times, bands].
    profiles_db: np.ndarray = field(default_factory=lambda: np.empty(0))
    textures_db: np.ndarray = field(default_factory=lambda: np.empty(0))  # [slices, bands]: levels less their trend
    transients_q4: list[np.ndarray] = field(default_factory=list)


def extract_templates(traces: list[Trace]) -> Templates:
    passes = [found for trace in traces for found in _isolated_passes(trace)]
    stretches = [stretch for trace in traces for stretch in _background(trace)]
    every = sum(map(len, stretches)) // _MAX_BACKGROUND + 1
    return Templates(
        np.array([spectrum for spectrum, _, _ in passes], np.float32).reshape(-1, BANDS),
        np.array([number for _, number, _ in passes], int),
        np.array([width for _, _, width in passes]),
        np.concatenate([np.empty((0, BANDS), np.int16), *stretches[::every]]),
        np.zeros(len(passes), bool),
    )


def clip_templates(
    light: list[np.ndarray], heavy: list[np.ndarray], backgrounds: list[np.ndarray], transients: list[np.ndarray]
) -> Templates:
    """From the levels of short clips, each of one sound. The classes are 0 for `light` and 1 for `heavy`."""
    spectra_db, widths, profiles_db, textures_db = [], [], [], []
    for levels_q4 in light + heavy:
        levels_db = levels_q4[2:-1] / np.float32(16)  # a recorder fades in and out
        trend_db = gaussian_filter1d(levels_db, 2.5, axis=0, mode="nearest")
        envelope_db = trend_db[:, TRAFFIC].mean(axis=1)
        spectra_db.append(to_decibels(to_power(levels_db[envelope_db > envelope_db.max() - 2]).mean(axis=0)))
        textures_db.append((levels_db - trend_db)[2:-2])
        top = int(envelope_db.argmax())
        if envelope_db[top] - max(envelope_db[: top + 1].min(), envelope_db[top:].min()) > _MIN_FALL_DB:
            width, profile_db = _profile(levels_db, top)
            widths.append(width)
            profiles_db.append(profile_db)
    is_heavy = np.arange(len(spectra_db)) >= len(light)
    return Templates(
        np.array(spectra_db, np.float32),
        is_heavy.astype(int),
        np.array(widths),
        np.concatenate(backgrounds),
        is_heavy,
        np.array(profiles_db, np.float32),
        np.concatenate(textures_db),
        transients,
    )


def _profile(levels_db: np.ndarray, top: int) -> tuple[float, np.ndarray]:
    """The width and profile of a pass near the slice `top`, by a least-squares fit of a point source's."""
    envelope_db, slices = levels_db[:, TRAFFIC].mean(axis=1), np.arange(len(levels_db))
    times, widths = (grid.reshape(-1, 1) for grid in np.meshgrid(top + np.arange(-4, 4.1, 0.5), _WIDTHS))
    falls_db = to_decibels(1 + ((slices - times) / widths) ** 2)
    near = np.abs(slices - top) < 16
    best = (envelope_db + falls_db)[:, near].std(axis=1).argmin()
    along = (slices - times[best]) / widths[best]
    rest_db = gaussian_filter1d(levels_db + falls_db[best, :, None], 1.2, axis=0, mode="nearest")
    rest_db -= np.average(rest_db, axis=0, weights=np.exp(-(along**2)))
    profile_db = np.column_stack([np.interp(PROFILE_WIDTHS, along, band_db) for band_db in rest_db.T])
    taper = np.clip((PROFILE_WIDTHS[-1] - np.abs(PROFILE_WIDTHS)) / 3, 0, 1)
    return float(widths[best, 0]), np.clip(profile_db, -_MAX_PROFILE_DB, _MAX_PROFILE_DB) * taper[:, None]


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
