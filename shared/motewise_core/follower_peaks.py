"""Follows a pass with a small HMM, and measures each peak of sound that might have been one."""

from array import array

from motewise_core import follower_kernels as kernels
from motewise_core.decoder import Decoder
from motewise_core.follower_kernels import absorb
from motewise_core.network import Network
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.model import Model

PREFIX = "node.follower."
CLEAR = const(0)
NEARING = const(1)
LEAVING = const(2)
STATES = const(3)
LONGEST_BRIDGE = const(24)  # slices; after a longer gap the history starts again
_LEAST_WAIT = const(4)  # slices of falling sound that any peak needs
_LONGEST_WAIT = const(40)
_NARROWEST_Q4 = const(12)
_WIDEST_Q4 = const(30 << 4)


class PeakFinder:
    """When `hear` returns True, a peak lies `age_q4` slices back, about `width_q4` wide, and `shape` describes it."""

    def __init__(self, model: "Model") -> None:
        self.trends = array("i", bytes(4 * kernels.TRENDS))
        self.floors_q8 = 0  # summed over the bands
        self.shape = array("h", bytes(2 * kernels.JUDGE_INPUTS))
        self.age_q4 = 0
        self.width_q4 = 0
        self.tops_q4 = 0  # the peak's levels, summed over the bands
        self._history = array("h", bytes(2 * kernels.SLOTS * kernels.COLUMNS))
        self._means = array("h", bytes(2 * 4 * kernels.COLUMNS))
        self._weights = array("i", bytes(4 * kernels.BANDS))
        self._envelope = array("h", bytes(2 * kernels.SLOTS))
        self._smooth = array("h", bytes(2 * kernels.SLOTS))
        self._outline = array("i", bytes(4 * kernels.OUTLINE))
        self._taps = model.tables[PREFIX + "taps"]
        self._trust = model.tables[PREFIX + "trust"]
        self._gains_q4 = model.tables[PREFIX + "gains"]
        self._watch = Network(model, PREFIX + "watch.")
        self._decoder = Decoder(model.tables[PREFIX + "arcs"], STATES)
        self._slot = 0
        self._state = CLEAR
        self._wait = 0  # slices until the pending peak is looked at again, or 0 with none pending
        self._pending_age = 0
        self._last_age = kernels.SLOTS  # of the recent end of the peak last given

    def hear(self, levels_q4: array, steps: int) -> bool:
        """Take the slice that comes `steps` after the last one heard. The first needs over LONGEST_BRIDGE."""
        if steps > LONGEST_BRIDGE:
            kernels.forget(self._history, self.trends, levels_q4)
            self._decoder.restart()
            self._state = CLEAR
            self._wait = 0
            self._last_age = kernels.SLOTS
            steps = 1
        watch = self._watch
        decoder = self._decoder
        self.floors_q8 = absorb(self._history, self.trends, levels_q4, watch.inputs, self._slot, steps, 4096 // steps)
        self._slot = (self._slot + steps) & 127
        watch.run_costs(decoder.costs_q8)
        state = decoder.step()
        turned = state != self._state and state != NEARING and (state == LEAVING or self._state == NEARING)
        self._state = state
        if self._last_age < 128:
            self._last_age += steps
        if self._wait:
            self._pending_age += steps
            self._wait = max(self._wait - steps, 0)
            return self._wait == 0 and self._look()
        if turned:
            self._pending_age = 1
            return self._look()
        return False

    def calm_q8(self) -> int:
        """How much likelier a clear road is than a vehicle close by, in 1/256 nat. 0 while following a pass."""
        if self._wait or self._state != CLEAR:
            return 0
        costs_q8 = self._decoder.costs_q8
        return min(costs_q8[NEARING], costs_q8[LEAVING]) - costs_q8[CLEAR]

    def spectrum(self, inputs: array) -> int:
        """Fill a class network's `inputs` for the peak just found, and return its level over all bands."""
        self._average(0, -self.width_q4 - 16, self.width_q4 + 16)
        return kernels.profile(self._means, self.trends, inputs, self._gains_q4)

    def _look(self) -> bool:
        """Measure the pending peak. Give it if enough of its fall has been heard; otherwise wait or drop it."""
        outline = self._outline
        start = min(self._pending_age, (kernels.SLOTS >> 1) - 1)
        self.age_q4 = start << 4
        self._average(0, -24, 24)
        total = kernels.weigh(self._means, self.trends, self._weights, self._trust, outline)
        outline[kernels.EXCESS_Q4] = (outline[kernels.EXCESS_Q4] << 4) // total
        kernels.blend(self._history, self._weights, self._envelope, self._slot, (1 << 20) // total)
        top = kernels.climb(self._envelope, self._smooth, outline, start)
        if top >= self._last_age:
            return False
        area_q4 = outline[kernels.AREA_Q4]
        self.age_q4 = (outline[kernels.MOMENT_Q4] << 4) // area_q4
        # Within half power, a pass's level encloses 1.24 widths times that depth.
        self.width_q4 = min(max(13 * area_q4 // outline[kernels.DEPTH_Q4], _NARROWEST_Q4), _WIDEST_Q4)
        wait = max(_LEAST_WAIT - top, (self.width_q4 + (self.width_q4 >> 2) + 32 - self.age_q4) >> 4)
        if outline[kernels.NEAR_AGE] == 0 and self._state != CLEAR:
            wait = max(wait, 1 + (top >> 2))
        if wait > 0 and top < _LONGEST_WAIT:
            self._wait = min(wait, 8)
            self._pending_age = top
            return False
        self._last_age = max(top - max(self.width_q4 >> 5, 2), 1)
        self._describe()
        return True

    def _describe(self) -> None:
        width_q4 = self.width_q4
        shape = self.shape
        box_q4 = max(16, (3 * width_q4) >> 3)
        kernels.trace(self._envelope, shape, self._taps, self.age_q4, width_q4, box_q4, 65536 // box_q4)
        self._average(0, -(width_q4 >> 1), width_q4 >> 1)
        self._average(1, width_q4, 2 * width_q4)
        self._average(2, -2 * width_q4, -width_q4)
        self._average(3, 2 * width_q4 + 16, 4 * width_q4 + 16)
        self.tops_q4 = kernels.describe(self._means, self.trends, shape)
        at = kernels.SCALARS_AT
        shape[at] = width_q4
        shape[at + 1] = 4096 // width_q4
        shape[at + 2] = min((self.age_q4 << 4) // width_q4, 64)
        shape[at + 3] = self._outline[kernels.EXCESS_Q4]
        shape[at + 4] = min(self._outline[kernels.JITTER_Q4], 512)

    def _average(self, part: int, near_q4: int, far_q4: int) -> None:
        """Average the history between two ages, counted from the peak's, into one part of the means."""
        near = min(max((self.age_q4 + near_q4 + 8) >> 4, 0), kernels.SLOTS - 1)
        far = min(max((self.age_q4 + far_q4 + 8) >> 4, near), kernels.SLOTS - 1)
        rows = far - near + 1
        kernels.average(self._history, self._means, part * kernels.COLUMNS, self._slot - near, rows, 65536 // rows)
