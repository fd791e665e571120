"""MicroPython: types bad lines at a real head loop, between good commands. Prints how many it tried."""

import random
import struct
import sys

from motewise_core.store import journal, telemetry
from motewise_device.programs.head import HeadLoop
from tests.core.portable.gateway_doubles import Devices, Flash, Vehicle, bare_gateway
from tests.core.store.mutations import bad_line, noise

PAYLOADS = {
    telemetry.DESCRIBE: b"",
    telemetry.READ: bytes(8),
    telemetry.DROP: struct.pack(telemetry.PLACE, 1 << 31, 0),
    telemetry.SEAL: b"",
    telemetry.SET_TIME: struct.pack(telemetry.TIME, 0, struct.pack(journal.ANCHOR, 1_800_000_000, 0, 0), bytes(7)),
    telemetry.SET_MODE: b"\2",
}


def main(wanted):
    random.seed(1)
    flash, history, tried = Flash(), [], 0
    while tried < wanted:
        entropy, devices = noise(24), Devices()
        gateway = bare_gateway(flash, entropy)
        loop = HeadLoop(gateway, devices, devices, devices, devices)

        def send(line, devices=devices, loop=loop):
            devices.type(line)
            while devices.unread():
                loop.step()
            answers, devices.printed = devices.printed, []
            return answers

        def state(gateway=gateway):
            kept = gateway.journal
            return kept.first, kept.last, flash.appends, gateway.head.mode, kept.read(kept.last, 0, 9999)

        for counter in range(1, 100, 2):
            gateway.passed(Vehicle(0))
            # Well-formed but senseless, as from another release: it may be obeyed, but must not crash.
            send(telemetry.encode(random.randrange(9), entropy[:4], counter, noise(random.choice([0, 1, 8, 18, 30]))))
            kind = random.choice(list(PAYLOADS))
            history = history[-300:] + [telemetry.encode(kind, entropy[:4], counter + 1, PAYLOADS[kind])]
            assert len(send(history[-1])) == 1
            before = state()
            for _ in range(200):
                line = bad_line(history)
                assert not send(line), line
                tried += 1
            assert state() == before
    print(tried)


main(int(sys.argv[1]))
