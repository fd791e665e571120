"""A small cluster in memory, on a hand-made model: the louder it is, the more vehicles there are."""

from array import array

from motewise_core.model import Model
from motewise_core.policies import POLICIES
from motewise_core.radio.head import Head
from motewise_core.road import records
from motewise_core.road.counter import Counter
from motewise_core.road.node import Node
from motewise_core.ticks import ticks_add
from motewise_core.zone import reporter as zone
from motewise_core.zone.fusion import FUSERS

KEY = "00112233445566778899aabbccddeeff"
SLICE_MS = 128
LOUDNESS_Q4 = (1000, 1320, 1640)  # of each state


def loudness_model():
    signal = {"rate_hz": 16000, "frame": 512, "slice_frames": 4, "epoch_slices": 4, "band_edges": list(range(2, 27))}
    states = {"states": [[0], [1], [2]], "emission": "histogram", "lag_epochs": 0, "lowest_q4": 900}
    model = Model("road", {"signal": signal, "classes": ["car"], "zone": states})
    arcs = [2, 0, 20, 1, 600, 3, 0, 600, 1, 20, 2, 600, 2, 1, 600, 2, 20]
    model.add("all.zone.arcs", "h", [len(arcs)], array("h", arcs))
    costs = [
        40 * abs(step - ((level - 900) >> zone.BIN_SHIFT))
        for level in LOUDNESS_Q4
        for _ in range(zone.GROUPS)
        for step in range(zone.BINS)
    ]
    model.add("node.zone.histograms_q8", "h", [len(costs)], array("h", costs))
    return model


class RecordingSink:
    def __init__(self):
        self.states = []
        self.conditions = []
        self.records = []

    def state(self, start_ms, end_ms, counts):
        self.states.append((start_ms, end_ms, counts[0]))

    def condition(self, node_id, since_ms, condition):
        self.conditions.append((node_id, since_ms, condition))

    def record(self, node_id, kind, time_ms, payload, trusted):
        self.records.append((node_id, kind, time_ms, payload, trusted))

    def levels(self, node_id, time_ms, payload):
        self.records.append((node_id, records.LEVELS_KIND, time_ms, payload, True))

    def status(self, peer, now_ms):
        pass


class Radio:
    """`reaches` and `acknowledges` say what happens to the next frame."""

    def __init__(self, rig):
        self.rig = rig
        self.inbox = []
        self.sent = []
        self.on = self.pinned = False
        self.reaches = self.acknowledges = True

    def start(self, now_ms):
        return now_ms

    def send(self, packet):
        self.on = True
        self.sent.append(packet)
        if self.reaches:
            self.rig.head.receive(packet, self.rig.now_ms)
            self.rig.broadcast()
        return not self.pinned or self.reaches and self.acknowledges

    def receive(self, wait_ms):
        return self.inbox.pop(0) if self.inbox else None

    def off(self):
        self.on = False
        self.inbox = []

    def pin(self):
        self.pinned = True

    def unpin(self):
        self.pinned = False


class Rig:
    def __init__(self, nodes=3, policy="always", now_ms=0, key=KEY, fusion="vote", application=Counter, **options):
        self.model = loudness_model()
        self.policy_spec = lambda: POLICIES[policy](**options)
        self.key = key
        self.fusion = fusion
        self.application = application
        self.now_ms = now_ms
        self.boots = 0
        self.sink = RecordingSink()
        self.downlinks = []
        self.radios = [Radio(self) for _ in range(nodes)]
        self.nodes = [self.boot_node(index) for index in range(nodes)]
        self.boot_head()

    def _entropy(self):
        self.boots += 1
        return str(self.boots).encode()

    def boot_node(self, index):
        config = {"id": index + 1, "key": self.key, "policy_spec": self.policy_spec, "settle_ms": 256}
        return Node(self.model.for_node(index + 1), config, self._entropy())

    def boot_head(self):
        layout = {"zone_cm": [0, 100], "nodes": [[index + 1, 0, 0] for index in range(len(self.radios))]}
        config = {"key": self.key, "policy_spec": self.policy_spec, "fusion": self.fusion, "layout": layout}
        config["fuser_spec"] = ":".join(FUSERS[self.fusion]), None
        self.head = Head(self.model.for_head(), config, self._entropy(), self.sink, self.now_ms, self.application)

    def broadcast(self):
        while self.head.replies:
            packet = self.head.replies.pop(0)
            self.downlinks.append(packet)
            for radio in self.radios:
                if radio.on:
                    radio.inbox.append(packet)

    def run(self, epochs, *heard):
        """Each node hears its state in `heard`, or else the last one there. None is a dead microphone."""
        levels = [array("h", [0 if state is None else LOUDNESS_Q4[state]] * 24) for state in heard]
        for _ in range(4 * epochs):
            self.now_ms = ticks_add(self.now_ms, SLICE_MS)
            for index, node in enumerate(self.nodes):
                if node:
                    node.hear(levels[min(index, len(levels) - 1)], self.now_ms)
                    node.talk(self.radios[index], self.now_ms)
            self.head.tick(ticks_add(self.now_ms, 1))
            self.broadcast()
