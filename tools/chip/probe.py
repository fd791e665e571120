"""The boot.py of an emulated board, with a call added: prints what memory is free."""

# mypy: ignore-errors

import gc
import time

import esp32
import micropython


def _measure(_: object = None) -> None:
    system_bytes = sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
    gc.collect()
    print("PROBE", time.ticks_ms(), system_bytes)
    micropython.mem_info()


def at_sends() -> None:
    import espnow

    send = espnow.ESPNow.send

    def send_and_measure(*arguments: object) -> bool:
        acknowledged = send(*arguments)
        _measure()
        return acknowledged

    espnow.ESPNow.send = send_and_measure


def every(period_ms: int) -> None:
    import machine

    machine.Timer(0).init(period=period_ms, callback=_measure)
