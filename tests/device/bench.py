"""Runs the firmware's own source under CPython, each board on its own doubles and thread."""

import json
import threading
from pathlib import Path

import numpy as np

from motewise.flash import HEAD
from motewise.flash.bundle import Bundle
from motewise.site import make_site
from motewise.virtual import Air, Hardware
from motewise_core.radio.head import Head
from motewise_core.radio.service import service_head
from motewise_core.radio.status import FLAGS
from motewise_core.road.counter import Counter
from tools.targets.firmware import Firmware

KEY = "5a" * 16


def road_site(nodes=1, **settings):
    places = [{"id": n + 1, "x_m": 20.0 * n, "y_m": 6.0 * (-1) ** n} for n in range(nodes)]
    road = {"name": "street", "classes": ["light", "heavy"], "zone_m": [-10, 20 * nodes - 10], "node": places}
    return make_site({"key": KEY, "channel": 11} | road | settings)


def looped(words):
    return lambda first, samples, rate_hz: np.take(words, np.arange(first, first + samples) % len(words))


class Notes:
    """A head's sink."""

    def __init__(self):
        self.flags = []
        self.sightings = []

    def status(self, peer, now_ms):
        self.flags.append(peer.status[FLAGS])

    def sighted(self, node_id, sighting):
        if sighting.odds_q4 > 0:  # the weakest are sent or not by a hair
            self.sightings.append((sighting.time_ms, sighting.level_q4))

    def __getattr__(self, name):
        return lambda *news: None


class Bench:
    """Node 1's whole program, and a head's state machine behind the head's radio driver."""

    def __init__(self, folder: Path, model, words=None, loss=0.0, **settings):
        self.site, self.model, self.folder = road_site(**settings), model, folder
        air = Air(loss)
        self.head, self.node = Firmware(Hardware(air=air)), Firmware(Hardware(air=air))
        self.microphone, self.radio = self.node.hardware.microphone, self.node.hardware.radio
        self.microphone.sound = None if words is None else looped(words)
        self.notes = Notes()

    def slow_down(self, work_ms):
        """Make each slice's analysis take as long as `work_ms()` says."""
        real = self.node.audio_loop.front_end

        def front_end(signal, *options):
            engine = real(signal, *options)
            analyse = engine.analyse
            engine.analyse = lambda *buffers: (analyse(*buffers), self.node.hardware.spend(1000 * work_ms()))
            return engine

        self.node.audio_loop.front_end = front_end

    def _config(self, role):
        return Bundle(self.site, self.model, role, self.node.hardware.board).settings

    def _run_node(self):
        (self.folder / "model.bin").write_bytes(self.model.for_node(1).to_bytes())
        config = json.loads(json.dumps(self._config(1)))
        self.board = self.node.boot.Board(str(self.folder), config, self.node.power.Clock(True))
        self.node.road_node.run(self.board)

    def _run_head(self):
        config, clock = self._config(HEAD), self.head.power.Clock(False)
        self.head_radio = self.head.head_radio.HeadRadio(config["channel"], clock)
        head = Head(self.model.for_head(), config, bytes(16), self.notes, clock.now_ms(), Counter)
        self.peer = head.peers[0]
        while True:
            service_head(head, self.head_radio, clock, 1000)

    def run(self, seconds):
        errors = []

        def live(hardware, program):
            try:
                program()
            except KeyboardInterrupt:
                pass
            except BaseException as error:
                errors.append(error)
            finally:
                hardware.actor.hold(False)

        threads = []
        for firmware, program in ((self.node, self._run_node), (self.head, self._run_head)):
            firmware.hardware.actor.hold()
            firmware.hardware.interrupt(seconds)
            threads.append(threading.Thread(target=live, args=(firmware.hardware, program), daemon=True))
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]
        return self

    def ever(self, flag):
        return any(flags & flag for flags in self.notes.flags)
