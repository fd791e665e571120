"""Opening a log and adding to it. Each call is one transaction, on disk when it returns."""

import functools
import itertools
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from motewise.errors import MotewiseError
from motewise.log.reader import Reader
from motewise.log.records import Coverage, Entry, Layout, SiteInfo, Source, tables
from motewise.log.schema import APPLICATION_ID, FORMAT_1, MAX_CLASSES, VERSION, add_missing, column_list, column_types
from motewise.sensors import Record
from motewise.sensors.microphone import Pass

_BATCH = 20_000
_LOCK_WAIT_S = 60
_SAME_MS = 200  # two readings of a stretch may differ this much in length, by their dating
# Coverage that comes again may have been marked unreliable, or cut short where that began. It then arrives anew,
# so that other logs follow. Neither is ever undone, so the order does not matter.
_IS_SHORTER = f"excluded.end_ms - excluded.start_ms < end_ms - start_ms - {_SAME_MS}"
_AMEND_COVERAGE = f"""(source, serial) DO UPDATE SET seq = excluded.seq,
    cause = CASE WHEN unreliable THEN cause ELSE excluded.cause END, unreliable = unreliable OR excluded.unreliable,
    end_ms = CASE WHEN {_IS_SHORTER} THEN start_ms + excluded.end_ms - excluded.start_ms ELSE end_ms END
    WHERE excluded.unreliable AND NOT unreliable OR {_IS_SHORTER}"""


class Log(Reader):
    """An open log, for one thread. Other threads and processes open their own."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def describe(self, site: SiteInfo) -> None:
        """Store a site's description, in place of an earlier one. Passes with no layout keep the earlier one's."""
        with self.transaction("IMMEDIATE"):
            earlier = next((info for info in self.sites() if info.name == site.name), None)
            if site == earlier:
                return
            if earlier and earlier.nodes and Layout.of(earlier) != Layout.of(site):
                for name in self.sources(site.name, Pass):
                    self.add(self.source(name, site.name), [Layout.of(earlier)])
            self.replace(f"site:{site.name}", site.name, [site])

    def add(self, source: Source, records: Iterable[Record | SiteInfo]) -> int:
        """Add the records that are not there yet, and say how many those were."""
        added = 0
        with self.transaction("IMMEDIATE"):
            keys = self._admit(source)
            stream = iter(records)
            while keys and (batch := list(itertools.islice(stream, _BATCH))):
                added += self._insert(*keys, batch)
        return added

    def replace(self, name: str, site: str, records: Iterable[Record | SiteInfo]) -> int:
        """Make these the only records of the source `name`, here and in every log that later takes them in."""
        with self.transaction("IMMEDIATE"):
            row = self.db.execute("SELECT revision FROM sources WHERE name = ?", (name,)).fetchone()
            return self.add(Source(name, site, max(time.time_ns() // 10**6, row[0] + 1 if row else 0)), records)

    def take(self, entries: Iterable[Entry]) -> int:
        """Add entries from another log or a broker, in any order and however often."""
        with self.transaction("IMMEDIATE"):
            runs = itertools.groupby(entries, lambda entry: entry.source)
            return sum(self.add(source, (entry.record for entry in run)) for source, run in runs)

    def merge(self, other: Reader) -> int:
        """Take in all of another log."""
        added = cursor = 0
        with self.transaction("IMMEDIATE"):
            while batch := other.since(cursor, _BATCH):
                added += self.take(entry for _, entry in batch)
                cursor = batch[-1][0]
        return added

    def mark_unreliable(self, source: str, since_ms: int, until_ms: int, cause: str) -> None:
        """Amend a head's coverage between those uptimes, which are also its serials, as if known in time."""
        with self.transaction("IMMEDIATE"):
            rows = self.db.execute(
                """SELECT n.name, serial, start_ms, end_ms, nodes_up, clock_error_ms
                FROM coverage c JOIN sources s ON s.id = c.source JOIN site_names n ON n.id = s.site
                WHERE s.name = ? AND serial + end_ms - start_ms > ? AND serial < ? AND NOT unreliable""",
                (source, since_ms + _SAME_MS, until_ms),
            ).fetchall()
            for site, serial, start_ms, end_ms, nodes_up, error_ms in rows:
                sound_ms = max(0, since_ms - serial)
                sound = Coverage(serial, start_ms, start_ms + sound_ms, tuple(json.loads(nodes_up)), False, error_ms)
                marked = Coverage.of(serial + sound_ms, (sound.end_ms, end_ms, sound.nodes_up, cause), error_ms)
                self.add(self.source(source, site), [sound, marked] if sound_ms else [marked])

    def remember(self, name: str, value: int | str) -> None:
        """Keep a value for `setting`, such as how far a publisher has got."""
        with self.transaction("IMMEDIATE"):
            self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def _admit(self, source: Source) -> tuple[int, int] | None:
        """The row ids of the source and its site, or None if a later revision is here."""
        row = self.db.execute("SELECT id, site, revision FROM sources WHERE name = ?", (source.name,)).fetchone()
        if row and row[2] >= source.revision:
            return (row[0], row[1]) if row[2] == source.revision else None
        if row:
            for table in tables().values():
                self.db.execute(f"DELETE FROM {table} WHERE source = ?", row[:1])
            self.db.execute("DELETE FROM sources WHERE id = ?", row[:1])
            self.db.execute(
                """DELETE FROM class_names WHERE site = ?1
                AND NOT EXISTS (SELECT 1 FROM passes WHERE site = ?1 AND class_name = class_names.name)""",
                row[1:2],
            )
        self.db.execute("INSERT OR IGNORE INTO site_names (name) VALUES (?)", (source.site,))
        self.db.execute("INSERT INTO sources SELECT NULL, ?1, id, ?3 FROM site_names WHERE name = ?2", source)
        return self._admit(source)

    def _insert(self, source_id: int, site_id: int, records: list[Any]) -> int:
        seq = self.cursor
        by_kind: dict[Any, list[list[Any]]] = defaultdict(list)
        for number, record in enumerate(records, seq + 1):
            by_kind[type(record)].append([number, source_id, site_id, *record])
        added = 0
        for kind, rows in by_kind.items():
            for at, plain in enumerate(column_types(kind).values(), 3):
                for row in () if plain else rows:
                    if row[at] is not None:
                        row[at] = json.dumps(row[at], separators=(",", ":"))
            added += self.db.executemany(_insertion(kind), rows).rowcount
        if added:
            self.remember("seq", seq + len(records))
            self._name_classes(site_id, {record.class_name for record in records if type(record) is Pass})
        return added

    def _name_classes(self, site_id: int, names: set[str | None]) -> None:
        """Keeps up the index that `passes` reads."""
        self.db.executemany("INSERT OR IGNORE INTO class_names VALUES (?, ?)", [(site_id, name) for name in names])
        if self.db.execute("SELECT count(*) FROM class_names WHERE site = ?", (site_id,)).fetchone()[0] > MAX_CLASSES:
            raise MotewiseError(f"{self.path}: a site may have {MAX_CLASSES} class names in one log; start another")


