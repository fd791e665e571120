"""The optional DS3231 clock chip. The host does the calendar: the head only carries the seven time registers."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from machine import I2C, SoftI2C

_ADDRESS = 0x68
_CONTROL = 0x0E
_STATUS = 0x0F
_STOPPED = 0x80  # OSF: the oscillator has stopped at some time, so the time is wrong
_RUN_ON_BATTERY = b"\x1c"  # the power-on value: EOSC clear, no square wave, no alarms


class Ds3231:
    """A loose wire never raises."""

    def __init__(self, bus: "I2C | SoftI2C") -> None:
        self._bus = bus

    def read(self) -> bytes:
        """The time registers, or nothing if they cannot be trusted."""
        try:
            registers = self._bus.readfrom_mem(_ADDRESS, 0, _STATUS + 1)
        except OSError:
            return b""
        return b"" if registers[_STATUS] & _STOPPED else bytes(registers[:7])

    def write(self, registers: bytes) -> bool:
        try:
            self._bus.writeto_mem(_ADDRESS, 0, registers)
            self._bus.writeto_mem(_ADDRESS, _CONTROL, _RUN_ON_BATTERY + b"\0")
        except OSError:
            return False
        return True
