"""A gateway's side: sends the log from where the broker last confirmed it, on a thread of its own."""

import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from motewise.errors import MotewiseError
from motewise.link import HeadStatus
from motewise.log import Entry, Log, SiteInfo, open_log
from motewise.mqtt import topics
from motewise.mqtt.broker import Broker
from motewise.mqtt.discovery import discovery_messages
from motewise.mqtt.messages import board_state, count_state, record_message
from motewise.mqtt.session import STABLE_S, BrokerRefused, BrokerUnavailable, Say, Session, backoff_s

if TYPE_CHECKING:
    from motewise.monitor import Update

_BATCH = 250  # about 80 kB, under the packet limits of hosted brokers
_POLL_S = 0.25
_COUNTS_S = 1
_IDLE_COUNTS_S = 30
_LINGER_S = 1  # for a collector to ask for what it lacks
_MAX_RESENDS = 8  # in one poll


class Publisher:
    """Publishes for as long as the `with` block lasts, and then what is left. Give it to `monitor` as an observer.

    Wrong credentials or certificates raise on entry. A broker that is away is waited for, and never holds up the
    count. Afterwards `caught_up` says whether the broker has all of the log.
    """

    def __init__(
        self,
        log_path: str | Path,
        site: SiteInfo,
        broker: Broker,
        say: Say = lambda text: None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.caught_up = False
        self._log_path, self._site, self._broker, self._say, self._now = log_path, site, broker, say, now
        self._status: HeadStatus | None = None
        self._closing = threading.Event()
        self._status_topic = topics.site_topic(broker.prefix, site.name, "status")
        self._last_note = ""

    def __call__(self, update: "Update") -> None:
        self._status = update.status

    def __enter__(self) -> Self:
        with open_log(self._log_path, write=True) as log:
            self._log_id = log.id
        session = None
        try:
            session = self._connect()
        except BrokerRefused:
            raise
        except BrokerUnavailable as error:
            self._note(f"{error}; the log keeps everything until it is back")
        self._thread = threading.Thread(target=self._run, args=(session,), name="mqtt", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        if not self.caught_up:
            self._say(f"not everything has reached {self._broker}; the rest goes the next time it is used")

    def _note(self, text: str) -> None:
        if text != self._last_note:
            self._say(text)
        self._last_note = text

    def _connect(self) -> Session:
        return Session(self._broker, f"motewiseg{self._log_id[:14]}", (self._status_topic, "offline"))

    def _run(self, session: Session | None) -> None:
        backoff = backoff_s()
        while True:
            last_try, began_s = self._closing.is_set(), time.monotonic()
            try:
                with session or self._connect() as session, open_log(self._log_path, write=True) as log:
                    self._serve(_Sender(session, log, self._site, self._say))
                    return
            except MotewiseError as error:
                self._note(f"{error}; the log keeps everything until it is back")
            if last_try:
                return
            session, backoff = None, backoff_s() if time.monotonic() - began_s > STABLE_S else backoff
            self._closing.wait(next(backoff))

    def _serve(self, sender: "_Sender") -> None:
        sender.start()
        sender.state(self._status, self._now())
        sender.session.publish(self._status_topic, "online", retain=True)
        sender.flush()
        self._note(f"publishing to {self._broker} under {self._status_topic.removesuffix('status')}")
        busy_s = time.monotonic()
        while True:
            closing = self._closing.is_set()
            sent = sender.push()
            sender.state(self._status, self._now())
            if sender.resend(0 if sent else _POLL_S) or sent:
                busy_s = time.monotonic()
            elif closing and time.monotonic() - busy_s > _LINGER_S:
                break
        sender.session.publish(self._status_topic, "offline", retain=True)
        sender.flush()
        sender.session.disconnect()
        self.caught_up = True


class _Sender:
    """What one connection has sent."""

    def __init__(self, session: Session, log: Log, site: SiteInfo, say: Say) -> None:
        self.session = session
        self._log, self._site, self._say = log, site, say
        self._broker = broker = session.broker
        self._topic = {
            leaf: topics.log_topic(broker.prefix, log.id, leaf)
            for leaf in (topics.ENTRIES, topics.CURSOR, topics.RESEND)
        }
        self._setting = f"published {broker}/{broker.prefix}"
        self._cursor: int = log.setting(self._setting, 0)
        self._counts: dict[str, object] = {}
        self._counted = (-1, -float("inf"))  # the log's cursor, and when
        self._state = ""
        self._warned = self._warned_of_size = False

    def flush(self) -> None:
        refused = self.session.flush()
        if needed := {self._topic[topics.ENTRIES], self._topic[topics.CURSOR]} & set(refused):
            raise BrokerRefused(f"the broker {self._broker} does not allow writing {min(needed)}; grant this user that")
        if refused and not self._warned:
            self._warned = True
            self._say(f"the broker {self._broker} does not allow writing {refused[0]}; grant this user that")

    def start(self) -> None:
        self.session.subscribe(self._topic[topics.RESEND])
        self._site = self._with_logged_classes()
        self._discover()

    def _with_logged_classes(self) -> SiteInfo:
        """The log has the classes of the head's model, which may not be the site file's."""
        logged = next((site.classes for site in self._log.sites() if site.name == self._site.name), ())
        return self._site._replace(classes=logged or self._site.classes)

    def _discover(self) -> None:
        """Also removes the entities of nodes and classes that the site no longer has."""
        messages = discovery_messages(self._broker, self._site)
        setting = f"discovery {self._broker}/{self._broker.prefix}/{self._site.name}"
        for topic in set(json.loads(self._log.setting(setting, "[]"))) - set(messages):
            self.session.publish(topic, "", retain=True)
        for topic, message in messages.items():
            self._show(topic, json.dumps(message), retain=True)
        self._announce()
        self._log.remember(setting, json.dumps(list(messages)))

    def _announce(self) -> None:
        message = json.dumps({"cursor": self._cursor, "site": self._site.name})
        self.session.publish(self._topic[topics.CURSOR], message, retain=True)
        self.flush()

    def _send(self, after: int, max_cursor: int) -> tuple[int, list[Entry]]:
        """Publish one batch, and return where it ends and what is in it."""
        rows = self._log.since(after, _BATCH)
        upto = min(max_cursor, rows[-1][0]) if len(rows) == _BATCH else max_cursor
        rows, topic = [row for row in rows if row[0] <= upto], self._topic[topics.ENTRIES]
        upto, messages = topics.batch(after, upto, rows, self.session.max_payload_bytes(topic))
        for message in messages:
            self.session.publish(topic, message)
        return upto, [entry for cursor, entry in rows if cursor <= upto]

    def _show(self, topic: str, message: str, retain: bool = False) -> None:
        """For dashboards, which cannot take a message in parts."""
        if len(message) <= self.session.max_payload_bytes(topic):
            self.session.publish(topic, message, retain)
        elif not self._warned_of_size:
            self._warned_of_size = True
            self._say(
                f"{topic} is left out, since the broker {self._broker} takes only {self.session.max_packet_bytes}"
                " bytes in a packet; raise its limit to 8192"
            )

    def push(self) -> bool:
        """Send the next of what is new, if anything is."""
        end = self._log.cursor
        if end <= self._cursor:
            return False
        upto, entries = self._send(self._cursor, end)
        sites = {site.name: site for site in (self._site, *self._log.sites())}
        for entry in entries:
            if message := record_message(entry, sites.get(entry.source.site, self._site)):
                topic = topics.site_topic(self._broker.prefix, entry.source.site, message[0])
                self._show(topic, json.dumps(message[1]))
        self.flush()
        self._cursor = upto
        self._announce()
        self._log.remember(self._setting, upto)
        return True

    def resend(self, wait_s: float) -> bool:
        """Answer collectors, with one batch for each request."""
        messages = self.session.receive(wait_s)
        self.session.acknowledge(messages)
        asked = {found[0] for message in messages if (found := topics.cursors(message.payload, "after"))}
        holes = sorted(after for after in asked if after < self._cursor)[:_MAX_RESENDS]
        for after in holes:
            self._send(after, self._cursor)
        self.flush()
        return bool(holes)

    def state(self, status: HeadStatus | None, now_s: float) -> None:
        """Publish the counts and the boards' health if they have changed."""
        cursor, age_s = self._log.cursor, time.monotonic() - self._counted[1]
        if age_s >= (_IDLE_COUNTS_S if cursor == self._counted[0] else _COUNTS_S):
            if (site := self._with_logged_classes()) != self._site:
                self._site = site
                self._discover()
            self._counts = count_state(self._log, self._site, round(1000 * now_s))
            self._counted = cursor, time.monotonic()
        state = json.dumps({"site": self._site.name, **self._counts, **board_state(self._site, status)})
        if state != self._state:
            self._show(topics.site_topic(self._broker.prefix, self._site.name, "state"), state, retain=True)
            self._state = state
