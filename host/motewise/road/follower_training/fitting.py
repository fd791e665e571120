"""Fits the follower's four networks: watch, judge, timer and class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numba
import numpy as np

from motewise.errors import MotewiseError
from motewise.hmm import quantise_arcs
from motewise.modelfile import put_table
from motewise.network import quantise, train_network
from motewise.road.follower_training.alignment import align
from motewise.road.follower_training.listening import Peaks, find_peaks, watch_inputs
from motewise.road.follower_training.material import gather
from motewise.road.follower_training.noises import Noises
from motewise.road.follower_training.streets import STREET_SLICES, Streets
from motewise.road.follower_training.tracks import Track
from motewise_core.follower_kernels import BANDS
from motewise_core.follower_peaks import CLEAR, LEAVING, NEARING, PREFIX, STATES
from motewise_core.model import Model
from motewise_core.timing import slice_ms

if TYPE_CHECKING:
    from motewise.road.examples import Example

_TAPS = (0, -30, -24, -19, -14, -10, -5, 5, 10, 14, 19, 24, 30, 38, 48, 64)  # ages, in sixteenths of a width
_TRANSITIONS = ((0.8, 0.15, 0.05), (0.1, 0.7, 0.2), (0.2, 0.15, 0.65))
_LEAST_ODDS_Q4 = -2 << 4
_CALM_Q8 = 2 << 8
_LONGEST_NAP = 11
_FEWEST_STREETS, _MOST_STREETS = 200, 900
_MOST_RECORDED = 150_000  # slices
_FEWEST_PASSES = 3


def train_follower(model: Model, examples: Sequence["Example"], seed: int = 0, streets: int | None = None) -> None:
    """Add meta["follower"] and the follower's tables to `model`, which has its signal and classes.

    The work is in `streets` simulated stretches of two minutes; by default, more for longer recordings.
    """
    signal, classes = model.meta["signal"], model.meta["classes"]
    if len(signal["band_edges"]) != BANDS + 1:
        raise MotewiseError(f"counting passes needs {BANDS} bands, not {len(signal['band_edges']) - 1}")
    rng = np.random.default_rng(seed)
    slice_s = slice_ms(signal) / 1000
    tracks = [track for example in examples for track in align(example, classes, slice_s)]
    material = gather(tracks) if tracks else None
    if material is None or len(material.widths) < _FEWEST_PASSES:
        raise MotewiseError(
            f"fewer than {_FEWEST_PASSES} labelled vehicles can be heard passing on their own; check that the labels "
            "belong to this recording and that x_m and zone_m in site.toml are right, or label more vehicles"
        )
    maker = Streets(
        material, Noises(signal["band_edges"], signal["slice_frames"], material.background_q4, rng), slice_s, rng
    )
    recorded = _pieces(tracks, rng)
    streets = streets or int(np.clip(8 * len(recorded), _FEWEST_STREETS, _MOST_STREETS))
    simulated = [maker.street() for _ in range(streets)]
    recorded += [maker.disguise(track) for track in recorded]

    model.meta["follower"] = {
        "least_odds_q4": _LEAST_ODDS_Q4,
        "calm_q8": _CALM_Q8,
        "longest_nap": _LONGEST_NAP,
        "usual_q4": round(16 * float(np.median(material.spectra_db.mean(axis=1)))),
        "usual_width_ms": round(1000 * slice_s * float(np.median(material.widths))),
    }
    _put_fixed_tables(model)
    _fit_watch(model, simulated + recorded, rng)
    everything = simulated + recorded
    peaks = [find_peaks(model, track.levels_q4, _random_nap(track, rng), _CALM_Q8) for track in everything]
    matches = [_match(track, found) for track, found in zip(everything, peaks, strict=True)]
    _fit_judge(model, peaks, matches, seed)
    _fit_timer(model, simulated, peaks, matches, seed)
    if len(classes) > 1:
        _fit_classes(model, everything, peaks, matches, seed)


def _pieces(tracks: list[Track], rng: np.random.Generator) -> list[Track]:
    """The recorded tracks in street-sized pieces, and only a sample of a very long recording."""
    places = [(track, at) for track in tracks for at in range(0, len(track.levels_q4), STREET_SLICES)]
    places = [(track, at) for track, at in places if track.levels_q4[at : at + STREET_SLICES, 0].max() >= 0]
    pieces = []
    for index in rng.permutation(len(places))[: _MOST_RECORDED // STREET_SLICES]:
        track, at = places[index]
        pieces.append(Track(track.levels_q4[at : at + STREET_SLICES], track.times - at, track.widths, track.classes))
    return pieces


def _put_fixed_tables(model: Model) -> None:
    half_decibels = np.arange(41) / 2
    put_table(model, PREFIX + "taps", np.array(_TAPS, np.int16) + 64)
    put_table(model, PREFIX + "trust", np.rint(255 / (1 + (half_decibels[:32] / 2.5) ** 2)).astype(np.int16))
    put_table(model, PREFIX + "gains", np.rint(160 * np.log10(1 + 10 ** (-half_decibels / 10))).astype(np.int16))
    put_table(model, PREFIX + "arcs", quantise_arcs(np.array(_TRANSITIONS)))


def _random_nap(track: Track, rng: np.random.Generator) -> int:
    """A nap length such as a node might choose on this street, or none."""
    longest = min(round(3 * np.median(track.widths)), _LONGEST_NAP + 2) if len(track.widths) else _LONGEST_NAP
    return int(rng.integers(longest // 2, longest + 1)) if longest >= 4 and rng.random() < 0.7 else 0


def _states(track: Track) -> np.ndarray:
    """The pass HMM's true state at each slice."""
    since, last_width, until, next_width = track.neighbours(np.arange(len(track.levels_q4)))
    nearing = until < 10 + 1.5 * next_width
    leaving = (since < 3 + last_width) & (since < until)
    return np.where(leaving, LEAVING, np.where(nearing, NEARING, CLEAR))


