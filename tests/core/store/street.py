"""The rig with a whole road head, and real nodes whose sightings are injected."""

import random
from copy import copy

from motewise.cluster import choose_methods, head_config, node_config
from motewise.log import SiteInfo
from motewise.road.models import load_road_model
from motewise.site import make_site
from motewise.synth import street
from motewise_core.road.gateway import RoadGateway
from motewise_core.road.node import Node
from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK
from motewise_device.programs.head import HeadLoop
from tests.core.portable.gateway_doubles import Devices
from tests.core.store.rig import START_S, Rig

ROAD = make_site(street(nodes=4).model_dump(exclude_unset=True) | {"name": "Mill Lane"})
INFO = SiteInfo.of(ROAD)
SLICE_S = 0.128
_REPORT_S = 1.5  # after a peak


class Mote:
    """A node and its radio. Its ticks wrap during a test."""

    def __init__(self, rig, place):
        self._rig, self.place = rig, place
        self.peaks = [(at_s + (place.x_m - sum(ROAD.zone_m) / 2) / m_s, m_s) for at_s, m_s in rig.vehicles]
        self.peaks.sort()
        self.heard = []  # in place of peaks: when each real sighting is reported, and the sighting, in ms from START_S
        self.works = True
        self.swallowed = 0  # how many of the next frames the head's radio acknowledges and then loses
        self._inbox = []
        self._pinned = False
        config = node_config(place.id, bytes(16), rig.methods, 256)
        self.node = Node(rig.model.for_node(place.id), config, bytes([place.id]))
        self._sighting = Sighting(len(rig.model.meta["classes"]))
        self._sighting.odds_q4, self._sighting.level_q4 = 120, 1600

    def _ticks_ms(self, time_s):
        return round(1000 * (time_s - START_S - 40 * self.place.id)) & TICKS_MASK

    def step(self):
        while self.peaks and self.peaks[0][0] + _REPORT_S <= self._rig.now_s:
            at_s, m_s = self.peaks.pop(0)
            self._sighting.time_ms, self._sighting.width_ms = self._ticks_ms(at_s), round(6000 / abs(m_s))
            self.node._post_sighting(self._sighting)
        while self.heard and START_S + self.heard[0][0] / 1000 <= self._rig.now_s:
            sighting = copy(self.heard.pop(0)[1])
            sighting.time_ms = self._ticks_ms(START_S + sighting.time_ms / 1000)
            self.node._post_sighting(sighting)
        if self.works:
            self.node.talk(self, self._ticks_ms(self._rig.now_s))

    def start(self, now_ms):
        return now_ms

    def send(self, packet):
        rig = self._rig
        if rig.loop and not self.swallowed:
            rig.devices.packet, rig.devices.sent = packet, self._inbox
            rig.turn()
        self.swallowed = max(0, self.swallowed - 1)
        return bool(rig.loop) or not self._pinned

    def receive(self, wait_ms):
        return self._inbox.pop(0) if self._inbox else None

    def off(self):
        self._inbox.clear()

    def pin(self):
        self._pinned = True

    def unpin(self):
        self._pinned = False


class Street(Rig):
    """`vehicles` has each one's time at the middle of the zone, and its velocity in m/s."""

    def __init__(self, seed, seconds=400, per_hour=600):
        pick, at_s = random.Random(seed), START_S + 20
        self.vehicles = []
        while (at_s := at_s + 2 + pick.expovariate(1 / (3600 / per_hour - 2))) < START_S + seconds:
            self.vehicles.append((at_s, pick.choice([-1, 1]) * pick.uniform(10, 16)))
        self.model = load_road_model("starter")
        self.methods = choose_methods(self.model, ROAD)
        self.now_s = self._slice_s = START_S
        self.motes = [Mote(self, place) for place in ROAD.nodes]
        super().__init__()

    def boot(self, off_s=2, power_kept=False):
        self.loop = None
        self.sleep(off_s)
        self._boots += 1
        self._booted_s = self.now_s
        self.devices = devices = Devices()
        config = head_config(ROAD, bytes(16), self.methods) | {"site": ROAD.name}
        entropy = self.random.randbytes(24)
        self.gateway = RoadGateway(self.model.for_head(), config, self.flash, None, entropy, self._boots, power_kept, 0)
        self.loop = HeadLoop(self.gateway, devices, devices, devices, devices)

    def turn(self):
        self.devices.ticks_ms = self.ticks_ms()
        self.loop.step()

    def sleep(self, seconds):
        until_s = self.now_s + seconds
        while self._slice_s + SLICE_S <= until_s:
            self.now_s = self._slice_s = self._slice_s + SLICE_S
            for mote in self.motes:
                mote.step()
            for _ in range(4 if self.loop else 0):
                self.turn()
        self.now_s = until_s
        if self.loop:
            self.turn()

    def fetch(self, log, reboots=False):
        return super().fetch(log, reboots, INFO)

    def errors(self, log):
        """The times of the vehicles that the log lacks, and the number of passes too many."""
        logged_s = log.passes(ROAD.name).time_ms / 1000
        missed_s = [at_s for at_s, _ in self.vehicles if not any(abs(logged_s - at_s) < 0.9)]
        return missed_s, len(logged_s) + len(missed_s) - len(self.vehicles)
