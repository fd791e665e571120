"""Trains and applies a fusion model on arrays of readings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np

from motewise._common.names import quoted, suggestion
from motewise._common.output import Advance
from motewise._common.parallel import one_blas_thread
from motewise.errors import MotewiseError
from motewise.fuse.cleaning import Cleaner, learn_cleaner
from motewise.fuse.fitting import METHODS, Problem, choose, fit_averaged, summed_outputs
from motewise.modelfile import get_table, put_table
from motewise.network import FloatNetwork, quantise, run_quantised
from motewise.network.floating import Activation
from motewise_core.model import Model

if TYPE_CHECKING:
    from motewise_core.readings import FuseSettings, NumberScale

KIND = "fuse"
MIN_ROWS = 12
MAX_SENSORS = 256
MAX_CLASSES = 64
MAX_HIDDEN = 256
_MAX_FITTED_ROWS = 60_000
_TARGET_STD = 16  # numbers are fitted with this standard deviation, so that q8 resolves 1/4096 of it
_HEADROOM = 1.0


@dataclass(frozen=True)
class Trained:
    """`scores` holds each method's validation RMSE, or its macro-F1 for classes. `notes` tell what was cleaned."""

    model: Model
    method: str
    memory: bool
    scores: dict[str, float]
    parts: list[FloatNetwork]
    notes: list[str]

    def float_values(self, readings: np.ndarray) -> np.ndarray:
        """What `apply_readings` would give without quantisation."""
        return _values(self.model, summed_outputs(self.parts, _cleaner(self.model).clean(readings)[0]) * 256)


@dataclass(frozen=True)
class Fused:
    """A number or class name for each row. Where `known` is False no reading was usable, and it is NaN or ""."""

    values: np.ndarray
    known: np.ndarray
    notes: list[str]


@one_blas_thread
def train_readings(
    readings: np.ndarray,
    targets: np.ndarray,
    *,
    method: str = "auto",
    hidden: int = 24,
    activation: Activation = "relu",
    memory: bool = True,
    seed: int = 0,
    advance: Advance = lambda share: None,
) -> Trained:
    """Learn from (rows, sensors) `readings` in time order, with NaN for a missing one.

    `targets` are numbers (NaN if unknown), or strings ("" if unknown) that name classes. `method` is "auto" or one
    of linear, bp and fs-bp. With `memory`, each reading's recent change is an input too if validation favours it.
    """
    _check_settings(method, hidden, activation, seed)
    readings = np.asarray(readings, np.float64)
    numeric = targets.dtype.kind in "fiu"
    labelled = (np.isfinite(targets) if numeric else targets != "") & np.isfinite(readings).any(axis=1)
    if labelled.sum() < MIN_ROWS:
        raise MotewiseError(f"only {labelled.sum()} rows have a target and a reading; give at least {MIN_ROWS}")
    if readings.shape[1] > MAX_SENSORS or not np.isfinite(readings[labelled]).any(axis=0).all():
        raise MotewiseError(f"give at most {MAX_SENSORS} inputs, each with a reading in some row that has a target")
    names, wanted = np.unique(targets[labelled], return_inverse=True)
    if len(names) == 1:
        raise MotewiseError(f"the target is always {quoted(str(names[0]))}; add rows in which it differs")
    if not numeric and len(names) > MAX_CLASSES:
        raise MotewiseError(f"the target has {len(names)} classes; merge them into at most {MAX_CLASSES}")

    if numeric:
        centre, unit = float(targets[labelled].mean()), float(targets[labelled].std()) / _TARGET_STD
        wanted = (targets[labelled] - centre) / unit
    cleaner = learn_cleaner(readings[labelled], wanted[:, None] if numeric else np.eye(len(names), dtype="f4")[wanted])
    features, usable = cleaner.clean(readings)
    problem = Problem(features[labelled], wanted, 0 if numeric else len(names), hidden, activation, seed)
    problem = problem.rows(_subsample(problem))
    candidate, errors = choose(problem, method, memory, advance)
    parts = fit_averaged(problem, candidate)

    prefixes = [f"head.fuse.{'line' if len(part.sizes) == 2 else 'network'}." for part in parts]
    scale: NumberScale = {"centre": centre, "step": unit / 256} if numeric else {}
    settings: FuseSettings = {
        "classes": [] if numeric else [str(name) for name in names],
        **scale,
        "means": cleaner.means.tolist(),
        "gains": cleaner.gains.tolist(),
        "parts": prefixes,
        "method": candidate.method,
        "memory": candidate.memory,
    }
    model = Model(KIND, {"fuse": settings})
    put_table(model, "head.fuse.cleaner", cleaner.table)
    for part, prefix in zip(parts, prefixes, strict=True):
        quantise(part, model, prefix, features[:, : part.sizes[0]], _HEADROOM)
    scores = {name: error * unit if numeric else 1 - error for name, error in errors.items()}
    notes = _cleaning_notes(readings, usable)
    if not labelled.all():
        notes.append(f"rows left out for lack of a target or of any reading: {np.sum(~labelled)}")
    return Trained(model, candidate.method, candidate.memory, scores, parts, notes)


