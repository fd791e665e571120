"""The `machine` module of an ESP32, as far as sensor firmware uses it."""

from types import SimpleNamespace
from typing import Any

from motewise.virtual.clocks import DS3231, RTC
from motewise.virtual.i2s import Microphone, i2s_class
from motewise.virtual.mcu import DEEPSLEEP_RESET, HARD_RESET, PWRON_RESET, SOFT_RESET, WDT_RESET, Mcu, Reset
from motewise.virtual.pulses import Counter, Meter
from motewise.virtual.radio import Radio

_ENODEV = 19
_I2C_BYTE_US = 90  # nine bits at 100 kHz
_WAKE_US = 1000
_ESP32_ZERO_MV = 140  # what its ADC reads of any lower voltage; assumed


class _Peripheral:
    """`machine_module` binds these in a subclass for each board."""

    mcu: Mcu
    microphone: Microphone
    radio: Radio
    i2c_devices: dict[int, DS3231]


class Pin(_Peripheral):
    IN, OUT, OPEN_DRAIN = 1, 3, 7
    PULL_DOWN, PULL_UP = 1, 2

    def __init__(self, number: int, mode: int = -1, pull: int | None = -1, **settings: Any) -> None:
        if number not in self.mcu.board.chip.gpio:
            raise ValueError("invalid pin")
        self.number = number
        self.init(mode, pull, **settings)

    def init(
        self, mode: int = -1, pull: int | None = -1, *, value: int | None = None, hold: bool | None = None
    ) -> None:
        if mode in (self.OUT, self.OPEN_DRAIN) and self.number in self.mcu.board.chip.input_only:
            raise ValueError("pin can only be input")
        self._pulled = pull in (self.PULL_UP, self.PULL_DOWN) and self.number not in self.mcu.board.chip.input_only
        self._level = int(pull == self.PULL_UP) if value is None else value
        if hold:
            self.microphone.held_levels[self.number] = self._level
        elif hold is not None:
            self.microphone.held_levels.pop(self.number, None)

    def __index__(self) -> int:
        return self.number

    def value(self, level: int | None = None) -> int | None:
        if level is None and self.number in self.mcu.levels:
            driven = self.mcu.levels[self.number](self.mcu.timeline.now_us)
            return driven if driven is not None else self._level if self._pulled else self.mcu.random.getrandbits(1)
        if level is None:
            return self._level
        self._level = int(bool(level))
        return None


class ADC(_Peripheral):
    ATTN_0DB, ATTN_2_5DB, ATTN_6DB, ATTN_11DB = range(4)
    _FULL_SCALE_MV = (950, 1250, 1750, 3100)
    calibrated = True  # in the eFuses; clear it on one board's class to simulate a chip without

    def __init__(self, pin: Pin | int, *, atten: int = ATTN_0DB) -> None:
        self._number = int(pin)
        self._full_scale_mv = self._FULL_SCALE_MV[atten]

    def read_uv(self) -> int:
        mcu = self.mcu
        if self._number not in mcu.board.chip.adc1 and self.radio.on:
            raise OSError(116)  # Wi-Fi has ADC2
        if not self.calibrated:
            raise OSError(-258, "ESP_ERR_INVALID_ARG")
        mcu.spend(50)
        wire = mcu.voltages_mv.get(self._number)
        if (driven_mv := wire(mcu.timeline.now_us) if wire else None) is not None:
            pin_mv = max(driven_mv, _ESP32_ZERO_MV if mcu.board.chip.name == "esp32" else 0)
        elif mcu.battery_mv is None or self._number != mcu.board.pins.get("battery"):
            pin_mv = mcu.random.uniform(140, 3100)
        else:
            pin_mv = mcu.random.gauss(mcu.battery_mv / mcu.board.battery_divider, 8)
        return round(min(pin_mv, self._full_scale_mv)) * 1000


class WDT(_Peripheral):
    """Cannot be stopped; making another changes the timeout."""

    def __init__(self, id: int = 0, timeout: int = 5000) -> None:
        if timeout <= 0:
            raise ValueError("WDT timeout too short")
        self.mcu.watchdog_timeout_us = timeout * 1000
        self.feed()

    def feed(self) -> None:
        self.mcu.feed_watchdog()


