"""One node's band levels, with the passes in them. Times and widths are in slices, and slice `i` is centred on `i`."""

from dataclasses import dataclass

import numpy as np

from motewise_core.features.bands import MAX_LEVEL_Q4
from motewise_core.follower.kernels import FIRST_TRAFFIC_BAND, TRAFFIC_BANDS

TRAFFIC = slice(FIRST_TRAFFIC_BAND, FIRST_TRAFFIC_BAND + TRAFFIC_BANDS)
NEPERS_PER_DB = float(np.log(10) / 10)


@dataclass
class Causes:
    """What else is heard in a simulated street."""

    is_gust: np.ndarray  # for each slice: wind is most of the sound, and nearly as loud as a vehicle
    is_distant: np.ndarray  # the same, of another road
    distant_times: np.ndarray  # of that road's passes
    distant_widths: np.ndarray


@dataclass
class Trace:
    levels_q4: np.ndarray  # int16[slices, bands], -1 where not heard
    times: np.ndarray  # of each closest approach, rising
    widths: np.ndarray
    classes: np.ndarray  # -1 if unknown
    usual_q4: float  # the level and width of a usual vehicle there
    usual_width: float
    half_lengths: np.ndarray | float = 0.0  # the time in which each vehicle goes half its wheelbase
    causes: Causes | None = None  # unknown for a recording
    is_start: bool = False  # it is too short for a node to have met any vehicle

    def neighbours(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each of `times`: how long since the last pass, its width, how long until the next, and its width."""
        passes = np.concatenate([[-1e9], self.times, [1e9]])
        widths = np.concatenate([[1], self.widths, [1]])
        coming = np.searchsorted(passes, times)
        return times - passes[coming - 1], widths[coming - 1], passes[coming] - times, widths[coming]


def edge_ramps(bands: int) -> np.ndarray:
    """Two ramps, over the lowest and the highest bands: those that wind, wet roads and microphones change most."""
    places = np.linspace(0, 1, bands, dtype=np.float32)
    return np.maximum([1 - 4 * places, 4 * places - 3], 0)


def to_power(decibels: np.ndarray) -> np.ndarray:
    return np.exp(NEPERS_PER_DB * decibels.astype(np.float32, copy=False))


def to_decibels(power: np.ndarray) -> np.ndarray:
    return np.log(power) / NEPERS_PER_DB


def to_levels(power: np.ndarray) -> np.ndarray:
    """`levels_q4` for powers on the scale of `to_power(levels_q4 / 16)`."""
    return np.minimum(16 * to_decibels(np.maximum(power, 1)) + 0.5, MAX_LEVEL_Q4).astype(np.int16)
