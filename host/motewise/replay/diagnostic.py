"""A page that shows where a replay went wrong: sound, labels, decisions, and what each node was doing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from motewise._common.names import fold
from motewise._common.output import whole_file
from motewise.recording import Label, Recording
from motewise.recording.examples import zone_counts
from motewise.replay.mistakes import WRONG_CLASS, Evidence, Mistake, is_wrong_class, mistakes, pass_text
from motewise.replay.results import Replay
from motewise.replay.scores import match_window_s, matched_passes, score
from motewise.report.charts import class_colours, runs
from motewise.report.html import picture, ramp, render
from motewise.report.tables import NOTHING, Row, Table, names, prose
from motewise_core.features.timing import slice_ms

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

STRIP_MS = 120_000
MAX_STRIPS = 30
MAX_MISTAKES = 2000
_GRID_MS = 250
_SOUND_HEIGHT = 72
_ZONE_HEIGHT = 30
_NODE_HEIGHT = 13
_RANGE_Q4 = 16 * 36
_SOUND = ("#0b1530", "#27467a", "#3aa6a0", "#f2e394", "#ffffff")
_STATES = {
    "missed or false": "#e0103a",
    WRONG_CLASS: "#1c2733",
    "listening": "#cfe5d1",
    "told to idle": "#f2c14e",
    "asleep": "#7a6fb0",
    "down": "#39424c",
    "unreliable": "#f3b9c6",
}


class Matrix(NamedTuple):
    title: str
    rows: list[str]
    columns: list[str]
    counts: list[list[int]]
    wrong: list[list[bool]]


@dataclass
class _Strip:
    start_ms: int
    height: int
    width: float  # percent: the last strip is short
    image: str
    ticks: list[tuple[float, str]]
    lanes: list[tuple[float, str]] = field(default_factory=list)
    fills: dict[str, str] = field(default_factory=lambda: defaultdict(str))
    dots: list[tuple[float, float, str, str | None, str]] = field(default_factory=list)

    def paint(self, colour: str, spans_ms: Any, top: float, height: float) -> None:
        spans = (np.array(spans_ms, np.int64).reshape(-1, 2) - self.start_ms).clip(0, STRIP_MS)
        for start, end in spans[spans[:, 1] > spans[:, 0]].tolist():
            self.fills[colour] += f"M{start} {top:g}H{end}v{height:g}H{start}z"


def pass_confusion(result: Replay, labels: list[Label]) -> Matrix:
    """Labelled classes against decided ones, with a column for the missed and a row for the false."""
    vehicles, pairs = matched_passes(result, labels)
    partners = dict(pairs)
    said = [each.class_name for each in result.passes]
    cells = Counter((v.name, said[partners[at]] if at in partners else None) for at, v in enumerate(vehicles))
    false = Counter(said) - Counter(said[at] for at in partners.values())
    rows = list(dict.fromkeys([*(name for name in result.classes if name != "unknown"), *(v.name for v in vehicles)]))
    columns = list(dict.fromkeys([*result.classes, *said]))
    counts = [[cells[true, name] for name in (*columns, None)] for true in rows]
    counts.append([*(false[name] for name in columns), 0])
    wrong = [[*(is_wrong_class(result, true, name) for name in columns), True] for true in rows]
    wrong.append([True] * (len(columns) + 1))
    return Matrix("Passes", [*rows, "(no vehicle)"], [*columns, "(missed)"], counts, wrong)


def _zone_confusion(truth: np.ndarray, decided: np.ndarray) -> Matrix:
    """Seconds by the number of vehicles in the zone. A row of -1 in `decided` is time with no decision."""
    true, said = truth.sum(axis=1).clip(max=4), np.where(decided[:, 0] < 0, 5, decided.sum(axis=1).clip(max=4))
    seconds = np.rint(np.bincount(6 * true + said, minlength=30).reshape(5, 6) * _GRID_MS / 1000).astype(int)
    titles = ["0", "1", "2", "3", "4+", "(none)"]
    rows, columns = np.flatnonzero(seconds.any(axis=1)), np.flatnonzero(seconds.any(axis=0))
    counts = seconds[np.ix_(rows, columns)].tolist()
    headings = [titles[at] for at in rows], [titles[at] for at in columns]
    return Matrix("Seconds by vehicles in the zone", *headings, counts, (rows[:, None] != columns).tolist())


def _decided(result: Replay, times_ms: np.ndarray) -> np.ndarray:
    rows = np.vstack([result.states, np.full((1, 2 + len(result.classes)), 1 << 60)])
    row = rows[np.searchsorted(rows[:, 1], times_ms, side="right")]
    return np.where((row[:, 0] <= times_ms)[:, None], row[:, 2:], -1)


def _sound(blocks: Iterable[np.ndarray], step_ms: int, strips: Sequence[int]) -> dict[int, np.ndarray]:
    """The levels under each strip. The rest of a long recording is never held."""
    pieces: dict[int, list[np.ndarray]] = {strip: [] for strip in strips}
    done = 0
    for block in blocks:
        owners = (done + np.arange(len(block))) * step_ms // STRIP_MS
        for strip in pieces.keys() & set(owners.tolist()):
            pieces[strip].append(block[owners == strip])
        done += len(block)
        if done * step_ms >= (strips[-1] + 1) * STRIP_MS:
            break
    return {strip: np.concatenate(some) for strip, some in pieces.items() if some}


def write_diagnostic(path: str | Path, result: Replay, recording: Recording, signal: "Signal") -> None:
    """`signal` is the model's. A long recording shows the MAX_STRIPS stretches with most errors."""
    spelling = {fold(name): name for name in result.classes}
    labels = [label._replace(name=spelling.get(fold(label.name), label.name)) for label in recording.require_labels()]
    wrong = mistakes(result, labels)
    kinds = {id(part): each.kind for each in wrong for part in (each.label, each.said) if part}
    marks = [(v.middle_s, 0, v.name, kinds.get(id(v)), v.name) for v in matched_passes(result, labels)[0]]
    marks += [(said.time_s, 1, said.class_name, kinds.get(id(said)), pass_text(result, said)) for said in result.passes]
    classes = list(dict.fromkeys([*result.classes, *(mark[2] for mark in marks)]))
    colours = dict(zip(classes, class_colours(classes), strict=True))

    errors = Counter(int(1000 * each.time_s) // STRIP_MS for each in wrong)
    every = range(-(-result.now_ms // STRIP_MS))
    chosen = sorted(sorted(every, key=lambda strip: -errors[strip])[:MAX_STRIPS]) or [0]
    middle_m = sum(result.site.zone_m) / 2
    heard_by = min(recording.node_ids, key=lambda node: abs(result.site.node(node).x_m - middle_m))
    times_ms = np.arange(_GRID_MS // 2, result.now_ms, _GRID_MS)
    zones = zone_counts(result.site, labels, result.classes, times_ms / 1000), _decided(result, times_ms)
    strips = []
    for number, levels_q4 in _sound(recording.levels(heard_by, signal), slice_ms(signal), chosen).items():
        strip = _strip(result, number * STRIP_MS, levels_q4, zones, colours)
        for time_s, lane, name, kind, text in marks:
            if 0 <= (across := (1000 * time_s - strip.start_ms) / STRIP_MS) < 1:
                tip = f"{time_s:.1f} s: {text}" + (f", {kind}" if kind else "")
                ring = kind and _STATES[WRONG_CLASS if kind == WRONG_CLASS else "missed or false"]
                strip.dots.append((100 * across, _SOUND_HEIGHT + 9 + lane * _ZONE_HEIGHT, colours[name], ring, tip))
        strips.append(strip)

    matrices = [pass_confusion(result, labels)]
    if not any(label.is_point for label in labels):
        matrices.append(_zone_confusion(*zones))
    shown_ms = {strip.start_ms for strip in strips}
    text = render(
        "diagnostic.html",
        result=result,
        scores=score(result, labels),
        matrices=matrices,
        mistakes=_mistake_table(result, labels, wrong),
        links={
            _clock(each.time_s): f"at{start_ms}"
            for each in wrong
            if (start_ms := int(1000 * each.time_s) // STRIP_MS * STRIP_MS) in shown_ms
        },
        strips=strips,
        left_out=len(every) - len(strips),
        colours=colours,
        states=_STATES,
        heard_by=heard_by,
        match_s=round(match_window_s(result), 1),
        strip_ms=STRIP_MS,
        sound_height=_SOUND_HEIGHT,
    )
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _clock(time_s: float) -> str:
    minutes, tenths = divmod(round(10 * max(time_s, 0)), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _mistake_table(result: Replay, labels: list[Label], wrong: list[Mistake]) -> Table:
    evidence = Evidence(result, labels)
    rows = [
        Row(
            [
                *names(_clock(each.time_s), each.kind, each.label.name if each.label else NOTHING),
                prose(pass_text(result, each.said) if each.said else ""),
                prose("; ".join(evidence.of(each))),
            ]
        )
        for each in wrong[:MAX_MISTAKES]
    ]
    remark = f"the first {len(rows):,} of {len(wrong):,}" if len(rows) < len(wrong) else ""
    return Table("Mistakes", [*names("Time", "What", "Label"), prose("Decision"), prose("Evidence")], rows, remark)


def _strip(
    result: Replay, start_ms: int, levels_q4: np.ndarray, zones: Sequence[np.ndarray], colours: dict[str, str]
) -> _Strip:
    end_ms = min(start_ms + STRIP_MS, result.now_ms)
    heard = levels_q4[levels_q4[:, 0] >= 0]
    over_q4 = levels_q4 - (np.quantile(heard, 0.1, axis=0) if len(heard) else 0)
    pixels = (over_q4.T[::-1] * 31 / _RANGE_Q4).clip(0, 31).astype(np.uint8)
    nodes_top = _SOUND_HEIGHT + 2 * _ZONE_HEIGHT + 5
    ticks = [
        (100 * (at_ms - start_ms) / STRIP_MS, f"{at_ms // 60_000}:{at_ms // 1000 % 60:02}")
        for at_ms in range(start_ms, end_ms + 1, 15_000)
    ]
    width = 100 * (end_ms - start_ms) / STRIP_MS
    strip = _Strip(
        start_ms, nodes_top + _NODE_HEIGHT * len(result.nodes), width, picture(pixels, ramp(_SOUND, 32)), ticks
    )
    strip.lanes.append((_SOUND_HEIGHT / 2, "sound"))
    strip.paint(_STATES["unreliable"], result.unreliable_spans_ms, _SOUND_HEIGHT + _ZONE_HEIGHT, _ZONE_HEIGHT)
    for lane, (name, counts) in enumerate(zip(("truth", "decision"), zones, strict=True)):
        bottom = _SOUND_HEIGHT + (lane + 1) * _ZONE_HEIGHT
        strip.lanes.append((bottom - _ZONE_HEIGHT / 2, name))
        stacked = np.cumsum(counts[start_ms // _GRID_MS : end_ms // _GRID_MS], axis=1)
        for place in range(4):  # the first vehicle in the zone, the second, and so on
            owners = (stacked <= place).sum(axis=1)
            for index, class_name in enumerate(result.classes):
                spans_ms = start_ms + _GRID_MS * np.array(list(runs(owners == index)))
                strip.paint(colours[class_name] + "99", spans_ms, bottom - 5 * (place + 1), 4)
    coverage = result.coverage()
    for at, node in enumerate(result.nodes):
        top = nodes_top + at * _NODE_HEIGHT
        strip.lanes.append((top + 5, f"node {node.id}"))
        strip.paint(_STATES["listening"], [start_ms, end_ms], top, 10)
        strip.paint(_STATES["told to idle"], np.minimum(node.idle_spans_ms, end_ms), top, 10)
        strip.paint(_STATES["asleep"], node.asleep_spans_ms, top + 3, 7)
        strip.paint(_STATES["down"], [span[:2] for span in coverage if node.id not in span[2]], top, 10)
    return strip
