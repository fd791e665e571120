"""A causal convolutional network with 4-bit weights, run one step at a time by one kernel from one table.

`motewise.network.convolution.quantise_layers` writes the table, of bytes:

    inputs, layers, outputs, running means, delayed values / 4
    for each layer:  units, taps, dilation, has_mean
        for each four units:
            for each of the layer's inputs: the four weights, each plus 7.5, in two bytes (low half first)
            for each of the four units: bias + BIAS_ZERO in three bytes (lowest first), gain, shift

A layer's inputs are the layer before at this step, then at each earlier tap, and then as a running mean if it has one.
Every count of units is a multiple of four, and (taps - 1) * dilation is 0 or a power of two. The last layer is
linear. The others are ReLU, and residual if they are as wide as the layer before. What a layer reads is in 0..TOP, and
it has at most MAX_INPUTS. So a sum of products is within ±2^22, and within ±2^30 once it is shifted, biased and
multiplied by its gain.
"""

from array import array

from motewise_core.viper import const, micropython, ptr8, ptr16, ptr32, uint

TOP = const(4095)
MAX_INPUTS = const(96)
BIAS_ZERO = const(1 << 21)
SUM_SHIFT = const(1)
MEAN_STEPS = const(128)  # a running mean is of all steps until there are this many, and exponential from then
_MEAN_SHIFT = const(8)

# Offsets in the table: of its header, then of a layer's and a unit's bytes.
INPUT_COUNT = const(0)
_LAYERS = const(1)
OUTPUT_COUNT = const(2)
_MEANS = const(3)
_DELAY_FOURS = const(4)
_HEADER_BYTES = const(5)
_UNITS = const(0)
_TAPS = const(1)
_DILATION = const(2)
_HAS_MEAN = const(3)
_LAYER_BYTES = const(4)
_GAIN = const(3)
_SHIFT = const(4)
_UNIT_BYTES = const(5)


@micropython.viper
def convolve(table: ptr8, x: int, work: ptr16, delays: ptr16, words: ptr32, step: int) -> int:
    """Run one step, on the inputs at the start of `work`. `x` is scratch, passed to get it a register.

    `words` has the outputs and then the running means. `step` counts from 0, and may leap back by MEAN_STEPS once it
    is twice that.
    """
    table = ptr8(table)
    work = ptr16(work)
    delays = ptr16(delays)
    words = ptr32(words)
    means = ptr32(uint(words) + (table[OUTPUT_COUNT] << 2))
    count = table[INPUT_COUNT]
    layers = table[_LAYERS]
    table = ptr8(uint(table) + _HEADER_BYTES)
    first = uint(work)
    other = first + (MAX_INPUTS << 1)
    while layers > 0:
        layers -= 1
        work = ptr16(first)
        rows = (table[_TAPS] - 1) * table[_DILATION]
        end = count
        back = 0
        while back < rows:
            back += table[_DILATION]
            row = ((step - back) & (rows - 1)) * count
            unit = 0
            while unit < count:
                work[end + unit] = delays[row + unit] if step >= back else 0
                if back == rows:  # the oldest row makes room for the newest
                    delays[row + unit] = work[unit]
                unit += 1
            end += count
        delays = ptr16(uint(delays) + ((rows * count) << 1))
        if table[_HAS_MEAN]:
            share_q10 = 1024 // (step + 1 if step < MEAN_STEPS else MEAN_STEPS)
            unit = 0
            while unit < count:
                x = means[unit] + ((((work[unit] << _MEAN_SHIFT) - means[unit]) * share_q10) >> 10)
                means[unit] = x
                work[end + unit] = x >> _MEAN_SHIFT
                unit += 1
            end += count
            means = ptr32(uint(means) + (count << 2))
        offset = 0
        unit = 0
        while unit < end:
            offset += work[unit]
            unit += 1
        offset = (15 * offset) >> 1
        last = first + (end << 1)
        results = ptr16(other)
        is_residual = count == table[_UNITS]
        count = table[_UNITS]
        table = ptr8(uint(table) + _LAYER_BYTES)
        unit = 0
        while unit < count:
            # Four units share each load of an input. Written as `product + sum`, viper spills least.
            a = 0
            b = 0
            c = 0
            d = 0
            work = ptr16(first)
            while uint(work) < last:
                x = work[0]
                a = table[0] * x + a
                b = (table[0] >> 4) * x + b
                c = table[1] * x + c
                d = (table[1] >> 4) * x + d
                x = work[1]
                a = table[2] * x + a
                b = (table[2] >> 4) * x + b
                c = table[3] * x + c
                d = (table[3] >> 4) * x + d
                x = work[2]
                a = table[4] * x + a
                b = (table[4] >> 4) * x + b
                c = table[5] * x + c
                d = (table[5] >> 4) * x + d
                x = work[3]
                a = table[6] * x + a
                b = (table[6] >> 4) * x + b
                c = table[7] * x + c
                d = (table[7] >> 4) * x + d
                table = ptr8(uint(table) + 8)
                work = ptr16(uint(work) + 8)
            a -= b << 4  # cheaper than masking each low half
            c -= d << 4
            work = ptr16(first)
            end = unit + 4
            while unit < end:
                x = ((a - offset) >> SUM_SHIFT) + table[0] + (table[1] << 8) + (table[2] << 16) - BIAS_ZERO
                x = (x * table[_GAIN]) >> table[_SHIFT]
                if layers == 0:
                    words[unit] = x
                else:
                    if is_residual:
                        x += work[unit]
                    results[unit] = 0 if x < 0 else x if x < TOP else TOP
                a = b
                b = c
                c = d
                table = ptr8(uint(table) + _UNIT_BYTES)
                unit += 1
        other = first
        first = uint(results)
    return 0


class Convolution:
    """Fill the start of `work` with inputs in 0..TOP, call `step`, and read the start of `outputs_q8`."""

    def __init__(self, table: array) -> None:
        self.work = array("h", bytes(4 * MAX_INPUTS))
        self.outputs_q8 = array("i", bytes(4 * (table[OUTPUT_COUNT] + table[_MEANS])))
        self._table = table
        self._delays = array("h", range(4 * table[_DELAY_FOURS]))  # a range needs no second block of heap
        self.steps = 0  # set it to 0 to forget all earlier ones

    def step(self) -> None:
        convolve(self._table, 0, self.work, self._delays, self.outputs_q8, self.steps)
        self.steps = self.steps + 1 if self.steps < 2 * MEAN_STEPS - 1 else MEAN_STEPS
