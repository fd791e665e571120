"""Builds one log from every gateway on a broker, and asks again for whatever went missing."""

import json
import math
import re
import sqlite3
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.log import Entry, Log, SiteInfo, entry_from_json, open_log
from motewise.mqtt import topics
from motewise.mqtt.broker import Broker
from motewise.mqtt.journals import JournalCopy
from motewise.mqtt.session import STABLE_S, BrokerRefused, BrokerUnavailable, Say, Session, backoff_s
from motewise_core.store.telemetry import OFFSET_BITS

MAX_GATEWAYS = 10_000
_POLL_S = 0.25
_FIRST_RETRY_S, _MAX_RETRY_S = 3.0, 60.0
_QUIET_S = 1.5  # with nothing lacking, `once` ends after this much waiting
_GIVE_UP_S = 10
_MAX_SKIP_NOTES = 5
_BAD_RECORD = (MotewiseError, sqlite3.IntegrityError, OverflowError, UnicodeEncodeError)
_BAD_JOURNAL = (*_BAD_RECORD, ValueError, LookupError, TypeError, AttributeError, struct.error)


@dataclass
class Collected:
    records: int = 0  # that were new
    skipped: int = 0  # messages and records that could not be read
    gateways: int = 0
    behind: list[str] = field(default_factory=list)  # the sites whose gateways have published more than has arrived


@dataclass
class _Gateway:
    received: int  # all of its log up to here
    site: str
    published: int = 0
    request_s: float = 0
    retry_s: float = _FIRST_RETRY_S
    parts: list[bytes] = field(default_factory=list)  # of a long record
    parts_after: int = 0
    journal: JournalCopy | None = None  # of a head on Wi-Fi, whose cursors are places in it
    has_more: bool = False  # than it has published
    is_unreadable: bool = False

    @property
    def is_incomplete(self) -> bool:
        return self.received < self.published or self.has_more

    def add_part(self, after: int, number: int, body: bytes) -> bool:
        """False if one before it is missing. The record is then a hole, and is asked for again."""
        if not number:
            self.parts, self.parts_after = [], after
        fits = (after, number) == (self.parts_after, len(self.parts))
        fits = fits and sum(map(len, self.parts)) < topics.MAX_BATCH_BYTES
        self.parts = [*self.parts, body] if fits else []
        return fits


def collect(
    broker: Broker,
    log_path: str | Path,
    *,
    once: bool = False,
    seconds: float = math.inf,
    stop: threading.Event | None = None,
    say: Say = lambda text: None,
) -> Collected:
    """Collect for `seconds`, until `stop` is set, or with `once` until nothing more is to be had.

    A broker that refuses at first is an error, and so is one that is away for a run with an end. Otherwise it is
    waited for.
    """
    stop = stop or threading.Event()
    deadline_s = time.monotonic() + seconds
    with open_log(log_path, write=True) as log:
        collector = _Collector(broker, log, say)
        backoff, reached, last_note = backoff_s(), False, ""
        while True:
            began_s = time.monotonic()
            try:
                with Session(broker, f"motewisec{log.id[:14]}", persistent=True) as session:
                    _subscribe(session, say)
                    reached = True
                    say(last_note := f"collecting from {broker} under {broker.prefix}/")
                    while not (stop.is_set() or time.monotonic() >= deadline_s or once and collector.is_quiet()):
                        collector.poll(session)
                    session.disconnect()
                    break
            except BrokerUnavailable as error:
                if once or not reached and (isinstance(error, BrokerRefused) or seconds < math.inf):
                    raise
                if last_note != (last_note := f"{error}; waiting for it"):
                    say(last_note)
            backoff = backoff_s() if time.monotonic() - began_s > STABLE_S else backoff
            if stop.wait(max(0, min(next(backoff), deadline_s - time.monotonic()))) or time.monotonic() >= deadline_s:
                break
        return collector.result()


def _subscribe(session: Session, say: Say) -> None:
    """A user who may read only gateways' topics still gets those."""
    prefix = session.broker.prefix
    session.subscribe(*(topics.log_topic(prefix, "+", leaf) for leaf in (topics.CURSOR, topics.ENTRIES)))
    try:
        session.subscribe(*(topics.log_topic(prefix, "+", leaf) for leaf in (topics.SITE, topics.JOURNAL)))
    except BrokerRefused as error:
        say(f"{error}, to collect from heads on Wi-Fi")