class SoftI2C(_Peripheral):
    def __init__(self, scl: Pin | int, sda: Pin | int, *, freq: int = 400_000, timeout: int = 50_000) -> None:
        pins = self.mcu.board.pins
        self._wired = (int(scl), int(sda)) == (pins.get("scl"), pins.get("sda"))

    def scan(self) -> list[int]:
        self.mcu.spend(112 * _I2C_BYTE_US)
        return sorted(self.i2c_devices) if self._wired else []

    def _device(self, address: int, size_bytes: int) -> DS3231:
        self.mcu.spend((3 + size_bytes) * _I2C_BYTE_US)
        if not self._wired or address not in self.i2c_devices:
            raise OSError(_ENODEV)
        return self.i2c_devices[address]

    def readfrom_mem(self, address: int, register: int, size_bytes: int) -> bytes:
        return self._device(address, size_bytes).read(register, size_bytes)

    def readfrom_mem_into(self, address: int, register: int, buffer: bytearray) -> None:
        buffer[:] = self.readfrom_mem(address, register, len(buffer))

    def writeto_mem(self, address: int, register: int, data: bytes) -> None:
        self._device(address, len(data)).write(register, bytes(data))


class I2C(SoftI2C):
    def __init__(self, id: int = 0, *, scl: Pin | int, sda: Pin | int, freq: int = 400_000) -> None:
        super().__init__(scl, sda)


def machine_module(
    mcu: Mcu, microphone: Microphone, meter: Meter, radio: Radio, i2c_devices: dict[int, DS3231]
) -> SimpleNamespace:
    def reset() -> None:
        raise Reset(HARD_RESET)

    def soft_reset() -> None:
        raise Reset(SOFT_RESET)

    def freq(hz: int | None = None) -> int | None:
        if hz is None:
            return mcu.clock_mhz * 1_000_000
        fastest_mhz = 240 if mcu.board.chip.has_fpu else 160
        if hz // 1_000_000 not in (20, 40, 80, 160, fastest_mhz):
            raise ValueError("frequency must be 20MHz, 40MHz, 80Mhz, 160MHz or 240MHz")
        mcu.clock_mhz = hz // 1_000_000
        return None

    def lightsleep(duration_ms: int) -> None:
        """Inputs are ignored, and an inaccurate RC oscillator times it. The watchdog is assumed to run on."""
        if radio.on:
            radio.wedged = True
        microphone.restart_clock()
        true_us = round(duration_ms * 1000 * (1 + mcu.sleep_error))
        mcu.clock_offset_us += duration_ms * 1000 - true_us
        mcu.slept_us += true_us
        clocks = {mcu.board.pins.get(name) for name in ("sck", "ws")}
        if mcu.board.chip.name != "esp32" and not clocks <= microphone.held_levels.keys():
            microphone.floating_us += true_us  # ESP-IDF isolates the newer chips' pins
        mcu.asleep = True
        meter.miss(mcu.timeline.now_us, true_us)
        try:
            mcu.spend(true_us + _WAKE_US)
        finally:
            mcu.asleep = False

    rtc = RTC(mcu)
    fitted = (*_PERIPHERALS, Counter) if mcu.board.chip.counts_pulses else _PERIPHERALS
    bound = {"mcu": mcu, "microphone": microphone, "meter": meter, "radio": radio, "i2c_devices": i2c_devices}
    parts = {part.__name__: type(part.__name__, (part,), bound) for part in fitted}
    return SimpleNamespace(
        **parts,
        PWRON_RESET=PWRON_RESET,
        HARD_RESET=HARD_RESET,
        WDT_RESET=WDT_RESET,
        DEEPSLEEP_RESET=DEEPSLEEP_RESET,
        SOFT_RESET=SOFT_RESET,
        I2S=i2s_class(mcu, microphone),
        RTC=lambda: rtc,
        freq=freq,
        lightsleep=lightsleep,
        reset=reset,
        reset_cause=lambda: mcu.resets[-1],
        soft_reset=soft_reset,
        unique_id=lambda: radio.mac,
    )


_PERIPHERALS = (Pin, ADC, WDT, SoftI2C, I2C)
