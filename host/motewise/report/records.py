"""The part of a log that one survey covers."""

from typing import Any, NamedTuple

from motewise.log import Log, SiteInfo
from motewise.report.clock import Clock


class Records(NamedTuple):
    """A sensor's description builds its section of the report from this. `clock.at` turns a time into a datetime."""

    log: Log
    site: SiteInfo
    clock: Clock
    where: str  # SQL, in which {first} and {last} stand for a record's first and last moment
    values: dict[str, int | str]

    def select(self, columns: str, table: str, time_field: str, rest: str = "", last: str = "") -> list[Any]:
        """`rest` may group and order the rows. `last` is the last moment of a record that lasts."""
        where = self.where.format(first=time_field, last=last or time_field)
        return self.log.db.execute(f"SELECT {columns} FROM {table} WHERE {where} {rest}", self.values).fetchall()
