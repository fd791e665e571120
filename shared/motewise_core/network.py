"""The one network: dense layers in fixed point, run by one kernel from one table.

`motewise.network.quantise` writes the table. Its words are all in 0..2^30, in this order:

    inputs, layers
    for each input:  low + 32768, span, gain_q16     (clamped to its range, then scaled to 0..TOP)
    for each layer:  units, activation, zero
        for each four units:
            for each input of the layer: two words, each with two 14-bit weights (stored plus `zero`)
            for each of the four units: bias + BIAS_ZERO, shift
    if any layer is sigmoid, SIGMOID_POINTS values

Bounds, for any input: what a layer reads is in 0..TOP, a stored weight is in 0..2 * zero, and
`quantise` keeps 2 * zero * TOP * (the layer's inputs) under 2^30. So a sum of products is in
0..2^30, it is within ±2^29 once `zero` is taken out, and within ±2^30 with its bias.
"""

from array import array

from motewise_core.viper import const, micropython, ptr16, ptr32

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


@micropython.viper
def forward(table: ptr32, work: ptr32, inputs: ptr16, outputs_q8: ptr32, sigmoid_at: int) -> int:
    """Run the network and return its largest output's index. `work` has a word per input and hidden unit."""
    count = table[0]
    layers = table[1]
    at = 2
    total = 0
    put = 0
    while put < count:
        x = ((inputs[put] ^ 0x8000) & 0xFFFF) - table[at]
        if x < 0:
            x = 0
        if x > table[at + 1]:
            x = table[at + 1]
        x = (x * table[at + 2] + 0x8000) >> 16
        work[put] = x
        total += x
        at += 3
        put += 1
    first = 0
    best = 0
    highest = 0
    while layers > 0:
        layers -= 1
        last = put
        end = put + table[at]
        activation = table[at + 1]
        offset = total * table[at + 2] + BIAS_ZERO
        at += 3
        total = 0
        while put < end:
            # Four units share each load of an input, and two share each load of weights.
            a = 0
            b = 0
            c = 0
            d = 0
            get = first
            while get < last:
                x = work[get]
                pair = table[at]
                a += (pair & 0xFFFF) * x
                b += (pair >> 16) * x
                pair = table[at + 1]
                c += (pair & 0xFFFF) * x
                d += (pair >> 16) * x
                at += 2
                get += 1
            get = at
            at += 8
            while get < at and put < end:
                x = (a - offset + table[get]) >> table[get + 1]
                if activation == LINEAR:
                    outputs_q8[put - last] = x
                    if put == last or x > highest:
                        highest = x
                        best = put - last
                else:
                    if activation == SIGMOID:
                        x += SIGMOID_EDGE_Q8
                        if x < 0:
                            x = 0
                        if x > SIGMOID_EDGE_Q8 << 1:
                            x = SIGMOID_EDGE_Q8 << 1
                        pair = sigmoid_at + (x >> 5)
                        x = table[pair] + (((table[pair + 1] - table[pair]) * (x & 31) + 16) >> 5)
                    if x < 0:
                        x = 0
                    if x > TOP:
                        x = TOP
                    work[put] = x
                    total += x
                a = b
                b = c
                c = d
                get += 2
                put += 1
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
        self.table = model.tables[prefix + "net"]
        self.sizes = model.tables[prefix + "sizes"]
        self.inputs = array("h", bytes(2 * self.sizes[0]))
        self.outputs_q8 = array("i", bytes(4 * self.sizes[-1]))
        self._work = array("i", bytes(4 * (sum(self.sizes) - self.sizes[-1])))
        self._sigmoid_at = len(self.table) - SIGMOID_POINTS

    def run(self) -> int:
        """Compute `outputs_q8` and return the index of the largest, the first of equals."""
        return forward(self.table, self._work, self.inputs, self.outputs_q8, self._sigmoid_at)

    def run_costs(self, costs_q8: array) -> int:
        """`run`, and also give a decoder each class's cost: 0 for the likeliest, in 1/256 nat."""
        return class_costs(self.outputs_q8, costs_q8, len(self.outputs_q8), self.run())