@functools.cache
def _insertion(kind: Any) -> str:
    slots = ", ".join("?" * (3 + len(kind._fields)))
    repeated = _AMEND_COVERAGE if kind is Coverage else "DO NOTHING"
    columns = f"seq, source, site, {column_list(kind)}"
    return f"INSERT INTO {tables()[kind]} ({columns}) VALUES ({slots}) ON CONFLICT {repeated}"


def open_log(path: str | Path, write: bool = False) -> Log:
    """Open a log. With `write`, a missing one is made; a file that is not a log is never changed."""
    path = Path(path)
    if path.is_dir() or not (write or path.exists()):
        raise MotewiseError(f"{path}: no such log file; `motewise monitor` and `motewise replay --log` write one")
    if write:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Not WAL, so that a log is one file to copy. A reader opens "rw" to roll back after a writer was killed.
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if write else 'rw'}"
        db = sqlite3.connect(uri, _LOCK_WAIT_S, isolation_level=None, uri=True)
    except sqlite3.Error as error:
        raise MotewiseError(f"{path}: {error}; check the folder's permissions") from error
    log = Log(db, path)
    try:
        _prepare(log, write)
    except BaseException:
        log.close()
        raise
    return log


def _prepare(log: Log, write: bool) -> None:
    db = log.db
    with log.transaction("IMMEDIATE" if write else "DEFERRED"):
        version, owner = db.execute("SELECT * FROM pragma_user_version, pragma_application_id").fetchone()
        blank = not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        if owner != APPLICATION_ID and not (write and blank):
            raise MotewiseError(f"{log.path} is not a Motewise log; name another file")
        if write and version > VERSION:
            raise MotewiseError(f"{log.path} has log format {version}; upgrade Motewise to add to it")
        if blank:
            for statement in FORMAT_1.split(";"):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {VERSION}")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        add_missing(db, write)
    db.execute(f"PRAGMA query_only = {not write}")
