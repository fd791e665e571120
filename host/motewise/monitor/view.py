"""What `monitor` shows: a live table on a terminal, and CSV rows anywhere else."""

import csv
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from motewise._common.decibels import dbfs
from motewise._common.output import spreadsheet_text
from motewise.boards.faults import not_measured, reasons
from motewise.link import HeadStatus, NodeStatus
from motewise.link.messages import head_faults
from motewise.monitor.loop import Observer, Summary, Update
from motewise.site import Site
from motewise_core.radio import wire

if TYPE_CHECKING:
    from rich.console import RenderableType

_RECENT = 8
_NOTABLE_CLOCK_ERROR_MS = 5000
_NOTABLE_MS = 10_000  # nodes that join after a restart are down for less


def _local(site: Site, time_ms: int | None) -> str:
    if time_ms is None:
        return ""
    return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(site.timezone)).isoformat(timespec="milliseconds")


def _columns(site: Site) -> list[str]:
    return ["time", *site.sensor.columns]


def _rows(site: Site, update: Update) -> Iterator[list[str]]:
    sensor = site.sensor
    for source, record in update.entries:
        if isinstance(record, sensor.event_type) and source.site == site.name:  # another's has other directions
            yield [_local(site, getattr(record, sensor.time_field)), *sensor.row(record, site)]


class CsvView:
    """A row per new event on stdout; notes and changes of a node's state on stderr."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._states: dict[str, str] = {}

    def __call__(self, update: Update) -> None:
        if update.note:
            print(update.note, file=sys.stderr)
        if update.status is None:
            return
        if not self._states:
            self._writer.writerow(_columns(self._site))
        states = {"head": ", ".join(head_faults(update.status.flags))}
        for node in update.status.nodes:
            if _is_awaited(node, update.status):
                continue
            states[f"node {node.id}"] = ", ".join([node.condition.replace("idle", "listening"), *_faults(node)])
        states["cluster"] = _lacking(self._site, update.status)
        for board, state in states.items():
            if state != self._states.get(board, ""):
                print(f"{board}: {state or 'well'}", file=sys.stderr)
        self._states = states
        self._writer.writerows(map(spreadsheet_text, row) for row in _rows(self._site, update))
        sys.stdout.flush()


def _is_awaited(node: NodeStatus, status: HeadStatus) -> bool:
    """Opening the port restarts many heads, and a healthy node is then silent until its heartbeat."""
    return node.silent_s is None and 1000 * status.uptime_s < wire.HEARTBEAT_MS + _NOTABLE_MS


def _lacking(site: Site, status: HeadStatus) -> str:
    lacking = not_measured(sum(node.up for node in status.nodes), len(status.nodes), site.is_road)
    may_pass = any(_is_awaited(node, status) for node in status.nodes)
    return lacking + " (the head has just restarted, and nodes take up to a minute to rejoin)" * may_pass


def _duration(length_ms: int) -> str:
    return f"{length_ms / 60_000:.1f} minutes" if length_ms < 3_600_000 else f"{length_ms / 3_600_000:.2f} hours"


def _faults(node: NodeStatus) -> list[str]:
    return reasons(node.fault_flags)


class TableView:
    """Keeps what the live table shows."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._recent: deque[list[str]] = deque(maxlen=_RECENT)
        self._totals: Counter[str] = Counter()

    def render(self, update: Update) -> "RenderableType":
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        for row in _rows(self._site, update):
            self._recent.append([row[0][:19].replace("T", " ") or "undated", *row[1:]])
            self._totals[row[1]] += 1
        nodes = Table("node", "state", "heard", "signal", "battery", "floor", "faults", box=box.SIMPLE_HEAD)
        for node in update.status.nodes if update.status else ():
            cells = ["never"]
            if node.silent_s is not None:
                volts = f"{node.battery_mv / 1000:.2f} V" if node.battery_mv else ""
                floor = f"{dbfs(node.floor_q4):.0f} dBFS" if node.floor_q4 else ""
                cells = [f"{node.silent_s} s ago", f"{node.rssi_dbm} dBm", volts, floor, ", ".join(_faults(node))]
            nodes.add_row(str(node.id), node.condition, *cells, style=None if node.up else "red")
        events = Table(*_columns(self._site), box=box.SIMPLE_HEAD)
        for row in self._recent:
            events.add_row(*map(Text, row))
        head = ", ".join(["connected", *head_faults(update.status.flags)]) if update.status else "away"
        if update.backlog:
            head = "downloading its journal, {} of {}".format(*update.backlog)
        totals = ", ".join(f"{count} {name}" for name, count in self._totals.most_common()) or "nothing yet"
        title = Text(f"{self._site.name}: head {head.replace('_', ' ')}", "bold")
        if update.status and (lacking := _lacking(self._site, update.status)):
            title.append(f"\n{lacking.capitalize()}.", "red")
        return Group(title, nodes, events, Text(f"New in {update.log.path}: {totals}. Ctrl-C stops."))


@contextmanager
def live_view(site: Site) -> Iterator[Observer]:
    if not sys.stdout.isatty():
        yield CsvView(site)
        return
    from rich.live import Live

    view = TableView(site)
    with Live(auto_refresh=False) as live:

        def show(update: Update) -> None:
            if update.note:
                live.console.print(update.note, markup=False, highlight=False, emoji=False)
            live.update(view.render(update), refresh=True)

        yield show


def summary_lines(site: Site, summary: Summary) -> Iterator[str]:
    counted = f"{summary.added[site.sensor.event_type]} {site.sensor.table.replace('_', ' ')}"
    yield f"Logged {counted} and {summary.observed_ms / 3_600_000:.2f} observed hours."
    for nodes_up, length_ms in sorted(summary.nodes_up_ms.items()):
        if length_ms > _NOTABLE_MS and (lacking := not_measured(nodes_up, len(site.nodes), site.is_road)):
            yield f"For {_duration(length_ms)}: {lacking}."
    for cause, length_ms in summary.unreliable_ms.most_common():
        yield f"For {_duration(length_ms)}: the count is unreliable ({cause or 'sustained sound'})."
    for name, passes in summary.passes_by_site.items():
        if passes and name != site.name:
            yield f"{passes} of the passes are from the head's earlier site, {name!r}, and are logged under it."
    if summary.clock_error_ms > _NOTABLE_CLOCK_ERROR_MS:
        cure = "; a DS3231 keeps them closer" * (not site.head.ds3231)
        yield f"Some times may be up to {summary.clock_error_ms / 1000:.0f} s out{cure}."
    for run in summary.undated:
        after = f" after {_local(site, run.earliest_ms)[:16]}" if run.earliest_ms else ""
        in_it = f"{run.passes} passes in " * site.is_road
        yield (
            f"{in_it}{run.duration_ms / 3_600_000:.2f} hours{after} have no date, because the head lost"
            " its power and its time. If you know when it was switched on, run monitor again with --switched-on."
        )
