"""The monitor's loop: connect, download, notify the observers, and connect again when the head goes away."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from motewise.errors import MotewiseError
from motewise.link import Clock, HeadStatus, Link, LinkLost, connect
from motewise.log import Coverage, Entry, Log, Pass, SiteInfo, Undated, open_log
from motewise.monitor.download import JournalDownload
from motewise.site import Site

_POLL_S = 0.5
_RECONNECT_S = 1.0


class Update(NamedTuple):
    """Sent about twice a second, with or without a head, after `entries` are safely in `log`."""

    log: Log
    status: HeadStatus | None  # None while the head is away
    entries: Sequence[Entry] = ()
    note: str = ""  # a message for the user
    backlog: tuple[int, int] | None = None  # journal segments read, and in all


Observer = Callable[[Update], None]


@dataclass
class Summary:
    """What this call added to the log."""

    added: Counter[type] = field(default_factory=Counter)  # by record type
    observed_ms: int = 0
    nodes_up_ms: Counter[int] = field(default_factory=Counter)  # time by the number of nodes up
    unreliable_ms: Counter[str] = field(default_factory=Counter)  # by cause; "" if the head gave none
    passes_by_site: Counter[str] = field(default_factory=Counter)
    clock_error_ms: int = 0  # the worst
    undated: list[Undated] = field(default_factory=list)

    def __call__(self, update: Update) -> None:
        for source, record in update.entries:
            self.added[type(record)] += 1
            self.passes_by_site[source.site] += isinstance(record, Pass)
            stretches = [record.stretch] if isinstance(record, Coverage) else getattr(record, "stretches", ())
            for start_ms, end_ms, nodes_up, cause in stretches:
                self.nodes_up_ms[len(nodes_up)] += end_ms - start_ms
                if nodes_up and cause:
                    self.unreliable_ms["" if cause is True else cause] += end_ms - start_ms
            if isinstance(record, Coverage) and record.nodes_up:
                self.observed_ms += record.end_ms - record.start_ms
                self.clock_error_ms = max(self.clock_error_ms, record.clock_error_ms)
            elif isinstance(record, Undated):
                self.undated.append(record)


class _Stopped(Exception):
    """Leaves a long download; the head keeps all of it."""


def monitor(
    site: Site,
    log_path: str | Path,
    port: str | None = None,
    *,
    seconds: float = math.inf,
    stop: threading.Event | None = None,
    observers: Sequence[Observer] = (),
    clock: Clock = time,
    trust_clock: bool = False,
) -> Summary:
    """Fetch the head's backlog, then follow it for `seconds` or until `stop` is set.

    A head that cannot be reached at first is an error; after that it is waited for. Observers run on this thread.
    A clock that contradicts the head's time is an error too, unless `trust_clock`.
    """
    summary = Summary()
    with open_log(log_path, write=True) as log:
        _Monitor(site, log, port, seconds, stop or threading.Event(), [summary, *observers], clock, trust_clock).run()
    return summary


@dataclass
class _Monitor:
    site: Site
    log: Log
    port: str | None
    seconds: float
    stop: threading.Event
    observers: Sequence[Observer]
    clock: Clock
    trust_clock: bool
    _connected = False
    _deadline_s: float | None = None

    def run(self) -> None:
        reason = ""
        while True:
            link = None
            try:
                with connect(self.port, self.clock) as link:
                    self._connected = True
                    return self._follow(link)
            except _Stopped:
                return self._notify(None, note="stopped early; the head keeps its journal for next time")
            except MotewiseError as error:
                if not self._connected or link and not isinstance(error, LinkLost):
                    raise
                if self._deadline_s is None and self.seconds < math.inf and link is None:
                    raise  # a fetch that lost its head half-way must not look like a success
                self._notify(None, note=f"{error}; waiting for it" if link or str(error) != reason else "")
                reason = str(error)
            if self._should_stop():
                return None
            self.clock.sleep(_RECONNECT_S)

    def _should_stop(self) -> bool:
        return self.stop.is_set() or self._deadline_s is not None and self.clock.monotonic() >= self._deadline_s

    def _notify(self, link: Link | None, entries: Sequence[Entry] = (), note: str = "") -> None:
        self._send(Update(self.log, link.latest if link else None, entries, note))

    def _send(self, update: Update) -> None:
        for observer in self.observers:
            observer(update)

    def _follow(self, link: Link) -> None:
        def on_segment(done: int, total: int) -> None:
            if self.stop.is_set() and total - done > 1:
                raise _Stopped
            self._send(Update(self.log, link.latest, backlog=(done, total)))

        flashed, name = link.description, self.site.name
        self._notify(link, note=f"connected to {link.port.name}")
        if flashed.site != name:
            raise MotewiseError(
                f"{link.port.name}: this head was flashed for {flashed.site!r}, and the site file is for {name!r};"
                " nothing was fetched. Give that site's file, or flash every board again, which keeps the count"
            )
        if difference := self.site.class_difference(flashed.classes):
            self._notify(link, note=f"{difference}; the log has the model's")
        info = SiteInfo.of(self.site, flashed.classes)
        download = JournalDownload(link, self.log, info, self.trust_clock)
        self._report(download, download.poll(on_segment))
        if self._deadline_s is None:
            self._deadline_s = self.clock.monotonic() + self.seconds
        while not self._should_stop():
            self.clock.sleep(_POLL_S)
            self._report(download, download.poll())
        self._report(download, download.finish())

    def _report(self, download: JournalDownload, entries: Sequence[Entry]) -> None:
        self._notify(download.link, entries)
        while download.notes:
            self._notify(download.link, note=download.notes.pop(0))
