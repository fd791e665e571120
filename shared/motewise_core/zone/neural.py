"""The neural fuser: a network at the head that sees the recent loudness along the whole zone.

Reports are first blended onto four evenly spaced stations, so one network serves any number of nodes
at any spacing, and a node that is idle or lost just leaves its stations to its neighbours.
"""

from array import array

from motewise_core.model import Model
from motewise_core.network import Network
from motewise_core.viper import const, micropython, ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.zone.fusion import Report

STATIONS = const(4)
HISTORY = const(20)  # epochs of loudness
MEMORIES = const(3)  # of the nodes' costs: this epoch's, and means over about 4 and 16 epochs
FRESH = const(16)  # a new report's trust, which falls to a quarter with each epoch of silence
_COST_CAP_Q4 = const(96)


def input_count(states: int) -> int:
    return STATIONS * (HISTORY + 1) + MEMORIES * states


def nearness(layout: "Layout") -> array:
    """[station, node] in 1..1024, halving at a tenth of the zone and then falling as the fourth power."""
    start_cm, end_cm = layout["zone_cm"]
    length_cm = max(1, end_cm - start_cm)
    table = array("h")
    for station in range(STATIONS):
        station_cm = start_cm + length_cm * (2 * station + 1) // (2 * STATIONS)
        for node in layout["nodes"]:
            apart_q4 = min(160 * abs(node[1] - station_cm) // length_cm, 128)
            table.append(1 + (1023 << 16) // (65536 + apart_q4**4))
    return table


@micropython.viper
def blend_reports(heard: ptr16, near: ptr16, inputs: ptr16, nodes: int, states: int) -> int:
    """Add one epoch to the network's inputs, and age the reports. Returns their total trust.

    `heard` has for each node its trust, its rise and its cost of each state, the last two in 0..255.
    `inputs` has each station's rise_q4 (in dB) for HISTORY epochs, newest first; how well each station is
    covered; and the costs_q8. With 256 nodes a sum is at most 2^8 * 2^4 * 2^10 * 255, under 2^30.
    """
    stride = states + 2
    at = STATIONS * HISTORY - 1
    while at >= STATIONS:
        inputs[at] = inputs[at - STATIONS]
        at -= 1
    station = 0
    while station < STATIONS:
        total = 0
        weights = 0
        node = 0
        while node < nodes:
            weight = heard[node * stride] * near[station * nodes + node]
            total += weight * heard[node * stride + 1]
            weights += weight
            node += 1
        inputs[station] = total // ((weights + 7) >> 3) if weights else 0
        inputs[STATIONS * HISTORY + station] = weights >> 4 if weights < 4096 else 256
        station += 1
    at = STATIONS * (HISTORY + 1)
    state = 0
    while state < states:
        total = 0
        weights = 0
        node = 0
        while node < nodes:
            weight = heard[node * stride] * (heard[node * stride + 1] + 2)  # a louder node is nearer the vehicle
            cost = heard[node * stride + 2 + state]
            total += weight * (cost if cost < _COST_CAP_Q4 else _COST_CAP_Q4)
            weights += weight
            node += 1
        if weights:
            inputs[at] = (total << 2) // weights << 2
        inputs[at + 1] += (inputs[at] - inputs[at + 1]) >> 2
        inputs[at + 2] += (inputs[at] - inputs[at + 2]) >> 4
        at += MEMORIES
        state += 1
    total = 0
    node = 0
    while node < nodes:
        total += heard[node * stride]
        heard[node * stride] = heard[node * stride] >> 2
        node += 1
    return total


class NeuralFuser:
    def __init__(self, model: Model, layout: "Layout") -> None:
        self.lag_epochs = model.meta["zone"]["lag_epochs"]  # the nodes' costs lag by the same
        self._states = len(model.meta["zone"]["states"])
        self._network = Network(model, "head.neural.")
        self._near = nearness(layout)
        self._heard = array("h", bytes(2 * len(layout["nodes"]) * (self._states + 2)))

    def fuse(self, reports: "list[Report]") -> int:
        heard, states = self._heard, self._states
        at = 0
        for report in reports:
            if report.fresh:
                heard[at] = FRESH
                heard[at + 1] = report.rise_q1
                for state in range(states):
                    heard[at + 2 + state] = report.costs_q4[state]
            at += states + 2
        blend_reports(heard, self._near, self._network.inputs, len(reports), states)
        return self._network.run()

    def outlier(self, reports: "list[Report]", state: int) -> int:
        """None: the node that differs from the rest is the one beside the vehicle, which is worth most here."""
        return -1
