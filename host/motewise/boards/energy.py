"""Charge from time in each state and a board's currents. Every figure from here is modelled."""

from dataclasses import dataclass, replace

from motewise.boards import Currents

REPLY_MS = 15  # assumed: the head checks one tag and makes another, in MicroPython at 160 MHz
MICROPHONE_MA = 2.2  # the INMP441's datasheet
USABLE_SHARE = 0.8  # of a battery's rated charge: the rest goes to cold and age, or is left when the voltage is too low


@dataclass
class Usage:
    """What one board did. Time that is neither asleep nor listening is awake with the radio off."""

    total_ms: int = 0
    asleep_ms: int = 0  # the microphone's settling after each sleep is awake time
    listening_ms: int = 0
    sends: int = 0  # each is charged as a radio start; a head counts its windows here
    unanswered: int = 0

    def mean_ma(self, currents: Currents) -> float:
        awake_ms = self.total_ms - self.asleep_ms - self.listening_ms
        timed_uc = (
            awake_ms * currents.awake_ma + self.asleep_ms * currents.asleep_ma + self.listening_ms * currents.listen_ma
        )
        bursts_mc = self.sends * currents.radio_start_mc + self.unanswered * currents.unanswered_mc
        return (timed_uc + 1000 * bursts_mc) / self.total_ms if self.total_ms else 0.0


def as_run(currents: Currents, is_slow: bool, is_pair: bool = False) -> Currents:
    """A profile's currents at 80 MHz, or with a second microphone. No saving is counted while the radio is on."""
    more_ma = MICROPHONE_MA * is_pair
    awake_ma = max(currents.awake_ma - currents.slow_saving_ma * is_slow, currents.asleep_ma)
    return replace(currents, awake_ma=awake_ma + more_ma, listen_ma=currents.listen_ma + more_ma)


def reply_ms(has_windows: bool) -> int:
    """A head with windows runs at 80 MHz."""
    return 2 * REPLY_MS if has_windows else REPLY_MS


def head_work_ms(windows: float, sightings: float) -> float:
    """How long a head at 80 MHz stays awake after its windows: a save to flash for each, and its tracker's work.

    The emulated ESP32 takes about 5 million instructions for each sighting, at 930 vehicles an hour.
    """
    return 80 * windows + 100 * sightings


def battery_days(battery_mah: float, mean_ma: float) -> float:
    """The one forecast, for `check`, `replay` and the report."""
    return USABLE_SHARE * battery_mah / mean_ma / 24 if mean_ma else float("inf")
