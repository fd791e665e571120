"""The one network: dense layers in fixed point, run by one kernel from one table.

`motewise.network.quantise` writes the table, of 16-bit words that are not negative:

    inputs, layers, points, and that many values of the sigmoid (none for ReLU)
    for each input:  low + 32768, span (both unsigned), gain, shift      (clamped, then scaled to 0..TOP)
    for each layer:  units, activation, zero
        for each four units:
            for each input of the layer, padded to fours with 0: the four weights, each plus `zero`
            for each of the four units: bias + BIAS_ZERO in two 15-bit halves, shift

Bounds, for any input: what a layer reads is in 0..TOP, a stored weight is in 0..2 * zero, and
`quantise` keeps 2 * zero * TOP * (the layer's inputs) under 2^30. So a sum of products is in
0..2^30, it is within ±2^29 once `zero` is taken out, and within ±2^30 with its bias.
"""

from array import array

from motewise_core.viper import const, micropython, ptr16, ptr32, uint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.model import Model

TOP = const(4095)
BIAS_ZERO = const(1 << 29)
LINEAR = const(0)
RELU = const(1)
SIGMOID = const(2)
SIGMOID_POINTS = const(146)  # every 1/8 from -9 to 9, and one more to interpolate towards
SIGMOID_EDGE_Q8 = const(9 << 8)
_COST_CAP_Q8 = const(1 << 20)  # the decoder's

# Offsets in the table: of its header, then of an input's, a layer's and a unit's words.
_INPUTS = const(0)
_LAYERS = const(1)
_POINTS = const(2)
_HEADER_BYTES = const(6)
_LOW = const(0)
_SPAN = const(1)
_GAIN = const(2)
_INPUT_SHIFT = const(3)
_INPUT_BYTES = const(8)
_UNITS = const(0)
_ACTIVATION = const(1)
_ZERO = const(2)
_LAYER_BYTES = const(6)
_BIAS_HIGH = const(0)
_BIAS_LOW = const(1)
_UNIT_SHIFT = const(2)
_UNIT_BYTES = const(6)


@micropython.viper
def forward(table: ptr16, x: int, work: ptr16, inputs: ptr16, outputs_q8: ptr32) -> int:
    """Run the network and return its largest output's index. `x` is scratch, passed to get it a register."""
    table = ptr16(table)
    work = ptr16(work)
    inputs = ptr16(inputs)
    count = table[_INPUTS]
    layers = table[_LAYERS]
    curve = ptr16(uint(table) + _HEADER_BYTES)
    table = ptr16(uint(table) + _HEADER_BYTES + (table[_POINTS] << 1))
    first = uint(work)
    last = first + (count << 1)
    total = 0
    while uint(work) < last:
        x = ((inputs[0] ^ 0x8000) & 0xFFFF) - (table[_LOW] & 0xFFFF)
        if x < 0:
            x = 0
        elif x > table[_SPAN] & 0xFFFF:
            x = table[_SPAN] & 0xFFFF
        x = (table[_GAIN] * x) >> table[_INPUT_SHIFT]
        work[0] = x
        total += x
        table = ptr16(uint(table) + _INPUT_BYTES)
        work = ptr16(uint(work) + 2)
        inputs = ptr16(uint(inputs) + 2)
    best = 0
    highest = 0
    while layers > 0:
        layers -= 1
        last = first + (((count + 3) >> 2) << 3)
        results = ptr16(last)
        count = table[_UNITS]
        activation = table[_ACTIVATION]
        offset = table[_ZERO] * total + BIAS_ZERO
        table = ptr16(uint(table) + _LAYER_BYTES)
        total = 0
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
                b = table[1] * x + b
                c = table[2] * x + c
                d = table[3] * x + d
                x = work[1]
                a = table[4] * x + a
                b = table[5] * x + b
                c = table[6] * x + c
                d = table[7] * x + d
                x = work[2]
                a = table[8] * x + a
                b = table[9] * x + b
                c = table[10] * x + c
                d = table[11] * x + d
                x = work[3]
                a = table[12] * x + a
                b = table[13] * x + b
                c = table[14] * x + c
                d = table[15] * x + d
                table = ptr16(uint(table) + 32)
                work = ptr16(uint(work) + 8)
            end = unit + 4
            while unit < end:
                x = (a - offset + (table[_BIAS_HIGH] << 15) + table[_BIAS_LOW]) >> table[_UNIT_SHIFT]
                if unit >= count:
                    x = 0
                elif activation == LINEAR:
                    outputs_q8[unit] = x
                    if unit == 0 or x > highest:
                        highest = x
                        best = unit
                else:
                    if activation == SIGMOID:
                        x += SIGMOID_EDGE_Q8
                        if x < 0:
                            x = 0
                        elif x > SIGMOID_EDGE_Q8 << 1:
                            x = SIGMOID_EDGE_Q8 << 1
                        a = curve[x >> 5]
                        x = a + (((curve[(x >> 5) + 1] - a) * (x & 31) + 16) >> 5)
                    elif x < 0:
                        x = 0
                    elif x > TOP:
                        x = TOP
                    results[unit] = x
                    total += x
                a = b
                b = c
                c = d
                table = ptr16(uint(table) + _UNIT_BYTES)
                unit += 1
        first = last
    return best


@micropython.viper
def class_costs(outputs_q8: ptr32, costs_q8: ptr32, count: int, best: int) -> int:
    """How far each output is below the best. The mask undoes the unix port's unsigned loads."""
    at = 0
    while at < count:
        # Halving both first keeps the difference within 30 bits; the low bits then put it right.
        cost = ((outputs_q8[best] >> 1) - (outputs_q8[at] >> 1)) & 0x3FFFFFFF
        if cost < _COST_CAP_Q8 >> 1:
            costs_q8[at] = (cost << 1) + (outputs_q8[best] & 1) - (outputs_q8[at] & 1)
        else:
            costs_q8[at] = _COST_CAP_Q8
        at += 1
    return best


class Network:
    """The network stored under `prefix`. Fill `inputs`, call `run`, and read `outputs_q8`."""

    def __init__(self, model: "Model", prefix: str) -> None:
        self.table = model.tables[prefix + "layers"]
        self._page = model.pages.get(prefix + "layers")
        self.sizes = model.tables[prefix + "sizes"]
        self.inputs = array("h", bytes(2 * self.sizes[0]))
        self.outputs_q8 = array("i", bytes(4 * self.sizes[-1]))
        self.work = array("h", bytes(2 * sum((size + 3) & ~3 for size in self.sizes[:-1])))

    def run(self) -> int:
        """Compute `outputs_q8` and return the index of the largest, the first of equals."""
        if self._page:
            stream, offset = self._page
            stream.seek(offset)
            stream.readinto(self.table)
        return forward(self.table, 0, self.work, self.inputs, self.outputs_q8)

    def run_costs(self, costs_q8: array) -> int:
        """`run`, and also give a decoder each class's cost: 0 for the likeliest, in 1/256 nat."""
        return class_costs(self.outputs_q8, costs_q8, len(self.outputs_q8), self.run())
