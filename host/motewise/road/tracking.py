"""Plays sightings to the core's tracker, with no radio and no sleep scheduler."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from motewise_core.sighting import Sighting
from motewise_core.ticks import TICKS_MASK, ticks_diff
from motewise_core.tracker import Pass, Tracker

if TYPE_CHECKING:
    from motewise_core.layout import Layout
    from motewise_core.model import Model

_STEP_MS = 1024  # between updates


def track(model: "Model", layout: "Layout", rows: Iterable[Sequence[int]], deaf: Iterable[int] = ()) -> list[Pass]:
    """A row is a node's index and flags and a row of `FollowerOutput.sightings`, in the order sent. No time wraps."""
    tracker = Tracker(model, layout)
    tracker.advance(0)
    for index in deaf:
        tracker.set_listening(index, False, 0)
    sighting = Sighting(len(model.meta["classes"]))
    passes: list[Pass] = []
    now_ms = 0

    def keep(found: Sequence[Pass]) -> None:
        for each in found:
            each.time_ms = now_ms + ticks_diff(each.time_ms, now_ms & TICKS_MASK)
            passes.append(each)

    for index, flags, sent_ms, time_ms, sighting.odds_q4, sighting.width_ms, sighting.level_q4, *costs_q4 in rows:
        while now_ms + _STEP_MS <= sent_ms:
            now_ms += _STEP_MS
            keep(tracker.advance(now_ms & TICKS_MASK))
        sighting.time_ms = time_ms & TICKS_MASK
        sighting.class_costs_q4[:] = costs_q4
        tracker.sight(index, sighting, sent_ms & TICKS_MASK, flags)
    keep(tracker.flush((now_ms + _STEP_MS) & TICKS_MASK))
    return sorted(passes, key=lambda each: each.time_ms)
