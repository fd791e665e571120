"""Finds a recording's files, and serves every node's sound on one time line."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motewise._common.kinds import LABEL_ENDING
from motewise.errors import MotewiseError
from motewise.recording.audio import AUDIO_SUFFIXES, AudioFile
from motewise.recording.labels import Label, read_labels
from motewise.recording.levels import BLOCK_SLICES, LEVELS_SUFFIX, NOT_HEARD, LevelsFile, band_count, column_count
from motewise.site import MAX_CLASSES, SITE_FILE, Site, load_site, make_site

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

LABELS_FILE = "labels.txt"
_NODE_FILE = re.compile(r"node[ _-]?(\d+)", re.I)

Source = AudioFile | LevelsFile


class Recording:
    """Made by `open_recording`. All files start at the same moment, and the longest gives `duration_s`.

    `notes` holds what the user should be told, such as a file cut short. Labels are read on first use.
    """

    def __init__(self, path: Path, site: Site, sources: dict[int, Source], label_paths: list[Path]) -> None:
        self.path = path
        sources = {node_id: _as_wired(source, site, node_id) for node_id, source in sources.items()}
        self.site = site
        self.sources = sources
        self.node_ids = [node_id for node_id in site.node_ids if node_id in sources]
        self.duration_s = max(source.duration_s for source in sources.values())
        self.start_utc_s = site.start_utc_s
        self._label_paths = label_paths
        if self.duration_s == 0:
            raise MotewiseError(f"{path} holds no sound; record it again")
        self.notes = list(dict.fromkeys(note for source in sources.values() for note in source.notes))
        for source in sources.values():
            if isinstance(source, AudioFile) and source.channel is None and source.channels > 2:
                self.notes.append(f"{source.path} is one node's sound, so its {source.channels} channels are averaged")
        for node_id in site.node_ids:
            if node_id not in sources:
                self.notes.append(f"{path} has no file for node {node_id}, which counts as not heard")
            elif (end_s := sources[node_id].duration_s) < self.duration_s - 1:
                short = f"{sources[node_id].path} ends at {end_s:.1f} s of {self.duration_s:.1f} s"
                self.notes.append(f"{short}; the rest counts as not heard")

    @property
    def files(self) -> list[Path]:
        """Every file that belongs to the recording, for `refuse_overwrite`."""
        site_file = (self.path if self.path.is_dir() else self.path.parent) / SITE_FILE
        return [site_file, *self._label_paths, *(source.path for source in self.sources.values())]

    @property
    def labels_path(self) -> Path | None:
        if len(self._label_paths) > 1:
            first, second = self._label_paths[:2]
            raise MotewiseError(f"{first} and {second} could both be the labels; rename or remove one")
        return self._label_paths[0] if self._label_paths else None

    @cached_property
    def labels(self) -> list[Label] | None:
        """In order of time. None if there is no label file; an empty file says that nothing passed."""
        if self.labels_path is None:
            return None
        labels = read_labels(self.labels_path, self.site.classes)
        heard = [label for label in labels if label.start_s <= self.duration_s]
        late = (
            f"{len(labels) - len(heard)} of {len(labels)} labels start after the sound ends at {self.duration_s:.1f} s"
        )
        if labels and not heard:
            raise MotewiseError(f"{self.labels_path}: {late}; give times in seconds from the recording's start")
        if len(heard) < len(labels):
            self.notes.append(f"{self.labels_path}: {late}, and are left out")
        return heard

    def require_labels(self) -> list[Label]:
        if self.labels is None:
            wanted = self.path / LABELS_FILE if self.path.is_dir() else self.path.with_suffix(".txt")
            raise MotewiseError(f"{wanted} is missing; export a label track there, or draft one with `motewise label`")
        return self.labels

    @property
    def has_audio(self) -> bool:
        """Whether `words` works for every node with a file."""
        return all(isinstance(source, AudioFile) for source in self.sources.values())

    def slice_count(self, signal: "Signal") -> int:
        return max(source.slice_count(signal) for source in self.sources.values())

    def words(self, node_id: int, signal: "Signal") -> Iterator[np.ndarray]:
        """Blocks of int32 I2S words, each a whole number of slices. They stop where the node's own file ends.

        A pair's have two columns.
        """
        source = self.sources.get(node_id)
        if isinstance(source, LevelsFile):
            raise MotewiseError(f"{source.path} holds band levels, and this needs audio; use a recording with audio")
        return source.words(signal) if source else iter(())

    def levels(self, node_id: int, signal: "Signal") -> Iterator[np.ndarray]:
        """Blocks of int16[n, bands], `slice_count` rows in all for any node. A slice not heard is all -1."""
        return (np.ascontiguousarray(block[:, : band_count(signal)]) for block in self.rows(node_id, signal))

    def rows(self, node_id: int, signal: "Signal") -> Iterator[np.ndarray]:
        """The same, as the node's front end gives them: a pair's levels are followed by its coherence."""
        left, source = self.slice_count(signal), self.sources.get(node_id)
        columns = column_count(signal, any(node.pair_m for node in self.site.nodes if node.id == node_id))
        for block in _rows(source, signal) if source else ():
            left -= len(block)
            yield np.ascontiguousarray(block[:, :columns])
        for start in range(0, left, BLOCK_SLICES):
            yield np.full((min(BLOCK_SLICES, left - start), columns), NOT_HEARD, np.int16)

    def all_levels(self, signal: "Signal", advance: Callable[[float], None] | None = None) -> dict[int, np.ndarray]:
        """int16[slices, bands] for each of `node_ids`, on every core. Calls to `advance` add up to `duration_s`."""
        slices = self.slice_count(signal)
        stop = threading.Event()

        def gather(node_id: int) -> np.ndarray:
            levels_q4 = np.empty((slices, band_count(signal)), np.int16)
            done = 0
            for block in self.levels(node_id, signal):
                if stop.is_set():
                    break
                levels_q4[done : done + len(block)] = block
                done += len(block)
                if advance:
                    advance(self.duration_s * len(block) / slices / len(self.node_ids))
            return levels_q4

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                return dict(zip(self.node_ids, pool.map(gather, self.node_ids), strict=True))
            finally:
                stop.set()  # after an error or Ctrl-C, do not wait for hours of audio


def _as_wired(source: Source, site: Site, node_id: int) -> Source:
    """A pair's file, read as two channels."""
    if not site.node(node_id).pair_m or source.pair:
        return source
    if isinstance(source, AudioFile) and source.channels == 2 and source.channel is None:
        return AudioFile(source.path, pair=True)
    raise MotewiseError(
        f"{source.path} is not the sound of two microphones, and node {node_id} has pair_m in {SITE_FILE};"
        " use a stereo file, or remove pair_m"
    )


