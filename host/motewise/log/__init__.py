"""The SQLite log that `monitor` and `replay --log` fill and `report` reads.

    with open_log("count.db", write=True) as log:
        log.describe(SiteInfo("Mill Lane", "Europe/London", ("light", "heavy")))
        log.add(Source("my import", "Mill Lane"), [Pass(0, 1798761600000, "light", 1, 48.5)])
    with open_log("count.db") as log:
        print(log.passes("Mill Lane").time_ms)

Times are milliseconds since 1970 in UTC. A record's identity is its source, its kind and its serial number, so
adding it again, from a head, another log or a broker, changes nothing.
"""

from motewise.log.reader import Measured, PassColumns
from motewise.log.records import (
    Coverage,
    Entry,
    Health,
    Layout,
    NodeInfo,
    SiteInfo,
    Source,
    Undated,
    entry_from_json,
    entry_to_json,
)
from motewise.log.writer import Log, open_log
from motewise.sensors import Record
from motewise.sensors.flow import FlowEvent
from motewise.sensors.microphone import Level, Pass

__all__ = [
    "Coverage",
    "Entry",
    "FlowEvent",
    "Health",
    "Layout",
    "Level",
    "Log",
    "Measured",
    "NodeInfo",
    "Pass",
    "PassColumns",
    "Record",
    "SiteInfo",
    "Source",
    "Undated",
    "entry_from_json",
    "entry_to_json",
    "open_log",
]
