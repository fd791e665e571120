"""Follows a pass with a small HMM, and measures each peak of sound that might have been one."""

from array import array

from motewise_core.decoder import Decoder
from motewise_core.follower import kernels
from motewise_core.follower.kernels import SLOTS, absorb
from motewise_core.model import Model, ModelError
from motewise_core.network import Network
from motewise_core.viper import const

PREFIX = "node.follower."
CLEAR = const(0)
NEARING = const(1)
LEAVING = const(2)
STATES = const(3)
MAX_BRIDGE = const(24)  # slices; after a longer gap the history starts again
_MIN_FALL = const(4)  # slices of falling sound that any peak needs
_OLDEST = const(40)  # a peak is given by this age, or never
_LOOK_EVERY = const(4)


def network(model: Model, name: str, inputs: int) -> Network:
    """One of the follower's networks. Kernels check no bounds, so one made for other features must not get by."""
    found = Network(model, PREFIX + name)
    if len(found.inputs) != inputs:
        raise ModelError("the model's follower is from another release")
    return found


class PeakFinder:
    """When `hear` returns True, a peak lies `age_q4` slices back, about `width_q4` wide, and `shape` describes it."""

    def __init__(self, model: Model) -> None:
        self.trends = array("i", bytes(4 * kernels.TRENDS))
        self.floor_q4 = 0
        self.shape = array("h", bytes(2 * kernels.JUDGE_INPUTS))
        self.age_q4 = 0
        self.width_q4 = 0
        self.top_q4 = 0
        self._history = array("h", range(SLOTS * kernels.COLUMNS))  # with no second copy; `forget` overwrites it
        self._means = array("h", bytes(2 * 4 * kernels.COLUMNS))
        self._weights = array("i", bytes(4 * kernels.BANDS))
        self._envelope = array("h", bytes(2 * SLOTS))
        self._smooth = array("h", bytes(2 * SLOTS))
        self._outline = array("i", bytes(4 * kernels.OUTLINE))
        self._taps = model.tables[PREFIX + "taps"]
        self._trust = model.tables[PREFIX + "trust"]
        self._gains_q4 = model.tables[PREFIX + "gains"]
        self._watch = network(model, "watch.", kernels.WATCH_INPUTS)
        self._decoder = Decoder(model.tables[PREFIX + "arcs"], STATES)
        self._slot = 0
        self._state = CLEAR
        self._wait = 0  # slices until the next look for a peak, or 0 if none is due
        self._pending = False  # the wait is for a peak to fall
        self._oldest = 0  # peaks beyond this age have been given, or came while the road was clear

    def hear(self, levels_q4: array, steps: int) -> bool:
        """Take the slice that comes `steps` after the last one heard. The first needs over MAX_BRIDGE."""
        if steps > MAX_BRIDGE:
            kernels.forget(self._history, self.trends, levels_q4)
            self._decoder.restart()
            self._wait = self._oldest = 0
            self._pending = False
            steps = 1
        watch = self._watch
        decoder = self._decoder
        self.floor_q4 = absorb(self._history, self.trends, levels_q4, watch.inputs, self._slot, steps)
        self._slot = (self._slot + steps) & (SLOTS - 1)
        watch.run_costs(decoder.costs_q8)
        self._state = decoder.step()
        if not self._wait:
            self._oldest = min(self._oldest, _MIN_FALL) + steps
            if self._state != CLEAR:
                self._wait = 2
            return False
        self._oldest = min(self._oldest + steps, _OLDEST)
        self._wait -= steps
        if self._wait > 0 and (self._pending or self._state != CLEAR):
            return False
        return self._look()

    def calm_q8(self) -> int:
        """How much likelier a clear road is than a vehicle close by, in 1/256 nat. 0 while following a pass."""
        if self._wait:
            return 0
        costs_q8 = self._decoder.costs_q8
        return min(costs_q8[NEARING], costs_q8[LEAVING]) - costs_q8[CLEAR]

    def spectrum(self, inputs: array) -> int:
        """Fill a class network's `inputs` for the peak just found, and return its level over all bands."""
        self._average(0, -self.width_q4 - 16, self.width_q4 + 16)
        return kernels.profile(self._means, self.trends, inputs, self._gains_q4)

    def _look(self) -> bool:
        """Give the oldest new peak, if enough of its fall has been heard, and settle when to look again."""
        outline = self._outline
        kernels.average(self._history, self._means, 0, self._slot, 12)
        weight = kernels.weigh(self._means, self.trends, self._weights, self._trust, outline)
        kernels.blend(self._history, self._weights, self._envelope, self._slot, weight)
        kernels.soften(self._envelope, self._smooth, self.trends[kernels.USUAL_WIDTH_Q4])
        top = kernels.pick(self._smooth, self._envelope, outline, self._oldest)
        self._wait = 0 if self._state == CLEAR else _LOOK_EVERY
        self._pending = False
        if not top:
            return False
        self.age_q4 = outline[kernels.AGE_Q4]
        self.width_q4 = width_q4 = outline[kernels.WIDTH_Q4]
        wait = max(_MIN_FALL - top, (width_q4 + (width_q4 >> 2) + 32 - self.age_q4) >> 4)
        if outline[kernels.OPEN] and self._state != CLEAR:
            wait = max(wait, 1 + (top >> 2))
        if wait > 0 and top < _OLDEST - 2 * _LOOK_EVERY:
            self._wait = min(wait, 2 * _LOOK_EVERY)
            self._pending = True
            return False
        self._oldest = top - 2
        if top > 2 * _MIN_FALL:  # another may have come since
            self._wait = 1
        kernels.trace(self._envelope, self.shape, self._taps, self.age_q4, width_q4)
        self._average(0, -(width_q4 >> 1), width_q4 >> 1)
        self._average(1, width_q4, 2 * width_q4)
        self._average(2, -2 * width_q4, -width_q4)
        self._average(3, 2 * width_q4 + 16, 4 * width_q4 + 16)
        self.top_q4 = kernels.describe(self._means, self.trends, self.shape, outline)
        return True

    def _average(self, part: int, near_q4: int, far_q4: int) -> None:
        """Average the history between two ages, counted from the peak's, into one part of the means."""
        near = min(max((self.age_q4 + near_q4 + 8) >> 4, 0), SLOTS - 1)
        far = min(max((self.age_q4 + far_q4 + 8) >> 4, near), SLOTS - 1)
        kernels.average(self._history, self._means, part * kernels.COLUMNS, self._slot - near, far - near + 1)