def _rows(source: Source, signal: "Signal") -> Iterator[np.ndarray]:
    if isinstance(source, LevelsFile) or not source.pair:
        return source.levels(signal)
    from motewise.spectrum import pair_rows

    return (pair_rows(words, signal) for words in source.words(signal))


def open_recording(path: str | Path, classes: Sequence[str] | None = None) -> Recording:
    """Open a recording's folder, or a lone audio or levels file.

    A file with a channel for each node of the site file beside it is all of them, in the order of their ids.
    A lone file with no site file beside it has `classes` (such as a model's), or else those in its labels.
    """
    path = Path(path)
    if not path.exists():
        raise MotewiseError(f"{path}: no such recording; name a folder with {SITE_FILE}, or an audio file")
    if path.name == SITE_FILE:
        path = path.parent
    if not path.is_dir():
        return _open_single_file(path, classes)
    site = load_site(path)
    if not site.is_road:
        raise MotewiseError(f"{path / SITE_FILE} has only flow meters; use `motewise events` for their traces")
    files: dict[int, Path] = {}
    for file in sorted(path.iterdir()):
        named = _NODE_FILE.fullmatch(file.stem)
        if named and file.suffix.lower() in (*AUDIO_SUFFIXES, LEVELS_SUFFIX):
            node_id = int(named[1])
            if node_id not in site.node_ids:
                raise MotewiseError(f"{file}: {SITE_FILE} has no node {node_id}; add a [[node]] or move the file away")
            if files.setdefault(node_id, file) != file:
                raise MotewiseError(f"{files[node_id]} and {file} are both node {node_id}; move one away")
    if not files:
        sounds = [file for file in sorted(path.iterdir()) if file.suffix.lower() in AUDIO_SUFFIXES]
        if len(sounds) == 1 and AudioFile(sounds[0]).channels == len(site.nodes) > 1:
            return _open_single_file(sounds[0], classes)
        raise MotewiseError(f"{path} has no node's sound; add WAV or FLAC files named like node{site.node_ids[0]}.wav")
    sources = {node_id: _open_source(file) for node_id, file in files.items()}
    return Recording(path, site, sources, _label_files(path, "labels") or _label_files(path, r".*(?=\.selections)"))


