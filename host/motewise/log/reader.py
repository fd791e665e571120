"""Queries over a log."""

import functools
import heapq
import itertools
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from motewise.errors import MotewiseError
from motewise.log.records import Coverage, Entry, Layout, NodeInfo, SiteInfo, Source, tables
from motewise.log.schema import column_list, column_types
from motewise.sensors import Record

if TYPE_CHECKING:
    import numpy as np

R = TypeVar("R", bound=Record)
END_OF_TIME_MS = 1 << 43
_MAX_JOINED_GAP_MS = 2000  # setting the head's clock leaves small gaps between records, and no reboot is this short
_SCAN_MS = 30 * 86_400_000
_SITE = "(SELECT id FROM site_names WHERE name = ?)"


class PassColumns(NamedTuple):
    """A site's dated passes in order of time."""

    classes: tuple[str, ...]
    time_ms: "np.ndarray"  # int64
    class_index: "np.ndarray"  # int8, into `classes`; -1 unknown
    direction: "np.ndarray"  # int8; 0 unknown
    speed_kmh: "np.ndarray"  # float64, to 0.1; NaN unknown


class Measured(NamedTuple):
    """A source's passes, and the layout that measured them."""

    source: str
    layout: Layout
    passes: int
    first_ms: int | None  # None if they are undated
    last_ms: int | None


