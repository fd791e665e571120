"""Each board's health over a count: time up, radio use, faults and battery."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motewise.boards import load_board
from motewise.boards.energy import Usage, as_run, battery_days, reply_ms
from motewise.boards.faults import FLAT_MV
from motewise.errors import MotewiseError
from motewise.log import Health, NodeInfo
from motewise.log.timeline import Stretch
from motewise.report.clock import DAY_MS, HOUR_MS

_RECHARGE_MV = 150  # a rise this large is a new battery, or solar charging
_TREND_MS = 3 * DAY_MS
_MIN_TREND_MS = 12 * HOUR_MS
_MIN_FALL_MV = 30
_ALWAYS_LISTENING_MS = 2000  # only a node that never turns its radio off is answered this often


@dataclass(eq=False)
class BoardHealth:
    """None means not known. Currents, and the days that follow from them, are modelled."""

    node: int  # 0 is the head
    battery_mah: float | None
    up_share: float
    has_head: bool = False  # so the head's current and battery are this node's too
    frames_up_per_hour: float | None = None
    frames_down_per_hour: float | None = None
    unanswered_share: float | None = None
    asleep_share: float | None = None
    floor_dbfs: float | None = None
    mean_ma: float | None = None
    battery_mv: int | None = None  # the last reading
    days_left: float | None = None  # from that reading, if the voltage goes on falling as it has
    faults: Counter[str] = field(default_factory=Counter)  # how many health reports named each
    volts: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # rows of time_ms and mV

    @property
    def battery_days(self) -> float | None:
        """On a full battery."""
        return battery_days(self.battery_mah, self.mean_ma) if self.battery_mah and self.mean_ma else None


def board_health(
    nodes: Sequence[NodeInfo], rows: Sequence[Sequence], stretches: Sequence[Stretch], length_ms: int
) -> list[BoardHealth]:
    """`rows` are the log's own rows of `Health`, in order of time."""
    up_ms: Counter[int] = Counter()
    for start_ms, end_ms, nodes_up, _ in stretches:
        for node in (0, *nodes_up):
            up_ms[node] += end_ms - start_ms
    by_node: dict[int, list[Health]] = {}
    for record in map(Health._make, rows):
        by_node.setdefault(record.node, []).append(record)
    known = {node.id: node for node in nodes}
    has_windows = any(record.listening_ms is not None for record in by_node.get(0, []))
    boards = [
        _board(known.get(node, NodeInfo(node)), by_node.get(node, []), up_ms[node] / length_ms, has_windows)
        for node in sorted({*known, *by_node, *up_ms})
    ]
    for board in boards:
        if board.has_head:
            board.mean_ma = boards[0].mean_ma
    return boards


def _board(info: NodeInfo, records: list[Health], up_share: float, has_windows: bool) -> BoardHealth:
    board = BoardHealth(info.id, info.battery_mah, up_share, info.has_head)
    for flags, reports in Counter(str(record.flags) for record in records).items():
        board.faults.update(dict.fromkeys(json.loads(flags), reports))
    if floors := [record.floor_dbfs for record in records if record.floor_dbfs is not None]:
        board.floor_dbfs = float(np.median(floors))
    if readings := [(record.end_ms, record.battery_mv) for record in records if record.battery_mv]:
        board.volts = np.array(readings, float)
        board.battery_mv, board.days_left = readings[-1][1], _days_left(board.volts)
    counted = [record for record in records if record.frames_up is not None]
    usage = Usage(sum(record.end_ms - record.start_ms for record in counted))
    if not info.id:
        usage = _head_usage(records)
        board.asleep_share = usage.asleep_ms / usage.total_ms if has_windows and usage.total_ms else None
        info = info._replace(is_slow=has_windows)
    elif usage.total_ms:
        usage.sends = sum(record.frames_up or 0 for record in counted)
        usage.unanswered = sum(record.frames_unanswered or 0 for record in counted)
        usage.asleep_ms = min(usage.total_ms, sum(record.asleep_ms or 0 for record in counted))
        replies = sum(record.frames_down or 0 for record in counted)
        awake_ms = usage.total_ms - usage.asleep_ms
        usage.listening_ms = awake_ms if replies * _ALWAYS_LISTENING_MS > awake_ms else replies * reply_ms(has_windows)
        board.frames_up_per_hour = usage.sends * HOUR_MS / usage.total_ms
        board.frames_down_per_hour = replies * HOUR_MS / usage.total_ms
        board.unanswered_share = usage.unanswered / usage.sends if usage.sends else None
        board.asleep_share = usage.asleep_ms / usage.total_ms
    board.mean_ma = _mean_ma(info, records, usage)
    return board


def _head_usage(records: list[Health]) -> Usage:
    """A head that does not say for how long it listened did so all the time."""
    usage = Usage()
    for record in records:
        length_ms = record.end_ms - record.start_ms
        listening_ms = length_ms if record.listening_ms is None else min(record.listening_ms, length_ms)
        usage.total_ms += length_ms
        usage.listening_ms += listening_ms
        usage.asleep_ms += min(record.asleep_ms or 0, length_ms - listening_ms)
        usage.sends += record.frames_up or 0
    return usage


def _mean_ma(info: NodeInfo, records: list[Health], usage: Usage) -> float | None:
    lengths_ms = [record.end_ms - record.start_ms for record in records]
    if any(lengths_ms) and all(record.mean_ma is not None for record in records):
        return float(np.average([record.mean_ma or 0 for record in records], weights=lengths_ms))
    # A log may come from anywhere, so it is never allowed to name a file to open.
    if not info.board or info.board.lower().endswith(".toml"):
        return None
    try:
        currents = as_run(load_board(info.board).currents, info.is_slow, info.is_pair)
    except MotewiseError:
        return None
    return usage.mean_ma(currents) or (None if info.id else currents.listen_ma)


def _days_left(volts: np.ndarray) -> float | None:
    if volts[-1, 1] <= FLAT_MV:
        return 0.0
    rises = np.flatnonzero(np.diff(volts[:, 1]) > _RECHARGE_MV)
    recent = volts[rises[-1] + 1 if len(rises) else 0 :]
    recent = recent[recent[:, 0] >= volts[-1, 0] - _TREND_MS]
    span_ms = recent[-1, 0] - recent[0, 0]
    if span_ms < _MIN_TREND_MS:
        return None
    mv_per_day, now_mv = np.polyfit((recent[:, 0] - recent[-1, 0]) / DAY_MS, recent[:, 1], 1)
    falling = -mv_per_day * span_ms / DAY_MS >= _MIN_FALL_MV
    return max(0.0, float((now_mv - FLAT_MV) / -mv_per_day)) if falling else None
