"""MicroPython: real nodes, head loop and journal on a bad radio, in jumps from event to event.

Each input line is `<ms> <verb> <argument>`: run until then, and do that. Each reply ends with a full stop.
"""

import gc
import json
import math
import os
import random
import sys

from motewise_core.model import read_model
from motewise_core.radio.wire import HEARTBEAT_MS, WINDOW_PERIOD_MS
from motewise_core.road.gateway import RoadGateway
from motewise_core.road.node import Node
from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK, ticks_diff
from motewise_device.drivers.segments import Segments
from motewise_device.programs.head import HeadLoop
from tests.core.portable.gateway_doubles import Devices
from tests.core.store.mutations import noise

IDLE_STEP_MS = 15_000
SLICE_MS = 128
DAY_MS = 86_400_000


def load(name):
    with open(name, "rb") as stream:
        return read_model(stream, os.stat(name)[6])


class Ticks:
    """A board's. In sleep they are 1% out, and half as much more or less with the time of day."""

    def __init__(self, crystal_ppm, sign):
        self._rate, self._sign = 1 + crystal_ppm / 1e6, sign
        self._true_ms, self._ticks_ms = road.now_ms, 0.0

    def read(self, clock=None, asleep_share=0):
        """`clock` is told of the sleep since the last reading."""
        passed_ms, self._true_ms = road.now_ms - self._true_ms, road.now_ms
        asleep_ms = int(passed_ms * asleep_share) if passed_ms > 2 * SLICE_MS else 0
        if asleep_ms:
            stretch = 1 + self._sign * (0.01 + 0.005 * math.sin(2 * math.pi * road.now_ms / DAY_MS))
            clock.slept(asleep_ms)
            passed_ms -= asleep_ms * stretch
        self._ticks_ms += asleep_ms + passed_ms * self._rate
        ticks_ms = int(self._ticks_ms) & TICKS_MASK
        return clock.at(ticks_ms) if clock else ticks_ms


class Witness(RoadGateway):
    """Tells the test what the head was given."""

    def passed(self, a_pass):
        is_new = self._is_new(a_pass, self._inherited[:])
        super().passed(a_pass)
        if is_new:
            true_ms = road.now_ms + ticks_diff(a_pass.time_ms, road.devices.ticks_ms)
            print("pass", true_ms, a_pass.direction, a_pass.speed_dkmh, a_pass.confidence)

    def sighted(self, node_id, sighting):
        super().sighted(node_id, sighting)
        print("sighted", node_id, road.now_ms + ticks_diff(sighting.time_ms, road.devices.ticks_ms))


class Store(Segments):
    """The tail stays in memory, since a computer takes milliseconds to rewrite a file."""

    tail = b""

    def read_tail(self):
        return Store.tail

    def write_tail(self, data):
        Store.tail = data
        print("saved")


class Mote:
    """A node and its radio."""

    def __init__(self, config, x_m):
        self.config, self.x_m = config, x_m
        self.model = load("node.bin")
        self.due = []  # sightings to come
        self.late = None
        self.next_ms = 0
        self.boot()

    def boot(self):
        self.node = Node(self.model, self.config, noise(16))
        self.node.sightings.serial = 0xFFFF - 50  # so that it wraps
        self.ticks = Ticks(20 * (-1) ** self.config["id"], (-1) ** self.config["id"])
        self.asleep_share = 0
        self.inbox = []

    def step(self):
        uplink = self.node.uplink
        now_ms = self.ticks.read(uplink.clock, self.asleep_share)
        while self.due and self.due[0][0] + 1500 <= road.now_ms:
            time_ms, sighting.width_ms = self.due.pop(0)
            sighting.time_ms = (now_ms + time_ms - road.now_ms) & TICKS_MASK
            self.node._post_sighting(sighting)
        self.node.talk(self, now_ms)
        if uplink.clock:  # from window to window
            self.asleep_share = random.uniform(0.2, 0.8) if uplink.rest_ms(1) > 0 else 0
            wait_ms = uplink._wait_ms + random.randrange(10, 100) if uplink._wait_ms else SLICE_MS
            if not (uplink.busy() or uplink._stays_awake and uplink.linked):
                idle_ms = min(
                    HEARTBEAT_MS - ticks_diff(now_ms, uplink._replied_ms),
                    ticks_diff(uplink._sync_at_ms, uplink.clock.asleep_ms),
                    self.due[0][0] - road.now_ms if self.due else DAY_MS,
                )
                wait_ms += max(0, idle_ms - wait_ms + WINDOW_PERIOD_MS) // WINDOW_PERIOD_MS * WINDOW_PERIOD_MS
            return road.now_ms + wait_ms
        if uplink.busy():
            return road.now_ms + SLICE_MS
        return self.due[0][0] + 1500 if self.due else road.now_ms + IDLE_STEP_MS

    def start(self, now_ms):
        return now_ms

    def send(self, packet):
        luck = random.randrange(100)
        if luck < 15 or not road.listens():
            if luck < 3:  # held up, so it will arrive after a later one
                self.late = packet
            return False
        self.inbox = [reply for reply in road.deliver(packet) if random.randrange(100) >= 5]
        if self.late:
            road.deliver(self.late)
        self.late = packet if luck > 95 else None
        return luck >= 20  # or else only the acknowledgement was lost

    def receive(self, wait_ms):
        return self.inbox.pop(0) if self.inbox else None

    def off(self):
        pass

    pin = unpin = off


