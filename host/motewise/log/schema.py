"""The tables. Old logs must open for ever, so FORMAT_1 never changes.

Any further table or column follows from a record type, and is added to a log that lacks it.
"""

import functools
import sqlite3
from types import NoneType, UnionType
from typing import get_args, get_type_hints

from motewise.log.records import tables

APPLICATION_ID = 0x4D4F5445  # "MOTE"
VERSION = 1  # the file's user_version; a release that adds only tables and columns keeps it
MAX_CLASSES = 63  # per site over the log's life: six bits in the packed scan
_SQL_TYPES = {bool: "INTEGER", int: "INTEGER", float: "REAL", str: "TEXT"}  # any other type is JSON text

# `seq` rises through all tables in the order of arrival: it is the cursor. Lists are JSON text.
_IDENTITY = "seq INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, site INTEGER NOT NULL"
_SERIAL = f"{_IDENTITY}, serial INTEGER NOT NULL"
_PERIOD = f"""{_SERIAL}, start_ms INTEGER NOT NULL CHECK (start_ms >= 0),
    end_ms INTEGER NOT NULL CHECK (end_ms >= start_ms AND end_ms < 1 << 43)"""

FORMAT_1 = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO settings VALUES ('id', lower(hex(randomblob(16)))), ('seq', 0);
CREATE TABLE site_names (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE class_names (site INTEGER NOT NULL REFERENCES site_names, name TEXT NOT NULL, UNIQUE (site, name));
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, site INTEGER NOT NULL REFERENCES site_names,
    revision INTEGER NOT NULL);
CREATE TABLE sites (
    {_IDENTITY}, name TEXT NOT NULL, timezone TEXT NOT NULL, classes TEXT NOT NULL, directions TEXT NOT NULL,
    nodes TEXT NOT NULL, zone_m TEXT, UNIQUE (source));
CREATE TABLE passes (
    {_SERIAL}, time_ms INTEGER CHECK (time_ms >= 0 AND time_ms < 1 << 43), class_name TEXT,
    direction INTEGER CHECK (direction IN (1, -1)), speed_kmh REAL CHECK (speed_kmh > 0 AND speed_kmh <= 400),
    confidence INTEGER, heard_by INTEGER, levels_dbfs TEXT, elapsed_ms INTEGER, UNIQUE (source, serial));
CREATE INDEX passes_by_time ON passes (site, time_ms, class_name, direction, speed_kmh);
CREATE TABLE coverage (
    {_PERIOD}, nodes_up TEXT NOT NULL, unreliable INTEGER NOT NULL, clock_error_ms INTEGER NOT NULL,
    UNIQUE (source, serial));
CREATE INDEX coverage_by_time ON coverage (site, start_ms, end_ms, nodes_up, unreliable, clock_error_ms);
CREATE TABLE undated (
    {_SERIAL}, earliest_ms INTEGER, latest_ms INTEGER, duration_ms INTEGER NOT NULL, passes INTEGER NOT NULL,
    stretches TEXT NOT NULL, UNIQUE (source, serial));
CREATE TABLE health (
    {_PERIOD}, node INTEGER NOT NULL, battery_mv INTEGER, frames_up INTEGER, frames_down INTEGER,
    frames_unanswered INTEGER, asleep_ms INTEGER, floor_dbfs REAL, flags TEXT NOT NULL, mean_ma REAL,
    UNIQUE (source, serial));
CREATE TABLE levels ({_PERIOD}, node INTEGER NOT NULL, level_dbfs REAL NOT NULL, UNIQUE (source, serial));
CREATE TABLE flow_events (
    {_SERIAL}, start_ms INTEGER, duration_ms INTEGER NOT NULL, node INTEGER NOT NULL, class_name TEXT,
    volume_l REAL NOT NULL, confidence INTEGER, leak INTEGER NOT NULL, elapsed_ms INTEGER, UNIQUE (source, serial))
"""


@functools.cache
def column_types(kind: type) -> dict[str, type | None]:
    """A record type's columns, each with its plain type, or None if it is stored as JSON."""
    types: dict[str, type | None] = {}
    for name, hint in get_type_hints(kind).items():
        if isinstance(hint, UnionType):
            hint = next(member for member in get_args(hint) if member is not NoneType)
        types[name] = hint if hint in _SQL_TYPES else None
    return types


def stored_columns(db: sqlite3.Connection, table: str, database: str = "main") -> set[str]:
    """Empty if there is no such table."""
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?, ?)", (table, database))}


def column_list(kind: type, prefix: str = "") -> str:
    """For a query. Quoted, since a field may have the name of an SQL keyword."""
    return ", ".join(f"{prefix}`{name}`" for name in column_types(kind))


def add_missing(db: sqlite3.Connection, write: bool) -> None:
    """Give the log every record type's table and columns. Without `write`, only this connection sees them."""
    for kind, table in tables().items():
        stored = stored_columns(db, table)
        missing = {
            name: f"`{name}` {_SQL_TYPES[plain or str]}"
            for name, plain in column_types(kind).items()
            if name not in stored
        }
        if not stored:
            columns = ", ".join([_IDENTITY, *missing.values(), "UNIQUE (source, serial)"])
            db.execute(f"CREATE {'' if write else 'TEMP'} TABLE {table} ({columns})")
        elif write:
            for column in missing.values():
                db.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
        elif missing:  # a temporary view hides the table of the same name
            nulls = ", ".join(f"NULL AS `{name}`" for name in missing)
            db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {nulls} FROM main.{table}")
