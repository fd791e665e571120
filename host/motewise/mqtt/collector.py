"""Builds one log from every gateway on a broker, and asks again for whatever went missing."""

import json
import math
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from motewise._common.names import quoted
from motewise.errors import MotewiseError
from motewise.log import Entry, Log, entry_from_json, open_log
from motewise.mqtt import topics
from motewise.mqtt.broker import Broker
from motewise.mqtt.session import STABLE_S, BrokerRefused, BrokerUnavailable, Say, Session, backoff_s

MAX_GATEWAYS = 10_000
_POLL_S = 0.25
_FIRST_RETRY_S, _MAX_RETRY_S = 3.0, 60.0
_QUIET_S = 1.5  # with nothing lacking, `once` ends after this much waiting
_GIVE_UP_S = 10
_MAX_SKIP_NOTES = 5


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
                    session.subscribe(
                        *(topics.log_topic(broker.prefix, "+", leaf) for leaf in (topics.CURSOR, topics.ENTRIES))
                    )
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


class _Collector:
    def __init__(self, broker: Broker, log: Log, say: Say) -> None:
        self._prefix, self._log, self._say = broker.prefix, log, say
        self._topic = re.compile(re.escape(broker.prefix) + r"/logs/([0-9a-f]{32})/(\w+)")
        self._gateways: dict[str, _Gateway] = {}
        self._collected = Collected()
        self._waited_s = 0.0  # since a gateway that was behind last caught up a little
        self._warned = False

    def _behind(self) -> Iterator[tuple[str, _Gateway]]:
        return (pair for pair in self._gateways.items() if pair[1].received < pair[1].published)

    def result(self) -> Collected:
        self._collected.gateways = len(self._gateways)
        self._collected.behind = [gateway.site for _, gateway in self._behind()]
        return self._collected

    def is_quiet(self) -> bool:
        return self._waited_s > (_GIVE_UP_S if any(self._behind()) else _QUIET_S)

    def poll(self, session: Session) -> None:
        began_s = time.monotonic()
        messages = session.receive(_POLL_S)
        if not messages:
            self._waited_s += min(_POLL_S, time.monotonic() - began_s)
        else:
            with self._log.transaction("IMMEDIATE"):
                for message in messages:
                    self._take(message.topic, bytes(message.payload))
            session.acknowledge(messages)
        now_s = time.monotonic()
        for log_id, gateway in self._behind():
            if now_s >= gateway.request_s:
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
            return
        head, _, body = payload.partition(b"\n")
        is_batch = match is not None and match[2] == topics.ENTRIES
        part = topics.cursors(head, "after", "part") if is_batch else None
        cursors = topics.cursors(head, *(("after", "upto") if is_batch else ("cursor",)))
        if not match or not (cursors or part) or len(payload) > topics.MAX_BATCH_BYTES:
            return self._skip(f"a message on {topic[:100]!r} is not from Motewise")
        log_id, setting = match[1], f"collected {match[1]}"
        if log_id not in self._gateways:
            if len(self._gateways) >= MAX_GATEWAYS:
                return self._skip(f"there are more than {MAX_GATEWAYS} gateways; give some another topic prefix")
            self._gateways[log_id] = _Gateway(self._log.setting(setting, 0), f"log {log_id}")
        gateway = self._gateways[log_id]
        if part and not gateway.add_part(*part, body) or not cursors:
            return None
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
        return None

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
        db = self._log.db
        db.execute("SAVEPOINT batch")
        try:
            self._collected.records += self._log.take(entries)
        except (MotewiseError, sqlite3.IntegrityError, OverflowError, UnicodeEncodeError) as error:
            db.execute("ROLLBACK TO batch")
            db.execute("RELEASE batch")
            return f"a record was refused: {str(error)[:200]}"
        db.execute("RELEASE batch")
        return ""

    def _skip(self, problem: str) -> None:
        self._collected.skipped += 1
        if self._collected.skipped <= _MAX_SKIP_NOTES:
            self._say(f"skipped: {problem}")
