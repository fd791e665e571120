"""Fits the follower's networks: watch, judge, timer and class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from motewise.errors import MotewiseError
from motewise.hmm import quantise_arcs
from motewise.modelfile import get_table, load_model, put_table
from motewise.network import FloatNetwork, quantise, train_network
from motewise.recording.examples import Example
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.classes import fit_discriminant
from motewise.road.follower_training.lessons import PeakLessons, peak_lessons, watch_lessons
from motewise.road.follower_training.material import gather
from motewise.road.follower_training.noises import Noises
from motewise.road.follower_training.streets import STREET_SLICES, Streets
from motewise.road.follower_training.tracks import TRAFFIC, Track
from motewise.road.starter import STARTER_FILE
from motewise_core.features.timing import slice_ms
from motewise_core.follower.peaks import PREFIX, STATES
from motewise_core.model import Model

FLOATS = "host.follower."  # the starter file keeps its networks in floating point too, to train on from

_TAPS = (0, -30, -24, -19, -14, -10, -5, 5, 10, 14, 19, 24, 30, 38, 48, 64)  # ages, in sixteenths of a width
_TRANSITIONS = ((0.8, 0.15, 0.05), (0.1, 0.7, 0.2), (0.2, 0.15, 0.65))  # clear, nearing, leaving
_EAGERNESS = (0, 1.3, 2)  # nats: a needless look for a peak costs little, and a missed one a vehicle
_SETTINGS = {"least_odds_q4": -2 << 4, "calm_q8": 128, "longest_nap": 12}
_MIN_STREETS, _MAX_STREETS = 40, 400
_MAX_PIECES = 120
_MIN_PASSES = 2


def train_follower(model: Model, examples: Sequence[Example], seed: int = 0) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    It goes on from the starter model's networks, so a few minutes of recording are enough.
    """
    starter = load_model(STARTER_FILE, "road")
    if model.meta["signal"] != starter.meta["signal"]:
        raise MotewiseError("counting passes needs the default signal settings; train the model with those")
    _fit(model, examples, seed, None, {name: _get_floats(starter, name) for name in ("watch", "judge", "timer")})


def pretrain_follower(model: Model, examples: Sequence[Example], streets: int, seed: int = 0) -> None:
    """The same from random weights, on `streets` simulated stretches of two minutes. This makes the starter."""
    for name, network in _fit(model, examples, seed, streets, {}).items():
        put_table(model, f"{FLOATS}{name}.sizes", np.array(network.sizes, np.int16))
        for part in ("parameters", "mean", "gain"):
            put_table(model, f"{FLOATS}{name}.{part}", getattr(network, part).astype(np.float32))


def _get_floats(model: Model, name: str) -> FloatNetwork:
    sizes, *parts = (get_table(model, f"{FLOATS}{name}.{part}") for part in ("sizes", "parameters", "mean", "gain"))
    return FloatNetwork(tuple(sizes.tolist()), "relu", *parts)


