"""MicroPython: a 16-node head in heavy traffic, while a host records and empties its journal. Prints its growth."""

# ruff: noqa: E402

import gc

gc.threshold(4096)  # as boot.py does

import json
import os
import struct

from motewise_core.model import read_model
from motewise_core.radio.peer import LISTENING
from motewise_core.road import records
from motewise_core.road.gateway import RoadGateway
from motewise_core.store import telemetry
from motewise_device.drivers import ds3231
from motewise_device.programs import head as head_program

LINE = [b""]


class Devices:
    rssi_dbm = ticks_ms = deaf = printed = 0

    def read(self):
        byte, LINE[0] = LINE[0][:1], LINE[0][1:]
        return byte

    def write(self, line):
        self.printed += line.endswith(b"\n")

    def receive(self, wait_ms):
        self.ticks_ms += 128 if wait_ms else 0

    def now_ms(self):
        return self.ticks_ms

    millivolts = now_ms


def main():
    with open("head.bin", "rb") as stream, open("config.json") as config:
        model, config = read_model(stream, os.stat("head.bin")[6]), json.load(config)
    devices = Devices()
    gateway = RoadGateway(model, config, head_program.Segments("journal"), None, bytes(24), 1, False, 0)
    loop = head_program.HeadLoop(gateway, devices, devices, devices, devices)
    gc.threshold(-1)
    head, max_bytes = gateway.head, 0
    for peer in head.peers:
        peer.overdue_ms, peer.trusted = 1 << 28, True
        head._change(peer, LISTENING, 0, 0)
    sighting = struct.pack(records.SIGHTING, 120, 450, 1600) + bytes(len(model.meta["classes"]))
    commands = (
        (telemetry.GET_STATUS, b""),
        (telemetry.READ, bytes(8)),
        (telemetry.SET_MODE, b"\2"),
        (telemetry.DESCRIBE, b""),
    )
    gc.collect()
    start_bytes = gc.mem_alloc()
    for step in range(1, 1600):
        now_ms = devices.ticks_ms
        for peer in head.peers:  # one way every 5 s, and the other way every 7 s
            if not (step - 12 * peer.index) % 39 or not (step + 10 * peer.index) % 55:
                head.application.take(peer, records.SIGHTING_KIND, now_ms, sighting, now_ms)
        gateway.status(head.peers[step & 15], now_ms)
        gateway.levels(1, now_ms, bytes(48))
        if not step & 7:
            kind, payload = commands[step >> 3 & 3]
            LINE[0] = telemetry.encode(kind, bytes(4), step, payload)
            gc.collect()
            max_bytes = max(max_bytes, gc.mem_alloc())
        loop.step()
        while not head.wait_ms(devices.ticks_ms):
            loop.step()
    print(max_bytes - start_bytes, devices.printed, os.stat("journal/0")[6], bool(ds3231))


main()
