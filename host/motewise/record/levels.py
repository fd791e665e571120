"""Records every node's band levels over the radio, with the user's key presses as point labels."""

import csv
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from motewise._common.output import spreadsheet_text, whole_file
from motewise.errors import MotewiseError
from motewise.link import Clock, Link, LinkLost, connect
from motewise.link.stream import JOIN_S, Stream, streaming
from motewise.record.keys import END, QUIT, UNDO, Keys, class_keys
from motewise.recording import LABELS_FILE, Label, LevelsWriter, write_labels
from motewise.recording.levels import LEVELS_SUFFIX, column_count
from motewise.sensors import SENSORS
from motewise.sensors.microphone import Levels
from motewise.site import SITE_FILE, Site, save_site
from motewise_core.features.timing import slice_samples
from motewise_core.radio import wire

HAND_COUNT_FILE = "hand_count.csv"
DEFAULT_MINUTES = 60
MAX_MINUTES = 24 * 60
_MAX_LABELS = 100_000
_TAIL_MS = 4000  # the last vehicle has to leave, and its levels to arrive
_COUNTED_MS = 12_000  # by then the head has a vehicle in flash
_RECONNECT_S = 60
_QUARTER_S = 900


@dataclass
class Recorded:
    """A recording so far."""

    folder: Path
    start_utc_s: float = 0
    duration_s: float = 0
    labels: list[Label] = field(default_factory=list)
    heard_s: dict[int, float] = field(default_factory=dict)  # by node

    @property
    def tally(self) -> Counter[str]:
        return Counter(label.name for label in self.labels)


def record(
    site: Site,
    folder: str | Path,
    port: str | None = None,
    *,
    minutes: float | None = None,
    keys: Callable[[], AbstractContextManager[Keys]] | None = None,
    stop: threading.Event | None = None,
    say: Callable[[str], None] = lambda text: None,
    show: Callable[[Recorded], None] = lambda recorded: None,
    clock: Clock = time,
) -> Recorded:
    """Record into a new folder until `minutes` are over, `stop` is set or the key q is pressed.

    With no `minutes` it also ends with the keys' input, or after an hour. `keys` is entered as recording starts.
    The folder is a whole recording at every moment, so being killed loses nothing.
    """
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MotewiseError(f"{folder} exists and may hold a recording; name a new folder")
    if minutes is not None and not 0 < minutes <= MAX_MINUTES:
        raise MotewiseError(f"--minutes is {minutes:g}; give more than 0 and at most {MAX_MINUTES}")
    with ExitStack() as files:
        recorder = _Recorder(site, Recorded(folder), minutes, stop or threading.Event(), say, show, clock)
        try:
            with connect(port, clock) as link, streaming(link) as stream:
                recorder.begin(stream, files)
                recorder.keys = files.enter_context(keys()) if keys else list
                recorder.follow(stream)
        except LinkLost as error:
            if not recorder.recorded.start_utc_s:
                raise
            say(f"{error}; keep counting, it is being tried again")
            recorder.resume(port)
        recorder.save()
    return recorder.recorded


