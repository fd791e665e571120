"""Keeps a head's time by NTP, and its connection to the broker.

The journal goes out as it is, in pieces that name their place, and a collector decodes it as `monitor` does.
"""

import json
import struct

from motewise_core.components import find
from motewise_core.publishing.boards import cluster_state, node_states
from motewise_core.publishing.dated import DatedReader
from motewise_core.publishing.dates import chip_registers, utc_fields
from motewise_core.publishing.lookup import ask_time, resolve
from motewise_core.publishing.mqtt import Client, Refused
from motewise_core.publishing.waiting import pause
from motewise_core.radio import status
from motewise_core.radio.peer import DOWN
from motewise_core.store import journal, telemetry
from motewise_core.store.reading import NTP_WITNESS, RUN_ID_BYTES, read_uptime_ms, whole_blocks
from motewise_core.ticks import ticks_diff
from motewise_core.viper import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Protocol

    from motewise_core.publishing.waiting import Network, Waiting
    from motewise_core.radio.service import Clock
    from motewise_core.store.gateway import Gateway

    class Files(Protocol):
        def announcements(self) -> Iterator[tuple[str, bytes]]:
            """The topics and payloads of the retained messages that never change."""

        def read_progress(self) -> bytes: ...

        def write_progress(self, data: bytes) -> None: ...

        def free_kb(self) -> int: ...


_BROKER_FLAGS = telemetry.FLAG_NO_BROKER | telemetry.FLAG_BROKER_UNTRUSTED | telemetry.FLAG_BROKER_REFUSED
FLAGS = telemetry.FLAG_NO_NETWORK | telemetry.FLAG_NETWORK_CHANNEL | telemetry.FLAG_NO_TIME | _BROKER_FLAGS

# The journal's id; the places up to which it, and its events, have been sent; the segment from which to count today.
_PROGRESS = "<16sQQI"
_PROGRESS_BYTES = const(36)
_SAVE_MS = const(60_000)
_NTP_MS = const(1_800_000)  # a crystal drifts by up to 90 ms in this time
_STALE_TIME_S = const(86_400)
_FIRST_RETRY_MS = const(2000)
_MAX_RETRY_MS = const(60_000)
_REFUSED_RETRY_MS = const(300_000)  # a TLS handshake takes the processor for a second or so
_STATE_MS = const(30_000)
_CHANGED_STATE_MS = const(1000)
_ENTRIES_A_TURN = const(8)
_MAX_EVENT_AGE_MS = const(86_400_000)
_UNSAVED_MS = const(20_000)  # by then, an entry can be read
_SPARE_KB = const(64)  # sent segments go this far ahead of the journal's own limits
_SPARE_SEGMENTS = const(4)


