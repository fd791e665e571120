"""Stand-ins for the head's devices, for any interpreter."""

from motewise_core.model import Model
from motewise_core.radio.application import Application
from motewise_core.road.gateway import RoadGateway

CLASSES = ["light", "heavy", "自転車"]


class Flash:
    """A journal store with littlefs's appetite: whole 4 kB blocks, less their pointers, out of 2 MB."""

    def __init__(self, other_kb=240):
        self.files = {}
        self.tail = b""
        self.appends = 0
        self.broken = False
        self._other_kb = other_kb

    def span(self, above=-1):
        numbers = [number for number in self.files if number > above]
        return (min(numbers), max(numbers)) if numbers else (0, 0)

    def read_tail(self):
        return self.tail

    def write_tail(self, data):
        if self.broken:
            raise OSError(28)
        self.tail = data

    def size(self, segment):
        return len(self.files.get(segment, b""))

    def read(self, segment, offset, size):
        return self.files.get(segment, b"")[offset : offset + size]

    def append(self, segment, data):
        if self.broken or self.free_kb() < 8:
            raise OSError(28)
        self.appends += 1
        self.files[segment] = self.files.get(segment, b"") + data

    def remove(self, segment):
        self.files.pop(segment, None)

    def free_kb(self):
        return 2048 - self._other_kb - 4 * sum((len(data) + 4087) // 4088 for data in self.files.values())


class Vehicle:
    def __init__(self, time_ms, class_index=0, direction=1, speed_dkmh=500, confidence=90, nodes=3):
        self.time_ms, self.class_index, self.direction = time_ms, class_index, direction
        self.speed_dkmh, self.confidence, self.nodes = speed_dkmh, confidence, nodes


class Devices:
    """Radio, clock, console and battery in one, for a HeadLoop. Time moves only when the test moves it."""

    rssi_dbm = -60
    deaf = False
    start_ms = 0
    clock = None  # a SleepClock, if the head has windows

    def __init__(self):
        self.ticks_ms = 0
        self.write_ms = 0  # how long each write blocks
        self.packet = None
        self.sent = []
        self.printed = []
        self._typed = b""
        self._at = 0

    def type(self, data):
        self._typed, self._at = self._typed[self._at :] + data, 0

    def unread(self):
        return self._at < len(self._typed)

    def read(self):
        self._at = min(self._at + 1, len(self._typed) + 1)
        return self._typed[self._at - 1 : self._at]

    def write(self, data):
        unfinished = self.printed and not self.printed[-1].endswith(b"\n")
        self.printed.append(self.printed.pop() + data if unfinished else data)
        self.ticks_ms = (self.ticks_ms + self.write_ms) & 0x3FFFFFFF

    def receive(self, wait_ms):
        packet, self.packet = self.packet, None
        self.arrived_ms = self.ticks_ms
        return packet

    def send(self, packet):
        self.sent.append(packet)

    def now_ms(self):
        return self.ticks_ms

    def follow(self, clock):
        self.clock = clock

    def set_slow(self, is_slow):
        pass

    set_ctrl_c = set_slow

    def millivolts(self):
        return 3900


class BareGateway(RoadGateway):
    application = Application


def bare_gateway(store, entropy, now_ms=0, nodes=2, chip=None, boots=1, power_kept=False, site="Mill Lane"):
    """A head with no tracker, whose passes the test supplies."""
    layout = {"zone_cm": [0, 100], "nodes": [[number + 1, 2000 * number, 0] for number in range(nodes)]}
    config = {"site": site, "key": "00" * 16, "layout": layout, "policy": "thrifty"}
    model = Model("bare", {"classes": CLASSES, "identity": 7})
    return BareGateway(model, config, store, chip, entropy, boots, power_kept, now_ms)
