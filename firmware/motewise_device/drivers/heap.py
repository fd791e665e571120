"""Grows the Python heap by a chosen amount.

When its first area is full, MicroPython takes as much again from the system heap, or the whole largest free block.
That would starve Wi-Fi and I2S. So the largest block is first cut down to size with ballast: the stacks of idle
threads, which are the one allocation there that Python can size without touching a pin.
"""

import _thread
import time

import esp32
from micropython import const

_AMPLE_BYTES = const(400_000)  # with a block this large, as in PSRAM, MicroPython's own choice does no harm
_MIN_STACK_BYTES = const(4096)
_ROUNDING_BYTES = const(512)  # the system heap rounds sizes, and a thread takes a little more than its stack
_FILLER_BYTES = const(512)
_CLEAN_UP_MS = const(20)  # for the idle task, which frees the stacks of ended threads


def grow(area_bytes: int) -> "bytearray | None":
    """Add an area of about `area_bytes`. Keep the result, which lies there: MicroPython gives an empty area back."""
    if _largest_free_bytes() > _AMPLE_BYTES:
        return None
    gate = _thread.allocate_lock()

    def wait() -> None:
        with gate:
            pass

    with gate:
        while (excess_bytes := _largest_free_bytes() - area_bytes - _ROUNDING_BYTES) >= _MIN_STACK_BYTES:
            _thread.stack_size(excess_bytes)
            _thread.start_new_thread(wait, ())
        grown_below_bytes = _free_bytes() - (area_bytes >> 1)
        filler = []
        while _free_bytes() > grown_below_bytes:
            filler.append(bytearray(_FILLER_BYTES))
        anchor = bytearray(_FILLER_BYTES)
        filler.clear()
    time.sleep_ms(_CLEAN_UP_MS)
    return anchor


def _free_bytes() -> int:
    return sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA))


def _largest_free_bytes() -> int:
    return max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
