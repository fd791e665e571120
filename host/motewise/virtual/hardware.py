"""One simulated board: a microcontroller with its peripherals, and the modules through which firmware uses them."""

import time
from types import SimpleNamespace

from motewise.boards import Board, load_board
from motewise.virtual.clocks import DS3231, time_module
from motewise.virtual.i2s import Microphone
from motewise.virtual.machine import machine_module
from motewise.virtual.mcu import Mcu
from motewise.virtual.pulses import Meter
from motewise.virtual.radio import Air, Radio, espnow_module, network_module
from motewise.virtual.sockets import socket_module
from motewise.virtual.station import Station, StationWLAN


class Hardware(Mcu):
    """Boards on one `air` run on its timeline. Set the public attributes to inject faults."""

    def __init__(self, board: Board | None = None, air: Air | None = None, ds3231: bool = False) -> None:
        self.air = air or Air()
        super().__init__(board or load_board(), self.air.timeline, len(self.air.radios), self.air.seed)
        self.microphone = Microphone(self.number)
        self.meter = Meter()
        self.radio = Radio(self, self.air)
        self.station = Station(self.radio)
        self.i2c_devices = {0x68: DS3231(self.timeline, time.time())} if ds3231 else {}

    def modules(self) -> dict[str, SimpleNamespace]:
        """Doubles for `machine`, `network`, `espnow`, `socket` and `time`, by name."""
        network = network_module(self.radio)
        network.WLAN = type("WLAN", (StationWLAN, network.WLAN), {"station": self.station})
        return {
            "machine": machine_module(self, self.microphone, self.meter, self.radio, self.i2c_devices),
            "network": network,
            "espnow": espnow_module(self.radio),
            "socket": socket_module(self.station),
            "time": time_module(self),
        }
