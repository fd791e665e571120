"""One simulated board: its clock, power, watchdog and wiring. The modules that firmware imports act on it."""

import random
import time
from collections.abc import Callable
from typing import Any

from motewise.boards import Board, load_board
from motewise.virtual import machine, radio
from motewise.virtual.clocks import DS3231, time_module
from motewise.virtual.i2s import Microphone
from motewise.virtual.machine import PWRON_RESET, SOFT_RESET, WDT_RESET, Reset
from motewise.virtual.pulses import Meter
from motewise.virtual.timeline import Actor

NEVER_US = 1 << 62
_UART_BYTE_US = 87  # 115,200 baud


class Hardware:
    """Boards that share an `air` share its timeline too. Set the public attributes to stage faults."""

    def __init__(self, board: Board | None = None, air: radio.Air | None = None, ds3231: bool = False) -> None:
        self.board = board or load_board()
        self.air = air or radio.Air()
        self.timeline = self.air.timeline
        self.actor = Actor(self.timeline)
        self.number = len(self.air.radios)
        self.random = random.Random(f"{self.air.seed} {self.number}")

        self.battery_mv: int | None = 3900  # None: no divider, so the pin floats
        self.sleep_error = self.random.uniform(-0.01, 0.01)
        self.first_ticks_ms = 0  # what the clock reads at the next reset, to bring its wrap nearer
        self.microphone = Microphone(self.number)
        self.meter = Meter()
        self.radio = radio.Radio(self)
        self.i2c_devices = {0x68: DS3231(self.timeline, time.time())} if ds3231 else {}

        self.asleep = False
        self.waiting = False
        self.slept_us = 0
        self.resets: list[int] = []
        self.reset(PWRON_RESET)

    def modules(self) -> dict[str, Any]:
        """Doubles for `machine`, `network`, `espnow` and `time`, by name."""
        return {
            "machine": machine.machine_module(self),
            "network": radio.network_module(self.radio),
            "espnow": radio.espnow_module(self.radio),
            "time": time_module(self),
        }

    @property
    def now_s(self) -> float:
        return self.timeline.now_us / 1e6

    def ticks_us(self) -> int:
        """The board's own idea of the time, not yet wrapped."""
        return self.timeline.now_us + self.clock_offset_us

    def reset(self, cause: int) -> None:
        """Forget what a reset of that kind forgets."""
        self.resets.append(cause)
        self._reset_cause = self._owed_us = 0
        self._interrupt_us = NEVER_US
        self.radio.reset(cause == SOFT_RESET)
        if cause == SOFT_RESET:
            return
        if cause == PWRON_RESET:
            self.rtc_memory = b""
            self.rtc_offset_us = -self.timeline.now_us
        self.clock_offset_us = self.first_ticks_ms * 1000 - self.timeline.now_us
        self.watchdog_timeout_us = 0
        self.watchdog_due_us = NEVER_US

    def feed_watchdog(self) -> None:
        self.watchdog_due_us = self.timeline.now_us + self.watchdog_timeout_us

    def demand_reset(self, cause: int) -> None:
        """Make the running program's current or next call end in a reset."""
        self._reset_cause = cause
        self.actor.rouse()

    def interrupt(self, after_s: float = 0) -> None:
        """Ctrl-C, now or later."""
        self._interrupt_us = self.timeline.now_us + round(after_s * 1e6)
        self.actor.rouse()

    @property
    def interrupt_pending(self) -> bool:
        return self.timeline.now_us >= self._interrupt_us

    def cancel_interrupt(self) -> None:
        self._interrupt_us = NEVER_US

    def printed(self, size_bytes: int) -> None:
        """The console blocks at line rate; the program pays at its next call."""
        self._owed_us += size_bytes * _UART_BYTE_US

    def spend(self, duration_us: int) -> None:
        """Let time pass in a call that defers Ctrl-C until it returns."""
        self._pass(duration_us, None)

    def wait(self, duration_us: int, ready: Callable[[], object] = lambda: False) -> None:
        """Let time pass until `ready()`, in a call that Ctrl-C ends."""
        self._pass(duration_us, ready)

    def _pass(self, duration_us: int, ready: Callable[[], object] | None) -> None:
        owed_us, self._owed_us = self._owed_us, 0
        paid_us = self.timeline.now_us + owed_us
        end_us = paid_us + duration_us
        self.waiting = True
        try:
            while True:
                now_us = self.timeline.now_us
                if self._reset_cause or now_us >= self.watchdog_due_us:
                    raise Reset(self._reset_cause or WDT_RESET)
                if ready and self.interrupt_pending:
                    break
                until_us = paid_us if ready and ready() else end_us
                if now_us >= until_us:
                    break
                self.actor.wait(min(until_us, self.watchdog_due_us, self._interrupt_us if ready else NEVER_US))
        finally:
            self.waiting = False
        if self.interrupt_pending:
            self.cancel_interrupt()
            raise KeyboardInterrupt