def _open_source(path: Path) -> Source:
    return LevelsFile(path) if path.suffix.lower() == LEVELS_SUFFIX else AudioFile(path)


def _label_files(folder: Path, stem_pattern: str) -> list[Path]:
    return sorted(file for file in folder.iterdir() if re.fullmatch(stem_pattern + LABEL_ENDING, file.name, re.I))


def _open_single_file(path: Path, classes: Sequence[str] | None) -> Recording:
    source = _open_source(path)
    own = re.escape(path.stem) + r"([._ -]labels)?"
    label_paths = _label_files(path.parent, own) or _label_files(path.parent, "labels")
    timezone = "UTC"
    if (path.parent / SITE_FILE).exists():
        site = load_site(path.parent)
        named = _NODE_FILE.fullmatch(path.stem)
        if len(site.nodes) == 1 or (named and int(named[1]) in site.node_ids):
            node = site.nodes[0] if len(site.nodes) == 1 or not named else site.node(int(named[1]))
            return Recording(path, site.model_copy(update={"nodes": [node]}), {node.id: source}, label_paths)
        if site.is_road and isinstance(source, AudioFile):
            if source.channels == len(site.nodes):
                return _open_channels(path, site, label_paths)
            if source.channels > 2:
                raise MotewiseError(
                    f"{path} has {source.channels} channels, and {path.parent / SITE_FILE} has {len(site.nodes)} nodes;"
                    f" list a node for each channel, or split it into files named like node{site.node_ids[0]}.wav"
                )
            source.notes.append(f"{path} is not named for a node of its site, so it counts as one lone microphone")
        classes, timezone = site.classes, site.timezone
    if not classes and label_paths:
        classes = sorted({label.name for label in read_labels(label_paths[0])} - {"unknown"})
        if len(classes) > MAX_CLASSES:
            raise MotewiseError(f"{label_paths[0]} has {len(classes)} classes; merge them into {MAX_CLASSES} at most")
    settings = {"classes": list(classes or ["vehicle"]), "zone_m": [-10, 10], "node": [{"id": 1, "x_m": 0, "y_m": 6}]}
    return Recording(path, make_site(settings | {"timezone": timezone}, str(path)), {1: source}, label_paths)


def _open_channels(path: Path, site: Site, label_paths: list[Path]) -> Recording:
    node_ids = sorted(site.node_ids)
    sources: dict[int, Source] = {node_id: AudioFile(path, channel) for channel, node_id in enumerate(node_ids)}
    recording = Recording(path, site, sources, label_paths)
    recording.notes.append(f"the channels of {path} are taken as nodes {', '.join(map(str, node_ids))}")
    return recording
