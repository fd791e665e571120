"""Writes a replay into the same log that `monitor` fills."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from motewise._common.decibels import dbfs
from motewise.boards.energy import Usage
from motewise.errors import MotewiseError
from motewise.link.messages import node_faults
from motewise.log import Coverage, Health, Layout, Level, Log, Pass, Record, SiteInfo, Undated, open_log
from motewise.log.reader import END_OF_TIME_MS
from motewise.log.records import Stretch
from motewise.log.timeline import UNRELIABLE, Timeline, cause_of
from motewise.recording import Recording
from motewise.replay.results import MINUTE_MS, NodeResult, Replay

_HEALTH_MS = 60 * MINUTE_MS
_SAMPLES, _SAMPLE_BYTES = 16, 1 << 16
_MAX_OVERLAP_MS = 10_000  # recordings made back to back may overlap this much


def recording_id(recording: Recording) -> str:
    """The same for the same sound and site, wherever the files are and whatever else is changed."""
    digest = hashlib.sha256(recording.site.name.encode())
    for _, source in sorted(recording.sources.items()):
        size = source.path.stat().st_size
        digest.update(b"%d" % size)
        with source.path.open("rb") as file:
            for part in range(_SAMPLES):
                file.seek(size * part // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    return "replay:" + digest.hexdigest()[:24]


def check_log(path: str | Path, source: str, site: str, start_utc_s: float | None, length_s: float) -> None:
    """Raise now what `write_log` would raise after a long replay. It makes no file."""
    if start_utc_s is not None and not 0 <= 1000 * start_utc_s < END_OF_TIME_MS - 1000 * length_s:
        raise MotewiseError("the recording's start is before 1970 or far in the future; correct it")
    if Path(path).exists():
        with open_log(path, write=True) as log:
            _refuse_overlap(log, source, site, start_utc_s, length_s)


def write_log(path: str | Path, result: Replay, source: str, start_utc_s: float | None) -> bool:
    """Store a replay in place of any earlier one of `source`, and say whether there was one.

    With no start time it is stored as an undated run.
    """
    site = result.site.name
    with open_log(path, write=True) as log, log.transaction("IMMEDIATE"):
        _refuse_overlap(log, source, site, start_utc_s, result.now_ms / 1000)
        again = source in log.sources(site, Health)
        log.describe(SiteInfo.of(result.site, [name for name in result.classes if name != "unknown"]))
        log.replace(source, site, _records(result, None if start_utc_s is None else round(1000 * start_utc_s)))
    return again


def _refuse_overlap(log: Log, source: str, site: str, start_utc_s: float | None, length_s: float) -> None:
    if start_utc_s is None:
        return
    (overlap_ms,) = log.db.execute(
        """SELECT total(min(end_ms, ?4) - max(start_ms, ?3)) FROM coverage
        WHERE site = (SELECT id FROM site_names WHERE name = ?1) AND start_ms < ?4 AND end_ms > ?3
        AND source IN (SELECT id FROM sources WHERE name != ?2)""",
        (site, source, round(1000 * start_utc_s), round(1000 * (start_utc_s + length_s))),
    ).fetchone()
    if overlap_ms > min(_MAX_OVERLAP_MS, 1000 * length_s / 2):
        raise MotewiseError(
            f"{log.path} already has {overlap_ms / 1000:.0f} s of that time at {site!r}, from the head or another "
            "recording, so vehicles would count twice; name another log, or correct the start time"
        )


def _records(result: Replay, start_ms: int | None) -> Iterator[Record]:
    origin_ms = start_ms or 0
    yield Layout.of(SiteInfo.of(result.site))
    for serial, each in enumerate(result.passes):
        elapsed_ms = min(max(0, round(1000 * each.time_s)), result.now_ms - 1)
        name = None if each.class_name == "unknown" else each.class_name
        record = Pass(serial, None, name, each.direction, each.speed_kmh, each.confidence, len(each.node_ids) or None)
        yield (
            record._replace(elapsed_ms=elapsed_ms)
            if start_ms is None
            else record._replace(time_ms=start_ms + elapsed_ms)
        )
    stretches = tuple(_stretches(result))
    if start_ms is None:
        yield Undated(0, None, None, result.now_ms, len(result.passes), stretches)
    else:
        for since_ms, until_ms, nodes_up, unreliable in stretches:
            yield Coverage.of(since_ms, (start_ms + since_ms, start_ms + until_ms, nodes_up, unreliable))
    head_ma = round(result.head_mean_ma, 3)
    for since_ms, until_ms in _periods(result.now_ms):
        yield Health(since_ms << 8, origin_ms + since_ms, origin_ms + until_ms, 0, mean_ma=head_ma)
    for node in result.nodes:
        yield from _health(node, origin_ms, node.id == result.site.head.node)
        for minute, status in node.statuses.items():
            since_ms, until_ms = minute * MINUTE_MS, min((minute + 1) * MINUTE_MS, result.now_ms)
            if status.level_q4 > 0:
                yield Level(
                    since_ms << 8 | node.id, origin_ms + since_ms, origin_ms + until_ms, node.id, dbfs(status.level_q4)
                )


def _stretches(result: Replay) -> Iterator[Stretch]:
    timeline = Timeline()
    for (since_ms, until_ms), cause in zip(result.unreliable_spans_ms, result.unreliable_causes, strict=True):
        timeline.switch(UNRELIABLE, since_ms, cause_of(cause))
        timeline.switch(UNRELIABLE, until_ms, False)
    for start_ms, end_ms, nodes_up in result.coverage():
        for since_ms, until_ms, _, unreliable in timeline.stretches(start_ms, min(end_ms, result.now_ms)):
            yield since_ms, until_ms, nodes_up, unreliable


def _periods(length_ms: int) -> Iterator[tuple[int, int]]:
    return ((since_ms, min(since_ms + _HEALTH_MS, length_ms)) for since_ms in range(0, length_ms, _HEALTH_MS))


def _health(node: NodeResult, origin_ms: int, is_head: bool) -> Iterator[Health]:
    """Radio use is split between hours at the node's last status in each, as a head would split it."""
    asleep_ms = np.array(node.asleep_spans_ms).reshape(-1, 2)
    before = (0, 0, 0, 0)
    for since_ms, until_ms in _periods(node.usage.total_ms):
        minutes = range(since_ms // MINUTE_MS, until_ms // MINUTE_MS + bool(until_ms % MINUTE_MS))
        statuses = [node.statuses[minute] for minute in minutes if minute in node.statuses]
        totals = node.radio_totals() if until_ms == node.usage.total_ms else statuses[-1].radio if statuses else before
        sends, unanswered, listening_ms, replies = (now - then for now, then in zip(totals, before, strict=True))
        before = totals
        slept_ms = int(np.diff(asleep_ms.clip(since_ms, until_ms)).sum())
        usage = Usage(until_ms - since_ms, slept_ms, listening_ms, sends, unanswered)
        yield Health(
            since_ms << 8 | node.id,
            origin_ms + since_ms,
            origin_ms + until_ms,
            node.id,
            frames_up=sends,
            frames_down=replies,
            frames_unanswered=unanswered,
            asleep_ms=slept_ms,
            floor_dbfs=dbfs(statuses[-1].floor_q4) if statuses and statuses[-1].floor_q4 > 0 else None,
            flags=node_faults(int(np.bitwise_or.reduce([0, *(status.flags for status in statuses)]))),
            mean_ma=round(node.mean_ma if is_head else usage.mean_ma(node.currents), 3),
        )
