"""Replays each file as one node that never naps, into a log that lasts as long as the report needs it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from motewise._common.output import progress
from motewise.count.start_time import start_time
from motewise.errors import MotewiseError
from motewise.recording import AudioFile, Recording
from motewise.road import load_road_model
from motewise.site import MAX_PAIR_M, MIN_PAIR_M, Site, make_site
from motewise.site.template import local_timezone
from motewise_core.model import Model
from motewise_core.road.policy import Policy

if TYPE_CHECKING:
    from motewise.replay import Replay
    from motewise.report import Options, Report

DIRECTIONS = ("left to right", "right to left")  # the first channel is the left, and at the smaller x
DISTANCES_M = (2.5, 30)
MIN_SECONDS = 10  # the noise floor takes most of this to settle
_FAULTS = {
    "dead_channel": "For some of the time one channel was silent or both were the same, which gives no direction.",
    "wrong_spacing": "The delays between the channels do not fit --pair-m, so vehicles may be missed and speeds wrong.",
}
_ROUGH_PAIR_M = 0.2
_ROUGH_SPEEDS = f"Microphones under {_ROUGH_PAIR_M:g} m apart give rough speeds, often 10 to 20% out."
_USUAL_DISTANCE_M = 6
_MAX_OVERLAP_S = 5  # start times are rounded, and a recorder splits its files with no gap


def count(
    files: Sequence[str | Path],
    *,
    model: Model | None = None,
    pair_m: float | None = None,
    distance_m: float | None = None,
    start: datetime | None = None,
    timezone: str | None = None,
    name: str | None = None,
    options: "Options | None" = None,
    say: Callable[[str], None] = lambda text: None,
) -> "Report":
    """The files are of one place. With `start`, they follow each other from then; else each has its own time.

    `pair_m` is the spacing of a stereo file's microphones, and `distance_m` is from them to the centre line.
    """
    model = model or load_road_model("starter")
    paths = [Path(file) for file in files]
    site = _site(model, name or paths[0].stem.strip()[:200] or "site", timezone or local_timezone(), pair_m, distance_m)
    sounds = [_open(path, bool(pair_m)) for path in paths]
    for note in (note for sound in sounds for note in sound.notes):
        say(note)
    starts_s = _starts_s(sounds, start, ZoneInfo(site.timezone), say)
    if not pair_m and any(sound.channels == 2 for sound in sounds):
        say("For direction and speed from stereo, give --pair-m and --distance-m.")

    from motewise.count.first_pass import FirstPass  # slow to import, so after any refusal
    from motewise.replay import replay
    from motewise.replay.to_log import recording_id, write_log
    from motewise.report import build_report

    recordings: dict[str, Recording] = {}
    for sound in sounds:
        recording = Recording(sound.path, site, {1: sound}, [])
        if (first := recordings.setdefault(recording_id(recording), recording)) is not recording:
            raise MotewiseError(f"{first.path} and {sound.path} hold the same sound; name only one")
    notes = [_ROUGH_SPEEDS] if pair_m and pair_m < _ROUGH_PAIR_M else []
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "count.db"
        with progress("Counting", sum(sound.duration_s for sound in sounds)) as advance:
            for (source, recording), start_s in zip(recordings.items(), starts_s, strict=True):
                if start_s is None and len(sounds) > 1:  # it gets a part of the report to itself
                    recording.site = site.model_copy(update={"name": f"{name}: " * bool(name) + recording.path.name})
                first_pass = FirstPass(recording.rows(1, model.meta["signal"])) if pair_m else None
                result = replay(model, recording, policy=Policy, runtime=first_pass or "host", advance=advance)
                write_log(log, result, source, start_s)
                if first_pass and not first_pass.knows_lanes:
                    notes += _few_sweeps(result, recording.path.name)
        report = build_report(log, options)
    report.inputs = paths
    for survey in report.surveys:
        faults = {fault for board in survey.boards for fault in board.faults}
        survey.notes += [*(note for fault, note in _FAULTS.items() if fault in faults), *notes]
        survey.boards = []  # there were none
    return report


def _few_sweeps(result: "Replay", name: str) -> Iterator[str]:
    """Notes on a stereo file that did not show its lanes."""
    if any(each.direction for each in result.passes):
        yield (
            f"Fewer than two clear vehicles went each way in {name}, so their lanes are not known, and speeds can be "
            "out by a third or more."
        )
    if not result.passes or (len(result.passes) == 1 and result.unreliable_spans_ms):
        yield (
            f"Hardly any sound in {name} moved from one microphone to the other. If there was traffic, they are "
            "crossed (XY) or do not lie along the road; count it without --pair-m."
        )


def _site(model: Model, name: str, timezone: str, pair_m: float | None, distance_m: float | None) -> Site:
    if (pair_m is None) != (distance_m is None):
        raise MotewiseError("--pair-m and --distance-m go together, since speeds rest on both; give both or neither")
    for option, value, (low, high) in (
        ("--pair-m", pair_m, (MIN_PAIR_M, MAX_PAIR_M)),
        ("--distance-m", distance_m, DISTANCES_M),
    ):
        if value is not None and not low <= value <= high:
            raise MotewiseError(f"{option} is {value:g}; give {low:g} to {high:g} metres")
    node = {"id": 1, "x_m": 0, "y_m": distance_m or _USUAL_DISTANCE_M, "pair_m": pair_m}
    road = {"classes": model.meta["classes"] or ["vehicle"], "zone_m": [-10, 10], "directions": DIRECTIONS}
    return make_site({"name": name, "timezone": timezone, "node": [node], **road}, "count")


def _open(path: Path, is_pair: bool) -> AudioFile:
    if path.is_dir():
        raise MotewiseError(f"{path} is a folder; name the files in it, or use `motewise replay` for a cluster's")
    sound = AudioFile(path, pair=is_pair)
    if is_pair and sound.channels != 2:
        raise MotewiseError(f"{path} is not stereo, so it cannot give direction or speed; leave out --pair-m")
    if sound.duration_s < MIN_SECONDS:
        raise MotewiseError(f"{path} lasts {sound.duration_s:.1f} s; counting needs at least {MIN_SECONDS} s")
    return sound


def _starts_s(
    sounds: Sequence[AudioFile], start: datetime | None, zone: ZoneInfo, say: Callable[[str], None]
) -> list[float | None]:
    if start:
        first_s = start.replace(tzinfo=start.tzinfo or zone).timestamp()
        return list(accumulate((sound.duration_s for sound in sounds[:-1]), initial=first_s))
    starts_s: list[float | None] = []
    for sound in sounds:
        found = start_time(sound, zone)
        starts_s.append(found[0].timestamp() if found else None)
        if found:
            say(f"{sound.path} began at {found[0]:%Y-%m-%d %H:%M:%S %Z}, by its {found[1]}; --start overrides that.")
        else:
            say(f"{sound.path} does not say when it began, so it is counted undated; --start gives it a time.")
    dated = sorted((start_s, at) for at, start_s in enumerate(starts_s) if start_s is not None)
    for (start_s, at), (next_s, next_at) in pairwise(dated):
        if start_s + sounds[at].duration_s - next_s > _MAX_OVERLAP_S:
            raise MotewiseError(
                f"{sounds[at].path} and {sounds[next_at].path} overlap in time, so vehicles would count twice; count "
                "them separately, or give --start if one follows the other"
            )
    return starts_s
