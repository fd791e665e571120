"""The `machine` module of an ESP32, as far as sensor firmware uses it."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from motewise.virtual.clocks import RTC
from motewise.virtual.i2s import i2s_class
from motewise.virtual.pulses import Counter

if TYPE_CHECKING:
    from motewise.virtual.hardware import Hardware

PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = 1, 2, 3, 4, 5
_ENODEV = 19
_I2C_BYTE_US = 90  # nine bits at 100 kHz
_WAKE_US = 1000


class Reset(BaseException):
    """Ends the running program; no handler on a board sees it."""

    def __init__(self, cause: int) -> None:
        self.cause = cause


class _Part:
    hardware: "Hardware"


class Pin(_Part):
    IN, OUT, OPEN_DRAIN = 1, 3, 7
    PULL_DOWN, PULL_UP = 1, 2

    def __init__(self, number: int, mode: int = -1, pull: int | None = -1, **settings: Any) -> None:
        if number not in self.hardware.board.chip.gpio:
            raise ValueError("invalid pin")
        self.number = number
        self.init(mode, pull, **settings)

    def init(
        self, mode: int = -1, pull: int | None = -1, *, value: int | None = None, hold: bool | None = None
    ) -> None:
        if mode in (self.OUT, self.OPEN_DRAIN) and self.number in self.hardware.board.chip.input_only:
            raise ValueError("pin can only be input")
        self._level = int(pull == self.PULL_UP) if value is None else value
        if hold:
            self.hardware.microphone.held_levels[self.number] = self._level
        elif hold is not None:
            self.hardware.microphone.held_levels.pop(self.number, None)

    def __index__(self) -> int:
        return self.number

    def value(self, level: int | None = None) -> int | None:
        if level is None:
            return self._level
        self._level = int(bool(level))
        return None


class ADC(_Part):
    ATTN_0DB, ATTN_2_5DB, ATTN_6DB, ATTN_11DB = range(4)
    _FULL_SCALE_MV = (950, 1250, 1750, 3100)
    calibrated = True  # in the eFuses; clear it on one board's class to stage a chip without

    def __init__(self, pin: Pin | int, *, atten: int = ATTN_0DB) -> None:
        self._number = int(pin)
        self._full_scale_mv = self._FULL_SCALE_MV[atten]

    def read_uv(self) -> int:
        hardware = self.hardware
        if self._number not in hardware.board.chip.adc1 and hardware.radio.on:
            raise OSError(116)  # Wi-Fi has ADC2
        if not self.calibrated:
            raise OSError(-258, "ESP_ERR_INVALID_ARG")
        hardware.spend(50)
        if hardware.battery_mv is None or self._number != hardware.board.pins.get("battery"):
            pin_mv = hardware.random.uniform(140, 3100)
        else:
            pin_mv = hardware.random.gauss(hardware.battery_mv / hardware.board.battery_divider, 8)
        return round(min(pin_mv, self._full_scale_mv)) * 1000


class WDT(_Part):
    """Cannot be stopped; making another changes the timeout."""

    def __init__(self, id: int = 0, timeout: int = 5000) -> None:
        if timeout <= 0:
            raise ValueError("WDT timeout too short")
        self.hardware.watchdog_timeout_us = timeout * 1000
        self.feed()

    def feed(self) -> None:
        self.hardware.feed_watchdog()


class SoftI2C(_Part):
    def __init__(self, scl: Pin | int, sda: Pin | int, *, freq: int = 400_000, timeout: int = 50_000) -> None:
        pins = self.hardware.board.pins
        self._wired = (int(scl), int(sda)) == (pins.get("scl"), pins.get("sda"))

    def scan(self) -> list[int]:
        self.hardware.spend(112 * _I2C_BYTE_US)
        return sorted(self.hardware.i2c_devices) if self._wired else []

    def _device(self, address: int, size_bytes: int) -> Any:
        self.hardware.spend((3 + size_bytes) * _I2C_BYTE_US)
        if not self._wired or address not in self.hardware.i2c_devices:
            raise OSError(_ENODEV)
        return self.hardware.i2c_devices[address]

    def readfrom_mem(self, address: int, register: int, size_bytes: int) -> bytes:
        return self._device(address, size_bytes).read(register, size_bytes)

    def readfrom_mem_into(self, address: int, register: int, buffer: bytearray) -> None:
        buffer[:] = self.readfrom_mem(address, register, len(buffer))

    def writeto_mem(self, address: int, register: int, data: bytes) -> None:
        self._device(address, len(data)).write(register, bytes(data))


class I2C(SoftI2C):
    def __init__(self, id: int = 0, *, scl: Pin | int, sda: Pin | int, freq: int = 400_000) -> None:
        super().__init__(scl, sda)


def machine_module(hardware: "Hardware") -> SimpleNamespace:
    def reset() -> None:
        raise Reset(HARD_RESET)

    def soft_reset() -> None:
        raise Reset(SOFT_RESET)

    def lightsleep(duration_ms: int) -> None:
        """Deaf on every input, timed by a poor oscillator. The watchdog is taken to keep counting."""
        if hardware.radio.on:
            hardware.radio.wedged = True
        hardware.microphone.restart_clock()
        true_us = round(duration_ms * 1000 * (1 + hardware.sleep_error))
        hardware.clock_offset_us += duration_ms * 1000 - true_us
        hardware.slept_us += true_us
        clocks = {hardware.board.pins.get(name) for name in ("sck", "ws")}
        if hardware.board.chip.name != "esp32" and not clocks <= hardware.microphone.held_levels.keys():
            hardware.microphone.floating_us += true_us  # ESP-IDF isolates the newer chips' pins
        hardware.asleep = True
        hardware.meter.miss(hardware.timeline.now_us, true_us)
        try:
            hardware.spend(true_us + _WAKE_US)
        finally:
            hardware.asleep = False

    rtc = RTC(hardware)
    fitted = (*_PARTS, Counter) if hardware.board.chip.counts_pulses else _PARTS
    parts = {part.__name__: type(part.__name__, (part,), {"hardware": hardware}) for part in fitted}
    return SimpleNamespace(
        **parts,
        **{name: value for name, value in globals().items() if name.endswith("_RESET")},
        I2S=i2s_class(hardware),
        RTC=lambda: rtc,
        freq=lambda hz=None: None if hz else 160_000_000,
        lightsleep=lightsleep,
        reset=reset,
        reset_cause=lambda: hardware.resets[-1],
        soft_reset=soft_reset,
        unique_id=lambda: hardware.radio.mac,
    )


_PARTS = (Pin, ADC, WDT, SoftI2C, I2C)