class Publisher:
    """Call `step` on each turn of the head while the network is up, and `disconnect` when it is not.

    Neither raises: `flags` has the telemetry.FLAG_ bits of what is wrong, and `error` the last cause.
    """

    def __init__(
        self,
        gateway: "Gateway",
        settings: "dict[str, Any]",
        tally: str,
        network: "Network",
        files: "Files",
        clock: "Clock",
        random: "Callable[[int], bytes]",
    ) -> None:
        self.flags = telemetry.FLAG_NO_TIME | telemetry.FLAG_NO_BROKER
        self.error: Exception | None = None
        self._gateway = gateway
        self._journal = gateway.journal
        self._settings = settings
        self._network = network
        self._files = files
        self._clock = clock
        self._random = random
        self._saved = files.read_progress()
        progress = struct.unpack(_PROGRESS, self._saved) if len(self._saved) == _PROGRESS_BYTES else None
        if not progress or progress[1] >> telemetry.OFFSET_BITS > self._journal.last:  # of another journal
            progress = random(16), 0, 0, 0
        self._id, self._sent, self._announced, self._first_counted = progress
        self._new_tally = find(tally)
        self._count_afresh()
        self._event: Any = None  # until the broker has it
        self._offset_ms = self._time_set_s = 0  # UTC less uptime, once known
        self._saved_ms = self._state_ms = clock.now_ms()
        self._health = -1
        self._is_changed = False
        self._tasks: tuple[Waiting[None], ...] = ()
        gateway.keeps_journal = True
        gateway.flags |= telemetry.ON_WIFI

    def step(self) -> bool:
        """True if it has more to do at once."""
        self._tasks = self._tasks or (self._keep_time(), self._keep_connected())
        try:
            return any([next(task) for task in self._tasks])  # noqa: C419
        except Exception as error:  # a MemoryError in a task's own recovery
            self.error = error
            self.disconnect()
            return False

    def disconnect(self) -> None:
        for task in self._tasks:
            task.close()
        self._tasks = ()
        self._close()

    def _close(self) -> None:
        self.flags = self.flags & ~_BROKER_FLAGS | telemetry.FLAG_NO_BROKER
        self._network.hang_up()

    def _uptime_ms(self, time_ms: int) -> int:
        return read_uptime_ms(self._journal.moment(time_ms), RUN_ID_BYTES)

    def _utc_ms(self) -> int:
        """0 if not known."""
        return self._offset_ms and self._offset_ms + self._uptime_ms(self._clock.now_ms())

    def _keep_time(self) -> "Waiting[None]":
        retry_ms = _FIRST_RETRY_MS
        while True:
            if self._offset_ms:
                yield from pause(self._clock, _NTP_MS - 1000 * min(self._journal.uptime_s - self._time_set_s, 86_400))
            try:
                address = yield from resolve(self._network, self._clock, self._settings["ntp"], self._random(2))
                self._set_time((yield from ask_time(self._network, self._clock, address, self._random(8))))
                retry_ms = _FIRST_RETRY_MS
            except Exception as error:
                self.error = error
                if self._journal.uptime_s - self._time_set_s > _STALE_TIME_S:
                    self.flags |= telemetry.FLAG_NO_TIME
                yield from pause(self._clock, retry_ms)
                retry_ms = min(2 * retry_ms, _NTP_MS if self._offset_ms else _MAX_RETRY_MS)

    def _set_time(self, answer: "tuple[int, int, int]") -> None:
        at_ms, utc_ms, error_ms = answer
        now_ms = utc_ms + ticks_diff(self._clock.now_ms(), at_ms)
        self._network.set_clock(utc_fields(now_ms))
        anchor = struct.pack(journal.ANCHOR, utc_ms // 1000, utc_ms % 1000, 0) + struct.pack(NTP_WITNESS, 0, error_ms)
        self._gateway.set_time(at_ms, anchor, chip_registers(now_ms + 500))
        self._offset_ms, self._time_set_s = utc_ms - self._uptime_ms(at_ms), self._journal.uptime_s
        self.flags &= ~telemetry.FLAG_NO_TIME

    def _keep_connected(self) -> "Waiting[None]":
        retry_ms = _FIRST_RETRY_MS
        while self._settings["tls"] and not self._offset_ms:  # a certificate's dates cannot be checked yet
            yield False
        while True:
            began_s = self._journal.uptime_s
            try:
                yield from self._serve((yield from self._connect()))
            except Exception as error:
                self.error = error
                self._close()
                if self._journal.uptime_s - began_s > 2 * _MAX_RETRY_MS // 1000:
                    retry_ms = _FIRST_RETRY_MS
                is_refused = isinstance(error, Refused)
                if is_refused or isinstance(error, ValueError) and "cert" in str(error):  # as `tls` rejects one
                    self.flags |= telemetry.FLAG_BROKER_REFUSED if is_refused else telemetry.FLAG_BROKER_UNTRUSTED
                    retry_ms = _REFUSED_RETRY_MS
            yield from pause(self._clock, retry_ms)
            retry_ms = min(2 * retry_ms, _MAX_RETRY_MS)

    def _connect(self) -> "Waiting[Client]":
        settings = self._settings
        self._reader.caught_up = False
        self._save()  # the id must last before anything is sent under it
        address = yield from resolve(self._network, self._clock, settings["host"], self._random(2))
        client = Client(self._network.connect(address, settings["port"]), self._clock)
        will_topic = settings["site_topic"] + "status"
        client_id = "motewiseh" + self._id.hex()[:14]
        yield from client.connect(client_id, will_topic, "offline", settings["username"], settings["password"])
        self.flags &= ~_BROKER_FLAGS
        self._allowed((yield from client.subscribe(self._log_topic("resend"))))
        for topic, payload in self._files.announcements():
            self._allowed((yield from client.publish(topic or self._log_topic("site"), (payload,), True)))
        yield from self._send_state(client)
        self._allowed((yield from client.publish(will_topic, (b"online",), True)))
        return client

    def _allowed(self, is_allowed: bool) -> None:
        """The rest goes on without what the broker refuses."""
        if not is_allowed:
            self.flags |= telemetry.FLAG_BROKER_REFUSED

    def _log_topic(self, leaf: str) -> str:
        return self._settings["logs_topic"] + self._id.hex() + "/" + leaf

    def _serve(self, client: Client) -> "Waiting[None]":
        """Each round does a little of everything, so that no backlog holds up the news of a dead node."""
        self._sent = yield from self._send_piece(client, self._sent, True)  # even if empty: it says how far it got
        asked = -1
        while True:
            yield from client.keep_alive()
            before = self._sent
            if self._has_more(before):
                self._sent = yield from self._send_piece(client, before, True)
            if asked < 0 and client.messages:
                asked = _asked_place(client.messages.pop(0), self._sent)
            if asked >= 0:  # to the end of its segment
                after = yield from self._send_piece(client, asked, False)
                asked = after if asked < after < self._sent and after & telemetry.MAX_OFFSET else -1
            is_counting = self._count()
            if self._event:
                yield from self._send_event(client)
            if self._is_state_due():
                yield from self._send_state(client)
            if ticks_diff(self._clock.now_ms(), self._saved_ms) >= _SAVE_MS:
                self._save()
                self._make_room()
            yield is_counting or asked >= 0 or self._sent != before

    def _has_more(self, place: int) -> bool:
        segment = place >> telemetry.OFFSET_BITS
        return segment < self._journal.last or bool(self._journal.read(segment, place & telemetry.MAX_OFFSET, 1))

    def _send_piece(self, client: Client, after: int, is_new: bool) -> "Waiting[int]":
        """Returns where the next starts. The newest is retained, so that a collector knows what it lacks."""
        source, segment, offset = self._journal, after >> telemetry.OFFSET_BITS, after & telemetry.MAX_OFFSET
        data = whole_blocks(source, segment, offset)
        header = {"after": after, "upto": after + len(data)}
        if not source.read(segment, offset + len(data), 1):
            if segment < source.last:
                header["upto"] = source.after(segment) << telemetry.OFFSET_BITS
            else:
                header["settled_ms"] = self._settled_ms()
        parts = (json.dumps(header).encode() + b"\n" + data,)
        if not (yield from client.publish(self._log_topic("journal"), parts, is_new)):
            raise Refused("the journal")
        return header["upto"]

    def _settled_ms(self) -> int:
        """An uptime. A node that turns out to have died counts as down since its last packet."""
        now_ms, silent_ms = self._clock.now_ms(), 0
        for peer in self._gateway.head.peers:
            if peer.condition != DOWN or peer.overdue_ms and 0 < ticks_diff(now_ms, peer.overdue_ms) < _UNSAVED_MS:
                silent_ms = max(silent_ms, ticks_diff(now_ms, peer.heard_ms))
        return max(0, self._uptime_ms(now_ms) - silent_ms - _UNSAVED_MS)

    def _count_afresh(self) -> None:
        self._tally = self._new_tally(self._settings)
        self._reader = DatedReader(self._journal, self._first_counted, self._settings["site"], self._tally)
        self._events = self._reader.events()

    def _count(self) -> bool:
        """Read on in the journal, up to the next event that is to be published. True if there may be more."""
        now_ms = self._utc_ms()
        if self._event or not now_ms:
            return bool(now_ms)
        try:
            self._tally.advance(now_ms, self._reader.segment)
            self._first_counted = min(period.segment for period in self._tally.periods)
            self._reader.settled_ms = self._settled_ms()
            for _ in range(_ENTRIES_A_TURN):
                event: Any = next(self._events)
                if not event:
                    return False
                self._is_changed = True
                if event is not True and event[0] >= self._announced and now_ms - event[1] < _MAX_EVENT_AGE_MS:
                    self._event = event
                    break
        except Exception:  # a generator cannot go on after an error
            self._count_afresh()
            raise
        return True

    def _send_event(self, client: Client) -> "Waiting[None]":
        place, time_ms, message = self._event
        message["site"], message["time"] = self._settings["site"], self._tally.zone.iso(time_ms)
        topic = self._settings["site_topic"] + self._settings["event_topic"]
        self._allowed((yield from client.publish(topic, (json.dumps(message).encode(),), False)))
        self._announced, self._event = place + 1, None

    def _health_digest(self) -> int:
        digest = self._gateway.all_flags() << 1 | self._reader.caught_up
        for peer in self._gateway.head.peers:
            digest = (digest * 61 + (peer.status[status.FLAGS] << 2) + peer.condition) % 0xFFFFFD
        return digest

    def _is_state_due(self) -> bool:
        age_ms = ticks_diff(self._clock.now_ms(), self._state_ms)
        is_news = self._is_changed and self._reader.caught_up or self._health_digest() != self._health
        return age_ms >= (_CHANGED_STATE_MS if is_news else _STATE_MS)

    def _send_state(self, client: Client) -> "Waiting[None]":
        self._gateway.flags = self._gateway.flags & ~FLAGS | self.flags
        self._count()  # the day may have changed
        self._state_ms, self._health, self._is_changed = self._clock.now_ms(), self._health_digest(), False
        self._allowed((yield from client.publish(self._settings["site_topic"] + "state", self._state(), True)))

    def _state(self) -> "list[bytes]":
        """In parts, since the heap may have no free block for all of it. Counts that are behind are not known."""
        state = (self._tally if self._reader.caught_up else self._new_tally(self._settings)).state(self._utc_ms())
        state.update(cluster_state(self._gateway, self._settings))
        parts = [b'{"site": ' + json.dumps(self._settings["site"]).encode()]
        while state:
            name, value = state.popitem()
            parts.append((', "%s": %s' % (name, json.dumps(value))).encode())
        for index, node in enumerate(node_states(self._gateway, self._settings)):
            parts.append((b", " if index else b', "nodes": [') + json.dumps(node).encode())
        return parts + [b"]}"]

    def _save(self) -> None:
        self._saved_ms = self._clock.now_ms()
        progress = struct.pack(_PROGRESS, self._id, self._sent, self._announced, self._first_counted)
        if progress != self._saved:
            self._files.write_progress(progress)
            self._saved = progress

    def _make_room(self) -> None:
        """What has been sent stays for as long as there is room, since a collector may ask for it again."""
        source = self._journal
        is_long = source.last - source.first >= journal.MAX_SEGMENTS - _SPARE_SEGMENTS
        if is_long or source.overflowed or self._files.free_kb() < journal.RESERVE_KB + _SPARE_KB:
            source.drop(self._sent >> telemetry.OFFSET_BITS)
            source.overflowed = source.overflowed and self._has_more(self._sent)


def _asked_place(request: bytes, sent: int) -> int:
    """-1 for anything but a collector's request for what has been sent."""
    try:
        after = json.loads(request)["after"]
    except (ValueError, KeyError, TypeError):
        return -1
    return after if isinstance(after, int) and 0 <= after < sent else -1
