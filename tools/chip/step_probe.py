"""The boot.py of an emulated node: prints the microseconds of each step that neither sent nor slept."""

# mypy: ignore-errors

import sys
import time

import espnow

sys.path.insert(0, "/motewise/a")
from motewise_device.drivers.microphone import Microphone

_TIME_READ_EVERY = 16
_SLICE_MS = 128
_state = [None, 0]  # when the last read ended, unless the step has been spoilt since; and the steps so far
_read = Microphone.read


def _spoiling(method: object) -> object:
    def call(*arguments: object) -> object:
        _state[0] = None
        return method(*arguments)

    return call


def _timed_read(microphone: Microphone, words: object) -> int:
    now_us, ended_us = time.ticks_us(), _state[0]
    is_read_timed = False
    if ended_us is not None:
        print("STEP", time.ticks_diff(now_us, ended_us))
        _state[1] += 1
        is_read_timed = not _state[1] % _TIME_READ_EVERY
    if is_read_timed:  # a read takes only instructions once its audio is waiting
        time.sleep_ms(_SLICE_MS + 8)
    began_us = time.ticks_us()
    lost_ms = _read(microphone, words)
    if is_read_timed:
        print("READ", time.ticks_diff(time.ticks_us(), began_us))
    _state[0] = time.ticks_us()
    return lost_ms


Microphone.read = _timed_read
Microphone.stop = _spoiling(Microphone.stop)
espnow.ESPNow.send = _spoiling(espnow.ESPNow.send)
