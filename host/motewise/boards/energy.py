"""Charge from time in each state and a board's currents. Every figure from here is modelled."""

from dataclasses import dataclass

from motewise.boards import Currents

REPLY_MS = 15  # assumed: the head checks one tag and makes another, in MicroPython


@dataclass
class Usage:
    """What one node did. Time that is neither asleep nor listening is awake with the radio off."""

    total_ms: int = 0
    asleep_ms: int = 0  # the microphone's settling after each sleep is awake time
    listening_ms: int = 0
    sends: int = 0  # each is charged as a radio start
    unanswered: int = 0

    def mean_ma(self, currents: Currents) -> float:
        awake_ms = self.total_ms - self.asleep_ms - self.listening_ms
        timed_uc = (
            awake_ms * currents.awake_ma + self.asleep_ms * currents.asleep_ma + self.listening_ms * currents.listen_ma
        )
        bursts_mc = self.sends * currents.radio_start_mc + self.unanswered * currents.unanswered_mc
        return (timed_uc + 1000 * bursts_mc) / self.total_ms if self.total_ms else 0.0


def battery_days(battery_mah: float, mean_ma: float) -> float:
    """With all of the rated charge used; real cells give less in the cold."""
    return battery_mah / mean_ma / 24 if mean_ma else float("inf")
