"""A pulse flow meter, and the hardware counter that reads it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from motewise.events import Trace
    from motewise.virtual.hardware import Hardware

_MAX_FILTER_NS = 12_787  # 1023 cycles at 80 MHz
_REST_S = 120  # between one round of a trace and the next


class Water:
    """Plays a trace to a meter, round and round."""

    def __init__(self, trace: "Trace", pulses_per_litre: float) -> None:
        from motewise.events.splitting import Splitting, find_uses

        self._passed_ml = find_uses(trace, Splitting()).passed_ml
        self._first_s = trace.times_s[0]
        self._round_s = trace.times_s[-1] - self._first_s + _REST_S
        self._round_ml = self._passed_ml(self._first_s + self._round_s)
        self._per_ml = pulses_per_litre / 1000
        self._start_us = self._before = 0

    def rewind(self, start_us: int) -> None:
        self._before, self._start_us = self(start_us), start_us

    def pulses(self, elapsed_s: Any) -> Any:
        """How many pulses the meter has given after so many seconds."""
        rounds, into_s = np.divmod(elapsed_s, self._round_s)
        passed_ml = rounds * self._round_ml + self._passed_ml(self._first_s + into_s)
        return np.floor(passed_ml * self._per_ml + 1e-4).astype(np.int64)

    def __call__(self, now_us: int) -> int:
        return self._before + int(self.pulses(max(0, now_us - self._start_us) / 1e6))


class Meter:
    """`water` gives the pulses until a time in microseconds."""

    def __init__(self) -> None:
        self.water: Callable[[int], int] = lambda now_us: 0
        self.missed = 0

    def miss(self, from_us: int, for_us: int) -> None:
        """The counter has no clock in light sleep."""
        self.missed += self.water(from_us + for_us) - self.water(from_us)


class Counter:
    """`machine.Counter`, on the chips that have a pulse counter."""

    RISING, FALLING = 1, 2
    hardware: "Hardware"

    def __init__(self, id: int, src: Any, *, edge: int = RISING, filter_ns: int = 0) -> None:
        if filter_ns > _MAX_FILTER_NS:
            raise ValueError("filter")
        self._wired = int(src) == self.hardware.board.pins.get("pulse")
        self._zero = self._total()

    def _total(self) -> int:
        meter = self.hardware.meter
        return meter.water(self.hardware.timeline.now_us) - meter.missed if self._wired else 0

    def value(self, value: int | None = None) -> int:
        total = self._total()
        count = total - self._zero
        if value is not None:
            self._zero = total - value
        return count
