"""Events from switch nodes, and recognition of a stream while it arrives."""

import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motewise.activity.features import PAUSE_S, intervals
from motewise.activity.log_files import read_log
from motewise.activity.logs import Log, make_log
from motewise.activity.recognising import Recogniser
from motewise.errors import MotewiseError
from motewise.log import SiteInfo, open_log
from motewise.log.events import choose_site, local_time, read_events
from motewise.sensors.switch import SwitchEvent

WINDOW_EVENTS = 5000  # an answer rests on at least this many earlier events, if there are as many
STDIN = "standard input"
_POLL_S = 0.5
_READ_BYTES = 1 << 18


class Window(NamedTuple):
    """The latest events of a stream. Those whose `rows` are from `first_new` on have not been in a window before."""

    log: Log
    first_new: int


class Change(NamedTuple):
    time: str
    activity: str
    belief: float


def _switch_log(events: Sequence[SwitchEvent], site: SiteInfo, name: str) -> Log:
    times_ms = [event.time_ms or 0 for event in events]
    sensors, states = [event.sensor for event in events], [event.state for event in events]
    log = make_log(np.array(times_ms) / 1000, sensors, states, name=name)
    return replace(log, stamps=[np.array([local_time(site, time_ms) for time_ms in times_ms], object)])


def read_switch_log(path: str | Path, site: str | None = None) -> Log:
    """The dated events of a site's switch nodes, from a log that `monitor` wrote."""
    info, events, notes = read_events(path, site, "switch")
    if not events:
        raise MotewiseError(f"{path} has no dated switch events yet; fetch some with `motewise monitor`")
    return replace(_switch_log(events, info, str(path)), notes=notes)


def follow_log(path: Path, site: str | None, stopped: Callable[[], bool]) -> Iterator[Window]:
    """A window whenever `monitor` has added events. In the first, only the last event is new."""
    with open_log(path) as log:
        with log.transaction():
            info, cursor = choose_site(log, site, "switch"), log.cursor
            events = [event for event in log.records(SwitchEvent, info.name) if event.time_ms is not None]
        events = events[-WINDOW_EVENTS:]
        first_new = max(0, len(events) - 1)
        while True:
            if len(events) > first_new:
                yield Window(_switch_log(events, info, str(path)), first_new)
            if stopped():
                return
            events = events[-WINDOW_EVENTS:]
            first_new, entries = len(events), log.since(cursor)
            for cursor, (source, record) in entries:  # noqa: B007
                if source.site == info.name and isinstance(record, SwitchEvent) and record.time_ms is not None:
                    events.append(record)
            if not entries:
                time.sleep(_POLL_S)


def _line_batches(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    """The lines that have arrived, as soon as they are whole."""
    rest = b""
    while chunk := stream.read1(_READ_BYTES):
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _READ_BYTES:
            raise MotewiseError(f"{STDIN} has a line of over {_READ_BYTES} bytes; give one event to a line")
        yield lines
    yield [rest]


def follow_stream(stream: BufferedIOBase, date_order: str | None = None) -> Iterator[Window]:
    """Lines in any form that `read_log` takes. A first line with no digit is a header."""
    header: list[bytes] = []
    lines: list[bytes] = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "window"
        for batch in _line_batches(stream):
            batch = [line for line in batch if line.strip()]
            if batch and not (header or lines or re.search(rb"\d", batch[0])):
                header.append(batch.pop(0))
            if not batch:
                continue
            lines = lines[-WINDOW_EVENTS:] + batch
            file.write_bytes(b"\n".join([*header, *lines, b""]))
            try:
                log = read_log(file, labelled=False, date_order=date_order)
            except MotewiseError as error:
                raise MotewiseError(str(error).replace(str(file), STDIN)) from None
            yield Window(replace(log, name=STDIN), len(log) - len(batch))


def changes(recogniser: Recogniser, windows: Iterable[Window], say: Callable[[str], None]) -> Iterator[Change]:
    """The leading activity, at each new event that changes it or that ends a pause. `say` is given notes."""
    leader = None
    noted: set[str] = set()
    for log, first_new in windows:
        is_new = log.rows >= first_new
        for sensor in np.unique(log.sensors[is_new]):
            if (name := log.sensor_names[sensor]) not in noted:
                for note in recogniser.unknown_event_notes(log.take(is_new & (log.sensors == sensor))):
                    noted.add(name)
                    say(note)
        leaders, beliefs = recogniser.live(log), recogniser.masses(log)[:, :-1].max(axis=1)
        resumes = intervals(log.times_s) > PAUSE_S
        for event in np.flatnonzero(is_new).tolist():
            if leaders[event] != leader or resumes[event]:
                leader = leaders[event]
                yield Change(log.stamp(event), leader, float(beliefs[event]))
