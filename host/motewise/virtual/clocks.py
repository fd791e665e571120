"""A board's `time` module, its own real-time clock, and a DS3231 on its I2C bus."""

import calendar
import time
from types import SimpleNamespace

from motewise.virtual.mcu import Mcu
from motewise.virtual.timeline import Timeline
from motewise_core.ticks import TICKS_MASK, ticks_add, ticks_diff

_EPOCH_2000_S = 946_684_800
_RTC_MEMORY_BYTES = 2048


def _calendar_time(since_2000_s: int) -> tuple[int, ...]:
    return tuple(time.gmtime(_EPOCH_2000_S + since_2000_s))[:8]


def _since_2000_s(fields: tuple[int, ...]) -> int:
    return calendar.timegm(fields[:6]) - _EPOCH_2000_S


def time_module(mcu: Mcu) -> SimpleNamespace:
    def now_s() -> int:
        return (mcu.timeline.now_us + mcu.rtc_offset_us) // 1_000_000

    def gmtime(since_2000_s: int | None = None) -> tuple[int, ...]:
        return _calendar_time(now_s() if since_2000_s is None else since_2000_s)

    return SimpleNamespace(
        ticks_ms=lambda: mcu.ticks_us() // 1000 & TICKS_MASK,
        ticks_us=lambda: mcu.ticks_us() & TICKS_MASK,
        ticks_add=ticks_add,
        ticks_diff=ticks_diff,
        sleep=lambda seconds: mcu.wait(round(seconds * 1e6)),
        sleep_ms=lambda duration_ms: mcu.wait(duration_ms * 1000),
        sleep_us=mcu.wait,
        time=now_s,
        gmtime=gmtime,
        localtime=gmtime,
        mktime=_since_2000_s,
    )


class RTC:
    """Its time and memory last through any reset but a power-on."""

    def __init__(self, mcu: Mcu) -> None:
        self._mcu = mcu

    def memory(self, data: bytes | None = None) -> bytes | None:
        if data is None:
            return self._mcu.rtc_memory
        if len(data) > _RTC_MEMORY_BYTES:
            raise ValueError("buffer too long")
        self._mcu.rtc_memory = bytes(data)
        return None

    def datetime(self, fields: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
        mcu = self._mcu
        if fields is None:
            seconds, micros = divmod(mcu.timeline.now_us + mcu.rtc_offset_us, 1_000_000)
            year, month, day, hour, minute, second, weekday, _ = _calendar_time(seconds)
            return year, month, day, weekday, hour, minute, second, micros
        set_us = _since_2000_s((*fields[:3], *fields[4:7])) * 1_000_000 + fields[7]
        mcu.rtc_offset_us = set_us - mcu.timeline.now_us
        return None


class DS3231:
    """Keeps time on its own cell. `utc_s` None is a new part, or one whose cell ran out."""

    _STATUS = 0x0F
    _OSCILLATOR_STOPPED = 0x80

    def __init__(self, timeline: Timeline, utc_s: float | None) -> None:
        self.error_ppm = 2.0
        self._timeline = timeline
        self._registers = bytearray(0x13)
        self._registers[0x0E], self._registers[0x11] = 0x1C, 25  # control as powered up; degrees
        if utc_s is None:
            self.lose_power()
        else:
            self._set(utc_s - _EPOCH_2000_S)

    def lose_power(self) -> None:
        self._set(0)
        self._registers[self._STATUS] |= self._OSCILLATOR_STOPPED

    def _set(self, since_2000_s: float) -> None:
        self._set_s, self._set_at_us = since_2000_s, self._timeline.now_us

    def _latch(self) -> None:
        run_s = (self._timeline.now_us - self._set_at_us) / 1e6 * (1 + self.error_ppm / 1e6)
        year, month, day, hour, minute, second, weekday, _ = _calendar_time(int(self._set_s + run_s))
        fields = (second, minute, hour, weekday + 1, day, month, year % 100)
        self._registers[:7] = bytes(field // 10 << 4 | field % 10 for field in fields)

    def read(self, register: int, size_bytes: int) -> bytes:
        self._latch()
        return bytes(self._registers[(register + at) % len(self._registers)] for at in range(size_bytes))

    def write(self, register: int, data: bytes) -> None:
        self._latch()
        for at, byte in enumerate(data, register):
            if at == self._STATUS:  # the flag can only be cleared
                byte &= self._registers[at] | 0x7F
            self._registers[at % len(self._registers)] = byte
        if register < 7:
            masks = (0x7F, 0x7F, 0x3F, 0x07, 0x3F, 0x1F, 0xFF)
            bcd = (byte & mask for byte, mask in zip(self._registers, masks, strict=False))
            second, minute, hour, _, day, month, year = ((byte >> 4) * 10 + (byte & 15) for byte in bcd)
            self._set(_since_2000_s((2000 + year, month, day, hour, minute, second)))
