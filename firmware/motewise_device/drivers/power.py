"""Time, light sleep, the watchdog and the battery."""

import time

import machine
from micropython import const

_WATCHDOG_MS = const(20_000)
_AWAKE_AFTER_BOOT_MS = const(60_000)  # native USB may not survive light sleep, so leave time to flash
_MAX_SLEEP_MS = const(4000)
_CONSOLE_MS = const(10)  # awake between long sleeps, because a sleeping board misses Ctrl-C
_READINGS = const(16)
_STEADY_UV = const(200_000)
_LOWEST_MV = const(2000)


class Clock:
    """Arms the watchdog, which nothing can stop again."""

    def __init__(self, may_sleep: bool) -> None:
        self._may_sleep = may_sleep
        self._window_ms = _AWAKE_AFTER_BOOT_MS
        self._fed_ms = time.ticks_ms()
        self.set_watchdog(_WATCHDOG_MS)

    def set_watchdog(self, timeout_ms: int) -> None:
        self._watchdog = machine.WDT(timeout=timeout_ms)

    def now_ms(self) -> int:
        return time.ticks_ms()

    def feed(self) -> None:
        self._watchdog.feed()
        if self._window_ms > 0:  # counted down, since a deadline would come round again when the ticks wrap
            now_ms = time.ticks_ms()
            self._window_ms -= time.ticks_diff(now_ms, self._fed_ms)
            self._fed_ms = now_ms

    def sleep(self, duration_ms: int) -> None:
        """Stop the microphone and the radio first."""
        end_ms = time.ticks_add(time.ticks_ms(), duration_ms)
        while duration_ms > 0:  # light sleep can end early, or be refused
            self.feed()
            if self._may_sleep and self._window_ms <= 0:
                machine.lightsleep(min(duration_ms, _MAX_SLEEP_MS))
                if duration_ms > _MAX_SLEEP_MS:
                    time.sleep_ms(_CONSOLE_MS)
            else:
                time.sleep_ms(min(duration_ms, _MAX_SLEEP_MS))
            duration_ms = time.ticks_diff(end_ms, time.ticks_ms())
        self.feed()


class Battery:
    """Reads the battery through a resistor divider, if the board has a pin for it."""

    def __init__(self, pin: "int | None", divider_q8: int) -> None:
        self._adc = None if pin is None else machine.ADC(machine.Pin(pin), atten=machine.ADC.ATTN_11DB)
        self._divider_q8 = divider_q8

    def millivolts(self) -> int:
        """0 if unknown: with no divider fitted, the pin wanders or reads too low for any battery."""
        if self._adc is None:
            return 0
        battery_mv = steady_uv(self._adc) // 1000 * self._divider_q8 >> 8
        return battery_mv if battery_mv >= _LOWEST_MV else 0


def steady_uv(adc: machine.ADC) -> int:
    """The mean of several conversions. 0 if the pin wanders, or the chip has no ADC calibration in its eFuses."""
    total = highest = 0
    lowest = 1 << 24
    for _ in range(_READINGS):
        try:
            pin_uv = adc.read_uv()
        except OSError:
            return 0
        total += pin_uv
        lowest = min(lowest, pin_uv)
        highest = max(highest, pin_uv)
    return total // _READINGS if highest - lowest <= _STEADY_UV else 0
