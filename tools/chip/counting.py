"""A user's whole job on emulated boards: flash, count a recording, fetch the log. `replay` is the reference."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from motewise.flash import HEAD, flash_board
from motewise.flash.bundle import Role
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.recording import Recording
from motewise.replay.run import replay_levels
from motewise.replay.scores import match_times
from motewise.site import Site
from motewise.spectrum import band_levels, pair_rows
from motewise_core.features.timing import slice_samples
from motewise_core.model import Model
from motewise_core.store.journal import SYNC_MS
from tools.chip.emulator import Board, Emulator, powered

TITLES = "Passes in the log", "In every replay", "Of those, not in the log", "In some replay", "In the log alone"
_REPLAYS = 128
_LEAD_S = 20  # for the boards to start and find each other
TAIL_S = 30 + SYNC_MS // 1000  # for the last pass to be final and in flash
_MATCH_S = 0.5
_BOOT_S = np.arange(0, 5, 0.1)  # the log counts from when the head was up, which is one of these after power-on


class Agreement(NamedTuple):
    """Numbers of passes, under TITLES."""

    logged: int
    certain: int
    missed: int
    possible: int
    extra: int

    @property
    def passed(self) -> bool:
        return self.certain > 0 and not self.missed and not self.extra


def write_sound(path: Path, recording: Recording, model: Model, lead_s: int = _LEAD_S) -> float:
    """The first node's audio for the emulator, after digital silence, which a node ignores. Returns the seconds."""
    rate_hz = model.meta["signal"]["rate_hz"]
    words = np.concatenate(list(recording.words(recording.node_ids[0], model.meta["signal"])))
    words = words if words.ndim > 1 else np.column_stack([words, np.zeros_like(words)])
    moment = rate_hz // 8  # the last is drawn out, so that the end is no event
    lead = np.zeros((lead_s * rate_hz, 2), words.dtype)
    tail = np.pad(words[-moment:], ((0, 2 * TAIL_S * rate_hz), (0, 0)), "reflect")[moment:]
    np.concatenate([lead, words, tail]).astype("<i4").tofile(path)
    return lead_s + len(words) / rate_hz


def count(emulator: Emulator, folder: Path, site: Site, model: Model, recording: Recording) -> Agreement:
    end_s = write_sound(folder / "sound", recording, model)
    roles: tuple[Role, Role] = site.node_ids[0], HEAD
    node, head = boards = [emulator.new_board(folder / str(role), number) for number, role in enumerate(roles, 1)]
    for board, role in zip(boards, roles, strict=True):
        with powered([board]):
            board.wait_for(">>> ")
            flash_board(site, model, role, board.port)
    with powered(boards, fast=True, sound=folder / "sound"):
        node.wait_until(end_s + TAIL_S)
    return compare(head, folder, site, model)


def compare(head: Board, folder: Path, site: Site, model: Model) -> Agreement:
    """Fetch the log from a head that has heard the folder's sound."""
    with powered([head]):
        head.wait_until(_LEAD_S / 2)
        monitor(site, folder / "count.db", head.port, seconds=0)
    with open_log(folder / "count.db") as log:
        logged_s = [(each.elapsed_ms or 0) / 1000 for each in log.records(Pass, site.name)]
    return agreement(logged_s, replays(folder / "sound", site, model))


def replays(sound: Path, site: Site, model: Model, times: int = _REPLAYS) -> Iterator[list[float]]:
    """Each replay's passes, in seconds from power-on. Each cuts the sound into slices at another place.

    Where a board cuts it depends on how long it took to start, and that alone decides a vehicle that another masks.
    """
    signal, node = model.meta["signal"], site.nodes[0]
    words = np.fromfile(sound, "<i4").reshape(-1, 2)
    words, analyse = (words, pair_rows) if node.pair_m else (words[:, 0].copy(), band_levels)
    for skipped in np.arange(times) * slice_samples(signal) // times:
        result = replay_levels(model, site, {node.id: analyse(words[skipped:], signal)})
        yield [each.time_s + skipped / signal["rate_hz"] for each in result.passes]


def agreement(logged_s: Sequence[float], replayed_s: Iterable[Sequence[float]]) -> Agreement:
    """A log must have each pass that all the replays have, and none that they all lack."""
    runs = [sorted(run) for run in replayed_s]
    found: list[list[float]] = []  # each pass's times, one from each replay that has it
    for run in runs:
        known = {said: found[at] for at, said in match_times(_middles(found), run, _MATCH_S)}
        for said, time_s in enumerate(run):
            if said in known:
                known[said].append(time_s)
            else:
                found.append([time_s])
        found.sort(key=median)
    certain = {at for at, times_s in enumerate(found) if len(times_s) == len(runs)}

    def booted_at(boot_s: float) -> Agreement:
        pairs = match_times(_middles(found), sorted(time_s + boot_s for time_s in logged_s), _MATCH_S)
        missed = certain - {at for at, _ in pairs}
        return Agreement(len(logged_s), len(certain), len(missed), len(found), len(logged_s) - len(pairs))

    return min(map(booted_at, _BOOT_S), key=lambda each: each.missed + each.extra)


def _middles(found: list[list[float]]) -> list[float]:
    return [median(times_s) for times_s in found]
