"""What a replay gives: the head's decisions and each board's accounts. Times count from the recording's start."""

import csv
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from motewise._common.output import spreadsheet_text, whole_file
from motewise.boards import Board, Currents
from motewise.boards.energy import Usage, as_run, battery_days
from motewise.cluster import Methods
from motewise.recording import Recording
from motewise.replay.scores import score
from motewise.site import Site
from motewise_core.radio.peer import IDLE, LISTENING
from motewise_core.radio.status import FLAGS, FLOOR_Q4, LEVEL_Q4
from motewise_core.road.records import CAUSES
from motewise_core.ticks import ticks_diff

if TYPE_CHECKING:
    from motewise_core import tracker
    from motewise_core.radio.peer import Peer
    from motewise_core.sighting import Sighting

MINUTE_MS = 60_000


class Pass(NamedTuple):
    time_s: float  # in the middle of the zone
    class_name: str
    direction: int | None  # 1 is towards larger x
    speed_kmh: float | None
    confidence: int  # 0..100
    node_ids: tuple[int, ...]  # those that heard it


class Status(NamedTuple):
    """A node's last status in a minute, with every flag of that minute."""

    flags: int
    floor_q4: int
    level_q4: int
    radio: tuple[int, int, int, int]  # its `radio_totals` then


@dataclass
class NodeResult:
    id: int
    board: Board
    battery_mah: float
    currents: Currents  # of its board, as it is run
    usage: Usage = field(default_factory=Usage)
    # start, end, start, end...
    asleep_spans_ms: "array[int]" = field(default_factory=lambda: array("q"))
    idle_spans_ms: "array[int]" = field(default_factory=lambda: array("q"))  # named in rsv
    sightings_ms: "array[int]" = field(default_factory=lambda: array("q"))  # that reached the head
    conditions: list[tuple[int, int]] = field(default_factory=list)  # (since_ms, motewise_core.radio.peer's condition)
    statuses: dict[int, Status] = field(default_factory=dict)  # by minute
    replies: int = 0

    def radio_totals(self) -> tuple[int, int, int, int]:
        return self.usage.sends, self.usage.unanswered, self.usage.listening_ms, self.replies

    @property
    def mean_ma(self) -> float:
        return self.usage.mean_ma(self.currents)


