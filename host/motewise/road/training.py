"""Trains a whole road model from labelled recordings, and says how it does on time held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motewise._common.names import fold
from motewise._common.output import Advance
from motewise._common.parallel import in_subprocess, one_blas_thread
from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.recording import Label, Recording
from motewise.recording.examples import Example
from motewise.replay import replay_levels
from motewise.replay.scores import score
from motewise.road.follower_training import train_follower
from motewise.road.label_timing import line_up
from motewise.road.starter import starter_model
from motewise.road.tracker_training import train_tracker
from motewise.site import Site, make_site
from motewise.spectrum import default_signal
from motewise.zone.neural_training import train_neural
from motewise.zone.training import EMISSIONS, FloatZone, fixed_point_loss, train_zone
from motewise_core.features.timing import slice_ms
from motewise_core.model import Model

HELD_OUT = 0.2
MIN_VEHICLES = 3
MAX_NODE_HOURS = 400
_MIN_HELD_SLICES = 160
_CHANCE_F1 = 0.05  # two good models differ by up to this on one stretch,
_CHANCE_VEHICLES = 1.5  # or by this many vehicles
_POOR_F1 = 0.5
_MIN_JUDGED_VEHICLES = 8


@dataclass
class Training:
    """`held_out` has the figures of a twin model that never saw the last fifth of each recording."""

    model: Model
    vehicles: dict[str, int]
    held_out: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def is_worse(self) -> bool:
        """Whether it counts worse than the starter, by more than chance; or badly, and no better than the starter."""
        if "pass_f1" not in self.held_out:
            return False
        own, starter, vehicles = (self.held_out[name] for name in ("pass_f1", "starter_pass_f1", "vehicles"))
        margin = max(_CHANCE_F1, _CHANCE_VEHICLES / vehicles)
        return own < starter - margin or (vehicles >= _MIN_JUDGED_VEHICLES and own < min(_POOR_F1, starter + margin))


def train(
    recordings: Sequence[Recording], *, emission: str = "network", seed: int = 0, advance: Advance | None = None
) -> Training:
    """Calls to `advance` add up to 1."""
    if emission not in EMISSIONS:
        raise MotewiseError(f"unknown emission model '{emission}'; use {' or '.join(EMISSIONS)}")
    if not recordings:
        raise MotewiseError("nothing to train on; name at least one recording")
    advance = advance or (lambda amount: None)
    classes = _shared_classes(recordings)
    labels = [_renamed(recording.require_labels(), classes) for recording in recordings]
    vehicles = {name: sum(label.name == name for some in labels for label in some) for name in classes}
    _check_size(recordings, sum(vehicles.values()))
    total_s = sum(recording.duration_s for recording in recordings)
    examples, notes = [], []
    for recording, some in zip(recordings, labels, strict=True):
        levels = recording.all_levels(default_signal(), lambda done_s: advance(0.4 * done_s / total_s))
        if not any(rows.size and rows.max() > 0 for rows in levels.values()):
            raise MotewiseError(f"{recording.path} holds only silence; check the microphones and record it again")
        example, late_s = line_up(Example(_geometry(recording.site, classes), some, levels), starter_model())
        examples.append(example)
        if late_s.any():
            notes.append(
                f"{recording.labels_path}: the labels were moved to fit the sound, by {-late_s[0]:+.1f} s at the start "
                f"and {-late_s[-1]:+.1f} s at the end. The file is unchanged."
            )

    with in_subprocess(_evaluate, examples, emission, seed) as evaluation:
        model = fit(examples, emission, seed)[0]
        advance(0.5)
        held_out = evaluation()
    advance(0.1)
    model.meta["host"] = {"trained_on": {"seconds": round(total_s), "vehicles": vehicles}, "held_out": held_out}
    return Training(model, vehicles, held_out, notes)


@one_blas_thread
def fit(examples: Sequence[Example], emission: str = "network", seed: int = 0) -> tuple[Model, FloatZone]:
    """Every part of a road model, from band levels in memory."""
    model = Model("road", {"signal": default_signal(), "classes": list(examples[0].site.classes)})
    floats = train_zone(model, examples, emission, seed)
    train_neural(model, examples, seed)
    train_follower(model, examples, seed)
    train_tracker(model, examples)
    return model, floats


def _shared_classes(recordings: Sequence[Recording]) -> list[str]:
    by_fold: dict[str, str] = {}
    for recording in recordings:
        for name in recording.site.classes:
            by_fold.setdefault(fold(name), name)
    widest = max(recordings, key=lambda recording: len(recording.site.classes))
    if len(by_fold) > len(widest.site.classes) and any(recording.path.is_dir() for recording in recordings):
        odd = next(r for r in recordings if set(map(fold, r.site.classes)) - set(map(fold, widest.site.classes)))
        raise MotewiseError(
            f"{odd.path} has the classes {', '.join(odd.site.classes)}, but {widest.path} has "
            f"{', '.join(widest.site.classes)}; give their site files the same classes"
        )
    return list(by_fold.values())


def _geometry(site: Site, classes: list[str]) -> Site:
    """The site without its boards and policy, which training must not depend on."""
    nodes = [{"id": node.id, "x_m": node.x_m, "y_m": node.y_m} for node in site.nodes]
    return make_site({"classes": classes, "zone_m": site.zone_m, "most_at_once": site.most_at_once, "node": nodes})


def _renamed(labels: list[Label], classes: list[str]) -> list[Label]:
    spelling = {fold(name): name for name in classes}
    return [Label(label.start_s, label.end_s, spelling.get(fold(label.name), label.name)) for label in labels]


def _check_size(recordings: Sequence[Recording], vehicles: int) -> None:
    if vehicles < MIN_VEHICLES:
        raise MotewiseError(
            f"{recordings[0].labels_path}: only {vehicles} vehicles are labelled in all; "
            f"training needs {MIN_VEHICLES}, and does well from about 100"
        )
    node_hours = sum(recording.duration_s * len(recording.node_ids) for recording in recordings) / 3600
    if node_hours > MAX_NODE_HOURS:
        raise MotewiseError(f"{node_hours:.0f} hours of nodes' sound is over the limit of {MAX_NODE_HOURS}; use less")


def _evaluate(examples: list[Example], emission: str, seed: int) -> dict[str, float]:
    """Nothing if there is too little to split."""
    signal = default_signal()
    slice_s, epoch_slices = slice_ms(signal) / 1000, signal["epoch_slices"]
    kept, held = [], []
    for example in examples:
        cut = int(example.slices * (1 - HELD_OUT)) // epoch_slices * epoch_slices
        if example.slices - cut < _MIN_HELD_SLICES:
            kept.append(example)
        else:
            kept.append(example.part(0, cut, slice_s))
            held.append(example.part(cut, example.slices, slice_s))
    if not held or sum(len(example.labels) for example in kept) < MIN_VEHICLES:
        return {}
    twin, floats = fit(kept, emission, seed)
    scores = []
    for example in held:
        own, always, starter = (
            score(
                replay_levels(model, example.site, example.levels, choose_methods(model, example.site, policy)),
                example.labels,
            )
            for model, policy in ((twin, "thrifty"), (twin, "always"), (starter_model(), "thrifty"))
        )
        others = {"always_state_accuracy": always.get("state_accuracy"), "starter_pass_f1": starter.get("pass_f1")}
        scores.append(own | {name: value for name, value in others.items() if value is not None})
    figures = {"seconds": sum(example.slices for example in held) * slice_s}
    figures["vehicles"] = sum(some["labelled_passes"] for some in scores)
    for name in ("pass_f1", "starter_pass_f1", "class_accuracy", "state_accuracy", "always_state_accuracy"):
        known = [(some[name], example.slices) for some, example in zip(scores, held, strict=True) if name in some]
        if known:
            figures[name] = float(np.average([value for value, _ in known], weights=[size for _, size in known]))
    figures |= {f"node_accuracy_{name}": value for name, value in fixed_point_loss(twin, floats, held).items()}
    return {name: round(value, 4) for name, value in figures.items()}