@dataclass
class _Recorder:
    site: Site
    recorded: Recorded
    minutes: float | None
    stop: threading.Event
    say: Callable[[str], None]
    show: Callable[[Recorded], None]
    clock: Clock
    keys: Keys = list

    def begin(self, stream: Stream, files: ExitStack) -> None:
        link, site, recorded = stream.link, self.site, self.recorded
        signal = link.description.signal
        if not signal or (link.description.site, link.description.layout) != (site.name, site.places()):
            raise MotewiseError(f"{link.port.name}: this head was not flashed for the site file's road; flash it again")
        self._slice_s = slice_samples(signal) / signal["rate_hz"]
        self._columns = {node.id: column_count(signal, bool(node.pair_m)) for node in site.nodes}
        wanted = [node.id for node in site.nodes if SENSORS[node.sensor].streams_levels]
        joined = self._await_nodes(stream, wanted)
        if not joined:
            raise MotewiseError("no node sends any sound, so nothing was recorded; `motewise check` says why")
        for node_id in sorted(set(wanted) - joined):
            self.say(f"node {node_id} sends no sound, and is recorded as not heard; `motewise check` says why")
        stream.restart()
        self._polled = (self.clock.monotonic(), 0)
        self._end_ms = 60_000 * (self.minutes or DEFAULT_MINUTES)
        self._tail_ms = 1000
        start = datetime.fromtimestamp(round(link.latest_utc_s, 3), ZoneInfo(site.timezone))
        save_site(site, recorded.folder / SITE_FILE, recorded_at=start)
        self._writers = {
            node_id: files.enter_context(
                LevelsWriter(recorded.folder / f"node{node_id}{LEVELS_SUFFIX}", signal, bool(site.node(node_id).pair_m))
            )
            for node_id in wanted
        }
        recorded.start_utc_s, recorded.heard_s = start.timestamp(), dict.fromkeys(wanted, 0.0)
        names = class_keys(site.classes)
        legend = ", ".join(f"{' or '.join(k for k in names if names[k] == name)} = {name}" for name in site.classes)
        self.say(f"Recording. As each vehicle passes the middle of the zone, press {legend}. Backspace undoes; q ends.")

    def _await_nodes(self, stream: Stream, wanted: list[int]) -> set[int]:
        self.say("Waiting for the nodes, which can take four minutes if one is asleep.")
        joined: set[int] = set()
        while stream.now_ms < 1000 * JOIN_S:
            if self.stop.is_set():
                raise MotewiseError("stopped before the nodes had joined, so nothing was recorded")
            for _, item in stream.poll():
                if isinstance(item, Levels):
                    if len(item.levels_q4) < self._columns[item.node]:
                        raise MotewiseError(f"node {item.node} was flashed without its pair_m; flash it again")
                    joined.add(item.node)
            dead = {node.id for node in stream.link.latest.nodes if node.flags & wire.FLAG_DEAD_INPUT}
            if joined | dead >= set(wanted):
                break
        return joined

    def follow(self, stream: Stream) -> None:
        while stream.now_ms < self._end_ms + self._tail_ms:
            for time_ms, item in stream.poll():
                if (
                    isinstance(item, Levels)
                    and item.node in self._writers
                    and 0 < time_ms <= self._end_ms + self._tail_ms
                ):
                    self._writers[item.node].add(time_ms, item.levels_q4[: self._columns[item.node]])
                    self.recorded.heard_s[item.node] += self._slice_s * (time_ms <= self._end_ms)
            self._advance(stream.now_ms)
        if self.recorded.labels:  # so that the head's own count covers all of the hand count
            self.save()
            self.say("Waiting a few seconds for the head to count the last vehicles.")
            while stream.now_ms < self._end_ms + _COUNTED_MS:
                stream.poll()

    def resume(self, port: str | None) -> None:
        """The head's clock may have restarted, so this computer's bridges the gap."""
        deadline_s = self.clock.monotonic() + _RECONNECT_S
        while self._advance(self._bridged_ms()) and self.clock.monotonic() < deadline_s:
            link: Link | None = None
            try:
                with connect(port, self.clock, wait_s=8) as link, streaming(link, self._bridged_ms()) as stream:
                    self.say("the head is back")
                    return self.follow(stream)
            except MotewiseError as error:
                if link and not isinstance(error, LinkLost):
                    raise
                deadline_s = self.clock.monotonic() + _RECONNECT_S if link else deadline_s
                self.clock.sleep(0.5)
        self.say("the head did not come back; the recording ends where its sound does")

    def _bridged_ms(self) -> int:
        return self._polled[1] + round(1000 * (self.clock.monotonic() - self._polled[0]))

    def _advance(self, now_ms: int) -> bool:
        """Put the presses since the last call on the head's clock. False once the recording is over."""
        presses = self.keys()
        (before_s, before_ms), now_s = self._polled, self.clock.monotonic()
        self._polled = (now_s, now_ms)
        names, labels = class_keys(self.site.classes), self.recorded.labels
        for pressed_s, key in presses:
            time_ms = before_ms + (now_ms - before_ms) * max(0, pressed_s - before_s) / max(now_s - before_s, 1e-6)
            if time_ms >= self._end_ms:
                break
            if key.lower() in names and len(labels) < _MAX_LABELS:
                labels.append(Label(round(time_ms / 1000, 3), round(time_ms / 1000, 3), names[key.lower()]))
            elif key in UNDO and labels:
                labels.pop()
            elif key.lower() == QUIT or key == END and self.minutes is None:
                self._finish_at(time_ms)
        if self.stop.is_set():
            self._finish_at(now_ms)
        self.recorded.duration_s = min(now_ms, self._end_ms) / 1000
        if presses:
            self.save()
        self.show(self.recorded)
        return now_ms < self._end_ms

    def _finish_at(self, time_ms: float) -> None:
        self._end_ms = min(self._end_ms, time_ms)
        if self.recorded.labels:
            self._tail_ms = max(self._tail_ms, round(1000 * self.recorded.labels[-1].end_s + _TAIL_MS - self._end_ms))

    def save(self) -> None:
        """An empty label file would say that nothing passed, so with no presses there is none."""
        folder = self.recorded.folder
        if self.recorded.labels:
            write_labels(self.recorded.labels, folder / LABELS_FILE)
            write_hand_count(self.site, self.recorded, folder / HAND_COUNT_FILE)
        else:
            (folder / LABELS_FILE).unlink(missing_ok=True)
            (folder / HAND_COUNT_FILE).unlink(missing_ok=True)


def write_hand_count(site: Site, recorded: Recorded, path: Path) -> None:
    """The tally for each quarter of an hour on the clock; the first and last are cut to the recording."""
    start_s = recorded.start_utc_s
    end_s = start_s + max(recorded.duration_s, recorded.labels[-1].end_s + 0.001)
    counts = Counter(((start_s + label.start_s) // _QUARTER_S, label.name) for label in recorded.labels)
    with whole_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["start", "end", *map(spreadsheet_text, site.classes)])
        for quarter in range(int(start_s // _QUARTER_S), math.ceil(end_s / _QUARTER_S)):
            ends_s = max(math.floor(start_s), quarter * _QUARTER_S), min(math.ceil(end_s), (quarter + 1) * _QUARTER_S)
            times = [datetime.fromtimestamp(time_s, ZoneInfo(site.timezone)).isoformat() for time_s in ends_s]
            writer.writerow([*times, *(counts[quarter, name] for name in site.classes)])
