"""A user's whole job on emulated boards: flash, count a recording, fetch the log. `replay` is the reference."""

from pathlib import Path

import numpy as np

from motewise.flash import HEAD, flash_board
from motewise.flash.bundle import Role
from motewise.log import Pass, open_log
from motewise.monitor import monitor
from motewise.recording import Recording
from motewise.replay import replay
from motewise.replay.scores import match_times
from motewise.site import Site
from motewise_core.model import Model
from motewise_core.store.journal import SYNC_MS
from tools.chip.emulator import Board, Emulator, powered

MAX_DIFFERENT = 3
_LEAD_S = 20  # for the boards to start and find each other
TAIL_S = 30 + SYNC_MS // 1000  # for the last pass to be final and in flash
_MATCH_S = 0.9995  # under a second, as times are in whole milliseconds
_BOOT_S = np.arange(0, 5, 0.1)  # the log counts from when the head was up, which is one of these after power-on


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


def count(emulator: Emulator, folder: Path, site: Site, model: Model, recording: Recording) -> tuple[int, int, int]:
    """How many passes the log has, how many `replay` finds, and how many of those are in the log."""
    end_s = write_sound(folder / "sound", recording, model)
    roles: tuple[Role, Role] = site.node_ids[0], HEAD
    node, head = boards = [emulator.new_board(folder / str(role), number) for number, role in enumerate(roles, 1)]
    for board, role in zip(boards, roles, strict=True):
        with powered([board]):
            board.wait_for(">>> ")
            flash_board(site, model, role, board.port)
    with powered(boards, fast=True, sound=folder / "sound"):
        node.wait_until(end_s + TAIL_S)
    return compare(head, folder, site, model, recording)


def compare(head: Board, folder: Path, site: Site, model: Model, recording: Recording) -> tuple[int, int, int]:
    """Fetch the log from a head that has heard the recording, and count as `count` does."""
    with powered([head]):
        head.wait_until(_LEAD_S / 2)
        monitor(site, folder / "count.db", head.port, seconds=0)
    with open_log(folder / "count.db") as log:
        logged_s = np.array([(each.elapsed_ms or 0) / 1000 - _LEAD_S for each in log.records(Pass, site.name)])
    replayed_s = [each.time_s for each in replay(model, recording).passes]
    same = max(len(match_times(sorted(replayed_s), sorted(logged_s + boot_s), _MATCH_S)) for boot_s in _BOOT_S)
    return len(logged_s), len(replayed_s), same