class Road:
    def __init__(self, settings):
        self.settings = settings
        self.now_ms = self.turned_ms = self.boots = self.vehicles = 0
        self.vehicle_ms = 100_000
        self.loop = None
        self.motes = []

    def boot(self, power_kept):
        self.boots += 1
        self.ticks = Ticks(self.settings["drift_ppm"], 1)
        self.asleep_share = 0
        self.devices = devices = Devices()
        self.loop = None
        entropy, config = noise(24), self.settings["head"]
        gateway = Witness(load("head.bin"), config, Store("journal"), None, entropy, self.boots, power_kept, 0)
        self.loop = HeadLoop(gateway, devices, devices, devices, devices)
        print("boot", "head:" + entropy[:8].hex())

    def turn(self):
        """A head with windows misses those in which nothing comes, and sleeps through nine tenths of the jump."""
        head = self.loop.gateway.head
        self.devices.ticks_ms = now_ms = self.ticks.read(self.devices.clock, self.asleep_share)
        self.turned_ms = self.now_ms
        self.loop.step()
        if head.windows:
            while not head.wait_ms(now_ms):
                self.loop.step()
            self.asleep_share = 0.9 * (head.windows._calibration.may_sleep() and not head.windows.is_attended)

    def listens(self):
        if self.loop and self.loop.gateway.head.windows:
            self.turn()
            return self.loop.gateway.head.windows.listens
        return self.loop

    def deliver(self, packet):
        self.devices.packet, self.devices.sent = packet, []
        self.turn()
        return self.devices.sent

    def run(self, until_ms):
        while self.now_ms < until_ms:
            if self.now_ms >= self.vehicle_ms - IDLE_STEP_MS:
                m_s = random.choice([-1, 1]) * random.uniform(9, 17)
                for mote in self.motes:
                    mote.due.append((self.vehicle_ms + 5000 + int(1000 * mote.x_m / m_s), int(6000 / abs(m_s))))
                    mote.next_ms = self.now_ms
                self.vehicles += 1
                self.vehicle_ms += random.randrange(30_000, self.settings["longest_gap_ms"])
            next_ms = min(until_ms, self.now_ms + IDLE_STEP_MS)
            has_windows = "windows_spec" in self.settings["head"]
            for mote in self.motes:
                if not has_windows or self.now_ms >= mote.next_ms:
                    mote.next_ms = mote.step()
                next_ms = min(next_ms, mote.next_ms)
            if self.loop and not (has_windows and self.now_ms < self.turned_ms + HEARTBEAT_MS):
                self.turn()
            self.now_ms = max(next_ms, self.now_ms + 1)

    def do(self, verb, argument):
        if verb == "line" and self.loop:
            self.devices.type(argument.encode() + b"\n")
            self.turn()
            while self.devices.printed:
                sys.stdout.write(self.devices.printed.pop(0))
        elif verb == "off":
            self.loop = None
        elif verb == "boot":
            self.boot(argument == "watchdog")
        elif verb == "node":
            self.motes[int(argument)].boot()
        elif verb == "skip":  # as if that many packets had been lost
            self.motes[int(argument)].node.uplink._session._sequence = 0xF000 - 100
        elif verb == "measure":
            gc.collect()
            print("measured", gc.mem_alloc(), self.vehicles, self.motes[0].node.uplink._session._sequence)


random.seed(1)
with open("settings.json") as stream:
    road = Road(json.load(stream))
road.motes = [Mote(config, x_m) for config, x_m in road.settings["nodes"]]
sighting = Sighting(len(load("head.bin").meta["classes"]))
sighting.odds_q4, sighting.level_q4 = 120, 1600
for line in sys.stdin:
    until, verb, argument = line[:-1].split(" ")
    road.run(int(until))
    road.do(verb, argument)
    print(".")
