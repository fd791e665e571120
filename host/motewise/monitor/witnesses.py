"""Compares the times that computers gave a head, before any of them is believed.

Each is checked against the one before: by the head's own clock where that ran all the way between them, and by the
DS3231. Where the last agrees with the first, those between that differ are outvoted. Where it does not, only the user
can say which is right.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from motewise.monitor.dating import RunTimes, reboot_gap_ms
from motewise_core.store.journal import SYNC_MS

_TOLERANCE_MS = 60_000  # a smaller disagreement only widens the stated error
_CHIP_DRIFT = 100e-6  # far beyond a working DS3231's
_SAME_WITNESS_S = 2


class Dispute(NamedTuple):
    """The latest computer is `ahead_ms` ahead of the time that the head was given at `since_ms`."""

    ahead_ms: float
    since_ms: int
    by_chip: bool  # the DS3231 keeps the earlier time too


class _Setting(NamedTuple):
    run: int
    uptime_ms: int
    utc_ms: int
    ahead_ms: float  # of the first setting; steps within the tolerance count as none
    slack_ms: float  # the tolerances of the steps in that sum
    chip_ahead_ms: float  # the part of it that the DS3231 measured


def find_dispute(runs: Sequence[RunTimes]) -> Dispute | None:
    settings = _settings(runs)
    if not settings or _agree(settings[0], settings[-1]):
        return None
    return Dispute(settings[-1].ahead_ms, settings[0].utc_ms, settings[-1].chip_ahead_ms != 0)


def follow_latest(runs: Sequence[RunTimes]) -> float:
    """Forget the times that the latest contradicts, and correct the DS3231's readings that came from them.

    Returns how far ahead the worst was, or 0.
    """
    settings = _settings(runs)
    worst_ms = 0.0
    ends = [(setting.run, setting.uptime_ms) for setting in settings[1:]]
    for setting, end in zip(settings, ends, strict=False):
        if _agree(setting, settings[-1]):
            continue
        ahead_ms = setting.ahead_ms - settings[-1].ahead_ms
        worst_ms = max(worst_ms, ahead_ms, key=abs)
        del runs[setting.run].host[setting.uptime_ms]
        is_measured = math.isclose(ahead_ms, setting.chip_ahead_ms - settings[-1].chip_ahead_ms)
        for index in range(setting.run, end[0] + 1):
            chip = runs[index].chip
            last_ms = _reading_at(runs[index], end[1]) if index == end[0] else None
            first_ms = _reading_at(runs[index], setting.uptime_ms) if index == setting.run else None
            for uptime_ms in list(chip):
                is_after = (index, uptime_ms) > (setting.run, setting.uptime_ms) and uptime_ms != first_ms
                if is_after and ((index, uptime_ms) < end or uptime_ms == last_ms):
                    reading_ms = chip.pop(uptime_ms)
                    if is_measured:
                        chip[uptime_ms] = round(reading_ms - ahead_ms)
    return worst_ms


def _agree(one: _Setting, other: _Setting) -> bool:
    return abs(one.ahead_ms - other.ahead_ms) <= abs(one.slack_ms - other.slack_ms)


def _reading_at(run: RunTimes, set_ms: int) -> int | None:
    """The uptime of the DS3231's reading from just before a computer set it."""
    later_ms = [uptime_ms for uptime_ms in run.host if uptime_ms > set_ms]
    until_ms = min([set_ms + SYNC_MS, *later_ms])
    return min((uptime_ms for uptime_ms in run.chip if set_ms <= uptime_ms < until_ms), default=None)


def _settings(runs: Sequence[RunTimes]) -> list[_Setting]:
    settings: list[_Setting] = []
    least_ms = most_ms = 0.0  # from the last setting to this run's boot
    for index, run in enumerate(runs):
        if index:
            least_ms += runs[index - 1].length_ms
            most_ms += runs[index - 1].length_ms + reboot_gap_ms(runs[index - 1], run)
        for uptime_ms, utc_ms in sorted(run.host.items()):
            setting = _Setting(index, uptime_ms, utc_ms, 0, 0, 0)
            if settings:
                setting = _compared(runs, settings[-1], setting, least_ms + uptime_ms, most_ms + uptime_ms)
            settings.append(setting)
            least_ms = most_ms = -uptime_ms
    return settings


def _compared(runs: Sequence[RunTimes], last: _Setting, new: _Setting, least_ms: float, most_ms: float) -> _Setting:
    """`least_ms` and `most_ms` bound the time between them by the head's clock."""
    run, passed_ms = runs[new.run], new.utc_ms - last.utc_ms
    witnesses = runs[last.run].witnesses.get(last.uptime_ms), run.witnesses.get(new.uptime_ms)
    read_ms = _reading_at(run, new.uptime_ms)
    step_ms = slack_ms = 0.0
    if witnesses[0] is not None and witnesses[1] is not None and abs(witnesses[0] - witnesses[1]) <= _SAME_WITNESS_S:
        pass  # one computer, whose clock has not been set in between
    elif read_ms is not None:
        step_ms = new.utc_ms + read_ms - new.uptime_ms - run.chip[read_ms]
        slack_ms = _TOLERANCE_MS + _CHIP_DRIFT * abs(passed_ms - step_ms)
    elif None not in witnesses:
        step_ms = passed_ms - min(max(passed_ms, least_ms), most_ms)
        slack_ms = _TOLERANCE_MS + run.drift.plausible_ms(least_ms)
    if abs(step_ms) <= slack_ms:
        step_ms = slack_ms = 0
    return new._replace(
        ahead_ms=last.ahead_ms + step_ms,
        slack_ms=last.slack_ms + min(slack_ms, abs(step_ms) / 2),
        chip_ahead_ms=last.chip_ahead_ms + (0 if read_ms is None else step_ms),
    )
