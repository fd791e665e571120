"""Runs the one-box program, which needs an S3, on the plain ESP32 that the emulator has.

It boots there only with none of the room that `flash` insists on, and with a shorter audio buffer. That is enough to
test the budget's sums and the count.
"""

import json
from dataclasses import replace
from pathlib import Path

from motewise.boards import load_board
from motewise.flash import HEAD
from motewise.flash.budget import KB
from motewise.flash.bundle import Bundle
from motewise.recording import Recording
from motewise.site import Site
from motewise_core.model import Model
from tools.chip import counting, memory
from tools.chip.emulator import Emulator, powered

_MAX_AREAS_BYTES = 98 * KB  # they share one block with the machine code


def run(
    emulator: Emulator, folder: Path, site: Site, model: Model, recording: Recording
) -> tuple[memory.Measured, counting.Agreement]:
    board, blocks = load_board(), 6 if site.nodes[0].pair_m else 9
    files = Bundle(site, model, HEAD, replace(board, psram=True)).files(board.arch)
    budget = Bundle(site, model, HEAD, board).budget()
    budget = replace(budget, demand=replace(budget.demand, audio=budget.demand.audio * blocks // budget.dma_blocks))
    second, third = budget.areas_bytes
    third = min(third, _MAX_AREAS_BYTES - second)
    squeezed = {"dma_blocks": blocks, "areas_bytes": [second, third]}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | squeezed).encode()
    box = memory.installed(emulator, folder, HEAD, files, "every(20_000)")
    end_s = counting.write_sound(folder / "sound", recording, model)
    with powered([box], fast=True, sound=folder / "sound"):
        box.wait_until(end_s + counting.TAIL_S)
    return memory.probed(box, HEAD, budget), counting.compare(box, folder, site, model)