@dataclass
class Replay:
    """Also the head's sink (`motewise_core.road.counter.RoadSink`) while the replay runs."""

    site: Site
    classes: list[str]
    methods: Methods
    nodes: list[NodeResult]
    head_board: Board
    now_ms: int = 0  # afterwards, the length
    head_usage: Usage = field(default_factory=Usage)  # of its whole board
    head_time: tuple[int, int] = (0, 0)  # its clock lately, and the time then
    frames_up: int = 0
    frames_down: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    passes: list[Pass] = field(default_factory=list)
    unreliable_spans_ms: list[list[int]] = field(default_factory=list)  # start, end
    unreliable_causes: list[int] = field(default_factory=list)  # of each span, as in `records.CAUSES`
    labelled: Recording | None = None  # set once the replay is over
    _state_rows: "array[int]" = field(default_factory=lambda: array("q"))

    def _unwrap_ms(self, ticks_ms: int) -> int:
        return self.head_time[1] + ticks_diff(ticks_ms, self.head_time[0])

    def passed(self, vehicle: "tracker.Pass") -> None:
        self.passes.append(
            Pass(
                self._unwrap_ms(vehicle.time_ms) / 1000,
                self.classes[vehicle.class_index] if vehicle.class_index >= 0 else "unknown",
                vehicle.direction or None,
                vehicle.speed_dkmh / 10 or None,
                vehicle.confidence,
                tuple(node.id for index, node in enumerate(self.nodes) if vehicle.nodes >> index & 1),
            )
        )

    def state(self, start_ms: int, end_ms: int, counts: Sequence[int]) -> None:
        self._state_rows.extend((self._unwrap_ms(start_ms), self._unwrap_ms(end_ms), *counts))

    def condition(self, node_id: int, since_ms: int, condition: int) -> None:
        self.nodes[self.site.node_ids.index(node_id)].conditions.append((self._unwrap_ms(since_ms), condition))

    def unreliable(self, since_ms: int, cause: int) -> None:
        spans, since_ms = self.unreliable_spans_ms, max(self._unwrap_ms(since_ms), 0)
        if spans and len(spans[-1]) == 1:
            spans[-1].append(since_ms)
        if cause:
            spans.append([since_ms])
            self.unreliable_causes.append(cause)

    def sighted(self, node_id: int, sighting: "Sighting") -> None:
        self.nodes[self.site.node_ids.index(node_id)].sightings_ms.append(self._unwrap_ms(sighting.time_ms))

    def status(self, peer: "Peer", now_ms: int) -> None:
        node, minute = self.nodes[peer.index], (self.now_ms - 1) // MINUTE_MS
        flags = peer.status[FLAGS] | (node.statuses[minute].flags if minute in node.statuses else 0)
        node.statuses[minute] = Status(flags, peer.status[FLOOR_Q4], peer.status[LEVEL_Q4], node.radio_totals())

    def levels(self, node_id: int, time_ms: int, payload: bytes) -> None:
        """A replay is never in record mode."""

    def record(self, node_id: int, kind: int, time_ms: int, payload: bytes, trusted: bool) -> None:
        """The counter passes no record on."""

    @property
    def head_currents(self) -> Currents:
        shared = self.site.head.node
        return as_run(self.head_board.currents, self.methods.windows, bool(shared and self.site.node(shared).pair_m))

    @property
    def head_mean_ma(self) -> float:
        return self.head_usage.mean_ma(self.head_currents)

    def finish(self) -> None:
        """A head with windows has run on past the end, for the last records."""
        for node in self.nodes:
            node.conditions = [(min(since_ms, self.now_ms), condition) for since_ms, condition in node.conditions]
        if self.methods.windows:
            self._state_rows = array("q", self.states[self.states[:, 0] < self.now_ms].tobytes())
            self.unreliable_spans_ms = [[min(at_ms, self.now_ms) for at_ms in at] for at in self.unreliable_spans_ms]
        self.passes.sort(key=lambda vehicle: vehicle.time_s)
        if self.unreliable_spans_ms and len(self.unreliable_spans_ms[-1]) == 1:
            self.unreliable_spans_ms[-1].append(self.now_ms)

    @property
    def states(self) -> np.ndarray:
        """Rows of start_ms, end_ms and a count per class. Time that no node heard has no row."""
        return np.asarray(self._state_rows).reshape(-1, 2 + len(self.classes))

    def coverage(self) -> list[tuple[int, int, tuple[int, ...]]]:
        """(start_ms, end_ms, the nodes that were up), end to end over the whole replay."""
        changes = sorted(
            (since_ms, order, node.id, condition in (LISTENING, IDLE))
            for node in self.nodes
            for order, (since_ms, condition) in enumerate(node.conditions)
        )
        spans: list[tuple[int, int, tuple[int, ...]]] = []
        up: set[int] = set()
        start_ms = 0
        for since_ms, _, node_id, is_up in [*changes, (self.now_ms, 0, 0, False)]:
            if since_ms > start_ms:
                same = spans and spans[-1][2] == tuple(sorted(up))
                spans.append((spans.pop()[0] if same else start_ms, since_ms, tuple(sorted(up))))
                start_ms = since_ms
            (up.add if is_up else up.discard)(node_id)
        return spans

    @property
    def scores(self) -> dict[str, float]:
        """Against the recording's labels; none if it has none."""
        labels = self.labelled.labels if self.labelled else None
        return {} if labels is None else score(self, labels)

    def summary(self) -> dict[str, Any]:
        """The figures that `replay --json` prints. Currents and days are modelled."""
        running = [node for node in self.nodes if node.usage.total_ms]
        head_ma = self.head_mean_ma
        return {
            "policy": self.methods.policy,
            "fusion": self.methods.fusion,
            "duration_s": self.now_ms / 1000,
            "passes": len(self.passes),
            "passes_by_class": {name: sum(p.class_name == name for p in self.passes) for name in self.classes},
            "unobserved_s": sum(end - start for start, end, up in self.coverage() if not up) / 1000,
            "unreliable_s": sum(end - start for start, end in self.unreliable_spans_ms) / 1000,
            "unreliable": [[start / 1000, end / 1000] for start, end in self.unreliable_spans_ms],
            "unreliable_causes": [CAUSES[cause] for cause in self.unreliable_causes],
            "frames_up": self.frames_up,
            "frames_down": self.frames_down,
            "bytes_up": self.bytes_up,
            "bytes_down": self.bytes_down,
            "node_mean_ma": round(sum(node.mean_ma for node in running) / max(1, len(running)), 2),
            "head_mean_ma": round(head_ma, 2),
            "cluster_ma": round(head_ma + sum(node.mean_ma for node in running if node.id != self.site.head.node), 2),
            "nodes": [
                {
                    "id": node.id,
                    "frames_up": node.usage.sends,
                    "asleep_share": round(node.usage.asleep_ms / node.usage.total_ms, 3),
                    "mean_ma": round(node.mean_ma, 2),
                    "battery_mah": node.battery_mah,
                    "battery_days": round(battery_days(node.battery_mah, node.mean_ma), 1),
                }
                for node in running
            ],
            "head": {
                "node": self.site.head.node,
                "power": self.site.head.power,
                "windows": self.methods.windows,
                "asleep_share": round(self.head_usage.asleep_ms / max(self.now_ms, 1), 3),
                "mean_ma": round(head_ma, 2),
                "battery_mah": self.site.head.battery_mah,
                "battery_days": round(battery_days(self.site.head.battery_mah, head_ma), 1),
            },
        } | self.scores

    def write_states(self, path: str | Path) -> None:
        rows = ([f"{row[0] / 1000:.3f}", f"{row[1] / 1000:.3f}", *row[2:].tolist()] for row in self.states)
        _write_csv(path, ["start_s", "end_s", *map(spreadsheet_text, self.classes)], rows)

    def write_passes(self, path: str | Path) -> None:
        rows = ([f"{p.time_s:.3f}", spreadsheet_text(p.class_name), p.direction, p.speed_kmh] for p in self.passes)
        _write_csv(path, ["time_s", "class", "direction", "speed_kmh"], rows)


def _write_csv(path: str | Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    with whole_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
