"""Extracts from clips the templates for simulated streets: vehicles' spectra and stretches of background."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from motewise.road.follower_training.traces import TRAFFIC
from tools.road.pretraining.power import to_decibels, to_power

PROFILE_WIDTHS = np.linspace(-6, 6, 97)  # the times of a profile's rows, from closest approach
_WIDTHS = np.geomspace(1.5, 16, 24)  # slices; those tried for a clip
_MIN_FALL_DB = 4  # on both sides of a clip's peak, for it to hold a whole pass
_MAX_PROFILE_DB = 9


@dataclass
class Templates:
    spectra_db: np.ndarray  # [passes, bands] at closest approach
    classes: np.ndarray
    background_q4: np.ndarray  # [slices, bands]: stretches with no vehicle near, end to end
    profiles_db: np.ndarray  # [passes, times, bands]: how a pass departs from a point source
    textures_db: np.ndarray  # [slices, bands]: levels less their trend
    transients_q4: list[np.ndarray]


def clip_templates(
    light: list[np.ndarray], heavy: list[np.ndarray], backgrounds: list[np.ndarray], transients: list[np.ndarray]
) -> Templates:
    """From the levels of short clips, each of one sound. The classes are 0 for `light` and 1 for `heavy`."""
    spectra_db, profiles_db, textures_db = [], [], []
    for levels_q4 in light + heavy:
        levels_db = levels_q4[2:-1] / np.float32(16)  # a recorder fades in and out
        trend_db = gaussian_filter1d(levels_db, 2.5, axis=0, mode="nearest")
        envelope_db = trend_db[:, TRAFFIC].mean(axis=1)
        spectra_db.append(to_decibels(to_power(levels_db[envelope_db > envelope_db.max() - 2]).mean(axis=0)))
        textures_db.append((levels_db - trend_db)[2:-2])
        top = int(envelope_db.argmax())
        if envelope_db[top] - max(envelope_db[: top + 1].min(), envelope_db[top:].min()) > _MIN_FALL_DB:
            profiles_db.append(_profile(levels_db, top))
    return Templates(
        np.array(spectra_db, np.float32),
        np.repeat([0, 1], [len(light), len(heavy)]),
        np.concatenate(backgrounds),
        np.array(profiles_db, np.float32),
        np.concatenate(textures_db),
        transients,
    )


def _profile(levels_db: np.ndarray, top: int) -> np.ndarray:
    """The profile of a pass near the slice `top`, by a least-squares fit of a point source's."""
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
    return np.clip(profile_db, -_MAX_PROFILE_DB, _MAX_PROFILE_DB) * taper[:, None]