@numba.njit(cache=True, nogil=True)
def _schedule(busy: np.ndarray, nap: int, dice: np.ndarray) -> np.ndarray:
    """Which slices a node hears that mostly naps when the road is clear and mostly listens when it is not."""
    heard = np.zeros(len(busy), np.bool_)
    index = 0
    napping = False
    while index < len(busy):
        heard[index] = True
        napping = dice[index] < ((0.25 if napping else 0.01) if busy[index] else (0.85 if napping else 0.3))
        index += 1 + nap * napping
    return heard


def _fit_watch(model: Model, tracks: list[Track], rng: np.random.Generator) -> None:
    inputs, targets = [], []
    for track in tracks:
        states = _states(track)
        heard = _schedule(states != CLEAR, _random_nap(track, rng), rng.random(len(states)))
        slices = np.flatnonzero(heard & (track.levels_q4[:, 0] >= 0))
        # Neighbouring slices say much the same, but each one after a nap is new.
        kept = (np.diff(slices, prepend=0) > 1) | (rng.random(len(slices)) < 0.5)
        inputs.append(watch_inputs(track.levels_q4, slices)[kept])
        targets.append(states[slices[kept]])
    rows = np.concatenate(inputs)
    seed = int(rng.integers(1 << 30))
    network = train_network(
        rows, np.concatenate(targets), hidden=(24, 12), classes=STATES, epochs=8, batch=512, decay=1e-5, seed=seed
    )
    network.scale_outputs(1, np.array([0, 0, 0.7]))
    quantise(network, model, PREFIX + "watch.", rows)


def _match(track: Track, peaks: Peaks) -> np.ndarray:
    """For each peak the pass that made it, or -1. A pass makes only the peak nearest to it."""
    matches = np.full(len(peaks.times), -1)
    if len(peaks.times) and len(track.times):
        apart = np.abs(peaks.times[:, None] - track.times) / (2 + 0.6 * track.widths)
        nearest = apart.argmin(axis=1)
        rows = np.arange(len(nearest))
        mutual = (apart.argmin(axis=0)[nearest] == rows) & (apart[rows, nearest] < 1)
        matches[mutual] = nearest[mutual]
    return matches


def _fit_judge(model: Model, peaks: list[Peaks], matches: list[np.ndarray], seed: int) -> None:
    rows = np.concatenate([found.shapes for found in peaks])
    real = np.concatenate(matches) >= 0
    network = train_network(rows, real, hidden=(32, 16), loss="logistic", epochs=30, decay=1e-3, seed=seed)
    quantise(network, model, PREFIX + "judge.", rows)


def _fit_timer(model: Model, tracks: list[Track], peaks: list[Peaks], matches: list[np.ndarray], seed: int) -> None:
    """Only simulated tracks are given, as only their times are exact."""
    inputs, wanted = [], []
    for track, found, match in zip(tracks, peaks, matches, strict=False):
        real = match >= 0
        older = found.times[real] - track.times[match[real]]
        inputs.append(found.shapes[real])
        wanted.append(np.column_stack([older, track.widths[match[real]]]) / found.widths[real, None])
    rows, targets = np.concatenate(inputs), np.clip(np.concatenate(wanted), [-1, 0.25], [1, 3])
    network = weights = None
    for _ in range(3):  # reweighting makes the fit follow the clean majority, as a median would
        network = train_network(
            rows,
            targets,
            hidden=(24,),
            loss="squared",
            weights=weights,
            epochs=15,
            decay=3e-4,
            seed=seed,
            start=network,
        )
        weights = 1 / (1 + np.hypot(*((network.outputs(rows) - targets) / [0.1, 0.25]).T))
    assert network is not None
    quantise(network, model, PREFIX + "timer.", rows)


def _fit_classes(model: Model, tracks: list[Track], peaks: list[Peaks], matches: list[np.ndarray], seed: int) -> None:
    count = len(model.meta["classes"])
    rows = np.concatenate([found.spectra[match >= 0] for found, match in zip(peaks, matches, strict=True)])
    numbers = np.concatenate([track.classes[match[match >= 0]] for track, match in zip(tracks, matches, strict=True)])
    rows, numbers = rows[numbers >= 0], numbers[numbers >= 0]
    weights = 1 / np.bincount(numbers)[numbers]
    network = train_network(
        rows, numbers, hidden=(12,), classes=count, weights=weights, epochs=15, decay=1e-2, seed=seed
    )
    quantise(network, model, PREFIX + "class.", rows)
