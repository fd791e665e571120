"""A causal convolutional network with 4-bit weights, run one step at a time by one kernel from one table.

`motewise.network.convolution.quantise_layers` writes the table, of bytes:

    inputs, layers, outputs, running means, delayed values / 4
    for each layer:  units, taps, dilation, has_mean
        for each of its inputs:  each unit's weight plus 7.5, two to a byte (low half first)
        for each unit:  bias + BIAS_ZERO in three bytes (lowest first), gain, shift

A layer's inputs are the layer before at this step, then at each earlier tap, and then as a running mean if it has one.
Every count of units is a multiple of eight, and (taps - 1) * dilation is 0 or a power of two. The last layer is
linear. The others are ReLU, and residual if they are as wide as the layer before. What a layer reads is in 0..TOP, and
it has at most MAX_INPUTS. So a sum of products is within ±2^22, and within ±2^30 once it is shifted, biased and
multiplied by its gain.
"""

from array import array

from motewise_core.viper import const, micropython, ptr8, ptr16, ptr32, uint

TOP = const(4095)
MAX_INPUTS = const(96)
MAX_UNITS = const(32)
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
def convolve(table: ptr8, sums: ptr32, work: ptr16, delays: ptr16, step: int) -> int:
    """Run one step, on the inputs at the start of `work`.

    `sums` has the outputs, those of the step before, the running means and MAX_UNITS of scratch. `step` counts from 0,
    and may leap back by MEAN_STEPS once it is twice that.
    """
    table = ptr8(table)
    sums = ptr32(sums)
    delays = ptr16(delays)
    outputs = ptr32(sums)
    means = ptr32(uint(sums) + (table[OUTPUT_COUNT] << 3))
    first = uint(means) + (table[_MEANS] << 2)
    count = table[INPUT_COUNT]
    layers = table[_LAYERS]
    table = ptr8(uint(table) + _HEADER_BYTES)
    while layers > 0:
        layers -= 1
        rows = (table[_TAPS] - 1) * table[_DILATION]
        end = count
        back = 0
        while back < rows:
            back += table[_DILATION]
            row = ((step - back) & (rows - 1)) * count
            at = 0
            while at < count:
                work[end + at] = delays[row + at] if step >= back else 0
                if back == rows:  # the oldest row makes room for the newest
                    delays[row + at] = work[at]
                at += 1
            end += count
        delays = ptr16(uint(delays) + ((rows * count) << 1))
        if table[_HAS_MEAN]:
            share_q10 = 1024 // (step + 1 if step < MEAN_STEPS else MEAN_STEPS)
            at = 0
            while at < count:
                x = means[at] + ((((work[at] << _MEAN_SHIFT) - means[at]) * share_q10) >> 10)
                means[at] = x
                work[end + at] = x >> _MEAN_SHIFT
                at += 1
            end += count
            means = ptr32(uint(means) + (count << 2))
        is_residual = count == table[_UNITS]
        count = table[_UNITS]
        table = ptr8(uint(table) + _LAYER_BYTES)
        last = first + (count << 2)
        total = 0
        at = 0
        while at < end:
            x = work[at]
            at += 1
            if x == 0:  # as a third of them are
                table = ptr8(uint(table) + (count >> 1))
                continue
            total += x
            sums = ptr32(first)
            while uint(sums) < last:
                sums[0] = table[0] * x + sums[0]
                sums[1] = (table[0] >> 4) * x + sums[1]
                sums[2] = table[1] * x + sums[2]
                sums[3] = (table[1] >> 4) * x + sums[3]
                sums[4] = table[2] * x + sums[4]
                sums[5] = (table[2] >> 4) * x + sums[5]
                sums[6] = table[3] * x + sums[6]
                sums[7] = (table[3] >> 4) * x + sums[7]
                table = ptr8(uint(table) + 4)
                sums = ptr32(uint(sums) + 32)
        total = (15 * total) >> 1
        sums = ptr32(first)
        at = 0
        while at < count:
            x = sums[0] if at & 1 else sums[0] - (sums[1] << 4)  # cheaper than masking each low half
            sums[0] = 0
            x = ((x - total) >> SUM_SHIFT) + table[0] + (table[1] << 8) + (table[2] << 16) - BIAS_ZERO
            x = (x * table[_GAIN]) >> table[_SHIFT]
            if layers == 0:
                outputs[count + at] = outputs[at]
                outputs[at] = x
            else:
                if is_residual:
                    x += work[at]
                work[at] = 0 if x < 0 else x if x < TOP else TOP
            table = ptr8(uint(table) + _UNIT_BYTES)
            sums = ptr32(uint(sums) + 4)
            at += 1
    return 0


class Convolution:
    """Fill the start of `work` with inputs in 0..TOP, call `step`, and read the start of `outputs_q8`."""

    def __init__(self, table: array) -> None:
        self.work = array("h", bytes(2 * MAX_INPUTS))
        self.outputs_q8 = array("i", bytes(4 * (2 * table[OUTPUT_COUNT] + table[_MEANS] + MAX_UNITS)))
        self._table = table
        self._delays = array("h", range(4 * table[_DELAY_FOURS]))  # a range needs no second block of heap
        self.steps = 0  # set it to 0 to forget all earlier ones

    def step(self) -> None:
        convolve(self._table, self.outputs_q8, self.work, self._delays, self.steps)
        self.steps = self.steps + 1 if self.steps < 2 * MEAN_STEPS - 1 else MEAN_STEPS
