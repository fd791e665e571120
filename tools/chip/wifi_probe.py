"""The boot.py of an emulated head on Wi-Fi: answers its NTP from within the chip, and prints its memory."""

# mypy: ignore-errors

import gc
import socket
import struct
import sys
import time

import esp32
import machine

NTP_S = 0  # at power-on; filled in by the host
_EVERY_MS = 2000
_watched = []


def _watch(timer: machine.Timer) -> None:
    head = getattr(sys.modules.get("motewise_device.programs.wifi"), "WifiHead", None)
    if _watched or not head:
        return
    _watched.extend((head.step, 0, 0))  # with the time of the last line, and the longest step since
    timer.deinit()
    server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 123))
    server.setblocking(False)

    def step(self: object, now_ms: int) -> bool:
        is_busy = _watched[0](self, now_ms)
        _watched[2] = max(_watched[2], time.ticks_ms() - now_ms)
        try:
            question, asker = server.recvfrom(48)
            server.sendto(struct.pack(">BB22s8sQII", 0x24, 2, b"", question[40:], 0, NTP_S + now_ms // 1000, 0), asker)
        except OSError:
            pass
        if now_ms - _watched[1] > _EVERY_MS:
            gc.collect()
            print(
                "PROBE", sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA)), gc.mem_alloc(), _watched[2]
            )
            _watched[1:] = now_ms, 0
        return is_busy

    head.step = step


machine.Timer(0).init(period=50, callback=_watch)
