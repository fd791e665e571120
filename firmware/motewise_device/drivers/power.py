"""Time, light sleep, the watchdog and the battery."""

import time

import machine
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from motewise_core.radio.sleep_clock import SleepClock

_SLOW_HZ = const(80_000_000)  # the least at which Wi-Fi and I2S work
_USUAL_HZ = const(160_000_000)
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
        self._sleep_clock: SleepClock | None = None
        self._is_slow = False
        self._window_ms = _AWAKE_AFTER_BOOT_MS
        self._fed_ms = time.ticks_ms()
        self.set_watchdog(_WATCHDOG_MS)

    def set_watchdog(self, timeout_ms: int) -> None:
        self._watchdog = machine.WDT(timeout=timeout_ms)

    def follow(self, sleep_clock: "SleepClock") -> None:
        """From now on the board may light-sleep, and its time has the error of that taken out."""
        self._sleep_clock, self._may_sleep = sleep_clock, True

    def set_slow(self, is_slow: bool) -> None:
        """A speed that the user's boot.py has set is left alone."""
        if is_slow != self._is_slow:
            self._is_slow = is_slow
            if machine.freq() == (_USUAL_HZ if is_slow else _SLOW_HZ):
                machine.freq(_SLOW_HZ if is_slow else _USUAL_HZ)

    def at(self, ticks_ms: int) -> int:
        return self._sleep_clock.at(ticks_ms) if self._sleep_clock else ticks_ms

    def now_ms(self) -> int:
        return self.at(time.ticks_ms())

    def feed(self) -> None:
        self._watchdog.feed()
        if self._window_ms > 0:  # counted down, since a deadline would come round again when the ticks wrap
            now_ms = time.ticks_ms()
            self._window_ms -= time.ticks_diff(now_ms, self._fed_ms)
            self._fed_ms = now_ms

    def sleep(self, duration_ms: int) -> None:
        """Stop the microphone and the radio first."""
        end_ms = time.ticks_add(self.now_ms(), duration_ms)
        while duration_ms > 0:  # light sleep can end early, or be refused
            self.feed()
            if self._may_sleep and self._window_ms <= 0:
                self._light_sleep(min(duration_ms, _MAX_SLEEP_MS))
                if duration_ms > _MAX_SLEEP_MS:
                    time.sleep_ms(_CONSOLE_MS)
            else:
                time.sleep_ms(min(duration_ms, _MAX_SLEEP_MS))
            duration_ms = time.ticks_diff(end_ms, self.now_ms())
        self.feed()

    def _light_sleep(self, duration_ms: int) -> None:
        sleep_clock, began_ms = self._sleep_clock, time.ticks_ms()
        machine.lightsleep(sleep_clock.ticks_for(duration_ms) if sleep_clock else duration_ms)
        if sleep_clock:
            sleep_clock.slept(time.ticks_diff(time.ticks_ms(), began_ms))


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