def settings_of(model: Model) -> "FuseSettings":
    return model.meta["fuse"]


def _check_settings(method: str, hidden: int, activation: str, seed: int) -> None:
    for what, given, known in (
        ("method", method, ("auto", *METHODS)),
        ("activation", activation, get_args(Activation)),
    ):
        if given not in known:
            raise MotewiseError(f"there is no {what} {quoted(given)}; {suggestion(given, known)}")
    if not 1 <= hidden <= MAX_HIDDEN or seed < 0:
        raise MotewiseError(f"give 1 to {MAX_HIDDEN} hidden units, and a seed that is not negative")


def _subsample(problem: Problem) -> np.ndarray:
    """Evenly spaced rows of a long table, since so small a network gains nothing from more. Rare classes keep all."""
    groups = problem.targets if problem.classes else np.zeros(len(problem.targets), int)
    members = [np.flatnonzero(groups == group) for group in range(problem.classes or 1)]
    return np.sort(np.concatenate([rows[:: len(rows) * len(members) // _MAX_FITTED_ROWS + 1] for rows in members]))


def apply_readings(model: Model, readings: np.ndarray) -> Fused:
    """Fuse (rows, sensors) `readings` in time order, with the same kernels that the head runs."""
    settings = settings_of(model)
    readings = np.asarray(readings, np.float64)
    if readings.shape[1:] != (len(settings["means"]),):
        raise MotewiseError(f"the model takes rows of {len(settings['means'])} readings, not shape {readings.shape}")
    features, usable = _cleaner(model).clean(readings)
    inputs = features if settings["memory"] else features[:, : readings.shape[1]]
    values = _values(model, np.sum([run_quantised(model, prefix, inputs) for prefix in settings["parts"]], axis=0))
    known = usable > 0
    values[~known] = "" if settings["classes"] else np.nan
    notes = _cleaning_notes(readings, usable)
    if not known.all():
        notes.append(f"rows with no usable reading, left empty: {np.sum(~known)}")
    return Fused(values, known, notes)


def _cleaner(model: Model) -> Cleaner:
    settings = settings_of(model)
    return Cleaner(np.array(settings["means"]), np.array(settings["gains"]), get_table(model, "head.fuse.cleaner"))


def _values(model: Model, outputs_q8: np.ndarray) -> np.ndarray:
    settings = settings_of(model)
    if settings["classes"]:
        return np.array(settings["classes"], object)[outputs_q8.argmax(axis=1)]
    return settings["centre"] + settings["step"] * outputs_q8[:, 0].astype(np.float64)


def _cleaning_notes(readings: np.ndarray, usable: np.ndarray) -> list[str]:
    missing = int(np.isnan(readings).sum())
    counts = {"missing": missing, "implausible": readings.size - missing - int(usable.sum(dtype=np.int64))}
    return [f"{why} readings, estimated from the rest: {n} of {readings.size}" for why, n in counts.items() if n]
