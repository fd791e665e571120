"""The tables. Old logs must open for ever: never edit a step, add one, and let it only add tables and columns."""

APPLICATION_ID = 0x4D4F5445  # "MOTE"

# `seq` rises through all tables in the order of arrival: it is the cursor. Lists are JSON text.
_IDENTITY = "seq INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, site INTEGER NOT NULL"
_SERIAL = f"{_IDENTITY}, serial INTEGER NOT NULL"
_PERIOD = f"""{_SERIAL}, start_ms INTEGER NOT NULL CHECK (start_ms >= 0),
    end_ms INTEGER NOT NULL CHECK (end_ms >= start_ms AND end_ms < 1 << 43)"""

# Step n makes version n, which the file keeps as its user_version.
STEPS = [
    f"""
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
""",
]

JSON_COLUMNS = frozenset({"classes", "directions", "nodes", "zone_m", "levels_dbfs", "nodes_up", "flags", "stretches"})
BOOL_COLUMNS = frozenset({"unreliable", "leak"})
MAX_CLASSES = 63  # per site over the log's life: six bits in the packed scan
