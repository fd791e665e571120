"""Checks a board, and flashes it as a site's head or one of its nodes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from motewise.boards import CHIPS, Board
from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.flash.bundle import HEAD, Role, board_for, board_role, build_bundle, class_warning, role_name
from motewise.flash.link import BOOT_WAIT_S, Link, connect
from motewise.flash.transfer import Transfer, install, load_agent
from motewise.link.ports import find_port
from motewise.site import Site
from motewise_core.model import Model

_MPY_FORMAT = (6, 3)  # what our mpy-cross writes
_ARCHS = {2: "x64", 10: "xtensawin", 11: "rv32imc"}
_MIN_PSRAM_BYTES = 1_000_000
_REINSTALL = "install a release from micropython.org/download with --firmware IMAGE.bin"


@dataclass(frozen=True)
class Flashed:
    role: Role
    port: str
    chip: str
    micropython: str
    transfer: Transfer
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        board = f"{self.chip}, MicroPython {self.micropython}"
        summary = f"{role_name(self.role)} on {self.port} ({board}): {self.transfer}"
        return "\nWarning: ".join([summary, *self.warnings])


def flash_board(
    site: Site,
    model: Model,
    role: Role | None,
    port: str | None = None,
    *,
    folder: str | Path = ".",
    policy: object = None,
    fusion: object = None,
    advance: Callable[[float], None] = lambda fraction: None,
) -> Flashed:
    """With no `role`, a board that was flashed for this site keeps its own. `folder` is the site file's.

    `policy` and `fusion` are as `replay` takes them, and by default the site's.
    """
    site.key_bytes()
    site.radio_channel()
    role = board_role(site, role)
    warnings = list(filter(None, [class_warning(site, model)]))
    methods = choose_methods(model, site, policy, fusion, site_folder=Path(folder))
    if role is not None:  # refuse before the board is disturbed
        build_bundle(site, model, role, board_for(site, role, folder), methods=methods)
    port = find_port(port)
    with connect(port) as link:
        load_agent(link)
        role = _present_role(link, site) if role is None else role
        board = board_for(site, role, folder)
        arch, version = check_board(link, board, f"{port}, to be {role_name(role)}")
        transfer = install(link, build_bundle(site, model, role, board, arch, methods), advance)
    if link.boot_hangs:
        warnings.append(
            f"this board's boot.py never ends (it was stopped after {BOOT_WAIT_S} s), and Motewise starts only after "
            f"it; mend it, or delete it with `mpremote connect {port} resume rm :boot.py + reset`"
        )
    if board.chip.may_fail_on_channel(site.channel):
        warnings.append(f"a C6 may not keep to channel {site.channel}; if `check` finds a poor link, use channel = 1")
    return Flashed(role, port, board.chip.name, version, transfer, tuple(warnings))


def check_board(link: Link, board: Board, name: str) -> tuple[str, str]:
    """The architecture to compile for, and MicroPython's version. Needs `load_agent`."""
    machine, version, mpy, file_system = link.value("facts()")
    try:
        arch = check_firmware(board, machine, version, mpy, file_system)
    except MotewiseError as error:
        raise MotewiseError(f"{name}: {error}") from None
    if board.psram and arch == board.arch and link.value("__import__('gc').mem_free()") < _MIN_PSRAM_BYTES:
        raise MotewiseError(
            f"{name}: the profile {board.name} has PSRAM, and MicroPython finds none; install its SPIRAM_OCT variant "
            "with --firmware, or use a module with PSRAM (R2 or R8 in its name)"
        )
    return arch, ".".join(map(str, version))


def check_firmware(board: Board, machine: str, version: tuple[int, ...], mpy: int, file_system: str | None) -> str:
    """The architecture to compile for, given what a board says of itself."""
    named = re.match(r"esp32(?:-?([schp]\d+))?", machine.rpartition(" with ")[2].lower())
    chip = "esp32" + (named[1] or "") if named else None
    if chip not in CHIPS:
        raise MotewiseError(f"this board is {machine!r}; use an ESP32, S3, C3 or C6")
    if chip != board.chip.name:
        raise MotewiseError(
            f"this chip is {chip}, but the profile {board.name} is for {board.chip.name}; "
            f'set board = "{chip}" in the site file and wire it to match'
        )
    release = ".".join(map(str, version))
    if version[:2] < board.chip.oldest_micropython:
        oldest = ".".join(map(str, board.chip.oldest_micropython))
        raise MotewiseError(f"it has MicroPython {release}, and {chip} needs {oldest} or later; {_REINSTALL}")
    if (mpy & 0xFF, mpy >> 8 & 3) != _MPY_FORMAT:
        raise MotewiseError(f"MicroPython {release} cannot load this Motewise's .mpy files; {_REINSTALL} (1.29 works)")
    if mpy >> 10 & 15 not in _ARCHS:
        raise MotewiseError(f"this build of MicroPython cannot run machine code; {_REINSTALL}")
    if file_system == "VfsFat":
        raise MotewiseError(f"its files are on FAT, which a power cut can ruin; save them, then {_REINSTALL}")
    return _ARCHS[mpy >> 10 & 15]


def _present_role(link: Link, site: Site) -> Role:
    slot = link.installed_folder()
    if slot:
        name, node_id = link.value(f"settings({slot!r},'site','id')")
        if name == site.name:
            return HEAD if node_id is None else node_id
    ids = ", ".join(map(str, site.node_ids))
    raise MotewiseError(f"{link.port} has no part in this site yet; add --head, or --node and one of {ids}")
