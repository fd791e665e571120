"""Drafts labels from a model's passes, for the user to correct."""

from collections.abc import Iterable
from pathlib import Path

from motewise._common.names import fold, quoted, suggestion
from motewise._common.output import Advance
from motewise.cluster.classes import for_classes
from motewise.errors import MotewiseError
from motewise.recording import Label, Recording
from motewise.replay import replay
from motewise.replay.results import Pass
from motewise.site import Site
from motewise_core.model import Model
from motewise_core.road.records import CAUSES

UNKNOWN = "unknown"  # `read_labels` refuses it, so a draft cannot train a model unchecked


def draft_path(recording: Recording) -> Path:
    """Beside the sound, under a name that is never read as the recording's labels."""
    path = recording.path
    return path / "labels.draft.txt" if path.is_dir() else path.with_suffix(".draft.txt")


def draft_labels(
    model: Model, recording: Recording, default_class: str | None = None, advance: Advance | None = None
) -> list[Label]:
    """A label per pass. `default_class` names those whose class the model does not know or the site does not have."""
    classes = recording.site.classes
    spelt = {fold(name): name for name in classes}
    if default_class is not None and fold(default_class) not in spelt:
        raise MotewiseError(f"the site has no class {quoted(default_class)}; {suggestion(default_class, classes)}")
    fallback = spelt[fold(default_class)] if default_class else classes[0] if len(classes) == 1 else UNKNOWN
    # The starter's classes are too rough to be trained on, so it drafts none.
    result = replay(for_classes(model, ()), recording, policy="thrifty", advance=advance)
    for (start_ms, end_ms), cause in zip(result.unreliable_spans_ms, result.unreliable_causes, strict=True):
        span = f"{start_ms / 1000:.0f} s to {end_ms / 1000:.0f} s"
        recording.notes.append(f"the draft is unreliable from {span} ({CAUSES[cause]}); check that stretch by ear")
    return labels_from_passes(result.passes, recording.site, fallback)


def labels_from_passes(passes: Iterable[Pass], site: Site, fallback: str = UNKNOWN) -> list[Label]:
    """The time in the zone where the speed is known and the entry was recorded; otherwise a point."""
    spelt = {fold(name): name for name in site.classes}
    labels = []
    for each in passes:
        time_s = max(each.time_s, 0)
        half_s = 1.8 * (site.zone_m[1] - site.zone_m[0]) / each.speed_kmh if each.speed_kmh else 0
        half_s = half_s if half_s <= time_s else 0
        labels.append(Label(time_s - half_s, time_s + half_s, spelt.get(fold(each.class_name), fallback)))
    return sorted(labels)
