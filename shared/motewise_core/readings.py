"""Fuses one reading from each sensor into a number or a class: cleaning, then the integer networks.

Readings are int16 about each sensor's mean. The cleaner's table has, for each sensor: its tolerance,
its persistence_q12, and the weight_q12 (stored plus 2^14) of every sensor in the estimate of it.
"""

from array import array

from motewise_core.model import Model
from motewise_core.network import Network
from motewise_core.viper import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class NumberScale(TypedDict, total=False):
        """A number is centre + step * output_q8. A model for classes has neither."""

        centre: float
        step: float

    class FuseSettings(NumberScale):
        """A model's `meta["fuse"]`, under the stored names."""

        classes: list[str]  # empty for a number
        means: list[float]  # a reading is encoded as (reading - mean) * gain
        gains: list[float]
        parts: list[str]  # the table prefixes of the networks whose outputs are added
        method: str
        memory: bool  # whether each reading's recent change is an input too


MISSING = const(-32768)
LIMIT = const(16000)  # a reading further from its mean is impossible
WEIGHT_ZERO = const(1 << 14)
TRUSTED = const(32767)  # the tolerance of a sensor that the others cannot check
STATE_WORDS = const(5)
MEMORY_SHIFT = const(3)  # the recent mean spans about 8 rows
_ZERO = const(1 << 16)  # keeps the state's words positive
_SWEEPS = const(8)  # Gauss-Seidel iterations that impute the missing readings
_PERSISTENCE = const(1)  # offsets in a sensor's row of the table, which starts with its tolerance
_WEIGHTS = const(2)


@micropython.viper
def clean_readings(table: ptr16, state: ptr32, readings: ptr16, features: ptr16, count: int) -> int:
    """Write `count` cleaned readings, then how far each is from its recent mean. Returns how many were usable.

    A missing reading becomes the others' estimate of it, plus what is left of its last difference from that
    estimate. One too far from the estimate is treated as missing, worst first, while a majority remains.

    `state` holds `count` words each of: value + _ZERO, difference + _ZERO, recent mean_q4 + 16 _ZERO (all 0 at
    first), whether it is missing, and this row's difference + _ZERO.
    A product is under 2^28, so 256 of them shifted by 8 are too.
    """
    differences = count
    means = count << 1
    absent = means + count
    residuals = absent + count
    usable = count
    sensor = 0
    while sensor < count:
        if state[means + sensor] == 0:
            state[sensor] = _ZERO
            state[differences + sensor] = _ZERO
        value = ((readings[sensor] ^ 0x8000) & 0xFFFF) - 0x8000
        if value < 0 - LIMIT or value > LIMIT:
            state[absent + sensor] = 1
            usable -= 1
        else:
            state[absent + sensor] = 0
            state[sensor] = value + _ZERO
        sensor += 1
    # The sweeps that estimate the missing come first; sweep 0 checks the rest.
    sweep = _SWEEPS if usable < count else 0
    while sweep >= 0:
        worst = -1
        worst_q4 = 16  # the largest residual over its tolerance; it must exceed 1
        sensor = 0
        while sensor < count:
            at = sensor * (count + _WEIGHTS)
            missing = state[absent + sensor]
            if missing == (1 if sweep else 0):
                estimate = 0
                other = 0
                while other < count:
                    estimate += ((table[at + _WEIGHTS + other] - WEIGHT_ZERO) * (state[other] - _ZERO)) >> 8
                    other += 1
                estimate = (estimate + 8) >> 4
                if missing:
                    value = ((state[differences + sensor] - _ZERO) * table[at + _PERSISTENCE] + 2048) >> 12
                    state[residuals + sensor] = value + _ZERO
                    value += estimate
                else:
                    value = state[sensor] - _ZERO - estimate
                if value > LIMIT:
                    value = LIMIT
                if value < 0 - LIMIT:
                    value = 0 - LIMIT
                if missing:
                    state[sensor] = value + _ZERO
                else:
                    state[residuals + sensor] = value + _ZERO
                    if value < 0:
                        value = 0 - value
                    if (value << 4) // table[at] > worst_q4:
                        worst_q4 = (value << 4) // table[at]
                        worst = sensor
            sensor += 1
        sweep -= 1
        if worst >= 0 and ((usable - 1) << 1) > count:
            state[absent + worst] = 1
            usable -= 1
            sweep = _SWEEPS
    sensor = 0
    while sensor < count:
        state[differences + sensor] = state[residuals + sensor]
        value = state[sensor]
        mean_q4 = state[means + sensor]
        if mean_q4 == 0:
            mean_q4 = value << 4
        mean_q4 += ((value << 4) - mean_q4) >> MEMORY_SHIFT
        state[means + sensor] = mean_q4
        features[sensor] = value - _ZERO
        features[count + sensor] = value - ((mean_q4 + 8) >> 4)
        sensor += 1
    return usable


class ReadingsFuser:
    """Runs a model from `motewise fuse train`. Fill `readings` (or use `encode`), call `run`, read `outputs_q8`."""

    def __init__(self, model: Model) -> None:
        self._settings: FuseSettings = model.meta["fuse"]
        count = len(self._settings["means"])
        self.readings = array("h", bytes(2 * count))
        self.usable = 0
        self._table = model.tables["head.fuse.cleaner"]
        self._state = array("i", bytes(4 * STATE_WORDS * count))
        self._features = array("h", bytes(4 * count))
        self._networks = [Network(model, prefix) for prefix in self._settings["parts"]]
        for network in self._networks:
            network.inputs = self._features  # one without memory reads only the first half
        self.outputs_q8 = self._networks[0].outputs_q8

    def encode(self, sensor: int, reading: "float | None") -> None:
        """Set one sensor's reading, in the table's own unit."""
        settings = self._settings
        value = LIMIT + 1 if reading is None else (reading - settings["means"][sensor]) * settings["gains"][sensor]
        self.readings[sensor] = round(value) if -LIMIT <= value <= LIMIT else MISSING

    def run(self) -> int:
        """Take one row. Returns the class's index; with `usable` 0 the result means nothing."""
        self.usable = clean_readings(self._table, self._state, self.readings, self._features, len(self.readings))
        best = self._networks[0].run()
        if len(self._networks) > 1:  # a number is a line plus what a network adds to it
            self._networks[1].run()
            self.outputs_q8[0] += self._networks[1].outputs_q8[0]
        return best

    def number(self) -> float:
        """The last row's result in the target's own unit."""
        return self._settings["centre"] + self._settings["step"] * self.outputs_q8[0]