def _fit(
    model: Model, examples: Sequence[Example], seed: int, streets: int | None, starts: dict[str, FloatNetwork]
) -> dict[str, FloatNetwork]:
    signal, classes = model.meta["signal"], model.meta["classes"]
    rng = np.random.default_rng(seed)
    slice_s = slice_ms(signal) / 1000
    tracks = [track for example in examples for track in align(example, classes, slice_s)]
    material = gather(tracks)
    if len(material.widths) < _MIN_PASSES:
        raise MotewiseError(
            "hardly any labelled vehicle can be heard passing on its own; check that the labels belong to this "
            "recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    model.meta["follower"] = _SETTINGS | {
        "usual_q4": round(16 * float(np.median(material.spectra_db[:, TRAFFIC].mean(axis=1)))),
        "usual_width_q4": round(16 * float(np.median(material.widths))),
    }
    _put_fixed_tables(model)

    noises = Noises(signal["band_edges"], signal["slice_frames"], material.background_q4, rng)
    maker = Streets(material, noises, slice_s, rng)
    recorded = _pieces(tracks, rng)
    streets = streets or int(np.clip(4 * len(recorded), _MIN_STREETS, _MAX_STREETS))
    simulated = [maker.street() for _ in range(streets)]
    recorded += [maker.disguise(track) for track in recorded[::2]]

    learn = partial(train_network, seed=seed, rate=0.002 if starts else 0.01)
    effort = 1 if starts else 4
    rows, states = watch_lessons(simulated + recorded, rng)
    watch = learn(
        rows,
        states,
        hidden=(24, 12),
        classes=STATES,
        epochs=3 * effort,
        batch=512,
        decay=1e-5,
        start=starts.get("watch"),
    )
    eager = replace(watch, parameters=watch.parameters.copy())
    eager.scale_outputs(1, np.array(_EAGERNESS))
    quantise(eager, model, PREFIX + "watch.", rows)

    exact, heard = peak_lessons(model, simulated, rng), peak_lessons(model, recorded, rng)
    rows, real = np.concatenate([exact.shapes, heard.shapes]), np.concatenate([exact.real, heard.real])
    judge = learn(
        rows, real, hidden=(32, 16), loss="logistic", epochs=10 * effort, decay=2e-4, start=starts.get("judge")
    )
    quantise(judge, model, PREFIX + "judge.", rows)

    # Only simulated passes have exact times. Reweighting makes the fit follow the clean majority, as a median would.
    inputs, wanted = exact.shapes[exact.real], np.clip(exact.corrections[exact.real], [-1, 0.25], [1, 3])
    timer = starts.get("timer") or learn(inputs, wanted, hidden=(20, 12), loss="squared")
    for _ in range(effort):
        weights = 1 / (1 + np.hypot(*((timer.outputs(inputs) - wanted) / [0.1, 0.25]).T))
        timer = learn(inputs, wanted, loss="squared", weights=weights, epochs=5 * effort, decay=1e-4, start=timer)
    quantise(timer, model, PREFIX + "timer.", rows)

    if len(classes) > 1:
        _fit_classes(model, heard, exact)
    return {"watch": watch, "judge": judge, "timer": timer}


def _fit_classes(model: Model, heard: PeakLessons, exact: PeakLessons) -> None:
    """From recorded passes; simulated ones stand in only for a class that the sampled pieces lack."""
    known = heard.real & (heard.classes >= 0)
    lacking = exact.real & (exact.classes >= 0) & ~np.isin(exact.classes, heard.classes[known])
    spectra = np.concatenate([heard.spectra[known], exact.spectra[lacking]])
    numbers = np.concatenate([heard.classes[known], exact.classes[lacking]])
    network = fit_discriminant(spectra, numbers, len(model.meta["classes"]))
    quantise(network, model, PREFIX + "class.", exact.spectra)


def _pieces(tracks: list[Track], rng: np.random.Generator) -> list[Track]:
    """The recorded tracks in street-sized pieces, and only a sample of a very long recording."""
    places = [(track, at) for track in tracks for at in range(0, len(track.levels_q4), STREET_SLICES)]
    places = [(track, at) for track, at in places if track.levels_q4[at : at + STREET_SLICES, 0].max() >= 0]
    pieces = []
    for index in rng.permutation(len(places))[:_MAX_PIECES]:
        track, at = places[index]
        pieces.append(replace(track, levels_q4=track.levels_q4[at : at + STREET_SLICES], times=track.times - at))
    return pieces


def _put_fixed_tables(model: Model) -> None:
    half_decibels = np.arange(41) / 2
    put_table(model, PREFIX + "taps", np.array(_TAPS, np.int16) + 64)
    put_table(model, PREFIX + "trust", np.rint(255 / (1 + (half_decibels[:32] / 2.5) ** 2)).astype(np.int16))
    put_table(model, PREFIX + "gains", np.rint(160 * np.log10(1 + 10 ** (-half_decibels / 10))).astype(np.int16))
    put_table(model, PREFIX + "arcs", quantise_arcs(np.array(_TRANSITIONS)))
