"""A pulse flow meter, and the hardware counter that reads it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from motewise.virtual.mcu import Mcu

if TYPE_CHECKING:
    from motewise.events import Trace

_MAX_FILTER_NS = 12_787  # 1023 cycles at 80 MHz
_LOOP_PAUSE_S = 120  # between repeats of a trace


class TracePlayer:
    """Plays a trace to a meter in a loop."""

    def __init__(self, trace: "Trace", pulses_per_litre: float) -> None:
        from motewise.events.splitting import Splitting, find_uses

        self._passed_ml = find_uses(trace, Splitting()).passed_ml
        self._first_s = trace.times_s[0]
        self._loop_s = trace.times_s[-1] - self._first_s + _LOOP_PAUSE_S
        self._loop_ml = self._passed_ml(self._first_s + self._loop_s)
        self._per_ml = pulses_per_litre / 1000
        self._start_us = self._before = 0

    def rewind(self, start_us: int) -> None:
        self._before, self._start_us = self(start_us), start_us

    def pulses(self, elapsed_s: float | np.ndarray) -> np.ndarray:
        """How many pulses the meter has given after so many seconds."""
        loops, into_s = np.divmod(elapsed_s, self._loop_s)
        passed_ml = loops * self._loop_ml + self._passed_ml(self._first_s + into_s)
        return np.floor(passed_ml * self._per_ml + 1e-4).astype(np.int64)

    def __call__(self, now_us: int) -> int:
        return self._before + int(self.pulses(max(0, now_us - self._start_us) / 1e6))


class Meter:
    """`pulses_until` gives the pulses until a time in microseconds."""

    def __init__(self) -> None:
        self.pulses_until: Callable[[int], int] = lambda now_us: 0
        self.missed = 0

    def miss(self, from_us: int, for_us: int) -> None:
        """The counter has no clock in light sleep."""
        self.missed += self.pulses_until(from_us + for_us) - self.pulses_until(from_us)


class Counter:
    """`machine.Counter`, on the chips that have a pulse counter."""

    RISING, FALLING = 1, 2
    mcu: Mcu
    meter: Meter

    def __init__(self, id: int, src: SupportsIndex, *, edge: int = RISING, filter_ns: int = 0) -> None:
        if filter_ns > _MAX_FILTER_NS:
            raise ValueError("filter")
        self._wired = int(src) == self.mcu.board.pins.get("pulse")
        self._zero = self._total()

    def _total(self) -> int:
        meter = self.meter
        return meter.pulses_until(self.mcu.timeline.now_us) - meter.missed if self._wired else 0

    def value(self, value: int | None = None) -> int:
        total = self._total()
        count = total - self._zero
        if value is not None:
            self._zero = total - value
        return count
