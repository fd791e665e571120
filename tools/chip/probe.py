"""The boot.py of an emulated board: prints what memory is free whenever the firmware has just sent a frame."""

# mypy: ignore-errors

import gc
import time

import esp32
import espnow
import micropython

_send = espnow.ESPNow.send


def _send_and_measure(*arguments: object) -> bool:
    acknowledged = _send(*arguments)
    system_bytes = sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
    gc.collect()
    print("PROBE", time.ticks_ms(), system_bytes)
    micropython.mem_info()
    return acknowledged


espnow.ESPNow.send = _send_and_measure
