"""Uses with known classes: from a file per class, or from one trace and a file of labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.events.splitting import MAX_STEP_S, Splitting, Uses, find_uses
from motewise.events.trace import Trace
from motewise.tables import Table, read_table

_MAX_RELATIVE_S = 1e8  # three years; larger times are epoch seconds
_WORDS = re.compile(r"([\s_.-]+)")


@dataclass(frozen=True)
class Examples:
    uses: Uses
    names: np.ndarray  # the class of each use
    rule: Splitting
    notes: list[str]


def class_files(arguments: Sequence[str]) -> list[tuple[str, Path]]:
    """(class, file) for each NAME=FILE or FILE. A file's class is its name, less the words that all the names share."""
    given = [("", text) if Path(text).exists() or "=" not in text else tuple(text.split("=", 1)) for text in arguments]
    words = [_WORDS.split(Path(path).stem) for name, path in given if not name.strip()]
    for end in 0, -1:
        while len(words) > 1 and min(map(len, words)) > 2 and len({parts[end] for parts in words}) == 1:
            words = [parts[:-2] if end else parts[2:] for parts in words]
    stems = map("".join, words)
    files = [(name.strip() or next(stems), Path(path).expanduser()) for name, path in given]
    for at, (_, path) in enumerate(files):
        if path.resolve() in (earlier.resolve() for _, earlier in files[:at]):
            raise MotewiseError(f"{path} is given twice; give each file once")
    return files


def from_class(trace: Trace, name: str, rule: Splitting | None = None) -> Examples:
    """Every use in `trace` is of one class."""
    rule = rule or Splitting()
    uses = _some_uses(trace, rule)
    return Examples(uses, np.full(len(uses), name, object), rule, trace.notes)


def from_labels(
    trace: Trace,
    path: str | Path,
    rule: Splitting | None = None,
    *,
    timezone: str = "UTC",
    decimal: str | None = None,
    date_order: str | None = None,
) -> Examples:
    """Each use takes the class of the label that overlaps it best, from a table of start, end and class."""
    rule = rule or Splitting()
    uses = _some_uses(trace, rule)
    table = read_table(path, decimal=decimal, date_order=date_order)
    starts_s, ends_s, names = _labels(table, timezone)
    if trace.is_dated and ends_s.max() < _MAX_RELATIVE_S:
        if table.kind(_start_column(table)) != "number":
            raise table.error(0, "the label has no date, and the trace has; add it")
        starts_s, ends_s = starts_s + trace.times_s[0], ends_s + trace.times_s[0]  # counted from the trace's start
    order = np.argsort(starts_s, kind="stable")
    nearest = np.searchsorted(starts_s[order], (uses.start_s + uses.end_s) / 2)
    candidates = order[np.clip(nearest + np.array([[-2], [-1], [0]]), 0, len(order) - 1)]
    overlap_s = np.minimum(ends_s[candidates], uses.end_s) - np.maximum(starts_s[candidates], uses.start_s)
    iou = overlap_s / (np.maximum(ends_s[candidates], uses.end_s) - np.minimum(starts_s[candidates], uses.start_s))
    labelled = iou.max(axis=0) >= 0
    chosen = np.take_along_axis(candidates, iou.argmax(axis=0)[None], 0)[0, labelled]
    if not len(chosen):
        raise MotewiseError(f"{path}: no label overlaps a use in {trace.name}; write both files' times the same way")
    notes = trace.notes
    if not labelled.all():
        notes.append(f"{trace.name}: left out {(~labelled).sum()} of {len(uses)} uses, which have no label")
    if unmatched := len(table) - len(np.unique(chosen)):
        notes.append(f"{path}: {unmatched} of {len(table)} labels match no use; if that is many, check --timezone")
    return Examples(uses.only(labelled), names[chosen], rule, notes)


def _some_uses(trace: Trace, rule: Splitting) -> Uses:
    uses = find_uses(replace(trace, table=None), rule)  # so that the file's text is freed
    if uses.trace.step_s > MAX_STEP_S:
        raise MotewiseError(
            f"{trace.name} has a reading every {trace.step_s:g} s; telling uses apart needs one every "
            f"{MAX_STEP_S:g} s or less, so log more often"
        )
    if not len(uses):
        raise MotewiseError(
            f"{trace.name} has no use: no {rule.min_readings} readings with flow, {rule.gap_s:g} s or less apart; "
            "check the file, or change --gap and --fewest"
        )
    return uses


def _start_column(table: Table) -> int:
    found = table.find_time("start", "start_s", "start time", "begin", "from", "time", "timestamp")
    return table.column("start", position=0) if found is None else found


def _labels(table: Table, timezone: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    start = _start_column(table)
    end = table.find_time("end", "end_s", "end time", "stop", "to")
    if not table.has_header and table.kind(1) != "text":
        end = 1
    name = table.column("class", "label", "name", "fixture", "use", "type", position=1 if end is None else 2)
    day = [at for at in [table.find("date", "day")] if at is not None and at != start]
    starts_s = table.times(*day, start, timezone=timezone)
    length = table.find_time("duration", "duration_s")
    if end is not None:
        ends_s = table.times(*day, end, timezone=timezone)
    else:
        ends_s = starts_s if length is None else starts_s + table.durations(length, required=True)
    if (ends_s < starts_s).any():
        row = int((ends_s < starts_s).argmax())
        raise table.error(row, f"the label ends before its start, {quoted(table.cell(row, start))}; correct it")
    return starts_s, ends_s, table.texts(name, required=True)
