"""Counts the instructions in the steps of a flashed node that is linked to its head."""

import re
from pathlib import Path
from statistics import median
from typing import NamedTuple

from motewise.boards import load_board
from motewise.flash import HEAD, build_bundle
from motewise.recording import Recording
from motewise.site import Site
from motewise_core.model import Model
from tools.chip.counting import write_sound
from tools.chip.emulator import INSTRUCTIONS_PER_US, Emulator, powered


class StepCost(NamedTuple):
    """In instructions. A step is all that lies between two reads of the microphone, interrupts included."""

    median: int
    worst: int
    read: int  # the median of the reads themselves


def measure_steps(emulator: Emulator, folder: Path, site: Site, model: Model, recording: Recording) -> StepCost:
    end_s = write_sound(folder / "sound", recording, model, lead_s=0)
    probe = Path(__file__).with_name("step_probe.py").read_bytes()
    node = emulator.flashed_board(folder / "node", 1, build_bundle(site, model, 1, load_board()), probe)
    head = emulator.flashed_board(folder / "head", 2, build_bundle(site, model, HEAD, load_board()))
    with powered([node, head], fast=True, sound=folder / "sound"):
        node.wait_until(end_s)
    steps, reads = (
        [int(took_us) * INSTRUCTIONS_PER_US for took_us in re.findall(rf"{name} (\d+)\n", node.console)]
        for name in ("STEP", "READ")
    )
    return StepCost(round(median(steps)), max(steps), round(median(reads)))
