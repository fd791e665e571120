"""One update of model, channel and code together, on an emulated head and node. `python -m tools.chip` runs it."""

import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from motewise import link
from motewise.flash import HEAD, Role, build_bundle, connect
from motewise.flash.bundle import Bundle, board_for
from motewise.flash.slots import SLOTS, main_script
from motewise.road import load_road_model
from motewise.site import make_site
from motewise.synth import street
from motewise.update import update_cluster
from tools.chip.emulator import Emulator, powered
from tools.updates.changes import next_release, retrained

# An emulated board boots many times slower than a real one, so the host's timeouts are stretched.
_PATIENT = SimpleNamespace(time=time.time, sleep=time.sleep, monotonic=lambda: time.monotonic() / 10)


def check_update(emulator: Emulator, folder: Path, options: object) -> Iterator[tuple[bool, str]]:
    settings = street(nodes=1).model_dump(exclude_unset=True) | {"key": "5a" * 16}
    site, model = make_site(settings), load_road_model("starter")
    roles: tuple[Role, Role] = 1, HEAD
    boards = []
    for number, role in enumerate(roles, 1):
        files = build_bundle(site, model, role, board_for(site, role))
        boards.append(emulator.flashed_board(folder / str(role), number, files))
    node, head = boards
    site, model = make_site(settings | {"channel": 6}), retrained(model)
    with powered(boards), next_release():
        node.wait_until(8)
        updated = update_cluster(site, model, head.port, clock=_PATIENT)
        build = Bundle(site, model, 1, board_for(site, 1)).settings["build"]
        with link.connect(head.port, _PATIENT) as attached:
            (status,) = attached.latest.nodes
        with connect(node.port) as stopped:
            is_kept = stopped.main_script() == main_script(SLOTS[1])
    summary = str(updated).replace("\n", "; ")
    yield is_kept and status.up and status.build == build, f"update: {summary}; the node is {status.condition}"
