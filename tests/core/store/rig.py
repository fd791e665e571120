"""A real head loop, link and log in simulated time, with the passes injected."""

import random
import struct

from motewise.link import Link
from motewise.link.messages import chip_registers, chip_utc_ms
from motewise.log import Pass, SiteInfo
from motewise.monitor import JournalDownload
from motewise_core.radio import peer
from motewise_core.ticks import TICKS_MASK
from motewise_device.drivers.ds3231 import Ds3231
from motewise_device.programs.head import HeadLoop
from tests.core.portable.gateway_doubles import CLASSES, Devices, Flash, Vehicle, bare_gateway

START_S = 1_800_000_000
DAY_S = 86_400
SITE = SiteInfo("Mill Lane", "Europe/London", tuple(CLASSES))


class Killed(Exception):
    pass


class ChipBus:
    """A DS3231 behind its I2C registers."""

    def __init__(self, rig, ppm):
        self._rig, self._rate = rig, 1 + ppm / 1e6
        self._set = (START_S, START_S)
        self.stopped = True

    def readfrom_mem(self, address, register, size):
        shown_s = self._set[0] + (self._rig.now_s - self._set[1]) * self._rate
        return (chip_registers(int(shown_s)) + bytes(8) + struct.pack("B", self.stopped << 7))[register:][:size]

    def writeto_mem(self, address, register, data):
        if register == 0:
            self._set = (chip_utc_ms(data) // 1000, self._rig.now_s)
        else:
            self.stopped &= bool(data[0x0F - register] & 0x80)


class Rig:
    """Also the host's port and clock. `truth` has the true time and the facts of each pass that the head saw."""

    name = "rig"

    def __init__(self, drift_ppm=0, nodes=2, chip_ppm=None, flash=None):
        self.now_s = START_S
        self.host_error_s = 0
        self.site_name = SITE.name
        self.flash = flash or Flash()
        self.bus = None if chip_ppm is None else ChipBus(self, chip_ppm)
        self.truth = []
        self.random = random.Random(1)
        self.mangle = lambda data: data
        self.writes_left = float("inf")
        self._rate, self._nodes, self._boots = 1 + drift_ppm / 1e6, nodes, 0
        self.boot()

    def boot(self, off_s=2, power_kept=False):
        self.now_s += off_s
        self._boots += 1
        self._booted_s = self.now_s
        self.devices = devices = Devices()
        chip, entropy = self.bus and Ds3231(self.bus), self.random.randbytes(24)
        self.gateway = bare_gateway(self.flash, entropy, 0, self._nodes, chip, self._boots, power_kept, self.site_name)
        self.loop = HeadLoop(self.gateway, devices, devices, devices, devices)
        for node in self.gateway.head.peers:
            self.gateway.condition(node.node_id, 0, peer.LISTENING)

    def ticks_ms(self, ago_s=0):
        return round((self.now_s - ago_s - self._booted_s) * 1000 * self._rate) & TICKS_MASK

    def sleep(self, seconds):
        self.now_s += seconds
        self.devices.ticks_ms = self.ticks_ms()
        self.loop.step()

    def run(self, seconds, per_minute=0.1):
        pick = self.random
        for _ in range(round(seconds / 60)):
            self.now_s += 60
            for ago_s in sorted(pick.uniform(0, 59) for _ in range(int(per_minute + pick.random())))[::-1]:
                facts = pick.randrange(-1, 3), pick.randrange(-1, 2), pick.randrange(2000), pick.randrange(101)
                self.gateway.passed(Vehicle(self.ticks_ms(ago_s), *facts))
                self.truth.append((self.now_s - ago_s, *facts))
            if self.gateway.journal.uptime_s % 1800 < 60:
                for node in self.gateway.head.peers:
                    self.gateway.status(node, self.ticks_ms())
            self.sleep(0.05)

    def time(self):
        return self.now_s + self.host_error_s

    def monotonic(self):
        return self.now_s

    def write(self, data):
        self.writes_left -= 1
        if self.writes_left < 0:
            self.writes_left = float("inf")
            raise Killed
        self.devices.type(self.mangle(data))

    def read(self):
        self.sleep(0.01 if self.devices.unread() else 0.25)
        printed, self.devices.printed = self.devices.printed, []
        return b"".join(map(self.mangle, printed))

    def connect(self, reboots=False):
        if reboots:
            self.boot(0.5)
        return Link(self, self, port_existed=True)

    def fetch(self, log, reboots=False, site=SITE, **options):
        download = JournalDownload(self.connect(reboots), log, site, **options)
        self.notes = download.notes
        return download.poll() + download.finish()


def facts(a_pass):
    index = CLASSES.index(a_pass.class_name) if a_pass.class_name else -1
    return index, a_pass.direction or 0, round(10 * (a_pass.speed_kmh or 0)), a_pass.confidence


def worst_error_s(log, truth):
    """Checks that the log has exactly these passes, and returns how far out its times are."""
    logged = list(log.records(Pass, SITE.name))
    assert [facts(each) for each in logged] == [each[1:] for each in truth]
    return max(abs(each.time_ms / 1000 - true[0]) for each, true in zip(logged, truth, strict=True))


class RigRadio:
    """A node's radio, with a perfect link to the rig's head."""

    def __init__(self, rig):
        self._rig = rig

    def start(self, now_ms):
        return now_ms

    def send(self, packet):
        self._rig.devices.packet = packet
        self._rig.sleep(0.01)
        return True

    def receive(self, wait_ms):
        sent = self._rig.devices.sent
        return sent.pop(0) if sent else None

    def off(self):
        pass

    pin = unpin = off
