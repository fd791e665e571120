"""Writes a scene as a recording."""

import csv
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from motewise._common.output import spreadsheet_text
from motewise.errors import MotewiseError
from motewise.recording import LABELS_FILE, write_labels
from motewise.site import SITE_FILE, Site, save_site
from motewise.synth.road import Road, street
from motewise.synth.scene import Scene
from motewise.synth.sound import RATE_HZ

VEHICLES_FILE = "vehicles.csv"
_HEADER = "# Made by `motewise synth`: a simulated road.\n"


def synthesise(
    folder: str | Path,
    site: Site | None = None,
    road: Road | None = None,
    *,
    flac: bool = False,
    replace: bool = False,
    advance: Callable[[float], None] | None = None,
) -> Scene:
    """Write a labelled recording into a folder that has none. Calls to `advance` add up to its seconds.

    `replace` allows a folder that holds an earlier synthetic recording, never a real one.
    """
    folder = Path(folder)
    scene = Scene(site or street(), road or Road())
    stale = _stale_files(folder, replace)
    parent = next(place for place in [folder, *folder.resolve().parents] if place.is_dir())
    needed_mb = 2 * scene.samples * sum(scene.channels) // 1_000_000
    if needed_mb > shutil.disk_usage(parent).free // 1_000_000:
        raise MotewiseError(f"{folder} needs up to {needed_mb} MB, more than is free; lower --minutes")
    with tempfile.TemporaryDirectory(prefix=".synth-", dir=parent) as temporary:
        _write(Path(temporary), scene, "flac" if flac else "wav", advance)
        folder.mkdir(parents=True, exist_ok=True)
        for file in stale:
            file.unlink()
        for file in sorted(Path(temporary).iterdir(), key=lambda file: file.name == SITE_FILE):
            os.replace(file, folder / file.name)
    return scene


def _stale_files(folder: Path, replace: bool) -> list[Path]:
    """The files of an earlier run, which this one replaces."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise MotewiseError(f"{folder} is a file; name a new folder")
    own_names = rf"{SITE_FILE}|{LABELS_FILE}|{VEHICLES_FILE}|node\d+\.\w+"
    files = [file for file in folder.iterdir() if re.fullmatch(own_names, file.name, re.I)]
    if files:
        site_file = folder / SITE_FILE
        if not site_file.is_file() or not site_file.read_text("utf-8", "replace").startswith(_HEADER):
            raise MotewiseError(f"{folder} already has {files[0].name}, which synth did not make; name a new folder")
        for file in files:
            if file.stem.lower().startswith("node") and file.suffix not in (".wav", ".flac"):
                raise MotewiseError(f"{folder} also has {file.name}, which synth did not make; name a new folder")
        if not replace:
            raise MotewiseError(f"{folder} already holds a synthetic recording; name a new folder, or give --replace")
    return files


def _write(folder: Path, scene: Scene, suffix: str, advance: Callable[[float], None] | None) -> None:
    try:
        with ExitStack() as stack:
            files = [
                stack.enter_context(soundfile.SoundFile(folder / f"node{node}.{suffix}", "w", RATE_HZ, count, "PCM_16"))
                for node, count in zip(scene.node_ids, scene.channels, strict=True)
            ]
            for block in scene.blocks():
                for file, samples in zip(files, np.split(block, np.cumsum(scene.channels)[:-1]), strict=True):
                    file.write(samples.T)
                if advance:
                    advance(block.shape[1] / RATE_HZ)
    except soundfile.SoundFileError as error:
        raise MotewiseError(f"{folder.parent}: the audio could not be written ({error}); check the disk") from error
    write_labels(scene.labels, folder / LABELS_FILE)
    site_file = folder / SITE_FILE
    save_site(scene.site, site_file)
    site_file.write_text(_HEADER + site_file.read_text("utf-8"), "utf-8")
    with (folder / VEHICLES_FILE).open("w", newline="", encoding="utf-8") as stream:
        rows = csv.writer(stream)
        rows.writerow(["enter_s", "leave_s", "class", "direction", "speed_kmh"])
        for each in scene.vehicles:
            times = f"{each.enter_s:.2f}", f"{each.leave_s:.2f}"
            rows.writerow([*times, spreadsheet_text(each.name), each.direction, f"{each.speed_kmh:.1f}"])
