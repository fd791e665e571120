"""A board's time with the error of its sleep timer taken out.

Awake, the ticks follow a crystal. In light sleep they follow an RC oscillator, which may be 1% out.
"""

from motewise_core.ticks import ticks_add

MAX_ERROR_Q20 = 31_000  # 3%


class SleepClock:
    def __init__(self) -> None:
        self.error_q20 = 0  # how much longer a sleep lasts than the ticks say
        self.asleep_ms = 0  # in ticks since boot; wraps as they do
        self.lag_ms = 0  # of the ticks behind this clock; wraps too
        self._fraction_q20 = 0

    def at(self, ticks_ms: int) -> int:
        """The time at these ticks, which must be from after the last sleep."""
        return ticks_add(ticks_ms, self.lag_ms)

    def ticks_for(self, duration_ms: int) -> int:
        """How long a sleep to ask for. Up to 30 s, neither this nor `slept` allocates."""
        return duration_ms - (duration_ms * self.error_q20 >> 20)

    def slept(self, ticks_ms: int) -> None:
        lag_q20 = self._fraction_q20 + ticks_ms * self.error_q20
        self._fraction_q20 = lag_q20 & 0xFFFFF
        self.lag_ms = ticks_add(self.lag_ms, lag_q20 >> 20)
        self.asleep_ms = ticks_add(self.asleep_ms, ticks_ms)