class Reader:
    """The reading half of `Log`. `db` is the open connection, for queries of your own."""

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self.db = db
        self.path = path

    @contextmanager
    def transaction(self, mode: str = "DEFERRED") -> Iterator[None]:
        """All or nothing, and one consistent view. It may be nested."""
        if self.db.in_transaction:
            yield
            return
        try:
            self.db.execute(f"BEGIN {mode}")
            with self.db:
                yield
        except (sqlite3.IntegrityError, OverflowError, UnicodeEncodeError) as error:
            raise MotewiseError(f"{self.path}: a record was refused, and nothing was added: {error}") from error
        except sqlite3.Error as error:
            raise MotewiseError(f"{self.path}: {error}; check the disk, or use another log") from error

    @property
    def id(self) -> str:
        """Random, and fixed for this file's life. A cursor means something only to the log that gave it."""
        return self.setting("id")

    @property
    def cursor(self) -> int:
        """Where `since` would find nothing yet."""
        return self.setting("seq")

    def setting(self, name: str, default: Any = None) -> Any:
        with self.transaction():
            row = self.db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return row[0] if row else default

    def sites(self) -> list[SiteInfo]:
        """Every site, by name. One whose description has not arrived has the defaults."""
        with self.transaction():
            rows = self.db.execute(f"SELECT {column_list(SiteInfo)} FROM sites ORDER BY seq")
            described = {row[0]: _from_row(SiteInfo, row) for row in rows}
            names = self.db.execute("SELECT name FROM site_names WHERE id IN (SELECT site FROM sources) ORDER BY name")
            return [described.get(name) or SiteInfo(name) for (name,) in names]

    def passes(self, site: str, start_ms: int = 0, end_ms: int = END_OF_TIME_MS) -> PassColumns:
        """The site's classes come first, in its own order, then any others that its passes have had."""
        import numpy as np

        with self.transaction():
            own = next((info.classes for info in self.sites() if info.name == site), ())
            used = [name for (name,) in self.db.execute(f"SELECT name FROM class_names WHERE site = {_SITE}", (site,))]
            cases = "".join(f" WHEN ? THEN {number}" for number in range(1, len(used) + 1))
            # One integer a row, from the index alone and as one text a month: fetching rows is most of the cost.
            # From the top: the time, 6 bits of class, 2 of direction and 12 of speed.
            period = f"FROM passes WHERE site = {_SITE} AND time_ms >= ? AND time_ms < ?"
            query = f"""SELECT group_concat((time_ms << 20)
                + ({f"CASE class_name {cases} ELSE 0 END" if used else 0} << 14) + ((ifnull(direction, 0) + 1) << 12)
                + ifnull(CAST(speed_kmh * 10 + 0.5 AS INTEGER), 0)) {period}"""
            parts = [np.empty(0, np.int64)]
            while first := self.db.execute(
                f"SELECT time_ms {period} ORDER BY time_ms LIMIT 1", (site, start_ms, end_ms)
            ).fetchone():
                start_ms = min(first[0] + _SCAN_MS, end_ms)
                (text,) = self.db.execute(query, (*used, site, first[0], start_ms)).fetchone()
                parts.append(np.sort(np.fromstring(text, np.int64, sep=","), kind="stable"))
        packed = np.concatenate(parts)
        parts.clear()
        classes = tuple(dict.fromkeys([*own, *sorted(used)]))
        indices = np.array([-1, *map(classes.index, used)], np.int8)
        speed_kmh = (packed & 4095) / 10
        speed_kmh[speed_kmh == 0] = np.nan
        direction = (packed >> 12 & 3).astype(np.int8) - 1
        return PassColumns(classes, packed >> 20, indices[packed >> 14 & 63], direction, speed_kmh)

    def coverage(self, site: str) -> list[Coverage]:
        """Stretches in order of time that never overlap, with equal neighbours joined."""
        stretches: list[list[Any]] = []
        last: list[Any] = [0, 0, -_MAX_JOINED_GAP_MS, None, None, 0, None]
        with self.transaction():
            for start_ms, end_ms, nodes_up, unreliable, error_ms, cause in self.db.execute(
                f"""SELECT start_ms, end_ms, nodes_up, unreliable, clock_error_ms, cause FROM coverage
                WHERE site = {_SITE} ORDER BY start_ms""",
                (site,),
            ):
                if end_ms <= last[2]:
                    continue
                if start_ms < last[2] + _MAX_JOINED_GAP_MS:
                    start_ms = last[2]
                    if nodes_up == last[3] and unreliable == last[4] and cause == last[6]:
                        last[2] = end_ms
                        if error_ms > last[5]:
                            last[5] = error_ms
                        continue
                last = [len(stretches), start_ms, end_ms, nodes_up, unreliable, error_ms, cause]
                stretches.append(last)
        return [_from_row(Coverage, stretch) for stretch in stretches]

    def layouts(self, site: str) -> list[Measured]:
        """For each of the site's sources that has passes and a known layout, in order of arrival."""
        with self.transaction():
            rows = self.db.execute(
                f"""SELECT s.name, count(*), min(time_ms), max(time_ms), {column_list(Layout, "l.")}
                FROM layouts l JOIN sources s ON s.id = l.source JOIN passes p ON p.source = l.source
                WHERE l.site = {_SITE} GROUP BY l.seq""",
                (site,),
            ).fetchall()
        return [Measured(row[0], _from_row(Layout, row[4:]), *row[1:4]) for row in rows]

    def source(self, name: str, site: str) -> Source:
        """At the revision that this log has, so that more records can be added to it."""
        with self.transaction():
            row = self.db.execute("SELECT revision FROM sources WHERE name = ?", (name,)).fetchone()
        return Source(name, site, row[0] if row else 0)

    def records(self, kind: type[R], site: str, source: str | None = None) -> Iterator[R]:
        """A site's records of one kind, such as `Health`, in order of arrival; from all sources or the named one."""
        only = "AND source = (SELECT id FROM sources WHERE name = ?)" if source else ""
        with self.transaction():
            query = f"SELECT {column_list(kind)} FROM {tables()[kind]} WHERE site = {_SITE} {only} ORDER BY seq"
            rows = self.db.execute(query, (site, source) if source else (site,)).fetchall()
        return (_from_row(kind, row) for row in rows)

    def sources(self, site: str, kind: type[Record]) -> list[str]:
        """The names of a site's sources that have records of one kind."""
        with self.transaction():
            query = f"""SELECT name FROM sources s WHERE site = {_SITE}
                AND EXISTS (SELECT 1 FROM {tables()[kind]} WHERE source = s.id)"""
            return [name for (name,) in self.db.execute(query, (site,))]

    def since(self, cursor: int, limit: int = 1000) -> list[tuple[int, Entry]]:
        """Up to `limit` entries that arrived after `cursor` (0 at first), each with the cursor that follows it."""
        with self.transaction():
            streams = [self._after(kind, cursor, limit) for kind in tables()]
            return list(itertools.islice(heapq.merge(*streams), limit))

    def _after(self, kind: Any, cursor: int, limit: int) -> Iterator[tuple[int, Entry]]:
        rows = self.db.execute(
            f"""SELECT seq, s.name, n.name, s.revision, {column_list(kind, "r.")}
            FROM {tables()[kind]} r CROSS JOIN sources s ON s.id = r.source CROSS JOIN site_names n ON n.id = s.site
            WHERE seq > ? ORDER BY seq LIMIT ?""",
            (cursor, limit),
        ).fetchall()
        return ((row[0], Entry(Source(*row[1:4]), _from_row(kind, row[4:]))) for row in rows)


def _from_row(kind: Any, row: Sequence[Any]) -> Any:
    values = list(row)
    for at, convert in _conversions(kind):
        if values[at] is not None:
            values[at] = convert(values[at])
    record = kind._make(values)
    return record._replace(nodes=tuple(NodeInfo(*node) for node in record.nodes)) if kind is SiteInfo else record


@functools.cache
def _conversions(kind: Any) -> list[tuple[int, Any]]:
    return [(at, plain or _parse) for at, plain in enumerate(column_types(kind).values()) if plain in (bool, None)]


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> Any:
    return _tuples(json.loads(text))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
