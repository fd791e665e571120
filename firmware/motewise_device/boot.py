"""Builds a board from its flashed settings and runs its program. `main.py` calls `start`."""

import gc
import json
import os
import sys
import time

import machine
from micropython import const

from motewise_core.components import find
from motewise_core.radio.wire import CALLED
from motewise_core.update import paths
from motewise_device.drivers.power import Battery, Clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from motewise_core.model import Model
    from motewise_core.radio.uplink import Uplink

DATA_FOLDER = "/motewise/data"
_AT_REPL_MS = const(600_000)  # then counting resumes, since a stray byte can be a Ctrl-C
_AFTER_CRASH_MS = const(5000)
_GARBAGE_BYTES = const(
    4096
)  # collect this often, so that lasting objects are packed together and large blocks stay free


class Board:
    """What a program's `run(board)` is given."""

    def __init__(self, folder: str, config: "dict[str, Any]", clock: Clock) -> None:
        self.config = config
        self.clock = clock
        self.data_folder = DATA_FOLDER
        self.reset_cause = machine.reset_cause()
        self.power_kept = self.reset_cause in (machine.HARD_RESET, machine.WDT_RESET)  # as after a crash
        radio = find(config["radio"])  # first: Wi-Fi needs memory that the Python heap would grow into
        self.radio = radio(config["channel"]) if "id" in config else radio(config["channel"], clock)
        self.battery = Battery(config["pins"].get("battery"), config["battery_divider_q8"])
        self.entropy = os.urandom(16)
        self.folder = folder
        self.trial: Any = None  # after an update, until the head has accepted this version or the other
        if "areas_bytes" in config:
            from motewise_device.drivers.heap import grow

            unload("motewise_device.drivers.heap")
            self._anchors = list(map(grow, config["areas_bytes"]))

    def read_model(self, scratch: "array | None" = None) -> "Model":
        from motewise_core.model import read_model

        path = self.folder + "/model.bin"
        stream = open(path, "rb")  # noqa: SIM115
        model = read_model(stream, os.stat(path)[6], scratch)
        if not model.pages:
            stream.close()
        return model

    def finish_start_up(self) -> None:
        """A node calls this once all is built. The settings and the model's reader are not needed again."""
        self.config.clear()
        unload("motewise_core.model")
        gc.threshold(-1)  # or large call frames would set off collections for nothing
        gc.collect()

    def heed_updates(self, uplink: "Uplink", now_ms: int) -> None:
        """A node calls this at each step, to do what the head says about updates."""
        is_called = uplink.orders > 0 and uplink.orders & CALLED
        if self.trial:
            self.trial.heed(uplink, now_ms)
        if is_called:
            with open(paths.CALLED, "w") as stream:
                stream.write(str(self.radio._channel))
            machine.reset()

    def i2c(self) -> "machine.SoftI2C | None":
        pins = self.config["pins"]
        if "scl" not in pins or "sda" not in pins:
            return None
        return machine.SoftI2C(scl=machine.Pin(pins["scl"]), sda=machine.Pin(pins["sda"]), freq=100_000)


def unload(name: str) -> None:
    """Forget a module that only start-up needs, so that its heap is free once its functions have returned."""
    package, _, leaf = name.rpartition(".")
    del sys.modules[name]
    delattr(sys.modules[package], leaf)


def read_config(folder: str) -> "dict[str, Any]":
    with open(folder + "/config.json") as stream:
        return json.load(stream)


def start(folder: str, is_new: "bool | None" = None) -> None:
    """Only Ctrl-C returns. A crash is saved for the user, and the watchdog then restarts the board.

    A node on trial is told whether `folder` holds its new version.
    """
    gc.threshold(_GARBAGE_BYTES)
    config = read_config(folder)
    clock = Clock("id" in config)
    try:
        try:
            if paths.CALLED_NAME in os.listdir(paths.ROOT):
                find(config["receiver_spec"][0])(config, clock)
            board = Board(folder, config, clock)
            if is_new is not None:
                board.trial = find(config["trial_spec"][0])(board, is_new)
            find(config["program"])(board)
        except Exception as error:
            clock.set_watchdog(_AFTER_CRASH_MS)
            board = None
            _report_crash(error)
            while True:
                time.sleep_ms(1000)
    except KeyboardInterrupt:
        clock.set_watchdog(_AT_REPL_MS)
        print("Motewise stopped; it restarts in 10 minutes, or at machine.reset()")


def _report_crash(error: Exception) -> None:
    gc.collect()
    sys.print_exception(error)
    with open(DATA_FOLDER + "/crash.txt", "w") as stream:
        sys.print_exception(error, stream)
