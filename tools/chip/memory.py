"""Boots a node and a head together, and compares the memory that they leave free with the budget."""

import copy
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from motewise.boards import load_board
from motewise.cluster import choose_methods
from motewise.flash import HEAD
from motewise.flash.budget import KB, MIN_PYTHON_FREE_BYTES, MIN_SYSTEM_FREE_BYTES, Budget
from motewise.flash.bundle import Bundle, Role, role_name
from motewise.site import Site
from motewise_core.model import Model
from tools.chip.emulator import Board, Emulator, powered

MAX_ERROR_BYTES = 5 * KB
TITLES = "Python's heap in use, kB", "Budgeted", "Python's heap free", "System heap free", "Budgeted"
_PROBE = r"PROBE (\d+) (\d+)\n(?:.*\n)*?GC: total: \d+, used: (\d+), free: (\d+)"
_SENDS = 5
# A kernel ignores what follows its table.
_GROWN_TABLES: dict[Role, str] = {1: "node.follower.gains", HEAD: "head.spare"}


class Measured(NamedTuple):
    """The worst over several sends, in bytes."""

    role: Role
    budget: Budget
    python_used: int
    python_free: int
    system_free: int

    @property
    def passed(self) -> bool:
        errors = self.python_free - self.budget.python_free_bytes, self.system_free - self.budget.system_free_bytes
        has_room = self.python_free >= MIN_PYTHON_FREE_BYTES and self.system_free >= MIN_SYSTEM_FREE_BYTES
        return has_room and max(map(abs, errors)) <= MAX_ERROR_BYTES

    @property
    def cells(self) -> list[str]:
        """Under TITLES."""
        due = self.budget
        python = self.python_used, due.demand.python, self.python_free
        return [f"{size / KB:.1f}" for size in (*python, self.system_free, due.system_free_bytes)]


def measure(
    emulator: Emulator, folder: Path, site: Site, model: Model, sound: Path | None = None, node: int = 1
) -> Iterator[Measured]:
    roles: tuple[Role, Role] = node, HEAD
    boards = [
        installed(emulator, folder, role, _bundle(folder, site, model, role).files("xtensawin")) for role in roles
    ]
    with powered(boards, fast=True, sound=sound):
        for board in boards:
            board.wait_for(_PROBE, _SENDS)
    for role, board in zip(roles, boards, strict=True):
        yield probed(board, role, _bundle(folder, site, model, role).budget())


def probed(board: Board, role: Role, budget: Budget) -> Measured:
    probes = []
    for row in re.findall(_PROBE, board.console):
        _, system_free, used, free = map(int, row)
        # A small program takes its second area late or never, and the budget counts that as Python's.
        untaken = sum(budget.areas_bytes) if used + free <= budget.chip.first_area_bytes else 0
        probes.append((used, free + untaken, system_free - untaken))
    used_bytes, free_bytes, system_bytes = zip(*probes, strict=True)
    return Measured(role, budget, max(used_bytes), min(free_bytes), min(system_bytes))


def largest_model(site: Site, model: Model) -> Model:
    """`model`, with the parts of node 1 and the head each padded until `flash` would refuse any more."""

    def padded(role: Role, items: int) -> Model:
        name, grown = _GROWN_TABLES[role], copy.deepcopy(model)
        table = model.tables.get(name, array("h")) + array("h", bytes(2 * items))
        grown.add(name, "h", [len(table)], table)
        return grown

    def short_bytes(role: Role, items: int) -> int:
        return Bundle(site, padded(role, items), role, load_board()).budget().short_bytes

    for role in _GROWN_TABLES:
        sizes = range(0, 1 << 15, 64)
        model = padded(role, sizes[max(bisect_left(sizes, 1, key=partial(short_bytes, role)) - 1, 0)])
    return model


def _bundle(folder: Path, site: Site, model: Model, role: Role) -> Bundle:
    return Bundle(site, model, role, load_board(), choose_methods(model, site, site_folder=folder))


def installed(
    emulator: Emulator, folder: Path, role: Role, program: dict[str, bytes], probe: str = "at_sends()"
) -> Board:
    boot_py = Path(__file__).with_name("probe.py").read_bytes() + probe.encode()
    return emulator.flashed_board(folder / role_name(role).replace(" ", ""), 1 + (role == HEAD), program, boot_py)
