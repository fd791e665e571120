"""A simulated microcontroller's clock, resets, watchdog and interrupts, on which its peripherals build."""

import random
from collections.abc import Callable

from motewise.boards import Board
from motewise.virtual.timeline import Actor, Timeline

PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = 1, 2, 3, 4, 5
NEVER_US = 1 << 62
_UART_BYTE_US = 87  # 115,200 baud


class Reset(BaseException):
    """Ends the running program; no handler on a board sees it."""

    def __init__(self, cause: int) -> None:
        self.cause = cause


class Mcu:
    """`number` tells the boards on one timeline apart. Set the public attributes to inject faults."""

    def __init__(self, board: Board, timeline: Timeline, number: int, seed: int) -> None:
        self.board = board
        self.timeline = timeline
        self.actor = Actor(timeline)
        self.number = number
        self.random = random.Random(f"{seed} {number}")

        self.battery_mv: int | None = 3900  # None: no divider, so the pin floats
        # By GPIO number, each as a function of the timeline's microseconds. None: nothing drives the wire.
        self.levels: dict[int, Callable[[int], int | None]] = {}
        self.voltages_mv: dict[int, Callable[[int], float | None]] = {}
        self.sleep_error = self.random.uniform(-0.01, 0.01)
        self.first_ticks_ms = 0  # what the clock reads at the next reset, to bring its wrap nearer

        self.asleep = False
        self.waiting = False
        self.slept_us = 0
        self.resets: list[int] = []
        self.on_reset: list[Callable[[int], None]] = []  # each is called with the cause
        self.reset(PWRON_RESET)

    @property
    def now_s(self) -> float:
        return self.timeline.now_us / 1e6

    def ticks_us(self) -> int:
        """The board's own clock, before wrapping."""
        return self.timeline.now_us + self.clock_offset_us

    def reset(self, cause: int) -> None:
        """Clear the state that a reset of that kind clears."""
        self.resets.append(cause)
        self._reset_cause = self._output_delay_us = 0
        self._interrupt_us = NEVER_US
        for callback in self.on_reset:
            callback(cause)
        if cause == SOFT_RESET:
            return
        if cause == PWRON_RESET:
            self.rtc_memory = b""
            self.rtc_offset_us = -self.timeline.now_us
        self.clock_offset_us = self.first_ticks_ms * 1000 - self.timeline.now_us
        self.clock_mhz = 160
        self.watchdog_timeout_us = 0
        self.watchdog_due_us = NEVER_US

    def feed_watchdog(self) -> None:
        self.watchdog_due_us = self.timeline.now_us + self.watchdog_timeout_us

    def request_reset(self, cause: int) -> None:
        """Make the running program's current or next call end in a reset."""
        self._reset_cause = cause
        self.actor.wake()

    def interrupt(self, after_s: float = 0) -> None:
        """Ctrl-C, now or later."""
        self._interrupt_us = self.timeline.now_us + round(after_s * 1e6)
        self.actor.wake()

    @property
    def interrupt_pending(self) -> bool:
        return self.timeline.now_us >= self._interrupt_us

    def cancel_interrupt(self) -> None:
        self._interrupt_us = NEVER_US

    def charge_output(self, size_bytes: int) -> None:
        """The console blocks at line rate; the delay is added to the next call."""
        self._output_delay_us += size_bytes * _UART_BYTE_US

    def spend(self, duration_us: int) -> None:
        """Let time pass in a call that defers Ctrl-C until it returns."""
        self._advance(duration_us, None)

    def wait(self, duration_us: int, ready: Callable[[], object] = lambda: False) -> None:
        """Let time pass until `ready()`, in a call that Ctrl-C ends."""
        self._advance(duration_us, ready)

    def _advance(self, duration_us: int, ready: Callable[[], object] | None) -> None:
        output_delay_us, self._output_delay_us = self._output_delay_us, 0
        earliest_us = self.timeline.now_us + output_delay_us
        end_us = earliest_us + duration_us
        self.waiting = True
        try:
            while True:
                now_us = self.timeline.now_us
                if self._reset_cause or now_us >= self.watchdog_due_us:
                    raise Reset(self._reset_cause or WDT_RESET)
                if ready and self.interrupt_pending:
                    break
                until_us = earliest_us if ready and ready() else end_us
                if now_us >= until_us:
                    break
                self.actor.wait(min(until_us, self.watchdog_due_us, self._interrupt_us if ready else NEVER_US))
        finally:
            self.waiting = False
        if self.interrupt_pending:
            self.cancel_interrupt()
            raise KeyboardInterrupt
