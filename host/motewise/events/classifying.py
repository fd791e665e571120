"""Names each use in a trace, and flags flow that does not stop."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from motewise.events.features import extract_features, recognise, scale_flows
from motewise.events.splitting import MAX_STEP_S, Splitting, checked_leak_s, find_uses_and_leaks
from motewise.events.trace import Trace
from motewise_core.flow.recogniser import LEAK_MARGIN, MAX_STEPS, TOP_FLOW
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise_core.flow.recogniser import FlowSettings

LEAK = "leak"
_MAX_WEAKER, _MAX_STRONGER = 50, 2  # if most peaks are further from the strongest class's flow, suspect the unit


class Event(NamedTuple):
    """A use, or a leak. Its times are those of its first and last reading, which are the trace's `first` and `last`."""

    start_s: float
    end_s: float
    name: str
    volume_l: float
    confidence: float | None  # 0..1; None for a leak, which a rule finds and not the network
    first: int
    last: int


@dataclass(frozen=True)
class Classified:
    events: list[Event]  # in order of their starts; uses can lie within a leak
    notes: list[str]


def classify(model: Model, trace: Trace, *, leak_s: float | None = None) -> Classified:
    """`leak_s` replaces the model's own time for flow to count as a leak."""
    settings: FlowSettings = model.meta["events"]
    classes: list[str] = model.meta["classes"]
    step_s, top_ml_s = settings["step_ms"] / 1000, settings["top_ml_s"]
    leak_s = settings["leak_ms"] / 1000 if leak_s is None else checked_leak_s(leak_s)
    rule = Splitting(settings["gap_ms"] / 1000, settings["fewest"])
    uses, leaks = find_uses_and_leaks(trace, rule, leak_s, top_ml_s * LEAK_MARGIN / TOP_FLOW)
    names: list[str] = []
    confidences: list[float] = []
    in_range = 0
    for flows_ml_s, bounds in uses.step_blocks(step_s, MAX_STEPS):
        best, percents = recognise(model, extract_features(scale_flows(flows_ml_s, top_ml_s), bounds))
        names += [classes[index] for index in best.tolist()]
        confidences += (percents / 100).tolist()
        peaks_ml_s = np.maximum.reduceat(flows_ml_s, bounds[:-1])
        in_range += int(((peaks_ml_s > top_ml_s / _MAX_WEAKER) & (peaks_ml_s < _MAX_STRONGER * top_ml_s)).sum())
    times_s = trace.times_s
    columns = (times_s[uses.first].tolist(), times_s[uses.last].tolist(), names, (uses.volumes_ml / 1000).tolist())
    events = list(map(Event, *columns, confidences, uses.first.tolist(), uses.last.tolist()))

    notes = trace.notes
    if trace.step_s > MAX_STEP_S:
        notes.append(f"{trace.name} has a reading only every {trace.step_s:g} s, which shows leaks but not uses")
    elif len(uses) and trace.step_s > 2.5 * step_s:
        notes.append(
            f"{trace.name} has a reading every {trace.step_s:g} s and the model learnt from one every {step_s:g} s, "
            "so its classes are unreliable; train on this meter"
        )
    if 2 * in_range < len(uses):
        notes.append(f"{trace.name}: most uses are far weaker or stronger than those the model learnt; check --unit")
    if leaks:
        hours = sum(times_s[leak.last] - times_s[leak.first] for leak in leaks) / 3600
        litres = sum(leak.volume_ml for leak in leaks) / 1000
        notes.append(f"LEAK in {trace.name}: flow did not stop for {hours:.1f} hours in all, losing {litres:.0f} L")
    for first, last, volume_ml in leaks:
        events.append(Event(float(times_s[first]), float(times_s[last]), LEAK, volume_ml / 1000, None, first, last))
    return Classified(sorted(events, key=lambda event: (event.start_s, -event.end_s)), notes)
