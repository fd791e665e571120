"""The head's real loop, Wi-Fi program and drivers under CPython, on the hardware doubles, with the passes injected."""

import json
from types import SimpleNamespace

from motewise.flash.wifi import wifi_part
from motewise.link.messages import head_faults
from motewise.log import SiteInfo
from motewise.site import make_site
from motewise.virtual.station import TIME_SERVER, AccessPoint
from motewise_core.model import Model
from motewise_core.radio import peer
from tests.core.portable.gateway_doubles import CLASSES, Vehicle
from tests.core.store.rig import SITE, START_S, Rig
from tools.targets.firmware import Firmware

WIFI = {"network": "Depot", "password": "correct horse", "ntp": "time.test"}
ROOT = "motewise/mill-lane_0496b1e4"


def wifi_site(port, nodes=2, **wifi):
    places = [{"id": n + 1, "x_m": 20.0 * n} for n in range(nodes)]
    road = {"name": SITE.name, "timezone": SITE.timezone, "classes": CLASSES, "zone_m": [0, 60], "node": places}
    return make_site(road | {"key": "5a" * 16, "wifi": WIFI | {"broker": f"mqtt://broker.local:{port}"} | wifi})


class WifiRig(Rig):
    def __init__(self, folder, port, nodes=2, wifi=None, **options):
        self.folder, self.firmware = folder, Firmware()
        self.hardware = self.firmware.hardware
        hosts = {"time.test": TIME_SERVER, "broker.local": "127.0.0.1"}
        self.hardware.station.access_point = self.point = AccessPoint("Depot", "correct horse", hosts, START_S)
        self.dead = set()
        (folder / "journal").mkdir(parents=True)
        self.install(wifi_site(port, nodes, **wifi or {}))
        super().__init__(nodes=nodes, **options)

    def install(self, site):
        self.site, self.info = site, SiteInfo.of(site)
        part = wifi_part(site, Model("bare", {"classes": CLASSES}), self.folder)
        self._config = json.loads(json.dumps(part.settings)) | {"channel": 1}
        for name, content in part.files.items():
            (self.folder / name).write_bytes(content)

    def boot(self, off_s=2, power_kept=False):
        super().boot(off_s, power_kept)
        self.hardware.reset(1)
        for node in self.gateway.head.peers:
            self.gateway.status(node, 0)
        radio = self.firmware.head_radio.HeadRadio(1, self.devices)
        folder = str(self.folder)
        board = SimpleNamespace(config=self._config, folder=folder, data_folder=folder, clock=self.devices, radio=radio)
        self.loop.publisher = self.wifi = self.firmware.wifi.WifiHead(board, self.gateway)

    def sleep(self, seconds):
        self.hardware.timeline.now_us = round(1e6 * (self.now_s + seconds - START_S))
        super().sleep(seconds)

    def live(self, seconds, per_minute=0.0):
        """Turn the loop as often as the head would. Nodes that are not `dead` are heard all the time."""
        end_s, pick = self.now_s + seconds, self.random
        while self.now_s < end_s:
            step_s = 0.02 if self.wifi._is_busy else 0.5
            now_ms = self.ticks_ms()
            for node in self.gateway.head.peers:
                if node.node_id not in self.dead:
                    node.condition, node.heard_ms, node.overdue_ms = peer.LISTENING, now_ms, now_ms + 80_000
                    self.gateway.condition(node.node_id, now_ms, peer.LISTENING)
            if pick.random() < per_minute * step_s / 60:
                facts = pick.randrange(-1, 3), pick.randrange(-1, 2), pick.randrange(200, 700), pick.randrange(101)
                self.gateway.passed(Vehicle(now_ms, *facts))
                self.truth.append((self.now_s, *facts))
            self.sleep(step_s)

    @property
    def faults(self):
        return head_faults(self.gateway.all_flags())