class _Collector:
    def __init__(self, broker: Broker, log: Log, say: Say) -> None:
        self._prefix, self._log, self._say = broker.prefix, log, say
        self._topic = re.compile(re.escape(broker.prefix) + r"/logs/([0-9a-f]{32})/(\w+)")
        self._gateways: dict[str, _Gateway] = {}
        self._unread: set[str] = set()  # the heads that have sent more
        self._collected = Collected()
        self._waited_s = 0.0  # since a gateway that was behind last caught up a little
        self._warned = False

    def _behind(self) -> Iterator[tuple[str, _Gateway]]:
        return (pair for pair in self._gateways.items() if pair[1].received < pair[1].published)

    def result(self) -> Collected:
        self._collected.gateways = len(self._gateways)
        self._collected.behind = [
            gateway.site
            for gateway in self._gateways.values()
            if gateway.is_incomplete or gateway.journal and gateway.journal.awaits_time
        ]
        return self._collected

    def is_quiet(self) -> bool:
        lacks_some = any(gateway.is_incomplete for gateway in self._gateways.values())
        return self._waited_s > (_GIVE_UP_S if lacks_some else _QUIET_S)

    def poll(self, session: Session) -> None:
        began_s = time.monotonic()
        messages = session.receive(_POLL_S)
        if not messages:
            self._waited_s += min(_POLL_S, time.monotonic() - began_s)
        else:
            with self._log.transaction("IMMEDIATE"):
                for message in messages:
                    self._take(message.topic, bytes(message.payload))
                while self._unread:
                    self._read_journal(self._unread.pop())
            session.acknowledge(messages)
        now_s = time.monotonic()
        for log_id, gateway in self._behind():
            if now_s >= gateway.request_s and not gateway.is_unreadable:
                session.publish(
                    topics.log_topic(self._prefix, log_id, topics.RESEND), f'{{"after": {gateway.received}}}'
                )
                gateway.request_s, gateway.retry_s = (
                    now_s + gateway.retry_s,
                    min(2 * gateway.retry_s, _MAX_RETRY_S),
                )
        if (refused := session.flush()) and not self._warned:
            self._warned = True
            self._say(
                f"the broker does not allow writing {refused[0]}, so holes cannot be filled; grant this user that"
            )

    def _take(self, topic: str, payload: bytes) -> None:
        match = self._topic.fullmatch(topic)
        if not payload:  # someone has cleared a retained message
            return None
        if match and match[1] not in self._gateways and len(self._gateways) >= MAX_GATEWAYS:
            return self._skip(f"there are more than {MAX_GATEWAYS} gateways; give some another topic prefix")
        if match and len(payload) <= topics.MAX_BATCH_BYTES:
            head, _, body = payload.partition(b"\n")
            if match[2] == topics.SITE and self._take_site(match[1], payload):
                return None
            if match[2] == topics.JOURNAL and self._take_piece(match[1], head, body):
                return None
            if match[2] in (topics.CURSOR, topics.ENTRIES) and self._take_batch(match[1], match[2], head, body):
                return None
        return self._skip(f"a message on {topic[:100]!r} is not from Motewise")

    def _gateway(self, log_id: str) -> _Gateway:
        if log_id not in self._gateways:
            self._gateways[log_id] = _Gateway(self._log.setting(f"collected {log_id}", 0), f"log {log_id}")
        return self._gateways[log_id]

    def _take_site(self, head_id: str, payload: bytes) -> bool:
        try:
            site = entry_from_json(payload).record
            if not isinstance(site, SiteInfo):
                return False
            with self._savepoint():
                self._log.describe(site)
        except _BAD_RECORD:
            return False
        self._gateway(head_id).site = quoted(site.name)
        return True

    def _take_piece(self, head_id: str, head: bytes, body: bytes) -> bool:
        if not (places := topics.cursors(head, "after", "upto")):
            return False
        gateway, settled = self._gateway(head_id), topics.cursors(head, "settled_ms")
        gateway.journal = gateway.journal or JournalCopy(self._log, head_id)
        gateway.journal.add(places[0], places[1], settled[0] if settled else 0, body)
        if places[1] >= gateway.published:
            gateway.published, gateway.has_more = places[1], settled is None
        self._unread.add(head_id)
        return True

    def _read_journal(self, head_id: str) -> None:
        """A head answers a request with the rest of that segment."""
        gateway = self._gateways[head_id]
        journal, before = gateway.journal, gateway.received
        if journal is None or gateway.is_unreadable:
            return
        awaited_time = journal.awaits_time
        try:
            with self._savepoint():
                self._collected.records += journal.read()
        except _BAD_JOURNAL as error:
            gateway.journal, gateway.is_unreadable = JournalCopy(self._log, head_id), True
            self._skip(f"the journal of {gateway.site} cannot be read ({str(error)[:200]}); upgrade Motewise")
            return
        if journal.awaits_time and not awaited_time:
            journal.notes.append("its head has no time from NTP yet, and its records wait for that")
        while journal.notes:
            self._say(f"{gateway.site}: {journal.notes.pop(0)}")
        gateway.received = journal.received
        if gateway.received != before:
            is_new_segment = gateway.received >> OFFSET_BITS != before >> OFFSET_BITS
            is_answer = gateway.retry_s > _FIRST_RETRY_S and gateway.received < gateway.published
            gateway.request_s = time.monotonic() + _FIRST_RETRY_S if is_answer and not is_new_segment else 0
            gateway.retry_s = 2 * _FIRST_RETRY_S if gateway.request_s else _FIRST_RETRY_S
            self._waited_s = 0 if gateway.is_incomplete else self._waited_s

    def _take_batch(self, log_id: str, leaf: str, head: bytes, body: bytes) -> bool:
        is_batch = leaf == topics.ENTRIES
        part = topics.cursors(head, "after", "part") if is_batch else None
        cursors = topics.cursors(head, *(("after", "upto") if is_batch else ("cursor",)))
        if not (cursors or part):
            return False
        gateway, setting = self._gateway(log_id), f"collected {log_id}"
        if part and not gateway.add_part(part[0], part[1], body) or not cursors:
            return True
        if part:
            body, gateway.parts = b"".join(gateway.parts), []
        before, was_behind = gateway.received, gateway.received < gateway.published
        if is_batch:
            after, upto = cursors
            self._store(body.splitlines())
            gateway.published = max(gateway.published, upto)
            gateway.received = max(before, upto) if after <= before else before
        else:  # lower than before if its log was put back from a backup
            gateway.published, gateway.received = cursors[0], min(before, cursors[0])
            gateway.site = quoted(str(json.loads(head[: topics.MAX_HEADER_BYTES]).get("site", log_id)))
        if gateway.received != before:
            self._log.remember(setting, gateway.received)
            self._waited_s = 0 if was_behind else self._waited_s
        if gateway.received != before or (not is_batch and gateway.retry_s > 2 * _FIRST_RETRY_S):
            gateway.request_s, gateway.retry_s = 0, _FIRST_RETRY_S
        return True

    def _store(self, lines: list[bytes]) -> None:
        entries = []
        for line in lines:
            try:
                entries.append(entry_from_json(line))
            except MotewiseError as error:
                self._skip(str(error))
        if self._add(entries):  # one bad record must not hold up the others
            for entry in entries:
                if problem := self._add([entry]):
                    self._skip(problem)

    def _add(self, entries: list[Entry]) -> str:
        """All of them, or none and the reason. A fault of the disk is raised."""
        try:
            with self._savepoint():
                self._collected.records += self._log.take(entries)
        except _BAD_RECORD as error:
            return f"a record was refused: {str(error)[:200]}"
        return ""

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        db = self._log.db
        db.execute("SAVEPOINT batch")
        try:
            yield
        except _BAD_JOURNAL:
            db.execute("ROLLBACK TO batch")
            db.execute("RELEASE batch")
            raise
        db.execute("RELEASE batch")

    def _skip(self, problem: str) -> None:
        self._collected.skipped += 1
        if self._collected.skipped <= _MAX_SKIP_NOTES:
            self._say(f"skipped: {problem}")
