"""One node's band levels, with the passes in them. Times and widths are in slices, and slice `i` is centred on `i`."""

from dataclasses import dataclass

import numpy as np

from motewise_core.follower.kernels import FIRST_TRAFFIC_BAND, TRAFFIC_BANDS

TRAFFIC = slice(FIRST_TRAFFIC_BAND, FIRST_TRAFFIC_BAND + TRAFFIC_BANDS)


@dataclass
class Trace:
    levels_q4: np.ndarray  # int16[slices, bands], -1 where not heard
    times: np.ndarray  # of each closest approach, rising
    widths: np.ndarray
    classes: np.ndarray  # -1 if unknown


def edge_ramps(bands: int) -> np.ndarray:
    """Two ramps, over the lowest and the highest bands: those that wind, wet roads and microphones change most."""
    places = np.linspace(0, 1, bands, dtype=np.float32)
    return np.maximum([1 - 4 * places, 4 * places - 3], 0)
