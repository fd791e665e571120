"""Describes a model, a recording or a site file, as plain data and as text."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from motewise._common.output import Advance, progress
from motewise.errors import MotewiseError
from motewise.modelfile import get_table, load_model
from motewise.recording import AUDIO_SUFFIXES, LEVELS_SUFFIX, AudioFile, LevelsFile, Recording, open_recording
from motewise.site import Site, load_site
from motewise_core.model import VERSION, Model

Facts = dict[str, Any]
_CLIPPED = int(0.999 * 2**31)
_FLOOR_DBFS = -140  # level_q4 of 0


def describe(path: str | Path, *, listen: bool = True) -> Facts:
    """Facts as JSON values. Without `listen`, a recording's sound is not read, so it has no levels."""
    path = Path(path)
    if path.is_dir() or path.suffix.lower() in (*AUDIO_SUFFIXES, LEVELS_SUFFIX):
        return describe_recording(open_recording(path), listen=listen)
    if path.suffix.lower() == ".toml":
        return {"type": "site", **describe_site(load_site(path))}
    if path.exists():
        return describe_model(load_model(path))
    if str(path) != "starter":
        raise MotewiseError(f"{path}: no such file or folder; name a model, a recording or a site file")
    from motewise.road.models import load_road_model

    return describe_model(load_road_model(path))


def describe_model(model: Model) -> Facts:
    tables = {name: get_table(model, name) for name in sorted(model.tables)}
    return {
        "type": "model",
        "kind": model.kind,
        "format": VERSION,
        "identity": f"{model.identity():04x}",
        "bytes": len(model.to_bytes()),
        "settings": model.meta,
        "tables": [
            {"name": name, "type": values.dtype.name, "shape": list(values.shape), "bytes": values.nbytes}
            for name, values in tables.items()
        ],
    }


def describe_site(site: Site) -> Facts:
    return {**site.model_dump(mode="json", exclude_none=True), "has_key": site.key is not None}


def describe_recording(recording: Recording, *, listen: bool = True) -> Facts:
    site, start_s = recording.site, recording.start_utc_s
    notes: list[str] = []
    try:
        labels = _label_facts(recording)
    except MotewiseError as error:  # the rest is still worth seeing
        labels = None
        notes.append(str(error))
    nodes = []
    levels = _measure_levels(recording) if listen else {}
    for node_id, source in recording.sources.items():
        node = {"id": node_id, "x_m": site.node(node_id).x_m, "y_m": site.node(node_id).y_m}
        node |= _file_facts(source) | levels.get(node_id, {})
        nodes.append(node)
        if node.get("clipped_share", 0) > 1e-4:
            notes.append(f"{source.path} clips; lower the gain or move the microphone back")
        if node.get("silent_share", 0) > 0.01:
            notes.append(f"{source.path} has stretches of exact silence; check the microphone's wiring")
    return {
        "type": "recording",
        "site": site.name,
        "classes": site.classes,
        "zone_m": list(site.zone_m),
        "start": None if start_s is None else datetime.fromtimestamp(start_s, UTC).isoformat(),
        "duration_s": round(recording.duration_s, 3),
        "labels": labels,
        "nodes": sorted(nodes, key=lambda node: node["id"]),
        "notes": recording.notes + notes,
    }


def _label_facts(recording: Recording) -> Facts | None:
    if recording.labels is None:
        return None
    counts = Counter(label.name for label in recording.labels)
    return {
        "file": str(recording.labels_path),
        "count": len(recording.labels),
        "points": sum(label.is_point for label in recording.labels),
        "by_class": {name: counts[name] for name in recording.site.classes},
    }


def _file_facts(source: AudioFile | LevelsFile) -> Facts:
    facts = {"file": source.path.name, "duration_s": round(source.duration_s, 3)}
    if isinstance(source, LevelsFile):
        return facts | {"format": "band levels"}
    return (
        facts
        | {
            "format": f"{source.format} {source.subtype}",
            "rate_hz": source.rate_hz,
            "channels": source.channels,
        }
        | ({} if source.channel is None else {"channel": source.channel + 1})
    )


def _measure_levels(recording: Recording) -> dict[int, Facts]:
    """Each node's level statistics, computed on every core."""
    sources, stop = recording.sources, threading.Event()
    total_s = sum(source.duration_s for source in sources.values())
    with progress("Listening", total_s) as advance, ThreadPoolExecutor(os.cpu_count()) as pool:

        def advance_or_cancel(seconds: float) -> None:
            if stop.is_set():
                raise CancelledError
            advance(seconds)

        try:
            facts = pool.map(
                lambda source: _sound_facts(source, recording.duration_s, advance_or_cancel), sources.values()
            )
            return dict(zip(sources, facts, strict=True))
        finally:
            stop.set()  # after an error or Ctrl-C, do not wait for hours of audio


def _sound_facts(source: AudioFile | LevelsFile, duration_s: float, advance: Advance) -> Facts:
    """From a histogram of each slice's level, so that memory does not grow with the file."""
    from motewise.spectrum import band_levels, default_signal, pair_rows

    signal = source.signal if isinstance(source, LevelsFile) else default_signal()
    slice_s = signal["frame"] * signal["slice_frames"] / signal["rate_hz"]
    histogram = np.zeros(200, np.int64)
    clipped = silent = 0
    for block in source.levels(signal) if isinstance(source, LevelsFile) else source.words(signal):
        if isinstance(source, AudioFile):
            clipped += int(np.count_nonzero((block > _CLIPPED) | (block < -_CLIPPED)))
            block = (pair_rows if source.pair else band_levels)(block, signal)
        advance(len(block) * slice_s)
        heard_q4 = block[block[:, 0] >= 0, : len(signal["band_edges"]) - 1]
        silent += int(np.count_nonzero(~heard_q4.any(axis=1)))
        total_db = 10 * np.log10((10 ** (heard_q4 / 160)).sum(axis=1))
        histogram += np.bincount(np.rint(total_db).astype(int), minlength=len(histogram))
    slices = int(histogram.sum())
    facts: Facts = {"heard_share": round(slices / max(1, slices, int(duration_s / slice_s)), 3)}
    if slices:
        floor_db, loud_db = np.searchsorted(histogram.cumsum(), [0.1 * slices, 0.99 * slices]) + _FLOOR_DBFS
        facts |= {"floor_dbfs": int(floor_db), "loud_dbfs": int(loud_db), "silent_share": round(silent / slices, 3)}
        if isinstance(source, AudioFile):
            facts["clipped_share"] = round(clipped / (slices * slice_s * signal["rate_hz"] * (1 + source.pair)), 6)
    return facts


def as_text(facts: Facts) -> str:
    """Indented lines, with each list of records as a table and long lists cut short."""
    return "\n".join(_lines(facts, ""))


def _lines(facts: Facts, indent: str) -> Iterator[str]:
    for name, value in facts.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{_cell(name)}:"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield f"{indent}{_cell(name)}:"
            columns = list(dict.fromkeys(column for item in value for column in item))
            rows = [list(map(_cell, columns))] + [[_cell(item.get(column, "")) for column in columns] for item in value]
            widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
            yield from (f"{indent}  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        elif name == "notes" and isinstance(value, list):
            yield from (f"{indent}note: {note}" for note in value)
        else:
            yield f"{indent}{_cell(name)}: {_cell(value)}"


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.isprintable():
        return value
    text = "none" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 110 else text[:107] + "..."
